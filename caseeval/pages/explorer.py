"""The explorer: which trials stand side by side, how each fared, and their texts and slices."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from caseeval.analysis.pairing import ABSENT, SEEN, Condition, Contrast
from caseeval.analysis.prepare import Prepared
from caseeval.errors import STATUSES
from caseeval.models.messages import Json
from caseeval.names import CLUSTERS, GOLDS, LABELS, QUESTIONS, blank, fold, spelled_as
from caseeval.report.explorer import (
    Cell,
    Column,
    Findings,
    Item,
    ItemText,
    Reading,
    Row,
    Slice,
    Text,
    Texts,
    Trials,
    TrialText,
    size_of,
)
from caseeval.runs.run import Run
from caseeval.runs.slices import MOST_SLICES, slice_keys, slice_names
from caseeval.runs.transcript import turns
from caseeval.scores import EXTRACTED, MARKED, Score
from caseeval.trial import Trial
from caseeval.values import as_lines, plain, well_formed

LEFT_OUT = "left-out"
UNPAIRED = "unpaired"
NO_METRIC = Score("no score", lower_is_better=None, low=0, high=1)  # of a run that has none
CANARY = "The data carries a canary, so its texts and all replies are left out."
TOO_LARGE = (
    "To keep this page small, the text of {:,} of the {:,} trials is left out, most from the "
    "commonest outcomes. Their rows are here, and the counts and statistics use them all, but "
    "search and the orders by length and cost see only the rest. "
    "run.where(...).explore() shows a smaller part in full."
)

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


@dataclass(frozen=True, eq=False)
class Side:
    """A condition as the explorer shows it."""

    condition: Condition
    name: str
    trials: pd.DataFrame  # the columns of `_scores`, and outcome
    is_baseline: bool = False
    is_by_item: bool = False  # its outcomes are of each item's mean, so its repeats share a row


Panel = list[Side]  # a baseline and all that is compared with it, or one side alone


def panels(prepared: Prepared, contrasts: Sequence[Contrast]) -> list[Panel]:
    by_baseline: dict[tuple[Condition, bool], Panel] = {}
    for contrast in contrasts:
        base, side = contrast.base, _paired(prepared, contrast)
        if (base, side.is_by_item) not in by_baseline:
            trials = _scores(prepared, base).assign(outcome=None)
            name = base.name_beside(contrast.other)
            first = Side(base, name, trials, is_baseline=True, is_by_item=side.is_by_item)
            by_baseline[base, side.is_by_item] = [first]
        by_baseline[base, side.is_by_item].append(side)
    compared = {condition for contrast in contrasts for condition in contrast}
    alone = [[_alone(prepared, own)] for own in prepared.conditions if own not in compared]
    return [*by_baseline.values(), *alone]


def ends(metric: Score) -> tuple[float, float]:
    """The best score and the worst. With no known direction, no score is either."""
    if metric.lower_is_better is None:
        return math.inf, -math.inf
    low, high = metric.bounds
    return (low, high) if metric.lower_is_better else (high, low)


def outcome_words(metric: Score) -> dict[str, str]:
    """Every outcome, by its key in the address. `gained` is for the better, or else a rise."""
    gained, lost = "gained", "lost"
    if metric.lower_is_better:
        gained, lost = "fell (better)", "rose (worse)"
    elif metric.lower_is_better is None and metric is not NO_METRIC:
        gained, lost = "rose", "fell"
    has_full_marks = metric.is_rate and metric.lower_is_better is not None
    return {
        "gained": gained,
        "lost": lost,
        "both-wrong": "both wrong",
        "both-right": "both right",
        "tied": "tied",
        "wrong": "wrong",
        "right": "right",
        "scored": "partly right" if has_full_marks else "scored",
        LEFT_OUT: "left out",
        UNPAIRED: "unpaired",
    }


def _paired(prepared: Prepared, contrast: Contrast) -> Side:
    metric, pairs = prepared.score, prepared.pairs(contrast)
    complete = pairs.complete
    before, after = map(complete.units, complete.scores(SEEN))
    best, worst = ends(metric)
    gain = before - after if metric.lower_is_better else after - before
    cases = {
        "gained": gain > 0,
        "lost": gain < 0,
        "both-wrong": after == worst,
        "both-right": after == best,
    }
    base, other = contrast
    trials = _scores(prepared, other)
    # An outcome is that of a trial, or of all an item's trials.
    keys = trials["at"] if pairs.is_by_item else trials.index.to_series()
    outcomes = dict.fromkeys(pairs.item if pairs.is_by_item else pairs.b, LEFT_OUT)
    decided = complete.unit_items if pairs.is_by_item else complete.b
    outcomes |= zip(decided, _first_true(cases, "tied"), strict=True)
    trials = trials.assign(outcome=[outcomes.get(key, UNPAIRED) for key in keys])
    return Side(other, other.name_beside(base), trials, is_by_item=pairs.is_by_item)


def _alone(prepared: Prepared, condition: Condition) -> Side:
    trials, metric = _scores(prepared, condition), prepared.score
    score, (best, worst) = trials["score"], ends(metric)
    cases = {LEFT_OUT: score.isna(), "wrong": score == worst, "right": score == best}
    return Side(condition, condition.arm, trials.assign(outcome=_first_true(cases, "scored")))


def _scores(prepared: Prepared, condition: Condition) -> pd.DataFrame:
    """`turn` numbers an item's repeats as they are paired."""
    trials = prepared.trials.frame[prepared.trials.rows(condition)]
    trials = trials[["item", "at", "repeat", "status", "score", "place"]]
    return trials.assign(turn=trials.groupby("at").cumcount())


def _first_true(cases: Mapping[str, Any], otherwise: str) -> list[str]:
    return np.select(list(cases.values()), list(cases), otherwise).tolist()


def explored(panels: Sequence[Panel], metric: Score, reading: Reading, budget: int) -> Trials:
    """`budget` is about the most bytes of text."""
    sides = [side for panel in panels for side in panel]
    runs = list(dict.fromkeys(side.condition.run for side in sides))
    has_canary = any(run.canary for run in runs)
    fields = fields_of(runs)
    slices = slices_of(fields, has_canary)
    texts = Texts()
    redact = texts.redact
    codes = [values.cat.codes.tolist() for values in slices.values()]
    items = [Item(redact(name), [own[at] for own in codes]) for at, name in enumerate(fields)]
    outcomes = _outcomes(sides, metric)
    placed = _rows(panels, list(fields), list(outcomes))

    notes = list(_notes(panels))
    if has_canary:
        notes.append(CANARY)
    elif left_out := add_text(placed, items, fields, metric, reading, texts, budget):
        notes.append(TOO_LARGE.format(left_out, sum(len(side.trials) for side in sides)))
    best, worst = plain(ends(metric))
    scores = [side.trials["score"].dropna() for side in sides]
    return Trials(
        metric=redact(metric.name),
        best=best,
        worst=worst,
        is_yes_or_no=metric.is_rate and all(own.isin([0, 1]).all() for own in scores),
        lower_is_better=bool(metric.lower_is_better),
        statuses=list(STATUSES),
        outcomes=list(outcomes.items()),
        columns=[
            Column(redact(side.name), redact(side.condition.model), side.is_baseline)
            for side in sides
        ],
        slices=[
            Slice(redact(name), [redact(str(value)) for value in values.cat.categories])
            for name, values in slices.items()
        ],
        items=items,
        rows=[own.row for own in placed],
        texts=texts.shown,
        notes=notes,
    )


def _outcomes(sides: Sequence[Side], metric: Score) -> dict[str, str]:
    """Those that occur. That nothing was gained or lost is worth showing too."""
    occurring = {outcome for side in sides for outcome in side.trials["outcome"].unique()}
    if any(side.is_baseline and side.trials["score"].notna().any() for side in sides):
        occurring |= {"gained", "lost"}
    return {key: words for key, words in outcome_words(metric).items() if key in occurring}


class Placed(NamedTuple):
    """A row, with the run and the place there of each cell's trial."""

    row: Row
    sources: list[tuple[Run, int]]


def _rows(panels: Sequence[Panel], ids: list[str], outcomes: list[str]) -> list[Placed]:
    """One for each item, panel and pair of repeats, in that order."""
    item_places = {name: place for place, name in enumerate(ids)}
    outcome_places = {key: place for place, key in enumerate(outcomes)}
    sides = [(number, side) for number, panel in enumerate(panels) for side in panel]
    rows: dict[tuple[int, int, int], Placed] = {}
    for column, (panel, side) in enumerate(sides):
        for trial in side.trials.itertuples():
            key = (item_places[trial.item], panel, 0 if side.is_by_item else trial.turn)
            if key not in rows:
                rows[key] = Placed(Row(item_places[trial.item], []), [])
            status, outcome = STATUSES.index(trial.status), outcome_places.get(trial.outcome)
            cell = Cell(column, trial.repeat, status, short_number(trial.score), outcome)
            rows[key].row.cells.append(cell)
            rows[key].sources.append((side.condition.run, trial.place))
    return [rows[key] for key in sorted(rows)]


def _notes(panels: Sequence[Panel]) -> Iterator[str]:
    sides = [side for panel in panels for side in panel]
    if any(side.is_by_item for side in sides):
        yield "Where two arms have unequal repeats, an outcome is that of the item's two means."
    elif any(side.trials["turn"].any() for side in sides):
        yield f"Each {sides[0].condition.over or 'repeat'} has a row of its own."
    if any(len(panel) > 2 for panel in panels):
        yield "A row counts under the outcome of each of its arms. Choose one to count only that."


def add_text(
    placed: Sequence[Placed],
    items: list[Item],
    fields: Fields,
    metric: Score,
    reading: Reading,
    texts: Texts,
    budget: int,
) -> int:
    """Fill in whole rows until the budget is used. Returns how many trials are left without."""
    runs = {run for own in placed for run, _ in own.sources}
    spent = {run: _spent(run) for run in runs if _has_text(run, metric)}
    item_fields = list(fields.values())
    size = left_out = 0
    for row, sources in _fairly(placed):
        if size + texts.size >= budget:
            left_out += len(sources)
            continue
        item = items[row.item]
        if item.text is None:
            shown = item_text(item_fields[row.item], sources[0][0], reading, texts)
            items[row.item] = item._replace(text=shown)
            size += size_of(items[row.item].text)
        for at, (run, place) in enumerate(sources):
            if run in spent and place != ABSENT:
                amounts = list(map(short_number, spent[run][place]))
                text = trial_text(run.trials[place], metric.name, amounts, texts)
                row.cells[at] = row.cells[at]._replace(text=text)
                size += size_of(text)
    return left_out


def short_number(value: float) -> float | None:
    """As short as JSON can write it."""
    if not math.isfinite(value):
        return None
    return int(value) if value == int(value) else float(f"{value:.10g}")


def _fairly(placed: Sequence[Placed]) -> list[Placed]:
    """The outcomes take turns, so that the rare ones are kept whole."""
    seen: Counter[frozenset[int | None]] = Counter()

    def turn(own: Placed) -> int:
        kind = frozenset(cell.outcome for cell in own.row.cells)
        seen[kind] += 1
        return seen[kind]

    return sorted(placed, key=turn)


def _has_text(run: Run, metric: Score) -> bool:
    """A table may hold nothing but the one score, under one name or two."""
    frame = run.frame
    others = [name for name in run.scores if not frame[name].equals(frame.get(metric.name))]
    return bool(frame.filter(["output", "error", *SPENT, *others]).notna().to_numpy().any())


def _spent(run: Run) -> list[list[float]]:
    return run.frame.reindex(columns=list(SPENT)).to_numpy(float, na_value=math.nan).tolist()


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
