"""A comparison in plain words. "Not significant" is never worded as "no effect"."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from caseeval.analysis.difference import ALPHA, Difference, Verdict
from caseeval.report.tables import p_value, points
from caseeval.runs.counting import Metric


@dataclass(frozen=True)
class Scale:
    """How a metric is written. A rate changes by points."""

    metric: str
    is_rate: bool
    rise: str = "gained"  # the words for a pair whose score went up, and down
    fall: str = "lost"

    @classmethod
    def of(cls, metric: Metric) -> Self:
        if metric.lower_is_better and not metric.is_cost:
            return cls(metric.name, metric.is_rate, rise="rose", fall="fell")
        return cls(metric.name, metric.is_rate)

    @property
    def name(self) -> str:
        is_share = self.metric in ("correct", "safe") and self.is_rate
        return f"the share {self.metric}" if is_share else self.metric

    @property
    def unit(self) -> str:
        return " points" if self.is_rate else ""

    def change(self, value: float) -> str:
        return points(value) if self.is_rate else f"{value:+.3g}"

    def size(self, value: float) -> str:
        return self.change(value).lstrip("+")

    def span(self, low: float, high: float) -> str:
        return f"{self.change(low)} to {self.change(high)}"


@dataclass(frozen=True, eq=False)
class Finding:
    """One row of a comparison."""

    model: str
    arm: str
    baseline: str
    difference: Difference
    p_adjusted: float
    unshared: int  # trials with no partner on the other side

    @property
    def n(self) -> int:
        return self.difference.complete["item"].nunique()

    @property
    def verdict(self) -> Verdict:
        return self.difference.verdict(self.p_adjusted)

    @property
    def could_be_overturned(self) -> bool:
        """Its complete pairs differ significantly, but that does not hold in the worst case."""
        own = self.difference
        is_doubted = own.test is not None and own.test.p_value < min(ALPHA, own.standing_p)
        return is_doubted and self.verdict == "unclear"


def sentence(findings: Sequence[Finding], scale: Scale) -> str:
    """It quotes the comparison with the smallest adjusted p."""
    tested = [finding for finding in findings if finding.difference.test]
    if not tested:
        counts = _unusable_counts(findings[0])
        return f"No pair of trials has two scores, so nothing can be said{counts}."
    quoted = min(tested, key=_strength)
    subject = _subject(quoted, findings)
    found = sum(finding.verdict != "unclear" for finding in findings)
    if quoted.could_be_overturned:
        main = _withheld(quoted, subject, scale, len(findings))
    elif found:
        main = _significant(quoted, subject, scale, found, len(findings))
    else:
        main = _not_significant(quoted, subject, scale, len(findings))
    if quoted.difference.left_out and not quoted.could_be_overturned:
        main += f"; {_left_out(quoted.difference, scale)}"
    return f"{main}{_unusable_counts(quoted)}{_who_decides(quoted, scale)}."


def omissions(findings: Sequence[Finding], scale: Scale) -> list[str]:
    """A note for each comparison that leaves trials out, or that has unusable replies."""
    return [
        f"{finding.model}, {finding.arm}: {note}."
        for finding in findings
        for note in _notes(finding, scale, is_alone=len(findings) == 1)
    ]


def _strength(finding: Finding) -> tuple[float, float]:
    assert finding.difference.test
    return finding.p_adjusted, finding.difference.test.p_value


def _subject(finding: Finding, findings: Sequence[Finding]) -> str:
    subject = f'"{finding.arm}" against "{finding.baseline}"'
    has_several_models = len({own.model for own in findings}) > 1
    if has_several_models and finding.model not in finding.arm:
        return f"{subject} on {finding.model}"
    return subject


def _figures(finding: Finding, scale: Scale, family: int) -> str:
    test = finding.difference.test
    assert test
    p = p_value(finding.p_adjusted)
    p = f"p {p}" if p.startswith("<") else f"p = {p}"
    if finding.difference.standing_p > test.p_value:
        p = f"worst-case {p}"
    if family > 1:
        p = f"Holm-adjusted {p}"
    return (
        f"{scale.change(test.difference)}{scale.unit} in {scale.name} "
        f"(95% interval {scale.span(test.ci_low, test.ci_high)}, {p}, n = {finding.n})"
    )


def _significant(finding: Finding, subject: str, scale: Scale, found: int, family: int) -> str:
    figures = f"{_figures(finding, scale, family)}, which is {finding.verdict}"
    if finding.difference.metric.lower_is_better is None:
        figures += " if higher is better"
    if family == 1:
        return f"{subject} differs significantly, by {figures}"
    which = "is significant:" if found == 1 else "are significant, most clearly"
    return f"Of {family} comparisons {found} {which} {subject}, at {figures}"


def _not_significant(finding: Finding, subject: str, scale: Scale, family: int) -> str:
    assert finding.difference.test
    detectable = finding.difference.test.detectable
    if family == 1:
        lead = "The difference is not significant:"
    else:
        lead = f"None of the {family} comparisons is significant; the closest is"
    if math.isnan(detectable):
        reach = "these items are too few to detect any difference reliably"
    else:
        size = f"{scale.size(detectable)}{scale.unit}"
        reach = f"a true difference under about {size} could easily have been missed"
    return f"{lead} {subject}, at {_figures(finding, scale, family)}, and {reach}"


def _withheld(finding: Finding, subject: str, scale: Scale, family: int) -> str:
    own = finding.difference
    doubt = "the unusable replies"
    if own.left_out:
        doubt = f"the {own.left_out} pairs with {' or '.join(_causes(own))} that are left out"
    lead = (
        "There is no verdict" if family == 1 else f"None of the {family} comparisons has a verdict"
    )
    return (
        f"{lead}: {subject} is at {_figures(finding, scale, family)}, but {doubt} could overturn "
        f"that, since with them {_range(own, scale)}"
    )


def _left_out(difference: Difference, scale: Scale) -> str:
    pairs = f"{difference.left_out} pairs with {' or '.join(_causes(difference))}"
    return f"{pairs} are left out, and with them {_range(difference, scale)}"


def _range(difference: Difference, scale: Scale) -> str:
    if math.isfinite(difference.lowest) and math.isfinite(difference.highest):
        return f"the difference could be {scale.span(difference.lowest, difference.highest)}"
    return f"the difference has no bound (if {scale.metric} has a range, give it as bounds)"


def _unusable_counts(finding: Finding) -> str:
    of_baseline, of_arm = finding.difference.unusable
    if not (of_baseline or of_arm):
        return ""
    replies = "1 reply" if of_arm == 1 else f"{of_arm} replies"
    return (
        f'; {replies} of "{finding.arm}" and {of_baseline} of "{finding.baseline}" were '
        "unusable (invalid or truncated)"
    )


def _who_decides(finding: Finding, scale: Scale) -> str:
    """Says so where the verdict would be another without the unusable replies."""
    own = finding.difference
    usable = own.among_usable
    if usable is own.test or own.test is None:
        return ""
    if finding.verdict == "unclear":
        is_decided = usable is not None and usable.p_value < ALPHA <= own.test.p_value
    else:
        is_decided = not own.holds_among_usable
    if not is_decided:
        return ""
    if usable is None:
        return ", and they decide the verdict: no pair has two usable replies"
    return (
        f", and they decide the verdict: on the {usable.n} pairs without one the difference is "
        f"{scale.change(usable.difference)}{scale.unit}"
    )


def _notes(finding: Finding, scale: Scale, is_alone: bool) -> Iterator[str]:
    own = finding.difference
    if own.left_out and not (is_alone and own.test):  # alone, the sentence says it
        yield _left_out(own, scale)
    if own.metric.is_range_assumed and (own.left_out or any(own.unusable)):
        yield f"{scale.metric} is taken to lie between 0 and 1; if it need not, give its bounds"
    if any(own.unusable) and not is_alone:
        yield f"{_unusable_counts(finding).removeprefix('; ')}{_who_decides(finding, scale)}"
    if any(own.unusable) and own.metric.lower_is_better is None and own.metric.is_rate:
        yield f"give lower_is_better, and an unusable reply counts as the worst {scale.metric}"
    if finding.unshared:
        overlap = f"compared on the overlap of {finding.n} items"
        yield f"{overlap}; {finding.unshared} trials have no partner"


def _causes(difference: Difference) -> Iterator[str]:
    found = set()
    for side in "ab":
        lacking = difference.pairs[difference.pairs[f"score_{side}"].isna()]
        found |= set(zip(lacking[f"unfinished_{side}"], lacking[f"unusable_{side}"], strict=True))
    names = {
        (True, False): "a failed trial",
        (False, True): "an unusable reply",
        (False, False): "a missing score",
    }
    return (name for kind, name in names.items() if kind in found)
