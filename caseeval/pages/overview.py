"""What a report says of any runs: the question, the answer, what was compared, each analysis."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd

from caseeval.analysis.agreement import agreement
from caseeval.analysis.best import Best, best
from caseeval.analysis.comparison import compare, compared
from caseeval.analysis.comparison.result import Comparison
from caseeval.analysis.leaderboard import leaderboard
from caseeval.analysis.leaderboard.result import Leaderboard
from caseeval.analysis.pairing import ABSENT, Condition, contrasts
from caseeval.analysis.prepare import MANY_ARMS, Prepared, prepare
from caseeval.analysis.result import Result, Scale, caveats_of, counted_as, interval_name, listed
from caseeval.errors import InputError, not_one_of
from caseeval.metrics.statistic import Pooled, Statistic
from caseeval.names import SEED
from caseeval.pages.explorer import NO_METRIC, Panel, Side, groupings, panels
from caseeval.redaction import without_homes
from caseeval.report.differences import Requests
from caseeval.report.html import Folded, Sections
from caseeval.report.tables import Table
from caseeval.runs.run import Run
from caseeval.runs.transcript import asked_by, requests_of
from caseeval.scores import LOGPROB, Score
from caseeval.trial import Trial
from caseeval.values import well_formed

RANKING = (
    *("metric", "human", "level", "cluster_by", "lower_is_better", "bounds", "common_items"),
    *("over", "average"),
)
SETTINGS = (*RANKING, "baseline", "margin")
FEWEST_RANKED, MOST_RANKED = 3, 100
LONGEST_NAMES = 50  # characters, in the question
MOST_SLICINGS = 3
MOST_SLICE_ROWS = 60
FEWEST_IN_SLICE = 10  # items, on average
EXPLORATORY = (
    "The report chose this slicing, and its p-values are corrected only within it. "
    "Take it as a lead to test on new items."
)
NOT_FACTS = ("texts", "cut_from", "datasets")

MOST_SHOWN = 6  # arms


@dataclass(frozen=True, eq=False)
class Overview:
    """`settings` are arguments of `compare`. Every part of a report follows the same ones."""

    runs: Sequence[Run]
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if unknown := [name for name in self.settings if name not in SETTINGS]:
            raise InputError(not_one_of("setting", unknown[0], SETTINGS))

    @cached_property
    def ranked_by(self) -> dict[str, Any]:
        """The settings of `prepare`. Of several metrics, the first leads."""
        settings = {name: value for name, value in self.settings.items() if name in RANKING}
        return settings | ({"metric": self._several[0]} if self._several else {})

    @property
    def _several(self) -> Sequence[Any]:
        asked = self.settings.get("metric")
        return asked if isinstance(asked, list | tuple) else ()

    @cached_property
    def prepared(self) -> Prepared:
        """A run whose scores are all text has no metric, and its trials can still be read."""
        if "metric" not in self.settings and not any(map(_has_scores, self.runs)):
            return prepare(self.runs, NO_METRIC)
        return prepare(self.runs, **self.ranked_by)

    @cached_property
    def explored(self) -> Prepared:
        """No one trial has a value of a statistic, so then the explorer has the first score."""
        if not isinstance(self.metric, Statistic):
            return self.prepared
        layout = {name: own for name, own in self.settings.items() if name == "over"}
        if isinstance(self.metric, Pooled):
            return prepare(self.runs, LOGPROB, **layout)
        return Overview(self.runs, layout).explored

    @property
    def metric(self) -> Score:
        return self.prepared.score

    @property
    def conditions(self) -> Sequence[Condition]:
        return self.prepared.conditions

    @cached_property
    def panels(self) -> list[Panel]:
        conditions = self.explored.conditions
        baseline = self.settings.get("baseline")
        return panels(self.explored, contrasts(conditions, baseline) if len(conditions) > 1 else [])

    @cached_property
    def comparison(self) -> Comparison | None:
        can_compare = len(self.conditions) > 1 and self.metric is not NO_METRIC
        return self.compared() if can_compare else None

    def compared(self, **settings: Any) -> Comparison:
        given: dict[str, Any] = {name: self.settings.get(name) for name in ("baseline", "margin")}
        return compared(self.prepared, **given | settings)

    @cached_property
    def ranking(self) -> Leaderboard | None:
        """None under a stopping rule too, since it does not cover means and ranks."""
        was_stopped = any(run.record.get("stopping") for run in self.runs)
        fewest = 1 if self.has_datasets else FEWEST_RANKED
        can_rank = fewest <= len(self.conditions) <= MOST_RANKED and self.metric is not NO_METRIC
        if was_stopped or not can_rank:
            return None
        try:
            return self._board
        except InputError:  # They are different measures, as the tasks of one evaluation are.
            return None

    @property
    def has_datasets(self) -> bool:
        return self.prepared.trials.is_averaged

    @cached_property
    def winner(self) -> Best | None:
        """Of one model's many arms, unless people's labels must correct their scores."""
        is_one_model = len({own.model for own in self.conditions}) == 1
        if len(self.conditions) < MANY_ARMS or not is_one_model or "human" in self.settings:
            return None
        with suppress(InputError):
            return best(self.runs, self.settings.get("baseline"), **self.ranked_by)
        return None

    @cached_property
    def several(self) -> Result | None:
        is_asked = len(self._several) > 1 and self.comparison
        return compare(*self.runs, **self.settings) if is_asked else None

    @property
    def headline(self) -> Result | None:
        """Among models that each have one arm, none is a baseline unless it is named as one."""
        are_models = len({own.model for own in self.conditions}) == len(self.conditions)
        is_named = self.settings.keys() & {"baseline", "margin"}
        is_ranking = are_models and len(self.conditions) >= FEWEST_RANKED and not is_named
        return self.several or (self.ranking if is_ranking else None) or self.comparison

    @property
    def caveat(self) -> str:
        return "; ".join(caveats_of(self.runs))

    @property
    def question(self) -> str:
        """The run's own, from `about={"question": ...}`, or else what its design asks."""
        if asked := self.runs[0].about.get("question"):
            return without_homes(str(asked))
        if self.metric is NO_METRIC:
            return "What were the replies?"
        name = Scale.of(self.metric).name
        if not self.comparison:
            return f"What is {name} for {self.prepared.names(self.conditions[0].model)}?"
        if self.headline is self.ranking:
            return f"Which of {len(self.conditions)} models is best on {name}?"
        subjects = [self.comparison.rows.shown(own.subject) for own in self.comparison.findings]
        others = _named([subject.arm for subject in subjects])
        baselines = {subject.baseline for subject in subjects}
        baseline = f'"{baselines.pop()}"' if len(baselines) == 1 else "its baseline"
        if "margin" in self.settings:
            return f"Is {others} no worse than {baseline} on {name}?"
        if self.metric.lower_is_better is None:
            return f"Does {others} differ from {baseline} on {name}?"
        return f"Does {others} beat {baseline} on {name}?"

    @property
    def answer(self) -> str:
        return self.headline.sentence if self.headline else self._mean_in_words()

    @property
    def notes(self) -> list[str]:
        """What must be read with the answer, other than the caveat."""
        notes = [
            f"{run.label} is cut to where {', and '.join(run.record['selection'])}."
            for run in self.runs
            if "selection" in run.record
        ]
        if self.metric is NO_METRIC:
            return notes + [note for run in self.runs for note in run.notes]
        notes += [note for run in self.runs for note in run.cautions]
        result = self.headline or self._board
        return notes + [own for own in result.notes if own.kind != "caveat" or not self.caveat]

    @cached_property
    def _board(self) -> Leaderboard:
        return leaderboard(*self.runs, **self.ranked_by)

    def _mean_in_words(self) -> str:
        if self.metric is NO_METRIC or not self._board.frame["n"].any():
            return "No trial has a score that can be averaged, so there is no verdict."
        row, number = self._board.overall.frame.iloc[0], Scale.of(self.metric).number
        mean, low, high = (number(row[name]) for name in ("mean", "ci_low", "ci_high"))
        interval = f"{interval_name(self.settings.get('level', 0.95))} {low} to {high}"
        figures = (
            f"{interval}, n = {row['n']}" if math.isfinite(row["ci_low"]) else f"n = {row['n']}"
        )
        return f"It is {mean} ({figures}). With one arm, there is nothing to compare."


def _has_scores(run: Run) -> bool:
    """Other than the worst, which unusable replies get. If all are unusable, that is a result."""
    scores = run.frame.loc[run.frame["status"] == "ok", run.metrics]
    return bool(run.metrics) and (scores.empty or scores.notna().to_numpy().any())


def _named(names: Sequence[str]) -> str:
    distinct = [f'"{name}"' for name in dict.fromkeys(names)]
    either = " or ".join(distinct)
    is_too_long = len(distinct) > 1 and len(either) > LONGEST_NAMES
    return f"any of {len(distinct)} candidates" if is_too_long else either


def analyses(overview: Overview, by: Sequence[str], among: Sequence[str] | None) -> Sections:
    """`by` names the slicings. Without it, a few are chosen, `among` these fields or all."""
    if not overview.comparison:
        if by:
            raise InputError("Slices are of a comparison, and these results support none.")
        board = {"Leaderboard": _shown(overview.ranking)} if overview.ranking else {}
        return {**board, **_against_people(overview)}
    models = {panel[0].condition.model for panel in overview.panels if len(panel) > 1}
    pooled = _if_supported(overview, pool=True) if len(models) > 1 else None
    results: dict[str, Result | None] = {
        "Paired comparisons": overview.several or overview.comparison,
        "The best of many": overview.winner,
        "By data set": _if_supported(overview, by="dataset") if overview.has_datasets else None,
        "Over all the models": pooled,
        **{
            f"The effect of {name}": _if_supported(overview, factor=name, baseline=None)
            for name in _crossed_factors(overview)
        },
        "Leaderboard": overview.ranking,
    }
    if overview.headline is overview.ranking:
        results = {"Leaderboard": overview.ranking, **results}
    sections = {heading: _shown(result) for heading, result in results.items() if result}
    sections.update(_curves(overview))

    for name in by:
        sections[f"By {name}"] = _shown(overview.compared(by=name))
    for name in [] if by else _slicings(overview, pooled or overview.comparison, among):
        if sliced := _if_supported(overview, by=name, pool=pooled is not None):
            sections[f"By {name}"] = [EXPLORATORY, *_shown(sliced)]
    return {**sections, **_against_people(overview)}


def _curves(overview: Overview) -> dict[str, list[Any]]:
    """Against each factor of the models that is a number, as a checkpoint's step is."""
    curves = {}
    for name in {name: None for own in overview.conditions for name in own.model_factors}:
        with suppress(InputError):
            if overview.ranking and name != SEED:
                curves[f"Against {name}"] = [overview.ranking.curve(name)]
    return curves


def _against_people(overview: Overview) -> Sections:
    """How well the judge agrees with the labels that correct it."""
    if "human" not in overview.settings or len(overview.runs) > 1:
        return {}
    human, cluster_by = overview.settings["human"], overview.settings.get("cluster_by")
    result = agreement(overview.runs[0], overview.metric.name, human, cluster_by=cluster_by)
    return {"The judge against people": _shown(result)}


def _if_supported(overview: Overview, **settings: Any) -> Comparison | None:
    try:
        return overview.compared(**settings)
    except InputError:
        return None


def _crossed_factors(overview: Overview) -> list[str]:
    """A lone factor's effect is the comparison of the arms."""
    factors = overview.runs[0].factors if len(overview.runs) == 1 else {}
    varied = [name for name, levels in factors.items() if len(set(map(str, levels.values()))) > 1]
    return varied if len(varied) > 1 else []


def _slicings(overview: Overview, whole: Result, among: Sequence[str] | None) -> list[str]:
    """Those that make large enough slices, and a table that can be read."""
    most = min(MOST_SLICE_ROWS / len(whole.frame), whole.frame["n"].max() / FEWEST_IN_SLICE)
    names = [name for name, count in groupings(overview.runs).items() if count <= most]
    names = [name for name in names if not (overview.has_datasets and name in ("dataset", "task"))]
    return [name for name in names if among is None or name in among][:MOST_SLICINGS]


def _shown(result: Result) -> list[Any]:
    """The sentence leads, so the table's caption need not end with it."""
    table = result.table
    figures = [result.plot()] if result.frame["n"].any() else []
    return [
        result.sentence,
        *figures,
        replace(table, caption=table.caption.removesuffix(result.sentence)),
    ]


def provenance(runs: Sequence[Run]) -> Sections:
    """Each run's totals, methods and record."""
    totals, methods = [], []
    for run in runs:
        label = f"{run.label}: " if len(runs) > 1 else ""
        size = f"{label}{len(run.items):,} items, {len(run.trials):,} trials."
        totals.append(Table(run.summary(), " ".join([size, *run.notes])))
        if run.record.get("helpers"):
            totals.append(Table(run.usage, "The calls, by model or function.", {"cost": "{:.4f}"}))
        methods.append(label + without_homes(run.methods()))
    records = [Folded(f"The record of {run.label}", Table(_facts(run))) for run in runs]
    return {"Totals": totals, "Methods": methods, "Provenance": records}


def _facts(run: Run) -> pd.DataFrame:
    record = {name: value for name, value in run.record.items() if name not in NOT_FACTS}
    if run.canary:  # `about` may quote the items, as examples.
        record["about"] = {name: run.about.get(name) for name in ("study", "dataset", "source")}
    facts = pd.json_normalize(well_formed(record), max_level=2).T.reset_index()
    facts.columns = ["field", "value"]
    return facts.map(lambda value: without_homes(str(value)))


def what_was_compared(panels: Sequence[Panel]) -> list[Any]:
    sides = {side.name: side.condition for panel in panels for side in panel}
    described = [
        (name, text)
        for name, own in sides.items()
        if (text := own.run.record.get("descriptions", {}).get(own.arm))
    ]
    frame = pd.DataFrame(described, columns=["arm", "what it does"])
    arms = [Table(frame)] if frame["what it does"].nunique() > 1 else frame["what it does"][:1]
    return [_design(panels), *arms, *_example(panels[0], names_model=len(panels) > 1)]


def _design(panels: Sequence[Panel]) -> str:
    sides = [side for panel in panels for side in panel]
    design = _listed(f'"{side.name}"' for side in sides if not side.is_baseline)
    if baselines := _listed(f'"{side.name}"' for side in sides if side.is_baseline):
        design += f" against the baseline {baselines}"
    models = [side.condition.model for side in sides if side.condition.model not in side.name]
    if models:
        design += f", with {_listed(models)}"
    items = {item for side in sides for item in side.trials["item"].unique()}
    return f"{design}, on {counted_as(len(items), 'item')}."


def _listed(names: Iterable[str]) -> str:
    return listed(list(dict.fromkeys(names)))


def _example(panel: Panel, names_model: bool) -> list[Any]:
    """An item that they all have, and on which their requests differ if they do on any."""
    if any(side.condition.run.canary for side in panel):
        return ["The data carries a canary, so the requests are left out."]
    recorded = [side for side in panel if side.condition.run.has_calls]
    by_side = list(map(_trials, recorded))
    shared = sorted(set.intersection(*map(set, by_side))) if recorded else []
    telling = {key: _how_telling([own[key] for own in by_side]) for key in shared}
    key = max(shared, key=telling.__getitem__, default=None)
    if key is None or not telling[key].asking:
        return ["These results hold no request to a model."]

    texts = {side.name: requests_of(own[key]) for side, own in zip(recorded, by_side, strict=True)}
    place = f'item "{key[0]}"' + (f", with {panel[0].condition.model}" if names_model else "")
    if not telling[key].differing:
        same = "The request" if len(texts) == 1 else "They sent the same requests throughout, as"
        return [f"{same} for {place}:", Requests({_listed(texts): texts[recorded[0].name]})]
    which = f"Of the first {MOST_SHOWN}, each" if len(texts) > MOST_SHOWN else "Each"
    return [
        f"{which} one's request for {place}. Orange marks what is dropped from the baseline's, and "
        "blue what is added.",
        Requests(dict(islice(texts.items(), MOST_SHOWN))),
    ]


def _trials(side: Side) -> dict[tuple[str, int], Trial]:
    rows, trials = side.trials[side.trials["place"] != ABSENT], side.condition.run.trials
    return {(own.item, own.turn): trials[own.place] for own in rows.itertuples()}


class _Telling(NamedTuple):
    both_asked: int  # arms whose requests differ from the baseline's, where both made some
    differing: int
    asking: int


def _how_telling(trials: Sequence[Trial]) -> _Telling:
    base, *others = requests = list(map(asked_by, trials))
    differing = [own for own in others if own != base]
    return _Telling(
        sum(bool(own and base) for own in differing), len(differing), sum(map(bool, requests))
    )
