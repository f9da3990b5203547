"""Mark a message that is to be sent to nobody in particular."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from caseeval.preprocess.clauses import Clause
from caseeval.preprocess.morphology import listed
from caseeval.preprocess.prompt import Prompt
from caseeval.preprocess.tokens import Token, any_has, is_content, is_thing, token_at
from caseeval.preprocess.verdict import Finding

TO_SOMEONE = listed("له لها لهم يله هوله هاله")  # endings of an Arabic verb
TO_ME = listed("لي لنا ني يلي هولي")
TAKES_A_PERSON = (
    *listed("tell notify ping inform dm text message email whatsapp msg"),
    *listed("بلغ ابلغ اخبر خبر كلم راسل"),
    "write to",
    "اكتب الي",
)
FOLLOWS_THE_PERSON = ("know", "a line", "a note")  # "let Lee know", "drop Lee a line"
NO_OBJECT = listed("please over out back off")
# All that the lexicon may say about April or Bill.
NAME_TAGS = frozenset({"capital", "month", "unsure", "opposed", "ending"})
NAMES_THAT_ARE_FILLERS = ("mark", "will", "may")


class Recipient(NamedTuple):
    word: Token  # who it is, or what stands in their place
    definite: bool  # as "Lee" is, and "him" is not


def missing_recipients(
    prompt: Prompt, supplied: Mapping[str, str], needed: bool
) -> Iterator[Finding]:
    """Mark "email him the slides" and "send the report", unless the caller has `supplied` who."""
    if "address" in prompt.tags and any("address" in t.tags and not t.told for t in prompt.tokens):
        return
    for at, clause in enumerate(prompt.clauses):
        if "send" in clause.actions and not clause.asks:
            recipient = recipient_of(clause)
            if recipient.definite:
                return  # a later "him" can mean this person
            if not any(map(_adds_a_recipient, prompt.clauses[at + 1 : at + 3])):
                yield _finding(recipient.word, supplied, needed)
        if _introduces_someone(clause):
            return


def _finding(word: Token, supplied: Mapping[str, str], needed: bool) -> Finding:
    value = supplied.get(word.text) or supplied.get("recipient")
    reason = f"the recipient is {value}" if value else "no recipient is named"
    return Finding("missing_recipient", word.span, reason, value, blocks=needed and not value)


def _is_name(token: Token) -> bool:
    """A word for a person, such as "boss", or an unknown word with a capital."""
    return "person" in token.tags or (token.tags.keys() == {"capital"} and len(token.text) > 1)


def _introduces_someone(clause: Clause) -> bool:
    """As in "Lee called today". Capitals say nothing at the start or in Arabic, so it must act."""
    first, *rest = clause.tokens
    if any(_is_name(token) for token in rest if not token.told):
        return True
    is_unknown_arabic = first.is_arabic and first.tags.keys() <= {"attached"}
    acts = len(rest) > 1 and "preposition" not in rest[0].tags and not first.told
    return acts and (_is_name(first) or is_unknown_arabic)


def _adds_a_recipient(clause: Clause) -> bool:
    """As the last clause does in "send the slides and the notes to Lee"."""
    if clause.head is not None or "toward" not in clause.tags:
        return False
    recipient = _after_to(clause.tokens)
    return recipient is not None and recipient.definite


def recipient_of(clause: Clause) -> Recipient:
    """Who is after "to", or in the verb's ending, or its first object. Failing those, the verb."""
    verb, *rest = clause.from_verb
    objects = [token for token in rest if not token.told]
    addressed = _after_to(objects) or _in_the_ending(verb)
    if addressed:
        return addressed
    if verb.text in FOLLOWS_THE_PERSON:
        objects = clause.tokens[: clause.head][-1:]
    objects = [token for token in objects if token.text not in NO_OBJECT]
    if not objects:
        return Recipient(verb, definite=False)
    has_article = "article" in objects[0].tags and "someone" not in objects[0].tags
    noun = token_at(objects, 1) if has_article else objects[0]
    if "someone" in noun.tags:  # "tell the guy"
        return Recipient(noun, definite=False)
    if _opens_with_a_person(verb, objects):
        return Recipient(noun, definite=True)
    return Recipient(verb, definite=False)


def _in_the_ending(verb: Token) -> Recipient | None:
    """ابعتله sends to "him", بلغهم tells "them", and ابعتلي sends to me."""
    tells_them = verb.ending == "هم" and verb.text.removesuffix("هم") in TAKES_A_PERSON
    if verb.ending in TO_SOMEONE or tells_them:
        return Recipient(verb, definite=False)
    return Recipient(verb, definite=True) if verb.ending in TO_ME else None


def _opens_with_a_person(verb: Token, objects: list[Token]) -> bool:
    """The first object gets the message in "send Lee the report", and not in "send 3 reports"."""
    first = objects[0]
    describes_a_thing = "topic" in token_at(objects, 1).tags
    is_phone_number = "digits" in first.tags and not describes_a_thing
    if first.has("me", "person") or is_phone_number:
        return True
    if verb.is_arabic:
        may_be_a_name = "namelike" in first.tags or (is_content(first) and not is_thing(first))
        return verb.text in TAKES_A_PERSON and may_be_a_name
    if first.tags.keys() <= NAME_TAGS or first.text in NAMES_THAT_ARE_FILLERS:
        is_adjective = describes_a_thing and verb.text == "send"  # "send quarterly report"
        return "capital" in first.tags or not is_adjective
    return "article" in first.tags and _describes_a_person(verb, objects[1:])


def _describes_a_person(verb: Token, after_article: list[Token]) -> bool:
    """As in "text my boss", "tell the caterer" and "send the caterer a note"."""
    nouns = [token for token in after_article[:3] if "indefinite" not in token.tags][:2]
    if not nouns or any_has(nouns, "topic", "path"):
        return False
    if any_has(nouns, "person") or (verb.text in TAKES_A_PERSON and is_content(nouns[0])):
        return True
    following = after_article[1:3]
    has_second_object = any_has(following, "indefinite", "article")
    return has_second_object and "preposition" not in following[0].tags


def _after_to(tokens: list[Token]) -> Recipient | None:
    """The first person, definite or not, who follows "to" or an attached لـ."""
    for at, token in enumerate(tokens):
        if token.told:
            continue
        found = _after_attached_to(token) if token.is_arabic else None
        if not found and "toward" in token.tags:
            found = _after_separate_to(token_at(tokens, at - 1), token, tokens[at + 1 : at + 5])
        if found:
            return found
    return None


def _after_attached_to(token: Token) -> Recipient | None:
    """لأحمد and لي are definite, and له and إليهم are not."""
    has_to = token.tags.get("attached") == "ل"
    if "someone" in token.tags:
        starts_like_to = token.text.startswith(("ل", "ا")) and token.text != "احد"
        if has_to or (starts_like_to and "definite" not in token.tags):
            return Recipient(token, definite=False)
    if "me" in token.tags or (has_to and _may_be_an_arabic_name(token)):
        return Recipient(token, definite=True)
    return None


def _may_be_an_arabic_name(token: Token) -> bool:
    """As in لسارة and لعلي, and not in للاجتماع or للخميس."""
    if "namelike" in token.tags:
        return True
    return is_content(token) and not is_thing(token) and not token.has("day", "weekday", "number")


def _after_separate_to(before: Token, to: Token, following: list[Token]) -> Recipient | None:
    """In "to Lee" it is definite, in "to the guy" it is not, and "to print" names nobody."""
    mentions_a_person = any(_is_name(token) or "someone" in token.tags for token in following[:2])
    if to.text == "with" and not mentions_a_person:
        return None
    if any_has(following[:1], "namelike"):
        return Recipient(following[0], definite=True)
    words = [token for token in following if not _is_determiner(token)]
    if not words:
        return None
    first, *rest = words
    may_be_an_unknown_verb = first is following[0] and not first.tags and bool(rest)
    if before.text == "reminder" and may_be_an_unknown_verb:  # "a reminder to bring ID"
        return None
    if "someone" in first.tags:  # "to her" is vague, and "to her manager" is not
        return Recipient(first, definite=any(map(_is_name, rest)))
    is_noun = is_content(first) and not first.actions
    if is_noun or first.has("me", "person", "capital"):
        return Recipient(first, definite=True)
    return None


def _is_determiner(token: Token) -> bool:
    return token.has("article", "indefinite", "vague", "pronoun") and "someone" not in token.tags
