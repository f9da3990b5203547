"""A tool's result as JSON that is the same in every process.

The result is part of the next request, and so of its key in the call store.
"""

import dataclasses
import json
import math
import re
from collections.abc import Collection, Iterator, Mapping, Set
from datetime import date, time
from enum import Enum
from typing import Any

ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
CONVERTERS = ("as_result", "model_dump", "to_dict", "tolist")  # ours, pydantic, pandas, numpy


def as_json(result: Any) -> Any:
    """A copy in plain JSON values, with sets in order and with no object's address."""
    result = unwrapped(result)
    if result is None or isinstance(result, str | bool | int):
        return result
    if isinstance(result, float):
        return result if math.isfinite(result) else str(result)
    if isinstance(result, Mapping):
        return {as_text(key): as_json(part) for key, part in result.items()}
    if isinstance(result, Set):
        return sorted(map(as_json, result), key=as_text)
    if isinstance(result, Collection | Iterator):
        return [as_json(part) for part in result]
    return ADDRESS.sub("", str(result))


def as_text(result: Any) -> str:
    """Text as it is, and anything else as JSON."""
    value = as_json(result)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def described(error: Exception) -> str:
    holds_a_set = any(isinstance(part, Set) for part in error.args)
    said = as_text(error.args) if holds_a_set else str(error)
    return ADDRESS.sub("", f"{type(error).__name__}: {said}")


def unwrapped(result: Any) -> Any:
    """The built-in value that an object stands for, or else the object."""
    if isinstance(result, type):
        return result.__name__
    if isinstance(result, Enum):
        return result.value
    if isinstance(result, date | time):
        return result.isoformat()
    if isinstance(result, bytes):
        return result.decode(errors="replace")
    for method in CONVERTERS:
        if hasattr(result, method):
            return getattr(result, method)()
    if dataclasses.is_dataclass(result):
        return {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    return result
