"""Users' tables and JSON, as they really save them."""
