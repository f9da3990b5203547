"""The same trials on Dask, in shards.

Workers reach the caller's store and budget through the scheduler. There is one of each, so the cap
holds over all the workers, and a killed one loses only its calls in flight.
"""

import json
import threading
import traceback
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from typing import Any

from distributed import Client, Event, Queue, as_completed, get_client, get_worker

from caseeval.errors import InputError, Invalid, StorageError
from caseeval.models.messages import CallError, Json, Reply, Skipped
from caseeval.models.model import Model
from caseeval.runs.lane.budget import Budget
from caseeval.runs.lane.lane import Lane
from caseeval.runs.lane.lanes import Lanes
from caseeval.runs.lane.store import POLL, STOPPED, Claims, Store
from caseeval.runs.plan import Experiment
from caseeval.runs.schedule import Schedule
from caseeval.runs.settings import Spending
from caseeval.trial import Trial, replies_of
from caseeval.values import plain

SHARD = 64  # items; a killed worker's shard runs again elsewhere
PATIENCE = 60  # seconds that a worker waits for the caller's answer, and the caller for a worker
END = ""
FAILURES: dict[str, type[Exception]] = {"Skipped": Skipped, "StorageError": StorageError}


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
        _await_a_worker(client)
        for name, lane in lanes.by_model.items():
            own = [trial for trial in waiting if trial.model == name]
            with serving(lanes.budget, client) as channel:
                _Dispatch(client, channel, experiment, lanes, lane, on_trial).run(own)


def _connect(address: str) -> Any:
    try:
        return Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`."
        ) from None


def _await_a_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=PATIENCE)
    except TimeoutError:
        raise InputError(
            f"The scheduler has no workers. Start one with `dask worker {client.scheduler.address}`"
            ", and run again: finished calls are kept."
        ) from None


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
                self._settle(self._next_finished())
        finally:  # After a mistake or an interrupt the other shards stop.
            halt_of(self.channel, self.client).set()
            for _ in range(len(self.sent)):
                with suppress(Exception):
                    self._settle(self._next_finished())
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

    def _next_finished(self) -> Any:
        """Dask would wait for good once the last worker is gone."""
        while True:
            with suppress(TimeoutError):
                return next(as_completed(list(self.sent), loop=self.client.loop, timeout=PATIENCE))
            try:
                _await_a_worker(self.client)
            except InputError:
                self.sent.clear()
                raise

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


class Desk:
    """The caller's end. Each public method answers a worker, whose address comes first."""

    def __init__(self, budget: Budget, client: Any) -> None:
        self._budget, self._store, self._client = budget, budget.store, client
        self._claims: dict[str, str] = {}  # the worker that is making each call

    def claim(self, worker: str, key: str) -> Json | bool:
        """The stored reply; or whether the call is now this worker's to make."""
        if reply := self._store.get(key):
            return reply.to_json()
        holder = self._claims.setdefault(key, worker)
        if holder != worker and holder not in self._client.nthreads():
            holder = self._claims[key] = worker
        return holder == worker

    def unclaim(self, worker: str, key: str) -> None:
        self._claims.pop(key, None)

    def put(self, worker: str, key: str, fields: Json, usd: float) -> None:
        reply = Reply.from_json(fields)
        self._store.put(key, reply, self._budget.label, usd)
        self._budget.count(reply)
        self.unclaim(worker, key)

    def charge(self, worker: str, usd: float) -> bool:
        return self._store.charge(self._budget.label, usd)

    def hold(self, worker: str, is_awaited: bool, usd: float) -> bool:
        """A dead worker's reservations stand, as its calls may be billed, but are not awaited."""
        if self._budget.try_to_hold(worker if is_awaited else None, usd):
            return True
        self._budget.keep_holders(self._client.nthreads())
        return False

    def let_go(self, worker: str) -> None:
        self._budget.let_go(worker)


@contextmanager
def serving(budget: Budget, client: Any) -> Iterator[str]:
    """Answer the workers. Gives the channel's name."""
    channel, desk = f"desk-{uuid.uuid4().hex}", Desk(budget, client)
    questions, answers = Queue(channel, client), {}

    def serve() -> None:
        while (parcel := questions.get()) != END:
            address, method, *arguments = json.loads(parcel)
            try:
                answer = [getattr(desk, method)(*arguments), None]
            except (Skipped, StorageError) as error:
                answer = [str(error), type(error).__name__]
            if address not in answers:
                answers[address] = Queue(address, client)
            answers[address].put(json.dumps(answer, default=plain))

    server = threading.Thread(target=serve, daemon=True)
    server.start()
    try:
        yield channel
    finally:
        questions.put(END)
        server.join(PATIENCE)
        for queue in (questions, *answers.values()):
            queue.close()


def halt_of(channel: str, client: Any) -> Any:
    """The event that stops every shard on this channel."""
    return Event(f"halt-{channel}", client)


class Line:
    """A worker's end. Any thread may ask."""

    def __init__(self, channel: str) -> None:
        self._client, self._worker = get_client(), get_worker().address
        self._questions = Queue(channel, self._client)
        self._idle: list[Any] = []  # queues for answers

    def ask(self, method: str, *arguments: Any) -> Any:
        try:
            answers = self._idle.pop()
        except IndexError:
            answers = Queue(f"answers-{uuid.uuid4().hex}", self._client)
        question = [answers.name, method, self._worker, *arguments]
        self._questions.put(json.dumps(question, default=plain))
        try:
            answer, failure = json.loads(answers.get(PATIENCE))
        except TimeoutError:
            raise StorageError(
                f"A worker got no answer from this process for {PATIENCE} s, and stopped. Run it "
                "again: finished calls are kept."
            ) from None
        self._idle.append(answers)
        if failure:
            raise FAILURES[failure](answer)
        return answer


class RemoteStore(Store, Claims):
    """A claim fetches the reply if there is one, so a call takes two exchanges in all."""

    def __init__(self, line: Line) -> None:
        Store.__init__(self)
        Claims.__init__(self)
        self.claims = self
        self._line = line
        self._replies: dict[str, Reply] = {}

    @contextmanager
    def claim(self, key: str, halt: threading.Event) -> Iterator[None]:
        with super().claim(key, halt):
            while not (found := self._line.ask("claim", key)):
                if halt.wait(POLL):
                    raise Skipped(STOPPED)
            if found is not True:
                self._replies[key] = Reply.from_json(found)
            try:
                yield
            except (Skipped, CallError, InputError, Invalid):
                self._line.ask("unclaim", key)
                raise

    def get(self, key: str) -> Reply | None:
        return self._replies.get(key)

    def is_in_a_batch(self, key: str) -> bool:
        return False  # the caller has collected those

    def put(self, key: str, reply: Reply, label: str = "", usd: float = 0.0) -> None:
        self._line.ask("put", key, reply.to_json(), usd)

    def charge(self, label: str, usd: float, cap: float | None = None) -> bool:
        return self._line.ask("charge", usd)


class RemoteBudget(Budget):
    def __init__(self, channel: str, cap: float | None) -> None:
        self._line = Line(channel)
        super().__init__(RemoteStore(self._line), "", cap)

    def try_to_hold(self, holder: str | None, usd: float) -> bool:
        return self._line.ask("hold", bool(holder), usd)

    def let_go(self, holder: str | None) -> None:
        if holder:
            self._line.ask("let_go")
