"""Whether an earlier timed run still stands: it does if the arms make the same requests."""

from caseeval.runs.crew import Crew
from caseeval.runs.execute import Answer, execute
from caseeval.runs.lane.lanes import Lanes
from caseeval.runs.plan import Experiment
from caseeval.runs.rounds import Rounds
from caseeval.runs.run import Run
from caseeval.runs.trial import Trial, replies_of


class _Changed(Exception):
    """A trial asked for something that the earlier run did not."""


def replay(earlier: Run, experiment: Experiment, lanes: Lanes) -> list[Trial] | None:
    """The earlier timings, with today's outputs and scores. None if they must be timed again."""
    timed = {trial.place: trial for trial in earlier.trials if trial.seconds is not None}
    trials = experiment.trials()
    if any(trial.place not in timed for trial in trials):
        return None
    answers: list[Answer] = []

    def replay_one(trial: Trial) -> None:
        before = timed[trial.place]
        lane = lanes.by_model[trial.model].replaying(replies_of(before.arm_calls))
        item, arm = experiment.items[trial.item], experiment.arms[trial.arm]
        answer = execute(trial, item, arm, lane, experiment.settings)
        asked_the_same = replies_of(trial.calls).keys() == lane.known.keys()
        if not asked_the_same or not (trial.answered or trial.is_finished):
            raise _Changed
        trial.seconds, trial.calls = before.seconds, before.arm_calls
        if answer:
            answers.append(answer)

    crew = Crew()
    try:
        crew.do(replay_one, trials, at_once=1)
        crew.do(Rounds(experiment, lanes).grader.grade, answers, at_once=1)
    except KeyboardInterrupt as interrupt:
        crew.abort(interrupt)
    if crew.crash and not isinstance(crew.crash, _Changed):
        raise crew.crash
    return None if crew.crash else trials
