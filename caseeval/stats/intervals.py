"""Intervals for one rate or mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

Floats = NDArray[np.float64]


def wilson(successes: float, n: float, confidence: float = 0.95) -> tuple[float, float]:
    """Wilson's (1927) score interval for a rate: `wilson(8, 10)` is about (0.49, 0.94)."""
    from statsmodels.stats.proportion import proportion_confint

    low, high = proportion_confint(successes, n, 1 - confidence, method="wilson")
    return float(low), float(high)


def cluster_totals(values: Floats, clusters: Sequence[Any] | None) -> tuple[Floats, Floats]:
    """Each cluster's sum and size. With no clusters, each value is its own."""
    if clusters is None:
        index = np.arange(len(values))
    else:
        index = np.unique_inverse(np.asarray(clusters)).inverse_indices
    return np.bincount(index, values).astype(float), np.bincount(index).astype(float)


def jackknife_error(sums: Floats, sizes: Floats) -> float:
    """The standard error of the mean, leaving out one cluster at a time (CR3)."""
    means_without_each = (sums.sum() - sums) / (sizes.sum() - sizes)
    return float(np.sqrt((len(sums) - 1) * means_without_each.var()))


def is_binary(values: ArrayLike) -> bool:
    return bool(np.isin(values, (0, 1)).all())


def mean_interval(
    values: ArrayLike, clusters: Sequence[Any] | None = None
) -> tuple[float, float, float]:
    """The mean, and the low and high ends of its 95% interval.

    A rate gets Wilson's interval, at its effective size. Any other score gets Student's t.

    Args:
        values: A score per trial.
        clusters: A name per trial. Trials with the same name may depend on each other.

    Example:
        mean, low, high = mean_interval([1, 0, 1, 1], ["a", "a", "b", "c"])
    """
    values = np.asarray(values, float)
    if not len(values):
        return np.nan, np.nan, np.nan
    mean = float(values.mean())
    sums, sizes = cluster_totals(values, clusters)
    half_width = _t_half_width(sums, sizes)
    if not is_binary(values):
        return mean, mean - half_width, mean + half_width
    n = _effective_size(mean, half_width, clusters=len(sums), trials=len(values))
    return mean, *wilson(mean * n, n)


def _t_half_width(sums: Floats, sizes: Floats) -> float:
    if len(sums) < 2:
        return np.nan
    return stats.t.ppf(0.975, len(sums) - 1) * jackknife_error(sums, sizes)


def _effective_size(rate: float, half_width: float, clusters: int, trials: int) -> float:
    """How many independent trials would give an interval of this width."""
    has_spread = half_width > 1e-9
    if clusters == trials or not has_spread:  # With no spread to judge by, a cluster counts once.
        return clusters
    size = rate * (1 - rate) * (stats.norm.ppf(0.975) / half_width) ** 2
    return float(np.clip(size, clusters, trials))
