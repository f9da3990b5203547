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
    """Each side's parts in the whole, on data sets whose levels overlap, and so err together."""

    base: list[Levels]
    other: list[Levels]
    may_pair: bool  # a level's name means the same on both sides

    @property
    def are_paired(self) -> bool:
        return self.may_pair and _names(self.base) == _names(self.other)

    def terms(self, as_seen: bool = False) -> list[Levels]:
        less = [-own for own in self.base]
        sums = [[*less, *self.other]] if self.are_paired else [less, self.other]
        return [Levels.summed(own, as_seen) for own in sums]

    def overlaps(self, other: "Sides") -> bool:
        return any(_names(own) & _names(its) for own, its in zip(self[:2], other[:2], strict=True))


def _names(parts: Sequence[Levels]) -> set[int]:
    return {name for own in parts for name in own.names.tolist()}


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
                means = [estimator.means(its, columns)[at] for its in each]
                own = replace(own, means=np.array(means))
            return own * (weights[kept].sum() / weights.sum())

        parts: list[Sides] = []
        for kept in _with_the_same_levels(pairs, levels):
            new = Sides([side(0, kept)], [side(1, kept)], over not in ("", "repeat"))
            for earlier in [own for own in parts if own.overlaps(new)]:
                new = new._replace(base=earlier.base + new.base, other=earlier.other + new.other)
            parts = [*(own for own in parts if not own.overlaps(new)), new]
        return cls(parts, bool(over), type(estimator) is Mean)

    @cached_property
    def terms(self) -> list[Levels]:
        return [term for part in self.parts for term in part.terms()]

    @cached_property
    def matters(self) -> bool:
        terms = [term for term in self.terms if term.freedom]
        return bool(terms) and (self.is_sample or differ_beyond_chance(terms))

    @property
    def has_a_single_level(self) -> bool:
        return any(not side.freedom for part in self.parts for side in part.base + part.other)

    @property
    def is_paired(self) -> bool:
        varying = (
            part for part in self.parts if any(own.freedom for own in part.base + part.other)
        )
        return all(part.are_paired for part in varying)

    def of_difference(self, value: float, variance: float) -> Estimate:
        """`variance` is that over the items alone."""
        wider = over_levels(value, self.terms, None if self.is_of_means else variance)
        # A few levels may agree by luck, more closely than their items allow.
        return replace(wider, error=max(wider.error, math.sqrt(variance) * self.is_paired))

    def of_mean(self, value: float, variance: float, is_average: bool) -> Estimate:
        shared = None if self.is_of_means and not is_average else variance
        return over_levels(value, [Levels.summed(part.base) for part in self.parts], shared)

    def changes(self, whole: float) -> Floats:
        """At each level; where the sides' differ, each of one side's against the other's mean."""
        varying = [[own for own in part.terms(True) if own.freedom][-1:] for part in self.parts]
        gaps = [term.means - term.means.mean() for own in varying for term in own]
        return whole + np.concatenate(gaps) if self.matters else np.zeros(0)


def _with_the_same_levels(pairs: Pairs, levels: Ints) -> Iterator[np.ndarray]:
    """The pairs of data sets that were run at the same levels."""
    origins, alike = pairs.trials.origins[pairs.item], defaultdict(list)
    for origin in np.unique(origins):
        a, b = (np.unique(levels[rows[origins == origin]]).tobytes() for rows in (pairs.a, pairs.b))
        alike[a, b].append(origin)
    return (np.isin(origins, own) for own in alike.values())
