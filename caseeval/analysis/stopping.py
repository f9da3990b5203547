"""Stop when clear: take the items in ten looks, and end each comparison once it is decided."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Final

from caseeval import workspace
from caseeval.analysis.difference import Difference
from caseeval.analysis.pairing import Contrast, conditions_of, contrasts, first_stop
from caseeval.analysis.prepare import prepare
from caseeval.analysis.result import Note
from caseeval.runs.items import Items
from caseeval.runs.record import FEWEST_CLUSTERS, Ending, Stopping, Watched, too_few_clusters
from caseeval.runs.run import Run
from caseeval.runs.runner import Fill
from caseeval.runs.table import clusters
from caseeval.stats.sequential import LOOKS, predictive_power

ALPHA = 0.05  # shared by the comparisons
FIRST_FUTILE_LOOK = 3
LEAST_POWER = 0.1
SIDES: Final = ("baseline", "other")
NOT_COVERED = (
    "This comparison is not covered by the stopping rule, which watched only {watched}. It uses "
    "the rule's bound, but the run was not sized for it, so treat it as exploratory."
)
OVERSTATES = "An early stop tends to overstate a clear difference, so rely on its interval."
STILL_POSSIBLE = (
    "A comparison that was unlikely to become clear may still hide any difference in its interval."
)


def fill_until_clear(run: Run, fill: Fill) -> None:
    """Have the run's trials filled look by look, and take out those that are not needed.

    The run is in order after every look, since an interrupt saves it as it is.
    """
    stopping = run.record["stopping"] = Stopping(
        items=len(run.items),
        clusters=len(set(clusters(run.items).values())),
        trials=len(run.trials),
        trials_saved=0,
        metric=None,
        comparisons=[],
    )
    if stopping["clusters"] < FEWEST_CLUSTERS:
        print(too_few_clusters(stopping), file=sys.stderr)
        fill(list(run.trials))
        return
    looks = looks_of(run.items, run.record["design"]["settings"]["seed"])
    run.trials = sorted(run.trials, key=lambda trial: looks[trial.item])
    stopping["comparisons"] = _watched(run)
    for look in range(1, LOOKS):
        fill([trial for trial in run.trials if looks[trial.item] == look])
        seen = [trial for trial in run.trials if looks[trial.item] <= look]
        _look_at(replace(run, trials=seen), look, stopping)
        _drop_unneeded(run, looks, look, stopping)
        if not _still_open(stopping):
            return
    fill([trial for trial in run.trials if looks[trial.item] == LOOKS])


def looks_of(items: Items, seed: int) -> dict[str, int]:
    """Each item's look. A cluster stays together, and the order of the file plays no part."""
    cluster_of = clusters(items)
    shuffled = sorted(set(cluster_of.values()), key=lambda name: workspace.digest([seed, name]))
    look_of = {name: 1 + place * LOOKS // len(shuffled) for place, name in enumerate(shuffled)}
    return {item: look_of[cluster] for item, cluster in cluster_of.items()}


def ending(difference: Difference, look: int, alpha: float) -> Ending | None:
    """Why a comparison stops at this look, if it does. Open scores can only keep it going."""
    ruling = replace(difference, look=look).ruling()
    if ruling._replace(alpha=alpha).is_significant:
        return "clear"
    if look < FIRST_FUTILE_LOOK:
        return None
    power = predictive_power(replace(difference, look=None).smallest_p, look, alpha)
    return "futile" if power < LEAST_POWER else None


def _watched(run: Run) -> list[Watched]:
    """The comparisons that `compare(run)` makes, each as if it will run to the end."""
    first_item = run.trials[0].item
    glimpse = replace(run, trials=[trial for trial in run.trials if trial.item == first_item])
    found = contrasts(conditions_of([glimpse]), baseline=None)
    return [
        Watched(
            name=_name(contrast, found),
            baseline=contrast.base.key,
            other=contrast.other.key,
            look=LOOKS,
            items=len(run.items),
            ending="ran to the end",
        )
        for contrast in found
    ]


def _name(contrast: Contrast, family: Sequence[Contrast]) -> str:
    base, other = contrast
    name = f'"{other.name_beside(base)}" against "{base.name_beside(other)}"'
    has_one_model = all(own.other.model == other.model for own in family)
    return name if has_one_model or base.model != other.model else f"{name} on {other.model}"


def _still_open(stopping: Stopping) -> list[Watched]:
    return [own for own in stopping["comparisons"] if own["look"] == LOOKS]


def _look_at(seen: Run, look: int, stopping: Stopping) -> None:
    """End the comparisons that can be ended. With no score to average, none can."""
    if not seen.metrics:
        return
    prepared = prepare([seen], stopping["metric"])
    stopping["metric"] = prepared.score.name
    alpha = ALPHA / len(stopping["comparisons"])
    conditions = {tuple(own.key): own for own in prepared.conditions}
    for watched in _still_open(stopping):
        contrast = Contrast(*(conditions[tuple(watched[side])] for side in SIDES))
        pairs = prepared.pairs(contrast)
        if reason := ending(prepared.difference(pairs, [contrast]), look, alpha):
            watched.update({"look": look, "items": pairs.item_count, "ending": reason})


def _drop_unneeded(run: Run, looks: dict[str, int], look: int, stopping: Stopping) -> None:
    """A baseline goes on for as long as one of its comparisons does."""
    needed = [own[side] for own in _still_open(stopping) for side in SIDES]
    run.trials = [
        trial
        for trial in run.trials
        if [trial.model, trial.arm] in needed or looks[trial.item] <= look
    ]
    used = {trial.item for trial in run.trials}
    run.items = {name: item for name, item in run.items.items() if name in used}
    stopping["trials_saved"] = stopping["trials"] - len(run.trials)


def stop_notes(
    runs: Sequence[Run], effects: Sequence[Sequence[Contrast]], metric: str, is_as_run: bool
) -> list[Note]:
    """For a comparison of these effects, each given by its cells.

    `is_as_run` is false for slices, corrected scores, and clusters other than the run's.
    """
    rules = [rule for run in runs if (rule := run.record.get("stopping"))]
    looks = set(filter(None, map(first_stop, effects)))
    if not looks:
        return [Note(too_few_clusters(rule)) for rule in rules if not rule["comparisons"]]

    notes = [Note(run.stopped, "stop") for run in runs if run.stopped]
    if not (is_as_run and all(_was_watched(cells, metric) for cells in effects)):
        metrics = " and ".join(dict.fromkeys(str(rule["metric"]) for rule in rules))
        watched = f"{metrics} as first graded, unsliced, between each arm and its baseline"
        notes.append(Note(NOT_COVERED.format(watched=watched), "uncovered"))
    which = f"look {min(looks)}" if len(looks) == 1 else "each row's last look"
    bound = f"P-values and intervals use the stopping rule's bound at {which}, of {LOOKS} looks."
    notes.append(Note(bound, "bound"))
    endings = {own["ending"] for rule in rules for own in rule["comparisons"]}
    said = {"clear": OVERSTATES, "futile": STILL_POSSIBLE}
    return notes + [Note(text) for ending, text in said.items() if ending in endings]


def _was_watched(cells: Sequence[Contrast], metric: str) -> bool:
    """Whether the rule looked at just these trials, with just these scores."""
    (base, other), *more = cells
    run, rule = other.run, other.run.record.get("stopping")
    if more or base.run is not run or not rule or "regraded_from" in run.record:
        return False
    is_whole = len(run.trials) == rule["trials"] - rule["trials_saved"]
    watched = [(own["baseline"], own["other"]) for own in rule["comparisons"]]
    return is_whole and metric == rule["metric"] and (base.key, other.key) in watched
