"""Local models: the scorer and batching, written once, on two small engines."""
