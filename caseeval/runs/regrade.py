"""Regrade: the same outputs, under another grader."""

import inspect
import time
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from caseeval import workspace
from caseeval.errors import InputError
from caseeval.graders.rubrics import Rubric
from caseeval.models import load_judge
from caseeval.models.messages import Json, Reply, Request
from caseeval.models.model import ABILITIES, Model
from caseeval.models.settings import accepted_by, amended
from caseeval.runs import codec
from caseeval.runs.execute import NOT_GRADED, Grader, check_grading
from caseeval.runs.file import Destination, read_run, save
from caseeval.runs.items import copied
from caseeval.runs.lane.batch_rounds import in_rounds
from caseeval.runs.lane.budget import Budget
from caseeval.runs.lane.lanes import Lanes, make_ready
from caseeval.runs.lane.store import Store
from caseeval.runs.record import Record, graded_by, judges_of, with_helpers
from caseeval.runs.run import Run
from caseeval.runs.schedule import Crew, progress
from caseeval.runs.settings import Filing, GradeFunction, Grading, Pace, Spending
from caseeval.scores import CONVENTIONAL
from caseeval.trial import Call, Trial, report_unfinished, score_names


def regraded(run: Run, grading: Grading, spending: Spending, pace: Pace, filing: Filing) -> Run:
    """A copy of the run, with new scores on each trial that has an output to grade."""
    began = time.time()
    _check(run, grading)
    destination = _destination(run, filing)
    earlier = destination.earlier.trials if destination and destination.earlier else []
    known = [call for trial in [*earlier, *run.trials] for call in trial.judge_calls]
    result = replace(
        run, label=filing.label or run.label, trials=list(map(ungraded, run.trials)), path=None
    )
    lanes = _lanes(result.label, grading.judge, spending, pace, known)
    _grade_all(result, grading, lanes)
    result.estimate = lanes.estimate() if spending.dry_run else []
    result.record = with_helpers(
        graded_by(run.record, grading), result.trials, lanes.helpers, lanes.fields_read
    )
    result.record["regraded_from"] = run.label
    if run.is_imported:
        _carry_over(run, result)
    if not spending.dry_run:
        if destination:
            save(result, destination, began)
        report_unfinished(result.trials)
    return result


def kept_directions(run: Run, grade: GradeFunction) -> dict[str, bool]:
    """Scores point as they did, unless a name now stands for another score."""
    before = run.record.get("rubric", {}).get("criterion")
    replaced: Collection[str] = ()
    if run.is_imported and "regraded_from" not in run.record:
        replaced = CONVENTIONAL
    elif isinstance(grade, Rubric) and grade.criterion != before:
        replaced = ["score"]
    return {name: own for name, own in run.lower_is_better.items() if name not in replaced}


def ungraded(trial: Trial) -> Trial:
    """A copy of the trial. If it has an output to grade, it is `answered` and has no scores."""
    if not (trial.answered or trial.status == "ok"):
        return replace(trial)
    calls: Json = {"calls": trial.arm_calls, "failed": []}
    return replace(trial, answered=True, status="skipped", error=NOT_GRADED, scores={}, **calls)


def check_has_replies(run: Run) -> None:
    """Another tool's results may hold only scores or likelihoods, or several epochs in one."""
    if run.is_imported and not any(_is_one_reply(trial.output) for trial in run.trials):
        raise InputError(
            f"{run.label} has no written reply for each trial, so a judge has nothing to read. A "
            'table needs a column "output", and a log needs a task that generates text.'
        )


def _is_one_reply(output: Any) -> bool:
    if isinstance(output, list):
        return len(output) == 1 and isinstance(output[0], str)
    return output is not None


def _check(run: Run, grading: Grading) -> None:
    if run.estimate:
        raise InputError("A dry run has no outputs to grade. Run it without dry_run.")
    if isinstance(grading.grade, Rubric):
        check_has_replies(run)
    check_grading(grading, run.full_items, {trial.model for trial in run.trials})
    if not run.has_exact_outputs and any(_may_have_changed(own.output) for own in run.trials):
        warnings.warn(
            "This run file has format 1, which kept tuples and sets as lists, and every key as "
            "text. If the arms gave those, call run again to grade them: stored calls are free.",
            stacklevel=4,
        )


def _destination(run: Run, filing: Filing) -> Destination | None:
    """A label is free for a regrade if it is new, or holds a regrade of the same run."""
    if not filing.label:
        return None
    path = workspace.reports() / f"{workspace.file_name(filing.label)}.json"
    earlier = read_run(path) if path.exists() else None
    if earlier and earlier.record.get("regraded_from") != run.label and not filing.overwrite:
        raise InputError(
            f"{workspace.shown(path)} holds a run that is no regrade of {run.label}. Choose a new "
            "label, or replace it with overwrite=True (--overwrite)."
        )
    return Destination(path, earlier, filing.overwrite)


def _lanes(
    label: str, judge: Model | None, spending: Spending, pace: Pace, known: Sequence[Call]
) -> Lanes:
    store, is_new = Store(), judge is not None and not isinstance(judge, RecordedJudge)
    if judge and is_new:
        make_ready([judge], spending)
    replies = store.reconciled(known, adopts=is_new and not spending.dry_run)
    budget = Budget(store, label, spending.max_cost)
    lanes = Lanes(budget, [], judge, spending, pace.parallel, known=replies)
    if lanes.judge and not is_new:
        lanes.judge.mode = "recorded"
    return lanes


def _grade_all(run: Run, grading: Grading, lanes: Lanes) -> None:
    """Grade the trials in place."""
    answered = [trial for trial in run.trials if trial.answered]
    seed = 0 if run.is_imported else run.record["design"]["settings"]["seed"]
    with lanes, progress(run.label, len(answered), lanes.budget) as count:
        grader = Grader(grading, run.full_items, seed, lanes, run.unkept_fields)

        def grade_and_report(answer: tuple[Trial, Any]) -> None:
            trial, output = answer
            grader.grade(trial, output)
            count(trial)

        def attempt(trials: list[Trial]) -> None:
            answers = [(trial, _output(trial)) for trial in trials]
            crew = Crew(on_crash=lanes.stop)
            crew.finish(grade_and_report, answers[:1], at_once=1)  # so a mistake costs one call
            crew.finish(grade_and_report, answers[1:], lanes.judge.threads if lanes.judge else 1)

        in_rounds(answered, lanes, attempt, anew=ungraded)


def _carry_over(imported: Run, result: Run) -> None:
    """Keep the other tool's further scores, such as people's labels: nothing here can redo them."""
    replaced = {"correct", "score", *score_names(result.trials)}
    names = imported.record.get("kept_scores", score_names(imported.trials))
    kept = [name for name in names if name not in replaced]
    for before, now in zip(imported.trials, result.trials, strict=True):
        if now.status == "ok":
            now.scores |= {name: before.scores.get(name) for name in kept}
    record = result.record
    record["kept_scores"] = kept
    record["judged"] = [name for name in record.get("judged", []) if name in kept]
    record["bounds"] |= {
        name: own for name, own in imported.record.get("bounds", {}).items() if name in kept
    }
    record["created"] = datetime.now(UTC).isoformat(timespec="seconds")
    record["about"] = {name: fact for name, fact in record["about"].items() if name != "correct"}


def _may_have_changed(output: Any) -> bool:
    if isinstance(output, dict):
        return any(key.isdigit() or _may_have_changed(part) for key, part in output.items())
    return isinstance(output, list) and bool(output)


def _output(trial: Trial) -> Any:
    if trial.exact is None:
        return copied(trial.output)
    try:
        return codec.decode(trial.exact)
    except codec.Unkept as error:
        raise InputError(
            f'Arm "{trial.arm}" gave a {error} on item "{trial.item}", which a run cannot keep, so '
            "a grader would not see the same output. Call run again with this grader: stored calls "
            "are free."
        ) from None


class RecordedJudge(Model):
    """Stands for the judge that graded a run. It has the recorded replies, and no others."""

    is_users = False

    def __init__(self, record: Record) -> None:
        *_, (self.name, self._identity) = judges_of(record).items()
        usual = accepted_by(self._identity.get("provider", ""), self._identity.get("model", ""))
        self.accepts = amended(usual, self._identity.get("accepts", {}))
        for ability in ABILITIES:
            setattr(self, ability, ability in record["abilities"][self.name])

    def identity(self) -> Json:
        return self._identity

    def complete(self, request: Request) -> Reply:
        raise InputError(
            f"This grader asks the judge something that the run does not hold. Give a judge to "
            f'ask, as in regrade(grade, judge="{self.name}").'
        )


def recorded_judge(grade: GradeFunction, record: Record) -> Model | None:
    """The run's own judge, if the grader takes one."""
    third = _third_parameter(grade)
    if third is None:
        return None
    is_optional = third.default is not third.empty
    if judges_of(record):
        return RecordedJudge(record) if not is_optional or third.name == "judge" else None
    if not is_optional and third.kind != third.VAR_POSITIONAL:
        raise InputError("This grader takes a judge, and the run had none. Give judge= (--judge).")
    return None


def new_judge(judge: str | Model, base_url: str | None, record: Record) -> Model:
    """Never at an address from the record: a run file would then choose where a key goes."""
    loaded = load_judge(judge, base_url)
    if base_url or isinstance(judge, Model):
        return loaded
    models = record["design"]["models"] if "design" in record else {}
    used = [*judges_of(record).values(), *models.values()]
    if not any("address" in each for each in used):  # a local judge's identity needs its files
        return loaded
    own = loaded.identity()
    addresses = [each.get("address") for each in used if each.get("provider") == own["provider"]]
    if addresses and own.get("address") not in addresses:
        raise InputError(
            f"This run reached {own['provider']} at {addresses[0]}. Give base_url, to say where "
            "the judge should be asked."
        )
    return loaded


def _third_parameter(function: GradeFunction) -> inspect.Parameter | None:
    """The parameter that a third argument would go to."""
    try:
        signature = inspect.signature(function)
        *_, name = signature.bind(None, None, None).arguments
    except (TypeError, ValueError):
        return None
    return signature.parameters[name]
