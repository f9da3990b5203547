"""A user's items."""

from pathlib import Path
from typing import Any

from caseeval.readers.rows import MISSING, unique_ids
from caseeval.readers.table import read_table


def read_items(path: str | Path) -> list[dict[str, Any]]:
    """The rows of a CSV, TSV, xlsx, JSON or JSON Lines file, as dicts.

    Spreadsheet cells stay text, and their column names become lower_case. Keys match in any letter case.
    """
    rows = read_table(path, expect=("id", "question", "prompt"))
    with_id = [row for row in rows if row.get("id", MISSING) is not MISSING]
    unique_ids(with_id, (row.text("id") for row in with_id))
    return list(rows)
