"""A JSON schema with its fields in plain view, however it was factored."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

Json = dict[str, Any]
Schema = Mapping[str, Any]

DEFINITIONS = ("$defs", "definitions")
UNIONS = ("anyOf", "oneOf")
CHILDREN = ("properties", "items")


def flattened(schema: Schema) -> Json:
    """The schema as it would be written without `$ref`, `allOf` or unions with null.

    This holds at every depth of `properties` and `items`. What may be null is marked `nullable`.
    A field that contains itself is cut short where it recurs. A choice between several types
    stays, and so does a reference to something that the schema does not hold.

    Args:
        schema: A JSON schema, such as a tool's parameters. It is not changed.

    >>> mail = {"properties": {"to": {"type": "string"}}, "required": ["to"]}
    >>> flattened({"allOf": [{"$ref": "#/$defs/Mail"}], "$defs": {"Mail": mail}}) == mail
    True
    """
    return _Flattener(schema).merged([schema])


class _Flattener:
    def __init__(self, root: Schema) -> None:
        self.root = root
        # Each field is worked out once, or shared definitions would cost exponential time.
        self.known: dict[frozenset[int], Json] = {}

    def merged(self, schemas: list[Schema]) -> Json:
        """One schema that says what all of these do. On a disagreement, the last one wins."""
        identity = frozenset(map(id, schemas))
        if identity in self.known:
            return self.known[identity]
        seen: set[int] = set()
        layers = [layer for schema in schemas for layer in self._layers(schema, seen)]
        flat = _keywords(layers)
        # This is what the field's own children find, if they refer back to it.
        self.known[identity] = {key: flat[key] for key in flat if key not in CHILDREN}
        if isinstance(flat.get("properties"), Mapping):
            fields = _fields(layers)
            flat["properties"] = {name: self._child(fields[name]) for name in fields}
        if "items" in flat:
            flat["items"] = self._child([layer["items"] for layer in layers if "items" in layer])
        self.known[identity] = flat
        return flat

    def _child(self, declarations: list[Any]) -> Any:
        """A field or an item, which may also be just `true` or `false`."""
        schemas = [each for each in declarations if isinstance(each, Mapping)]
        return self.merged(schemas) if schemas else declarations[-1]

    def _layers(self, schema: Any, seen: set[int]) -> Iterator[Json]:
        """The keywords of all that a schema includes, and then its own."""
        if not isinstance(schema, Mapping) or id(schema) in seen:
            return
        seen.add(id(schema))
        own = {key: value for key, value in schema.items() if key not in DEFINITIONS}
        target = self._target(own.get("$ref"))
        if target is not None:
            del own["$ref"]
            yield from self._layers(target, seen)
        if isinstance(own.get("allOf"), list):
            for part in own.pop("allOf"):
                yield from self._layers(part, seen)
        for union in UNIONS:
            branches = own.get(union)
            if not isinstance(branches, list):
                continue
            real = [branch for branch in branches if not self._is_null(branch)]
            if len(real) == 1:
                del own[union]
                yield from self._layers(real[0], seen)
                if len(branches) > 1:
                    own["nullable"] = True
        yield own | _type_without_null(own.get("type"))

    def _is_null(self, schema: Any) -> bool:
        if not isinstance(schema, Mapping):
            return False
        meant = self._target(schema.get("$ref")) or schema
        only_value = meant.get("enum") == [None] or ("const", None) in meant.items()
        return only_value or meant.get("type") in ("null", ["null"])

    def _target(self, reference: Any) -> Schema | None:
        """What a reference names: by a pointer such as "#/$defs/Mail", or by `$id` or `$anchor`."""
        if not isinstance(reference, str):
            return None
        document, _, fragment = reference.partition("#")
        node: Any = _named(self.root, "$id", document) if document else self.root
        if fragment and not fragment.startswith("/"):
            return _named(node, "$anchor", fragment) or _named(node, "$id", f"#{fragment}")
        for step in unquote(fragment).split("/")[1:]:
            node = _members(node).get(step.replace("~1", "/").replace("~0", "~"))
        return node if isinstance(node, Mapping) else None


def _keywords(layers: list[Json]) -> Json:
    """A later layer's keywords replace an earlier one's, but what any requires stays required."""
    flat: Json = {}
    required: list[Any] = []
    for layer in layers:
        flat |= layer
        if isinstance(layer.get("required"), list):
            required += [name for name in layer["required"] if name not in required]
    if required:
        flat["required"] = required
    return flat


def _fields(layers: list[Json]) -> dict[str, list[Any]]:
    """Each field, with what every layer declares about it."""
    fields: dict[str, list[Any]] = {}
    for layer in layers:
        for name, declaration in _members(layer.get("properties")).items():
            fields.setdefault(name, []).append(declaration)
    return fields


def _type_without_null(types: Any) -> Json:
    """The type ["string", "null"] is a nullable string."""
    if not isinstance(types, list):
        return {}
    real = [name for name in types if name != "null"]
    if len(real) != 1:
        return {}
    return {"type": real[0], "nullable": True} if "null" in types else {"type": real[0]}


def _members(node: Any) -> Schema:
    """What a JSON object or array holds, by the names that a pointer uses."""
    if isinstance(node, list):
        return {str(index): member for index, member in enumerate(node)}
    return node if isinstance(node, Mapping) else {}


def _named(node: Any, keyword: str, name: str) -> Schema | None:
    """The first schema, at any depth, whose `keyword` is `name`."""
    members = _members(node)
    if members.get(keyword) == name:
        return members
    found = (_named(member, keyword, name) for member in members.values())
    return next(filter(None, found), None)
