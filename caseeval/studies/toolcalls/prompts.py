"""Preprocess a file of prompts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from caseeval.errors import InputError
from caseeval.preprocess import local_time, preprocess
from caseeval.readers.files import read_text
from caseeval.readers.rows import Row, blank
from caseeval.readers.table import read_table
from caseeval.studies.toolcalls.cases import load_tools

COLUMNS = ("prompt", "text", "question")


def preprocess_file(
    path: Path,
    tools: Path | None = None,
    now: str | None = None,
    timezone: str | None = None,
    lexicons: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """A verdict per row. A row's own `now` and `timezone` apply unless they are given here."""
    local_time(now, timezone)
    if path.suffix.lower() in ("", ".txt"):
        lines = enumerate(read_text(path).split("\n"), 1)
        rows = [
            Row({"prompt": line}, f"{path.name}, line {number}")
            for number, line in lines
            if line.strip()
        ]
    else:
        rows = read_table(path, expect=COLUMNS)
    registry, verdicts = load_tools(tools) if tools else None, []
    for row in rows:
        stripped = row.text(*COLUMNS)
        prompt = next(
            (text for name in COLUMNS if str(text := row.get(name)).strip() == stripped), stripped
        )
        moment, zone = now or row.moment("now"), timezone or row.get("timezone") or None
        try:
            verdict = preprocess(str(prompt), registry, moment, zone, lexicons=lexicons)
        except InputError as error:
            raise InputError(f"{row.where}: {error}") from None
        verdicts.append(({} if blank(row.get("id")) else {"id": row["id"]}) | verdict.to_json())
    return verdicts
