"""The quantities in a text, and whether a number was given in some unit."""

import re
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple, Self
from unicodedata import numeric

from caseeval.numerals import AND, SCALES, Number, decimal, numbers_in
from caseeval.preprocess.guard.reading import Reading
from caseeval.preprocess.guard.slots import Phrase, Slot, Unit, listed_as, vocabulary, words_of
from caseeval.preprocess.lexicon import load_lexicon
from caseeval.preprocess.morphology import bare_forms, spell
from caseeval.preprocess.tokens import FUNCTION_WORDS

WORD = re.compile(r"km/h | m/s | [a-z]+\d\w* | [^\W\d_]+ | [%٪$€£/^,.\n\[(×*-]", re.VERBOSE)
# Where a mark that is read as joining may be parting: "(3,4)", "3/4", "top-5", "10 minus 5".
PARTED = re.compile(
    r"""
      [\[(] [-\d.\ ]++ , [-\d.,\ ]++ [\])]
    | [/^×_] (?=\ ?-?\d) | (?<=[a-z]) - (?=\d) | (?<=\d\ ) (?: minus | x ) \b
    """,
    re.VERBOSE,
)
FRACTION = re.compile(
    r"""
    (?<![\w/.,:]) (?: (?P<whole> \d+ ) \  (?: and\  )? )?
    (?P<parts> 1?\d / \d{1,3} ) (?! [\d/] | [.,:]\d )
    (?= [\ -]? (?P<after> [^\W\d]* ) )
    """,
    re.VERBOSE,
)
FRACTION_SIGN = re.compile(r"(?: (?<!\d) (\d{1,9}) \ ? )? ([¼-¾⅐-⅞])", re.VERBOSE)
COMMON_FRACTIONS = ("1/2", "1/3", "2/3", "1/4", "3/4")
LONGEST_LEAD = 20  # characters before a fraction in which its last word is looked for
LETTER_SCALES = ("k", "m", "b")
CURRENCY_SIGNS = ("$", "€", "£", "¥", "₹")
WHOLE_MONEY = Unit("money", 1)
DENIALS = ("not", "ليس", "وليس", "مش", "مو", "بدل")
DUAL_ENDINGS = ("تين", "تان", "ين", "ان")
LARGEST = 10**300  # that a float holds, with room for a change of unit

EXACT = 1e-12  # relative, as is the next
CONVERTED = 0.015  # 5 miles may be written as 8 km, and a month as 30 days
IN_UNITS = re.compile(
    r"(?:\bin|\bof|\bor|\() \s* (?: degrees \s )? ([a-zμ/]+) (?! \s per )", re.VERBOSE
)
COUNTED_ROLES = ("quantity", "money", "identifier")
# "For 2 hours" is no quantity of goods, and no sum of money.
NO_COUNT: dict[str | None, tuple[str, ...]] = {"quantity": ("time", "money"), "money": ("time",)}
BINARY = 1.024  # a kilobyte may be 1,024 bytes


class Quantity(NamedTuple):
    number: float
    unit: Unit | None = None
    doubtful: bool = False  # the 5 of "5k", which may be kelvins, but is no count or sum of money


class _Piece(NamedTuple):
    """A word, a mark or a whole number."""

    text: str
    number: Number | None = None


END = _Piece("")
_word = lru_cache(50_000)(_Piece)


def quantities(text: str) -> Iterator[Quantity]:
    """Those of a plainly spelled text.

    >>> [each.number for each in quantities("two hundred and five pens, 3/4 full")]
    [205.0, 0.75, 205.0, 3.0, 4.0]
    """
    yield from _quantities(text)
    parted = PARTED.sub(_parted, text)
    if parted != text:
        yield from _quantities(parted)


def plain_number(text: str) -> float | None:
    """The value of a text that is only a number, as a call's own numbers are held."""
    number = decimal(text)
    return float(number) if number is not None and abs(number) < LARGEST else None


def as_decimals(text: str, even_dates: bool = False) -> str:
    """With each fraction as one number, unless it may be a date or a rating.

    >>> as_decimals("add 1/2 cup and 1½ eggs on 1/2, for 4/5 stars")
    'add 0.5 cup and 1.5 eggs on 1/2, for 4/5 stars'
    """

    def written(match: re.Match[str]) -> str:
        number = plain_number(match[0]) if even_dates or _is_surely_a_fraction(match) else None
        return match[0] if number is None else str(number)

    text = FRACTION_SIGN.sub(lambda sign: str(int(sign[1] or 0) + numeric(sign[2])), text)
    return FRACTION.sub(written, text)


def _is_surely_a_fraction(match: re.Match[str]) -> bool:
    """As "1/2", "1 3/8" and "3/8 inch" are. A lone "3/8" may be a date, a rating or a division."""
    before = words_of(match.string[max(match.start() - LONGEST_LEAD, 0) : match.start()])
    after = spell(match["after"])
    if not listed_as("dating").isdisjoint(before[-1:]) or after in listed_as("rating"):
        return False
    is_a_noun = bool(after) and FUNCTION_WORDS.isdisjoint(load_lexicon().word(after).tags)
    measures = is_a_noun or after in ("of", "a", "an")
    return measures or bool(match["whole"]) or spell(match["parts"]) in COMMON_FRACTIONS


def _parted(match: re.Match[str]) -> str:
    if "," in match[0]:
        return match[0].replace(",", " , ")
    return " - " if match[0] == "-" else " * "


def _quantities(text: str) -> Iterator[Quantity]:
    pieces = _pieces(text)
    previous = None
    for at, piece in enumerate(pieces):
        if piece.number is None:
            if _may_count(piece.text):
                yield from _uncounted(pieces, at)
            continue
        quantity = _with_unit(float(piece.number.face), pieces, at, at + 1)
        yield from _readings(quantity, pieces, at)
        if previous:
            yield from _summed(previous, quantity)
        previous = quantity if _at(pieces, at + 2).text not in (".", "\n") else None


def _pieces(text: str) -> list[_Piece]:
    pieces: list[_Piece] = []
    end = 0
    for number in numbers_in(text):
        pieces += map(_word, WORD.findall(text, end, number.span[0]))
        start, end = number.span
        if abs(number.face.numerator) < LARGEST:
            pieces.append(_Piece(text[start:end], number))
    return [*pieces, *map(_word, WORD.findall(text, end))]


def _at(pieces: list[_Piece], at: int) -> _Piece:
    return pieces[at] if 0 <= at < len(pieces) else END


def _with_unit(amount: float, pieces: list[_Piece], at: int, end: int) -> Quantity:
    """The number is `at` one piece, and its unit may follow from the `end`."""
    written, number = pieces[at]
    if number and number.is_percent:
        return Quantity(amount, vocabulary().units["%"])
    if written.lstrip("-").startswith(CURRENCY_SIGNS) or _at(pieces, end).text in CURRENCY_SIGNS:
        return Quantity(amount, WHOLE_MONEY)
    while _at(pieces, end).text in ("-", "a", "an", "of", "degree", "degrees", "درجه", "في"):
        end += 1
    follows_feet = _at(pieces, at - 1).text in ("ft", "feet", "foot")  # "5 ft 10", "5ft 10in"
    unit = vocabulary().units.get("inch" if follows_feet else _at(pieces, end).text)
    return Quantity(amount + _fraction_after(pieces, end + 1) if unit else amount, unit)


def _fraction_after(pieces: list[_Piece], at: int) -> float:
    """The half that follows the unit in "an hour and a half" and ساعة ونصف."""
    if _at(pieces, at).text not in AND:
        return 0
    number = _at(pieces, at + 2 if _at(pieces, at + 1).text == "a" else at + 1).number
    return float(number.face) if number and number.in_words and 0 < number.face < 1 else 0


def _readings(quantity: Quantity, pieces: list[_Piece], at: int) -> Iterator[Quantity]:
    """Itself, and what else its marks may mean: "300k", "1.5m", "half", "x - 5"."""
    written, number = pieces[at]
    assert number
    amount, before, after = quantity.number, _at(pieces, at - 1).text, _at(pieces, at + 1).text
    if _is_denied(pieces, at) or (number.in_words and _counts_nothing(before, written)):
        quantity = quantity._replace(doubtful=True)
    if after in LETTER_SCALES and not number.in_words:
        scaled = _with_unit(amount * SCALES[after], pieces, at, at + 2)
        yield scaled._replace(doubtful=quantity.doubtful)
        quantity = quantity._replace(doubtful=True)
    yield quantity
    if written.endswith("k") and not number.in_words:
        yield Quantity(amount / SCALES["k"], doubtful=True)
    if 0 < amount < 1 and number.in_words:  # "half" is 50%
        yield Quantity(100 * amount, vocabulary().units["%"], doubtful=True)
    if before == "-":
        yield quantity._replace(number=-amount)


def _is_denied(pieces: list[_Piece], at: int) -> bool:
    """As 300 is in "30, not 300" and in "$30 instead of $300"."""
    earlier, before = _at(pieces, at - 2).text, _at(pieces, at - 1).text
    if (earlier, before) in (("instead", "of"), ("rather", "than"), ("بدلا", "من")):
        return True
    return before in DENIALS and earlier != "why"


def _counts_nothing(before: str, word: str) -> bool:
    """As "first" and "which one" do, and الاثنين, which is Monday."""
    tags = load_lexicon().exact.get(word, {})
    is_a_pronoun = word == "one" and before in ("which", "this", "that", "the", "no", "any")
    return is_a_pronoun or "ordinal_day" in tags or "weekday" in tags


@lru_cache(50_000)
def _may_count(word: str) -> bool:
    return word in vocabulary().units or _may_be_a_dual(word)


def _uncounted(pieces: list[_Piece], at: int) -> Iterator[Quantity]:
    """One of a unit, as in "an hour", and two of anything in Arabic: قلمين, ساعتين."""
    word, units = pieces[at].text, vocabulary().units
    is_counted = any(_at(pieces, at - back).number is not None for back in (1, 2))
    is_singular = len(word) > 2 and not word.endswith("s")
    if word in units and is_singular and not is_counted:
        yield Quantity(1 + _fraction_after(pieces, at + 1), units[word], doubtful=True)
    elif _may_be_a_dual(word):
        singulars = [form[:-2] for form in bare_forms(word)]
        forms = [*singulars, *(f"{form[:-1]}ه" for form in singulars)]
        unit = next((units[form] for form in forms if form in units), None)
        if unit or not word.endswith("ان") or word.endswith("تان"):  # as many nouns do: مكان
            yield Quantity(2 + _fraction_after(pieces, at + 1), unit)


def _may_be_a_dual(word: str) -> bool:
    if len(word) <= 4 or not word.endswith(DUAL_ENDINGS):
        return False
    return not load_lexicon().word(word).tags.keys() & {"definite", "soon"}


def _summed(first: Quantity, second: Quantity) -> Iterator[Quantity]:
    """The two as one, if they are like "1 hour 30 minutes" and "5 feet 10 inches"."""
    larger, smaller = first.unit, second.unit
    if larger and smaller and larger.dimension == smaller.dimension and larger.size > smaller.size:
        yield Quantity(first.number * larger.size / smaller.size + second.number, smaller)


class Amounts(Reading):
    """The quantities of a text, sorted so that one is found without reading them all."""

    def __init__(self, quantities: Iterable[Quantity]) -> None:
        numbers: dict[tuple[Unit | None, bool], list[float]] = {}
        for number, unit, doubtful in quantities:
            numbers.setdefault((unit, doubtful), []).append(number)
        self.numbers = {key: sorted(each) for key, each in numbers.items()}

    def absorb(self, more: Self) -> None:
        for key, numbers in more.numbers.items():
            for number in numbers:
                insort(self.numbers.setdefault(key, []), number)

    def has(self, value: float, slot: Slot) -> bool:
        """Two hours give 120 for "minutes" and not 2, and either where no unit is named."""
        wanted = _wanted_units(slot.words, slot.description)
        is_counted = slot.role in COUNTED_ROLES
        for (unit, doubtful), numbers in self.numbers.items():
            targets = [each for each in wanted if unit and each.dimension == unit.dimension]
            measures_else = unit is not None and unit.dimension in NO_COUNT.get(slot.role, ())
            if not targets and not measures_else and not (doubtful and is_counted):
                if _is_among(value, numbers, EXACT):
                    return True
                if unit and (unit.dimension == "money" or not is_counted):
                    targets = _usual_units(unit)
            if unit and any(_converts(value, target, numbers, unit) for target in targets):
                return True
        return False

    def has_length(self, seconds: float) -> bool:
        """Whether something is said to last this long."""
        return any(
            _is_among(seconds / unit.size, numbers, EXACT)
            for (unit, _), numbers in self.numbers.items()
            if unit and unit.dimension == "time"
        )


@lru_cache(10_000)
def _wanted_units(name: Phrase, description: str) -> list[Unit]:
    """Those of a name such as "height_cm", or else of a description: "The height in metres"."""
    units = vocabulary().units
    named = [word for word in name if word in units and (len(word) > 1 or len(name) > 1)]
    words = named or IN_UNITS.findall(description.lower())
    return [units[word] for word in words if word in units and units[word].dimension != "share"]


@lru_cache(1000)
def _usual_units(unit: Unit) -> list[Unit]:
    """What a quantity may have been converted to. Cents must be asked for."""
    if unit.dimension in ("money", "share"):
        return [Unit(unit.dimension, 1)]
    alike = {each for each in vocabulary().units.values() if each.dimension == unit.dimension}
    return [each for each in alike if each.size <= max(unit.size, 1) or each.size == 1000]


def _converts(value: float, target: Unit, numbers: list[float], unit: Unit) -> bool:
    """Whether `value`, in the `target` unit, is one of the `numbers` in theirs."""
    as_said = (value * target.size + target.zero - unit.zero) / unit.size
    if target == unit or unit.dimension in ("money", "share"):
        return _is_among(as_said, numbers, EXACT)
    if unit.dimension == "temperature":  # to the nearest degree
        return _is_near(as_said, numbers, target.size / unit.size / 2)
    if unit.dimension == "data":
        candidates = (as_said * BINARY**power for power in range(-4, 5))
        return any(_is_among(each, numbers, 1e-9) for each in candidates)
    ratio = max(target.size, unit.size) / min(target.size, unit.size)
    is_round = abs(ratio - round(ratio)) < 1e-6
    return _is_among(as_said, numbers, 1e-9 if is_round else CONVERTED)


def _is_among(value: float, numbers: list[float], tolerance: float) -> bool:
    margin = abs(value) * tolerance
    if tolerance == EXACT:  # long ids differ only in their last digit
        margin = min(margin, 0.01)
    return _is_near(value, numbers, margin)


def _is_near(value: float, numbers: list[float], margin: float) -> bool:
    at = bisect_left(numbers, value - margin)
    return at < len(numbers) and numbers[at] <= value + margin
