"""The spending cap, and what a dry run answers with and adds up."""

import json
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from caseeval.errors import InputError
from caseeval.models.hosted.batch_api import PRICE_SHARE, can_batch
from caseeval.models.messages import ARGUMENTS, Json, Reply, Request, Skipped, Usage
from caseeval.models.mock import Mock
from caseeval.models.model import Model
from caseeval.runs.lane.store import POLL, Store

FRAMING = 64  # tokens that a chat template adds
TOOL_PREAMBLE = 700  # tokens of instructions that providers add when there are tools or a schema


BYTES_PER_TOKEN = 4


def check_enforceable(model: Model) -> None:
    if not model.caps_tokens:
        raise InputError(
            f"{model.name} has no token limit, so a cost cap cannot be enforced. "
            "Run it without one."
        )
    if model.price(Usage(1, 1)) is None and not model.is_users:  # That one says what it cost.
        raise InputError(
            f"The price of {model.name} is unknown, so a cost cap cannot be enforced. Run it "
            "without one, or use load_model(spec, price=(input, output)) in USD per million tokens."
        )


def request_bytes(request: Request) -> int:
    return len(json.dumps(request.to_json(), ensure_ascii=False).encode(errors="replace"))


def worst_cost(model: Model, request: Request) -> float:
    """No tokenizer makes more tokens than bytes."""
    preamble = TOOL_PREAMBLE if request.tools or request.schema else 0
    least = model.accepts.least_tokens if model.accepts else None
    limit = max(request.max_tokens or 1, least or 1)
    read = request_bytes(request) + FRAMING + preamble
    return model.price(Usage(read, limit, cache_write_tokens=read if request.cached else 0)) or 0.0


class Budget:
    """Reserves each attempt's worst case in the store first, so a killed run has counted it."""

    def __init__(self, store: Store, label: str, cap: float | None) -> None:
        self.store = store
        self.label = label
        self.cap = cap
        self.paid = 0.0  # in this run, for the replies whose cost is known
        self.unpriced = 0
        self._holders: Counter[object] = Counter()  # of the reservations that are open
        self._waiting: set[object] = set()
        self._overruns: dict[str, float] = {}  # by model: its dearest call that passed its limit
        self._first_calls: dict[str, threading.RLock] = defaultdict(threading.RLock)
        self._answered: set[str] = set()
        self._changed = threading.Condition()

    @property
    def refusal(self) -> str:
        return f"The cost cap of ${self.cap:g} is reached. Raise it and run again to finish."

    def worst(self, model: Model, request: Request, price_share: float = 1.0) -> float:
        return max(worst_cost(model, request) * price_share, self._overruns.get(model.name, 0.0))

    @contextmanager
    def turn(self, model: Model) -> Iterator[None]:
        """Under a cap, the user's own code goes one call at a time until it has shown its cost."""
        if self.cap is not None and model.is_users:
            with self._first_calls[model.name]:
                if model.name not in self._answered:
                    yield
                    return
        yield

    def reserve(self, model: Model, request: Request) -> float:
        worst = 0.0 if self.cap is None else self.worst(model, request)
        while worst and not self.try_to_hold(threading.get_ident(), worst):
            with self._changed:
                self._changed.wait(POLL)
        return worst

    def try_to_hold(self, holder: object, usd: float) -> bool:
        """False while calls are in flight, which usually cost far less than they reserved."""
        with self._changed:
            self._waiting.discard(holder)
            if self.store.charge(self.label, usd, self.cap):
                self._holders[holder] += 1
                return True
            if not (+self._holders).keys() - self._waiting - {holder}:
                raise Skipped(self.refusal)
            self._waiting.add(holder)
            return False

    def release(self, reserved: float, holder: object = None) -> None:
        """Call once the store holds the attempt's true cost."""
        if reserved:
            with self._changed:
                self._holders[holder or threading.get_ident()] -= 1
                self._changed.notify_all()

    def forget_holders(self, is_gone: Callable[[Any], bool]) -> None:
        with self._changed:
            for holder in list(filter(is_gone, self._holders)):
                del self._holders[holder]

    def correction(self, model: Model, reserved: float, cost: float | None) -> float:
        """What to charge on top of the reservation, which stands if the cost is unknown."""
        self._answered.add(model.name)
        if cost is None:
            return 0.0
        if cost > reserved:  # some models bill reasoning beyond max_tokens
            self._overruns[model.name] = max(cost, self._overruns.get(model.name, 0.0))
        return cost - reserved

    def count(self, reply: Reply) -> None:
        with self._changed:
            self.paid += reply.cost or 0.0
            self.unpriced += reply.cost is None


def planned_usage(request: Request) -> Usage:
    if request.messages[0]["role"] == ARGUMENTS:
        return Usage()
    return Usage(request_bytes(request) // BYTES_PER_TOKEN, request.max_tokens or 1)


def filler(request: Request) -> Reply:
    """Text as long as a reply may be, so that later calls that quote it are sized too.

    Given tools it says one word and calls none, since an arm may execute the call.
    """
    if request.options or request.schema:
        return Mock().complete(replace(request, tools=None))
    words = 1 if request.tools else request.max_tokens or 1
    return Mock("and " * words).complete(request)


def estimate(model: Model, planned: list[Usage]) -> Json:
    prices = [model.price(usage) for usage in planned]

    def total(share: float) -> float | str:
        return "unknown" if None in prices else round(share * sum(filter(None, prices)), 4)

    return {
        "model": model.name,
        "new calls": len(planned),
        "input tokens, about": sum(usage.input_tokens for usage in planned),
        "output tokens, at most": sum(usage.output_tokens for usage in planned),
        "USD, if every reply is that long": total(1),
        "USD in batches": total(PRICE_SHARE) if can_batch(model) else "no batch API",
    }
