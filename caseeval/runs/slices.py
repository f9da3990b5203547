"""The slices of a tidy table, and the trials that `Run.where` keeps."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import pandas as pd

from caseeval.errors import InputError, not_one_of
from caseeval.names import fold, name_key, spelled_as
from caseeval.readers.rows import Row
from caseeval.runs.items import Items

BLANK = "(blank)"
MOST_SLICES = 500


Predicate = Callable[[Row], object]
NAMES = ("item", "arm", "model")  # an exact match comes first, since "a" and "A" may be two items


def known_column(what: str, name: str, known: Collection[str], outcomes: Collection[str]) -> str:
    """The column that a name stands for, in any letter case. `outcomes` may not be chosen by."""
    if not isinstance(name, str):
        raise InputError(f'{what} takes the name of one field, as in "task", not {name!r}.')
    columns = {fold(column): column for column in known}
    if column := columns.get(fold(name)) or columns.get(fold(f"item_{name}")):
        return column
    if fold(name) in map(fold, outcomes):
        raise InputError(
            f'"{name}" is not a field of the items. Choosing trials by how they went would bias '
            "any result on them, so choose by what was known before. To read such trials, filter "
            "run.tidy."
        )
    raise InputError(not_one_of(what, name, known))


def slice_names(values: pd.Series, by: str) -> pd.Series:
    """Each row's slice, as a categorical: numbers in order, and text as it first appears.

    Spellings of one name are one slice.
    """
    spellings: dict[str, Hashable] = {}
    names = [spellings.setdefault(slice_key(name), name) for name in map(_name, values)]
    order: list[Any] = [name for name in spellings.values() if name != BLANK]
    if len(order) > MOST_SLICES:
        raise InputError(
            f'"{by}" has {len(order)} values, and the most slices is {MOST_SLICES}. '
            "Group them in a coarser field."
        )
    if not any(isinstance(name, str) for name in order):
        order.sort()
    if BLANK in spellings:
        order.append(BLANK)
    return pd.Series(pd.Categorical(names, pd.Index(order, dtype=object)), values.index)


def slice_keys(values: Iterable[Any]) -> list[str]:
    known = lru_cache(typed=True)(slice_key)
    return [known(own) if isinstance(own, str | int) else slice_key(own) for own in values]


def slice_key(value: Any) -> str:
    """The same for every spelling of one slice: 3, 3.0 and "3", or "Logic" and "logic "."""
    return name_key(_name(value))


def _name(value: Any) -> Hashable:
    if isinstance(value, str):
        return value.strip() or BLANK
    if pd.isna(value) is True:  # For a list, isna gives an array.
        return BLANK
    if isinstance(value, float) and value.is_integer():  # A blank turns a column's 3 into 3.0.
        return int(value)
    return value if isinstance(value, int | float) else str(value)


def selected(
    tidy: pd.DataFrame,
    outcomes: Collection[str],
    items: Items,
    predicate: Predicate | None,
    fields: Mapping[str, Any],
) -> pd.Series:
    """Whether to keep each row. `outcomes` are the columns of the run's `frame`."""
    if predicate is not None and not callable(predicate):
        raise InputError('where takes a function of an item, or fields, as in where(task="logic").')
    known = [*NAMES, "repeat", *(column for column in tidy if column not in outcomes)]
    kept = pd.Series(True, tidy.index)
    for name, wanted in fields.items():
        kept &= _has_value(tidy[known_column("field", name, known, outcomes)], _values(wanted))
    if predicate is not None:
        rows = tidy.loc[kept, known].to_dict("records")
        kept[kept] = [bool(predicate(_as_given(row, items))) for row in rows]
    if not kept.any():
        raise InputError(f"No trial is left where {described(predicate, fields)}.")
    return kept


def described(predicate: Predicate | None, fields: Mapping[str, Any]) -> str:
    """As in "task is algebra or logic, and model is gpt-5.4"."""
    conditions = [
        f"{name} is {' or '.join(map(str, _values(wanted)))}" for name, wanted in fields.items()
    ]
    return ", and ".join([*conditions, *(["a function of the item holds"] if predicate else [])])


def _values(wanted: Any) -> list[Any]:
    is_several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    return list(wanted) if is_several else [wanted]


def _has_value(column: pd.Series, wanted: list[Any]) -> pd.Series:
    """A value that no trial has is an error, since a slip in a list would go unseen."""
    is_name = column.name in NAMES
    keys = column if is_name else pd.Series(slice_keys(column), column.index)
    key_of: Callable[[Any], str] = str if is_name else slice_key
    if column.name in ("arm", "model"):
        wanted = [spelled_as(value, column.unique()) or value for value in wanted]
    present = set(keys)
    for value in wanted:
        if key_of(value) not in present:
            raise InputError(not_one_of(str(column.name), value, column.dropna().map(str).unique()))
    return keys.isin([key_of(value) for value in wanted])


def _as_given(row: dict[str, Any], items: Items) -> Row:
    """The row with the item's own values, which a table may have turned into floats.

    A text stays as `tidy` has it, since a file of results gives "0" and "False" as texts too.
    """
    item = items[row["item"]]
    in_tidy = {name for name, value in item.items() if isinstance(value, str) and name in row}
    own = {name: value for name, value in item.items() if name not in (*NAMES, *in_tidy)}
    return Row(row | own, item.where)
