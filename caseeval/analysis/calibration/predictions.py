"""The option probabilities in a run, as a table to calibrate."""

from string import ascii_uppercase

import numpy as np

from caseeval.errors import InputError, not_one_of
from caseeval.readers.probabilities import Predictions
from caseeval.runs.run import Run
from caseeval.runs.trial import UNUSABLE, Trial


def scored_trials(run: Run, arm: str | None, model: str | None) -> list[Trial]:
    """One arm's and one model's trials with probabilities, with the calibration split first."""
    trials = [
        t
        for t in run.trials
        if t.status == "ok"
        and isinstance(t.output, dict)
        and t.output.get("probabilities")
        and not t.repeat
    ]
    if not trials:
        raise InputError(f"{run.label} has no option probabilities. Score with a local: model.")
    for key, wanted in {"model": model, "arm": arm}.items():
        known = list(dict.fromkeys(getattr(trial, key) for trial in trials))
        if wanted and wanted not in known:
            raise InputError(not_one_of(key, wanted, known))
        chosen = wanted or ("direct scores" if "direct scores" in known else known[0])
        trials = [trial for trial in trials if getattr(trial, key) == chosen]
    return sorted(trials, key=lambda trial: run.items[trial.item].get("split") != "calibration")


def unusable_items(run: Run, arm: str, model: str) -> list[str]:
    """The items outside the calibration split whose reply was invalid or truncated."""
    own = [
        t
        for t in run.trials
        if (t.arm, t.model, t.repeat) == (arm, model, 0) and t.status in UNUSABLE
    ]
    return [trial.item for trial in own if run.items[trial.item].get("split") != "calibration"]


def run_predictions(run: Run, trials: list[Trial]) -> Predictions:
    items, outputs = (
        [run.items[t.item] for t in trials],
        [t.output["probabilities"] for t in trials],
    )
    gold = [item.text("label", "answer") for item in items]
    texts = [
        trial.item if run.canary else str(item.get("text") or trial.item)
        for trial, item in zip(trials, items, strict=True)
    ]
    options = list(outputs[0])
    if (
        any(list(output) != options for output in outputs) or run.canary
    ):  # each item has its own choices: use places
        options = [
            ascii_uppercase[at] if at < 26 else str(at + 1) for at in range(max(map(len, outputs)))
        ]
        gold = [
            options[list(output).index(label)] for output, label in zip(outputs, gold, strict=True)
        ]
    table = np.array(
        [[*output.values(), *[0.0] * (len(options) - len(output))] for output in outputs]
    )
    return Predictions.of(options, table, gold, texts)
