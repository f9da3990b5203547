"""The parts of an expression of time, and those that give a clock time or a duration."""

from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple, TypedDict

from caseeval.preprocess.morphology import listed
from caseeval.preprocess.tokens import NOTHING, Token

HOUR, DAY = 60, 24 * 60  # minutes
MINUTES = {"second": 1 / 60, "minute": 1, "hour": HOUR, "day": DAY, "week": 7 * DAY}
DAY_PARTS = frozenset({"day", "weekday", "date", "numeric_date"})  # each names a day

AFTER_AN_HOUR = listed(
    "stop pause joiner preposition day weekday part shift filler every alternative hedge "
    "sequence purpose"
)
NIGHT = "18-24"


class Clock(NamedTuple):
    hour: int
    minute: int


class Hours(NamedTuple):
    """A part of the day, which the lexicon writes as "6-12"."""

    start: int
    end: int

    @classmethod
    def of(cls, part: str) -> "Hours":
        return cls(*map(int, part.split("-")))


class Parts(TypedDict, total=False):
    """What an expression says. "Next Friday morning" has a shift, a weekday and a part."""

    day: int  # counted from today
    weekday: int  # 0 for Monday
    date: int  # of the month
    month: int
    year: int
    numeric_date: str  # "4/3/27"
    stamp: str  # an ISO date and time
    period: str  # the "week" of "next week"
    shift: int  # -1 for "last", 0 for "this", 1 for "next"
    moved: float  # days: 7 in "a week from Friday"

    clock: Clock
    part: str  # of the day; see Hours
    meridiem: str  # "am", "pm", or "24" for the 24-hour clock
    padded: bool  # written as the 24-hour clock would: 11:00, but not 9:00
    oclock: bool
    fraction: int  # minutes: -15 for "quarter to"
    zone: str

    length: float  # of a duration, in units
    offset: float  # from now, in units
    unit: str
    ahead: bool  # the length is counted from now, as in "in an hour"

    now: bool
    every: bool  # it repeats
    hedge: bool  # "around", "before"
    soon: bool  # "later", "sometime"
    unclear: bool  # it names a day, but not one that the rules can work out


class Phrase(NamedTuple):
    """What a few tokens in a row say: "March 5", "3:30 pm"."""

    parts: Parts
    size: int  # tokens


@dataclass
class When:
    """A whole expression, of one phrase or several: "around 3:30 pm on March 5"."""

    first: int  # token indices
    last: int
    parts: Parts

    def among(self, tokens: list[Token]) -> list[Token]:
        """Its own tokens, out of the prompt's."""
        return tokens[self.first : self.last + 1]


@dataclass(slots=True)
class Cursor:
    """A place among tokens: `here[0]` is its token, and `here[-1]` the one before, or NOTHING."""

    tokens: list[Token]
    at: int

    def __getitem__(self, offset: int) -> Token:
        at = self.at + offset
        return self.tokens[at] if 0 <= at < len(self.tokens) else NOTHING

    def moved(self, offset: int) -> "Cursor":
        return Cursor(self.tokens, self.at + offset)


def names_a_day(parts: Parts) -> bool:
    return not DAY_PARTS.isdisjoint(parts)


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
    if "capital" in here[size].tags and here[size + 1].text == "time":  # "London time"
        parts["zone"] = here[size].text
        size += 2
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


def read_counted(here: Cursor) -> Phrase | None:
    """From the number in "3 days" or "two and a half hours", but not in "3 year old"."""
    count, after = here[0].tags["number"], here[1]
    counts = "ordinal" not in here[0].tags and here[2].text not in ("hand", "old")
    if counts and "unit" in after.tags:
        return _duration(here, 2, count, after.tags["unit"])
    if after.text in ("full", "whole", "and a half") and "unit" in here[2].tags:
        return _duration(here, 3, count + after.tags.get("fraction", 0) / 60, here[2].tags["unit"])
    return None


def read_span(here: Cursor) -> Phrase:
    """From a count and a unit in one: "half an hour", يومين."""
    minutes = here[0].tags["span"]
    fitting = [unit for unit in MINUTES if MINUTES[unit] <= minutes]
    unit = max(fitting, key=MINUTES.__getitem__)
    phrase = _duration(here, 1, minutes / MINUTES[unit], unit)
    if "indefinite" in here[-1].tags and _is_led_by_in(here):  # "in a fortnight"
        phrase.parts["ahead"] = True
    return phrase


def read_uncounted(here: Cursor, shifted: bool) -> Phrase | None:
    """From the unit in "an hour", "a few days", بعد ساعة or "the day after"."""
    before, unit, after = here[-1], here[0].tags["unit"], here[1]
    starts_a_date = unit == "day" and here[0].is_arabic and "digits" in after.tags  # يوم 1 مارس
    one_follows = after.tags.get("number") == 1 and not starts_a_date  # ساعة واحدة
    lies_ahead = "ahead" in before.tags and not shifted and "definite" not in here[0].tags
    is_arabic_singular = here[0].is_arabic and (one_follows or lies_ahead)
    if unit != "second" and (before.has("indefinite", "few", "some") or is_arabic_singular):
        phrase = _duration(here, 2 if one_follows else 1, 1, unit)
        if before.has("few", "some"):
            phrase.parts["soon"] = True
        elif "indefinite" in before.tags and _is_led_by_in(here):
            phrase.parts["ahead"] = True
        return phrase
    if before.text == "the" and unit in ("day", "week") and after.text in ("before", "after"):
        return _duration(here, 1, 1, unit)
    return None


def _is_led_by_in(unit: Cursor) -> bool:
    """In "in an hour", the article stands between the lead and the unit."""
    lead = unit[-3] if unit[-2].text == "a" else unit[-2]
    return "ahead" in lead.tags


def _duration(here: Cursor, size: int, count: float, unit: str) -> Phrase:
    """After `size` tokens may come "and a half" or "and 20 minutes", and then "from now"."""
    extra = size + 1 if here[size].text in ("and", "و") else size
    smaller = here[extra + 1].tags.get("unit", "")
    starts_a_time = here[size].text.endswith((" past", " to"))  # "an hour half past two"
    if "fraction" in here[extra].tags and not starts_a_time:
        count += here[extra].tags["fraction"] / 60
        size = extra + 1
    elif "number" in here[extra].tags and 0 < MINUTES.get(smaller, 0) < MINUTES.get(unit, 0):
        count = count * MINUTES[unit] / MINUTES[smaller] + here[extra].tags["number"]
        size, unit = extra + 2, smaller
    following = here[size]
    if following.text == "ago":
        return Phrase({"offset": -count, "unit": unit}, size + 1)
    if following.text == "later" or "hence" in following.tags:
        return Phrase({"offset": count, "unit": unit}, size + 1)
    return Phrase({"length": count, "unit": unit}, size)
