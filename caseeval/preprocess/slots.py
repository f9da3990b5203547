"""Mark what a request leaves out: its scope, its quantity or its time."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime

from caseeval.preprocess.clauses import Clause, Prompt, is_content, is_thing
from caseeval.preprocess.dates import DAYS, NOTHING, When
from caseeval.preprocess.resolution import Parts, resolve
from caseeval.preprocess.tokens import Token
from caseeval.preprocess.verdict import Finding

Needs = frozenset[str]  # of the matched tool: recipient, scope, quantity, day, hour
OBJECT = ("ه", "ها", "هم", "يه", "يها", "يهم")  # endings of an Arabic verb
SCOPED = {"delete", "cancel", "read", "edit", "switch"}
LONGEST = 40  # words; a longer request has said which
DAY_PARTS = DAYS | {"offset", "unclear"}
HOUR_PARTS = {"clock", "part"}
CLOCK_PARTS = {
    "clock",
    "part",
    "meridiem",
    "oclock",
    "fraction",
    "padded",
    "length",
}  # what a day does not pass on
RANGES = {"to", "until", "till", "through", "and", "or", "الي", "حتي", "لين", "لحد", "و", "او"}


def times(
    prompt: Prompt, dates: list[When], now: datetime | None, needs: Needs
) -> Iterator[Finding]:
    parts = _with_days(prompt, dates)
    readings = [resolve(own, now) for own in parts]
    for at in range(1, len(dates)):  # "from 10pm to 2am" ends on another day
        start, end = readings[at - 1].value, readings[at].value
        borrowed = parts[at] is not dates[at].parts or parts[at - 1] is not dates[at - 1].parts
        if (
            borrowed
            and _ranges(prompt, dates[at - 1], dates[at])
            and isinstance(start, str)
            and isinstance(end, str)
            and end < start
        ):
            readings[at] = resolve({"unclear": True}, now)
    settled = any(r.has_hour and r.has_day if "hour" in needs else r.has_day for r in readings)
    for when, own, reading in zip(dates, parts, readings, strict=True):
        first, last = prompt.tokens[when.first], prompt.tokens[when.last]
        if own.keys() == {"every", "length", "unit"}:  # "every 3 minutes" leaves nothing open
            continue
        if _names_goods(prompt, when):
            continue
        moment = "length" not in own and "every" not in own or "soon" in own
        blocks = bool(needs & {"day", "hour"}) and moment and not settled and not last.told
        if blocks or not (
            reading.explicit and reading.has_day and (reading.has_hour or "numeric_date" in own)
        ):
            yield Finding(
                "date_time_ambiguity",
                (first.start, last.end),
                reading.reason,
                reading.value,
                blocks,
            )


def _names_goods(prompt: Prompt, when: When) -> bool:
    """As in "order 6 day planners"."""
    verbs = [
        token.tags.get("action", ()) for token in prompt.tokens[max(when.first - 2, 0) : when.first]
    ]
    describes = any(map(is_content, prompt.tokens[when.last + 1 : when.last + 2]))
    return (
        describes
        and when.parts.keys() <= {"length", "unit", "part"}
        and any("order" in verb for verb in verbs)
    )


def _with_days(prompt: Prompt, dates: list[When]) -> list[Parts]:
    """A time of day belongs to the day that the prompt names, and to none if that is in doubt."""
    parts = [when.parts for when in dates]
    days = [at for at, own in enumerate(parts) if own.keys() & (DAY_PARTS | {"period"})]
    hours = [
        at
        for at, own in enumerate(parts)
        if own.keys() & HOUR_PARTS and own.keys().isdisjoint((*DAY_PARTS, "period"))
    ]
    if (
        len(days) == len(hours) == 1 and "clock" not in parts[days[0]]
    ):  # "tomorrow with Lee at 3pm" is one moment
        parts[days[0]] = parts[hours[0]] = parts[days[0]] | parts[hours[0]]
        return parts
    for at in hours if days else ():
        if (
            at
            and _ranges(prompt, dates[at - 1], dates[at])
            and not DAY_PARTS.isdisjoint(parts[at - 1])
        ):
            day = parts[at - 1]
        elif at + 1 in days and _ranges(
            prompt, dates[at], dates[at + 1]
        ):  # "from 2pm to 4pm on Friday"
            day = parts[at + 1]
        else:
            day = (
                parts[days[0]]
                if len(days) == 1 and "clock" not in parts[days[0]]
                else {"unclear": True}
            )
        parts[at] = {name: value for name, value in day.items() if name not in CLOCK_PARTS} | parts[
            at
        ]
    return parts


def _ranges(prompt: Prompt, first: When, second: When) -> bool:
    between = prompt.tokens[first.last + 1 : second.first + 1][:4]
    return second.first - first.last < 4 and any(token.text in RANGES for token in between)


def scopes(prompt: Prompt, supplied: Mapping[str, str], needs: Needs) -> Iterator[Finding]:
    if "path" in prompt.tags:
        return
    mentioned = False  # something that "it" can mean
    for clause in prompt.clauses:
        if (
            SCOPED.intersection(clause.actions)
            and not clause.asks
            and (words := _unscoped(clause, mentioned))
        ):
            value = next(
                filter(None, (supplied.get(token.text) for token in words)), supplied.get("scope")
            )
            reason = f"this means {value}" if value else "nothing says which ones"
            span = (words[0].start, words[-1].end)
            yield Finding("missing_scope", span, reason, value, not value and "scope" in needs)
        mentioned |= any(
            is_content(t) and "vague" not in t.tags and not t.acts for t in clause.tokens[1:]
        )


def _unscoped(clause: Clause, mentioned: bool) -> list[Token]:
    """The words that stand for what is acted on, if nothing says which."""
    verb, *rest = clause.tokens[clause.head or 0 :]
    if len(rest) > LONGEST:
        return []
    nouns = [
        token for token in rest if is_thing(token) or token.text in ("everything", "all", "ones")
    ]
    details = [
        t
        for t in rest
        if t not in nouns and is_content(t) and t.tags.keys().isdisjoint(("vague", "few"))
    ]
    # Two nouns make a name, as in "the budget report".
    kinds = {token.text for token in nouns} - {"all", "everything", "stuff", "files", "ones"}
    if details or len(kinds) > 1 or any(token.told or "digits" in token.tags for token in rest):
        return []
    pointer = next(
        (t for t in rest if "pronoun" in t.tags),
        verb if verb.tags.get("ending") in OBJECT else None,
    )
    if mentioned and pointer and (not nouns or pointer is verb):
        return []
    return [t for t in rest if t in nouns or t is pointer or "vague" in t.tags] or (
        [verb] if pointer else []
    )


def quantities(
    prompt: Prompt, dates: list[When], supplied: Mapping[str, str], needs: Needs
) -> Iterator[Finding]:
    needed = "quantity" in needs
    if prompt.tags.isdisjoint(("few", "some", "roughly")) and not needed:
        return
    in_dates = {id(token) for when in dates for token in prompt.tokens[when.first : when.last + 1]}
    found = [(clause, *_amounts(clause, in_dates, needed)) for clause in prompt.clauses]
    ranged = any("number" in token.tags for _, own, _ in found for token in own)
    counted = any(exact for _, _, exact in found) and not ranged
    # Beside an order with its number, "a few of us" or a closing "thanks a lot" is no amount.
    settled = counted and any(exact and "order" in clause.actions for clause, _, exact in found)
    vague = [
        token
        for clause, own, _ in found
        for token in own
        if not settled or "order" in clause.actions and token is not clause.tokens[-1]
    ]
    if needed and not vague and "number" not in prompt.tags:
        vague = [
            token
            for clause in prompt.clauses
            if "order" in clause.actions
            for token in _uncounted(clause)
        ]
    for token in vague:
        value = supplied.get(token.text, supplied.get("quantity"))
        reason = f"the quantity is {value}" if value else "no exact number"
        blocks = needed and not (value or counted)
        yield Finding("underspecified_quantity", (token.start, token.end), reason, value, blocks)


def _uncounted(clause: Clause) -> list[Token]:
    """The plural of "order pens"."""
    verb, *rest = clause.tokens[clause.head or 0 :]
    restocks = "stock" in verb.text
    if not rest or not (is_content(rest[0]) or restocks) or any(map(_is_dual, rest)):
        return []
    return [
        token
        for token in rest[:3]
        if is_content(token) and (restocks or re.search("[^s]s$", token.text))
    ][:1]


def _amounts(clause: Clause, in_dates: set[int], needed: bool) -> tuple[list[Token], bool]:
    """A clause's vague amounts, and whether it has an exact one."""
    tokens = [token for token in clause.tokens if not token.told and id(token) not in in_dates]
    ordering = needed or "order" in clause.actions or {"modal", "question"} <= clause.tags
    after_or = clause.link is not None and "alternative" in clause.link.tags
    vague, exact = [], False
    for at, token in enumerate(tokens):
        tags, after = token.tags, tokens[at + 1] if at + 1 < len(tokens) else NOTHING
        numbered = "number" in after.tags
        if "unit" in after.tags:
            continue
        few = "few" in tags and (token.text.isascii() or not numbered)  # كمية ٥ gives its number
        loose = (
            ordering
            and ("roughly" if numbered else "some") in tags
            and not (at and "number" in tokens[at - 1].tags and "some" in tags)
        )
        either = "number" in tags and (numbered or at == 0 and after_or)  # "twenty or thirty"
        if few or loose or either:
            vague.append(token)
        elif "number" in tags or _is_dual(token):
            hedged = at and tokens[at - 1].tags.keys() & {"roughly", "number"}
            exact |= not hedged and after.text not in ("or so", "or two", "people", "guests")
    return vague, exact


def _is_dual(token: Token) -> bool:
    """An Arabic noun for two of a thing."""
    plain = is_content(token) and token.tags.keys().isdisjoint(
        ("modal", "opposed", "definite", "attached")
    )
    return plain and len(token.text) > 4 and token.text.endswith(("ين", "تان"))
