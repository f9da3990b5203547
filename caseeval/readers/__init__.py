"""Users' tables as they really save them, and other tools' results."""
