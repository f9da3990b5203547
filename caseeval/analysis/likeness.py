"""Whether runs can be compared: the same items, the same grading and the same scale."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import pandas as pd

from caseeval.analysis.pairing import Condition, Contrast
from caseeval.analysis.result import Note
from caseeval.errors import InputError
from caseeval.names import ASKED, GOLDS, REPLIES, fold, name_key
from caseeval.readers.rows import Row
from caseeval.runs.items import differing_fields
from caseeval.runs.record import declared
from caseeval.runs.run import Run
from caseeval.runs.table import CALL_COLUMNS
from caseeval.scores import CONVENTIONAL, GradedBy, Score, numbers_of

# What a table may say of a trial, and so may differ between two arms on one item.
OF_A_TRIAL = (
    *("prompt", "system", "system_prompt", "messages", *REPLIES, *CALL_COLUMNS),
    *("reason", "reasoning", "thinking", "explanation", "timestamp"),
)
# These must agree on every item. An `answer` may be a model's, and a `context` a retriever's.
OF_THE_ITEM = {*ASKED, *GOLDS} - {"prompt", "instruction", "request", "answer", "context"}
OTHER_MEASURES = (
    "the sides' replies were read through different filters; choose one with run.where(arm=...)"
)
UNUSED_SETTING = "the sides differ only in a setting that the model did not take as it was asked"
TO_COMBINE = 'For a table of several data sets, use combine({"first": run, "second": other}).'
THROUGHOUT = 0.9  # of the items
# Scores that stay within the first are on another scale than those that reach the second.
SCALES = ((1, 5), (10, 50))


def all_items(runs: Sequence[Run]) -> dict[str, Row]:
    """With the fields that any run gives them. An id must stand for one item in all the runs."""
    for run in runs:
        _check_one_item_to_an_id(run)
    items = dict(runs[0].items)
    first_with = dict.fromkeys(items, runs[0])
    for run in runs[1:]:
        met_in = defaultdict(list)
        for name, item in run.items.items():
            if name not in items:
                items[name], first_with[name] = item, run
                continue
            met_in[first_with[name]].append(name)
            if not item.keys() <= items[name].keys():
                items[name] = Row(item | items[name])
        for earlier, names in met_in.items():
            _check_same_items(earlier, run, names)
    return items


def different_datasets(base: Run, other: Run, sign: str) -> InputError:
    return InputError(
        f"{base.label} and {other.label} were run on different datasets: {sign}. {TO_COMBINE}"
    )


def doubt_of(contrast: Contrast) -> str:
    """Why the difference of these two is not the one that their names stand for, if it is not."""
    base, other = contrast
    if base.measure and other.measure and base.measure != other.measure:
        return OTHER_MEASURES
    pairs = ((base, other), (other, base)) if base.model == other.model else ()
    return UNUSED_SETTING if any(_differs_in_vain(*pair) for pair in pairs) else ""


def _differs_in_vain(one: Condition, other: Condition) -> bool:
    """Whether `other` asks the same as an adjusted call of `one`, but for what was adjusted."""
    if not one.adjusted or not other.run.has_calls:
        return False
    item, call = min(one.adjusted.items())
    places = other.trials.index[other.trials["item"] == item]
    fitted: dict[str, Any] = dict.fromkeys(("temperature", "top_p", "max_tokens", "seed"))
    return any(
        its.reply.adjusted != call.reply.adjusted
        and replace(its.request, **fitted) == replace(call.request, **fitted)
        for place in places
        for its in other.run.trials[place].arm_calls
    )


def check_same_grading(runs: Sequence[Run], score: Score) -> list[Note]:
    """Refuse scores from graders that are known to differ, and say where they may."""
    notes: dict[Note, None] = {}
    for name in score.reads:
        having = [run for run in runs if name in run.scores]
        # One run will do for all that were graded alike.
        by_grading = {
            (declared(run.record, name).grader, _meaning(run, name)): run for run in having
        }
        for ((grader, _), one), ((its_grader, _), other) in combinations(by_grading.items(), 2):
            notes |= dict.fromkeys(_of_meanings(name, one, other))
            if grader and its_grader:
                notes |= dict.fromkeys(_of_graders(one, grader, other, its_grader))
    return list(notes)


def check_same_scale(conditions: Sequence[Condition], score: Score, is_averaged: bool) -> None:
    """Refuse shares beside percentages or marks. A known range holds all of them already."""
    if not score.is_mean or score.is_cost or score.low > -math.inf:
        return
    runs = list(dict.fromkeys(own.run for own in conditions))
    sources = {run.label: run.tidy for run in runs}
    in_tables = {
        f'"{own.arm}" on {own.model}': own.trials for own in conditions if own.run.is_table
    }
    joined = [run.tidy for run in runs if is_averaged or "datasets" in run.record]
    combined = [trials.groupby("dataset") for trials in joined if "dataset" in trials]
    datasets = {f'"{name}"': rows for own in combined for name, rows in own}
    graders = {declared(run.record, score.name).grader for run in runs}
    if len(graders) == 1 and any(graders.pop() or ()) and not datasets:  # It has one scale.
        return
    scales = [*SCALES, (1, 1.001)] if score.name in CONVENTIONAL else SCALES
    for tables in (sources, in_tables, datasets):
        values = {name: numbers_of(table, score.name) for name, table in tables.items()}
        for top, beyond in scales:
            _check_sizes(values, top, beyond)


def _check_sizes(values: dict[str, pd.Series], top: float, beyond: float) -> None:
    within = [name for name, own in values.items() if own.min() >= 0 and 0 < own.max() <= top]
    others = [name for name, own in values.items() if own.max() >= beyond]
    if within and others:
        raise InputError(
            f"The scores of {within[0]} lie between 0 and {top}, and those of {others[0]} reach "
            f"{values[others[0]].max():g}. Put them on one scale; or, if they are on one, give it "
            "as bounds=(low, high) (--bounds)."
        )


def _meaning(run: Run, name: str) -> tuple[str, str] | None:
    """In another tool's results, `correct` stands for one of that tool's own scores."""
    own = run.about.get("correct") if name == "correct" else None
    return (run.about["source"], own) if own and run.is_imported else None


def _of_meanings(name: str, one: Run, other: Run) -> Iterator[Note]:
    first, second = _meaning(one, name), _meaning(other, name)
    if not (first and second and first[0] == second[0] and first != second):
        return
    said = f'"correct" stands for {first[1]} in {one.label}, and for {second[1]} in {other.label}.'
    if in_both := [own for _, own in (first, second) if own in one.scores and own in other.scores]:
        raise InputError(f'{said} Name the score to compare, as in metric="{in_both[0]}".')
    yield Note(said)


def _of_graders(one: Run, grader: GradedBy, other: Run, its_grader: GradedBy) -> Iterator[Note]:
    for how, own, its in (
        ("", grader.rule, its_grader.rule),
        ("by the judge ", grader.judge, its_grader.judge),
    ):
        if own and its and name_key(own) != name_key(its):
            raise InputError(
                f"{one.label} was graded {how}{own}, and {other.label} {how}{its}, so their scores "
                "cannot be compared. Give both one grader and judge with run.regrade(...) "
                "(caseeval regrade)."
            )
    is_other_code = (grader.source, bool(grader.rule)) != (its_grader.source, bool(its_grader.rule))
    if any(grader) and any(its_grader) and is_other_code:
        yield Note(
            f"{one.label} and {other.label} were graded by different code. If that changes any "
            "score, regrade one of them."
        )


def _check_one_item_to_an_id(run: Run) -> None:
    """In one table, as between two. Its `trial_fields` are the columns that vary within items."""
    fields = run.trial_fields
    for name in () if fields is None else filter(OF_THE_ITEM.__contains__, fields):
        assert fields is not None
        kinds = fields[name].dropna().map(name_key).groupby(fields["item"]).nunique()
        if (kinds > 1).mean() > THROUGHOUT:
            raise InputError(
                f'In {run.label}, the column "{name}" differs throughout between rows with one id. '
                "Give different items different ids; or, if it belongs to the arm, call it prompt."
            )


def _check_same_items(base: Run, other: Run, names: Sequence[str]) -> None:
    of_base, of_other = (set().union(*run.items.values()) for run in (base, other))
    fields = (of_base & of_other) - {"id"}
    if base.is_table or other.is_table:  # Its other columns may be results.
        for field in sorted(fields, key=str):
            if fold(field) not in (*OF_A_TRIAL, *OF_THE_ITEM):
                _check_not_throughout(base, other, names, field)
        fields = {name for name in fields if fold(name) in OF_THE_ITEM}
    are_both_ours = not base.is_imported and not other.is_imported
    if not fields and not are_both_ours:
        return
    for name in names:
        one, another = base.items[name], other.items[name]
        shared = fields & one.keys() & another.keys()
        differing = differing_fields(one, another, shared)
        if are_both_ours and not shared:
            differing = sorted(one.keys() ^ another.keys())
        if differing:
            raise _field_differs(base, other, f'item "{name}" differs in "{differing[0]}"')


def _check_not_throughout(base: Run, other: Run, names: Sequence[str], field: str) -> None:
    """A text that is the same in all of a table's rows describes the run, and not the items."""
    same, texts = 0, set()
    for name in names:
        one, another = base.items[name].get(field), other.items[name].get(field)
        if _is_text(one) and _is_text(another) and name_key(one) != name_key(another):
            texts |= {one, another}
        elif (same := same + 1) > (1 - THROUGHOUT) * len(names):
            return
    if len(texts) > 2:
        raise _field_differs(base, other, f'the column "{field}" differs throughout')


def _is_text(value: object) -> bool:
    return isinstance(value, str) and any(map(str.isalpha, value))


def _field_differs(base: Run, other: Run, sign: str) -> InputError:
    if base.is_table or other.is_table:
        sign += ". If it does not say which item a row is, drop it, or rename it in one"
    return different_datasets(base, other, sign)
