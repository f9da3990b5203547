"""`compare`: paired differences between arms, models or runs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from caseeval.errors import InputError, not_one_of
from caseeval.report.pairing import Condition, contrasts, pair_up
from caseeval.report.tables import PERCENT, Table, p_value, points
from caseeval.runs.loading import load_run
from caseeval.runs.record import Run
from caseeval.runs.trial import UNFINISHED, plain
from caseeval.stats.paired import Paired, holm, paired

if TYPE_CHECKING:
    from caseeval.report.figures import Plot

ALPHA = 0.05


def compare(
    *runs: Run | str | Path, baseline: str | None = None, metric: str | None = None, cluster_by: str | None = None
) -> Comparison:
    """Compare every arm with the baseline, item by item, with Holm's correction over all the comparisons.

    `baseline` names an arm, a run or a model; by default it is the first arm of the first run.
    `cluster_by` names a field of the items; by default `cluster` or `template`, where they have one.
    """
    loaded = [load_run(run) for run in runs]
    if any(run.estimate for run in loaded):
        raise InputError("A dry run has no results to compare. Run it without dry_run.")
    matched = contrasts(loaded, baseline)
    metric = metric or loaded[0].metrics[0]
    for run in loaded:
        if metric not in (known := [*run.metrics, "calls", "tokens", "cost", "latency"]):
            raise InputError(f"{run.label}: {not_one_of('metric', metric, known)}")
    pairs = [pair_up(base, other, metric, cluster_by) for base, other in matched]
    results = [_row(base, other, own) for (base, other), own in zip(matched, pairs, strict=True)]
    frame = pd.DataFrame([row for row, _ in results])
    # A comparison with no complete pair is still a member of the family.
    frame.insert(frame.columns.get_loc("p_value") + 1, "p_adjusted", holm(frame["p_value"].fillna(1).tolist()))
    frame["p_adjusted"] = frame["p_adjusted"].where(frame["n"] > 0)
    caveat = "; ".join(dict.fromkeys(run.caveat for run in loaded if run.caveat))
    return Comparison(frame, metric, pairs, [test for _, test in results], caveat, any(run.canary for run in loaded))


def _row(base: Condition, other: Condition, pairs: pd.DataFrame) -> tuple[dict[str, Any], Paired | None]:
    lost = [pairs[f"status_{side}"].isin(UNFINISHED) for side in "ab"]
    a, b = (pairs[f"score_{side}"].mask(missing) for side, missing in zip("ab", lost, strict=True))
    whole, failed = a.notna() & b.notna(), lost[0] | lost[1]
    test = paired(a[whole], b[whole], pairs["cluster"][whole].tolist()) if whole.any() else None
    scores = pd.concat([a, b, pd.Series([0.0, 1.0])])
    low, high, counted = scores.min(), scores.max(), whole | failed
    same_arm, same_model = base.arm == other.arm, base.model == other.model
    names = [
        c.run.label
        if same_arm and same_model
        else c.arm
        if same_model
        else c.model
        if same_arm
        else f"{c.model} {c.arm}"
        for c in (base, other)
    ]
    row = {
        "model": other.model,
        "arm": names[1],
        "baseline": names[0],
        "n": pairs["item"][whole].nunique(),
        "baseline_mean": a[whole].mean(),
        "mean": b[whole].mean(),
        **{name: getattr(test, name, math.nan) for name in ("difference", "ci_low", "ci_high")},
        **{name: getattr(test, name, 0) for name in ("gained", "lost")},
        "p_value": test.p_value if test else math.nan,
        "method": test.method if test else "none",
        "pairs": int(whole.sum()),
        "clusters": test.clusters if test else 0,
        "detectable": test.detectable if test else math.nan,
        "left_out": int(failed.sum()),
        "worst_case": (b.fillna(low) - a.fillna(high))[counted].mean(),
        "best_case": (b.fillna(high) - a.fillna(low))[counted].mean(),
        "unshared": len(base.trials) + len(other.trials) - 2 * len(pairs),
    }
    return row, test


@dataclass(repr=False, eq=False)
class Comparison:
    frame: pd.DataFrame  # one row per comparison; differences are fractions
    metric: str
    pairs: list[pd.DataFrame]
    tests: list[Paired | None]
    caveat: str
    canary: bool

    @property
    def _is_rate(self) -> bool:
        in_unit = all(pairs[["score_a", "score_b"]].fillna(0).stack().between(0, 1).all() for pairs in self.pairs)
        return in_unit and self.metric not in ("cost", "latency", "calls", "tokens")

    @property
    def _measure(self) -> str:
        return f"the share {self.metric}" if self.metric in ("correct", "safe") and self._is_rate else self.metric

    def _amount(self, value: float) -> str:
        return points(value) if self._is_rate else f"{value:+.3g}"

    @property
    def sentence(self) -> str:
        """The result in one plain sentence."""
        tested, unit = self.frame[self.frame["n"] > 0], " points" if self._is_rate else ""
        if tested.empty:
            return "No pair of trials finished, so nothing can be said."
        row = tested.sort_values(["p_adjusted", "p_value"], kind="stable").iloc[0]
        several, found = len(self.frame) > 1, int((tested["p_adjusted"] < ALPHA).sum())
        where = f" on {row['model']}" if self.frame["model"].nunique() > 1 and row["model"] not in row["arm"] else ""
        p = p_value(row["p_adjusted"])
        figures = (
            f"{self._amount(row['difference'])}{unit} in {self._measure} (95% interval {self._amount(row['ci_low'])} to "
            f"{self._amount(row['ci_high'])}, {'Holm-adjusted ' * several}p {p if '<' in p else '= ' + p}, n = {row['n']})"
        )
        subject = f'"{row["arm"]}" against "{row["baseline"]}"{where}'
        if found:
            lead = f"Of {len(self.frame)} comparisons {found} {'is' if found == 1 else 'are'} significant, most clearly"
            return f"{lead} {subject}, at {figures}." if several else f"{subject} differs significantly, by {figures}."
        lead = (
            f"None of the {len(self.frame)} comparisons is significant; the closest is"
            if several
            else "The difference is not significant:"
        )
        size = row["detectable"]
        reach = (
            "these items are too few to detect any difference reliably"
            if math.isnan(size)
            else f"a true difference under about {self._amount(size).lstrip('+')}{unit} could easily have been missed"
        )
        return f"{lead} {subject}, at {figures}, and {reach}."

    @property
    def notes(self) -> list[str]:
        notes = [f"Caution: {self.caveat}."] if self.caveat else []
        for row in self.frame.to_dict("records"):
            name = f"{row['model']}, {row['arm']}"
            if row["left_out"]:
                bounds = f"{self._amount(row['worst_case'])} to {self._amount(row['best_case'])}"
                notes.append(
                    f"{name}: {row['left_out']} pairs with a failed trial are left out; with them the difference could be {bounds}."
                )
            if row["unshared"]:
                notes.append(
                    f"{name}: compared on the overlap of {row['n']} items; {row['unshared']} trials have no partner."
                )
        return notes

    @property
    def table(self) -> Table:
        frame, level = self.frame, PERCENT if self._is_rate else "{:.3g}"
        spans = [
            f"{self._amount(a)} to {self._amount(b)}" if a == a else None
            for a, b in frame[["ci_low", "ci_high"]].values
        ]
        shown = frame[["model", "arm", "baseline", "n", "baseline_mean", "mean", "difference"]].assign(
            **{"95% interval": spans}, gained=frame["gained"], lost=frame["lost"], p=frame["p_value"],
            **{"Holm p": frame["p_adjusted"]}, detectable=frame["detectable"],
        ).rename(columns={"baseline_mean": "before", "mean": "after"})  # fmt: skip
        formats: dict[str, Any] = {
            "before": level,
            "after": level,
            "difference": self._amount,
            "p": p_value,
            "Holm p": p_value,
        }
        method = f"Paired by item; {' or '.join(dict.fromkeys(frame['method']))} test. Detectable: with 80% power, before correction."
        formats["detectable"] = lambda size: self._amount(size).lstrip("+")
        return Table(shown, " ".join([method, *self.notes, self.sentence]), formats)

    def items_needed(self, difference: float) -> Table:
        """How many items like these would find a true difference (a fraction) with 80% power."""
        if not 0 < abs(difference) <= (1 if self._is_rate else math.inf):
            raise InputError(f"Give the difference as a fraction, such as 0.05 for five points, not {difference}.")
        needed = [
            math.ceil(test.needed(difference) * n / test.n) if test else None
            for test, n in zip(self.tests, self.frame["n"], strict=True)
        ]
        caption = f"Items needed to detect {self._amount(difference)} with 80% power at the 5% level. {self.caveat}"
        return Table(
            self.frame[["model", "arm", "baseline", "n"]].assign(needed=needed), caption.strip(), {"needed": "{:.0f}"}
        )

    def flips(self, limit: int | None = None) -> Table:
        """The items whose score changed, with both outputs side by side."""
        rows = [
            {"model": row["model"], "arm": row["arm"], "item": pair["item"]}
            | {"change": "gained" if pair["score_b"] > pair["score_a"] else "lost"}
            | ({} if self.canary else {"baseline output": _brief(pair, "a"), "arm output": _brief(pair, "b")})
            for row, pairs in zip(self.frame.to_dict("records"), self.pairs, strict=True)
            for pair in pairs[(pairs["score_a"] - pairs["score_b"]).abs() > 0].to_dict("records")
        ]
        caption = f"{len(rows)} flips{f', of which the first {limit}' if limit and limit < len(rows) else ''}."
        hidden = " Outputs are left out, because the data carries a canary." * self.canary
        return Table(
            pd.DataFrame(rows[:limit], columns=None if rows else ["model", "arm", "item", "change"]),
            f"{caption}{hidden} {self.caveat}".strip(),
        )

    def plot(self, width: str = "two") -> Plot:
        """A forest plot."""
        from caseeval.report.plots import dots

        frame = self.frame[self.frame["n"] > 0]
        bases = " or ".join(dict.fromkeys(frame["baseline"]))
        contrast = frame["arm"] if frame["baseline"].nunique() == 1 else frame["arm"] + " vs " + frame["baseline"]
        by_model = frame["model"].nunique() > 1 and frame["arm"].nunique() <= 6
        group = (
            frame["model"]
            if by_model
            else contrast
            if frame["model"].nunique() == 1
            else frame["model"] + ": " + contrast
        )
        data = pd.DataFrame({"group": group, "series": contrast if by_model else "", "value": frame["difference"]})
        data = data.assign(low=frame["ci_low"], high=frame["ci_high"], n=frame["n"], p_adjusted=frame["p_adjusted"])
        label = f"change in {self._measure} from {bases}{', points' * self._is_rate} (95% interval)"
        title = (
            frame["model"].iloc[0]
            if frame["model"].nunique() == 1
            else contrast.iloc[0]
            if contrast.nunique() == 1
            else ""
        )
        scale = "points" if self._is_rate else "plain"
        return dots(data, label, {"": 0.0}, scale=scale, title=title, caveat=self.caveat, width=width)

    def to_json(self) -> list[dict[str, Any]]:
        return plain(self.frame.assign(metric=self.metric, caveat=self.caveat or None).to_dict("records"))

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
            [f"{shared}." * bool(same), f"Paired differences in {self._measure}.", *self.notes, self.sentence]
        )
        return Table(table.frame.drop(columns=[*same, "p", "detectable", "before"]), caption.strip(), table.formats)

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def _brief(pair: dict[str, Any], side: str) -> str:
    output, status = pair[f"output_{side}"], pair[f"status_{side}"]
    if isinstance(output, dict):
        output = ", ".join(
            f"{key}: {value}" for key, value in output.items() if value and key not in ("probabilities", "protocol")
        )
    text = f"{'' if status == 'ok' else f'[{status}] '}{output}"
    return text if len(text) <= 300 else f"{text[:150]} … {text[-150:]}"
