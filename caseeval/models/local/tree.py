"""Many token sequences in one row of one cache.

Every token sits in a slot, and sees only its ancestors. So a shared prompt prefix, the items behind
it, their options and their generated tokens are all one tree, with no padding and no copy of the
cache.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Logprobs = NDArray[np.float32]
Mask = NDArray[np.bool_]
ROOT = -1
CHUNK = 768  # tokens in a pass: enough to fill the matrix units, few enough to stay interruptible
PLAIN_ATTENTION = ("llama", "mistral", "qwen2", "qwen3")  # the architectures known to pack
UNLIMITED = 1 << 20  # the context of a model that states none


class Engine(Protocol):
    """Turns tokens and a cache into float32 log-probabilities, for the wanted rows only."""

    tokenizer: Any
    stop_tokens: set[int]
    context: int
    packs: bool  # False for sliding windows, recurrent state and unknown architectures

    def packed(
        self, tokens: list[int], positions: list[int], mask: Mask, rows: list[int]
    ) -> Logprobs:
        """`mask` is (new, kept + new). The engine overwrites the slots after those it keeps."""

    def plain(self, tokens: list[int], cache: Any, rows: list[int]) -> tuple[Logprobs, Any]:
        """Continue one sequence on the model's own cache. The wanted rows are the last ones."""


class Tree:
    """`check` is called before each pass, and raises if the work has been cancelled."""

    def __init__(self, engine: Engine, check: Callable[[], None]) -> None:
        self.engine = engine
        self.check = check
        self.tokens: list[int] = []
        self.parents: list[int] = []
        self.positions: list[int] = []
        self.sees: list[int] = []  # per slot, a bit set of itself and its ancestors
        self.slots: dict[tuple[int, int], int] = {}  # by parent and token, of those to be shared
        self.computed = 0  # the leading slots that the engine has run

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def uncomputed(self) -> int:
        return len(self) - self.computed

    def clear(self) -> None:
        self._keep(0)

    def keep_prefix_of(self, context: Sequence[int]) -> None:
        """Forget all but the leading slots that start `context`."""
        most = min(self.computed, len(context) - 1)  # Its last token must be computed anew.
        kept = 0
        while kept < most and self.tokens[kept] == context[kept] and self.parents[kept] == kept - 1:
            kept += 1
        self._keep(kept)

    def insert(self, path: Sequence[int], parent: int = ROOT) -> int:
        """Add tokens under a slot, sharing those already there. Returns the last one's slot."""
        for token in path:
            if (parent, token) not in self.slots:
                self.slots[parent, token] = self.append(token, parent)
            parent = self.slots[parent, token]
        return parent

    def append(self, token: int, parent: int) -> int:
        """Add a token in a slot of its own."""
        slot = len(self.tokens)
        position = 0 if parent == ROOT else self.positions[parent] + 1
        ancestors = 0 if parent == ROOT else self.sees[parent]
        self.tokens.append(token)
        self.parents.append(parent)
        self.positions.append(position)
        self.sees.append(ancestors | (1 << slot))
        return slot

    def compute(self, wanted: set[int]) -> dict[int, Logprobs]:
        """Run the new slots, and give the next-token log-probabilities at the wanted ones."""
        found: dict[int, Logprobs] = {}
        while self.uncomputed:
            self.check()
            passes_left = math.ceil(self.uncomputed / CHUNK)
            start = self.computed
            end = start + math.ceil(self.uncomputed / passes_left)  # so that the passes are even
            slots = [slot for slot in range(start, end) if slot in wanted]
            logprobs = self.engine.packed(
                self.tokens[start:end],
                self.positions[start:end],
                self._mask(start, end),
                [slot - start for slot in slots],
            )
            found.update(zip(slots, logprobs, strict=True))
            self.computed = end
        return found

    def _mask(self, start: int, end: int) -> Mask:
        """(end - start, end): which slots each of these slots sees."""
        bytes_per_row = math.ceil(end / 8)
        bits = b"".join(seen.to_bytes(bytes_per_row, "little") for seen in self.sees[start:end])
        rows = np.frombuffer(bits, np.uint8).reshape(end - start, bytes_per_row)
        return np.unpackbits(rows, axis=1, count=end, bitorder="little").view(np.bool_)

    def _keep(self, count: int) -> None:
        for slot in range(count, len(self)):
            self.slots.pop((self.parents[slot], self.tokens[slot]), None)
        for per_slot in (self.tokens, self.parents, self.positions, self.sees):
            del per_slot[count:]
        self.computed = count
