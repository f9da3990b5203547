"""Whether a call's arguments are the right ones."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from dateutil import parser, tz

from caseeval.preprocess.lexicon import load_lexicon
from caseeval.preprocess.morphology import spell
from caseeval.studies.toolcalls import bfcl
from caseeval.studies.toolcalls.case import Labelled

NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,3})?")
THOUSANDS = re.compile(r"(?<=\d),(?=\d{3})")
LOOKS_LIKE_TIME = re.compile(
    r"\d{4}[-/]\d\d?[-/]\d|\d:\d\d|\d ?[ap]m\b"
    r"|\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*\d"
)
ARTICLES_AND_SPACES = re.compile(r"^the |\s|(?:^|(?<= ))ال")


@dataclass(frozen=True)
class Match:
    share: float  # of the expected arguments that are right
    exact: bool  # all are, and none is invented


@dataclass(frozen=True)
class Moment:
    time: datetime
    zone: str | None  # a name, such as EST, whose offset is not known


def match_arguments(case: Labelled, given: dict[str, Any], schema: dict[str, Any]) -> Match:
    """Compare the arguments `given` to the case's tool, whose flat `schema` this is."""
    accepted = case.get("accepted")
    if accepted is None:  # an ambiguous case has no right values, so any will do
        accepted = dict.fromkeys(schema.get("required") or ())
    if case.get("checker") == bfcl.CHECKER:
        right, invented = bfcl.check_arguments(case["id"], given, accepted, schema)
    else:
        zone = case.get("timezone")
        right = [_is_accepted(given.get(name), values, zone) for name, values in accepted.items()]
        extra = given.keys() - accepted.keys()
        invented = any(_is_invented(given[name], _default(name, schema), zone) for name in extra)
    return Match(sum(right) / len(right) if right else 1.0, all(right) and not invented)


def _is_accepted(value: Any, accepted: list[Any] | None, zone: str | None) -> bool:
    if accepted is None:  # free text
        return value is not None and bool(str(value).strip())
    if value is None:
        return None in accepted or "" in accepted
    return any(same(value, gold, zone) for gold in accepted)


def _default(name: str, schema: dict[str, Any]) -> Any:
    field = schema.get("properties", {}).get(name)
    return field.get("default") if isinstance(field, dict) else None


def _is_invented(value: Any, default: Any, zone: str | None) -> bool:
    return value not in (None, "") and not same(value, default, zone)


def same(value: Any, gold: Any, zone: str | None = None) -> bool:
    """Equal, whatever the letter case, spacing, or spelling of a number or a date in `zone`."""
    if isinstance(gold, dict):
        if not isinstance(value, dict) or value.keys() - gold.keys():
            return False
        return all(same(value.get(key), own, zone) for key, own in gold.items())
    if isinstance(gold, list):
        if not isinstance(value, list) or len(value) != len(gold):
            return False
        return all(same(part, own, zone) for part, own in zip(value, gold, strict=True))
    return _meaning(value, zone) == _meaning(gold, zone)


def _meaning(value: Any, zone: str | None) -> Decimal | date | Moment | str:
    text = " ".join(spell(str(value)).split())
    digits = THOUSANDS.sub("", text)
    if NUMBER.fullmatch(digits):
        return Decimal(digits)  # a float would blur long ids
    number = load_lexicon().exact.get(text, {}).get("number")
    if number is not None:
        return Decimal(number)
    if LOOKS_LIKE_TIME.search(text):
        with suppress(ValueError, OverflowError):
            return _when(text.upper(), zone)
    return ARTICLES_AND_SPACES.sub("", text)


def _when(text: str, zone: str | None) -> date | Moment:
    zone_names: list[str | None] = []

    def note_zone(name: str | None, offset: int | None) -> int | None:
        zone_names.append(name)
        return offset

    def read(default_hour: int) -> datetime:
        return parser.parse(text, default=datetime(1904, 1, 1, default_hour), tzinfos=note_zone)

    time = read(default_hour=0)
    if time != read(default_hour=1):  # the text has no hour
        return time.date()
    if time.tzinfo:
        return Moment(time.astimezone(tz.gettz(zone or "UTC")).replace(tzinfo=None), None)
    return Moment(time, zone_names[0])
