"""Read each clause, word by word, into a demand."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from caseeval.preprocess.clauses import Clause
from caseeval.preprocess.contradictions import senses
from caseeval.preprocess.contradictions.demands import (
    AT_LEAST,
    AT_MOST,
    EXACTLY,
    KEPT,
    Claim,
    Demand,
    TimeOfDay,
    Value,
)
from caseeval.preprocess.dates.parts import DAY, DAY_PARTS, MINUTES, Hours, Parts, When
from caseeval.preprocess.lexicon import Tags
from caseeval.preprocess.morphology import roots
from caseeval.preprocess.prompt import Prompt
from caseeval.preprocess.tokens import Token, is_content, is_thing, token_at

LONGEST = 60  # words of a clause that are read
FINAL_ACTIONS = frozenset({"send", "delete", "order", "schedule", "cancel"})
ALTERING = frozenset({"delete", "edit", "switch", "cancel"})  # what "don't touch it" rules out
# Two times that differ only in these parts are one occasion.
INCIDENTAL_PARTS = frozenset({"shift", "every", "unit", "hedge", "padded", "soon"})
BEFORE_NOON = ("am", "6-12", "4-7")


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
        if self.keep and not senses.keeps_a_state(demand, self.keep):
            demand.claims += [
                Claim(axis, side, self.keep_is_negated, self.keep) for axis, side in KEPT
            ]
        if _only_looks_like_a_correction(demand):
            demand.tags.discard("correction")
            demand.refers = True
        demand.orders = senses.gives_an_order(demand)
        return demand

    def _read_token(self, at: int, token: Token) -> None:
        tags = {} if token.told else token.tags  # a quotation is only a name
        self.bound = _bound(tags, self.bound)
        if "negation" in tags and not self._is_the_verb_change(token):
            # Two negations cancel in English, and stress each other in Arabic.
            self.negated = token.is_arabic or not self.negated
            return
        opposable = "opposed" in tags and senses.is_opposable(self.demand, at)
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
        if "number" in token.tags and not token.told and senses.counts(demand.tokens, at):
            unit = _things_counted(demand.tokens[at + 1 : at + 3])
            demand.values.append(Value("number", token.tags["number"], unit, self.bound))
        elif senses.is_arabic_pair(token):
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
