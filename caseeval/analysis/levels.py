"""A factor whose levels are a sample, as seeds and formats are: its arms become one condition."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import pandas as pd

from caseeval.analysis.pairing import Condition
from caseeval.analysis.result import counted_as
from caseeval.errors import InputError
from caseeval.names import SEED
from caseeval.runs.slices import known_column, slice_keys
from caseeval.scores import LEVEL

Over = str | Literal[False] | None
REPEAT = "repeat"


def sampled(conditions: Sequence[Condition], over: Over, fewest: int) -> list[Condition]:
    """The conditions, with their levels as repeats. Folding must leave `fewest` of them."""
    runs = list(dict.fromkeys(own.run for own in conditions))
    if over is False:
        return list(conditions)
    if over is None:
        with_seeds = [own for own in conditions if own.run.trial_fields is not None]
        if not any(SEED in own.trials and _is_crossed(own.trials, SEED) for own in with_seeds):
            return list(conditions)
    columns = [name for run in runs for name in run.tidy if name not in run.frame]
    outcomes = [name for run in runs for name in run.frame]
    name = known_column("over", over or SEED, [*columns, "model", "arm", REPEAT], outcomes)

    groups = defaultdict(list)
    for own in conditions:
        model, arm = own.without(name)
        # With nothing else to name them, two arms with a seed each may well be two recipes.
        is_known = over or (model and arm)
        groups[own.run, *((model, arm) if is_known else own.key)].append(own)
    parts = list(groups.values()) if len(groups) >= fewest else [[own] for own in conditions]
    return [_folded(part, name, is_asked=bool(over)) for part in parts]


def _folded(parts: Sequence[Condition], name: str, is_asked: bool) -> Condition:
    first, trials = parts[0], pd.concat([own.trials for own in parts])
    if name not in trials:
        trials = trials.assign(**{name: None})
    if not _is_crossed(trials, name):
        if not is_asked:
            return replace(first, trials=first.trials.assign(**{LEVEL: ""}))
        raise InputError(
            f'over takes a factor at each of whose levels all the items were run, and "{name}" '
            f'differs from item to item. If such items belong together, give cluster_by="{name}".'
        )
    level, levels = pd.factorize(pd.Series(slice_keys(trials[name])), sort=True)
    turn = trials.sort_values(REPEAT).groupby(["item", pd.Series(level, trials.index)]).cumcount()
    tries = turn.max() + 1
    trials = trials.assign(repeat=level * tries + turn[trials.index], **{LEVEL: levels[level]})
    if len(parts) == 1:
        return replace(first, trials=trials, over=name)
    model, arm = (own or counted_as(len(levels), name) for own in first.without(name))
    factors, model_factors = (
        {key: value for key, value in own.items() if key != name}
        for own in (first.factors, first.model_factors)
    )
    return Condition(first.run, arm, model, trials, factors, model_factors, name)


def _is_crossed(trials: pd.DataFrame, name: str) -> bool:
    """Whether its levels were tried on the same items, unlike a seed for each trial."""
    values = pd.Series(slice_keys(trials[name]), trials.index)
    return bool(2 * values.groupby(trials["item"]).nunique().max() > values.nunique())
