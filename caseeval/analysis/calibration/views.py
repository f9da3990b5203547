"""How a calibration is shown: two tables and two plots."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from caseeval.report.tables import PERCENT, Table
from caseeval.stats.abstention import risk_coverage
from caseeval.stats.calibration import HIGHEST_TEMPERATURE, reliability
from caseeval.stats.intervals import wilson

if TYPE_CHECKING:
    from caseeval.analysis.calibration.calibrate import Calibration
    from caseeval.report.figures import Plot

FOLDS = 5
MEASURES = {"accuracy": "accuracy", "nll": "NLL", "brier": "Brier sum", "ece": "ECE", "mce": "MCE"}
ONE_ANSWER = 0.85  # the share of equal answers that earns a warning
CURVE_POINTS = 200


def measures_table(result: Calibration) -> Table:
    rows = []
    for name, own in result.measures.items():
        spans = {
            key: f"{own[key]:.3f} ({low:.3f} to {high:.3f})"
            for key, (low, high) in own["intervals"].items()
        }
        shown = {title: spans.get(key) for key, title in MEASURES.items()}
        rows.append({"scores": name, **shown, "ECE if perfect": own["ece_floor"]})
    notes = [f"{len(result.test)} rows, {result.bins} bins, 95% intervals."]
    if result.origin:
        notes.insert(0, f"{result.origin[2]}, {result.origin[1]}.")
    if result.unusable:
        notes += [
            f"{result.unusable} more replies were unusable: they count against accuracy and coverage."
        ]
    if result.data.zero:
        notes += [f"For scaling, a probability of 0 is taken as a rounded {result.data.zero:.1g}."]
    if result.temperature:
        crossed = f"all rows; the calibrated line is {FOLDS}-fold cross-fitted"
        fitted = f"{len(result.fit)} other rows" if len(result.fit) else crossed
        notes += [
            f"Temperature {result.temperature:.2f}{' with a bias per option' * result.bias}, fitted on {fitted}."
        ]
        if result.temperature > 0.99 * HIGHEST_TEMPERATURE:
            notes += ["That is the upper limit: these scores say next to nothing about the label."]
    gold, [(answer, count)] = result.data.gold, Counter(result.data.predicted).most_common(1)
    if count >= ONE_ANSWER * len(gold) > gold.count(answer):
        notes += [
            f'Warning: {count} of {len(gold)} answers are "{answer}". Try label words, examples and bias=True.'
        ]
    return Table(pd.DataFrame(rows), " ".join([*notes, result.caveat]).strip())


def abstention_table(result: Calibration) -> Table:
    (stated, correct), rows = result.rows, []
    for rule, threshold in {
        "fixed": result.threshold,
        "guaranteed": result.guarantee.threshold,
    }.items():
        accepted = stated >= (np.inf if threshold is None else threshold)
        count, errors = int(accepted.sum()), int((accepted & ~correct).sum())
        rows.append(
            [
                rule,
                threshold,
                count,
                result.coverage(count),
                errors,
                errors / count if count else None,
            ]
        )
    notes = [
        f"On the {result.scores} confidences of {len(stated)} rows. A fixed threshold promises nothing."
    ]
    notes += [str(result.guarantee)]
    own = result.operating
    if own.probabilities is not None and own.labels is not None and len(result.choose):
        sets = own.probabilities[result.test] >= result.conformal_cutoff
        covered = sets[np.arange(len(sets)), own.labels[result.test]].mean()
        notes += [
            f"Conformal sets for {1 - result.risk:.0%} coverage hold {sets.sum(1).mean():.2f} options on average, "
            f"and the label {covered:.1%} of the time."
        ]
    if np.array_equal(result.choose, result.test):
        notes += [
            "These are the rows that chose the threshold; the promise is for new rows like them."
        ]
    frame = pd.DataFrame(
        rows, columns=["rule", "threshold", "accepted", "coverage", "errors", "risk"]
    )
    formats = {"coverage": PERCENT, "risk": PERCENT, "threshold": "{:.4f}"}
    return Table(frame, " ".join([*notes, result.caveat]).strip(), formats)


def reliability_plot(result: Calibration, width: str) -> Plot:
    from caseeval.report.plots import reliability_diagram

    rows = [
        [name, stated, actual, *wilson(actual * n, n), int(n)]
        for name, own in result.versions.items()
        for n, stated, actual in zip(
            *reliability(*own.outcomes(result.test), result.bins), strict=True
        )
    ]
    data = pd.DataFrame(rows, columns=["series", "confidence", "accuracy", "low", "high", "n"])
    return reliability_diagram(data, result.bins, result.caveat, width)


def risk_plot(result: Calibration, width: str) -> Plot:
    from caseeval.report.plots import risk_curve

    curve = np.column_stack(risk_coverage(*result.rows))
    shown = curve[np.unique(np.linspace(0, len(curve) - 1, CURVE_POINTS).astype(int))]
    rows = [
        [threshold, result.coverage(n), errors / n, *wilson(errors, n), int(n)]
        for threshold, n, errors in shown
    ]
    data = pd.DataFrame(rows, columns=["threshold", "coverage", "risk", "low", "high", "n"])
    return risk_curve(data, result.risk, result.caveat, width)
