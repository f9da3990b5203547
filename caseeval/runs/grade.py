"""Grade: turn an output into scores. A first grading and a regrade both come through here."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

from caseeval.errors import InputError, Invalid
from caseeval.graders.judge import NoVerdict
from caseeval.graders.rubrics import Criterion
from caseeval.graders.stock import MAKERS, StockGrader
from caseeval.models.messages import Reply
from caseeval.runs.calls import Caller
from caseeval.runs.execute import blamed_on, result_of
from caseeval.runs.items import GradedItem, Items
from caseeval.runs.lane.lanes import Lanes
from caseeval.runs.record import self_judging
from caseeval.runs.settings import Grading, Settings
from caseeval.runs.stored import Filler
from caseeval.trial import JUDGE_MEASURES, KEYS, MEASURES, Mark, Trial
from caseeval.values import plain

REJECTED = "The grader rejected the output: "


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
