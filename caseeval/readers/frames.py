"""DataFrames, Datasets and Parquet files, as the rows that a list of dicts would hold."""

from __future__ import annotations

import json
import math
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caseeval.errors import InputError
from caseeval.names import CLUSTERS, fold
from caseeval.readers.files import check_limits, check_unpacked_size
from caseeval.readers.rows import Row

if TYPE_CHECKING:
    import pandas as pd

ROW_NUMBERS = re.compile(r"__index_level_\d+__")  # Arrow's name for pandas' unnamed index
LARGEST_EXACT = 2**53  # of the integers that a float can hold
PARQUET_SUFFIXES = (".parquet", ".pq")
ATTRS = b"PANDAS_ATTRS"  # where pandas keeps a DataFrame's `attrs`


def rows_of(table: Any) -> list[Any]:
    """The rows of a DataFrame, a Hugging Face Dataset, an Arrow or Polars table, or a list."""
    if isinstance(table, Mapping):
        if table and hasattr(table, "with_format"):
            raise InputError(
                f"This dataset has the splits {', '.join(map(str, table))}. "
                f'Give one, as in dataset["{list(table)[-1]}"].'
            )
        raise InputError(
            "Items must be a list of dicts, not one dict. Slicing a Dataset gives a dict of "
            "columns: use dataset.select(range(n)), or pandas.DataFrame(columns)."
        )
    if hasattr(table, "with_format"):  # a Dataset, which may be set to give arrays or tensors
        return _python_rows(table.with_format(None))
    if hasattr(table, "to_pylist"):
        return _python_rows(table.to_pylist())
    if hasattr(table, "to_dicts"):
        return _python_rows(table.to_dicts())
    if hasattr(table, "iterrows"):
        return _records(table)
    return list(table)


def _records(frame: pd.DataFrame) -> list[Any]:
    """Cells stay as pandas gives them, since they make a run's label and its calls' keys."""
    _check_columns(frame, "The DataFrame")
    for level in _named_levels(frame):
        lost = (
            f'The DataFrame\'s index "{level}" is not a field of the items. '
            "To make it one, give frame.reset_index()."
        )
        if fold(level) in CLUSTERS:  # Its items would be tested as if they were independent.
            raise InputError(lost)
        warnings.warn(lost, stacklevel=2)
    return frame.to_dict("records")


def _named_levels(frame: pd.DataFrame) -> list[Any]:
    return [level for level in frame.index.names if level and level not in frame]


def _check_columns(frame: pd.DataFrame, name: str) -> None:
    if frame.columns.nlevels > 1:
        raise InputError(f"{name} has {frame.columns.nlevels} levels of column names. Keep one.")
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f'{name} has two columns called "{twice}". Rename one.')


def _cells(column: pd.Series) -> list[Any]:
    """One gap makes pandas turn a column of integers into floats, and a gold 5 into "5.0"."""
    cells = [
        None if is_missing else python_value(cell)
        for cell, is_missing in zip(column.tolist(), column.isna(), strict=True)
    ]
    filled = [cell for cell in cells if cell is not None]
    has_gaps = len(filled) < len(cells)
    if has_gaps and column.dtype.kind == "f" and all(map(_is_whole, filled)):
        return [None if cell is None else int(cell) for cell in cells]
    return cells


def _is_whole(number: float) -> bool:
    return number.is_integer() and abs(number) <= LARGEST_EXACT


def _python_rows(rows: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [
        {key: python_value(cell) for key, cell in row.items() if not ROW_NUMBERS.fullmatch(key)}
        for row in rows
    ]


def python_value(value: Any) -> Any:
    """An array is a list, a NumPy number is Python's own, and NaN is None, at any depth."""
    if type(value).__module__ == "numpy":
        value = value.tolist()
    if type(value) is dict:
        return {key: python_value(part) for key, part in value.items()}
    if type(value) is list:
        return [python_value(part) for part in value]
    if isinstance(value, float) and math.isnan(value):
        return None
    if hasattr(value, "to_pydatetime"):
        return value.to_pydatetime(warn=False)
    return value


def read_parquet_rows(path: Path, columns: Sequence[str] | None = None) -> list[Row]:
    """A file's rows, in Python's own values. Each named level of its index is a column too."""
    if columns is not None:
        raise InputError(f"{path.name} names its own columns, so leave columns= out.")
    frame = read_frame(path, exact=True)
    _check_columns(frame, path.name)
    if levels := _named_levels(frame):
        frame = frame.reset_index(levels)
    by_column = [_cells(column) for _, column in frame.items()]
    rows = []
    for at, cells in enumerate(zip(*by_column, strict=True), 1):
        row = Row(zip(frame, cells, strict=True), f"{path.name}, row {at}")
        check_limits(row, row.where)
        rows.append(row)
    return rows


def read_frame(path: Path, exact: bool = False) -> pd.DataFrame:
    """The file's table. `exact` keeps Arrow's types, with which a nested integer stays one."""
    import pandas as pd
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_unpacked_size(path, (group.total_byte_size for group in groups))
            table = file.read()
        frame = table.to_pandas(types_mapper=pd.ArrowDtype if exact else None)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(
            f"{path.name} is not a whole Parquet file ({error}). Download or export it again."
        ) from None
    for name, column in frame.items():
        if column.dtype == object:
            frame[name] = column.map(python_value)
    frame.attrs = json.loads((table.schema.metadata or {}).get(ATTRS, "{}"))
    return frame.drop(columns=[name for name in frame if ROW_NUMBERS.fullmatch(str(name))])
