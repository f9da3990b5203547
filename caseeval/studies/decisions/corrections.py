"""What each correction for label and option-order bias gains."""

import numpy as np
import pandas as pd

from caseeval.analysis.calibration.predictions import run_predictions, scored_trials, unusable_items
from caseeval.errors import InputError
from caseeval.report.tables import PERCENT, Format, Table, p_value, points
from caseeval.runs.run import Run
from caseeval.stats import calibration
from caseeval.stats.intervals import mean_interval
from caseeval.stats.paired import holm, paired


def corrections(run: Run, model: str | None = None) -> Table:
    """Each correction is estimated on the calibration split, and tested against the raw scores on the test split."""
    rows, outcomes = [], []
    for arm in run.record["design"]["arms"]:
        trials = scored_trials(run, arm, model)
        data = run_predictions(run, trials)
        test = np.array([run.items[trial.item].get("split") == "test" for trial in trials])
        if data.probabilities is None or data.labels is None or test.all() or not test.any():
            raise InputError(
                f"{run.label} lacks a calibration or a test split. Make it with decisions.score()."
            )
        fit, gold = (data.probabilities[~test], data.labels[~test]), data.labels[test]
        scalings = {
            "none": calibration.Scaling(),
            "temperature": calibration.fit_scaling(*fit),
            "centred, no labels": calibration.centring(fit[0]),
            "temperature and bias": calibration.fit_scaling(*fit, bias=True),
        }
        names = [trial.item for trial, own in zip(trials, test, strict=True) if own]
        unusable = unusable_items(run, arm, trials[0].model)
        for name, scaling in scalings.items():
            scaled = scaling(data.probabilities[test])
            correct = pd.Series(
                np.pad(scaled.argmax(1) == gold, (0, len(unusable))), names + unusable
            )
            accuracy, low, high = mean_interval(correct)
            losses = {
                "NLL": calibration.nll(scaled, gold).mean(),
                "Brier sum": calibration.brier(scaled, gold).mean(),
            }
            row = {"scores": arm, "correction": name, "n": len(correct), "invalid": len(unusable)}
            rows.append(row | {"accuracy": accuracy, "low": low, "high": high} | losses)
            outcomes.append(correct)
    tests = [paired(*outcomes[0].align(own, join="inner")) for own in outcomes[1:]]
    frame = pd.DataFrame(rows).assign(gain=[None, *(test.difference for test in tests)])
    frame["Holm p"] = [None, *holm([test.p_value for test in tests])]
    caption = (
        f"{trials[0].model}. Chance is {1 / len(data.options):.1%}. Gain is in points over the first row, by exact "
        "McNemar tests. Invalid replies count as wrong, and have no NLL or Brier sum."
    )
    formats: dict[str, Format] = dict.fromkeys(("accuracy", "low", "high"), PERCENT)
    return Table(
        frame, f"{caption} {run.caveat}".strip(), formats | {"gain": points, "Holm p": p_value}
    )
