"""A prompt as clauses: which ones instruct, and which words are only passed on."""

from dataclasses import dataclass, field

from caseeval.preprocess.lexicon import Lexicon
from caseeval.preprocess.morphology import ARABIC
from caseeval.preprocess.tokens import Token, tokenize

BREAKS = frozenset({"stop", "pause", "colon", "joiner", "alternative", "without", "purpose", "but"})
FUNCTION_WORDS = BREAKS | {
    "filler",
    "article",
    "indefinite",
    "preposition",
    "pronoun",
    "subject",
    "modal",
    "copula",
    "negation",
    "me",
    "sole",
    "exact",
    "simultaneous",
    "keeping",
    "currency",
    "at_most",
    "at_least",
    "particle",
    "content",
    "sequence",
    "condition",
    "correction",
    "question",
}
GENERIC = frozenset({"file", "message", "event"})  # subjects whose nouns name only a kind of thing
PREAMBLE = frozenset(
    {
        "filler",
        "modal",
        "subject",
        "me",
        "sequence",
        "correction",
        "toward",
        "content",
        "now",
        "day",
        "simultaneous",
    }
)


@dataclass(slots=True)
class Clause:
    link: Token | None  # what joins it to the clause before
    sentence: int
    tokens: list[Token] = field(default_factory=list)
    tags: set[str] = field(default_factory=set)
    asks: bool = False  # part of a question that is no polite request
    head: int | None = (
        None  # the index of its imperative verb, if it has one that the lexicon knows
    )

    @property
    def actions(self) -> tuple[str, ...]:
        return () if self.head is None else self.tokens[self.head].tags["action"]


@dataclass(slots=True)
class Prompt:
    text: str
    tokens: list[Token]
    clauses: list[Clause]
    tags: set[str]
    lexicon: Lexicon

    @property
    def language(self) -> str:
        words = [token.text for token in self.tokens if token.text.isalpha() and not token.told]
        return (
            "ar"
            if words and 3 * sum(bool(ARABIC.match(word)) for word in words) >= len(words)
            else "en"
        )


def is_content(token: Token) -> bool:
    return FUNCTION_WORDS.isdisjoint(token.tags)


def is_thing(token: Token) -> bool:
    return not GENERIC.isdisjoint(token.tags.get("topic", ()))


def parse(text: str, lexicon: Lexicon) -> Prompt:
    tokens = tokenize(text, lexicon)
    clause = Clause(None, 0)
    clauses = [clause]
    for at, token in enumerate(tokens):
        if (
            BREAKS.isdisjoint(token.tags)
            or token.told
            or "but" in token.tags
            and not _means_but(tokens, at)
        ):
            clause.tokens.append(token)
            clause.tags.update(token.tags)
        else:
            if token.text in "?؟":
                _mark_question(clauses)
            sentence = clause.sentence + ("stop" in token.tags)
            if clause.tokens:
                clauses.append(clause := Clause(token, sentence))
            elif "pause" not in token.tags and not (
                clause.link and "alternative" in clause.link.tags
            ):
                clause.link, clause.sentence = token, sentence
    clauses = [clause for clause in clauses if clause.tokens]
    asking, telling = -1, -1  # the sentences in which a question or a message has begun
    for clause in clauses:
        first = next(
            (t for t in clause.tokens if "filler" not in t.tags or "question" in t.tags),
            clause.tokens[0],
        )
        asking = clause.sentence if "question" in first.tags and not first.told else asking
        clause.asks |= asking == clause.sentence
        clause.head = _head(clause) if "action" in clause.tags else None
        if telling == clause.sentence and not _ends_message(clause):
            clause.head, body = None, clause.tokens
        else:
            body = _body(clause) if "action" in clause.tags or "reporting" in clause.tags else []
            ends_in_colon = "send" in clause.actions and text.startswith(":", clause.tokens[-1].end)
            runs_on = body and not body[0].told and "titling" not in clause.tags or ends_in_colon
            telling = clause.sentence if runs_on else -1
        for token in body:
            token.told = token.told or "body"
    return Prompt(text, tokens, clauses, set().union(*(clause.tags for clause in clauses)), lexicon)


def _ends_message(clause: Clause) -> bool:
    """A message runs to the end of its sentence, or to the next order that is joined on, or "but don't tell her"."""
    if clause.link and "colon" in clause.link.tags:
        return False
    sends = any(
        "send" in t.tags.get("action", ()) or t.tags.get("base") == "tell" for t in clause.tokens
    )
    return (
        clause.head is not None or sends and "negation" in clause.tags and "me" not in clause.tags
    )


def _means_but(tokens: list[Token], at: int) -> bool:
    """بس is "but" before a verb or a negation, and "only" elsewhere."""
    following = [token.tags for token in tokens[at + 1 : at + 3] if "stop" not in token.tags]
    if following and BREAKS.isdisjoint(following[0]):
        demands = any(
            tags.keys() & {"negation", "modal", "keeping", "at_most", "at_least"}
            for tags in following
        )
        if demands or following[0].keys() & {"action", "opposed"}:
            return True
    tokens[at].tags = {"sole": True}
    return False


def _mark_question(clauses: list[Clause]) -> None:
    """A sentence with a question mark is a question unless it opens like a request: "could you", "please"."""
    start = len(clauses) - 1
    while start and clauses[start - 1].sentence == clauses[-1].sentence:
        start -= 1
    openers = [clause.tokens[0] for clause in clauses[start:] if clause.tokens]
    polite = any(
        "filler" in t.tags
        and "subject" not in t.tags
        and t.text not in ("do", "will", "would", "can")
        for t in openers
    )
    for clause in (
        clauses[start:] if not (polite or openers and "action" in openers[0].tags) else ()
    ):
        clause.asks = True


def _head(clause: Clause) -> int | None:
    for at, token in enumerate(clause.tokens):
        tags = token.tags
        if token.told or "subject" in tags and "modal" not in clause.tags:
            return None
        # "Let Lee know" and "drop Lee a line" have their verb last.
        split = any(t.text in ("let", "drop") for t in clause.tokens[max(at - 2, 0) : at + 1])
        if (
            "action" in tags
            and not tags.get("definite")
            and tags.get("ending") not in ("ed", "s", "es")
        ):
            return (
                at
                if token.text != "know" or any(t.text == "let" for t in clause.tokens[:at])
                else None
            )
        if PREAMBLE.isdisjoint(tags) and not split:
            return None
    return None


def _body(clause: Clause) -> list[Token]:
    """The words to pass on."""
    negated = [at + 1 for at, token in enumerate(clause.tokens[:-1]) if "negation" in token.tags]
    start = negated[0] if clause.head is None and negated else clause.head or 0
    verb = clause.tokens[start].text
    sending = "send" in clause.tokens[start].tags.get("action", ()) and (
        clause.head is not None or bool(negated)
    )
    for at, token in enumerate(clause.tokens[start + 1 :], start + 1):
        tags, addressed = token.tags, at > start + 1
        # In "send that file", the word only points.
        introduces = "content" in tags and (addressed or verb == "know" or token.text != "that")
        if "reporting" in tags or sending and introduces:
            return clause.tokens[at + 1 :]
        if sending and (
            "subject" in tags
            or addressed
            and verb in ("قول", "قل")
            or (verb, token.text) == ("tell", "to")
        ):
            return clause.tokens[at:]
    return []
