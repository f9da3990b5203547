"""Whether a word or name was said: in any inflection, by a synonym or code, or in other letters."""

import re
import unicodedata
from functools import cached_property, lru_cache
from itertools import pairwise

from caseeval.preprocess.guard.reading import Reading
from caseeval.preprocess.guard.slots import WORD, Phrase, vocabulary
from caseeval.preprocess.lexicon import load_lexicon
from caseeval.preprocess.morphology import ARABIC, bare_forms, spell

SHORTEST_START = 5  # letters by which "comfort" meets "comfortable"
SHARED_START = 8  # and "psychology" meets "psychologist", while "Austria" misses "Australia"
LONGEST_WORD = 30  # letters; only a shorter one is looked at for misspellings and sounds
LONGEST_INITIALS = 5
POSSESSIVE = re.compile(r"(\w)['’]s\b")
CAPITALS = re.compile(r"(?<![A-Za-z'’]) [A-Z]{1,4} (?![A-Za-z'’])", re.VERBOSE)
CAPITALISED = re.compile(r"\b[A-Z][A-Za-z]+")
LETTERS_OR_DIGITS = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d]+")
# Arabic writes no short vowels, so a name is compared by its consonants, in broad classes.
DIGRAPHS = {"sh": "s", "ch": "s", "kh": "k", "gh": "j", "th": "t", "dh": "d", "ph": "f", "x": "ks"}
SOUNDS = str.maketrans(
    "بتثجحخدذرزسشصضطظغفقكلمنه" + "cgpqvz",
    "bttjhkddrssssdtdjfkklmnh" + "kjbkfs",
    "اويعء" + "aeiouwy",
)
LONG_VOWELS = [("(?<!^m)ou|oo", "و"), ("ee|ei|ai", "[يئ]"), ("ah?$", "[اهيءحع]$")]


class Wording(Reading):
    """The words of a text."""

    def __init__(self, written: str, plain: str) -> None:
        """`plain` is the text that is `written`, plainly spelled and without addresses."""
        self.written = written
        self.sequence: list[str] = WORD.findall(plain)
        self.words = set(self.sequence)

    def has_name(self, word: str) -> bool:
        """Exactly this word, as a person's name must be: لسارة has سارة and Sara, but not Sarah."""
        return word in self.words or word in self._bare or self._has_sound(word)

    def has_as_a_name(self, word: str) -> bool:
        """With a capital, as "Will" is and "will" is not."""
        return word in self._names.get(word[0], ())

    def has_word(self, word: str) -> bool:
        """This word in any form, or with a slip of one letter."""
        if self.has_name(word) or word in self._pieces:
            return True
        if not word.isalpha():
            return False
        if not _forms(word).isdisjoint(self._forms):
            return True
        if word[:SHARED_START] in self._starts or not self.words.isdisjoint(_starts(word)):
            return True
        # Two short words that differ in one letter are two words: Iceland and Ireland.
        slips = _slips(word)
        is_long = len(word) >= SHARED_START
        return word in self._slips or not slips.isdisjoint(self._slips if is_long else self.words)

    def has_in_a_row(self, words: Phrase) -> bool:
        """The parts of an identifier, in their order."""
        return bool(words) and self.has_name(words[0]) and self._pairs.issuperset(pairwise(words))

    def has_synonym(self, words: Phrase) -> bool:
        """As "dollars" is of "USD", and "UK" of "United Kingdom"."""
        synonyms = vocabulary().synonyms
        singular = (*words[:-1], words[-1].removesuffix("s"))
        for synonym in synonyms.get(words) or synonyms.get(singular, []):
            if synonym.is_code and len(synonym.words[0]) < 3:
                if synonym.words[0] in self.capitals:
                    return True
            elif all(map(self._has_inflected, synonym.words)):
                return True
        unit = vocabulary().units.get("/".join(words))
        return unit is not None and unit.dimension != "money" and unit in self._units

    def has_initials(self, words: Phrase) -> bool:
        """The words "San Diego" give "SD", and the other way round."""
        if len(words) > 1:
            return "".join(word[0] for word in words) in self.capitals
        return words[0] in self._initials

    def has_abbreviated(self, code: str) -> bool:
        """The name "Microsoft" gives "MSFT", and "Apple" gives "AAPL"."""
        if not code.isalpha() or not 2 < len(code) <= LONGEST_INITIALS:
            return False
        return any(_is_spelled_within(code, name) for name in self._names.get(code[0], ()))

    @cached_property
    def capitals(self) -> set[str]:
        """The short words that are written in capitals, in their plain spelling."""
        return {word.lower() for word in CAPITALS.findall(self.written)}

    def _has_inflected(self, word: str) -> bool:
        return word in self._bare or word in self._pieces or f"{word}s" in self.words

    def _has_sound(self, word: str) -> bool:
        is_arabic = bool(ARABIC.match(word))
        if not word.isalpha() or (not is_arabic and self.written.isascii()):
            return False
        forms = bare_forms(word) if is_arabic else [word]
        return any(
            _vowels_agree(*sorted([form, other]))
            for form in forms
            for other in self._sounds.get((not is_arabic, _sound(form)), ())
        )

    @cached_property
    def _bare(self) -> set[str]:
        """Without Arabic's particles, English's possessive, or accents."""
        bare = set(self.words)
        for word in self.words:
            if ARABIC.match(word):
                bare.update(bare_forms(word), bare_forms(word.removeprefix("و")))
            elif not word.isascii():
                bare.add(_unaccented(word))
        if POSSESSIVE.search(self.written):
            bare.update(WORD.findall(spell(POSSESSIVE.sub(r"\1", self.written))))
        return bare

    @cached_property
    def _pieces(self) -> set[str]:
        """The 6 and cm of "6cm", and the "wifi" of "wi-fi"."""
        mixed = (word for word in self.words if not word.isalpha())
        pieces = {piece for word in mixed for piece in LETTERS_OR_DIGITS.findall(word)}
        pairs = (first + second for first, second in pairwise(self.sequence))
        return pieces | {pair for pair in pairs if not pair.isdigit() and len(pair) > 3}

    @cached_property
    def _forms(self) -> set[str]:
        return {form for word in self._bare for form in _forms(word)}

    @cached_property
    def _pairs(self) -> set[tuple[str, str]]:
        return set(pairwise(self.sequence))

    @cached_property
    def _starts(self) -> set[str]:
        return {start for word in self.words for start in _starts(word)}

    @cached_property
    def _slips(self) -> set[str]:
        return {slip for word in self.words for slip in _slips(word)}

    @cached_property
    def _sounds(self) -> dict[tuple[bool, str], list[str]]:
        """Words, by whether they are Arabic and by their consonants. The lexicon's are no names."""
        names = (word for word in self._bare if word.isalpha() and _may_be_a_name(word))
        found: dict[tuple[bool, str], list[str]] = {}
        for word in names:
            if len(_sound(word)) > 1:
                found.setdefault((bool(ARABIC.match(word)), _sound(word)), []).append(word)
        return found

    @cached_property
    def _units(self) -> set[object]:
        units = vocabulary().units
        return {units[word] for word in self._bare | self._pieces if word in units}

    @cached_property
    def _initials(self) -> set[str]:
        """Of two words with capitals, or of any three or more."""
        letters = "".join(word[0] for word in self.sequence)
        sizes = range(3, LONGEST_INITIALS + 1)
        longer = {letters[at : at + size] for size in sizes for at in range(len(letters))}
        written = pairwise(self.written.split())
        pairs = {
            (one[0] + two[0]).lower() for one, two in written if one.istitle() and two.istitle()
        }
        return pairs | {initials for initials in longer if len(initials) > 2}

    @cached_property
    def _names(self) -> dict[str, set[str]]:
        """The words with a capital, by their first letter."""
        names: dict[str, set[str]] = {}
        for name in CAPITALISED.findall(self.written):
            names.setdefault(name[0].lower(), set()).add(name.lower())
        return names


@lru_cache(50_000)
def _forms(word: str) -> frozenset[str]:
    if len(word) > LONGEST_WORD:
        return frozenset([word])
    return load_lexicon().word(word).roots | {_unaccented(word)}


def _starts(word: str) -> list[str]:
    sizes = range(SHORTEST_START, min(len(word), SHARED_START) + 1)
    return [word[:size] for size in sizes] if word.isalpha() else []


@lru_cache(50_000)
def _slips(word: str) -> frozenset[str]:
    """A long word, and that word without each letter but its first."""
    if not SHORTEST_START < len(word) <= LONGEST_WORD or not word.isalpha():
        return frozenset()
    return frozenset([word, *(word[:at] + word[at + 1 :] for at in range(1, len(word)))])


@lru_cache(50_000)
def _sound(word: str) -> str:
    """The same for "Ahmed" and أحمد. A last h is silent, as in "Jeddah" and جدة."""
    for digraph, sound in DIGRAPHS.items():
        word = word.replace(digraph, sound)
    consonants = word.translate(SOUNDS).removesuffix("h")
    return re.sub(r"(.)\1+", r"\1", consonants)


def _may_be_a_name(word: str) -> bool:
    lexicon = load_lexicon()
    if word in lexicon.exact:
        return "namelike" in lexicon.exact[word]
    return "action" not in lexicon.word(word).tags


def _vowels_agree(latin: str, arabic: str) -> bool:
    """Arabic does write long vowels and endings: محمد is not Mahmoud, nor سمير Samira."""
    return all(
        re.search(needed, arabic) for written, needed in LONG_VOWELS if re.search(written, latin)
    )


def _unaccented(word: str) -> str:
    letters = unicodedata.normalize("NFD", word)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _is_spelled_within(code: str, name: str) -> bool:
    letters = iter(name)
    return all(letter in letters for letter in re.sub(r"(.)\1+", r"\1", code))
