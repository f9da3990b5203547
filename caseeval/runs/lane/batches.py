"""Sending and collecting batches, with the store's record of those that are out."""

import json
import sys
import threading
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from caseeval.models.hosted.batch_api import (
    PRICE_SHARE,
    Gone,
    Outcome,
    QueueFull,
    Service,
    Undecided,
    service_of,
)
from caseeval.models.hosted.model import Post
from caseeval.models.messages import CallError, Reply, Request
from caseeval.models.replies import sound
from caseeval.runs.lane.budget import Budget
from caseeval.runs.lane.lane import BACKOFF, Lane, is_transient
from caseeval.runs.lane.store import CHARGE, STOPPED, Store, as_text
from caseeval.values import plain

ADD_ENTRY = """
INSERT OR IGNORE INTO batched SELECT :key, :batch, :request, :usd
WHERE NOT EXISTS (SELECT 1 FROM calls WHERE key = :key)
"""
ANSWERED = "batched WHERE batch = ? AND EXISTS (SELECT 1 FROM calls WHERE calls.key = batched.key)"
WHEREABOUTS = """
SELECT value, batch FROM json_each(?) LEFT JOIN batched ON batched.key = value
WHERE NOT EXISTS (SELECT 1 FROM calls WHERE calls.key = value) ORDER BY json_each.key
"""


TRIES = 3  # batches that a request may go in, if it expires or meets a passing fault
BLIND_POLLS = 20  # polls in a row that may fail before the batches are left for another run
ARRIVAL = 10.0  # seconds that a batch may take to be listed, and one more for each 1,000 requests
WRAPPING = 150  # bytes around each request's body
NEVER = threading.Event()  # a claim on a batch is waited for, whatever else has stopped


@dataclass(frozen=True)
class Entry:
    """A request in a batch."""

    key: str
    request: Request
    reserved: float  # USD


@dataclass(frozen=True)
class Batch:
    """With no `after` it was never sent. With `after` and no `id`, it may have been."""

    name: str
    label: str  # that pays for it
    size: int = 0
    after: str | None = None  # the account's newest batch, just before this one was sent
    id: str | None = None  # the provider's
    is_missed: bool = False  # a run has found that the provider does not know it


class Ledger:
    def __init__(self, store: Store) -> None:
        self.store = store

    def open(self, batch: Batch, entries: Iterable[Entry], cap: float | None) -> bool:
        """Record a batch and reserve its cost. Returns False if the cap left any entry out.

        An entry that is stored, or in another batch, is left out too.
        """
        with self.store.transaction() as database:
            database.execute("INSERT INTO batches VALUES (?, ?)", (batch.name, _text(batch)))
            for entry in entries:
                row = {"key": entry.key, "batch": batch.name, "usd": entry.reserved}
                request = json.dumps(entry.request.to_json(), default=plain)
                if not database.execute(ADD_ENTRY, row | {"request": request}).rowcount:
                    continue
                if not database.execute(CHARGE, row | {"label": batch.label, "cap": cap}).rowcount:
                    database.execute("DELETE FROM batched WHERE key = ?", (entry.key,))
                    return False
        return True

    def leave_out_answered(self, batch: Batch) -> None:
        """Take out of a batch that is not yet sent whatever was stored since it was opened."""
        with self.store.transaction() as database:
            query = f"SELECT total(usd) FROM {ANSWERED}"
            [freed] = database.execute(query, [batch.name]).fetchone()
            database.execute(CHARGE, {"label": batch.label, "usd": -freed, "cap": None})
            database.execute(f"DELETE FROM {ANSWERED}", [batch.name])

    def update(self, batch: Batch) -> None:
        with self.store.transaction() as database:
            query = "UPDATE batches SET record = ? WHERE name = ?"
            database.execute(query, (_text(batch), batch.name))

    def close(self, batch: Batch, replies: Mapping[str, Reply], cost: float) -> None:
        """At one stroke: keep its replies, charge its cost for its reservation, and forget it."""
        with self.store.transaction() as database:
            rows = ((key, as_text(reply)) for key, reply in replies.items())
            database.executemany("INSERT OR IGNORE INTO calls VALUES (?, ?)", rows)
            query = "SELECT total(usd) FROM batched WHERE batch = ?"
            [reserved] = database.execute(query, [batch.name]).fetchone()
            database.execute(CHARGE, {"label": batch.label, "usd": cost - reserved, "cap": None})
            database.execute("DELETE FROM batched WHERE batch = ?", [batch.name])
            database.execute("DELETE FROM batches WHERE name = ?", [batch.name])

    def batches(self) -> dict[str, Batch]:
        rows = self.store.rows("SELECT name, record FROM batches")
        return {name: Batch(**json.loads(record)) for name, record in rows}

    def entries(self, batch: Batch) -> list[Entry]:
        query = "SELECT key, request, usd FROM batched WHERE batch = ? ORDER BY rowid"
        rows = self.store.rows(query, batch.name)
        return [Entry(key, Request(**json.loads(request)), usd) for key, request, usd in rows]

    def whereabouts(self, keys: Collection[str]) -> dict[str, str | None]:
        """For each of these keys that has no reply, the name of its batch, or None."""
        return dict(self.store.rows(WHEREABOUTS, json.dumps(list(keys))))


def _text(batch: Batch) -> str:
    return json.dumps(asdict(batch))


class Batcher:
    """A lane that is not in batch mode only collects what an earlier run has sent."""

    def __init__(self, lane: Lane) -> None:
        self.lane = lane
        self.requests = lane.take_wanted()
        self.service = service_of(lane.model)
        self.sender = Sender(self.service, lane.budget)
        self.ledger = Ledger(lane.store)
        self.done: dict[str, int] = {}  # requests, in each batch that is still out
        self.is_capped = False
        self.retry_after = 0.0  # seconds that the provider has asked for
        self._posts: dict[str, Post] = {}
        self._tries: Counter[str] = Counter()
        self._failed_sends = 0
        self._failed_polls = 0
        self._has_given_up = False
        self._one_at_a_time = False
        self._unlisted_since: dict[str, float] = {}
        self._announced: set[str] = set()

    @property
    def unanswered(self) -> dict[str, str | None]:
        """The batch that holds each request, or None if it is in none."""
        return self.ledger.whereabouts(self.requests.keys() - self.lane.failed.keys())

    @property
    def is_busy(self) -> bool:
        """Whether a batch is out, or one is still to be sent."""
        if self._has_given_up or self.lane.stopped == STOPPED:
            return False
        places = self.unanswered.values()
        return any(places) or (bool(places) and self._may_send and not self.is_capped)

    @property
    def _may_send(self) -> bool:
        return self.lane.mode == "batch" and not self.lane.stopped

    def send(self) -> None:
        """Send the requests that are in no batch, in the order of their trials."""
        places = self.unanswered
        if not self._may_send or (self._one_at_a_time and any(places.values())):
            return
        unsent = [key for key in self.requests if key in places and not places[key]]
        self.is_capped, self.retry_after = False, 0.0
        try:
            for keys in self.sender.split(self._encoded(unsent)):
                requests = {key: self.requests[key] for key in keys}
                self.is_capped = not self.sender.send(requests, self._posts)
                self._failed_sends = 0
                if self.is_capped or self._one_at_a_time:
                    break
        except CallError as error:
            self._failed_sends += 1
            self.retry_after = error.retry_after or 0.0
            if not is_transient(error) or self._failed_sends > len(BACKOFF):
                self.lane.stop(str(error))

    def _encoded(self, keys: list[str]) -> dict[str, Post]:
        for key in keys:
            try:
                if key not in self._posts:
                    self._posts[key] = self.service.model.encode(self.requests[key])
            except CallError as error:
                self.lane.failed[key] = error
        return {key: self._posts[key] for key in keys if key in self._posts}

    def poll(self) -> None:
        """Look at each batch that holds a wanted request, and collect those that have ended."""
        if self._has_given_up:
            return
        self.done = {}
        try:
            for name in sorted({name for name in self.unanswered.values() if name}):
                with self.lane.store.claims.claim(name, NEVER):
                    if batch := self.ledger.batches().get(name):  # another run may have got it
                        self._follow(batch)
            self._failed_polls = 0
        except CallError as error:
            self._failed_polls += 1
            if not is_transient(error) or self._failed_polls >= BLIND_POLLS:
                self._give_up(f"{error} Its batches go on: run the same again to collect them.")
            elif self._failed_polls == 1:
                print(f"{error} Trying again.", file=sys.stderr)

    def _give_up(self, reason: str) -> None:
        self._has_given_up = True
        self.lane.stop(reason)

    def _follow(self, batch: Batch) -> None:
        if batch.after is None:
            self.ledger.close(batch, {}, cost=0.0)
            return
        self._announce(batch)
        id = batch.id or self._look_for(batch)
        if id is None:
            return
        try:
            state = self.service.state(id)
            if state.has_ended:
                self._collect(batch, id)
            else:
                self.done[batch.name] = state.done
        except QueueFull as error:
            self._make_smaller(batch, error)
        except Gone:
            self._miss(batch)

    def _announce(self, batch: Batch) -> None:
        if batch.name not in self.sender.sent | self._announced:
            self._announced.add(batch.name)
            print(
                f"Another run sent {described(batch)} to {self.lane.model.name}. Waiting for it, "
                "so that nothing is paid for twice.",
                file=sys.stderr,
            )

    def _look_for(self, batch: Batch) -> str | None:
        """The id of a batch whose sender never learned it. One that never arrived is forgotten."""
        others = {other.id for other in self.ledger.batches().values() if other.id}
        since = self._unlisted_since.setdefault(batch.name, time.monotonic())
        is_overdue = time.monotonic() - since >= ARRIVAL + batch.size / 1000
        try:
            id = self.service.find(batch.name, batch.size, batch.after or "", others)
        except Undecided:
            return None
        if id:
            self.ledger.update(replace(batch, id=id))
        elif is_overdue:
            self.ledger.close(batch, {}, cost=0.0)
        return id

    def _make_smaller(self, batch: Batch, error: QueueFull) -> None:
        """Send one batch at a time, and then ever smaller ones."""
        self.ledger.close(batch, {}, cost=0.0)
        if batch.name not in self.sender.sent:
            return
        if batch.size == 1 and self._one_at_a_time:
            self.lane.stop(f"{error} Run again when the account's other batches have ended.")
        self._one_at_a_time = True
        self.sender.most_requests = min(self.sender.most_requests, max(1, batch.size // 2))

    def _miss(self, batch: Batch) -> None:
        """Another account's key finds no batch either, so the user is warned once."""
        if batch.is_missed:
            self.ledger.close(batch, {}, sum(own.reserved for own in self.ledger.entries(batch)))
            return
        self.ledger.update(replace(batch, is_missed=True))
        self._give_up(
            f"{self.lane.model.name} does not have {described(batch)}. If another account's key "
            "sent it, run again with that key. If it was deleted, or is over 29 days old, run "
            "again as you are: its requests are then sent, and paid for, again."
        )

    def _collect(self, batch: Batch, id: str) -> None:
        entries = self.ledger.entries(batch)
        outcomes = self.service.outcomes(id, batch.name, [entry.key for entry in entries])
        results = {entry.key: self._result(outcomes[entry.key], entry) for entry in entries}
        replies = {key: own for key, own in results.items() if isinstance(own, Reply)}
        self.ledger.close(batch, replies, sum(self._cost(results[own.key], own) for own in entries))
        for key, result in results.items():
            if isinstance(result, Reply):
                self.lane.receive(key, result)
            elif batch.name in self.sender.sent:  # as ever, what failed in another run is retried
                self._note_failure(key, result)

    def _result(self, outcome: Outcome, entry: Entry) -> Reply | CallError:
        if isinstance(outcome, CallError):
            return outcome
        try:
            return sound(self.service.reply(outcome, entry.request), entry.request)
        except CallError as error:
            return error

    def _cost(self, result: Reply | CallError, entry: Entry) -> float:
        """The reservation stands where the cost is unknown."""
        if isinstance(result, CallError):
            return entry.reserved if result.maybe_billed else 0.0
        correction = self.lane.budget.correction(self.lane.model, entry.reserved, result.cost)
        return entry.reserved + correction

    def _note_failure(self, key: str, error: CallError) -> None:
        self._tries[key] += 1
        if not is_transient(error) or self._tries[key] >= TRIES:
            self.lane.failed[key] = error
        if error.kind == "fatal":
            self.lane.stop(str(error))


class Sender:
    """The order is: record and reserve, upload, record the attempt, start, record the id."""

    def __init__(self, service: Service, budget: Budget) -> None:
        self.service = service
        self.budget = budget
        self.ledger = Ledger(budget.store)
        self.most_requests = service.most_requests
        self.sent: set[str] = set()  # the names of the batches that were made here
        self.started = 0  # how many of them the provider has taken

    def split(self, posts: Mapping[str, Post]) -> Iterator[list[str]]:
        """Their keys, in groups that have one path and are within the provider's limits."""
        by_path = defaultdict(list)
        for key, post in posts.items():
            by_path[post.path].append(key)
        for keys in by_path.values():
            group: list[str] = []
            filled = 0
            for key in keys:
                size = len(json.dumps(posts[key].body, default=str)) + WRAPPING
                fits = len(group) < self.most_requests and filled + size <= self.service.most_bytes
                if group and not fits:
                    yield group
                    group, filled = [], 0
                group.append(key)
                filled += size
            yield group

    def send(self, requests: Mapping[str, Request], posts: Mapping[str, Post]) -> bool:
        """Send as many as the cap allows, as one batch. Returns whether it allowed them all."""
        budget, claims = self.budget, self.budget.store.claims
        batch = Batch(uuid.uuid4().hex[:16], budget.label)
        entries = (
            Entry(key, request, budget.worst(self.service.model, request, PRICE_SHARE))
            for key, request in requests.items()
        )
        self.sent.add(batch.name)
        # Whoever finds this record unfinished and unclaimed knows that its sender has given up.
        with claims.claim(batch.name, NEVER):
            all_fit = self.ledger.open(batch, entries, budget.cap)
            for key in requests:
                with claims.claim(key, NEVER):
                    pass  # a direct call that began before the record has now ended
            self.ledger.leave_out_answered(batch)
            self._start(batch, self.ledger.entries(batch), posts)
        return all_fit

    def _start(self, batch: Batch, entries: Sequence[Entry], posts: Mapping[str, Post]) -> None:
        if not entries:
            self.ledger.close(batch, {}, cost=0.0)
            return
        try:
            create = self.service.stage(batch.name, {own.key: posts[own.key] for own in entries})
            batch = replace(batch, size=len(entries), after=self.service.newest())
            self.ledger.update(batch)
            batch = replace(batch, id=create())
        except CallError as error:
            is_in_doubt = error.maybe_billed and batch.after is not None
            if not is_in_doubt:
                self.ledger.close(batch, {}, cost=0.0)
            raise
        self.ledger.update(batch)
        self.started += 1
        print(f"Sent {described(batch)} to {self.service.model.name}.", file=sys.stderr)


def described(batch: Batch) -> str:
    requests = "1 request" if batch.size == 1 else f"{batch.size:,} requests"
    return f"batch {batch.id} ({requests})" if batch.id else f"a batch of {requests}"
