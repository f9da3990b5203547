"""The same trials on Dask, in shards."""

import uuid
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

from caseeval.errors import InputError, require
from caseeval.runs.cluster.shard import Outcome, Shard, run_shard
from caseeval.runs.execution import Execution
from caseeval.runs.lane.lane import Lane
from caseeval.runs.trial import UNFINISHED, Trial

SHARD = 64  # items; a killed worker's shard runs again elsewhere


def run_on_cluster(address: str, execution: Execution, trials: list[Trial]) -> None:
    require("distributed", "dask")
    from distributed import Client

    lanes = [*execution.lanes, *filter(None, [execution.judge])]
    for lane in lanes:  # what the local store can finish never leaves this machine
        lane.mode = "stored"
    replace(
        execution, on_trial=lambda t: None if t.status in UNFINISHED else execution.on_trial(t)
    ).run(trials)
    if not any(trial.status in UNFINISHED for trial in trials):
        return
    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError:
            raise InputError(
                f"The scheduler has no workers. Start one with `dask worker {address}`."
            ) from None
        for lane in execution.lanes:
            waiting = [t for t in trials if t.model == lane.model.name and t.status in UNFINISHED]
            try:
                _Dispatch(client, execution, lane, waiting).run()
            except BaseException as error:
                execution.crash = error
                raise


class _Dispatch:
    """Hands out one model's trials, with no more shards out than there are slots."""

    def __init__(self, client: Any, execution: Execution, lane: Lane, trials: list[Trial]) -> None:
        self.client, self.execution, self.lane = client, execution, lane
        threads = sum(client.nthreads().values())
        self.slots = threads if lane.model.local else min(threads, lane.parallel)
        by_item = [list(group) for _, group in groupby(trials, lambda trial: trial.item)]
        size = max(1, min(SHARD, len(by_item) // (2 * self.slots)))
        self.queue = [sum(by_item[at : at + size], []) for at in range(0, len(by_item), size)][::-1]
        self.sent: dict[
            Any, tuple[list[Trial], float, bool]
        ] = {}  # trials, reserved USD, and whether that was all
        self.halt = f"halt-{uuid.uuid4().hex}"

    def run(self) -> None:
        from distributed import Event, as_completed

        try:
            while self.sent or self.queue and not self.lane.stopped:
                while self.queue and len(self.sent) < self.slots and not self.lane.stopped:
                    self._send(self.queue.pop())
                self._settle(next(as_completed(list(self.sent), loop=self.client.loop)))
        finally:
            # After a mistake or an interrupt, the other shards stop, and hand back their replies and unspent shares.
            Event(self.halt, self.client).set()
            for future in list(self.sent):
                with suppress(Exception):
                    self._settle(future)
        for trial in (trial for own in self.queue for trial in own):
            trial.error = self.lane.stopped if trial.status in UNFINISHED else trial.error

    def _send(self, own: list[Trial]) -> None:
        execution, lane, budget = self.execution, self.lane, self.lane.budget
        # The shard's share of what is left is reserved here first, like any single call's.
        ways = min(self.slots - len(self.sent), len(self.queue) + 1)
        share = (
            None
            if budget.cap is None
            else max(0.0, budget.cap - lane.store.spent(budget.label)) / ways
        )
        lane.store.charge(budget.label, share or 0.0)
        shard = Shard(
            {trial.item: execution.items[trial.item] for trial in own},
            dict(execution.arms),
            execution.grade,
            execution.settings,
            [lane.model, *([execution.judge.model] if execution.judge else [])],
            [Trial(t.item, t.arm, t.model, t.repeat) for t in own],
            {call["key"]: call["reply"] for trial in own for call in trial.calls},
            lane.parallel if lane.model.local else lane.parallel // self.slots,
            share,
            self.halt,
        )
        self.sent[self.client.submit(run_shard, shard, pure=False)] = (
            own,
            share or 0.0,
            ways == 1 and not self.sent,
        )

    def _settle(self, future: Any) -> None:
        lane, (own, reserved, had_all) = self.lane, self.sent.pop(future)
        outcome: Outcome = future.result()
        lane.store.charge(lane.budget.label, outcome.spent - reserved)
        lane.paid += outcome.spent
        for trial, result in zip(own, outcome.trials, strict=True):
            vars(trial).update(vars(result))
            for call in trial.calls:
                lane.store.put(call["key"], call["reply"])
                lane.unpriced += call["reply"]["cost"] is None
        if outcome.error:
            raise outcome.error
        if outcome.capped:  # only its share may have run out: fewer shards at once get larger ones
            self.queue.append(own)
            self.slots = max(1, self.slots // 2)
            if had_all:
                lane.stop(lane.budget.refusal)
            return
        if outcome.stopped:
            lane.stop(outcome.stopped)
        for trial in own:
            self.execution.on_trial(trial)
