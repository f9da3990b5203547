"""A row that knows where it came from, and says what to do when a field is wrong."""

import json
import math
import re
import unicodedata
import warnings
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from caseeval.errors import InputError, not_one_of

MISSING = object()


class MissingField(InputError, KeyError):
    __str__ = InputError.__str__  # KeyError would print the message's repr


def fold(name: object) -> str:
    """One spelling for a column or label, whatever its letter case, spacing, Unicode form or final full stop."""
    return re.sub(
        r"[\s_-]+",
        "_",
        unicodedata.normalize("NFKC", str(name)).strip().removesuffix(".").casefold(),
    )


def blank(value: Any) -> bool:
    return (
        value is None
        or isinstance(value, str)
        and not value.strip()
        or isinstance(value, float)
        and math.isnan(value)
    )


class Row(dict[str, Any]):
    """A dict whose keys match in any letter case."""

    def __init__(
        self, fields: Any = (), where: str = "item", headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(fields)
        self.where = where
        self.headers = headers or {}  # each key as the file spells it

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

    def text(self, *names: str) -> str:
        """The first of these fields that exists. It must not be empty."""
        name = next((name for name in names if self.get(name, MISSING) is not MISSING), names[0])
        if blank(value := self[name]):
            raise InputError(f'{self.where}: "{name}" is empty. Fill it in, or remove the row.')
        if isinstance(value, dict | list):
            raise InputError(f'{self.where}: "{name}" must be text, not a {type(value).__name__}.')
        return str(value).strip()

    def id_or(self, default: object) -> str:
        return str(default) if blank(self.get("id")) else self.text("id")

    def number(self, name: str) -> float:
        """Also reads 0,5 and 50%, and true and false as 1 and 0."""
        text = self.text(name).lower()
        if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
            raise InputError(
                f'{self.where}: {name} "{text}" could be thousands or a decimal. Write it with a point.'
            )
        text = (
            {"true": "1", "yes": "1", "false": "0", "no": "0"}.get(text, text)
            .replace(",", ".")
            .replace("−", "-")
        )
        try:
            value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(
                f'{self.where}: {name} "{self[name]}" is not a number. Correct it, or remove the row.'
            )
        return value

    def moment(self, name: str) -> str | None:
        """A date and time in ISO form, from any spelling that has one reading. None if the field is empty."""
        if blank(self.get(name)):
            return None
        from dateutil import parser

        text = self.text(name)
        # A part that the text lacks is filled from the default, so the two readings then differ too.
        ways = (datetime(2000, 1, 1), False), (datetime(2001, 3, 3), not re.match(r"\d{4}", text))
        plain = re.sub(
            r"(GMT|UTC) ?(?=[+-])", "", text
        )  # dateutil would reverse this offset, as POSIX does
        try:
            with warnings.catch_warnings(
                action="error"
            ):  # it only warns of a zone that it cannot read
                readings = {
                    parser.parse(plain, default=default, dayfirst=day_first)
                    for default, day_first in ways
                }
        except (ValueError, OverflowError, Warning):
            readings = set()
        if len(readings) != 1:
            cause = "can be read in more than one way" if readings else "cannot be read as a date"
            raise InputError(
                f'{self.where}: {name} "{text}" {cause}. Write it year first, as in 2027-03-04T09:00.'
            )
        moment = readings.pop()
        return moment.isoformat(timespec="auto" if moment.second else "minutes")

    def flag(self, name: str) -> bool:
        return not blank(self.get(name)) and bool(self.number(name))

    def one_of(self, name: str, known: Iterable[str]) -> str:
        value, known = self.text(name), list(known)
        matches = (
            [value]
            if value in known
            else [option for option in known if fold(option) == fold(value)]
        )
        if len(matches) != 1:
            raise InputError(f"{self.where}: {not_one_of(name, value, known)}")
        return matches[0]

    def nested(self, name: str) -> Any:
        """A list or object, which a spreadsheet cell holds as JSON text."""
        value = self.get(name)
        if blank(value) or not isinstance(value, str):
            return None if blank(value) else value
        try:
            return json.loads(value)
        except (ValueError, RecursionError) as error:
            raise InputError(f'{self.where}: "{name}" must be JSON ({error}).') from None


def unique_ids(rows: Iterable[Row], ids: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for row, name in zip(rows, ids, strict=True):
        if name in seen:
            raise InputError(
                f'{row.where}: id "{name}" is already used ({seen[name]}). Give each row its own.'
            )
        seen[name] = row.where
