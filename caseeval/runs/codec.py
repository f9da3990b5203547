"""Values that plain JSON would change, written so that they come back equal.

A grader that compares a tuple, or looks up an integer key, must see the same when it regrades.
"""

import math
from collections.abc import Callable
from dataclasses import asdict
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any

from caseeval.models.agent import Episode, Step
from caseeval.models.messages import Likelihood, Reply, ToolCall
from caseeval.readers.rows import Row

TAG = "$type"
UNKEPT = "unkept"
AS_TEXT = (Decimal, Fraction, date, datetime)


class Unkept(Exception):
    """The value had a type that cannot be rebuilt. The argument is that type's name."""


class WithoutSecret:
    """What is left of a value that held a secret. It is written, but cannot be rebuilt."""

    def __init__(self, left: Any) -> None:
        self.left = left

    def tolist(self) -> Any:  # which is how `plain` opens an object
        return self.left


def encode(value: Any, stand_in: Callable[[Any], Any] | None = None) -> Any:
    """JSON values stay as they are. Any other is {"$type": its type, "value": its content}.

    `stand_in` gives the content for a type that cannot be rebuilt.
    """
    kind = type(value)
    if value is None or kind in (str, bool, int) or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return [encode(part, stand_in) for part in value]
    if kind in (dict, Row) and TAG not in value and all(type(key) is str for key in value):
        return {key: encode(part, stand_in) for key, part in value.items()}
    if kind.__module__ == "numpy" and kind.__name__ != "ndarray" and hasattr(value, "item"):
        return encode(value.item())
    name, content = _taken_apart(value)
    if name == UNKEPT and stand_in:
        name, content = kind.__name__, stand_in(value)
    return {TAG: name, "value": encode(content, stand_in)}


def decode(value: Any) -> Any:
    """A new value, equal to the one that was encoded. Raises `Unkept` if there can be none."""
    if isinstance(value, list):
        return [decode(part) for part in value]
    if not isinstance(value, dict):
        return value
    if TAG not in value:
        return {key: decode(part) for key, part in value.items()}
    if value[TAG] == UNKEPT:
        raise Unkept(value["value"])
    return BUILDERS[value[TAG]](decode(value["value"]))


def _taken_apart(value: Any) -> tuple[str, Any]:
    kind = type(value)
    if kind in (dict, Row):
        return "dict", [[key, part] for key, part in value.items()]
    if kind in (tuple, Likelihood):
        return kind.__name__, list(value)
    if kind in (set, frozenset):
        return kind.__name__, sorted(value, key=str)
    if kind is float or kind in AS_TEXT:
        return kind.__name__, str(value)
    if kind is bytes:
        return "bytes", value.hex()
    if kind is Reply:
        return "Reply", value.to_json()
    if kind in (ToolCall, Episode, Step):
        return kind.__name__, asdict(value)
    if (kind.__module__, kind.__name__) == ("numpy", "ndarray"):
        return "ndarray", {"object": value.tolist(), "dtype": str(value.dtype)}
    return UNKEPT, "text with a secret" if kind is WithoutSecret else kind.__name__


def _array(arguments: dict[str, Any]) -> Any:
    import numpy as np

    return np.array(**arguments)


BUILDERS: dict[str, Callable[[Any], Any]] = {
    **{kind.__name__: kind for kind in (dict, tuple, set, frozenset, float, Decimal, Fraction)},
    "bytes": bytes.fromhex,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "Likelihood": Likelihood._make,
    "Reply": Reply.from_json,
    "ToolCall": lambda fields: ToolCall(**fields),
    "Episode": Episode.from_json,
    "Step": lambda fields: Step(**fields),
    "ndarray": _array,
}
