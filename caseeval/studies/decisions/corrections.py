"""What each correction for label and option-order bias gains."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from caseeval.analysis.calibration.predictions import Scored, in_calibration, scored
from caseeval.errors import InputError
from caseeval.report.tables import PERCENT, Format, Table, p_value, points
from caseeval.runs.run import Run
from caseeval.stats.calibration import Labels, Scaling, brier, centring, fit_scaling, nll
from caseeval.stats.intervals import Floats, mean_interval
from caseeval.stats.paired import holm, paired

FORMATS: dict[str, Format] = {
    "accuracy": PERCENT,
    "low": PERCENT,
    "high": PERCENT,
    "gain": points,
    "Holm p": p_value,
}


@dataclass(frozen=True)
class _Corrected:
    """One arm's test split, under one correction."""

    arm: str
    correction: str
    correct: "pd.Series[float]"  # by item
    invalid: int
    nll: float
    brier: float


def corrections(run: Run, model: str | None = None) -> Table:
    """Estimate each correction on the calibration split, and test it against the raw scores.

    Args:
        run: From `score`.
        model: Which of the run's models; by default its first.

    Example:
        corrections(score("local", rotate=True)).save("corrections")
    """
    arms = [scored(run, arm, model) for arm in run.record["design"]["arms"]]
    raw, *others = [result for arm in arms for result in _corrected(arm)]
    tests = [paired(*raw.correct.align(other.correct, join="inner")) for other in others]
    frame = pd.DataFrame([_row(result) for result in (raw, *others)])
    frame["gain"] = [None, *(test.difference for test in tests)]
    frame["Holm p"] = [None, *holm([test.p_value for test in tests])]
    notes = [
        f"{arms[0].origin.model}. Chance is {1 / len(arms[0].predictions.options):.1%}.",
        "Gain is in points over the first row, by exact McNemar tests.",
        "Invalid replies count as wrong, and have no NLL or Brier sum.",
        run.caveat,
    ]
    return Table(frame, " ".join(notes).strip(), FORMATS)


def _corrected(arm: Scored) -> Iterator[_Corrected]:
    data = arm.predictions
    held = in_calibration(arm.answered).to_numpy()
    if data.probabilities is None or data.labels is None or held.all() or not held.any():
        raise InputError(
            f"{arm.origin.run.label} lacks a calibration or a test split. "
            "Make it with decisions.score()."
        )
    gold = data.labels[~held]
    wrong = pd.Series(0.0, arm.unusable.loc[~in_calibration(arm.unusable), "item"])
    for name, scaling in _scalings(data.probabilities[held], data.labels[held]).items():
        scaled = scaling(data.probabilities[~held])
        answered = pd.Series(scaled.argmax(1) == gold, arm.answered.loc[~held, "item"], float)
        yield _Corrected(
            arm=arm.origin.arm,
            correction=name,
            correct=pd.concat([answered, wrong]),
            invalid=len(wrong),
            nll=nll(scaled, gold).mean(),
            brier=brier(scaled, gold).mean(),
        )


def _scalings(probabilities: Floats, labels: Labels) -> dict[str, Scaling]:
    return {
        "none": Scaling(),
        "temperature": fit_scaling(probabilities, labels),
        "centred, no labels": centring(probabilities),
        "temperature and bias": fit_scaling(probabilities, labels, bias=True),
    }


def _row(result: _Corrected) -> dict[str, Any]:
    accuracy, low, high = mean_interval(result.correct)
    return {
        "scores": result.arm,
        "correction": result.correction,
        "n": len(result.correct),
        "invalid": result.invalid,
        "accuracy": accuracy,
        "low": low,
        "high": high,
        "NLL": result.nll,
        "Brier sum": result.brier,
    }
