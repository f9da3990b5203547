"""What each row of a comparison sets against what: an arm, a factor's level, or either pooled."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from caseeval.analysis.difference import Difference
from caseeval.analysis.likeness import different_datasets
from caseeval.analysis.pairing import Condition, Contrast, Pairs, contrasts
from caseeval.analysis.prepare import Prepared
from caseeval.errors import InputError, not_one_of
from caseeval.names import spelled_as
from caseeval.runs.run import Run


class Subject(NamedTuple):
    """What a row is about."""

    model: str
    arm: str
    baseline: str
    slice: Any = None  # a value of the field that `by` names


class Unshared(NamedTuple):
    """Each side's trials of items that the other side lacks."""

    of_baseline: int = 0
    of_arm: int = 0


@dataclass(frozen=True, eq=False)
class Effect:
    """It is averaged over its cells: one contrast, or one per model and level of other factors."""

    subject: Subject
    cells: Sequence[Contrast]
    other_factors: Sequence[str] = ()

    def difference(self, prepared: Prepared) -> Difference:
        for base, other in self.cells:
            if base.run is not other.run and base.run.items.keys().isdisjoint(other.run.items):
                raise different_datasets(base.run, other.run, "they share no item id")
        pairs = Pairs.joined(list(map(prepared.pairs, self.cells)))
        if stopped := [side for cell in self.cells for side in cell if side.look]:
            first = min(stopped, key=lambda side: side.look or 0)  # All the others went as far.
            pairs = pairs.where(prepared.trials.counts[first][pairs.item] > 0).weighed()
        return prepared.difference(pairs, self.cells)

    def unshared(self, prepared: Prepared) -> tuple[np.ndarray, np.ndarray]:
        """Each side's rows of the trials that have no partner. Those beyond a stop need none."""
        trials = prepared.trials
        found: tuple[list[np.ndarray], ...] = ([np.zeros(0, int)], [np.zeros(0, int)])
        for cell in self.cells:
            is_stopped = cell.base.run is cell.other.run and cell.base.look
            if not (is_stopped or prepared.common_items):
                for own, side, other in zip(found, cell, cell[::-1], strict=True):
                    rows = np.r_[trials.rows(side)]
                    own.append(rows[trials.counts[other][trials["at"][rows]] == 0])
        return np.concatenate(found[0]), np.concatenate(found[1])


def effects(conditions: Sequence[Condition], baseline: Any, factor: str | None) -> list[Effect]:
    """An effect for each model and arm, or for each model and level of the factor."""
    if factor is None:
        return _told_apart(list(map(_of_contrast, contrasts(conditions, baseline))))
    by_run = groupby(conditions, lambda own: own.run)
    found = [it for run, own in by_run for it in _of_factor(run, list(own), factor, baseline)]
    return _told_apart(found)


def unmatched(
    conditions: Sequence[Condition], found: Sequence[Effect], factor: str | None
) -> list[Condition]:
    """The arms that nothing is set against, as where only one of two runs has some model.

    A baseline is among them if it meets only another model, while others meet their own.
    """
    cells = [cell for effect in found for cell in effect.cells]
    used = {side for cell in cells for side in cell}
    bases = {base for base, other in cells if base.model == other.model}
    baseline_arms = {(own.run, own.arm) for own in bases}
    return [
        own
        for own in conditions
        if own not in (bases if (own.run, own.arm) in baseline_arms else used)
        and (factor is None or own.factors)
    ]


def pooled(per_model: Sequence[Effect]) -> list[Effect]:
    """An effect over all the models for each arm."""
    by_arm = defaultdict(list)
    for effect in per_model:
        base, other = effect.cells[0]
        if base.model != other.model:
            raise InputError(
                f'Pooling needs the baseline arm on every model, but "{other.arm}" on '
                f"{other.model} can only be set against another model. Leave that model out with "
                "run.where(model=...), or rank the models with leaderboard()."
            )
        by_arm[effect.subject.arm, effect.subject.baseline].append(effect)
    return [_over_models(parts) for parts in by_arm.values()]


def _over_models(parts: Sequence[Effect]) -> Effect:
    first = parts[0]
    model = first.subject.model if len(parts) == 1 else f"{len(parts)} models"
    cells = [cell for part in parts for cell in part.cells]
    return replace(first, subject=first.subject._replace(model=model), cells=cells)


def _of_contrast(contrast: Contrast) -> Effect:
    base, other = contrast
    subject = Subject(other.model, other.name_beside(base), base.name_beside(other))
    return Effect(subject, [contrast])


def _of_factor(run: Run, conditions: list[Condition], name: str, baseline: Any) -> list[Effect]:
    factors = list(dict.fromkeys(own for condition in conditions for own in condition.factors))
    if not (factors or run.factors):
        raise InputError(
            f"{run.label} has no factors. Make its arms with grid(), or give a table with a column "
            "for each factor. For a field of the items, use by=."
        )
    if (factor := spelled_as(name, factors)) is None:
        raise InputError(not_one_of("factor", name, factors or run.factors))
    others = [other for other in factors if other != factor]
    levels = {
        own.arm: f"{factor}={own.factors[factor]}" for own in conditions if factor in own.factors
    }
    if len(set(levels.values())) < 2:
        raise InputError(f"{run.label} needs two levels of {factor} to compare. Keep another.")
    first = _baseline_level(factor, list(dict.fromkeys(levels.values())), baseline)

    def setting(condition: Condition) -> tuple[str, ...]:
        """All that must be the same on both sides."""
        return condition.model, *(str(condition.factors.get(other)) for other in others)

    conditions = [condition for condition in conditions if condition.arm in levels]
    places: dict[tuple[str, ...], Condition] = {}
    for own in conditions:
        if (twin := places.setdefault((levels[own.arm], *setting(own)), own)) is not own:
            raise InputError(
                f'"{twin.arm}" and "{own.arm}" have the same level of every factor '
                f"({', '.join(factors)}), so it is unclear what to pair them with. Add a column of "
                "text that tells them apart, or leave one out with run.where(arm=...)."
            )
    bases = {setting(own): own for own in conditions if levels[own.arm] == first}
    cells = defaultdict(list)
    for other in conditions:
        if levels[other.arm] != first and setting(other) in bases:
            subject = Subject(other.model, levels[other.arm], first)
            cells[subject].append(Contrast(bases[setting(other)], other))
    if not cells:
        raise InputError(
            f"No two arms of {run.label} differ in {factor} alone, so its effect cannot be told "
            "from that of the other factors. Compare the arms without factor=."
        )
    return [Effect(subject, own, others) for subject, own in cells.items()]


def _baseline_level(factor: str, levels: list[str], baseline: Any) -> str:
    """It may be given as "plain" or as "tone=plain", and 3.0 as 3."""
    if baseline is None:
        return levels[0]
    by_value = {level.removeprefix(f"{factor}="): level for level in levels}
    if found := spelled_as(baseline, [*levels, *by_value]):
        return by_value.get(found, found)
    raise InputError(not_one_of("baseline", baseline, levels))


def _told_apart(found: list[Effect]) -> list[Effect]:
    """Rows whose short names are the same also name their arms, and then their runs."""

    def named(name: str, detail: str) -> str:
        return name if name.endswith(detail) else f"{name} {detail}"

    for detail in (lambda side: side.arm, lambda side: side.run.label):
        counts = Counter(effect.subject for effect in found)
        for at, effect in enumerate(found):
            if counts[effect.subject] > 1:
                (model, arm, baseline, _), (base, other) = effect.subject, effect.cells[0]
                subject = Subject(model, named(arm, detail(other)), named(baseline, detail(base)))
                found[at] = replace(effect, subject=subject)
    return found
