"""What an expression of time is made of, and the place from which one is read."""

from dataclasses import dataclass
from typing import NamedTuple, TypedDict

from caseeval.preprocess.tokens import NOTHING, Token

HOUR, DAY = 60, 24 * 60  # minutes
MINUTES = {"second": 1 / 60, "minute": 1, "hour": HOUR, "day": DAY, "week": 7 * DAY}
DAY_PARTS = frozenset({"day", "weekday", "date", "numeric_date"})  # each names a day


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
