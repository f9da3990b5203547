"""Items and trials as text, and the fields that part the items into groups."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from caseeval.models.messages import Json
from caseeval.names import CLUSTERS, GOLDS, LABELS, QUESTIONS, blank, fold, spelled_as
from caseeval.report.explorer import Findings, ItemText, Reading, Text, Texts, TrialText
from caseeval.runs.run import Run
from caseeval.runs.slices import MOST_SLICES, slice_keys, slice_names
from caseeval.runs.transcript import turns
from caseeval.scores import EXTRACTED, MARKED
from caseeval.trial import Trial
from caseeval.values import as_lines, well_formed

INPUTS = (*reversed(QUESTIONS), "text")  # the one that comes last in a prompt is the question
ANSWERS = (*GOLDS, *LABELS)
NOT_SHOWN = ("id", "doc_hash")
SPENT = ("tokens", "cost", "latency", "judge_cost")
UNMARKED = " (unmarked)"
LONGEST_VALUE = 80
MOST_DISTINCT = 0.75  # of the items; a field with more values than that hardly groups them
# Of data with a canary, any other field might be the benchmark's own text.
HARMLESS = ("category", "task", "subject", "topic", "language", "split", "difficulty")
Fields = Mapping[str, Mapping[str, Any]]  # of each item, by its id


def input_field(item: Mapping[str, Any]) -> str | None:
    """The field with a usual name for an input, or else the longest text."""
    others = [name for name in item if fold(name) not in (*ANSWERS, *NOT_SHOWN)]
    prose = [name for name in others if isinstance(item[name], str) and " " in item[name]]
    return _first_of(INPUTS, item) or max(prose, key=lambda name: len(item[name]), default=None)


def gold_field(run: Run, item: Mapping[str, Any]) -> str | None:
    """The one that the grader used. Another tool's results have it under a name that says so."""
    record = run.record.get("datasets", {}).get(item.get("dataset", ""), run.record)
    if "gold" in record:
        return spelled_as(record["gold"], item)
    return None if record.get("grader") else _first_of(("gold", "target", "reference"), item)


def item_text(item: Mapping[str, Any], run: Run, reading: Reading, texts: Texts) -> ItemText:
    gold = None if reading.gold else gold_field(run, item)
    asked = input_field({name: own for name, own in item.items() if name != gold})
    shown = {name: as_lines(value) for name, value in item.items() if fold(name) not in NOT_SHOWN}
    others = {name: text for name, text in shown.items() if name not in (asked, gold)}
    return ItemText(
        input=texts(shown.get(asked or "", "")),
        gold=texts(reading.gold(item) if reading.gold else shown.get(gold or "", "")),
        fields=_named(others, texts),
        findings=_findings(reading.verdict(item), texts) if reading.verdict else None,
    )


def trial_text(trial: Trial, metric: str, spent: list[float | None], texts: Texts) -> TrialText:
    scores = {name: score for name, score in trial.scores.items() if name != metric}
    read = as_lines(scores.pop(EXTRACTED, ""))
    is_marked = scores.pop(MARKED, True) if EXTRACTED in trial.scores else True
    if read.split() == as_lines(trial.output).split():
        read = ""
    elif not is_marked:
        read += UNMARKED
    words = {name: score for name, score in scores.items() if isinstance(score, str)}
    numbers = [
        f"{name} {as_lines(score) or 'none'}" for name, score in scores.items() if name not in words
    ]
    facts = {
        "error": trial.error or "",
        "read as": read,
        **words,
        "other scores": ", ".join(numbers),
    }
    is_verdict = _is_verdict(trial.output)
    return TrialText(
        output=texts(as_lines(trial.output["action"] if is_verdict else trial.output)),
        facts=_named(facts, texts),
        turns=[(texts(role), texts(text)) for role, text in turns(trial)],
        spent=spent,
        findings=_findings(trial.output, texts) if is_verdict else None,
    )


def _first_of(names: tuple[str, ...], item: Mapping[str, Any]) -> str | None:
    fields = {fold(name): name for name, value in item.items() if not blank(value)}
    return next((fields[name] for name in names if name in fields), None)


def _named(values: Mapping[str, str], texts: Texts) -> list[tuple[Text, Text]]:
    return [(texts(str(name)), texts(text)) for name, text in values.items() if text]


def _is_verdict(output: Any) -> bool:
    return isinstance(output, dict) and output.keys() >= {"action", "original", "findings", "tool"}


def _findings(verdict: Json, texts: Texts) -> Findings:
    place = texts(verdict["original"])
    is_whole = texts.shown[place] == verdict["original"]  # or else the spans no longer fit
    spans = []
    for finding in verdict["findings"]:
        start, end = finding["span"] if is_whole else (0, 0)
        spans.append((start, end, finding["kind"], texts(finding["reason"])))
    return Findings(verdict["action"], place, spans)


def fields_of(runs: Sequence[Run]) -> Fields:
    fields: dict[str, dict[str, Any]] = {}
    for run in runs:
        for name, item in run.full_items.items():
            fields[name] = well_formed(item) | fields.get(name, {})
    return fields


def slices_of(fields: Fields, has_canary: bool) -> dict[str, pd.Series]:
    """By field, each item's slice, as `compare(by=...)` names it."""
    items = list(fields.values())
    most = min(MOST_SLICES, max(2, MOST_DISTINCT * len(items)))
    asked = input_field(items[0])
    slices = {}
    for name in dict.fromkeys(name for item in items for name in item):
        if fold(name) in NOT_SHOWN or name == asked or (has_canary and fold(name) not in HARMLESS):
            continue
        values = pd.Series([item.get(name) for item in items], dtype=object)
        if not all(map(pd.api.types.is_scalar, values)):
            continue
        keys = set(slice_keys(values))
        if 1 < len(keys) <= most and max(map(len, keys)) <= LONGEST_VALUE:
            slices[name] = slice_names(values, name)
    return slices


def groupings(runs: Sequence[Run]) -> dict[str, int]:
    """How many slices each field makes, other than the gold and the clusters."""
    records = [
        own for run in runs for own in (run.record, *run.record.get("datasets", {}).values())
    ]
    golds = [own.get("gold") for own in records]
    slices = slices_of(fields_of(runs), any(run.canary for run in runs))
    return {
        name: values.nunique()
        for name, values in slices.items()
        if fold(name) not in (*ANSWERS, *CLUSTERS) and name not in golds
    }
