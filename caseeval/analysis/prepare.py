"""`prepare`: the one door into every analysis of scores."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from caseeval.analysis import likeness
from caseeval.analysis.difference import Difference
from caseeval.analysis.estimators import LABELS, Corrected, Estimator, Mean, Resampled
from caseeval.analysis.labels import Human, as_labelled, check_of, judges_metric, of_one_system
from caseeval.analysis.levels import Over, as_one_table, lacks_tries, sampled
from caseeval.analysis.metric import Asked, any_metric
from caseeval.analysis.pairing import (
    ABSENT,
    SEED_TOO,
    Condition,
    Contrast,
    Ints,
    Mask,
    Pairs,
    Trials,
    conditions_of,
    first_stop,
)
from caseeval.analysis.result import Names, Note, caveats_of, listed
from caseeval.errors import InputError, not_one_of
from caseeval.metrics.statistic import Passes, Statistic
from caseeval.names import SEED, fold, name_key
from caseeval.runs.items import Items
from caseeval.runs.load import Source, load_runs
from caseeval.runs.methods import adjustment_note
from caseeval.runs.run import Run
from caseeval.runs.slices import known_column, slice_key, slice_keys
from caseeval.runs.table import COPY_OF, SERVED_JUDGE, SERVED_MODEL, clusters
from caseeval.scores import LEVEL, MARKED, Score

AVERAGES = ("datasets", "items")
MANY_ARMS = 5  # among which the best one's luck matters


@dataclass(frozen=True, eq=False)
class Prepared:
    """Runs that can be compared, with their trials laid out for one score."""

    runs: Sequence[Run]
    conditions: Sequence[Condition]
    trials: Trials
    estimator: Estimator
    level: float
    cautions: Sequence[Note]  # for beside any number
    notes: Sequence[Note]
    doubt: str  # why there can be no verdict at all
    common_items: bool
    is_as_run: bool  # its scores and clusters are those that a stopping rule would have seen
    over: str | None = ""  # as in `Difference`
    _fields: dict[str, pd.Series] = field(default_factory=dict)

    @property
    def score(self) -> Score:
        return self.trials.score

    @cached_property
    def names(self) -> Names:
        return Names.short(own.model for own in self.conditions)

    @property
    def average(self) -> str:
        """How several data sets are weighed, for a caption. Empty where there is one."""
        count = self.trials.origins.max() + 1
        if not self.trials.is_averaged:
            return "Overall, each item weighs the same." if count > 1 else ""
        which = "the data sets that all have" if self.common_items else f"{count} data sets"
        return f"The average is the plain mean of {which}."

    def difference(self, pairs: Pairs, cells: Sequence[Contrast]) -> Difference:
        """Of the pairs of these contrasts. It stands at the look at which the first arm stopped."""
        doubt = self.doubt or max(map(likeness.doubt_of, cells), default="")
        return Difference(pairs, self.estimator, self.level, first_stop(cells), doubt, self.over)

    def pairs(self, contrast: Contrast, items: Ints | None = None) -> Pairs:
        """On all the items, or on those with these numbers.

        What both sides lack alike is a part of the design, and no pair: a repeat of an item that
        both have, or an item that their model was given in no arm. But an average needs every
        data set.
        """
        (base, other), trials = contrast, self.trials
        if self.common_items and items is None:
            items = np.flatnonzero(trials.is_scored(base) & trials.is_scored(other))
        pairs = trials.pairs(contrast, items)
        if base is other or self._is_whole[base] or self._is_whole[other]:
            return pairs
        is_by_design = self._is_given[base] & self._is_given[other]
        if base.model == other.model:
            arms = [given for own, given in self._is_given.items() if own.model == base.model]
            is_given = np.any(arms, axis=0)
            is_in_reach = np.isin(trials.origins, trials.origins[is_given])
            is_by_design |= ~is_given & (is_in_reach | (not trials.is_averaged))
        a, b = pairs.both("place")
        return pairs.where((a != ABSENT) | (b != ABSENT) | ~is_by_design[pairs.item]).weighed()

    @cached_property
    def _is_given(self) -> dict[Condition, Mask]:
        return {own: self.trials.is_given(own) for own in self.conditions}

    @cached_property
    def _is_whole(self) -> dict[Condition, bool]:
        return {own: self.trials.counts[own].sum() == len(own.trials) for own in self.conditions}

    def column(self, name: str) -> pd.Series:
        """A column of `tidy` along the trials. An absent one has its arm's or its item's value."""
        if name not in self._fields:
            self._fields[name] = self.trials.frame[name] if name == "model" else self._column(name)
        return self._fields[name]

    def _column(self, name: str) -> pd.Series:
        parts = []
        for own in self.conditions:
            places = self.trials["place"][self.trials.rows(own)]
            values = own.run.tidy.get(name, pd.Series()).astype(object).reindex(places)
            if name in (levels := {**own.model_factors, **own.factors}):
                values[:] = levels[name]
            elif name == own.over:  # An absent trial has its level's value.
                level = self.trials[LEVEL][self.trials.rows(own)]
                values = values.reset_index(drop=True).groupby(level).transform("first")
            parts.append(values)
        values = pd.concat(parts, ignore_index=True)
        of_item = values.groupby(self.trials["at"]).transform("first")
        return values.mask((self.trials["place"] == ABSENT) & values.isna(), of_item)

    def slice_column(self, by: str) -> str:
        """The column of `tidy` that `by` names."""
        if by in ("arm", "repeat", "item"):
            raise InputError(f'by takes a field of the items, a factor or "model", not "{by}".')
        fields = [column for run in self.runs for column in run.tidy if column not in run.frame]
        outcomes = [column for run in self.runs for column in run.frame]
        if fold(by) in {fold(own.model) for own in self.conditions} - set(map(fold, fields)):
            raise InputError(
                f'"{by}" is read as a model, as every column of numbers in a wide table is. '
                f'If it describes the items, call it "item_{by}".'
            )
        column = known_column("by", by, [*fields, "model"], outcomes)
        self.score.check_slicing(column)
        return column


def prepare(
    sources: Iterable[Source],
    metric: Asked = None,
    *,
    over: Over = None,
    average: str | None = None,
    human: Human | None = None,
    level: float = 0.95,
    cluster_by: str | None = None,
    lower_is_better: bool | None = None,
    bounds: tuple[float, float] | None = None,
    common_items: bool = False,
    is_ranking: bool = False,
) -> Prepared:
    """Open the runs, check that they can be compared, and turn absent rows into missing ones.

    The arguments are those of `compare`. A ranking speaks of all the items, so there even a run
    that was made on fewer lacks the rest.
    """
    if not (isinstance(level, float) and 0.5 <= level < 1):
        raise InputError(f"level is {level!r}. Give a fraction from 0.5 to under 1, as 0.95.")
    runs = load_runs(sources, over if isinstance(over, str) else SEED)
    if not runs or any(run.estimate for run in runs):
        raise InputError("Give a run that has results. A dry run has none: run it without dry_run.")
    if len(set(runs)) < len(runs):
        raise InputError("The same run is given twice. Give each once.")
    runs = [of_one_system(run, human) for run in runs]
    runs = runs if over is False else as_one_table(runs, over or SEED)
    metric = judges_metric(runs, metric, human)
    score = any_metric(runs, metric, lower_is_better, bounds, cluster_by)
    whole, runs = runs, [run.having(score.reads if score.has_trial_scores else ()) for run in runs]
    conditions = sampled(conditions_of(runs), over, fewest=1 if is_ranking else 2)
    notes = list(_of_choices(whole, runs, score))
    if over is None and isinstance(score, Passes) and lacks_tries(conditions, score.k):
        conditions = conditions_of(runs)
        notes.append(
            Note(f"An item's seeds are its tries, so {score.name} is for these seeds.", "level")
        )
    tried = pd.Index(pd.concat([run.tidy["item"] for run in runs]).unique())
    items = likeness.all_items(runs)
    copies = _copies(runs, tried)
    item_clusters = _clusters(items, cluster_by, copies)
    origins = pd.Series(slice_keys(items[name].get("dataset") for name in tried), tried)
    is_averaged = _is_averaged(runs, origins, average)

    score = score if human is None else as_labelled(runs, score, human)
    likeness.check_same_scale(conditions, score, is_averaged)
    # People's labels put any judges' scores on their own scale.
    notes += [] if human is not None else likeness.check_same_grading(runs, score)
    check = check_of(runs, score, human, item_clusters)

    given = {}
    for own in conditions:
        trials = own.trials.join(check.labels[own.run]) if check.labels else own.trials
        due = own.items if common_items else _due(own, conditions, tried, is_ranking or is_averaged)
        given[own] = _with_absent(trials, own, origins[due])
    is_judged = not human and any(name in run.judged for run in runs for name in score.reads)
    kept = [*LABELS.values()] if check.labels else []
    kept += [LEVEL, SEED_TOO, MARKED, SERVED_MODEL, *([SERVED_JUDGE] if is_judged else [])]
    trials = Trials.of(given, score, item_clusters, copies, kept)
    trials = replace(trials, origins=pd.factorize(origins)[0], is_averaged=is_averaged)

    estimator: Estimator = Corrected() if check.labels else Mean()
    if isinstance(score, Statistic):
        estimator = Resampled(trials, score)
    notes += [*map(Note, score.cautions), *_notes(runs, copies)]
    cautions = [*caveats_of(runs), *check.cautions]
    return Prepared(
        runs,
        conditions,
        trials,
        estimator,
        level,
        cautions,
        notes,
        check.doubt,
        common_items,
        is_as_run=not (human or cluster_by or over or average),
        over=None if over is False else max(own.over for own in conditions),
    )


def clusters_of(run: Run) -> pd.Series:
    """By item, the number of its cluster, for a figure that is about one run."""
    return _clusters(run.items, None, _copies([run], pd.Index(list(run.items))))


def _is_averaged(runs: Sequence[Run], origins: pd.Series, average: str | None) -> bool:
    """Whether there are several data sets, which weigh the same."""
    if average not in (None, *AVERAGES):
        raise InputError(not_one_of("average", average, AVERAGES))
    if average == "datasets" and (origins == slice_key(None)).any():
        raise InputError(
            f'average="datasets" needs a "dataset" in every item. {likeness.TO_COMBINE}'
        )
    is_usual = not average and any("average" in run.record for run in runs)
    return (is_usual or average == "datasets") and origins.nunique() > 1


def _of_choices(whole: Sequence[Run], runs: Sequence[Run], score: Score) -> Iterator[Note]:
    for before, run in zip(whole, runs, strict=True):
        if lacking := [own for name, own in before.items.items() if name not in run.items]:
            tasks = dict.fromkeys(str(own.get("task") or own["dataset"]) for own in lacking)
            yield Note(
                f"Left out, as they have no {score.name}: {listed(list(tasks))}.", "omission"
            )
        if run.record.get("arms_before", 0) >= MANY_ARMS:
            yield Note(
                f"These arms were picked from {run.record['arms_before']}. If that was by their "
                "scores, this overstates the winner: give the whole run to best()."
            )


def _copies(runs: Sequence[Run], items: pd.Index) -> pd.Series:
    """By item, a number that it shares with those that made the very same calls in every arm."""
    firsts = []
    for run in runs:
        if COPY_OF in run.tidy:
            firsts.append(run.tidy.groupby("item")[COPY_OF].first().reindex(items))
        elif (run.frame["calls"] > 0).any():
            firsts = []
            break
    if not firsts:
        return pd.Series(items.argsort().argsort(), items)
    by_run = pd.concat(firsts, axis=1, ignore_index=True)
    return by_run.groupby(list(by_run), dropna=False).ngroup()


def _clusters(items: Items, cluster_by: str | None, copies: pd.Series) -> pd.Series:
    """They are numbered in the order of their names, so that the rows' order changes no draw."""
    names = pd.Series(clusters(items, cluster_by))[copies.index]
    keys = {name: name_key(name) if name.startswith("cluster") else name for name in names.unique()}
    named, _ = pd.factorize(names.map(keys), sort=True)
    if copies.is_unique:
        return pd.Series(named, copies.index)
    size = named.max() + 1
    ends = named, size + copies.to_numpy()
    links = coo_array((np.ones(len(named)), ends), (size + len(named),) * 2)
    return pd.Series(connected_components(links, directed=False)[1][named], copies.index)


def _due(
    own: Condition, conditions: Sequence[Condition], tried: pd.Index, is_ranking: bool
) -> pd.Index:
    """The items on which the condition should have trials."""
    if own.look:  # Those beyond its stop are no missing trials.
        peers = [it for it in conditions if it.run is own.run and (it.look or 0) <= own.look]
    elif is_ranking or own.run.about.get("lacks_samples") or (own.run.is_table and not own.measure):
        return tried
    elif own.run.is_imported:
        return own.items
    else:
        peers = [it for it in conditions if it.run is own.run and it.model == own.model]
    return pd.Index(pd.concat([peer.trials["item"] for peer in peers]).unique())


def _with_absent(trials: pd.DataFrame, own: Condition, due: pd.Series) -> pd.DataFrame:
    """The trials, and a skipped one for each item in each repeat that the arm has in its data set.

    `due` has the data set of each item that is due.
    """
    count = trials["repeat"].nunique()
    if count == len(trials) > 1 and trials["item"].nunique() > 1:  # They only number rows.
        trials = trials.assign(repeat=trials.sort_values("repeat").groupby("item").cumcount())
    if len(trials) == len(due) * trials["repeat"].nunique():
        return trials
    repeats = trials.filter(["repeat", LEVEL, SEED_TOO]).assign(dataset=trials["item"].map(due))
    repeats = repeats.drop_duplicates(["dataset", "repeat"])
    places = due.rename_axis("item").reset_index(name="dataset").merge(repeats, how="left")
    places = places.fillna(repeats.iloc[0]).astype({"repeat": int}).drop(columns="dataset")
    keys = [pd.MultiIndex.from_frame(its[["item", "repeat"]]) for its in (places, trials)]
    rows = places[~keys[0].isin(keys[1])].assign(arm=own.arm, model=own.model, status="skipped")
    return pd.concat([trials, rows.set_axis([ABSENT] * len(rows))]) if len(rows) else trials


def _notes(runs: Sequence[Run], copies: pd.Series) -> Iterator[Note]:
    if not copies.is_unique:
        yield Note(
            f"The {len(copies):,} items made only {copies.nunique():,} different sets of calls, "
            "and those that made the same count as one cluster. To sample one again, use repeats."
        )
    if len({run.about["tasks"] for run in runs if "tasks" in run.about}) > 1:
        yield Note(
            "The runs' tasks differ in their shots, template or sample: see methods().", "level"
        )
    for run in runs:
        if not run.is_imported and (adjusted := adjustment_note(run.trials)):
            yield Note(adjusted)
        if joined := run.about.get("joined"):
            yield Note(
                f"The tables {listed(joined)} name no arm, so they are joined as one.", "level"
            )
        if described := ", ".join(run.about.get("described", ())):
            yield Note(
                f"In {run.label}, these columns are read as fields, not models: {described}."
            )
