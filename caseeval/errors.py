"""How a trial can end, and the errors that users see, each with its place, cause and way out."""

from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any, Literal, get_args

MOST_LISTED = 20


ReplyStatus = Literal["ok", "invalid", "truncated"]
Status = Literal["ok", "invalid", "truncated", "error", "skipped"]
STATUSES: tuple[Status, ...] = get_args(Status)
UNUSABLE: tuple[Status, ...] = ("invalid", "truncated")  # the model's doing
UNFINISHED: tuple[Status, ...] = ("error", "skipped")  # not the model's doing


class InputError(ValueError):
    """Bad input. The command exits with 2."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows, since the fault is not in the frames."""
        return [f"InputError: {self}", *getattr(self, "__notes__", ())]


class StorageError(RuntimeError):
    """A call store or run file cannot be read or written."""


class Invalid(Exception):
    """Raise this in an arm when the model's answer is unusable. The trial stays in the data.

    Its reason goes in the trial's `error`, as in `Invalid("It gives no number.", reply.text)`.
    """

    def __init__(self, reason: str, output: Any = None) -> None:
        super().__init__(reason)
        self.output = output


def not_one_of(what: str, value: object, known: Iterable[object]) -> str:
    """A sentence that lists the valid values and suggests the nearest."""
    from difflib import get_close_matches

    names = {str(name).lower(): str(name) for name in known}
    listed = list(names.values())
    if len(listed) > MOST_LISTED:
        listed[MOST_LISTED:] = ["..."]
    nearest = get_close_matches(str(value).lower()[:200], names, n=1, cutoff=0.5)
    hint = f' Did you mean "{names[nearest[0]]}"?' if nearest else ""
    return f'{what} "{str(value)[:80]}" is not one of: {", ".join(listed)}.{hint}'


def at_least(least: float, **values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not value >= least:  # NaN fails too
            raise InputError(f"{name} is {value}; it must be at least {least}.")


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise InputError(
            f"This needs {module}, which is not installed. In the caseeval checkout run: "
            f'pip install ".[{extra}]" (or add [{extra}] to the wheel or URL that you installed '
            "from)."
        )
