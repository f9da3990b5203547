"""Execute: run an arm on an item, and record what came of it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from caseeval.errors import InputError, Invalid, StorageError
from caseeval.models.types import Reply
from caseeval.readers.rows import Row
from caseeval.runs import exact
from caseeval.runs.asking import OUT_OF_TURNS, TrialModel, result_of
from caseeval.runs.items import copied
from caseeval.runs.lane.lane import Lane
from caseeval.runs.settings import Arm, Settings
from caseeval.runs.trial import Trial
from caseeval.values import plain

NOT_GRADED = "The run stopped before this output was graded. Run it again to finish."


@dataclass(frozen=True, slots=True)
class Answer:
    """A trial that is ready to be graded, with its output as the arm's own object."""

    trial: Trial
    output: Any


def execute(trial: Trial, item: Row, arm: Arm, lane: Lane, settings: Settings) -> Answer | None:
    """Fill in the trial. Returns None if it leaves nothing to grade."""
    model = TrialModel(lane, trial, settings)
    with blamed_on(trial, item, f'arm "{trial.arm}"', lane.mode == "dry"):
        start = time.perf_counter()
        output, rejection = _attempt(arm, item, model)
        if settings.timing:
            trial.seconds = time.perf_counter() - start
        _keep_output(trial, output)
        if model.failure:
            trial.fail(model.failure)
        elif model.unusable:
            trial.end(model.unusable.status, _fault_of(model.unusable))
        elif rejection is not None:
            trial.end("invalid", rejection)
        else:
            trial.answered, trial.error = True, NOT_GRADED
            return Answer(trial, output)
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


def _attempt(arm: Arm, item: Row, model: TrialModel) -> tuple[Any, str | None]:
    """The arm's output, and its reason if it raised `Invalid`."""
    try:
        return result_of(arm, Row(copied(item), item.where), model), None
    except Invalid as error:
        return error.output, str(error)
    except Exception as error:
        # An arm that trips over a failed call or an unusable reply has no bug.
        if isinstance(error, InputError) or not (model.failure or model.unusable):
            raise
        return (model.unusable.text if model.unusable else None), None
    finally:
        model.raise_swallowed()


def _fault_of(reply: Reply) -> str:
    if reply.stop == OUT_OF_TURNS:
        return "The tool loop reached max_turns."
    return f"A reply was {reply.status}."


def _keep_output(trial: Trial, output: Any) -> None:
    trial.output = plain(output.text if isinstance(output, Reply) else output)
    in_full = exact.encode(output)
    trial.exact = None if in_full == trial.output else in_full
