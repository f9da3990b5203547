"""Bars, heat maps, costs and calibration. Each takes a plain table, and shows its n.

`width` is "one" or "two" columns of a paper. A `caveat` is printed above the plot.
"""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from caseeval.report.figures import (
    BELOW,
    COLOURS,
    GUIDE,
    ROW_HEIGHT,
    WIDTHS,
    Plot,
    check_rows,
    percent,
    plot,
    series_style,
    shortened,
    wrap,
)

ACCURACY = "Accuracy (95% interval)"
FRONTIER: Any = {"color": "#BBBBBB", "zorder": 0}
WIDE_RANGE = 100  # the ratio of costs beyond which the cheap ones would crowd together
UPRIGHT = 100  # a count of three digits is wider than its bar, so it stands upright


def counts(data: pd.DataFrame, label: str, title: str = "", width: str = "one") -> Plot:
    """A bar per row.

    Args:
        data: The columns group and n.
        label: What is counted.

    >>> counts(pd.DataFrame({"group": ["bug", "billing"], "n": [30, 12]}), "messages")
    """
    with plot(data, width, 0.6 + 0.2 * len(data), title) as figure:
        axes = figure.subplots()
        names = [wrap(name, 26) for name in data["group"]]
        bars = axes.barh(names, data["n"], color=COLOURS[0])
        axes.bar_label(bars, fontsize=7, padding=2)
        axes.set(xlabel=label, ylim=(len(data) - 0.5, -0.5), xlim=(0, data["n"].max() * 1.15))
    return figure


def heat_map(
    data: pd.DataFrame, label: str, *, scale: str = "rate", caveat: str = "", width: str = "two"
) -> Plot:
    """A row per group and a column per series. Numbers are written where they fit.

    Args:
        data: The columns group, series, value, n and could_be_best, in the order to show them.
        label: What the values are.
        scale: "rate" or "plain".
    """
    wide = width == "two"
    groups, series = (pd.Index(data[name].unique()) for name in ("group", "series"))
    check_rows(len(groups))
    rows, columns = groups.get_indexer(data["group"]), series.get_indexer(data["series"])
    values = np.full((len(groups), len(series)), np.nan)
    values[rows, columns] = data["value"] * (100 if scale == "rate" else 1)
    sizes = data.groupby("series", sort=False)["n"].max()
    has_room = len(series) <= (18 if wide else 6)
    title = f"{label}; bold cannot be told from its column's best" if has_room else label
    is_level = wide and len(series) * max(len(str(name)) + 2 for name in series) <= 60
    gap, margins = ("\n", 0.8) if is_level else (" ", 1.9)
    with plot(data, width, margins + ROW_HEIGHT * len(groups), title, caveat) as figure:
        axes = figure.subplots()
        cells = axes.pcolormesh(values, cmap="Blues")
        if has_room:
            is_bold = np.zeros(values.shape, bool)
            is_bold[rows, columns] = data["could_be_best"]
            _write_in_cells(axes, values, is_bold, "{:.1f}" if scale == "rate" else "{:.3g}")
        else:
            figure.colorbar(cells, aspect=40)
        names = [f"{wrap(name, 20, lines=1)}{gap}(n={sizes[name]})" for name in series]
        axes.set_xticks(np.arange(len(series)) + 0.5, names, rotation=0 if is_level else 90)
        row_names = [shortened(name, 56 if wide else 28) for name in groups]
        axes.set_yticks(np.arange(len(groups)) + 0.5, row_names)
        axes.tick_params(length=0)
        axes.invert_yaxis()
    return figure


def _write_in_cells(axes: Axes, values: np.ndarray, is_bold: np.ndarray, form: str) -> None:
    lightest, darkest = np.nanmin(values), np.nanmax(values)
    is_dark = values > lightest + 0.6 * (darkest - lightest)
    for y, x in np.argwhere(~np.isnan(values)):
        axes.text(
            x + 0.5,
            y + 0.5,
            form.format(values[y, x]),
            ha="center",
            va="center",
            fontsize=7,
            color="white" if is_dark[y, x] else "black",
            fontweight="bold" if is_bold[y, x] else "normal",
        )


def tradeoff(
    data: pd.DataFrame,
    label: str,
    chance: float | None,
    caveat: str = "",
    width: str = "two",
    *,
    value_label: str = ACCURACY,
    scale: str = "rate",
    lower_is_better: bool = False,
) -> Plot:
    """Accuracy against what it costs: a panel per group, and a marker per series.

    A line joins those that nothing cheaper beats. More series than there are colours are numbered.
    Costs that span a wide range get a log scale.

    Args:
        data: The columns group, series, value, low, high and n, and the cost as x.
        label: What x is.
        chance: The accuracy of guessing, to draw as a line.
        value_label: What the values are.
        scale: "rate" or "plain".

    >>> tradeoff(accuracies.assign(x=[120, 480]), "tokens a story", chance=0.25)
    """
    wide = width == "two"
    series = list(dict.fromkeys(data["series"]))
    is_numbered = len(series) > len(COLOURS)
    panels = list(data.groupby("group", sort=False)) or [("", data)]
    columns = min(len(panels), 3 if wide else 1)
    rows = math.ceil(len(panels) / columns)
    names = [wrap(name, 30 if wide else 22, lines=1 if is_numbered else 3) for name in series]
    if is_numbered:
        names = [f"{number}  {name}" for number, name in enumerate(names, 1)]
    has_long_names = any(len(name) > 22 for name in names)
    key_columns = (3 if has_long_names else 4) if wide else 2
    key_rows = math.ceil((len(series) + 2) / key_columns)
    height = 0.55 + (3.0 if is_numbered else 1.9) * rows + 0.15 * key_rows
    with plot(data, width, height, caveat=caveat) as figure:
        keys: dict[str, tuple[Line2D, str]] = {}
        for at, (name, part) in enumerate(panels):
            axes = figure.add_subplot(rows, columns, at + 1)
            for row in part.to_dict("records"):
                index = series.index(row["series"])
                dot = _draw_cost(axes, row, index, is_numbered)
                keys[row["series"]] = dot, names[index]
            if len(front := _frontier(part, lower_is_better)) > 1:
                [line] = axes.step(front["x"], front["value"], where="post", **FRONTIER)
                keys["\0"] = line, "frontier"
            if chance:
                keys[""] = axes.axhline(chance, zorder=0, **GUIDE), "chance"
            size = f"n={max(part['n'], default=0)}"
            title = f"{name} ({size})" if name else size
            axes.set(
                title=wrap(title, int(WIDTHS[width] * 13 / columns)),
                xlabel=label,
                ylabel=wrap(value_label, 34) if at % columns == 0 else "",
            )
            _scale_costs(axes, part["x"])
            if scale == "rate":
                axes.yaxis.set_major_formatter(PercentFormatter(1))
            if scale == "rate" and not is_numbered:
                axes.set_ylim(0, 1)
        if keys:
            handles, labels = zip(*keys.values(), strict=True)
            figure.legend(handles, labels, loc=BELOW, ncols=key_columns, columnspacing=1)
    return figure


def _frontier(rows: pd.DataFrame, lower_is_better: bool) -> pd.DataFrame:
    rows = rows.sort_values(["x", "value"], ascending=[True, lower_is_better])
    gains = -rows["value"] if lower_is_better else rows["value"]
    return rows[gains > gains.cummax().shift(fill_value=-math.inf)]


def curves(data: pd.DataFrame, x: str, label: str, *, scale: str, caveat: str, width: str) -> Plot:
    """A panel per group, and a line with a band per series. A row with no x is a level line.

    Args:
        data: The columns group, series, x, value, low, high and n.
        x, label: What the two axes are.
        scale: "rate" or "plain".
    """
    series, panels = list(data["series"].unique()), list(data.groupby("group", sort=False))
    across = min(len(panels), 3 if width == "two" else 1)
    down = math.ceil(len(panels) / across)
    with plot(data, width, 0.5 + 1.9 * down + 0.04 * len(series), caveat=caveat) as figure:
        keys = {}
        for at, (group, part) in enumerate(panels):
            axes = figure.add_subplot(down, across, at + 1)
            for name, own in part.sort_values("x").groupby("series", sort=False):
                style = series_style(series.index(name))
                band: Any = {"color": style["color"], "alpha": 0.15, "linewidth": 0}
                if own["x"].isna().all():
                    axes.axhspan(own["low"].iloc[0], own["high"].iloc[0], **band)
                    keys[name] = axes.axhline(own["value"].iloc[0], color=style["color"], ls="--")
                else:
                    axes.fill_between(own["x"], own["low"], own["high"], **band)
                    [keys[name]] = axes.plot(own["x"], own["value"], **style)
            title = wrap(f"{group} (n={part['n'].max()})" if group else f"n={part['n'].max()}", 30)
            axes.set(title=title, xlabel=wrap(x, 30), ylabel="" if at % across else wrap(label, 34))
            if scale == "rate":
                axes.yaxis.set_major_formatter(percent)
        if len(keys) > 1:
            names = [wrap(name, 30) for name in keys]
            figure.legend(keys.values(), names, loc=BELOW, ncols=3 if width == "two" else 1)
    return figure


def _draw_cost(axes: Axes, row: Any, index: int, is_numbered: bool) -> Line2D:
    style = series_style(index)
    axes.plot([row["x"], row["x"]], [row["low"], row["high"]], color=style["color"])
    [dot] = axes.plot(row["x"], row["value"], linestyle="", clip_on=False, **style)
    if is_numbered:
        place = (row["x"], row["value"])
        axes.annotate(str(index + 1), place, (3, 2), textcoords="offset points", fontsize=7)
    return dot


def _scale_costs(axes: Axes, costs: pd.Series) -> None:
    if 0 < WIDE_RANGE * costs.min() < costs.max():
        axes.set_xscale("log")
        # The default labels are mathematical text, which the style turns off.
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    else:
        axes.set_xlim(0, max(costs, default=0) * 1.1 or 1)


def reliability_diagram(
    data: pd.DataFrame, bins: int, caveat: str = "", width: str = "two"
) -> Plot:
    """Accuracy against confidence: a panel per series, with each bin's count under it.

    Args:
        data: A row per bin, with the columns series, confidence, accuracy, low, high and n.
        bins: How many equal bins there are from 0 to 1, empty ones included.

    >>> reliability_diagram(calibrate("predictions.csv").plot().data, bins=15, width="one")
    """
    wide = width == "two"
    panels = list(data.groupby("series", sort=False))
    fullest = data["n"].max()
    headroom = 1.8 if fullest >= UPRIGHT else 1.35
    with plot(data, width, 3.2 if wide else 2.6, caveat=caveat) as figure:
        tops, bottoms = figure.subplots(
            2, len(panels), sharex=True, sharey="row", height_ratios=[3, 1.1], squeeze=False
        )
        for at, (name, part) in enumerate(panels):
            top, bottom, style, stated = tops[at], bottoms[at], series_style(at), part["confidence"]
            top.plot([0, 1], [0, 1], **GUIDE)
            top.vlines(stated, part["low"], part["high"], color=style["color"], linewidth=0.7)
            top.plot(stated, part["accuracy"], linestyle="", clip_on=False, **style)
            title = wrap(f"{name} (n={part['n'].sum()})", 44 if wide else 22)
            top.set(title=title, xlim=(0, 1), ylim=(0, 1))

            centres = (np.ceil(stated * bins) - 0.5) / bins
            bars = bottom.bar(centres, part["n"], width=0.9 / bins, color=style["color"])
            if wide and bins <= 20:
                rotation = 90 if part["n"].max() >= UPRIGHT else 0
                bottom.bar_label(bars, fontsize=7, rotation=rotation, padding=1)
            bottom.set(xlabel="confidence", ylim=(0, fullest * headroom))
        tops[0].set_ylabel(ACCURACY)
        bottoms[0].set_ylabel("rows")
    return figure


def risk_curve(data: pd.DataFrame, risk: float, caveat: str = "", width: str = "one") -> Plot:
    """Errors among the accepted answers, against the share accepted.

    Args:
        data: A row per threshold, from the highest, with coverage, risk, low, high and n.
        risk: The target, to draw as a line.

    >>> risk_curve(calibrate("predictions.csv").risk_plot().data, risk=0.01)
    """
    # The first tenth has few rows, and its wide interval would flatten the rest.
    highest = data["high"].iloc[len(data) // 10 :].max()
    with plot(data, width, 2.5, caveat=caveat) as figure:
        axes = figure.subplots()
        band: Any = {"color": COLOURS[0], "alpha": 0.2, "linewidth": 0}
        axes.fill_between(data["coverage"], data["low"], data["high"], label="95% interval", **band)
        axes.plot(data["coverage"], data["risk"], color=COLOURS[0], label="observed")
        axes.axhline(risk, label=f"target {risk * 100:g}%", **GUIDE)
        axes.set(
            xlabel=f"share accepted (n={data['n'].max()})",
            ylabel="errors among accepted",
            xlim=(0, 1),
            ylim=(0, min(1.0, max(risk, highest) * 1.1)),
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(percent)
        figure.legend(loc=BELOW, ncols=3, columnspacing=1)
    return figure
