"""The decision study's tables and figures."""

from typing import Any

import numpy as np
import pandas as pd

from caseeval.analysis.calibration.calibrate import Calibration
from caseeval.report import plots
from caseeval.report.figures import Plot
from caseeval.report.page import Case, Sections, Slider, run_sections
from caseeval.report.tables import PERCENT, Table
from caseeval.runs.run import Run
from caseeval.runs.trial import UNFINISHED
from caseeval.stats.calibration import brier, nll
from caseeval.studies.decisions.corrections import corrections


def methods_table(run: Run) -> Table:
    """The pilot's table."""
    options, rows = list(run.about["task"]["options"]), []
    for (model, arm), part in _finished(run).groupby(["model", "arm"], sort=False):
        invalid, ms = int((part["status"] != "ok").sum()), part["latency"] * 1000
        row: dict[str, Any] = {
            "model": model,
            "method": arm,
            "correct": f"{part['correct'].sum()}/{len(part)}",
        }
        row |= {"p50 ms": ms.median(), "p95 ms": ms.quantile(0.95), "slowest ms": ms.max()}
        row |= {
            "generated tokens": part["output_tokens"].mean(),
            "invalid": invalid,
            "NLL": None,
            "Brier sum": None,
        }
        if invalid:
            row |= {"NLL": "withheld", "Brier sum": "withheld"}
        elif "probabilities" in part["output"].iloc[0]:
            table = np.array(
                [[output["probabilities"][label] for label in options] for output in part["output"]]
            )
            labels = np.array([options.index(run.items[item]["label"]) for item in part["item"]])
            row |= {"NLL": nll(table, labels).mean(), "Brier sum": brier(table, labels).mean()}
        outside = [
            output["outside"]
            for output in part["output"]
            if isinstance(output, dict) and "outside" in output
        ]
        rows.append(row | {"outside options": np.mean(outside) if outside else None})
    timing = "Latencies are batched."
    if run.record["design"]["settings"]["timing"]:
        timing = f"Timed on {run.record['created'][:10]}, one question at a time with no cache."
    caption = (
        f"{timing} Chance is {1 / len(options):.0%}. NLL and Brier sum are withheld for a method with invalid outputs. "
        f"{len(run.unfinished)} trials are unfinished. {run.caveat}"
    )
    formats = dict.fromkeys(("p50 ms", "p95 ms", "slowest ms"), "{:.0f}")
    formats |= {"generated tokens": "{:.1f}", "outside options": PERCENT}
    return Table(pd.DataFrame(rows), caption.strip(), formats)


def latency_plot(run: Run, width: str = "two") -> Plot:
    frame = _finished(run).rename(columns={"arm": "group", "model": "series"})
    ms = frame.assign(ms=frame["latency"] * 1000).groupby(["group", "series"], sort=False)["ms"]
    data = ms.agg(
        value="median",
        low=lambda own: own.quantile(0.05),
        high=lambda own: own.quantile(0.95),
        n="size",
    )
    label, title = (
        "ms a question (median, 5th to 95th percentile)",
        ", ".join(frame["series"].unique()),
    )
    return plots.dots(
        data.reset_index(),
        label,
        {"": 0},
        scale="plain",
        title=title,
        caveat=run.caveat,
        width=width,
    )


def accuracy_plot(run: Run, width: str = "two") -> Plot:
    """Test accuracy under each correction, beside the chance line."""
    names = {"correction": "group", "scores": "series", "accuracy": "value"}
    data = corrections(run).frame.rename(columns=names)[
        ["group", "series", "value", "low", "high", "n"]
    ]
    chance = {"chance": 1 / len(run.about["task"]["options"])}
    return plots.dots(
        data,
        "test accuracy (95% interval)",
        chance,
        title=run.trials[0].model,
        caveat=run.caveat,
        width=width,
    )


def sections(run: Run) -> Sections:
    if run.record["design"]["settings"]["timing"]:
        return {"Methods compared": [methods_table(run), latency_plot(run)], **run_sections(run)}
    return {"Corrections": [corrections(run), accuracy_plot(run)]}


def calibration_sections(result: Calibration) -> Sections:
    own = result.operating
    cases = [
        Case(float(own.confidence[at]), own.texts[at], own.predicted[at], own.gold[at])
        for at in result.test
    ]
    return {
        "Calibration": [result.table, result.plot()],
        "Abstention": [result.abstention_table, result.risk_plot()],
        "Explore a threshold": [Slider(cases, result.guarantee.threshold or result.threshold)],
    }


def _finished(run: Run) -> pd.DataFrame:
    return run.frame[~run.frame["status"].isin(UNFINISHED)]
