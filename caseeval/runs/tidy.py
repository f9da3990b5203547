"""Trials as a table."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd

from caseeval.errors import InputError, not_one_of
from caseeval.models.types import Json, Reply
from caseeval.readers.rows import blank
from caseeval.runs.columns import KEYS
from caseeval.runs.counting import counted, metric_of
from caseeval.runs.items import Items
from caseeval.runs.trial import Trial, score_names

CLUSTER_FIELDS = ("cluster", "template")


def trial_frame(
    trials: Sequence[Trial], directions: Mapping[str, bool], knows_calls: bool
) -> pd.DataFrame:
    """A row per trial: its keys, its scores, and what it cost."""
    frame = pd.DataFrame({key: [getattr(trial, key) for trial in trials] for key in KEYS})
    for name in score_names(trials):
        frame[name] = _score_column(frame, name, trials, directions)
    has_judge = any(call.is_judge for trial in trials for call in trial.calls)
    measures = pd.DataFrame([_measures(trial) for trial in trials or [Trial("", "", "", 0)]])
    measures = measures[: len(trials)].astype({"cost": float, "latency": float})
    if not knows_calls:
        measures[measures.columns.drop(["batched", "error"])] = math.nan
    judged = [pd.DataFrame([_judge_measures(trial) for trial in trials])] if has_judge else []
    return pd.concat([frame, measures, *judged], axis=1)


def with_item_fields(frame: pd.DataFrame, items: Items) -> pd.DataFrame:
    """A field with the name of one of the frame's columns is called item_<name>."""
    fields = pd.DataFrame([dict(item) for item in items.values()], index=list(items))
    fields = fields.rename(columns=lambda name: f"item_{name}" if name in frame else name)
    rows = fields.reindex(frame["item"]).set_axis(frame.index)
    return pd.concat([frame, rows], axis=1)


def clusters(items: Items, cluster_by: str | None = None) -> dict[str, str]:
    """Each item's cluster, by that field, or else by `cluster` or `template`, or else itself."""
    fields = {str(key).lower(): key for item in items.values() for key in item}
    if cluster_by and cluster_by.lower() not in (*fields, "item"):
        raise InputError(not_one_of("cluster_by", cluster_by, [*fields, "item"]))
    wanted = [cluster_by.lower()] if cluster_by else CLUSTER_FIELDS
    field = next((fields[name] for name in wanted if name in fields), None)
    return {
        name: f"item {name}"
        if field is None or blank(item.get(field))
        else f"cluster {item[field]}"
        for name, item in items.items()
    }


def _score_column(
    frame: pd.DataFrame, name: str, trials: Sequence[Trial], directions: Mapping[str, bool]
) -> pd.Series:
    values = [trial.scores.get(name) for trial in trials]
    kinds = {type(value) for value in values if value is not None}
    if str in kinds:
        return pd.Series(values)
    table = frame[["status"]].assign(**{name: pd.Series(values, dtype=float)})
    scores = counted(table, metric_of(name, [table], directions))["score"]
    return scores.astype("boolean") if kinds <= {bool} else scores


def _measures(trial: Trial) -> Json:
    replies = [call.reply for call in trial.arm_calls]
    read, written = _tokens(replies)
    return {
        "calls": len(replies),
        "stored_calls": sum(reply.stored for reply in replies),
        "input_tokens": read,
        "output_tokens": written,
        "tokens": read + written,
        "cost": _cost(replies),
        "latency": trial.seconds or sum(reply.latency for reply in replies),
        "batched": any(reply.batched for reply in replies),
        "error": trial.error,
    }


def _judge_measures(trial: Trial) -> Json:
    replies = [call.reply for call in trial.judge_calls]
    return {
        "judge_calls": len(replies),
        "judge_tokens": sum(_tokens(replies)),
        "judge_cost": _cost(replies),
    }


def _tokens(replies: list[Reply]) -> tuple[float, float]:
    """Read and written; NaN if any reply's are unknown."""
    if any(reply.unmetered for reply in replies):
        return math.nan, math.nan
    return (
        sum(reply.usage.input_tokens for reply in replies),
        sum(reply.usage.output_tokens for reply in replies),
    )


def _cost(replies: list[Reply]) -> float:
    return float(sum(math.nan if reply.cost is None else reply.cost for reply in replies))
