"""Calibrating probabilities, and choosing when to abstain.

`calibrate` takes a table, or a run's `predictions`. `scores` works out the numbers, `views` shows
them, and `saved` is the file that a program loads.
"""
