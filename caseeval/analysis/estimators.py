"""The three ways to estimate: a mean, a judge's corrected mean, and a resampled statistic.

Each has the methods of `Mean`, and knows nothing of verdicts. The pairs have a value in each of
the `columns` that it is given.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from caseeval.analysis.pairing import SEEN, Columns, Ints, Pairs, Trials
from caseeval.errors import InputError
from caseeval.metrics.statistic import Sample, Statistic
from caseeval.stats.correction import (
    FEWEST_FOR_A_TEST,
    Correction,
    Judged,
    corrected_difference,
    corrected_mean,
    sample_p,
)
from caseeval.stats.intervals import Floats, cluster_totals, mean_interval, of_average
from caseeval.stats.paired import Paired, paired, witnesses_of
from caseeval.stats.resampling import Counts

LABELS = {"score": "label", "least": "least_label", "most": "most_label"}  # columns of the trials
UNEVEN = 1e-3  # the chance that a random sample would fall so unevenly on an effect's cells
MOST_KEPT = 1000  # samples, which is three for each entry of the largest leaderboard


class Estimate(NamedTuple):
    mean: float
    ci_low: float
    ci_high: float


UNKNOWN = Estimate(math.nan, math.nan, math.nan)


class Mean:
    def means(self, pairs: Pairs, columns: Columns) -> tuple[float, float]:
        """Each side's value."""
        a, b = map(pairs.mean, pairs.scores(columns))
        return a, b

    def change(self, pairs: Pairs, columns: Columns) -> float:
        """The second less the first."""
        a, b = pairs.scores(columns)
        return pairs.mean(b - a)

    def test(self, pairs: Pairs, columns: Columns, level: float) -> Paired | None:
        """Of the second less the first. None if there can be none."""
        a, b = map(pairs.units, pairs.scores(columns))
        return paired(a, b, pairs.unit_clusters, level, pairs.bounds, pairs.unit_weights)

    def estimate(self, pairs: Pairs, column: str, level: float) -> Estimate:
        """Of one condition, whose trials are each paired with themselves."""
        if pairs.dataset_count > 1:
            each = (pairs.where(pairs.dataset == own) for own in np.unique(pairs.dataset))
            return Estimate(*of_average([Mean().estimate(own, column, level) for own in each]))
        scores = pairs.units(pairs.trials[column][pairs.a])
        return Estimate(*mean_interval(scores, pairs.unit_clusters, level, pairs.bounds))

    def changes(self, pairs: Pairs) -> Floats | None:
        """For each unit, values whose mean is the difference. None if it is no such mean."""
        a, b = pairs.scores(SEEN)
        return _weighed(pairs, b - a)

    def on_draws(self, pairs: Pairs, counts: Counts) -> Floats:
        """One condition's value on each draw of its clusters, in the order of their numbers."""
        scores, _ = pairs.scores(SEEN)
        sums, sizes = (cluster_totals(pairs.weights * own, pairs.cluster)[0] for own in (scores, 1))
        return (counts @ sums) / (counts @ sizes)


def _weighed(pairs: Pairs, values: Floats) -> Floats:
    return pairs.units(values) * (1 if pairs.unit_weights is None else pairs.unit_weights)


class Corrected(Mean):
    """The trials also have the columns `LABELS`. A label that was left blank is open."""

    def means(self, pairs: Pairs, columns: Columns) -> tuple[float, float]:
        correction = self.correction(pairs, columns)
        a, b = correction.means if correction else super().means(pairs, columns)
        return a, b

    def change(self, pairs: Pairs, columns: Columns) -> float:
        correction = self.correction(pairs, columns)
        return correction.corrected.value if correction else super().change(pairs, columns)

    def test(self, pairs: Pairs, columns: Columns, level: float) -> Paired | None:
        by_judge, correction = super().test(pairs, columns, level), self.correction(pairs, columns)
        if by_judge is None or correction is None:
            return by_judge if math.isinf(self.labelled(pairs)) else None
        estimate = correction.corrected
        residuals = (correction.values - estimate.value)[self.has_label(pairs)]
        pilot = replace(
            by_judge.pilot,
            binary=False,
            spread=estimate.error**2 * by_judge.n,
            witnesses=min(witnesses_of(residuals), estimate.freedom),
        )
        return replace(
            by_judge,
            difference=estimate.value,
            p_value=estimate.p_value,
            p_is_bound=False,
            method="prediction-powered t",
            warnings=(),
            evidence=estimate,
            pilot=pilot,
        )

    def estimate(self, pairs: Pairs, column: str, level: float) -> Estimate:
        if (correction := self.of_one(pairs, column)) is None:
            return super().estimate(pairs, column, level)
        return Estimate(correction.corrected.value, *correction.corrected.interval(level))

    def changes(self, pairs: Pairs) -> Floats | None:
        correction = self.correction(pairs, SEEN)
        return _weighed(pairs, correction.values) if correction else super().changes(pairs)

    def correction(self, pairs: Pairs, columns: Columns) -> Correction | None:
        """None if the pairs have too few labels, or need none, or have an unbounded one."""
        a, b = self._sides(pairs, columns)
        is_bounded = not any(np.isinf(own).any() for own in (a.judge, a.labels, b.judge, b.labels))
        if not (is_bounded and FEWEST_FOR_A_TEST <= self.labelled(pairs) < math.inf):
            return None
        return corrected_difference(a, b, pairs.cluster, pairs.bounds, pairs.weights)

    def of_one(self, pairs: Pairs, column: str = "score") -> Correction | None:
        if not FEWEST_FOR_A_TEST <= self.labelled(pairs) < math.inf:
            return None
        side, _ = self._sides(pairs, (column, column))
        return corrected_mean(side, pairs.cluster, pairs.bounds, pairs.weights)

    def labelled(self, pairs: Pairs) -> float:
        """The clusters with a label, on the side that has fewest. Infinite if none needs one."""
        return min(side.labelled_clusters(pairs.cluster) for side in self._sides(pairs, SEEN))

    def has_label(self, pairs: Pairs) -> np.ndarray:
        a, b = pairs.both("label")
        return ~(np.isnan(a) & np.isnan(b))

    def check_even(self, pairs: Pairs) -> None:
        """An average over models or levels needs labels on all of them alike."""
        for rows, side in zip((pairs.a, pairs.b), self._sides(pairs, SEEN), strict=True):
            is_judged = ~np.asarray(side.settled)
            cell, is_labelled = pairs.cell[is_judged], ~np.isnan(side.labels)[is_judged]
            cells = np.unique(cell)
            if len(cells) < 2 or not is_labelled.any():
                continue
            shares = np.array([is_labelled[cell == own].mean() for own in cells])
            least_p = min(sample_p(cell == own, is_labelled) for own in cells) * len(cells)
            if shares.min() == 0 or (least_p < UNEVEN and shares.min() < 0.8 * shares.max()):
                sparsest = pairs.trials.frame.iloc[rows[pairs.cell == cells[shares.argmin()]][0]]
                raise InputError(
                    f'"{sparsest["arm"]}" on {sparsest["model"]} has labels on {shares.min():.0%} '
                    f"of its trials, and another on {shares.max():.0%}, so they cannot correct an "
                    "average over them. Label whole items, as run.label_sheet draws them, or "
                    "compare without pool= and factor=."
                )

    def _sides(self, pairs: Pairs, columns: Columns) -> Sequence[Judged]:
        """An unusable reply's score, and a bound on an open one, are no judge's opinion."""
        trials, sides = pairs.trials, []
        for rows, column, scores in zip(
            (pairs.a, pairs.b), columns, pairs.scores(columns), strict=True
        ):
            settled = trials["unusable"][rows] | np.isnan(trials["score"][rows])
            settled |= pairs.is_unlike & (column != "score")
            sides.append(Judged(scores, trials[LABELS[column]][rows], settled))
        return sides


class Resampled:
    """A side's resamples are kept, since it may meet hundreds of others."""

    def __init__(self, trials: Trials, statistic: Statistic) -> None:
        @lru_cache(MOST_KEPT)
        def sample(placed: bytes, column: str) -> Sample:
            cell, row, cluster = np.frombuffer(placed, int).reshape(-1, 3).T
            rows = trials.frame.take(row).assign(cell=cell, cluster=cluster)
            return Sample.of(statistic, rows.reset_index(drop=True), column)

        self._of_rows = sample

    def means(self, pairs: Pairs, columns: Columns) -> tuple[float, float]:
        base, other = self._samples(pairs, columns)
        return base.value, other.value

    def change(self, pairs: Pairs, columns: Columns) -> float:
        base, other = self.means(pairs, columns)
        return other - base

    def test(self, pairs: Pairs, columns: Columns, level: float) -> Paired | None:
        base, other = self._samples(pairs, columns)
        if (test := other.against(base, level)) is None:
            return None
        a, b = pairs.scores(columns)
        return replace(test, gained=int((b > a).sum()), lost=int((b < a).sum()))

    def estimate(self, pairs: Pairs, column: str, level: float) -> Estimate:
        sample = self._sample(pairs, pairs.a, column)
        return Estimate(sample.value, *sample.interval(level))

    def changes(self, pairs: Pairs) -> Floats | None:
        return None

    def on_draws(self, pairs: Pairs, counts: Counts) -> Floats:
        return self._sample(pairs, pairs.a, "score").weighed(counts)

    def _samples(self, pairs: Pairs, columns: Columns) -> tuple[Sample, Sample]:
        return self._sample(pairs, pairs.a, columns[0]), self._sample(pairs, pairs.b, columns[1])

    def _sample(self, pairs: Pairs, rows: Ints, column: str) -> Sample:
        """One side's trials, each once however many pairs it is in."""
        placed = np.c_[pairs.cell * len(pairs.trials.items) + pairs.dataset, rows, pairs.cluster]
        placed = np.unique(placed, axis=0) if pairs.is_mixed else placed
        return self._of_rows(placed.tobytes(), column)


Estimator = Mean | Resampled
