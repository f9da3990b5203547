"""When to answer and when to abstain."""

import math
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy import integrate, stats

from caseeval.stats.calibration import Flags, Labels, of_label
from caseeval.stats.intervals import Floats

GRID = 50  # candidate thresholds, at evenly spaced coverages
STARTS = (1.4, 4, 12)  # where sequences of tests start, in multiples of `fewest_accepted`
FEWEST_TELLING = 5  # among thousands of answers, a shorter clean run at the top is luck
FEWEST_TOP = 10  # rows by which the most confident answers are judged
NEGLIGIBLE = 1e-8  # a p-value that needs no more digits


@dataclass(frozen=True)
class Guarantee:
    """With `confidence`, at most `risk` of the answers at or above `threshold` are wrong."""

    risk: float
    confidence: float
    rows: int
    threshold: float | None  # None if these rows cannot support the promise
    # The fewest that could, if there are no rows. Rows that fall short cannot tell how many would.
    labels_needed: int | None = None
    is_hopeless: bool = False  # the most confident answers are shown to be wrong too often
    clusters: int | None = None  # these three are None if the rows are independent
    largest_cluster: int | None = None
    clusters_needed: int | None = None  # of sizes like these, all accepted and with no error
    left_out: int = 0  # rows whose trials failed, and which count as accepted errors
    shown: str = field(default="", compare=False)  # the threshold, with as few decimals as will do

    def __str__(self) -> str:
        promise = (
            f"at most {self.risk * 100:g}% errors among accepted, "
            f"with {self.confidence * 100:g}% confidence"
        )
        fewest = fewest_accepted(self.risk, self.confidence)
        sample, needed = f"{self.rows} rows", f"{fewest} accepted rows"
        if self.clusters:
            sample += f" in {self.clusters} cluster{'s' * (self.clusters > 1)}"
            promise += f", on new clusters of up to {self.largest_cluster} rows"
            needed = f"{self.clusters_needed} such clusters"
        if self.threshold is not None:
            shown = self.shown or self.threshold
            return f"A threshold of {shown}, chosen on {sample}, promises {promise}."
        if not self.rows:
            return (
                f"No rows are left over from the fit, and a promise of {promise} "
                f"takes at least {fewest}."
            )
        refusal = f"These {sample} cannot support the promise of {promise}."
        if self.left_out:
            return (
                f"{refusal} {self.left_out} of them failed or are unfinished, and could "
                "overturn it. Run them again."
            )
        if self.clusters:
            refusal += " A cluster's rows may all fail together."
        refusal += f" It takes at least {needed} with no error, and more if any is wrong."
        if self.is_hopeless:
            return (
                f"{refusal} Even the most confident answers here are wrong too often, so more "
                "labels are unlikely to help."
            )
        return f"{refusal} The sample is too small to tell whether more labels will be enough."


class Curve(NamedTuple):
    """For each distinct threshold, from the highest: the rows accepted, and their errors."""

    thresholds: Floats
    accepted: Floats
    errors: Floats


def risk_coverage(confidence: Floats, correct: Flags) -> Curve:
    """What each threshold would accept. Rows of equal confidence are accepted together."""
    order = np.argsort(-confidence, kind="stable")
    ranked = confidence[order]
    ends_a_tie = np.r_[ranked[1:] != ranked[:-1], True]
    accepted = np.arange(1, len(ranked) + 1, dtype=float)
    errors = np.cumsum(~correct[order], dtype=float)
    return Curve(ranked[ends_a_tie], accepted[ends_a_tie], errors[ends_a_tie])


def fewest_accepted(risk: float, confidence: float) -> int:
    """The shortest run with no error that supports the promise: 59 for 5% and 95%."""
    return math.ceil(math.log(1 - confidence) / math.log(1 - risk))


def guarantee(
    confidences: Floats,
    correct: Flags,
    risk: float = 0.05,
    confidence: float = 0.95,
    clusters: Labels | None = None,
    largest: int = 1,
) -> Guarantee:
    """Choose the loosest safe threshold, by Learn then Test (Angelopoulos et al. 2021).

    Thresholds are tested from strict to loose by `risk_p_value`, stopping at the first failure.
    One early error would end such a sequence, so up to three start at different sizes and share
    the level.

    Args:
        confidences: The probability of each row's answer. No fit may have seen its cluster.
        correct: Whether each answer was right.
        risk: The share of errors allowed among accepted answers.
        confidence: How sure the promise is.
        clusters: A number per row. Rows with the same number may depend on each other.
        largest: The most rows that a cluster can have, if that is more than any of these has.

    >>> guarantee(np.linspace(0.5, 1, 100), np.ones(100, bool)).threshold
    0.5
    """
    rows = len(correct)
    if not rows:
        return Guarantee(risk, confidence, 0, None, fewest_accepted(risk, confidence))
    _, units, sizes = np.unique(
        np.arange(rows) if clusters is None else clusters, return_inverse=True, return_counts=True
    )
    largest = max(largest, int(sizes.max()))

    def p_value(threshold: float, counted: Flags, share: float) -> float:
        accepted = confidences >= threshold
        hits, taken = (
            np.bincount(units, own).astype(float) for own in (accepted & counted, accepted)
        )
        return risk_p_value(hits, taken, share, largest)

    curve = risk_coverage(confidences, correct)
    sequences = _sequences(curve, fewest_accepted(risk, confidence) * largest)
    level = (1 - confidence) / len(sequences)
    passed = [
        float(threshold)
        for sequence in sequences
        for threshold in takewhile(lambda own: p_value(own, ~correct, risk) <= level, sequence)
    ]
    found = Guarantee(risk, confidence, rows, min(passed, default=None))
    if not passed and (top := _suspect_top(curve, risk)) is not None:
        found = replace(found, is_hopeless=p_value(top, correct, 1 - risk) < 1 - confidence)
    if largest == 1:
        return found
    # What each cluster takes from the logarithm of the p-value, if it has no error.
    evidence = np.log1p(risk / (1 - risk) * sizes / largest).mean()
    needed = math.ceil(-math.log(1 - confidence) / evidence)
    return replace(found, clusters=len(sizes), largest_cluster=largest, clusters_needed=needed)


def risk_p_value(errors: Floats, accepted: Floats, risk: float, largest: int) -> float:
    """The p-value for "under `risk` of the accepted rows are wrong", from each cluster's counts.

    This is Gaffke's test for the mean of a bounded variable, here a cluster's errors beyond its
    allowance. It adds one cluster that is as bad as `largest` rows can be, gives each cluster an
    exponential weight, and asks how often the sum is positive. With single rows that is the
    binomial tail.
    """
    if largest == 1:
        return float(stats.binom.cdf(errors.sum(), accepted.sum(), risk))
    excess = np.r_[errors - risk * accepted, largest * (1 - risk)]
    if excess.sum() >= 0:
        return 1.0
    scales, counts = np.unique(excess / np.linalg.norm(excess), return_counts=True)

    def moments(t: complex) -> complex:
        return complex(np.exp(-counts @ np.log(1 - scales * t)))

    chernoff = moments(min(-counts @ scales, 0.5 / scales.max())).real
    if chernoff < NEGLIGIBLE:  # This upper bound will do, and the integrand would oscillate fast.
        return chernoff
    # Gil-Pelaez's inversion of the sum's characteristic function.
    integral, _ = integrate.quad(lambda t: moments(1j * t).imag / t, 0, np.inf, limit=500)
    return 0.5 + integral / math.pi


def conformal_cutoff(
    probabilities: Floats, labels: Labels, risk: float = 0.05, largest: int = 1
) -> float:
    """The options at or above this probability hold the label 1 - `risk` of the time.

    These are split conformal sets, which allow for one more cluster of `largest` rows that are all
    missed. With fewer than largest * (1 / risk - 1) rows the cutoff is 0, which keeps every option.
    """
    misses = math.floor((len(labels) + largest) * risk + 1e-9) - largest
    if misses < 0:
        return 0.0
    return float(np.sort(of_label(probabilities, labels))[misses])


def _sequences(curve: Curve, fewest: int) -> list[Floats]:
    """The thresholds to test. They depend on the confidences alone, never on the outcomes."""
    rows = curve.accepted[-1]
    starts = [multiple * fewest for multiple in STARTS if multiple * fewest <= rows] or [rows]
    places = (np.searchsorted(curve.accepted, np.linspace(start, rows, GRID)) for start in starts)
    return [curve.thresholds[np.unique(own)] for own in places]


def _suspect_top(curve: Curve, risk: float) -> float | None:
    """If no threshold looks safe, the one that accepts only the most confident rows."""
    rows = curve.accepted[-1]
    telling = curve.accepted >= min(rows / 100, FEWEST_TELLING)
    if (curve.errors <= risk * curve.accepted)[telling].any():
        return None
    top = np.searchsorted(curve.accepted, min(rows, max(rows / 10, FEWEST_TOP)))
    return float(curve.thresholds[top])
