"""The word lists, and what they say about a word."""

import re
import tomllib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from caseeval.errors import InputError, not_one_of
from caseeval.preprocess.morphology import (
    ARABIC,
    bare_forms,
    derived_from,
    roots,
    spell,
    stems,
    verb_key,
)

Tags = dict[str, Any]
Pairs = tuple[tuple[str, str], ...]
FOLDER = Path(__file__).parent / "lexicons"
TABLES = ("questions", "words", "values", "opposed", "properties", "actions", "subjects", "schema")
OPEN_CLASS = (
    "opposed",
    "action",
    "topic",
    "schema",
)  # these tags hold tuples, since a word can have several


CLOSED_CLASS = {
    "modal",
    "number",
    "weekday",
    "day",
    "pronoun",
    "sequence",
    "correction",
    "preposition",
}  # no stems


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
        if any(
            word[0] == "و" and len(word) > 2 for word in words[1:]
        ):  # the tokenizer may split this و off
            self._add(re.sub(r" و(?=\S\S)", " و ", " ".join(words)), tag, value)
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
        own = [stem for stem, _ in stems(text) if text.startswith(stem) and len(stem) > 2]
        listed = (
            text in self.exact
            or "whole" in self.exact.get(text[:3], ())
            and verb_key(text[:3]) in self.inflected
        )
        whole = any("whole" in self.exact.get(stem, ()) for stem in own)
        return (
            listed
            or whole
            or any(stem in self.inflected or verb_key(stem) in self.inflected for stem in own)
        )

    def _word(self, text: str) -> Word:
        if ARABIC.match(text):
            forms, tags = bare_forms(text), self._arabic_tags(text)
        else:
            forms, tags = [text], self._english_tags(text)
        phrases = [phrase for form in forms for phrase in self.phrases.get(form, {}).items()]
        for stem, _ in stems(text)[1:] if text.isascii() else ():  # "getting rid of"
            phrases += [
                (rest, own)
                for rest, own in self.phrases.get(stem, {}).items()
                if own.keys() & set(OPEN_CLASS)
            ]
        phrases.sort(key=lambda phrase: -len(phrase[0]))
        return Word(text, tags, roots(text) | roots(tags.get("base", text)), phrases)

    def _english_tags(self, text: str) -> Tags:
        found = [
            (self.inflected[stem], ending) for stem, ending in stems(text) if stem in self.inflected
        ]
        if not found:
            return dict(self.exact.get(text, ()))
        # "Closed" is listed as a state, and is also a form of "close".
        sides = tuple(side for tags, _ in found for side in tags.get("opposed", ()))
        return {**self.exact.get(text, {}), **found[0][0], "ending": found[0][1]} | (
            {"opposed": sides} if sides else {}
        )

    def _arabic_tags(self, text: str) -> Tags:
        form = next((form for form in bare_forms(text) if form in self.exact), text)
        tags = dict(self.exact.get(form, ()))
        too_short = len(form) < 3 and "someone" not in tags  # to be found under a particle
        if form != text and (too_short or verb_key(text) in self.inflected):
            tags = {}
        if "whole" not in self.exact.get(text, ()):
            if text[0] in "لب" and text not in self.exact or text.startswith("عال"):
                tags["attached"] = text[0]
            if text.startswith(("ال", "لل", "بال", "عال")):
                tags["definite"] = True
        for stem, ending in () if tags.keys() & CLOSED_CLASS else stems(text):
            if found := {**self.inflected.get(stem, {}), **self.inflected.get(verb_key(stem), {})}:
                if text.startswith(stem):  # so its first letters are its own, as in ألغ and بلغ
                    tags = {
                        tag: value
                        for tag, value in tags.items()
                        if tag not in ("attached", "definite")
                    }
                return tags | found | {"ending": ending}
        sides = (
            self.inflected.get(verb_key(verb), {}).get("opposed") for verb in derived_from(text)
        )
        return tags | next(
            ({"opposed": own} for own in sides if own and not tags.keys() & CLOSED_CLASS), {}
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
