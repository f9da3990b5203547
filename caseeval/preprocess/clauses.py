"""A prompt as clauses: which ones instruct, and which words are only passed on."""

from dataclasses import dataclass, field

from caseeval.preprocess.lexicon import Lexicon
from caseeval.preprocess.morphology import ARABIC
from caseeval.preprocess.tokens import Token, tokenize

BREAKS = frozenset({"stop", "pause", "colon", "joiner", "alternative", "without", "purpose", "but"})
FUNCTION_WORDS = BREAKS | {
    "filler", "article", "indefinite", "preposition", "pronoun", "subject", "modal", "copula", "negation", "me",
    "sole", "exact", "simultaneous", "keeping", "currency", "at_most", "at_least", "particle", "content",
    "sequence", "condition", "correction", "question",
}  # fmt: skip
PREAMBLE = frozenset(
    {"filler", "modal", "subject", "me", "sequence", "correction", "toward", "content", "now", "day", "simultaneous"}
)


@dataclass(slots=True)
class Clause:
    link: Token | None  # what joins it to the clause before
    sentence: int
    tokens: list[Token] = field(default_factory=list)
    tags: set[str] = field(default_factory=set)
    asks: bool = False  # part of a question that is no polite request
    head: int | None = None  # the index of its imperative verb, if it has one that the lexicon knows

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
        return "ar" if words and 3 * sum(bool(ARABIC.match(word)) for word in words) >= len(words) else "en"


def is_content(token: Token) -> bool:
    return FUNCTION_WORDS.isdisjoint(token.tags)


def parse(text: str, lexicon: Lexicon) -> Prompt:
    tokens = tokenize(text, lexicon)
    clause = Clause(None, 0)
    clauses = [clause]
    for at, token in enumerate(tokens):
        if BREAKS.isdisjoint(token.tags) or token.told or "but" in token.tags and not _means_but(tokens, at):
            clause.tokens.append(token)
            clause.tags.update(token.tags)
        else:
            if token.text in "?؟":
                _mark_question(clauses)
            sentence = clause.sentence + ("stop" in token.tags)
            if clause.tokens:
                clauses.append(clause := Clause(token, sentence))
            elif "pause" not in token.tags and not (clause.link and "alternative" in clause.link.tags):
                clause.link, clause.sentence = token, sentence
    clauses = [clause for clause in clauses if clause.tokens]
    asking, telling = -1, -1  # the sentences in which a question or a message has begun
    for clause in clauses:
        first = next((t for t in clause.tokens if "filler" not in t.tags or "question" in t.tags), clause.tokens[0])
        asking = clause.sentence if "question" in first.tags and not first.told else asking
        clause.asks |= asking == clause.sentence
        clause.head = _head(clause) if "action" in clause.tags else None
        # A message runs to the end of its sentence, or to the next order that is joined on.
        joined_order = clause.head is not None and not (clause.link and "colon" in clause.link.tags)
        if telling == clause.sentence and not joined_order:
            body: int | None = 0
            clause.head = None
        else:
            body = _body(clause) if "send" in clause.actions or "reporting" in clause.tags else None
            ends_in_colon = "send" in clause.actions and text[clause.tokens[-1].end : clause.tokens[-1].end + 1] == ":"
            telling = (
                clause.sentence
                if body is not None and body < len(clause.tokens) and not clause.tokens[body].told or ends_in_colon
                else -1
            )
        for token in clause.tokens[body:] if body is not None else ():
            token.told = token.told or "body"
    return Prompt(text, tokens, clauses, set().union(*(clause.tags for clause in clauses)), lexicon)


def _means_but(tokens: list[Token], at: int) -> bool:
    """بس is "but" before a verb or a negation, and "only" elsewhere."""
    following = [token for token in tokens[at + 1 : at + 3] if "stop" not in token.tags]
    but = (
        bool(following)
        and BREAKS.isdisjoint(following[0].tags)
        and any(
            token.tags.keys() & {"negation", "modal", "keeping"}
            or token is following[0]
            and token.tags.keys() & {"action", "opposed"}
            for token in following
        )
    )
    if not but:
        tokens[at].tags = {"sole": True}
    return but


def _mark_question(clauses: list[Clause]) -> None:
    """A sentence with a question mark is a question unless it opens like a request: "could you", "please"."""
    start = len(clauses) - 1
    while start and clauses[start - 1].sentence == clauses[-1].sentence:
        start -= 1
    openers = [clause.tokens[0] for clause in clauses[start:] if clause.tokens]
    polite = any(
        "filler" in t.tags and "subject" not in t.tags and t.text not in ("do", "will", "would", "can") for t in openers
    )
    for clause in clauses[start:] if not (polite or openers and "action" in openers[0].tags) else ():
        clause.asks = True


def _head(clause: Clause) -> int | None:
    for at, token in enumerate(clause.tokens):
        tags = token.tags
        if token.told or "subject" in tags and "modal" not in clause.tags:
            return None
        if "action" in tags and not tags.get("definite") and tags.get("ending") not in ("ed", "s", "es"):
            # "Let Lee know" and "drop Lee a line" have their verb last.
            return at if token.text != "know" or any(t.text == "let" for t in clause.tokens[:at]) else None
        if (
            PREAMBLE.isdisjoint(tags)
            and not (at and any(t.text in ("let", "drop") for t in clause.tokens[max(at - 2, 0) : at]))
            and token.text != "drop"
        ):
            return None
    return None


def _body(clause: Clause) -> int | None:
    """Where the words to pass on begin."""
    start, sending = clause.head or 0, "send" in clause.actions
    for at, token in enumerate(clause.tokens[start + 1 :], start + 1):
        tags, after = token.tags, at - start
        if (
            "reporting" in tags
            or sending
            and "content" in tags
            and (after > 1 or clause.tokens[start].text == "know" or token.text != "that")
        ):
            return at + 1
        if sending and after > 1 and clause.tokens[start].text in ("قول", "قل"):
            return at
        if sending and ("subject" in tags or token.text == "to" and clause.tokens[start].text == "tell"):
            return at
    return None
