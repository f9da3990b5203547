"""The same trials on Dask, in shards. `relay` gives the workers the caller's store and budget."""

import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from typing import Any

from distributed import Client, as_completed, get_client, get_worker

from caseeval.errors import InputError
from caseeval.models.messages import Json, Reply
from caseeval.models.model import Model
from caseeval.runs.lane.lane import Lane
from caseeval.runs.lane.lanes import Lanes
from caseeval.runs.lane.store import STOPPED
from caseeval.runs.plan import Experiment
from caseeval.runs.relay import RemoteBudget, halt_of, serving
from caseeval.runs.schedule import Schedule
from caseeval.runs.settings import Spending
from caseeval.trial import Trial, replies_of

SHARD = 64  # items; a killed worker's shard runs again elsewhere


def run_on_cluster(
    address: str,
    experiment: Experiment,
    lanes: Lanes,
    trials: list[Trial],
    on_trial: Callable[[Trial], None],
) -> None:
    # What the local store can finish never leaves this machine.
    lanes.serve_only_stored()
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
            with serving(lanes.budget, client) as channel:
                _Dispatch(client, channel, experiment, lanes, lane, on_trial).run(own)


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


@dataclass
class _Dispatch:
    """Hands out one model's trials, with no more shards out than there are slots."""

    client: Any
    channel: str
    experiment: Experiment
    lanes: Lanes
    lane: Lane
    on_trial: Callable[[Trial], None]
    sent: dict[Any, list[Trial]] = field(default_factory=dict)  # by future

    def run(self, trials: list[Trial]) -> None:
        lane, threads = self.lane, sum(self.client.nthreads().values())
        slots = threads if lane.model.local else min(threads, lane.parallel)
        queue = deque(_cut(trials, slots))
        try:
            while self.sent or (queue and not lane.stopped):
                while queue and len(self.sent) < slots and not lane.stopped:
                    self._send(queue.popleft(), lane.parallel // (1 if lane.model.local else slots))
                self._settle(next(as_completed(list(self.sent), loop=self.client.loop)))
        finally:  # After a mistake or an interrupt the other shards stop.
            halt_of(self.channel, self.client).set()
            for future in list(self.sent):
                with suppress(Exception):
                    self._settle(future)
        for trial in chain.from_iterable(queue):
            trial.error = lane.stopped

    def _send(self, trials: list[Trial], parallel: int) -> None:
        items = {trial.item: self.experiment.items[trial.item] for trial in trials}
        shard = Shard(
            replace(self.experiment, items=items, models=[self.lane.model]),
            trials=[Trial(*trial.place) for trial in trials],
            known=replies_of(call for trial in trials for call in trial.calls),
            parallel=parallel,
            cap=self.lanes.budget.cap,
            channel=self.channel,
        )
        self.sent[self.client.submit(run_shard, shard, pure=False)] = trials

    def _settle(self, future: Any) -> None:
        trials = self.sent.pop(future)
        outcome: Outcome = future.result()
        for trial, result in zip(trials, outcome.trials, strict=True):
            vars(trial).update(vars(result))
        self.lanes.helpers |= outcome.helpers
        self.lanes.fields_read |= outcome.fields_read
        if outcome.error:
            raise outcome.error
        if outcome.stopped:
            self.lane.stop(outcome.stopped)
        for trial in trials:
            self.on_trial(trial)


def _cut(trials: list[Trial], slots: int) -> list[list[Trial]]:
    """Whole items, and at least two shards for each slot."""
    by_item = [list(own) for _, own in groupby(trials, lambda trial: trial.item)]
    size = max(1, min(SHARD, len(by_item) // (2 * slots)))
    return [list(chain(*by_item[at : at + size])) for at in range(0, len(by_item), size)]


@dataclass(frozen=True)
class Shard:
    experiment: Experiment  # cut to one model and these trials' items
    trials: list[Trial]
    known: dict[str, Reply]  # replies that the caller already has for these trials
    parallel: int
    cap: float | None
    channel: str


@dataclass
class Outcome:
    trials: list[Trial]
    helpers: Json = field(default_factory=dict)
    fields_read: set[str] = field(default_factory=set)
    stopped: str | None = None
    error: Exception | None = None  # not raised, so that the finished trials come back with it


def run_shard(shard: Shard) -> Outcome:
    outcome = Outcome(shard.trials)
    try:
        model, *judges = _resident(shard.experiment.models_and_judge)
        budget, spending = RemoteBudget(shard.channel, shard.cap), Spending(max_cost=shard.cap)
        judge = judges[0] if judges else None
        lanes = Lanes(budget, [model], judge, spending, shard.parallel, known=shard.known)
        outcome.helpers, outcome.fields_read = lanes.helpers, lanes.fields_read
        with lanes, _stopped_on_halt(lanes, shard.channel):
            Schedule(shard.experiment, lanes).run(shard.trials)
            outcome.stopped = lanes.by_model[model.name].stopped
    except Exception as error:
        error.add_note("On a Dask worker:\n" + "".join(traceback.format_tb(error.__traceback__)))
        outcome.error = error
    return outcome


def _resident(models: list[Model]) -> list[Model]:
    """A worker keeps its last local models loaded between shards."""
    for model in models:
        model.prepare(offline=False)
    worker = vars(get_worker())
    loaded = worker.get("caseeval_models", {})
    wanted = {repr(model.identity()): model for model in models if model.local}
    kept = worker["caseeval_models"] = {key: loaded.get(key, new) for key, new in wanted.items()}
    return [kept[repr(model.identity())] if model.local else model for model in models]


@contextmanager
def _stopped_on_halt(lanes: Lanes, channel: str) -> Iterator[None]:
    halt, done = halt_of(channel, get_client()), threading.Event()

    def watch() -> None:
        while not halt.is_set():
            if done.wait(0.25):
                return
        for lane in lanes.all:
            lane.stop(STOPPED)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
