"""Paired differences: the test, the interval and the power."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, stats

from caseeval.stats.intervals import Floats, cluster_totals, is_binary, jackknife_error

Z = 1.959963984540054  # two-sided 5%
Z_POWER = 0.8416212335729143  # 80% power
FLIPS = 2**14
MOST_FLIPPED = 2000  # the sum of more flips is as good as normal, and drawing them takes minutes
FEWEST_CLUSTERS = 6  # with five, the smallest two-sided p is 0.0625


@dataclass(frozen=True)
class Paired:
    n: int
    clusters: int
    difference: float
    ci_low: float
    ci_high: float
    gained: int
    lost: int
    p_value: float
    method: str
    spread: float  # the variance of one pair's difference under the null, inflated by clustering
    binary: bool

    def needed(self, difference: float) -> int:
        """How many pairs like these would find a difference of this size with 80% power."""
        pairs_per_cluster = self.n / self.clusters
        return math.ceil(max(self._needed(abs(difference)), FEWEST_CLUSTERS * pairs_per_cluster))

    @property
    def detectable(self) -> float:
        """The smallest difference that these pairs find with 80% power; NaN if there is none."""
        largest = 1.0 if self.binary else math.sqrt(self.spread) * 10
        if self.clusters < FEWEST_CLUSTERS or largest == 0 or self._needed(largest) > self.n:
            return math.nan

        def shortfall(difference: float) -> float:
            return self._needed(difference) - self.n

        return float(optimize.brentq(shortfall, largest * 1e-9, largest))

    def _needed(self, difference: float) -> float:
        """The t-test's size, or for yes/no scores Connor's (1987) with a continuity correction."""
        if not self.binary:
            return (Z + Z_POWER) ** 2 * self.spread / difference**2 + Z**2 / 2
        discordant = max(self.spread, difference)  # At least that share of pairs must disagree.
        under_null = Z * discordant**0.5
        under_alternative = Z_POWER * (discordant - difference**2) ** 0.5
        return (under_null + under_alternative) ** 2 / difference**2 + 1 / difference


def paired(baseline: ArrayLike, other: ArrayLike, clusters: Sequence[Any] | None = None) -> Paired:
    """Test whether `other` differs from `baseline`, pair by pair.

    Independent yes/no pairs get McNemar's exact test. Any others get a sign-flip test.

    Args:
        baseline: A score per pair.
        other: The score to set against it, in the same order.
        clusters: A name per pair. Pairs with the same name may depend on each other.

    Example:
        paired([0, 0, 1, 0], [1, 1, 1, 0]).difference  # 0.5
    """
    baseline, other = np.asarray(baseline, float), np.asarray(other, float)
    change = other - baseline
    n = len(change)
    gained, lost = int((change > 0).sum()), int((change < 0).sum())
    sums, sizes = cluster_totals(change, clusters)
    binary = is_binary([baseline, other])
    if binary and len(sums) == n:
        method = "exact McNemar"
        low, high = _bonett_price(gained, lost, n)
    else:
        method = "sign-flip"
        low, high = _cluster_interval(sums, sizes, binary)
    return Paired(
        n=n,
        clusters=len(sums),
        difference=float(change.mean()),
        ci_low=low,
        ci_high=high,
        gained=gained,
        lost=lost,
        p_value=_sign_flip(sums),
        method=method,
        spread=_spread(sums, sizes, binary),
        binary=binary,
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) step-down adjustment: `holm([0.01, 0.04])` is [0.02, 0.04]."""
    if len(p_values) < 2:
        return list(p_values)
    from statsmodels.stats.multitest import multipletests

    _, adjusted, *_ = multipletests(p_values, method="holm")
    return adjusted.tolist()


def _sign_flip(sums: Floats) -> float:
    """The two-sided p of the total, if each cluster's sum were as likely to have the other sign."""
    moved = np.sort(sums[np.abs(sums) > 1e-12])  # sorted, so that the items' order cannot change p
    if not len(moved):
        return 1.0
    all_one_size = np.allclose(np.abs(moved), abs(moved[0]), atol=0)
    if all_one_size:  # Then the flips are binomial, which is McNemar's test.
        return float(stats.binomtest(int((moved > 0).sum()), len(moved)).pvalue)
    if len(moved) > MOST_FLIPPED:
        z = abs(moved.sum()) / np.sqrt((moved**2).sum())
        return float(2 * stats.norm.sf(z))
    test = stats.permutation_test(
        (moved,),
        np.sum,
        permutation_type="samples",
        vectorized=True,
        n_resamples=FLIPS,
        batch=2048,
        rng=0,
    )
    return float(test.pvalue)


def _spread(sums: Floats, sizes: Floats, binary: bool) -> float:
    n = float(sizes.sum())
    if binary:
        return float((sums**2).sum() / n)
    if len(sums) < 2:
        return 0.0
    return jackknife_error(sums, sizes) ** 2 * n


def _bonett_price(gained: float, lost: float, n: float) -> tuple[float, float]:
    """Bonett and Price (2012): Wald's interval after adding one pair gained and one lost."""
    up, down = (gained + 1) / (n + 2), (lost + 1) / (n + 2)
    centre = up - down
    half_width = Z * math.sqrt((up + down - centre**2) / (n + 2))
    seen = (gained - lost) / n  # The added pairs must not move the interval off it.
    return _within_one(min(centre - half_width, seen), max(centre + half_width, seen))


def _cluster_interval(sums: Floats, sizes: Floats, binary: bool) -> tuple[float, float]:
    """Student's t on the jackknife error over the clusters."""
    clusters = len(sums)
    if clusters < 2:
        return (-1.0, 1.0) if binary else (-math.inf, math.inf)
    mean = float(sums.sum() / sizes.sum())
    error = jackknife_error(sums, sizes)
    if binary:
        # As in Bonett-Price, allow for flips that a small sample missed: half a cluster's worth.
        unseen = max(0.5 / clusters, math.sqrt(2) / sizes.sum())
        error = math.hypot(error, unseen)
    half_width = float(stats.t.ppf(0.975, clusters - 1)) * error
    low, high = mean - half_width, mean + half_width
    return _within_one(low, high) if binary else (low, high)


def _within_one(low: float, high: float) -> tuple[float, float]:
    return max(-1.0, low), min(1.0, high)
