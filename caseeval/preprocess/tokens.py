"""A prompt as tagged tokens, each with its span in the original."""

import re
from functools import lru_cache

from caseeval.preprocess.lexicon import Lexicon, Tags, Word
from caseeval.preprocess.morphology import ARABIC, spell, verb_key

OPENING, CLOSING = "\"'“‘«„`([{<", "\"'”’»“`)]}>.,;:!?،؛؟…"
QUOTES = "\"'“”‘’«»„`"
CHUNK = re.compile(r"\S+|\n")
LONGEST_WORD, LONGEST_PHRASE = 4096, 8  # characters, and words after the first
# What a whole chunk can be, tried in order on its plain spelling.
SHAPES = re.compile(
    r"(?P<stamp>\d{4}-\d\d-\d\dt\d\d:\d\d[\d:.]*(?:z|[+-]\d\d:?\d\d)?)"
    r"|(?P<numeric_date>\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?/\d\d?(?:/\d{4}|/\d\d)?|\d\d?[-.]\d\d?[-.]\d{4})"
    r"|(?P<address>[\w.+-]{1,64}@[\w.-]+|[@#]\w[\w.-]*|\+\d[\d-]*|\d{3}-\d{3}-\d{4}|0\d{8,}|https?://.*)"
    r"|(?P<meridiem>[ap]\.m)"
    r"|(?P<path>(?:.*\\|[~.$%/]\S*/|/|\w:/|file:|.*%2f|.*/.*[/.*]).*|\.[a-z]\w+|~|[\w*.-]*[\w*]\.[a-z][a-z0-9]{1,4}|\w+_\w+|[a-z]{4,}\d+)"
)
PIECES = re.compile(
    r"\d\d?(?::\d\d){1,2}|\d{1,3}(?:,\d{3})+|\d+(?:[.٫]\d+)?(?:st|nd|rd|th)?|[aApP]\.[mM]"
    r"|(?:[^\W\d_]|[\u064b-\u065f\u0670\u200b-\u200f\u00ad]|['’](?=\w))+|[.,;:!?،؛؟…+&*$%—]"
)
PUNCTUATION = {
    **dict.fromkeys(".!?؟;؛\n", "stop"),
    **dict.fromkeys(",،—…", "pause"),
    **dict.fromkeys("+&", "joiner"),
    ":": "colon",
    "*": "correction",
    "$": "currency",
    "%": "currency",
}
NEGATED_VERB = re.compile(r"(?:ما?)([تي].{2,})ش|(?:ما)([تي].{3,})|(.{3,}(?:ه|ها|هم|و))ش")
# Only a shadda tells "raise" from "on", and "postpone" from "another". These spellings keep them apart.
DOUBLED = {"علّ": ("عل", "اعل"), "أخّر": ("اخر", "تاخر")}
Piece = tuple[int, int, Word]


class Token:
    __slots__ = ("end", "roots", "start", "tags", "text", "told")

    def __init__(self, start: int, end: int, word: Word) -> None:
        self.start, self.end = start, end
        self.text, self.tags, self.roots = word.text, word.tags, word.roots
        self.told = ""  # "quote" or "body" for words that are passed on, not acted on

    @property
    def acts(self) -> bool:
        return "action" in self.tags

    def __repr__(self) -> str:
        return f"{self.text}{list(self.tags)}"


def tokenize(text: str, lexicon: Lexicon) -> list[Token]:
    pieces = [
        (chunk.start() + start, chunk.start() + end, word)
        for chunk in CHUNK.finditer(text)
        for start, end, word in _pieces(chunk[0], lexicon)
    ]
    tokens: list[Token] = []
    at, opened = 0, None
    while at < len(pieces):
        start, end, word = pieces[at]
        at += 1
        if "quote" in word.tags:
            if word.tags["quote"] == "close" and opened is not None:
                for token in tokens[opened:]:
                    token.told = "quote"
                opened = None
            elif word.tags["quote"] == "open" and opened is None:
                opened = len(tokens)
            continue
        named = (
            "namelike" in word.tags and tokens and tokens[-1].acts and text[end - 1] == "ي"
        )  # علي أن, not على أن
        if (
            word.phrases
            and not named
            and (phrase := _phrase(word, [piece[2] for piece in pieces[at : at + LONGEST_PHRASE]]))
        ):
            word, used = phrase
            at, end = at + used, pieces[at + used - 1][1]
        token = Token(start, end, word)
        if "number" in word.tags and tokens and _joins_number(tokens[-1], token):
            continue
        tokens.append(token)
    return tokens


def _phrase(word: Word, following: list[Word]) -> tuple[Word, int] | None:
    """The longest listed phrase that starts at the word, and how many more words it takes."""
    texts = tuple(part.text for part in following)
    for rest, tags in word.phrases:
        split = (
            "opposed" in tags
            and texts[1:2] == rest
            and texts[0] in ("it", "them", "him", "her", "me")
        )
        if split or texts[: len(rest)] == rest:
            joined = " ".join((word.text, *rest))
            # An Arabic phrase ends in its object, as in علي الصوت.
            roots = (
                following[len(rest) - 1].roots if "opposed" in tags and not joined.isascii() else ()
            )
            tags = tags | {"suffixed": True} if split else tags  # "call it off"
            return Word(joined, tags, frozenset([joined, *roots]), []), len(rest) + split
    return None


def _joins_number(last: Token, token: Token) -> bool:
    """Twenty-five, two hundred and خمسة عشر are one number each."""
    first, second = last.tags.get("number"), token.tags["number"]
    if first is None or "digits" in token.tags:
        return False
    if second in (100, 1000) or token.text == "dozen":
        value = first * second
    elif "digits" not in last.tags and (
        first >= 20
        and second < min(first, 100 if first > 99 else 10)
        or first < 10
        and token.text.startswith("عشر")
    ):
        value = first + second
    else:
        return False
    last.end, last.tags = token.end, {"number": value}
    return True


def _plain(text: str, tags: Tags) -> Word:
    return Word(text, tags, frozenset([text]), [])


@lru_cache(50_000)
def _pieces(chunk: str, lexicon: Lexicon) -> list[Piece]:
    """Split what stands between two spaces."""
    start = len(chunk) - len(chunk.lstrip(OPENING))
    end = max(start, len(chunk.rstrip(CLOSING + "\n")))
    pieces = (
        [(0, start, _plain("", {"quote": "open"}))]
        if any(c in QUOTES for c in chunk[:start])
        else []
    )
    core = chunk[start:end]
    # An Arabic particle can be attached to a path or an address: و/etc, لـsara@example.org.
    attached = re.match(r"[وبل]ـ*(?=[/~a-zA-Z])|الـ*(?=[/~a-zA-Z])", core)
    if attached:
        pieces.append((start, start + attached.end(), lexicon.word(spell(attached[0]))))
        start, core = start + attached.end(), core[attached.end() :]
    plain = spell(core)
    shape = SHAPES.fullmatch(plain) if len(plain) <= LONGEST_WORD else None
    if shape or len(plain) > LONGEST_WORD:
        kind = str(shape.lastgroup) if shape else "path"
        pieces.append(
            (
                start,
                end,
                _plain(plain, {kind: plain.replace(".", "") if kind == "meridiem" else plain}),
            )
        )
    else:
        for piece in PIECES.finditer(chunk, start, end):
            pieces += _words(piece[0], piece.start(), piece.end(), lexicon)
    for at in range(end, len(chunk)):
        if chunk[at] in QUOTES:
            pieces.append((at, at + 1, _plain("", {"quote": "close"})))
        elif chunk[at] in PUNCTUATION and not (
            chunk[at] == "." and at == end and _abbreviated(pieces)
        ):
            pieces.append((at, at + 1, _plain(chunk[at], {PUNCTUATION[chunk[at]]: True})))
    return pieces


def _abbreviated(pieces: list[Piece]) -> bool:
    word = pieces[-1][2] if pieces else None
    return word is not None and (
        word.text in ("mr", "mrs", "ms", "dr") or "month" in word.tags and len(word.text) == 3
    )


def _words(piece: str, start: int, end: int, lexicon: Lexicon) -> list[Piece]:
    text = spell(piece)
    if piece in PUNCTUATION or not text:
        return [(start, end, _plain(piece, {PUNCTUATION[piece]: True}))] if text else []
    if text[0].isdigit():
        if ":" in text:
            return [(start, end, _plain(text, {"clock": text, "digits": True}))]
        digits = text.replace(",", "").rstrip("stndrh")
        number = float(digits) if digits.replace(".", "").isdecimal() else 0.0
        ordinal = {"ordinal": True} if text[-1].isalpha() else {}
        return [(start, end, _plain(text, {"number": number, "digits": True, **ordinal}))]
    if not ARABIC.match(text):
        word = lexicon.word(text.replace(".", ""))
        if piece[-2:] in ("'s", "’s"):
            word = word._replace(roots=word.roots | {text[:-1]})
        named = re.sub("['’]s$", "", piece).istitle()
        return [(start, end, word._replace(tags=word.tags | {"capital": True}) if named else word)]
    for written, (plain, verb) in DOUBLED.items():
        text = text.replace(plain, verb, 1) if piece.removeprefix("و").startswith(written) else text
    pieces: list[Piece] = []
    before_a_verb = (
        text.startswith("وا") and len(text) > 5 and verb_key(text[1:5]) in lexicon.inflected
    )  # واقفله
    if text[0] == "و" and len(text) > 2 and (before_a_verb or not lexicon.knows(text)):
        pieces, start, text = [(start, start + 1, lexicon.word("و"))], start + 1, text[1:]
    negated = None if lexicon.knows(text) else NEGATED_VERB.fullmatch(text)
    if negated:  # Egyptian and Levantine wrap the verb: ما تبعتهاش
        text = next(filter(None, negated.groups()))
        pieces += [(start, start, lexicon.word("لا"))] if negated.lastindex != 3 else []
    word = lexicon.word(text)
    # Folding makes the feminine ة look like the pronoun ه.
    if (
        text.endswith(("ه", "ها", "هم", "هو"))
        and "ة" not in piece
        and "definite" not in word.tags
        and len(text) > 2
    ):
        word = word._replace(tags=word.tags | {"suffixed": True})
    elif piece.endswith("ة") and "action" in word.tags:  # a noun or a name, such as نورة
        word = word._replace(
            tags={tag: value for tag, value in word.tags.items() if tag != "action"}
        )
    return [*pieces, (start, end, word)]
