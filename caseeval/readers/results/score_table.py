"""A plain table of results, with a row for each trial."""

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from caseeval.errors import InputError
from caseeval.readers.results.outcomes import UNKNOWN_MODEL, Outcome, Results, Score
from caseeval.readers.rows import Row, blank, fold
from caseeval.readers.table import read_table
from caseeval.status import STATUSES, Status

TRIAL_COLUMNS = ("arm", "model", "repeat", "status", "score", "correct", "output")
# How R, pandas, Excel and SQL write a missing value.
NO_SCORE = ("na", "n/a", "#n/a", "<na>", "nan", "null", "none")
SUMMARIES = (
    *("total", "totals", "grand_total", "subtotal", "sum"),
    *("mean", "average", "avg", "overall"),
)


@dataclass(frozen=True)
class Spellings:
    """The names of arms and models, each as it was first spelled."""

    first: dict[tuple[str, str], str] = field(default_factory=dict)

    def of(self, column: str, name: str) -> str:
        """One spelling for names that differ only in case, spacing, Unicode form or a full stop."""
        tidied = " ".join(name.split())
        key = unicodedata.normalize("NFKC", tidied).casefold().removesuffix(".")
        return self.first.setdefault((column, key), tidied)


def read(path: Path, spellings: Spellings) -> Results:
    """The table's trials. Tables that are read with the same `spellings` share their names."""
    rows = read_table(path, expect=("item", "score"))
    ids = [_item_id(row) for row in rows]
    arms = _names(rows, "arm", spellings, default=path.stem)
    models = _names(rows, "model", spellings, default=UNKNOWN_MODEL)
    score_columns = _score_columns(rows)

    items: dict[str, dict[str, Any]] = {}
    outcomes: dict[tuple[str, str, str, int], Outcome] = {}
    for row, item, arm, model in zip(rows, ids, arms, models, strict=True):
        repeat, status = _repeat(row), _status(row)
        if (item, arm, model, repeat) in outcomes:
            raise InputError(
                f'{row.where}: item "{item}" is there twice. Remove one, or add a "repeat" column.'
            )
        scores = {
            name: _score(row, column) if status == "ok" else None
            for name, column in score_columns.items()
        }
        outcome = Outcome(item, arm, model, repeat, status, row.get("output"), scores)
        outcomes[item, arm, model, repeat] = outcome
        _add_fields(items.setdefault(item, {}), row)
    return Results(path.stem, path, "a table", items, list(outcomes.values()))


def _names(rows: list[Row], column: str, spellings: Spellings, default: str) -> list[str]:
    """Each row's arm or model. A blank among names is refused, as it would be one more of them."""
    if all(blank(row.get(column)) for row in rows):
        return [default] * len(rows)
    return [spellings.of(column, row.text(column)) for row in rows]


def _score_columns(rows: list[Row]) -> dict[str, str]:
    """The column for each of the two scores. Where only one is filled in, it goes by both names."""
    present = [name for name in ("correct", "score") if any(row.has(name) for row in rows)]
    if not present:
        raise InputError(
            f'{rows[0].where}: a table of results needs a column "score" or "correct". '
            f"This one has: {', '.join(rows[0])}."
        )
    filled = [name for name in present if not all(blank(row.get(name)) for row in rows)]
    columns = filled or present
    return {"correct": columns[0], "score": columns[-1]}


def _item_id(row: Row) -> str:
    item = row.text("item", "id")
    if fold(item).strip(":") in SUMMARIES:
        raise InputError(
            f'{row.where}: "{item}" looks like a summary, not an item. '
            "Remove the row, or rename it."
        )
    return item


def _repeat(row: Row) -> int:
    if blank(row.get("repeat")):
        return 0
    repeat = row.number("repeat")
    if not repeat.is_integer():
        raise InputError(f'{row.where}: repeat "{row["repeat"]}" must be a whole number.')
    return int(repeat)


def _status(row: Row) -> Status:
    if blank(row.get("status")):
        return "ok"
    return cast(Status, row.one_of("status", STATUSES))


def _score(row: Row, column: str) -> Score:
    value = row.get(column)
    if blank(value) or str(value).strip().lower() in NO_SCORE:
        return None
    return row.number(column)


def _add_fields(item: dict[str, Any], row: Row) -> None:
    """Give the item the row's other columns. Of an item's rows, the first with a value decides."""
    id_column = "item" if row.has("item") else "id"
    for name, value in row.items():
        key = fold(name)
        if key == id_column or key in TRIAL_COLUMNS:
            continue
        earlier = item.get(name)
        if blank(earlier):
            item[name] = value
        elif key == "cluster" and not blank(value) and fold(value) != fold(earlier):
            raise InputError(
                f'{row.where}: this item is in cluster "{value}" here, and in "{earlier}" above. '
                "Give each item one cluster, and different items different ids."
            )
