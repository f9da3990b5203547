"""Read a time of day, and work out which hours of the 24 it can be."""

from datetime import timedelta

from caseeval.preprocess.dates.parts import Clock, Cursor, Hours, Parts, Phrase
from caseeval.preprocess.morphology import listed

AFTER_AN_HOUR = listed(
    "stop pause joiner preposition day weekday part shift filler every alternative hedge "
    "sequence purpose"
)
NIGHT = "18-24"


def read_clock(here: Cursor) -> Phrase | None:
    """Read "3:30", "six thirty pm", "at 8" or "9 in the morning". A bare number is no time."""
    face = _face(here)
    if face is None:
        return None
    parts, size = face
    hour, minute = parts["clock"]
    has_colon = "clock" in here[0].tags or ("colon" in here[1].tags and size > 1)
    if _is_on_the_24_hour_clock(here, hour, has_colon):
        parts["meridiem"] = "24"
    elif has_colon and hour >= 10:
        parts["padded"] = True
    suffixes = _suffixes(here.moved(size))
    parts.update(suffixes.parts)
    size += suffixes.size
    place = _place(here.moved(size))
    parts.update(place.parts)
    size += place.size
    is_a_time = has_colon or suffixes.size > 0 or _context_makes_it_a_time(here, size, hour)
    return Phrase(parts, size) if is_a_time and hour <= 24 and minute < 60 else None


def _face(here: Cursor) -> Phrase | None:
    """The hour and minute of "3:30", "615am", "3.30", "3 : 30" or "six thirty"."""
    tags, after = here[0].tags, here[1]
    if "clock" in tags:
        hour, minute, *_ = map(int, tags["clock"].split(":"))
        return _showing(hour, minute, size=1)
    number = tags["number"]
    if after.text == "and a half" and "unit" in here[2].tags:  # a duration
        return None
    if 100 <= number <= 1259 and "meridiem" in after.tags:
        return _showing(*divmod(int(number), 100), size=1)
    if "ordinal" in tags or not 0 <= number < 25:
        return None
    if "colon" in after.tags and here[2].text.isdigit() and len(here[2].text) == 2:
        return _showing(int(number), int(here[2].text), size=3)
    if "digits" not in tags and after.tags.get("number") in range(10, 60):
        return _showing(int(number), int(after.tags["number"]), size=2)
    return _showing(int(number), round(number % 1 * 100), size=1)


def _showing(hour: int, minute: int, size: int) -> Phrase:
    return Phrase({"clock": Clock(hour, minute)}, size)


def _is_on_the_24_hour_clock(here: Cursor, hour: int, has_colon: bool) -> bool:
    """As "15:00" and "09:00" are, and "noon", which the lexicon gives as 12:00."""
    if not 1 <= hour <= 12:
        return True
    return has_colon and (here[0].text.startswith("0") or "digits" not in here[0].tags)


def _suffixes(here: Cursor) -> Phrase:
    """Any of "o'clock", والنصف, "pm" and "UTC", in that order."""
    parts: Parts = {}
    for name in ("oclock", "fraction", "meridiem"):
        if name in here[0].tags:
            parts[name] = here[0].tags[name]
            here = here.moved(1)
    if "zone" in here[0].tags:
        parts["zone"] = here[0].text
    return Phrase(parts, len(parts))


def _place(here: Cursor) -> Phrase:
    """As in "London time"."""
    if "capital" in here[0].tags and here[1].text == "time":
        return Phrase({"zone": here[0].text}, 2)
    return Phrase({}, 0)


def _context_makes_it_a_time(here: Cursor, size: int, hour: int) -> bool:
    """As in "at 8", الساعة ٨, "half past 8" and "8 in the evening", but not in "at 8 shops"."""
    before, after = here[-1], here[size]
    if before.text.endswith("لساعه") or "fraction" in before.tags:
        return True
    if "part" in after.tags and "unsure" not in after.tags:
        return True
    if after.text == "in" and "part" in here[size + 2].tags:
        return True
    counts_nothing = not after.text or (after.has(*AFTER_AN_HOUR) and after.text != "of")
    return "clocklead" in before.tags and hour <= 12 and counts_nothing


def times_of_day(parts: Parts) -> list[timedelta]:
    """Each time after midnight that the expression can mean: two for "at 8", one for "8pm"."""
    if "clock" not in parts:
        return []
    hour, minute = parts["clock"]
    minute += parts.get("fraction", 0)
    return [timedelta(hours=each, minutes=minute) for each in _possible_hours(hour, parts)]


def _possible_hours(hour: int, parts: Parts) -> list[int]:
    meridiem = parts.get("meridiem")
    morning, evening, next_morning = hour % 12, hour % 12 + 12, hour % 12 + 24
    if meridiem == "24" or hour > 12 or ("zone" in parts and not meridiem):
        return [hour]
    if meridiem == "pm":
        return [evening]
    if meridiem:
        in_the_small_hours = morning < 6 and parts.get("part") == NIGHT  # "tonight at 1am"
        return [next_morning if in_the_small_hours else morning]
    if "part" in parts:
        return [_hour_during(Hours.of(parts["part"]), hour)]
    # Beside a written-out date, 10:30 is on the 24-hour clock. 3:30 may still be the afternoon.
    if parts.keys() & {"year", "numeric_date", "padded"}:
        return [hour] if hour > 6 else [hour, hour + 12]
    return [morning, evening]


def _hour_during(part: Hours, hour: int) -> int:
    """At night 9 is 21:00, and 2 is after midnight. الساعة ١١ الظهر is just before noon."""
    if part.start < 12 or (part.start == 12 and hour == 11):
        return hour % 12
    after_midnight = part.start >= 18 and hour % 12 < 5
    return hour % 12 + (24 if after_midnight else 12)
