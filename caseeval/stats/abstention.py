"""When to answer and when to abstain."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from caseeval.stats.calibration import Flags, Labels
from caseeval.stats.intervals import Floats

GRID = 50  # candidate thresholds, at evenly spaced coverages


@dataclass(frozen=True)
class Guarantee:
    """With `confidence`, at most `risk` of the answers at or above `threshold` are wrong."""

    risk: float
    confidence: float
    rows: int
    threshold: float | None  # None if these rows cannot support the promise
    labels_needed: int | None  # then, about how many would; None if more would not help

    def __str__(self) -> str:
        promise = f"at most {self.risk * 100:g}% errors among accepted, with {self.confidence * 100:g}% confidence"
        if self.threshold is not None:
            return f"A threshold of {self.threshold:.4f}, chosen on {self.rows} rows, promises {promise}."
        fewest = fewest_accepted(self.risk, self.confidence)
        if not self.rows:
            return f"No rows are left over from the fit, and a promise of {promise} takes at least {fewest}."
        remedy = (
            f"About {self.labels_needed} labelled rows like these would."
            if self.labels_needed
            else f"It takes at least {fewest} accepted rows with no error, and even the most confident answers here "
            "are wrong too often, so more labels are unlikely to help."
        )
        return f"These {self.rows} rows cannot support the promise of {promise}. {remedy}"


def risk_coverage(confidence: Floats, correct: Flags) -> tuple[Floats, Floats, Floats]:
    """For each distinct threshold, from the highest: the threshold, the rows accepted and the errors among them."""
    order = np.argsort(-confidence, kind="stable")
    ranked = confidence[order]
    last = np.r_[ranked[1:] != ranked[:-1], True]
    return (
        ranked[last],
        (np.flatnonzero(last) + 1).astype(float),
        np.cumsum(~correct[order])[last].astype(float),
    )


def fewest_accepted(risk: float, confidence: float) -> int:
    return math.ceil(math.log(1 - confidence) / math.log(1 - risk))


def guarantee(
    confidences: Floats, correct: Flags, risk: float = 0.05, confidence: float = 0.95
) -> Guarantee:
    """Choose a threshold by Learn then Test (Angelopoulos et al. 2021), on rows that no fit has seen.

    Thresholds are tested from strict to loose with exact binomial tests, stopping at the first failure.
    One early error would end such a sequence, so up to three start at different sizes and share the level.
    """
    thresholds, accepted, errors = risk_coverage(confidences, correct)
    chosen = _loosest(accepted, errors, risk, confidence)
    if chosen is not None:
        return Guarantee(risk, confidence, len(correct), float(thresholds[chosen]), None)
    solid = accepted >= min(
        10, len(correct)
    )  # a clean run of three proves nothing about the error rate
    for factor in 1.2 ** np.arange(1, 45):
        if (
            _loosest(
                np.floor(accepted[solid] * factor),
                np.ceil(errors[solid] * factor),
                risk,
                confidence,
            )
            is not None
        ):
            return Guarantee(risk, confidence, len(correct), None, math.ceil(len(correct) * factor))
    return Guarantee(risk, confidence, len(correct), None, None)


def _loosest(accepted: Floats, errors: Floats, risk: float, confidence: float) -> int | None:
    # The starts and the grid depend on the confidences alone, never on the outcomes.
    n, fewest = accepted[-1], fewest_accepted(risk, confidence)
    starts = [size for size in (1.4 * fewest, 4 * fewest, 12 * fewest) if size <= n] or [n]
    p_values = stats.binom.cdf(errors, accepted, risk)
    passed = []
    for start in starts:
        for index in np.searchsorted(accepted, np.linspace(start, n, GRID)):
            if p_values[index] > (1 - confidence) / len(starts):
                break
            passed.append(int(index))
    return max(passed, default=None)


def conformal_cutoff(probabilities: Floats, labels: Labels, risk: float = 0.05) -> float:
    """Split conformal sets: the options at or above this probability hold the label 1 - risk of the time.

    It is 0, which keeps every option, when there are fewer than 1 / risk - 1 rows.
    """
    rank = math.floor((len(labels) + 1) * risk + 1e-9)
    return float(np.sort(probabilities[np.arange(len(labels)), labels])[rank - 1]) if rank else 0.0
