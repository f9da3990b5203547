"""The decision study's tables and figures."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from caseeval.analysis.calibration.inputs import TOP_LABEL, Scored, in_calibration, scored
from caseeval.analysis.difference import Difference, adjusted
from caseeval.analysis.estimators import Mean
from caseeval.analysis.pairing import Condition, Contrast, Trials
from caseeval.analysis.prepare import clusters_of
from caseeval.analysis.result import model_title
from caseeval.errors import InputError
from caseeval.report.figures import Plot
from caseeval.report.html import Sections
from caseeval.report.intervals import DOT_COLUMNS, dots
from caseeval.report.tables import PERCENT, Format, Table, p_value, points
from caseeval.runs.methods import share_note
from caseeval.runs.run import Run
from caseeval.scores import counted
from caseeval.stats.calibration import Labels, Scaling, brier, centring, fit_scaling, nll
from caseeval.stats.intervals import Floats, mean_interval

METHOD_FORMATS = {
    "p50 ms": "{:.0f}",
    "p95 ms": "{:.0f}",
    "slowest ms": "{:.0f}",
    "generated tokens": "{:.1f}",
    "outside options": PERCENT,
}
FORMATS: dict[str, Format] = {
    **dict.fromkeys(("accuracy", "low", "high"), PERCENT),
    "gain": points,
    "Holm p": p_value,
}


def methods_table(run: Run) -> Table:
    """The pilot's table: each method's accuracy, latency and quality of probabilities.

    >>> methods_table(benchmark("local")).save("methods")
    """
    rows = [
        {"model": model, "method": arm, **_measure(run, trials)}
        for (model, arm), trials in _scored(run).groupby(["model", "arm"], sort=False)
    ]
    timing = "Latencies are batched."
    if _is_timed(run):
        timing = f"Timed on {run.record['created'][:10]}, one question at a time with no cache."
    notes = [
        timing,
        f"Chance is {1 / len(_options(run)):.0%}.",
        "NLL and Brier sum are withheld for a method with invalid outputs.",
        share_note(run.option_shares),
        _left_out(run),
        run.caveat,
    ]
    return Table(pd.DataFrame(rows), " ".join(filter(None, notes)), METHOD_FORMATS)


def latency_plot(run: Run, width: str = "two") -> Plot:
    """Each method's time for a question. `width` is "one" or "two" columns.

    >>> latency_plot(benchmark("local")).save("latency")
    """
    trials = _scored(run)
    rows = []
    for (arm, model), part in trials.groupby(["arm", "model"], sort=False):
        ms = part["latency"] * 1000
        rows.append([arm, model, ms.median(), ms.quantile(0.05), ms.quantile(0.95), len(ms)])
    return dots(
        pd.DataFrame(rows, columns=DOT_COLUMNS),
        "ms a question (median, 5th to 95th percentile)",
        lines={"": 0},
        scale="plain",
        title=model_title(trials["model"]) if trials["model"].nunique() == 1 else "",
        caveat=run.caveat,
        width=width,
    )


def accuracy_plot(run: Run, width: str = "two") -> Plot:
    """Test accuracy under each correction, beside chance. `width` is "one" or "two" columns.

    >>> accuracy_plot(score("local")).save("accuracy")
    """
    names = {"correction": "group", "scores": "series", "accuracy": "value"}
    return dots(
        corrections(run).frame.rename(columns=names)[DOT_COLUMNS],
        "test accuracy (95% interval)",
        lines={"chance": 1 / len(_options(run))},
        title=model_title([scored(run).origin.model]),
        caveat=run.caveat,
        width=width,
    )


def sections(run: Run) -> Sections:
    """The tables and figures of a `benchmark` or `score` run, by heading."""
    if _is_timed(run):
        return {"Methods compared": [methods_table(run), latency_plot(run)]}
    return {"Corrections": [corrections(run), accuracy_plot(run)]}


def _measure(run: Run, trials: pd.DataFrame) -> dict[str, Any]:
    ms = trials["latency"] * 1000
    invalid = int(trials["unusable"].sum())
    outputs = [output for output in trials["output"] if isinstance(output, dict)]
    outside = [output["outside"] for output in outputs if "outside" in output]
    return {
        "correct": f"{trials['score'].sum():.0f}/{len(trials)}",
        "p50 ms": ms.median(),
        "p95 ms": ms.quantile(0.95),
        "slowest ms": ms.max(),
        "generated tokens": trials["output_tokens"].mean(),
        "invalid": invalid,
        **({"NLL": "withheld", "Brier sum": "withheld"} if invalid else _losses(run, trials)),
        "outside options": np.mean(outside) if outside else None,
    }


def _losses(run: Run, trials: pd.DataFrame) -> dict[str, Any]:
    if "probabilities" not in trials["output"].iloc[0]:
        return {"NLL": None, "Brier sum": None}
    options = _options(run)
    given = [output["probabilities"] for output in trials["output"]]
    probabilities = np.array([[own[option] for option in options] for own in given])
    labels = np.array([options.index(run.items[item]["label"]) for item in trials["item"]])
    return _mean_losses(probabilities, labels)


def _mean_losses(probabilities: Floats, labels: Labels) -> dict[str, Any]:
    return {
        "NLL": nll(probabilities, labels).mean(),
        "Brier sum": brier(probabilities, labels).mean(),
    }


def _counted(run: Run) -> pd.DataFrame:
    """The tidy table's keys and measures, beside what each trial counts as."""
    own = ["item", "arm", "model", "output", "latency", "output_tokens"]
    return run.tidy[own].join(counted(run.tidy, run.metric("correct")))


def _scored(run: Run) -> pd.DataFrame:
    return _counted(run).dropna(subset=["score"])


def _left_out(run: Run) -> str:
    trials = _counted(run)
    lost = trials[trials["score"].isna()].groupby(["model", "arm"], sort=False).size()
    if lost.empty:
        return "0 trials are unfinished."
    each = "; ".join(f"{model}, {arm}: {count}" for (model, arm), count in lost.items())
    return f"{lost.sum()} trials failed or are unfinished, and are left out ({each})."


def _options(run: Run) -> list[str]:
    return list(run.about["task"]["options"])


def _is_timed(run: Run) -> bool:
    return bool(run.record["design"]["settings"]["timing"])


def corrections(run: Run, model: str | None = None) -> Table:
    """Estimate each correction on the calibration split, and test it against the raw scores.

    As in `compare`, the items' clusters are respected, and a p-value holds whatever the trials
    that are left out would have answered.

    Args:
        run: From `score`.
        model: Which of the run's models; by default its first.

    >>> corrections(score("local", rotate=True)).save("corrections")
    """
    model = model or scored(run).origin.model
    arms = [scored(run, arm, model) for arm in run.record["design"]["arms"]]
    rows = {split: row for arm in arms for split, row in _corrected(arm)}
    splits = {split: split.trials for split in rows}
    trials = Trials.of(splits, TOP_LABEL, clusters=clusters_of(run), copies=clusters_of(run))
    raw, *others = splits
    gains = [Difference(trials.pairs(Contrast(raw, other)), Mean()) for other in others]
    rulings = adjusted([gain.ruling() for gain in gains])
    frame = pd.DataFrame(list(rows.values()))
    frame["gain"] = [None, *(gain.test.difference if gain.test else math.nan for gain in gains)]
    frame["Holm p"] = [None, *(ruling.differs.p for ruling in rulings)]
    return Table(frame, " ".join([*_notes(arms, gains[0]), run.caveat]).strip(), FORMATS)


def _corrected(arm: Scored) -> Iterator[tuple[Condition, dict[str, Any]]]:
    """For each correction: the test split, scored by its top labels once corrected, and its row."""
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
        row = {"scores": test_split.arm, "correction": name, **_accuracy(test_split)}
        yield test_split, row | _mean_losses(scaled, gold)


def _scalings(probabilities: Floats, labels: Labels) -> dict[str, Scaling]:
    return {
        "none": Scaling(),
        "temperature": fit_scaling(probabilities, labels),
        "centred, no labels": centring(probabilities),
        "temperature and bias": fit_scaling(probabilities, labels, bias=True),
    }


def _accuracy(test_split: Condition) -> dict[str, Any]:
    run, trials = test_split.run, test_split.trials
    values = counted(trials, TOP_LABEL).assign(cluster=trials["item"].map(clusters_of(run)))
    values = values.dropna(subset=["score"])
    accuracy, low, high = mean_interval(values["score"], values["cluster"].tolist())
    invalid = int(values["unusable"].sum())
    return {"n": len(values), "invalid": invalid, "accuracy": accuracy, "low": low, "high": high}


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
