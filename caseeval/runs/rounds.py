"""The order of work. Each model takes its trials in rounds: execute them all, then grade them."""

import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby

from caseeval.runs.crew import Crew, wait_for
from caseeval.runs.execute import Answer, execute
from caseeval.runs.grade import Grader
from caseeval.runs.items import check_filled
from caseeval.runs.lane.lane import Lane
from caseeval.runs.lane.lanes import Lanes
from caseeval.runs.plan import Experiment
from caseeval.runs.trial import Trial

GROWTH = 4
LARGEST_ROUND = 8192  # trials, whose outputs wait in memory
GRACE = 3.0  # seconds for what is under way to finish after an interrupt


class Rounds:
    """Fills in trials. Those that it never reaches keep the status `skipped`."""

    def __init__(
        self,
        experiment: Experiment,
        lanes: Lanes,
        on_trial: Callable[[Trial], None] = lambda trial: None,
    ) -> None:
        self.experiment = experiment
        self.lanes = lanes
        self.on_trial = on_trial
        self.grader = Grader(
            experiment.grading,
            experiment.items,
            experiment.settings.seed,
            lanes.judge,
            is_dry_run=any(lane.mode == "dry" for lane in lanes.all),
        )
        self._crew = Crew(on_crash=lanes.stop)
        self._ungraded: dict[str, deque[Answer]] = {name: deque() for name in lanes.by_model}

    def run(self, trials: list[Trial], parallel_models: int | None = None) -> None:
        """Raises the interrupt, or the first mistake in an arm or the grader, once work stops."""
        lanes = self.lanes.by_model.values()
        # Local models take turns, since each wants all the memory and all the cores.
        queues = [[lane] for lane in lanes if not lane.model.local]
        queues.append([lane for lane in lanes if lane.model.local])
        at_once = 1 if self.experiment.settings.timing else parallel_models or len(queues)
        threads = []
        try:
            threads = self._crew.start(partial(self._take_turns, trials), queues, at_once)
            wait_for(threads)
        except KeyboardInterrupt as interrupt:
            self._crew.abort(interrupt)
            wait_for(threads, GRACE)
        if self._crew.crash:
            self._grade_what_is_left()
            raise self._crew.crash

    def _take_turns(self, trials: list[Trial], queue: list[Lane]) -> None:
        for lane in queue:
            if own := [trial for trial in trials if trial.model == lane.model.name]:
                self._run_model(lane, own)
            if len(queue) > 1:
                lane.model.close()

    def _run_model(self, lane: Lane, trials: list[Trial]) -> None:
        # The first item goes alone, so that a mistake or a bad key costs one item.
        first = next(_by_item(trials))
        if self.experiment.settings.timing:  # it warms the model, and is then timed with the rest
            self._run_round(lane, [Trial(*trial.place) for trial in first], lambda trial: None)
            rest = list(trials)
            random.Random(self.experiment.settings.seed).shuffle(rest)
        else:
            self._run_round(lane, first, self.on_trial)
            rest = trials[len(first) :]
        check_filled(self.experiment.items.values(), self.grader.fields_read.copy())
        for own in self._rounds(lane, rest):
            self._run_round(lane, own, self.on_trial)

    def _rounds(self, lane: Lane, trials: list[Trial]) -> Iterator[list[Trial]]:
        done, waiting = 0, []
        for own in _by_item(trials):
            waiting += own
            if len(waiting) >= min(self._round_size(lane, done), LARGEST_ROUND):
                yield waiting
                done, waiting = done + len(waiting), []
        yield waiting

    def _round_size(self, lane: Lane, done: int) -> int:
        """Rounds grow, so that a grader's mistake shows early and threads seldom stand idle."""
        if self.lanes.judge and self.lanes.budget.cap is not None:
            return done // 4  # or the arms would spend the judge's part of the cap
        return GROWTH * max(done, lane.parallel)

    def _run_round(self, lane: Lane, trials: list[Trial], report: Callable[[Trial], None]) -> None:
        experiment, ungraded = self.experiment, self._ungraded[lane.model.name]

        def execute_one(trial: Trial) -> None:
            item, arm = experiment.items[trial.item], experiment.arms[trial.arm]
            if answer := execute(trial, item, arm, lane, experiment.settings):
                ungraded.append(answer)
            report(trial)

        self._crew.do(execute_one, trials, lane.threads)
        graders = (self.lanes.judge or lane).threads
        self._crew.do(lambda _: self._grade_next(ungraded), range(len(ungraded)), graders)

    def _grade_next(self, ungraded: deque[Answer]) -> None:
        self.grader.grade(ungraded.popleft())

    def _grade_what_is_left(self) -> None:
        """So that a stopped run is saved with its scores. The lanes are stopped, so it is free."""
        left = [answer for ungraded in self._ungraded.values() for answer in list(ungraded)]
        crew = Crew()
        with suppress(KeyboardInterrupt):
            wait_for(crew.start(self.grader.grade, left, at_once=1), GRACE)
        crew.abort(TimeoutError())


def _by_item(trials: list[Trial]) -> Iterator[list[Trial]]:
    for _, own in groupby(trials, lambda trial: (trial.item, trial.repeat)):
        yield list(own)
