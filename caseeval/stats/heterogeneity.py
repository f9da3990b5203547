"""How a difference varies: over slices, over a factor's levels, and over a sample of levels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import harmonic_mean
from typing import Any, Self

import numpy as np
from scipy import sparse, special, stats

from caseeval.stats.intervals import Estimate, Floats

OneSided = Callable[[float], float]
HALVINGS = 30
TRIED_VALUES = 21  # of the common difference, in the search for the worst case
REPEATS_LEVEL = 0.065  # less lets more seeds pass for repeats, and more costs true repeats power


@dataclass(frozen=True)
class Group:
    """The changes in one slice. Groups may share clusters, as two models share their items."""

    changes: Floats
    clusters: Sequence[Any]
    # The mean change with what was left out at its least, and at its most.
    lowest: float
    highest: float


def heterogeneity_p(groups: Sequence[Group]) -> float:
    """The p-value of "the mean change is the same in every group", by a cluster-robust score test.

    It is the larger of the p-values as seen, and with what was left out bringing the groups as
    close together as it can.
    """
    if len(groups) < 2:
        return math.nan
    means = np.array([group.changes.mean() for group in groups])
    against_first = np.eye(len(groups))[1:] - np.eye(len(groups))[0]
    spread = against_first @ _covariance(groups) @ against_first.T
    freedom = np.linalg.matrix_rank(spread, hermitian=True)
    if np.ptp(means) < 1e-12 or not freedom:
        return 1.0

    lowest, highest = np.array([(group.lowest, group.highest) for group in groups]).T
    common = np.linspace(means.min(), means.max(), TRIED_VALUES)
    possible = np.vstack([means, np.clip(common[:, None], lowest, highest)])
    gaps = possible @ against_first.T
    statistics = (gaps @ np.linalg.pinv(spread, hermitian=True) * gaps).sum(axis=1)
    return float(stats.chi2.sf(statistics.min(), freedom))


def common_value_p(tests: Sequence[tuple[OneSided, OneSided]], least: float, most: float) -> float:
    """The p-value of "the change is the same in every group", from the groups' own tests alone.

    It is small when no value lies in all their intervals, after Bonferroni's correction. That
    holds however the groups depend on each other, and finds less than `heterogeneity_p` does.

    Args:
        tests: Each group's doubled p-values for "above this value" and "below this value".
        least, most: The range of the changes that were seen.
    """
    largest = 0.0
    for _ in range(HALVINGS):
        middle = (least + most) / 2
        too_low, too_high = (min(test[side](middle) for test in tests) for side in (0, 1))
        largest = max(largest, min(too_low, too_high))
        least, most = (middle, most) if too_low < too_high else (least, middle)
    return min(1.0, len(tests) * largest)


@dataclass(frozen=True)
class Levels:
    """A mean at each level of a factor that is a sample, as seeds, formats and models are."""

    means: Floats
    errors: Floats  # (levels, clusters): each cluster's part in the error of each mean
    names: Any  # of the levels, in order
    freedom: float

    @classmethod
    def of(cls, values: Floats, levels: Any, cluster: Any, weights: Floats, count: int) -> Self:
        """`cluster` numbers them, from 0 up to `count`."""
        names, level = np.unique_inverse(levels)
        shares = weights / np.bincount(level, weights)[level]
        means = np.bincount(level, shares * values).astype(float)
        parts = shares * (values - means[level])
        errors = np.bincount(level * count + cluster, parts, len(means) * count)
        return cls(means, errors.astype(float).reshape(len(means), count), names, len(names) - 1)

    @classmethod
    def of_groups(cls, groups: Sequence[Group]) -> Self:
        changes, levels, cluster = _stacked(groups)
        return cls.of(changes, levels, cluster, np.ones(len(changes)), cluster.max() + 1)

    @classmethod
    def summed(cls, parts: Sequence[Self], as_seen: bool = False) -> Self:
        """At each level that any part has. A part that lacks it gives its own mean there.

        That would hide some of the part's spread, so unless `as_seen` the rest is stretched.
        """
        names = np.unique(np.concatenate([own.names for own in parts]))
        means, errors = np.zeros(len(names)), np.zeros((len(names), parts[0].errors.shape[1]))
        for own in parts:
            pairs = max(math.comb(len(own.names), 2), 1)
            stretch = 1 if as_seen else math.sqrt(math.comb(len(names), 2) / pairs)
            for total, values in ((means, own.means), (errors, own.errors)):
                centre = values.mean(axis=0)
                total += centre
                total[names.searchsorted(own.names)] += stretch * (values - centre)
        varying = [(own.freedom, own.variance) for own in parts if own.variance]
        freedoms, weights = zip(*varying or [(max(own.freedom for own in parts), 1)], strict=True)
        return cls(means, errors, names, harmonic_mean(freedoms, weights))

    def __neg__(self) -> Self:
        return self * -1

    def __mul__(self, weight: float) -> Self:
        return replace(self, means=weight * self.means, errors=weight * self.errors)

    @property
    def variance(self) -> float:
        """Of their mean, by how they differ."""
        return float(self.means.var(ddof=1)) / len(self.means) if self.freedom else 0.0

    @property
    def noise(self) -> float:
        """What `variance` would be if they differed only by the luck of each item."""
        spread = self.errors.var(axis=0, ddof=1).sum() if self.freedom else 0.0
        return float(spread) / len(self.means)


def over_levels(value: float, terms: Sequence[Levels], shared: float | None = None) -> Estimate:
    """An estimate that is the sum of these means, with its error for other levels like them.

    The levels' spread misses the variance that they share through their items, so that is added.
    Two terms get Satterthwaite's degrees of freedom.
    """
    if shared is None:
        of_items = np.square(sum(term.errors.mean(axis=0) for term in terms)).sum()
        shared = max(0.0, of_items - sum(term.noise for term in terms))
    variance = shared + sum(term.variance for term in terms)
    freedom: float = sum(term.freedom for term in terms)
    unsure = sum(term.variance**2 / term.freedom for term in terms if term.freedom)
    if len(terms) > 1 and unsure:
        freedom = variance**2 / unsure
    return Estimate(value, math.sqrt(variance), 0.0, freedom + 1, math.inf, (value, value))


def differ_beyond_chance(terms: Sequence[Levels]) -> bool:
    """An F test of whether repeats' means differ more than sampling allows."""
    freedom = sum(term.freedom for term in terms)
    seen, noise = sum(term.variance for term in terms), sum(term.noise for term in terms)
    residual = freedom * (terms[0].errors.shape[1] - 1)
    most = special.fdtri(freedom, residual, 1 - REPEATS_LEVEL) * noise
    return bool(residual and seen > most + 1e-20)


def _stacked(groups: Sequence[Group]) -> tuple[Floats, Any, Any]:
    """All the changes, with the number of each one's group and of its cluster."""
    changes = np.concatenate([group.changes for group in groups])
    group_of = np.repeat(np.arange(len(groups)), [len(group.changes) for group in groups])
    names = np.concatenate([np.asarray(group.clusters) for group in groups])
    return changes, group_of, np.unique_inverse(names).inverse_indices


def _covariance(groups: Sequence[Group]) -> Floats:
    """Of the groups' means, from each cluster's residuals about the mean of all."""
    changes, group_of, cluster_of = _stacked(groups)
    sizes, residuals = np.bincount(group_of), changes - changes.mean()
    totals = sparse.csr_array((residuals / sizes[group_of], (cluster_of, group_of)))
    covariance = (totals.T @ totals).toarray()
    # A small group may show no spread by luck, so each has at least that of them all.
    own = np.diag(covariance)
    per_pair = (own * sizes**2).sum() / sizes.sum()
    return covariance + np.diag(np.maximum(per_pair / sizes - own, 0))
