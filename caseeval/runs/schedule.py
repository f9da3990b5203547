"""The order of work, its threads and its progress."""

import math
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import TypeVar

from tqdm import tqdm

from caseeval.models.messages import Reply
from caseeval.runs.calls import Caller
from caseeval.runs.execute import Grader, execute
from caseeval.runs.items import check_filled
from caseeval.runs.lane.batch_rounds import in_rounds, is_waiting
from caseeval.runs.lane.budget import Budget
from caseeval.runs.lane.lane import Lane
from caseeval.runs.lane.lanes import Lanes
from caseeval.runs.plan import Experiment
from caseeval.trial import Trial

GRACE = 3.0  # seconds for what is under way to finish after an interrupt
HEARING = 0.02  # seconds between looks for an interrupt, which not every wait notices
MANY_TRIALS = 1000
MANY_WAVES = 20
Task = TypeVar("Task")


class Crew:
    def __init__(self, on_crash: Callable[[], None] = lambda: None) -> None:
        self.crash: BaseException | None = None
        self._on_crash = on_crash

    def start(
        self, job: Callable[[Task], object], tasks: Sequence[Task], at_once: int
    ) -> list[threading.Event]:
        """Each thread sets its own event when it ends."""
        queue = iter(tasks)

        def work(end: threading.Event) -> None:
            try:
                for task in queue:
                    if self.crash:
                        return
                    job(task)
            except BaseException as error:
                self.abort(error)
            finally:
                end.set()

        count = 0 if self.crash else min(at_once, len(tasks))
        ends = [threading.Event() for _ in range(count)]
        for end in ends:
            # Daemons, so that a hung request cannot keep an interrupted process alive.
            threading.Thread(target=work, args=(end,), daemon=True).start()
        return ends

    def do(self, job: Callable[[Task], object], tasks: Sequence[Task], at_once: int) -> None:
        """Returns when every task is done, or when the threads have stopped after a crash."""
        wait_for(self.start(job, tasks, at_once))

    def finish(self, job: Callable[[Task], object], tasks: Sequence[Task], at_once: int) -> None:
        """For the thread in charge: raises the crash or the interrupt, once work has stopped."""
        ends = []
        try:
            ends = self.start(job, tasks, at_once)
            wait_for(ends)
        except KeyboardInterrupt as interrupt:
            self.abort(interrupt)
            wait_for(ends, GRACE)
        if self.crash:
            raise self.crash

    def abort(self, error: BaseException) -> None:
        if self.crash is None:
            self.crash = error
            self._on_crash()


def wait_for(ends: Sequence[threading.Event], seconds: float = math.inf) -> None:
    # Not Thread.join, in which an interrupt marks a live thread as finished before Python 3.13.
    deadline = time.monotonic() + seconds
    for end in ends:
        while time.monotonic() < deadline and not end.wait(HEARING):
            pass


@contextmanager
def progress(label: str, total: int, budget: Budget) -> Iterator[Callable[[Trial], None]]:
    """Gives the function to call with each trial, from any thread."""
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    interval = 0.5 if is_watched else 10
    bar = tqdm(desc=label, total=total, unit="trial", delay=1, mininterval=interval, smoothing=0)
    errors, lock = 0, threading.Lock()

    def count(trial: Trial) -> None:
        nonlocal errors
        if is_waiting(trial):
            return
        with lock:
            errors += trial.status == "error"
            bar.set_postfix_str(f"errors {errors}, spend {_spend(budget)}", refresh=False)
            bar.update()

    with closing(bar):
        yield count


def _spend(budget: Budget) -> str:
    paid = budget.paid
    if not budget.unpriced:
        return f"${paid:.4f}"
    return f"${paid:.4f} + unknown" if paid else "unknown"


@dataclass
class Schedule:
    """Fills in trials. Those that it never reaches keep the status `skipped`."""

    experiment: Experiment
    lanes: Lanes
    on_trial: Callable[[Trial], None] = lambda trial: None

    def __post_init__(self) -> None:
        experiment, lanes = self.experiment, self.lanes
        self.grader = Grader(experiment.grading, experiment.items, experiment.settings.seed, lanes)
        self._crew = Crew(on_crash=lanes.stop)

    def run(self, trials: list[Trial], parallel_models: int | None = None) -> None:
        """Raises the interrupt, or the first mistake in an arm or the grader, once work stops."""
        attempt = partial(self._attempt, parallel_models=parallel_models)
        in_rounds(trials, self.lanes, attempt, anew=lambda trial: Trial(*trial.place))

    def _attempt(self, trials: list[Trial], parallel_models: int | None) -> None:
        lanes = self.lanes.by_model.values()
        # Local models take turns, since each wants all the memory and all the cores.
        queues = [[lane] for lane in lanes if not lane.model.local]
        queues.append([lane for lane in lanes if lane.model.local])
        at_once = 1 if self.experiment.settings.timing else parallel_models or len(queues)
        self._crew.finish(partial(self._take_turns, trials), queues, at_once)

    def fill(self, lane: Lane, trial: Trial, replayed: Mapping[str, Reply] | None = None) -> None:
        """Grading follows at once, since a grader may read what its arm has left, as a file."""
        experiment = self.experiment
        item, arm = experiment.items[trial.item], experiment.arms[trial.arm]
        caller = Caller(self.lanes, trial, experiment.settings, lane, replayed=replayed)
        output = execute(trial, item, arm, caller, experiment.settings.timing)
        if trial.answered:
            self.grader.grade(trial, output)

    def _take_turns(self, trials: list[Trial], queue: list[Lane]) -> None:
        for lane in queue:
            if own := [trial for trial in trials if trial.model == lane.model.name]:
                self._run_model(lane, own)
            if len(queue) > 1:
                lane.model.close()

    def _run_model(self, lane: Lane, trials: list[Trial]) -> None:
        def fill_and_report(trial: Trial) -> None:
            self.fill(lane, trial)
            self.on_trial(trial)

        def fill_and_check(trial: Trial) -> None:
            fill_and_report(trial)
            if trial is trials[0]:
                self._check_fields()

        if _can_stake_a_wave(lane, trials):
            self._crew.do(fill_and_check, trials, lane.threads)
            return
        # The first item goes alone, so that a mistake or a bad key costs one item.
        opening = (trials[0].item, trials[0].repeat)
        first = list(takewhile(lambda trial: (trial.item, trial.repeat) == opening, trials))
        if self.experiment.settings.timing:  # it warms the model, and is then timed with the rest
            self._crew.do(partial(self.fill, lane), [Trial(*own.place) for own in first], at_once=1)
            rest = list(trials)
            random.Random(self.experiment.settings.seed).shuffle(rest)
        else:
            self._crew.do(fill_and_report, first, lane.parallel)
            rest = trials[len(first) :]
        self._check_fields()
        self._crew.do(fill_and_report, rest, 1 if self.experiment.settings.timing else lane.threads)

    def _check_fields(self) -> None:
        """Those that the grader has read so far must be filled in every item."""
        check_filled(self.experiment.items.values(), self.lanes.fields_read.copy())


def _can_stake_a_wave(lane: Lane, trials: list[Trial]) -> bool:
    """Whether a first wave of calls is so small a part that it need not wait for the first item.

    Under a cap it must, since the first reply shows whether the model bills beyond its limit.
    """
    is_long = len(trials) >= max(MANY_TRIALS, MANY_WAVES * lane.parallel)
    return is_long and lane.mode == "live" and not lane.model.local and lane.budget.cap is None
