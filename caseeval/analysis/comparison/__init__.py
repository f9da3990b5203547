"""`compare`: paired differences between arms, models or runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from caseeval.analysis.comparison.effects import Effect, Unshared, effects, pooled, unmatched
from caseeval.analysis.comparison.findings import Family, Measured, Split, corrected, pools, splits
from caseeval.analysis.comparison.result import Comparison, Comparisons
from caseeval.analysis.difference import Difference
from caseeval.analysis.labels import Human, check_enough
from caseeval.analysis.levels import Over
from caseeval.analysis.metric import Asked
from caseeval.analysis.pairing import Condition
from caseeval.analysis.prepare import Prepared, prepare
from caseeval.analysis.result import Note, Scale
from caseeval.analysis.stopping import stop_notes
from caseeval.errors import InputError
from caseeval.names import SEED, fold
from caseeval.progress import working
from caseeval.runs.load import Source, load_runs
from caseeval.runs.slices import slice_key, slice_keys
from caseeval.scores import Score


@working("Comparing")
def compare(
    *runs: Source,
    baseline: Any = None,
    metric: Asked | Sequence[Asked] = None,
    by: str | None = None,
    factor: str | None = None,
    over: Over = None,
    pool: bool = False,
    average: str | None = None,
    margin: float | None = None,
    human: Human | None = None,
    level: float = 0.95,
    cluster_by: str | None = None,
    lower_is_better: bool | None = None,
    bounds: tuple[float, float] | None = None,
    common_items: bool = False,
) -> Any:
    """Compare every arm with the baseline, item by item, with Holm's correction over them all.

    A verdict stands only if the trials that are left out could not overturn it.

    Args:
        *runs: Runs, their labels, files of results, or DataFrames.
        baseline: An arm, a run or a model, or a level of `factor`. By default the first.
        metric: A score, or calls, tokens, cost or latency. By default `correct`, else the first.
            Or one of `caseeval.metrics`, or a function from one arm's rows of `tidy` to a number.
            A list gives a row for each.
        by: A field of the items, a factor, or "model": a row for each of its values, and a test
            of whether they differ.
        factor: A factor of `grid`: its effect, averaged over the others, and any interaction.
        over: A factor whose levels are a sample, as "seed" or "format". The verdict then holds for
            other levels like them. By default a table's `seed`; False for none.
        average: "datasets" weighs each `dataset` the same, as is usual after `combine` and
            `evaluate`. "items" weighs each item the same.
        pool: One row per arm over all the models, with a wider interval for models like them.
        margin: The smallest loss that matters, as 0.02 for two points. The verdict may then also
            be "no worse" or "equivalent". Among several metrics, it is for the rates.
        human: People's labels for a random sample of the items: a score's name, or the path of a
            sheet from `run.label_sheet`, or several paths. They correct a judge's `metric`, so
            that the interval holds however biased the judge is.
        level: The confidence of every interval. Tests are made at 1 − level.
        cluster_by: A field of the items. By default `cluster` or `template`, where they have one.
        lower_is_better: Which way the metric points, if the run does not say. Without that, a
            verdict is "higher" or "lower".
        bounds: The least and the most that a score can be, as (1, 5), if the run does not say.
        common_items: Compare only the items on which both sides have a score.

    >>> print(compare(run, baseline="direct", by="task").sentence)
    >>> compare("large", "small", margin=0.02).frame["verdict"]
    """
    if over is None and fold(factor) == SEED:
        over = False
    prepared = partial(
        prepare,
        load_runs(runs, over or SEED),
        over=over,
        average=average,
        human=human,
        level=level,
        cluster_by=cluster_by,
        lower_is_better=lower_is_better,
        bounds=bounds,
        common_items=common_items,
    )
    if not isinstance(metric, list | tuple):
        return compared(prepared(metric), baseline, by, factor, pool, margin)  # type: ignore[arg-type]
    if not metric or (len(metric) > 1 and (human or bounds or lower_is_better is not None)):
        raise InputError(
            "Give one or more metrics. human, bounds and lower_is_better are for one at a time."
        )
    each = list(map(prepared, metric))
    if margin and not any(own.score.is_rate for own in each):
        raise InputError("Among several metrics a margin is for the rates, and none is a rate.")
    parts = [
        compared(own, baseline, by, factor, pool, margin if own.score.is_rate else None)
        for own in each
    ]
    return Comparisons.of(parts)


def compared(
    prepared: Prepared,
    baseline: Any = None,
    by: str | None = None,
    factor: str | None = None,
    pool: bool = False,
    margin: float | None = None,
) -> Comparison:
    by = None if by is None else prepared.slice_column(by)
    _check_margin(margin, prepared.score)
    found = effects(prepared.conditions, baseline, factor)
    baseline_runs = {base.run for effect in found for base, _ in effect.cells}
    alone = {own: _no_counterpart(own) for own in unmatched(prepared.conditions, found, factor)}
    if pool or by == "model":
        found = pooled(found)
    measured = {effect: effect.difference(prepared) for effect in found}

    scale = Scale.of(prepared.score)
    family = [
        Measured(it.subject, own, Unshared(*map(len, it.unshared(prepared))))
        for it, own in measured.items()
    ]
    whole = rows = Family(corrected(family, margin), scale, margin, names=prepared.names)
    slices: list[Split] = []
    if by is not None:
        slices = splits(prepared, [(it.subject, own, [by]) for it, own in measured.items()])
        if not (family := list(_sliced(prepared, found, slices))):
            raise InputError("The arms share no item, so there is nothing to slice.")
        rows = replace(whole, findings=corrected(family, margin), by=by)
    cells, is_as_run = [effect.cells for effect in found], by is None and prepared.is_as_run
    result = Comparison(
        prepared,
        rows,
        whole,
        slices,
        interactions=_interactions(prepared, measured, by),
        pools=pools(prepared, rows.findings) if pool and by != "model" else [],
        unmatched=list(alone.values()),
        lacking=[note for own, note in alone.items() if own.run in baseline_runs],
        stops=stop_notes(prepared.runs, cells, prepared.score.name, is_as_run),
    )
    for group in (whole, rows, result.per_model.rows):
        for own in group.findings:
            check_enough(own.difference, group.name(own.subject), own.subject.slice is not None)
    return result


def _no_counterpart(own: Condition) -> Note:
    run = "" if own.arm == own.run.label else f"{own.run.label}: "
    text = f'{run}"{own.arm}" on {own.model} has no counterpart to be compared with.'
    return Note(text, "omission")


def _sliced(
    prepared: Prepared, found: Sequence[Effect], slices: Sequence[Split]
) -> Iterator[Measured]:
    for effect, split in zip(found, slices, strict=True):
        values = prepared.column(split.over)
        unshared = [slice_keys(values.take(rows)) for rows in effect.unshared(prepared)]
        for name, part in split.parts.items():
            model = name if split.over == "model" else effect.subject.model
            counts = Unshared(*(own.count(slice_key(name)) for own in unshared))
            yield Measured(effect.subject._replace(model=model, slice=name), part, counts)


def _interactions(
    prepared: Prepared, measured: dict[Effect, Difference], by: str | None
) -> list[Split]:
    """With each other factor, and with all of them together, since two may act only jointly."""
    asked = []
    for effect, difference in measured.items():
        others = list(effect.other_factors)
        asked += [(effect.subject, difference, [other]) for other in others if other != by]
        if len(others) > 1:
            asked.append((effect.subject, difference, others))
    return splits(prepared, asked)


def _check_margin(margin: float | None, metric: Score) -> None:
    if margin is None:
        return
    if not (isinstance(margin, int | float) and 0 < margin < metric.span):
        how = "as a fraction, as 0.05 for five points" if metric.is_rate else "in its own units"
        raise InputError(
            f"margin is {margin!r}. Give the smallest loss in {metric.name} that matters, above 0 "
            f"and {how}."
        )
