"""What `compare` gives: its rows as numbers, a table, a figure and sentences."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import pandas as pd

from caseeval import report
from caseeval.analysis.comparison import notes, sentences
from caseeval.analysis.comparison.findings import Family, Finding, Gate, Pool, Split, is_bound
from caseeval.analysis.comparison.plot import forest_plot, panels_plot
from caseeval.analysis.difference import TIE, adjusted
from caseeval.analysis.prepare import Prepared
from caseeval.analysis.result import Names, Note, Result, Scale, interval_name, listed, p_text
from caseeval.errors import InputError, at_least
from caseeval.readers.reported import UNKNOWN_MODEL
from caseeval.report.tables import Format, Table

NAMES = ["model", "arm", "baseline"]
NEEDED = ["needed", "needed_low", "needed_high"]
# Headings and keys that a slice's column must not take.
RESERVED = (
    *("before", "after", "p", "rose", "fell", "metric", "caveat"),
    *("margin", "models", "levels", "levels_won", "look", "labelled", "notes"),
)
FLIP_COLUMNS = ["model", "arm", "item", "change", "baseline output", "arm output"]
LONGEST = 300  # characters of an output
NOT_SHOWN = ("probabilities", "protocol")


@dataclass(repr=False, eq=False)
class Comparison(Result):
    prepared: Prepared
    rows: Family
    whole: Family  # the effects before slicing; without `by`, the rows themselves
    slices: Sequence[Split]
    interactions: Sequence[Split]
    pools: Sequence[Pool]  # one for each row, if pooled
    unmatched: Sequence[Note]  # of the arms that have no counterpart
    lacking: Sequence[Note]  # those of them that could hide a loss
    stops: Sequence[Note]

    def __post_init__(self) -> None:
        self.cautions = self.prepared.cautions

    @cached_property
    def frame(self) -> pd.DataFrame:
        """One row per comparison. Differences of rates are fractions."""
        rows, findings, slices, pools = self.rows, self.findings, self.slices, self.pools
        numbers = pd.DataFrame([_row(finding) for finding in findings])
        if rows.by not in (None, "model"):
            name = f"item_{rows.by}" if rows.by in (*numbers, *RESERVED) else rows.by
            numbers.insert(len(NAMES), name, [finding.subject.slice for finding in findings])
        if rows.is_corrected:
            beside = [notes.judges_numbers(finding.difference) for finding in findings]
            numbers = numbers.join(pd.DataFrame(beside))
        if slices:
            numbers["heterogeneity_p"] = [split.p_value for split in slices for _ in split.parts]
        elif self.interactions:
            numbers["interaction_p"] = [_least_p(self.interactions, own) for own in findings]
        if pools:
            numbers["models"] = [len(pool.models) for pool in pools]
            numbers[["models_ci_low", "models_ci_high"]] = [pool.interval for pool in pools]
            numbers["models_worse"] = [
                ", ".join(finding.subject.model for finding in pool.worse) for pool in pools
            ]
        if any(each := [own.level_changes for own in findings]):
            sign = -1 if findings[0].ruling.lower_is_better else 1
            numbers["levels"] = list(map(len, each))
            numbers["levels_won"] = [sum(sign * change > TIE for change in own) for own in each]
        if any(looks := [finding.difference.look for finding in findings]):
            numbers["look"] = looks
        if rows.margin is not None:
            numbers["margin"] = rows.margin
            numbers["p_no_worse"] = [finding.ruling.no_worse.p for finding in findings]
            numbers["p_equivalent"] = [finding.ruling.equivalent.p for finding in findings]
        return numbers

    @property
    def findings(self) -> Sequence[Finding]:
        return self.rows.findings

    @property
    def scale(self) -> Scale:
        return self.rows.scale

    @property
    def metric(self) -> str:
        return self.scale.metric

    @property
    def pairs(self) -> list[pd.DataFrame]:
        return [finding.difference.pairs.frame for finding in self.findings]

    @property
    def overall(self) -> Comparison:
        """The same comparison without its slices."""
        return replace(self, rows=self.whole, slices=[], pools=[]) if self.slices else self

    @property
    def per_model(self) -> Comparison:
        """The models of a pooled comparison, each on its own."""
        if not self.pools:
            return self
        findings = [finding for pool in self.pools for finding in pool.models]
        rows = replace(self.rows, findings=findings, margin=None)
        return replace(self, rows=rows, whole=rows, slices=[], interactions=[], pools=[])

    @property
    def gate(self) -> Gate:
        """Why this should not pass in CI, if there is any reason."""
        return Gate.of([self.whole, self.rows] if self.slices else [self.rows], self.lacking)

    @property
    def sentence(self) -> str:
        """The result in plain words."""
        return self._said(*self.statements)

    @property
    def statements(self) -> list[str]:
        """Its sentences, without the notes. A loss comes before a verdict that would hide it."""
        parts = self.rows if self.slices else self.per_model.rows
        hidden = sentences.hidden_losses(parts, self.whole) if self.slices or self.pools else []
        said = [sentences.sentence(self.whole), *sentences.of_levels(self.whole)]
        if self.slices or (self.prepared.trials.is_averaged and not self.whole.is_part):
            said[0] = f"{sentences.overall(self.whole)}: {said[0]}"
        if self.slices:
            said.append(sentences.sentence(self.rows, has_said_losses=bool(hidden)))
            said += sentences.of_slices(self.slices, self.whole)
        else:
            said += sentences.of_pools(self.pools, self.rows)
        said += sentences.of_interactions(self.interactions, self.whole)
        return [*hidden, *said, *notes.of_the_judge(self.whole)]

    @property
    def remarks(self) -> list[Note]:
        families = [self.whole, self.rows] if self.slices else [self.rows]
        return [
            *self.unmatched,
            *notes.omissions(self.whole),
            *self.prepared.notes,
            *notes.warnings(self.rows),
            *notes.of_levels(self.whole),
            *dict.fromkeys(note for own in families for note in notes.withheld(own)),
            *self.stops,
        ]

    @property
    def table(self) -> Table:
        table, title = self.narrowed(self.full_table, f"Paired differences in {self.scale.name}.")
        return self._captioned(table, title, self.method)

    @property
    def method(self) -> str:
        """How the table's columns were made."""
        numbers = self.frame
        tests = " or ".join(dict.fromkeys(numbers["method"][numbers["n"] > 0])) or "no"
        said = [f"Paired by item; {tests} test."]
        if "levels" in numbers:
            said.append(f"A t test over {self.rows.first.over or 'repeat'}s must agree.")
        if self.rows.is_corrected:
            said.append(notes.METHOD)
        if (numbers["worst_case"] != numbers["best_case"]).any():
            said.append("p and the verdict take the worst case of what is left out.")
        return " ".join(said)

    @property
    def full_table(self) -> Table:
        rows, numbers, scale = self.rows, self.frame, self.scale

        def spans(low: str, high: str) -> list[str | None]:
            ends = zip(numbers[low], numbers[high], strict=True)
            return [None if math.isnan(start) else scale.span(start, end) for start, end in ends]

        columns: dict[str, Any] = {name: numbers[name] for name in numbers.loc[:, :"n"]}
        subjects = zip(*(rows.shown(finding.subject) for finding in rows.findings), strict=True)
        columns |= dict(zip(list(columns)[:-1], subjects, strict=False))
        columns |= {"before": numbers["baseline_mean"], "after": numbers["mean"]}
        columns["difference"] = numbers["difference"]
        columns[interval_name(rows.first.level)] = spans("ci_low", "ci_high")
        if rows.is_corrected:
            texts = [notes.judges_texts(own.difference, scale) for own in rows.findings]
            columns |= {heading: [own[heading] for own in texts] for heading in texts[0]}
            columns["labelled"] = numbers["labelled"]
        if "models_ci_low" in numbers:
            columns["for models like these"] = spans("models_ci_low", "models_ci_high")
        p = "Holm p" if len(rows) > 1 or rows.is_part else "p"
        columns |= {p: numbers["p_adjusted"], "verdict": numbers["verdict"]}

        bounded = {own.p_adjusted for own in rows.findings if is_bound(own.difference)}
        formats: dict[str, Format] = {
            "before": scale.number,
            "after": scale.number,
            "difference": scale.change,
            p: partial(_p_or_bound, bounded),
        }
        if rows.by is not None:
            formats.setdefault(rows.by, str)
        return Table(pd.DataFrame(columns), formats=formats)

    def narrowed(self, table: Table, title: str) -> tuple[Table, str]:
        """What every row shares moves to the title."""
        shared = ["model", "baseline", "n", *(["arm"] if self.slices else [])]
        frame = table.frame
        same = [name for name in shared if frame[name].nunique() == 1]
        is_the_arm = frame["model"].equals(frame["arm"]) or frame["model"][0] == UNKNOWN_MODEL
        said = [
            f"{name}: {frame[name][0]}" for name in same if not (name == "model" and is_the_arm)
        ]
        lead = [title, self.prepared.average, "; ".join(said) + "." * bool(said)]
        narrow = frame.drop(columns=list({*same, *["model"] * is_the_arm}))
        return replace(table, frame=narrow), " ".join(filter(None, lead))

    def methods(self) -> str:
        """A methods paragraph for a paper: the runs', and then how they were compared."""
        said = [run.methods() for run in self.prepared.runs]
        said += [self.prepared.average, self.method]
        return " ".join(filter(None, [*said, *notes.of_the_judge(self.whole)]))

    def items_needed(self, difference: float) -> Table:
        """How many items like these would find a true difference (a fraction) with 80% power.

        `needed` takes these items at their word. `needed_low` and `needed_high` allow for their
        being only a sample.
        """
        if not 0 < abs(difference) <= (1 if self.scale.is_rate else math.inf):
            raise InputError(
                f"Give the difference as a fraction, as 0.05 for five points, not {difference}."
            )
        sizes = pd.DataFrame([_needed(own, difference) for own in self.findings], columns=NEEDED)
        caption = (
            f"Items needed to detect {self.scale.amount(abs(difference))} with 80% power at the "
            f"{self.rows.first.alpha * 100:.3g}% level. The range allows for these items being "
            "only a sample: plan for its high end."
        )
        if self.rows.is_corrected:
            caption += " People must label the same share of them as here."
        if self.rows.first.over:
            caption += " That is for these levels: more items do not make them vary less."
        numbers = self.frame.loc[:, :"n"].join(sizes)
        return Table(numbers, f"{caption} {self.caveat}".strip(), dict.fromkeys(NEEDED, "{:.0f}"))

    def flips(self, limit: int | None = None) -> Table:
        """The items whose score changed, with both outputs side by side."""
        at_least(0, limit=limit)
        findings = self.whole.findings
        frame = pd.DataFrame([row for own in findings for row in _flips(own)], columns=FLIP_COLUMNS)
        caption = [f"{len(frame)} flips."]
        if all(not finding.n for finding in findings):
            caption = ["No pair of trials has two scores, so flips cannot be counted."]
        if limit is not None and limit < len(frame):
            caption = [f"{len(frame)} flips, of which {limit}, from each comparison in turn."]
            # Each comparison's gains and losses take turns, so that all are seen.
            turns = frame.groupby(["model", "arm", "change"]).cumcount()
            frame = frame.loc[sorted(turns.nsmallest(limit).index)].reset_index(drop=True)
        if any(run.canary for run in self.prepared.runs):
            frame = frame.drop(columns=["baseline output", "arm output"])
            caption.append("Outputs are left out, because the data carries a canary.")
        return Table(frame, " ".join([*caption, self.caveat]).strip())

    def _named(self, names: Names) -> Self:
        return replace(self, rows=self.rows.named(names), whole=self.whole.named(names))

    def _plot(self, width: str) -> report.Plot:
        left_out = sum(finding.difference.left_out for finding in self.findings)
        caveat = self._footnote(f"{left_out} pairs are left out" if left_out else "")
        return forest_plot(self.rows, self.whole, self.pools, caveat, width)

    def to_json(self) -> list[dict[str, Any]]:
        return [row | {"metric": self.metric} for row in super().to_json()]


def _needed(finding: Finding, difference: float) -> list[int | None]:
    """The plan is for a run of fixed size."""
    test = replace(finding.difference, look=None, over=None).test
    if test is None:
        return [None] * len(NEEDED)
    in_pairs = [test.needed(difference), *test.needed_range(difference)]
    return [math.ceil(pairs * finding.n / test.n) for pairs in in_pairs]


def _p_or_bound(bounds: set[float], p: float) -> str:
    return p_text(p, is_bound=p in bounds)


def _least_p(interactions: Sequence[Split], finding: Finding) -> float:
    own = [split.p_value for split in interactions if split.subject == finding.subject]
    return pd.Series(own, dtype=float).min()


def _row(finding: Finding) -> dict[str, Any]:
    own, test = finding.difference, finding.difference.test
    baseline_mean, mean = own.means
    baseline_unusable, unusable = own.unusable
    gained, lost = (test.gained, test.lost) if test else (0, 0)
    return {
        "model": finding.subject.model,
        "arm": finding.subject.arm,
        "baseline": finding.subject.baseline,
        "n": finding.n,
        "baseline_mean": baseline_mean,
        "mean": mean,
        "difference": finding.change,
        "ci_low": own.interval[0],
        "ci_high": own.interval[1],
        "gained": gained if own.metric.has_trial_scores else math.nan,
        "lost": lost if own.metric.has_trial_scores else math.nan,
        "p_value": test.p_value if test else math.nan,
        "p_adjusted": finding.p_adjusted,
        "method": test.method if test else "none",
        "pairs": len(own.complete),
        "clusters": test.clusters if test else 0,
        "detectable": test.detectable if test else math.nan,
        "left_out": own.left_out,
        "worst_case": own.highest if own.metric.lower_is_better else own.lowest,
        "best_case": own.lowest if own.metric.lower_is_better else own.highest,
        "unshared": sum(finding.unshared),
        "baseline_unusable": baseline_unusable,
        "unusable": unusable,
        "verdict": finding.verdict,
    }


def _flips(finding: Finding) -> Iterator[list[str]]:
    pairs, metric = finding.difference.complete.frame, finding.difference.metric
    if not metric.has_trial_scores:
        raise InputError(f"No one item has a value of {metric.name}. Compare a score to see flips.")
    if metric.is_of_items:
        pairs = pairs.drop_duplicates(["cell", "item"])
    scale = Scale.of(metric)
    for pair in pairs[pairs["score_a"] != pairs["score_b"]].itertuples():
        change = scale.rise if pair.score_b > pair.score_a else scale.fall
        outputs = [brief(pair.output_a, pair.status_a), brief(pair.output_b, pair.status_b)]
        yield [pair.model_b, finding.subject.arm, pair.item, change, *outputs]


def brief(output: Any, status: str) -> str:
    if isinstance(output, dict):
        shown = [key for key in output if key not in NOT_SHOWN and not _is_empty(output[key])]
        output = ", ".join(f"{key}: {output[key]}" for key in shown)
    text = str(output) if status == "ok" else f"[{status}] {output}"
    half = LONGEST // 2
    return text if len(text) <= LONGEST else f"{text[:half]} … {text[-half:]}"


def _is_empty(value: Any) -> bool:
    """False and 0 are answers."""
    return value is None or (isinstance(value, str | list | tuple | dict) and not value)


@dataclass(repr=False, eq=False)
class Comparisons(Result):
    """One comparison on several metrics, whose rows are corrected together."""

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
