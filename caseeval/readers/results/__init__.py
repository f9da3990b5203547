"""Readers of other tools' results. Each gives `outcomes.Results`."""
