"""A run's lanes: those of its models and its judge, and one for each helper that a trial asks."""

import atexit
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, Self

from caseeval.errors import InputError
from caseeval.models import tie
from caseeval.models.hosted.batch_api import can_batch, service_of
from caseeval.models.messages import Json, Reply, Request
from caseeval.models.model import Model, NoModel
from caseeval.redaction import Secrets
from caseeval.runs.lane.budget import Budget, check_enforceable, estimate
from caseeval.runs.lane.lane import Lane, Mode
from caseeval.runs.lane.store import STOPPED, Store
from caseeval.runs.settings import Spending
from caseeval.trial import Place, Trial
from caseeval.workspace import digest

LAST_WAIT = 20.0  # seconds that a process about to exit gives to replies that are paid for
LOST_A_SECRET = (
    "The run file has this trial's replies without a secret, and they now score otherwise. Run it "
    "where its call store is, or under a new label."
)


class Redacted:
    """A run file's trials that lost a secret. Without it, a request has another key."""

    def __init__(self, trials: Iterable[Trial] = (), record: Mapping[str, Any] = {}) -> None:
        self._trials = {
            own.place: own for own in trials if any(call.is_redacted for call in own.calls)
        }
        self._keys: dict[str, list[str]] = defaultdict(list)
        for place, trial in self._trials.items():
            judge = next(iter(record["design"]["judge"].values()), None)
            for call in trial.calls:
                own = judge if call.is_judge else record["design"]["models"][trial.model]
                identity = record["helpers"][call.helper] if call.helper else own
                self._keys[digest([place, identity, call.request.to_json()])].append(call.key)

    def check(self, trials: Iterable[Trial], store: Store) -> None:
        """A trial that was replayed without its secret stands only if it scores as it did."""
        for trial in (own for own in trials if self._trials and own.place in self._trials):
            before = self._trials[trial.place]
            lost = {own.key for own in before.calls if own.is_redacted and not store.get(own.key)}
            if lost.isdisjoint(call.key for call in trial.calls):
                continue
            trial.calls = [replace(own, is_redacted=own.key in lost) for own in trial.calls]
            trial.exact = before.exact if trial.output == before.output else trial.exact
            if trial.is_finished and trial.scores != before.scores:
                trial.end("error", LOST_A_SECRET)

    def key(self, place: Place, lane: Lane, request: Request, turn: int) -> str | None:
        if not self._keys:
            return None
        asked = digest(Secrets().throughout([place, lane.described, request.to_json()]))
        keys = self._keys.get(asked, [])
        return keys[turn] if turn < len(keys) else None


class Lanes:
    """They share a budget, and close its store. `known` has replies that are paid for, by key."""

    def __init__(
        self,
        budget: Budget,
        models: Sequence[Model],
        judge: Model | None,
        spending: Spending,
        parallel: int | None = None,
        timing: bool = False,
        known: Mapping[str, Reply] | None = None,
        redacted: Redacted | None = None,
    ) -> None:
        self.budget = budget
        self.spending = spending
        self.redacted = redacted or Redacted()
        self.helpers: Json = {}  # each one's identity and caveat, by name
        self.fields_read: set[str] = set()  # by the grader
        self.is_for_a_cluster = False  # so only stored replies are served here
        self._parallel = parallel
        self._known = known or {}
        self._lock = threading.RLock()
        self._is_stopped = False
        self._exits = ExitStack()
        self._identities: dict[int, tuple[str, Model]] = {}  # by id, which the model keeps taken
        self._joined: dict[tuple[str, Mode, int], Lane] = {}
        self.all: list[Lane] = []
        self.by_model = {
            model.name: self._new(model, self._mode(model, timing)) for model in models
        }
        self.judge = self._new(judge, self._mode(judge)) if judge else None

    def of(self, model: Model, is_timed: bool, depth: int) -> Lane:
        """The lane of a model that a trial asks unannounced, from within `depth` other calls."""
        if is_timed and self.spending.offline and not model.works_offline:
            raise InputError(
                f"A timed run uses no stored replies, so {model.name} cannot be timed offline."
            )
        with self._lock:
            if id(model) not in self._identities:
                make_ready([model], replace(self.spending, batch=False), self.is_for_a_cluster)
                self._identities[id(model)] = digest(model.identity()), model
            mode = self._mode(model, is_timed, may_wait=not depth)
            depth *= model.is_users  # such a call must not wait for a slot that its caller holds
            place = self._identities[id(model)][0], mode, depth
            lane = self._joined.get(place) or self._new(model, mode, depth)
            lane.model.check_same(model)
            self.helpers[lane.name] = {"identity": lane.described, "caveat": model.caveat}
            return lane

    def estimate(self) -> list[Json]:
        """Of a dry run. The stand-in for no model has a row only if nothing else has."""
        asked = [lane for lane in self.all if not isinstance(lane.model, NoModel)]
        return [estimate(own.name, own.model, own.planned.values()) for own in asked or self.all]

    def serve_only_stored(self) -> None:
        self.is_for_a_cluster = True
        for lane in self.all:
            lane.mode = "stored"
        self._joined = {(lane.identity, lane.mode, 0): lane for lane in self.all}

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            for lane in self.all:
                lane.stop(STOPPED)
                lane.model.cancel()

    def _new(self, model: Model, mode: Mode, depth: int = 0) -> Lane:
        lane = Lane(model, self.budget, self._parallel or model.parallel, mode, self._known)
        if any(own.name == lane.name and own.identity != lane.identity for own in self.all):
            lane.name += f" ({lane.identity[:4]})"
        if self._is_stopped:
            lane.stop(STOPPED)
        self._joined.setdefault((lane.identity, mode, depth), lane)
        self.all.append(lane)
        return lane

    def _mode(self, model: Model, is_timed: bool = False, may_wait: bool = True) -> Mode:
        if self.is_for_a_cluster:
            return "stored"
        if self.spending.dry_run:
            return "dry"
        if self.spending.offline and not (is_timed and model.works_offline):
            return "offline"
        if is_timed:
            return "timing"
        return "batch" if self.spending.batch and may_wait and can_batch(model) else "live"

    def __enter__(self) -> Self:
        self.refusals = self._exits.enter_context(tie.watching())
        return self

    def __exit__(self, *_: object) -> None:
        """After an interrupt, the store stays open until the calls in flight have landed in it."""
        self._exits.close()
        if not self._in_flight():
            self.budget.store.close()
            return
        closing = threading.Thread(target=self._close_when_landed, daemon=True)
        closing.start()
        atexit.register(self._wait_at_exit, closing)

    def _in_flight(self) -> int:
        return sum(lane.limiter.active for lane in self.all)

    def _close_when_landed(self) -> None:
        while self._in_flight():
            time.sleep(0.05)
        self.budget.store.close()

    def _wait_at_exit(self, closing: threading.Thread) -> None:
        if count := self._in_flight():
            print(
                f"Waiting to keep {count} replies on their way. Ctrl-C gives them up.",
                file=sys.stderr,
            )
            with suppress(KeyboardInterrupt):
                closing.join(LAST_WAIT)


def make_ready(models: Sequence[Model], spending: Spending, on_a_cluster: bool = False) -> None:
    """Report whatever would keep these models from being called in this way."""
    for model in models:
        if spending.batch and not model.is_function:
            service_of(model)
    for model in models:
        # A local model must be downloaded even then, since its files are part of its identity.
        is_not_called_here = (spending.dry_run or on_a_cluster) and not model.local
        model.prepare(offline=spending.offline or is_not_called_here)
        if spending.max_cost is not None:
            check_enforceable(model)
