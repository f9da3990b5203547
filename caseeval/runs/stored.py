"""`stored`: a function of the user's, whose calls take the same lane as a model's."""

import asyncio
import hashlib
import inspect
import json
import pickle
from collections.abc import Callable, Hashable, Iterator, Mapping, Set
from dataclasses import is_dataclass, replace
from datetime import date
from dis import get_instructions
from enum import Enum
from functools import lru_cache, partial, wraps
from numbers import Number
from pathlib import PurePath
from types import CellType, CodeType, FunctionType
from typing import Any, TypeVar, cast
from uuid import UUID

from pydantic import BaseModel

from caseeval.errors import InputError, at_least
from caseeval.models import tie
from caseeval.models.agent import waited_for
from caseeval.models.messages import (
    ARGUMENTS,
    RETURNED,
    Json,
    Message,
    Reply,
    Request,
    Usage,
    as_json,
    unwrapped,
)
from caseeval.models.model import Model
from caseeval.runs import codec
from caseeval.values import as_text
from caseeval.workspace import digest

Wrapped = TypeVar("Wrapped", bound=Callable[..., Any])
MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "__setitem__"}
PLAIN = (str, Number, PurePath)
DEEPEST = 6  # levels of a bound value that count


def stored(
    function: Wrapped, name: str | None = None, version: str = "", *, cost: float | None = None
) -> Wrapped:
    """The function, with its calls inside a run stored, replayed and timed like a model's.

    Use it for an endpoint, a retriever, or a tool with real effects. An exception in it fails that
    trial, which a rerun tries again. A dry run does not call it. Outside a run nothing changes.

    Args:
        function: It takes and returns plain values, or returns `Reply(text, cost=)`. May be async.
        name: With the version and the arguments, this finds a stored call, in any later run too.
            By default it is the function's own, with the plain values that are bound to it.
        version: Change it when the function would answer otherwise.
        cost: USD for a call. Without it, or a `Reply` that gives one, the cost is unknown.

    >>> search = ce.stored(lambda query: ["Paris is in France."], name="search", version="2")
    >>> arms = {"retrieve": lambda item, model: search(item["question"])[0]}
    >>> ce.run(items, arms, None, lambda item, output: item["answer"] in output)
    """
    own = StoredFunction(function, name, str(version), cost)

    @wraps(function)
    def call(*given: Any, **named: Any) -> Any:
        model = tie.joined(own)
        if model is own:
            return function(*given, **named)
        [reply] = model.send([own.request(*given, **named)])
        if model.is_dry_run and not reply.stored:
            return Filler(reply.text)
        return codec.decode(reply.raw["value"]) if reply.stop == RETURNED else reply

    @wraps(function)
    async def awaitable(*given: Any, **named: Any) -> Any:
        if tie.joined(own) is own:
            return await function(*given, **named)
        return await asyncio.to_thread(call, *given, **named)

    wrapper = awaitable if inspect.iscoroutinefunction(function) else call
    wrapper.__name__, wrapper.__doc__ = _name_of(function), _innermost(function).__doc__
    return cast(Wrapped, wrapper)


class Filler(str):
    """What a dry run has in place of a result, whether a text, a list or a `Reply` was expected."""

    def __iter__(self) -> Iterator[str]:
        yield str(self)

    @property
    def text(self) -> str:
        return str(self)


class Arguments(str):
    """As JSON, which is what is stored, and as they were given."""

    given: inspect.BoundArguments

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class StoredFunction(Model):
    is_function = True

    def __init__(
        self, function: Callable[..., Any], name: str | None, version: str, cost: float | None
    ) -> None:
        if not callable(function):
            raise InputError(
                f"stored takes a function, as in stored(search), not {function!r:.80}."
            )
        at_least(0, cost=cost)
        self.function = function
        self.cost = cost
        self._identity = {"function": name or _name_of(function), "version": version}
        self.name = "@".join(filter(None, self._identity.values()))
        self._bound = [] if name else [digest(_bound_values(function), 32)]

    def identity(self) -> Json:
        return self._identity

    def key_parts(self, request: Request) -> list[Any]:
        """These may hold a secret, so they are in no record."""
        return self._bound

    def price(self, usage: Usage) -> float | None:
        return self.cost

    def request(self, /, *given: Any, **named: Any) -> Request:
        bound = _signature(self.function).bind(*given, **named)
        try:
            values = {name: codec.encode(own, _as_key) for name, own in bound.arguments.items()}
        except codec.Unkept as error:
            raise InputError(
                f"{self.name} was given a {error}, by which a stored call cannot be found again. "
                "Pass plain values, and bind anything else beforehand with functools.partial."
            ) from None
        text = Arguments(json.dumps(values, ensure_ascii=False))
        text.given = bound
        return Request([Message(role=ARGUMENTS, content=text)])

    def complete(self, request: Request) -> Reply:
        bound = request.messages[0]["content"].given
        result = waited_for(self.function(*bound.args, **bound.kwargs))
        if isinstance(result, Reply):
            return result if result.cost is not None else replace(result, cost=self.cost)
        encoded = codec.encode(result)
        try:
            codec.decode(encoded)
        except codec.Unkept as error:
            raise InputError(
                f"{self.name} returned a {error}, which cannot be stored. Have it return text, "
                "numbers, lists and dicts, or a Reply."
            ) from None
        return Reply(as_text(result), stop=RETURNED, raw={"value": encoded}, cost=self.cost)

    def check_same(self, other: Model) -> None:
        assert isinstance(other, StoredFunction)
        if not _is_same(self.function, other.function):
            raise InputError(
                f'Two different functions are stored as "{self.name}", so each would get the '
                'other\'s results. Give each a new name, as in stored(v1.query, name="v1"), and '
                "make it once, outside the arm."
            )


def _innermost(function: Any) -> Any:
    return _innermost(function.func) if isinstance(function, partial) else function


def _name_of(function: Any) -> str:
    """All lambdas have one name, so each is known by its code."""
    function = _innermost(function)
    name = getattr(function, "__name__", type(function).__name__)
    return f"lambda_{digest(_known_by(function.__code__), 6)}" if name == "<lambda>" else name


def _known_by(code: CodeType) -> list[Any]:
    constants = [_known_by(own) if inspect.iscode(own) else as_json(own) for own in code.co_consts]
    return [code.co_code.hex(), code.co_names, code.co_freevars, constants]


def _bound_values(function: Any) -> list[Any]:
    """A partial's arguments, a function's variables, and the object whose method it is.

    What it could be changing is no setting: a counter, a log, or a named function's global.
    """
    if isinstance(function, partial):
        return [_bound_values(function.func), *map(_setting, (function.args, function.keywords))]
    if not inspect.isfunction(function):
        return _made_with(getattr(function, "__self__", function))
    code, variables = function.__code__, _enclosed(function)
    if function.__name__ != "<lambda>":
        set_here = {own.argval for own in get_instructions(code) if own.opname == "STORE_DEREF"}
        read = [own for name, own in variables.items() if name not in set_here]
        return [str(own) for own in read + _defaults(function) if isinstance(own, PLAIN)]
    variables |= {name: own for name, own in function.__globals__.items() if name in code.co_names}
    if MUTATORS.intersection(code.co_names):
        variables = {name: own for name, own in variables.items() if isinstance(own, Hashable)}
    return [_setting(_defaults(function)), _setting(variables)]


def _enclosed(function: FunctionType) -> dict[str, Any]:
    """The variables of the function around it, but for those that have no value yet."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != CellType()}


def _defaults(function: FunctionType) -> list[Any]:
    return [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


def _setting(value: Any, depth: int = DEEPEST) -> Any:
    """As much of a bound value as is the same in every process."""
    if value is None or isinstance(value, PLAIN):
        return str(value)
    if isinstance(getattr(value, "shape", None), tuple):  # an array or a table
        return hashlib.sha256(pickle.dumps(value)).hexdigest()
    if isinstance(value, Model):
        return value.name
    if inspect.isroutine(value) or inspect.ismodule(value) or not depth:
        return _name_of(value)
    deeper = partial(_setting, depth=depth - 1)
    if is_dataclass(value) or isinstance(value, BaseModel | Enum | date):
        return deeper(unwrapped(value))
    if isinstance(value, Mapping | Set):
        return sorted(map(deeper, value.items() if isinstance(value, Mapping) else value), key=str)
    if isinstance(value, list | tuple):
        return list(map(deeper, value))
    return _made_with(value)


def _made_with(owner: object) -> list[str]:
    """Its texts, and the numbers that its class takes. Any other number may be a counter."""
    kind: type = type(owner)
    taken = _taken_by(kind)
    settings = (
        str(own)
        for name, own in getattr(owner, "__dict__", {}).items()
        if isinstance(own, PLAIN if name.lstrip("_") in taken else str)
    )
    return [kind.__name__, *settings]


@lru_cache
def _taken_by(kind: type) -> frozenset[str]:
    return frozenset(_signature(kind).parameters)


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # a built-in
        return inspect.signature(lambda *arguments, **named: None)


def _as_key(value: Any) -> Any:
    """A plain value that tells this one from any other of its type."""
    if isinstance(value, PurePath | UUID | str):
        return str(value)
    if (inner := unwrapped(value)) is value:
        raise codec.Unkept(type(value).__name__)
    return inner


def _is_same(one: Any, other: Any) -> bool:
    """Also for one that an arm makes again in every trial, from the same code and values."""
    if one is other:
        return True
    parts, others = _parts(one), _parts(other)
    if parts is None or others is None:
        return isinstance(one, str | int | float) and type(one) is type(other) and one == other
    return len(parts) == len(others) and all(map(_is_same, parts, others))


def _parts(function: Any) -> list[Any] | None:
    if isinstance(function, partial):
        return [function.func, *function.args, *function.keywords, *function.keywords.values()]
    if inspect.ismethod(function):
        return [function.__func__, function.__self__]
    if not inspect.isfunction(function):
        return None
    enclosed = (own for own in _enclosed(function).values() if own is not function)
    return [function.__code__, *_defaults(function), *enclosed]
