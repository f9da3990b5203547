"""`leaderboard`: a paper's first table, with ranks that say how sure they are."""

from dataclasses import replace

import numpy as np
import pandas as pd

from caseeval.analysis.difference import require_direction
from caseeval.analysis.labels import Human, check_enough
from caseeval.analysis.leaderboard.result import COLUMNS, Leaderboard
from caseeval.analysis.leaderboard.standings import Standings, common_items_of, entries_of
from caseeval.analysis.levels import Over
from caseeval.analysis.metric import Asked
from caseeval.analysis.pairing import Ints
from caseeval.analysis.prepare import Prepared, prepare
from caseeval.errors import InputError
from caseeval.progress import working
from caseeval.runs.load import Source
from caseeval.runs.slices import BLANK, slice_names

MOST_ENTRIES = 300  # every pair is tested


@working("Ranking")
def leaderboard(
    *runs: Source,
    metric: Asked = None,
    by: str | None = None,
    over: Over = None,
    average: str | None = None,
    human: Human | None = None,
    level: float = 0.95,
    cluster_by: str | None = None,
    lower_is_better: bool | None = None,
    bounds: tuple[float, float] | None = None,
    common_items: bool = False,
) -> Leaderboard:
    """Rank every model and arm: each one's mean with its interval, and the ranks it could have.

    Every pair is tested item by item, with Holm's correction. One entry is above another only if
    the scores that either lacks could not overturn that.

    Args:
        *runs: Runs, their labels, files of results, or DataFrames.
        metric: A score, or calls, tokens, cost or latency. By default `correct`, else the first.
            Or one of `caseeval.metrics`, or a function from one arm's rows of `tidy` to a number.
        by: A field of the items. The table gets a column for each of its values, and the frame a
            row for each value and entry. Where data sets are averaged, it is "dataset".
        human: People's labels for a random sample, which correct a judge's `metric`, as in
            `compare`.
        level: The confidence of each interval, and of all the ranges of ranks together.
        over, average, cluster_by, lower_is_better, bounds: As in `compare`.
        common_items: Rank on only those items that every entry has a score for.

    >>> board = leaderboard("results.csv", by="category")
    >>> print(board.to_latex())
    >>> board.overall.plot().save("ranking")
    """
    prepared = prepare(
        runs,
        metric,
        over=over,
        average=average,
        human=human,
        level=level,
        cluster_by=cluster_by,
        lower_is_better=lower_is_better,
        bounds=bounds,
        common_items=common_items,
        is_ranking=True,
    )
    if len(prepared.conditions) > MOST_ENTRIES:
        raise InputError(
            f"A leaderboard takes 1 to {MOST_ENTRIES} models or arms, not "
            f"{len(prepared.conditions)}. Choose among them with run.where(model=...)."
        )
    if prepared.trials.is_averaged or (average and prepared.average):
        by = by or "dataset"
    column = None if by is None else _slice_column(prepared, by)
    entries, trials = entries_of(prepared), prepared.trials
    if len(entries) > 1:
        require_direction(prepared.score, "A rank")
    items = common_items_of(prepared, entries) if common_items else np.arange(len(trials.items))
    whole, slices = Standings(prepared, entries, {None: items}, trials.clusters), None
    _check_labelled(whole)
    if column:
        slice_of = _slice_of_each_item(prepared, column, items)
        counts = pd.Series(trials.clusters[items]).groupby(slice_of, observed=True).nunique()
        parts = {name: items[slice_of == name] for name in counts.index}
        clusters = trials.within_slices(counts, trials.clusters[items])
        slices = replace(whole, parts=parts, clusters=clusters)
        _check_labelled(slices, column)
    return Leaderboard(whole, prepared.names, column, slices)


def _slice_column(prepared: Prepared, by: str) -> str:
    if by in ("model", "arm"):
        raise InputError(f"Each {by} has a row already. Slice by a field of the items.")
    column = prepared.slice_column(by)
    if column in (*COLUMNS, "notes"):
        raise InputError(f'"{column}" is a column of every leaderboard. Rename that field.')
    return column


def _slice_of_each_item(prepared: Prepared, by: str, items: Ints) -> pd.Series:
    """The field must be the same in all of an item's trials."""
    given = pd.DataFrame({"at": prepared.trials["at"], "value": prepared.column(by)}).dropna()
    given = given[~given.astype({"value": str}).duplicated()]
    names = slice_names(given["value"], by)
    named = given.assign(value=names)[names != BLANK].drop_duplicates()
    if (is_again := named["at"].duplicated()).any():
        item = prepared.trials.items[named["at"][is_again].iloc[0]]
        raise InputError(
            f'"{by}" cannot slice a leaderboard, as it differs between the trials of item '
            f'"{item}". Give a field of the items, or choose one value with run.where().'
        )
    of_item = named.set_index("at")["value"].astype(object).reindex(items, fill_value=BLANK)
    return slice_names(of_item.reset_index(drop=True), by)


def _check_labelled(standings: Standings, by: str | None = None) -> None:
    for name, items in standings.parts.items():
        for own in standings.entries:
            where = f" where {by} is {name}" if by else ""
            check_enough(standings.difference(own, own, items), f'"{own.name}"{where}', bool(by))
