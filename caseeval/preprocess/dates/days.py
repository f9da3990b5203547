"""The days of the calendar that an expression can mean. One that does not exist is a ValueError."""

import re
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from caseeval.preprocess.dates.parts import MINUTES, Parts

WEEK = timedelta(weeks=1)
SEPARATOR = re.compile("[-/.]")


class Period(NamedTuple):
    first: date
    last: date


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
    is_exact_offset = "offset" in parts and "soon" not in parts and "hedge" not in parts
    if is_exact_offset and parts["unit"] in MINUTES:
        return [today + timedelta(minutes=parts["offset"] * MINUTES[parts["unit"]])]
    return []


def named_period(parts: Parts, today: date) -> Period | None:
    """As in "next week", from Monday. Weekends and seasons differ by country, so they get none."""
    shift = parts.get("shift", 0)
    match parts.get("period"):
        case "week":
            monday = today - timedelta(today.weekday()) + shift * WEEK
            return Period(monday, monday + timedelta(6))
        case "month":
            following = _first_of_month(today, shift + 1)
            return Period(_first_of_month(today, shift), following - timedelta(1))
        case "year":
            return Period(date(today.year + shift, 1, 1), date(today.year + shift, 12, 31))
    return None


def _first_of_month(today: date, months_ahead: int) -> date:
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
    days = set()
    for month, day in ((first, second), (second, first)):
        with suppress(ValueError):
            days.add(date(_full_year(*third), month, day) if third else _coming(today, month, day))
    if not days:
        raise ValueError(f"{text} is no date in either order")
    return sorted(days)


def _full_year(year: int) -> int:
    return year + 2000 if year < 100 else year


def _by_date(parts: Parts, today: date) -> date:
    """As in "March 5, 2028", "March 5 next year", "last March 5", "March 5" and "the 5th"."""
    day, shift = parts["date"], parts.get("shift", 0)
    if "month" not in parts:
        if parts.get("period") != "month":
            shift = 1 if day < today.day else 0
        return _coming(today, _first_of_month(today, shift).month, day)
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
