"""`run.tidy` as a file, with the part of the record that a verdict depends on."""

import csv
import json
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import Any, cast

import pandas as pd

from caseeval.errors import InputError
from caseeval.names import fold
from caseeval.redaction import Secrets
from caseeval.runs.record import Record
from caseeval.scores import CONVENTIONAL
from caseeval.values import as_text, well_formed

CARRIED = (
    "caveats",
    "lower_is_better",
    "bounds",
    "stopping",
    "grader",
    "judged",
    "measures",
    "average",
    "scope",
    "pooled",
    "mixed",
    "metric",
)
RECORD = "run_record"  # the column that holds those, as JSON, in every row


class Tidy(pd.DataFrame):
    """A DataFrame that can always be written. What a format cannot hold is written as JSON."""

    def to_csv(self, *arguments: Any, **options: Any) -> Any:
        """As in pandas, but with no index, and with the record in a column."""
        options.setdefault("index", False)
        options.setdefault("quoting", csv.QUOTE_NONNUMERIC)  # else a text loses its \r and spaces
        if options.get("columns") is not None and RECORD in self:
            options["columns"] = list(dict.fromkeys([*options["columns"], RECORD]))
        return _writable(_with_record(self)).to_csv(*arguments, **options)

    def to_parquet(self, *arguments: Any, **options: Any) -> Any:
        """As in pandas. The file keeps the record, as it does all `attrs`."""
        return _writable(self, keeps=_survive_arrow).to_parquet(*arguments, **options)


def _writable(
    frame: pd.DataFrame, keeps: Callable[[list[Any]], bool] | None = None
) -> pd.DataFrame:
    """Each column of Python objects as text, unless the format `keeps` its cells as they are."""
    writable, secrets = frame.rename(columns=str), Secrets()
    for name, column in writable.items():
        if column.dtype == "str":
            writable[name] = column.map(secrets, na_action="ignore")
        if column.dtype != object:
            continue
        cells = secrets.throughout(column.where(column.notna(), None).tolist())
        if not (keeps and keeps(cells)):
            cells = [None if own is None else secrets(well_formed(as_text(own))) for own in cells]
        writable[name] = pd.Series(cells, column.index, dtype=object)
    return writable


def _survive_arrow(cells: list[Any]) -> bool:
    """Arrow refuses a mix of types, and gives every dict the keys of all the others."""
    import pyarrow

    try:
        array = pyarrow.array(cells)
        has_empty_dict = "struct<>" in str(array.type)  # which Parquet has no type for
        return not has_empty_dict and array.to_pylist() == cells
    except (pyarrow.ArrowException, ValueError, TypeError, OverflowError):
        return False


def recorded(frame: pd.DataFrame, record: Mapping[str, Any]) -> pd.DataFrame:
    """With the record in a column, where the conventions alone would give another verdict."""
    directions, bounds = record.get("lower_is_better", {}), record.get("bounds", {})
    is_unconventional = any(map(record.get, ("stopping", "pooled", "mixed", "average"))) or any(
        directions.get(name, False) is not False or list(bounds.get(name, [0, 1])) != [0, 1]
        for name in (*directions, *bounds)
        if fold(name) in CONVENTIONAL
    )
    return frame.assign(**{RECORD: _as_cell(record)}) if is_unconventional else frame


def carrying(trials: pd.DataFrame, record: Mapping[str, Any]) -> Tidy:
    """The table with the record in its `attrs`.

    Joining tables loses those, so a grader that must not be set against another is in the column.
    """
    is_known_grader = any(record.get("grader", {}).get(part) for part in ("rule", "judge"))
    tidy = Tidy(recorded(trials, record))
    tidy.attrs = {key: record[key] for key in CARRIED if record.get(key)}
    return _with_record(tidy) if is_known_grader else tidy


def carried(name: str, attrs: Mapping[Any, Any], texts: Iterable[str]) -> Record:
    """The record in a table's `attrs` and its column `RECORD`. The rows may be of several runs."""
    try:
        records = [attrs, *(dict(json.loads(text)) for text in texts if text)]
    except (ValueError, TypeError):
        raise InputError(f'{name}: the column "{RECORD}" was changed. Export it again.') from None
    merged: dict[str, Any] = {}
    for record in records:
        for key in filter(record.get, CARRIED):
            earlier, own = merged.get(key, record[key]), record[key]
            if key == "caveats":
                own = earlier | own
            elif earlier != own:
                raise InputError(
                    f'{name} has rows of runs that differ in "{key}". Give each run as a table of '
                    "its own."
                )
            merged[key] = copy(own)
    return cast(Record, merged)


def _with_record(tidy: Tidy) -> Tidy:
    if RECORD in tidy or not tidy.attrs:
        return tidy
    labelled = Tidy(tidy.assign(**{RECORD: _as_cell(tidy.attrs)}))
    labelled.attrs = tidy.attrs
    return labelled


def _as_cell(record: Mapping[Any, Any]) -> str:
    return json.dumps({key: record[key] for key in CARRIED if record.get(key)}, sort_keys=True)
