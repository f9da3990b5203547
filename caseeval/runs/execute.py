"""Execute: run an arm on an item, and record what came of it."""

import inspect
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from caseeval.errors import InputError, Invalid, StorageError
from caseeval.models.messages import Reply, Skipped
from caseeval.models.tools import waited_for
from caseeval.readers.rows import Row
from caseeval.runs import codec
from caseeval.runs.calls import OUT_OF_TURNS, Caller
from caseeval.runs.items import copied
from caseeval.runs.lane.lane import WAITING, Pending
from caseeval.runs.settings import Arm
from caseeval.trial import Trial
from caseeval.values import is_deeper, plain

NOT_GRADED = "The run stopped before this output was graded. Run it again to finish."
DEEPEST = 64  # levels of lists and dicts in an output, as in a file that is read


def execute(trial: Trial, item: Row, arm: Arm, caller: Caller, is_timed: bool) -> Any:
    """Fill in the trial. If it is then `answered`, this returns the arm's own object to grade."""
    with blamed_on(trial, item, f'arm "{trial.arm}"', caller.lanes.spending.dry_run):
        start = time.perf_counter()
        output, rejection = _attempt(arm, item, caller)
        if is_timed:
            trial.seconds = time.perf_counter() - start
        _keep_output(trial, output)
        if caller.failure:
            trial.fail(caller.failure)
        elif caller.unusable:
            trial.end(caller.unusable.status, _fault_of(caller.unusable))
        elif rejection is not None:
            trial.end("invalid", rejection)
        else:
            trial.answered, trial.error = True, NOT_GRADED
            return output
    return None


@contextmanager
def blamed_on(trial: Trial, item: Row, culprit: str, is_dry_run: bool) -> Iterator[None]:
    """A mistake in the user's code fails the trial, and says where it happened."""
    try:
        yield
    except Exception as error:
        trial.end("error", f"{type(error).__name__} in {culprit}")
        may_be_the_filler = is_dry_run and not isinstance(error, InputError | StorageError)
        if not may_be_the_filler:
            error.add_note(f"This happened in {culprit}, on {item.where}, with {trial.model}.")
            raise


def _attempt(arm: Arm, item: Row, caller: Caller) -> tuple[Any, str | None]:
    """The arm's output, and its reason if it raised `Invalid`."""
    try:
        model = caller.model
        given = None if model.is_function else model
        return caller.run(result_of, arm, Row(copied(item), item.where), given), None
    except Invalid as error:
        return error.output, str(error)
    except Exception as error:
        if caller.must_stop(error):
            raise
        return (caller.unusable.text if caller.unusable else None), None


def _fault_of(reply: Reply) -> str:
    if reply.stop == OUT_OF_TURNS:
        return "The tool loop reached max_turns."
    return f"A reply was {reply.status}."


def _keep_output(trial: Trial, output: Any) -> None:
    if is_deeper(output, DEEPEST):
        raise InputError(f"An output is nested over {DEEPEST} levels deep. Return it as text.")
    trial.output = plain(output.text if isinstance(output, Reply) else output)
    in_full = codec.encode(output)
    trial.exact = None if in_full == trial.output else in_full


def result_of(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call an arm or a grader, and wait for it if it is async."""
    try:
        result = waited_for(function(*arguments))
    except* Pending:
        raise Skipped(WAITING) from None
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise InputError("An arm or a grader must return its result, and this gave a generator.")
    return result
