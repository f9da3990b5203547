"""Who is on a leaderboard, and where each one stands."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from caseeval.analysis.difference import TIE, Difference, Ruling, adjusted
from caseeval.analysis.estimators import UNKNOWN, Corrected, Estimate, Mean
from caseeval.analysis.likeness import TO_COMBINE
from caseeval.analysis.pairing import Condition, Contrast, Ints
from caseeval.analysis.prepare import Prepared
from caseeval.errors import InputError
from caseeval.progress import counting, working
from caseeval.readers.reported import UNKNOWN_MODEL
from caseeval.runs.run import Run

SAME_IDS = f"Give the same item the same id. {TO_COMBINE}"
SAME_NAMES = "Give each entry the same arm and model in every data set; in a table, as columns."
RANKS: list[str] = ["rank", "rank_best", "rank_worst"]


@dataclass(frozen=True, eq=False)
class Entry:
    """A condition, with an arm that tells it from another run's."""

    condition: Condition
    arm: str
    name: str = ""  # whatever tells it from the others

    @property
    def model(self) -> str:
        return self.condition.model

    @property
    def run(self) -> Run:
        return self.condition.run


@dataclass(frozen=True, eq=False)
class Standings:
    """Entries' places in each part of the items. All the tests are corrected as one family.

    In its frames, `part` is a part's place in `parts`, and an entry is its place in `entries`.
    """

    prepared: Prepared
    entries: Sequence[Entry]
    parts: Mapping[Any, Ints]  # the numbers of each one's items
    clusters: Ints  # of each item

    def difference(self, base: Entry, other: Entry, items: Ints) -> Difference:
        """As in `compare`. An entry's own figures are those of it against itself."""
        contrast = Contrast(base.condition, other.condition)
        pairs = self.prepared.pairs(contrast, items)
        if self.clusters is not pairs.item_clusters:
            pairs = replace(pairs, item_clusters=self.clusters)
        return self.prepared.difference(pairs, [contrast])

    @cached_property
    @working("Ranking")
    def estimates(self) -> pd.DataFrame:
        rows = []
        for part, items in enumerate(self.parts.values()):
            for at, own in enumerate(self.entries):
                keys = {"part": part, "entry": at, "model": own.model, "arm": own.arm}
                rows.append(keys | _row(self.difference(own, own, items)))
        return pd.DataFrame(rows)

    @cached_property
    @working("Ranking")
    def rulings(self) -> dict[tuple[int, int, int], Ruling]:
        """By part, and by the two entries, of those that have any score there."""
        scored = self.estimates[self.estimates["n"] > 0].groupby("part")["entry"]
        parts, entries = list(self.parts.values()), self.entries
        found = {
            (part, one, other): self.difference(entries[one], entries[other], parts[part]).ruling()
            for part, own in scored
            for one, other in counting(combinations(own, 2), "pairs")
        }
        return dict(zip(found, adjusted(list(found.values())), strict=True))

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """A row for each of the `rulings`. Of a tie, the earlier is `ahead`."""
        rows = []
        for (part, one, other), own in self.rulings.items():
            is_second_ahead = abs(own.change) > TIE and own.is_gain
            order = [other, one, own.change] if is_second_ahead else [one, other, 0.0 - own.change]
            rows.append([part, *order, own.p_value, own.differs.p, own.is_significant])
        columns = ["part", "ahead", "behind", "difference", "p_value", "p_adjusted", "is_sure"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The estimates with their ranks, from the best down. One with no score has no rank."""
        rows, pairs = self.estimates, self.pairs
        seen = pairs[pairs["difference"].abs() > TIE]
        sure = seen[seen["is_sure"].astype(bool)]

        def count(among: pd.DataFrame, role: str) -> np.ndarray:
            counts = among.groupby(["part", role]).size()
            places = pd.MultiIndex.from_frame(rows[["part", "entry"]])
            return np.asarray(counts.reindex(places, fill_value=0))

        is_ranked = rows["n"] > 0
        rivals = rows["entry"][is_ranked].nunique()  # One that lacks a part could be first in it.
        ranks = pd.DataFrame(
            {
                "rank": 1 + count(seen, "behind"),
                "rank_best": 1 + count(sure, "behind"),
                "rank_worst": rivals - count(sure, "ahead"),
            }
        )
        could_be_best = is_ranked & (ranks["rank_best"] == 1)
        if not is_ranked.all():
            ranks = ranks.where(is_ranked, axis=0)
        ranked = rows.join(ranks).assign(could_be_best=could_be_best)
        return ranked.sort_values(["part", "rank", "entry"], ignore_index=True)


def entries_of(prepared: Prepared) -> list[Entry]:
    conditions = prepared.conditions
    entries = _told_apart([Entry(own, own.arm) for own in conditions], prepared.runs)
    columns = naming_columns(entries)
    entries = [replace(own, name=", ".join(getattr(own, it) for it in columns)) for own in entries]
    was_given = np.array([prepared.trials.is_given(own) for own in conditions], np.float32)
    apart = np.argwhere(was_given @ was_given.T == 0)
    if len(apart):
        one, other = (entries[at].name for at in apart[0])
        raise InputError(
            f'"{one}" and "{other}" share no item, so they cannot be ranked together. '
            + (SAME_NAMES if "datasets" in prepared.runs[0].record else SAME_IDS)
        )
    return entries


def common_items_of(prepared: Prepared, entries: list[Entry]) -> Ints:
    is_scored = np.array([prepared.trials.is_scored(own.condition) for own in entries])
    if not is_scored.all(axis=0).any():
        sparsest = entries[is_scored.sum(axis=1).argmin()]
        raise InputError(
            f'No item has a score from every entry; "{sparsest.name}" has the fewest. '
            "Leave it out with run.where(model=...)."
        )
    return np.flatnonzero(is_scored.all(axis=0))


def naming_columns(entries: Sequence[Entry]) -> list[str]:
    """Those of "model" and "arm" that a reader needs. An arm may be no more than a file's name."""
    models, arms = {entry.model for entry in entries}, {entry.arm for entry in entries}
    if len(models) == 1 and (len(arms) > 1 or models == {UNKNOWN_MODEL}):
        return ["arm"]
    are_labels = all(entry.arm == entry.run.label for entry in entries)
    if len(models) == len(entries) and (len(arms) == 1 or are_labels):
        return ["model"] if UNKNOWN_MODEL not in models else ["model", "arm"]
    return ["model", "arm"]


def _told_apart(entries: list[Entry], runs: Sequence[Run]) -> list[Entry]:
    """Where runs have the same model and arm, the arm also names its run."""
    labels = [run.label for run in runs]
    if len(set(labels)) < len(runs):
        labels = [
            f"{run.path.resolve().parent.name}/{run.label}" if run.path else "" for run in runs
        ]
    if len(set(labels) - {""}) < len(runs):
        labels = [f"run {at}" for at, _ in enumerate(runs, 1)]
    label_of = dict(zip(runs, labels, strict=True))

    def with_its_run(entry: Entry) -> Entry:
        label = label_of[entry.run]
        arm = label if entry.arm == entry.run.label else f"{label}: {entry.arm}"
        return replace(entry, arm=arm)

    counts = Counter((entry.model, entry.arm) for entry in entries)
    return [with_its_run(own) if counts[own.model, own.arm] > 1 else own for own in entries]


def _row(own: Difference) -> dict[str, Any]:
    scored, estimate = own.complete.weighed(), own.estimate

    def end(column: str, unbounded: float) -> float:
        if not own.is_bounded((column, column)):
            return unbounded
        return own.estimator.estimate(own.pairs, column, own.level).mean

    low, high = own.metric.bounds
    ends = [end("least", low), end("most", high)] if own.is_open else [estimate.mean] * 2
    worst, best = reversed(ends) if own.metric.lower_is_better else ends
    return {
        **estimate._asdict(),
        "n": scored.item_count,
        "left_out": own.left_out,
        "unusable": own.unusable[0],
        "worst_case": worst,
        "best_case": best,
        **dict(_beside(own) if isinstance(own.estimator, Corrected) else ()),
    }


def _beside(own: Difference) -> Iterator[tuple[str, float]]:
    """The judge's own figures, and those of the labels alone."""
    scored, estimator = own.complete.weighed(), Corrected()
    figures = {"judge": replace(own, estimator=Mean()).estimate, "labels": UNKNOWN}
    if correction := estimator.of_one(scored):
        alone = correction.labels_alone
        figures["labels"] = own.over_its_levels(Estimate(alone.value, *alone.interval(own.level)))
    for source, estimate in figures.items():
        yield from ((f"{source}_{name}", value) for name, value in estimate._asdict().items())
    yield "labelled", scored.where(estimator.has_label(scored)).item_count
    yield "judge_weight", correction.weight if correction else np.nan
