"""Intervals for one rate or mean."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special, stats

Floats = NDArray[np.float64]
Bounds = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)
SPARE_NUMBERS = 100_000  # if clusters skip fewer numbers, they are counted without being sorted
ENOUGH_CLUSTERS = 32  # to have met the rarer kinds of cluster
SKEWED = 0.25  # the skewness of a mean at which Student's t misses twice as often on one side
MOST_MISSES = 1.3  # times its share: a 95% interval for a rate never covers under 93.5%


@dataclass(frozen=True)
class Estimate:
    """An estimate, and what its sample says about its error."""

    value: float
    error: float
    skew: float  # of the estimate, not of one score
    clusters: float  # one more than its degrees of freedom
    chances: float  # how many chances the sample had to show a rare kind of item
    unseen: Bounds  # the lowest and highest score that such an item could have

    def __neg__(self) -> Self:
        low, high = self.unseen
        return replace(self, value=-self.value, skew=-self.skew, unseen=(-high, -low))

    def p_above(self, value: float) -> float:
        """The one-sided p-value for "the truth is above `value`"."""
        return max(self.p_by_error(value), self.p_by_unseen(value, self.unseen[0]))

    def p_by_error(self, value: float) -> float:
        """Student's t, stretched on the side of a long tail and never shrunk on the other."""
        if self.clusters < 2:
            return 1.0
        if self.error == 0:
            return float(value >= self.value)
        t = (self.value - value) / self.error
        if t > 0 and self.skew < -1e-9:
            tail = -self.skew * (1 - self.skew)  # A sample understates a long tail.
            # The logarithm that agrees to first order with Johnson's (1978) correction.
            bend = 2 * tail / 3
            t = max(math.log1p(bend * t) / bend - tail / 6, 0)
        return float(special.stdtr(self.clusters - 1, -t))

    def p_by_unseen(self, value: float, score: float) -> float:
        """The chance of drawing no item of this score, if enough exist to make the mean `value`."""
        if value >= self.value or value <= score:
            return 0.0
        share = (self.value - value) / (self.value - score)
        return float((1 - share) ** self.chances)

    def interval(self, level: float, bounds: Bounds = UNBOUNDED) -> Bounds:
        low = lower_limit(self.p_above, level, bounds[0], self.value)
        high = -lower_limit((-self).p_above, level, -bounds[1], -self.value)
        return low, high + 0.0  # Adding 0.0 turns -0.0 into 0.0.


def lower_limit(
    p_above: Callable[[float], float], level: float, least: float, most: float
) -> float:
    """The lowest value in [least, most] that a two-sided test at this level does not reject.

    A root finder could stop on either side of a step in `p_above`, and then contradict the test.
    """

    def rejects(value: float) -> bool:
        return p_above(value) < alpha_of(level) / 2

    if math.isinf(least):
        steps = (most - 4.0**power for power in range(-20, 40))
        least = next(filter(rejects, steps), least)
    if not rejects(least):
        return least
    for _ in range(64):
        middle = (least + most) / 2
        if rejects(middle):
            least = middle
        else:
            most = middle
    return most


def alpha_of(level: float) -> float:
    """One minus the level, without the rounding error that makes 1 - 0.95 exceed 0.05."""
    return round(1 - level, 12)


def wilson(successes: float, n: float, confidence: float = 0.95) -> tuple[float, float]:
    """Wilson's (1927) score interval for a rate: `wilson(8, 10)` is about (0.49, 0.94)."""
    from statsmodels.stats.proportion import proportion_confint

    low, high = proportion_confint(successes, n, 1 - confidence, method="wilson")
    return float(low), float(high)


def rate_interval(successes: float, n: float, level: float = 0.95) -> Bounds:
    """Wilson's interval, widened to a slightly laxer exact one where that reaches further.

    Alone it covers some rates far too seldom: 84% of the time, near 0 and 1.
    """
    low, high = wilson(successes, n, level)
    least, most = _exact(successes, n, tail=MOST_MISSES * alpha_of(level) / 2)
    return min(low, least), max(high, most)


def _exact(successes: float, n: float, tail: float) -> Bounds:
    """Clopper and Pearson's interval, which leaves at most `tail` on each side."""
    failures = n - successes
    least = special.betaincinv(successes, failures + 1, tail) if successes > 0 else 0
    most = special.betaincinv(successes + 1, failures, 1 - tail) if failures > 0 else 1
    return float(least), float(most)


def cluster_totals(values: Floats, clusters: ArrayLike | None) -> tuple[Floats, Floats]:
    """Each cluster's sum and size. With no clusters, each value is its own."""
    index = np.arange(len(values)) if clusters is None else np.asarray(clusters)
    if index.dtype.kind != "i" or not 0 <= index.min() <= index.max() < len(index) + SPARE_NUMBERS:
        index = np.unique_inverse(index).inverse_indices
    sizes = np.bincount(index)
    return np.bincount(index, values)[sizes > 0].astype(float), sizes[sizes > 0].astype(float)


def jackknife(without_each: Floats) -> tuple[float, float]:
    """An estimate's standard error and skewness, from its values without each cluster in turn."""
    influence = without_each.mean() - without_each
    if np.abs(influence).max() <= 1e-13 * np.abs(without_each).max():
        return 0.0, 0.0
    squares = float((influence**2).sum())
    error = math.sqrt((len(influence) - 1) / len(influence) * squares)
    return error, float((influence**2 * influence).sum()) / squares**1.5


def estimate_mean(values: Floats, sums: Floats, sizes: Floats, unseen: Bounds) -> Estimate:
    """The mean of `values`, whose clusters have these sums and sizes, with the CR3 error."""
    mean, clusters = float(sums.sum() / sizes.sum()), len(sums)
    if clusters < 2:
        return Estimate(mean, 0.0, 0.0, clusters, clusters, unseen)
    error, skew = jackknife((sums.sum() - sums) / (sizes.sum() - sizes))
    # Where clusters are few and large, their items count too, as far as they vary independently.
    independent = min(float(values.var()) / error**2, len(values)) if error else 0.0
    chances = max(clusters, min(independent, ENOUGH_CLUSTERS))
    return Estimate(mean, error, skew, clusters, chances, unseen)


def is_binary(values: ArrayLike) -> bool:
    numbers = np.asarray(values)
    return bool(((numbers == 0) | (numbers == 1)).all())


def mean_interval(
    values: ArrayLike,
    clusters: ArrayLike | None = None,
    level: float = 0.95,
    bounds: Bounds | None = None,
) -> tuple[float, float, float]:
    """The mean, and the low and high ends of its interval.

    A rate gets `rate_interval`, at its effective size. Any other score gets Student's t,
    widened for skew, and for items at either bound that the sample may have missed.

    Args:
        values: A score per trial.
        clusters: A name per trial. Trials with the same name may depend on each other.
        level: The confidence.
        bounds: The lowest and highest that a score can be, if known.

    >>> mean, low, high = mean_interval([1, 0, 1, 1], ["a", "a", "b", "c"])
    """
    values = np.asarray(values, float)
    if not len(values):
        return np.nan, np.nan, np.nan
    mean = float(values.mean())
    bounds = bounds or UNBOUNDED
    low, high = (bound if math.isfinite(bound) else mean for bound in bounds)
    sums, sizes = cluster_totals(values, clusters)
    estimate = estimate_mean(values, sums, sizes, unseen=(low, high))
    if is_yes_no(values, bounds):
        return mean, *_of_rate(estimate, sizes, level)
    if estimate.clusters < 2:
        return mean, np.nan, np.nan
    return mean, *estimate.interval(level, bounds)


def of_average(parts: Sequence[tuple[float, float, float]]) -> tuple[float, float, float]:
    """The plain mean of independent estimates, with an interval from theirs (Zou's MOVER)."""
    means, lows, highs = np.array(parts).T
    below, above = (np.hypot.reduce(means - ends) / len(parts) for ends in (lows, highs))
    return float(means.mean()), float(means.mean() - abs(below)), float(means.mean() + abs(above))


def is_yes_no(values: Floats, bounds: Bounds) -> bool:
    """Whether the scores are all 0 or 1, and not merely the low end of a known, longer scale."""
    span = bounds[1] - bounds[0]
    return is_binary(values) and (span == 1 or math.isinf(span))


def _of_rate(rate: Estimate, sizes: Floats, level: float) -> Bounds:
    """A few clusters may hold most of the rarer outcome. The tail on that side is then long.

    It reaches no further than if each cluster were a single trial, which is the worst they can be.
    """
    trials = int(sizes.sum())
    fewest = trials**2 / float((sizes**2).sum())  # the clusters, or fewer if their sizes differ
    n = _effective_size(rate, fewest, trials, level)
    low, high = rate_interval(rate.value * n, n, level)
    least, most = _exact(rate.value * fewest, fewest, tail=alpha_of(level) / 2)
    if rate.clusters < trials and rate.skew > SKEWED:
        high = max(high, min(most, -lower_limit((-rate).p_by_error, level, -1, -rate.value)))
    if rate.clusters < trials and rate.skew < -SKEWED:
        low = min(low, max(least, lower_limit(rate.p_by_error, level, 0, rate.value)))
    return low, high


def _effective_size(rate: Estimate, fewest: float, trials: int, level: float) -> float:
    """How many independent trials would give an interval as wide as Student's on the clusters."""
    if rate.clusters == trials or not rate.error:  # With no spread, a cluster counts once.
        return fewest
    quantile = (1 + level) / 2
    half_width = stats.t.ppf(quantile, rate.clusters - 1) * rate.error
    size = rate.value * (1 - rate.value) * (stats.norm.ppf(quantile) / half_width) ** 2
    return float(np.clip(size, fewest, trials))
