"""Trials on threads: models side by side, item by item."""

import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from caseeval.errors import InputError
from caseeval.readers.rows import Row, blank
from caseeval.runs.lane.lane import Lane
from caseeval.runs.trial import (
    Arm,
    GradedItem,
    Grader,
    Settings,
    Trial,
    TrialModel,
    attempt,
    empty_field,
    mark,
)

GRACE = 3.0  # seconds for calls in flight to land in the store after an interrupt


@dataclass
class Execution:
    """Fills in trials. Those that it never reaches keep the status `skipped`."""

    items: Mapping[str, Row]
    arms: Mapping[str, Arm]
    grade: Grader
    settings: Settings
    lanes: list[Lane]
    judge: Lane | None = None
    on_trial: Callable[[Trial], None] = lambda trial: None
    crash: BaseException | None = None
    graded_fields: set[str] = field(default_factory=set)

    def run(self, trials: list[Trial], parallel_models: int | None = None) -> None:
        """Raises the first mistake in an arm or grader, or the interrupt, once the threads have stopped."""
        work = [
            (lane, [trial for trial in trials if trial.model == lane.model.name])
            for lane in self.lanes
        ]
        # Local models take turns, since each wants all the memory and all the cores.
        turns = [[pair] for pair in work if not pair[0].model.local] + [
            [pair for pair in work if pair[0].model.local]
        ]
        threads = self._start(
            self._take_turns,
            iter(turns),
            1 if self.settings.timing else parallel_models or len(turns),
        )
        try:
            _join(threads)
        except KeyboardInterrupt as interrupt:
            self._abort(interrupt)
            _join(threads, time.monotonic() + GRACE)
        if self.crash:
            raise self.crash

    def _take_turns(self, turn: list[tuple[Lane, list[Trial]]]) -> None:
        for lane, trials in turn:
            if trials:
                self._run_lane(lane, trials)
            if len(turn) > 1:
                lane.model.close()

    def _run_lane(self, lane: Lane, trials: list[Trial]) -> None:
        # The first item goes alone, so that a mistake or a bad key costs one item.
        first = [
            trial
            for trial in trials
            if trial.item == trials[0].item and trial.repeat == trials[0].repeat
        ]
        rest = trials[len(first) :]
        if self.settings.timing:  # the first item warms the model, and is then timed with the rest
            first, rest = [Trial(t.item, t.arm, t.model, t.repeat) for t in first], list(trials)
            random.Random(self.settings.seed).shuffle(rest)

        def one(trial: Trial) -> None:
            self._run_trial(lane, trial)
            self.on_trial(trial)

        opening = partial(self._run_trial, lane) if self.settings.timing else one
        _join(self._start(opening, iter(first), min(lane.parallel, len(first))))
        for key in list(self.graded_fields):
            for item in self.items.values():
                if blank(item.get(key, "absent")):
                    raise empty_field(item, key)
        # The spare threads have a request ready when a slot comes free.
        _join(self._start(one, iter(rest), min(lane.parallel + lane.parallel // 8, len(rest))))

    def _run_trial(self, lane: Lane, trial: Trial) -> None:
        item, model = self.items[trial.item], TrialModel(lane, trial, self.settings)
        try:
            start = time.perf_counter()
            output = attempt(trial, item, self.arms[trial.arm], model)
            if self.settings.timing:
                trial.seconds = time.perf_counter() - start
            if trial.status == "ok":
                judge = (
                    TrialModel(self.judge, trial, self.settings, judge=True) if self.judge else None
                )
                mark(trial, GradedItem(item, self.graded_fields), output, self.grade, judge)
        except Exception as error:
            trial.status, trial.error = "error", f"{type(error).__name__} in the arm or grader"
            if lane.mode != "dry" or isinstance(
                error, InputError
            ):  # a dry run's filler replies may not parse
                error.add_note(
                    f'This happened in arm "{trial.arm}" or its grader, on {item.where}, with {trial.model}.'
                )
                raise

    def _start(
        self, job: Callable[..., None], queue: Iterator[object], count: int
    ) -> list[threading.Thread]:
        def work() -> None:
            try:
                while self.crash is None and (task := next(queue, None)) is not None:
                    job(task)
            except BaseException as error:
                self._abort(error)

        # Daemons, so that a hung request cannot keep an interrupted process alive.
        threads = [threading.Thread(target=work, daemon=True) for _ in range(count)]
        for thread in threads:
            thread.start()
        return threads

    def _abort(self, error: BaseException) -> None:
        if self.crash is None:
            self.crash = error
            for lane in filter(None, [*self.lanes, self.judge]):
                lane.stop("The run was stopped. Run it again to finish.")
                lane.model.cancel()


def _join(threads: Iterable[threading.Thread], deadline: float = float("inf")) -> None:
    # Polling, because an interrupt inside Thread.join marks a running thread as finished before Python 3.13.
    for thread in threads:
        pause = 0.001
        while thread.is_alive() and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(pause * 2, 0.02)
