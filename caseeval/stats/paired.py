"""Paired differences: a test, an interval that never disagrees with it, and its power."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from caseeval.stats.intervals import (
    ENOUGH_CLUSTERS,
    SKEWED,
    UNBOUNDED,
    Bounds,
    Estimate,
    Floats,
    alpha_of,
    cluster_totals,
    estimate_mean,
    is_yes_no,
    lower_limit,
)
from caseeval.stats.signflip import Change, Melded, PValue, Shifted, sign_flip

Z_POWER = 0.8416212335729143  # 80% power
EXACT = "exact McNemar"


@dataclass(frozen=True)
class Pilot:
    n: int
    clusters: int
    level: float
    binary: bool
    spread: float  # the variance of one pair's difference under the null, inflated by clustering
    witnesses: float  # how many clusters that variance rests on, in effect
    largest_change: float  # that one pair could show

    @property
    def unit(self) -> str:
        return "item" if self.clusters == self.n else "cluster"

    @property
    def fewest_clusters(self) -> int:
        """With fewer, no pattern of signs is rare enough to be significant."""
        return math.floor(math.log2(2 / alpha_of(self.level))) + 1

    def needed(self, difference: float) -> int:
        fewest_pairs = self.fewest_clusters * self.n / self.clusters
        return math.ceil(max(self._needed(abs(difference)), fewest_pairs))

    def needed_range(self, difference: float) -> tuple[int, int]:
        """The sizes at either end of the spread's interval, which is that of a Poisson count."""
        tail = alpha_of(self.level) / 2
        most = special.gammaincinv(self.witnesses + 1, 1 - tail)
        if not self.witnesses:
            unseen = self.largest_change**2 * self.n / self.clusters**2
            return self.needed(difference), self._with_spread(most * unseen).needed(difference)
        least = special.gammaincinv(self.witnesses, tail)
        each = self.spread / self.witnesses
        low, high = self._with_spread(least * each), self._with_spread(most * each)
        return low.needed(difference), max(high.needed(difference), self.needed(difference))

    @property
    def detectable(self) -> float:
        largest = 1.0 if self.binary else math.sqrt(self.spread) * 10
        if self.clusters < self.fewest_clusters or largest == 0 or self._needed(largest) > self.n:
            return math.nan

        def shortfall(difference: float) -> float:
            return self._needed(difference) - self.n

        return float(optimize.brentq(shortfall, largest * 1e-9, largest))

    def _with_spread(self, spread: float) -> Self:
        if self.binary:  # At most, every cluster moves whole.
            spread = min(spread, self.n / self.clusters)
        return replace(self, spread=spread)

    def _needed(self, difference: float) -> float:
        """The t-test's size, or for yes/no scores Connor's (1987) with a continuity correction."""
        z = float(special.ndtri((1 + self.level) / 2))
        if not self.binary:
            return (z + Z_POWER) ** 2 * self.spread / difference**2 + z**2 / 2
        discordant = max(self.spread, difference)  # At least that share of pairs must disagree.
        under_null = z * discordant**0.5
        under_alternative = Z_POWER * (discordant - difference**2) ** 0.5
        return (under_null + under_alternative) ** 2 / difference**2 + 1 / difference


def witnesses_of(deviations: Floats) -> float:
    """Kish's effective count of the squares. For yes/no pairs, it is the number that moved."""
    squares = np.square(deviations)
    return float(squares.sum() ** 2 / np.square(squares).sum()) if squares.any() else 0.0


class Evidence(Protocol):
    """Tests a difference against any value. Negating it swaps the two sides."""

    def p_above(self, value: float) -> float: ...

    def __neg__(self) -> Self: ...


@dataclass(frozen=True)
class Both:
    """Rejects only what both reject."""

    one: Evidence
    other: Evidence

    def p_above(self, value: float) -> float:
        return max(self.one.p_above(value), self.other.p_above(value))

    def __neg__(self) -> Self:
        return type(self)(-self.one, -self.other)


@dataclass(frozen=True)
class Paired:
    """A tested difference. The interval is the values that neither one-sided test rejects."""

    n: int
    clusters: int
    difference: float
    gained: int
    lost: int
    p_value: float
    p_is_bound: bool  # p is beyond the reach of the random flips, and this is an upper bound
    method: str
    level: float
    warnings: tuple[str, ...]
    widest: float = field(repr=False)  # the largest difference that the scores' bounds allow
    evidence: Evidence = field(repr=False, compare=False)
    pilot: Pilot = field(repr=False)

    def p_above(self, value: float) -> float:
        """The one-sided p-value for "the true difference is above `value`".

        It is under `(1 - level) / 2` exactly when `ci_low > value`.
        """
        return self._p_beyond(1, value)

    def p_below(self, value: float) -> float:
        """The same for "below `value`", and `ci_high < value`."""
        return self._p_beyond(-1, -value)

    @cached_property
    def ci_low(self) -> float:
        return self._limit(1)

    @cached_property
    def ci_high(self) -> float:
        return -self._limit(-1) + 0.0  # Adding 0.0 turns -0.0 into 0.0.

    def clusters_needed(self, sign: int, margin: float, span: float) -> float:
        """How many clusters it takes to show that `sign` × the difference is above −`margin`.

        It is 0 if there are enough. A share q of all clusters could be wrecked, by the score's
        whole `span`, and none be drawn, where (1 − q)^clusters is the test's error rate. The exact
        test allows for those, and nothing can for a score with no range.
        """
        if self.method == EXACT or math.isinf(span):
            return 0
        seen = sign * self.difference
        if seen + margin <= 0:
            return math.inf
        if margin >= span:
            return 0
        bearable = (seen + margin) / (seen + span)
        needed = math.floor(math.log(alpha_of(self.level)) / math.log1p(-bearable)) + 1
        return needed if needed > self.clusters else 0

    def needed(self, difference: float) -> int:
        """How many pairs like these would find a difference of this size with 80% power."""
        return self.pilot.needed(difference)

    def needed_range(self, difference: float) -> tuple[int, int]:
        """The fewest and the most that it may take, since these pairs are only a sample."""
        return self.pilot.needed_range(difference)

    @property
    def detectable(self) -> float:
        """The smallest difference that these pairs find with 80% power; NaN if there is none."""
        return self.pilot.detectable

    @property
    def spread(self) -> float:
        return self.pilot.spread

    def widened(self, wider: Estimate) -> Self:
        """A value is rejected only if this other estimate of the difference rejects it too."""
        toward = wider if self.difference > 0 else -wider
        p = min(1.0, 2 * toward.p_above(0))
        tail = (1 + self.level) / 2
        t = special.stdtrit(wider.clusters - 1, tail) / special.ndtri(tail)
        spread = max(self.spread, (t * wider.error) ** 2 * self.n)
        return replace(
            self,
            p_value=max(self.p_value, p),
            p_is_bound=self.p_is_bound and p <= self.p_value,
            evidence=Both(self.evidence, wider),
            pilot=replace(self.pilot, spread=spread),
        )

    @cached_property
    def _sides(self) -> dict[int, Evidence]:
        return {1: self.evidence, -1: -self.evidence}

    def _p_beyond(self, side: int, value: float) -> float:
        """`p_value` has the last word on zero, and so on whatever zero's rejection implies."""
        is_seen = side * self.difference > 0
        at_zero = self.p_value / 2 if is_seen else 1 - self.p_value / 2
        if value == 0:
            return at_zero
        if value < -self.widest:
            return 0.0
        if value >= side * self.difference:
            return max(at_zero, self._sides[side].p_above(value), 0.5)
        p = self._sides[side].p_above(value)
        return max(at_zero, p) if value > 0 else min(at_zero, p)

    def _limit(self, side: int) -> float:
        p_above, seen = partial(self._p_beyond, side), side * self.difference
        if p_above(0) < alpha_of(self.level) / 2:
            return lower_limit(p_above, self.level, 0.0, seen)
        return lower_limit(p_above, self.level, -self.widest, min(seen, 0.0))


def paired(
    baseline: ArrayLike,
    other: ArrayLike,
    clusters: ArrayLike | None = None,
    level: float = 0.95,
    bounds: Bounds | None = None,
    weights: Floats | None = None,
) -> Paired:
    """Test whether `other` differs from `baseline`, pair by pair.

    Independent yes/no pairs get McNemar's exact test. Any others get a sign-flip test.

    Args:
        baseline: A score per pair.
        other: The score to set against it, in the same order.
        clusters: A name per pair. Pairs with the same name may depend on each other.
        level: The confidence of the interval.
        bounds: The lowest and highest that a score can be, if known.
        weights: How much each pair counts, with a mean of 1.

    >>> result = paired([0, 0, 1, 0], [1, 1, 1, 0])
    >>> result.difference
    0.5
    >>> result.p_above(-0.05) < 0.025  # four pairs do not rule out a loss of 5 points
    False
    """
    scores = np.array([baseline, other], float)
    change = scores[1] - scores[0]
    n, gained, lost = len(change), int((change > 0).sum()), int((change < 0).sum())
    sums, sizes = cluster_totals(change, clusters)
    if weights is not None:
        sums, sizes = (cluster_totals(own, clusters)[0] for own in (change * weights, weights))
    bounds = bounds or UNBOUNDED
    binary = is_yes_no(scores, bounds)
    widest = 1.0 if binary else float(bounds[1] - bounds[0])
    unseen = widest if math.isfinite(widest) else _unseen_change(scores)
    estimate = estimate_mean(change, sums, sizes, (-unseen, unseen))
    if weights is not None:
        estimate = replace(estimate, chances=min(estimate.chances, n**2 / np.square(weights).sum()))

    p, method = sign_flip(sums), "sign-flip"
    evidence: Evidence = Both(Shifted(sums, sizes), Change(**vars(estimate)))
    if binary and len(sums) == n and weights is None:
        method, evidence = EXACT, Melded(gained, lost, n)
    elif not binary and _is_lopsided(sums):
        toward = estimate if estimate.value > 0 else -estimate
        p = max(p, PValue(min(1.0, 2 * toward.p_by_error(0))))

    spread = float((sums**2).sum() / n) if binary else estimate.error**2 * n
    deviations = sums if binary else sums - estimate.value * sizes
    witnesses = witnesses_of(deviations) if spread else 0.0
    pilot = Pilot(n, len(sums), level, binary, spread, witnesses, unseen)
    return Paired(
        n=n,
        clusters=len(sums),
        difference=estimate.value,
        gained=gained,
        lost=lost,
        p_value=p.value,
        p_is_bound=p.is_bound,
        method=method,
        level=level,
        warnings=_warnings(pilot, estimate, sums, widest),
        widest=widest,
        evidence=evidence,
        pilot=pilot,
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) step-down adjustment: `holm([0.01, 0.04])` is [0.02, 0.04].

    statsmodels' collects all of Python's garbage on each call, which outlasts a small comparison.
    """
    order = np.argsort(p_values)
    stepped = np.take(p_values, order) * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(stepped).clip(max=1)
    return adjusted.tolist()


def too_few(pilot: Pilot) -> tuple[str, ...]:
    """A warning, if no pattern of so few clusters is rare enough."""
    if pilot.clusters >= pilot.fewest_clusters:
        return ()
    counted = f"1 {pilot.unit}" if pilot.clusters == 1 else f"{pilot.clusters} {pilot.unit}s"
    return (f"With only {counted}, no result can be significant.",)


def _unseen_change(scores: Floats) -> float:
    """For a score with no bounds: its range so far, times the share of pairs that hide a change."""
    tied = (scores[0] == scores[1]).mean()
    return float(tied * (max(scores.max(), 0) - min(scores.min(), 0)))


def _is_lopsided(sums: Floats) -> bool:
    """Whether the largest changes go against the mean, where flipping signs rejects too often."""
    return bool(sums.sum() * (sums**3).sum() < 0)


def _rests_on_no_surprise(change: Estimate, level: float) -> bool:
    """Whether a clear change could be cancelled by large ones too rare to have been drawn."""
    toward = change if change.value > 0 else -change
    return toward.p_by_error(0) < alpha_of(level) / 2 <= toward.p_by_unseen(0, toward.unseen[0])


def _warnings(pilot: Pilot, change: Estimate, sums: Floats, widest: float) -> tuple[str, ...]:
    """What these pairs cannot show, in sentences."""
    if hopeless := too_few(pilot):
        return hopeless
    count, unit = pilot.clusters, pilot.unit
    if pilot.binary and count == pilot.n:
        return ()  # The test and the interval are exact.
    warnings = []
    is_skewed = abs(change.skew) > SKEWED
    if is_skewed and _is_lopsided(sums):
        warnings.append(
            f"The changes are skewed: a few {unit}s moved far, against the rest. The result "
            "depends on how many such the sample happened to hold, so the test may be too sure."
        )
    elif is_skewed and math.isinf(widest):
        warnings.append(
            f"The changes are skewed: a few {unit}s carry much of the mean, so the interval "
            "may be too narrow."
        )
    if count < ENOUGH_CLUSTERS or (not pilot.binary and _rests_on_no_surprise(change, pilot.level)):
        missed = 1 - alpha_of(pilot.level) ** (1 / count)
        warnings.append(
            f"With only {count} {unit}s, a rare large change, in up to {missed:.0%} of {unit}s, "
            "may have been missed, and the interval assumes that there is none."
        )
    return tuple(warnings)
