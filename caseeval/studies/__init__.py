"""The built-in studies. Each uses `run` as a user would, and none imports another."""
