"""Paired differences: the test, the interval and the power."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, stats

from caseeval.stats.intervals import Floats, cluster_totals, jackknife_error

Z, Z_POWER = 1.959963984540054, 0.8416212335729143  # two-sided 5%, and 80% power
FLIPS = 2**14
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
        """Pairs like these that give 80% power for a difference (Connor 1987, with a continuity correction)."""
        size = self.n / self.clusters
        return math.ceil(max(self._needed(abs(difference)), FEWEST_CLUSTERS * size))

    @property
    def detectable(self) -> float:
        """The smallest difference that these pairs find with 80% power. NaN if they cannot find any."""
        most = 1.0 if self.binary else math.sqrt(self.spread) * 10
        if self.clusters < FEWEST_CLUSTERS or not most or self._needed(most) > self.n:
            return math.nan
        return float(
            optimize.brentq(lambda difference: self._needed(difference) - self.n, most * 1e-9, most)
        )

    def _needed(self, difference: float) -> float:
        if not self.binary:
            return (Z + Z_POWER) ** 2 * self.spread / difference**2 + Z**2 / 2
        spread = max(self.spread, difference)  # at least that share of pairs must disagree
        return (
            Z * spread**0.5 + Z_POWER * (spread - difference**2) ** 0.5
        ) ** 2 / difference**2 + 1 / difference


def paired(baseline: ArrayLike, other: ArrayLike, clusters: Sequence[Any] | None = None) -> Paired:
    """Compare two scores per pair. Pairs in one cluster may depend on each other."""
    baseline, other = np.asarray(baseline, float), np.asarray(other, float)
    change, n = other - baseline, len(baseline)
    sums, sizes = cluster_totals(change, clusters)
    gained, lost = int((change > 0).sum()), int((change < 0).sum())
    binary = bool(np.isin([baseline, other], (0, 1)).all())
    if binary and len(sums) == n:
        method, (low, high) = "exact McNemar", _bonett_price(gained, lost, n)
    else:
        method, (low, high) = "sign-flip", _cluster_interval(sums, sizes, binary)
    error = jackknife_error(sums, sizes) if len(sums) > 1 else 0.0
    spread = float((sums**2).sum() / n) if binary else error**2 * n
    return Paired(
        n,
        len(sums),
        float(change.mean()),
        low,
        high,
        gained,
        lost,
        _sign_flip(sums),
        method,
        spread,
        binary,
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) step-down adjustment."""
    from statsmodels.stats.multitest import multipletests

    return (
        multipletests(p_values, method="holm")[1].tolist() if len(p_values) > 1 else list(p_values)
    )


def _sign_flip(sums: Floats) -> float:
    moved = np.sort(
        sums[np.abs(sums) > 1e-12]
    )  # sorted, so that the order of the items cannot change p
    if not len(moved):
        return 1.0
    if np.allclose(
        np.abs(moved), abs(moved[0]), atol=0
    ):  # equal sizes make the flips binomial: McNemar's test
        return float(stats.binomtest(int((moved > 0).sum()), len(moved)).pvalue)
    if (
        len(moved) > 2000
    ):  # the flips' sum is as good as normal, and drawing them would take minutes
        return float(2 * stats.norm.sf(abs(moved.sum()) / np.sqrt((moved**2).sum())))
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


def _bonett_price(gained: float, lost: float, n: float) -> tuple[float, float]:
    """Bonett and Price (2012): Wald's interval after adding one pair gained and one lost."""
    up, down = (gained + 1) / (n + 2), (lost + 1) / (n + 2)
    half = Z * math.sqrt((up + down - (up - down) ** 2) / (n + 2))
    seen = (gained - lost) / n
    return max(-1.0, min(up - down - half, seen)), min(1.0, max(up - down + half, seen))


def _cluster_interval(sums: Floats, sizes: Floats, binary: bool) -> tuple[float, float]:
    mean, groups = float(sums.sum() / sizes.sum()), len(sums)
    if groups < 2:
        return (-1.0, 1.0) if binary else (-math.inf, math.inf)
    error = jackknife_error(sums, sizes)
    if binary:
        # As in Bonett-Price, allow for flips that a small sample may have missed: half a cluster's worth.
        error = math.hypot(error, max(0.5 / groups, math.sqrt(2) / sizes.sum()))
    half = float(stats.t.ppf(0.975, groups - 1)) * error
    return (max(-1.0, mean - half), min(1.0, mean + half)) if binary else (mean - half, mean + half)
