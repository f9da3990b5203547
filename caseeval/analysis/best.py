"""`best`: the winner among many arms, with the choosing allowed for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from caseeval import report
from caseeval.analysis.comparison import notes
from caseeval.analysis.comparison.effects import Subject, Unshared
from caseeval.analysis.comparison.findings import Family, Finding
from caseeval.analysis.difference import TIE, require_direction
from caseeval.analysis.leaderboard.standings import Entry, Standings, common_items_of, entries_of
from caseeval.analysis.levels import Over
from caseeval.analysis.metric import Asked
from caseeval.analysis.pairing import baseline_among
from caseeval.analysis.prepare import Prepared, prepare
from caseeval.analysis.result import Names, Note, Result, Scale, counted_as, interval_name
from caseeval.errors import InputError
from caseeval.progress import working
from caseeval.report.tables import Format, Table
from caseeval.runs.load import Source

FOLDS, SPLITS = 5, 20
NEARLY_ALL = 0.9  # of each data set's items
METHOD = (
    "Expected: what the arm chosen on four fifths of the items scores on the rest. The interval "
    "and the verdict hold for all the arms at once (Bonferroni), and so for the one chosen."
)


@working("Choosing")
def best(
    run: Source | Sequence[Source],
    baseline: str | None = None,
    metric: Asked = None,
    *,
    over: Over = None,
    average: str | None = None,
    level: float = 0.95,
    cluster_by: str | None = None,
    lower_is_better: bool | None = None,
    bounds: tuple[float, float] | None = None,
    common_items: bool = False,
) -> Best:
    """The best of many arms: what it should score on new items, and whether it beats the baseline.

    Give every arm that was tried. The winner's own mean is too high, since luck helped it to win.

    Args:
        run: A run, its label, a file of results or a DataFrame; or a list of them.
        baseline: An arm, a run or a model. By default the first. It may win too.
        metric, over, average, level, cluster_by, lower_is_better, bounds, common_items: As in
            `compare`.

    >>> print(best(run, baseline="direct").sentence)
    """
    prepared = prepare(
        run if isinstance(run, list | tuple) else [run],
        metric,
        over=over,
        average=average,
        level=level,
        cluster_by=cluster_by,
        lower_is_better=lower_is_better,
        bounds=bounds,
        common_items=common_items,
        is_ranking=True,
    )
    entries, trials = entries_of(prepared), prepared.trials
    if len(entries) < 2:
        raise InputError("There is nothing to choose among: give a run with two arms or more.")
    if any(own.stopped for own in prepared.runs):
        raise InputError("best needs every arm on every item. Run it again without stop.")
    require_direction(prepared.score, "best")
    shared = common_items_of(prepared, entries)
    _check_shared(prepared, entries, shared)
    items = shared if common_items else np.arange(len(trials.items))
    standings = Standings(prepared, entries, {None: items}, trials.clusters)
    at, luck = _chosen(standings, shared)
    if len(shared) < len(items) and _is_beaten(standings, entries[at]):
        raise _too_few_shared(prepared, entries, shared)
    base = baseline_among(prepared.conditions, baseline, entries[at].condition)
    [against] = [own for own in entries if own.condition is base]
    return Best(standings, at, against, luck, len(trials.items) - len(shared), prepared.names)


def _check_shared(prepared: Prepared, entries: Sequence[Entry], shared: np.ndarray) -> None:
    """The winner is chosen on the items that all have, so those must stand for the rest."""
    trials = prepared.trials
    sizes = np.bincount(trials.origins)
    shares = np.bincount(trials.origins[shared], minlength=len(sizes)) / sizes
    if shares.min() < NEARLY_ALL and not prepared.common_items:
        raise _too_few_shared(prepared, entries, shared)


def _is_beaten(standings: Standings, winner: Entry) -> bool:
    """On all the items, by the arm with the best mean."""
    sign = -1 if standings.prepared.score.lower_is_better else 1
    top = standings.entries[(sign * standings.estimates["mean"]).idxmax()]
    ruling = standings.difference(winner, top, standings.parts[None]).ruling()
    return ruling.is_gain and ruling.p_value < ruling.alpha


def _too_few_shared(prepared: Prepared, entries: Sequence[Entry], shared: np.ndarray) -> InputError:
    trials = prepared.trials
    sparsest = min(entries, key=lambda own: trials.is_scored(own.condition).sum())
    return InputError(
        f"Only {len(shared)} of the {len(trials.items)} items have a score from every arm, and "
        f'"{sparsest.name}" has the fewest. Finish its run, leave it out with run.where(), or '
        "give common_items=True."
    )


def _chosen(standings: Standings, items: np.ndarray) -> tuple[int, float]:
    """The winner, and how much more it scores on held-out folds than those chosen without them."""
    count = len(np.unique(standings.clusters[items]))
    if count < FOLDS:
        raise InputError(f"best needs {FOLDS} items or clusters that every arm has a score for.")
    rng = np.random.default_rng(0)
    folds = np.array([rng.permutation(count) % FOLDS for _ in range(SPLITS)])
    held = (folds[:, None] == np.arange(FOLDS)[:, None]).reshape(-1, count).astype(int)
    draws = np.vstack([np.ones(count, int), 1 - held, held])
    sign = -1 if standings.prepared.score.lower_is_better else 1
    selves = [standings.difference(own, own, items) for own in standings.entries]
    values = np.array([own.estimator.on_draws(own.complete.weighed(), draws) for own in selves])
    winner = int(np.nanargmax(sign * values[:, 0]))
    chosen_on, scored_on = np.split(values[:, 1:], 2, axis=1)
    is_top = sign * chosen_on >= (sign * chosen_on).max(axis=0) - TIE
    with np.errstate(invalid="ignore"):  # A statistic may have no value on a fold.
        gaps = scored_on[winner] - (scored_on * is_top).sum(axis=0) / is_top.sum(axis=0)
    return winner, float(pd.Series(gaps).mean())


@dataclass(repr=False, eq=False)
class Best(Result):
    standings: Standings
    at: int  # the winner's place among the entries
    base: Entry
    luck: float  # by which its mean overstates it
    unused: int  # items on which some arm has no score
    names: Names

    def __post_init__(self) -> None:
        self.cautions = self.standings.prepared.cautions

    @cached_property
    def frame(self) -> pd.DataFrame:
        """One row. `mean` is on these items, and `expected` on new ones."""
        own, finding = self.standings.estimates.iloc[self.at], self._finding
        test = None if self._is_baseline else finding.difference.test
        row = {
            **own[["model", "arm"]],
            "baseline": self.base.name,
            "arms": len(self.standings.entries),
            **own[["n", "mean"]],
            "expected": np.clip(own["mean"] - self.luck, *finding.difference.metric.bounds),
            "baseline_mean": finding.difference.means[0],
            "difference": finding.change,
            "ci_low": test.ci_low if test else finding.change,
            "ci_high": test.ci_high if test else finding.change,
            "p_adjusted": finding.p_adjusted,
            "left_out": finding.difference.left_out,
            "verdict": finding.verdict,
        }
        return pd.DataFrame([row])

    @property
    def sentence(self) -> str:
        row, scale, subject = self.frame.iloc[0], self._rows.scale, self._subject
        which = "The baseline " if self._is_baseline else ""
        won = (
            f'{which}"{subject.arm}" is the best of {row["arms"]}, with {scale.name} at '
            f"{scale.number(row['mean'])} here and {scale.number(row['expected'])} expected on "
            "new items."
        )
        if self._is_baseline:
            return self._said(won)
        claim = "is" if row["verdict"] == "better" else "is not shown to be"
        interval = f"{self._interval} {scale.span(row['ci_low'], row['ci_high'])}"
        against = (
            f'With the choosing allowed for, it {claim} better than "{subject.baseline}": '
            f"{scale.change(row['difference'])}{scale.unit} ({interval}, n = {self._finding.n})."
        )
        return self._said(won, against)

    @property
    def remarks(self) -> list[Note]:
        rows, own, found = self._rows, self._finding.difference, list(self.standings.prepared.notes)
        means = self.standings.estimates["mean"]
        if tied := int(((means - means[self.at]).abs() < TIE).sum()) - 1:
            found.append(Note(f"It is tied with {counted_as(tied, 'other')}.", "tie"))
        if self.unused:
            unused = f"{self.unused} items that some arm has no score for"
            found.append(Note(f"The winner is chosen without {unused}.", "omission"))
        if own.left_out:
            found.append(Note(f"{notes.left_out(own, rows.scale)}.", "omission"))
        if (over := own.over) and self._finding.level_changes:
            found.append(Note(f"What is expected is for these levels of {over}, and no new ones."))
        return [*found, *notes.omissions(rows), *notes.of_levels(rows), *notes.withheld(rows)]

    @property
    def table(self) -> Table:
        scale, numbers = self._rows.scale, self.frame
        shown = pd.DataFrame({"best": [self._subject.arm], "baseline": self._subject.baseline})
        shown = shown.join(numbers[["arms", "n", "mean", "expected", "difference"]])
        shown[self._interval] = scale.span(*numbers[["ci_low", "ci_high"]].iloc[0])
        formats: dict[str, Format] = dict.fromkeys(["mean", "expected"], scale.number)
        formats["difference"] = scale.change
        table = Table(shown.join(numbers["verdict"]), formats=formats)
        return self._captioned(table, f"The best of {numbers['arms'][0]} by {scale.name}.", METHOD)

    def _plot(self, width: str) -> report.Plot:
        names = [self.names(own.name) for own in self.standings.entries]
        scale, rows = self._rows.scale, self.standings.estimates.assign(group=names, series="")
        rows = rows.sort_values("mean", ascending=bool(self._finding.ruling.lower_is_better))
        is_base = rows["entry"] == self.standings.entries.index(self.base)
        shown = rows[(np.arange(len(rows)) < report.intervals.MOST_DOTS // 4) | is_base]
        lines = {
            "baseline": rows["mean"][is_base].iloc[0],
            "expected of the best": self.frame["expected"][0],
        }
        return report.intervals.dots(
            shown.rename(columns=report.intervals.AS_PLOTTED)[report.intervals.DOT_COLUMNS],
            f"{scale.heading} ({self._interval})",
            lines,
            scale="share" if scale.is_rate else "plain",
            title=f"The first of {len(rows)}, and the baseline" if len(shown) < len(rows) else "",
            caveat=self._footnote(),
            width=width,
        )

    def _named(self, names: Names) -> Self:
        return replace(self, names=self.names | names)

    @property
    def _is_baseline(self) -> bool:
        return self.standings.entries[self.at] is self.base

    @property
    def _interval(self) -> str:
        return interval_name(self.standings.prepared.level)

    @property
    def _subject(self) -> Subject:
        return self._rows.shown(self._finding.subject)

    @cached_property
    def _finding(self) -> Finding:
        winner, rivals = self.standings.entries[self.at], len(self.standings.entries) - 1
        own = self.standings.difference(self.base, winner, self.standings.parts[None])
        ruling = own.ruling()
        differs = ruling.differs._replace(p=min(1.0, ruling.differs.p * rivals))
        ruling = ruling._replace(differs=differs)
        subject = Subject(winner.model, winner.name, self.base.name)
        return Finding(subject, replace(own, level=1 - own.alpha / rivals), Unshared(), ruling)

    @property
    def _rows(self) -> Family:
        scale = Scale.of(self.standings.prepared.score, self.names)
        return Family([self._finding], scale, names=self.names)
