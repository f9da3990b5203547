"""Find two clauses that cannot both be obeyed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from caseeval.preprocess.clauses import Clause, Prompt, is_content
from caseeval.preprocess.dates import MINUTES, When
from caseeval.preprocess.tokens import Token
from caseeval.preprocess.verdict import Finding

WINDOW = 6  # clauses that each one is compared with, which keeps the time linear
LONGEST = 60  # words of a clause that are read
OBJECT = ("ه", "ها", "هم", "يه", "يها", "يهم", "وه")
KEPT = (("exist", 1), ("plan", 1), ("own", 1))


class Claim(NamedTuple):
    axis: str
    side: int
    negated: bool
    token: Token


class Value(NamedTuple):
    kind: str  # number, clock, day, length or name
    value: Any
    unit: frozenset[str] = frozenset()
    bound: int = 0  # -1 for "at most", 1 for "at least"


@dataclass
class Reading:
    """What one clause asks for."""

    clause: Clause
    words: list[Token] = field(default_factory=list)  # that say what it is about
    qualifiers: set[int] = field(default_factory=set)  # the starts of those that follow a preposition
    claims: list[Claim] = field(default_factory=list)
    denied: Token | None = None  # the first word under a negation
    values: list[Value] = field(default_factory=list)
    when: set[str] = field(default_factory=set)
    refers: bool = False  # by a pronoun
    orders: bool = False
    tags: set[str] = field(default_factory=set)


def contradictions(prompt: Prompt, dates: list[When]) -> Iterator[Finding]:
    if len(prompt.clauses) < 2:
        return
    dated = {id(token): when for when in dates for token in prompt.tokens[when.first : when.last + 1]}
    readings = [_read(clause, dated) for clause in prompt.clauses]
    together = "simultaneous" in prompt.tags
    for at, later in enumerate(readings):
        # A correction or a condition can stand in a clause of its own, just before or after.
        if (
            later.clause.asks
            or any(r.tags & {"condition"} for r in readings[at : at + 1])
            or _corrects(readings[at + 1 : at + 2])
        ):
            continue
        for back in range(at - 1, max(at - WINDOW, 0) - 1, -1):
            earlier, between = readings[back], readings[back + 1 : at + 1]
            links = [r.clause.link.tags for r in between if r.clause.link]
            if (
                _corrects(between)
                or any("alternative" in link for link in links)
                or "purpose" in links[-1]
                and "modal" not in later.tags
            ):
                break
            if (
                any("condition" in r.tags for r in between)
                or not together
                and any(_steps(r, earlier) for r in between[:-1])
            ):
                break
            if earlier.clause.asks or "condition" in earlier.tags:
                continue
            context = [word for r in readings[max(back - 2, 0) : at] for word in r.words]
            reason = _opposed(earlier, later, context, together, prompt) or _two_values(
                earlier, later, context
            )
            if reason:
                span = (earlier.clause.tokens[0].start, later.clause.tokens[-1].end)
                yield Finding("contradiction", span, reason, None, True)
                break


def _corrects(readings: list[Reading]) -> bool:
    return any(
        "correction" in r.tags or [t.text for t in r.clause.tokens] in (["no"], ["لا"]) for r in readings
    )


def _steps(reading: Reading, earlier: Reading) -> bool:
    """Whether the clause moves on to another time or another thing."""
    own = {
        t.text
        for t in reading.clause.tokens
        if "sequence" in t.tags and "opposed" not in t.tags and not t.told
    }
    return bool(own - {t.text for t in earlier.clause.tokens[:LONGEST]})


def _read(clause: Clause, dated: dict[int, When]) -> Reading:
    tokens = [token for token in clause.tokens[:LONGEST] if token.told != "body"]
    tags = {tag for token in tokens if not token.told for tag in token.tags}
    reading = Reading(clause, tags=tags)
    negated, qualified, bound = bool(clause.link and "without" in clause.link.tags), False, 0
    for at, token in enumerate(tokens):
        own, after = token.tags if not token.told else {}, tokens[at + 1] if at + 1 < len(tokens) else None
        bound = -1 if "at_most" in own else 1 if "at_least" in own else bound
        if "negation" in own and not (token.text == "غير" and at == 0):
            negated = not negated or not token.text.isascii()  # Arabic doubles a negation to stress it
            continue
        if "particle" in own:
            alone = after is None or not (
                is_content(after) or after.tags.keys() & {"article", "pronoun"} or after.text == "of"
            )
            stands = (
                "switching" in tags
                and (alone or at > 0 and "switching" in tokens[at - 1].tags)
                or len(tokens) == 1
            )
        else:
            stands = not ("definite" in own and at == 0) and not (
                at and "article" in tokens[at - 1].tags and after is None and "topic" in own
            )
        if stands and "opposed" in own and token.text not in ("keep", "keeping", "kept"):
            reading.claims += [Claim(axis, side, negated, token) for axis, side in own["opposed"]]
        reading.refers |= (
            "pronoun" in own
            or not token.text.isascii()
            and token.text.endswith(OBJECT)
            and (at < 2 or "keeping" in own or "modal" in own)
        )
        qualified |= (
            "preposition" in own
            and not ("particle" in own and stands)
            and token.text not in ("of", "as")
            or "attached" in own
        )
        if when := dated.get(id(token)):
            if "opposed" not in own and "now" not in when.parts:
                reading.values += [v for v in _time_values(when, bound) if v not in reading.values]
                reading.when |= {
                    f"{name}{value}"
                    for name, value in when.parts.items()
                    if name not in ("shift", "every", "unit", "hedge")
                }
        elif "number" in own and not (
            token.text == "one"
            and at
            and tokens[at - 1].tags.keys() & {"article", "pronoun"}
            and "exact" not in tags
        ):
            unit = (
                next((t for t in tokens[at + 1 : at + 3] if is_content(t)), None)
                if after and is_content(after)
                else None
            )
            reading.values.append(Value("number", own["number"], unit.roots if unit else frozenset(), bound))
        elif token.told or is_content(token):
            if negated and reading.denied is None:
                reading.denied = token
            reading.words.append(token)
            if qualified:
                reading.qualifiers.add(token.start)
    if "keeping" in tags and not any(
        claim.token.start > tokens[0].start or "keeping" not in claim.token.tags for claim in reading.claims
    ):
        keeper = next(token for token in tokens if "keeping" in token.tags)
        reading.claims += [
            Claim(
                axis,
                side,
                negated
                and reading.denied is None
                or negated
                and keeper.start < (reading.denied or keeper).start,
                keeper,
            )
            for axis, side in KEPT
        ]
    first = next((t for t in tokens if "filler" not in t.tags or "copula" in t.tags), None)
    states = (
        "copula" in tags
        or first is not None
        and ("subject" in first.tags or first.tags.get("ending") == "ed" and len(tokens) > 1)
    )
    opens = (
        bool(tokens)
        and first is not None
        and first.tags.keys().isdisjoint({"subject", "article", "pronoun", "copula", "sequence"})
        and bool(first.tags.keys() & {"action", "opposed", "keeping"} or first is not tokens[0])
    )
    reading.orders = (
        "modal" in tags or not states or opens and first is not None and first.tags.get("ending") != "ed"
    )
    return reading


def _time_values(when: When, bound: int) -> Iterator[Value]:
    parts = when.parts
    if "clock" in parts:
        yield Value(
            "clock", (parts["clock"][0] % 12, parts["clock"][1], parts.get("meridiem") or parts.get("part"))
        )
    for name in ("weekday", "day", "date", "numeric_date"):
        if name in parts:
            yield Value(name, (parts[name], parts.get("month")))
    if "length" in parts:
        yield Value("length", parts["length"] * MINUTES.get(parts["unit"], 43200), bound=bound)


def _among(token: Token, words: list[Token]) -> bool:
    return any(token.roots & word.roots for word in words)


def _opposed(
    earlier: Reading, later: Reading, context: list[Token], together: bool, prompt: Prompt
) -> str | None:
    if not (earlier.orders and later.orders):
        return None
    clash = next(
        (
            (a.token, b.token, a.axis)
            for a in earlier.claims
            for b in later.claims
            if a.axis == b.axis
            and (a.negated != b.negated if a.side == b.side else not a.negated and not b.negated)
        ),
        None,
    ) or _denial(earlier, later)
    if not clash:
        return None
    first, second, axis = clash
    if not together and (
        _steps(later, earlier)
        or later.when - earlier.when
        and not (earlier.denied and earlier.when & later.when)
    ):
        return None
    if (
        not together
        and earlier.when - later.when
        and not (later.refers or later.denied or "keeping" in later.tags or "modal" in later.tags)
    ):
        return None
    numbers = [{v.value for v in r.values if v.kind == "number"} for r in (earlier, later)]
    if numbers[1] - numbers[0] and not later.refers:
        return None
    claimed = {claim.token.start for claim in later.claims if claim.axis == axis} | {second.start}
    new = [
        w for w in later.words if w.start not in claimed and "slot" not in w.tags and not _among(w, context)
    ]
    own = [w for w in earlier.words if w is not first and not _among(w, later.words)]
    binds = later.refers or bool(later.tags & {"modal", "keeping", "slot", "sole"}) or together
    if axis in prompt.lexicon.properties:
        # "A large pizza and a small one" are two things.
        same = (
            binds
            and not new
            and not ("indefinite" in later.tags and not later.refers and "modal" not in later.tags)
        )
        same |= "sole" in earlier.tags and not new and "indefinite" not in later.tags
    elif not new:
        bare = (
            len(later.clause.tokens) == 1
            and not later.refers
            or not earlier.words[1:]
            and not earlier.refers
            and len(earlier.clause.tokens) == 1
        )
        # "Don't delete the old logs, delete the logs from May" narrows; so does "keep the red one".
        same = (together or not bare) and not (
            earlier.denied and own and not later.refers and any(w.start in earlier.qualifiers for w in own)
        )
    else:
        restricts = any(word.start in later.qualifiers for word in new) or "keeping" in second.tags
        same = (
            later.refers
            and not restricts
            and len(new) == 1
            and _object_is_pronoun(later, new[0])
            or bool(earlier.denied)
            and not own
            and "never" in [t.text for t in earlier.clause.tokens]
        )
    quoted = [prompt.text[token.start : token.end] for token in (first, second)]
    if not same:
        return None
    return (
        f"“{quoted[0]}” is both asked for and ruled out"
        if first.roots & second.roots
        else f"“{quoted[0]}” and “{quoted[1]}” conflict about the same thing"
    )


def _object_is_pronoun(reading: Reading, new: Token) -> bool:
    """In "turn it off quickly" the new word is no object. In "close that window" it is."""
    tokens = reading.clause.tokens
    return (
        new.text.isascii()
        and any(token.text in ("it", "them", "its", "him", "she", "he") for token in tokens)
        and "topic" not in new.tags
        and "path" not in new.tags
    )


def _denial(earlier: Reading, later: Reading) -> tuple[Token, Token, str] | None:
    """One clause uses a word that the other negates, by "not" or by un- or dis-."""
    for one, other in ((earlier, later), (later, earlier)):
        for word in one.words:
            if one.denied and word.start >= one.denied.start:
                break
            undone = [w for w in other.words if w.text.startswith(("un", "dis", "de")) and not other.denied]
            for denied in [*filter(None, [other.denied]), *undone]:
                stems = (
                    denied.roots
                    if denied is other.denied
                    else {root.removeprefix(p) for root in denied.roots for p in ("un", "dis", "de")}
                    - denied.roots
                )
                if (
                    stems & word.roots
                    and not (word.told or denied.told)
                    and not word.roots & denied.roots - stems
                ):
                    return (word, denied, "") if one is earlier else (denied, word, "")
    return None


def _two_values(earlier: Reading, later: Reading, context: list[Token]) -> str | None:
    """The later clause gives a second value for a slot that can hold only one."""
    if (
        later.denied
        or earlier.denied
        or later.tags & {"ending", "negation"} - earlier.tags
        or _steps(later, earlier)
    ):
        return None
    new = [w for w in later.words if "slot" not in w.tags and not _among(w, context)]
    insists = bool(later.tags & {"modal", "exact", "sole"} or earlier.tags & {"exact", "sole"})
    restates = (
        "slot" in later.tags
        and (later.tags & {"copula", "modal"} or "indefinite" not in later.tags)
        or later.refers
    )
    if not (earlier.orders or insists or "slot" in earlier.tags and "slot" in later.tags):
        return None
    if (
        not later.values
        and len(new) in (1, 2)
        and all(w.tags.keys() <= {"capital", "attached", "definite", "person", "address"} for w in new)
    ):
        others = [
            w
            for w in earlier.words
            if (w.start in earlier.qualifiers or "capital" in w.tags and w is not earlier.words[0])
            and not _among(w, later.words)
        ]
        nearby = "sole" in earlier.tags or "sole" in later.tags and later.refers
        named = (
            "capital" in new[0].tags
            or "address" in new[0].tags
            or new[0].start in later.qualifiers
            or not new[0].text.isascii()
        )
        if (
            others
            and named
            and (
                nearby
                and (later.refers or "naming" in later.tags)
                or "naming" in later.tags
                and later.tags & {"modal", "sole"}
            )
        ):
            return "two different names are given where only one can be"
    for b in later.values:
        for a in earlier.values:
            if (
                a.kind != b.kind
                or any(v.kind == b.kind and v.value == b.value for v in earlier.values)
                and a.bound == b.bound
            ):
                continue
            if (
                a.unit
                and b.unit
                and not a.unit & b.unit
                and not ("slot" in later.tags and not any(w.roots & b.unit for w in context))
            ):
                continue
            if a.bound or b.bound:
                clash = a.bound != b.bound and (a.value - b.value) * (a.bound or -b.bound) > 0
            elif a.kind == "clock":
                clash = (
                    a.value[:2] != b.value[:2]
                    or None not in (a.value[2], b.value[2])
                    and a.value[2] != b.value[2]
                )
            else:
                clash = a.value != b.value
            others = {(v.kind, v.value) for v in later.values if v.kind != b.kind} - {
                (v.kind, v.value) for v in earlier.values
            }
            spare = [w for w in new if not (w.roots & b.unit and "slot" in later.tags)]
            if (
                clash
                and not spare
                and not others
                and (restates or insists and ("indefinite" not in later.tags) or a.bound and b.bound)
            ):
                return f"two different values are given for one {'quantity' if a.kind in ('number', 'length') else 'time'}"
    return None
