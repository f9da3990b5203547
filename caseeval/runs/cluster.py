"""The same trials on Dask. Workers use their own keys and their own call stores."""

import uuid
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from caseeval.errors import InputError, require
from caseeval.models.types import Json, Model
from caseeval.readers.rows import Row
from caseeval.runs.budget import Budget
from caseeval.runs.execution import Execution
from caseeval.runs.lane import Lane
from caseeval.runs.store import Store
from caseeval.runs.trial import UNFINISHED, Arm, Grader, Settings, Trial

SHARD = 64  # items; a killed worker's shard runs again elsewhere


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
    ledger: str


def run_on_cluster(address: str, execution: Execution, trials: list[Trial]) -> None:
    require("distributed", "dask")
    from distributed import Client

    lanes = [*execution.lanes, *filter(None, [execution.judge])]
    for lane in lanes:  # what the local store can finish never leaves this machine
        lane.mode = "stored"
    replace(execution, on_trial=lambda t: None if t.status in UNFINISHED else execution.on_trial(t)).run(trials)
    if not any(trial.status in UNFINISHED for trial in trials):
        return
    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError:
            raise InputError(f"The scheduler has no workers. Start one with `dask worker {address}`.") from None
        for lane in execution.lanes:
            waiting = [t for t in trials if t.model == lane.model.name and t.status in UNFINISHED]
            try:
                _run_model(client, execution, lane, waiting)
            except BaseException as error:
                execution.crash = error
                raise


def _run_model(client: Any, execution: Execution, lane: Lane, trials: list[Trial]) -> None:
    from distributed import as_completed

    store, label, cap = lane.store, lane.budget.label, lane.budget.cap
    slots = sum(client.nthreads().values())
    slots = slots if lane.model.local else min(slots, lane.parallel)
    by_item = [list(group) for _, group in groupby(trials, lambda trial: trial.item)]
    size = max(1, min(SHARD, len(by_item) // (2 * slots)))
    queue = [sum(by_item[at : at + size], []) for at in range(0, len(by_item), size)][::-1]
    running = as_completed(loop=client.loop)
    sent: dict[Any, tuple[list[Trial], float]] = {}
    while queue or sent:
        while queue and len(sent) < slots and not lane.stopped:
            own = queue.pop()
            # The shard's share of what is left is reserved here first, like any single call's.
            share = None if cap is None else max(0.0, cap - store.spent(label)) / min(slots - len(sent), len(queue) + 1)
            store.charge(label, share or 0.0)
            shard = Shard(
                {trial.item: execution.items[trial.item] for trial in own}, dict(execution.arms), execution.grade,
                execution.settings, [lane.model, *([execution.judge.model] if execution.judge else [])],
                [Trial(t.item, t.arm, t.model, t.repeat) for t in own],
                {call["key"]: call["reply"] for trial in own for call in trial.calls},
                lane.parallel if lane.model.local else lane.parallel // slots, share, f"shard-{uuid.uuid4().hex}",
            )  # fmt: skip
            running.add(future := client.submit(_run_shard, shard, pure=False))
            sent[future] = own, share or 0.0
        if not sent:
            break
        own, reserved = sent.pop(future := next(running))
        done, spent, stopped = future.result()
        store.charge(label, spent - reserved)
        lane.paid += spent
        if stopped:
            lane.stop(stopped)
        for trial, result in zip(own, done, strict=True):
            vars(trial).update(vars(result))
            for call in trial.calls:
                store.put(call["key"], call["reply"])
                lane.unpriced += call["reply"]["cost"] is None
            execution.on_trial(trial)
    for trial in (trial for own in queue for trial in own):
        trial.error = lane.stopped


def _run_shard(shard: Shard) -> tuple[list[Trial], float, str | None]:
    from distributed import get_worker

    # A worker keeps its last local model loaded between shards.
    resident, models = vars(get_worker()).setdefault("caseeval_models", {}), []
    for model in shard.models:
        model.prepare(offline=False)
        models.append(resident.setdefault(repr(model.identity()), model) if model.local else model)
    for key in [key for key, model in resident.items() if model not in models]:
        del resident[key]
    with closing(Store()) as store:
        for key, reply in shard.known.items():
            store.put(key, reply)
        budget = Budget(store, shard.ledger, shard.cap)
        lanes = [Lane(model, budget, shard.parallel, "live") for model in models]
        Execution(shard.items, shard.arms, shard.grade, shard.settings, lanes[:1], *lanes[1:2]).run(shard.trials)  # type: ignore[arg-type]
        return shard.trials, store.spent(shard.ledger), lanes[0].stopped
