"""The one way to read a table: CSV, TSV, xlsx, Parquet, JSON or JSON Lines."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from caseeval.errors import InputError
from caseeval.names import blank, fold
from caseeval.readers.files import existing, read_json_rows
from caseeval.readers.frames import PARQUET_SUFFIXES, read_parquet_rows
from caseeval.readers.rows import POINT, Marks, Row, marks_in, unique_ids
from caseeval.readers.spreadsheets import Line, find_header, is_data, read_delimited, read_workbook

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
UNREAD_SUFFIXES = (".xls", ".ods", ".numbers")
# An empty row, or the fence around a table that was pasted from a chat.
NOT_A_ROW = re.compile(r"\s*(```\w*\s*)?")
MARKDOWN_RULE = re.compile(r":?-{3,}:?")
SUMMARIES = (
    *("total", "totals", "grand_total", "subtotal", "sum"),
    *("mean", "average", "avg", "overall"),
)
ROUNDING = 0.01  # of a mean, as a share of it


@dataclass(frozen=True)
class Sheet:
    """The lines below a header, each with at least as many cells as it has."""

    name: str  # of the file
    header: list[str]
    lines: list[Line]
    usual_marks: Marks = field(default_factory=lambda: POINT)  # where a column shows none

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def headers(self) -> dict[str, str]:
        """Each column's key, with its name as the file spells it."""
        return {fold(name): name for name in self.header}

    def rows(self) -> list[Row]:
        places, headers = self._places(), self.headers
        marks = {key: marks_in(own, self.usual_marks) for key, own in self.columns().items()}
        return [
            Row({key: cells[at] for key, at in places}, f"{self.name}, line {line}", headers, marks)
            for line, cells in self.lines
        ]

    def columns(self) -> dict[str, list[str]]:
        return {key: [line.cells[at] for line in self.lines] for key, at in self._places()}

    def _places(self) -> list[tuple[str, int]]:
        return [(fold(name), at) for at, name in enumerate(self.header) if fold(name)]


def read_table(
    path: str | Path, expect: Collection[str] = (), columns: Sequence[str] | None = None
) -> list[Row]:
    """The rows of a file. Spreadsheet cells stay text, and their column names become lower_case.

    Args:
        path: A CSV, TSV, xlsx, Parquet, JSON or JSON Lines file.
        expect: Names of columns, which help to find the separator, the sheet and the header.
        columns: The names of all the columns, for a file with no header.

    >>> rows = read_table("scores.csv", expect=("item", "score"))
    >>> rows[0].number("score")
    0.5
    """
    table = open_table(path, expect, columns)
    return table.rows() if isinstance(table, Sheet) else table


def open_table(
    path: str | Path, expect: Collection[str] = (), columns: Sequence[str] | None = None
) -> Sheet | list[Row]:
    """As `read_table`, but a spreadsheet is not made into rows, which is slow for a large one."""
    path = existing(path)
    suffix = path.suffix.lower()
    if suffix in UNREAD_SUFFIXES:
        raise InputError(f"{path.name}: {suffix} files are not read. Save it as .xlsx or .csv.")
    if columns is not None:
        _check_columns(columns)
    rows: Sheet | list[Row]
    if suffix in JSON_SUFFIXES:
        rows = read_json_rows(path, columns)
    elif suffix in PARQUET_SUFFIXES:
        rows = read_parquet_rows(path, columns)
    elif suffix in WORKBOOK_SUFFIXES:
        rows = _sheet(read_workbook(path, expect), path.name, expect, columns)
    else:
        lines, separator = read_delimited(path, expect, has_header=columns is None)
        rows = _sheet(lines, path.name, expect, columns)
        if separator == ";":  # what spreadsheets write where the comma is the decimal mark
            cells = {cell for line in rows.lines for cell in line.cells}
            rows = replace(rows, usual_marks=marks_in(cells))
    if not rows:
        raise InputError(
            f"{path.name} has no rows of data. It needs a header and at least one row."
        )
    return rows


def _check_columns(columns: Sequence[str]) -> None:
    keys = [] if isinstance(columns, str) else [fold(name) for name in columns]
    if not keys or not all(keys) or len(set(keys)) < len(keys):
        raise InputError(
            f"columns is {columns!r}. Give a list with a different name for each column, "
            'as in columns=["question", "answer"].'
        )


def _sheet(
    lines: list[Line], name: str, expect: Collection[str], columns: Sequence[str] | None
) -> Sheet:
    lines = [line for line in lines if not NOT_A_ROW.fullmatch("".join(line.cells))]
    if not lines:
        return Sheet(name, [], [])
    if columns is not None:
        width = max(len(line.cells) for line in lines)
        if width < len(columns):
            raise InputError(
                f"{name} has {width} columns, but columns= names {len(columns)}. "
                "Give one name to each."
            )
        return _under_names(lines, list(columns), name, source="the names are from columns=")

    start = find_header(lines, expect)
    header, body = lines[start], lines[start + 1 :]
    if body and all(MARKDOWN_RULE.fullmatch(cell) for cell in body[0].filled):
        body = body[1:]
    where = f"{name}, line {header.number}"
    if is_data(header, body, expect):
        raise InputError(
            f'{where}: "{header.filled[0][:60]}" starts a row of data, so the file has no header. '
            "Add a first line that names the columns, or give read_items(path, columns=[...])."
        )
    counts = Counter(fold(cell) for cell in header.filled)
    twice = [key for key, count in counts.items() if key and count > 1]
    if twice:
        raise InputError(
            f'{where}: two columns are called "{twice[0]}". Rename one, or add a header.'
        )
    names = [cell.strip() for cell in header.cells]
    return _under_names(body, names, name, source=f"the header is line {header.number}")


def _under_names(lines: list[Line], names: list[str], name: str, source: str) -> Sheet:
    """`source` says where the names come from, for an error."""
    # An unnamed first column is a row index, as pandas writes it, and may hold anything.
    unnamed = [at for at, cell in enumerate(names) if at and not fold(cell)]
    kept = []
    for line in lines:
        if line.cells == names:  # two exports pasted together
            continue
        if unnamed or len(line.cells) != len(names):
            cells = line.cells + [""] * (len(names) - len(line.cells))
            if any(cells[at].strip() for at in (*unnamed, *range(len(names), len(cells)))):
                raise InputError(
                    f"{name}, line {line.number}: a cell has no column name ({source}). "
                    "Name its column, or put quotation marks around text that holds the separator."
                )
            line = Line(line.number, cells)
        kept.append(line)
    return Sheet(name, names, kept)


def read_items(path: str | Path, columns: Sequence[str] | None = None) -> list[dict[str, Any]]:
    """The rows of a CSV, TSV, xlsx, Parquet, JSON or JSON Lines file, as dicts.

    Spreadsheet cells stay text, and their column names become lower_case. Keys match in any
    letter case.

    Args:
        path: The file.
        columns: The names of the columns, for a file with no header.

    >>> items = read_items("questions.csv")
    >>> quiz = read_items("quiz.csv", columns=["question", "a", "b", "c", "d", "answer"])
    """
    rows = read_table(path, expect=("id", "question", "prompt"), columns=columns)
    check_last_row(rows)
    with_id = [row for row in rows if row.has("id")]
    unique_ids(with_id, (row.text("id") for row in with_id))
    return list(rows)


def names_a_summary(cell: object) -> bool:
    return fold(cell).strip(":") in SUMMARIES


def summary_refusal(where: str, name: object) -> InputError:
    return InputError(
        f'{where}: "{name}" looks like a summary, not an item. Remove the row, or rename it.'
    )


def check_last_row(rows: Sequence[Row]) -> None:
    """Refuse it if it sums up the others. The word alone is not enough: it may be the question."""
    *others, last = rows
    filled = [column for column, cell in last.items() if not blank(cell)]
    if not others or not filled or not names_a_summary(last[filled[0]]):
        return
    figures = filled[1:]
    if any(math.isnan(_number(last, column)) for column in figures):
        return
    empty = [column for column in last if column not in filled]
    has_gap = any(not any(blank(row.get(column)) for row in others) for column in empty)
    if has_gap or any(_sums_up(last, others, column) for column in figures):
        raise summary_refusal(last.where, last[filled[0]])


def _sums_up(last: Row, others: Sequence[Row], column: str) -> bool:
    numbers = [_number(row, column) for row in others if not blank(row.get(column))]
    if not numbers:
        return False
    figure, total = _number(last, column), sum(numbers)
    is_mean = math.isclose(figure, total / len(numbers), rel_tol=ROUNDING)
    return is_mean or math.isclose(figure, total)


def _number(row: Row, column: str) -> float:
    try:
        return row.number(column)
    except InputError:
        return math.nan
