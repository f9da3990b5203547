"""What one clause asks for: its claims, its values, and the words that say about what."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from caseeval.preprocess.clauses import Clause
from caseeval.preprocess.tokens import Token

# The axes and sides that a bare "keep it" claims.
KEPT = (("exist", 1), ("plan", 1), ("own", 1), ("change", 1))
AT_MOST, EXACTLY, AT_LEAST = -1, 0, 1
TODAY = "day0"  # in Demand.when


class Claim(NamedTuple):
    """A side of one of the lexicon's axes: "don't unlock" is side 1 of "lock", negated."""

    axis: str
    side: int
    negated: bool
    token: Token


class TimeOfDay(NamedTuple):
    minutes: int  # since twelve
    afternoon: bool | None  # None where the prompt does not say


class Value(NamedTuple):
    """A number or a time: "at most 3 boxes" is a number, with a unit and a bound."""

    kind: str  # number, length, clock, part, or a kind of day
    value: Any  # a number, a TimeOfDay, Hours, or a day with its month
    unit: frozenset[str] = frozenset()  # the roots of the things counted
    bound: int = EXACTLY


@dataclass(slots=True)
class Demand:
    clause: Clause
    tokens: list[Token]  # without the text of a message
    tags: set[str]
    words: list[Token] = field(default_factory=list)  # the content words
    qualifiers: list[Token] = field(default_factory=list)  # those that follow a preposition
    dated: list[Token] = field(default_factory=list)  # the tokens of its dates and times
    claims: list[Claim] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    when: set[str] = field(default_factory=set)  # each part of its times, as in "weekday4"
    denied: Token | None = None  # the first word under a negation
    refers: bool = False  # by a pronoun
    orders: bool = False  # as opposed to stating a fact

    def has(self, *tags: str) -> bool:
        """Whether some word has any of these tags."""
        return not self.tags.isdisjoint(tags)

    def says(self, *texts: str) -> bool:
        return any(token.text in texts for token in self.tokens)

    def before(self, token: Token) -> Token:
        return self.tokens[self.tokens.index(token) - 1]

    @property
    def numbers(self) -> set[float]:
        return {value.value for value in self.values if value.kind == "number"}

    @property
    def asks_for_one(self) -> bool:
        """As "one pizza" and "only a pizza" do, so that a second size is not for a second pizza."""
        spells_one = any(t.tags.get("number") == 1 and "digits" not in t.tags for t in self.tokens)
        return spells_one or self.has("exact", "sole")

    @property
    def is_for_today(self) -> bool:
        """It names no other day."""
        return all(part.startswith((TODAY, "part", "clock", "meridiem")) for part in self.when)

    @property
    def keeps(self) -> bool:
        """It wants something to last, as "leave it on" and "save it" do."""
        return "keeping" in self.tags or any((c.axis, c.side) in KEPT for c in self.claims)


class Pair(NamedTuple):
    earlier: Demand
    later: Demand
    new: list[Token]  # the later clause's words that nothing before it has
    together: bool  # they are said to hold at one time

    @property
    def dropped(self) -> list[Token]:
        """The earlier clause's words that the later one does not repeat."""
        return [word for word in self.earlier.words if not among(word, self.later.words)]

    def both_have(self, tag: str) -> bool:
        return tag in self.earlier.tags and tag in self.later.tags

    def either_has(self, tag: str) -> bool:
        return tag in self.earlier.tags or tag in self.later.tags


class Clash(NamedTuple):
    """Two words that exclude each other, in the prompt's order."""

    first: Token
    second: Token
    axis: str | None = None  # None where one only negates the other


def among(token: Token, words: Iterable[Token]) -> bool:
    """Whether some form of the token is one of the words."""
    return any(not token.roots.isdisjoint(word.roots) for word in words)
