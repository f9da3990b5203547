"""Mark the words of a message, which the agent is to pass on and not to obey."""

from caseeval.preprocess.clauses import Clause
from caseeval.preprocess.tokens import Token

SAY = ("قول", "قل")


def mark_messages(clauses: list[Clause], text: str) -> None:
    """In "tell Lee to delete the logs", the agent is not asked to delete anything."""
    telling = None  # the sentence in which a message has begun
    for clause in clauses:
        if clause.sentence == telling and not _ends_message(clause):
            clause.head = None
            body = clause.tokens
        else:
            body = _body(clause)
            telling = clause.sentence if _runs_on(clause, body, text) else None
        for token in body:
            if not token.told:
                token.told = "body"


def _runs_on(clause: Clause, body: list[Token], text: str) -> bool:
    """A message goes on past its clause, unless it is quoted or a title: "text Lee: I am late"."""
    if "send" in clause.actions and text.startswith(":", clause.tokens[-1].end):
        return True
    return bool(body) and not body[0].told and "titling" not in clause.tags


def _ends_message(clause: Clause) -> bool:
    """A new order ends it, such as "and lock the door" or "but don't tell her"."""
    if "colon" in clause.link.tags:
        return False
    if clause.head is not None:
        return True
    sends = any("send" in t.actions or t.tags.get("base") == "tell" for t in clause.tokens)
    return sends and "negation" in clause.tags and "me" not in clause.tags


def _body(clause: Clause) -> list[Token]:
    """The words to pass on: "I am late", in "text Lee that I am late"."""
    if "action" not in clause.tags and "reporting" not in clause.tags:
        return []
    tokens, verb_at = clause.tokens, _verb_position(clause)
    sends = verb_at is not None and "send" in tokens[verb_at].actions
    verb, *rest = tokens[verb_at or 0 :]
    for at, token in enumerate(rest):
        if "reporting" in token.tags:  # "saying", "titled"
            return rest[at + 1 :]
        if sends and _introduces_message(verb, token, after_recipient=at > 0):
            return rest[at + 1 :]
        if sends and _opens_message(verb, token, after_recipient=at > 0):
            return rest[at:]
    return []


def _verb_position(clause: Clause) -> int | None:
    """The imperative, or else the word after a negation, as in "don't tell Lee that I left"."""
    if clause.head is not None:
        return clause.head
    negations = (at for at, token in enumerate(clause.tokens[:-1]) if "negation" in token.tags)
    return next((at + 1 for at in negations), None)


def _introduces_message(verb: Token, token: Token, after_recipient: bool) -> bool:
    """As "that" does in "text Lee that". In "send that file", it only points."""
    if "content" not in token.tags:
        return False
    return after_recipient or verb.text == "know" or token.text != "that"


def _opens_message(verb: Token, token: Token, after_recipient: bool) -> bool:
    """The last word of "text Lee I", of "tell Lee to" and of قول لأحمد تعال."""
    if "subject" in token.tags:
        return True
    if verb.text in SAY:
        return after_recipient
    return verb.text == "tell" and token.text == "to"
