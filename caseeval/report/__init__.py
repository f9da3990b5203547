"""Figures, tables and pages, drawn from plain tables. Text from users and models stays text."""
