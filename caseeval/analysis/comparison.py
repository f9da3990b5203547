"""`compare`: paired differences between arms, models or runs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from caseeval.analysis import wording
from caseeval.analysis.pairing import contrasts, measure, pair_up
from caseeval.analysis.wording import Scale
from caseeval.errors import InputError, not_one_of
from caseeval.report.tables import PERCENT, Table, p_value
from caseeval.runs.loading import load_run
from caseeval.runs.run import Run
from caseeval.runs.trial import plain
from caseeval.stats.paired import Paired, holm

if TYPE_CHECKING:
    from caseeval.report.figures import Plot

COSTS = ("calls", "tokens", "cost", "latency")  # metrics that every run has
MOST_SERIES = 6  # markers that a reader can tell apart
COLUMNS = {
    "model": "model",
    "arm": "arm",
    "baseline": "baseline",
    "n": "n",
    "baseline_mean": "before",
    "mean": "after",
    "difference": "difference",
    "interval": "95% interval",
    "gained": "gained",
    "lost": "lost",
    "p_value": "p",
    "p_adjusted": "Holm p",
    "detectable": "detectable",
}


def compare(
    *runs: Run | str | Path,
    baseline: str | None = None,
    metric: str | None = None,
    cluster_by: str | None = None,
) -> Comparison:
    """Compare every arm with the baseline, item by item, with Holm's correction over all the comparisons.

    `baseline` names an arm, a run or a model; by default it is the first arm of the first run.
    `cluster_by` names a field of the items; by default `cluster` or `template`, where they have one.
    """
    loaded = [load_run(run) for run in runs]
    if any(run.estimate for run in loaded):
        raise InputError("A dry run has no results to compare. Run it without dry_run.")
    matched = contrasts(loaded, baseline)
    metric = metric or next(iter(loaded[0].metrics), "correct")
    for run in loaded:
        if metric not in (known := [*run.metrics, *COSTS]):
            raise InputError(f"{run.label}: {not_one_of('metric', metric, known)}")
    pairs = [pair_up(base, other, metric, cluster_by) for base, other in matched]
    results = [measure(base, other, own) for (base, other), own in zip(matched, pairs, strict=True)]
    frame = pd.DataFrame([row for row, _ in results])
    # A comparison with no complete pair is still a member of the family.
    frame.insert(
        frame.columns.get_loc("p_value") + 1,
        "p_adjusted",
        holm(frame["p_value"].fillna(1).tolist()),
    )
    frame["p_adjusted"] = frame["p_adjusted"].where(frame["n"] > 0)
    caveat = "; ".join(dict.fromkeys(run.caveat for run in loaded if run.caveat))
    return Comparison(
        frame,
        metric,
        pairs,
        [test for _, test in results],
        caveat,
        any(run.canary for run in loaded),
    )


@dataclass(repr=False, eq=False)
class Comparison:
    frame: pd.DataFrame  # one row per comparison; differences are fractions
    metric: str
    pairs: list[pd.DataFrame]
    tests: list[Paired | None]
    caveat: str
    canary: bool

    @property
    def scale(self) -> Scale:
        in_unit = all(
            pairs[["score_a", "score_b"]].fillna(0).stack().between(0, 1).all()
            for pairs in self.pairs
        )
        return Scale(self.metric, in_unit and self.metric not in COSTS)

    @property
    def sentence(self) -> str:
        """The result in one plain sentence."""
        return wording.sentence(self.frame, self.scale)

    @property
    def notes(self) -> list[str]:
        return ([f"Caution: {self.caveat}."] if self.caveat else []) + wording.omissions(
            self.frame, self.scale
        )

    @property
    def table(self) -> Table:
        frame, scale = self.frame, self.scale
        spans = [
            scale.span(low, high) if low == low else None
            for low, high in frame[["ci_low", "ci_high"]].values
        ]
        shown = frame.assign(interval=spans)[list(COLUMNS)].rename(columns=COLUMNS)
        level = PERCENT if scale.is_rate else "{:.3g}"
        formats: dict[str, Any] = {"before": level, "after": level, "p": p_value, "Holm p": p_value}
        formats |= {"difference": scale.change, "detectable": scale.size}
        tests = " or ".join(dict.fromkeys(frame["method"][frame["n"] > 0])) or "no"
        method = f"Paired by item; {tests} test. Detectable: with 80% power, before correction."
        return Table(shown, " ".join([method, *self.notes, self.sentence]), formats)

    def items_needed(self, difference: float) -> Table:
        """How many items like these would find a true difference (a fraction) with 80% power."""
        if not 0 < abs(difference) <= (1 if self.scale.is_rate else math.inf):
            raise InputError(
                f"Give the difference as a fraction, such as 0.05 for five points, not {difference}."
            )
        needed = [
            math.ceil(test.needed(difference) * n / test.n) if test else None
            for test, n in zip(self.tests, self.frame["n"], strict=True)
        ]
        size = f"{self.scale.size(abs(difference))}{self.scale.unit}"
        caption = (
            f"Items needed to detect {size} with 80% power at the 5% level. {self.caveat}".strip()
        )
        frame = self.frame[["model", "arm", "baseline", "n"]].assign(needed=needed)
        return Table(frame, caption, {"needed": "{:.0f}"})

    def flips(self, limit: int | None = None) -> Table:
        """The items whose score changed, with both outputs side by side."""
        rows = [
            {"model": row["model"], "arm": row["arm"], "item": pair["item"]}
            | {"change": "gained" if pair["score_b"] > pair["score_a"] else "lost"}
            | (
                {}
                if self.canary
                else {"baseline output": _brief(pair, "a"), "arm output": _brief(pair, "b")}
            )
            for row, pairs in zip(self.frame.to_dict("records"), self.pairs, strict=True)
            for pair in pairs[(pairs["score_a"] - pairs["score_b"]).abs() > 0].to_dict("records")
        ]
        caption = f"{len(rows)} flips{f', of which the first {limit}' if limit and limit < len(rows) else ''}."
        hidden = " Outputs are left out, because the data carries a canary." * self.canary
        return Table(
            pd.DataFrame(
                rows[:limit], columns=None if rows else ["model", "arm", "item", "change"]
            ),
            f"{caption}{hidden} {self.caveat}".strip(),
        )

    def plot(self, width: str = "two") -> Plot:
        """A forest plot."""
        from caseeval.report.plots import dots

        frame = self.frame[self.frame["n"] > 0]
        models, arms = frame["model"], frame["arm"]
        contrast = arms if frame["baseline"].nunique() == 1 else arms + " vs " + frame["baseline"]
        if models.nunique() == 1:
            data, title = frame.assign(group=contrast, series=""), models.iloc[0]
        elif arms.nunique() <= MOST_SERIES:
            data = frame.assign(group=models, series=contrast)
            title = contrast.iloc[0] if contrast.nunique() == 1 else ""
        else:
            data, title = frame.assign(group=models + ": " + contrast, series=""), ""
        data = data.rename(columns={"difference": "value", "ci_low": "low", "ci_high": "high"})
        bases, is_rate = " or ".join(dict.fromkeys(frame["baseline"])), self.scale.is_rate
        return dots(
            data[["group", "series", "value", "low", "high", "n", "p_adjusted"]],
            f"change in {self.scale.name} from {bases}{', points' * is_rate} (95% interval)",
            {"": 0.0},
            scale="points" if is_rate else "plain",
            title=title,
            caveat=self.caveat,
            width=width,
        )

    def to_json(self) -> list[dict[str, Any]]:
        return plain(
            self.frame.assign(metric=self.metric, caveat=self.caveat or None).to_dict("records")
        )

    def to_latex(self) -> str:
        return self._narrow().to_latex()

    def to_markdown(self) -> str:
        return self.table.to_markdown()

    def to_csv(self) -> str:
        return Table(self.frame.assign(caveat=self.caveat)).to_csv()

    def _narrow(self) -> Table:
        """For a printed page: what every row shares moves to the caption."""
        table = self.table
        same = [name for name in ("model", "baseline", "n") if table.frame[name].nunique() == 1]
        shared = "; ".join(f"{name}: {table.frame[name].iloc[0]}" for name in same)
        caption = " ".join(
            [
                f"{shared}." * bool(same),
                f"Paired differences in {self.scale.name}.",
                *self.notes,
                self.sentence,
            ]
        )
        return Table(
            table.frame.drop(columns=[*same, "p", "detectable", "before"]),
            caption.strip(),
            table.formats,
        )

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def _brief(pair: dict[str, Any], side: str) -> str:
    output, status = pair[f"output_{side}"], pair[f"status_{side}"]
    if isinstance(output, dict):
        output = ", ".join(
            f"{key}: {value}"
            for key, value in output.items()
            if value and key not in ("probabilities", "protocol")
        )
    text = f"{'' if status == 'ok' else f'[{status}] '}{output}"
    return text if len(text) <= 300 else f"{text[:150]} … {text[-150:]}"
