"""One comparison on several metrics, whose rows are corrected together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import pandas as pd

from caseeval import report
from caseeval.analysis.comparison.findings import Family, Gate
from caseeval.analysis.comparison.plot import panels_plot
from caseeval.analysis.comparison.result import Comparison
from caseeval.analysis.difference import adjusted
from caseeval.analysis.result import Names, Note, Result, listed
from caseeval.report.tables import Table


@dataclass(repr=False, eq=False)
class Comparisons(Result):
    parts: Sequence[Comparison]  # one for each metric

    def __post_init__(self) -> None:
        self.cautions = list(dict.fromkeys(own for part in self.parts for own in part.cautions))

    @classmethod
    def of(cls, parts: Sequence[Comparison]) -> Self:
        wholes = _together([own.whole for own in parts])
        rows = _together([own.rows for own in parts])
        each = zip(parts, wholes, rows, strict=True)
        return cls([replace(part, whole=whole, rows=own) for part, whole, own in each])

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The rows of `compare`, after a column `metric`."""
        frames = [part.frame for part in self.parts]
        return _stacked(frames, [part.metric for part in self.parts])

    @property
    def gate(self) -> Gate:
        """Why this should not pass in CI, on any of the metrics."""
        gates = [(part.metric, part.gate) for part in self.parts]
        failures = [f"{name}: {own}" for name, gate in gates for own in gate.failures]
        return Gate(failures, [f"{name}: {own}" for name, gate in gates for own in gate.gaps])

    @property
    def sentence(self) -> str:
        """The verdicts, with the losses first, and then each metric's own sentence."""
        metrics: dict[str, list[str]] = defaultdict(list)
        for part in self.parts:
            for finding in part.findings:
                metrics[finding.verdict].append(part.scale.name)
        first, is_one = self.parts[0].rows, len(self.frame) == len(self.parts)
        verdicts = [
            f"{'' if is_one else f'{len(names)} '}{verdict} in {listed([*dict.fromkeys(names)])}"
            for verdict in report.intervals.IN_ORDER
            if (names := metrics[verdict])
        ]
        who = f"{first.name(first.findings[0].subject)} is" if is_one else "The rows are"
        details = (sentence for part in self.parts for sentence in part.statements)
        return self._said(f"{who} {'; '.join(verdicts)}.", *details)

    @property
    def remarks(self) -> list[Note]:
        return list(dict.fromkeys(own for part in self.parts for own in part.remarks))

    @property
    def table(self) -> Table:
        tables = [part.full_table.shown for part in self.parts]
        shown = _stacked(tables, [own.scale.heading for own in self.parts])
        methods = (f"{own.scale.heading}: {own.method}" for own in self.parts)
        table, title = self.parts[0].narrowed(Table(shown), "Paired differences.")
        return self._captioned(table, title, *methods)

    def _plot(self, width: str) -> report.Plot:
        return panels_plot([part.rows for part in self.parts], self._footnote(), width)

    def _named(self, names: Names) -> Self:
        return replace(self, parts=[part._named(names) for part in self.parts])


def _together(families: Sequence[Family]) -> Iterator[Family]:
    alone = [own.difference.ruling(family.margin) for family in families for own in family.findings]
    rulings = iter(adjusted(alone))
    for family in families:
        findings = [replace(own, ruling=next(rulings)) for own in family.findings]
        yield replace(family, findings=findings, is_part=len(families) > 1)


def _stacked(frames: Sequence[pd.DataFrame], metrics: Sequence[str]) -> pd.DataFrame:
    return pd.concat(frames, keys=metrics, names=["metric"]).reset_index(0).reset_index(drop=True)
