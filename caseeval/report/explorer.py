"""The explorer's data. Its script, `static/explorer.js`, filters and shows it, and scores nothing.

The script reads each named tuple by position.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from caseeval.redaction import Redactor

LONGEST_TEXT = 50_000  # characters
Text = int  # a place in `Texts`


class Column(NamedTuple):
    """One arm of one model."""

    name: str
    model: str
    is_baseline: bool


class Slice(NamedTuple):
    name: str
    values: list[str]


class Findings(NamedTuple):
    """What the preprocessor made of a prompt."""

    action: str
    text: Text
    spans: list[tuple[int, int, str, Text]]  # start and end in code points, kind and reason


class ItemText(NamedTuple):
    input: Text
    gold: Text
    fields: list[tuple[Text, Text]]  # the others, by name
    findings: Findings | None


class Item(NamedTuple):
    id: str
    slices: list[int]  # its value's place in each `Slice`
    text: ItemText | None = None


class TrialText(NamedTuple):
    output: Text
    facts: list[tuple[Text, Text]]  # other scores, the judge's reason and the error, by name
    turns: list[tuple[Text, Text]]  # the conversation: who or what, and the text
    spent: list[float | None]  # tokens, USD, seconds and the judge's USD
    findings: Findings | None


class Cell(NamedTuple):
    """One trial."""

    column: int
    repeat: int
    status: int  # a place in `STATUSES`
    score: float | None  # as every analysis counts it
    outcome: int | None  # a place in `Trials.outcomes`; a baseline has none
    text: TrialText | None = None


class Row(NamedTuple):
    item: int
    cells: list[Cell]  # the baseline's comes first


@dataclass
class Texts:
    """Each text once, however many trials hold it."""

    places: dict[str, Text] = field(default_factory=lambda: {"": 0})
    shown: list[str] = field(default_factory=lambda: [""])
    size: int = 0  # bytes in a page
    redact: Redactor = field(default_factory=Redactor)

    def __call__(self, text: str) -> Text:
        if text not in self.places:
            self.places[text] = len(self.shown)
            self.shown.append(shortened(self.redact(text), LONGEST_TEXT))
            self.size += size_of(self.shown[-1])
        return self.places[text]


@dataclass(frozen=True)
class Trials:
    """Every trial has its cell. Only its text may be left out, and `notes` then says so."""

    metric: str
    best: float | None  # the scores that are shown as right and as wrong
    worst: float | None
    is_yes_or_no: bool
    lower_is_better: bool
    statuses: list[str]
    outcomes: list[tuple[str, str]]  # each one's key in the address, and its words
    columns: list[Column]
    slices: list[Slice]
    items: list[Item]
    rows: list[Row]
    texts: list[str]
    notes: list[str]


def script_json(value: Any) -> str:
    """JSON that no text can break out of, inside a script element."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return text.replace("<", "\\u003c")


def size_of(value: Any) -> int:
    return len(script_json(value).encode(errors="backslashreplace")) + 1


def shortened(text: str, longest: int) -> str:
    """Both ends, since an answer often comes last."""
    if len(text) <= longest:
        return text
    half = longest // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters are left out]\n{text[-half:]}"


@dataclass(frozen=True)
class Reading:
    """What a study knows of its items, beyond their fields."""

    gold: Callable[[Any], str] | None = None
    verdict: Callable[[Any], dict[str, Any]] | None = None  # the preprocessor's, as JSON
