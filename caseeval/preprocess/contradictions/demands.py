"""What one clause asks for: its claims, its values, and the words that say about what."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from caseeval.preprocess.clauses import Clause, Prompt
from caseeval.preprocess.dates.clocks import DAY, DAY_PARTS, MINUTES, Hours, Parts, When
from caseeval.preprocess.lexicon import Tags
from caseeval.preprocess.morphology import roots
from caseeval.preprocess.tokens import Token, any_has, is_content, is_thing, token_at

# The axes and sides that a bare "keep it" claims.
KEPT = (("exist", 1), ("plan", 1), ("own", 1), ("change", 1))
AT_MOST, EXACTLY, AT_LEAST = -1, 0, 1
TODAY = "day0"  # in Demand.when


LONGEST = 60  # words of a clause that are read
FINAL_ACTIONS = frozenset({"send", "delete", "order", "schedule", "cancel"})
ALTERING = frozenset({"delete", "edit", "switch", "cancel"})  # what "don't touch it" rules out
# Two times that differ only in these parts are one occasion.
INCIDENTAL_PARTS = frozenset({"shift", "every", "unit", "hedge", "padded", "soon"})
BEFORE_NOON = ("am", "6-12", "4-7")


THROUGHOUT = ("all", "طول", "طوال")  # "on all night"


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


def read_demands(prompt: Prompt, dates: list[When]) -> list[Demand]:
    """A demand for each clause, completed from its neighbour where it is only a fragment."""
    dated = {token: when.parts for when in dates for token in when.among(prompt.tokens)}
    demands = [_Reader(clause, dated).read() for clause in prompt.clauses]
    for demand, following in pairwise(demands):
        if not following.words and not following.values:  # "to Dana, and nobody else"
            demand.tags |= following.tags & {"sole", "exact", "total"}
        if "without" in following.clause.link.tags:  # "I left it without a lock"
            following.orders &= demand.orders
        elif "modal" in demand.tags and _is_a_lone_word(following):  # "must be on and off"
            following.orders |= demand.orders
    return demands


def _is_a_lone_word(demand: Demand) -> bool:
    return len(demand.words) == 1 and not demand.has("subject", "copula")


class _Reader:
    """Holds what the words so far mean for the next one: a negation, a preposition, a limit."""

    def __init__(self, clause: Clause, dated: Mapping[Token, Parts]) -> None:
        tokens = [token for token in clause.tokens[:LONGEST] if token.told != "body"]
        if len(tokens) == 2 and "nobody" in tokens[1].tags:  # "invite no one" negates its verb
            tokens.reverse()
        tags = {tag for token in tokens if not token.told for tag in token.tags}
        self.demand = Demand(clause, tokens, tags)
        self.dated = dated
        self.negated = "without" in clause.link.tags
        self.qualifying = False
        self.bound = _bound(tokens[-1].tags, EXACTLY) if tokens else EXACTLY  # "five at least"
        self.keep = clause.link if "keeping" in clause.link.tags else None
        self.keep_is_negated = False

    def read(self) -> Demand:
        demand = self.demand
        for at, token in enumerate(demand.tokens):
            self._read_token(at, token)
        if self.keep and not keeps_a_state(demand, self.keep):
            demand.claims += [
                Claim(axis, side, self.keep_is_negated, self.keep) for axis, side in KEPT
            ]
        if _only_looks_like_a_correction(demand):
            demand.tags.discard("correction")
            demand.refers = True
        demand.orders = gives_an_order(demand)
        return demand

    def _read_token(self, at: int, token: Token) -> None:
        tags = {} if token.told else token.tags  # a quotation is only a name
        self.bound = _bound(tags, self.bound)
        if "negation" in tags and not self._is_the_verb_change(token):
            # Two negations cancel in English, and stress each other in Arabic.
            self.negated = token.is_arabic or not self.negated
            return
        opposable = "opposed" in tags and is_opposable(self.demand, at)
        if opposable:
            self._claim_sides(token)
        if "keeping" in tags and not self.keep:
            self.keep, self.keep_is_negated = token, self.negated
        if "action" in tags or at == self.demand.clause.head:
            self._claim_actions(at, token, tags)
        self._note_reference(tags, opposable)
        self._note_preposition(token, tags, opposable)
        if token in self.dated:
            self._add_time(token, tags, opposable)
        else:
            self._add_number_or_word(at, token)

    def _is_the_verb_change(self, token: Token) -> bool:
        """غير is "change" at the start of a clause, and "not" further on."""
        return token.text == "غير" and not (self.demand.words or self.negated or self.keep)

    def _claim_sides(self, token: Token) -> None:
        """In "don't send the private files", the negation is spent on the verb."""
        denied = self.demand.denied
        if denied and denied.actions and "particle" not in token.tags:
            return
        sides = token.tags["opposed"]
        self.demand.claims += [Claim(axis, side, self.negated, token) for axis, side in sides]

    def _claim_actions(self, at: int, token: Token, tags: Tags) -> None:
        """To delete a thing touches it, and "don't contact her at all" rules out every way."""
        clause, claims = self.demand.clause, self.demand.claims
        is_ordered = at == clause.head and not self.negated
        is_banned = self.negated and "total" in self.demand.tags
        if is_ordered and "keeping" not in tags and not ALTERING.isdisjoint(clause.actions):
            claims.append(Claim("touch", 0, False, token))
        if is_ordered or is_banned:
            final = [action for action in tags.get("action", ()) if action in FINAL_ACTIONS]
            claims += [Claim(f"any {action}", 0, self.negated, token) for action in final]

    def _note_reference(self, tags: Tags, opposable: bool) -> None:
        """A pronoun points back, and so does the ending of a verb: احذفه."""
        verb_has_object = "suffixed" in tags and (opposable or len(self.demand.words) < 2)
        if "pronoun" in tags or "same" in tags or verb_has_object:
            self.demand.refers = True

    def _note_preposition(self, token: Token, tags: Tags, opposable: bool) -> None:
        """In "the note to Lee must go", what qualifies runs from "to" until "must"."""
        is_preposition = "preposition" in tags and not opposable and token.text not in ("of", "as")
        if is_preposition or "attached" in tags:
            self.qualifying = True
        elif "modal" in tags or "copula" in tags or "keeping" in tags:
            self.qualifying = False

    def _add_time(self, token: Token, tags: Tags, opposable: bool) -> None:
        demand, parts = self.demand, self.dated[token]
        demand.dated.append(token)
        self.bound = tags.get("limit", self.bound)  # "before 3pm"
        if "now" in parts or opposable:  # "later" may be a direction, as in "move it later"
            return
        values = _time_values(parts, self.bound)
        demand.values += [value for value in values if value not in demand.values]
        telling = {name: part for name, part in parts.items() if name not in INCIDENTAL_PARTS}
        demand.when.update(f"{name}{part}" for name, part in telling.items())
        if "soon" in tags:
            demand.when.add(token.text)

    def _add_number_or_word(self, at: int, token: Token) -> None:
        demand = self.demand
        if "number" in token.tags and not token.told and counts(demand.tokens, at):
            unit = _things_counted(demand.tokens[at + 1 : at + 3])
            demand.values.append(Value("number", token.tags["number"], unit, self.bound))
        elif is_arabic_pair(token):
            singular = token.text.removesuffix("تين") + "ه"
            demand.values.append(Value("number", 2, roots(singular), self.bound))
        elif token.told or (is_content(token) and not _only_points_back(demand.tokens, at)):
            demand.words.append(token)
            if self.qualifying:
                demand.qualifiers.append(token)
            if self.negated and not demand.denied:
                demand.denied = token


def _bound(tags: Tags, otherwise: int) -> int:
    if "at_most" in tags:
        return AT_MOST
    return AT_LEAST if "at_least" in tags else otherwise


def _only_points_back(tokens: list[Token], at: int) -> bool:
    """As the noun of "that file" does."""
    return is_thing(tokens[at]) and "demonstrative" in token_at(tokens, at - 1).tags


def _only_looks_like_a_correction(demand: Demand) -> bool:
    """While "make that six" corrects, "make that ticket a return" refers."""
    tokens = demand.tokens
    return len(tokens) > 2 and tokens[0].text == "make that" and tokens[1] in demand.words


def _things_counted(following: list[Token]) -> frozenset[str]:
    """The roots of every word in "3 toner cartridges"."""
    unit: set[str] = set()
    for token in following:
        if not is_content(token) or "attached" in token.tags:
            break
        unit |= token.roots
    return frozenset(unit)


def _time_values(parts: Parts, bound: int) -> Iterator[Value]:
    """There are two values in "Friday at 3pm": a time of day and a weekday."""
    if "clock" in parts:
        hour, minute = parts["clock"]
        minutes = hour % 12 * 60 + minute + parts.get("fraction", 0)
        yield Value("clock", TimeOfDay(minutes, _is_afternoon(parts)), bound=bound)
    elif "part" in parts:
        yield Value("part", Hours.of(parts["part"]), bound=bound)
    for name in sorted(DAY_PARTS):
        if name in parts:
            yield Value(name, (parts.get(name), parts.get("month")))
    if "length" in parts:
        minutes_each = MINUTES.get(parts["unit"], 30 * DAY)
        yield Value("length", parts["length"] * minutes_each, bound=bound)


def _is_afternoon(parts: Parts) -> bool | None:
    half = parts.get("meridiem") or parts.get("part")
    if half == "24":
        return parts["clock"].hour >= 12
    return None if half is None else half not in BEFORE_NOON


def is_opposable(demand: Demand, at: int) -> bool:
    """The "on" of "turn it on" has an opposite, and that of "on Monday" has none."""
    token = demand.tokens[at]
    if "keeping" in token.tags:
        return False
    if "particle" in token.tags:
        return _is_a_state(demand, at)
    is_the_subject = at == 0 and "definite" in token.tags
    return not is_the_subject


def _is_a_state(demand: Demand, at: int) -> bool:
    """Whether a particle is a state, as in "it is on" and "turn up the heat", or a preposition."""
    tokens = demand.tokens
    before, particle, after = tokens[at - 1], tokens[at], token_at(tokens, at + 1)
    comes_last = at + 1 == len(tokens)
    closes = comes_last or after.text in THROUGHOUT
    noun_follows = is_content(after) or "article" in after.tags
    governs_nothing = closes or not noun_follows or particle.text in ("off", "out")
    describes = closes or (governs_nothing and before.has("copula", "suffixed"))
    if particle.text in ("on", "off") and describes:
        return True
    if particle.text == "in" and not comes_last and "switching" not in before.tags:
        return False
    if all(other is particle or other.has("simultaneous", "filler") for other in tokens):
        return True
    follows_its_verb = at > 0 and "switching" in before.tags
    return "switching" in demand.tags and (governs_nothing or follows_its_verb)


def counts(tokens: list[Token], at: int) -> bool:
    """The "one" of "that one" counts nothing, and nor does وحده, "alone"."""
    token = tokens[at]
    if "number" not in token.tags or {"sole", "suffixed"} <= token.tags.keys():
        return False
    return not (token.text == "one" and token_at(tokens, at - 1).has("article", "pronoun"))


def is_arabic_pair(token: Token) -> bool:
    """As نسختين is two copies."""
    return len(token.text) > 4 and token.text.endswith("تين") and "definite" not in token.tags


def keeps_a_state(demand: Demand, keep: Token) -> bool:
    """As in "keep it locked", and not in "keep my shares" or "keep the red one"."""
    plurals = [
        noun
        for article, noun in pairwise(demand.tokens)
        if "article" in article.tags and noun.ending == "s"
    ]
    return any(
        claim.token.start > keep.start and claim.axis != "colour" and claim.token not in plurals
        for claim in demand.claims
    )


def gives_an_order(demand: Demand) -> bool:
    """As "lock it" and "it must be locked" do, and "I locked it" and "it is locked" do not."""
    tokens = demand.tokens
    first = next((t for t in tokens if "filler" not in t.tags or t.has("copula", "keeping")), None)
    if first is None or "modal" in demand.tags or first.text == "have" or "keeping" in first.tags:
        return True
    if _narrates(demand, first):
        return False
    if not any_has(tokens[:6], "copula"):
        return True
    follows_a_courtesy = first is not tokens[0]
    may_be_a_verb = follows_a_courtesy or first.has("action", "opposed", "negation")
    return may_be_a_verb and not first.has("article", "pronoun", "copula")


def _narrates(demand: Demand, first: Token) -> bool:
    """As in "locked the door", "I lock it" and "yesterday I locked it"."""
    in_the_past = first.ending == "ed" and len(demand.tokens) > 1
    subject_follows_day = "day" in first.tags and "subject" in demand.tags
    return in_the_past or "subject" in first.tags or subject_follows_day
