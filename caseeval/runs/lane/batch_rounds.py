"""Rounds: a trial that needs a batched reply is set aside, and begun again once that is stored."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from time import sleep

from tqdm import tqdm

from caseeval.errors import InputError
from caseeval.runs.lane.batches import Batcher
from caseeval.runs.lane.lane import WAITING, Lane
from caseeval.runs.lane.lanes import Lanes
from caseeval.trial import Trial

REHEARSED = 3  # trials of each arm
UNSTEADY = (
    'Arm "{}" or its grader asked for something else when it was begun again, so it cannot be '
    "batched. Keep the clock and unseeded randomness out of prompts and tools' results, or run it "
    "without batch."
)
Attempt = Callable[[list[Trial]], None]


FIRST_PAUSE = 0.25  # seconds
LONGEST_PAUSE = 60.0
SLOWING = 1.5
BAR = "{l_bar}{bar}| {n_fmt}/{total_fmt} calls [{elapsed}]"  # replies come in lumps, at no rate
GOES_ON = "Stopping does not cancel a batch: what was sent is answered, and billed, all the same."


def in_rounds(
    trials: list[Trial], lanes: Lanes, attempt: Attempt, anew: Callable[[Trial], Trial]
) -> None:
    """Attempt the trials until none waits for a batch. With no batch, that is once.

    `anew` gives a copy of a trial as it was before any attempt.
    """
    attempt(trials)
    waiting = list(filter(is_waiting, trials))
    if lanes.spending.batch:
        _rehearse([anew(trial) for trial in _some_of_each_arm(waiting)], lanes, attempt)
    round_numbers = count(1)
    while waiting:
        see_through(lanes.all, next(round_numbers))
        replies_before = [len(trial.calls) for trial in waiting]
        for trial in waiting:
            vars(trial).update(vars(anew(trial)))
        attempt(waiting)
        for trial, before in zip(waiting, replies_before, strict=True):
            if is_waiting(trial) and len(trial.calls) <= before:  # it would be paid for forever
                trial.end("error", UNSTEADY.format(trial.arm))
        waiting = list(filter(is_waiting, waiting))


def is_waiting(trial: Trial) -> bool:
    return trial.error == WAITING


def _some_of_each_arm(trials: Sequence[Trial]) -> list[Trial]:
    by_arm = defaultdict(list)
    for trial in trials:
        by_arm[trial.arm].append(trial)
    return [trial for own in by_arm.values() for trial in own[:REHEARSED]]


def _rehearse(copies: Sequence[Trial], lanes: Lanes, attempt: Attempt) -> None:
    """Before anything is paid for, see that a trial asks the same on a second attempt."""
    if not copies:
        return
    wanted = {lane: lane.take_wanted() for lane in lanes.all}
    for trial in copies:
        attempt([trial])
        asked = {key for lane in lanes.all for key in lane.take_wanted()}
        if asked and not any(key in own for own in wanted.values() for key in asked):
            raise InputError(UNSTEADY.format(trial.arm))
    for lane, own in wanted.items():
        lane.wanted = own


def see_through(lanes: Sequence[Lane], round_number: int) -> None:
    """Returns when each request that the lanes want has a reply, has failed, or cannot be sent."""
    batchers = [Batcher(lane) for lane in lanes if lane.wanted]
    try:
        _wait_for(batchers, f"batch round {round_number}")
    except KeyboardInterrupt:
        print(GOES_ON, file=sys.stderr)
        raise
    for batcher in batchers:
        if batcher.is_capped:
            batcher.lane.stop(batcher.lane.budget.refusal)


def _wait_for(batchers: Sequence[Batcher], name: str) -> None:
    total, pause, started = _unanswered(batchers), FIRST_PAUSE, 0
    # On the line of the trials' bar, which stands still meanwhile: notebooks cannot show two.
    with tqdm(desc=name, total=total, bar_format=BAR, position=0, delay=1, miniters=0) as bar:
        while _step(batchers):
            uncollected = sum(sum(batcher.done.values()) for batcher in batchers)
            bar.update(min(total, total - _unanswered(batchers) + uncollected) - bar.n)
            before, started = started, sum(batcher.sender.started for batcher in batchers)
            if started > before:  # as under a tight cap, where one small batch follows another
                pause = FIRST_PAUSE
            sleep(max(pause, *(batcher.retry_after for batcher in batchers)))
            pause = min(pause * SLOWING, LONGEST_PAUSE)
        bar.update(total - _unanswered(batchers) - bar.n)


def _unanswered(batchers: Sequence[Batcher]) -> int:
    return sum(len(batcher.unanswered) for batcher in batchers)


def _step(batchers: Sequence[Batcher]) -> bool:
    """Collecting comes first, since it frees most of what a batch has reserved of the cap."""
    for batcher in batchers:
        batcher.poll()
    for batcher in batchers:
        batcher.send()
    return any(batcher.is_busy for batcher in batchers)
