"""Cut a prompt's tokens into clauses, and tell the orders from the questions."""

from dataclasses import dataclass, field
from itertools import takewhile

from caseeval.preprocess.morphology import listed
from caseeval.preprocess.tokens import BREAKS, NOTHING, Token, any_has

# What may stand before an imperative, as in "then please just send it".
PREAMBLE = frozenset(
    listed("filler modal subject me sequence correction toward content now day simultaneous")
)
AUXILIARIES = ("do", "will", "would", "can")


@dataclass(slots=True)
class Clause:
    link: Token  # what joins it to the clause before, or NOTHING
    sentence: int
    tokens: list[Token] = field(default_factory=list)
    tags: set[str] = field(default_factory=set)  # of all its tokens
    asks: bool = False  # part of a question that is no polite request
    head: int | None = None  # the index of its imperative verb, if the lexicon knows it

    @property
    def actions(self) -> tuple[str, ...]:
        """What it orders: ("delete",) for "please wipe the logs"."""
        return () if self.head is None else self.tokens[self.head].tags["action"]

    @property
    def from_verb(self) -> list[Token]:
        """Its tokens without the preamble: "wipe the logs"."""
        return self.tokens[self.head or 0 :]


def read_clauses(tokens: list[Token]) -> list[Clause]:
    """There are two clauses in "lock the door and dim the lights", each with its verb."""
    clauses = _split(tokens)
    asking = None  # the sentence in which a question has begun
    for clause in clauses:
        if "question" in clause.tags and _opens_with_a_question_word(clause):
            asking = clause.sentence
        if clause.sentence == asking:
            clause.asks = True
        if "action" in clause.tags:
            clause.head = _imperative(clause)
    return clauses


def _split(tokens: list[Token]) -> list[Clause]:
    clause = Clause(NOTHING, 0)
    clauses = [clause]
    for at, token in enumerate(tokens):
        if "but" in token.tags and not token.told and not _means_but(tokens[at + 1 : at + 3]):
            token.tags = {"sole": True}
        if token.told or BREAKS.isdisjoint(token.tags):
            clause.tokens.append(token)
            clause.tags.update(token.tags)
            continue
        if token.text in ("?", "؟"):
            _mark_question(_last_sentence(clauses))
        sentence = clause.sentence + 1 if "stop" in token.tags else clause.sentence
        if clause.tokens:
            clause = Clause(token, sentence)
            clauses.append(clause)
        elif "pause" not in token.tags and "alternative" not in clause.link.tags:
            clause.link, clause.sentence = token, sentence  # of ", and", the link is "and"
    return [clause for clause in clauses if clause.tokens]


def _means_but(following: list[Token]) -> bool:
    """بس is "but" before a verb or a demand, as in بس لا ترسله, and "only" elsewhere."""
    words = [token for token in following if "stop" not in token.tags]
    if not words or words[0].has(*BREAKS):
        return False
    demands = any_has(words, "negation", "modal", "keeping", "at_most", "at_least")
    return demands or words[0].has("action", "opposed")


def _last_sentence(clauses: list[Clause]) -> list[Clause]:
    last = clauses[-1].sentence
    backwards = list(takewhile(lambda clause: clause.sentence == last, reversed(clauses)))
    return backwards[::-1]


def _mark_question(sentence: list[Clause]) -> None:
    """A sentence with a question mark asks, unless it opens like a request: "could you go?"."""
    openers = [clause.tokens[0] for clause in sentence if clause.tokens]
    opens_with_a_verb = any_has(openers[:1], "action")
    if opens_with_a_verb or any(map(_is_courtesy, openers)):
        return
    for clause in sentence:
        clause.asks = True


def _is_courtesy(token: Token) -> bool:
    """As "please" and "could you" are, and the "will" of "will it rain?" is not."""
    return "filler" in token.tags and "subject" not in token.tags and token.text not in AUXILIARIES


def _opens_with_a_question_word(clause: Clause) -> bool:
    """As in "hey how do I delete it", with no question mark."""
    for token in clause.tokens:
        if "question" in token.tags:
            return not token.told
        if "filler" not in token.tags:
            break
    return False


def _imperative(clause: Clause) -> int | None:
    """Where the verb is in "please send it" and "I need to send it". "I send it" has none."""
    for at, token in enumerate(clause.tokens):
        states_a_fact = "subject" in token.tags and "modal" not in clause.tags
        if token.told or states_a_fact:
            return None
        if _is_bare_verb(token):
            after_let = any(before.text == "let" for before in clause.tokens[:at])
            return None if token.text == "know" and not after_let else at
        if PREAMBLE.isdisjoint(token.tags) and not _awaits_its_verb(clause.tokens, at):
            return None
    return None


def _is_bare_verb(token: Token) -> bool:
    """As "order" is, and "orders", "ordered" and الطلب are not."""
    if "action" not in token.tags or "definite" in token.tags:
        return False
    return token.ending not in ("ed", "s", "es")


def _awaits_its_verb(tokens: list[Token], at: int) -> bool:
    """The sending comes last in "let Lee know" and "drop Lee a line"."""
    return any(token.text in ("let", "drop") for token in tokens[max(at - 2, 0) : at + 1])
