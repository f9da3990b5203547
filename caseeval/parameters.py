"""A notebook's parameters, checked against the annotations in its parameters cell."""

import ast
import datetime
import json
import re
import sys
import typing
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from pydantic import ConfigDict, InstanceOf, TypeAdapter, ValidationError

from caseeval import workspace
from caseeval.errors import InputError, not_one_of
from caseeval.models.model import Model

INJECTED = "# Parameters\n"  # how papermill starts the cell that it adds
NOTEBOOK_PATHS = ("__session__", "__vsc_ipynb_file__")  # set by Jupyter and by VS Code
DECLARED = "__caseeval_parameters__"  # where a kernel keeps those that it has checked

# Papermill does not see a parameter whose annotation holds a quotation mark or a |, so
# notebooks use these names.
Profile = Literal["quick", "full"]
Specs = str | list[str] | InstanceOf[Model] | list[str | InstanceOf[Model]]
# What an annotation can name before the notebook's own imports have run.
TYPES = {
    **{name: getattr(typing, name) for name in typing.__all__},
    "Profile": Profile,
    "Specs": Specs,
    "Path": Path,
    "date": datetime.date,
}
NOTHING = ("None", "none", "null", "")
COMPUTED = ...  # the default of a parameter that is not given as a literal
MAGIC = re.compile(r"^[%!].*", re.MULTILINE)
ALWAYS_ALLOWED = ("profile",)  # `make reproduce` gives it to every notebook
SERIES = re.compile(r"(_\w|_?\d+)$")  # prompt_c is one more prompt, not a slip for prompt_a
NEAR = 0.75


def check_parameters(namespace: dict[str, Any]) -> str:
    """Check a notebook's parameters, and give each its annotated type.

    Papermill alone takes "false" for true, and ignores a mistyped name.

    Args:
        namespace: The notebook's `globals()`, in the cell after its parameters cell.

    Returns:
        A suffix for file names, so that runs with different parameters never overwrite each
        other. It is empty for the defaults.

    A notebook calls it as `tag = check_parameters(globals())`.
    """
    saved = _saved_source(namespace)
    cell, injected = _cells_just_run(namespace["In"])
    first: Declared = namespace.get(DECLARED) or (saved.parameters if saved else cell)
    if cell.keys().isdisjoint(first):  # Another cell came between.
        cell = {}
    known = first | {name: own for name, own in cell.items() if own.annotation or name not in first}
    if saved and not injected:
        check_spelling(cell, saved)
        if unused := saved.unused(cell):
            print(f"No saved cell uses {', '.join(unused)}, so it has no effect.", file=sys.stderr)
        first = _first_defaults(saved)
    names = [name for name in (*known, *injected) if name in namespace]
    values = typed({name: namespace[name] for name in names}, known, namespace)
    namespace.update(values)
    namespace[DECLARED] = known | first
    return tag_of(values, known | first, injected)


class Parameter(NamedTuple):
    annotation: str  # empty if it has none
    default: Any

    def kind(self, namespace: Mapping[str, Any]) -> Any:
        """Its annotation's type, or else its default's. `Any` if the namespace cannot tell."""
        if not self.annotation:
            is_unknown = self.default is None or self.default is COMPUTED
            return Any if is_unknown else type(self.default)
        try:
            return eval(self.annotation, {**TYPES, **namespace})
        except NameError:  # an import that has not run
            return Any


Declared = dict[str, Parameter]


def _cells_just_run(history: Sequence[str]) -> tuple[Declared, Declared]:
    """The one before this, and what papermill put after it, which has no annotation."""
    earlier, before = ["", "", *history][-3:-1]
    last = assigned(before)
    is_injected = before.startswith(INJECTED) and not any(own.annotation for own in last.values())
    return (assigned(earlier), last) if is_injected else (last, {})


def tag_of(values: dict[str, Any], defaults: Declared, injected: Collection[str] = ()) -> str:
    """A short digest of the values that are not the defaults, for file names.

    A computed default cannot be compared, so it differs only when it is replaced.
    """
    changed = {
        name: _named(value)
        for name, value in values.items()
        if (name in injected or defaults[name].default is not COMPUTED)
        and defaults[name].default != value
    }
    return f"-{workspace.digest(changed, 8)}" if changed else ""


def _named(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_named, value))
    return value.name if isinstance(value, Model) else value


@dataclass(frozen=True)
class Source:
    name: str
    parameters_cell: str
    other_cells: list[str]

    @property
    def parameters(self) -> Declared:
        return assigned(self.parameters_cell)

    @property
    def used(self) -> set[str]:
        return set(self.parameters) - set(self.unused(self.parameters))

    def unused(self, parameters: Declared) -> list[str]:
        """Those that no cell reads, or that a cell replaces before any does."""
        read: set[str] = set()
        replaced: set[str] = set()
        for statement in (own for cell in self.other_cells for own in _parsed(cell).body):
            names = (own for own in ast.walk(statement) if isinstance(own, ast.Name))
            read |= {own.id for own in names if isinstance(own.ctx, ast.Load)} - replaced
            replaced.update(_assignments(statement))
        return [name for name in parameters if name not in (*read, *ALWAYS_ALLOWED)]


def _saved_source(namespace: dict[str, Any]) -> Source | None:
    paths = [Path(namespace[name]) for name in NOTEBOOK_PATHS if namespace.get(name)]
    files = [path for path in paths if path.suffix == ".ipynb" and path.is_file()]
    return read_source(files[0]) if files else None


def _first_defaults(saved: Source) -> Declared:
    """An edit replaces a default, so the workspace keeps the cell as it first saw it."""
    kept = workspace.state() / "parameters" / f"{saved.name}.txt"
    if not kept.exists():
        first = next((own for own in stock_sources() if own.name == saved.name), saved)
        workspace.write(kept, first.parameters_cell)
    return assigned(kept.read_text("utf-8"))


def assigned(source: str) -> Declared:
    """The names that a cell assigns. It may hold imports and other statements too."""
    by_statement = map(_assignments, _parsed(source).body)
    return {name: own for declared in by_statement for name, own in declared.items()}


def _parsed(cell: str) -> ast.Module:
    try:
        return ast.parse(MAGIC.sub("", cell))
    except SyntaxError:
        return ast.parse("")


def typed(
    given: Mapping[str, Any], known: Declared, namespace: Mapping[str, Any]
) -> dict[str, Any]:
    """The given values, each converted to its parameter's type."""
    values = {}
    for name, value in given.items():
        if name not in known:
            raise InputError(not_one_of("parameter", name, known))
        try:
            values[name] = _converted(value, known[name].kind(namespace))
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
            raise InputError(f'Parameter {name} is "{value}". {cause}.') from None
    return values


def _assignments(statement: ast.stmt) -> Declared:
    if isinstance(statement, ast.AnnAssign) and statement.value:
        targets: list[ast.expr] = [statement.target]
        quoted = _literal(statement.annotation)
        annotation = quoted if isinstance(quoted, str) else ast.unparse(statement.annotation)
        parameter = Parameter(annotation, _literal(statement.value))
    elif isinstance(statement, ast.Assign):
        targets, parameter = statement.targets, Parameter("", _literal(statement.value))
    else:
        return {}
    return {target.id: parameter for target in targets if isinstance(target, ast.Name)}


def _literal(expression: ast.expr) -> Any:
    try:
        return ast.literal_eval(expression)
    except (ValueError, TypeError):
        return COMPUTED


def _converted(value: Any, kind: Any) -> Any:
    is_optional = type(None) in get_args(kind)
    if is_optional and isinstance(value, str) and value in NOTHING:
        return None
    # In a list, because a dataclass on its own refuses a config.
    config = ConfigDict(coerce_numbers_to_str=True, arbitrary_types_allowed=True)
    return TypeAdapter(list[kind], config=config).validate_python([value])[0]


def read_source(path: Path) -> Source:
    try:
        cells = json.loads(path.read_text("utf-8"))["cells"]
        code = [cell for cell in cells if cell["cell_type"] == "code"]
        texts = ["".join(cell["source"]) for cell in code]
        is_tagged = ["parameters" in cell["metadata"].get("tags", ()) for cell in code]
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(f"{path.name} is not a notebook. Save it from Jupyter again.") from None
    parameters_cell = texts.pop(is_tagged.index(True)) if any(is_tagged) else ""
    return Source(path.name, parameters_cell, texts)


def stock_sources() -> list[Source]:
    """The notebooks that come with caseeval."""
    sources = []
    for path in sorted(workspace.bundled("notebooks").glob("[0-9][0-9]_*.ipynb")):
        with suppress(InputError):  # in a checkout, they are the user's to edit
            sources.append(read_source(path))
    return sources


def check_spelling(parameters: Declared, source: Source) -> None:
    """Refuse a parameter that no cell uses, if it is a slip away from a real one."""
    unused = source.unused(parameters)
    if not unused:
        return
    own = set(parameters) - set(unused) | source.used
    stock = {name for each in stock_sources() for name in each.used}
    for name in unused:
        if meant := _meant(name, own) or _meant(name, own | stock):
            raise InputError(
                f'No cell of {source.name} uses the parameter "{name}". Did you mean '
                f'"{meant}"? If it is new, save the notebook with a cell that uses it.'
            )


def _meant(name: str, real: set[str]) -> str | None:
    if SERIES.sub("", name) in {SERIES.sub("", own) for own in real}:
        return None
    nearest = get_close_matches(name.lower(), real, n=1, cutoff=NEAR)
    longer = sorted(own for own in real if len(name) > 3 and own.startswith(name))
    return next(iter(nearest + longer), None)
