"""What a Dask worker runs. It uses its own keys and its own call store."""

import threading
import traceback
import uuid
from contextlib import closing
from dataclasses import dataclass

from caseeval.models.types import Json, Model
from caseeval.readers.rows import Row
from caseeval.runs.execution import Execution
from caseeval.runs.lane.budget import Budget
from caseeval.runs.lane.lane import Lane
from caseeval.runs.lane.store import Store
from caseeval.runs.trial import Arm, Grader, Settings, Trial


@dataclass
class Shard:
    items: dict[str, Row]
    arms: dict[str, Arm]
    grade: Grader
    settings: Settings
    models: list[Model]  # the model, then the judge if there is one
    trials: list[Trial]
    known: dict[str, Json]  # replies that the caller already has for these trials
    parallel: int
    cap: float | None
    halt: str  # the name of the Dask event that stops it


@dataclass
class Outcome:
    trials: list[Trial]
    spent: float = 0.0
    capped: bool = False
    stopped: str | None = None
    error: Exception | None = (
        None  # returned, not raised, so that the replies and the spend come back with it
    )


def run_shard(shard: Shard) -> Outcome:
    outcome, ledger = Outcome(shard.trials), f"shard-{uuid.uuid4().hex}"
    with closing(Store()) as store:
        for key, reply in shard.known.items():
            store.put(key, reply)
        budget = Budget(store, ledger, shard.cap)
        try:
            outcome.stopped = _execute(
                shard, [Lane(m, budget, shard.parallel, "live") for m in _loaded(shard.models)]
            )
        except Exception as error:
            error.add_note(
                "On a Dask worker:\n" + "".join(traceback.format_tb(error.__traceback__))
            )
            outcome.error = error
        outcome.spent, outcome.capped = store.spent(ledger), budget.reached
    return outcome


def _loaded(models: list[Model]) -> list[Model]:
    """A worker keeps its last local models loaded between shards."""
    from distributed import get_worker

    resident, loaded = vars(get_worker()).setdefault("caseeval_models", {}), []
    for model in models:
        model.prepare(offline=False)
        loaded.append(resident.setdefault(repr(model.identity()), model) if model.local else model)
    for key in [key for key, model in resident.items() if model not in loaded]:
        resident.pop(key, None)
    return loaded


def _execute(shard: Shard, lanes: list[Lane]) -> str | None:
    from distributed import Event, get_client

    halt, done = Event(shard.halt, get_client()), threading.Event()

    def watch() -> None:
        while not done.wait(0.25):
            for lane in lanes if halt.is_set() else ():
                lane.stop("The run was stopped. Run it again to finish.")

    threading.Thread(target=watch, daemon=True).start()
    try:
        judge = lanes[1] if lanes[1:] else None
        Execution(shard.items, shard.arms, shard.grade, shard.settings, lanes[:1], judge).run(
            shard.trials
        )
    finally:
        done.set()
    return lanes[0].stopped
