"""The one way to read a table: CSV, TSV, xlsx, JSON or JSON Lines."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Collection
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from caseeval.errors import InputError
from caseeval.readers.files import (
    MAX_BYTES,
    MAX_FIELD,
    element_lines,
    existing,
    read_json,
    read_text,
)
from caseeval.readers.rows import Row, fold

Grid = list[tuple[int, list[str]]]  # line and cells
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
NOT_A_ROW = re.compile(r"\s*(```\w*\s*)?")  # empty, or the fence around a table pasted from a chat
USUAL_COLUMNS = ("id", "text", "label", "answer", "gold", "input", "target", "category")
LIST_KEYS = ("items", "examples", "data", "rows", "records", "cases", "tools", "results")


def read_table(path: str | Path, expect: Collection[str] = ()) -> list[Row]:
    """The rows of a file. Spreadsheet cells stay text. Any name in `expect` marks the header row."""
    path = existing(path)
    suffix = path.suffix.lower()
    if suffix in JSON_SUFFIXES:
        rows = _json_rows(path)
    elif suffix in (".xls", ".ods", ".numbers", ".parquet"):
        raise InputError(f"{path.name}: {suffix} files are not read. Save it as .xlsx or .csv.")
    else:
        rows = _grid_rows(
            (_sheet if suffix in (".xlsx", ".xlsm") else _delimited)(path, expect),
            path.name,
            expect,
        )
    if not rows:
        raise InputError(
            f"{path.name} has no rows of data. It needs a header and at least one row."
        )
    return rows


def _json_rows(path: Path) -> list[Row]:
    values = read_json(path)
    whole = values[0][1]
    if len(values) == 1 and isinstance(whole, list):
        values = list(zip(element_lines(path), whole, strict=True))
    elif len(values) == 1 and isinstance(whole, dict) and path.suffix.lower() == ".json":
        if _by_column(whole):
            raise InputError(
                f'{path.name} is laid out by column. Save a list of rows, as with orient="records".'
            )
        lists = [k for k, value in whole.items() if isinstance(value, list)]
        keys = [k for k in lists if k.lower() in LIST_KEYS] or [
            k for k in lists if _holds_rows(whole[k])
        ]
        key = next(iter(keys), None)
        if key and not any(fold(name) in ("id", "prompt", "question") for name in whole):
            values = list(zip(element_lines(path, key), whole[key], strict=True))
    rows = []
    for line, value in values:
        if not isinstance(value, dict):
            raise InputError(
                f'{path.name}, line {line}: a row must be an object, as in {{"id": "a", "text": "..."}}.'
            )
        row = Row(value, f"{path.name}, line {line}")
        if isinstance(whole, dict) and whole.get("canary"):
            row.setdefault("canary", whole["canary"])
        rows.append(row)
    return rows


def _holds_rows(values: list[Any]) -> bool:
    return bool(values) and all(isinstance(value, dict) and "role" not in value for value in values)


def _by_column(whole: dict[str, Any]) -> bool:
    if not all(isinstance(column, dict | list) for column in whole.values()) or len(whole) < 2:
        return False
    return len(
        {tuple(column) if isinstance(column, dict) else len(column) for column in whole.values()}
    ) == 1 and (
        not any(isinstance(column, list) and _holds_rows(column) for column in whole.values())
    )


def _sheet(path: Path, expect: Collection[str]) -> Grid:
    """The one sheet with data, or else the one with an expected column."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        book = (
            openpyxl.load_workbook(path, read_only=True, data_only=True)
            if size <= MAX_BYTES
            else None
        )
    except (zipfile.BadZipFile, KeyError, OSError):
        raise InputError(
            f"{path.name} is not an Excel workbook. Save it again as .xlsx or .csv."
        ) from None
    if book is None:
        raise InputError(
            f"{path.name} unpacks to over the limit of {MAX_BYTES // 10**6} MB. Split it."
        )
    grids = {
        sheet.title: [
            (line, [_cell(cell) for cell in cells])
            for line, cells in enumerate(sheet.iter_rows(), 1)
        ]
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
    }
    book.close()
    filled = [title for title, grid in grids.items() if sum(any(cells) for _, cells in grid) > 1]
    filled = [
        title for title in filled if _names_any([cells for _, cells in grids[title]], expect)
    ] or filled
    if len(filled) > 1:
        raise InputError(
            f"{path.name} has data in several sheets ({', '.join(filled)}). Save the one you mean alone."
        )
    return grids[filled[0]] if filled else []


def _names_any(rows: list[list[str]], expect: Collection[str]) -> bool:
    return any(fold(cell) in expect for cells in rows[:20] for cell in cells)


def _cell(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        return (value.date() if value.time() == time() else value).isoformat()
    if type(value) is int and re.fullmatch("0+", cell.number_format or ""):  # 7 shown as 007
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value)


def _delimited(path: Path, expect: Collection[str]) -> Grid:
    text = read_text(path)
    csv.field_size_limit(MAX_FIELD)
    declared = re.match(r'"?sep=(.)"?\n', text)
    if declared:
        text = "\n" + text[declared.end() :]

    def fit(separator: str) -> tuple[bool, float, int]:
        """The right separator shows an expected column, and cuts the rows into the same number of cells."""
        try:
            sample = [
                cells
                for cells in islice(csv.reader(io.StringIO(text), delimiter=separator), 200)
                if any(cells)
            ]
        except csv.Error:
            sample = []
        width, count = (Counter(len(cells) for cells in sample).most_common(1) or [(1, 0)])[0]
        headed = any(len(cells) == width for cells in sample[:1]) or count > 1
        return (
            _names_any(sample, expect),
            count / len(sample) if width > 1 and headed else 0,
            separator in "\t;",
        )

    best = max(",;\t|", key=fit)
    separator = (
        declared[1]
        if declared
        else best
        if fit(best)[1]
        else "\t"
        if path.suffix.lower() == ".tsv"
        else ","
    )
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    grid, line = [], 1
    try:
        for cells in reader:
            grid.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        if separator == "\t" and "limit" not in str(
            error
        ):  # such files seldom quote, so these marks are only text
            return [(line, row.split("\t")) for line, row in enumerate(text.split("\n"), 1)]
        raise InputError(
            f"{path.name}, line {line}: {error}. Check the quotation marks and the cell's length."
        ) from None
    return grid


def _header(rows: list[list[str]], expect: Collection[str]) -> int:
    """The first full row, since a title is narrower, unless a row near it has more of the usual column names."""
    filled = [
        sum(map(bool, cells)) + (not cells[0] and bool(cells[1])) for cells in rows
    ]  # pandas' index has no name
    usual = max(Counter(filled).items(), key=lambda pair: pair[::-1])[0]
    first = next(at for at, count in enumerate(filled) if count >= usual)

    def evidence(at: int) -> tuple[int, bool]:
        others = {pair for cells in rows if cells != rows[at] for pair in enumerate(cells)}
        # A cell that recurs in its column is a label, and a row with a sentence in it is data.
        names = sum(
            fold(pair[1]) in (*expect, *USUAL_COLUMNS) and pair not in others
            for pair in enumerate(rows[at])
        )
        is_data = (
            at > first
            and len(rows[first]) > 1
            and any(len(cell.split()) > 3 for cell in rows[at])
            and names < 2
        )
        return 0 if is_data else names, filled[at] >= usual

    return max(range(min(len(rows), first + 4)), key=evidence)


def _grid_rows(grid: Grid, name: str, expect: Collection[str]) -> list[Row]:
    grid = [
        (line, [cell.strip() for cell in cells])
        for line, cells in grid
        if not NOT_A_ROW.fullmatch("".join(cells))
    ]
    if not grid:
        return []
    start = _header([cells for _, cells in grid[:50]], expect)
    header_line, header = grid[start]
    keys = [fold(cell) for cell in header]
    twice = [key for key, count in Counter(keys).items() if key and count > 1]
    if twice:
        raise InputError(
            f'{name}, line {header_line}: two columns are called "{twice[0]}". Rename one, or add a header.'
        )
    headers, rows = dict(zip(keys, header, strict=True)), []
    for line, cells in grid[start + 1 :]:
        if cells == header:  # two exports pasted together
            continue
        # An unnamed first column is a row index, as pandas writes it.
        if any(cell and (at >= len(keys) or at and not keys[at]) for at, cell in enumerate(cells)):
            raise InputError(
                f"{name}, line {line}: a cell has no column name (the header is line {header_line}). "
                "Name its column, or put quotation marks around text that holds the separator."
            )
        cells += [""] * (len(keys) - len(cells))
        fields = {key: cell for key, cell in zip(keys, cells, strict=False) if key}
        rows.append(Row(fields, f"{name}, line {line}", headers))
    return rows
