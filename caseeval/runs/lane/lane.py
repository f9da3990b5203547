"""One model's path to a reply: store, then retry around limiter, budget and adapter."""

import threading
from concurrent.futures import Future
from dataclasses import replace

import tenacity

from caseeval.models.types import CallError, Model, Reply, Request, Skipped, Usage
from caseeval.runs.lane.budget import Budget, request_bytes
from caseeval.runs.lane.limiter import Limiter
from caseeval.workspace import digest

ATTEMPTS = 8
FIRST_ATTEMPTS = 4  # when the model has not answered once, and is not asking us to wait
LONGEST_WAIT = 600.0
OUTAGE = 20  # calls in a row that use up their attempts before the model is given up
FIRST_OUTAGE = 4  # the same, when it has not answered once
BACKOFF = tenacity.wait_random_exponential(multiplier=0.25, max=30)


class Lane:
    """`mode` is live, offline (stored replies and local models), stored (nothing else), dry or timing."""

    def __init__(self, model: Model, budget: Budget, parallel: int, mode: str) -> None:
        self.model, self.budget, self.store, self.parallel, self.mode = (
            model,
            budget,
            budget.store,
            parallel,
            mode,
        )
        self.identity = digest(model.identity())
        self.limiter = Limiter(parallel)
        self.stopped: str | None = None  # why no more calls are made
        self.paid = 0.0
        self.unpriced = 0
        self.planned: dict[str, Usage] = {}  # a dry run's calls
        self._halt = threading.Event()
        self._lock = threading.Lock()
        self._in_flight: dict[str, Future[Reply]] = {}
        self._answered = False
        self._failures = 0

    def stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason
        self._halt.set()

    def call(self, key: str, request: Request) -> Reply:
        if self.mode == "timing":
            return self._send(None, replace(request, alone=True))
        with self._lock:
            shared = self._in_flight.get(key)
            if shared is None:
                own = self._in_flight[key] = Future()
        if shared is not None:
            return replace(shared.result(), stored=True)
        try:
            own.set_result(self._stored_or_sent(key, request))
        except BaseException as error:
            own.set_exception(error)
        with self._lock:
            del self._in_flight[key]
        return own.result()

    def _stored_or_sent(self, key: str, request: Request) -> Reply:
        if stored := self.store.get(key):
            return Reply.from_json({**stored, "stored": True})
        if self.mode == "dry":
            return self._pretend(key, request)
        if self.mode == "stored" or self.mode == "offline" and not self.model.works_offline:
            raise Skipped("No reply is stored for this call. Run again without --offline.")
        return self._send(key, request)

    def _pretend(self, key: str, request: Request) -> Reply:
        """A filler as long as a reply may be, so that later calls that quote it are sized too."""
        from caseeval.models.mock import Mock

        self.planned[key] = Usage(request_bytes(request) // 4, request.max_tokens or 1)
        plain = not (request.options or request.schema or request.tools)
        return Mock("and " * (request.max_tokens or 1) if plain else None).complete(request)

    def _send(self, key: str | None, request: Request) -> Reply:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_transient),
            wait=_wait,
            stop=self._give_up,
            sleep=self._sleep,
            reraise=True,
        )
        try:
            return retrying(self._attempt, key, request)
        except CallError as error:
            self._failures += _transient(error)
            if error.kind == "fatal" or self._failures >= (
                OUTAGE if self._answered else FIRST_OUTAGE
            ):
                self.stop(str(error))
            raise

    def _give_up(self, state: tenacity.RetryCallState) -> bool:
        error = _error(state)
        patient = self._answered or error.kind == "throttle"
        return (
            state.attempt_number >= (ATTEMPTS if patient else FIRST_ATTEMPTS)
            or (error.retry_after or 0) > LONGEST_WAIT
        )

    def _sleep(self, seconds: float) -> None:
        self._halt.wait(seconds)

    def _attempt(self, key: str | None, request: Request) -> Reply:
        with self.limiter.slot():
            if self.stopped:
                raise Skipped(self.stopped)
            try:
                reserved = self.budget.reserve(self.model, request)
            except Skipped as error:
                self.stop(str(error))
                raise
            try:
                return self._pay(key, request, reserved)
            except CallError as error:
                if reserved and not error.maybe_billed:
                    self.store.charge(self.budget.label, -reserved)
                raise
            finally:
                self.budget.release(reserved)

    def _pay(self, key: str | None, request: Request, reserved: float) -> Reply:
        reply = self.model.complete(request)
        extra = (
            0.0 if reply.cost is None else reply.cost - reserved
        )  # an unknown cost keeps its reservation
        if key:
            self.store.put(key, reply.to_json(), self.budget.label, extra)
        elif extra:
            self.store.charge(self.budget.label, extra)
        with self._lock:
            self._answered, self._failures = True, 0
            self.paid += reply.cost or 0.0
            self.unpriced += reply.cost is None
        return reply


def _transient(error: BaseException) -> bool:
    return isinstance(error, CallError) and error.kind in ("retry", "throttle")


def _error(state: tenacity.RetryCallState) -> CallError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, CallError)
    return error


def _wait(state: tenacity.RetryCallState) -> float:
    return (_error(state).retry_after or 0.0) + BACKOFF(state)
