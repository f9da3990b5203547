"""Mark what a request leaves out: its recipient, its scope, its quantity or its time."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime

from caseeval.preprocess.clauses import Clause, Prompt, is_content
from caseeval.preprocess.dates import When
from caseeval.preprocess.demands import GENERIC
from caseeval.preprocess.resolution import resolve
from caseeval.preprocess.tokens import Token
from caseeval.preprocess.verdict import Finding

Needs = frozenset[str]  # of the matched tool: recipient, scope, quantity, day, hour
THIRD_PERSON = ("له", "لها", "لهم", "يله", "هوله", "هاله")
OBJECT = ("ه", "ها", "هم", "يه", "يها", "يهم")
TAKES_A_PERSON = ("tell", "notify", "ping", "inform", "dm", "text", "message", "email", "write to", "whatsapp", "msg",
                  "بلغ", "ابلغ", "اخبر", "خبر", "كلم", "راسل", "اكتب الي")  # fmt: skip
DAY_PARTS = {"day", "weekday", "date", "numeric_date", "offset"}


def times(prompt: Prompt, dates: list[When], now: datetime | None, needs: Needs) -> Iterator[Finding]:
    parts = [when.parts for when in dates]
    # "Tomorrow with Lee at 3pm" is one moment.
    days = [own for own in parts if own.keys() & (DAY_PARTS | {"period"})]
    clocks = [own for own in parts if "clock" in own]
    if len(days) == len(clocks) == 1 and days[0] is not clocks[0] and "clock" not in days[0]:
        parts = [days[0] | clocks[0] if own is days[0] or own is clocks[0] else own for own in parts]
    readings = [resolve(own, now) for own in parts]
    settled = any(r.has_hour and r.has_day if "hour" in needs else r.has_day for r in readings)
    for when, own, reading in zip(dates, parts, readings, strict=True):
        first, last = prompt.tokens[when.first], prompt.tokens[when.last]
        if own.keys() == {"every", "length", "unit"}:  # "every 3 minutes" leaves nothing open
            continue
        moment = "length" not in own and "every" not in own or "soon" in own
        blocks = bool(needs & {"day", "hour"}) and moment and not settled and not last.told
        if blocks or not (reading.explicit and reading.has_day and (reading.has_hour or "numeric_date" in own)):
            yield Finding("date_time_ambiguity", (first.start, last.end), reading.reason, reading.value, blocks)


def recipients(prompt: Prompt, supplied: Mapping[str, str], needs: Needs) -> Iterator[Finding]:
    if "address" in prompt.tags and any("address" in token.tags and not token.told for token in prompt.tokens):
        return
    named = False  # someone has been named, whom a later pronoun can mean
    for at, clause in enumerate(prompt.clauses):
        if "send" in clause.actions and not clause.asks and not named:
            assert clause.head is not None
            follows = [c for c in prompt.clauses[at + 1 : at + 3] if "toward" in c.tags and c.head is None]
            gap = _recipient_gap(clause)
            if gap and not any(_addressee(c.tokens, 0) is True for c in follows):
                value = supplied.get(gap.text) or supplied.get("recipient")
                reason = f"the recipient is {value}" if value else "no recipient is named"
                yield Finding(
                    "missing_recipient", (gap.start, gap.end), reason, value, not value and "recipient" in needs
                )
            named = not gap
        named |= _introduces(clause)


def _is_name(token: Token) -> bool:
    return "person" in token.tags or token.tags.keys() == {"capital"} and len(token.text) > 1


def _is_thing(token: Token) -> bool:
    return not GENERIC.isdisjoint(token.tags.get("topic", ()))


def _introduces(clause: Clause) -> bool:
    """Any word has a capital at the start, and none has in Arabic: there, a name is an unknown word that acts."""
    first, *rest = (token for token in clause.tokens)
    unknown = _is_name(first) or not first.text.isascii() and first.tags.keys() <= {"attached"}
    return (
        unknown
        and len(rest) > 1
        and "preposition" not in rest[0].tags
        and not first.told
        or any(_is_name(token) for token in rest if not token.told)
    )


def _recipient_gap(clause: Clause) -> Token | None:
    """The word that stands where a recipient should, or None if there is one."""
    head = clause.head or 0
    verb, rest = clause.tokens[head], [token for token in clause.tokens[head + 1 :] if not token.told]
    found = _addressee(rest, 0)
    if found is not None:
        return found if isinstance(found, Token) else None
    if verb.tags.get("ending") in THIRD_PERSON or verb.tags.get("ending") == "هم" and verb.text[:-2] in TAKES_A_PERSON:
        return verb
    if verb.tags.get("ending") in ("لي", "لنا", "ني", "يلي", "هولي"):
        return None
    if verb.text in ("know", "a line", "a note"):
        rest = clause.tokens[head - 1 : head]
    words = [token for token in rest if token.text not in ("please", "over", "out", "back", "off")]
    if not words:
        return verb
    if "someone" in words[0].tags:
        return words[0]
    if words[0].tags.keys() & {"me", "person", "digits"} and (
        words[1:2] == [] or "topic" not in words[1].tags or "digits" not in words[0].tags
    ):
        return None
    if not verb.text.isascii():
        return None if verb.text in TAKES_A_PERSON and is_content(words[0]) and not _is_thing(words[0]) else verb
    if (
        is_content(words[0])
        and words[0].tags.keys() <= {"capital", "month", "unsure", "opposed", "ending"}
        or words[0].text in ("mark", "will", "may")
    ):
        # A bare word is a name, unless it only describes a thing: "send quarterly report".
        return (
            verb
            if "capital" not in words[0].tags and words[1:2] and "topic" in words[1].tags and verb.text == "send"
            else None
        )
    nouns = [token for token in words[1:4] if "indefinite" not in token.tags]
    if "article" in words[0].tags and nouns:
        if "someone" in nouns[0].tags:
            return nouns[0]
        thing = any("topic" in token.tags or "path" in token.tags for token in nouns[:2])
        if (
            any("person" in token.tags for token in nouns[:2])
            and not thing
            or verb.text in TAKES_A_PERSON
            and not thing
            and is_content(nouns[0])
        ):
            return None
        if (
            any(token.tags.keys() & {"indefinite", "article"} for token in words[2:4])
            and "preposition" not in words[2].tags
            and not thing
        ):
            return None  # "send the caterer a note"
    return verb


def _addressee(tokens: list[Token], start: int) -> Token | bool | None:
    """After "to" or لـ: True for someone definite, the word for someone vague, None if neither is there."""
    for at, token in enumerate(tokens[start:], start):
        tags = token.tags
        if token.told:
            continue
        if not token.text.isascii() and (
            "someone" in tags
            and (
                tags.get("attached") == "ل" or token.text[0] in "لا" and token.text != "احد" and "definite" not in tags
            )
        ):
            return token
        if (
            tags.get("attached") == "ل"
            and is_content(token)
            and not tags.keys() & {"day", "weekday", "number"}
            and not _is_thing(token)
            or "me" in tags
            and not token.text.isascii()
        ):
            return True
        if "toward" in tags and (
            token.text != "with" or any(_is_name(t) or "someone" in t.tags for t in tokens[at + 1 : at + 3])
        ):
            phrase = [
                t
                for t in tokens[at + 1 : at + 5]
                if not t.tags.keys() & {"article", "indefinite", "vague", "pronoun"} or "someone" in t.tags
            ]
            if (
                phrase
                and at
                and tokens[at - 1].text == "reminder"
                and phrase[0] is tokens[at + 1]
                and phrase[1:]
                and not phrase[0].tags
            ):
                continue  # "a reminder to bring ID"
            if phrase and "someone" in phrase[0].tags:
                return phrase[0] if not any(_is_name(t) for t in phrase[1:]) else True
            if phrase and (
                is_content(phrase[0])
                and "action" not in phrase[0].tags
                or phrase[0].tags.keys() & {"me", "person", "capital"}
            ):
                return True
    return None


def scopes(prompt: Prompt, supplied: Mapping[str, str], needs: Needs) -> Iterator[Finding]:
    if "path" in prompt.tags:
        return
    mentioned = False  # something that "it" can mean
    for clause in prompt.clauses:
        if {"delete", "cancel", "read", "edit", "switch"} & set(clause.actions) and not clause.asks:
            verb, *rest = clause.tokens[clause.head or 0 :]
            nouns = [token for token in rest if _is_thing(token) or token.text in ("everything", "all", "ones")]
            specific = (
                any(
                    t.told
                    or "digits" in t.tags
                    or is_content(t)
                    and t not in nouns
                    and not t.tags.keys() & {"vague", "few"}
                    for t in rest[:40]
                )
                or len(rest) > 40
            )
            # Two nouns make a name ("the budget report"), and "this file" may be attached or open.
            specific |= len({token.text for token in nouns} - {"all", "everything", "stuff", "files", "ones"}) > 1
            pointer = next(
                (t for t in rest if "pronoun" in t.tags), verb if verb.tags.get("ending") in OBJECT else None
            )
            vague = nouns or pointer and not mentioned or any("vague" in token.tags for token in rest)
            if vague and not specific and not (mentioned and pointer and (not nouns or pointer is verb)):
                words = [token for token in rest if token in nouns or token is pointer or "vague" in token.tags] or [
                    verb
                ]
                value = next(filter(None, (supplied.get(token.text) for token in words)), supplied.get("scope"))
                reason = f"this means {value}" if value else "nothing says which ones"
                yield Finding(
                    "missing_scope", (words[0].start, words[-1].end), reason, value, not value and "scope" in needs
                )
        mentioned |= any(is_content(t) and "vague" not in t.tags and "action" not in t.tags for t in clause.tokens[1:])


def quantities(prompt: Prompt, dates: list[When], supplied: Mapping[str, str], needs: Needs) -> Iterator[Finding]:
    if prompt.tags.isdisjoint(("few", "some", "roughly")) and "quantity" not in needs:
        return
    in_dates = {id(token) for when in dates for token in prompt.tokens[when.first : when.last + 1]}
    found = [_amounts(clause, in_dates, "quantity" in needs) for clause in prompt.clauses]
    ranged = any("number" in token.tags for own, _ in found for token in own)
    counted = any(exact for _, exact in found) and not ranged
    # Beside an order with its number, "a few of us" or a closing "thanks a lot" is no amount.
    ordered = any(exact and "order" in clause.actions for clause, (_, exact) in zip(prompt.clauses, found, strict=True))
    vague = [
        token
        for clause, (own, _) in zip(prompt.clauses, found, strict=True)
        for token in own
        if not (ordered and counted) or "order" in clause.actions and token is not clause.tokens[-1]
    ]
    for clause in prompt.clauses if "quantity" in needs and not vague and "number" not in prompt.tags else ():
        if "order" in clause.actions:  # "order pens"
            verb, *rest = clause.tokens[clause.head or 0 :]
            restocks = "stock" in verb.text
            if rest and (is_content(rest[0]) or restocks) and not any(map(_is_dual, rest)):
                vague += [t for t in rest[:3] if is_content(t) and (restocks or re.search("[^s]s$", t.text))][:1]
    for token in vague:
        value = supplied.get(token.text, supplied.get("quantity"))
        reason = f"the quantity is {value}" if value else "no exact number"
        yield Finding(
            "underspecified_quantity",
            (token.start, token.end),
            reason,
            value,
            not (value or counted) and "quantity" in needs,
        )


def _amounts(clause: Clause, in_dates: set[int], needed: bool) -> tuple[list[Token], bool]:
    """A clause's vague amounts, and whether it has an exact one."""
    tokens = [token for token in clause.tokens if not token.told and id(token) not in in_dates]
    ordering, vague, exact = (
        needed or "order" in clause.actions or "modal" in clause.tags and "question" in clause.tags,
        [],
        False,
    )
    for at, token in enumerate(tokens):
        before, after, tags = tokens[at - 1] if at else token, tokens[at + 1 : at + 3], token.tags
        numbered = bool(after) and "number" in after[0].tags
        if after and "unit" in after[0].tags:
            continue
        if (
            "few" in tags
            and not (numbered and not token.text.isascii())
            or ordering
            and ("some" in tags and not numbered or "roughly" in tags and numbered)
        ):
            vague.append(token)
        elif (
            "number" in tags
            and before is token
            and clause.link
            and "alternative" in clause.link.tags
            or "number" in tags
            and numbered
        ):
            vague.append(token)  # "twenty or thirty"
        elif "number" in tags or _is_dual(token):
            hedged = before is not token and before.tags.keys() & {"roughly", "number"}
            exact |= not hedged and not (after and after[0].text in ("or so", "or two", "people", "guests"))
    return vague, exact


def _is_dual(token: Token) -> bool:
    return (
        token.text.endswith(("ين", "تان"))
        and len(token.text) > 4
        and not token.tags.keys() & {"modal", "opposed"}
        and is_content(token)
        and not token.tags.keys() & {"definite", "attached"}
    )
