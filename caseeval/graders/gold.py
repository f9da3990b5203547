"""An item's accepted answers. Whatever could not be graded against is an error that names it."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from caseeval.errors import InputError, not_one_of
from caseeval.graders.answers import final_answer, plainly
from caseeval.graders.numbers import numbers_of
from caseeval.models.messages import Json
from caseeval.names import blank, match_choice
from caseeval.numerals import Number
from caseeval.readers.rows import Row
from caseeval.values import as_text, plain

SEPARATOR = re.compile(r"[|;](?![^()]*\))")  # but not that of P(A|B)
QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
UNIT = re.compile(r"(?: ?[^\W\dπ]|[ °/$€£.]|(?<=[a-z])\^\d)*+")
LETTER = re.compile(r"(?:option )?\(?(?a:([a-z]))(?:[.):] *+(.*))?", re.IGNORECASE | re.DOTALL)
LATEX = re.compile(
    r"\\(?:[dt]?frac|sqrt|pi|circ|infty|cdot|times|pm|cup|begin|left|boxed|[lg]eq?|sin|cos|log)"
    r"(?![a-z])|\^\{"
)
DELIMITER = re.compile(r"(?<!\\)(?:\$|\\[()\[\]])")  # of a formula
USE_MATH = "Grade it with graders.math, which compares it as mathematics."


def texts(item: Row, field: str) -> list[str]:
    """The accepted answers. A cell that reads as a list is also accepted whole, and 5.0 as 5."""
    value, accepted = _filled(item, field), _accepted(item, field)
    whole = [value] if isinstance(value, str) else []
    integers = [int(each) for each in accepted if isinstance(each, float) and each.is_integer()]
    return [plainly(as_text(own)) or as_text(own) for own in (*whole, *accepted, *integers)]


def check_not_latex(item: Row, field: str) -> None:
    if found := next(filter(LATEX.search, map(as_text, _accepted(item, field))), None):
        raise InputError(f'{item.where}: {field} "{found:.80}" is LaTeX. {USE_MATH}')


def formulas(item: Row, field: str) -> list[str]:
    """[1, 2] is an interval here, and a list is of texts. A worked solution gives its answer."""
    value = _filled(item, field)
    listed = _decoded(value)
    is_list = isinstance(value, list) or (isinstance(listed, list) and str in map(type, listed))
    texts = map(as_text, _accepted(item, field) if is_list else [value])
    return [DELIMITER.sub("", final_answer(own).text).strip(" .") for own in texts]


def numbers(item: Row, field: str) -> list[Number]:
    found = []
    for value in map(as_text, _accepted(item, field)):
        text = plainly(value.rpartition("####")[2]).removeprefix("+")  # as GSM8K ends a solution
        numbers = numbers_of(text)
        if not numbers or numbers[0].span[0] or not UNIT.fullmatch(text, numbers[0].span[1]):
            is_formula = re.search(r"[\\^√π=]|\d ?[-+,] ?[-\d]|\d[a-z]\b", value)
            remedy = USE_MATH if is_formula else "Correct it, or grade with exact or math."
            raise InputError(f'{item.where}: {field} "{value:.80}" is not a number. {remedy}')
        found.append(numbers[0])
    return found


def objects(item: Row, field: str) -> list[Json]:
    value = _decoded(_filled(item, field))
    found = value if isinstance(value, list) else [value]
    if not found or not all(isinstance(each, dict) and each for each in found):
        raise InputError(
            f"{item.where}: {field} {value!r:.80} is not a JSON object with fields. Write it as in "
            '{"city": "Doha"}.'
        )
    return found


def options(item: Row, choices: str | Sequence[str]) -> list[str]:
    """What there is to choose from: a fixed list, a field of the item, or its columns A, B, C…"""
    if not isinstance(choices, str):
        found: Any = list(choices)
    elif choices == "choices" and not item.has(choices) and item.has("a") and item.has("b"):
        cells = (item.get(letter) for letter in ascii_lowercase)
        found = list(takewhile(lambda cell: not blank(cell), cells))
    else:
        found = _decoded(_filled(item, choices))
    if isinstance(found, dict):  # by letter, or as ARC has them
        found = found.get("text") or [text for _, text in sorted(found.items())]
    elif not isinstance(found, list):
        found = _split(as_text(found))
    if len(found) < 2 or any(map(blank, found)):
        raise InputError(
            f"{item.where}: the choices are {found!r:.80}. Give two or more, none of them empty, "
            'as in ["Copper", "Argon"] or Copper | Argon.'
        )
    return _unlettered([as_text(each) for each in found])


def chosen(item: Row, field: str, choices: list[str], counted_from: int | None) -> set[int]:
    """The places of the accepted choices, each given by its text, its letter or its number."""
    whole = _filled(item, field)
    is_a_choice = isinstance(whole, str) and match_choice(whole, choices) is not None
    values = [whole] if is_a_choice else _accepted(item, field)
    return {place(value, choices, counted_from, f"{item.where}: {field}") for value in values}


def place(value: Any, choices: list[str], counted_from: int | None, what: str) -> int:
    text = as_text(value).strip()
    is_whole = re.fullmatch(r"\d{1,9}(?:\.0)?", text)
    if is_whole and counted_from is not None:
        index = int(float(text)) - counted_from
        if 0 <= index < len(choices):
            return index
        raise InputError(
            f"{what} is {text}, but there are {len(choices)} choices, counted from {counted_from}."
        )
    text = text.removesuffix(".0") if is_whole and text not in choices else text
    by_text, by_letter = match_choice(text, choices), _lettered(text, choices)
    are_letters = all(len(choice) == 1 and choice.isalpha() for choice in choices)
    are_apart = by_letter not in (None, by_text)
    if by_text is not None and are_apart and not (are_letters and text in choices):
        raise InputError(
            f'{what} "{text}" is the letter of one choice and the text of another. Write it as '
            f'"({ascii_uppercase[by_text]})" for the text, or "({text.upper()})" for the letter.'
        )
    if (found := by_letter if by_text is None else by_text) is not None:
        return found
    if is_whole:
        raise InputError(
            f"{what} is {text}, which is no choice's text. If it is a position, say where they "
            "start, with counted_from=0 or counted_from=1."
        )
    raise InputError(f"{not_one_of(what, text, choices)} Give a choice's text or its letter.")


def _lettered(text: str, choices: list[str]) -> int | None:
    letter = LETTER.fullmatch(text)
    if not letter or (index := ord(letter[1].lower()) - ord("a")) >= len(choices):
        return None
    return index if not letter[2] or match_choice(letter[2], [choices[index]]) == 0 else None


def _filled(item: Row, field: str) -> Any:
    value = plain(item[field])
    if blank(value):
        raise _empty(item, field)
    return value


def _accepted(item: Row, field: str) -> list[Any]:
    """The list that a cell holds, in JSON or as pandas writes one, or else its one value."""
    value = _decoded(_filled(item, field))
    if isinstance(value, dict) and "text" in value:  # as SQuAD's
        value = value["text"]
    elif isinstance(value, str) and "####" not in value and len(parts := _split(value)) > 1:
        one, several = (json.dumps(own, ensure_ascii=False) for own in ([value], parts))
        raise InputError(
            f'{item.where}: {field} "{value:.60}" may be one answer or several. Write {one:.80} '
            f"for one, or {several:.80} for several."
        )
    values = [own for own in (value if isinstance(value, list) else [value]) if not blank(own)]
    if not values:
        raise _empty(item, field)
    return values


def _empty(item: Row, field: str) -> InputError:
    return InputError(
        f'{item.where}: "{field}" is empty, so it cannot be graded against. Fill it in, or remove '
        "the row."
    )


def _split(text: str) -> list[str]:
    parts = [part.strip() for part in SEPARATOR.split(text)]
    return parts if all(parts) else [text]


def _decoded(value: Any) -> Any:
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    text = re.sub("[“”]", '"', value.strip())
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError):
        if re.fullmatch(r"\[\s*\]", QUOTED.sub("", text)):  # NumPy writes no commas
            return [ast.literal_eval(quoted) for quoted in QUOTED.findall(text)]
        return plain(ast.literal_eval(text))
    return value


def _unlettered(choices: list[str]) -> list[str]:
    """["A. Copper", "B. Argon"] as ["Copper", "Argon"]."""
    letters = [LETTER.fullmatch(choice) for choice in choices]
    names = [
        letter[2]
        for letter, expected in zip(letters, ascii_lowercase, strict=False)
        if letter and letter[1].lower() == expected and letter[2]
    ]
    return names if len(names) == len(choices) else choices
