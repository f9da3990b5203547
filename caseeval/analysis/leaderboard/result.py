"""What `leaderboard` returns: its numbers, tables and figures."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import pandas as pd

from caseeval.analysis.labels import CORRECTED, SOURCES, corrected_by
from caseeval.analysis.leaderboard import sentences
from caseeval.analysis.leaderboard.sentences import View
from caseeval.analysis.leaderboard.standings import RANKS, Entry, Standings
from caseeval.analysis.result import Names, Note, Result, interval_name
from caseeval.errors import InputError, not_one_of
from caseeval.names import spelled_as
from caseeval.report import intervals, plots
from caseeval.report.figures import COLOURS, Plot
from caseeval.report.intervals import AS_PLOTTED, MOST_DOTS
from caseeval.report.tables import Format, Table

COLUMNS = [
    *("model", "arm", "mean", "ci_low", "ci_high", *RANKS, "could_be_best"),
    *("n", "left_out", "unusable", "worst_case", "best_case"),
]
MOST_COLUMNS = 16  # of slices, across a page
UNITS = {"cost": "USD", "tokens": "tokens", "calls": "calls", "latency": "seconds"}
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
        return sentences.notes(self._view)

    @property
    def table(self) -> Table:
        return self._captioned(_table(self._view), *sentences.method(self._view))

    @property
    def printed_table(self) -> Table:
        """A few entries on many slices fit a page only with a row for each slice."""
        if self.slices and len(self.whole.entries) <= MOST_COLUMNS < len(self.slices.parts):
            return self._captioned(_turned_table(self._view), *sentences.method(self._view))
        return self.table

    def _named(self, names: Names) -> Self:
        return replace(self, names=self.names | names)

    def _plot(self, width: str, chance: float | None = None) -> Plot:
        draw = _ranking_plot if self.slices is None else _slice_plot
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
    ) -> Plot:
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
        view, caveat = self.named(names)._view, self._caution
        if isinstance(against, str):
            column = "cost" if against.upper() == "USD" else against
            if column not in UNITS:
                raise InputError(not_one_of("against", against, [*UNITS, "USD"]))
            costs = [_mean_cost(view, entry, column) for entry in view.entries]
            label = label or f"{UNITS[column]} per item"
        else:
            costs, label = _given_costs(view, against), label or "cost"
        rows = _plotted(view.rows.assign(x=[costs[at] for at in view.rows["entry"]]))
        known = rows.dropna(subset=["x"])
        if known.empty:
            raise InputError(f"No entry has both a score and a known {label}. {_why_no_cost(view)}")
        if len(known) < len(rows):
            unknown = ", ".join(rows["name"][rows["x"].isna()])
            caveat = "; ".join(filter(None, [caveat, f"the cost is unknown for {unknown}"]))
        if per_model:
            data = known.assign(group=known["model"], series=known["arm"]).sort_values("entry")
        else:
            data = known.assign(group="", series=known["name"])
        return plots.tradeoff(
            data[["group", "series", "value", "low", "high", "x", "n"]],
            label,
            chance,
            caveat,
            width,
            value_label=_label(view),
            scale=_scale(view),
            lower_is_better=bool(view.metric.lower_is_better),
        ).worded(title, xlabel)

    def curve(
        self,
        x: str = "step",
        width: str = "two",
        *,
        names: Mapping[str, str] | None = None,
        title: str | None = None,
        xlabel: str | None = None,
    ) -> Plot:
        """Means and their intervals against a number, with a panel for each slice.

        Args:
            x: A factor of the models or arms. An entry without it, as a base model, is a line.
            width, names, title, xlabel: As in `plot`.

        >>> leaderboard(ce.evaluate("piqa", ce.checkpoints("out"))).curve("step")  # doctest: +SKIP
        """
        return _curve(self.named(names)._view, x, self._caution, width).worded(title, xlabel)

    def to_json(self) -> list[dict[str, Any]]:
        return [row | {"metric": self.metric} for row in super().to_json()]

    @cached_property
    def _view(self) -> View:
        return View(self.whole, self.by, self.slices, self.names)

    @property
    def _caution(self) -> str:
        left_out, dropped = self.whole.estimates["left_out"].sum(), self._view.dropped
        return self._footnote(
            f"{left_out} trials are left out" if left_out else "",
            f"{dropped} items that some entry lacks are left out" if dropped else "",
        )

    def _with_slice(self, rows: pd.DataFrame, parts: pd.Series) -> pd.DataFrame:
        if self.slices is None:
            return rows
        names = parts.map(dict(enumerate(self.slices.parts)))
        return pd.concat([names.rename(self.by), rows], axis=1)


def _table(view: View) -> Table:
    """A row per entry, and a column per slice."""
    rows = view.rows
    mean = "average" if view.is_averaged else "overall" if view.slices else "mean"
    columns = {
        "rank": rows["ranks"],
        **{name: rows[name] for name in view.naming},
        mean: rows["mean"],
        interval_name(view.level): list(map(view.span, rows["ci_low"], rows["ci_high"])),
    }
    if view.is_corrected:
        columns |= {heading: view.figures_of(source) for source, heading in SOURCES.items()}
        columns["labelled"] = rows["labelled"]
    if rows["left_out"].any():
        columns |= {"n": rows["n"], "left out": rows["left_out"]}
    if rows["unusable"].any():
        columns["unusable"] = rows["unusable"]
    formats: dict[str, Format] = {mean: view.number}
    bold = _bold_cells(rows["could_be_best"], mean)
    for name, part in view.slice_rows.groupby("slice", sort=False) if view.slices else ():
        heading = f"{view.by}={name}" if name in columns else name
        columns[heading] = part["mean"].to_numpy()
        formats[heading] = view.number
        bold += _bold_cells(part["could_be_best"], heading)
    return Table(pd.DataFrame(columns), formats=formats, bold=bold)


def _turned_table(view: View) -> Table:
    """A column per entry, and a row per slice, above the rows for all the items."""
    columns: dict[Any, list[Any]] = {}
    bold, whole = [], "average" if view.is_averaged else "overall"
    for row in view.rows.to_dict("records"):
        own = view.slice_rows[view.slice_rows["entry"] == row["entry"]]
        span = view.span(row["ci_low"], row["ci_high"])
        columns[view.by] = [*own["slice"], whole, interval_name(view.level), "rank"]
        columns[row["name"]] = [*own["mean"], row["mean"], span, row["ranks"]]
        bold += _bold_cells([*own["could_be_best"], row["could_be_best"]], row["name"])
    return Table(pd.DataFrame(columns), formats=dict.fromkeys(columns, view.number), bold=bold)


def _bold_cells(could_be_best: Iterable[bool], column: str) -> list[tuple[int, str]]:
    return [(at, column) for at, is_bold in enumerate(could_be_best) if is_bold]


def _ranking_plot(view: View, lines: Mapping[str, float], caveat: str, width: str) -> Plot:
    if view.is_corrected and len(view.rows) * (len(SOURCES) + 1) <= MOST_DOTS:
        return _correction_plot(view, lines, caveat, width)
    rows = _plotted(view.rows, name="group")
    data = rows[["group", "value", "low", "high", "n", "ranks", "could_be_best"]]
    return intervals.ranking(
        data, _label(view), lines, scale=_scale(view), caveat=caveat, width=width
    )


def _correction_plot(view: View, lines: Mapping[str, float], caveat: str, width: str) -> Plot:
    """Each entry's corrected mean, above the judge's own and that of the labels alone."""
    rows = view.rows.assign(group=view.rows["name"] + " (rank " + view.rows["ranks"] + ")")
    parts = [rows.assign(series="corrected")]
    for source, heading in SOURCES.items():
        own = {name: rows[f"{source}_{name}"] for name in AS_PLOTTED}
        n = rows["labelled" if source == "labels" else "n"]
        parts.append(rows.assign(**own, n=n, series=heading))
    data = _plotted(pd.concat(parts, ignore_index=True))[intervals.DOT_COLUMNS]
    label = f"{view.scale.heading} ({interval_name(view.level)})"
    return intervals.dots(data, label, lines, scale=_scale(view), caveat=caveat, width=width)


def _slice_plot(view: View, lines: Mapping[str, float], caveat: str, width: str) -> Plot:
    """Intervals where they fit, and else a heat map."""
    scale = _scale(view)
    if 0 < view.rows["n"].gt(0).sum() <= len(COLOURS) and len(view.slice_rows) <= MOST_DOTS:
        average = [view.rows.assign(slice="average")] if view.is_averaged else []
        rows = pd.concat([view.slice_rows, *average], ignore_index=True)
        data = _plotted(rows, slice="group", name="series")[intervals.DOT_COLUMNS]
        return intervals.dots(data, _label(view), lines, scale=scale, caveat=caveat, width=width)
    rows = _plotted(view.slice_rows.sort_values(["place", "part"]), name="group", slice="series")
    label = f"{_measure(view)}{', %' if view.metric.is_rate else ''}, by {view.by}"
    data = rows[[*intervals.DOT_COLUMNS, "could_be_best"]]
    return plots.heat_map(data, label, scale=scale, caveat=caveat, width=width)


def _curve(view: View, x: str, caveat: str, width: str) -> Plot:
    conditions = [entry.condition for entry in view.entries]
    factors = [{**own.model_factors, **own.factors} for own in conditions]
    numeric = [name for own in factors for name, level in own.items() if isinstance(level, Real)]
    if (name := spelled_as(x, numeric)) is None:
        known = f"Those that are: {', '.join(dict.fromkeys(numeric))}" if numeric else "None is"
        raise InputError(f'"{x}" is no numeric factor of the models or the arms. {known}.')
    places = pd.to_numeric(pd.Series([own.get(name) for own in factors]), errors="coerce")
    lines = pd.DataFrame([own.without(name) for own in conditions])
    lines = lines.loc[:, lines.nunique() > 1].map(view.names)
    series = [", ".join(filter(None, own)) or f"by {name}" for own in lines.to_numpy()]
    if pd.Series(list(zip(series, places, strict=True))).duplicated().any():
        raise InputError(f"Two entries have one {name}. Add a column that tells their lines apart.")
    rows = _plotted(view.slice_rows if view.slices else view.rows.assign(slice=""), slice="group")
    data = rows.assign(x=rows["entry"].map(places), series=[series[at] for at in rows["entry"]])
    data = data.sort_values(["part", "entry"])[[*intervals.DOT_COLUMNS, "x"]]
    return plots.curves(data, name, _label(view), scale=_scale(view), caveat=caveat, width=width)


def _why_no_cost(view: View) -> str:
    errors = pd.concat([entry.condition.trials["error"] for entry in view.entries]).dropna()
    if len(errors) and not view.rows["n"].any():
        return str(errors.iloc[0])
    return (
        "Add the column to your table of results, or give a number for each model, as in "
        "cost_plot({'small': 0.2, 'large': 3})."
    )


def _mean_cost(view: View, entry: Entry, column: str) -> float:
    """Weighed as the score is. One unknown cost leaves the mean unknown."""
    scored = view.whole.difference(entry, entry, view.whole.parts[None]).complete
    costs = entry.run.tidy[column].take(scored.both("place")[0])
    return scored.weighed().mean(costs.to_numpy(float)) if len(scored) else math.nan


def _given_costs(view: View, given: Mapping[str, float]) -> list[float]:
    if not isinstance(given, Mapping | pd.Series):
        raise InputError(f"against is {given!r}. Give a measure's name, or a dict of numbers.")
    entries = view.entries
    names = [name for entry in entries for name in (entry.name, entry.model)]
    for name, cost in given.items():
        if name not in names:
            raise InputError(not_one_of("entry", name, names))
        if not isinstance(cost, Real) or cost < 0 or math.isinf(cost):
            raise InputError(f'The cost of "{name}" is {cost!r}. Give a number, 0 or more.')
    return [given.get(entry.name, given.get(entry.model, math.nan)) for entry in entries]


def _plotted(rows: pd.DataFrame, **roles: str) -> pd.DataFrame:
    return rows[rows["n"] > 0].rename(columns=AS_PLOTTED | roles)


def _label(view: View) -> str:
    return f"{_measure(view)} ({interval_name(view.level)})"


def _measure(view: View) -> str:
    return f"{view.scale.heading}, {CORRECTED}" if view.is_corrected else view.scale.heading


def _scale(view: View) -> str:
    return "rate" if view.metric.is_rate else "plain"
