"""Any Python value as strict JSON, for people and for files."""

import dataclasses
import json
import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

from caseeval.names import blank

LONGEST_WRITTEN = 14  # characters of a number


def plain(value: Any) -> Any:
    """The nearest strict JSON: a tuple is a list, NaN is null, and an unknown object is text."""
    if value is None or isinstance(value, str | bool | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(part) for key, part in value.items()}
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if isinstance(value, set | frozenset):
        return [plain(part) for part in sorted(value, key=str)]
    if not dataclasses.is_dataclass(value):
        return str(value)
    unshown = {own.name for own in dataclasses.fields(value) if not own.repr}
    return plain({name: part for name, part in vars(value).items() if name not in unshown})


def is_deeper(value: Any, levels: int) -> bool:
    """Whether its lists and dicts go deeper than that, as they do if one holds itself."""
    if not isinstance(value, dict | list | tuple):
        return False
    parts = value.values() if isinstance(value, dict) else value
    return not levels or any(is_deeper(part, levels - 1) for part in parts)


def well_formed(value: Any) -> Any:
    """The value with any half of a character in its texts spelled out, as \\ud83d.

    A cut reply can end in one, and neither UTF-8 nor a pandas column of text can hold it.
    """
    if isinstance(value, str) and not value.isascii():
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {well_formed(key): well_formed(part) for key, part in value.items()}
    return list(map(well_formed, value)) if isinstance(value, list) else value


def as_text(value: Any) -> str:
    """Text as it is, nothing as "", and any other value as JSON.

    >>> as_text("Doha"), as_text(None), as_text({"to": ("علي",)})
    ('Doha', '', '{"to": ["علي"]}')
    """
    value = plain(value)
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_lines(value: Any) -> str:
    """For people: a mapping has a line for each field that says something, as False and 0 do."""
    value = plain(value)
    if isinstance(value, dict):
        return "\n".join(f"{name}: {text}" for name, text in _filled(value))
    return _on_one_line(value)


def _filled(fields: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        if not blank(value) and value not in ([], {}):
            yield name, _on_one_line(_rounded(value))


def _rounded(value: Any) -> Any:
    """A computed probability, to four figures. One that someone wrote is shorter, and stays."""
    if isinstance(value, dict):
        return {name: _rounded(part) for name, part in value.items()}
    is_computed = isinstance(value, float) and 0 < value < 1 and len(str(value)) > LONGEST_WRITTEN
    return float(f"{value:.4g}") if is_computed else value


def _on_one_line(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str):
        return value[0]
    if isinstance(value, list) and value and all(map(_is_call, value)):
        return "; ".join(f"{own['name']}({_on_one_line(own['arguments'])})" for own in value)
    return as_text(value)


def _is_call(value: Any) -> bool:
    """As an episode has them. Its result is in the conversation."""
    return isinstance(value, dict) and value.keys() == {"name", "arguments", "result", "is_error"}
