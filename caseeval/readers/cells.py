"""The columns of a table of results, from a file or a DataFrame, read a column at a time."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_bool_dtype, is_integer_dtype, is_numeric_dtype

from caseeval.errors import InputError
from caseeval.names import NO_VALUE, TRUTH_VALUES, fold, spelled_as
from caseeval.readers.rows import POINT, Marks, Row, marks_in, read_number
from caseeval.readers.tables import Sheet, open_table
from caseeval.values import well_formed

VERDICTS = ("pass", "passed", "fail", "failed")
MARKED_OUTPUT = re.compile(r"\[(PASS|FAIL)\]")  # how promptfoo's cells start
# What a script leaves in place of a score. A dash or a question mark is one, and Excel's #DIV/0!.
FAILURE = re.compile(
    r"error|\berr\b|exception|time.?d?.?out|crash|failure|invalid|truncated|skipped|refus|"
    r"rate.?limit|pending|missing|\boom\b|^[-—?]+$|^#.+[!?]$",
    re.IGNORECASE,
)
BLANK_THEM = "Correct it, or blank such cells to count them as missing."


@dataclass(frozen=True)
class Numbers:
    """A column read as numbers. True and false alone give a boolean column."""

    values: pd.Series
    texts: Collection[str] = ()  # each distinct cell, if the column was not numbers already
    unread: Collection[str] = ()  # the cells that are neither a number nor missing
    refusal: InputError | None = None  # of the first of those

    @property
    def is_numeric(self) -> bool:
        return not self.refusal and bool(self.values.notna().any())

    @property
    def has_failures(self) -> bool:
        """Whether it has text, all of which says that a trial failed."""
        return bool(self.unread) and all(map(FAILURE.search, self.unread))

    @property
    def is_spoiled(self) -> bool:
        """Whether it was meant to be numbers, but has text among them."""
        read = self.values.count()
        return 0 < len(self.unread) <= read or (read > 0 and self.has_failures)

    @property
    def has_verdicts(self) -> bool:
        """Whether it says pass or fail, as a slice or an error may, and not only a score."""
        return any(text.lower() in VERDICTS or MARKED_OUTPUT.match(text) for text in self.texts)

    @property
    def is_figure(self) -> bool:
        """Whether it is numeric even where it is no score, and "pass" is only a word."""
        return self.is_numeric and not self.has_verdicts

    @property
    def is_rate(self) -> bool:
        return bool(self.values.dropna().astype(float).between(0, 1).all())

    @property
    def largest(self) -> float:
        return float(self.values.astype(float).abs().max())

    def required(self) -> pd.Series:
        if self.refusal:
            raise self.refusal
        return self.values


@dataclass(frozen=True)
class Cells:
    name: str  # of the whole table, for errors
    frame: pd.DataFrame  # its rows are numbered from 0
    where: Callable[[int], str]  # a row's place, for errors
    headers: dict[str, str]  # each column as its table spells it
    usual_marks: Marks = field(default_factory=lambda: POINT)  # where a column shows none
    attrs: Mapping[Any, Any] = field(default_factory=dict)  # a DataFrame's

    def has(self, column: str) -> bool:
        return column in self.frame

    def row(self, at: int, column: str, marks: Marks = POINT) -> Row:
        """One cell, as a row that can check it."""
        cell = self.frame[column].iloc[[at]]
        value = None if cell.isna().all() else cell.iloc[0]
        return Row({column: value}, self.where(at), marks={fold(column): marks})

    def values(self, column: str) -> pd.Series:
        """The cells as Python's own values, with None for a missing one."""
        cells = self.frame[column]
        return cells.astype(object).where(cells.notna(), None)

    def texts(self, column: str) -> pd.Series:
        """The cells as text, with "" for a blank. 7.0 is "7", as pandas makes floats of ids."""
        cells = self.frame[column].to_numpy(object)
        if infer_dtype(cells, skipna=False) == "string":  # as in a CSV file, and far quicker
            return pd.Series(list(map(str.strip, cells)), dtype=object)
        if infer_dtype(cells, skipna=False) == "integer":
            return pd.Series(list(map(str, cells)), dtype=object)
        return pd.Series([_text(cell) for cell in self.values(column)], dtype=object)

    def is_filled(self, column: str) -> bool:
        return self.has(column) and any(map(_text, self.values(column)))

    def names(self, column: str) -> pd.Series:
        """The cells as text, of which none may be blank, a list or an object."""
        texts = self.texts(column)
        doubtful = [text for text in texts.unique() if text[:1] in ("", "[", "{")]
        for at in texts.index[texts.isin(doubtful)]:
            self.row(at, column).text(column)
        return texts

    def only(self, is_kept: pd.Series) -> "Cells":
        """The same table, with the other rows blank."""
        return replace(self, frame=self.frame.astype(object).where(is_kept, None, axis=0))

    def spelled_like(self, names: Collection[str]) -> "Cells":
        """The same table, in which a column with one of these names has that very spelling."""
        keys = {key: spelled_as(key, names) or key for key in self.frame}
        keys = {key: name for key, name in keys.items() if name not in self.frame}
        headers = {keys.get(key, key): header for key, header in self.headers.items()}
        return replace(self, frame=self.frame.rename(columns=keys), headers=headers)

    def read(self, column: str, parse: Callable[[Row], Any]) -> pd.Series:
        """Each cell as `parse` reads it. A cell that recurs is read once."""
        texts = self.texts(column)
        firsts = texts.drop_duplicates()
        values = self.values(column)[firsts.index]
        parsed = {
            text: parse(Row({column: value}, self.where(at)))
            for at, text, value in zip(firsts.index, firsts, values, strict=True)
        }
        return texts.map(parsed)

    def numbers(self, column: str) -> Numbers:
        cells = self.frame[column]
        if is_bool_dtype(cells):
            return Numbers(cells.astype("boolean"))
        if is_numeric_dtype(cells) and not np.isinf(cells.astype(float)).any():
            return Numbers(cells.astype(float))
        codes, distinct = pd.factorize(self.texts(column))
        texts = distinct.tolist()
        words = [mark[1] if (mark := MARKED_OUTPUT.match(text)) else text for text in texts]
        marks = marks_in(words, self.usual_marks)
        values = pd.Series(np.array([_number(word, marks) for word in words])[codes])
        spelled = {word.lower() for word in words} - set(NO_VALUE)
        if spelled and spelled <= TRUTH_VALUES.keys():
            return Numbers(values.astype("boolean"), texts)
        is_unread = np.isinf(values)
        if not is_unread.any():
            return Numbers(values, texts)
        refusal = self._refusal(int(is_unread.argmax()), column, marks)
        return Numbers(values.mask(is_unread), texts, distinct[codes[is_unread]].tolist(), refusal)

    def _refusal(self, at: int, column: str, marks: Marks) -> InputError | None:
        try:
            self.row(at, column, marks).number(column, remedy=BLANK_THEM)
        except InputError as error:
            return error
        return None


def from_file(path: Path, known: Collection[str]) -> Cells:
    """A file's cells. Columns with one of the `known` names, in any spelling, get that name."""
    table = open_table(path, expect=("item", "score"))
    if not isinstance(table, Sheet):
        return _from_rows(table, path, known)
    frame = pd.DataFrame(table.columns(), dtype=object)
    numbers = [line.number for line in table.lines]
    name, marks = table.name, table.usual_marks
    return Cells(name, frame, lambda at: f"{name}, line {numbers[at]}", table.headers, marks)


def _from_rows(rows: list[Row], path: Path, known: Collection[str]) -> Cells:
    places = [row.where for row in rows]
    columns: dict[str, pd.Series] = {}
    for name, cells in pd.DataFrame(map(well_formed, rows), dtype=object).items():
        key = _key(name, known)
        # JSON rows need not agree on the spelling of a key.
        columns[key] = columns[key].combine_first(cells) if key in columns else cells
    headers = {name: rows[0].headers.get(name, name) for name in columns}
    return Cells(path.name, pd.DataFrame(columns), places.__getitem__, headers)


def from_frame(frame: pd.DataFrame, name: str, known: Collection[str]) -> Cells:
    """A DataFrame's cells. The levels of its index are columns too, unless it only counts rows."""
    if frame.columns.nlevels > 1:
        raise InputError(
            f"{name} has {frame.columns.nlevels} levels of column names. Keep one, or move the "
            "others to the rows with .stack()."
        )
    labels, attrs = frame.index, frame.attrs
    frame = _with_index_as_columns(frame, known)
    headers = [str(column).strip() for column in frame.columns]
    keys = [_key(header, known) for header in headers]
    twice = [key for key, count in Counter(keys).items() if count > 1]
    if twice:
        raise InputError(f'{name}: two columns are called "{twice[0]}". Rename one.')
    is_used = frame.notna().any(axis=1).to_numpy()
    if not is_used.any():
        raise InputError(f"{name} has no rows of data.")
    labels = labels[is_used]
    cells = frame[is_used].set_axis(keys, axis=1).reset_index(drop=True)
    spellings = dict(zip(keys, headers, strict=True))
    return Cells(name, cells, lambda at: f"{name}, row {labels[at]}", spellings, attrs=attrs)


def _with_index_as_columns(frame: pd.DataFrame, known: Collection[str]) -> pd.DataFrame:
    index = frame.index
    columns = {_key(column, known) for column in frame.columns}
    is_bare_ids = index.names == [None] and not is_integer_dtype(index)
    if is_bare_ids and not columns & {"item", "id"}:
        return frame.rename_axis(index="id").reset_index()
    levels = [name for name in index.names if name and _key(name, known) not in columns]
    return frame.reset_index(levels) if levels else frame


def _key(name: object, known: Collection[str]) -> str:
    return fold(name) if fold(name) in known else str(name)


def _text(cell: Any) -> str:
    if cell is None:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip()


def _number(text: str, marks: Marks) -> float:
    """NaN for a missing value, and infinity for text that is no number."""
    if text.lower() in NO_VALUE:
        return math.nan
    value = read_number(text, marks)
    return math.inf if value is None else value
