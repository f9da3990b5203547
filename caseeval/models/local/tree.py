"""Many token sequences in one row of one cache.

Every token sits in a slot, and sees only its ancestors. So a shared prompt prefix, the items behind
it, their options and their generated tokens are all one tree, with no padding and no copy of the
cache. A set of slots is an integer, with a bit for each.
"""

import heapq
from collections import OrderedDict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from caseeval.models.local.cores import Cores

Logits = NDArray[np.float32]
Tokens = tuple[int, ...]
ROOT = -1
CHUNK = 512  # tokens in a pass: enough to fill the matrix units, few enough to stay interruptible
TRIMMED = 0.9  # a trim goes down to this share of the room, so that it is seldom needed


@dataclass(frozen=True)
class Layout:
    """Where the tokens of one pass stand. A row is a token's place in the pass."""

    positions: list[int]
    slots: list[int]  # where each row's keys and values go
    sees: list[int]  # each row's set of slots: itself and its ancestors
    read: list[int]  # the rows whose logits are wanted


class Engine(Protocol):
    """Turns tokens and a cache into float32 logits, for the wanted rows only."""

    tokenizer: Any
    stop_tokens: set[int]
    repetition_penalty: float  # the model's own, which lm-eval applies
    context: int
    reach: int  # the longest sequence that `packed` gets right; 0 if the model cannot be packed
    capacity: int  # the slots that there is memory for
    cheap_rows: int  # a pass with fewer spends its time on fetching the weights, not on the rows
    cores: Cores

    def log_total(self, logits: Logits) -> float:
        """For a raw likelihood."""

    def packed(self, tokens: list[int], layout: Layout) -> Logits:
        """Run tokens of many sequences at once, and keep their keys and values in their slots."""

    def plain(self, tokens: list[int], cache: Any, read: int) -> tuple[Logits, Any]:
        """Continue one sequence on the model's own cache. The last `read` rows are wanted."""

    @staticmethod
    def return_memory() -> None:
        """Give the system what the library keeps of an engine that is gone."""


class _Node(NamedTuple):
    parent: int
    token: int
    position: int
    sees: int


class Tree:
    """A slot stays after its sequence has ended, for later ones to share, until room is needed."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.clear()

    def clear(self) -> None:
        self._nodes: OrderedDict[int, _Node] = OrderedDict()  # by slot, the stalest first
        self._children: dict[tuple[int, int], int] = {}  # slots, by parent and token
        self._free: list[int] = []  # a heap, so that a prompt's slots tend to be adjacent
        self._queued: dict[int, None] = {}  # the slots to be run, each after its parent

    def __len__(self) -> int:
        return len(self._nodes)

    @property
    def queued(self) -> int:
        return len(self._queued)

    def insert(self, path: Sequence[int], parent: int = ROOT) -> int:
        """Add tokens under a slot, sharing those already there. Returns the last one's slot."""
        for token in path:
            if (parent, token) not in self._children:
                self._add(token, parent)
            parent = self._children[parent, token]
        return parent

    def along(self, path: Sequence[int], parent: int) -> list[int]:
        """The same, and returns the slot after each number of its tokens, from none."""
        return list(
            accumulate(path, lambda slot, token: self.insert((token,), slot), initial=parent)
        )

    def want(self, slot: int) -> None:
        """Logits are not kept, so a slot that has been run is run again."""
        self._queued.setdefault(slot)

    def run(self, wanted: Collection[int]) -> dict[int, Logits]:
        """One pass over queued slots. Gives the next token's logits at the wanted ones in it."""
        # A sequence that is being written goes first, and rides along with the prompts.
        ready = [slot for slot in wanted if self._is_ready(slot)]
        slots = list(islice(dict.fromkeys([*ready, *self._queued]), CHUNK))
        nodes = [self._nodes[slot] for slot in slots]
        read = [row for row, slot in enumerate(slots) if slot in wanted]
        layout = Layout(
            [node.position for node in nodes], slots, [node.sees for node in nodes], read
        )
        logits = self.engine.packed([node.token for node in nodes], layout)
        for slot in slots:
            del self._queued[slot]
        return dict(zip((slots[row] for row in read), logits, strict=True))

    def needs(self, tips: Iterable[int], path: Sequence[int] = ()) -> int:
        """How many slots it takes to hold the sequences that end at `tips`, and a new one."""
        shared, slot = 0, ROOT
        while shared < len(path) and (slot, path[shared]) in self._children:
            slot = self._children[slot, path[shared]]
            shared += 1
        return self._seen_from([*tips, slot]).bit_count() + len(path) - shared

    def release(self, tip: int) -> None:
        """Mark a sequence as just used. Its end will be dropped before its start."""
        while tip != ROOT:
            self._nodes.move_to_end(tip)
            tip = self._nodes[tip].parent

    def trim(self, size: int, tips: Iterable[int]) -> None:
        """Free the stalest slots if there are over `size`, but keep the sequences at `tips`."""
        if len(self) <= size:
            return
        held = self._seen_from(tips)
        spare = (slot for slot in self._nodes if not held >> slot & 1)
        excess = len(self) - int(size * TRIMMED)
        dropped = sum(1 << slot for slot in islice(spare, excess))
        # What follows a dropped slot goes with it.
        for slot in [slot for slot, node in self._nodes.items() if node.sees & dropped]:
            node = self._nodes.pop(slot)
            del self._children[node.parent, node.token]
            self._queued.pop(slot, None)
            heapq.heappush(self._free, slot)

    def _add(self, token: int, parent: int) -> None:
        slot = heapq.heappop(self._free) if self._free else len(self)
        position = 0 if parent == ROOT else self._nodes[parent].position + 1
        self._nodes[slot] = _Node(parent, token, position, self._seen_from([parent]) | 1 << slot)
        self._children[parent, token] = slot
        self._queued[slot] = None

    def _is_ready(self, slot: int) -> bool:
        return slot in self._queued and self._nodes[slot].parent not in self._queued

    def _seen_from(self, tips: Iterable[int]) -> int:
        seen = 0
        for tip in tips:
            if tip != ROOT:
                seen |= self._nodes[tip].sees
        return seen
