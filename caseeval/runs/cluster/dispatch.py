"""The caller's side: cut the trials into shards, hand them out, and take back their results."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import Any

from distributed import Client, Event, as_completed

from caseeval.errors import InputError
from caseeval.runs.cluster.relay import halt_name, receiving
from caseeval.runs.cluster.shard import Outcome, Shard, run_shard
from caseeval.runs.lane.lane import Lane
from caseeval.runs.lane.lanes import Lanes
from caseeval.runs.plan import Experiment
from caseeval.runs.schedule import Schedule
from caseeval.runs.trial import Trial, replies_of

SHARD = 64  # items; a killed worker's shard runs again elsewhere


def run_on_cluster(
    address: str,
    experiment: Experiment,
    lanes: Lanes,
    trials: list[Trial],
    on_trial: Callable[[Trial], None],
) -> None:
    # What the local store can finish never leaves this machine.
    for lane in lanes.all:
        lane.mode = "stored"
    Schedule(experiment, lanes).run(trials)
    waiting = [trial for trial in trials if not trial.is_finished]
    for trial in trials:
        if trial.is_finished:
            on_trial(trial)
    if not waiting:
        return
    with _connect(address) as client:
        for name, lane in lanes.by_model.items():
            own = [trial for trial in waiting if trial.model == name]
            with receiving(lane.store, client) as channel:
                _Dispatch(client, channel, experiment, lane, on_trial).run(own)


def _connect(address: str) -> Any:
    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`."
        ) from None
    try:
        client.wait_for_workers(1, timeout=60)
    except TimeoutError:
        client.close()
        raise InputError(
            f"The scheduler has no workers. Start one with `dask worker {address}`."
        ) from None
    return client


@dataclass(frozen=True)
class _Sent:
    trials: list[Trial]
    reserved: float  # USD
    had_all_that_was_left: bool


class _Dispatch:
    """Hands out one model's trials, with no more shards out than there are slots."""

    def __init__(
        self,
        client: Any,
        channel: str,
        experiment: Experiment,
        lane: Lane,
        on_trial: Callable[[Trial], None],
    ) -> None:
        self.client = client
        self.channel = channel
        self.experiment = experiment
        self.lane = lane
        self.on_trial = on_trial
        threads = sum(client.nthreads().values())
        self.slots = threads if lane.model.local else min(threads, lane.parallel)
        self.queue: deque[list[Trial]] = deque()
        self.sent: dict[Any, _Sent] = {}  # by future

    def run(self, trials: list[Trial]) -> None:
        self.queue.extend(_cut(trials, self.slots))
        try:
            while self._fill_slots():
                self._settle(next(as_completed(list(self.sent), loop=self.client.loop)))
        finally:
            # After a mistake or an interrupt the other shards stop, and hand back their shares.
            Event(halt_name(self.channel), self.client).set()
            for future in list(self.sent):
                with suppress(Exception):
                    self._settle(future)
        for trial in chain.from_iterable(self.queue):
            if not trial.is_finished:
                trial.error = self.lane.stopped

    def _fill_slots(self) -> bool:
        """Returns whether any shard is out."""
        while self.queue and len(self.sent) < self.slots and not self.lane.stopped:
            self._send(self.queue.popleft())
        return bool(self.sent)

    def _send(self, trials: list[Trial]) -> None:
        lane, budget = self.lane, self.lane.budget
        # The shard's share of what is left is reserved here first, like any single call's.
        ways = min(self.slots - len(self.sent), len(self.queue) + 1)
        share = None
        if budget.cap is not None:
            share = max(0.0, budget.cap - lane.store.spent(budget.label)) / ways
            lane.store.charge(budget.label, share)
        items = {trial.item: self.experiment.items[trial.item] for trial in trials}
        shard = Shard(
            replace(self.experiment, items=items, models=[lane.model]),
            trials=[Trial(*trial.place) for trial in trials],
            known=replies_of(call for trial in trials for call in trial.calls),
            parallel=lane.parallel if lane.model.local else lane.parallel // self.slots,
            cap=share,
            channel=self.channel,
        )
        sent = _Sent(trials, share or 0.0, had_all_that_was_left=ways == 1 and not self.sent)
        self.sent[self.client.submit(run_shard, shard, pure=False)] = sent

    def _settle(self, future: Any) -> None:
        lane, sent = self.lane, self.sent.pop(future)
        outcome: Outcome = future.result()
        lane.store.charge(lane.budget.label, outcome.spent - sent.reserved)
        self._take_back(sent.trials, outcome.trials)
        if outcome.error:
            raise outcome.error
        if outcome.capped:  # only its share may have run out: fewer shards at once get larger ones
            self.queue.appendleft(sent.trials)
            self.slots = max(1, self.slots // 2)
            if sent.had_all_that_was_left:
                lane.stop(lane.budget.refusal)
            return
        if outcome.stopped:
            lane.stop(outcome.stopped)
        for trial in sent.trials:
            self.on_trial(trial)

    def _take_back(self, trials: list[Trial], results: list[Trial]) -> None:
        for trial, result in zip(trials, results, strict=True):
            vars(trial).update(vars(result))
        replies = replies_of(call for trial in trials for call in trial.calls)
        self.lane.store.adopt(replies)  # those from the worker's own store were never relayed
        for reply in replies.values():
            if not reply.stored:
                self.lane.count(reply)


def _cut(trials: list[Trial], slots: int) -> list[list[Trial]]:
    """Whole items, and at least two shards for each slot."""
    by_item = [list(own) for _, own in groupby(trials, lambda trial: trial.item)]
    size = max(1, min(SHARD, len(by_item) // (2 * slots)))
    return [list(chain(*by_item[at : at + size])) for at in range(0, len(by_item), size)]
