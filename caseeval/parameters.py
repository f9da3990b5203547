"""A notebook's parameters, checked against the annotations in its parameters cell."""

import ast
from collections.abc import Mapping
from typing import Any, Literal, Optional

from pydantic import ConfigDict, TypeAdapter, ValidationError

from caseeval.errors import InputError, not_one_of
from caseeval.workspace import digest

# Papermill calls a parameter unknown if its annotation holds a quotation mark or a |, so notebooks use these.
Profile = Literal["quick", "full"]
Specs = str | list[str]
TYPES = {"Literal": Literal, "Optional": Optional, "Profile": Profile, "Specs": Specs}
Declared = dict[str, tuple[Any, Any]]  # name: type and default
INJECTED = "# Parameters\n"  # how papermill starts the cell that it adds


def check_parameters(namespace: dict[str, Any]) -> str:
    """Call with globals() after the parameters cell. Papermill alone takes "false" for true, and ignores typos.

    Returns a suffix for file names, which is empty for the defaults, so that reruns never overwrite each other.
    """
    cells = namespace["In"]
    at, known = next(
        (at, found) for at in reversed(range(len(cells))) if (found := declared(cells[at]))
    )
    injected = [
        target.id
        for cell in cells[at + 1 :]
        if cell.startswith(INJECTED)
        for node in ast.parse(cell).body
        if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name)
    ]
    values = checked({name: namespace[name] for name in [*known, *injected]}, known)
    namespace.update(values)
    return suffix(values, known)


def declared(source: str, typed_only: bool = True) -> Declared:
    """The assignments of a parameters cell. With `typed_only`, any other statement means that it is none."""
    try:
        nodes = ast.parse(source).body
    except SyntaxError:
        return {}
    if typed_only and not all(isinstance(node, ast.AnnAssign) for node in nodes):
        return {}
    found = {}
    for node in nodes:
        if isinstance(node, ast.AnnAssign | ast.Assign) and node.value:
            try:
                default = ast.literal_eval(node.value)
            except ValueError:
                default = None
            if isinstance(node, ast.AnnAssign):
                found[ast.unparse(node.target)] = (
                    eval(ast.unparse(node.annotation), dict(TYPES)),
                    default,
                )
            else:
                found[ast.unparse(node.targets[0])] = (
                    Any if default is None else type(default),
                    default,
                )
    return found


def checked(given: Mapping[str, Any], known: Declared) -> dict[str, Any]:
    values = {}
    for name, value in given.items():
        if name not in known:
            raise InputError(not_one_of("parameter", name, known))
        kind = known[name][0]
        nothing = value in ("None", "none", "null", "") and type(None) in getattr(
            kind, "__args__", ()
        )
        try:
            adapter = TypeAdapter(kind, config=ConfigDict(coerce_numbers_to_str=True))
            values[name] = None if nothing else adapter.validate_python(value)
        except ValidationError as error:
            raise InputError(
                f'Parameter {name} is "{value}". {error.errors()[0]["msg"]}.'
            ) from None
    return values


def suffix(values: Mapping[str, Any], known: Declared) -> str:
    changed = {
        name: value
        for name, value in values.items()
        if name not in known or value != known[name][1]
    }
    return f"-{digest(changed, 8)}" if changed else ""
