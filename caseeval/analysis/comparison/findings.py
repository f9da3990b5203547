"""The rows of a comparison: corrected together, how they vary, and the gate that they face."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from caseeval.analysis.comparison.effects import Subject, Unshared
from caseeval.analysis.difference import (
    PASSING,
    Difference,
    Ruling,
    Verdict,
    adjusted,
    require_direction,
)
from caseeval.analysis.estimators import Corrected
from caseeval.analysis.pairing import Pairs
from caseeval.analysis.prepare import Prepared
from caseeval.analysis.result import Names, Scale, interval_name, listed, p_phrase
from caseeval.errors import InputError
from caseeval.runs.slices import slice_keys, slice_names
from caseeval.stats.heterogeneity import (
    Group,
    Levels,
    common_value_p,
    heterogeneity_p,
    over_levels,
)
from caseeval.stats.paired import holm

UNDECIDED_LOSS = 0.05  # of the range; with no margin, a gate is undecided while that is possible


class Measured(NamedTuple):
    subject: Subject
    difference: Difference
    unshared: Unshared = Unshared()


@dataclass(frozen=True, eq=False)
class Finding:
    """One row of a comparison. Its ruling is corrected for the other rows."""

    subject: Subject
    difference: Difference
    unshared: Unshared
    ruling: Ruling

    @property
    def n(self) -> int:
        return self.difference.complete.item_count

    @property
    def change(self) -> float:
        return self.ruling.change

    @property
    def level_changes(self) -> list[float]:
        """Empty unless its interval allows for seeds or the like."""
        return self.difference.variation.changes(self.change).tolist()

    @property
    def p_adjusted(self) -> float:
        return self.ruling.differs.p

    @property
    def is_significant(self) -> bool:
        return self.ruling.is_significant

    @property
    def verdict(self) -> Verdict:
        return self.ruling.verdict

    @property
    def could_be_overturned(self) -> bool:
        """Its complete pairs differ significantly, but that does not hold in the worst case."""
        is_doubted = self.ruling.p_value < min(self.ruling.alpha, self.difference.standing_p)
        return is_doubted and self.verdict == "unclear" and not self.is_withheld

    @property
    def is_withheld(self) -> bool:
        """Whether it has no verdict for a reason other than its p-value."""
        return bool(self.ruling.doubt or self.ruling.clusters_needed)


def corrected(family: Sequence[Measured], margin: float | None = None) -> list[Finding]:
    rulings = adjusted([member.difference.ruling(margin) for member in family])
    return [Finding(*member, own) for member, own in zip(family, rulings, strict=True)]


@dataclass(frozen=True, eq=False)
class Family:
    """Rows that were corrected together, and what it takes to speak of one of them."""

    findings: Sequence[Finding]
    scale: Scale
    margin: float | None = None
    by: str | None = None
    names: Names = field(default_factory=Names)
    is_part: bool = False  # of a larger family

    def __len__(self) -> int:
        return len(self.findings)

    @property
    def first(self) -> Difference:
        """For what all the rows share, as their metric and level."""
        return self.findings[0].difference

    @property
    def is_corrected(self) -> bool:
        """By people's labels."""
        return isinstance(self.first.estimator, Corrected)

    def named(self, names: Names) -> Self:
        return replace(self, names=self.names | names, scale=Scale.of(self.first.metric, names))

    def shown(self, subject: Subject) -> Subject:
        """In the reader's words."""
        model, arm, baseline = map(self.names, subject[:3])
        return Subject(model, arm, baseline, self.names.get(subject.slice, subject.slice))

    @property
    def noun(self) -> str:
        """For several of its rows."""
        is_one_effect = len({finding.subject[:3] for finding in self.findings}) == 1
        return f"slices by {self.by}" if self.by and is_one_effect else "comparisons"

    def name(self, subject: Subject) -> str:
        """As in `"polite" against "direct" on gpt-5.4 where task is algebra`."""
        subject = self.shown(subject)
        name = f'"{subject.arm}" against "{subject.baseline}"'
        if "model" in self._varying and subject.model not in subject.arm:
            name += f" on {subject.model}"
        if subject.slice is not None and self.by != "model":
            name += f" where {self.by} is {subject.slice}"
        return name

    def short_name(self, subject: Subject) -> str:
        """Only what tells a row from the others."""
        if self._varying & {"arm", "baseline"} or not self._varying:
            return self.name(subject)
        return " on ".join(self._telling(subject))

    def label(self, subject: Subject) -> str:
        """For a figure, whose axis names a baseline that all the rows share."""
        shown = self.shown(subject)
        label = ", ".join(self._telling(subject) or [shown.arm])
        return f"{label} vs {shown.baseline}" if "baseline" in self._varying else label

    def figures(self, finding: Finding) -> str:
        """The change, with its interval, p-value and n."""
        own, scale = finding.difference, self.scale
        assert own.test
        interval = f"{interval_name(own.level)} {scale.span(*own.interval)}"
        change = f"{scale.change(own.test.difference)}{scale.unit} in {scale.name}"
        return f"{change} ({interval}, {self.evidence(finding)})"

    def evidence(self, finding: Finding) -> str:
        """The p-value that its verdict rests on, and n."""
        own = finding.difference
        assert own.test
        p = p_phrase(finding.p_adjusted, is_bound(own))
        if own.standing_p > own.test.p_value:
            p = f"worst-case {p}"
        if len(self) > 1 or self.is_part:
            p = f"Holm-adjusted {p}"
        return f"{p}, n = {finding.n}"

    def changes(self, findings: Sequence[Finding]) -> str:
        """Each row's short name, with its change."""
        name, change = self.short_name, self.scale.change
        return listed([f"{name(own.subject)} ({change(own.change)})" for own in findings])

    def _telling(self, subject: Subject) -> list[str]:
        """Its model, arm and slice, where the rows differ in them."""
        shown = self.shown(subject)
        parts = [part for part in ("model", "arm", "slice") if part in self._varying]
        return list(dict.fromkeys(str(getattr(shown, part)) for part in parts))

    @cached_property
    def _varying(self) -> set[str]:
        columns = zip(Subject._fields, *(own.subject for own in self.findings), strict=True)
        return {name for name, *values in columns if len(set(values)) > 1}


def is_bound(difference: Difference) -> bool:
    """Whether its p-value is only the smallest that the test's draws can give."""
    test = difference.test
    return test is not None and test.p_is_bound and difference.standing_p == test.p_value


class Gate(NamedTuple):
    """It is passed only if both lists are empty."""

    failures: list[str]  # rows whose verdict does not pass
    gaps: list[str]  # what leaves it undecided

    @classmethod
    def of(cls, families: Sequence[Family], lacking: Sequence[str]) -> "Gate":
        """The first family has the whole effects, and any other their slices."""
        whole, metric = families[0], families[0].first.metric
        require_direction(metric, "A gate")
        if whole.margin is None and math.isinf(metric.span):
            raise InputError(
                f"{metric.name} has no known range, so a gate needs the smallest loss that "
                "matters. Give margin= (--margin)."
            )
        failures = [failure for family in families for failure in _failures(family)]
        doubts = [doubt for own in families if own.margin is None for doubt in _doubts(own)]
        return cls(failures, [*_gaps(whole), *doubts, *lacking])


def _failures(family: Family) -> Iterator[str]:
    for finding in family.findings:
        must_be_shown_to_pass = family.margin is not None
        if finding.verdict == "worse" or (must_be_shown_to_pass and finding.verdict not in PASSING):
            yield f"{family.name(finding.subject)}: the verdict is {finding.verdict}."


def _doubts(family: Family) -> Iterator[str]:
    for finding in family.findings:
        own = finding.difference
        loss = UNDECIDED_LOSS * own.metric.span
        if finding.verdict == "unclear" and own.ruling(loss).verdict not in PASSING:
            reason = own.doubt or f"a loss of over {family.scale.amount(loss)} is not ruled out"
            yield f"{family.name(finding.subject)}: {reason}."


def _gaps(family: Family) -> Iterator[str]:
    for finding in family.findings:
        name, left_out = family.name(finding.subject), finding.difference.left_out
        # A verdict at a margin already holds whatever the pairs that are left out would show.
        if left_out and family.margin is None and finding.verdict != "better":
            yield f"{name}: {left_out} pairs are left out, and could hide a loss."
        if lacking := finding.unshared.of_baseline:
            yield f"{name}: {lacking} of the baseline's trials are of items that the other lacks."


@dataclass(frozen=True, eq=False)
class Split:
    """One effect at each value of a field or a factor."""

    subject: Subject
    over: str
    parts: Mapping[Any, Difference]
    p_value: float  # of "they are all the same", adjusted over the splits made with it

    @property
    def is_significant(self) -> bool:
        return any(self.p_value < part.alpha for part in self.parts.values())


@dataclass(frozen=True, eq=False)
class Pool:
    """One effect over several models."""

    whole: Finding
    models: Sequence[Finding]

    @property
    def interval(self) -> tuple[float, float]:
        """For the mean over models like these. It is never narrower than that for these models."""
        test, level = self.whole.difference.test, self.whole.difference.level
        models = [finding.difference for finding in self.models if finding.difference.test]
        if test is None or len(models) < 2:
            return math.nan, math.nan
        if groups := _groups(models):
            levels, shared = Levels.of_groups(groups), None
        else:  # The error that the models share through their items is at most that of their mean.
            changes = np.array([own.change for own in self.models if own.difference.test])
            levels = Levels(changes, np.zeros(0), range(len(changes)), len(changes) - 1)
            shared = test.spread / test.n
        low, high = over_levels(levels.means.mean(), [levels], shared).interval(level)
        widest = self.whole.difference.metric.span
        return max(min(low, test.ci_low), -widest), min(max(high, test.ci_high), widest)

    @property
    def worse(self) -> list[Finding]:
        """The models that lost significantly."""
        return [own for own in self.models if own.verdict == "worse"]

    @property
    def fell(self) -> list[Finding]:
        """The models that lost, but not significantly."""
        changed = [own for own in self.models if abs(own.change) > 0]
        return [own for own in changed if not (own.is_significant or own.ruling.is_gain)]


def splits(
    prepared: Prepared, asked: Sequence[tuple[Subject, Difference, Sequence[str]]]
) -> list[Split]:
    """Each difference, split by columns of `tidy`. The tests are corrected together."""
    parts = [_parts(prepared, difference, fields) for _, difference, fields in asked]
    p_values = [_heterogeneity_p(list(own.values())) for own in parts]
    adjusted = iter(holm([p for p in p_values if not math.isnan(p)]))
    return [
        Split(subject, " × ".join(fields), own, p if math.isnan(p) else next(adjusted))
        for (subject, _, fields), own, p in zip(asked, parts, p_values, strict=True)
    ]


def pools(prepared: Prepared, pooled: Sequence[Finding]) -> list[Pool]:
    """Each pooled row with its models, which are corrected together as if they were not pooled."""
    parts = [_parts(prepared, finding.difference, ["model"]) for finding in pooled]
    family = [
        Measured(finding.subject._replace(model=model), part)
        for finding, own in zip(pooled, parts, strict=True)
        for model, part in own.items()
    ]
    models = iter(corrected(family))
    return [
        Pool(finding, list(islice(models, len(own))))
        for finding, own in zip(pooled, parts, strict=True)
    ]


def _parts(
    prepared: Prepared, difference: Difference, fields: Sequence[str]
) -> dict[Any, Difference]:
    pairs = difference.pairs
    names = [slice_names(_shared_values(prepared, pairs, name), name) for name in fields]
    groups = pd.Series(pairs.cluster).groupby(names[0] if len(names) == 1 else names, observed=True)
    clusters = prepared.trials.within_slices(groups.nunique(), pairs.cluster)
    whole = replace(difference, pairs=replace(pairs, item_clusters=clusters))
    number = groups.ngroup().to_numpy()
    return {name: whole.within(number == at) for at, (name, _) in enumerate(groups)}


def _shared_values(prepared: Prepared, pairs: Pairs, name: str) -> pd.Series:
    """A field's value in each pair, from whichever side has it. Two that have it must agree."""
    column = prepared.column(name)
    of_base, of_other = (column.take(rows).reset_index(drop=True) for rows in (pairs.a, pairs.b))
    values = of_other.where(of_other.notna(), of_base)
    differs = of_base.notna() & (np.array(slice_keys(of_base)) != np.array(slice_keys(values)))
    if differs.any():
        first = differs.idxmax()
        item = pairs.trials.items[pairs.item[first]]
        raise InputError(
            f'"{name}" cannot slice these pairs: on item "{item}" it is "{of_base[first]}" on one '
            f'side and "{of_other[first]}" on the other. If it is a factor, '
            f'ask for its effect with factor="{name}".'
        )
    return values


def _heterogeneity_p(parts: Sequence[Difference]) -> float:
    tested = [part for part in parts if part.test]
    if len(tested) < 2 or any(part.doubt for part in parts):
        return math.nan
    if groups := _groups(tested):
        return heterogeneity_p(groups)
    seen = [part.test.difference for part in tested if part.test]
    return common_value_p([(part.p_above, part.p_below) for part in tested], min(seen), max(seen))


def _groups(tested: Sequence[Difference]) -> list[Group]:
    """Empty if their differences are no means, or vary with more than the items."""
    if any(own.variation.matters for own in tested):
        return []
    return [
        Group(changes, own.complete.unit_clusters.tolist(), own.lowest, own.highest)
        for own in tested
        if (changes := own.estimator.changes(own.complete)) is not None
    ]
