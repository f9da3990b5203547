"""How a calibration is shown: two tables, two plots and a slider."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from caseeval import report
from caseeval.redaction import Redactor
from caseeval.report.html import Case, Slider
from caseeval.report.tables import PERCENT, Format, Table
from caseeval.runs.methods import share_note
from caseeval.stats.abstention import risk_coverage
from caseeval.stats.calibration import HIGHEST_TEMPERATURE, Flags, bin_index, of_label
from caseeval.stats.intervals import mean_interval, wilson

if TYPE_CHECKING:
    from caseeval.analysis.calibration import Calibration

TITLES = {"accuracy": "accuracy", "nll": "NLL", "brier": "Brier sum", "ece": "ECE", "mce": "MCE"}
ONE_ANSWER = 0.85  # the share of equal answers that earns a warning
CURVE_POINTS = 200
NO_PROMISE = "A fixed threshold promises nothing."


def measures_table(result: Calibration) -> Table:
    rows = []
    for version, measures in result.measures.items():
        shown = {title: _with_interval(measures, name) for name, title in TITLES.items()}
        rows.append({"scores": version, **shown, "ECE if perfect": measures["ece_floor"]})
    return Table(pd.DataFrame(rows), _caption(_on_the_measures(result), result))


def abstention_table(result: Calibration) -> Table:
    confidences, correct = result.rows
    rows = []
    for rule, cut in (("fixed", result.threshold), ("guaranteed", result.guarantee.threshold)):
        accepted = confidences >= (np.inf if cut is None else cut)
        taken, errors = int(accepted.sum()), int((accepted & ~correct).sum())
        risk = errors / taken if taken else None
        rows.append([rule, cut, taken, result.coverage(taken), errors, risk])
    columns = ["rule", "threshold", "accepted", "coverage", "errors", "risk"]
    formats: dict[str, Format] = {"coverage": PERCENT, "risk": PERCENT, "threshold": result.shown}
    caption = _caption(_on_the_thresholds(result), result)
    return Table(pd.DataFrame(rows, columns=columns), caption, formats)


def notes(result: Calibration) -> list[str]:
    """What the two tables say, once each."""
    said = [*_on_the_measures(result), *_on_the_thresholds(result), result.caveat]
    return list(dict.fromkeys(filter(None, said)))


def reliability_plot(result: Calibration, width: str) -> report.Plot:
    rows = []
    for name, version in result.versions.items():
        confidences, correct = version.outcomes(result.test)
        places = bin_index(confidences, result.bins)
        for inside in (places == place for place in np.unique(places)):
            accuracy = _rate(correct, inside, result)
            rows.append([name, confidences[inside].mean(), *accuracy, int(inside.sum())])
    data = pd.DataFrame(rows, columns=["series", "confidence", "accuracy", "low", "high", "n"])
    return report.plots.reliability_diagram(data, result.bins, result.caveat, width)


def risk_plot(result: Calibration, width: str) -> report.Plot:
    confidences, correct = result.rows
    curve = np.column_stack(risk_coverage(confidences, correct))
    evenly_spaced = np.unique(np.linspace(0, len(curve) - 1, CURVE_POINTS).astype(int))
    rows = [
        [threshold, result.coverage(n), *_rate(~correct, confidences >= threshold, result), int(n)]
        for threshold, n, _ in curve[evenly_spaced]
    ]
    data = pd.DataFrame(rows, columns=["threshold", "coverage", "risk", "low", "high", "n"])
    return report.plots.risk_curve(data, result.risk, result.caveat, width)


def slider(result: Calibration, threshold: float) -> Slider:
    rows, redact = result.operating, Redactor()
    cases = [
        Case(
            float(rows.confidence[at]),
            *map(redact, (rows.texts[at], rows.predicted[at], rows.gold[at])),
        )
        for at in result.test
    ]
    return Slider(cases, float(result.shown(threshold)), result.unusable)


def _rate(outcomes: Flags, among: Flags, result: Calibration) -> tuple[float, float, float]:
    """A share of some of the reported rows, and its interval."""
    own, clusters = outcomes[among], result.clusters[result.test][among]
    if len(np.unique(clusters)) < len(own):
        return mean_interval(own, clusters.tolist())
    return own.mean(), *wilson(own.sum(), len(own))


def _with_interval(measures: dict[str, Any], name: str) -> str | None:
    if measures[name] is None:
        return None
    low, high = measures["intervals"][name]
    return f"{measures[name]:.3f}" + ("" if np.isnan(high) else f" ({low:.3f} to {high:.3f})")


def _caption(said: Iterable[str], result: Calibration) -> str:
    return " ".join([*said, result.caveat]).strip()


def _on_the_measures(result: Calibration) -> Iterator[str]:
    if result.origin:
        yield f"{result.origin.model}, {result.origin.arm}."
    count = len(np.unique(result.clusters[result.test]))
    over = f" over {count} cluster{'s' * (count > 1)}" if count < len(result.test) else ""
    yield f"{len(result.test)} rows, {result.bins} bins, 95% intervals{over}."
    if result.unusable:
        yield (
            f"{result.unusable} more replies were unusable: "
            "they count against accuracy and coverage."
        )
    yield from _cautions(result)
    yield from _on_the_fit(result)
    yield from _on_one_answer(result)


def _cautions(result: Calibration) -> Iterator[str]:
    if result.origin and result.origin.option_shares:
        yield share_note(result.origin.option_shares)
    if result.left_out:
        yield f"{result.left_out} trials failed or are unfinished, and are left out."
    earlier = np.setdiff1d(np.r_[result.fit, result.choose], result.test)
    if known := np.isin(result.clusters[result.test], result.clusters[earlier]).sum():
        yield (
            f"{known} of the reported rows share a cluster with rows that set the scaling or the "
            "threshold, so their figures are not those of new clusters."
        )


def _on_the_fit(result: Calibration) -> Iterator[str]:
    if result.data.zero:
        yield f"For scaling, a probability of 0 is taken as a rounded {result.data.zero:.1g}."
    if result.temperature is None:
        return
    scaling = f"Temperature {result.temperature:.2f}"
    if result.bias:
        scaling += " with a bias per option"
    if result.cross_fitted:
        folds = result.folds
        yield f"{scaling}, fitted on all rows; the calibrated line is {folds}-fold cross-fitted."
    else:
        yield f"{scaling}, fitted on {len(result.fit)} other rows."
    if result.temperature > 0.99 * HIGHEST_TEMPERATURE:
        yield "That is the upper limit: these scores say next to nothing about the label."


def _on_one_answer(result: Calibration) -> Iterator[str]:
    gold = result.data.gold
    [(answer, given)] = Counter(result.data.predicted).most_common(1)
    nearly_all = ONE_ANSWER * len(gold)
    if given >= nearly_all and gold.count(answer) < nearly_all:
        yield (
            f'Warning: {given} of {len(gold)} answers are "{answer}". '
            "Try label words, examples and bias=True."
        )


def _on_the_thresholds(result: Calibration) -> Iterator[str]:
    yield f"On the {result.scores} confidences of {len(result.test)} rows."
    yield from _cautions(result)
    yield NO_PROMISE
    yield str(result.guarantee)
    probabilities, labels = result.operating.probabilities, result.operating.labels
    cutoff = result.conformal_cutoff or 0.0
    if probabilities is not None and labels is not None and len(result.choose):
        probabilities, labels = probabilities[result.test], labels[result.test]
        size = (probabilities >= cutoff).sum(1).mean()
        covered = (of_label(probabilities, labels) >= cutoff).mean()
        yield (
            f"Conformal sets for {1 - result.risk:.0%} coverage hold {size:.2f} options on "
            f"average, and the label {covered:.1%} of the time."
        )
    if result.guarantee.threshold is not None and np.array_equal(result.choose, result.test):
        yield "These are the rows that chose the threshold; the promise is for new rows like them."
