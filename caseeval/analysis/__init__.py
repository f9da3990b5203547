"""A tidy table in, a result out: comparisons and calibrations."""
