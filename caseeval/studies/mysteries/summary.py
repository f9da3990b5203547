"""The mystery study's tables and figures."""

from pathlib import Path

import pandas as pd

from caseeval.analysis.comparison import Comparison, compare
from caseeval.analysis.overview import run_sections
from caseeval.errors import InputError
from caseeval.report import plots
from caseeval.report.figures import Plot
from caseeval.report.page import Sections
from caseeval.report.tables import PERCENT, Table
from caseeval.runs.run import Run


def chance(run: Run) -> float:
    return sum(1 / len(story["choices"]) for story in run.items.values()) / len(run.items)


def accuracy_table(run: Run) -> Table:
    frame = run.frame.assign(unusable=run.frame["status"].isin(["invalid", "truncated"]))
    use = (
        frame.dropna(subset=["correct"])
        .groupby(["model", "arm"], sort=False)
        .agg(
            invalid=("unusable", "sum"),
            tokens=("tokens", "mean"),
            USD=("cost", lambda cost: cost.mean(skipna=False)),
        )
    )
    rates = plots.rates(frame, "correct", "model", "arm").rename(
        columns={"group": "model", "series": "arm", "value": "accuracy"}
    )
    caption = (
        f"Data: {run.about.get('dataset', run.label)}. Chance is {chance(run):.1%}. Wilson 95% intervals; invalid "
        f"answers count as wrong; tokens and USD are per story. {len(run.unfinished)} trials are unfinished. "
        f"{run.caveat}"
    )
    formats = dict.fromkeys(("accuracy", "low", "high"), PERCENT) | {
        "tokens": "{:.0f}",
        "USD": "{:.4f}",
    }
    table = rates.join(use, on=["model", "arm"])
    return Table(
        table if "design" in run.record else table.drop(columns=["tokens", "USD"]),
        caption.strip(),
        formats,
    )


def accuracy_plot(run: Run, width: str = "two") -> Plot:
    one = run.frame["model"].nunique() == 1
    data = plots.rates(run.frame, "correct", *(("arm", "model") if one else ("model", "arm")))
    title = f"{run.trials[0].model + ' on ' if one else ''}{run.about.get('dataset', run.label)}"
    return plots.dots(
        data,
        "accuracy (95% interval)",
        {"chance": chance(run)},
        title=title,
        caveat=run.caveat,
        width=width,
    )


def cost_plot(run: Run, against: str = "tokens", width: str = "two") -> Plot:
    """Accuracy against `tokens` or `USD` per story."""
    names = {"model": "group", "arm": "series", "accuracy": "value", against: "x"}
    data = accuracy_table(run).frame.rename(columns=names)[
        ["group", "series", "value", "low", "high", "x", "n"]
    ]
    return plots.tradeoff(
        data.dropna(subset=["x"]), f"{against} per story", chance(run), run.caveat, width
    )


def position_table(run: Run) -> Table:
    """When the choices are rotated, does the answer stay with the suspect or with the place in the list?"""
    answered = {
        (t.model, t.item, t.repeat, t.arm): t.output for t in run.trials if t.status == "ok"
    }
    rows = [
        [key[0], before["choice"] == after["choice"], before["position"] == after["position"]]
        for key, after in answered.items()
        if key[3] == "rotated" and (before := answered.get((*key[:3], "baseline")))
    ]
    groups = pd.DataFrame(rows, columns=["model", "same choice", "same position"]).groupby(
        "model", sort=False
    )
    caption = f"Baseline against rotated choices. Guessing would give about {chance(run):.0%} for each. {run.caveat}"
    frame = groups.mean().assign(n=groups.size()).reset_index()
    return Table(frame, caption.strip(), dict.fromkeys(("same choice", "same position"), PERCENT))


def reanalyse(folder: str | Path) -> Comparison:
    """Every recorded run of the original benchmark in a folder, against the same model's baseline."""
    files = sorted(Path(folder).glob("mystery-*.json"))
    if not files:
        raise InputError(
            f"{folder} holds no mystery-*.json files. Give the folder of the original benchmark's results."
        )
    return compare(*files, baseline="baseline")


def sections(run: Run) -> Sections:
    table = accuracy_table(run)
    parts = {"Accuracy": [table, accuracy_plot(run)]}
    parts["Accuracy"] += [
        cost_plot(run, cost)
        for cost in ("tokens", "USD")
        if cost in table.frame and table.frame[cost].sum()
    ]
    if len((positions := position_table(run)).frame):
        parts["Choice order"] = [positions]
    return {**parts, **run_sections(run)}
