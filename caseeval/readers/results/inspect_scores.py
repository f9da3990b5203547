"""The scores in an Inspect AI log, as the numbers that Inspect itself averaged."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from caseeval.readers.results.outcomes import Score, agrees, finite, mean_of
from caseeval.readers.rows import blank

Json = dict[str, Any]
MARKS: dict[str, Score] = {"C": True, "I": False, "N": False, "P": 0.5}
WORDS = {"yes": True, "true": True, "no": False, "false": False}
MEAN_METRICS = ("accuracy", "mean")
SPREAD_METRIC = re.compile(r"std|^var$|^ci(_|$)")


class Key(NamedTuple):
    """A scorer, and one of its keys if its values are dicts."""

    scorer: str
    part: str | None


@dataclass(frozen=True)
class Column:
    """One score for each sample, and what must be said about their mean."""

    scores: list[Score]
    caveat: str | None = None


def values_by_key(scores: list[Json]) -> dict[Key, list[Any]]:
    """The raw values of each score, from each sample's {scorer: {"value": ...}}."""
    values: dict[Key, list[Any]] = {}
    for index, by_scorer in enumerate(scores):
        for scorer, score in by_scorer.items():
            value = score.get("value")
            parts = value if isinstance(value, dict) else {None: value}
            for part, raw in parts.items():
                key = Key(scorer, part)
                if key not in values:
                    values[key] = [None] * len(scores)
                values[key][index] = raw
    # A scorer of dicts marks an unscored sample with one NaN, which is no score of its own.
    of_dicts = {key.scorer for key in values if key.part is not None}
    return {
        key: column
        for key, column in values.items()
        if key.part is not None or key.scorer not in of_dicts
    }


def names(keys: list[Key]) -> dict[Key, str]:
    """A name for each score: its key or scorer, or "scorer/key" where two would share one."""
    uses = Counter(key.part or key.scorer for key in keys)

    def name(key: Key) -> str:
        if key.part is None:
            return key.scorer
        return key.part if uses[key.part] == 1 else f"{key.scorer}/{key.part}"

    return {key: name(key) for key in keys}


def reported_metrics(summaries: list[Json], key: Key, reducer: str) -> dict[str, float]:
    """The figures that the log's results give for a score, without those of its spread."""
    for summary in summaries:
        scorer = summary.get("scorer") or summary["name"]
        is_of_key = scorer == key.scorer and summary["name"] == (key.part or key.scorer)
        if is_of_key and (summary.get("reducer") or "mean") == reducer:
            figures = {
                name.rpartition("/")[2]: finite(metric["value"])
                for name, metric in (summary.get("metrics") or {}).items()
            }
            return {
                name: figure
                for name, figure in figures.items()
                if figure is not None and not SPREAD_METRIC.search(name)
            }
    return {}


def as_reported(values: list[Any], reported: dict[str, float]) -> Column:
    """The values as numbers, read in the way that gives the mean that the log reports."""
    means = {name: figure for name, figure in reported.items() if name in MEAN_METRICS}
    for read_text in (_any_number, _unsigned_decimal, _only_marks):
        column = _with_zero_for_unread(values, read_text)
        mean = mean_of(column.scores)
        if any(agrees(mean, figure) for figure in means.values()):
            return column
    column = _without_unread(values)
    mean = mean_of(column.scores)
    figures = means or reported
    if not figures or math.isnan(mean) or any(agrees(mean, each) for each in figures.values()):
        return column
    name, figure = next(iter(figures.items()))
    caveat = f"Inspect reports {name} {figure:.4g}, but the mean of these scores is {mean:.4g}"
    return Column(column.scores, caveat)


# Inspect's versions differ in the text that they read as a number. The newest is first.


def _any_number(text: str) -> Score:
    return WORDS.get(text.lower(), finite(text))


def _unsigned_decimal(text: str) -> Score:
    return WORDS.get(text.lower(), finite(text) if text.replace(".", "").isdigit() else None)


def _only_marks(text: str) -> Score:
    return None


def _number(value: Any, read_text: Callable[[str], Score]) -> Score:
    """None for a value that is unscored, or is no number."""
    if isinstance(value, str):
        return MARKS[value] if value in MARKS else read_text(value)
    if isinstance(value, int | float) and math.isfinite(value):
        return value
    return None


def _is_unscored(value: Any) -> bool:
    return blank(value) and not isinstance(value, str)


def _with_zero_for_unread(values: list[Any], read_text: Callable[[str], Score]) -> Column:
    scores = [_number(value, read_text) for value in values]
    unread = _unread(values, scores)
    for index in unread:
        scores[index] = False
    if not unread:
        return Column(scores)
    return Column(scores, f"{_counted(values, unread)} count as 0, as Inspect counted them")


def _without_unread(values: list[Any]) -> Column:
    scores = [_number(value, _any_number) for value in values]
    unread = _unread(values, scores)
    if not unread:
        return Column(scores)
    are_labels = all(isinstance(value, str) or _is_unscored(value) for value in values)
    if are_labels and all(score is None for score in scores):
        return Column([None if _is_unscored(value) else value for value in values])
    return Column(scores, f"{_counted(values, unread)} are not numbers, and are left out")


def _unread(values: list[Any], scores: list[Score]) -> list[int]:
    return [
        index
        for index, score in enumerate(scores)
        if score is None and not _is_unscored(values[index])
    ]


def _counted(values: list[Any], unread: list[int]) -> str:
    return f"{len(unread)} of {len(values)} values, such as {values[unread[0]]!r:.40},"
