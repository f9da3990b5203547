"""The cells of an Excel workbook."""

import re
import zipfile
import zlib
from collections.abc import Collection
from contextlib import closing
from datetime import datetime, time
from pathlib import Path
from typing import Any

from caseeval.errors import InputError
from caseeval.names import fold
from caseeval.readers.delimited import HEADER_ROWS, Line
from caseeval.readers.files import check_unpacked_size

INDENTED = re.compile(r"(\t| {4})\s*\S| +\S.*\n\s*\S")
MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # in a number format
# openpyxl has no error of its own for a damaged part. XML parsers raise a kind of SyntaxError.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    SyntaxError,
    LookupError,
    TypeError,
    ValueError,
)


def read_workbook(path: Path, expect: Collection[str]) -> list[Line]:
    """The rows of the one visible sheet with data, or else of the one with an expected column."""
    try:
        sheets = _visible_sheets(path)
    except InputError:
        raise
    except DAMAGE:
        raise InputError(
            f"{path.name} is not an Excel workbook, or is damaged. Save it again as .xlsx or .csv."
        ) from None
    with_data = [title for title, lines in sheets.items() if len(lines) > 1]
    with_expected_column = [
        title
        for title in with_data
        if any(fold(cell) in expect for line in sheets[title][:HEADER_ROWS] for cell in line.cells)
    ]
    titles = with_expected_column or with_data
    if len(titles) > 1:
        raise InputError(
            f"{path.name} has data in several sheets ({', '.join(titles)}). "
            "Save the one you mean alone."
        )
    return sheets[titles[0]] if titles else []


def _visible_sheets(path: Path) -> dict[str, list[Line]]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        check_unpacked_size(path, (entry.file_size for entry in archive.infolist()))
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        return {sheet.title: _unmerged(_lines(sheet), sheet) for sheet in visible}


def _unmerged(lines: list[Line], sheet: Any) -> list[Line]:
    """Below the header, a cell that spans several rows holds for each. pandas writes those."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:  # A sheet that is only read does not list them.
        spans = MERGED.findall(source.read())
    by_number = {line.number: line.cells for line in lines}
    header = next((line.number for line in lines if len(line.filled) > 1), 0)
    for column, top, _, bottom in (range_boundaries(span.decode()) for span in spans):
        value = by_number.get(top, [])[column - 1 : column]
        below = range(top + 1, bottom + 1) if value and top > header else ()
        for cells in filter(None, map(by_number.get, below)):
            cells += [""] * (column - len(cells))
            cells[column - 1 : column] = value
    return lines


def _lines(sheet: Any) -> list[Line]:
    # The size that a sheet declares may be stale, or may reach to a cell that is only formatted.
    sheet.reset_dimensions()
    lines = []
    for number, row in enumerate(sheet.iter_rows(), 1):
        if not row:
            continue
        last = max((cell.column for cell in row if cell.value is not None), default=0)
        line = Line(number, [_text(cell) for cell in row[:last]])
        if line.filled:
            lines.append(line)
    return lines


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime):
        is_a_day = value.time() == time()
        return value.date().isoformat() if is_a_day else value.isoformat()
    if type(value) is int and re.fullmatch("0+", cell.number_format or ""):  # 7 shown as 007
        return str(value).zfill(len(cell.number_format))
    if type(value) in (int, float) and "%" in LITERAL.sub("", cell.number_format or ""):
        return f"{value * 100:.15g}%"  # as it is shown, but not rounded
    # A sheet has no quotation marks to tell a stray space from code's indentation.
    text = str(value)
    return text if INDENTED.match(text) else text.strip()
