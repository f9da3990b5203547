"""Read a lexicon file: its clarifying questions, and an entry for each word or phrase."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from caseeval.errors import InputError, not_one_of

# The rules know each name in these tables. In the others, a file can make up its own.
CLOSED_TABLES = ("questions", "words", "values", "schema", "days")
TABLES = (*CLOSED_TABLES, "opposed", "properties", "actions", "subjects")
TAG_OF_TABLE = {"actions": "action", "subjects": "topic", "schema": "schema"}
INTEGER = re.compile(r"-?\d+")


class Entry(NamedTuple):
    """One thing that is known of a word: Entry("tomorrow", "day", 1)."""

    text: str
    tag: str
    value: Any


@dataclass(frozen=True)
class LexiconFile:
    language: str  # the name of the file
    questions: dict[str, str]  # for each kind of finding
    properties: frozenset[str]  # the axes that describe a thing, as opposed to acting on it
    entries: list[Entry]
    day_words: list[Entry]  # these give no tags, so that a holiday can still be someone's name
    names: dict[str, list[str]]  # in each closed table


def read_lexicon(path: Path, like: Sequence[LexiconFile] = ()) -> LexiconFile:
    """Read a TOML file. Its closed tables may use only the names of the files that it is `like`."""
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
        _check_names("table", tables, TABLES)
        names = {table: list(tables.get(table, {})) for table in CLOSED_TABLES}
        if like:
            for table, own in names.items():
                known = [name for file in like for name in file.names[table]]
                _check_names(f"[{table}] name", own, known)
        return LexiconFile(
            language=path.stem,
            questions=dict(tables.get("questions", {})),
            properties=frozenset(tables.get("properties", {})),
            entries=list(_entries(tables)),
            day_words=list(_classes(tables.get("days", {}))),
            names=names,
        )
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise InputError(
            f"{path.name}: {error} (a lexicon is TOML, laid out like the built-in ones)."
        ) from None


def _check_names(what: str, names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(not_one_of(what, name, known))


def _classes(table: dict[str, Any]) -> Iterator[Entry]:
    for tag, words in table.items():
        yield from _each(words, tag, True)


def _entries(tables: dict[str, Any]) -> Iterator[Entry]:
    yield from _classes(tables.get("words", {}))
    for tag, values in tables.get("values", {}).items():
        for value, words in values.items():
            yield from _each(words, tag, int(value) if INTEGER.fullmatch(value) else value)
    for table in ("opposed", "properties"):
        for axis, sides in tables.get(table, {}).items():
            for side, words in enumerate(sides):
                yield from _each(words, "opposed", (axis, side))
    for table, tag in TAG_OF_TABLE.items():
        for name, words in tables.get(table, {}).items():
            yield from _each(words, tag, name)


def _each(words: str | list[str], tag: str, value: Any) -> Iterator[Entry]:
    """Words come as "page, slack" or as ["page", "slack"]."""
    for text in words.split(",") if isinstance(words, str) else words:
        if not isinstance(text, str):
            raise TypeError(f"{text!r} is not text")
        yield Entry(text, tag, value)
