"""Calibrating probabilities, and choosing when to abstain."""
