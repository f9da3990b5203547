"""The place of one value in a call, and the word lists that say what it is for."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from caseeval.preprocess.morphology import spell
from caseeval.schemas import Schema

Phrase = tuple[str, ...]
# Chinese and Japanese have no spaces, so each of their characters is a word. The 5 of 0,5 is none.
UNSPACED = "\u3040-\u30ff\u4e00-\u9fff"
WORD = re.compile(
    rf"[{UNSPACED}] | \d++ (?: [.,]\d++ )++ | [^\W_{UNSPACED}]+ | [$€£¥₹*+] | [<>=]+", re.VERBOSE
)
CAMEL_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")

ROLE_OF_FORMAT = {"email": "recipient", "date": "time", "date-time": "time", "time": "time"}
# For an argument whose name does not tell. Each is looked for at the start of its description.
ROLE_OF_DESCRIPTION = re.compile(
    r"""\b (?:
      (?P<identifier> id | identifier )
    | (?P<recipient> recipients? | who )
    | (?P<path> path )
    | (?P<quantity> how \s many | number \s of )
    | (?P<place> city | location )
    | (?P<text> free.(?:text|form) | text | message | query | summary | description | expression )
    ) \b""",
    re.VERBOSE | re.IGNORECASE,
)
DESCRIPTION_OPENING = 30  # characters
KIND_OF_ROLE = {
    "recipient": "missing_recipient",
    "path": "missing_scope",
    "money": "underspecified_quantity",
    "quantity": "underspecified_quantity",
    "time": "date_time_ambiguity",
}


class Unit(NamedTuple):
    dimension: str
    size: float  # in the dimension's base unit
    zero: float = 0.0  # where a scale of temperature starts


class Synonym(NamedTuple):
    words: Phrase
    is_code: bool  # "IN" is India, and "in" is not


@dataclass(frozen=True)
class Vocabulary:
    questions: dict[str, dict[str, str]]  # by language, then by kind of finding
    roles: dict[str, str]  # by a word in an argument's name
    lists: dict[str, frozenset[str]]
    units: dict[str, Unit]
    zones: dict[str, float]
    synonyms: dict[Phrase, list[Synonym]]


def words_of(text: str) -> Phrase:
    """The words of a text, in their plain spelling.

    >>> words_of("Lee's flat, no. ٣")
    ('lees', 'flat', 'no', '3')
    """
    return tuple(WORD.findall(spell(text)))


@lru_cache(10_000)
def name_words(name: str) -> Phrase:
    """The words of a name in a program, such as "sendEmail" or "POWER_ON"."""
    return words_of(CAMEL_HUMP.sub(" ", name))


def listed_as(name: str) -> frozenset[str]:
    """One list of the `words` table."""
    return vocabulary().lists[name]


@cache
def vocabulary() -> Vocabulary:
    tables = tomllib.loads(Path(__file__).with_name("vocabulary.toml").read_text("utf-8"))
    return Vocabulary(
        questions=tables["questions"],
        roles=_by_word(tables["roles"]),
        lists={name: frozenset(_each(words)) for name, words in tables["words"].items()},
        units={
            word: Unit(dimension, *map(float, scale.split()))
            for dimension, scales in tables["units"].items()
            for word, scale in _by_word(scales).items()
        },
        zones=tables["zones"],
        synonyms=_synonyms(";".join(tables["synonyms"].values())),
    )


def _each(words: str) -> list[str]:
    return [spell(word).strip() for word in words.split(",")]


def _by_word(table: dict[str, str]) -> dict[str, str]:
    return {word: key for key, words in table.items() for word in _each(words)}


def _synonyms(groups: str) -> dict[Phrase, list[Synonym]]:
    found: dict[Phrase, list[Synonym]] = {}
    for group in groups.split(";"):
        members = [Synonym(words_of(text), text.isupper()) for text in group.split(",")]
        for member in members:
            found.setdefault(member.words, []).extend(each for each in members if each != member)
    return found


@dataclass(frozen=True)
class Slot:
    """An argument, or a field or item inside one."""

    path: tuple[str, ...]  # ("order", "quantity"); the items of a list share its path
    schema: Schema
    required: bool = True

    @property
    def label(self) -> str:
        return ".".join(self.path) or "arguments"

    @property
    def name(self) -> str:
        return self.path[-1] if self.path else ""

    @property
    def words(self) -> Phrase:
        """Those of its name."""
        return name_words(self.name)

    @property
    def description(self) -> str:
        return str(self.schema.get("description") or "")

    @property
    def options(self) -> list[Any]:
        """The only values that it may have, if its schema lists them."""
        if "const" in self.schema:
            return [self.schema["const"]]
        options = self.schema.get("enum")
        return options if isinstance(options, list) else []

    @property
    def role(self) -> str | None:
        """A key of the vocabulary's `roles`: "recipient" for "to" and "text" for "email_body"."""
        by_format = ROLE_OF_FORMAT.get(str(self.schema.get("format")))
        return by_format or _role(self.name, self.description[:DESCRIPTION_OPENING])

    @property
    def kind(self) -> str:
        """The kind of finding if its value is not known."""
        return KIND_OF_ROLE.get(self.role or "", "missing_information")

    def field(self, name: str) -> "Slot":
        schema = self.fields.get(name, self.schema.get("additionalProperties"))
        required = self.required and (name in self.required_fields or not self.fields)
        return Slot((*self.path, name), _as_schema(schema), required)

    def item(self) -> "Slot":
        """What a list's schema says of its words and options, it says of each item."""
        inherited = {key: self.schema[key] for key in ("description", "enum") if key in self.schema}
        return Slot(self.path, {**inherited, **_as_schema(self.schema.get("items"))}, self.required)

    @property
    def fields(self) -> Schema:
        return _as_schema(self.schema.get("properties"))

    @property
    def required_fields(self) -> list[str]:
        names = self.schema.get("required")
        return [str(name) for name in names] if isinstance(names, list) else []


NO_SLOT = Slot((), {})


def _as_schema(schema: object) -> Schema:
    return schema if isinstance(schema, Mapping) else {}


@lru_cache(10_000)
def _role(name: str, description: str) -> str | None:
    """By the last word of a name, as in "file_count", or else by the first: "num_cats"."""
    words = [word for word in name_words(name) if word not in listed_as("wrappers")]
    known = vocabulary().roles
    roles = [known.get(word) or known.get(word.removesuffix("s")) for word in words]
    last = roles[-1] if roles else None
    if last == "text" and not listed_as("works").isdisjoint(words):
        return None
    if last == "text" and "name" in name_words(name):  # "function_name"
        return None
    if len(roles) > 1 and words[-1] in ("number", "address") and roles[-2] != "place":
        return _numbered(words[-1], roles[-2])
    if last:
        return last
    if roles and roles[0] in ("quantity", "money"):
        return roles[0]
    described = ROLE_OF_DESCRIPTION.search(description)
    return described.lastgroup if described else None


def _numbered(noun: str, owner: str | None) -> str:
    """A "phone_number" is a recipient, an "order_number" no quantity, a "home_address" a place."""
    if owner == "recipient":
        return owner
    return "identifier" if noun == "number" else "place"
