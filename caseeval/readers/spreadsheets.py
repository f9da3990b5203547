"""The cells and the header of a spreadsheet: a delimited file, or an Excel workbook."""

import csv
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from datetime import datetime, time
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from caseeval.errors import InputError
from caseeval.names import TRUTH_VALUES, fold
from caseeval.readers.files import MAX_BYTES, MAX_FIELD, check_unpacked_size, read_text

# Not all of names.ASKED: a row of data such as "problem,question" would be taken for the header.
USUAL_COLUMNS = (
    *("id", "text", "label", "answer", "gold", "category"),
    *("input", "target", "from", "to"),
)
SELDOM_VALUES = ("id", "label", "category", "prompt", "score")
# Above the first column these are names, though further right they are often labels.
USUAL_FIRST_COLUMNS = (
    *("item", "name", "title", "word", "sentence", "message", "comment", "review", "tweet"),
    *("query", "utterance", "instruction", "content", "description"),
)
HEADER_ROWS = 20  # in which the header is looked for
SAMPLE_ROWS = 50
MOST_TITLE_ROWS = 4  # that are as wide as the table
SENTENCE_WORDS = 5
SENTENCE_ENDS = tuple(".!?؟\N{FULLWIDTH QUESTION MARK}\N{IDEOGRAPHIC FULL STOP}")
# Chinese and Japanese put no space between words, which have about two characters.
WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3000-\u9fff\uff01-\uff20]+")
NUMBER = re.compile(r"[-+−]?\d+([.,]\d+)*")

SEPARATORS = ",;\t|"
DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?\n')  # Excel's first line
COMMENTS = re.compile(r"(\n*#.*\n)+\n*")
SAMPLE = 10_000  # characters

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


class Line(NamedTuple):
    """A row of cells, and the number of the line on which it starts."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]


def find_header(lines: list[Line], expect: Collection[str]) -> int:
    """The index of the row that starts the table, below any title.

    A title is narrower than the table, so this is the first full row, unless a row above it has
    more of the known column names or one below it is plainly the header.
    """
    sample = lines[:SAMPLE_ROWS]
    known = {*expect, *USUAL_COLUMNS}
    first_full = _first_full_row(sample)
    names = [
        _known_names(line, sample, known) for line in sample[: first_full + MOST_TITLE_ROWS + 1]
    ]
    best = max(range(first_full + 1), key=lambda index: (len(names[index]), index == first_full))
    for index in range(first_full + 1, len(names)):
        has_more_names = len(names[index]) > len(names[best])
        if has_more_names and _is_header_below_title(sample, index, best, names[index]):
            best = index
    return best


def is_data(first: Line, below: list[Line], expect: Collection[str]) -> bool:
    """Whether the first row is one more of the rows below it, so that the table has no header."""
    below = [line for line in below[:SAMPLE_ROWS] if line.cells != first.cells]
    names = _known_names(first, below, {*expect, *USUAL_COLUMNS})
    first_names = _known_names(first, below, USUAL_FIRST_COLUMNS)
    if not below or len(names) > 1 or fold(first.filled[0]) in names + first_names:
        return False
    columns = [
        (cell.strip(), _column(below, index))
        for index, cell in enumerate(first.cells)
        if cell.strip() and not (NUMBER.fullmatch(cell) and _numbers_are_a_scale(first))
    ]
    if any(_is_sentence(cell) and set(map(_kind, own)) == {"yes or no"} for cell, own in columns):
        return False  # a question of a form
    votes = [_likeness(cell, own) for cell, own in columns]
    if votes[:1] == [-1] and all(map(serial_pattern, columns[0][1])):
        return False  # a word above ids or timestamps
    # A quiz's choices may be words above numbers, so its question is not outvoted.
    if _is_sentence(first.filled[0]) and 1 in votes:
        return True
    return sum(votes) > len(names)


def _likeness(cell: str, column: list[str]) -> int:
    """1 if the cell recurs or is of its column's kind, and -1 if it alone is of no kind."""
    kind, kinds = _kind(cell), list(map(_kind, column))
    if cell in column or (kind and 2 * kinds.count(kind) >= len(kinds) > 0):
        return 1
    return -1 if not kind and kinds and all(kinds) else 0


def _kind(cell: str) -> str | None:
    """None for a word or two, as most names of columns are."""
    if cell.casefold() in TRUTH_VALUES:
        return "yes or no"
    if re.fullmatch("[A-J]", cell):
        return "choice"
    return serial_pattern(cell) or ("sentence" if _is_sentence(cell) else None)


def _first_full_row(lines: list[Line]) -> int:
    widths = [_width(line) for line in lines]
    counts = Counter(widths)
    usual = max(counts, key=lambda width: (counts[width], width))
    return next(index for index, width in enumerate(widths) if width >= usual)


def _width(line: Line) -> int:
    """The number of filled cells, and of pandas' index, which has no name."""
    has_unnamed_index = len(line.cells) > 1 and not line.cells[0] and bool(line.cells[1])
    return len(line.filled) + int(has_unnamed_index)


def _column(lines: list[Line], index: int) -> list[str]:
    cells = (line.cells[index].strip() for line in lines if index < len(line.cells))
    return [cell for cell in cells if cell]


def _known_names(line: Line, sample: list[Line], known: Collection[str]) -> list[str]:
    """The row's known column names. A word that recurs in its column is a label, not a name."""
    others = [other for other in sample if other.cells != line.cells]
    return [
        fold(cell)
        for index, cell in enumerate(line.cells)
        if fold(cell) in known and cell.strip() not in _column(others, index)
    ]


def _is_header_below_title(lines: list[Line], index: int, top: int, names: list[str]) -> bool:
    """Whether the row at `index` is the header, though the row at `top` could be.

    One known name is not enough: "Install help,question" is a message with its label.
    """
    cells, title = lines[index].filled, lines[top].filled
    if all(re.fullmatch(r"[a-z][a-z\d_]*", cell) for cell in title):  # no title is spelled so
        return False
    if _follows_a_gap(lines, index):
        return True
    if len(cells) == 1:
        return index == top + 1 and len(title) == 1 and " " in title[0]
    if any(_is_sentence(cell) or NUMBER.fullmatch(cell) for cell in cells):
        return False
    if len(names) > 1 and fold(cells[0]) in names:
        return True
    are_single_words = not any(" " in cell for cell in cells)
    return are_single_words and any(name in SELDOM_VALUES for name in names)


def _follows_a_gap(lines: list[Line], index: int) -> bool:
    """Whether an empty line sets this row apart from a title, and it is a row of names."""
    if index + 1 == len(lines):
        return False
    above, line, below = lines[index - 1 : index + 2]
    is_multiline = any("\n" in cell for cell in above.cells)
    has_gap = line.number > above.number + 1 and not is_multiline
    are_names = not any(" " in cell or NUMBER.fullmatch(cell) for cell in line.filled)
    return has_gap and are_names and below.number == line.number + 1


def _numbers_are_a_scale(line: Line) -> bool:
    """Years, sizes or temperatures name the columns of a wide table: side by side, and rising."""
    places = [at for at, cell in enumerate(line.cells) if re.fullmatch(r"\d+(\.\d+)?", cell)]
    return len(places) > 1 and all(
        right == left + 1 and float(line.cells[left]) < float(line.cells[right])
        for left, right in pairwise(places)
    )


def _is_sentence(cell: str) -> bool:
    fewest_words = 2 if cell.endswith(SENTENCE_ENDS) else SENTENCE_WORDS
    return len(WORD.findall(cell)) >= fewest_words


def serial_pattern(cell: str) -> str | None:
    """What ids, dates or numbers of one series share: "q#" for q1 and q27. None for other text."""
    pattern, numbers = NUMBER.subn("#", cell.strip())
    has_words = re.search(r"[^\W\d]\s|\s[^\W\d]", cell.strip())
    return pattern if numbers and not has_words else None


class BrokenQuoting(InputError):
    """Quotation marks that do not open and close a cell."""


def read_delimited(
    path: Path, expect: Collection[str], has_header: bool = True
) -> tuple[list[Line], str]:
    """The file's rows and its separator. Only a quoted cell keeps the spaces around it."""
    csv.field_size_limit(MAX_BYTES if "item" in expect else MAX_FIELD)  # an output has no limit
    text = _text(path)
    if has_header:  # without one, a line that starts with # may be the first item
        text = _without_comments(text, expect)
    declared = DECLARED_SEPARATOR.match(text)
    if declared:
        separator = declared[1]
        text = "\n" + text[declared.end() :]
    else:
        usual = "\t" if path.suffix.lower() == ".tsv" else ","
        separator = _separator(text[:SAMPLE], expect) or usual

    lines = io.StringIO(text, newline="").readlines()
    try:
        return list(_quoted_rows(lines, separator, path.name)), separator
    except BrokenQuoting:
        if separator != "\t":
            raise
    # Tab-separated files seldom quote, so their marks are only text.
    cells = ([cell.strip() for cell in line.split("\t")] for line in lines)
    return [Line(number, own) for number, own in enumerate(cells, 1)], separator


def _text(path: Path) -> str:
    """The text, with the file's own line ending as "\\n".

    In a file whose lines already end so, a carriage return inside a quoted cell is data.
    """
    text = read_text(path, newline="")
    first_line = text.partition("\n")[0]
    return re.sub(r"\r\n?", "\n", text) if "\r" in first_line else text


def _without_comments(text: str, expect: Collection[str]) -> str:
    """The text, with each `# comment` above the header as an empty line."""
    comments = COMMENTS.match(text)
    if not comments:
        return text
    *above, last = comments[0].rstrip("\n").split("\n")
    rest = text[comments.end() :]
    if _is_header(last, rest.partition("\n")[0], expect):
        return "\n" * len(above) + text[len("".join(above)) + len(above) :]
    return "\n" * comments[0].count("\n") + rest


def _is_header(line: str, below: str, expect: Collection[str]) -> bool:
    """As "# id,question" and "#,word" could be. In a comment, a space follows a comma."""
    if _names_a_column(line, {*expect, *USUAL_COLUMNS}):
        return True
    for separator in SEPARATORS:
        cells = line.rstrip(separator).split(separator)
        is_prose = any(cell.startswith(" ") for cell in cells[1:]) and cells[0] != "#"
        if len(cells) > 1 and separator in below and not is_prose:
            return True
    return False


def _names_a_column(line: str, known: Collection[str]) -> bool:
    return any(fold(cell) in known for cell in re.split(f'[#"{SEPARATORS}]', line))


def _separator(sample: str, expect: Collection[str]) -> str | None:
    """None for a single column.

    Left to itself, clevercsv cuts prose at its punctuation. So it does not see the commas of
    sentences, and chooses only among the separators that the header could have.
    """
    top = list(filter(str.strip, sample.split("\n")))[:HEADER_ROWS]
    known = {*expect, *USUAL_COLUMNS, *USUAL_FIRST_COLUMNS}
    named = [line for line in top if _names_a_column(line, known)]
    header = "".join(top[:1] + named)
    if not named:  # the first line may be a title
        counts = Counter(sign for line in top for sign in set(line))
        header += "".join(sign for sign, count in counts.items() if 2 * count > len(top))
    possible = [separator for separator in SEPARATORS if separator in header]
    if len(possible) < 2:
        return "".join(possible) or None

    import clevercsv  # half a second

    dialect = clevercsv.Detector().detect(sample.replace(", ", " "), delimiters=possible)
    return dialect.delimiter if dialect else None


def _quoted_rows(lines: list[str], separator: str, name: str) -> Iterator[Line]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    width = 0
    try:
        for cells in reader:
            source = lines[number - 1 : reader.line_num]
            width = max(width, len(cells))
            if len(source) > 1 and _are_separate_rows(source, separator, width):
                raise InputError(
                    f"{name}, line {number}: a quotation mark opens here and closes on line "
                    f"{reader.line_num}, which would make these rows one. If the marks are part "
                    'of the text, put each such cell in quotation marks and double its own ("").'
                )
            yield Line(number, _trimmed_unless_quoted(cells, source))
            number = reader.line_num + 1
    except csv.Error as error:
        kind = InputError if "limit" in str(error) else BrokenQuoting
        raise kind(
            f"{name}, line {number}: {error}. Check the quotation marks and the cell's length."
        ) from None


def _trimmed_unless_quoted(cells: list[str], source: list[str]) -> list[str]:
    trimmed = list(map(str.strip, cells))
    if trimmed == cells:
        return cells
    written = "".join(source)
    return [
        cell if '"' + cell.replace('"', '""') + '"' in written else bare
        for cell, bare in zip(cells, trimmed, strict=True)
    ]


def _are_separate_rows(source: list[str], separator: str, width: int) -> bool:
    """Whether the lines of one record are really rows, joined by two stray quotation marks."""
    rows = [line.split(separator) for line in source if line.strip()]
    if len(rows) < 2 or width < 2:
        return False
    if not all(len(cells) == width and cells[0].strip() for cells in rows):
        return False
    id_pattern = serial_pattern(rows[0][0])
    if id_pattern:
        return all(serial_pattern(cells[0]) == id_pattern for cells in rows)
    if separator == "\t":
        return True
    # Prose has commas too, but with a space after each, and seldom as many on every line.
    is_prose = any(cell[:1].isspace() for cells in rows for cell in cells)
    return not is_prose and max(width, len(rows)) > 2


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
        line = Line(number, [_cell_text(cell) for cell in row[:last]])
        if line.filled:
            lines.append(line)
    return lines


def _cell_text(cell: Any) -> str:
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
