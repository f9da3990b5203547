"""A notebook's parameters, checked against the annotations in its parameters cell."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Optional, get_args

from pydantic import ConfigDict, TypeAdapter, ValidationError

from caseeval.errors import InputError, not_one_of
from caseeval.workspace import digest

# Papermill does not see a parameter whose annotation holds a quotation mark or a |, so
# notebooks use these names.
Profile = Literal["quick", "full"]
Specs = str | list[str]
TYPES = {"Literal": Literal, "Optional": Optional, "Profile": Profile, "Specs": Specs}
INJECTED = "# Parameters\n"  # how papermill starts the cell that it adds
NOTHING = ("None", "none", "null", "")


class Parameter(NamedTuple):
    kind: Any
    default: Any


Declared = dict[str, Parameter]


def check_parameters(namespace: dict[str, Any]) -> str:
    """Check a notebook's parameters, and give each its annotated type.

    Papermill alone takes "false" for true, and ignores a mistyped name.

    Args:
        namespace: The notebook's `globals()`, after its parameters cell has run.

    Returns:
        A suffix for file names, so that runs with different parameters never overwrite each
        other. It is empty for the defaults.

    Example:
        tag = check_parameters(globals())
    """
    cells = namespace["In"]
    latest = next(at for at in reversed(range(len(cells))) if declared(cells[at]))
    known = declared(cells[latest])
    names = [*known, *_injected_names(cells[latest + 1 :])]
    values = checked({name: namespace[name] for name in names}, known)
    namespace.update(values)
    return suffix(values, known)


def declared(source: str, typed_only: bool = True) -> Declared:
    """The parameters that a cell assigns. One with no annotation has the type of its default.

    With `typed_only`, a cell that holds anything but annotated assignments declares none.
    """
    try:
        statements = ast.parse(source).body
    except SyntaxError:
        return {}
    if typed_only and not all(isinstance(statement, ast.AnnAssign) for statement in statements):
        return {}
    found = {}
    for statement in statements:
        if isinstance(statement, ast.AnnAssign) and statement.value:
            kind = eval(ast.unparse(statement.annotation), dict(TYPES))
            found[ast.unparse(statement.target)] = Parameter(kind, _literal(statement.value))
        elif isinstance(statement, ast.Assign):
            default = _literal(statement.value)
            kind = Any if default is None else type(default)
            found[ast.unparse(statement.targets[0])] = Parameter(kind, default)
    return found


def checked(given: Mapping[str, Any], known: Declared) -> dict[str, Any]:
    """The given values, each converted to its parameter's type."""
    values = {}
    for name, value in given.items():
        if name not in known:
            raise InputError(not_one_of("parameter", name, known))
        try:
            values[name] = _converted(value, known[name].kind)
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
            raise InputError(f'Parameter {name} is "{value}". {cause}.') from None
    return values


def suffix(values: Mapping[str, Any], known: Declared) -> str:
    """A short digest of the values that are not the defaults, for file names."""
    changed = {
        name: value
        for name, value in values.items()
        if name not in known or value != known[name].default
    }
    return f"-{digest(changed, 8)}" if changed else ""


def _injected_names(cells: Sequence[str]) -> list[str]:
    source = "\n".join(cell for cell in cells if cell.startswith(INJECTED))
    return list(declared(source, typed_only=False))


def _literal(expression: ast.expr) -> Any:
    """The expression's value, or None if it would have to be computed."""
    try:
        return ast.literal_eval(expression)
    except ValueError:
        return None


def _converted(value: Any, kind: Any) -> Any:
    is_optional = type(None) in get_args(kind)
    if is_optional and value in NOTHING:
        return None
    adapter = TypeAdapter(kind, config=ConfigDict(coerce_numbers_to_str=True))
    return adapter.validate_python(value)
