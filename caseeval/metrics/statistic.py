"""Metrics that are no plain mean: pass@k, a statistic of many trials, and a user's function."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import special

from caseeval.errors import UNFINISHED, UNUSABLE, InputError
from caseeval.progress import counting
from caseeval.runs.run import Run
from caseeval.runs.table import cluster_field
from caseeval.scores import LEVEL, LOGPROB, POOLED, Score, numbers_of, pooled
from caseeval.stats.intervals import UNBOUNDED, Bounds, Floats
from caseeval.stats.paired import Paired
from caseeval.stats.resampling import Counts, Resampled, Weighed, paired_resamples

Function = Callable[[pd.DataFrame], Any]
OWN = "tidy "  # before the name of each of the function's columns, which may be any
UNUSABLE_IN_A_FUNCTION = (
    "the function is given unusable replies with no output, and they allow a verdict only if "
    "lower_is_better is given and it counts them against their arm"
)


class Statistic(Score, ABC):
    """Its `values` carry whatever it needs of each trial. It is given them back as `rows`."""

    is_mean = False
    is_smooth: ClassVar = False  # every item moves it, so its resamples show how far one can

    @abstractmethod
    def weighed(self, rows: pd.DataFrame, clusters: int) -> Weighed:
        """The statistic on any draw of the clusters. The column `unit` numbers them."""

    def settled(self, rows: pd.DataFrame, column: str) -> pd.DataFrame:
        """The rows with every open trial at its "least" or "most". For "score", none is open."""
        return rows

    def hidden_variance(self, rows: pd.DataFrame) -> float:
        """What these rows may happen not to show, and so neither can their resamples."""
        return 0.0


@dataclass(frozen=True, eq=False)
class Sample:
    """One side's trials. Over several cells, the statistic is the mean of each cell's own."""

    metric: Statistic
    cells: list[pd.DataFrame]
    clusters: int

    @classmethod
    def of(cls, metric: Statistic, rows: pd.DataFrame, column: str = "score") -> Self:
        """`rows` are as from `counted`, with a `cluster` and a `cell`."""
        units, names = pd.factorize(rows["cluster"], sort=True)
        cells = [metric.settled(own, column) for _, own in rows.assign(unit=units).groupby("cell")]
        return cls(metric, cells, len(names))

    @cached_property
    def value(self) -> float:
        return float(self.weighed(np.ones((1, self.clusters), int))[0]) if self.cells else math.nan

    def interval(self, level: float) -> Bounds:
        if math.isnan(self.value):
            return math.nan, math.nan
        return self._resampled.interval(level, self.metric.bounds)

    def against(self, base: Self, level: float) -> Paired | None:
        """The baseline has the same clusters and cells. None if either has no value."""
        if math.isnan(self.value - base.value):
            return None
        mixed = [
            pd.concat([first, second.assign(unit=second["unit"] + self.clusters)])
            for first, second in zip(base.cells, self.cells, strict=True)
        ]
        both = type(self)(self.metric, mixed, 2 * self.clusters)
        n = sum(map(len, self.cells))
        sides = base._resampled, self._resampled
        return paired_resamples(*sides, both.weighed, n, level, self.metric.bounds)

    @cached_property
    def _resampled(self) -> Resampled:
        hidden = sum(map(self.metric.hidden_variance, self.cells)) / len(self.cells) ** 2
        return Resampled.of(self.weighed, self.clusters, hidden, self.metric.is_smooth)

    @cached_property
    def _of_cells(self) -> list[Weighed]:
        return [self.metric.weighed(rows, self.clusters) for rows in self.cells]

    def weighed(self, counts: Counts) -> Floats:
        return np.mean([of_cell(counts) for of_cell in self._of_cells], axis=0)


def of_function(
    function: Function,
    runs: Sequence[Run],
    lower_is_better: bool | None,
    bounds: Bounds | None,
    cluster_by: str | None,
) -> Statistic:
    name = getattr(function, "__name__", "")
    columns = tuple(dict.fromkeys(column for run in runs for column in run.tidy))
    ids = {"item", "id", "item_id", *(cluster_field(run.items, cluster_by) for run in runs)}
    return OfFrame(
        name if name.isidentifier() else "the metric",
        lower_is_better,
        *(bounds or UNBOUNDED),
        function=function,
        columns=columns,
        ids=tuple(column for column in columns if column in ids),
    )


@dataclass(frozen=True, kw_only=True)
class OfFrame(Statistic):
    """Nothing is known of what one trial could do to the function. So an open one has no bounds."""

    function: Function
    columns: tuple[str, ...]
    ids: tuple[str, ...]  # the columns that name an item or a cluster
    has_trial_scores = False

    @property
    def reads(self) -> Collection[str]:
        return self.columns

    def values(self, table: pd.DataFrame) -> pd.DataFrame:
        """`table` is one arm of one model."""
        shown = _without_unusable_outputs(table.reindex(columns=self.columns))
        is_unusable, is_finished = table["status"].isin(UNUSABLE), ~table["status"].isin(UNFINISHED)
        value = self._checked(shown[is_finished]) if is_finished.any() else math.nan
        is_scored = is_finished & (not math.isnan(value))
        is_known = is_scored
        if is_unusable.any() and not self._is_worse(value, shown[is_finished & ~is_unusable]):
            is_known = is_scored & ~is_unusable
        zero = pd.Series(0.0, table.index)
        ends = {"least": zero.where(is_known, -math.inf), "most": zero.where(is_known, math.inf)}
        return shown.add_prefix(OWN).assign(score=zero.where(is_scored), **ends)

    def weighed(self, rows: pd.DataFrame, clusters: int) -> Weighed:
        frame = rows[[OWN + name for name in self.columns]].set_axis(self.columns, axis=1)
        # As objects, all its texts are one block, whose rows are far quicker to take.
        frame = frame.astype(dict.fromkeys(frame.select_dtypes("string"), object)).copy()
        units = rows["unit"].to_numpy()
        return lambda draws: np.array(
            [self._on(self._taken(frame, own[units])) for own in counting(draws, "resamples")]
        )

    def _taken(self, frame: pd.DataFrame, counts: Counts) -> pd.DataFrame:
        """A cluster that is drawn again has new ids, so that grouping by them keeps it apart."""
        rows = np.repeat(np.arange(len(frame)), counts)
        taken = frame.take(rows)
        taken.index = pd.RangeIndex(len(rows))
        copies = np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts)
        for name in self.ids if copies.any() else ():
            pairs = zip(taken[name].tolist(), copies.tolist(), strict=True)
            ids = [f"{own} #{copy}" if copy else own for own, copy in pairs]
            taken[name] = pd.Series(ids, dtype=object)
        return taken

    def _on(self, frame: pd.DataFrame) -> float:
        """NaN where the function has no value, as an AUC has none on a draw of one class."""
        try:
            with warnings.catch_warnings(action="ignore"):
                value = float(self.function(frame)) if len(frame) else math.nan
        except (ArithmeticError, LookupError, TypeError, ValueError):
            return math.nan
        return value if math.isfinite(value) else math.nan

    def _is_worse(self, value: float, usable: pd.DataFrame) -> bool:
        """Whether the function counts the unusable replies against the arm."""
        if self.lower_is_better is None:
            return False
        change = value - self._on(usable.reset_index(drop=True))
        return change > 0 if self.lower_is_better else change < 0

    def _checked(self, frame: pd.DataFrame) -> float:
        where = f'On arm "{frame["arm"].iloc[0]}" of {frame["model"].iloc[0]}, {self.name}'
        try:
            value = self.function(frame.reset_index(drop=True))
        except Exception as error:
            raise InputError(
                f"{where} raised {error!r}. It is given a frame with the columns "
                f"{', '.join(self.columns)}. An unusable reply has no output, and maybe no score."
            ) from error
        if value is pd.NA:
            return math.nan
        if not isinstance(value, Real | np.bool_):
            raise InputError(f"{where} gave a {type(value).__name__}. It must give one number.")
        number = float(value)
        if not (self.low <= number <= self.high or math.isnan(number)):
            raise InputError(
                f"{where} is {number:g}, so its bounds cannot be {self.low:g} and {self.high:g}."
            )
        return number if math.isfinite(number) else math.nan


def _without_unusable_outputs(table: pd.DataFrame) -> pd.DataFrame:
    """A reply that was cut short may hold the right answer, and must not be found right."""
    is_unusable = table["status"].isin(UNUSABLE)
    if not is_unusable.any():
        return table
    outputs = table["output"].astype(object)
    is_text = all(isinstance(own, str) for own in outputs[table["status"] == "ok"])
    return table.assign(output=outputs.mask(is_unusable, "" if is_text else None))


@dataclass(frozen=True)
class Pooled(Statistic):
    """A perplexity, or bits per byte: of all the text together, and no mean of the documents'."""

    is_smooth = True

    @property
    def reads(self) -> Collection[str]:
        return self.name, LOGPROB

    def values(self, table: pd.DataFrame) -> pd.DataFrame:
        """A trial's score is its own bits for each word, byte or item. It never overflows."""
        logprob, per = numbers_of(table, LOGPROB), POOLED[self.name]
        size = numbers_of(table, per) if per else 1.0
        score = pooled("bits_per_byte", logprob, size).mask(logprob == 0, 0)
        ends = {"least": score.fillna(-math.inf), "most": score.fillna(math.inf)}
        return pd.DataFrame({"score": score, **ends, LOGPROB: logprob, "size": size})

    def weighed(self, rows: pd.DataFrame, clusters: int) -> Weighed:
        logprob, size = (
            np.bincount(rows["unit"], rows[own], clusters) for own in (LOGPROB, "size")
        )
        return lambda counts: pooled(self.name, counts @ logprob, counts @ size)


@dataclass(frozen=True)
class PassAt:
    k: int
    score: str | None
    needs_all: bool = False

    def of(self, passed: Score) -> Score:
        """The metric, given the score that says whether one trial passed."""
        sign = "^" if self.needs_all else "@"
        name = f"{'pass' if self.score is None else passed.name}{sign}{self.k}"
        return Passes(
            name, passed.lower_is_better, 0, 1, passed=passed, k=self.k, needs_all=self.needs_all
        )


def pass_at(k: int, score: str | None = None) -> PassAt:
    """The chance that any of k tries at an item passes, without bias (Chen et al. 2021).

    With c passes in an item's n repeats, that is 1 − C(n − c, k) / C(n, k). An unusable reply is a
    try that did not pass.

    Args:
        k: The number of tries. Every item needs at least that many repeats.
        score: A yes/no score. By default `correct`, else the first.

    >>> compare(ce.run(items, arms, model, grade, repeats=10), metric=metrics.pass_at(5))
    """
    if isinstance(k, bool) or not isinstance(k, Integral) or k < 1:
        raise InputError(f"Give a whole number of tries, 1 or more, not {k!r}.")
    return PassAt(int(k), score)


def pass_all(k: int, score: str | None = None) -> PassAt:
    """The chance that all of k tries at an item pass: tau-bench's pass^k, C(c, k) / C(n, k).

    Args:
        k, score: As for `pass_at`.

    >>> compare(ce.run(items, arms, model, grade, repeats=4), metric=metrics.pass_all(2))
    """
    return replace(pass_at(k, score), needs_all=True)


@dataclass(frozen=True, kw_only=True)
class Passes(Score):
    passed: Score
    k: int
    needs_all: bool
    is_mean = False
    is_of_items = True

    @property
    def reads(self) -> Collection[str]:
        return self.passed.reads

    def values(self, table: pd.DataFrame) -> pd.DataFrame:
        """Each trial has its item's value. That rests on the repeats that have a score."""
        own = self.passed.values(table)["score"]
        self._check_yes_no(table, own)
        keys = table.filter(["model", "arm", "item", LEVEL])
        by_item = own.groupby([table[name] for name in keys], sort=False)
        tries, scored, passes = (by_item.transform(how) for how in ("size", "count", "sum"))
        self._check_tries(table, tries)
        columns = {
            "score": self._chance(scored, passes).where(own.notna() & (scored >= self.k)),
            "least": self._chance(tries, passes),
            "most": self._chance(tries, passes + tries - scored),
        }
        return pd.DataFrame(columns)

    def _chance(self, tries: pd.Series, passes: pd.Series) -> pd.Series:
        """By logarithms, since C(n, k) overflows. Those of 0 make the ends exact."""

        def log_orders(count: pd.Series) -> pd.Series:
            return special.gammaln(count + 1) - special.gammaln((count - self.k + 1).clip(lower=0))

        alike = passes if self.needs_all else tries - passes
        all_alike = np.exp(log_orders(alike) - log_orders(tries.clip(lower=self.k)))
        return all_alike if self.needs_all else 1 - all_alike

    def _check_yes_no(self, table: pd.DataFrame, scores: pd.Series) -> None:
        is_other = scores.notna() & ~scores.isin([0, 1])
        if is_other.any():
            at = is_other.idxmax()
            raise InputError(
                f'{self.name} counts passes, but "{self.passed.name}" is {scores[at]:g} on item '
                f'"{table["item"][at]}". Name a yes/no score, as in pass_at({self.k}, "correct").'
            )

    def _check_tries(self, table: pd.DataFrame, tries: pd.Series) -> None:
        if (tries < self.k).any():
            first = table.loc[tries.idxmin()]
            raise InputError(
                f'{self.name} needs {self.k} repeats of every item, but "{first["item"]}" has '
                f'{tries.min()} (arm "{first["arm"]}" on {first["model"]}). Run with '
                f"repeats={self.k} or more, or lower k."
            )
