"""Many token sequences in one row of one cache.

Every token sits in a slot, and sees only its ancestors. So a shared prompt prefix, the items behind it,
their options and their generated tokens are all one tree, with no padding and no copy of the cache.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Logprobs = NDArray[np.float32]
ROOT = -1
CHUNK = 768  # tokens in one forward pass: enough to fill the matrix units, few enough to stay interruptible


class Engine(Protocol):
    """Turns tokens and a cache into float32 log-probabilities, for the wanted rows only."""

    tokenizer: Any
    stop_tokens: set[int]
    context: int
    packs: bool  # False for sliding windows, recurrent state and architectures not known to be plain attention

    def packed(
        self, tokens: list[int], positions: list[int], mask: NDArray[np.bool_], rows: list[int]
    ) -> Logprobs:
        """`mask` is (new, kept + new). The engine keeps that many earlier slots and overwrites the rest."""

    def plain(self, tokens: list[int], cache: Any, rows: list[int]) -> tuple[Logprobs, Any]:
        """Continue one sequence on the model's own cache, which only ever grows."""


class Tree:
    def __init__(self, engine: Engine, check: Callable[[], None]) -> None:
        self.engine, self.check = engine, check
        self.tokens: list[int] = []
        self.parents: list[int] = []
        self.positions: list[int] = []
        self.sees: list[int] = []  # per slot, a bit set of itself and its ancestors
        self.slots: dict[tuple[int, int], int] = {}
        self.computed = 0

    def __len__(self) -> int:
        return len(self.tokens)

    def keep_prefix_of(self, context: Sequence[int]) -> None:
        """Forget all but the leading slots that start `context`. Its last token must be computed anew."""
        kept, most = 0, min(self.computed, len(context) - 1)
        while kept < most and self.tokens[kept] == context[kept] and self.parents[kept] == kept - 1:
            kept += 1
        for slot in range(kept, len(self)):
            self.slots.pop((self.parents[slot], self.tokens[slot]), None)
        del self.tokens[kept:], self.parents[kept:], self.positions[kept:], self.sees[kept:]
        self.computed = kept

    def insert(self, path: Sequence[int], parent: int = ROOT) -> int:
        """Add tokens under a slot, sharing those already there. Returns the last one's slot."""
        for token in path:
            slot = self.slots.get((parent, token))
            if slot is None:
                slot = self.slots[parent, token] = self.append(token, parent)
            parent = slot
        return parent

    def append(self, token: int, parent: int) -> int:
        """Add a token in a slot of its own."""
        slot = len(self.tokens)
        self.tokens.append(token)
        self.parents.append(parent)
        self.positions.append(0 if parent == ROOT else self.positions[parent] + 1)
        self.sees.append((0 if parent == ROOT else self.sees[parent]) | 1 << slot)
        return slot

    def compute(self, wanted: set[int]) -> dict[int, Logprobs]:
        """Run the new slots, and give the next-token log-probabilities at the wanted ones."""
        found: dict[int, Logprobs] = {}
        while (start := self.computed) < len(self):
            self.check()
            passes = -(-(len(self) - start) // CHUNK)
            end = start + -(-(len(self) - start) // passes)
            bits = b"".join(
                seen.to_bytes((end + 7) // 8, "little") for seen in self.sees[start:end]
            )
            packed = np.frombuffer(bits, np.uint8).reshape(end - start, -1)
            mask = np.unpackbits(packed, axis=1, count=end, bitorder="little").view(np.bool_)
            slots = [slot for slot in range(start, end) if slot in wanted]
            rows = self.engine.packed(
                self.tokens[start:end], self.positions[start:end], mask, [s - start for s in slots]
            )
            found.update(zip(slots, rows, strict=True))
            self.computed = end
        return found
