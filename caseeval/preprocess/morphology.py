"""One spelling for a word, and the stems that it may have."""

import re
import unicodedata

ARABIC = re.compile("[\u0621-\u064a]")
_SPELLING = str.maketrans(
    "أإآٱىةؤئیکھ٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹٫",
    "اااايهوييكه01234567890123456789.",
    "'’ʼ`ـ\u0670\u061c\u00ad\ufeff\u2060"
    + "".join(
        map(
            chr,
            [
                *range(0x64B, 0x660),
                *range(0x200B, 0x2010),
                *range(0x202A, 0x202F),
                *range(0x2066, 0x206A),
            ],
        )
    ),
)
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
VERB_PREFIXES = (
    "",
    "ا",
    "ت",
    "ي",
    "ن",
    "بت",
    "بي",
    "يت",
    "تت",
    "ات",
    "ين",
    "تن",
    "ه",
    "ح",
    "هت",
    "حت",
    "سا",
    "فا",
    "ف",
    "لت",
    "ليت",
)
SHORT_VERBS = ("دق", "رد", "رش", "صب", "دز", "فك", "لف", "عط", "دع", "لغ", "طف", "سد", "مد", "بع")
SUFFIXES = (
    "",
    "ه",
    "ها",
    "هم",
    "ي",
    "ا",
    "و",
    "وا",
    "ني",
    "نا",
    "ات",
    "ين",
    "ته",
    "تي",
    "تها",
    "يه",
    "يها",
    "يهم",
    "وه",
    "لي",
    "لنا",
    "له",
    "لها",
    "لهم",
    "يلي",
    "يله",
    "هو",
    "هولي",
    "هاله",
    "هوله",
    "اتي",
    "ك",
    "هن",
    "يهن",
    "لو",
    "هوش",
    "وها",
    "وهم",
)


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


DERIVED = re.compile("ت(..)ي(.)|ا(..)ا(.)|م(..)و(.)|مت(...)")


def spell(word: str) -> str:
    """Without case, diacritics, tatweel, apostrophes, invisible marks or variant letters and digits."""
    return unicodedata.normalize("NFKC", word).casefold().translate(_SPELLING)


def bare_forms(word: str) -> list[str]:
    """The word, then the word without each particle that it may start with."""
    return [
        word,
        *(
            rest + word[len(p) :]
            for p, rest in PARTICLES
            if word.startswith(p) and len(word) > len(p) + 1
        ),
    ]


def verb_key(word: str) -> str:
    """Arabic imperatives differ from other forms in their first alef and a weak last letter."""
    word = word[1:] if word.startswith("ا") and len(word) > 2 else word
    return word[:-1] if word[-1:] in ("ي", "ء") and len(word) > 2 else word


def stems(word: str) -> list[tuple[str, str]]:
    """The possible (stem, ending) pairs, the least altered first."""
    if not ARABIC.match(word):
        return _english(word)
    found = []
    definite = word.startswith(("ال", "لل", "بال", "عال")) and not word.startswith("الغ")
    heads = bare_forms(word) + [
        word[len(p) :] for p in VERB_PREFIXES if not definite and word.startswith(p)
    ]
    for head in heads:
        for ending in SUFFIXES:
            if head.endswith(ending) and len(stem := head[: len(head) - len(ending)]) >= 2:
                found.append((stem, ending))
                if ending in ("ته", "تي", "تها", "ات"):  # a feminine noun
                    found.append((stem + "ه", ending))
    return sorted(dict.fromkeys(found), key=lambda pair: -len(pair[0]))


def derived_from(word: str) -> list[str]:
    """The verbs that an Arabic noun or participle may come from: سجل for تسجيل, ظهر for إظهار, رفع for مرفوع."""
    matches = (DERIVED.fullmatch(stem) for stem, _ in stems(word))
    return ["".join(filter(None, match.groups())) for match in matches if match]


def roots(word: str) -> frozenset[str]:
    """Two words that share one of these are taken for forms of the same word."""
    if not ARABIC.match(word):
        forms = [stem for stem, _ in _english(word)]
        return frozenset(
            [*forms, *(re.sub(r"(?<=.{4})(?:ment|ation|ion)$", "", form) for form in forms)]
        )
    cores = {stem for stem, _ in stems(word) if len(stem) > 2 or stem in SHORT_VERBS}
    cores |= {word[1:]} if word[0] == "ع" and len(word) > 4 else set()  # ع for على
    cores |= set(derived_from(word))
    consonants = {bare for stem in cores if len(bare := re.sub("(?<=.)[وي]|[اء]", "", stem)) > 2}
    return frozenset(
        {
            word,
            *cores,
            *consonants,
            *(c[0] + c[2:] for c in consonants if len(c) == 4 and c[1] == "ت"),
        }
    )


def _english(word: str) -> list[tuple[str, str]]:
    found = [(word, "")]
    for ending, restored in ENDINGS:
        if (
            word.endswith(ending)
            and len(stem := word[: -len(ending)] + restored) > 2
            and not word.endswith("ss")
        ):
            found.append((stem, ending))
            if ending in ("ed", "ing") and stem[-1] == stem[-2]:
                found.append((stem[:-1], ending))
    return found
