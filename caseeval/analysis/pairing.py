"""Which conditions are compared, and on which trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from caseeval.errors import InputError, not_one_of
from caseeval.readers.results import lm_eval
from caseeval.readers.rows import Row, fold
from caseeval.runs.counting import Metric, counted
from caseeval.runs.items import differing_fields
from caseeval.runs.run import Run
from caseeval.runs.tidy import clusters

# What a plain table says of an item. Its other columns may be results.
CONTENT = ("question", "prompt", "input", "text", "story", "choices", "gold", "target")


@dataclass(frozen=True, eq=False)
class Condition:
    """One arm of one model in one run."""

    run: Run
    arm: str
    model: str
    trials: pd.DataFrame  # its rows of the tidy table

    @property
    def is_lm_eval(self) -> bool:
        return self.run.about.get("source") == lm_eval.SOURCE

    @property
    def filter(self) -> str | None:
        """How lm-evaluation-harness read the replies, if that is what this arm stands for."""
        return self.run.about.get("filters", {}).get(self.arm)

    def measures_like(self, other: "Condition") -> bool:
        return self.filter == other.filter and self.trials["item"].isin(other.trials["item"]).any()

    def name_beside(self, other: "Condition") -> str:
        """Whatever tells the two apart, and tells this row from its run's others."""
        pairs = ((self.model, other.model), (self.arm, other.arm))
        name = " ".join(own for own, its in pairs if own != its)
        has_siblings = len(self.trials) < len(self.run.trials)
        if self.run is other.run or not has_siblings:
            return name or self.run.label
        if self.is_lm_eval and self.arm == other.arm:
            return f"{name or self.run.label}: {self.arm}"
        return f"{self.run.label}: {name}" if name else self.run.label


class Contrast(NamedTuple):
    base: Condition
    other: Condition


def contrasts(runs: Sequence[Run], baseline: str | None) -> list[Contrast]:
    """A model is compared with its own baseline wherever it has one, and a filter with itself."""
    conditions = [
        Condition(run, str(arm), str(model), part)
        for run in runs
        for (model, arm), part in run.tidy.groupby(["model", "arm"], sort=False)
    ]
    if len(conditions) < 2:
        raise InputError(
            "There is nothing to compare: give two runs, or a run with two arms or two models."
        )
    if baseline is not None and not _named(conditions, baseline):
        names = [name for own in conditions for name in (own.arm, own.run.label, own.model)]
        raise InputError(not_one_of("baseline", baseline, names))
    like_with_like = [
        contrast for group in _by_measurement(conditions) for contrast in _against(group, baseline)
    ]
    return like_with_like or _against(conditions, baseline)


def pair_up(contrast: Contrast, metric: Metric, cluster_by: str | None) -> pd.DataFrame:
    """A row per item and repeat, with its cluster.

    Each side has its status, its output and the columns of `counted`, with the suffix _a for the
    baseline and _b for the other.
    """
    base, other = contrast
    shared = _shared_items(base.run, other.run)
    items = {name: Row(base.run.items[name] | other.run.items[name]) for name in shared}
    side_a, side_b = (
        side.trials[["item", "repeat", "status", "output"]].join(counted(side.trials, metric))
        for side in contrast
    )
    pairs = side_a.merge(side_b, on=["item", "repeat"], suffixes=("_a", "_b"))
    return pairs.assign(cluster=pairs["item"].map(clusters(items, cluster_by)))


def _by_measurement(conditions: list[Condition]) -> list[list[Condition]]:
    """An arm of lm-evaluation-harness's may be a filter or a task: another measure, not a rival."""
    if not all(condition.is_lm_eval for condition in conditions):
        return []
    groups: list[list[Condition]] = []
    for condition in conditions:
        group = next((group for group in groups if condition.measures_like(group[0])), None)
        if group:
            group.append(condition)
        else:
            groups.append([condition])
    return groups


def _named(conditions: list[Condition], name: str) -> list[Condition]:
    """A name is that of an arm, or else of a run, or else of a model."""
    return (
        [own for own in conditions if own.arm == name]
        or [own for own in conditions if own.run.label == name]
        or [own for own in conditions if own.model == name]
    )


def _against(conditions: list[Condition], baseline: str | None) -> list[Contrast]:
    bases = _named(conditions, conditions[0].arm if baseline is None else baseline)
    if not bases:
        return []
    matched = [Contrast(_nearest(bases, other), other) for other in conditions]
    matched = [contrast for contrast in matched if contrast.base is not contrast.other]
    if matched and baseline is not None:
        return matched
    # A baseline with nothing of its own to compare, as a second model on the same arm, is set
    # against the first.
    used = {condition for contrast in matched for condition in contrast}
    return matched + [Contrast(bases[0], other) for other in bases[1:] if other not in used]


def _nearest(bases: list[Condition], other: Condition) -> Condition:
    return max(bases, key=lambda base: (base.model == other.model, base.arm == other.arm))


def _shared_items(base: Run, other: Run) -> list[str]:
    """The ids in both runs, which must stand for the same items."""
    if base is other:
        return list(base.items)
    shared = [name for name in base.items if name in other.items]
    refusal = f"{base.label} and {other.label} were run on different datasets"
    if not shared:
        raise InputError(f"{refusal}: they share no item id.")
    for name in shared:
        if differing := _differences(base, other, name):
            raise InputError(f'{refusal}: item "{name}" differs in "{differing[0]}".')
    return shared


def _differences(base: Run, other: Run, item: str) -> list[str]:
    one, another = base.items[item], other.items[item]
    fields = (one.keys() & another.keys()) - {"id"}
    if "a table" in (base.about.get("source"), other.about.get("source")):
        fields = {name for name in fields if fold(name) in CONTENT}
    if not fields and not base.is_imported and not other.is_imported:
        return sorted(one.keys() ^ another.keys())
    return differing_fields(one, another, fields)
