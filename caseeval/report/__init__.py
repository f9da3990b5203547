"""Figures, tables and pages. Text from users and models stays text in all of them."""
