"""A leaderboard in plain words. An order that may be chance is never worded as a win."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from caseeval.analysis.difference import too_few_clusters
from caseeval.analysis.estimators import Estimate
from caseeval.analysis.leaderboard.standings import Entry, Standings, naming_columns
from caseeval.analysis.prepare import MANY_ARMS
from caseeval.analysis.result import Names, Note, Scale, counted_as, interval_name, listed
from caseeval.errors import InputError
from caseeval.metrics.statistic import UNUSABLE_IN_A_FUNCTION
from caseeval.readers.reported import UNKNOWN_MODEL
from caseeval.runs.table import SERVED_JUDGE, SERVED_MODEL
from caseeval.scores import LEVEL, Score
from caseeval.stats.intervals import alpha_of

MOST_NAMED = 4  # rivals of the leader


@dataclass(frozen=True, eq=False)
class View:
    """A leaderboard as it is read, in the reader's names."""

    whole: Standings
    by: str | None
    slices: Standings | None
    names: Names

    @property
    def entries(self) -> Sequence[Entry]:
        return self.whole.entries

    @property
    def item_count(self) -> int:
        return len(self.whole.parts[None])

    @property
    def dropped(self) -> int:
        """The items that were cut because some entry lacks them."""
        return len(self.whole.prepared.trials.items) - self.item_count

    @property
    def cluster_count(self) -> int:
        return len(set(self.whole.clusters[self.whole.parts[None]]))

    @property
    def metric(self) -> Score:
        return self.whole.prepared.score

    @property
    def level(self) -> float:
        return self.whole.prepared.level

    @property
    def scale(self) -> Scale:
        return Scale.of(self.metric, self.names)

    @property
    def is_averaged(self) -> bool:
        return self.whole.prepared.trials.is_averaged

    @property
    def is_corrected(self) -> bool:
        return "labelled" in self.whole.estimates

    @property
    def naming(self) -> list[str]:
        return naming_columns(self.entries)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The overall standings, with each entry's `name` and its `ranks` as text."""
        rows = self.with_names(self.whole.frame)
        return rows.assign(ranks=list(map(_ranks, rows["rank_best"], rows["rank_worst"])))

    @cached_property
    def slice_rows(self) -> pd.DataFrame:
        """The standings in each `slice`, with the entries in their overall order."""
        assert self.slices
        rows = self.with_names(self.slices.frame)
        place = pd.Index(self.rows["entry"]).get_indexer(rows["entry"])
        names = rows["part"].map(dict(enumerate(map(self.names, self.slices.parts))))
        if names.nunique() < len(self.slices.parts):
            raise InputError(f"names gives two values of {self.by} one label. Give each its own.")
        return rows.assign(slice=names, place=place).sort_values(["part", "place"])

    def with_names(self, rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.assign(name=[self.entries[at].name for at in rows["entry"]])
        return rows.assign(**{own: rows[own].map(self.names) for own in ("name", "model", "arm")})

    def number(self, value: float) -> str:
        return self.scale.number(value)

    def span(self, low: float, high: float) -> str | None:
        return None if pd.isna(low) else f"{self.number(low)} to {self.number(high)}"

    def figures_of(self, source: str) -> pd.Series:
        """One of the `SOURCES`: each entry's mean with its interval, as text."""
        rows = self.rows[[f"{source}_{name}" for name in Estimate._fields]].dropna()
        texts = [f"{self.number(mean)} ({self.span(*ends)})" for mean, *ends in rows.to_numpy()]
        return pd.Series(texts, rows.index, dtype=object).reindex(self.rows.index)


def _ranks(best: float, worst: float) -> str | None:
    if pd.isna(best):
        return None
    return f"{best:.0f}" if best == worst else f"{best:.0f}\N{EN DASH}{worst:.0f}"


def method(view: View) -> tuple[str, str]:
    """A caption for a paper, and the rest."""
    items, clusters = view.item_count, view.cluster_count
    data = counted_as(items, "item")
    if clusters < items:
        data += f" in {counted_as(clusters, 'cluster')}"
    direction = "; lower is better" if view.metric.lower_is_better else ""
    prepared = view.whole.prepared
    title = [
        f"{view.scale.heading}{_shared_model(view)} on {data}{direction}.",
        prepared.average,
        f"Intervals allow for other {prepared.over}s." if any(_has_levels(view)) else "",
        "Bold: cannot be told from the best.",
    ]
    scope = f", over all of the {view.by} columns together" if view.slices else ""
    return " ".join(filter(None, title)), (
        f"Plain text has * for bold. The ranges of ranks hold together with {view.level * 100:g}% "
        f"confidence, by a paired test of every pair with Holm's correction{scope}."
    )


def sentence(view: View) -> str:
    ranked = view.rows[view.rows["n"] > 0]
    if ranked.empty:
        return f"No trial has a score for {view.metric.name}, so nothing can be ranked."
    first = ranked.iloc[0]
    if len(ranked) == 1:
        return f'There is no ranking: "{first["name"]}" is alone, {_figures(view, first)}.'
    said = _who_leads(view, ranked)
    if ranked["left_out"].any():
        trials = counted_as(ranked["left_out"].sum(), "trial")
        said += f". The ranks allow for any score on the {trials} left out"
    return f"{said}{_who_leads_slices(view, first)}."


def notes(view: View) -> list[Note]:
    found = [Note(f"{note}.", "omission") for note in (*_omissions(view), *_unusable(view))]
    found += [Note(f"{note}.") for note in _too_few_clusters(view)]
    if len(view.entries) >= MANY_ARMS and view.naming == ["arm"]:
        luck = "The top arm's mean overstates it, as luck helped it to win: see best()."
        found.append(Note(luck))
    if single := _has_levels(view).count(False):
        over = view.whole.prepared.over
        found.append(Note(f"{single} of these have one {over}, and may differ under another."))
    return [*found, *view.whole.prepared.notes, *_withheld(view)]


def _has_levels(view: View) -> list[bool]:
    """For each entry, whether it has several of those that are a sample. Empty if none are."""
    prepared = view.whole.prepared
    return [own.trials[LEVEL].nunique() > 1 for own in prepared.conditions if prepared.over]


def _withheld(view: View) -> Iterator[Note]:
    parts = [part for part in (view.whole, view.slices) if part]
    rulings = [own for part in parts for own in part.rulings.values()]
    for doubt, count in Counter(own.doubt for own in rulings if own.doubt).items():
        yield Note(f"No verdict is given on {counted_as(count, 'pair')}, as {doubt}.", "withheld")
    for part, where in zip(parts, ("", " in slices"), strict=False):
        if few := {key: own for key, own in part.rulings.items() if own.clusters_needed}:
            key = min(few, key=lambda key: few[key].clusters_needed)
            items = list(part.parts.values())[key[0]]
            names = f" on {counted_as(len(few), 'pair')}{where}"
            yield too_few_clusters(names, len(set(part.clusters[items])), len(items), few[key])
    served = view.whole.prepared.trials.frame.filter(["model", SERVED_MODEL, SERVED_JUDGE])
    has_two_models = (
        SERVED_MODEL in served and (served.groupby("model")[SERVED_MODEL].nunique() > 1).any()
    )
    if has_two_models or (SERVED_JUDGE in served and served[SERVED_JUDGE].nunique() > 1):
        yield Note(
            "A provider served different models under one name, so the ranks allow for any scores "
            "in the pairs of trials that it served differently.",
            "withheld",
        )


def _shared_model(view: View) -> str:
    """Where no column names it."""
    model = view.entries[0].model
    return "" if "model" in view.naming or model == UNKNOWN_MODEL else f" of {view.names(model)}"


def _who_leads(view: View, ranked: pd.DataFrame) -> str:
    first, count = ranked.iloc[0], len(ranked)
    noun = f"{view.naming[0]}s" if len(view.naming) == 1 else "entries"
    leader, figures = f'"{first["name"]}"', _figures(view, first)
    if first["rank_worst"] == 1:
        others = "the other" if count == 2 else "every other"
        return f"Of {count} {noun}, {leader} is first, {figures}, significantly ahead of {others}"
    listed_first = f"{leader} is listed first, {figures}"
    if ranked["could_be_best"].all():
        if any(own.doubt or own.clusters_needed for own in view.whole.rulings.values()):
            return f"No two of the {count} {noun} have a verdict; {listed_first}"
        which = f"The two {noun} do not" if count == 2 else f"No two of the {count} {noun}"
        return f"{which} differ significantly, so their order may be chance. {listed_first}"
    listed_first = f"Of {count} {noun}, {listed_first}"
    rivals = _listed(ranked["name"][ranked["could_be_best"]].drop(first.name, errors="ignore"))
    if (others := ranked["could_be_best"].sum() - first["could_be_best"]) > MOST_NAMED:
        return f"{listed_first}, but {others} others could also be the best"
    if rivals:
        return f"{listed_first}, but {rivals} could also be the best"
    return f"{listed_first}, and every other is significantly behind at least one"


def _figures(view: View, row: Any) -> str:
    span = view.span(row["ci_low"], row["ci_high"])
    interval = f"{interval_name(view.level)} {span}, " if span else ""
    return f"with {view.scale.name} at {view.number(row['mean'])} ({interval}n = {row['n']})"


def _who_leads_slices(view: View, leader: Any) -> str:
    if view.slices is None:
        return ""
    own = view.slice_rows[view.slice_rows["entry"] == leader["entry"]]
    behind = own["slice"][own["rank_best"] > 1]
    alone = (own["rank_worst"] == 1).sum()
    said = f". By {view.by}, it is significantly ahead of all in {alone} of {len(own)} slices"
    return f"{said}, and significantly behind another in {_listed(behind) or 'none'}"


def _omissions(view: View) -> Iterator[str]:
    rows, dropped = view.rows, view.dropped
    if dropped:
        yield (
            f"{counted_as(dropped, 'item')} that some entry has no score for "
            "went unused, and the ranks may differ on those"
        )
    if unscored := _listed(rows["name"][rows["n"] == 0]):
        yield f"With no score, and so no rank: {unscored}"
    partial = rows[(rows["n"] > 0) & (rows["left_out"] > 0)]
    if partial.empty:
        return
    sparsest = partial.loc[partial["left_out"].idxmax()]
    low, high = sorted(sparsest[["worst_case", "best_case"]])
    if math.isfinite(high - low):
        reach = f"could be {view.span(low, high)}"
    else:
        advice = f" (if {view.metric.name} has a range, give it as bounds)"
        reach = f"has no bound{advice if view.metric.is_mean else ''}"
    yield (
        f"Scores are missing for {_listed(partial['name'])}, so the means are not all over the "
        "same trials, and the order is by the items that each pair shares. With its "
        f'{sparsest["left_out"]} missing, the mean of "{sparsest["name"]}" {reach}'
    )
    if (partial["n"] < view.item_count).any():
        yield "To rank on the items that all have, give common_items"


def _unusable(view: View) -> Iterator[str]:
    metric = view.metric
    if not view.rows["unusable"].any():
        return
    if not metric.has_trial_scores:
        fate = f"were seen; {UNUSABLE_IN_A_FUNCTION}"
    elif metric.worst is not None:
        fate = "count as the worst score"
    elif metric.is_cost:
        fate = "count at what they cost, but win no rank"
    else:
        fate = f"are left out; give {metric.unknowns}, and they count as the worst score"
    yield f"Unusable replies (invalid or truncated) {fate}"


def _too_few_clusters(view: View) -> Iterator[str]:
    """Were every cluster to favour one entry, the two-sided p would still be 2 in 2**clusters."""
    clusters, pairs = view.cluster_count, len(view.whole.pairs)
    if pairs * 2.0 ** (1 - clusters) < alpha_of(view.level):
        return
    if clusters < view.item_count:
        yield (
            f"With only {counted_as(clusters, 'cluster')}, no pair can differ significantly. If "
            'the items are independent, give cluster_by="item"'
        )
    else:
        yield f"With only {counted_as(clusters, 'item')}, no pair can differ significantly"


def _listed(names: Iterable[str]) -> str:
    return listed([f'"{name}"' for name in names])
