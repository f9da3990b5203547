"""The spending cap, and what a dry run answers with and adds up."""

import json
import threading
from collections import Counter
from collections.abc import Collection, Container
from dataclasses import replace

from caseeval.errors import InputError
from caseeval.models.hosted.batch_api import PRICE_SHARE, can_batch
from caseeval.models.messages import ARGUMENTS, Json, Reply, Request, Skipped, Usage
from caseeval.models.mock import guess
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


def _size(model: Model, request: Request) -> tuple[int, int]:
    """The bytes that the model reads, and the most tokens that it writes.

    A server reads the context again for each continuation, and writes a token after each.
    """
    again = 0 if model.local else len(request.continuations or ())
    text = json.dumps(request.to_json(), ensure_ascii=False) + (request.text or "") * again
    return len(text.encode(errors="replace")), (request.max_tokens or 1) + again


class Budget:
    """Reserves each attempt's worst case in the store first, so a killed run has counted it."""

    def __init__(self, store: Store, label: str, cap: float | None) -> None:
        self.store = store
        self.label = label
        self.cap = cap
        self.paid = 0.0  # in this run, for the replies whose cost is known
        self.unpriced = 0
        self._holders: Counter[str | None] = Counter()  # of the reservations that are open
        self._overruns: dict[str, float] = {}  # by model: its dearest call that passed its limit
        self._changed = threading.Condition()

    @property
    def refusal(self) -> str:
        return f"The cost cap of ${self.cap:g} is reached. Raise it and run again to finish."

    def worst(self, model: Model, request: Request, price_share: float = 1.0) -> float:
        """No tokenizer makes more tokens than bytes."""
        preamble = TOOL_PREAMBLE if request.tools or request.schema else 0
        least = model.accepts.least_tokens if model.accepts else None
        size, written = _size(model, request)
        read, limit = size + FRAMING + preamble, max(written, least or 1)
        usd = model.price(Usage(read, limit, cache_write_tokens=read if request.cached else 0))
        return max((usd or 0.0) * price_share, self._overruns.get(model.name, 0.0))

    def reserve(self, model: Model, request: Request) -> float:
        worst = 0.0 if self.cap is None else self.worst(model, request)
        while worst and not self.try_to_hold(_holder(model), worst):
            with self._changed:
                self._changed.wait(POLL)
        return worst

    def release(self, model: Model, reserved: float) -> None:
        """Call once the store holds the attempt's true cost."""
        if reserved:
            self.let_go(_holder(model))

    def try_to_hold(self, holder: str | None, usd: float) -> bool:
        """False while calls are in flight, which usually cost far less than they reserved."""
        with self._changed:
            if self.store.charge(self.label, usd, self.cap):
                self._holders[holder] += 1
                return True
            if not any(+self._holders):
                raise Skipped(self.refusal)
            return False

    def let_go(self, holder: str | None) -> None:
        with self._changed:
            self._holders[holder] -= 1
            self._changed.notify_all()

    def keep_holders(self, alive: Container[str]) -> None:
        with self._changed:
            self._holders = Counter({own: n for own, n in self._holders.items() if own in alive})

    def correction(self, model: Model, reserved: float, cost: float | None) -> float:
        """What to charge on top of the reservation, which stands if the cost is unknown."""
        if cost is None:
            return 0.0
        if cost > reserved:  # some models bill reasoning beyond max_tokens
            self._overruns[model.name] = max(cost, self._overruns.get(model.name, 0.0))
        return cost - reserved

    def has_charged(self, model: Model) -> bool:
        return model.name in self._overruns

    def count(self, reply: Reply) -> None:
        with self._changed:
            self.paid += reply.cost or 0.0
            self.unpriced += reply.cost is None


def _holder(model: Model) -> str | None:
    """Nobody waits for the user's own code, which costs what it reserved, and may be the waiter."""
    return None if model.is_users else "this process"


def planned_usage(model: Model, request: Request) -> Usage:
    if request.messages[0]["role"] == ARGUMENTS:
        return Usage()
    size, written = _size(model, request)
    return Usage(size // BYTES_PER_TOKEN, written)


def filler(request: Request, key: str = "") -> Reply:
    """Text as long as a reply may be, so that later calls that quote it are sized too.

    It opens with some of the key, so that those calls differ as they will.
    Given tools it says one word and calls none, since an arm may execute the call.
    """
    if request.is_scored or request.schema:
        return guess(replace(request, tools=None), "filler")
    words = 1 if request.tools else request.max_tokens or 1
    return Reply((key[:7] or "and") + " and" * (words - 1))


def estimate(name: str, model: Model, planned: Collection[Usage]) -> Json:
    prices = [model.price(usage) for usage in planned]

    def total(share: float) -> float | str:
        return "unknown" if None in prices else round(share * sum(filter(None, prices)), 4)

    return {
        "model": name,
        "new calls": len(planned),
        "input tokens, about": sum(usage.input_tokens for usage in planned),
        "output tokens, at most": sum(usage.output_tokens for usage in planned),
        "USD, if every reply is that long": total(1),
        "USD in batches": total(PRICE_SHARE) if can_batch(model) else "no batch API",
    }
