"""A worker hands each reply to the caller, and makes its next call only once that is stored.

So a caller that is killed loses only the calls in flight, and its workers stop by themselves.
"""

import json
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from distributed import Event, Queue

from caseeval.errors import StorageError
from caseeval.models.types import Reply
from caseeval.runs.lane.store import Store
from caseeval.values import plain

PATIENCE = 60  # seconds that a worker waits for the caller's receipt
END = ""


class RelayingStore(Store):
    """A worker's own store, which also delivers to the caller's."""

    def __init__(self, channel: str, client: Any) -> None:
        super().__init__()
        self._client = client
        self._queue = Queue(channel, client)

    def put(self, key: str, reply: Reply, label: str = "", usd: float = 0.0) -> None:
        super().put(key, reply, label, usd)
        receipt = Event(f"receipt-{uuid.uuid4().hex}", self._client)
        self._queue.put(json.dumps([receipt.name, key, reply.to_json()], default=plain))
        if not receipt.wait(PATIENCE):
            raise StorageError(
                f"A worker got no answer from this process for {PATIENCE} s, and stopped. Run it "
                "again: finished calls are kept."
            )
        receipt.clear()


@contextmanager
def receiving(store: Store, client: Any) -> Iterator[str]:
    """Store what the workers deliver. Gives the channel's name, and raises if the store failed."""
    channel = f"replies-{uuid.uuid4().hex}"
    queue = Queue(channel, client)
    failures: list[StorageError] = []

    def receive() -> None:
        while (parcel := queue.get()) != END:
            receipt, key, reply = json.loads(parcel)
            try:
                store.put(key, Reply.from_json(reply))
            except StorageError as error:
                failures.append(error)
                Event(halt_name(channel), client).set()
            Event(receipt, client).set()

    receiver = threading.Thread(target=receive, daemon=True)
    receiver.start()
    try:
        yield channel
    finally:
        queue.put(END)
        receiver.join(PATIENCE)
        queue.close()
    if failures:
        raise failures[0]


def halt_name(channel: str) -> str:
    """The Dask event that stops every shard on this channel."""
    return f"halt-{channel}"
