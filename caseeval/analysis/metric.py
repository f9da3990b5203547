"""The metric that an analysis of some runs is about."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from caseeval.errors import InputError, not_one_of
from caseeval.metrics.f1 import MacroF1, macro_f1
from caseeval.metrics.statistic import Function, PassAt, Pooled, of_function, pass_all, pass_at
from caseeval.names import fold, spelled_as
from caseeval.runs.record import declared
from caseeval.runs.run import Run
from caseeval.scores import COSTS, Score

Asked = str | Score | PassAt | MacroF1 | Function | None
UNCALLED: tuple[object, ...] = (pass_at, pass_all, macro_f1)
PASS_AT = re.compile(r"pass(?:@|_at_?\(?|(\^|_all_?\(?))(\d+)\)?", re.I)
MACRO_F1 = re.compile(r"macro[-_]f1(?:\((.+),(.+)\))?", re.I)


def any_metric(
    runs: Sequence[Run],
    asked: Asked,
    lower_is_better: bool | None,
    bounds: tuple[float, float] | None,
    cluster_by: str | None,
) -> Score:
    """A score, or one of `caseeval.metrics`, or a function of a frame."""
    if isinstance(asked, Score):
        return asked
    if isinstance(asked, str) and not any(fold(asked) in map(fold, run.tidy) for run in runs):
        asked = _spelled_out(asked)
    if asked is None:
        _check_scored(runs)
    if asked is None or isinstance(asked, str):
        return chosen_metric(runs, asked, lower_is_better, bounds)
    _check_direction(lower_is_better)
    if isinstance(asked, PassAt):
        return asked.of(chosen_metric(runs, asked.score, lower_is_better, bounds))
    if isinstance(asked, MacroF1):
        if lower_is_better or bounds:
            raise InputError("Macro-F1 runs from 0 up to 1. Leave out lower_is_better and bounds.")
        return asked.of(runs)
    if not callable(asked) or asked in UNCALLED:
        raise InputError(
            "metric is the name of a score, metrics.pass_at(k), metrics.macro_f1(predicted, gold) "
            f"or a function of a frame, not {getattr(asked, '__name__', asked)!r:.80}."
        )
    return of_function(asked, runs, lower_is_better, bounds, cluster_by)


def chosen_metric(
    runs: Sequence[Run],
    name: str | None = None,
    lower_is_better: bool | None = None,
    bounds: tuple[float, float] | None = None,
) -> Score:
    """A run in which nothing was graded lacks every score, and is not refused for lacking this."""
    graded = [run for run in runs if run.is_graded or run.is_table]
    name = name or (_first_score(graded[0]) if graded else "correct")
    if graded and name not in graded[0].scores:
        name = spelled_as(name, _measurable(graded[0])) or name
    for run in graded:
        if name not in run.scores and name not in _measurable(run):
            raise InputError(f"{run.label}: {not_one_of('metric', name, _measurable(run))}")
    _check_direction(lower_is_better)
    if mixed := next(filter(None, (run.record.get("mixed", {}).get(name) for run in runs)), None):
        raise InputError(
            f'"{name}" has another range or direction in {mixed}, so it is not averaged. Take the '
            "data sets of one kind, with run.where(dataset=[...])."
        )
    if any(name in run.record.get("pooled", ()) for run in runs):
        return Pooled(name, lower_is_better=True, low=int(name != "bits_per_byte"))
    each = {run.label: declared(run.record, name) for run in graded or runs}
    if lower_is_better is None:
        lower_is_better = _direction(runs, each)
    low, high = bounds or _range(each)
    score = replace(next(iter(each.values())), lower_is_better=lower_is_better, low=low, high=high)
    return score.seen_in([run.tidy for run in runs])


def _spelled_out(name: str) -> Asked:
    """As on the command line: "pass@5", or "macro_f1(output,label)"."""
    if found := PASS_AT.fullmatch(name):
        return (pass_all if found[1] else pass_at)(int(found[2]))
    if found := MACRO_F1.fullmatch(name):
        if not found[1]:
            raise InputError('Name the two columns, as in "macro_f1(output,label)".')
        return macro_f1(*(column.strip(" '\"") for column in found.groups()))
    return name


def _check_scored(runs: Sequence[Run]) -> None:
    """A table may hold only outputs, predictions or costs."""
    for run in runs:
        if run.is_table and not run.is_graded:
            raise InputError(
                f"{run.label} has no column of scores. Name a metric, as in "
                'metric="macro_f1(predicted,gold)" or "latency", or score its outputs with regrade.'
            )


def _check_direction(lower_is_better: bool | None) -> None:
    if lower_is_better not in (None, True, False):
        raise InputError(f"lower_is_better is True or False, not {lower_is_better!r}.")


def _measurable(run: Run) -> list[str]:
    """In a table of results, that is every column of numbers."""
    if run.trial_fields is None:
        return [*run.metrics, *COSTS]
    numbers = run.trial_fields.drop(columns="repeat").select_dtypes(["number", "boolean"])
    return list(dict.fromkeys([*run.metrics, *COSTS, *numbers]))


def _direction(runs: Sequence[Run], each: dict[str, Score]) -> bool | None:
    """As any of the runs declared it, or else by convention."""
    name = next(iter(each.values())).name
    records = [run.record.get("lower_is_better", {}) for run in runs]
    said = {own[name] for own in records if name in own} or {
        own.lower_is_better for own in each.values()
    }
    if len(said - {None}) > 1:
        raise InputError(f"These runs disagree on which way {name} points. Give lower_is_better.")
    return next(iter(said - {None}), None)


def _range(each: dict[str, Score]) -> tuple[float, float]:
    """As any of the runs declared it."""
    ranges = {own.bounds: label for label, own in each.items() if math.isfinite(own.span)}
    first = next(iter(each.values()))
    if len(ranges) > 1:
        listed = ", and ".join(f"{low} to {high} in {run}" for (low, high), run in ranges.items())
        raise InputError(f"{first.name} runs from {listed}. Regrade them on one scale.")
    return next(iter(ranges), first.bounds)


def _first_score(run: Run) -> str:
    """One that is meant as a number, even if a stray text spoils it: that must be an error."""
    if "metric" in run.record:
        return run.record["metric"]
    for name in run.scores:
        if name in run.metrics or pd.to_numeric(run.frame[name], errors="coerce").notna().any():
            return name
    return "correct"
