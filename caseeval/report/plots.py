"""The kinds of plot. Each takes a tidy table, and shows intervals and n."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from caseeval.report.figures import COLOURS, DASHES, WIDTHS, Plot, plot, series_style, wrap
from caseeval.stats.intervals import mean_interval

GREY = "#666666"


def rates(
    frame: pd.DataFrame, metric: str, group: str, series: str, cluster: str = "item"
) -> pd.DataFrame:
    """The mean of a score per group and series, in the shape that `dots` takes."""
    rows = []
    for (name, kind), part in frame.dropna(subset=[metric]).groupby([group, series], sort=False):
        value, low, high = mean_interval(
            part[metric].astype(float), part[cluster].astype(str).tolist()
        )
        rows.append(
            {
                "group": name,
                "series": kind,
                "value": value,
                "low": low,
                "high": high,
                "n": len(part),
            }
        )
    return pd.DataFrame(rows, columns=["group", "series", "value", "low", "high", "n"])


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
    """A dot and an interval per row (group, series, value, low, high, n). `scale` is rate, points or plain."""
    kinds, wide = list(dict.fromkeys(data["series"])), width == "two"
    groups = [
        (wrap(name, 40 if wide else 19, 5), part)
        for name, part in data.groupby("group", sort=False)
    ]
    heights = [max(len(part), 0.85 * len(name.splitlines())) + 0.7 for name, part in groups]
    keys = (len(kinds) if len(kinds) > 1 else 0) + sum(bool(name) for name in lines or ())
    columns = (5 if keys == 5 else 4) if wide else 2
    label = wrap(label, 72 if wide else 34)
    height = 0.7 + 0.14 * (sum(heights) + label.count("\n")) + 0.22 * -(-keys // columns)
    with plot(data, width, height, title, caveat) as figure:
        axes, factor = figure.subplots(), 100 if scale == "points" else 1
        centres = np.cumsum(heights) - np.array(heights) / 2
        handles: dict[str, Any] = {}
        for centre, (_, part) in zip(centres, groups, strict=True):
            for y, row in zip(
                centre + np.arange(len(part)) - (len(part) - 1) / 2,
                part.to_dict("records"),
                strict=True,
            ):
                style = series_style(kinds.index(row["series"]))
                axes.plot(
                    [row["low"] * factor, row["high"] * factor],
                    [y, y],
                    color=style["color"],
                    clip_on=False,
                )
                [dot] = axes.plot(row["value"] * factor, y, linestyle="", clip_on=False, **style)
                handles |= {row["series"]: dot} if len(kinds) > 1 else {}
                axes.annotate(
                    f"n={row['n']}",
                    (1, y),
                    (5, 0),
                    xycoords=("axes fraction", "data"),
                    textcoords="offset points",
                    va="center",
                    fontsize=7,
                    color=GREY,
                )
        for at, (name, x) in enumerate((lines or {}).items()):
            line = axes.axvline(
                x * factor,
                color=GREY,
                linewidth=0.8,
                linestyle=DASHES[(at + bool(name)) % 4],
                zorder=0,
            )
            handles |= {name: line} if name else {}
        axes.set_yticks(centres, [name for name, _ in groups])
        axes.set(ylim=(sum(heights) or 1, 0), xlabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(6 if wide else 4, steps=[1, 2, 2.5, 5, 10]))
        if scale == "rate":
            axes.set_xlim(0, 1)
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        if handles:
            figure.legend(
                handles.values(),
                [wrap(name, 22) for name in handles],
                loc="outside lower center",
                ncols=columns,
            )
    return figure


def counts(data: pd.DataFrame, label: str, title: str = "", width: str = "one") -> Plot:
    """A bar per row (group, n)."""
    with plot(data, width, 0.6 + 0.2 * len(data), title) as figure:
        axes = figure.subplots()
        axes.bar_label(
            axes.barh([wrap(name, 26) for name in data["group"]], data["n"], color=COLOURS[0]),
            fontsize=7,
            padding=2,
        )
        axes.set(xlabel=label, ylim=(len(data) - 0.5, -0.5), xlim=(0, data["n"].max() * 1.15))
    return figure


def tradeoff(
    data: pd.DataFrame, label: str, chance: float | None, caveat: str = "", width: str = "two"
) -> Plot:
    """Accuracy against what it costs: a panel per group, a marker per series (value, low, high, x, n)."""
    kinds, panels = list(dict.fromkeys(data["series"])), list(data.groupby("group", sort=False))
    columns = min(len(panels), 3 if width == "two" else 1)
    rows = -(-len(panels) // columns)
    with plot(data, width, 0.7 + 1.9 * rows, "", caveat) as figure:
        handles: dict[str, Any] = {}
        for at, (name, part) in enumerate(panels):
            axes = figure.add_subplot(rows, columns, at + 1)
            for row in part.to_dict("records"):
                style = series_style(kinds.index(row["series"]))
                axes.plot([row["x"]] * 2, [row["low"], row["high"]], color=style["color"])
                [handles[row["series"]]] = axes.plot(row["x"], row["value"], linestyle="", **style)
            if chance:
                handles["chance"] = axes.axhline(
                    chance, color=GREY, linewidth=0.8, linestyle="--", zorder=0
                )
            axes.set(
                title=wrap(f"{name} (n={part['n'].max()})", int(WIDTHS[width] * 13 / columns)),
                xlabel=label,
                ylim=(0, 1),
            )
            axes.set(
                xlim=(0, part["x"].max() * 1.1 or 1),
                ylabel="" if at % columns else "accuracy, 95% interval",
            )
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        figure.legend(
            handles.values(),
            list(handles),
            loc="outside lower center",
            ncols=4 if width == "two" else 2,
        )
    return figure


def reliability_diagram(
    data: pd.DataFrame, bins: int, caveat: str = "", width: str = "two"
) -> Plot:
    """A panel per series (confidence, accuracy, low, high, n), with each bin's count under it."""
    panels = list(data.groupby("series", sort=False))
    with plot(data, width, 3.2 if width == "two" else 2.6, "", caveat) as figure:
        grid = figure.subplots(
            2, len(panels), sharex=True, sharey="row", height_ratios=[3, 1.1], squeeze=False
        )
        for at, (name, part) in enumerate(panels):
            (top, bottom), style = grid[:, at], series_style(at)
            top.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
            top.vlines(
                part["confidence"], part["low"], part["high"], color=style["color"], linewidth=0.7
            )
            top.plot(part["confidence"], part["accuracy"], linestyle="", clip_on=False, **style)
            top.set(
                title=wrap(f"{name} (n={part['n'].sum()})", 22 * (1 + (width == "two"))),
                xlim=(0, 1),
                ylim=(0, 1),
            )
            bars = bottom.bar(
                (np.ceil(part["confidence"] * bins) - 0.5) / bins,
                part["n"],
                0.9 / bins,
                color=style["color"],
            )
            if width == "two" and bins <= 20:
                bottom.bar_label(bars, fontsize=7, rotation=90 * (part["n"].max() > 99), padding=1)
            bottom.set(
                xlabel="confidence",
                ylim=(0, data["n"].max() * (1.8 if data["n"].max() > 99 else 1.35)),
            )
        grid[0, 0].set_ylabel("accuracy, 95% interval")
        grid[1, 0].set_ylabel("rows")
    return figure


def risk_curve(data: pd.DataFrame, risk: float, caveat: str = "", width: str = "one") -> Plot:
    """Errors among the accepted against coverage (coverage, risk, low, high, n)."""
    with plot(data, width, 2.5, "", caveat) as figure:
        axes = figure.subplots()
        axes.fill_between(
            data["coverage"],
            data["low"],
            data["high"],
            color=COLOURS[0],
            alpha=0.2,
            linewidth=0,
            label="95% interval",
        )
        axes.plot(data["coverage"], data["risk"], color=COLOURS[0], label="observed")
        axes.axhline(
            risk, color=GREY, linewidth=0.8, linestyle="--", label=f"target {risk * 100:g}%"
        )
        top = min(1.0, max(risk, data["high"].iloc[len(data) // 10 :].max()) * 1.1)
        axes.set(
            xlabel=f"share accepted (n={data['n'].max()})",
            ylabel="errors among accepted",
            xlim=(0, 1),
            ylim=(0, top),
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda share, _: f"{share * 100:g}%"))
        figure.legend(loc="outside lower center", ncols=3, columnspacing=1)
    return figure
