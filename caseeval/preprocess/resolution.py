"""What an expression of time can mean. It never invents an hour, and never picks between two readings."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from caseeval.preprocess.dates import DAYS, MINUTES

Parts = dict[str, Any]
SOME_DAY = datetime(
    2001, 1, 3, 0, 0
)  # without `now`, readings are counted from here and no value is given


@dataclass(frozen=True)
class Reading:
    value: str | tuple[str, ...] | None
    reason: str
    has_day: bool = False  # exactly one day
    has_hour: bool = False  # exactly one time
    explicit: bool = False  # needs no `now`


def resolve(parts: Parts, now: datetime | None) -> Reading:
    try:
        reading = _resolve(parts, now or SOME_DAY)
    except (ValueError, OverflowError):
        return Reading(None, "there is no such date")
    if now or reading.explicit or reading.value is None:
        return reading
    reason = (
        "relative to now, which was not given"
        if reading.has_day
        else reading.reason.partition(":")[0]
    )
    return Reading(None, reason, reading.has_day, reading.has_hour)


def _resolve(parts: Parts, now: datetime) -> Reading:
    if "stamp" in parts:
        return Reading(parts["stamp"].upper(), "explicit", True, True, True)
    if "every" in parts or parts.keys() <= {"length", "unit", "hedge", "shift"}:
        return Reading(
            None, "a duration or a repeat, not a moment", "clock" in parts, "clock" in parts
        )
    if parts.get("ahead"):
        parts = {**parts, "offset": parts["length"]}
    if (
        "unclear" in parts or "offset" in parts and not DAYS.isdisjoint(parts)
    ):  # "Friday in two weeks"
        return Reading(None, "the day is not clear")
    minutes = parts["offset"] * MINUTES.get(parts["unit"], 0) if "offset" in parts else 0
    exact = "hedge" not in parts and "soon" not in parts
    if parts.keys() == {"now"} or exact and minutes and (minutes % 1440 or parts["unit"] == "hour"):
        moment = now + timedelta(minutes=minutes)
        if now.tzinfo:  # elapsed time, across a change of the clocks
            moment = (now.astimezone(UTC) + timedelta(minutes=minutes)).astimezone(now.tzinfo)
        return Reading(_iso(moment), f"resolves to {_iso(moment)}", True, True)
    days, times = _days(parts, now.date()), _times(parts)
    explicit = "year" in parts or len(parts.get("numeric_date", "")) > 7
    if days is None or "soon" in parts and not days:
        return _period(parts, now.date())
    days = [day + timedelta(parts.get("moved", 0)) for day in days]
    zone = UTC if parts.get("zone") in ("utc", "gmt") else None if "zone" in parts else now.tzinfo
    if not days:  # a time of day alone: today's if it is still ahead, else tomorrow's
        latest = max(times, default=timedelta(hours=int(parts.get("part", "0-24").split("-")[1])))
        past = datetime.combine(now.date(), time()) + latest <= now.replace(tzinfo=None)
        days = [now.date() + timedelta(past and parts.get("shift") != 0)]
    midnights = [datetime.combine(day, time(), zone) for day in days]
    if times and exact:
        values = [
            text
            for midnight in midnights
            for offset in times
            for text in _wall_clock(midnight + offset)
        ]
    elif "part" in parts and not times and "hedge" not in parts:
        hours = [timedelta(hours=int(hour)) for hour in parts["part"].split("-")]
        values = ["/".join(_iso(midnight + hour) for hour in hours) for midnight in midnights]
    else:
        values = [day.isoformat() for day in days]
    if len(values) != 1:
        reason = (
            f"more than one reading: {' or '.join(values)}"
            if values
            else "the clocks skip that time"
        )
        return Reading(tuple(values) or None, reason, len(days) == 1, False, explicit)
    has_day, has_hour = (
        exact or bool(times) or "part" in parts or "soon" in parts,
        bool(times) and exact,
    )
    reason = f"resolves to {values[0]}" if has_hour else f"no exact time: {values[0]}"
    return Reading(values[0], reason, has_day, has_hour, explicit)


def _iso(moment: datetime) -> str:
    return moment.isoformat(timespec="minutes")


def _wall_clock(moment: datetime) -> list[str]:
    """None in the hour that the clocks skip, and two in the hour that they repeat."""
    if moment.tzinfo and moment.astimezone(UTC).astimezone(moment.tzinfo).hour != moment.hour:
        return []
    return list(dict.fromkeys(_iso(moment.replace(fold=fold)) for fold in (0, 1)))


def _days(parts: Parts, today: date) -> list[date] | None:
    """The days meant: none if no day is named, and None for a longer period."""
    if "numeric_date" in parts:
        a, b, *rest = map(int, parts["numeric_date"].replace("-", "/").replace(".", "/").split("/"))
        if a > 999:
            return [date(a, b, rest[0])]
        days = set()
        for month, day in ((a, b), (b, a)):
            with suppress(ValueError):
                days.add(
                    date(rest[0] + 2000 * (rest[0] < 100), month, day)
                    if rest
                    else _coming(today, month, day)
                )
        return sorted(days) or [date(0, 0, 0)]
    if "date" in parts:
        if "year" in parts:
            return [date(parts["year"], parts["month"], parts["date"])]
        if "month" in parts and parts.get("period") == "year":
            return [date(today.year + parts.get("shift", 0), parts["month"], parts["date"])]
        if "month" in parts and parts.get("shift") == -1:
            coming = _coming(today, parts["month"], parts["date"])
            return [coming.replace(year=coming.year - 1)]
        month = today.month + (
            parts.get("shift", 0) if parts.get("period") == "month" else parts["date"] < today.day
        )
        return [_coming(today, parts.get("month", (month - 1) % 12 + 1), parts["date"])]
    if "day" in parts:
        return [today + timedelta(parts["day"])]
    if "weekday" in parts:
        in_this_week = today + timedelta(parts["weekday"] - today.weekday())
        coming = today + timedelta((parts["weekday"] - today.weekday()) % 7)
        if parts.get("period") == "week":
            return [in_this_week + timedelta(7 * parts.get("shift", 0))]
        if parts.get("shift") == -1:
            return [coming - timedelta(7)]
        if parts.get("shift") == 1:  # the first one ahead, or the one after it
            first = coming + timedelta(7 * (coming == today))
            return [first, first + timedelta(7)]
        return (
            [today, today + timedelta(7)] if coming == today and "shift" not in parts else [coming]
        )
    if (
        "offset" in parts
        and MINUTES.get(parts["unit"])
        and "soon" not in parts
        and "hedge" not in parts
    ):
        return [today + timedelta(minutes=parts["offset"] * MINUTES[parts["unit"]])]
    return None if parts.keys() & {"period", "month", "offset"} else []


def _coming(today: date, month: int, day: int) -> date:
    return date(today.year + ((month, day) < (today.month, today.day)), month, day)


def _times(parts: Parts) -> list[timedelta]:
    if "clock" not in parts:
        return []
    hour, minute = parts["clock"]
    meridiem = parts.get("meridiem")
    if meridiem == "24" or hour > 12 or "zone" in parts and not meridiem:
        hours = [hour]
    elif meridiem:
        small_hours = (
            meridiem == "am" and hour % 12 < 6 and parts.get("part") == "18-24"
        )  # "tonight at 1am"
        hours = [hour % 12 + 12 * (meridiem == "pm") + 24 * small_hours]
    elif "part" in parts:
        start = int(parts["part"].split("-")[0])
        early, small_hours = start < 12 or start == 12 and hour == 11, start >= 18 and hour % 12 < 5
        hours = [hour % 12 + (0 if early else 24 if small_hours else 12)]
    elif parts.keys() & {
        "year",
        "numeric_date",
        "padded",
    }:  # beside a written-out date, 10:30 is on the 24-hour clock
        hours = [hour] if hour > 6 else [hour, hour + 12]
    else:
        hours = [hour % 12, hour % 12 + 12]
    return [timedelta(hours=hour, minutes=minute + parts.get("fraction", 0)) for hour in hours]


def _period(parts: Parts, today: date) -> Reading:
    """A week runs from Monday. Weekends and seasons differ by country, so they get no value."""
    shift, period = parts.get("shift", 0), parts.get("period")
    if period == "week":
        start = today + timedelta(7 * shift - today.weekday())
        end = start + timedelta(6)
    elif period == "month":
        start, end = (
            date(today.year + (m := today.month - 1 + shift + k) // 12, m % 12 + 1, 1)
            for k in (0, 1)
        )
        end -= timedelta(1)
    elif period == "year":
        start, end = date(today.year + shift, 1, 1), date(today.year + shift, 12, 31)
    else:
        return Reading(None, "no definite date or time")
    return Reading(f"{start}/{end}", f"a range of days: {start} to {end}")
