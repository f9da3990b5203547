"""Rows with a dot and an interval: in groups, as a forest plot, or as a ranking.

`width` is "one" or "two" columns of a paper. A `caveat` is printed above the plot.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from caseeval.errors import InputError
from caseeval.report.figures import (
    BELOW,
    COLOURS,
    GREY,
    GUIDE,
    LINE_HEIGHT,
    ROW_HEIGHT,
    Plot,
    check_rows,
    percent,
    plot,
    series_style,
    shortened,
    wrap,
)

Keys = dict[str, Line2D]  # the entries of a legend
Marks = Mapping[Any, dict[str, Any]]  # how each kind of row is drawn
DOT_COLUMNS = ["group", "series", "value", "low", "high", "n"]
AS_PLOTTED = {"mean": "value", "ci_low": "low", "ci_high": "high"}
MOST_DOTS = 80  # on a page
DASHES = ["-", "--", "-.", ":"]
FOREST_ROW = 0.135  # inches, so that 60 rows fit a page
MOST_LINES = 1200  # more would pass the largest image that matplotlib can write
SUMMARY = "overall"
EACH = "each seed or level"
# Each verdict has its own shape, so that it survives grey print.
VERDICTS: Marks = {
    "better": {"color": COLOURS[0], "marker": "o"},
    "no worse": {"color": COLOURS[3], "marker": "^"},
    "equivalent": {"color": COLOURS[3], "marker": "P"},
    "higher": {"color": COLOURS[2], "marker": ">"},
    "lower": {"color": COLOURS[2], "marker": "<"},
    "unclear": {"color": GREY, "marker": "o", "markerfacecolor": "white"},
    "worse": {"color": COLOURS[1], "marker": "s"},
    SUMMARY: {"color": COLOURS[2], "marker": "D"},
}
IN_ORDER = ("worse", "lower", "better", "higher", "no worse", "equivalent", "unclear")  # as told
LEADING, BEHIND = "cannot be told from the best", "significantly behind another"
STANDINGS: Marks = {LEADING: VERDICTS["better"], BEHIND: VERDICTS["unclear"]}


def dots(
    data: pd.DataFrame,
    label: str,
    lines: Mapping[str, float] | None = None,
    *,
    scale: str = "rate",
    title: str = "",
    caveat: str = "",
    width: str = "two",
) -> Plot:
    """A band per group, in which each series has its own colour.

    Args:
        data: The columns group, series, value, low, high and n.
        label: What the values are.
        lines: Vertical lines by name. The one named "" is solid, and stays out of the legend.
        scale: "rate" runs from 0% to 100%, and "share" only as far as the data. "points"
            multiplies by 100, and "plain" does nothing.

    >>> dots(accuracies, "accuracy", {"chance": 0.25})
    """
    wide = width == "two"
    lines = lines or {}
    if data["group"].nunique() == 1 and data["series"].nunique() > 1:  # They need no legend.
        title = title or str(data["group"].iloc[0])
        data = data.assign(group=data["series"], series=data["group"])
    marks = {name: series_style(at) for at, name in enumerate(data["series"].unique())}
    groups = data.groupby("group", sort=False, dropna=False)
    sizes = groups.size()
    names = [wrap(name, 40 if wide else 19, lines=5) for name in sizes.index]
    label = wrap(label, 72 if wide else 34)

    # A group has a band, in rows, that fits both its dots and its name.
    bands = np.maximum(sizes.to_numpy(), [0.85 * len(name.splitlines()) for name in names]) + 0.7
    centres = np.cumsum(bands) - bands / 2
    tops = centres - (sizes.to_numpy() - 1) / 2
    rows = data.assign(y=tops[groups.ngroup()] + groups.cumcount(), kind=data["series"])
    keyed = [*(marks if len(marks) > 1 else ()), *filter(None, lines)]
    keyed += [EACH] if "levels" in data else []
    wide_columns = 5 if len(keyed) == 5 else 4  # A fifth key is not left alone on a second row.
    key_columns = wide_columns if wide else 2
    key_rows = math.ceil(len(keyed) / key_columns)
    height = 0.7 + LINE_HEIGHT * (bands.sum() + label.count("\n")) + 0.22 * key_rows

    with plot(data, width, height, title, caveat) as figure:
        axes = figure.subplots()
        keys = _draw(axes, rows, marks, lines, scale, ticks=6 if wide else 4)
        axes.set_yticks(centres, names)
        axes.set(ylim=(bands.sum() or 1, 0), xlabel=label)
        if scale == "rate":
            axes.set_xlim(0, 1)
        if keyed:
            labels = [wrap(name, 22) for name in keyed]
            figure.legend([keys[name] for name in keyed], labels, loc=BELOW, ncols=key_columns)
    return figure


def forest(
    data: pd.DataFrame,
    label: str,
    lines: Mapping[str, float],
    *,
    scale: str = "points",
    caveat: str = "",
    width: str = "two",
) -> Plot:
    """A line per group, in the first panel's order and marked by its verdict. A panel per series.

    Args:
        data: The columns group, series, value, low, high, n and verdict. Rows whose verdict is
            `SUMMARY` go last, under a rule. With a column scale, each panel has its own axis.
        label, lines, scale: As in `dots`.
    """
    if data.empty:
        raise InputError("No pair of trials has two scores, so there is nothing to plot.")
    wide = width == "two"
    rows = data.assign(kind=data["verdict"], is_summary=data["verdict"] == SUMMARY)
    rows = rows.sort_values("is_summary", kind="stable")
    rows["y"] = rows.groupby(["is_summary", "group"], sort=False).ngroup()
    listed = rows.drop_duplicates("y")
    panels = data["series"].unique()
    across = min(len(panels), 3 if wide else 1)
    down = math.ceil(len(panels) / across)
    if down * len(listed) > MOST_LINES:
        raise InputError(
            f"{len(data)} rows are too many for one figure. Pool the models, or plot a part of the "
            "run, from run.where()."
        )
    has_room = wide and across == 1
    ticks = 6 if has_room else 7 - across - 2 * (not wide)
    label = wrap(label, 110 if wide else 42)
    names = [shortened(name, 44 if has_room else 24) for name in listed["group"]]
    height = down * (0.55 + FOREST_ROW * (len(names) + 1)) + LINE_HEIGHT * label.count("\n") + 0.5

    with plot(data, width, height, caveat=caveat) as figure:
        grid = figure.subplots(down, across, sharex="scale" not in data, sharey=True, squeeze=False)
        keys: Keys = {}
        for axes, panel in zip(grid.flat, panels, strict=False):
            own = rows[rows["series"] == panel]
            its_scale = own["scale"].iloc[0] if "scale" in own else scale
            keys |= _draw(axes, own, VERDICTS, lines, its_scale, ticks)
            _name_lines(axes, names)
            axes.axhline((~listed["is_summary"]).sum() - 0.5, color=GREY, linewidth=0.5)
            axes.set_title(wrap(panel, (70 if wide else 28) // across))
            axes.tick_params(axis="x", labelbottom=True)
        for axes in grid.flat[len(panels) :]:
            axes.set_visible(False)
        keys.pop(SUMMARY, None)
        keyed = [name for name in (*VERDICTS, *lines, EACH) if name in keys]
        # The label is the legend's title, since a figure's own label would overlap the legend.
        legend = figure.legend(
            [keys[name] for name in keyed], keyed, loc=BELOW, ncols=6 if wide else 3
        )
        legend.set_title(label)
        figure.label = legend.get_title()
        figure.label.set_fontsize(8)
    return figure


def ranking(
    data: pd.DataFrame,
    label: str,
    lines: Mapping[str, float],
    *,
    scale: str = "rate",
    caveat: str = "",
    width: str = "two",
) -> Plot:
    """A line per row, from the top, with its ranks and its n at the right.

    Args:
        data: The columns group, value, low, high, n, ranks (as text) and could_be_best.
        label: What the values are.
        lines: Vertical lines by name.
        scale: "rate" or "plain".
    """
    check_rows(len(data))
    wide = width == "two"
    label = wrap(label, 72 if wide else 34)
    height = (1.0 if wide else 1.15) + ROW_HEIGHT * len(data) + LINE_HEIGHT * label.count("\n")
    sizes = "n=" + data["n"].astype(str)
    has_one_n = sizes.nunique() == 1
    rows = data.assign(
        y=range(len(data)),
        kind=np.where(data["could_be_best"], LEADING, BEHIND),
        beside=data["ranks"] if has_one_n else data["ranks"] + ", " + sizes,
    )
    with plot(data, width, height, caveat=caveat) as figure:
        axes = figure.subplots()
        keys = _draw(axes, rows, STANDINGS, lines, scale, ticks=7 if wide else 3)
        _name_lines(axes, [shortened(name, 56 if wide else 28) for name in data["group"]])
        _write_beside(axes, -1.1, "rank", "black")
        axes.set(xlabel=label, title=sizes.iloc[0] if has_one_n else "")
        labels = [wrap(name, 34) for name in keys]
        figure.legend(keys.values(), labels, loc=BELOW, ncols=3 if wide else 1)
    return figure


def _draw(
    axes: Axes, rows: pd.DataFrame, marks: Marks, lines: Mapping[str, float], scale: str, ticks: int
) -> Keys:
    """Each row at its `y`, with the mark of its `kind`, and at the right its `beside` or its n."""
    factor = 100 if scale == "points" else 1
    unclipped: Any = {"clip_on": False, "in_layout": False}  # A dot at 100% is whole.
    keys = {}
    for row in rows.to_dict("records"):
        y, mark = row["y"], marks[row["kind"]]
        value, low, high = (row[name] * factor for name in ("value", "low", "high"))
        axes.plot([low, high], [y, y], color=mark["color"], **unclipped)
        [keys[row["kind"]]] = axes.plot(value, y, linestyle="", **unclipped, **mark)
        if levels := row.get("levels"):
            each = np.array(levels) * factor
            [keys[EACH]] = axes.plot(each, [y] * len(each), "|", color=GREY, markersize=7, zorder=1)
        if "beside" in row:
            _write_beside(axes, y, row["beside"], "black")
        else:
            _write_beside(axes, y, f"n={row['n']}", GREY)
    for at, (name, x) in enumerate(lines.items()):
        turn = at + 1 if name else at  # A named line starts with dashes.
        style = GUIDE | {"linestyle": DASHES[turn % len(DASHES)]}
        line = axes.axvline(x * factor, zorder=0, **style)
        if name:
            keys[name] = line
    axes.xaxis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10]))
    if scale in ("rate", "share"):
        axes.xaxis.set_major_formatter(percent)
    return keys


def _write_beside(axes: Axes, y: float, text: str, colour: str) -> None:
    gap = ScaledTranslation(0.055, 0, axes.figure.dpi_scale_trans)  # inches
    place = axes.get_yaxis_transform() + gap
    axes.text(1, y, text, transform=place, va="center", fontsize=7, color=colour)


def _name_lines(axes: Axes, names: Sequence[str]) -> None:
    """Stripes lead the eye from a name to its dot."""
    for y in range(0, len(names), 2):
        axes.axhspan(y - 0.5, y + 0.5, color="#F3F3F3", linewidth=0, zorder=-1)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
