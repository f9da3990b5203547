"""Lexicon files, and what they say about a word in whatever form it is written."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from caseeval.errors import InputError, not_one_of
from caseeval.preprocess.morphology import (
    ARABIC,
    ARTICLES,
    bare_forms,
    derived_from,
    listed,
    roots,
    spell,
    stems,
    verb_key,
)

Tags = dict[str, Any]  # what the lexicon files give a word: {"day": 1}, {"action": ("send",)}
Pairs = tuple[tuple[str, str], ...]
Entry = tuple[str, str, Any]  # one thing that is known of a word: ("tomorrow", "day", 1)
Names = dict[str, list[str]]  # in each closed table of a file
BUILT_IN = [Path(__file__).parent / "lexicons" / name for name in ("en.toml", "ar.toml")]
# These match in any inflection. They hold tuples, since a word can have several.
OPEN_CLASS = frozenset({"opposed", "action", "topic", "schema"})
# An Arabic word with one of these is never read as a form of another.
CLOSED_CLASS = frozenset(listed("modal number weekday day pronoun sequence correction preposition"))
ATTACHED_AND = re.compile(r" و(?=\S\S)")


# The rules know each name in these tables. In the others, a file can make up its own.
CLOSED_TABLES = ("questions", "words", "values", "schema", "days")
TABLES = (*CLOSED_TABLES, "opposed", "properties", "actions", "subjects")
TAG_OF_TABLE = {"actions": "action", "subjects": "topic", "schema": "schema"}
INTEGER = re.compile(r"-?\d+")


class Phrase(NamedTuple):
    rest: tuple[str, ...]  # the words after the first
    tags: Tags


class Word(NamedTuple):
    text: str
    tags: Tags
    roots: frozenset[str]
    phrases: tuple[Phrase, ...] = ()  # that start with this word, the longest first

    def tagged(self, tag: str) -> "Word":
        return self._replace(tags=self.tags | {tag: True})


class Lexicon:
    """The built-in word lists, with the caller's own files and pairs of opposed words."""

    def __init__(self, files: tuple[str, ...], pairs: Pairs) -> None:
        self.made_of = (files, pairs)
        self.exact: dict[str, Tags] = {}
        self.inflected: dict[str, Tags] = {}
        self.phrases: dict[str, dict[tuple[str, ...], Tags]] = {}  # by their first word
        self.questions: dict[str, dict[str, str]] = {}  # by language (file name), then by finding
        self.properties: set[str] = set()  # axes that describe a thing, as opposed to acting on it
        # The `days` table gives no tags, so that a holiday can still be someone's name.
        self.day_words: dict[str, set[str]] = {}
        built_in = [self._read(path) for path in BUILT_IN]
        for file in files:
            self._read(Path(file), like=built_in)
        for pair in pairs:
            for side, text in enumerate(pair):
                self._add(text, "opposed", ("/".join(pair), side))
        self.word = lru_cache(50_000)(self._word)

    def _read(self, path: Path, like: Sequence[Names] = ()) -> Names:
        """Add a TOML file. Its closed tables may use only the names of those that it is `like`."""
        try:
            tables = tomllib.loads(path.read_text("utf-8-sig"))
            check_names("table", tables, TABLES)
            names = {table: list(tables.get(table, {})) for table in CLOSED_TABLES}
            if like:
                for table, own in names.items():
                    known = [name for other in like for name in other[table]]
                    check_names(f"[{table}] name", own, known)
            self.questions.setdefault(path.stem, {}).update(tables.get("questions", {}))
            self.properties.update(tables.get("properties", {}))
            for text, tag, value in _entries(tables):
                self._add(text, tag, value)
            for text, tag, _ in _classes(tables.get("days", {})):
                self.day_words.setdefault(tag, set()).add(spell(text).strip())
        except (OSError, ValueError, AttributeError, TypeError) as error:
            raise InputError(
                f"{path.name}: {error} (a lexicon is TOML, laid out like the built-in ones)."
            ) from None
        return names

    def _add(self, text: str, tag: str, value: Any) -> None:
        words = spell(text).replace("-", " ").split()
        if not words:
            return
        joined = " ".join(words)
        if ATTACHED_AND.search(joined):  # a prompt's tokens may have this و split off
            self._add(ATTACHED_AND.sub(" و ", joined), tag, value)
        tags = self._tags_to_fill(words, tag)
        tags[tag] = (*tags.get(tag, ()), value) if tag in OPEN_CLASS else value

    def _tags_to_fill(self, words: list[str], tag: str) -> Tags:
        first, *rest = words
        if rest:
            return self.phrases.setdefault(first, {}).setdefault(tuple(rest), {})
        if tag not in OPEN_CLASS:
            return self.exact.setdefault(first, {})
        is_arabic_verb = ARABIC.match(first) and tag != "topic"
        return self.inflected.setdefault(verb_key(first) if is_arabic_verb else first, {})

    def knows(self, text: str) -> bool:
        """Whether an Arabic word's first letter is its own, as in وقفه, and not a particle."""
        if text in self.exact:
            return True
        if self._is_whole(text[:3]) and verb_key(text[:3]) in self.inflected:
            return True
        own_stems = (stem for stem, _ in stems(text) if text.startswith(stem) and len(stem) > 2)
        return any(self._is_whole(stem) or self._stem_tags(stem) for stem in own_stems)

    def _is_whole(self, text: str) -> bool:
        return "whole" in self.exact.get(text, ())

    def _stem_tags(self, stem: str) -> Tags:
        """What is listed for an Arabic stem, as a noun and as a verb."""
        return self.inflected.get(stem, {}) | self.inflected.get(verb_key(stem), {})

    def _word(self, text: str) -> Word:
        tags = self._arabic_tags(text) if ARABIC.match(text) else self._english_tags(text)
        own_roots = roots(text)
        if "base" in tags:  # "sent" is a form of "send"
            own_roots |= roots(tags["base"])
        return Word(text, tags, own_roots, self._phrases_from(text))

    def _phrases_from(self, text: str) -> tuple[Phrase, ...]:
        """A phrase's first word may have a particle, or an ending as in "getting rid of"."""
        forms = bare_forms(text) if ARABIC.match(text) else [text]
        found = [phrase for form in forms for phrase in self._listed_phrases(form)]
        if text.isascii():
            for stem in stems(text)[1:]:
                phrases = self._listed_phrases(stem.text)
                found += [phrase for phrase in phrases if not OPEN_CLASS.isdisjoint(phrase.tags)]
        return tuple(sorted(found, key=lambda phrase: -len(phrase.rest)))

    def _listed_phrases(self, first: str) -> list[Phrase]:
        return [Phrase(rest, tags) for rest, tags in self.phrases.get(first, {}).items()]

    def _english_tags(self, text: str) -> Tags:
        """The tags of the word as written, and of its nearest listed stem."""
        tags = dict(self.exact.get(text, ()))
        known = [stem for stem in stems(text) if stem.text in self.inflected]
        if not known:
            return tags
        tags |= self.inflected[known[0].text] | {"ending": known[0].ending}
        # "Closed" is listed as a state, and is also a form of "close".
        sides = [side for stem in known for side in self.inflected[stem.text].get("opposed", ())]
        if sides:
            tags["opposed"] = tuple(sides)
        return tags

    def _arabic_tags(self, text: str) -> Tags:
        """The tags of the word under its particles, of the particles, and of its nearest stem."""
        tags = self._tags_under_particles(text) | self._particle_tags(text)
        if not CLOSED_CLASS.isdisjoint(tags):
            return tags
        for stem, ending in stems(text):
            of_stem = self._stem_tags(stem)
            if not of_stem:
                continue
            if text.startswith(stem):  # so its first letters are its own, as in ألغ and بلغ
                tags.pop("attached", None)
                tags.pop("definite", None)
            return tags | of_stem | {"ending": ending}
        for verb in derived_from(text):
            sides = self.inflected.get(verb_key(verb), {}).get("opposed")
            if sides:
                return tags | {"opposed": sides}
        return tags

    def _tags_under_particles(self, text: str) -> Tags:
        """للمدير has the tags of مدير. Two letters are too few to be sure of, except لحد."""
        if text in self.exact:
            return self.exact[text]
        bare = next((form for form in bare_forms(text) if form in self.exact), None)
        if bare is None or verb_key(text) in self.inflected:
            return {}
        tags = self.exact[bare]
        return tags if len(bare) > 2 or "someone" in tags else {}

    def _particle_tags(self, text: str) -> Tags:
        """للمدير is definite, and has ل attached."""
        tags: Tags = {}
        if self._is_whole(text):
            return tags
        has_preposition = text.startswith(("ل", "ب")) and text not in self.exact
        if has_preposition or text.startswith("عال"):
            tags["attached"] = text[0]
        if text.startswith(ARTICLES):
            tags["definite"] = True
        return tags


def load_lexicon(files: tuple[str, ...] = (), pairs: Pairs = ()) -> Lexicon:
    """The lexicon, with more TOML `files` and more `pairs` of opposed words.

    >>> load_lexicon().word("tomorrow").tags["day"]
    1
    """
    return _cached(files, pairs, tuple(map(_version, files)))


@lru_cache(16)
def _cached(files: tuple[str, ...], pairs: Pairs, versions: tuple[bytes, ...]) -> Lexicon:
    """`versions` is only part of the key, so that a file that was edited is read again."""
    return Lexicon(files, pairs)


def _version(file: str) -> bytes:
    try:
        return Path(file).read_bytes()
    except OSError:
        return b""  # reading it as a lexicon gives the error


def check_names(what: str, names: Iterable[object], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(not_one_of(what, name, known))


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
        yield text, tag, value
