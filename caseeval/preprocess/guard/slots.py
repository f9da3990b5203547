"""The place of each value in a call: what it is for, and whether it fits its schema.

jsonschema finds the breaches. Here is what the guard forgives, and what more it asks.
"""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from caseeval.preprocess.morphology import spell
from caseeval.preprocess.schemas import branches, flattened
from caseeval.schemas import Breach, Schema, breaches, mended
from caseeval.values import is_deeper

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

DEEPEST = 32
LARGEST = 1e300  # beyond it, arithmetic overflows
TELLS_APART = ("type", "enum", "const", "required")  # the members of a union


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


class Value(NamedTuple):
    """A text, number or boolean in a call."""

    slot: Slot
    value: str | float | bool


class Objection(NamedTuple):
    slot: Slot
    kind: str
    reason: str


def walk(call: Slot, arguments: dict[str, Any], schema: Schema) -> Iterable[Value | Objection]:
    """Each plain value in the arguments, and each objection. `schema` is as the tool wrote it."""
    if is_deeper(arguments, DEEPEST):
        return [Objection(call, "invalid_call", "is nested too deeply")]
    return _walk(call, arguments, _nearest(_breaches(arguments, schema)))


def _breaches(value: Any, schema: Schema) -> list[Breach]:
    """Tools' schemas are often sloppy, and jsonschema may then raise anything."""
    with suppress(Exception):  # Most calls fit, and mending is slow.
        if not schema or not breaches(value, schema):
            return []
    with suppress(Exception):
        return breaches(value, mended(schema))
    return breaches(value, mended(flattened(schema)))  # Its references may go in a circle.


def _nearest(found: list[Breach]) -> list[Breach]:
    """With each union that nothing fits replaced by the member that comes nearest."""
    nearest = []
    for breach in found:
        members = [_nearest(member) for member in breach.members] or [[breach]]
        of_its_type = [own for own in members if (breach.path, "type") not in map(_rule, own)]
        fewest = min(of_its_type or members, key=len)
        nearest += fewest
    return nearest


def _rule(breach: Breach) -> tuple[object, str]:
    return breach.path, breach.keyword


def _inside(found: list[Breach], step: str | int) -> list[Breach]:
    return [each._replace(path=each.path[1:]) for each in found if each.path[:1] == (step,)]


def _walk(slot: Slot, value: Any, found: list[Breach]) -> Iterator[Value | Objection]:
    """`found` has the breaches of this value, with paths that start from it."""
    if value is None:
        if found and not _may_be_null(slot):
            yield Objection(slot, slot.kind, "is required")
        return
    if _is_default(slot, value) and isinstance(value, list | dict):
        return
    slot = _branch_for(slot, value)
    own = [each for each in found if not each.path and _is_invalid(each, slot, value)]
    if own:
        first = next((each for each in own if each.keyword == "type"), own[0])
        yield Objection(slot, "invalid_call", first.reason)
    elif isinstance(value, dict):
        yield from _fields(slot, value, found)
    elif isinstance(value, list):
        item = slot.item()
        for index, member in enumerate(value):
            yield from _walk(item, member, _inside(found, index))
    elif not isinstance(value, str) and not abs(value) < LARGEST:  # NaN fails too
        yield Objection(slot, "invalid_call", "must be a finite number")
    elif value == "" and slot.required and slot.role != "text" and not _is_default(slot, value):
        yield Objection(slot, slot.kind, "is empty")
    else:
        yield Value(slot, value)


def _is_invalid(breach: Breach, slot: Slot, value: Any) -> bool:
    """A missing or unlisted field has an objection of its own, and a default is an option."""
    if breach.keyword == "additionalProperties":
        return all(_is_listed(slot, name) for name in value)
    if breach.keyword in ("enum", "const"):
        return not _is_default(slot, value)
    return breach.keyword != "required"


def _is_default(slot: Slot, value: Any) -> bool:
    return "default" in slot.schema and slot.schema["default"] == value


def _may_be_null(slot: Slot) -> bool:
    """Models write null for what they leave out. Text that is left out has invented nothing."""
    is_nullable = _is_default(slot, None) or bool(slot.schema.get("nullable"))
    return is_nullable or not slot.required or slot.role == "text"


def _is_listed(slot: Slot, name: str) -> bool:
    """An object that lists its fields takes no others, unless it says so."""
    lists_its_fields = bool(slot.fields) or (not slot.path and "properties" in slot.schema)
    is_open = slot.schema.get("additionalProperties", not lists_its_fields) is not False
    return is_open or name in slot.fields


def _fields(slot: Slot, given: dict[str, Any], found: list[Breach]) -> Iterator[Value | Objection]:
    for name, value in given.items():
        if _is_listed(slot, name):
            yield from _walk(slot.field(name), value, _inside(found, name))
        else:
            yield Objection(slot.field(name), "out_of_scope", "is not an argument of this tool")
    # A condition, as in `if` and `then`, may require more than the slot shows.
    more = [name for each in found if _rule(each) == ((), "required") for name in each.expected]
    for name in (*slot.required_fields, *more):
        if name in given and given[name] != []:
            continue
        field = slot.field(name)
        if name not in given and "default" not in field.schema:
            yield Objection(field, field.kind, "is required")
        elif name in given and field.role == "recipient":
            yield Objection(field, field.kind, "is empty")


def _branch_for(slot: Slot, value: Any) -> Slot:
    """The member of a union that describes the value, or else the first of its type."""
    first, *others = branches(slot.schema)
    if first is slot.schema:
        return slot
    members = [Slot(slot.path, schema, slot.required) for schema in (first, *others)]
    members = [each for each in members if _meets(each, value, ["type"])] or members
    return next((each for each in members if _describes(each, value)), members[0])


def _meets(slot: Slot, value: Any, keywords: Iterable[str]) -> bool:
    return not _breaches(value, {key: slot.schema[key] for key in keywords if key in slot.schema})


def _describes(slot: Slot, value: Any) -> bool:
    if not _meets(slot, value, TELLS_APART):
        return False
    return not isinstance(value, dict) or all(
        _is_listed(slot, name) and (part is None or _describes(slot.field(name), part))
        for name, part in value.items()
    )
