"""One paired difference, and whether the trials that it leaves out could overturn it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from caseeval.runs.counting import Metric
from caseeval.stats.paired import Paired, holm, paired

Verdict = Literal["better", "worse", "unclear"]
ALPHA = 0.05


@dataclass(frozen=True, eq=False)
class Difference:
    """`pairs` is as `pair_up` gives it: side a is the baseline."""

    pairs: pd.DataFrame
    metric: Metric

    @cached_property
    def complete(self) -> pd.DataFrame:
        """The pairs with a score on both sides."""
        return self.pairs.dropna(subset=["score_a", "score_b"])

    @cached_property
    def test(self) -> Paired | None:
        return _tested(self.complete, "score_a", "score_b")

    @property
    def left_out(self) -> int:
        return len(self.pairs) - len(self.complete)

    @property
    def unusable(self) -> tuple[int, int]:
        """The baseline's unusable replies, and the other side's."""
        return int(self.pairs["unusable_a"].sum()), int(self.pairs["unusable_b"].sum())

    @property
    def lowest(self) -> float:
        """The difference over all the pairs, if every open score went against side b."""
        return float((self.pairs["least_b"] - self.pairs["most_a"]).mean())

    @property
    def highest(self) -> float:
        return float((self.pairs["most_b"] - self.pairs["least_a"]).mean())

    @cached_property
    def standing_p(self) -> float:
        """The p-value that holds whatever the open scores were. A verdict rests on this one."""
        if self.test is None:
            return 1.0
        if self.lowest == self.highest:
            return self.test.p_value
        against = ("most_a", "least_b") if self.test.difference > 0 else ("least_a", "most_b")
        if not np.isfinite(self.pairs[list(against)].to_numpy()).all():
            return 1.0
        return max(self.test.p_value, self._p_in_its_direction(_tested(self.pairs, *against)))

    @cached_property
    def among_usable(self) -> Paired | None:
        """The same test, on the pairs in which both replies are usable."""
        either = self.complete["unusable_a"] | self.complete["unusable_b"]
        return _tested(self.complete[~either], "score_a", "score_b") if either.any() else self.test

    @property
    def holds_among_usable(self) -> bool:
        return self._p_in_its_direction(self.among_usable) < ALPHA

    def verdict(self, p_adjusted: float) -> Verdict:
        if self.test is None or not p_adjusted < ALPHA:
            return "unclear"
        fell = self.test.difference < 0
        return "better" if fell == bool(self.metric.lower_is_better) else "worse"

    def _p_in_its_direction(self, other: Paired | None) -> float:
        if self.test is None or other is None or other.difference * self.test.difference <= 0:
            return 1.0
        return other.p_value


def adjusted_p(family: list[Difference]) -> list[float]:
    """Holm's adjustment. A difference with no complete pair is a member too, and gets NaN."""
    adjusted = holm([difference.standing_p for difference in family])
    return [p if own.test else math.nan for p, own in zip(adjusted, family, strict=True)]


def _tested(pairs: pd.DataFrame, base: str, other: str) -> Paired | None:
    return paired(pairs[base], pairs[other], pairs["cluster"].tolist()) if len(pairs) else None
