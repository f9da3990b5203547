"""What a Dask worker runs. It uses its own keys and its own call store."""

import threading
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from distributed import Event, get_client, get_worker

from caseeval.models.types import Model, Reply
from caseeval.runs.cluster.relay import RelayingStore, halt_name
from caseeval.runs.lane.claims import STOPPED
from caseeval.runs.lane.lanes import Lanes
from caseeval.runs.plan import Experiment
from caseeval.runs.schedule import Schedule
from caseeval.runs.settings import Spending
from caseeval.runs.trial import Trial


@dataclass(frozen=True)
class Shard:
    experiment: Experiment  # cut to one model and these trials' items
    trials: list[Trial]
    known: dict[str, Reply]  # replies that the caller already has for these trials
    parallel: int
    cap: float | None  # its share of what may still be spent
    channel: str


@dataclass
class Outcome:
    trials: list[Trial]
    spent: float = 0.0
    capped: bool = False
    stopped: str | None = None
    error: Exception | None = None  # not raised, so that the spend comes back with it


def run_shard(shard: Shard) -> Outcome:
    outcome = Outcome(shard.trials)
    try:
        _run(shard, outcome)
    except Exception as error:
        error.add_note("On a Dask worker:\n" + "".join(traceback.format_tb(error.__traceback__)))
        outcome.error = error
    return outcome


def _run(shard: Shard, outcome: Outcome) -> None:
    model, *judges = _resident(shard.experiment.models_and_judge)
    store, ledger = RelayingStore(shard.channel, get_client()), f"shard-{uuid.uuid4().hex}"
    lanes = Lanes.open(
        store,
        [model],
        judges[0] if judges else None,
        label=ledger,
        spending=Spending(max_cost=shard.cap),
        parallel=shard.parallel,
        known=shard.known,
    )
    with lanes, _stopped_on_halt(lanes, shard.channel):
        try:
            Schedule(shard.experiment, lanes).run(shard.trials)
            outcome.stopped = lanes.by_model[model.name].stopped
        finally:
            outcome.spent, outcome.capped = store.spent(ledger), lanes.budget.reached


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
    halt, done = Event(halt_name(channel), get_client()), threading.Event()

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
