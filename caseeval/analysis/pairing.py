"""The arms and models of some runs, which is set against which, and their trials in pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, groupby
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from caseeval.errors import InputError, not_one_of
from caseeval.names import spelled_as
from caseeval.runs.items import Factors, Level
from caseeval.runs.record import last_look, without_provider
from caseeval.runs.run import Run
from caseeval.runs.table import SERVED_JUDGE, SERVED_MODEL
from caseeval.scores import LEVEL, Score, counted
from caseeval.stats.intervals import Floats
from caseeval.trial import KEYS, Call

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Columns = tuple[str, str]  # of the baseline, and of the other side
SEEN: Columns = ("score", "score")
# These put every open score at the end of its range that lowers the difference, and raises it.
AT_LOWEST: Columns = ("most", "least")
AT_HIGHEST: Columns = ("least", "most")
SEED_TOO = "sampled seed"  # a column of trials whose `LEVEL` is of another factor
ABSENT = -1  # the `place` of a trial that has no row in its run


@dataclass(frozen=True, eq=False)
class Condition:
    """One arm of one model in one run."""

    run: Run
    arm: str
    model: str
    trials: pd.DataFrame  # its rows of the tidy table
    factors: Mapping[str, Level] = field(default_factory=dict)  # of its arm
    model_factors: Mapping[str, Level] = field(default_factory=dict)
    over: str = ""  # the factor whose levels are its repeats, if they are a sample

    @property
    def key(self) -> list[str]:
        return [self.model, self.arm]

    @property
    def items(self) -> pd.Index:
        return pd.Index(self.trials["item"].unique())

    @cached_property
    def look(self) -> int | None:
        """The last at which it got items, if its run was under a stopping rule."""
        return last_look(self.run.record.get("stopping"), self.key)

    @property
    def measure(self) -> str | None:
        """How its replies were read, if its run's arms are tasks and readings, and not rivals."""
        return self.run.record.get("measures", {}).get(self.arm)

    @cached_property
    def adjusted(self) -> dict[str, Call]:
        """By item, a call of which the model did not take every setting as it was asked."""
        trials = (self.run.trials[at] for at in self.trials.index if self.run.has_calls)
        return {own.item: call for own in trials for call in own.arm_calls if call.reply.adjusted}

    def without(self, *dropped: str) -> tuple[str, str]:
        """Its model and arm. One with these factors is named by its others, and may be empty."""

        def named(kind: str, factors: Mapping[str, Level]) -> str:
            if kind in dropped:
                return ""
            others = [f"{name}={level}" for name, level in factors.items() if name not in dropped]
            return ", ".join(others) if len(others) < len(factors) else getattr(self, kind)

        return named("model", self.model_factors), named("arm", self.factors)

    def shares_items_with(self, other: "Condition") -> bool:
        return bool(self.trials["item"].isin(other.trials["item"]).any())

    def name_beside(self, other: "Condition") -> str:
        """Whatever tells the two apart, and tells this row from its run's others."""
        pairs = ((self.model, other.model), (self.arm, other.arm))
        name = " ".join(own for own, its in pairs if own != its)
        has_siblings = len(self.trials) < len(self.run.trials)
        if self.run is other.run or not has_siblings:
            return name or self.run.label
        if self.measure is not None and self.arm == other.arm:
            return f"{name or self.run.label}: {self.arm}"
        return f"{self.run.label}: {name}" if name else self.run.label


class Contrast(NamedTuple):
    base: Condition
    other: Condition


def first_stop(cells: Sequence[Contrast]) -> int | None:
    """The look at which the first of their arms stopped, if any did."""
    return min((side.look for cell in cells for side in cell if side.look), default=None)


def conditions_of(runs: Sequence[Run]) -> list[Condition]:
    def levels(factors: Factors, name: object) -> dict[str, Level]:
        return {factor: own[str(name)] for factor, own in factors.items() if name in own}

    found = []
    for run in runs:
        for (model, arm), part in run.tidy.groupby(["model", "arm"], sort=False):
            factors, model_factors = levels(run.factors, arm), levels(run.model_factors, model)
            found.append(Condition(run, str(arm), str(model), part, factors, model_factors))
    return found


def contrasts(conditions: Sequence[Condition], baseline: str | None) -> list[Contrast]:
    """A model is compared with its own baseline wherever it has one, and a measure with itself."""
    if len(conditions) < 2:
        raise InputError(
            "There is nothing to compare: give two runs, or a run with two arms or two models."
        )
    baseline_among(conditions, baseline, conditions[0])
    like_with_like = [
        contrast for group in _by_measurement(conditions) for contrast in _against(group, baseline)
    ]
    return like_with_like or _against(conditions, baseline)


def baseline_among(conditions: Sequence[Condition], name: str | None, near: Condition) -> Condition:
    """The first; or the one of that name, on the model of `near` if there are several."""
    if name is None:
        return conditions[0]
    if not (bases := _named(conditions, name)):
        names = [name for own in conditions for name in (own.arm, own.run.label, own.model)]
        raise InputError(not_one_of("baseline", name, names))
    return _nearest(bases, near)


def _by_measurement(conditions: Sequence[Condition]) -> list[list[Condition]]:
    if any(condition.measure is None for condition in conditions):
        return []
    groups: list[list[Condition]] = []
    for own in conditions:
        alike = (group for group in groups if own.measure == group[0].measure)
        if group := next((group for group in alike if own.shares_items_with(group[0])), None):
            group.append(own)
        else:
            groups.append([own])
    return groups


def _named(conditions: Sequence[Condition], name: str) -> list[Condition]:
    """A name is that of an arm, or else of a run, a model, or the one level of an arm."""
    names = [
        (own.arm, own.run.label, own.model, without_provider(own.model), own.arm.partition("=")[2])
        for own in conditions
    ]
    meant = spelled_as(name, chain(*names))
    for kind in zip(*names, strict=True):
        if meant in kind:
            return [own for own, its in zip(conditions, kind, strict=True) if its == meant]
    return []


def _against(conditions: Sequence[Condition], baseline: str | None) -> list[Contrast]:
    bases = _named(conditions, conditions[0].arm if baseline is None else baseline)
    if not bases:
        return []
    matched = [Contrast(_nearest(bases, other), other) for other in conditions]
    matched = [contrast for contrast in matched if contrast.base is not contrast.other]
    if matched and baseline is not None:
        return matched
    # A baseline with nothing of its own to compare, as a second model on the same arm, is set
    # against the first.
    used = {condition for contrast in matched for condition in contrast}
    return matched + [Contrast(bases[0], other) for other in bases[1:] if other not in used]


def _nearest(bases: list[Condition], other: Condition) -> Condition:
    return max(bases, key=lambda base: (base.model == other.model, base.arm == other.arm))


@dataclass(frozen=True, eq=False)
class Trials:
    """Every condition's trials in one table, in the order of condition, item and repeat.

    Its columns are a trial's keys, those of `counted`, the number of its item (`at`), its `place`
    in its run's table, and whatever else was given.
    """

    frame: pd.DataFrame
    score: Score
    items: pd.Index
    clusters: Ints  # of each item
    copies: Ints  # the same, where only copies of one item depend on each other
    counts: Mapping[Condition, Ints]  # of each item's trials
    origins: Ints  # the number of each item's data set
    is_averaged: bool = False  # there are several of those, and they weigh the same
    _arrays: dict[str, NDArray[Any]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        given: Mapping[Condition, pd.DataFrame],
        score: Score,
        clusters: pd.Series,
        copies: pd.Series,
        kept: Sequence[str] = (),
    ) -> Self:
        """`given` has rows of `tidy` by their place. `clusters` and `copies` are by item."""
        items, parts = clusters.index, []
        # A mean's values need no arm apart from the others, and pandas is slow on many small parts.
        for _, alike in groupby(enumerate(given), lambda own: own[1].run if score.is_mean else own):
            sides = {number: given[own] for number, own in alike}
            trials = pd.concat(sides, names=["side", None])
            side, places = (trials.index.get_level_values(at) for at in (0, 1))
            trials = trials.reset_index(drop=True)
            part = trials.filter([*KEYS, *kept]).join(counted(trials, score))
            part = part.assign(at=items.get_indexer(trials["item"]), place=places, side=side)
            parts.append(part.take(np.lexsort((part["repeat"], part["at"], side))))
        frame = pd.concat(parts, ignore_index=True)
        cells = frame.pop("side") * len(items) + frame["at"]
        counts = np.bincount(cells, minlength=len(given) * len(items)).reshape(len(given), -1)
        by_condition = dict(zip(given, counts, strict=True))
        origins = np.zeros(len(items), int)
        return cls(
            frame, score, items, clusters.to_numpy(), copies.to_numpy(), by_condition, origins
        )

    def __getitem__(self, column: str) -> NDArray[Any]:
        if column not in self._arrays:
            self._arrays[column] = self.frame[column].to_numpy()
        return self._arrays[column]

    @cached_property
    def is_open(self) -> Mask:
        """For each trial, whether its score or its label is known only to lie in a range."""
        is_open = self["least"] != self["most"]
        if "label" in self.frame:
            is_open |= self["least_label"] < self["most_label"]
        return is_open

    @cached_property
    def levels(self) -> list[Ints]:
        """For each sampled factor, the number of each trial's level. With none, its repeat."""
        columns = self.frame.filter([LEVEL, SEED_TOO])
        return [pd.factorize(own, sort=True)[0] for _, own in columns.items()] or [self["repeat"]]

    @cached_property
    def lone_repeats(self) -> Ints:
        """Each trial's repeat, where its arm has one level in its data set. Elsewhere −1."""
        groups = [self["model"], self["arm"], self.origins[self["at"]]]
        counts = pd.Series(self.levels[0]).groupby(groups).transform("nunique")
        return np.where(counts == 1, self["repeat"], -1)

    def rows(self, condition: Condition) -> slice:
        firsts = self._firsts[condition]
        return slice(firsts[0], firsts[-1] + self.counts[condition][-1])

    def is_given(self, condition: Condition) -> Mask:
        """For each item, whether the condition has any row for it."""
        rows = self.rows(condition)
        return np.bincount(self["at"][rows], self["place"][rows] != ABSENT, len(self.items)) > 0

    def is_scored(self, condition: Condition) -> Mask:
        """For each item, whether the condition has any score on it."""
        rows = self.rows(condition)
        has_score = ~np.isnan(self["score"][rows])
        return np.bincount(self["at"][rows], has_score, len(self.items)) > 0

    def within_slices(self, counts: pd.Series, clusters: Ints) -> Ints:
        """Each item's cluster, given how many of these `clusters` each slice has.

        Where the slices are the clusters, a slice speaks of that one cluster's items.
        """
        are_the_same = (counts == 1).all() and len(counts) == len(np.unique(clusters)) > 1
        return self.copies if are_the_same else self.clusters

    def pairs(self, contrast: Contrast, items: Ints | None = None) -> "Pairs":
        """By item and repeat, on all the items or on those with these numbers.

        Where an item has more repeats on one side, each of its trials meets each of the other's.
        """
        among = slice(None) if items is None else items
        first_a, first_b = (self._firsts[side][among] for side in contrast)
        count_a, count_b = (self.counts[side][among] for side in contrast)
        unlike = self._served[contrast.base.model == contrast.other.model]
        if (count_a == 1).all() and (count_b == 1).all():  # as is usual, and far quicker
            return Pairs(self, first_a, first_b, self.clusters, unlike, is_single=True)
        is_crossed = count_a != count_b
        sizes = np.where(is_crossed, count_a * count_b, count_a)
        item = np.repeat(np.arange(len(sizes)), sizes)
        turn = np.arange(len(item)) - (sizes.cumsum() - sizes)[item]
        a = first_a[item] + np.where(is_crossed[item], turn // count_b[item], turn)
        b = first_b[item] + turn % count_b[item]
        is_mixed = bool(is_crossed[item].any())
        return Pairs(self, a, b, self.clusters, unlike, is_mixed=is_mixed).weighed()

    @cached_property
    def _firsts(self) -> dict[Condition, Ints]:
        """The row at which each item's trials begin."""
        firsts, start = {}, 0
        for condition, counts in self.counts.items():
            firsts[condition] = start + counts.cumsum() - counts
            start += counts.sum()
        return firsts

    @cached_property
    def _served(self) -> dict[bool, list[Ints]]:
        """What must be the same in a pair, by whether it is of one model. Unknown is −1."""

        def codes(*columns: str) -> list[Ints]:
            return [pd.factorize(self.frame[name])[0] for name in columns if name in self.frame]

        return {True: codes(SERVED_MODEL, SERVED_JUDGE), False: codes(SERVED_JUDGE)}


@dataclass(frozen=True, eq=False)
class Pairs:
    """Rows of `trials`, two by two. Side a is the baseline."""

    trials: Trials
    a: Ints
    b: Ints
    item_clusters: Ints
    served: Sequence[Ints] = ()  # for each trial, what must be the same on both sides
    cells: Ints | None = None  # each pair's contrast, where there are several
    is_single: bool = False  # no item has two pairs
    is_mixed: bool = False  # an item's pairs are of several cells, or share trials
    is_by_item: bool = False  # each item's pairs count once together

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The pairs of several contrasts, over which a difference is averaged."""
        first, *others = parts
        if not others:
            return first
        a, b = (np.concatenate([getattr(part, side) for part in parts]) for side in "ab")
        cells = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        is_mixed = any(part.is_mixed for part in parts)
        return replace(first, a=a, b=b, cells=cells, is_single=False, is_mixed=is_mixed).weighed()

    def __len__(self) -> int:
        return len(self.a)

    def where(self, kept: Mask) -> Self:
        """Some of the pairs, which count as they did. `weighed` decides that anew."""
        if kept.all():
            return self
        cells = None if self.cells is None else self.cells[kept]
        return replace(self, a=self.a[kept], b=self.b[kept], cells=cells)

    def weighed(self) -> Self:
        """Over several models or levels, or with unequal repeats, each item must weigh the same."""
        sizes = {1} if self.is_single else set(np.unique(np.bincount(self.item)).tolist()) - {0}
        is_mixed = self.is_mixed or (self.cells is not None and len(np.unique(self.cells)) > 1)
        is_by_item = is_mixed or len(sizes) > 1 or self.trials.score.is_of_items
        return replace(self, is_single=sizes <= {1}, is_by_item=is_by_item)

    @cached_property
    def item(self) -> Ints:
        return self.trials["at"][self.a]

    @property
    def cell(self) -> Ints:
        return np.zeros(len(self), int) if self.cells is None else self.cells

    @property
    def cluster(self) -> Ints:
        return self.item_clusters[self.item]

    @property
    def bounds(self) -> tuple[float, float]:
        return self.trials.score.bounds

    @property
    def item_count(self) -> int:
        return len(self) if self.is_single else len(np.unique(self.item))

    def both(self, column: str) -> tuple[NDArray[Any], NDArray[Any]]:
        return self.trials[column][self.a], self.trials[column][self.b]

    @cached_property
    def is_unlike(self) -> Mask:
        """Whether the provider served the two sides by different models under one name."""
        unlike = np.zeros(len(self), bool)
        for codes in self.served:
            a, b = codes[self.a], codes[self.b]
            unlike |= (a != b) & (a >= 0) & (b >= 0)
        return unlike

    def scores(self, columns: Columns) -> tuple[Floats, Floats]:
        """Each side's. What unlike sides would have scored on equal terms is open."""
        ends = dict(zip(("least", "most"), self.bounds, strict=True))

        def side(rows: Ints, column: str) -> Floats:
            scores = self.trials[column][rows]
            is_open = self.served and column in ends
            return np.where(self.is_unlike, ends[column], scores) if is_open else scores

        return side(self.a, columns[0]), side(self.b, columns[1])

    @cached_property
    def complete(self) -> Self:
        """Those with a score on both sides. None has, if a data set of an average has none."""
        a, b = self.both("score")
        kept = self.where(~np.isnan(a + b))
        has_every_dataset = kept is self or kept.dataset_count == self.dataset_count
        return kept if has_every_dataset else self.where(np.zeros(len(self), bool))

    @property
    def dataset(self) -> Ints:
        return self.trials.origins[self.item] * self.trials.is_averaged

    @cached_property
    def dataset_count(self) -> int:
        return len(np.unique(self.dataset)) if self.trials.is_averaged else 1

    @cached_property
    def unit_weights(self) -> Floats | None:
        """Those with which each data set counts the same. None if all the units do."""
        if self.dataset_count == 1:
            return None
        dataset = self.trials.origins[self.unit_items]
        sizes = np.bincount(dataset)[dataset]
        return len(sizes) / self.dataset_count / sizes if np.ptp(sizes) else None

    def mean(self, values: Floats) -> float:
        return float(np.average(self.units(values), weights=self.unit_weights))

    def units(self, values: Floats) -> Floats:
        """A value for each pair, as the values that count alike: those, or each item's mean."""
        if self.is_single or not self.is_by_item:
            return values
        item = self._items[1]
        return np.bincount(item, values * self._shares) / np.bincount(item, self._shares)

    @property
    def unit_items(self) -> Ints:
        return self.item if self.is_single or not self.is_by_item else self._items[0]

    @property
    def unit_clusters(self) -> Ints:
        return self.item_clusters[self.unit_items]

    @property
    def weights(self) -> Floats:
        """How much each pair counts."""
        if self.is_single or not self.is_by_item:
            return np.ones(len(self)) if self.unit_weights is None else self.unit_weights
        item = self._items[1]
        of_items = 1 if self.unit_weights is None else self.unit_weights
        return (of_items / np.bincount(item, self._shares))[item] * self._shares

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row per pair, with each side's columns: `score_a`, `output_b` and the like."""
        trials = self.trials.frame
        names = ["arm", "model", "repeat", "status", "output", "score", "least", "most"]
        names += ["unusable", "unfinished"]
        sides = [
            trials[names].take(rows).add_suffix(suffix).reset_index(drop=True)
            for rows, suffix in ((self.a, "_a"), (self.b, "_b"))
        ]
        frame = pd.concat(sides, axis=1).rename(columns={"repeat_b": "repeat"})
        frame.insert(0, "item", self.trials.items[self.item])
        return frame.assign(cluster=self.cluster, cell=self.cell)

    def rescored(self, of_baseline: Floats, of_other: Floats) -> Self:
        """With scores that belong to the pairs, and not to their trials. NaN is open."""
        scores, (low, high) = pd.Series(np.r_[of_baseline, of_other]), self.bounds
        rows = np.r_[self.a, self.b]
        frame = self.trials.frame.take(rows).reset_index(drop=True)
        frame = frame.assign(score=scores, least=scores.fillna(low), most=scores.fillna(high))
        trials = replace(self.trials, frame=frame, counts={}, _arrays={})
        a, b = np.split(np.arange(len(frame)), 2)
        return replace(self, trials=trials, a=a, b=b, served=[own[rows] for own in self.served])

    @cached_property
    def _items(self) -> tuple[Ints, Ints]:
        """The items, and each pair's place among them."""
        return np.unique(self.item, return_inverse=True)

    @cached_property
    def _shares(self) -> Floats:
        """Within an item each cell counts the same, however many seeds or repeats it has."""
        if self.cells is None or not len(self):
            return np.ones(len(self))
        place = self._items[1] * (self.cells.max() + 1) + self.cells
        sizes = np.bincount(place)[place]
        return sizes.max() / sizes
