"""Text and JSON from disk, within the stated limits."""

import json
from pathlib import Path
from typing import Any

from caseeval.errors import InputError

MAX_BYTES = 500_000_000
MAX_DEPTH = 64
MAX_FIELD = 1_000_000  # characters


def existing(path: str | Path, limit: int = MAX_BYTES) -> Path:
    path = Path(path).expanduser()
    if not path.exists() or path.is_dir():
        raise InputError(
            f"{path}: {'this is a folder' if path.is_dir() else 'no such file'}. Check the path."
        )
    if path.stat().st_size > limit:
        raise InputError(f"{path.name} is over the limit of {limit // 10**6} MB. Split it.")
    return path


def read_text(path: str | Path, limit: int = MAX_BYTES) -> str:
    path = existing(path, limit)
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(
            f'{path.name}, line {line}: not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel).'
        ) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if "\0" in text:
        raise InputError(f'{path.name}: not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel).')
    return text


def read_json(path: str | Path) -> list[tuple[int, Any]]:
    """Each top-level JSON value with its line: one for a JSON file, many for JSON Lines."""
    name, text = Path(path).name, read_text(path)
    values = []
    for line, value in _scan(text, name, 0, " \t\r\n"):
        check_limits(value, f"{name}, line {line}")
        values.append((line, value))
    if not values:
        raise InputError(f"{name} is empty.")
    return values


def element_lines(path: str | Path, key: str | None = None) -> list[int]:
    """The line of each element of the file's top-level list, or of the list under `key`."""
    text, decoder = read_text(path), json.JSONDecoder()
    start = min(at for at in (text.find("["), text.find("{")) if at >= 0)
    while key is not None:
        found, start = decoder.raw_decode(text, text.index('"', start))
        start = text.index(":", start) + 1
        while text[start].isspace():
            start += 1
        if found == key:
            break
        start = decoder.raw_decode(text, start)[1]
    return [line for line, _ in _scan(text, Path(path).name, start + 1, " \t\r\n,", stop="]")]


def _scan(text: str, name: str, at: int, between: str, stop: str = "") -> Any:
    decoder, line, counted = json.JSONDecoder(), 1, 0
    while True:
        while at < len(text) and text[at] in between:
            at += 1
        if at == len(text) or text[at] == stop:
            return
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name}, line {error.lineno}: not valid JSON ({error.msg}). Correct it there."
            ) from None
        except (RecursionError, ValueError):
            raise InputError(
                f"{name}, line {line}: nested over {MAX_DEPTH} deep, or a number is too long."
            ) from None
        yield line, value


def check_limits(value: Any, where: str) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if any(isinstance(part, str) and len(part) > MAX_FIELD for part in level):
            raise InputError(
                f"{where}: a text is over the limit of {MAX_FIELD:,} characters. Shorten it."
            )
        level = [
            c
            for p in level
            if isinstance(p, dict | list)
            for c in (p.values() if isinstance(p, dict) else p)
        ]
        if not level:
            return
    raise InputError(f"{where}: nested over the limit of {MAX_DEPTH} levels. Flatten it.")
