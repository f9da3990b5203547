"""The rows of a comparison as a forest plot."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from caseeval import report
from caseeval.analysis.comparison import notes
from caseeval.analysis.comparison.findings import Family, Finding, Pool
from caseeval.analysis.labels import CORRECTED, SOURCES
from caseeval.analysis.result import interval_name
from caseeval.readers.reported import UNKNOWN_MODEL

MOST_SERIES = 6  # markers that a reader can tell apart
COLUMNS = ["group", "series", "value", "low", "high", "n", "p_adjusted"]


def forest_plot(
    rows: Family, whole: Family, pools: Sequence[Pool], caveat: str, width: str
) -> report.Plot:
    scale, first = rows.scale, rows.first
    unit = scale.unit and f",{scale.unit}"
    label = f"Change in {scale.name} from {_baselines(rows)}{unit} ({interval_name(first.level)})"
    lines = {"": 0.0}
    if rows.margin is not None:
        lines["margin"] = rows.margin if first.metric.lower_is_better else -rows.margin
    look: dict[str, Any] = {
        "scale": "points" if scale.is_rate else "plain",
        "caveat": caveat,
        "width": width,
    }
    has_several_models = any(len(pool.models) > 1 for pool in pools)
    if rows.by is None and not has_several_models:
        data, title = _with_sources(rows) if rows.is_corrected else _by_model_and_arm(rows)
        return report.intervals.dots(data, label, lines, title=title, **look)
    if rows.is_corrected:
        label += f", {CORRECTED}"
    label += "; marked by the verdict after Holm's correction"
    points = _of_slices(rows, whole) if rows.by else _of_pools(pools, rows)
    return report.intervals.forest(_frame(points, "verdict"), label, lines, **look)


def panels_plot(metrics: Sequence[Family], caveat: str, width: str) -> report.Plot:
    """A panel for each metric, in its own units."""
    points = [
        _point(own, rows.label(own.subject), f"{rows.scale.heading},{rows.scale.unit}".rstrip(","))
        | {"scale": "points" if rows.scale.is_rate else "plain"}
        for rows in metrics
        for own in rows.findings
    ]
    label = f"Change from {_baselines(metrics[0])} ({interval_name(metrics[0].first.level)})"
    data = _frame(points, "verdict", "scale")
    return report.intervals.forest(data, label, {"": 0.0}, caveat=caveat, width=width)


def _baselines(rows: Family) -> str:
    return " or ".join(dict.fromkeys(rows.names(own.subject.baseline) for own in rows.findings))


def _frame(points: Iterable[dict[str, Any]], *more: str) -> pd.DataFrame:
    frame = pd.DataFrame(points, columns=[*COLUMNS, *more, "levels"]).dropna(subset=["value"])
    return frame if frame["levels"].map(bool).any() else frame.drop(columns="levels")


def _point(finding: Finding, group: str, series: str) -> dict[str, Any]:
    low, high = finding.difference.interval
    return {
        "levels": finding.level_changes,
        "group": group,
        "series": series,
        "value": finding.change,
        "low": low,
        "high": high,
        "n": finding.n,
        "p_adjusted": finding.p_adjusted,
        "verdict": finding.verdict,
    }


def _by_model_and_arm(rows: Family) -> tuple[pd.DataFrame, str]:
    """The rows with a plot's `group` and `series`, and a title for what they all share."""
    tested = [finding for finding in rows.findings if finding.n]
    has_one_baseline = len({own.subject.baseline for own in tested}) == 1
    points = []
    for finding in tested:
        model, arm, baseline, _ = rows.shown(finding.subject)
        points.append(_point(finding, model, arm if has_one_baseline else f"{arm} vs {baseline}"))
    data = _frame(points)
    models, contrasts = data["group"], data["series"]
    if models.equals(contrasts):
        return data.assign(series=""), ""
    if models.nunique() == 1:
        return data.assign(group=contrasts, series=""), models.iloc[0].replace(UNKNOWN_MODEL, "")
    if contrasts.nunique() <= MOST_SERIES:
        return data, contrasts.iloc[0] if contrasts.nunique() == 1 else ""
    return data.assign(group=models + ": " + contrasts, series=""), ""


def _with_sources(rows: Family) -> tuple[pd.DataFrame, str]:
    """Each corrected row, above the judge's own figure and that of the labels alone."""
    points = []
    for finding in rows.findings:
        own, point = finding.difference, _point(finding, rows.label(finding.subject), "corrected")
        points.append(point)
        for source, (value, low, high) in notes.figures(own).items():
            n = notes.labelled_items(own) if source == "labels" else finding.n
            figure = {"value": value, "low": low, "high": high, "n": n, "p_adjusted": math.nan}
            points.append(point | figure | {"series": SOURCES[source]})
    return _frame(points), ""


def _of_slices(rows: Family, whole: Family) -> Iterator[dict[str, Any]]:
    """A panel per effect."""
    for overall in whole.findings:
        panel = whole.label(overall.subject)
        own = [finding for finding in rows.findings if _is_slice_of(finding, overall, rows.by)]
        for finding in _in_order(own):
            yield _point(finding, rows.names(finding.subject.slice), panel)
        name = "average" if overall.difference.pairs.dataset_count > 1 else "overall"
        yield _point(overall, name, panel) | {"verdict": report.intervals.SUMMARY}


def _of_pools(pools: Sequence[Pool], rows: Family) -> Iterator[dict[str, Any]]:
    """A panel per arm."""
    for pool in pools:
        panel = rows.label(pool.whole.subject)
        for finding in _in_order(pool.models):
            yield _point(finding, rows.names(finding.subject.model), panel)
        pooled = _point(pool.whole, "these models", panel) | {"verdict": report.intervals.SUMMARY}
        yield pooled
        low, high = pool.interval
        if not math.isnan(low):
            wider = {"low": low, "high": high, "n": len(pool.models), "p_adjusted": math.nan}
            yield pooled | wider | {"group": "models like these"}


def _is_slice_of(finding: Finding, overall: Finding, by: str | None) -> bool:
    model = overall.subject.model if by == "model" else finding.subject.model
    return finding.subject._replace(model=model, slice=None) == overall.subject


def _in_order(findings: Sequence[Finding]) -> list[Finding]:
    """The largest change first, unless the slices are numbers, which have an order of their own."""
    if any(isinstance(finding.subject.slice, int | float) for finding in findings):
        return list(findings)
    return sorted((own for own in findings if own.n), key=lambda own: -own.change)
