"""Text and JSON from disk, and the limits on what is read."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from caseeval import workspace
from caseeval.errors import InputError
from caseeval.names import fold
from caseeval.readers.rows import Row

MAX_BYTES = 500_000_000
MAX_DEPTH = 64
MAX_FIELD = 1_000_000  # characters
SAVE_AS_UTF8 = 'not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel).'
LIST_KEYS = ("items", "examples", "data", "rows", "records", "cases", "tools", "results")
ITEM_KEYS = ("id", "prompt", "question")
Located = tuple[str, Any]  # a JSON value, after its place


def existing(path: str | Path, limit: int = MAX_BYTES) -> Path:
    """The path, which must be a file of at most `limit` bytes."""
    path = workspace.located(path)
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Check the path.")
    if not path.exists():
        raise InputError(f"{path}: no such file. Check the path.")
    if path.stat().st_size > limit:
        raise InputError(f"{path.name} is over the limit of {limit // 10**6} MB. Split it.")
    return path


def check_unpacked_size(path: Path, sizes: Iterable[int]) -> None:
    """Refuse an archive whose entries, of these sizes in bytes, are over the limit together."""
    if sum(sizes) > MAX_BYTES:
        raise InputError(
            f"{path.name} unpacks to over the limit of {MAX_BYTES // 10**6} MB. Split it."
        )


def read_text(path: str | Path, limit: int = MAX_BYTES, newline: str | None = None) -> str:
    """The text of a UTF-8 file of at most `limit` bytes. `newline` is as for `open`."""
    path = existing(path, limit)
    try:
        with path.open(encoding="utf-8-sig", newline=newline) as file:
            text = file.read()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path.name}, line {line}: {SAVE_AS_UTF8}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if "\0" in text:
        raise InputError(f"{path.name}: {SAVE_AS_UTF8}")
    return text


def check_limits(value: Any, where: str) -> None:
    """Refuse a JSON value that is nested too deep, or that holds too long a text."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if any(isinstance(part, str) and len(part) > MAX_FIELD for part in level):
            raise InputError(
                f"{where}: a text is over the limit of {MAX_FIELD:,} characters. Shorten it."
            )
        level = [child for part in level for child in _children(part)]
        if not level:
            return
    raise InputError(f"{where}: nested over the limit of {MAX_DEPTH} levels. Flatten it.")


def _children(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()


def json_values(path: str | Path) -> Iterator[Located]:
    """Each top-level value, of any size: one for a JSON file, and one a line for JSON Lines."""
    name, text = Path(path).name, read_text(path)
    first, _, rest = text.strip().partition("\n")
    # A suffix does not tell: BFCL's .json files are JSON Lines, and lm-eval's old .jsonl are not.
    parts = text.split("\n") if rest and _is_whole(first) else [text]
    for number, part in enumerate(parts, 1):
        if not part.strip():
            continue
        try:
            value = json.loads(part)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name}, line {number + error.lineno - 1}: not valid JSON ({error.msg}). "
                "Correct it there. A file holds one value, or one on each line."
            ) from None
        except (RecursionError, ValueError):
            raise InputError(
                f"{name}, line {number}: nested over {MAX_DEPTH} deep, or a number is too long."
            ) from None
        yield f"{name}, line {number}", value


def _is_whole(line: str) -> bool:
    try:
        json.loads(line)
    except (RecursionError, ValueError):
        return False
    return True


def read_json(path: str | Path) -> list[Located]:
    """Each top-level value with its place, within the limits on depth and on a text's length.

    >>> where, settings = read_json("settings.json")[0]
    """
    values = list(json_values(path))
    if not values:
        raise InputError(f"{Path(path).name} is empty.")
    for where, value in values:
        check_limits(value, where)
    return values


def read_json_rows(path: Path, columns: Sequence[str] | None = None) -> list[Row]:
    """The objects in the file. With `columns`, each row is a list of that many values."""
    values = read_json(path)
    _, first = values[0]
    if len(values) == 1 and (listed := _listed_rows(path, first)) is not None:
        values = [(f"{path.name}, row {at}", value) for at, value in enumerate(listed, 1)]
    rows = [_row(value, where, columns) for where, value in values]
    if isinstance(first, dict) and first.get("canary"):
        for row in rows:
            row.setdefault("canary", first["canary"])
    return rows


def _listed_rows(path: Path, whole: Any) -> list[Any] | None:
    """The rows of a list, or of an object that holds one. None if the value is itself a row."""
    if isinstance(whole, list):
        return whole
    if not isinstance(whole, dict) or path.suffix.lower() != ".json":
        return None
    if _is_laid_out_by_column(whole):
        raise InputError(
            f'{path.name} is laid out by column. Save a list of rows, as with orient="records".'
        )
    if any(fold(name) in ITEM_KEYS for name in whole):
        return None
    lists = {key: value for key, value in whole.items() if isinstance(value, list)}
    named_as_rows = [value for key, value in lists.items() if key.lower() in LIST_KEYS]
    return next(iter(named_as_rows + list(filter(_holds_rows, lists.values()))), None)


def _holds_rows(value: Any) -> bool:
    """Whether it is a list of objects, other than the messages of a chat."""
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(element, dict) and "role" not in element for element in value)


def _is_laid_out_by_column(whole: dict[str, Any]) -> bool:
    """As pandas writes by default: {"question": {"0": "a"}, "answer": {"0": "b"}}."""
    columns = list(whole.values())
    if len(columns) < 2 or any(_holds_rows(column) for column in columns):
        return False
    if not all(isinstance(column, dict | list) for column in columns):
        return False
    indexes = {tuple(column) if isinstance(column, dict) else len(column) for column in columns}
    return len(indexes) == 1


def _row(value: Any, where: str, columns: Sequence[str] | None) -> Row:
    if columns is None:
        if not isinstance(value, dict):
            raise InputError(
                f'{where}: a row must be an object, as in {{"id": "a", "text": "..."}}.'
            )
        return Row(value, where)
    if not isinstance(value, list) or len(value) != len(columns):
        raise InputError(
            f"{where}: with columns=, a row must be a list of {len(columns)} values. "
            "Leave it out for rows that name their own fields."
        )
    return Row(zip(columns, value, strict=True), where)
