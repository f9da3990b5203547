"""A run's items and arms: their ids, what a grader sees of them, and `grid`."""

from __future__ import annotations

import inspect
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from functools import partial
from typing import TYPE_CHECKING, Any

from caseeval.errors import InputError
from caseeval.names import blank
from caseeval.readers.frames import rows_of
from caseeval.readers.rows import MISSING, Row, unique_ids
from caseeval.runs.settings import Arm
from caseeval.trial import KEYS, MEASURES
from caseeval.values import plain, well_formed
from caseeval.workspace import digest

if TYPE_CHECKING:
    import pandas as pd


Items = Mapping[str, Row]  # by id
GOLD_FIELDS = ("answer", "gold")
Level = str | float | bool | None
Factors = dict[str, dict[str, Level]]  # by factor, each arm's level
MOST_ARMS = 1000


def identified(items: Iterable[Mapping[str, Any]]) -> dict[str, Row]:
    """Items by id. One with no id is named after its content, so that it pairs across runs."""
    listed = rows_of(items)
    if not listed or not all(isinstance(item, Mapping) for item in listed):
        raise InputError(
            "Items must be a non-empty list of dicts, DataFrame or Dataset. "
            "Read a file with read_items(path)."
        )
    rows = [Row(item, getattr(item, "where", f"item {at}")) for at, item in enumerate(listed, 1)]
    check_filled(rows, GOLD_FIELDS)
    copies: Counter[str] = Counter()
    ids = [_id_of(row, copies) for row in rows]
    unique_ids(rows, ids)
    return dict(zip(ids, rows, strict=True))


def check_filled(items: Iterable[Row], fields: Iterable[str]) -> None:
    """An empty field cannot be graded against, since "" is in every output."""
    fields = list(fields)
    for item in items:
        for name in fields:
            if blank(item.get(name, MISSING)):
                raise _empty_field(item, name)


def differing_fields(one: Row, other: Row, fields: Iterable[str]) -> list[str]:
    """7 and "7" are the same, as are an array and its list: a file may hold either."""

    def differs(name: str) -> bool:
        first, second = plain(one[name]), plain(other[name])
        return first != second and str(first) != str(second)

    return sorted(filter(differs, fields))


def copied(value: Any) -> Any:
    """Fresh lists and dicts, so that one arm or grader cannot change what another sees."""
    if type(value) in (dict, Row):
        return {key: copied(part) for key, part in value.items()}
    if type(value) is list:
        return [copied(part) for part in value]
    return value


class GradedItem(Row):
    """The item as a grader sees it. Reading a field that could only mislead is an error.

    The fields that the grader relies on are added to `read`. `unkept` has the type of each field
    that a run file holds only roughly.
    """

    def __init__(self, item: Row, read: set[str], unkept: Mapping[str, str]) -> None:
        super().__init__(copied(item), item.where)
        self._read = read
        self._unkept = unkept

    def __getitem__(self, key: str) -> Any:
        self._check_kept(key)
        value = super().__getitem__(key)
        self._read.add(key)
        if blank(value):
            raise _empty_field(self, key)
        return value

    def get(self, key: str, default: Any = None) -> Any:
        self._check_kept(key)
        value = super().get(key, MISSING)
        if value is not MISSING:
            return value
        hides_mistake = isinstance(default, str) and not default
        if hides_mistake and get_close_matches(key, list(self), cutoff=0.7):
            return self[key]  # raises, with the name that was probably meant
        return default

    def _check_kept(self, key: str) -> None:
        if key in self._unkept:
            raise InputError(
                f'{self.where}: "{key}" was a {self._unkept[key]}, which a run file cannot hold, '
                "so the grader would not see the same value. Call run again with this grader: "
                "stored calls are free."
            )


def _id_of(row: Row, copies: Counter[str]) -> str:
    if not blank(row.get("id")):
        return well_formed(str(row["id"]))
    name = digest(plain(row), 10)
    copies[name] += 1
    return name if copies[name] == 1 else f"{name}-{copies[name]}"


def _empty_field(item: Row, key: str) -> InputError:
    filled = ", ".join(name for name, value in item.items() if not blank(value))
    return InputError(
        f'{item.where}: "{key}" is empty, so it cannot be graded against. Fill it in, or use one '
        f'of: {filled}. If it may be empty, read it with item.get("{key}").'
    )


class GridArm(partial[Any]):
    levels: dict[str, Level]  # by factor


def grid(function: Callable[..., Any], /, **factors: Iterable[Any]) -> dict[str, Arm]:
    """An arm for each combination of the factors, named as in "tone=polite, shots=3".

    Args:
        function: A `function(item, model, **levels) -> output`.
        **factors: Each factor's levels, of which the first is its baseline. A dict gives short
            names to long values, as in `system={"terse": "Be brief. ...", "none": ""}`.

    >>> arms = grid(ask, tone=["plain", "polite"], shots=[0, 3])
    >>> compare(ce.run(items, arms, "local", grade), factor="tone")
    """
    if not factors:
        raise InputError('Give at least one factor, as in grid(ask, tone=["plain", "polite"]).')
    _check_takes(function, factors)
    levels = {name: _named_levels(name, values) for name, values in factors.items()}
    combinations = list(itertools.islice(itertools.product(*levels.values()), MOST_ARMS + 1))
    if len(combinations) > MOST_ARMS:
        raise InputError(f"These factors make over {MOST_ARMS} arms. Give fewer levels.")
    arms: dict[str, Arm] = {}
    for combination in combinations:
        chosen = dict(zip(levels, combination, strict=True))
        arm = GridArm(function, **{name: levels[name][level] for name, level in chosen.items()})
        arm.levels = chosen
        arms[", ".join(f"{name}={level}" for name, level in chosen.items())] = arm
    return arms


def factors_in(columns: pd.DataFrame, arms: pd.Series) -> Factors:
    """The factors of a table of results: its columns that have one value for each arm.

    One that names every arm apart, beside others that do not, is a description and no factor.
    """
    if arms.nunique() < 2:
        return {}
    as_text = columns.astype(str)
    is_fixed = as_text.groupby(arms).nunique(dropna=False).max() == 1
    levels = as_text.nunique(dropna=False)[is_fixed]
    levels = levels[levels > 1]
    if (levels < arms.nunique()).sum() > 1:
        levels = levels[levels < arms.nunique()]
    firsts = columns.set_index(arms)[~arms.duplicated().to_numpy()]
    return {factor: plain(firsts[factor].to_dict()) for factor in levels.index}


def _check_takes(function: Callable[..., Any], factors: Mapping[str, Any]) -> None:
    if taken := [name for name in factors if name in KEYS or name in MEASURES]:
        raise InputError(f'"{taken[0]}" is a column of every run. Give that factor another name.')
    try:
        inspect.signature(function).bind("item", "model", **factors)
    except TypeError as error:
        wanted = ", ".join(["item", "model", *factors])
        raise InputError(f"grid needs a function({wanted}), but: {error}.") from None


def _named_levels(factor: str, values: Iterable[Any]) -> dict[Level, Any]:
    if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
        raise InputError(f"Give the levels of {factor} as a list, with its baseline first.")
    given = values.items() if isinstance(values, Mapping) else ((own, own) for own in values)
    named = [(_level(factor, name), value) for name, value in given]
    levels = dict(named)
    if not levels:
        raise InputError(f"The factor {factor} has no level. Give a list of them.")
    if len({str(level) for level in levels}) < len(named):
        raise InputError(f"Two levels of {factor} have one name. Name them, in a dict.")
    return levels


def _level(factor: str, value: Any) -> Level:
    """What a value is called in the arm's name and in `run.tidy`."""
    if callable(value) and hasattr(value, "__name__"):
        return value.__name__
    level = plain(value)
    if level is None or isinstance(level, str | int | float):
        return level
    raise InputError(
        f'A level of {factor} has no short name. Give a dict, as in {factor}={{"few": ...}}.'
    )
