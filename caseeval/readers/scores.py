"""A plain table of results: long, with a row for each trial, or wide, with a column per model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, islice
from typing import Any

import numpy as np
import pandas as pd

from caseeval.errors import STATUSES, InputError
from caseeval.names import CLUSTERS, PREDICTIONS, SEED, blank, fold, name_key
from caseeval.readers import score_columns
from caseeval.readers.cells import Cells
from caseeval.readers.reported import UNKNOWN_MODEL
from caseeval.readers.rows import Row
from caseeval.readers.score_columns import Candidates, varies_within
from caseeval.readers.tables import names_a_summary, summary_refusal
from caseeval.scores import EXTRACTED, READING

PLACE = ["item", "arm", "model", "repeat"]
MOST_TRIED = 60  # sets of columns, in the search for what tells two rows apart


@dataclass(frozen=True)
class Spellings:
    """The names of arms and models, each as it was first spelled."""

    first: dict[tuple[str, str], str] = field(default_factory=dict)
    over: str = SEED  # the column whose levels are a sample

    def of(self, column: str, name: str) -> str:
        return self.first.setdefault((column, name_key(name)), " ".join(name.split()))


@dataclass(frozen=True)
class ScoreTable:
    """The three frames have the same rows: one for each trial."""

    trials: pd.DataFrame  # its place, status, output and error
    scores: pd.DataFrame
    others: pd.DataFrame  # what it cost, other numbers, and what differs between an item's trials
    items: dict[str, dict[str, Any]]
    has_ids: bool = True
    described: list[str] = field(default_factory=list)  # a wide table's columns taken as no model


def read(
    cells: Cells,
    label: str,
    spellings: Spellings,
    measures: Sequence[str],
    models: Sequence[str] | None = None,
) -> ScoreTable:
    """The table's trials. Tables that are read with the same `spellings` share their names.

    Args:
        cells: The table.
        label: The arm, where the table names none.
        spellings: The names seen so far.
        measures: The columns that say what a trial cost, in the order of `run.tidy`.
        models: The columns of a wide table that are models, if the user has said.
    """
    named = [] if models is None else score_columns.named_models(cells, models)
    ids = score_columns.id_column(cells, named)
    candidates = Candidates(cells, ids, labels=(SEED, fold(spellings.over)))
    rows = _trial_rows(cells, ids, label, spellings)
    rows = _told_apart(cells, rows, ids, spellings.over)
    if score_columns.is_wide(cells):
        chosen = named or score_columns.model_columns(candidates, measures)
        items, others = _descriptions(candidates, rows["item"], besides=[ids, *chosen])
        others = others.rename(columns=lambda name: f"item_{name}" if name in measures else name)
        table = _stacked(rows, _by_model(candidates, chosen, spellings), others, items)
        placed = {ids, *chosen, *score_columns.KNOWN, *candidates.labels}
        described = [
            cells.headers[name]
            for name in cells.frame
            if name not in placed and not fold(name).startswith(score_columns.OF_THE_ITEM)
        ]
        return replace(table, has_ids=bool(ids), described=[] if named else described)

    columns = _own_scores(cells, measures) or _long_scores(candidates, rows, measures)
    scores = {name: cells.numbers(column) for name, column in columns.items()}
    is_ok = rows["status"] == "ok"
    for name, numbers in scores.items():
        if numbers.refusal:  # the cell of a trial that failed may hold anything
            scores[name] = cells.only(is_ok).numbers(columns[name])
    values = pd.DataFrame({name: own.required() for name, own in scores.items()}, rows.index)
    unused = [
        name for name in (*score_columns.NAMED_SCORES, *measures) if not cells.is_filled(name)
    ]
    besides = [ids, *columns.values(), *unused]
    items, others = _descriptions(candidates, rows["item"], besides)
    return ScoreTable(rows, values.where(is_ok, axis=0), others, items)


def _trial_rows(cells: Cells, ids: str | None, label: str, spellings: Spellings) -> pd.DataFrame:
    def names(column: str, default: str) -> pd.Series | str:
        """A blank among names is refused, as it would be one more of them."""
        if not cells.is_filled(column):
            return default
        spelled = cells.names(column)
        return spelled.map({name: spellings.of(column, name) for name in spelled.unique()})

    has_errors = cells.is_filled("error") and not cells.numbers("error").is_figure
    errors = cells.texts("error") if has_errors else None
    columns = {
        "item": _item_ids(cells, ids) if ids else [str(at + 1) for at in cells.frame.index],
        "arm": names("arm", default=label),
        "model": names("model", default=UNKNOWN_MODEL),
        "repeat": cells.read("repeat", _repeat) if cells.has("repeat") else 0,
        "status": cells.read("status", _status) if cells.has("status") else "ok",
        "output": cells.values("output") if cells.has("output") else None,
        "error": None if errors is None else errors.where(errors != "", None),
    }
    return pd.DataFrame(columns).astype(dict.fromkeys(["item", "arm", "model", "status"], str))


def _item_ids(cells: Cells, column: str) -> pd.Series:
    ids = cells.names(column)
    distinct = ids.drop_duplicates()
    for at, item in distinct[~distinct.astype(str).str.contains("[0-9]")].items():
        if names_a_summary(item):
            raise summary_refusal(cells.where(at), item)
    return ids


def _repeat(row: Row) -> int:
    if blank(row["repeat"]):
        return 0
    repeat = row.number("repeat")
    if not repeat.is_integer():
        raise InputError(f'{row.where}: repeat "{row["repeat"]}" must be a whole number.')
    return int(repeat)


def _status(row: Row) -> str:
    return "ok" if blank(row["status"]) else row.one_of("status", STATUSES)


def _told_apart(cells: Cells, rows: pd.DataFrame, ids: str | None, over: str) -> pd.DataFrame:
    """An id may come again in another data set, and an item under another seed."""
    if cells.has("dataset") and varies_within(cells.texts("dataset").map(name_key), rows["item"]):
        rows = rows.assign(item=cells.names("dataset").map(name_key) + "/" + rows["item"])
    labels = [name for name in dict.fromkeys([SEED, fold(over)]) if cells.has(name)]
    if not labels or not rows.duplicated(PLACE).any():
        _check_once_each(cells, rows, ids)
        return rows
    keys = [*(cells.texts(name).map(name_key) for name in labels), rows["repeat"]]
    numbered = rows.assign(repeat=rows.groupby(keys).ngroup())
    _check_once_each(cells, numbered, ids)
    return rows.assign(repeat=numbered.sort_values("repeat").groupby(PLACE[:3]).cumcount())


def _check_once_each(cells: Cells, rows: pd.DataFrame, ids: str | None) -> None:
    is_again = rows.duplicated(PLACE)
    if not is_again.any():
        return
    at = int(is_again.argmax())
    message = (
        f'{cells.where(at)}: item "{rows["item"][at]}" is there twice. '
        'Remove one, or add a "repeat" column.'
    )
    columns = _telling_apart(cells, rows[PLACE], besides=[*score_columns.KNOWN, ids])
    if len(columns) == 1:
        message += (
            f' "{columns[0]}" tells the rows apart: call it "arm", "model", "seed", "dataset" '
            'or "repeat" if it is one, or else make it part of the id.'
        )
    elif columns:
        message += (
            f" Together {' and '.join(columns)} tell the rows apart: if they are factors, keep "
            'them, and add a column "arm" that joins them.'
        )
    raise InputError(message)


def _telling_apart(cells: Cells, places: pd.DataFrame, besides: list[str | None]) -> list[str]:
    """The fewest columns of labels with which no row is there twice, if a few are enough."""
    texts = {name: cells.texts(name) for name in cells.frame if name not in besides}
    labels = [name for name, own in texts.items() if 1 < own.nunique() <= len(own) / 2]
    choices = (names for count in (1, 2, 3) for names in combinations(labels, count))
    for names in islice(choices, MOST_TRIED):
        if not pd.concat([places, *map(texts.get, names)], axis=1).duplicated().any():
            return list(names)
    return []


def _own_scores(cells: Cells, measures: Sequence[str]) -> dict[str, str]:
    """A saved `run.tidy` has its scores between the output and what the trial cost."""
    columns = list(cells.frame)
    if not all(map(cells.has, [*PLACE, "output", *measures[:2]])):
        return {}
    between = columns[columns.index("output") + 1 : columns.index(measures[0])]
    numbers = {name: cells.numbers(name) for name in between}
    texts = [name for name, own in numbers.items() if own.refusal or own.has_verdicts]
    texts += READING if EXTRACTED in between else ()
    # A grader may also give text. But with text in `correct`, no other score may take its place.
    return {
        name: name for name in between if name not in texts or name in score_columns.NAMED_SCORES
    }


def _long_scores(
    candidates: Candidates, rows: pd.DataFrame, measures: Sequence[str]
) -> dict[str, str]:
    """The column of each score."""
    cells = candidates.cells
    costs = [name for name in measures if name != "error"]
    others = score_columns.score_columns(candidates, rows, costs)
    scores = score_columns.named_scores(cells) | {name: name for name in others}
    can_be_measured = any(map(cells.has, [*costs, "output", *PREDICTIONS]))
    if not scores and not can_be_measured:
        raise score_columns.lacking(cells, score_columns.SOME_SCORES)
    return scores


def _descriptions(
    candidates: Candidates, ids: pd.Series, besides: Collection[str | None]
) -> tuple[dict[str, dict[str, Any]], pd.DataFrame]:
    """The remaining columns: the items' fields, and what each trial needs its own copy of."""
    cells = candidates.cells
    items: dict[str, dict[str, Any]] = {item: {} for item in ids.unique().tolist()}
    own = {}
    remaining = cells.frame.columns.difference([*score_columns.TRIAL_COLUMNS, *besides], sort=False)
    for name in remaining:
        numbers = candidates.numbers.get(name)
        is_numeric = numbers is not None and numbers.is_figure
        if name == "error" and not is_numeric:
            continue
        texts = cells.texts(name)
        is_filled = texts != ""
        if name == "cluster":
            _check_one_cluster(cells, texts[is_filled], ids)
        is_shared = name == "cluster" or not varies_within(texts[is_filled], ids[is_filled])
        if is_shared:
            for item, value in _first_filled(cells.values(name), is_filled, ids).items():
                items[item][name] = value
        if numbers and is_numeric and not _are_codes(texts):
            own[name] = _whole_if_possible(numbers.values)
        elif not is_shared or (name not in CLUSTERS and varies_within(texts, ids)):
            own[name] = cells.values(name).where(is_filled, None).infer_objects()
    return items, pd.DataFrame(own, ids.index)


def _first_filled(values: pd.Series, is_filled: pd.Series, ids: pd.Series) -> dict[str, Any]:
    """Each item's value. Of its rows, the first with a value decides."""
    filled_first = is_filled.sort_values(ascending=False, kind="stable").index
    firsts = ids[filled_first].drop_duplicates()
    return dict(zip(firsts.tolist(), values[firsts.index].tolist(), strict=True))


def _check_one_cluster(cells: Cells, clusters: pd.Series, ids: pd.Series) -> None:
    first = clusters.groupby(ids[clusters.index], sort=False).transform("first")
    for at in clusters.index[clusters != first]:
        if name_key(clusters[at]) != name_key(first[at]):
            raise InputError(
                f'{cells.where(at)}: this item is in cluster "{clusters[at]}" here, and in '
                f'"{first[at]}" above. Give each item one cluster, and different items different '
                "ids."
            )


def _are_codes(texts: pd.Series) -> bool:
    """As 007 is: it would not survive as a number."""
    return bool(texts.drop_duplicates().str.fullmatch(r"0\d+").any())


def _whole_if_possible(numbers: pd.Series) -> pd.Series:
    is_whole = numbers.dtype == float and (numbers % 1 == 0).all() and numbers.abs().max() < 2**53
    return numbers.astype(int) if is_whole else numbers


def _by_model(
    candidates: Candidates, columns: list[str], spellings: Spellings
) -> dict[str, pd.Series]:
    cells = candidates.cells
    scores: dict[str, pd.Series] = {}
    for name in columns:
        model = spellings.of("model", cells.headers[name])
        if model in scores:
            raise InputError(f'{cells.name}: two columns are called "{model}". Rename one.')
        scores[model] = (candidates.numbers.get(name) or cells.numbers(name)).required()
    return scores


def _stacked(
    rows: pd.DataFrame,
    scores: dict[str, pd.Series],
    others: pd.DataFrame,
    items: dict[str, dict[str, Any]],
) -> ScoreTable:
    """A wide table as a long one."""
    row_of_trial = np.tile(rows.index, len(scores))
    trials = rows.take(row_of_trial).reset_index(drop=True)
    trials["model"] = pd.Index(list(scores)).repeat(len(rows))
    values = pd.concat([own.astype(float) for own in scores.values()], ignore_index=True)
    values = values.where(trials["status"] == "ok")
    both_names = pd.DataFrame(dict.fromkeys(score_columns.NAMED_SCORES, values))
    others = others.take(row_of_trial).reset_index(drop=True)
    is_run = pd.Series(True, trials.index)
    if SEED in others and rows["item"].duplicated().any():  # Each model may have seeds of its own.
        by_seed = values.notna().groupby([trials["model"], others[SEED]], dropna=False)
        by_model = values.notna().groupby(trials["model"])
        is_run = by_seed.transform("any") | ~by_model.transform("any")
    parts = (own[is_run].reset_index(drop=True) for own in (trials, both_names, others))
    return ScoreTable(*parts, items)  # type: ignore[call-arg]
