"""Metrics that are not the mean of a score, for `metric=` in `compare` and `leaderboard`.

`metric=` also takes any function from one arm's rows of `run.tidy` to a number.
"""

from caseeval.metrics.f1 import macro_f1
from caseeval.metrics.statistic import pass_all, pass_at

__all__ = ["macro_f1", "pass_all", "pass_at"]
