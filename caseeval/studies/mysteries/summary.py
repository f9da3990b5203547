"""The mystery study's tables and figures."""

from pathlib import Path
from typing import Any

import pandas as pd

from caseeval import workspace
from caseeval.analysis.comparison import compare
from caseeval.analysis.comparison.result import Comparison
from caseeval.analysis.leaderboard import leaderboard
from caseeval.analysis.rates import rates
from caseeval.analysis.result import model_title
from caseeval.errors import InputError
from caseeval.report.figures import Plot
from caseeval.report.html import Sections
from caseeval.report.intervals import DOT_COLUMNS, dots
from caseeval.report.tables import PERCENT, Table
from caseeval.runs.methods import share_note, share_warning
from caseeval.runs.record import MEANS_NOT_COVERED
from caseeval.runs.run import Run
from caseeval.scores import counted
from caseeval.studies.mysteries.data import chance

CONDITION = ["model", "arm"]
COSTS = {"tokens": "{:.0f}", "USD": "{:.4f}"}  # each heading, and its format
METHOD = "Wilson 95% intervals; invalid answers count as wrong; tokens and USD are per story."
FORMATS = dict.fromkeys(("accuracy", "low", "high"), PERCENT) | COSTS


def accuracy_table(run: Run) -> Table:
    """Accuracy, invalid answers and cost for each model and mode of a `run`.

    >>> accuracy_table(run).save("accuracy")
    """
    headings = {"value": "accuracy", "unusable": "invalid", "left_out": "left out"}
    table = rates(run, CONDITION).rename(columns=headings)
    if not table["left out"].any():
        del table["left out"]
    if not run.is_imported:
        table = table.join(_cost_per_story(run), on=CONDITION)
    notes = [
        f"Data: {_dataset(run)}. Chance is {_chance(run):.1%}. {METHOD}",
        share_note(run.option_shares),
        f"{len(run.unfinished)} trials are unfinished.",
        _caveat(run),
    ]
    return Table(table, " ".join(filter(None, notes)), FORMATS)


def _cost_per_story(run: Run) -> pd.DataFrame:
    """Over the trials that the accuracy is over. One unknown cost leaves the mean unknown."""
    scored = run.tidy[counted(run.tidy, run.metric())["score"].notna()]
    groups = scored.groupby(CONDITION, sort=False)[["tokens", "cost"]]
    return groups.agg(lambda costs: costs.mean(skipna=False)).rename(columns={"cost": "USD"})


def accuracy_plot(run: Run, width: str = "two") -> Plot:
    """Accuracy for each model and mode of a `run`, `width` "one" or "two" columns wide.

    >>> accuracy_plot(run).save("accuracy")
    """
    models = run.tidy["model"].unique()
    roles, title = {"model": "group", "arm": "series"}, _dataset(run)
    if len(models) == 1:
        roles, title = {"arm": "group", "model": "series"}, f"{model_title(models)} on {title}"
    data = rates(run, CONDITION).query("n > 0").rename(columns=roles)[DOT_COLUMNS]
    lines = {"chance": _chance(run)}
    return dots(
        data, "accuracy (95% interval)", lines, title=title, caveat=_caveat(run), width=width
    )


def cost_plot(run: Run, against: str = "tokens", width: str = "two") -> Plot:
    """A `run`'s accuracy `against` "tokens" or "USD" per story.

    >>> cost_plot(run, "USD", width="one")
    """
    return leaderboard(run).cost_plot(
        against, width, label=f"{against} per story", chance=_chance(run), per_model=True
    )


def position_table(run: Run) -> Table:
    """When a `run` rotates the choices, does the answer stay with the suspect or with the place?

    >>> position_table(run_modes("mock", ["baseline", "rotated"], "built-in", limit=20))
    """
    counts = counted(run.tidy, run.metric())
    trials = run.tidy.assign(chose=counts["score"].notna() & ~counts["unusable"])
    before, after = (trials[trials["arm"] == mode] for mode in ("baseline", "rotated"))
    pairs = before.merge(after, on=["model", "item", "repeat"], suffixes=("_before", "_after"))
    usable = pairs[pairs["chose_before"] & pairs["chose_after"]]

    def unchanged(field: str) -> list[bool]:
        outputs = zip(usable["output_before"], usable["output_after"], strict=True)
        return [first[field] == second[field] for first, second in outputs]

    same = {"same choice": unchanged("choice"), "same position": unchanged("position")}
    groups = pd.DataFrame({"model": usable["model"], **same}).groupby("model", sort=False)
    frame = groups.mean().assign(n=groups.size()).reset_index()

    caption = "Baseline against rotated choices."
    caption += f" Guessing would give about {_chance(run):.0%} for each."
    if len(usable) < len(pairs):
        caption += f" {len(pairs) - len(usable)} pairs that lack a choice are left out."
    notes = [caption, share_warning(run.option_shares), run.caveat]
    return Table(frame, " ".join(filter(None, notes)), dict.fromkeys(same, PERCENT))


def reanalyse(folder: str | Path) -> Comparison:
    """Each of the original benchmark's runs in a `folder`, against the same model's baseline.

    >>> print(reanalyse("results").sentence)
    """
    files = sorted(workspace.located(folder).glob("mystery-*.json"))
    if not files:
        raise InputError(
            f"{folder} holds no mystery-*.json files. "
            "Give the folder of the original benchmark's results."
        )
    return compare(*files, baseline="baseline")


def sections(run: Run) -> Sections:
    """The parts of the report on a `run`, by heading.

    >>> sections(run)["Accuracy"]
    """
    table, positions = accuracy_table(run), position_table(run)
    spent = [cost for cost in COSTS if cost in table.frame and table.frame[cost].sum()]
    parts: dict[str, list[Any]] = {
        "Accuracy": [table, accuracy_plot(run), *(cost_plot(run, cost) for cost in spent)]
    }
    if not positions.frame.empty:
        parts["Choice order"] = [positions]
    return parts


def _dataset(run: Run) -> str:
    return run.about.get("dataset", run.label)


def _chance(run: Run) -> float:
    return chance(run.items.values())


def _caveat(run: Run) -> str:
    left_out = rates(run, CONDITION)["left_out"].sum()
    omitted = f"{left_out} trials are left out." if left_out else ""
    return " ".join(filter(None, [omitted, run.stopped and MEANS_NOT_COVERED, run.caveat]))
