"""What each expression of time can mean, and which leave something open."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import cast

from caseeval.preprocess.clauses import Prompt
from caseeval.preprocess.dates.clocks import (
    DAY,
    DAY_PARTS,
    MINUTES,
    Hours,
    Parts,
    When,
    names_a_day,
    times_of_day,
)
from caseeval.preprocess.dates.unknown_days import UnreadDays
from caseeval.preprocess.morphology import listed
from caseeval.preprocess.tokens import is_content
from caseeval.preprocess.tools import Needs
from caseeval.preprocess.verdict import Finding

# Without `now`, readings are counted from here and no value is given.
SOME_DAY = datetime(2001, 1, 3)
DURATION_PARTS = frozenset({"length", "unit", "hedge", "shift"})
LONGER_THAN_A_DAY = frozenset({"period", "month", "offset", "soon"})
WEEK = timedelta(weeks=1)
SEPARATOR = re.compile("[-/.]")

ONE_DAY = DAY_PARTS | {"offset", "unclear"}
ANY_DAYS = ONE_DAY | {"period"}
# What an expression keeps to itself when it lends its day to another.
NOT_LENT = frozenset(listed("clock part meridiem oclock fraction padded length"))
NO_CLEAR_DAY: Parts = {"unclear": True}
RANGE_WORDS = frozenset(listed("to until till through and or الي حتي لين لحد و او"))


@dataclass(frozen=True)
class Reading:
    value: str | tuple[str, ...] | None
    reason: str
    has_day: bool = False  # exactly one day
    has_hour: bool = False  # exactly one time
    explicit: bool = False  # needs no `now`


UNCLEAR = Reading(None, "the day is not clear")


def resolve(parts: Parts, now: datetime | None) -> Reading:
    """What `parts` mean at `now`.

    >>> resolve({"day": 1}, datetime(2027, 3, 3)).value
    '2027-03-04'
    """
    try:
        reading = _resolve(parts, now or SOME_DAY)
    except (ValueError, OverflowError):
        return Reading(None, "there is no such date")
    if now or reading.explicit or reading.value is None:
        return reading
    if reading.has_day:
        return replace(reading, value=None, reason="relative to now, which was not given")
    without_dates, _, _ = reading.reason.partition(":")
    return replace(reading, value=None, reason=without_dates)


def _resolve(parts: Parts, now: datetime) -> Reading:
    if "stamp" in parts:
        stamp = parts["stamp"].upper()
        return Reading(stamp, "explicit", has_day=True, has_hour=True, explicit=True)
    if "every" in parts or parts.keys() <= DURATION_PARTS:
        timed = "clock" in parts
        return Reading(None, "a duration or a repeat, not a moment", has_day=timed, has_hour=timed)
    if "ahead" in parts:
        parts = parts | {"offset": parts["length"]}
    if "unclear" in parts or ("offset" in parts and names_a_day(parts)):  # "Friday in two weeks"
        return UNCLEAR
    elapsed = _elapsed(parts)
    if elapsed is not None:
        moment = _iso(_after(now, elapsed))
        return Reading(moment, f"resolves to {moment}", has_day=True, has_hour=True)
    days = [day + timedelta(parts.get("moved", 0)) for day in named_days(parts, now.date())]
    if not days and not LONGER_THAN_A_DAY.isdisjoint(parts):
        return _range_of_days(parts, now.date())
    return _on_days(parts, days or [_next_occurrence(parts, now)], _zone(parts, now))


def _is_exact(parts: Parts) -> bool:
    return "hedge" not in parts and "soon" not in parts


def _elapsed(parts: Parts) -> timedelta | None:
    """How far off "now" and "in two hours" are. "In two days" gives a day, and no moment."""
    if parts.keys() == {"now"}:
        return timedelta()
    if "offset" not in parts or not _is_exact(parts):
        return None
    minutes = parts["offset"] * MINUTES.get(parts["unit"], 0)
    in_whole_days = minutes % DAY == 0 and parts["unit"] != "hour"
    return timedelta(minutes=minutes) if minutes and not in_whole_days else None


def _after(now: datetime, elapsed: timedelta) -> datetime:
    """Counted in UTC, so that it holds across a change of the clocks."""
    if now.tzinfo is None:
        return now + elapsed
    return (now.astimezone(UTC) + elapsed).astimezone(now.tzinfo)


def _range_of_days(parts: Parts, today: date) -> Reading:
    period = named_period(parts, today)
    if period is None:
        return Reading(None, "no definite date or time")
    first, last = period
    return Reading(f"{first}/{last}", f"a range of days: {first} to {last}")


def _next_occurrence(parts: Parts, now: datetime) -> date:
    """A time of day alone is today's if it is still ahead, or is "this morning"."""
    end_of_part = timedelta(hours=Hours.of(parts.get("part", "0-24")).end)
    latest = max(times_of_day(parts), default=end_of_part)
    has_passed = datetime.combine(now.date(), time()) + latest <= now.replace(tzinfo=None)
    if has_passed and parts.get("shift") != 0:
        return now.date() + timedelta(1)
    return now.date()


def _zone(parts: Parts, now: datetime) -> tzinfo | None:
    """A name such as EST is ambiguous, so its time keeps its wall clock and gets no offset."""
    if "zone" not in parts:
        return now.tzinfo
    return UTC if parts["zone"] in ("utc", "gmt") else None


def _on_days(parts: Parts, days: list[date], zone: tzinfo | None) -> Reading:
    values = [value for day in days for value in _values(parts, day, zone)]
    explicit = "year" in parts or len(parts.get("numeric_date", "")) >= len("4/3/2027")
    if not values:
        return Reading(None, "the clocks skip that time", len(days) == 1, explicit=explicit)
    if len(values) > 1:
        reason = f"more than one reading: {' or '.join(values)}"
        return Reading(tuple(values), reason, len(days) == 1, explicit=explicit)
    [value] = values
    if "clock" in parts and _is_exact(parts):
        return Reading(value, f"resolves to {value}", True, has_hour=True, explicit=explicit)
    # "Around Friday" may be another day. In "Friday around 3", only the hour is in doubt.
    has_day = "hedge" not in parts or bool(parts.keys() & {"clock", "part", "soon"})
    return Reading(value, f"no exact time: {value}", has_day, explicit=explicit)


def _values(parts: Parts, day: date, zone: tzinfo | None) -> list[str]:
    """On one day: each moment for "at 8", a range for "morning", and else the day itself."""
    midnight = datetime.combine(day, time(), zone)
    if "clock" in parts and _is_exact(parts):
        return [value for since in times_of_day(parts) for value in _wall_clock(midnight + since)]
    if "part" in parts and "clock" not in parts and "hedge" not in parts:
        ends = (midnight + timedelta(hours=hour) for hour in Hours.of(parts["part"]))
        return ["/".join(map(_iso, ends))]
    return [day.isoformat()]


def _wall_clock(moment: datetime) -> list[str]:
    """None in the hour that the clocks skip, and two in the hour that they repeat."""
    if _after(moment, timedelta()).hour != moment.hour:
        return []
    return list(dict.fromkeys(_iso(moment.replace(fold=fold)) for fold in (0, 1)))


def _iso(moment: datetime) -> str:
    return moment.isoformat(timespec="minutes")


def named_days(parts: Parts, today: date) -> list[date]:
    """One for "tomorrow", two for "next Monday" or "03/04", and none for "at 3pm"."""
    if "numeric_date" in parts:
        return _numeric(parts["numeric_date"], today)
    if "date" in parts:
        return [_by_date(parts, today)]
    if "day" in parts:
        return [today + timedelta(parts["day"])]
    if "weekday" in parts:
        return _by_weekday(parts, today)
    if "offset" in parts and _is_exact(parts) and parts["unit"] in MINUTES:
        return [today + timedelta(minutes=parts["offset"] * MINUTES[parts["unit"]])]
    return []


def named_period(parts: Parts, today: date) -> tuple[date, date] | None:
    """As in "next week", from Monday. Weekends and seasons differ by country, so they get none."""
    shift = parts.get("shift", 0)
    match parts.get("period"):
        case "week":
            monday = today - timedelta(today.weekday()) + shift * WEEK
            return monday, monday + timedelta(6)
        case "month":
            return first_of_month(today, shift), first_of_month(today, shift + 1) - timedelta(1)
        case "year":
            return date(today.year + shift, 1, 1), date(today.year + shift, 12, 31)
    return None


def first_of_month(today: date, months_ahead: int) -> date:
    years_ahead, month = divmod(today.month - 1 + months_ahead, 12)
    return date(today.year + years_ahead, month + 1, 1)


def _coming(today: date, month: int, day: int) -> date:
    """That date this year, or next year if it has passed."""
    has_passed = (month, day) < (today.month, today.day)
    return date(today.year + 1 if has_passed else today.year, month, day)


def _numeric(text: str, today: date) -> list[date]:
    """Unless the year comes first, the month may be either number: "03/04", but not "25/12"."""
    first, second, *third = map(int, SEPARATOR.split(text))
    if first > 999:
        return [date(first, second, *third)]
    years = [year + 2000 if year < 100 else year for year in third]
    days = set()
    for month, day in ((first, second), (second, first)):
        with suppress(ValueError):
            days.add(date(years[0], month, day) if years else _coming(today, month, day))
    if not days:
        raise ValueError(f"{text} is no date in either order")
    return sorted(days)


def _by_date(parts: Parts, today: date) -> date:
    """As in "March 5, 2028", "March 5 next year", "last March 5", "March 5" and "the 5th"."""
    day, shift = parts["date"], parts.get("shift", 0)
    if "month" not in parts:
        if parts.get("period") != "month":
            shift = 1 if day < today.day else 0
        return _coming(today, first_of_month(today, shift).month, day)
    month = parts["month"]
    if "year" in parts:
        return date(parts["year"], month, day)
    if parts.get("period") == "year":
        return date(today.year + shift, month, day)
    coming = _coming(today, month, day)
    return coming.replace(year=coming.year - 1) if shift == -1 else coming


def _by_weekday(parts: Parts, today: date) -> list[date]:
    """People differ over "next Friday", and over "Friday" said on a Friday. Both get two days."""
    days_ahead, shift = parts["weekday"] - today.weekday(), parts.get("shift")
    if parts.get("period") == "week":  # "Friday next week"
        return [today + timedelta(days_ahead) + (shift or 0) * WEEK]
    coming = today + timedelta(days_ahead % 7)
    if shift == -1:
        return [coming - WEEK]
    if shift == 1:
        first = coming + WEEK if coming == today else coming
        return [first, first + WEEK]
    return [today, today + WEEK] if coming == today and shift is None else [coming]


def date_findings(
    prompt: Prompt, dates: list[When], now: datetime | None, needs: Needs
) -> Iterator[Finding]:
    """Resolve "tomorrow at 3pm". "Tomorrow" alone blocks a tool that `needs` an hour."""
    completed = with_days(prompt, dates)
    readings = _readings(prompt, dates, completed, now)
    unmet = not needs.isdisjoint({"day", "hour"}) and not any(meets(r, needs) for r in readings)
    for when, parts, reading in zip(dates, completed, readings, strict=True):
        if _is_a_rate(parts) or _names_goods(prompt, when):
            continue
        first, last = prompt.tokens[when.first], prompt.tokens[when.last]
        blocks = unmet and _is_a_moment(parts) and not last.told
        if blocks or not _speaks_for_itself(parts, reading):
            span = (first.start, last.end)
            yield Finding("date_time_ambiguity", span, reading.reason, reading.value, blocks)


def meets(reading: Reading, needs: Needs) -> bool:
    return reading.has_day and (reading.has_hour or "hour" not in needs)


def _is_a_rate(parts: Parts) -> bool:
    """Nothing is left open by "every 3 minutes"."""
    return parts.keys() == {"every", "length", "unit"}


def _is_a_moment(parts: Parts) -> bool:
    """As "Friday" and "in a few days" are, and "for two days" and "every Friday" are not."""
    return "soon" in parts or ("length" not in parts and "every" not in parts)


def _speaks_for_itself(parts: Parts, reading: Reading) -> bool:
    """As "2027-03-04" and "March 4, 2027 at 3pm" do."""
    return reading.explicit and reading.has_day and (reading.has_hour or "numeric_date" in parts)


def _names_goods(prompt: Prompt, when: When) -> bool:
    """As in "order 6 day planners"."""
    if not when.parts.keys() <= {"length", "unit", "part"}:
        return False
    before = prompt.tokens[max(when.first - 2, 0) : when.first]
    after = prompt.tokens[when.last + 1 : when.last + 2]
    return any("order" in token.actions for token in before) and any(map(is_content, after))


def _readings(
    prompt: Prompt, dates: list[When], completed: list[Parts], now: datetime | None
) -> list[Reading]:
    """The end of "tomorrow from 10pm to 2am" is not on the day that it was lent."""
    readings = [resolve(parts, now) for parts in completed]
    for end in range(1, len(dates)):
        start = end - 1
        borrowed = any(completed[at] is not dates[at].parts for at in (start, end))
        is_range = _form_a_range(prompt, dates[start], dates[end])
        if borrowed and is_range and _is_earlier(readings[end], readings[start]):
            readings[end] = UNCLEAR
    return readings


def _is_earlier(one: Reading, other: Reading) -> bool:
    return isinstance(one.value, str) and isinstance(other.value, str) and one.value < other.value


def _form_a_range(prompt: Prompt, start: When, end: When) -> bool:
    """As in "2pm to 4pm" and "Monday or Tuesday"."""
    if end.first - start.last >= 4:
        return False
    return any(token.text in RANGE_WORDS for token in prompt.tokens[start.last + 1 : end.first + 1])


def _lacks_a_day(parts: Parts) -> bool:
    return ("clock" in parts or "part" in parts) and ANY_DAYS.isdisjoint(parts)


def with_days(prompt: Prompt, dates: list[When]) -> list[Parts]:
    """A time of day belongs to the day that the prompt names, and to none if that is in doubt."""
    unread = UnreadDays(prompt, dates)
    completed = [NO_CLEAR_DAY if unread.was_misread(when) else when.parts for when in dates]
    days = [at for at, parts in enumerate(completed) if not ANY_DAYS.isdisjoint(parts)]
    times = [at for at, parts in enumerate(completed) if _lacks_a_day(parts)]
    if times and all(completed[at].get("day") == 0 for at in days):
        named_in = {token.told for token in unread.mentions()}
        for at in times:
            if _is_for_an_unread_day(prompt, dates[at], named_in):
                completed[at] = NO_CLEAR_DAY
        times = [at for at in times if _lacks_a_day(completed[at])]
    if not days:
        return completed
    has_one_free_day = len(days) == 1 and "clock" not in completed[days[0]]
    if has_one_free_day and len(times) == 1:  # "tomorrow with Lee at 3pm" is one moment
        [day], [time] = days, times
        completed[day] = completed[time] = completed[day] | completed[time]
        return completed
    otherwise = completed[days[0]] if has_one_free_day else NO_CLEAR_DAY
    for at in times:
        lender = _other_end_of_range(prompt, dates, completed, at) or otherwise
        lent = cast(Parts, {name: value for name, value in lender.items() if name not in NOT_LENT})
        completed[at] = lent | completed[at]
    return completed


def _is_for_an_unread_day(prompt: Prompt, time: When, named_in: Container[str]) -> bool:
    """As in "on my birthday at 2pm". A day inside a message is not the day on which to send it."""
    says_its_own_day = time.parts.get("shift") == 0  # "this evening"
    gets_no_day = time.parts.keys() & {"month", "soon", "every"}  # "3pm in May"
    if says_its_own_day or gets_no_day:
        return False
    return "" in named_in or prompt.tokens[time.last].told in named_in


def _other_end_of_range(
    prompt: Prompt, dates: list[When], completed: list[Parts], at: int
) -> Parts | None:
    """The end that has the day, in "Friday 2pm to 4pm" or "2pm to 4pm on Friday"."""
    before, after = at - 1, at + 1
    day_comes_first = before >= 0 and not ONE_DAY.isdisjoint(completed[before])
    if day_comes_first and _form_a_range(prompt, dates[before], dates[at]):
        return completed[before]
    day_comes_last = after < len(dates) and not ANY_DAYS.isdisjoint(completed[after])
    if day_comes_last and _form_a_range(prompt, dates[at], dates[after]):
        return completed[after]
    return None
