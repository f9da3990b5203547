"""How a difference varies over seeds, formats or repeats, and the error that this adds."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from caseeval.analysis.estimators import Estimator, Mean, Resampled
from caseeval.analysis.pairing import Columns, Ints, Pairs
from caseeval.stats.heterogeneity import Levels, differ_beyond_chance, over_levels
from caseeval.stats.intervals import Estimate, Floats


class Sides(NamedTuple):
    """On some data sets, each side's part in the whole, at each of its levels."""

    base: Levels
    other: Levels
    are_paired: bool  # they have the same levels

    @property
    def terms(self) -> list[Levels]:
        return [self.other - self.base] if self.are_paired else [-self.base, self.other]


@dataclass(frozen=True)
class Variation:
    parts: Sequence[Sides] = ()
    is_sample: bool = False  # else they are repeats, which count only if they differ as seeds do
    is_of_means: bool = True

    @classmethod
    def of(
        cls, pairs: Pairs, columns: Columns, estimator: Estimator, over: str, levels: Ints
    ) -> Self:
        """`levels` has each trial's. `over` names them, and is empty for repeats."""
        cluster, weights = np.unique_inverse(pairs.cluster).inverse_indices, pairs.weights

        def side(at: int, kept: np.ndarray) -> Levels:
            level, scores = levels[(pairs.a, pairs.b)[at]], pairs.scores(columns)[at]
            own = Levels.of(
                scores[kept], level[kept], cluster[kept], weights[kept], cluster.max() + 1
            )
            if over and isinstance(estimator, Resampled):
                each = (pairs.where(kept & (level == its)) for its in np.unique(level[kept]))
                own = replace(
                    own, means=np.array([estimator.means(its, columns)[at] for its in each])
                )
            return own * (weights[kept].sum() / weights.sum())

        parts = [
            Sides(side(0, kept), side(1, kept), are_same and over not in ("", "repeat"))
            for kept, are_same in _with_the_same_levels(pairs, levels)
        ]
        return cls(parts, bool(over), type(estimator) is Mean)

    @cached_property
    def matters(self) -> bool:
        terms = [term for part in self.parts for term in part.terms if term.freedom]
        return bool(terms) and (self.is_sample or differ_beyond_chance(terms))

    @property
    def has_a_single_level(self) -> bool:
        return any(not side.freedom for part in self.parts for side in part[:2])

    @property
    def is_paired(self) -> bool:
        return all(
            part.are_paired for part in self.parts if part.base.freedom or part.other.freedom
        )

    def of_difference(self, value: float, variance: float) -> Estimate:
        """`variance` is that over the items alone."""
        terms = [term for part in self.parts for term in part.terms]
        wider = over_levels(value, terms, None if self.is_of_means else variance)
        # A few levels may agree by luck, more closely than their items allow.
        return replace(wider, error=max(wider.error, math.sqrt(variance) * self.is_paired))

    def of_mean(self, value: float, variance: float, is_average: bool) -> Estimate:
        shared = None if self.is_of_means and not is_average else variance
        return over_levels(value, [part.base for part in self.parts], shared)

    def changes(self, whole: float) -> Floats:
        """At each level; where the sides' differ, each of one side's against the other's mean."""
        varying = [[term for term in part.terms if term.freedom][-1:] for part in self.parts]
        gaps = [term.means - term.means.mean() for own in varying for term in own]
        return whole + np.concatenate(gaps) if self.matters else np.zeros(0)


def _with_the_same_levels(pairs: Pairs, levels: Ints) -> Iterator[tuple[np.ndarray, bool]]:
    """The pairs of data sets that were run at the same levels, and whether both sides were."""
    origins, alike = pairs.trials.origins[pairs.item], defaultdict(list)
    for origin in np.unique(origins):
        a, b = (np.unique(levels[rows[origins == origin]]).tobytes() for rows in (pairs.a, pairs.b))
        alike[a, b].append(origin)
    return ((np.isin(origins, own), a == b) for (a, b), own in alike.items())
