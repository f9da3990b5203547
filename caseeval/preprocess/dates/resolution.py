"""What an expression of time can mean. No hour is invented, and no reading is preferred."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from caseeval.preprocess.dates.clocks import times_of_day
from caseeval.preprocess.dates.days import named_days, named_period
from caseeval.preprocess.dates.parts import DAY, MINUTES, Hours, Parts, names_a_day

# Without `now`, readings are counted from here and no value is given.
SOME_DAY = datetime(2001, 1, 3)
DURATION_PARTS = frozenset({"length", "unit", "hedge", "shift"})
LONGER_THAN_A_DAY = frozenset({"period", "month", "offset", "soon"})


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
