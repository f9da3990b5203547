"""Find two clauses that cannot both be obeyed."""

from collections.abc import Iterator

from caseeval.preprocess.clauses import Prompt
from caseeval.preprocess.dates import When
from caseeval.preprocess.demands import GENERIC, Demand, Value, read_demand
from caseeval.preprocess.tokens import Token
from caseeval.preprocess.verdict import Finding

WINDOW = 6  # clauses that each one is compared with, which keeps the time linear
UNDOING = ("un", "dis", "de")
WITH = ("with", "مع", "وفيها", "فيها")
# Properties that a request seldom gives two things, unlike a colour or a size.
EXCLUSIVE = {
    "diet",
    "caffeine",
    "ink",
    "trip",
    "presence",
    "tone",
    "order",
    "sides",
    "stops",
    "sound",
    "signed",
    "page",
}
BINDING = {"modal", "keeping", "slot", "sole", "total", "same", "simultaneous"}  # these tie a clause to the same thing
NAME_TAGS = {"capital", "attached", "definite", "person", "address", "suffixed"}


def contradictions(prompt: Prompt, dates: list[When]) -> Iterator[Finding]:
    if len(prompt.clauses) < 2 and not ("opposed" in prompt.tags and any(t.text in WITH for t in prompt.tokens)):
        return
    dated = {id(token): when for when in dates for token in prompt.tokens[when.first : when.last + 1]}
    demands = [read_demand(clause, dated) for clause in prompt.clauses]
    for demand, following in zip(demands, demands[1:], strict=False):
        if "sole" in following.tags and not following.words:  # "to Dana, and nobody else"
            demand.tags.add("sole")
    for at, later in enumerate(demands):
        if later.clause.asks or _corrects(demands[at + 1 : at + 2]):
            continue
        yield from _within(later, prompt)
        for back in range(at - 1, max(at - WINDOW, 0) - 1, -1):
            earlier, between = demands[back], demands[back + 1 : at + 1]
            together = any("simultaneous" in demand.tags for demand in demands[back : at + 2])
            together |= _too_early(earlier, later)
            if _separated(earlier, between, together):
                break
            if earlier.clause.asks or earlier.tags & {"condition", "retracting"}:
                continue
            context = [word for demand in demands[max(back - 2, 0) : at] for word in demand.words]
            new = [word for word in later.words if "slot" not in word.tags and not _among(word, context)]
            if reason := _opposed(earlier, later, new, together, prompt) or _two_values(earlier, later, new):
                span = (earlier.clause.tokens[0].start, later.clause.tokens[-1].end)
                yield Finding("contradiction", span, reason, None, True)
                break


def _within(demand: Demand, prompt: Prompt) -> Iterator[Finding]:
    """As in "a vegan pie with real beef"."""
    claims = [claim for claim in demand.claims if claim.axis in EXCLUSIVE and not claim.negated]
    for a, b in zip(claims, claims[1:], strict=False):
        between = [token.text for token in demand.tokens if a.token.start < token.start < b.token.start]
        swaps = demand.tags & {"condition", "sequence"} or any(claim.axis == "change" for claim in demand.claims)
        if (
            a.axis == b.axis
            and a.side != b.side
            and demand.orders
            and not swaps
            and set(between) & set(WITH)
            and not {"a", "an"} & set(between)
        ):
            yield Finding(
                "contradiction", (a.token.start, b.token.end), _conflict(prompt, a.token, b.token), None, True
            )


def _conflict(prompt: Prompt, first: Token, second: Token) -> str:
    a, b = (prompt.text[token.start : token.end] for token in (first, second))
    return f"“{a}” is both asked for and ruled out" if first.roots & second.roots else f"“{a}” conflicts with “{b}”"


def _too_early(earlier: Demand, later: Demand) -> bool:
    """ "Do it now" against "not before tomorrow"."""
    at_once = "now" in earlier.tags or "day0" in earlier.when
    return (
        at_once and bool(later.denied) and "deadline" in later.tags and bool(later.when) and "clock" not in later.tags
    )


def _separated(earlier: Demand, between: list[Demand], together: bool) -> bool:
    """A correction, condition, alternative or further step comes between. `between` ends with the later clause."""
    links = [demand.clause.link.tags for demand in between if demand.clause.link]
    if (
        _corrects(between)
        or any("alternative" in link for link in links)
        or any("condition" in d.tags for d in between)
    ):
        return True
    if links and "purpose" in links[-1] and "modal" not in between[-1].tags:
        return True
    # "Open it, copy the total, and close it" is a procedure.
    listed = len(between) > 1 and between[0].clause.head is not None and not between[-1].denied and "pause" in links[0]
    return not together and (listed or any(_moves_on(demand, earlier) for demand in between))


def _corrects(demands: list[Demand]) -> bool:
    return any("correction" in d.tags or [token.text for token in d.tokens] in (["no"], ["لا"]) for d in demands)


def _moves_on(demand: Demand, earlier: Demand) -> bool:
    """Whether the clause turns to another time or another thing. A closing بعد or كمان only means "too"."""
    steps = [t for t in demand.tokens if "sequence" in t.tags and "opposed" not in t.tags and not t.told]
    own = {token.text for token in steps if not (token.text == "بعد" and token is demand.tokens[-1])}
    return bool(own - {token.text for token in earlier.tokens})


def _among(token: Token, words: list[Token]) -> bool:
    return any(token.roots & word.roots for word in words)


def _opposed(earlier: Demand, later: Demand, new: list[Token], together: bool, prompt: Prompt) -> str | None:
    if not (earlier.orders and later.orders):
        return None
    # "Never on Sundays" covers "this Sunday at seven". Otherwise another time makes another instruction.
    if not together and later.when - earlier.when and not (earlier.denied and earlier.when & later.when):
        return None
    if not together and earlier.when - later.when and not (later.refers or later.denied or later.tags & BINDING):
        return None
    numbers = [{value.value for value in demand.values if value.kind == "number"} for demand in (earlier, later)]
    if numbers[1] - numbers[0] - {1} and not later.refers:
        return None
    for first, second, axis in [*_clashes(earlier, later), *_denials(earlier, later)]:
        claimed = [claim.token for claim in later.claims if claim.axis == axis]
        extra = [word for word in new if word is not second and word not in claimed]
        if axis in prompt.lexicon.properties or axis in EXCLUSIVE and "with" in [t.text for t in later.tokens[:1]]:
            same = _one_thing(earlier, later, extra, together, axis in EXCLUSIVE)
        else:
            same = _same_object(earlier, later, first, second, extra, together)
        if same:
            return _conflict(prompt, first, second)
    return None


def _clashes(earlier: Demand, later: Demand) -> Iterator[tuple[Token, Token, str]]:
    for a in earlier.claims:
        for b in later.claims:
            if a.axis == b.axis and (a.negated != b.negated if a.side == b.side else not (a.negated or b.negated)):
                yield a.token, b.token, a.axis


def _denials(earlier: Demand, later: Demand) -> Iterator[tuple[Token, Token, str]]:
    """One clause uses a word that the other negates, by "not" or by un- or dis-."""
    for one, other in ((earlier, later), (later, earlier)):
        asserted = [word for word in one.words if not word.told and not (one.denied and word.start >= one.denied.start)]
        undone = [word for word in other.words if word.text.startswith(UNDOING) and not word.told]
        for denied in [other.denied] if other.denied else undone:
            roots = denied.roots
            if not other.denied:
                roots = frozenset(root.removeprefix(prefix) for root in roots for prefix in UNDOING) - roots
            for word in asserted:
                if word.roots & roots and (other.denied or not word.roots & denied.roots):
                    yield (word, denied, "") if one is earlier else (denied, word, "")


def _one_thing(earlier: Demand, later: Demand, extra: list[Token], together: bool, exclusive: bool) -> bool:
    """Two values of a property conflict only for one thing: "a large pizza and a small one" are two."""
    bound = later.refers or together or bool(later.tags & BINDING)
    another = "indefinite" in later.tags and not (later.refers or later.tags & {"modal", "same"})
    # A clause with no subject or object of its own can only go on describing the last one.
    opener = next((token for token in later.tokens if "filler" not in token.tags), later.clause.tokens[0])
    if (
        exclusive
        and not another
        and len(extra) <= 2
        and not later.values
        and opener not in extra
        and "article" not in opener.tags
    ):
        aimed = any(token.text in ("for", "to") or token.tags.get("attached") == "ل" for token in later.tokens)
        if not extra or not aimed and (bound or "with" in opener.text):
            return True
    if another or extra and not bound:
        return False
    if extra:
        named = any(word in later.qualifiers or "capital" in word.tags for word in extra)
        return len(extra) <= 2 and not named and bool(later.refers or later.tags & {"total", "same"})
    continues = bool(later.tokens) and ("preposition" in later.tokens[0].tags or "attached" in later.tokens[0].tags)
    return bound or continues or bool(earlier.tags & {"sole", "total", "exact"})


def _same_object(
    earlier: Demand, later: Demand, first: Token, second: Token, extra: list[Token], together: bool
) -> bool:
    own = [word for word in earlier.words if word is not first and not _among(word, later.words)]
    if second is later.denied and later.words[0] is not second:  # "send that email with no attachments"
        extra = [word for word in extra if word.start > second.start or not word.tags.keys() & {"action", "topic"}]
    if (
        later.denied and "total" in later.tags
    ):  # "don't add anything": its own verb and a mere kind of thing add nothing
        extra = [
            word
            for word in extra
            if "action" not in word.tags
            and not (word in later.qualifiers and GENERIC.intersection(word.tags.get("topic", ())))
        ]
    if not extra:
        bare = (
            len(earlier.clause.tokens) == 1
            and not earlier.refers
            or [t.text for t in later.tokens] in (["on"], ["off"], ["up"], ["down"], ["in"], ["out"])
        )  # "stop and start it"
        narrower = earlier.denied and not later.refers and any(word in earlier.qualifiers for word in own)
        return (together or not bare) and not narrower
    if earlier.denied and not own and earlier.tags & {"total"}:  # "never wake me" covers every case of it
        return True
    if len(extra) > 2 or any(
        word in later.qualifiers or word.told or word.tags.keys() & {"path", "capital"} for word in extra
    ):
        return False
    if "same" in later.tags or later.refers and "total" in later.tags:
        return True
    # In "turn it off quickly" the new word is no object. In "don't email her the prices" it is.
    it = any(
        token.text in ("it", "them", "its", "she", "he") or token is second and "suffixed" in token.tags
        for token in later.tokens
    )
    is_object = "topic" in extra[0].tags or "article" in later.tags or "definite" in extra[0].tags
    return it and len(extra) == 1 and not is_object and "keeping" not in second.tags


def _two_values(earlier: Demand, later: Demand, new: list[Token]) -> str | None:
    """The later clause gives a second value for a slot that can hold only one."""
    if later.denied or earlier.denied or later.tags & {"ending", "negation"} - earlier.tags:
        return None
    if not (earlier.orders or "subject" not in earlier.tags and earlier.tags & {"slot", "exact", "sole"}):
        return None
    if (
        "copula" in earlier.tags & later.tags
        and "modal" not in later.tags
        and _slots(earlier)
        and _slots(earlier).isdisjoint(_slots(later))
    ):
        return None  # "the temperature is 20 and the volume is 5"
    if not later.values:
        return "two different names are given where only one can be" if _two_names(earlier, later, new) else None
    insists = bool(later.tags & {"modal", "exact", "sole", "same"} or earlier.tags & {"exact", "sole"})
    restates = (
        later.refers
        or "slot" in later.tags
        and bool(later.tags & {"copula", "modal"} or "indefinite" not in later.tags)
    )
    known = {(value.kind, value.value) for value in earlier.values}
    for b in later.values:
        if (
            (b.kind, b.value) in known
            and not b.bound
            or any(v.kind != b.kind and (v.kind, v.value) not in known for v in later.values)
        ):
            continue
        for a in earlier.values:
            if (
                a.kind != b.kind
                or a.unit
                and b.unit
                and not a.unit & b.unit
                and not ("slot" in later.tags and b.unit & _roots(new))
            ):
                continue
            spare = [word for word in new if not (word.roots & b.unit and restates)]
            # One new verb is allowed in a clause that insists: "it must run for two hours".
            if len(spare) == 1 and (
                insists and b.kind != "number" or later.refers and insists or later.refers and b.kind == "length"
            ):
                spare = [
                    word for word in spare if word in later.qualifiers or "article" in later.tags and not later.refers
                ]
            if (
                _differ(a, b)
                and not spare
                and (restates or insists and "indefinite" not in later.tags or a.bound and b.bound)
            ):
                return (
                    f"two different values are given for one {'quantity' if a.kind in ('number', 'length') else 'time'}"
                )
    return None


def _slots(demand: Demand) -> set[str]:
    return _roots([word for word in demand.words if "slot" in word.tags])


def _roots(words: list[Token]) -> set[str]:
    return {root for word in words for root in word.roots}


def _differ(a: Value, b: Value) -> bool:
    if a.bound or b.bound:
        return a.bound != b.bound and (a.value - b.value) * (a.bound or -b.bound) > 0
    if a.kind == "clock":
        return a.value[:2] != b.value[:2] or None not in (a.value[2], b.value[2]) and a.value[2] != b.value[2]
    return a.value != b.value


def _two_names(earlier: Demand, later: Demand, new: list[Token]) -> bool:
    """A second recipient beside "only", or a second value for a named slot such as the venue."""
    new = [word for word in new if "action" not in word.tags and "opposed" not in word.tags]
    if (
        len(new) not in (1, 2)
        or "sole" not in earlier.tags & later.tags
        and not all(word.tags.keys() <= NAME_TAGS for word in new)
    ):
        return False
    named = new[0] in later.qualifiers or bool(new[0].tags.keys() & {"capital", "address"}) or not new[0].text.isascii()
    names = [w for w in earlier.words if w in earlier.qualifiers or "capital" in w.tags and w is not earlier.tokens[0]]
    only = "sole" in earlier.tags | later.tags and later.refers
    slot = "naming" in later.tags and bool(later.tags & {"modal", "sole", "copula"} or "sole" in earlier.tags)
    return named and (only or slot) and any(not _among(word, later.words) for word in names)
