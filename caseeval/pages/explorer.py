"""The explorer's rows: which trials stand side by side, and how each fared."""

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
from caseeval.pages.texts import SPENT, Fields, fields_of, item_text, slices_of, trial_text
from caseeval.report.explorer import Cell, Column, Item, Reading, Row, Slice, Texts, Trials, size_of
from caseeval.runs.run import Run
from caseeval.scores import Score
from caseeval.values import plain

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
