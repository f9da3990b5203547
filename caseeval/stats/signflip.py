"""The sign-flip test, McNemar's as its case for yes and no, and both extended to any difference."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from caseeval.stats.intervals import Estimate, Floats

MOST_ENUMERATED = 14
FLIPS = 2**MOST_ENUMERATED
MOST_FLIPPED = 2000  # the sum of more flips is as good as normal
FEWEST_CLUSTERS = 6  # with five, the smallest two-sided p is 0.0625
LEAST_DRAWN = 2 / (FLIPS + 1)  # the smallest p that the draws can give
NORMAL_TAILS = 3.18  # no sum of flips has a tail over this many times the normal's
BATCH = 64  # draws at a time, which keeps them in the processor's cache
FEWEST_MISSED = 5  # a sample misses this many expected items less than once in a hundred
# Nodes at equal steps of a normal score reach far enough into the tails for small p-values.
SCORES = np.linspace(-7, 7, 57)
WEIGHTS = special.softmax(-(SCORES**2) / 2)


class PValue(NamedTuple):
    value: float
    is_bound: bool = False  # beyond the draws' reach, so the true p may be far smaller


def sign_flip(sums: Floats) -> PValue:
    """The two-sided p of the total, if each cluster's sum were as likely to have the other sign."""
    # Sorted and turned upward, so that neither the items' order nor the sides' can change p.
    moved = np.sort(sums[np.abs(sums) > 1e-12] * (-1 if sums.sum() < 0 else 1))
    if not len(moved):
        return PValue(1.0)
    all_one_size = np.ptp(np.abs(moved)) <= 1e-5 * abs(moved[0])
    if all_one_size:  # Then the flips are binomial, which is McNemar's test.
        rarer = min((moved > 0).sum(), (moved < 0).sum())
        return PValue(min(1.0, 2 * float(special.betainc(len(moved) - rarer, rarer + 1, 0.5))))
    if len(moved) > MOST_FLIPPED:
        z = abs(moved.sum()) / np.sqrt((moved**2).sum())
        return PValue(float(2 * special.ndtr(-z)))
    is_exact = len(moved) <= MOST_ENUMERATED
    if not is_exact and (bound := tail_bound(moved)) < LEAST_DRAWN:
        return PValue(bound, is_bound=True)
    flipped = _subset_sums(moved) if is_exact else _drawn_subset_sums(moved)
    tolerance = 1e-12 * np.abs(moved).max()
    as_extreme = int(min((flipped <= tolerance).sum(), (flipped >= -tolerance).sum()))
    if is_exact:
        return PValue(min(1.0, 2 * as_extreme / len(flipped)))
    return PValue(min(1.0, 2 * (as_extreme + 1) / (FLIPS + 1)), is_bound=as_extreme == 0)


def tail_bound(sums: Floats) -> float:
    """A number that the exact two-sided p never exceeds.

    It is the less of Chernoff's bound, which is exact where all the signs agree, and Bentkus and
    Dzindzalieta's (2015). Chernoff's is never above Hoeffding's.
    """
    scaled = sums / np.sqrt((sums**2).sum())
    z = abs(scaled.sum())

    def log_chernoff(log_tilt: float) -> float:
        tilted = np.exp(log_tilt) * scaled
        return float((np.logaddexp(tilted, -tilted) - np.log(2)).sum() - np.exp(log_tilt) * z)

    chernoff = np.exp(optimize.minimize_scalar(log_chernoff, bounds=(-10, 10)).fun)
    return float(2 * min(chernoff, NORMAL_TAILS * special.ndtr(-z)))


@dataclass(frozen=True, eq=False)
class Shifted:
    """Tests of a mean change against any value, from the clusters' sums and sizes."""

    sums: Floats
    sizes: Floats

    def __neg__(self) -> Self:
        return type(self)(-self.sums, self.sizes)

    def p_above(self, value: float) -> float:
        """The exact test of the changes less `value`. With more clusters, it is Student's t."""
        if not FEWEST_CLUSTERS <= len(self.sums) <= MOST_ENUMERATED:
            return 0.0
        as_extreme = np.searchsorted(self._subset_means, value, side="right")
        return float(as_extreme + 1) / 2 ** len(self.sums)

    @cached_property
    def _subset_means(self) -> Floats:
        """Flipping a subset raises the total exactly when its mean is below the value tested."""
        return np.sort(_subset_sums(self.sums)[1:] / _subset_sums(self.sizes)[1:])


class Change(Estimate):
    """An estimate of a change, for which unseen losses alone never cancel a gain.

    Whether there is a gain at all is for the test of zero to say.
    """

    def p_above(self, value: float) -> float:
        worst = self.unseen[0]
        if value > 0:
            worst = max(worst, self.value * (1 - self.chances / FEWEST_MISSED))
        return max(self.p_by_error(value), self.p_by_unseen(value, worst))


def _subset_sums(values: Floats) -> Floats:
    """The sum of every subset, the empty one first."""
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums, sums + value])
    return sums


def _drawn_subset_sums(values: Floats) -> Floats:
    """The draws of `scipy.stats.permutation_test(rng=0)`, which draws them anew for each test."""
    count = len(values)
    flips = _coins(1 << count.bit_length())[: FLIPS * count].reshape(-1, BATCH, count)
    return np.concatenate([batch @ values for batch in flips])


@lru_cache(maxsize=4)
def _coins(clusters: int) -> NDArray[np.bool_]:
    """One stream of tosses, enough for this many clusters. Fewer clusters use its start."""
    rng = np.random.default_rng(0)
    words = (rng.integers(2**32, size=FLIPS, dtype=np.uint32) for _ in range(clusters))
    return np.concatenate([batch & 1 == 0 for batch in words])  # as numpy shuffles a pair


@dataclass(frozen=True)
class Beta:
    """A beta distribution, or where a parameter is 0 the point that it tends to."""

    a: int
    b: int

    @property
    def mean(self) -> float:
        return self.a / (self.a + self.b)

    @property
    def deviation(self) -> float:
        return float(np.sqrt(self.mean * (1 - self.mean) / (self.a + self.b + 1)))

    @cached_property
    def nodes(self) -> Floats:
        if not self.deviation:
            return np.full_like(SCORES, self.mean)
        return np.asarray(special.betaincinv(self.a, self.b, special.ndtr(SCORES)))

    def cdf(self, x: Floats) -> Floats:
        if not self.deviation:
            return (x >= self.mean).astype(float)
        return np.asarray(special.betainc(self.a, self.b, x.clip(0, 1)))


@dataclass(frozen=True)
class Melded:
    """Fay and Lumbard's (2021) test.

    The difference is the share of pairs that moved, times their lean: twice the share of those that
    gained, less one. Each share has the beta distribution that gives its Clopper-Pearson limit.
    """

    gained: int
    lost: int
    n: int

    def __neg__(self) -> Self:
        return type(self)(self.lost, self.gained, self.n)

    def p_above(self, value: float) -> float:
        """The one-sided p-value for "the true difference is above `value`"."""
        if value <= -1:
            return float(self.lost == self.n)
        if value > 0 and not self.gained:
            return 1.0
        moved = self._fewest_moved if value > 0 else self._most_moved
        gains = self._fewest_gains
        # Sum over the factor that sways the product less, so that the summand is smooth.
        if moved.deviation * abs(2 * gains.mean - 1) <= 2 * gains.deviation * moved.mean:
            return float(WEIGHTS @ gains.cdf((1 + value / moved.nodes) / 2))
        lean = 2 * gains.nodes - 1
        can_reach = lean * value > 0
        falls_short = np.ones_like(lean)
        falls_short[can_reach] = moved.cdf(value / lean[can_reach])
        return float(WEIGHTS @ (falls_short if value > 0 else 1 - falls_short))

    @cached_property
    def _fewest_gains(self) -> Beta:
        return Beta(self.gained, self.lost + 1)

    @cached_property
    def _fewest_moved(self) -> Beta:
        moved = self.gained + self.lost
        return Beta(moved, self.n - moved + 1)

    @cached_property
    def _most_moved(self) -> Beta:
        moved = self.gained + self.lost
        return Beta(moved + 1, self.n - moved)
