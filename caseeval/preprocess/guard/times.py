"""The days, times and ranges that a conversation gives, and whether a value is among them."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from caseeval.preprocess.clauses import Prompt
from caseeval.preprocess.dates.clocks import Parts, When, times_of_day
from caseeval.preprocess.dates.phrases import find_dates, is_year
from caseeval.preprocess.dates.resolution import first_of_month, named_days, named_period, resolve
from caseeval.preprocess.guard.reading import Reading
from caseeval.preprocess.guard.slots import vocabulary
from caseeval.preprocess.lexicon import Tags, load_lexicon
from caseeval.preprocess.morphology import spell
from caseeval.preprocess.tokens import is_content, token_at, tokenize

MONTHS = {"month": 1, "year": 12}
ENDS_OF_A_DAY = (time(0), time(23, 59))
MOST_STARTS = 50  # moments from which a length of time may be counted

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

TO = r"(?: \ ?[-–]\ ? | \ (?: to | until | till | through | and | إلى | الى | حتى ) \ )"
FIRST_DAY = r"(?<![\w:./-]) \d\d? (?: st | nd | rd | th )?"
RANGE = re.compile(rf"\d (?: st | nd | rd | th )? {TO} \d", re.VERBOSE | re.IGNORECASE)
HOURS = re.compile(
    rf"(?<![\w:./-]) (\d\d?) (:\d\d)? {TO} (\d\d?) (:\d\d)? \ ? ([ap])\.?m\b",
    re.VERBOSE | re.IGNORECASE,
)
DAYS_THEN_MONTH = re.compile(
    rf"({FIRST_DAY}) {TO} (\d\d?) (?: st | nd | rd | th )? \ (?: of\ )? (\w+ (?: ,?\ \d{{4}} )? )",
    re.VERBOSE,
)
MONTH_THEN_DAYS = re.compile(
    rf"\b (\w{{3,9}}) \ ({FIRST_DAY}) {TO} (\d\d?) (?: st | nd | rd | th )? (?! [\w:] | \ [ap]m )"
    r"( ,?\ \d{4} )?",
    re.VERBOSE,
)
LATE_ORDINAL = re.compile(r"\b (twenty | thirty) [-\ ] ([a-z]+)", re.VERBOSE | re.IGNORECASE)


@dataclass
class _InZone(Reading):
    """What was said by the clocks of one zone."""

    moments: set[tuple[date, time]] = field(default_factory=set)
    clocks: set[time] = field(default_factory=set)
    lone_clocks: set[time] = field(default_factory=set)


class Moment(NamedTuple):
    """A day, a time of day, or both."""

    day: date | None
    clock: time | None
    zone: tzinfo | None = None

    @classmethod
    def of(cls, moment: datetime) -> "Moment":
        """To the minute."""
        return cls(moment.date(), time(moment.hour, moment.minute), moment.tzinfo)


class Dated(NamedTuple):
    prompt: Prompt
    dates: list[When]


class Calendar(Reading):
    """The days and times that a text gives."""

    derived = ("parts", "_first_days", "_first_clocks")

    def __init__(self, dated: Dated, now: datetime | None, local: tzinfo | None) -> None:
        self.now, self.local = now, local
        self.today = now.date() if now else None
        self.zones: dict[tzinfo | None, _InZone] = {}
        self.days: set[date] = set()
        self.lone_days: set[date] = set()
        self.bounds: set[date] = set()  # the first and last days of "next week"
        self.months = {when.parts["month"] for when in dated.dates if "month" in when.parts}
        for when in dated.dates:
            with suppress(ValueError, OverflowError):  # a day that does not exist gives nothing
                self._read(when, dated.prompt)
        for token in dated.prompt.tokens:
            if "digits" in token.tags and is_year(token.tags.get("number", 0)):
                year = int(token.tags["number"])
                self.bounds |= {date(year, 1, 1), date(year, 12, 31)}

    @cached_property
    def parts(self) -> dict[str, set[int]]:
        """The years, months, days, hours and minutes, for arguments that take one alone."""
        days = self.days or {day for day in [self.today] if day}
        clocks = [clock for said in self.zones.values() for clock in said.clocks]
        return {
            "year": {day.year for day in days | self.bounds},
            "month": {day.month for day in days} | self.months,
            "day": {day.day for day in days},
            "hour": {clock.hour for clock in clocks},
            "minute": {clock.minute for clock in clocks},
        }

    def has_day(self, day: date) -> bool:
        is_only_today = day == self.today and not self.days
        if is_only_today and (not self.bounds or min(self.bounds) <= day <= max(self.bounds)):
            return True
        return _is_in(day, self.days) or _is_in(day, self.bounds)

    def only_bounds(self, day: date | None) -> bool:
        """Whether it was named only as the first or last day of a longer period."""
        return day is not None and _is_in(day, self.bounds) and not _is_in(day, self.days)

    def has(self, moment: Moment, whole_days: bool) -> bool:
        """With `whole_days`, the start or end of a day stands for the day."""
        day, clock, _ = moment
        if clock is None:
            return day is not None and self.has_day(day)
        if day is None:
            return any(clock in said.clocks for said in self.zones.values()) or self._is_now(moment)
        if whole_days and clock in ENDS_OF_A_DAY and self.has_day(day):
            return True
        with suppress(OverflowError):
            for zone, said in self.zones.items():
                if any(self._has_wall(wall, said) for wall in self._walls(moment, zone)):
                    return True
            return self._is_now(moment)
        return False

    def follows(self, moment: Moment, lasts: Callable[[float], bool]) -> bool:
        """Whether it is the end of something that `lasts` so many seconds: "at 3pm for an hour"."""
        day, clock, _ = moment
        if clock is None:
            starts = self._first_days if day != self.today else []
            return any(day and lasts(abs(day - start).total_seconds()) for start in starts)
        for start in self._first_clocks:
            end = datetime.combine(day or date(ANY_YEAR, 6, 1), clock)
            length = (end - datetime.combine(end.date(), start)) % DAY
            with suppress(OverflowError):
                began = moment._replace(day=day and (end - length).date(), clock=start)
                if lasts(length.total_seconds()) and self.has(began, whole_days=False):
                    return True
        return False

    @cached_property
    def _first_days(self) -> list[date]:
        return sorted(self.days | {self.today} if self.today else self.days)[:MOST_STARTS]

    @cached_property
    def _first_clocks(self) -> list[time]:
        return sorted({each for said in self.zones.values() for each in said.clocks})[:MOST_STARTS]

    def _is_now(self, moment: Moment) -> bool:
        if self.now is None or self.zones:
            return False
        now = self.now.astimezone(moment.zone) if moment.zone and self.now.tzinfo else self.now
        return moment.clock == Moment.of(now).clock and moment.day in (None, now.date())

    def _walls(self, moment: Moment, zone: tzinfo | None) -> Iterator[datetime]:
        """The moment as the clocks of `zone` show it. A moment with no offset may be in any."""
        assert moment.day and moment.clock is not None
        wall = datetime.combine(moment.day, moment.clock)
        own, wanted = moment.zone or self.local, zone or self.local
        if moment.zone is None or wanted is None:
            yield wall
        if own and wanted:
            yield wall.replace(tzinfo=own).astimezone(wanted)

    def _has_wall(self, wall: datetime, said: _InZone) -> bool:
        """A day and a time that were said together, or one of which was said alone."""
        day, clock = wall.date(), wall.time()
        if any((form, clock) in said.moments for form in _with_any_year(day)):
            return True
        if clock in said.clocks and _is_in(day, self.lone_days):
            return True
        if clock not in said.lone_clocks:
            return False
        if self.days or self.bounds or self.now is None:
            return _is_in(day, self.days)
        has_passed = clock <= self.now.time()
        return day == self.now.date() or (has_passed and day == self.now.date() + DAY)

    def _read(self, when: When, prompt: Prompt) -> None:
        parts = when.parts
        if "ahead" in parts or "offset" in parts or parts.keys() == {"now"}:
            self._read_offset(parts)
        self._add(*readings(parts, self.today))
        if self.today and "date" in parts and "month" in parts and "year" not in parts:
            self._add(*readings(parts | {"year": self.today.year}, self.today))  # if it has passed
        if "month" in parts and "date" not in parts:
            year = token_at(prompt.tokens, when.last + 1).tags.get("number", 0)
            this_year = self.today.year if self.today else ANY_YEAR
            first = date(int(year) if is_year(year) else this_year, parts["month"], 1)
            self.bounds |= {first, first_of_month(first, 1) - DAY}
        if self.today and "weekday" not in parts:
            self._read_period(parts, self.today)

    def _read_offset(self, parts: Parts) -> None:
        months = parts.get("offset", parts.get("length", 0)) * MONTHS.get(parts.get("unit", ""), 0)
        if months and self.today:
            first = first_of_month(self.today, round(months))
            self._add(Moment(first.replace(day=self.today.day), None))
        value = resolve(parts, self.now).value
        if isinstance(value, str) and "/" not in value:
            for moment in written_moments(value, None):
                self._add(moment._replace(zone=None))

    def _read_period(self, parts: Parts, today: date) -> None:
        if parts.get("period") == "weekend":  # Friday is the weekend in much of the world
            friday = today + (4 - today.weekday()) * DAY
            weeks = (0, 7) if parts.get("shift") == 1 else (7 * parts.get("shift", 0),)
            self.bounds |= {friday + (week + day) * DAY for week in weeks for day in range(3)}
        self.bounds.update(named_period(parts, today) or ())

    def _add(self, *moments: Moment) -> None:
        for day, clock, zone in moments:
            if day:
                self.days.add(day)
            if clock is None:
                self.lone_days.update([day] if day else [])
                continue
            said = self.zones.setdefault(zone, _InZone())
            said.clocks.add(clock)
            if day:
                said.moments.add((day, clock))
            else:
                said.lone_clocks.add(clock)


def _with_any_year(day: date) -> tuple[date, date]:
    return day, day.replace(year=ANY_YEAR)


def _is_in(day: date, days: set[date]) -> bool:
    return not days.isdisjoint(_with_any_year(day))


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
            moment = Moment.of(datetime.fromisoformat(value.upper()))
            return [moment if ":" in value else moment._replace(clock=None)]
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


def readings(parts: Parts, today: date | None) -> list[Moment]:
    """Every reading of an expression: two for "tomorrow at 8"."""
    try:
        if "stamp" in parts:
            return [Moment.of(datetime.fromisoformat(parts["stamp"].upper()))]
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


def written_out(text: str) -> str:
    """The text with both ends of each range in full, and "twenty-first" in digits.

    >>> written_out("March 10-12, 11 to 1pm")
    'March 10 to March 12, 11am to 1pm'
    """
    text = LATE_ORDINAL.sub(_in_digits, text)
    if not RANGE.search(text):  # as in most, and each of the patterns is slow
        return text
    text = MONTH_THEN_DAYS.sub(_after_month, text)
    text = DAYS_THEN_MONTH.sub(_before_month, text)
    return HOURS.sub(_hours, text)


def _tags(word: str) -> Tags:
    return load_lexicon().exact.get(spell(word), {})


def _in_digits(match: re.Match[str]) -> str:
    ones = _tags(match[2]).get("ordinal_day")
    is_a_duration = match[2] == "second" and not match.string.startswith(" of", match.end())
    if ones is None or (is_a_duration and "-" not in match[0]):
        return match[0]
    return f"{_tags(match[1])['number'] + ones}th"


def _after_month(match: re.Match[str]) -> str:
    month, first, last, year = match.groups("")
    return f"{month} {first}{year} to {month} {last}{year}" if "month" in _tags(month) else match[0]


def _before_month(match: re.Match[str]) -> str:
    first, last, month = match.groups()
    is_a_month = "month" in _tags(month.replace(",", " ").split()[0])
    return f"{first} {month} to {last} {month}" if is_a_month else match[0]


def _hours(match: re.Match[str]) -> str:
    first, first_minutes, last, last_minutes, half = match.groups("")
    other_half = "a" if half in "pP" else "p"
    first_half = half if int(first) % 12 <= int(last) % 12 else other_half
    return f"{first}{first_minutes}{first_half}m to {last}{last_minutes}{half}m"
