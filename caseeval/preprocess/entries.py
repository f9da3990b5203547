"""Read a lexicon file: its clarifying questions, and an entry for each word or phrase."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from caseeval.errors import InputError, not_one_of

TABLES = ("questions", "words", "values", "opposed", "properties", "actions", "subjects", "schema")
TAG_OF_TABLE = {"actions": "action", "subjects": "topic", "schema": "schema"}
INTEGER = re.compile(r"-?\d+")


class Entry(NamedTuple):
    """One thing that is known of a word: Entry("tomorrow", "day", 1)."""

    text: str
    tag: str
    value: Any


@dataclass(frozen=True)
class LexiconFile:
    language: str
    questions: dict[str, str]  # for each kind of finding
    properties: frozenset[str]  # the axes that describe a thing, as opposed to acting on it
    entries: list[Entry]


def read_lexicon(path: Path) -> LexiconFile:
    """Read a TOML file that is named after its language, such as `lexicons/en.toml`."""
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
        unknown = [name for name in tables if name not in TABLES]
        if unknown:
            raise ValueError(not_one_of("table", unknown[0], TABLES))
        return LexiconFile(
            language=path.stem,
            questions=dict(tables.get("questions", {})),
            properties=frozenset(tables.get("properties", {})),
            entries=list(_entries(tables)),
        )
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise InputError(
            f"{path.name}: {error} (a lexicon is TOML, laid out like the built-in ones)."
        ) from None


def _entries(tables: dict[str, Any]) -> Iterator[Entry]:
    for tag, words in tables.get("words", {}).items():
        yield from _each(words, tag, True)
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
