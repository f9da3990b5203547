"""The caller's store and budget, as a Dask worker reaches them through the scheduler.

There is one of each, so the cap holds over all the workers, and a killed one loses only its calls
in flight.
"""

import json
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from distributed import Event, Queue, get_client, get_worker

from caseeval.errors import InputError, Invalid, StorageError
from caseeval.models.messages import CallError, Json, Reply, Skipped
from caseeval.runs.lane.budget import Budget
from caseeval.runs.lane.store import POLL, STOPPED, Claims, Store
from caseeval.values import plain

PATIENCE = 60  # seconds that a worker waits for the caller's answer
END = ""
FAILURES: dict[str, type[Exception]] = {"Skipped": Skipped, "StorageError": StorageError}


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
