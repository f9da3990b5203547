"""Trials as a table, and that table at a glance."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import pandas as pd

from caseeval.errors import UNFINISHED, UNUSABLE, InputError, not_one_of
from caseeval.models.messages import Json
from caseeval.models.model import as_percent
from caseeval.names import CLUSTERS, blank, fold, name_key, spelled_as
from caseeval.readers.scores import PLACE
from caseeval.redaction import Secrets
from caseeval.runs.items import Factors, Items
from caseeval.runs.methods import ON_OPTIONS, Shares
from caseeval.runs.record import Record, declared
from caseeval.scores import LOGPROB, POOLED, Score, counted, numbers_of, pooled
from caseeval.trial import (
    JUDGE_MEASURES,
    KEYS,
    MEASURES,
    Call,
    Place,
    Trial,
    calls_of,
    paid_for,
    score_names,
    with_inner,
)
from caseeval.values import well_formed

# Columns of `tidy` that only some runs have.
SERVED_MODEL, SERVED_JUDGE, COPY_OF = CALL_COLUMNS = ("served_model", "served_judge", "copy_of")
USAGE = ["model", "calls", "input_tokens", "output_tokens", "cached_tokens", "cost", "saved"]


def trial_frame(trials: Sequence[Trial], record: Record, knows_calls: bool) -> pd.DataFrame:
    """A row per trial: its keys, its scores, and what it cost."""
    if isinstance(trials, TableTrials):
        rows, scores = trials.rows, dict(trials.scores.items())
        has_judge = False
    else:
        names = (*KEYS, "error")
        columns = {name: [well_formed(getattr(trial, name)) for trial in trials] for name in names}
        shared = Secrets().throughout
        rows = pd.DataFrame(columns | {name: shared(columns[name]) for name in ("output", "error")})
        scores = {name: _given_scores(name, trials) for name in score_names(trials)}
        has_judge = any(call.is_judge for trial in trials for call in trial.calls)
    frame = rows[list(KEYS)].copy()
    ungraded = {"correct": pd.Series(None, rows.index, "boolean")}
    for name, given in (scores or ungraded).items():
        frame[name] = _score_column(frame, declared(record, name), given)
    if knows_calls:
        measures = pd.DataFrame([_measures(trial) for trial in trials or [Trial("", "", "", 0)]])
        measures = measures[: len(trials)].astype({"cost": float, "latency": float})
    else:
        measures = pd.DataFrame(dict.fromkeys(MEASURES, math.nan) | {"batched": False}, rows.index)
    spent = ["input_tokens", "output_tokens", "tokens", "cost"]
    if uncalled := record.get("uncalled"):  # They may have called something behind our back.
        measures[spent] = measures[spent].mask(frame["arm"].isin(uncalled), axis=0)
    judged = [pd.DataFrame([_judge_measures(trial) for trial in trials])] if has_judge else []
    return pd.concat([frame, measures.assign(error=rows["error"]), *judged], axis=1)


def with_stated_measures(frame: pd.DataFrame, fields: pd.DataFrame | None) -> pd.DataFrame:
    """What a table of results says that its trials cost, in place of what is unknown."""
    if fields is None:
        return frame
    stated = _stated_measures(fields)
    # A judge that graded the table again has left its own figures.
    unknown = [name for name in stated if name in MEASURES or name not in frame]
    return frame.assign(**_of_each_trial(frame, fields, unknown)) if unknown else frame


def with_trial_fields(frame: pd.DataFrame, fields: pd.DataFrame | None) -> pd.DataFrame:
    """The other columns of a table of results. They are named as the items' fields are."""
    if fields is None:
        return frame
    names = fields.columns.difference([*PLACE, *_stated_measures(fields)], sort=False)
    columns = _of_each_trial(frame, fields, list(names))
    return frame.join(columns.rename(columns=lambda name: _field_name(name, frame)))


def with_factors(frame: pd.DataFrame, factors: Factors, of: str) -> pd.DataFrame:
    """A column for each factor, with the level of each trial's arm, or of its model."""
    columns = {_field_name(name, frame): frame[of].map(own) for name, own in factors.items()}
    return frame.assign(**columns)


def with_item_fields(
    frame: pd.DataFrame, items: Items, besides: Collection[str] = ()
) -> pd.DataFrame:
    """A field with the name of one of the frame's columns is called item_<name>.

    The fields that `besides` names are in the frame already.
    """
    fields = pd.DataFrame(map(well_formed, items.values()), index=list(items))
    own = set(besides) - set(PLACE)
    fields = fields.drop(columns=[name for name in fields if {name, f"item_{name}"} & own])
    fields = fields.rename(columns=lambda name: _field_name(name, frame))
    rows = fields.reindex(frame["item"]).set_axis(frame.index)
    return pd.concat([frame, rows], axis=1)


def cluster_field(items: Items, cluster_by: str | None = None) -> str | None:
    """That field as the items spell it, or else `cluster` or `template` if they have one."""
    # An item finds its field in any spelling, so one spelling of each will do.
    fields = list(
        {fold(key): key for key in {key: None for item in items.values() for key in item}}.values()
    )
    if not cluster_by:
        return next(filter(None, (spelled_as(name, fields) for name in CLUSTERS)), None)
    field = spelled_as(cluster_by, fields)
    if field is None and name_key(cluster_by) != "item":
        raise InputError(not_one_of("cluster_by", cluster_by, [*fields, "item"]))
    return field


def clusters(items: Items, cluster_by: str | None = None) -> dict[str, str]:
    """Each item's cluster, by its `cluster_field` as first spelled, or else itself."""
    field = cluster_field(items, cluster_by)
    spellings: dict[str, str] = {}

    def cluster_of(name: str, value: Any) -> str:
        if blank(value):
            return f"item {name}"
        return spellings.setdefault(name_key(value), well_formed(f"cluster {value}"))

    return {
        name: cluster_of(name, item.get(field) if field else None) for name, item in items.items()
    }


def call_columns(trials: Sequence[Trial]) -> dict[str, list[str | None]]:
    """What the calls show that a verdict must allow for, where they show anything."""

    versions = defaultdict(set)
    for call in calls_of(trials):
        versions[call.helper].add(call.reply.served)

    def served(calls: list[Call]) -> str | None:
        """A helper is named only if the provider changed it during the run."""
        named = (own for own in calls if not own.helper or len(versions[own.helper] - {None}) > 1)
        return ", ".join(sorted({own.reply.served for own in named if own.reply.served})) or None

    first_of = _first_copies(trials)
    has_copies = len(set(first_of.values())) < len(first_of)
    columns: dict[str, list[str | None]] = {
        SERVED_MODEL: [served(trial.arm_calls) for trial in trials],
        SERVED_JUDGE: [served(trial.judge_calls) for trial in trials],
        COPY_OF: [first_of.get(trial.item, trial.item) for trial in trials if has_copies],
    }
    return {name: values for name, values in columns.items() if any(values)}


def _first_copies(trials: Sequence[Trial]) -> dict[str, str]:
    """For each item that made calls, the first that made the very same ones in every arm.

    A trial that failed tells no two items apart.
    """
    made: dict[str, set[tuple[Place, frozenset[str]]]] = defaultdict(set)
    for trial in trials:
        if trial.is_finished:
            keys = frozenset(call.key for call in trial.arm_calls)
            made[trial.item].add((trial.place._replace(item=""), keys))
    first_of: dict[str, str] = {}
    firsts_with: dict[tuple[Place, frozenset[str]], list[str]] = defaultdict(list)
    for item, own in sorted(made.items(), key=lambda pair: (-len(pair[1]), pair[0])):
        if any(keys for _, keys in own):
            alike = min((firsts_with[calls] for calls in own), key=len)
            first_of[item] = next((first for first in alike if own <= made[first]), item)
            for calls in own if first_of[item] == item else ():
                firsts_with[calls].append(item)
    return first_of


def graded_names(trials: Sequence[Trial]) -> list[str]:
    return list(trials.scores) if isinstance(trials, TableTrials) else score_names(trials)


def trials_among(trials: Sequence[Trial], kept: pd.Series) -> Sequence[Trial]:
    if isinstance(trials, TableTrials):
        parts = (part[kept].reset_index(drop=True) for part in (trials.rows, trials.scores))
        return TableTrials(*parts)
    return list(compress(trials, kept))


def _field_name(name: str, frame: pd.DataFrame) -> str:
    return f"item_{name}" if name in frame else name


def _stated_measures(fields: pd.DataFrame) -> list[str]:
    numeric = fields.select_dtypes(["number", "boolean"])
    return [name for name in (*MEASURES, *JUDGE_MEASURES) if name in numeric]


def _of_each_trial(frame: pd.DataFrame, fields: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    matched = frame[PLACE].merge(fields[[*PLACE, *names]], on=PLACE, how="left")
    return matched[names].set_axis(frame.index)


def _given_scores(name: str, trials: Sequence[Trial]) -> pd.Series:
    values = [well_formed(trial.scores.get(name)) for trial in trials]
    kinds = {type(value) for value in values if value is not None}
    if str in kinds:
        return pd.Series(Secrets().throughout(values))
    return pd.Series(values, dtype="boolean" if kinds <= {bool} else float)


def _score_column(frame: pd.DataFrame, score: Score, given: pd.Series) -> pd.Series:
    if not pd.api.types.is_numeric_dtype(given):
        return given
    table = frame[["status"]].assign(**{score.name: given})
    return counted(table, score.seen_in([table]))["score"].astype(given.dtype)


def _measures(trial: Trial) -> Json:
    calls = list(with_inner(trial.arm_calls))
    read, written = _tokens(calls)
    seconds = [call.reply.latency or math.nan for call in trial.arm_calls] or [math.nan]
    return {
        "calls": len(calls),
        "stored_calls": sum(
            len([*with_inner([own])]) for own in trial.arm_calls if own.reply.stored
        ),
        "input_tokens": read,
        "output_tokens": written,
        "tokens": read + written,
        "cost": _cost(calls),
        "latency": trial.seconds or sum(seconds),
        "batched": any(call.reply.batched for call in calls),
    }


def _judge_measures(trial: Trial) -> Json:
    calls = list(with_inner(trial.judge_calls))
    return {
        "judge_calls": sum(not call.is_to_a_function for call in calls),
        "judge_tokens": sum(_tokens(calls)),
        "judge_cost": _cost(calls),
    }


def usage(trials: Sequence[Trial], judge: str) -> pd.DataFrame:
    """A row for each model or function. A call that trials share counts once."""
    by_model: dict[str, list[Call]] = defaultdict(list)
    for trial in trials:
        for call in with_inner(trial.calls):
            by_model[call.helper or (judge if call.is_judge else trial.model)].append(call)
    rows = [
        (
            *(name, len(calls), *_tokens(calls)),
            sum(call.reply.usage.cache_read_tokens for call in calls),
            _cost(calls),
            sum(call.reply.saved for call in calls),
        )
        for name, calls in zip(by_model, map(paid_for, by_model.values()), strict=True)
    ]
    return pd.DataFrame(rows, columns=USAGE)


def _tokens(calls: Collection[Call]) -> tuple[float, float]:
    """Read and written, by the models; NaN if any model's are unknown, or only functions ran."""
    counted = [own.reply for own in calls if not (own.is_to_a_function and own.reply.unmetered)]
    if any(reply.unmetered for reply in counted) or (calls and not counted):
        return math.nan, math.nan
    return (
        sum(reply.usage.input_tokens for reply in counted),
        sum(reply.usage.output_tokens for reply in counted),
    )


def _cost(calls: Collection[Call]) -> float:
    return float(sum(math.nan if own.reply.cost is None else own.reply.cost for own in calls))


@dataclass(eq=False)
class TableTrials(Sequence[Trial]):
    """Analysis reads the two frames, so a `Trial` is made only once something asks for one."""

    rows: pd.DataFrame  # each column is a field of `Trial`
    scores: pd.DataFrame

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, at: Any) -> Any:
        return self._trials[at]

    def __iter__(self) -> Iterator[Trial]:
        return iter(self._trials)

    @cached_property
    def _trials(self) -> list[Trial]:
        scores = _records(self.scores) or [{} for _ in range(len(self))]
        rows = _records(self.rows)
        return [Trial(**row, scores=own) for row, own in zip(rows, scores, strict=True)]


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def summary(
    groups: Any, metrics: Sequence[Score], shares: Shares, sums: Collection[str]
) -> pd.DataFrame:
    """`groups` are a frame's. `sums` names the scores that are pooled, and have no mean."""
    rows = [
        dict(zip(groups.keys, names, strict=True)) | _row(part, metrics, sums)
        for names, part in groups
    ]
    table = pd.DataFrame(rows)
    if shares:
        found = [shares.get((row["model"], row["arm"])) for row in rows]
        table[ON_OPTIONS] = ["" if share is None else as_percent(share) for share in found]
    return table if table["unscored"].any() else table.drop(columns="unscored")


def omissions(groups: Any, metrics: Sequence[Score]) -> list[str]:
    """A note for each arm whose means leave trials out."""
    notes = []
    for names, part in groups:
        partial = [note for metric in metrics if (note := _omission(part, metric))]
        if partial:
            notes.append(f"{', '.join(names)}: {'; '.join(partial)}.")
    return notes


def spoiled_scores(frame: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """A note for each score that has no mean, because a text stands among its numbers."""
    notes = []
    for name in names:
        if frame[name].dtype == object and pd.to_numeric(frame[name], errors="coerce").count():
            try:
                numbers_of(frame, name)
            except InputError as error:
                notes.append(str(error))
    return notes


def _row(part: pd.DataFrame, metrics: Sequence[Score], sums: Collection[str]) -> Json:
    statuses = Counter(part["status"])
    scores = part[[metric.name for metric in metrics]].astype(float)
    means = scores.mean()
    for name in (own for own in sums if own in scores and scores[own].count()):
        size = scores[POOLED[name]].mean() if POOLED[name] else 1
        means[name] = pooled(name, means[LOGPROB], size)
    if sums:
        means = means.drop([LOGPROB, *POOLED.values()], errors="ignore")
    if "dataset" in part:  # Each has scores of its own.
        scores = scores.dropna(axis=1, how="all")
    row = {
        "trials": len(part),
        **means.round(3),
        **{status: statuses[status] for status in (*UNUSABLE, *UNFINISHED)},
        "calls": _total(part["calls"]),
        "tokens": _total(part["tokens"]),
        "USD": _total(part["cost"], "{:.4f}"),
    }
    if "judge_calls" in part:
        row["judge calls"] = _total(part["judge_calls"])
        row["judge tokens"] = _total(part["judge_tokens"])
        row["judge USD"] = _total(part["judge_cost"], "{:.4f}")
    lacks_score = (part["status"] == "ok") & scores.isna().any(axis=1)
    return row | {"unscored": int(lacks_score.sum())}


def _total(values: pd.Series, form: str = "") -> object:
    if values.isna().any():
        return "unknown"
    return form.format(values.sum()) if form else int(values.sum())


def _omission(part: pd.DataFrame, metric: Score) -> str:
    values = counted(part, metric)
    scored = values["score"].count()
    if scored in (0, len(part)):
        return ""
    note = f"{metric.name} is over {scored} of {len(part)} trials"
    if not metric.is_rate:
        return note
    least, most = values["least"].mean(), values["most"].mean()
    return f"{note}, and with the rest could be {least:.3g} to {most:.3g}"
