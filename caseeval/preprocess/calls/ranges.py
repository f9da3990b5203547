"""Write out what one end of a range leaves to the other, so that each end is a date or a time."""

import re

from caseeval.preprocess.lexicon import Tags, load_lexicon
from caseeval.preprocess.morphology import spell

TO = r"(?: \ ?[-–]\ ? | \ (?: to | until | till | through | and | إلى | الى | حتى ) \ )"
DAY = r"(?<![\w:./-]) \d\d? (?: st | nd | rd | th )?"
HOURS = re.compile(
    rf"(?<![\w:./-]) (\d\d?) (:\d\d)? {TO} (\d\d?) (:\d\d)? \ ? ([ap])\.?m\b",
    re.VERBOSE | re.IGNORECASE,
)
DAYS_THEN_MONTH = re.compile(
    rf"({DAY}) {TO} (\d\d?) (?: st | nd | rd | th )? \ (?: of\ )? (\w+ (?: ,?\ \d{{4}} )? )",
    re.VERBOSE,
)
MONTH_THEN_DAYS = re.compile(
    rf"\b (\w{{3,9}}) \ ({DAY}) {TO} (\d\d?) (?: st | nd | rd | th )? (?! [\w:] | \ [ap]m )"
    r"( ,?\ \d{4} )?",
    re.VERBOSE,
)
LATE_ORDINAL = re.compile(r"\b (twenty | thirty) [-\ ] ([a-z]+)", re.VERBOSE | re.IGNORECASE)


def written_out(text: str) -> str:
    """The text with both ends of each range in full, and "twenty-first" in digits.

    >>> written_out("March 10-12, 11 to 1pm")
    'March 10 to March 12, 11am to 1pm'
    """
    text = LATE_ORDINAL.sub(_in_digits, text)
    text = MONTH_THEN_DAYS.sub(_after_month, text)
    text = DAYS_THEN_MONTH.sub(_before_month, text)
    return HOURS.sub(_hours, text)


def _tags(word: str) -> Tags:
    return load_lexicon().exact.get(spell(word), {})


def _in_digits(match: re.Match[str]) -> str:
    ones = _tags(match[2]).get("ordinal_day")
    is_a_duration = match[2] == "second" and not match.string.startswith(" of", match.end())
    if ones is None or (is_a_duration and "-" not in match[0]):
        return match[0]
    return f"{_tags(match[1])['number'] + ones}th"


def _after_month(match: re.Match[str]) -> str:
    month, first, last, year = match.groups("")
    return f"{month} {first}{year} to {month} {last}{year}" if "month" in _tags(month) else match[0]


def _before_month(match: re.Match[str]) -> str:
    first, last, month = match.groups()
    is_a_month = "month" in _tags(month.replace(",", " ").split()[0])
    return f"{first} {month} to {last} {month}" if is_a_month else match[0]


def _hours(match: re.Match[str]) -> str:
    first, first_minutes, last, last_minutes, half = match.groups("")
    other_half = "a" if half in "pP" else "p"
    first_half = half if int(first) % 12 <= int(last) % 12 else other_half
    return f"{first}{first_minutes}{first_half}m to {last}{last_minutes}{half}m"
