"""Carry out a plan: execute and grade its trials, and save the run however it ends."""

import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from caseeval.errors import InputError, StorageError
from caseeval.runs.file import save
from caseeval.runs.lane.budget import Budget
from caseeval.runs.lane.lanes import Lanes, Redacted
from caseeval.runs.lane.store import Store
from caseeval.runs.methods import adjustment_note, share_warning
from caseeval.runs.plan import Experiment, Plan
from caseeval.runs.record import with_helpers
from caseeval.runs.run import Run
from caseeval.runs.schedule import Crew, Schedule, progress
from caseeval.trial import Trial, leave_out_silent_models, replies_of, report_unfinished

INTERRUPTED = "Interrupted. Finished calls are kept, so running the same again goes on from here."
Fill = Callable[[list[Trial]], None]
Rule = Callable[[Run, Fill], None]  # has a run's trials filled, and takes out any that it skips


def fill_all(run: Run, fill: Fill) -> None:
    fill(list(run.trials))


def carry_out(plan: Plan, rule: Rule) -> Run:
    began, experiment = time.time(), plan.experiment
    result = Run(plan.label, plan.record, experiment.items, experiment.trials())
    with _open_lanes(plan) as lanes:
        try:
            _fill_run(result, plan, lanes, rule)
            lanes.redacted.check(result.trials, lanes.budget.store)
        except BaseException as stop:
            if not plan.spending.dry_run:
                _save_what_there_is(result, plan, lanes, began)
            if isinstance(stop, KeyboardInterrupt):
                print(INTERRUPTED, file=sys.stderr)
                stop._render_traceback_ = list  # type: ignore[attr-defined]  # IPython shows none
            raise
    if plan.spending.dry_run:
        result.estimate = lanes.estimate()
        return result
    leave_out_silent_models(result.trials)
    result.record = with_helpers(result.record, result.trials, lanes.helpers, lanes.fields_read)
    save(result, plan, began)
    report_unfinished(result.trials)
    cautions = [share_warning(result.option_shares), adjustment_note(result.trials)]
    for warning in filter(None, cautions):
        warnings.warn(warning, stacklevel=3)
    return result


def _open_lanes(plan: Plan) -> Lanes:
    experiment = plan.experiment
    earlier = plan.earlier.trials if plan.earlier else []
    is_timed = plan.earlier and plan.earlier.record["design"]["settings"]["timing"]
    # A timed arm's replies belong to their own trials, and never go into the store.
    calls = [call for trial in earlier for call in trial.calls if call.is_judge or not is_timed]
    store = Store().open()
    return Lanes(
        Budget(store, plan.label, plan.spending.max_cost),
        experiment.models,
        experiment.grading.judge,
        plan.spending,
        plan.pace.parallel,
        experiment.settings.timing,
        known=store.reconciled(calls, adopts=not plan.spending.dry_run),
        redacted=Redacted(earlier, plan.earlier.record) if plan.earlier else None,
    )


def _fill_run(result: Run, plan: Plan, lanes: Lanes, rule: Rule) -> None:
    """Execute and grade the run's trials."""
    experiment, spending = plan.experiment, plan.spending
    if experiment.settings.timing and not spending.dry_run:
        if _reuse_timings(result, plan, lanes):
            return
        if spending.offline and not all(model.works_offline for model in experiment.models):
            raise InputError(
                "A timed run uses no stored replies, so a hosted model cannot be timed offline."
            )

    def fill(trials: list[Trial]) -> None:
        """Here or on a cluster, directly or in rounds of batches.

        Returns when each has ended, and may be called again with others. The trials of one model
        and item must be next to each other.
        """
        if plan.pace.scheduler and not (spending.dry_run or spending.offline):
            from caseeval.runs.dask import run_on_cluster

            run_on_cluster(plan.pace.scheduler, experiment, lanes, trials, count)
        else:
            Schedule(experiment, lanes, count).run(trials, plan.pace.parallel_models)

    with progress(plan.label, len(result.trials), lanes.budget) as count:
        rule(result, fill)


def _reuse_timings(result: Run, plan: Plan, lanes: Lanes) -> bool:
    if not plan.earlier or plan.overwrite:
        return False
    trials = replay(plan.earlier, plan.experiment, lanes)
    if trials is None:
        return False
    result.trials = trials
    then, now = plan.earlier.record, result.record
    now["created"] = then["created"]
    now["versions"] = then["versions"]
    now["platform"] = then["platform"]
    arms = [f"arm {name}" for name in plan.experiment.arms]
    is_edited = any(now["source"].get(arm) != then["source"].get(arm) for arm in arms)
    edited = ", from before an arm was edited: its requests are the same" if is_edited else ""
    print(
        f"Showing the timings of {then['created']}{edited}. Set overwrite to time again.",
        file=sys.stderr,
    )
    return True


def _save_what_there_is(result: Run, plan: Plan, lanes: Lanes, began: float) -> None:
    # Copies, because a thread that outlives an interrupt may still write to its trial.
    trials: list[Trial] = [replace(trial, calls=list(trial.calls)) for trial in result.trials]
    if any(trial.scores for trial in trials):
        with suppress(StorageError):  # what stopped the run is the error to show
            record = with_helpers(result.record, trials, lanes.helpers, lanes.fields_read)
            save(replace(result, record=record, trials=trials), plan, began)


class _Changed(Exception):
    """A trial did something other than what was timed."""


def replay(earlier: Run, experiment: Experiment, lanes: Lanes) -> list[Trial] | None:
    """The earlier timings, with today's outputs and scores. None if they must be timed again."""
    timed = {trial.place: trial for trial in earlier.trials if trial.seconds is not None}
    trials, schedule = experiment.trials(), Schedule(experiment, lanes)
    if any(trial.place not in timed for trial in trials):
        return None

    def replay_one(trial: Trial) -> None:
        before = timed[trial.place]
        schedule.fill(lanes.by_model[trial.model], trial, replies_of(before.arm_calls))
        if not _did_the_same(before, trial):
            raise _Changed
        trial.seconds, trial.calls = before.seconds, before.arm_calls + trial.judge_calls

    try:
        Crew().finish(replay_one, trials, at_once=1)
    except _Changed:
        return None
    return trials


def _did_the_same(before: Trial, now: Trial) -> bool:
    if not (now.answered or now.is_finished):
        return False
    if not now.arm_calls and not before.arm_calls:  # it asks nothing, so only its output can tell
        return bool(now.output == before.output)
    return replies_of(now.arm_calls).keys() == replies_of(before.arm_calls).keys()
