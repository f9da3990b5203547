"""A lane is one model's path to a reply: the store, retries, the limiter and the budget."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from random import SystemRandom
from typing import Literal

from caseeval.errors import StorageError
from caseeval.models.hosted.model import Hosted
from caseeval.models.messages import CallError, Json, Reply, Request, Skipped, Usage
from caseeval.models.model import Model
from caseeval.models.replies import sound
from caseeval.runs.lane.budget import Budget, filler, planned_usage
from caseeval.workspace import digest

Answer = Callable[[Request], Reply]
Mode = Literal[
    "live",
    "batch",  # stored replies; the rest are wanted for the next batch
    "offline",  # stored replies, and models that work offline
    "stored",  # stored replies alone
    "replay",  # the known replies alone
    "recorded",  # the same, and the model says what to do about any other
    "dry",  # stored replies, and a filler for the rest
    "timing",  # no stored reply, and none is kept
]
FIRST_RETRIES = 3  # when the model has not answered once, and is not asking us to wait
LONGEST_WAIT = 600.0
OUTAGE = 20  # calls in a row that use up their attempts before the model is given up
FIRST_OUTAGE = 4  # the same, when it has not answered once
BACKOFF = (0.25, 0.5, 1, 2, 4, 8, 16)  # seconds, at most, before each further attempt
NOT_STORED = "No reply is stored for this call. Run again without --offline."
WAITING = "Its batch is not yet collected. Run the same again to collect it."
SHORTEST = 800  # characters; no provider caches under 512 tokens, and tools bring a preamble


class Pending(BaseException):
    """The reply comes with a batch. It is no `Exception`, so an arm's own retries let it by."""


@dataclass(repr=False, eq=False)
class Lane:
    model: Model
    budget: Budget
    parallel: int
    mode: Mode
    known: Mapping[str, Reply]  # from the run's own file, by key; they come before the store's

    def __post_init__(self) -> None:
        model, budget = self.model, self.budget
        self.store = budget.store
        self.name = model.name
        self.described = model.identity()
        self.identity = digest(self.described)
        # Under a cap, calls that say their cost only afterwards go one at a time.
        is_unpriced = budget.cap is not None and model.price(Usage(1, 1)) is None
        self.limiter = Limiter(1 if is_unpriced else self.parallel)
        self.stopped: str | None = None  # why no more calls are made
        self.wanted: dict[str, Request] = {}  # of the next round of batches, by key
        self.failed: dict[str, CallError] = {}  # in a batch
        self.planned: dict[str, Usage] = {}  # a dry run's calls
        self._received: set[str] = set()  # from a batch, in this run
        self._halt = threading.Event()
        self._prefixes = Prefixes() if isinstance(model, Hosted) else None
        self._has_answered = False
        self._failures_in_a_row = 0
        self._billed_failure = ""

    @property
    def threads(self) -> int:
        """The spare threads have a request ready when a slot comes free."""
        return self.parallel + self.parallel // 8

    def stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason
        self._halt.set()

    def take_wanted(self) -> dict[str, Request]:
        wanted, self.wanted = self.wanted, {}
        return wanted

    def receive(self, key: str, reply: Reply) -> None:
        """Count a reply that a batch has just put in the store."""
        self._received.add(key)
        self.budget.count(reply)

    def call(self, key: str, request: Request, item: str, answer: Answer) -> Reply:
        if self.mode == "timing":
            return self._send(None, replace(request, alone=True), answer)
        if kept := self.kept(key, request):
            return kept
        if self.mode == "recorded":
            return answer(request)
        if self.mode == "dry":
            if not self.store.is_in_a_batch(key):
                self.planned[key] = planned_usage(self.model, request)
            return filler(request, key)
        if key in self.failed:
            raise self.failed[key]
        if self.mode == "batch" or (self.mode == "stored" and self.store.is_in_a_batch(key)):
            raise self._deferral()
        if not (self.mode == "live" or (self.mode == "offline" and self.model.works_offline)):
            raise Skipped(NOT_STORED)
        return self._call_once(key, request, item, answer)

    def _call_once(self, key: str, request: Request, item: str, answer: Answer) -> Reply:
        with self.store.claims.claim(key, self._halt):
            if self.store.is_in_a_batch(key):
                raise self._deferral()
            # Whoever held the claim, or the batch, may have stored the reply since.
            if kept := self.kept(key, request):
                return kept
            prefixes = self._prefixes
            with prefixes.marked(request, item) if prefixes else nullcontext(request) as marked:
                return self._send(key, marked, answer)

    def _deferral(self) -> BaseException:
        return Skipped(self.stopped) if self.stopped else Pending()

    def kept(self, key: str, request: Request) -> Reply | None:
        reply = self.known.get(key)
        if reply is None and self.mode not in ("replay", "recorded"):
            reply = self.store.get(key)
        if reply is None:
            return None
        if self.model.is_users:
            self.budget.correction(self.model, 0.0, reply.cost)  # what its next call may cost
        provider = self.described.get("provider") if reply.raw else None  # older ones do not say
        marks: Json = {"stored": key not in self._received, "provider": reply.provider or provider}
        return sound(replace(reply, **marks), request)

    def _send(self, key: str | None, request: Request, answer: Answer) -> Reply:
        try:
            return self._retried(key, request, answer)
        except CallError as error:
            if is_transient(error):
                self._failures_in_a_row += 1
            is_down = self._failures_in_a_row >= (OUTAGE if self._has_answered else FIRST_OUTAGE)
            if error.kind == "fatal" or is_down:
                self.stop(str(error))
            raise

    def _retried(self, key: str | None, request: Request, answer: Answer) -> Reply:
        """Not by tenacity, which leaves a `threading.local` to be collected after every call.

        On Python 3.11, collecting one while Dask's profiler looks at the threads hangs the worker.
        """
        for retries, longest in enumerate(BACKOFF):
            try:
                return self._attempt(key, request, answer)
            except CallError as error:
                is_patient = self._has_answered or error.kind == "throttle"
                may_retry = is_transient(error) and (is_patient or retries < FIRST_RETRIES)
                asked = error.retry_after or 0.0
                if not may_retry or asked > LONGEST_WAIT:
                    raise
            self._halt.wait(asked + SystemRandom().uniform(0, longest))
        return self._attempt(key, request, answer)

    def _attempt(self, key: str | None, request: Request, answer: Answer) -> Reply:
        with self.limiter.slot():
            if self.stopped:
                raise Skipped(self.stopped)
            try:
                return self._within_budget(key, request, answer)
            except StorageError as error:  # no more could be kept
                self.stop(str(error))
                raise

    def _within_budget(self, key: str | None, request: Request, answer: Answer) -> Reply:
        reserved = self._reserve(request)
        try:
            return self._pay(key, sound(answer(request), request), reserved)
        except CallError as error:
            if error.maybe_billed:
                self._billed_failure = str(error)
            elif reserved:
                self.store.charge(self.budget.label, -reserved)
            raise
        finally:
            self.budget.release(self.model, reserved)

    def _reserve(self, request: Request) -> float:
        try:
            return self.budget.reserve(self.model, request)
        except Skipped as refusal:
            reason = str(refusal)
            if self._billed_failure:
                reason += f" It counts failures that may be billed, as {self._billed_failure}"
            self.stop(reason)
            raise Skipped(reason) from None

    def _pay(self, key: str | None, reply: Reply, reserved: float) -> Reply:
        correction = self.budget.correction(self.model, reserved, reply.cost)
        if key:
            self.store.put(key, reply, self.budget.label, correction)
        elif correction:
            self.store.charge(self.budget.label, correction)
        if self.model.is_users and not self.budget.has_charged(self.model):
            self.limiter.widen(self.parallel)
        self._has_answered, self._failures_in_a_row = True, 0
        self.budget.count(reply)
        return reply


def is_transient(error: BaseException) -> bool:
    return isinstance(error, CallError) and error.kind in ("retry", "throttle")


class Limiter:
    def __init__(self, most: int) -> None:
        self.most = most
        self.limit = float(most)
        self.active = 0
        self._cuts = 0
        self._changed = threading.Condition()

    def widen(self, most: int) -> None:
        if most > self.most:
            self.most = self.limit = most

    @contextmanager
    def slot(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self.active < int(self.limit))
            self.active += 1
            cuts_before = self._cuts
        throttled = False
        try:
            yield
        except CallError as error:
            throttled = error.kind == "throttle"
            raise
        finally:
            with self._changed:
                self.active -= 1
                if not throttled:
                    self.limit = min(self.most, self.limit + 1 / self.limit)
                elif self._cuts == cuts_before:  # a burst of 429s is one signal
                    self.limit = max(1.0, self.limit / 2)
                    self._cuts += 1
                self._changed.notify(2)


class Prefixes:
    """Writing to a cache costs more than not using it, so a prefix must have served two items."""

    def __init__(self) -> None:
        self._first_items: dict[int, str] = {}  # by the prefix's hash
        self._gates: dict[int, threading.Event] = {}  # of those that are shared; open once cached
        self._lock = threading.Lock()

    @contextmanager
    def marked(self, request: Request, item: str) -> Iterator[Request]:
        """The request to send. The first with a shared prefix goes alone, and fills the cache."""
        gate = own_gate = None
        with self._lock:
            for part, prefix in _prefixes(request):
                if self._first_items.setdefault(prefix, item) != item or prefix in self._gates:
                    own_gate = threading.Event()
                    gate = self._gates.setdefault(prefix, own_gate)
                    request = replace(request, cached=part)
                    break
        if gate and gate is not own_gate:
            gate.wait()
        try:
            yield request
        finally:
            if gate:
                gate.set()


def _prefixes(request: Request) -> Iterator[tuple[str, int]]:
    """The longest first. Providers read the tools, and then the system prompt."""
    tools = json.dumps(request.tools) if request.tools else ""
    for part, own in (("system", "".join(request.instructions)), ("tools", "")):
        if (own or part == "tools") and len(tools + own) >= SHORTEST:
            yield part, hash(tools + own)
