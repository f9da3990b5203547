"""Execute an arm on an item, and grade its output. A regrade comes through here too."""

import inspect
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

from caseeval.errors import InputError, Invalid, StorageError
from caseeval.graders.rubrics import Criterion, NoVerdict
from caseeval.graders.stock import MAKERS, StockGrader
from caseeval.models.agent import waited_for
from caseeval.models.messages import Reply, Skipped
from caseeval.readers.rows import Row
from caseeval.runs import codec
from caseeval.runs.calls import OUT_OF_TURNS, Caller
from caseeval.runs.items import GradedItem, Items, copied
from caseeval.runs.lane.lane import WAITING, Pending
from caseeval.runs.lane.lanes import Lanes
from caseeval.runs.record import self_judging
from caseeval.runs.settings import Arm, Grading, Settings
from caseeval.runs.stored import Filler
from caseeval.trial import JUDGE_MEASURES, KEYS, MEASURES, Mark, Trial
from caseeval.values import is_deeper, plain

NOT_GRADED = "The run stopped before this output was graded. Run it again to finish."
DEEPEST = 64  # levels of lists and dicts in an output, as in a file that is read
REJECTED = "The grader rejected the output: "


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


@dataclass
class Grader:
    """The user's grader, at work on one run's items."""

    grading: Grading
    items: Items
    seed: int
    lanes: Lanes
    unkept_fields: Mapping[str, str] = field(default_factory=dict)

    def grade(self, trial: Trial, output: Any) -> None:
        """Give the trial its scores. A judge's failure is not the model's, so it is left out."""
        item = GradedItem(self.items[trial.item], self.lanes.fields_read, self.unkept_fields)
        settings = Settings(seed=self.seed, max_tokens=self.grading.judge_max_tokens)
        caller = Caller(self.lanes, trial, settings, self.lanes.judge, is_judge=True)
        culprit = f'the grader of arm "{trial.arm}"'
        with blamed_on(trial, item, culprit, self.lanes.spending.dry_run):
            try:
                self._score(trial, output, item, caller)
            except NoVerdict as silence:
                trial.fail(silence)
            except Exception as error:
                if caller.must_stop(error):
                    raise
            if caller.failure:
                trial.fail(caller.failure)
            elif caller.unusable:
                trial.end("error", _remedy(caller.unusable))

    def _score(self, trial: Trial, output: Any, item: GradedItem, caller: Caller) -> None:
        judge = [caller.model] if self.lanes.judge else []
        try:
            given = caller.run(result_of, self.grading.grade, item, output, *judge)
        except Invalid as error:
            trial.end("invalid", f"{REJECTED}{error}")
        else:
            trial.scores = _checked(given, has_judge=bool(judge or trial.judge_calls))
            _check_declared(trial.scores, self.grading.lower_is_better)
            trial.status, trial.error = "ok", None


def check_grading(grading: Grading, items: Items, models: Iterable[str]) -> None:
    """What can be said before any call. `models` gave the outputs, or will."""
    if maker := next((make for make in MAKERS if make is grading.grade), None):
        raise InputError(
            f'Name the field with the right answer: grade=graders.{maker.__name__}("answer").'
        )
    if isinstance(grading.grade, Criterion | StockGrader):
        grading.grade.check(items.values())
    if grading.judge and (caution := self_judging(grading.judge.name, models)):
        warnings.warn(caution, stacklevel=4)


def _remedy(reply: Reply) -> str:
    """The reply is stored, so the same request would only get it again."""
    if reply.status == "truncated":
        return (
            "The judge's reply was cut at its token limit. Raise judge_max_tokens (or max_tokens, "
            "if the grader gives its own), and run again."
        )
    return "The judge's reply was invalid. Change its prompt or the judge, and run again."


def _checked(given: Any, has_judge: bool) -> dict[str, Mark]:
    """A score of None or NaN is missing. No score at all is a mistake."""
    if given is None or (isinstance(given, Mapping) and not given):
        raise InputError('The grader returned no score. Return, for example, {"correct": True}.')
    named = given if isinstance(given, Mapping) else {"correct": given}
    scores = plain({name: _as_mark(score) for name, score in named.items()})
    for name, value in scores.items():
        if name in KEYS or name in MEASURES or (has_judge and name in JUDGE_MEASURES):
            raise InputError(
                f'The grader returned "{name}", which is a column of every run. Rename that score.'
            )
        if isinstance(value, dict | list):
            raise InputError(
                f'The score "{name}" must be true, false, a number or a text, not {value!r:.80}.'
            )
    if isinstance(scores.get("correct"), str):
        raise InputError(
            'The score "correct" must be true, false or a number, not the text '
            f"{scores['correct']!r:.80}."
        )
    return scores


def _as_mark(score: Any) -> Any:
    if isinstance(score, Filler):
        return None
    return float(score) if isinstance(score, Decimal) else score


def _check_declared(scores: Mapping[str, Mark], directions: Mapping[str, bool]) -> None:
    """A mistyped name would leave the score that was meant without its direction."""
    undeclared = scores.keys() - directions.keys()
    for name in directions.keys() - scores.keys():
        if meant := get_close_matches(name, undeclared, n=1, cutoff=0.85):
            raise InputError(
                f'lower_is_better names "{name}", which is no score. Did you mean "{meant[0]}"?'
            )
