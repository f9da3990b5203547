"""Running notebooks, and the workspace that holds them."""
