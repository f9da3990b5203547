"""A prompt as tagged tokens, each with its span in the original."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from caseeval.preprocess.lexicon import Lexicon, Tags, Word
from caseeval.preprocess.morphology import listed
from caseeval.preprocess.pieces import Piece, split_chunk

CHUNK = re.compile(r"\S+|\n")
LONGEST_PHRASE = 8  # words after the first
INNER_OBJECTS = listed("it them him her me")  # as in "call it off"

BREAKS = frozenset(listed("stop pause colon joiner alternative without purpose but"))
FUNCTION_WORDS = BREAKS.union(
    listed(
        "filler article indefinite preposition pronoun subject modal copula negation me sole "
        "exact simultaneous keeping currency at_most at_least particle content sequence "
        "condition correction question"
    )
)
KINDS_OF_THING = frozenset({"file", "message", "event"})


@dataclass(slots=True, eq=False)
class Token:
    """A word, phrase or mark. Two tokens are equal only if they are the same place in a prompt."""

    start: int
    end: int
    text: str  # in its plain spelling
    tags: Tags
    roots: frozenset[str]
    told: Literal["", "quote", "body"] = ""  # for words that are passed on, not acted on

    def has(self, *tags: str) -> bool:
        """Whether it has any of these tags."""
        return not self.tags.keys().isdisjoint(tags)

    def shares_root(self, other: "Token") -> bool:
        return not self.roots.isdisjoint(other.roots)

    @property
    def span(self) -> tuple[int, int]:
        return self.start, self.end

    @property
    def actions(self) -> tuple[str, ...]:
        """What it does as a verb: ("delete",) for "wipe"."""
        return self.tags.get("action", ())

    @property
    def ending(self) -> str | None:
        """What follows its listed stem: "ed" for "wiped"."""
        return self.tags.get("ending")

    @property
    def is_arabic(self) -> bool:
        """The rules know two languages, so this holds for any word beyond ASCII."""
        return not self.text.isascii()


NOTHING = Token(0, 0, "", {}, frozenset())  # what lies beyond either end of some tokens


def token_at(tokens: list[Token], at: int) -> Token:
    return tokens[at] if 0 <= at < len(tokens) else NOTHING


def any_has(tokens: Iterable[Token], *tags: str) -> bool:
    return any(not token.tags.keys().isdisjoint(tags) for token in tokens)


def is_content(token: Token) -> bool:
    """Of "please send the slides", only "send" and "slides" are."""
    return FUNCTION_WORDS.isdisjoint(token.tags)


def is_thing(token: Token) -> bool:
    """A noun such as "file" or "meeting", which names only a kind of thing."""
    return not KINDS_OF_THING.isdisjoint(token.tags.get("topic", ()))


def tokenize(text: str, lexicon: Lexicon) -> list[Token]:
    """There are three tokens in "get rid of twenty five files": a verb, a number and a noun."""
    pieces = [
        Piece(chunk.start() + start, chunk.start() + end, word)
        for chunk in CHUNK.finditer(text)
        for start, end, word in split_chunk(chunk[0], lexicon)
    ]
    tokens: list[Token] = []
    quoted_from = None
    at = 0
    while at < len(pieces):
        start, end, word = pieces[at]
        at += 1
        if "quote" in word.tags:
            quoted_from = _after_quote_mark(word, tokens, quoted_from)
            continue
        if word.phrases and not _is_name(word, text[end - 1], tokens):
            word, taken = _longest_phrase(word, pieces[at : at + LONGEST_PHRASE])
            at += taken
            end = pieces[at - 1].end
        token = Token(start, end, word.text, word.tags, word.roots)
        number = _joined_number(tokens[-1], token) if tokens and "number" in word.tags else None
        if number is None:
            tokens.append(token)
        else:
            tokens[-1].end, tokens[-1].tags = end, {"number": number}
    return tokens


def _after_quote_mark(mark: Word, tokens: list[Token], quoted_from: int | None) -> int | None:
    """Where the open quotation starts, if one is open. Only one that closes marks its tokens."""
    if mark.tags["quote"] == "open":
        return len(tokens) if quoted_from is None else quoted_from
    if quoted_from is not None:
        for token in tokens[quoted_from:]:
            token.told = "quote"
    return None


def _is_name(word: Word, last_letter: str, before: list[Token]) -> bool:
    """أخبر علي أن names Ali, though it folds to the same letters as the phrase على أن."""
    if "namelike" not in word.tags or not before:
        return False
    return last_letter == "ي" and "action" in before[-1].tags


def _longest_phrase(first: Word, following: list[Piece]) -> tuple[Word, int]:
    """The longest listed phrase that starts here, or the word, and how many more pieces it took."""
    texts = tuple([piece.word.text for piece in following])
    has_inner_object = bool(texts) and texts[0] in INNER_OBJECTS
    for rest, tags in first.phrases:
        wraps_object = has_inner_object and "opposed" in tags and texts[1:2] == rest
        if not wraps_object and texts[: len(rest)] != rest:
            continue
        text = " ".join((first.text, *rest))
        roots = frozenset([text])
        if "opposed" in tags and not text.isascii():  # it ends in its object, as in علي الصوت
            roots |= following[len(rest) - 1].word.roots
        phrase = Word(text, tags, roots)
        return (phrase.tagged("suffixed"), len(rest) + 1) if wraps_object else (phrase, len(rest))
    return first, 0


def _joined_number(last: Token, token: Token) -> float | None:
    """Two hundred, twenty-five and خمسة عشر are one number each."""
    if "number" not in last.tags or "digits" in token.tags:
        return None
    first, second = last.tags["number"], token.tags["number"]
    if second in (100, 1000) or token.text == "dozen":
        return first * second
    if "digits" in last.tags:
        return None
    fills_the_zeros = first >= 20 and second < (100 if first >= 100 else 10)
    is_arabic_teen = first < 10 and token.text.startswith("عشر")
    return first + second if fills_the_zeros or is_arabic_teen else None
