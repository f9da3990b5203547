"""Calibrating probabilities, and choosing when to abstain.

`calibrate` shares out the rows and works out the numbers, and `views` shows them. `inputs` reads a
run's probabilities, and the file that a program loads.
"""
