"""Statistics. Arrays in, numbers out."""
