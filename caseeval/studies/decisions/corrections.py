"""What each correction for label and option-order bias gains."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from caseeval.analysis.calibration.predictions import TOP_LABEL, Scored, in_calibration, scored
from caseeval.analysis.difference import Difference, adjusted_p
from caseeval.analysis.pairing import Condition, Contrast, pair_up
from caseeval.errors import InputError
from caseeval.report.tables import PERCENT, Format, Table, p_value, points
from caseeval.runs.counting import counted
from caseeval.runs.option_shares import share_note
from caseeval.runs.run import Run
from caseeval.runs.tidy import clusters
from caseeval.stats.calibration import Labels, Scaling, brier, centring, fit_scaling, nll
from caseeval.stats.intervals import Floats, mean_interval

FORMATS: dict[str, Format] = {
    "accuracy": PERCENT,
    "low": PERCENT,
    "high": PERCENT,
    "gain": points,
    "Holm p": p_value,
}


@dataclass(frozen=True)
class _Corrected:
    correction: str
    test_split: Condition  # one arm's trials, each scored by its top label once corrected
    nll: float
    brier: float


def corrections(run: Run, model: str | None = None) -> Table:
    """Estimate each correction on the calibration split, and test it against the raw scores.

    As in `compare`, the items' clusters are respected, and a p-value holds whatever the trials
    that are left out would have answered.

    Args:
        run: From `score`.
        model: Which of the run's models; by default its first.

    Example:
        corrections(score("local", rotate=True)).save("corrections")
    """
    model = model or scored(run).origin.model
    arms = [scored(run, arm, model) for arm in run.record["design"]["arms"]]
    raw, *others = [result for arm in arms for result in _corrected(arm)]
    contrasts = [Contrast(raw.test_split, other.test_split) for other in others]
    gains = [Difference(pair_up(own, TOP_LABEL, cluster_by=None), TOP_LABEL) for own in contrasts]
    frame = pd.DataFrame([_row(result) for result in (raw, *others)])
    frame["gain"] = [None, *(gain.test.difference if gain.test else math.nan for gain in gains)]
    frame["Holm p"] = [None, *adjusted_p(gains)]
    return Table(frame, " ".join([*_notes(arms, gains[0]), run.caveat]).strip(), FORMATS)


def _corrected(arm: Scored) -> Iterator[_Corrected]:
    data = arm.predictions
    held = in_calibration(arm.answered).to_numpy()
    if data.probabilities is None or data.labels is None or held.all() or not held.any():
        raise InputError(
            f"{arm.origin.run.label} lacks a calibration or a test split. "
            "Make it with decisions.score()."
        )
    gold = data.labels[~held]
    unanswered = pd.concat([arm.unusable, arm.left_out])
    trials = pd.concat([arm.answered[~held], unanswered[~in_calibration(unanswered)]])
    for name, scaling in _scalings(data.probabilities[held], data.labels[held]).items():
        scaled = scaling(data.probabilities[~held])
        right = pd.Series(scaled.argmax(1) == gold, arm.answered.index[~held], float)
        test_split = Condition(*arm.origin, trials.assign(**{TOP_LABEL.name: right}))
        yield _Corrected(name, test_split, nll(scaled, gold).mean(), brier(scaled, gold).mean())


def _scalings(probabilities: Floats, labels: Labels) -> dict[str, Scaling]:
    return {
        "none": Scaling(),
        "temperature": fit_scaling(probabilities, labels),
        "centred, no labels": centring(probabilities),
        "temperature and bias": fit_scaling(probabilities, labels, bias=True),
    }


def _row(result: _Corrected) -> dict[str, Any]:
    run, trials = result.test_split.run, result.test_split.trials
    values = counted(trials, TOP_LABEL).assign(cluster=trials["item"].map(clusters(run.items)))
    values = values.dropna(subset=["score"])
    accuracy, low, high = mean_interval(values["score"], values["cluster"].tolist())
    return {
        "scores": result.test_split.arm,
        "correction": result.correction,
        "n": len(values),
        "invalid": int(values["unusable"].sum()),
        "accuracy": accuracy,
        "low": low,
        "high": high,
        "NLL": result.nll,
        "Brier sum": result.brier,
    }


def _notes(arms: list[Scored], gain: Difference) -> Iterator[str]:
    yield f"{arms[0].origin.model}. Chance is {1 / len(arms[0].predictions.options):.1%}."
    tests = "exact McNemar tests"
    if gain.test and gain.test.clusters < gain.test.n:
        tests = f"sign-flip tests over {gain.test.clusters} clusters"
    yield f"Gain is in points over the first row, by {tests}."
    yield "Invalid replies count as wrong, and have no NLL or Brier sum."
    if shares := {key: share for arm in arms for key, share in arm.origin.option_shares.items()}:
        yield share_note(shares)
    left_out = pd.concat([arm.left_out for arm in arms])
    if len(left_out):
        yield (
            f"{len(left_out)} trials failed or are unfinished, and are left out. Each p holds "
            f"whatever the {(~in_calibration(left_out)).sum()} in the test split would have been."
        )
