"""A row that knows where it came from, and says what to do when a field is wrong."""

import json
import math
import re
import warnings
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

from caseeval.errors import InputError, not_one_of
from caseeval.names import TRUTH_VALUES, blank, fold, spelled_as

MISSING = object()
# As typesetting, and Chinese, Japanese and Arabic keyboards, write them. `float` reads any digits.
PLAIN_SIGNS = str.maketrans("−\N{FULLWIDTH FULL STOP}٫\N{FULLWIDTH PERCENT SIGN}٪", "-..%%")
THOUSANDS_OR_DECIMAL = re.compile(r"[-+−]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
NUMERAL = re.compile(
    r"[-+−]?(\d*|[1-9]\d{0,2}(?P<group>[.,\s])\d{3}((?P=group)\d{3})*)"
    r"((?!(?P=group))(?P<decimal>[.,])\d+)?%?"
)
# What the mark in 1,234 or 1.234 stands for: a point, or nothing. One that is absent is in doubt.
Marks = Mapping[str, str]
POINT: Marks = {".": "."}


class MissingField(InputError, KeyError):
    __str__ = InputError.__str__  # KeyError would print the message's repr


class Row(dict[str, Any]):
    """A dict whose keys match in any letter case."""

    __slots__ = ("headers", "marks", "where")  # a table of results has one for each item

    def __init__(
        self,
        fields: Any = (),
        where: str = "item",
        headers: dict[str, str] | None = None,
        marks: dict[str, Marks] | None = None,
    ) -> None:
        super().__init__(fields)
        self.where = where
        self.headers = headers or {}  # each key as the file spells it
        self.marks = marks or {}  # as each key's whole column uses them

    def __missing__(self, key: str) -> Any:
        value = self.get(key, MISSING)
        if value is MISSING:
            raise MissingField(f"{self.where}: {not_one_of('column', key, self)}")
        return value

    def get(self, key: str, default: Any = None) -> Any:
        if key in self:
            return super().get(key)
        wanted = fold(key)
        return next((value for name, value in self.items() if fold(name) == wanted), default)

    def has(self, name: str) -> bool:
        """Whether the field exists, even if it is empty."""
        return self.get(name, MISSING) is not MISSING

    def text(self, *names: str) -> str:
        """The first of these fields that exists. It must not be empty."""
        name = next(filter(self.has, names), names[0])
        value = self[name]
        if blank(value):
            raise InputError(f'{self.where}: "{name}" is empty. Fill it in, or remove the row.')
        if isinstance(value, dict | list):
            raise InputError(f'{self.where}: "{name}" must be text, not a {type(value).__name__}.')
        return str(value).strip()

    def id_or(self, default: object) -> str:
        return str(default) if blank(self.get("id")) else self.text("id")

    def number(self, name: str, remedy: str = "Correct it, or remove the row.") -> float:
        """Also reads 0,5 and 50%, and true and false as 1 and 0."""
        text = self.text(name)
        value = read_number(text, self.marks.get(fold(name), POINT))
        if value is not None:
            return value
        if THOUSANDS_OR_DECIMAL.fullmatch(text):
            raise InputError(
                f'{self.where}: {name} "{text}" could be thousands or a decimal. '
                "Write the column with decimal points, and no marks between thousands."
            )
        raise InputError(f'{self.where}: {name} "{text[:80]}" is not a number. {remedy}')

    def moment(self, name: str) -> str | None:
        """A date and time in ISO form, from any spelling with one reading. None if it is empty."""
        if blank(self.get(name)):
            return None
        text = self.text(name)
        readings = _date_readings(text)
        if len(readings) != 1:
            cause = "can be read in more than one way" if readings else "cannot be read as a date"
            raise InputError(
                f'{self.where}: {name} "{text}" {cause}. '
                "Write it year first, as in 2027-03-04T09:00."
            )
        [moment] = readings
        return moment.isoformat(timespec="auto" if moment.second else "minutes")

    def flag(self, name: str) -> bool:
        """A yes or no. An empty field is no."""
        return not blank(self.get(name)) and bool(self.number(name))

    def one_of(self, name: str, known: Iterable[str]) -> str:
        """The known value that the field names, in any spelling."""
        value, options = self.text(name), list(known)
        if (match := spelled_as(value, options)) is None:
            raise InputError(f"{self.where}: {not_one_of(name, value, options)}")
        return match

    def nested(self, name: str) -> Any:
        """A list or object, which a spreadsheet cell holds as JSON text."""
        value = self.get(name)
        if blank(value):
            return None
        if not isinstance(value, str):
            return value
        try:
            return json.loads(value)
        except (ValueError, RecursionError) as error:
            raise InputError(f'{self.where}: "{name}" must be JSON ({error}).') from None


def unique_ids(rows: Iterable[Row], ids: Iterable[str]) -> None:
    """Refuse an id that two of the rows have. `ids` gives each row's, in order."""
    seen: dict[str, str] = {}
    for row, name in zip(rows, ids, strict=True):
        if name in seen:
            raise InputError(
                f'{row.where}: id "{name}" is already used ({seen[name]}). Give each row its own.'
            )
        seen[name] = row.where


def marks_in(texts: Collection[str], usual: Marks = POINT) -> Marks:
    """What the cells that have only one reading, as 0,5 and 1,234.5 do, show their marks to be."""
    doubtful = set(filter(THOUSANDS_OR_DECIMAL.fullmatch, texts))
    if not doubtful:
        return usual
    numerals = list(filter(None, map(NUMERAL.fullmatch, set(texts) - doubtful)))
    decimals = {numeral["decimal"] for numeral in numerals if numeral["decimal"]}
    groups = {numeral["group"] for numeral in numerals if numeral["group"] in (".", ",")}
    if not decimals and not groups:
        return usual
    return dict.fromkeys(decimals - groups, ".") | dict.fromkeys(groups - decimals, "")


def read_number(text: str, marks: Marks) -> float | None:
    """None if the cell is no finite number, or if `marks` leave it in doubt."""
    text = text.lower().translate(PLAIN_SIGNS)
    if text in TRUTH_VALUES:
        return float(TRUTH_VALUES[text])
    if doubtful := THOUSANDS_OR_DECIMAL.fullmatch(text):
        if doubtful["mark"] not in marks:
            return None
        text = text.replace(doubtful["mark"], marks[doubtful["mark"]])
    digits = text.removesuffix("%")
    if (numeral := NUMERAL.fullmatch(digits)) and numeral["group"]:
        digits = digits.replace(numeral["group"], "")
    value = finite(digits.replace(",", "."))
    return value / 100 if value and text.endswith("%") else value


def finite(value: Any) -> float | None:
    """The finite number that a value is or spells, if any."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None


def _date_readings(text: str) -> set[datetime]:
    """What the text means with the month first and with the day first. Empty if it is no date."""
    from dateutil import parser

    is_year_first = bool(re.match(r"\d{4}", text))
    # dateutil would reverse the offset in "UTC+3", as POSIX does.
    text = re.sub(r"(GMT|UTC) ?(?=[+-])", "", text)
    try:
        with warnings.catch_warnings(action="error"):  # an unknown zone is only a warning
            # The defaults differ, so that a text with no year, month or day has two readings.
            return {
                parser.parse(text, default=datetime(2000, 1, 1), dayfirst=False),
                parser.parse(text, default=datetime(2001, 3, 3), dayfirst=not is_year_first),
            }
    except (ValueError, OverflowError, Warning):
        return set()


def with_other_columns(
    item: Mapping[str, Any], row: Row, read: Collection[str], reserved: Collection[str]
) -> Row:
    """`item`, followed by the row's filled cells outside the columns that it was `read` from.

    `reserved` are the fields that the study's arms and grader use. A column that only happens to
    have such a name must change no request and no score, so it is kept as `file_<name>`.
    """
    kept = Row(item, row.where)
    for name, value in row.items():
        if fold(name) in read or blank(value):
            continue
        kept[f"file_{name}" if fold(name) in reserved else name] = value
    return kept
