"""Walk a call's arguments beside their schema, for their values and for what stops the call.

jsonschema finds the breaches. Here is what the guard forgives, and what more it asks.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from caseeval.preprocess.guard.slots import Slot
from caseeval.preprocess.schemas import branches, flattened
from caseeval.schemas import Breach, Schema, breaches, mended
from caseeval.values import is_deeper

DEEPEST = 32
LARGEST = 1e300  # beyond it, arithmetic overflows
TELLS_APART = ("type", "enum", "const", "required")  # the members of a union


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
        nearest += min(of_its_type or members, key=len)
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
