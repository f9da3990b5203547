"""The word lists, and what they say about a word."""

import re
import tomllib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from caseeval.errors import InputError, not_one_of
from caseeval.preprocess.morphology import ARABIC, bare_forms, roots, spell, stems, verb_key

Tags = dict[str, Any]
Pairs = tuple[tuple[str, str], ...]
FOLDER = Path(__file__).parent / "lexicons"
TABLES = ("questions", "words", "values", "opposed", "properties", "actions", "subjects", "schema")
OPEN_CLASS = ("opposed", "action", "topic", "schema")  # these tags hold tuples, since a word can have several


class Word(NamedTuple):
    text: str
    tags: Tags
    roots: frozenset[str]
    phrases: list[tuple[tuple[str, ...], Tags]]  # that start with this word, the longest first


class Lexicon:
    def __init__(self, files: tuple[str, ...], pairs: Pairs) -> None:
        self.exact: dict[str, Tags] = {}
        self.inflected: dict[str, Tags] = {}
        self.phrases: dict[str, dict[tuple[str, ...], Tags]] = {}
        self.questions: dict[str, dict[str, str]] = {}
        self.properties: set[str] = set()
        for path in [FOLDER / "en.toml", FOLDER / "ar.toml", *map(Path, files)]:
            try:
                self._add_file(tomllib.loads(path.read_text("utf-8-sig")), path.stem)
            except (OSError, ValueError, AttributeError, TypeError) as error:
                raise InputError(
                    f"{path.name}: {error} (a lexicon is TOML, laid out like the built-in ones)."
                ) from None
        for sides in pairs:
            for side, entry in enumerate(sides):
                self._add(entry, "opposed", ("/".join(sides), side))
        self.word = lru_cache(50_000)(self._word)

    def _add_file(self, data: dict[str, Any], language: str) -> None:
        for table in data.keys() - set(TABLES):
            raise ValueError(not_one_of("table", table, TABLES))
        self.questions.setdefault(language, {}).update(data.get("questions", {}))
        self.properties.update(data.get("properties", {}))
        for entries, tag, value in _rows(data):
            for entry in entries.split(",") if isinstance(entries, str) else entries:
                self._add(entry, tag, value)

    def _add(self, entry: str, tag: str, value: Any) -> None:
        words = spell(entry).replace("-", " ").split()
        if not words:
            return
        if len(words) > 1:
            tags = self.phrases.setdefault(words[0], {}).setdefault(tuple(words[1:]), {})
        elif tag in OPEN_CLASS:
            is_verb = ARABIC.match(words[0]) and tag != "topic"
            tags = self.inflected.setdefault(verb_key(words[0]) if is_verb else words[0], {})
        else:
            tags = self.exact.setdefault(words[0], {})
        tags[tag] = (*tags.get(tag, ()), value) if tag in OPEN_CLASS else value

    def knows(self, text: str) -> bool:
        """Whether the word is listed as it stands, so that its first letter is no particle."""
        if text in self.exact or text[:3] in self.inflected:
            return True
        return any(stem in self.inflected and text.startswith(stem) and len(stem) > 2 for stem, _ in stems(text))

    def _word(self, text: str) -> Word:
        arabic = bool(ARABIC.match(text))
        forms = bare_forms(text) if arabic else [text]
        form = next((form for form in forms if form in self.exact), text)
        tags = dict(self.exact.get(form, ()))
        if (
            form != text
            and len(form) < 3
            and "someone" not in tags
            or text not in self.exact
            and verb_key(text) in self.inflected
        ):  # too short to be found under a particle
            tags = {}
        if arabic and "whole" not in self.exact.get(text, ()):
            if text[0] in "لب" and text not in self.exact or text.startswith("عال"):
                tags["attached"] = text[0]
            if text.startswith(("ال", "لل", "بال", "عال")):
                tags["definite"] = True
        closed = tags.keys() & {"modal", "number", "weekday", "day", "pronoun", "sequence", "correction", "preposition"}
        for stem, ending in () if arabic and closed else stems(text):
            found = {**self.inflected.get(stem, {}), **(self.inflected.get(verb_key(stem), {}) if arabic else {})}
            if found:
                tags |= found | {"ending": ending}
                if arabic and text.startswith(stem):  # so its first letters are its own, as in ألغ and بلغ
                    tags.pop("attached", None)
                    tags.pop("definite", None)
                break
        starts = dict.fromkeys([*forms, *(stem for stem, _ in stems(text) if not arabic)])
        phrases = [
            (rest, own)
            for start in starts
            for rest, own in self.phrases.get(start, {}).items()
            if start in forms or own.keys() & set(OPEN_CLASS)
        ]
        return Word(
            text, tags, roots(text) | roots(tags.get("base", text)), sorted(phrases, key=lambda phrase: -len(phrase[0]))
        )


def _rows(data: dict[str, Any]) -> Iterator[tuple[Any, str, Any]]:
    for tag, entries in data.get("words", {}).items():
        yield entries, tag, True
    for tag, table in data.get("values", {}).items():
        for value, entries in table.items():
            yield entries, tag, int(value) if re.fullmatch(r"-?\d+", value) else value
    for axis, sides in [*data.get("opposed", {}).items(), *data.get("properties", {}).items()]:
        for side, entries in enumerate(sides):
            yield entries, "opposed", (axis, side)
    for table, tag in (("actions", "action"), ("subjects", "topic"), ("schema", "schema")):
        for name, entries in data.get(table, {}).items():
            yield entries, tag, name


@lru_cache(16)
def load_lexicon(files: tuple[str, ...] = (), pairs: Pairs = ()) -> Lexicon:
    return Lexicon(files, pairs)
