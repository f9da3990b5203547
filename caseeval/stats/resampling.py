"""Intervals and paired tests for a statistic that is not a mean, by resampling whole clusters."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from caseeval.stats.intervals import ENOUGH_CLUSTERS, Bounds, Estimate, Floats, lower_limit
from caseeval.stats.paired import Both, Paired, Pilot, too_few
from caseeval.stats.signflip import Change

Counts = NDArray[np.int64]
# From a row for each draw, which says how often it takes each cluster, to a value for each draw.
Weighed = Callable[[Counts], Floats]
RESAMPLES = 1000
BATCH = 50
MOST_UNDEFINED = 0.1  # of the resamples; the rest then no longer stand for all
ENOUGH_EXTREMES = 100  # swaps, to know their share to a tenth of itself
BEYOND_DOUBT = 1e-8  # a p-value that swaps could not contradict
METHOD = "cluster bootstrap and swap"


@dataclass(frozen=True, eq=False)
class Resampled:
    """A statistic, and its values on resamples. Those of as many clusters share their resamples."""

    value: float
    draws: Floats  # NaN where it has no value
    clusters: int
    hidden_variance: float = 0.0  # that resampling cannot show
    is_smooth: bool = False  # every cluster moves it, unlike a median or a rare class's score

    @classmethod
    def of(
        cls,
        statistic: Weighed,
        clusters: int,
        hidden_variance: float = 0.0,
        is_smooth: bool = False,
    ) -> Self:
        [value] = statistic(np.ones((1, clusters), int))
        draws = np.concatenate([statistic(counts) for counts in resamples(clusters)])
        return cls(float(value), draws, clusters, hidden_variance, is_smooth)

    def __neg__(self) -> Self:
        return replace(self, value=-self.value, draws=-self.draws)

    def __sub__(self, other: Self) -> Self:
        hidden = self.hidden_variance + other.hidden_variance
        return replace(
            self,
            value=self.value - other.value,
            draws=self.draws - other.draws,
            hidden_variance=hidden,
        )

    @cached_property
    def defined(self) -> Floats:
        return self.draws[np.isfinite(self.draws)]

    @cached_property
    def is_usable(self) -> bool:
        return self.clusters > 1 and len(self.defined) >= (1 - MOST_UNDEFINED) * len(self.draws)

    @cached_property
    def error(self) -> float:
        """About the value seen, not the draws' own mean, so that a bias widens the interval."""
        if not self.is_usable:
            return 0.0
        variance = np.square(self.defined - self.value).mean() * self.clusters / (self.clusters - 1)
        return math.sqrt(variance + self.hidden_variance)

    @property
    def size(self) -> float:
        """How far one cluster might lie from the rest, where no bounds say."""
        spread = 2 * self.error * math.sqrt(self.clusters)
        return spread if self.is_smooth else max(abs(self.value), spread) or 1.0

    def estimate(self, unseen: Bounds) -> Estimate:
        skew = ((self.defined - self.defined.mean()) ** 3).mean() if self.error else 0.0
        standardised = float(skew / self.error**3) if self.error > 1e-12 else 0.0
        clusters = self.clusters if self.is_usable else 1
        return Estimate(self.value, self.error, standardised, clusters, clusters, unseen)

    def p_above(self, value: float) -> float:
        """The share of the draws up to `value`."""
        return float(np.mean(self.defined <= value)) if self.is_usable else 1.0

    def interval(self, level: float, bounds: Bounds) -> Bounds:
        """The wider, on each side, of the percentile interval and that of `Estimate`."""
        if not self.is_usable:
            return math.nan, math.nan
        return self._limit(level, bounds[0]), -(-self)._limit(level, -bounds[1]) + 0.0

    def _limit(self, level: float, least: float) -> float:
        worst = least if math.isfinite(least) else self.value - self.size
        evidence = Both(self.estimate((worst, self.value)), self)
        return lower_limit(evidence.p_above, level, least, self.value)


def paired_resamples(
    base: Resampled, other: Resampled, both: Weighed, n: int, level: float, bounds: Bounds
) -> Paired:
    """Test whether a statistic differs between two sides of the same clusters.

    The bootstrap needs no likeness between the sides, and swapping them needs no large sample. A
    difference must pass both.

    Args:
        base: The baseline's statistic.
        other: That of the side to set against it.
        both: The statistic of any mix of the sides: the baseline's clusters, and then the other's.
        n: The number of pairs.
        level: The confidence of the interval.
        bounds: The lowest and highest that the statistic can be.
    """
    difference, clusters = other - base, base.clusters
    widest = bounds[1] - bounds[0]
    size = difference.size or 1.0 if base.is_smooth else max(base.size, other.size)
    unseen = widest if math.isfinite(widest) else size
    estimate = Change(**vars(difference.estimate((-unseen, unseen))))
    evidence = Both(estimate, difference)
    toward, toward_both = (estimate, evidence) if difference.value > 0 else (-estimate, -evidence)
    least = 2 * 0.5**clusters
    p = max(min(1.0, 2 * toward_both.p_above(0)), least)
    if 2 * toward.p_by_error(0) > BEYOND_DOUBT and p < 1:
        p = max(p, _p_by_swaps(both, clusters, difference.value))

    # As many changes of the largest size as would give this error; normal ones count a third.
    witnesses = min(clusters / 3, (difference.error * clusters / unseen) ** 2)
    pilot = Pilot(n, clusters, level, False, difference.error**2 * n, witnesses, unseen)
    return Paired(
        n=n,
        clusters=clusters,
        difference=difference.value,
        gained=0,
        lost=0,
        p_value=p,
        p_is_bound=False,
        method=METHOD,
        level=level,
        warnings=too_few(pilot) or _warnings(difference, pilot.unit),
        widest=widest,
        evidence=evidence,
        pilot=pilot,
    )


def resamples(clusters: int) -> Iterator[Counts]:
    """In batches, how often each seeded resample takes each cluster."""
    rng = np.random.default_rng(0)
    for _ in range(RESAMPLES // BATCH):
        taken = rng.integers(clusters, size=(BATCH, clusters))
        yield np.array([np.bincount(row, minlength=clusters) for row in taken])


def _p_by_swaps(both: Weighed, clusters: int, seen: float) -> float:
    """The share of swaps that differ as much. It may be 0, which leaves the p to the bootstrap."""
    rng = np.random.default_rng(1)
    extremes = drawn = 0
    while drawn < RESAMPLES and extremes < ENOUGH_EXTREMES:
        swapped = rng.integers(2, size=(BATCH, clusters))
        one, another = np.hstack([swapped, 1 - swapped]), np.hstack([1 - swapped, swapped])
        is_smaller = np.abs(both(one) - both(another)) < abs(seen) * (1 - 1e-9)
        extremes += int((~is_smaller).sum())
        drawn += BATCH
    return extremes / drawn


def _warnings(difference: Resampled, unit: str) -> tuple[str, ...]:
    if not difference.is_usable:
        missing = 1 - len(difference.defined) / len(difference.draws)
        return (f"The metric has no value on {missing:.0%} of resamples, so it cannot be tested.",)
    if difference.clusters < ENOUGH_CLUSTERS:
        return (f"Resampling only {difference.clusters} {unit}s may be too sure.",)
    return ()
