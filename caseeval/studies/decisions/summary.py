"""The decision study's tables and figures."""

from typing import Any

import numpy as np
import pandas as pd

from caseeval.analysis.calibration.predictions import scored
from caseeval.analysis.overview import run_sections
from caseeval.report import plots
from caseeval.report.figures import Plot
from caseeval.report.page import Sections
from caseeval.report.tables import PERCENT, Table
from caseeval.runs.counting import counted
from caseeval.runs.option_shares import share_note
from caseeval.runs.run import Run
from caseeval.stats.calibration import brier, nll
from caseeval.studies.decisions.corrections import corrections

METHOD_FORMATS = {
    "p50 ms": "{:.0f}",
    "p95 ms": "{:.0f}",
    "slowest ms": "{:.0f}",
    "generated tokens": "{:.1f}",
    "outside options": PERCENT,
}


def methods_table(run: Run) -> Table:
    """The pilot's table: each method's accuracy, latency and quality of probabilities.

    Example:
        methods_table(benchmark("local")).save("methods")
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

    Example:
        latency_plot(benchmark("local")).save("latency")
    """
    trials = _scored(run)
    rows = []
    for (arm, model), part in trials.groupby(["arm", "model"], sort=False):
        ms = part["latency"] * 1000
        rows.append([arm, model, ms.median(), ms.quantile(0.05), ms.quantile(0.95), len(ms)])
    return plots.dots(
        pd.DataFrame(rows, columns=plots.DOT_COLUMNS),
        "ms a question (median, 5th to 95th percentile)",
        lines={"": 0},
        scale="plain",
        title=", ".join(trials["model"].unique()),
        caveat=run.caveat,
        width=width,
    )


def accuracy_plot(run: Run, width: str = "two") -> Plot:
    """Test accuracy under each correction, beside chance. `width` is "one" or "two" columns.

    Example:
        accuracy_plot(score("local")).save("accuracy")
    """
    names = {"correction": "group", "scores": "series", "accuracy": "value"}
    return plots.dots(
        corrections(run).frame.rename(columns=names)[plots.DOT_COLUMNS],
        "test accuracy (95% interval)",
        lines={"chance": 1 / len(_options(run))},
        title=scored(run).origin.model,
        caveat=run.caveat,
        width=width,
    )


def sections(run: Run) -> Sections:
    """The tables and figures of a `benchmark` or `score` run, by heading."""
    if _is_timed(run):
        return {"Methods compared": [methods_table(run), latency_plot(run)], **run_sections(run)}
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
