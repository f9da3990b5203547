"""The number that an answer gives, and when two numbers are the same."""

import re
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

from caseeval.errors import Invalid
from caseeval.graders.answers import (
    OR,
    REFUSAL,
    TWO_ANSWERS,
    Answer,
    asserted,
    claim,
    plainly,
    sentences,
)
from caseeval.numerals import LOOSE_WORDS, Number, decimal, numbers_in

NO_NUMBER = "The reply gives no plain number as its answer."
FLOAT_ERROR = Fraction(1, 10**12)
LEAST_ROUNDED_DIGITS = 3  # 0.333 stands for 1/3, and 0.3 does not
NEAR = 30  # characters, on each side of a number

PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "eighth": 8, "tenth": 10}
PART = re.compile(rf"[ -]({'|'.join(PARTS)})s?\b", re.IGNORECASE)
PRONOUN = re.compile(r"\b(?:the|this|that|no|which) one\b|\bone (?:of|can|must)\b", re.IGNORECASE)
BOLD = re.compile(r"\*\*([^*\n]{0,12}\d[^*\n:]{0,30})\*\*")
DENIED = re.compile(r"(?:\bnot|n't|rather than|instead of|±) ?\Z")
STATED = re.compile(r"(?:[=≈]|\b(?:is|are|equals)\b)[^\d=≈]{0,15}\Z")
# With these before or after it, a number is a bound or a part of an expression.
BEFORE = re.compile(
    r"(?:\b(?:at (?:least|most)|(?:more|less|fewer|greater) than|(?<!left )over|under|above|below"
    r"|sqrt|log|ln|sin|cos|tan|(?<!add )(?<!adds )(?<!comes )(?<!round )(?<!ed )up to)"
    r"|[a-z] ?[<>]|[≤≥≠√^{/]|[\w)] ?[+×÷]|[\da-z)] -|\b[a-z]-) ?[({]?\Z",
    re.IGNORECASE,
)
AFTER = re.compile(
    r"(?: \w++)? (?:or (?:more|less|fewer|greater|higher|lower)|at (?:least|most))\b|[+^]|[ix-z]\b"
    r"|/\W|:\d|[.,]? ?(?:[√π×÷≤≥∞]|\\[a-z]|sqrt|pi\b)"
    r"| ?(?:±|[<>] ?[a-z\d]|\+ |- (?:\d|[a-z]\b|[√π\\]))"
)
# Between two numbers, these offer both.
UNIT = r"(?: ?°?[^\W\d]{1,12}| ?[°%])?"
RIVAL = re.compile(rf"{UNIT}[,.]? \(?{OR},? (?:{OR} |[a-z] ?= ?)?| to | ?[-–] ?", re.I)
LISTED = re.compile(r",? and |, ")
MEASURE = re.compile(
    r"°?[cfk]|[kcm]?[mgl]|lb|oz|ft|mph|feet|inch(?:es)?|\w*(?:met(?:er|re)|gram|lit(?:er|re))|degree"
    r"|radian|second|min(?:ute)?|hour|day|week|month|year|mile|yard|pound|ounce|gallon|cent|dollar",
    re.IGNORECASE,
)
FRAME = re.compile(r"\A(?:for|after|in|with|when|if|at|on) [^,=]*+, (?=.*\d)", re.IGNORECASE)
ASIDE = re.compile(r" \([^()]*+\)\W*+\Z")
RESTATED = re.compile(rf"({UNIT}),? (?:\((?:or |about |≈ ?)?|or |≈ ?|= ?)")


def parse_number(answer: Answer) -> list[Number]:
    """The first number that is marked, or else the last, in each form that it is given.

    >>> [float(own.value) for own in parse_number(Answer("It took 72 minutes (1.2 hours).", False))]
    [72.0, 1.2]
    """
    text = _marked_part(answer) if answer.is_marked else _last_line(answer.text)
    numbers = numbers_of(text)
    numbers = [own for own in numbers if not own.in_words] or numbers
    chosen = _chosen(text, numbers, answer.is_marked)
    before, after = _before(text, chosen), text[chosen.span[1] :]
    is_factorial = after.startswith("!") and (answer.is_boxed or "!$" in answer.text)
    is_below = before.strip() == "<" and ">" not in after
    if BEFORE.search(before) or AFTER.match(after) or is_factorial or is_below:
        raise Invalid(NO_NUMBER)
    forms = [chosen]
    for first, second in pairwise(numbers):
        if first is chosen or second is chosen:
            may_list = answer.is_marked or "between" in _before(text, first).lower()
            forms += [first, second] if _are_one(text, first, second, may_list) else []
    return list(dict.fromkeys(forms))


def numbers_of(text: str) -> list[Number]:
    """In a plain text. "Two thirds" is one, and "the one" and "second" are none."""
    found: list[Number] = []
    for own in numbers_in(PRONOUN.sub(lambda words: " " * len(words[0]), text)):
        start, end = own.span
        if not own.in_words:
            found.append(own)
        elif part := PART.match(text, end):
            face = own.face / PARTS[part[1].lower()]
            found.append(replace(own, face=face, span=(start, part.end())))
        elif text.endswith(("minus ", "negative ", "Minus ", "Negative "), 0, start):
            sign_start = text.rfind(" ", 0, start - 1) + 1
            found.append(replace(own, face=-own.face, span=(sign_start, end)))
        elif text[start:end].lower() not in LOOSE_WORDS:
            found.append(own)
    return found


def written(number: Number) -> str:
    """One spelling for each value: 1,250 is `1250`, and 0.50 is `0.5`."""
    face = number.face
    is_decimal = face.denominator > 1 and not _is_endless(face) and abs(face) < 10**15
    return (f"{float(face):.15g}" if is_decimal else str(face)) + "%" * number.is_percent


def is_same_number(own: Number, other: Number, tolerance: float = 0) -> bool:
    """25% equals 0.25, and also 25, since a question may ask for a number of percent."""
    pairs = [(own.value, other.value), (own.face, other.face)]
    is_whole = own.face.denominator == other.face.denominator == 1
    allowed = Fraction(str(tolerance)) + (0 if is_whole else FLOAT_ERROR)
    if any(abs(given - wanted) <= allowed * abs(wanted) for given, wanted in pairs):
        return True
    return _stands_for(own, other) or _stands_for(other, own)


def _marked_part(answer: Answer) -> str:
    """Its first sentence, less an opening such as "For 6 tickets,"; or its one number in bold."""
    bold = BOLD.findall("".join(sentences(answer.text)[:1]))
    is_in_bold = len(bold) == 1 and not re.match(r"\W*+\d", answer.text)
    has_sign = answer.is_boxed and answer.text.startswith("-")
    text = bold[0] if is_in_bold else answer.text.replace("- ", "-", has_sign)
    return FRAME.sub("", claim(asserted(plainly(text))))


def _last_line(reply: str) -> str:
    """The last with a number, unless the first is nothing else; or its one number in bold."""
    lines = reply.splitlines() or [""]
    if decimal(plainly(lines[0][:NEAR])) is not None:
        return plainly(lines[0])
    for line in reversed([line for line in lines if re.search(r"\d", line)][-20:] or lines[-20:]):
        bold = BOLD.findall("".join(sentences(line)[-1:]) + "**")
        text = REFUSAL.sub("", plainly(bold[0] if len(bold) == 1 else line[-1000:]))
        if numbers_of(text):
            return text
    return ""


def _chosen(text: str, numbers: list[Number], is_marked: bool) -> Number:
    """None that is denied or in an aside. In a marked sentence, what it says something is."""
    aside = ASIDE.search(text)
    main = [own for own in numbers if not aside or own.span[0] < aside.start()] or numbers
    main = [own for own in main if not DENIED.search(_before(text, own))]
    if not main:
        raise Invalid(NO_NUMBER)
    if not is_marked:
        return main[-1]
    is_opening = len(text[: main[0].span[0]].split()) < 2 and not re.search("[=≈]", text)
    stated = [own for own in main if STATED.search(_before(text, own))]
    return main[0] if is_opening or not stated else stated[-1]


def _before(text: str, number: Number) -> str:
    return text[max(number.span[0] - NEAR, 0) : number.span[0]]


def _are_one(text: str, first: Number, second: Number, may_list: bool) -> bool:
    """Whether neighbours are one number in two forms or units. Raises `Invalid` for rivals."""
    between = text[first.span[1] : second.span[0]]
    if restated := RESTATED.fullmatch(between):
        following = re.findall(UNIT, text[second.span[1] :])[0]
        units = {own.strip().rstrip("s") for own in (restated[1], following)}
        is_converted = len(units) > 1 and all(map(MEASURE.fullmatch, units)) and "=" not in between
        if is_converted or _is_rounding_of(second, first):
            return not BEFORE.search(_before(text, first))
    is_rival = RIVAL.fullmatch(between) or (may_list and LISTED.fullmatch(between))
    is_rival = is_rival or (may_list and MEASURE.fullmatch(between.strip().rstrip("s")))
    if is_rival and first.value != second.value:
        raise Invalid(TWO_ANSWERS)
    return False


def _is_rounding_of(own: Number, other: Number) -> bool:
    exact = other.value * 100 if own.is_percent else other.value
    return own.places is not None and abs(own.face - exact) * 2 * 10**own.places <= 1


def _is_endless(value: Fraction) -> bool:
    return pow(10, value.denominator.bit_length(), value.denominator) != 0


def _stands_for(own: Number, other: Number) -> bool:
    """Whether `own` is as near as a decimal gets to a fraction that has no end as one."""
    digits = len(str(int(abs(own.face) * 10 ** (own.places or 0))))
    is_precise = digits >= LEAST_ROUNDED_DIGITS
    return _is_endless(other.value) and is_precise and _is_rounding_of(own, other)
