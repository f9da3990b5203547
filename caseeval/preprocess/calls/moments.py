"""Read the days and times of a text, or of a value, in whatever format it is written."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import product
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from caseeval.preprocess.calls.vocabulary import vocabulary
from caseeval.preprocess.dates import When, find_dates
from caseeval.preprocess.dates.clocks import times_of_day
from caseeval.preprocess.dates.days import named_days
from caseeval.preprocess.dates.parts import Parts
from caseeval.preprocess.lexicon import load_lexicon
from caseeval.preprocess.prompt import Prompt
from caseeval.preprocess.tokens import is_content, tokenize

ISO = re.compile(r"\d{4}-\d\d-\d\d (?: [T\ ] \d\d:\d\d .* )?", re.VERBOSE | re.IGNORECASE)
ISO_TIME = re.compile(r"\d\d:\d\d [\d:.]* (?: Z | [+-]\d\d:\d\d )", re.VERBOSE)
DAY = timedelta(1)
ANY_YEAR = 4  # for a date that has none: a leap year, which nobody means
AREAS = ("Europe", "Asia", "America", "Africa", "Australia", "Pacific")
SAYS_TODAY = re.compile(
    r"(?: today | current \s (?:date|time) | \bnow | اليوم ) \s* (?: is | هو | : ) | \b date:",
    re.VERBOSE | re.IGNORECASE,
)
STATED_DAY = 50  # characters after those words


class Moment(NamedTuple):
    """A day, a time of day, or both."""

    day: date | None
    clock: time | None
    zone: tzinfo | None = None


class Dated(NamedTuple):
    prompt: Prompt
    dates: list[When]


def read_dates(text: str) -> Dated:
    """Quoted dates count too, since a value is often given in quotes."""
    lexicon = load_lexicon()
    tokens = tokenize(text, lexicon)
    tags = set[str]()
    for token in tokens:
        token.told = ""
        tags.update(token.tags)
    prompt = Prompt(text, tokens, [], tags, lexicon)
    return Dated(prompt, find_dates(prompt))


def written_moments(value: str, today: date | None) -> list[Moment]:
    """What a value can mean if it is only a date or a time: two days, for "03/04/2027"."""
    if ISO.fullmatch(value):
        with suppress(ValueError):
            moment = datetime.fromisoformat(value.upper())
            clock = to_the_minute(moment) if ":" in value else None
            return [Moment(moment.date(), clock, moment.tzinfo)]
    if ISO_TIME.fullmatch(value):
        with suppress(ValueError):
            return [Moment(None, time.fromisoformat(value[:5]))]
    prompt, dates = read_dates(value)
    dated = {token for when in dates for token in when.among(prompt.tokens)}
    if not dates or any(is_content(token) and token not in dated for token in prompt.tokens):
        return []
    parts: Parts = {}
    for when in dates:
        parts |= when.parts
    return readings(parts, today)


def stated_today(text: str) -> datetime | None:
    """The day of "Today is 3 March 2027", for a caller who gives no clock."""
    stated = SAYS_TODAY.search(text)
    if not stated:
        return None
    _, dates = read_dates(text[stated.end() : stated.end() + STATED_DAY])
    days = (moment.day for when in dates for moment in readings(when.parts, None))
    day = next((day for day in days if day and day.year != ANY_YEAR), None)
    return datetime.combine(day, time()) if day else None


def to_the_minute(moment: datetime) -> time:
    return time(moment.hour, moment.minute)


def readings(parts: Parts, today: date | None) -> list[Moment]:
    """Every reading of an expression: two for "tomorrow at 8"."""
    try:
        if "stamp" in parts:
            stamp = datetime.fromisoformat(parts["stamp"].upper())
            return [Moment(stamp.date(), to_the_minute(stamp), stamp.tzinfo)]
        days, times = _days(parts, today), times_of_day(parts)
        if not times:
            return [Moment(day, None) for day in days]
        zone = _zone(parts.get("zone", ""))
        if not days:
            return [Moment(None, (datetime.min + since % DAY).time(), zone) for since in times]
        moments = [datetime.combine(day, time()) + since for day, since in product(days, times)]
        return [Moment(moment.date(), moment.time(), zone) for moment in moments]
    except (ValueError, OverflowError):
        return []


def _days(parts: Parts, today: date | None) -> list[date]:
    """With no clock, "March 5" is that day of any year, and "tomorrow" is no day."""
    is_absolute = "numeric_date" in parts or ("date" in parts and "month" in parts)
    if "unclear" in parts or not (today or is_absolute):
        return []
    days = named_days(parts, today or date(ANY_YEAR, 1, 1))
    return [day + timedelta(parts.get("moved", 0)) for day in days]


@lru_cache(1000)
def _zone(name: str) -> tzinfo | None:
    """That of "EST", or of the "London" in "London time"."""
    if name in vocabulary().zones:
        return timezone(timedelta(hours=vocabulary().zones[name]))
    for area in AREAS if name.isalpha() else ():
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(f"{area}/{name.title()}")
    return None
