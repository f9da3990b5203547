"""Mark a message that is to be sent to nobody in particular."""

from collections.abc import Iterator, Mapping

from caseeval.preprocess.clauses import Clause, Prompt, is_content, is_thing
from caseeval.preprocess.tokens import Token
from caseeval.preprocess.verdict import Finding

TO_SOMEONE = ("له", "لها", "لهم", "يله", "هوله", "هاله")  # endings of an Arabic verb
TO_ME = ("لي", "لنا", "ني", "يلي", "هولي")
TAKES_A_PERSON = (
    "tell",
    "notify",
    "ping",
    "inform",
    "dm",
    "text",
    "message",
    "email",
    "write to",
    "whatsapp",
    "msg",
    "بلغ",
    "ابلغ",
    "اخبر",
    "خبر",
    "كلم",
    "راسل",
    "اكتب الي",
)
NAME_TAGS = {
    "capital",
    "month",
    "unsure",
    "opposed",
    "ending",
}  # all that the lexicon may say about April or Bill


def recipients(prompt: Prompt, supplied: Mapping[str, str], needed: bool) -> Iterator[Finding]:
    if "address" in prompt.tags and any(
        "address" in token.tags and not token.told for token in prompt.tokens
    ):
        return
    named = False  # someone has been named, whom a later pronoun can mean
    for at, clause in enumerate(prompt.clauses):
        if "send" in clause.actions and not clause.asks and not named:
            follows = [
                c for c in prompt.clauses[at + 1 : at + 3] if "toward" in c.tags and c.head is None
            ]
            gap = _gap(clause)
            if gap and not any(_addressee(c.tokens) is True for c in follows):
                value = supplied.get(gap.text) or supplied.get("recipient")
                reason = f"the recipient is {value}" if value else "no recipient is named"
                yield Finding(
                    "missing_recipient", (gap.start, gap.end), reason, value, needed and not value
                )
            named = not gap
        named |= _introduces(clause)


def _is_name(token: Token) -> bool:
    return "person" in token.tags or token.tags.keys() == {"capital"} and len(token.text) > 1


def _introduces(clause: Clause) -> bool:
    """Any word has a capital at the start, and none has in Arabic: there, a name is an unknown word that acts."""
    first, *rest = clause.tokens
    unknown = _is_name(first) or not first.text.isascii() and first.tags.keys() <= {"attached"}
    acts = len(rest) > 1 and "preposition" not in rest[0].tags and not first.told
    return unknown and acts or any(_is_name(token) for token in rest if not token.told)


def _gap(clause: Clause) -> Token | None:
    """The word that stands where a recipient should, or None if there is one."""
    head = clause.head or 0
    verb, rest = (
        clause.tokens[head],
        [token for token in clause.tokens[head + 1 :] if not token.told],
    )
    if (found := _addressee(rest)) is not None:
        return found if isinstance(found, Token) else None
    ending = verb.tags.get("ending")
    if ending in TO_SOMEONE or ending == "هم" and verb.text[:-2] in TAKES_A_PERSON:
        return verb
    if ending in TO_ME:
        return None
    if verb.text in ("know", "a line", "a note"):
        rest = clause.tokens[head - 1 : head]
    words = [token for token in rest if token.text not in ("please", "over", "out", "back", "off")]
    if not words:
        return verb
    vague = (
        words[1:2] if "article" in words[0].tags and "someone" not in words[0].tags else words[:1]
    )
    if vague and "someone" in vague[0].tags:
        return vague[0]
    return None if _opens_with_a_person(verb, words) else verb


def _opens_with_a_person(verb: Token, words: list[Token]) -> bool:
    """Whether the verb's first object is who gets the message."""
    first, describes = words[0], bool(words[1:2]) and "topic" in words[1].tags
    if first.tags.keys() & {"me", "person"} or "digits" in first.tags and not describes:
        return True
    if not verb.text.isascii():
        return verb.text in TAKES_A_PERSON and (
            "namelike" in first.tags or is_content(first) and not is_thing(first)
        )
    if (
        is_content(first)
        and first.tags.keys() <= NAME_TAGS
        or first.text in ("mark", "will", "may")
    ):
        # A bare word is a name, unless it only describes a thing: "send quarterly report".
        return "capital" in first.tags or not (describes and verb.text == "send")
    nouns = [token for token in words[1:4] if "indefinite" not in token.tags][:2]
    if (
        "article" not in first.tags
        or not nouns
        or any(token.tags.keys() & {"topic", "path"} for token in nouns)
    ):
        return False
    if (
        any("person" in token.tags for token in nouns)
        or verb.text in TAKES_A_PERSON
        and is_content(nouns[0])
    ):
        return True
    second_object = any(token.tags.keys() & {"indefinite", "article"} for token in words[2:4])
    return second_object and "preposition" not in words[2].tags  # "send the caterer a note"


def _addressee(tokens: list[Token]) -> Token | bool | None:
    """After "to" or لـ: True for someone definite, the word for someone vague, None if neither is there."""
    for at, token in enumerate(tokens):
        found = None if token.told or token.text.isascii() else _attached_addressee(token)
        if found is None and "toward" in token.tags and not token.told:
            found = _following_addressee(
                tokens[at - 1] if at else token, token, tokens[at + 1 : at + 5]
            )
        if found is not None:
            return found
    return None


def _attached_addressee(token: Token) -> Token | bool | None:
    tags, to = token.tags, token.tags.get("attached") == "ل"
    if "someone" in tags and (
        to or token.text[0] in "لا" and token.text != "احد" and "definite" not in tags
    ):
        return token
    named = (
        to
        and is_content(token)
        and tags.keys().isdisjoint(("day", "weekday", "number"))
        and not is_thing(token)
    )
    return True if named or "me" in tags or to and "namelike" in tags else None


def _following_addressee(before: Token, to: Token, following: list[Token]) -> Token | bool | None:
    if to.text == "with" and not any(
        _is_name(token) or "someone" in token.tags for token in following[:2]
    ):
        return None
    if following and "namelike" in following[0].tags:
        return True
    passed_over = {"article", "indefinite", "vague", "pronoun"}
    phrase = [
        token
        for token in following
        if passed_over.isdisjoint(token.tags) or "someone" in token.tags
    ]
    if (
        not phrase
        or before.text == "reminder"
        and phrase[0] is following[0]
        and phrase[1:]
        and not phrase[0].tags
    ):
        return None  # "a reminder to bring ID"
    if "someone" in phrase[0].tags:
        return any(map(_is_name, phrase[1:])) or phrase[0]
    named = (
        is_content(phrase[0])
        and not phrase[0].acts
        or phrase[0].tags.keys() & {"me", "person", "capital"}
    )
    return True if named else None
