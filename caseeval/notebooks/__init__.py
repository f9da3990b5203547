"""Notebooks: starting a workspace, running them, making them fit to share, and listing them."""
