"""What every result has: notes, words for its numbers, and ways to be shown and exported."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import pandas as pd

from caseeval import report
from caseeval.models import LOCAL
from caseeval.models.hosted.providers import PROVIDERS
from caseeval.report.tables import Table, p_value, points
from caseeval.runs.run import Run
from caseeval.scores import Score
from caseeval.values import plain

MOST_LISTED = 8
PROVIDER = re.compile(rf"^(?:{'|'.join([*PROVIDERS, *LOCAL, 'cc'])}):")
OWNER = re.compile(r"^[^/+]+/(?=[^/+]*[\d-][^/+]*(?:\+|$))")  # not the folder of "run/final"
SHARES = {"correct": "accuracy", "safe": "the share safe"}
Kind = Literal[
    "caveat",  # of the models or the data; it stands beside any number
    "check",  # how far a judge is checked; it stands there too, and in the sentence
    "withheld",  # why a test gives no verdict; it stands in the sentence
    "stop",  # what a stopping rule did; it stands in the sentence
    "uncovered",  # that the rule did not watch this comparison; likewise
    "level",  # that a side has one seed, or other shots; likewise
    "tie",  # that a winner is not alone; likewise
    "bound",  # that the rule's bound is used
    "omission",  # what is left out
    "method",  # what a test or an interval assumes
]
IN_THE_SENTENCE = ("check", "withheld", "stop", "uncovered", "level", "tie")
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
    caveats = dict.fromkeys(run.caveat for run in runs)
    return [Note(caveat, "caveat") for caveat in caveats if caveat]


class Result(ABC):
    """An analysis gives its numbers, table, figure and sentence. The rest follows from those."""

    cautions: Sequence[Note]  # phrases that must stand beside any of its numbers
    tag = ""  # as a run's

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
    def _plot(self, width: str) -> report.Plot: ...

    def _named(self, names: Names) -> Self:
        """The same result, in a paper's own words."""
        return self

    def plot(
        self,
        width: str = "two",
        *,
        names: Mapping[str, str] | None = None,
        title: str | None = None,
        xlabel: str | None = None,
        **own: Any,
    ) -> report.Plot:
        """A figure.

        Args:
            width: "one" or "two" columns of a paper.
            names: Labels for models, arms, data sets or the metric, as in {"cot": "Ours"}.
            title, xlabel: In place of the figure's own. A caution stays.
            **own: A leaderboard takes `chance`, the score of guessing, to draw as a line.

        >>> compare(run).plot(names={"direct": "Baseline"}, title="").save("main")
        """
        return self.named(names)._plot(width, **own).worded(title, xlabel)

    def named(self, names: Mapping[str, str] | None) -> Self:
        """With labels for its models, arms and data sets. `frame` keeps their names."""
        as_text = {str(name): label for name, label in (names or {}).items()}
        return self._named(Names({**names, **as_text})) if names else self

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

    def _captioned(self, table: Table, title: str = "", *method: str) -> Table:
        """A paper has the title as its caption, and the notes under the table."""
        caption = " ".join(filter(None, [title, *method, *self.notes, self.sentence]))
        return replace(table, caption=caption, title=title, notes=self.all_notes)

    def _footnote(self, *more: str) -> str:
        """For a figure."""
        kinds = {note.kind for note in self.all_notes}
        short = [text for kind, text in UNDER_A_FIGURE.items() if kind in kinds]
        return "; ".join(filter(None, [self.caveat, *short, *more]))

    @property
    def printed_table(self) -> Table:
        """The table for a paper, where a result has a narrower one."""
        return self.table

    def to_latex(
        self,
        caption: str | None = None,
        label: str | None = None,
        names: Mapping[str, str] | None = None,
    ) -> str:
        """A booktabs table, with any cautions under it.

        Args:
            caption: Plain text, in place of its own.
            label: To refer to it by, as "tab:main".
            names: As in `plot`.

        >>> print(compare(run).to_latex(caption="Reasoning first helps.", label="tab:main"))
        """
        return self.named(names).printed_table.to_latex(caption, label)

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


class Names(dict[str, str]):
    """Labels, by name. A name that joins others, as a model's and an arm's, has each replaced."""

    @classmethod
    def short(cls, models: Iterable[str]) -> Self:
        """Each model without its provider and its owner, as far as that keeps them apart."""
        full = list(dict.fromkeys(models))
        bare = [PROVIDER.sub("", name) or name for name in full]
        for names in ([OWNER.sub("", name) for name in bare], bare):
            if len(set(names)) == len(full):
                return cls(zip(full, names, strict=True))
        return cls()

    def __or__(self, given: Any) -> Self:  # type: ignore[override]
        """A label may be given for a model's short name too."""
        return type(self)({name: given.get(own, own) for name, own in self.items()} | dict(given))

    def __call__(self, name: object) -> str:
        if name in self or not self:
            return str(self.get(name, name))  # type: ignore[call-overload]
        return self._parts.sub(lambda part: str(self[part[0]]), str(name))

    @cached_property
    def _parts(self) -> re.Pattern[str]:
        names = sorted((own for own in self if isinstance(own, str)), key=len, reverse=True)
        any_name = "|".join(map(re.escape, names)) or "(?!)"
        return re.compile(rf"(?<![^ ])(?:{any_name})(?=$|[,:]? |,$)")


def model_title(models: Iterable[str]) -> str:
    """For a figure that takes its models together."""
    names = list(dict.fromkeys(models))
    return Names.short(names)(names[0]) if len(names) == 1 else f"pooled over {len(names)} models"


@dataclass(frozen=True)
class Scale:
    """How a metric is written. A rate changes by points."""

    metric: str
    name: str  # as it stands in a sentence
    is_rate: bool
    unit: str  # of a change, with its space
    rise: str  # the words for a pair whose score went up, and down
    fall: str

    @classmethod
    def of(cls, metric: Score, names: Mapping[str, str] | None = None) -> Self:
        # A table's score of any range also goes by "correct".
        usual = (SHARES if metric.is_rate else {"correct": "score"}).get(metric.name, metric.name)
        name = (names or {}).get(metric.name, usual)
        unit = " points" if metric.is_rate else f" {metric.unit}".rstrip()
        moves = ("gained", "lost") if metric.lower_is_better is False else ("rose", "fell")
        return cls(metric.name, name, metric.is_rate, unit, *moves)

    @property
    def heading(self) -> str:
        """A name that is a word gets a capital, and one such as acc_norm stays as it is."""
        is_words = self.name.replace(" ", "").isalpha()
        return self.name[0].upper() + self.name[1:] if is_words else self.name

    def number(self, value: float) -> str:
        if self.is_rate:
            return f"{value * 100:.2g}%" if 0 < value < 0.01 else f"{value:.1%}"
        figure = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.3g}".rstrip(".")
        return f"{figure}{self.unit}"

    def change(self, value: float) -> str:
        return points(value) if self.is_rate else f"{value:+.3g}"

    def span(self, low: float, high: float) -> str:
        """An interval. Points go without saying, and seconds and USD do not."""
        return f"{self.change(low)} to {self.change(high)}{'' if self.is_rate else self.unit}"

    def extent(self, changes: Sequence[float]) -> str:
        """As in "+1.0 to +5.0 points"."""
        return f"{self.change(min(changes))} to {self.change(max(changes))}{self.unit}"

    def amount(self, value: float) -> str:
        """As in "5.0 points"."""
        return f"{self.change(value).lstrip('+')}{self.unit}"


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
