"""A factor whose levels are a sample, as seeds and formats are: its arms become one condition."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import pandas as pd

from caseeval.analysis.pairing import SEED_TOO, Condition
from caseeval.analysis.result import counted_as
from caseeval.errors import InputError
from caseeval.names import SEED, fold
from caseeval.readers.reported import UNKNOWN_MODEL
from caseeval.runs.load import load_runs
from caseeval.runs.run import Run
from caseeval.runs.slices import known_column, slice_key, slice_keys
from caseeval.scores import LEVEL

Over = str | Literal[False] | None
REPEAT = "repeat"


def as_one_table(runs: list[Run], over: str) -> list[Run]:
    """Tables that each hold some levels of an arm, as a file for each seed does, are joined."""
    if len(runs) < 2 or not all(run.is_table and fold(over) in run.tidy for run in runs):
        return runs
    rows = pd.concat([run.tidy.assign(table=run.label) for run in runs], ignore_index=True)
    levels = pd.Series(slice_keys(rows[fold(over)]), rows.index)
    # With several levels in it, a file that names no arm is an arm.
    is_one_each = levels.groupby([rows["table"], rows["model"]]).nunique().max() == 1
    are_unnamed = rows["arm"].equals(rows["table"]) and UNKNOWN_MODEL not in set(rows["model"])
    if are_unnamed and is_one_each:
        rows["arm"] = "table"  # It was only the file's name.
    tables = rows.assign(level=levels)[["table", "model", "arm", "level"]]
    tables = tables.drop_duplicates().drop(columns="table")
    are_parts = tables.duplicated(["model", "arm"]).any() and not tables.duplicated().any()
    if not are_parts or rows.groupby(["model", "arm"])["table"].nunique().max() == 1:
        return runs
    [whole] = load_runs([rows.drop(columns="table")], over)
    if are_unnamed:
        whole.about["joined"] = [run.label for run in runs]
    return [whole]


def sampled(conditions: Sequence[Condition], over: Over, fewest: int) -> list[Condition]:
    """The conditions, with their levels as repeats. Folding must leave `fewest` of them."""
    if over is False or (over is None and not any(map(_has_seeds, conditions))):
        return list(conditions)
    runs = list(dict.fromkeys(own.run for own in conditions))
    columns = [name for run in runs for name in run.tidy if name not in run.frame]
    outcomes = [name for run in runs for name in run.frame]
    name = known_column("over", over or SEED, [*columns, "model", "arm", REPEAT], outcomes)

    for names in ((name, SEED), (name,)):
        groups = defaultdict(list)
        for own in conditions:
            model, arm = own.without(*names)
            # With nothing else to name them, two arms with a seed each may well be two recipes.
            is_known = over or (model and arm)
            groups[own.run, *((model, arm) if is_known else own.key)].append(own)
        if len(groups) >= fewest:
            return [_folded(_apart(own, names), names, bool(over)) for own in groups.values()]
    return [_folded([own], names, bool(over)) for own in conditions]


def lacks_tries(conditions: Sequence[Condition], k: int) -> bool:
    """Whether no level has k tries at an item."""
    folded = [own.trials for own in conditions if own.over]
    return bool(folded) and all(own.groupby(["item", LEVEL]).size().max() < k for own in folded)


def _has_seeds(own: Condition) -> bool:
    """As a factor, or in a table's column. An item's own field of that name is none."""
    is_in_table = own.run.trial_fields is not None and SEED in own.trials
    is_factor = SEED in own.factors or SEED in own.model_factors
    return is_factor or (is_in_table and _is_crossed(own.trials, SEED))


def _apart(parts: list[Condition], names: Sequence[str]) -> list[Condition]:
    seen: dict[tuple[str, ...], Condition] = {}
    for own in parts:
        levels = tuple(slice_key(own.trials.iloc[0].get(name)) for name in names)
        if (twin := seen.setdefault(levels, own)) is not own:
            raise InputError(
                f"{twin.name_beside(own)} and {own.name_beside(twin)} have the same {names[0]}, "
                'and nothing says which belong together. Add a column "recipe" that does.'
            )
    return parts


def _folded(parts: Sequence[Condition], names: Sequence[str], is_asked: bool) -> Condition:
    """The first of `names` is the sampled factor."""
    first, trials, name = parts[0], pd.concat([own.trials for own in parts]), names[0]
    if name not in trials:
        trials = trials.assign(**{name: None})
    if not _is_crossed(trials, name):
        if not is_asked:
            return replace(first, trials=first.trials.assign(**{LEVEL: ""}))
        raise InputError(
            f'over takes a factor at each of whose levels all the items were run, and "{name}" '
            f'differs from item to item. If such items belong together, give cluster_by="{name}".'
        )
    labels = {LEVEL: slice_keys(trials[name])}
    if name != SEED and _has_seeds(first):
        labels[SEED_TOO] = slice_keys(trials[SEED])
    trials = trials.assign(**labels)
    level = trials.groupby(list(labels)).ngroup()
    turn = trials.sort_values(REPEAT).groupby(["item", level]).cumcount()
    trials = trials.assign(repeat=level * (turn.max() + 1) + turn)
    if len(parts) == 1:
        return replace(first, trials=trials, over=name)
    every_level = counted_as(trials[LEVEL].nunique(), name)
    model, arm = (own or every_level for own in first.without(*names))
    factors, model_factors = (
        {key: value for key, value in own.items() if key not in names}
        for own in (first.factors, first.model_factors)
    )
    return Condition(first.run, arm, model, trials, factors, model_factors, name)


def _is_crossed(trials: pd.DataFrame, name: str) -> bool:
    """Whether a data set's items were tried at the same levels, unlike a seed for each trial."""
    rows = trials[["item"]].assign(level=slice_keys(trials[name]))
    rows["dataset"] = slice_keys(trials["dataset"]) if "dataset" in trials else ""
    most = rows.groupby(["dataset", "item"])["level"].nunique().groupby("dataset").max()
    return bool((2 * most > rows.groupby("dataset")["level"].nunique()).all())
