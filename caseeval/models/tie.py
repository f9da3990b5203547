"""What ties a call to the trial that makes it, also across the threads that an arm starts."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol, TypeVar

from caseeval.errors import InputError

Result = TypeVar("Result")
RUNNING_IN = "CASEEVAL_RUNNING_IN"  # the id of a process with a run under way, for its children
UNTIED = (
    "{} was called outside the trial that it works for, so the call could be neither stored nor "
    "capped. Call it from the arm, or from a thread or ThreadPoolExecutor that the arm waits for. "
    "For another process, or a worker thread that was there before, wrap the whole step in "
    "ce.stored and call that from the arm."
)


class Trial(Protocol):
    def joined(self, model: Any) -> Any:
        """The model as this trial asks it."""


_current: ContextVar[Trial | None] = ContextVar("trial", default=None)
_refusals: dict[object, list[InputError]] = {}  # by run that is under way
_lock = threading.Lock()
_plain: dict[str, Any] = {}  # what is replaced while there is a run


def joined(model: Any) -> Any:
    """The model as the current trial asks it, or else the model itself."""
    is_in_a_child = os.environ.get(RUNNING_IN) not in (None, str(os.getpid()))
    if not is_in_a_child and (trial := _current.get()):
        return trial.joined(model)
    if is_in_a_child or (_refusals and threading.current_thread() is not threading.main_thread()):
        raise refusal(model.name)
    return model


def refusal(name: str) -> InputError:
    """It also stops the runs under way, since an arm may catch it and go on with a fallback."""
    error = InputError(UNTIED.format(name))
    for refusals in list(_refusals.values()):
        refusals.append(error)
    return error


def within(trial: Trial | None, function: Callable[..., Result], /, *given: Any) -> Result:
    before = _current.set(trial)
    try:
        return function(*given)
    finally:
        _current.reset(before)


@contextmanager
def watching() -> Iterator[list[InputError]]:
    """For as long as a run makes calls. Gives the list that refusals are added to."""
    run = object()
    with _lock:
        if not _refusals:
            _plain.update(start=threading.Thread.start, submit=ThreadPoolExecutor.submit)
            _set_methods(_start, _submit)
            os.environ[RUNNING_IN] = str(os.getpid())
        _refusals[run] = []
    try:
        yield _refusals[run]
    finally:
        with _lock:
            del _refusals[run]
            if not _refusals:
                _set_methods(**_plain)
                os.environ.pop(RUNNING_IN, None)


def _set_methods(start: Any, submit: Any) -> None:
    """Python gives a new thread an empty context, and has no hook to change that."""
    threading.Thread.start = start  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign]


def _start(thread: threading.Thread) -> None:
    if trial := _current.get():
        thread.run = partial(within, trial, thread.run)  # type: ignore[method-assign]
    _plain["start"](thread)


def _submit(
    pool: ThreadPoolExecutor, task: Callable[..., Result], /, *given: Any, **named: Any
) -> Future[Result]:
    """A pool may serve many trials, so each task is tied, and none of its threads."""
    tied = partial(within, _current.get(), partial(task, *given, **named))
    return within(None, _plain["submit"], pool, tied)
