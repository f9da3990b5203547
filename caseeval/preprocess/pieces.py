"""Split what stands between two spaces into words, numbers, paths, quotes and punctuation."""

import re
from functools import lru_cache
from typing import NamedTuple

from caseeval.preprocess.lexicon import Lexicon, Tags, Word
from caseeval.preprocess.morphology import ARABIC, spell, verb_key

QUOTES = "\"'“”‘’«»„`"
OPENING = "\"'“‘«„`([{<"
CLOSING = "\"'”’»“`)]}>.,;:!?،؛؟…\n"
PUNCTUATION = {
    **dict.fromkeys(".!?؟;؛\n", "stop"),
    **dict.fromkeys(",،—…", "pause"),
    **dict.fromkeys("+&", "joiner"),
    **dict.fromkeys("$%", "currency"),
    ":": "colon",
    "*": "correction",
}
TITLES = ("mr", "mrs", "ms", "dr")
LONGEST_WORD = 4096  # characters

STAMP = r"""
    \d{4}-\d\d-\d\d t \d\d:\d\d[\d:.]*  # 2027-03-04t15:00
    (?: z | [+-]\d\d:?\d\d )?           # and its offset
"""
NUMERIC_DATE = r"""
      \d{4} [-/.] \d\d? [-/.] \d\d?       # 2027-03-04
    | \d\d? / \d\d? (?: /\d{4} | /\d\d )?  # 4/3, 4/3/27
    | \d\d? [-.] \d\d? [-.] \d{4}         # 4.3.2027
"""
ADDRESS = r"""
      [\w.+-]{1,64} @ [\w.-]+  # lee@example.org
    | [@#] \w [\w.-]*          # a handle or a channel
    | \+ \d [\d-]*             # +966-5550100
    | \d{3}-\d{3}-\d{4}        # 202-555-0100
    | 0 \d{8,}                 # 0555010000
    | https?:// .*
"""
MERIDIEM = r"[ap]\.m"  # its last dot is taken for punctuation
PATH = r"""
      .* \\ .*                              # anything with a backslash
    | [~.$%/] \S* / .*                      # ./notes, $home/notes
    | (?: / | \w:/ | file: ) .*             # /notes, c:/notes
    | .* %2f .*                             # an encoded slash
    | .* / .* [/.*] .*                      # a/b/c and a/b.txt, but not and/or
    | \. [a-z] \w+                          # .ssh
    | ~
    | [\w*.-]* [\w*] \. [a-z][a-z0-9]{1,4}  # notes.txt, *.log
    | \w+ _ \w+                             # id_rsa
    | [a-z]{4,} \d+                         # system32
"""
# What a whole chunk can be, tried in order on its plain spelling. The group's name is its tag.
SHAPES = re.compile(
    f"(?P<stamp>{STAMP}) | (?P<numeric_date>{NUMERIC_DATE}) | (?P<address>{ADDRESS})"
    f"| (?P<meridiem>{MERIDIEM}) | (?P<path>{PATH})",
    re.VERBOSE,
)

LETTER = r"[^\W\d_]"
DIACRITIC_OR_INVISIBLE = r"[\u064b-\u065f\u0670\u200b-\u200f\u00ad]"
INNER_APOSTROPHE = r"['’](?=\w)"
# What a chunk of no such shape is made of.
PIECE = re.compile(
    rf"""
      \d\d? (?: :\d\d ){{1,2}}                      # 9:30
    | \d{{1,3}} (?: ,\d{{3}} )+                     # 1,000
    | \d+ (?: [.٫]\d+ )? (?: st | nd | rd | th )?  # 2.5, 3rd
    | [aApP] \. [mM]
    | (?: {LETTER} | {DIACRITIC_OR_INVISIBLE} | {INNER_APOSTROPHE} )+
    | [.,;:!?،؛؟…+&*$%—]
    """,
    re.VERBOSE,
)
PARTICLE_BEFORE_LATIN = re.compile(
    """
    (?: [وبل] | ال ) ـ*  # the particle, with any tatweel
    (?= [/~a-zA-Z] )    # a path, an address or an English word
    """,
    re.VERBOSE,
)
# Egyptian and Levantine wrap a verb in its negation.
WRAPPED_VERB = re.compile(
    """
      ما? (?P<wrapped> [تي].{2,} ) ش                   # متبعتهاش
    | ما (?P<prefixed> [تي].{3,} )                     # ماتبعتها
    | (?P<suffixed> .{3,} (?: ه | ها | هم | و ) ) ش  # تبعتهاش, where ما is a word of its own
    """,
    re.VERBOSE,
)
# Only a shadda tells "raise" from "on", and "postpone" from "another". For each verb: how it
# would fold, and the spelling that keeps it apart.
DOUBLED = {"علّ": ("عل", "اعل"), "أخّر": ("اخر", "تاخر")}
OBJECT_PRONOUNS = ("ه", "ها", "هم", "هو")


class Piece(NamedTuple):
    start: int
    end: int
    word: Word


@lru_cache(50_000)
def split_chunk(chunk: str, lexicon: Lexicon) -> list[Piece]:
    """The chunk `"3pm,` is an opening quote, a number, a meridiem and a pause."""
    start = len(chunk) - len(chunk.lstrip(OPENING))
    end = max(start, len(chunk.rstrip(CLOSING)))
    pieces = []
    if any(mark in QUOTES for mark in chunk[:start]):
        pieces.append(Piece(0, start, _unlisted("", {"quote": "open"})))
    particle = PARTICLE_BEFORE_LATIN.match(chunk, start, end)
    if particle:
        pieces.append(Piece(start, particle.end(), lexicon.word(spell(particle[0]))))
        start = particle.end()
    whole = _shaped(spell(chunk[start:end]))
    if whole:
        pieces.append(Piece(start, end, whole))
    else:
        for match in PIECE.finditer(chunk, start, end):
            pieces += _read(match[0], match.start(), match.end(), lexicon)
    if chunk.startswith(".", end) and pieces and _is_abbreviation(pieces[-1].word):
        end += 1
    return pieces + _closing_marks(chunk, end)


def _unlisted(text: str, tags: Tags) -> Word:
    return Word(text, tags, frozenset([text]))


def _punctuation(mark: str) -> Word:
    return _unlisted(mark, {PUNCTUATION[mark]: True})


def _shaped(text: str) -> Word | None:
    """A chunk that is one thing despite its punctuation, such as "notes.txt" or "4/3/27"."""
    if len(text) > LONGEST_WORD:
        return _unlisted(text, {"path": text})
    match = SHAPES.fullmatch(text)
    if not match:
        return None
    shape = str(match.lastgroup)
    return _unlisted(text, {shape: text.replace(".", "") if shape == "meridiem" else text})


def _is_abbreviation(word: Word) -> bool:
    """The dots of "Dr." and "Mar." end no sentence."""
    return word.text in TITLES or ("month" in word.tags and len(word.text) == 3)


def _closing_marks(chunk: str, start: int) -> list[Piece]:
    pieces = []
    for at, mark in enumerate(chunk[start:], start):
        if mark in QUOTES:
            pieces.append(Piece(at, at + 1, _unlisted("", {"quote": "close"})))
        elif mark in PUNCTUATION:
            pieces.append(Piece(at, at + 1, _punctuation(mark)))
    return pieces


def _read(written: str, start: int, end: int, lexicon: Lexicon) -> list[Piece]:
    if written in PUNCTUATION:
        return [Piece(start, end, _punctuation(written))]
    text = spell(written)
    if not text:
        return []
    if text[0].isdigit():
        return [Piece(start, end, _numeral(text))]
    if ARABIC.match(text):
        return _arabic_pieces(written, text, start, end, lexicon)
    return [Piece(start, end, _english_word(written, text, lexicon))]


def _numeral(text: str) -> Word:
    """As in "9:30", "1,000", "2.5" and "3rd"."""
    if ":" in text:
        return _unlisted(text, {"clock": text, "digits": True})
    digits = text.replace(",", "").rstrip("stndrh")
    number = float(digits) if digits.replace(".", "").isdecimal() else 0.0
    word = _unlisted(text, {"number": number, "digits": True})
    return word.tagged("ordinal") if text[-1].isalpha() else word


def _english_word(written: str, text: str, lexicon: Lexicon) -> Word:
    """The word "Lee's" has a capital, and is a form of "lee"."""
    word = lexicon.word(text.replace(".", ""))
    if written.endswith(("'s", "’s")):
        word = word._replace(roots=word.roots | {text[:-1]})
        written = written[:-2]
    return word.tagged("capital") if written.istitle() else word


def _arabic_pieces(written: str, text: str, start: int, end: int, lexicon: Lexicon) -> list[Piece]:
    """ومتبعتهاش is three words: and, not, send it."""
    for verb, (folded, distinct) in DOUBLED.items():
        if written.removeprefix("و").startswith(verb):
            text = text.replace(folded, distinct, 1)
    pieces = []
    if _starts_with_and(text, lexicon):
        pieces.append(Piece(start, start + 1, lexicon.word("و")))
        start, text = start + 1, text[1:]
    negated = WRAPPED_VERB.fullmatch(text)
    if negated and not lexicon.knows(text):
        text = negated[str(negated.lastgroup)]
        if negated.lastgroup != "suffixed":
            pieces.append(Piece(start, start, lexicon.word("لا")))
    return [*pieces, Piece(start, end, _by_its_ending(written, lexicon.word(text)))]


def _starts_with_and(text: str, lexicon: Lexicon) -> bool:
    """The و of واقفله means "and", and that of ورقة does not."""
    if not text.startswith("و") or len(text) <= 2:
        return False
    before_a_verb = text[1] == "ا" and len(text) > 5 and verb_key(text[1:5]) in lexicon.inflected
    return before_a_verb or not lexicon.knows(text)


def _by_its_ending(written: str, word: Word) -> Word:
    """Folding makes the feminine ة look like the pronoun ه. نورة is a name, نوره "light it"."""
    may_have_pronoun = word.text.endswith(OBJECT_PRONOUNS) and len(word.text) > 2
    if may_have_pronoun and "ة" not in written and "definite" not in word.tags:
        return word.tagged("suffixed")
    if written.endswith("ة"):
        return word._replace(tags={tag: word.tags[tag] for tag in word.tags if tag != "action"})
    return word
