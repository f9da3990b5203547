"""A comparison in plain words. "Not significant" is never worded as "no effect"."""

import math
from dataclasses import dataclass

import pandas as pd

from caseeval.report.tables import p_value, points

ALPHA = 0.05


@dataclass(frozen=True)
class Scale:
    """How a metric is written. A rate changes by points."""

    metric: str
    is_rate: bool

    @property
    def name(self) -> str:
        return (
            f"the share {self.metric}"
            if self.metric in ("correct", "safe") and self.is_rate
            else self.metric
        )

    @property
    def unit(self) -> str:
        return " points" if self.is_rate else ""

    def change(self, value: float) -> str:
        return points(value) if self.is_rate else f"{value:+.3g}"

    def size(self, value: float) -> str:
        return self.change(value).lstrip("+")

    def span(self, low: float, high: float) -> str:
        return f"{self.change(low)} to {self.change(high)}"


def sentence(frame: pd.DataFrame, scale: Scale) -> str:
    """It quotes the comparison with the smallest adjusted p."""
    tested = frame[frame["n"] > 0]
    if tested.empty:
        return "No pair of trials finished, so nothing can be said."
    row = tested.sort_values(["p_adjusted", "p_value"], kind="stable").iloc[0]
    several, found = len(frame) > 1, int((tested["p_adjusted"] < ALPHA).sum())
    where = (
        f" on {row['model']}"
        if frame["model"].nunique() > 1 and row["model"] not in row["arm"]
        else ""
    )
    subject = f'"{row["arm"]}" against "{row["baseline"]}"{where}'
    p = p_value(row["p_adjusted"])
    p = f"{'Holm-adjusted ' * several}p {p if '<' in p else '= ' + p}"
    figures = (
        f"{scale.change(row['difference'])}{scale.unit} in {scale.name} "
        f"(95% interval {scale.span(row['ci_low'], row['ci_high'])}, {p}, n = {row['n']})"
    )
    if found and several:
        which = "is significant:" if found == 1 else "are significant, most clearly"
        return f"Of {len(frame)} comparisons {found} {which} {subject}, at {figures}."
    if found:
        return f"{subject} differs significantly, by {figures}."
    lead = "The difference is not significant:"
    if several:
        lead = f"None of the {len(frame)} comparisons is significant; the closest is"
    reach = f"a true difference under about {scale.size(row['detectable'])}{scale.unit} could easily have been missed"
    if math.isnan(row["detectable"]):
        reach = "these items are too few to detect any difference reliably"
    return f"{lead} {subject}, at {figures}, and {reach}."


def omissions(frame: pd.DataFrame, scale: Scale) -> list[str]:
    """A note for each comparison that leaves trials out."""
    notes = []
    for row in frame.to_dict("records"):
        name = f"{row['model']}, {row['arm']}"
        if row["left_out"]:
            notes.append(
                f"{name}: {row['left_out']} pairs with a failed trial are left out; with them the difference could "
                f"be {scale.span(row['worst_case'], row['best_case'])}."
            )
        if row["unshared"]:
            notes.append(
                f"{name}: compared on the overlap of {row['n']} items; {row['unshared']} trials have no partner."
            )
    return notes
