"""What one clause asks for: its claims, its values, and the words that say about what."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from caseeval.preprocess.clauses import Clause, is_content, is_thing
from caseeval.preprocess.dates import MINUTES, When
from caseeval.preprocess.morphology import roots
from caseeval.preprocess.tokens import Token

LONGEST = 60  # words of a clause that are read
KEPT = (("exist", 1), ("plan", 1), ("own", 1), ("change", 1))  # what a bare "keep it" rules out

FINAL = {"send", "delete", "order", "schedule", "cancel"}
ALTERING = {"delete", "edit", "switch", "cancel"}  # what "don't touch it" rules out


class Claim(NamedTuple):
    axis: str
    side: int
    negated: bool
    token: Token


class Value(NamedTuple):
    kind: str  # number, length, clock, or a kind of day
    value: Any
    unit: frozenset[str] = frozenset()
    bound: int = 0  # -1 for "at most", 1 for "at least"


@dataclass
class Demand:
    clause: Clause
    tokens: list[Token]
    tags: set[str]
    words: list[Token] = field(default_factory=list)
    qualifiers: list[Token] = field(default_factory=list)  # the words that follow a preposition
    claims: list[Claim] = field(default_factory=list)
    denied: Token | None = None  # the first word under a negation
    values: list[Value] = field(default_factory=list)
    when: set[str] = field(default_factory=set)
    refers: bool = False  # by a pronoun
    orders: bool = False  # as opposed to stating a fact
    dated: list[Token] = field(default_factory=list)

    @property
    def single(self) -> bool:
        """It asks for one thing only, so that a second value cannot be for a second thing."""
        return bool(self.tags & {"exact", "sole"}) or any(
            t.tags.get("number") == 1 and "digits" not in t.tags for t in self.tokens
        )

    @property
    def today(self) -> bool:
        return all(part.startswith(("day0", "part", "clock", "meridiem")) for part in self.when)

    @property
    def preserves(self) -> bool:
        return any((claim.axis, claim.side) in KEPT for claim in self.claims)


class Pair(NamedTuple):
    earlier: Demand
    later: Demand
    new: list[Token]  # the later clause's words that nothing before it has
    together: bool  # they are said to hold at one time


def among(token: Token, words: list[Token]) -> bool:
    return any(token.roots & word.roots for word in words)


def read_demand(clause: Clause, dated: dict[int, When]) -> Demand:
    tokens = [token for token in clause.tokens[:LONGEST] if token.told != "body"]
    demand = Demand(
        clause, tokens, {tag for token in tokens if not token.told for tag in token.tags}
    )
    negated, qualified = bool(clause.link and "without" in clause.link.tags), False
    if len(tokens) == 2 and "nobody" in tokens[1].tags:  # "invite no one"
        tokens.reverse()
    bound = _bound(tokens[-1].tags, 0) if tokens else 0  # "five pages at least"
    keeper = (
        Claim("", 0, False, clause.link) if clause.link and "keeping" in clause.link.tags else None
    )
    for at, token in enumerate(tokens):
        tags = {} if token.told else token.tags
        bound = _bound(tags, bound)
        if "negation" in tags and not (
            token.text == "غير" and not demand.words and not negated and not keeper
        ):
            negated = (
                not negated or not token.text.isascii()
            )  # Arabic doubles a negation to stress it
            continue
        claims = "opposed" in tags and "keeping" not in tags and _stands(tokens, at, demand.tags)
        # In "don't send the private files", the negation is spent on the verb.
        if claims and not (demand.denied and demand.denied.acts and "particle" not in tags):
            demand.claims += [Claim(axis, side, negated, token) for axis, side in tags["opposed"]]
        if "keeping" in tags:
            keeper = keeper or Claim("", 0, negated, token)
        elif at == clause.head and ALTERING.intersection(clause.actions) and not negated:
            demand.claims.append(Claim("touch", 0, False, token))
        if "action" in tags and (
            negated and "total" in demand.tags or not negated and at == clause.head
        ):
            # "Don't contact her at all" rules out every way of doing it.
            demand.claims += [
                Claim(f"any {action}", 0, negated, token)
                for action in tags["action"]
                if action in FINAL
            ]
        demand.refers |= (
            "pronoun" in tags
            or "same" in tags
            or "suffixed" in tags
            and (len(demand.words) < 2 or claims)
        )
        qualified &= tags.keys().isdisjoint(("modal", "copula", "keeping"))
        qualified |= (
            "preposition" in tags
            and not claims
            and token.text not in ("of", "as")
            or "attached" in tags
        )
        if when := dated.get(id(token)):
            demand.dated.append(token)
            bound = tags.get("limit", bound)
            if "now" not in when.parts and not claims:
                demand.values += [
                    value for value in _time_values(when, bound) if value not in demand.values
                ]
                demand.when |= {token.text} if "soon" in tags else set()
                demand.when |= {
                    f"{k}{v}"
                    for k, v in when.parts.items()
                    if k not in ("shift", "every", "unit", "hedge", "padded", "soon")
                }
        elif "number" in tags and not _is_placeholder(tokens, at):
            demand.values.append(Value("number", tags["number"], _unit(tokens, at), bound))
        elif (
            len(token.text) > 4 and token.text.endswith("تين") and "definite" not in token.tags
        ):  # نسختين, two copies
            demand.values.append(Value("number", 2, roots(f"{token.text[:-3]}ه"), bound))
        elif not token.told and is_thing(token) and at and "demonstrative" in tokens[at - 1].tags:
            continue  # "that file" only points back
        elif token.told or is_content(token):
            demand.denied = demand.denied or (token if negated else None)
            demand.words.append(token)
            demand.qualifiers += [token] if qualified else []
    if keeper and not _names_a_state(demand, keeper.token):
        demand.claims += [keeper._replace(axis=axis, side=side) for axis, side in KEPT]
    if len(tokens) > 2 and tokens[0].text == "make that" and tokens[1] in demand.words:
        demand.tags.discard(
            "correction"
        )  # "make that six" corrects, and "make that ticket a return" refers
        demand.refers = True
    demand.orders = _orders(tokens, demand.tags)
    return demand


def _names_a_state(demand: Demand, keep: Token) -> bool:
    """As in "keep it locked", and not in "keep my shares" or "keep the red one"."""
    nouns = [
        b for a, b in pairwise(demand.tokens) if "article" in a.tags and b.tags.get("ending") == "s"
    ]
    return any(
        c.token.start > keep.start and c.axis != "colour" and c.token not in nouns
        for c in demand.claims
    )


def _bound(tags: dict[str, Any], otherwise: int) -> int:
    return -1 if "at_most" in tags else 1 if "at_least" in tags else otherwise


def _stands(tokens: list[Token], at: int, tags: set[str]) -> bool:
    """Whether a word is meant in its opposable sense: "turn it on" is, and "on Monday" is not."""
    token, after = tokens[at], tokens[at + 1] if at + 1 < len(tokens) else None
    if "particle" not in token.tags:
        return not ("definite" in token.tags and at == 0)
    lasting = after is not None and after.text in ("all", "طول", "طوال")  # "on all night"
    alone = (
        after is None
        or lasting
        or not (is_content(after) or "article" in after.tags)
        or token.text in ("off", "out")
    )
    if token.text in ("on", "off") and (
        after is None or lasting or alone and tokens[at - 1].tags.keys() & {"copula", "suffixed"}
    ):
        return True
    if token.text == "in" and after is not None and "switching" not in tokens[at - 1].tags:
        return False
    bare = all(other is token or other.tags.keys() & {"simultaneous", "filler"} for other in tokens)
    return bare or "switching" in tags and (alone or at > 0 and "switching" in tokens[at - 1].tags)


def _is_placeholder(tokens: list[Token], at: int) -> bool:
    """The "one" of "that one" counts nothing, and nor does وحده, "alone"."""
    if {"sole", "suffixed"} <= tokens[at].tags.keys():
        return True
    return (
        tokens[at].text == "one"
        and at > 0
        and bool(tokens[at - 1].tags.keys() & {"article", "pronoun"})
    )


def _unit(tokens: list[Token], at: int) -> frozenset[str]:
    """The things counted: every word of "3 toner cartridges"."""
    unit: set[str] = set()
    for token in tokens[at + 1 : at + 3]:
        if not is_content(token) or "attached" in token.tags:
            break
        unit |= token.roots
    return frozenset(unit)


def _orders(tokens: list[Token], tags: set[str]) -> bool:
    """Whether the clause asks for something, as opposed to stating a fact."""
    first = next(
        (t for t in tokens if "filler" not in t.tags or t.tags.keys() & {"copula", "keeping"}), None
    )
    if first is None or "modal" in tags or first.text == "have" or "keeping" in first.tags:
        return True
    past = first.tags.get("ending") == "ed" and len(tokens) > 1
    if past or "subject" in first.tags or "subject" in tags and "day" in first.tags:
        return False
    opens_with_verb = (
        bool(first.tags.keys() & {"action", "opposed", "negation"}) or first is not tokens[0]
    )
    states = any("copula" in token.tags for token in tokens[:6])
    return (
        not states
        or opens_with_verb
        and first.tags.keys().isdisjoint({"article", "pronoun", "copula"})
    )


def _time_values(when: When, bound: int) -> Iterator[Value]:
    parts = when.parts
    if "clock" in parts:
        hour, minute = parts["clock"]
        half = parts.get("meridiem") or parts.get("part")
        late = hour >= 12 if half == "24" else half and half not in ("am", "6-12", "4-7")
        yield Value(
            "clock", (hour % 12 * 60 + minute + parts.get("fraction", 0), late), bound=bound
        )
    elif "part" in parts:
        yield Value("part", tuple(map(int, parts["part"].split("-"))), bound=bound)
    for name in ("weekday", "day", "date", "numeric_date"):
        if name in parts:
            yield Value(name, (parts[name], parts.get("month")))
    if "length" in parts:
        yield Value("length", parts["length"] * MINUTES.get(parts["unit"], 43200), bound=bound)
