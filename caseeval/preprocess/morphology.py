"""One spelling for a word, and the stems that it may have."""

import re
import unicodedata
from typing import NamedTuple


def listed(words: str) -> tuple[str, ...]:
    """A list that is written with spaces between its words, as in `listed("on in at")`."""
    return tuple(words.split())


def _between(first: str, last: str) -> str:
    return "".join(map(chr, range(ord(first), ord(last) + 1)))


ARABIC = re.compile("[\u0621-\u064a]")

APOSTROPHES = "'’ʼ`"
TATWEEL = "ـ"
DIACRITICS = _between("\u064b", "\u065f") + "\u0670"
INVISIBLE = (
    "\u00ad\u2060\ufeff"  # soft hyphen, word joiner, byte order mark
    + _between("\u200b", "\u200d")  # zero-width space and joiners
    + "\u061c\u200e\u200f"  # marks of direction
    + _between("\u202a", "\u202e")  # embeddings and overrides
    + _between("\u2066", "\u2069")  # isolates
)
FOLDING = {
    **str.maketrans("أإآٱىةؤئیکھ", "اااايهوييكه"),
    **str.maketrans("٠١٢٣٤٥٦٧٨٩٫", "0123456789."),
    **str.maketrans("۰۱۲۳۴۵۶۷۸۹", "0123456789"),
    **str.maketrans("", "", APOSTROPHES + TATWEEL + DIACRITICS + INVISIBLE),
}

ARTICLES = listed("ال لل بال عال")  # alone, and after an attached preposition
# Each particle, and what it leaves of the article.
PARTICLES = (
    ("ال", ""),
    ("ب", ""),
    ("ل", ""),
    ("لل", "ال"),
    ("لل", ""),
    ("بال", ""),
    ("عال", "ال"),
    ("عال", ""),
    ("هال", ""),
    ("فال", ""),
    ("كال", ""),
    ("ف", ""),
)
VERB_PREFIXES = listed("ا ت ي ن بت بي يت تت ات ين تن ه ح هت حت سا فا ف لت ليت")
SUFFIXES = listed(
    "ه ها هم ي ا و وا ني نا ات ين ته تي تها يه يها يهم وه لي لنا له لها لهم يلي يله هو هولي "
    "هاله هوله اتي ك هن يهن لو هوش وها وهم"
)
FEMININE_SUFFIXES = listed("ته تي تها ات")  # these take the place of a final ة
SHORT_VERBS = listed("دق رد رش صب دز فك لف عط دع لغ طف سد مد بع")
# The groups of each pattern are the letters of its verb.
DERIVED = re.compile(
    """
      ت(..)ي(.)  # تسجيل
    | ا(..)ا(.)  # إظهار
    | م(..)و(.)  # مرفوع
    | مت(...)    # متوقف
    """,
    re.VERBOSE,
)
WEAK_LETTERS = re.compile(
    """
      (?<=.)[وي]  # consonants at the start of a word, and long vowels after it
    | [اء]
    """,
    re.VERBOSE,
)

# Each English ending, and the letter that it took from the stem.
ENDINGS = (
    ("s", ""),
    ("es", ""),
    ("ies", "y"),
    ("ied", "y"),
    ("ed", "e"),
    ("ed", ""),
    ("ing", "e"),
    ("ing", ""),
)
NOUN_ENDING = re.compile(r"(?<=.{4})(?:ment|ation|ion)$")  # after four letters, so not "mo-ment"


class Stem(NamedTuple):
    text: str
    ending: str


def spell(word: str) -> str:
    """Without case, diacritics, apostrophes, invisible marks, or variant letters and digits.

    >>> spell("Don't"), spell("٣")
    ('dont', '3')
    """
    return unicodedata.normalize("NFKC", word).casefold().translate(FOLDING)


def bare_forms(word: str) -> list[str]:
    """The word, then the word without each particle that it may start with: ملف for بالملف."""
    without_particles = [
        article + word.removeprefix(particle)
        for particle, article in PARTICLES
        if word.startswith(particle) and len(word) > len(particle) + 1
    ]
    return [word, *without_particles]


def verb_key(word: str) -> str:
    """An Arabic verb without a first alef or a weak last letter, which vary: لغ for الغي."""
    if word.startswith("ا") and len(word) > 2:
        word = word[1:]
    if word.endswith(("ي", "ء")) and len(word) > 2:
        word = word[:-1]
    return word


def stems(word: str) -> list[Stem]:
    """The possible stems, the least altered first: "locked" may be locked, locke or lock."""
    return _arabic_stems(word) if ARABIC.match(word) else _english_stems(word)


def roots(word: str) -> frozenset[str]:
    """Two words that share a root are forms of one word, as "payment" and "paying" are."""
    return _arabic_roots(word) if ARABIC.match(word) else _english_roots(word)


def derived_from(word: str) -> list[str]:
    """The verbs that an Arabic noun or participle may come from: سجل for تسجيل."""
    matches = (DERIVED.fullmatch(stem.text) for stem in stems(word))
    return ["".join(match.groups("")) for match in matches if match]


def _english_stems(word: str) -> list[Stem]:
    found = [Stem(word, "")]
    if word.endswith("ss"):
        return found
    for ending, restored in ENDINGS:
        if not word.endswith(ending):
            continue
        stem = word.removesuffix(ending) + restored
        if len(stem) <= 2:
            continue
        found.append(Stem(stem, ending))
        if ending in ("ed", "ing") and stem[-1] == stem[-2]:  # "stopped"
            found.append(Stem(stem[:-1], ending))
    return found


def _english_roots(word: str) -> frozenset[str]:
    forms = {stem.text for stem in _english_stems(word)}
    return frozenset(forms | {NOUN_ENDING.sub("", form) for form in forms})


def _arabic_stems(word: str) -> list[Stem]:
    found = []
    for head in _without_prefixes(word):
        for ending in filter(head.endswith, ("", *SUFFIXES)):
            stem = head.removesuffix(ending)
            if len(stem) < 2:
                continue
            found.append(Stem(stem, ending))
            if ending in FEMININE_SUFFIXES:
                found.append(Stem(stem + "ه", ending))
    return sorted(dict.fromkeys(found), key=lambda stem: -len(stem.text))


def _without_prefixes(word: str) -> list[str]:
    """A word with the article is a noun, and any other may be a verb. ألغ only looks definite."""
    if word.startswith(ARTICLES) and not word.startswith("الغ"):
        return bare_forms(word)
    verbs = [word.removeprefix(prefix) for prefix in VERB_PREFIXES if word.startswith(prefix)]
    return bare_forms(word) + verbs


def _arabic_roots(word: str) -> frozenset[str]:
    cores = {stem for stem, _ in _arabic_stems(word) if len(stem) > 2 or stem in SHORT_VERBS}
    cores.update(derived_from(word))
    if word.startswith("ع") and len(word) > 4:  # short for على
        cores.add(word[1:])
    stripped = (WEAK_LETTERS.sub("", core) for core in cores)
    skeletons = {letters for letters in stripped if len(letters) > 2}
    # اشتغل has the root of شغل, with a ت after its first letter.
    without_infix = {own[0] + own[2:] for own in skeletons if len(own) == 4 and own[1] == "ت"}
    return frozenset({word, *cores, *skeletons, *without_infix})
