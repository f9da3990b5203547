"""Which JSON object a reply gives, and which of its fields are right."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from caseeval.errors import Invalid
from caseeval.graders.answers import OR, TWO_ANSWERS, plainly, with_strict_backslashes
from caseeval.graders.numbers import is_same_number
from caseeval.models.messages import Json
from caseeval.names import fold
from caseeval.numerals import NUMERAL, Number, numeral
from caseeval.readers.rows import MISSING, Row

NO_OBJECT = "The reply gives no whole JSON object."
OPENING = re.compile(r"""\{\s*+(?:["'“]|\}\s*+(?:```)?\Z|//|/\*|\w++ ?:)""")
# A string or comment that is never closed runs to the end, so that nothing is read twice.
TOKEN = re.compile(
    r"""(?P<quoted>"(?:[^"\\]++|\\.)*+"?)"""
    r"""|'(?P<single>(?:[^'\\]|\\.)*+)'?|“(?P<curly>[^”]*+)”?"""
    r"|(?P<comment>//[^\n]*+|/\*.*?(?:\*/|\Z)|,(?=(?:\s|//[^\n]{0,200}+\n)*+[}\]]))"
    r"|(?P<key>[^\W\d]\w*+)(?= ?:)|\w++|```|\s++|.",
    re.DOTALL,
)
PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
BESIDE = re.compile(rf"(?:\W|json|{OR})*+", re.IGNORECASE)  # between two that are both offered
MOST_OBJECTS, MOST_NESTED = 1000, 64


def parse_object(text: str, fields: Collection[str]) -> Json:
    """The last object that names any of these fields, or else the last. Raises `Invalid`.

    It may be fenced or stand in prose, and have comments, trailing commas or Python's spelling.
    """
    if text.startswith('"{'):  # encoded twice
        with suppress(ValueError):
            text = json.loads(text)
    objects = list(islice(_objects(text), MOST_OBJECTS + 1))
    wanted = [(prose, own) for prose, own in objects if own and any(map(Row(own).has, fields))]
    if not 0 < len(objects) <= MOST_OBJECTS or (not wanted and objects[-1][1] is None):
        raise Invalid(NO_OBJECT)
    *earlier, (prose, last) = wanted or objects
    if earlier and earlier[-1][1] != last and BESIDE.fullmatch(prose):
        raise Invalid(TWO_ANSWERS)
    return last or {}


def right_fields(given: Json, gold: Json) -> list[bool]:
    """Whether each of the gold object's fields is matched. Any others are ignored."""
    fields = Row(given)
    return [_is_same(fields.get(name, MISSING), wanted) for name, wanted in gold.items()]


def _is_same(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(right_fields(value, wanted))
    if isinstance(wanted, list):
        is_as_long = isinstance(value, list) and len(value) == len(wanted)
        return is_as_long and all(map(_is_same, value, wanted))
    if value is MISSING or isinstance(value, dict | list):
        return False
    if value is None or wanted is None:
        return value is wanted
    if isinstance(wanted, str) and (isinstance(value, str) or re.match(r"0\d", wanted)):
        return _spelling(str(value)) == _spelling(wanted)  # "007" is neither "7" nor 7
    own, other = _as_number(value), _as_number(wanted)
    if own and other:
        return is_same_number(Number(own.value, places=own.places), Number(other.value))
    return fold(value) == fold(wanted)


def _spelling(text: str) -> list[str]:
    return plainly(text).casefold().split()


def _as_number(value: Any) -> Number | None:
    match = NUMERAL.fullmatch(plainly(str(value)))
    return numeral(match) if match else None


def _objects(text: str) -> Iterator[tuple[str, Json | None]]:
    """Each outermost object, or None for a broken one, after the prose that comes before it."""
    at = 0
    while opening := OPENING.search(text, at):
        strict, end = _as_strict_json(text, opening.start())
        try:
            found = json.loads(strict, strict=False, object_pairs_hook=_without_rivals)
        except (ValueError, RecursionError):
            found = None
        yield text[at : opening.start()], found
        at = end


def _as_strict_json(text: str, start: int) -> tuple[str, int]:
    """The object that starts here, and where it ends."""
    parts, depth = [], 0
    for token in TOKEN.finditer(text, start):
        if token.lastgroup in ("single", "curly", "key"):
            inside = token[token.lastgroup].replace("\\'", "'")
            parts.append('"' + re.sub(r'(?<!\\)"', r'\\"', inside) + '"')
        elif token.lastgroup != "comment":
            parts.append(PYTHON_WORDS.get(token[0], token[0]))
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 0 or token[0] == "```":
            return with_strict_backslashes("".join(parts)), token.end()
        if depth > MOST_NESTED:
            break
    return "", len(text)


def _without_rivals(pairs: list[tuple[str, Any]]) -> Json:
    found = dict(pairs)
    if any(found[name] is not value and found[name] != value for name, value in pairs):
        raise Invalid(TWO_ANSWERS)
    return found
