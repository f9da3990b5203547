"""Preprocess a file of prompts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from caseeval.errors import InputError
from caseeval.preprocess import local_time, preprocess
from caseeval.readers.files import read_text
from caseeval.readers.rows import Row, blank
from caseeval.readers.table import read_table
from caseeval.studies.toolcalls.data import load_tools

COLUMNS = ("prompt", "text", "question")


def preprocess_file(
    path: Path,
    tools: Path | None = None,
    now: str | None = None,
    timezone: str | None = None,
    lexicons: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """A verdict, as JSON, for each row of a table or each line of a text file.

    `tools` is a file for `load_tools`. A row's own `now` and `timezone` apply unless they are
    given here. `lexicons` are as in `preprocess`.
    """
    local_time(now, timezone)  # a mistake in these is not the first row's
    rows = _rows(path)
    registry = load_tools(tools) if tools else None
    lines = []
    for row in rows:
        prompt = _prompt(row)
        moment = now or row.moment("now")
        zone = timezone or row.get("timezone") or None
        try:
            verdict = preprocess(prompt, registry, moment, zone, lexicons=lexicons)
        except InputError as error:
            raise InputError(f"{row.where}: {error}") from None
        name = {} if blank(row.get("id")) else {"id": row["id"]}
        lines.append(name | verdict.to_json())
    return lines


def _rows(path: Path) -> list[Row]:
    if path.suffix.lower() not in ("", ".txt"):
        return read_table(path, expect=COLUMNS)
    return [
        Row({"prompt": line}, f"{path.name}, line {number}")
        for number, line in enumerate(read_text(path).split("\n"), 1)
        if line.strip()
    ]


def _prompt(row: Row) -> str:
    """With the spaces around it, since the findings' spans count them."""
    row.text(*COLUMNS)  # refuses a missing or empty one
    return next(str(row[name]) for name in COLUMNS if not blank(row.get(name)))
