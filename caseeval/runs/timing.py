"""Whether an earlier timed run still stands: it does if the arms make the same requests."""

from caseeval.runs.crew import Crew
from caseeval.runs.lane.lanes import Lanes
from caseeval.runs.plan import Experiment
from caseeval.runs.run import Run
from caseeval.runs.schedule import Schedule
from caseeval.runs.trial import Trial, replies_of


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
        schedule.fill(lanes.by_model[trial.model].replaying(replies_of(before.arm_calls)), trial)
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
