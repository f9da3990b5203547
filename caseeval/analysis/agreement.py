"""`agreement`: how far a judge's scores can be believed, by people's labels of the same outputs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from caseeval import report
from caseeval.analysis.comparison.result import brief
from caseeval.analysis.labels import (
    Human,
    all_labels,
    as_labelled,
    judges_metric,
    judges_scores,
    of_one_system,
    sheet_cautions,
)
from caseeval.analysis.metric import chosen_metric
from caseeval.analysis.prepare import prepare
from caseeval.analysis.result import Note, Result, Scale, caveats_of, p_phrase
from caseeval.errors import InputError, at_least
from caseeval.report.tables import PERCENT, Format, Table, p_value
from caseeval.runs.label_sheet import readable_items
from caseeval.runs.load import Source, load_run
from caseeval.runs.run import Run
from caseeval.scores import Score
from caseeval.stats.intervals import is_binary, mean_interval
from caseeval.stats.kappa import kappa_interval
from caseeval.stats.paired import Paired, holm, paired

STOPPED = "the run stopped early, and these figures are not covered by its stopping rule"
MEANINGS = {
    "accuracy": "the judge and people agree",
    "kappa": "agreement beyond chance",
    "sensitivity": "the judge says yes, where people do",
    "specificity": "the judge says no, where people do",
}
ALPHA = 0.05
LEAN = ["lean", "ci_low", "ci_high", "p_value"]


class Measure(NamedTuple):
    value: float
    low: float
    high: float
    n: int


def agreement(
    run: Source, metric: str | None, human: Human, *, cluster_by: str | None = None
) -> Agreement:
    """Set a judge's scores against people's labels, on the trials that have both.

    On a scale of whole numbers, accuracy is the share of equal marks and kappa has quadratic
    weights; sensitivity and specificity are for yes and no alone.

    Args:
        run: A run, its label, or a table of results.
        metric: The judge's score. None means `correct`, else the first besides `human`.
        human: The people's score, or the path of a sheet from `run.label_sheet`, or several paths.
        cluster_by: A field of the items. By default `cluster` or `template`, where they have one.

    >>> checked = agreement(run, "correct", human="labels.xlsx")
    >>> checked.disagreements(10)
    """
    loaded = of_one_system(load_run(run), human)
    chosen = chosen_metric([loaded], judges_metric([loaded], metric, human))
    chosen = as_labelled([loaded], chosen, human)
    laid_out = prepare([loaded], chosen, cluster_by=cluster_by).trials
    labels = all_labels([loaded], chosen, human)[loaded]
    trials = loaded.frame[["item", "arm", "model", "repeat", "output"]].assign(
        judge=judges_scores(loaded, chosen),
        people=labels["label"],
        cluster=laid_out.clusters[laid_out.items.get_indexer(loaded.frame["item"])],
    )
    both = trials.dropna(subset=["judge", "people"])
    _check_whole(both, "judge", f"the judge's {chosen.name}")
    _check_whole(both, "people", "the label")
    blank = trials[labels["is_blank"] & trials["judge"].notna()]
    unjudged = int(trials["people"].count()) - len(both)
    stopped = [Note(STOPPED, "check")] if loaded.stopped else []
    cautions = [*caveats_of([loaded]), *stopped, *sheet_cautions([loaded], human)]
    return Agreement(loaded, chosen, both, blank, unjudged, cautions)


@dataclass(repr=False, eq=False)
class Agreement(Result):
    run: Run
    metric: Score
    trials: pd.DataFrame  # those with a score in both `judge` and `people`
    blank: pd.DataFrame  # those that the judge scored, and people left blank
    unjudged: int  # labelled trials that the judge did not score
    cautions: Sequence[Note]

    @cached_property
    def frame(self) -> pd.DataFrame:
        """One row. Each measure has its 95% interval, as `kappa_low` and `kappa_high`."""
        row: dict[str, object] = {"n": len(self.trials)}
        for name in MEANINGS:
            value, low, high, _ = self._measures.get(name, Measure(math.nan, math.nan, math.nan, 0))
            row |= {name: value, f"{name}_low": low, f"{name}_high": high}
        row |= {"items": self.trials["item"].nunique(), "favours": self.leanings.favoured}
        return pd.DataFrame([row])

    @cached_property
    def leanings(self) -> Leanings:
        """Whether the judge is kinder to one arm or model than people are. It shows as a table."""
        return leanings(self.trials, self.blank, self.metric, self.caveat)

    @property
    def sentence(self) -> str:
        accuracy, kappa = self._measures["accuracy"], self._measures["kappa"]
        main = (
            f'On "{self.metric.name}" the judge agrees with people for {accuracy.value:.1%} of '
            f"{accuracy.n} outputs (95% interval {_span('accuracy', accuracy)})"
        )
        if math.isnan(kappa.value):
            beyond = "but both gave one score throughout, so chance alone would do as well"
        else:
            beyond = f"with a kappa of {kappa.value:.2f} ({_span('kappa', kappa)})"
            if kappa.low <= 0:
                beyond += ", which is not shown to be better than chance"
        return self._said(f"{main}, {beyond}.", self.leanings.sentence)

    @property
    def remarks(self) -> list[Note]:
        notes = []
        if not self._is_yes_no:
            notes.append(
                Note("On a scale, accuracy counts equal marks and kappa has quadratic weights.")
            )
        if self.unjudged:
            text = f"Left out: {self.unjudged} labelled outputs that the judge did not score."
            notes.append(Note(text, "omission"))
        if blank := len(self.blank):
            agreed = (self.trials["judge"] == self.trials["people"]).sum()
            least, most = (count / (len(self.trials) + blank) for count in (agreed, agreed + blank))
            text = (
                f"Left out: {blank} rows of the sheet that are blank. With them the judge could "
                f"agree with people for {least:.1%} to {most:.1%} of the outputs."
            )
            notes.append(Note(text, "omission"))
        return notes

    @property
    def table(self) -> Table:
        rows = [
            [name, _shown(name, own.value), _span(name, own), own.n, MEANINGS[name]]
            for name, own in self._measures.items()
        ]
        shown = pd.DataFrame(rows, columns=["measure", "value", "95% interval", "n", "meaning"])
        return self._captioned(Table(shown))

    def disagreements(self, limit: int | None = None) -> Table:
        """The outputs that the judge and people scored differently, the widest gaps first."""
        at_least(0, limit=limit)
        gaps = (self.trials["judge"] - self.trials["people"]).abs()
        differing = self.trials.loc[
            gaps[gaps > 0].sort_values(ascending=False, kind="stable").index
        ]
        caption = [f"{len(differing)} disagreements in {len(self.trials)} outputs."]
        if limit is not None and limit < len(differing):
            differing = differing[:limit]
            caption.append(f"These are the first {limit}.")
        shown = differing[["item", "model", "arm", "judge", "people"]]
        if self.run.canary:
            caption.append("Outputs are left out, because the data carries a canary.")
        else:
            shown = shown.join(self._texts(differing))
        as_score = "{:g}" if not self._is_yes_no else lambda score: "yes" if score else "no"
        formats = dict.fromkeys(["judge", "people"], as_score)
        said = self._said(*caption, *(note for note in self.notes if note.kind == "caveat"))
        return Table(shown.reset_index(drop=True), said, formats, "")

    def _plot(self, width: str) -> report.Plot:
        """Each measure with its interval."""
        rows = [[name, "", *own] for name, own in self._measures.items()]
        data = pd.DataFrame(rows, columns=["group", "series", "value", "low", "high", "n"])
        label = f"{self.metric.name}: the judge against people's labels (95% interval)"
        limits = {"": 0.0, "full agreement": 1.0}
        return report.intervals.dots(
            data.dropna(), label, limits, scale="plain", caveat=self.caveat, width=width
        )

    @cached_property
    def _is_yes_no(self) -> bool:
        return self.metric.is_rate and is_binary(self.trials[["judge", "people"]])

    @cached_property
    def _measures(self) -> dict[str, Measure]:
        trials = self.trials
        kappa = kappa_interval(trials["judge"], trials["people"], trials["cluster"].tolist())
        measures = {"accuracy": _share_agreed(trials), "kappa": Measure(*kappa, len(trials))}
        if self._is_yes_no:
            measures["sensitivity"] = _share_agreed(trials[trials["people"] == 1])
            measures["specificity"] = _share_agreed(trials[trials["people"] == 0])
        return measures

    def _texts(self, trials: pd.DataFrame) -> pd.DataFrame:
        """What there is to read of each trial: its item, its output and the judge's reason."""
        items = readable_items(self.run)
        contents = [items[item] for item in trials["item"]]
        texts = pd.DataFrame(contents, index=trials.index, dtype=object)
        texts = texts.rename(columns=lambda name: f"item_{name}" if name in trials else name)
        texts["output"] = trials["output"]
        if "reason" in self.run.scores:
            texts["judge's reason"] = self.run.frame["reason"][trials.index]
        return texts.dropna(axis="columns", how="all").map(
            lambda text: brief(text, "ok"), na_action="ignore"
        )


def _check_whole(trials: pd.DataFrame, column: str, name: str) -> None:
    fractions = trials[trials[column] % 1 != 0]
    if len(fractions):
        first = fractions.iloc[0]
        raise InputError(
            f'On item "{first["item"]}" {name} is {first[column]:.3g}, but agreement needs yes and '
            "no, or whole marks. Turn it into those, or see what the labels change with "
            "compare(human=...)."
        )


def _share_agreed(trials: pd.DataFrame) -> Measure:
    agreed = trials["judge"] == trials["people"]
    return Measure(*mean_interval(agreed, trials["cluster"].tolist()), len(trials))


def _shown(name: str, value: float) -> str | None:
    if math.isnan(value):
        return None
    return f"{value:.2f}" if name == "kappa" else f"{value:.1%}"


def _span(name: str, measure: Measure) -> str | None:
    if math.isnan(measure.value):
        return None
    return f"{_shown(name, measure.low)} to {_shown(name, measure.high)}"


class Leanings(Table):
    """A row per model and arm. `lean` is how much more the judge lifts it than the others."""

    sentence: str = ""
    favoured: str | None = None  # the one that most clearly gains from the judge, if any does


def leanings(trials: pd.DataFrame, blank: pd.DataFrame, metric: Score, caveat: str) -> Leanings:
    """Each one's excess over the labels, against the others' on the same items.

    A judge that is too kind to all alike does not bend a comparison. `trials` and `blank` are as in
    `Agreement`.
    """
    asked = pd.concat([trials, blank])
    asked = asked.assign(name=_names(asked))
    trials = asked[: len(trials)]
    frame = trials.groupby("name", sort=False).agg(
        model=("model", "first"),
        arm=("arm", "first"),
        n=("judge", "size"),
        judge=("judge", "mean"),
        people=("people", "mean"),
    )
    frame[LEAN] = [_lean(asked, name, metric) for name in frame.index]
    p_values = frame["p_value"].dropna()
    is_one_test = len(p_values) == 2  # the two rows mirror each other
    frame["p_adjusted"] = (
        p_values if is_one_test else pd.Series(holm(list(p_values)), p_values.index)
    )

    scale = Scale.of(metric)
    formats: dict[str, Format] = {
        **dict.fromkeys(["judge", "people"], PERCENT if scale.is_rate else "{:.3g}"),
        **dict.fromkeys(["lean", "ci_low", "ci_high"], scale.change),
        **dict.fromkeys(["p_value", "p_adjusted"], p_value),
    }
    table = Leanings(frame.reset_index(drop=True), formats=formats)
    if len(frame) > 1:
        table.sentence, table.favoured = _finding(frame, metric)
    method = "Lean: the judge's excess over people, less that for the others on the same items."
    table.caption = " ".join([method, table.sentence, caveat]).strip()
    return table


def _names(trials: pd.DataFrame) -> pd.Series:
    if trials["model"].nunique() == 1:
        return trials["arm"]
    if trials["arm"].nunique() == 1:
        return trials["model"]
    return trials["arm"] + " on " + trials["model"]


def _lean(asked: pd.DataFrame, name: str, metric: Score) -> list[float]:
    """Its p-value holds whatever the blank labels would have been."""

    def tested(people: pd.Series) -> Paired | None:
        excess = asked.assign(excess=asked["judge"] - people)
        table = excess.pivot_table("excess", ["item", "cluster"], "name", sort=False)
        others = table.drop(columns=name).mean(axis="columns")
        pairs = pd.DataFrame({"own": table[name], "others": others}).dropna()
        clusters = pairs.index.get_level_values("cluster")
        return paired(pairs["others"], pairs["own"], clusters) if len(pairs) else None

    if (test := tested(asked["people"])) is None:
        return [math.nan] * len(LEAN)
    p = test.p_value
    if asked["people"].isna().any():
        is_raised = (asked["name"] == name) == (test.difference > 0)
        against = is_raised.map({False: metric.low, True: metric.high})
        worst = tested(asked["people"].fillna(against)) if math.isfinite(metric.span) else None
        p = max(p, worst.p_value) if worst and worst.difference * test.difference > 0 else 1.0
    return [test.difference, test.ci_low, test.ci_high, p]


def _finding(frame: pd.DataFrame, metric: Score) -> tuple[str, str | None]:
    """A sentence, and whom the judge favours."""
    tested = frame.dropna(subset="p_value")
    if tested.empty:
        return "No item has labels for two arms, so whether it favours one is unknown.", None
    gains = -tested["lean"] if metric.lower_is_better else tested["lean"]
    ranked = tested.assign(gain=gains, size=gains.abs().round(12), p=tested["p_adjusted"].round(12))
    ranked = ranked.sort_values(["p", "size", "gain"], ascending=[True, False, False])
    clear = ranked[ranked["p_adjusted"] < ALPHA]
    name, row = next(ranked.iterrows())
    others = f'"{ranked.index[1]}"' if len(ranked) == 2 else "the others"
    figures = _figures(row, Scale.of(metric), is_adjusted=len(ranked) > 2)
    if clear.empty:
        lead = "It is not shown to favour an arm or a model"
        return f'{lead}; the closest is "{name}", which it moves {figures} against {others}.', None
    verb = "favours" if row["gain"] > 0 else "is hard on"
    sentence = f'It {verb} "{name}", which it moves {figures} against {others}.'
    if len(ranked) > 2 and len(clear) > 1:
        sentence += f" It leans for or against {len(clear)} of the {len(ranked)}."
    return sentence, next(iter(clear.index[clear["gain"] > 0]), None)


def _figures(row: Any, scale: Scale, is_adjusted: bool) -> str:
    p = p_phrase(row["p_adjusted"])
    if is_adjusted:
        p = f"Holm-adjusted {p}"
    span = scale.span(row["ci_low"], row["ci_high"])
    return f"by {scale.change(row['lean'])}{scale.unit} (95% interval {span}, {p})"
