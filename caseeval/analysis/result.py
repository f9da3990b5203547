"""What every result has: notes, words for its numbers, and ways to be shown and exported."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import pandas as pd

from caseeval import report
from caseeval.report.tables import Table, p_value, points
from caseeval.runs.run import Run
from caseeval.scores import Score
from caseeval.values import plain

MOST_LISTED = 8
Kind = Literal[
    "caveat",  # of the models or the data; it stands beside any number
    "check",  # how far a judge is checked; it stands there too, and in the sentence
    "withheld",  # why a test gives no verdict; it stands in the sentence
    "stop",  # what a stopping rule did; it stands in the sentence
    "uncovered",  # that the rule did not watch this comparison; likewise
    "bound",  # that the rule's bound is used
    "omission",  # what is left out
    "method",  # what a test or an interval assumes
]
IN_THE_SENTENCE = ("check", "withheld", "stop", "uncovered")
UNDER_A_FIGURE = {
    "withheld": "a verdict is withheld, as the table's caption explains",
    "uncovered": "not covered by the run's stopping rule",
    "bound": "intervals use the stopping rule's bound",
}


class Note(str):
    """A sentence that qualifies a result. Its kind decides where it is shown."""

    kind: Kind

    def __new__(cls, text: str, kind: Kind = "method") -> Self:
        note = super().__new__(cls, text)
        note.kind = kind
        return note


def caveats_of(runs: Iterable[Run]) -> list[Note]:
    return [
        Note(caveat, "caveat") for caveat in dict.fromkeys(run.caveat for run in runs) if caveat
    ]


class Result(ABC):
    """An analysis gives its numbers, table, figure and sentence. The rest follows from those."""

    cautions: Sequence[Note]  # phrases that must stand beside any of its numbers

    @property
    @abstractmethod
    def frame(self) -> pd.DataFrame:
        """The numbers, unrounded. Rates are fractions."""

    @property
    @abstractmethod
    def table(self) -> Table:
        """The numbers as they are read. Its caption ends with the notes and the sentence."""

    @property
    @abstractmethod
    def sentence(self) -> str:
        """The result in plain words."""

    @abstractmethod
    def plot(self, width: str = "two") -> report.Plot:
        """A figure, "one" or "two" columns wide."""

    @property
    @abstractmethod
    def remarks(self) -> Sequence[Note]:
        """Its own notes, besides the cautions."""

    @property
    def caveat(self) -> str:
        """What must be said beside any of its numbers."""
        return "; ".join(self.cautions)

    @cached_property
    def all_notes(self) -> list[Note]:
        """Also those that the sentence gives. Every export carries these."""
        caveat = "; ".join(own for own in self.cautions if own.kind == "caveat")
        checks = [f"{own[0].upper()}{own[1:]}." for own in self.cautions if own.kind == "check"]
        notes = [Note(f"Caution: {caveat}.", "caveat")] if caveat else []
        return [*notes, *self.remarks, *(Note(check, "check") for check in checks)]

    @property
    def notes(self) -> list[Note]:
        """What a reader must know besides the sentence."""
        return [note for note in self.all_notes if note.kind not in IN_THE_SENTENCE]

    def _said(self, *sentences: str) -> str:
        """A sentence is quoted without the notes, so it ends with those that it needs."""
        notes = [note for note in self.all_notes if note.kind in IN_THE_SENTENCE]
        return " ".join(filter(None, [*sentences, *notes]))

    def _captioned(self, table: Table, *lead: str) -> Table:
        caption = " ".join([*lead, *self.notes, self.sentence])
        return replace(table, caption=caption, notes=self.all_notes)

    def _footnote(self, *more: str) -> str:
        """For a figure."""
        kinds = {note.kind for note in self.all_notes}
        short = [text for kind, text in UNDER_A_FIGURE.items() if kind in kinds]
        return "; ".join(filter(None, [self.caveat, *short, *more]))

    @property
    def printed_table(self) -> Table:
        """The table for a paper, where a result has a narrower one."""
        return self.table

    def to_latex(self) -> str:
        return self.printed_table.to_latex()

    def to_markdown(self) -> str:
        return self.table.to_markdown()

    def to_csv(self) -> str:
        return Table(self.frame.assign(caveat=self.caveat), notes=self.all_notes).to_csv()

    def to_json(self) -> list[dict[str, Any]]:
        rows = plain(self.frame.assign(caveat=self.caveat or None).to_dict("records"))
        return [row | {"notes": list(map(str, self.all_notes))} for row in rows]

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


@dataclass(frozen=True)
class Scale:
    """How a metric is written. A rate changes by points."""

    metric: str
    is_rate: bool
    unit: str  # of a change, with its space
    rise: str = "gained"  # the words for a pair whose score went up, and down
    fall: str = "lost"

    @classmethod
    def of(cls, metric: Score) -> Self:
        unit = " points" if metric.is_rate else f" {metric.unit}".rstrip()
        if metric.lower_is_better is False:
            return cls(metric.name, metric.is_rate, unit)
        return cls(metric.name, metric.is_rate, unit, rise="rose", fall="fell")

    @property
    def name(self) -> str:
        if self.metric == "correct" and not self.is_rate:  # A table's score also goes by that name.
            return "score"
        is_share = self.metric in ("correct", "safe") and self.is_rate
        return f"the share {self.metric}" if is_share else self.metric

    def change(self, value: float) -> str:
        return points(value) if self.is_rate else f"{value:+.3g}"

    def size(self, value: float) -> str:
        return self.change(value).lstrip("+")

    def span(self, low: float, high: float) -> str:
        """An interval. Points go without saying, and seconds and USD do not."""
        return f"{self.change(low)} to {self.change(high)}{'' if self.is_rate else self.unit}"

    def extent(self, changes: Sequence[float]) -> str:
        """As in "+1.0 to +5.0 points"."""
        return f"{self.change(min(changes))} to {self.change(max(changes))}{self.unit}"

    def amount(self, value: float) -> str:
        """As in "5.0 points"."""
        return f"{self.size(value)}{self.unit}"


def interval_name(level: float) -> str:
    return f"{level * 100:g}% interval"


def listed(names: Sequence[str]) -> str:
    """As in "a, b and c". A long list ends with a count."""
    if len(names) > MOST_LISTED:
        names = [*names[: MOST_LISTED - 1], f"{len(names) - MOST_LISTED + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def p_text(p: float, is_bound: bool = False) -> str:
    if not is_bound or p_value(p).startswith("<"):
        return p_value(p)
    step = 10 ** math.floor(math.log10(p))
    return f"<{(math.floor(p / step) + 1) * step:.1g}"


def p_phrase(p: float, is_bound: bool = False) -> str:
    text = p_text(p, is_bound)
    return f"p {text}" if text.startswith("<") else f"p = {text}"


def counted_as(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
