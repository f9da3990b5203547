"""People's labels, from a score or from filled sheets, and whether they can correct a judge."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from caseeval import workspace
from caseeval.analysis.difference import Difference
from caseeval.analysis.estimators import LABELS, Corrected
from caseeval.analysis.metric import chosen_metric
from caseeval.analysis.result import Note
from caseeval.errors import InputError, not_one_of
from caseeval.names import CLUSTERS, TRUTH_VALUES, fold, spelled_as
from caseeval.readers.rows import Row
from caseeval.runs import label_sheet
from caseeval.runs.label_sheet import LABEL, MUST_BE_RANDOM, RowId
from caseeval.runs.load import load_run
from caseeval.runs.methods import UNCHECKED
from caseeval.runs.run import Run
from caseeval.scores import Score, counted, numbers_of
from caseeval.stats.correction import FEWEST_LABELLED, sample_p
from caseeval.stats.intervals import is_binary

Human = str | Path | Sequence[str | Path]
# Along each run's frame, the `label`, which is NaN where there is none, and whether it `is_blank`:
# people were asked for it and gave none.
Labels = dict[Run, pd.DataFrame]
WORDS = {**TRUTH_VALUES, "y": True, "n": False}
DOUBTFUL = 0.005  # the chance that a random sample would look so unlike one
IMPOSSIBLE = 1e-6
NEARLY_ALL = 0.8  # of the trials; with so many labelled, the choice of the rest matters little
# What would be the same in a random sample as in all the trials.
TRAITS = {
    "judge": "the judge scores them unlike the rest",
    "split": "they were chosen by whether the arms' scores differ",
    "place": "they lie towards one end of the data",
}
HARMLESS_IF_SHUFFLED = "place"
SOURCES = {"judge": "judge alone", "labels": "labels alone"}  # by the prefix of their columns
CORRECTED = "corrected by people's labels"


def all_labels(runs: Sequence[Run], metric: Score, human: Human) -> Labels:
    """A sheet also has labels of replies that were invalid, or on which the judge failed."""
    if metric.is_cost:
        raise InputError(f"{metric.name} is measured, not judged, so it takes no human labels.")
    if name := _score_named(runs, human):
        labels = _with_blanks({run: _from_score(run, metric, name) for run in runs})
    else:
        labels = _from_sheets(runs, metric, _sheets(human))
    _check_same_scale(labels, metric)
    return labels


def sheet_cautions(runs: Sequence[Run], human: Human) -> list[Note]:
    """What must be said of labels that a grader wrote, or that answer another question."""
    paths = [] if _score_named(runs, human) else _sheets(human)
    rows = [row for path in paths for _, row in label_sheet.read(path)]
    holds = {
        label_sheet.STAND_IN: any(map(label_sheet.is_stand_in, rows)),
        label_sheet.OTHER_CRITERION: any(label_sheet.asks_otherwise(row, runs) for row in rows),
    }
    return [Note(caution, "check") for caution, is_so in holds.items() if is_so]


def of_one_system(run: Run, human: Human | None) -> Run:
    """A table of `id, judge, human` was read as two models. Naming one as people says otherwise."""
    models = run.frame["model"].unique() if run.is_table and isinstance(human, str) else ()
    if not spelled_as(human, models) or fold(human) in map(fold, run.tidy):
        return run
    scores = run.frame.pivot(index=["item", "repeat"], columns="model", values="score")[models]
    rows = scores.reset_index().join(pd.DataFrame(run.items).T.filter(CLUSTERS), on="item")
    return replace(load_run(rows.assign(arm=run.label)), label=run.label, path=run.path)


def judges_metric(runs: Sequence[Run], metric: Any, human: Human | None) -> Any:
    """`metric` as given. By default it is the first score that is not the people's."""
    people = _score_named(runs, human) if metric is None and human is not None else None
    if people is None:
        return metric
    return next((name for name in runs[0].metrics if fold(name) != fold(people)), None)


def judges_scores(run: Run, metric: Score) -> pd.Series:
    """NaN where the judge gave no score, as for an unusable reply."""
    values = counted(run.tidy, metric)
    return values["score"].mask(values["unusable"])


def _score_named(runs: Sequence[Run], human: Human) -> str | None:
    """None if `human` is one or more sheets."""
    name, *others = _listed(human)
    if others or not isinstance(name, str):
        return None
    if any(fold(name) in map(fold, run.tidy) for run in runs):
        return name
    path = workspace.located(name)
    if path.suffix or path.exists():
        return None
    scores = [score for run in runs for score in run.metrics]
    raise InputError(f"{not_one_of('human', name, scores)} Or give the path of a filled sheet.")


def _sheets(human: Human) -> list[Path]:
    return [workspace.located(path) for path in _listed(human)]


def _from_score(run: Run, metric: Score, name: str) -> pd.Series:
    people = chosen_metric([run], name)
    if people.name == metric.name:
        raise InputError(
            f"\"{name}\" cannot be both the judge's score and the people's. Name the judge's with "
            "metric=."
        )
    return counted(run.tidy, people)["score"].where(run.frame["status"] == "ok")


def _with_blanks(labels: dict[Run, pd.Series]) -> Labels:
    """If one arm has nearly all the items that any has labelled, people were asked about items."""
    places = {run: pd.MultiIndex.from_frame(run.frame[["item", "repeat"]]) for run in labels}
    asked = {place for run, own in labels.items() for place in places[run][own.notna()]}
    counts = (
        own.groupby([run.frame["model"], run.frame["arm"]]).count() for run, own in labels.items()
    )
    is_by_item = max(own.max() for own in counts) >= NEARLY_ALL * len(asked)
    return {
        run: pd.DataFrame(
            {"label": own, "is_blank": own.isna() & places[run].isin(asked) & is_by_item}
        )
        for run, own in labels.items()
    }


def _listed(human: Human) -> list[str | Path]:
    given: list[Any] = list(human) if isinstance(human, list | tuple) else [human]
    if not given or not all(isinstance(own, str | Path) for own in given):
        raise InputError(
            f"human is the name of a score, or the path of a filled sheet, not {human!r:.80}."
        )
    return given


def _from_sheets(runs: Sequence[Run], metric: Score, paths: list[Path]) -> Labels:
    ids = {run: label_sheet.row_ids(run) for run in runs}
    is_yes_no = metric.is_rate and all(
        is_binary(judges_scores(run, metric).dropna()) for run in runs
    )
    found: dict[Run, dict[str, tuple[float, Row]]] = {run: {} for run in runs}
    was_asked = {run: pd.Series(False, run.frame.index) for run in runs}
    for path in paths:
        rows = label_sheet.read(path)
        filled = [(row_id, row) for row_id, row in rows if label_sheet.is_labelled(row)]
        owners = _owners(rows, ids)
        if not filled:
            raise InputError(f'{path.name} has no labels yet. Fill in its column "{LABEL}".')
        for run in owners:
            was_asked[run] |= _asked_for(rows, run, ids[run])
        for row_id, row in filled:
            label = _label(row, metric, is_yes_no)
            for run in owners:
                earlier, its_row = found[run].setdefault(row_id.place, (label, row))
                if earlier != label:
                    raise InputError(
                        f"{row.where}: this output has another label in {its_row.where}. Settle "
                        "on one, and leave the other empty."
                    )
    labels = {}
    for run in runs:
        by_place = {place: label for place, (label, _) in found[run].items()}
        values = [by_place.get(row_id.place, math.nan) for row_id in ids[run]]
        label = pd.Series(values, index=run.frame.index, dtype=float)
        labels[run] = pd.DataFrame({"label": label, "is_blank": was_asked[run] & label.isna()})
    return labels


def _asked_for(rows: list[tuple[RowId, Row]], run: Run, ids: list[RowId]) -> pd.Series:
    """Each trial of the sheet's arms on the items that people reached, even if its row is gone.

    Items that are wholly blank at the end of the draw are where someone stopped. A sheet whose ids
    lack their seed is taken to be in the order of its draw.
    """
    trials = run.frame[["item", "model", "arm"]].set_axis([own.place for own in ids])
    places, seed = [row_id.place for row_id, _ in rows], rows[0][0].seed
    item_at = dict(zip(trials.index, trials["item"], strict=True))
    order = (
        label_sheet.drawn(run, int(seed)) if seed else list(dict.fromkeys(map(item_at.get, places)))
    )
    labelled = {item_at.get(row_id.place) for row_id, row in rows if label_sheet.is_labelled(row)}
    items = order[: max((at + 1 for at, item in enumerate(order) if item in labelled), default=0)]
    arms = pd.MultiIndex.from_frame(trials[["model", "arm"]])
    is_asked = trials["item"].isin(items) & arms.isin(arms[trials.index.isin(places)])
    return is_asked.set_axis(run.frame.index)


def _owners(rows: list[tuple[RowId, Row]], ids: dict[Run, list[RowId]]) -> list[Run]:
    """The runs that a sheet was made from. A cut of such a run is one too."""
    misfits = {run: _misfit(rows, run, own) for run, own in ids.items()}
    owners = [run for run, misfit in misfits.items() if not misfit]
    if not owners:
        raise InputError(" ".join(misfits.values()))
    return owners


def _misfit(rows: list[tuple[RowId, Row]], run: Run, ids: list[RowId]) -> str:
    """Why the sheet is not this run's; empty if it is."""
    by_place, draws = {own.place: own for own in ids}, run.draws
    is_cut = len(draws) > 1
    known = [(row_id, row) for row_id, row in rows if row_id.place in by_place]
    if not known or (len(known) < len(rows) and not is_cut):
        row = next(row for row_id, row in rows if row_id.place not in by_place)
        return (
            f"{row.where}: {run.label} has no such trial, so the sheet is from another run. Give "
            "the run that it was made from, or make a sheet for this one."
        )
    for row_id, row in known:
        if row_id.output != by_place[row_id.place].output:
            return (
                f"{row.where}: {run.label} has another output here, so the sheet is from another "
                "run, or the outputs have changed since. Make a new sheet."
            )
        if row_id.draw not in draws:
            return (
                f"{row.where}: the sheet was drawn from other items than {run.label} has, so it is "
                "no random sample of them. Cut the run to those items with run.where(...), or "
                "make a new sheet."
            )
    return ""


def _label(row: Row, metric: Score, is_yes_no: bool) -> float:
    value = _value(row, takes_words=metric.is_rate)
    if is_yes_no:
        fits, wanted = value in (0, 1), "yes or no"
    elif math.isfinite(metric.span):
        fits = metric.low <= value <= metric.high
        wanted = f"a number from {metric.low:g} to {metric.high:g}"
    else:
        fits, wanted = not math.isnan(value), "a number on the judge's scale"
    if not fits:
        raise InputError(
            f'{row.where}: "{row[LABEL]!s:.40}" cannot be read as a label for {metric.name}. '
            f"Write {wanted}, or leave it empty."
        )
    return value


def _value(row: Row, takes_words: bool) -> float:
    """NaN if the label cannot be read."""
    word = fold(row[LABEL])
    if word in WORDS:
        return float(WORDS[word]) if takes_words else math.nan
    try:
        return row.number(LABEL)
    except InputError:
        return math.nan


def _check_same_scale(labels: Labels, metric: Score) -> None:
    people = pd.concat(labels.values(), ignore_index=True)["label"]
    judge = pd.concat([judges_scores(run, metric) for run in labels], ignore_index=True)
    judge, people = judge[people.notna()].dropna(), people.dropna()
    if judge.empty:
        raise InputError(f"No trial has both a label and the judge's {metric.name}.")
    is_yes_no_for_a_scale = is_binary(people) and judge.max() > 2
    if is_yes_no_for_a_scale or not people.between(metric.low, metric.high).all():
        raise InputError(
            f"The labels run from {people.min():g} to {people.max():g}, and the judge's "
            f"{metric.name} from {judge.min():g} to {judge.max():g}. Put both on one scale."
        )


class Check(NamedTuple):
    """How far a judge is checked."""

    labels: dict[Run, pd.DataFrame]  # the columns `LABELS`, along each run's frame
    cautions: Sequence[Note] = ()
    doubt: str = ""  # why its scores can give no verdict


def check_of(runs: Sequence[Run], metric: Score, human: Human | None, clusters: pd.Series) -> Check:
    """`clusters` has each item's."""
    if human is None:
        return _unchecked(runs, metric)
    if not metric.is_mean:
        raise InputError(
            f"People's labels correct the mean of a judge's score, which {metric.name} is not. "
            "Leave out human=, or name the score as the metric."
        )
    labels = all_labels(runs, metric, human)
    cautions = sheet_cautions(runs, human)
    unlike, is_harmful = _unlike_a_sample(_judged_trials(labels, metric, clusters))
    if unlike and not is_harmful:
        cautions.append(Note(unlike, "check"))
    bounded = {run: _bounded(own, run, metric) for run, own in labels.items()}
    return Check(bounded, cautions, unlike if is_harmful else "")


def _unchecked(runs: Sequence[Run], metric: Score) -> Check:
    """A judge that gives one score to everything may not be reading at all."""
    judged = [(run, name) for run in runs for name in run.judged if name in metric.reads]
    if not judged:
        return Check({})
    given = {
        (name, own) for run, name in judged for own in numbers_of(run.frame, name).dropna().unique()
    }
    never_varies = len(given) == len({name for _, name in judged})
    doubt = "the judge gave every output the same score, and no labels check it (human=)"
    return Check({}, [Note(UNCHECKED, "check")], doubt if never_varies else "")


def _bounded(labels: pd.DataFrame, run: Run, metric: Score) -> pd.DataFrame:
    """Of the usable replies: each label, and the least and the most that it could be."""
    is_ok, (low, high) = run.frame["status"] == "ok", metric.bounds
    label, is_blank = labels["label"].where(is_ok), labels["is_blank"] & is_ok
    ends = (label, label.mask(is_blank, low), label.mask(is_blank, high))
    return pd.DataFrame(dict(zip(LABELS.values(), ends, strict=True)))


def check_enough(own: Difference, name: str, is_slice: bool) -> None:
    """Refuse too few labels to correct a difference or an entry, or labels on only part of it."""
    if not isinstance(own.estimator, Corrected):
        return
    own.estimator.check_even(own.pairs)
    labelled = own.estimator.labelled(own.complete)
    if labelled >= FEWEST_LABELLED:
        return
    remedies = ["Label more"]
    if is_clustered := len(np.unique(own.pairs.cluster)) < own.pairs.item_count:
        remedies.append('give cluster_by="item" if the items are independent')
    if is_slice:
        remedies.append("keep only the larger slices with run.where(...), or leave out by=")
    else:
        remedies.append("give a sheet for each run, or leave out an arm with run.where(...)")
    raise InputError(
        f"{name} has labels on {labelled} {'clusters' if is_clustered else 'items'}, and a "
        f"correction needs at least {FEWEST_LABELLED} for every arm. {', '.join(remedies)}."
    )


def corrected_by(labelled: Iterable[int]) -> str:
    """A clause, from each row's count of labelled items."""
    fewest, *others = sorted(set(labelled))
    items = f"{fewest} to {others[-1]}" if others else fewest
    return f"The judge's scores are {CORRECTED} on {items} items"


def _judged_trials(labels: Labels, metric: Score, clusters: pd.Series) -> pd.DataFrame:
    """Those that the judge scored, with each of the `TRAITS`."""
    parts = [
        run.frame[["item", "model", "arm"]].assign(
            run=at,
            judge=judges_scores(run, metric),
            is_labelled=own["label"].notna() | own["is_blank"],
            cluster=run.frame["item"].map(clusters),
            place=run.frame["item"].factorize()[0],
        )
        for at, (run, own) in enumerate(labels.items())
    ]
    trials = pd.concat(parts, ignore_index=True).dropna(subset="judge")
    return trials.assign(split=trials.groupby("item")["judge"].transform("std", ddof=0))


def _unlike_a_sample(trials: pd.DataFrame) -> tuple[str, bool]:
    """How the labelled trials may be no random sample, and whether that does harm.

    If they surely are none, it raises.
    """
    tests, doubts = sorted(_tests_of_randomness(trials)), []
    for p, trait, name, share in tests:
        is_harmful = share < NEARLY_ALL and trait != HARMLESS_IF_SHUFFLED
        if is_harmful and p * len(tests) < IMPOSSIBLE:
            raise InputError(
                f"The labelled trials of {name} are no random sample: {TRAITS[trait]}. A "
                "correction from them would be wrong. Label the items that run.label_sheet draws, "
                "and skip none for what it says."
            )
        if p * len(tests) < DOUBTFUL:
            doubts.append((f"{MUST_BE_RANDOM}, but {TRAITS[trait]}", is_harmful))
    return max(doubts, key=lambda own: own[1], default=("", False))


def _tests_of_randomness(trials: pd.DataFrame) -> Iterator[tuple[float, str, str, float]]:
    """For each arm and trait: the p-value, the trait, the arm's name, and its share labelled."""
    for (_, model, arm), own in trials.groupby(["run", "model", "arm"], sort=False):
        if own["is_labelled"].sum() < FEWEST_LABELLED:
            continue
        for trait in TRAITS:
            p = sample_p(own[trait], own["is_labelled"], own["cluster"].factorize()[0].tolist())
            yield p, trait, f'"{arm}" on {model}', own["is_labelled"].mean()


def as_labelled(runs: Sequence[Run], metric: Score, human: Human) -> Score:
    """A judge's score means what the labels mean: yes or no, and as `correct` if they are that."""
    people = _score_named(runs, human)
    if metric.lower_is_better is None and people:
        metric = replace(metric, lower_is_better=chosen_metric(runs, people).lower_is_better)
    if metric.is_mean and not metric.is_cost and math.isinf(metric.span):
        is_yes_no = all(is_binary(judges_scores(run, metric).dropna()) for run in runs)
        return replace(metric, low=0, high=1) if is_yes_no else metric
    return metric
