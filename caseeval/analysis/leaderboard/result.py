"""What `leaderboard` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from caseeval import report
from caseeval.analysis.labels import corrected_by
from caseeval.analysis.leaderboard import sentences, views
from caseeval.analysis.leaderboard.standings import RANKS, Standings
from caseeval.analysis.result import Names, Note, Result
from caseeval.report.tables import Table

COLUMNS = [
    *("model", "arm", "mean", "ci_low", "ci_high", *RANKS, "could_be_best"),
    *("n", "left_out", "unusable", "worst_case", "best_case"),
]
STOPPED = Note(
    "the run stopped early, so each pair is tested on the items that both reached, with the rule's "
    "bound; these means and ranks are not covered by its stopping rule",
    "caveat",
)


@dataclass(repr=False, eq=False)
class Leaderboard(Result):
    whole: Standings
    names: Names
    by: str | None = None
    slices: Standings | None = None

    def __post_init__(self) -> None:
        prepared = self.whole.prepared
        is_stopped = any(run.stopped for run in prepared.runs)
        self.cautions = [*prepared.cautions, *([STOPPED] if is_stopped else [])]

    @property
    def overall(self) -> Leaderboard:
        """The leaderboard on all the items, without its slices."""
        return replace(self, by=None, slices=None)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row per model and arm, from the best down; with `by`, such rows for each slice."""
        rows = (self.slices or self.whole).frame
        beside = rows.columns.difference([*COLUMNS, "part", "entry"], sort=False)
        return self._with_slice(rows[[*COLUMNS, *beside]], rows["part"])

    @property
    def pairs(self) -> pd.DataFrame:
        """The test of every pair: who is ahead, by how much, and its p-values as in `compare`."""
        pairs = (self.slices or self.whole).pairs
        names = {at: entry.name for at, entry in enumerate(self.whole.entries)}
        named = pairs.assign(ahead=pairs["ahead"].map(names), behind=pairs["behind"].map(names))
        return self._with_slice(named.drop(columns=["part", "is_sure"]), pairs["part"])

    @property
    def metric(self) -> str:
        return self.whole.prepared.score.name

    @property
    def sentence(self) -> str:
        said = sentences.sentence(self._view)
        if self._view.is_corrected:
            said += f" {corrected_by(self.whole.estimates['labelled'])}."
        return self._said(said)

    @property
    def remarks(self) -> list[Note]:
        return sentences.notes(self._view, self._dropped)

    @property
    def table(self) -> Table:
        return self._captioned(views.table(self._view), *sentences.method(self._view))

    @property
    def printed_table(self) -> Table:
        """A few entries on many slices fit a page only with a row for each slice."""
        if views.is_too_wide(self._view):
            return self._captioned(views.turned_table(self._view), *sentences.method(self._view))
        return self.table

    def _named(self, names: Names) -> Self:
        return replace(self, names=self.names | names)

    def _plot(self, width: str, chance: float | None = None) -> report.Plot:
        draw = views.ranking_plot if self.slices is None else views.slice_plot
        lines = {} if chance is None else {"chance": chance}
        return draw(self._view, lines, self._caution, width)

    def cost_plot(
        self,
        against: str | Mapping[str, float] = "cost",
        width: str = "two",
        *,
        label: str | None = None,
        chance: float | None = None,
        per_model: bool = False,
        names: Mapping[str, str] | None = None,
        title: str | None = None,
        xlabel: str | None = None,
    ) -> report.Plot:
        """Each entry's mean against what an item cost it. One whose cost is unknown is left out.

        Args:
            against: "cost" (or "USD"), "tokens", "calls" or "latency"; or a number for each entry,
                by its name or its model's.
            width: "one" or "two" columns of a paper.
            label: What the cost is, for the axis.
            chance: The score of guessing, to draw as a line.
            per_model: A panel for each model, to set its arms side by side.
            names, title, xlabel: As in `plot`.

        >>> board.cost_plot("tokens").save("tokens")
        >>> board.cost_plot({"small": 8, "large": 70}, label="parameters, billions")
        """
        view = self.named(names)._view
        figure = views.cost_plot(view, against, label, chance, per_model, self._caution, width)
        return figure.worded(title, xlabel)

    def curve(
        self,
        x: str = "step",
        width: str = "two",
        *,
        names: Mapping[str, str] | None = None,
        title: str | None = None,
        xlabel: str | None = None,
    ) -> report.Plot:
        """Means and their intervals against a number, with a panel for each slice.

        Args:
            x: A factor of the models or arms. An entry without it, as a base model, is a line.
            width, names, title, xlabel: As in `plot`.

        >>> leaderboard(ce.evaluate("piqa", ce.checkpoints("out"))).curve("step")  # doctest: +SKIP
        """
        return views.curve(self.named(names)._view, x, self._caution, width).worded(title, xlabel)

    def to_json(self) -> list[dict[str, Any]]:
        return [row | {"metric": self.metric} for row in super().to_json()]

    @cached_property
    def _view(self) -> views.View:
        return views.View(self.whole, self.by, self.slices, self.names)

    @property
    def _dropped(self) -> int:
        """The items that were cut because some entry lacks them."""
        return len(self.whole.prepared.trials.items) - self._view.item_count

    @property
    def _caution(self) -> str:
        left_out = self.whole.estimates["left_out"].sum()
        cautions = [
            f"{left_out} trials are left out" if left_out else "",
            f"{self._dropped} items that some entry lacks are left out" if self._dropped else "",
        ]
        return self._footnote(*cautions)

    def _with_slice(self, rows: pd.DataFrame, parts: pd.Series) -> pd.DataFrame:
        if self.slices is None:
            return rows
        names = parts.map(dict(enumerate(self.slices.parts)))
        return pd.concat([names.rename(self.by), rows], axis=1)
