"""Intervals for one rate or mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

Floats = NDArray[np.float64]


def wilson(successes: float, n: float, confidence: float = 0.95) -> tuple[float, float]:
    """Wilson's (1927) score interval."""
    from statsmodels.stats.proportion import proportion_confint

    low, high = proportion_confint(successes, n, 1 - confidence, method="wilson")
    return float(low), float(high)


def cluster_totals(values: Floats, clusters: Sequence[Any] | None) -> tuple[Floats, Floats]:
    """Each cluster's sum and size."""
    index = (
        np.arange(len(values))
        if clusters is None
        else np.unique(np.asarray(clusters), return_inverse=True)[1]
    )
    return np.bincount(index, values).astype(float), np.bincount(index).astype(float)


def jackknife_error(sums: Floats, sizes: Floats) -> float:
    """The standard error of the mean, leaving out one cluster at a time (CR3)."""
    without = (sums.sum() - sums) / (sizes.sum() - sizes)
    return float(np.sqrt((len(sums) - 1) * without.var()))


def mean_interval(
    values: ArrayLike, clusters: Sequence[Any] | None = None
) -> tuple[float, float, float]:
    """The mean and its 95% interval: Wilson for a rate, at its effective size if clustered; else Student's t."""
    values = np.asarray(values, float)
    if not len(values):
        return np.nan, np.nan, np.nan
    mean, (sums, sizes) = float(values.mean()), cluster_totals(values, clusters)
    binary, groups = bool(np.isin(values, (0, 1)).all()), len(sums)
    half = stats.t.ppf(0.975, groups - 1) * jackknife_error(sums, sizes) if groups > 1 else np.nan
    if not binary:
        return mean, mean - half, mean + half
    n: float = groups  # with no spread to judge by, a cluster counts once
    if groups < len(values) and half > 1e-9:
        n = float(
            np.clip(mean * (1 - mean) * (stats.norm.ppf(0.975) / half) ** 2, groups, len(values))
        )
    return mean, *wilson(mean * n, n)
