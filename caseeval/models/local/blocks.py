"""Split a pass into blocks of rows, each of which attends over only the slots that it sees."""

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

# Costs, in units of one row attending to one slot.
FETCH = 6  # copying a slot's keys and values out of the cache
CPU_START = 1_500  # starting a block
GPU_START = 100_000


@dataclass(frozen=True)
class Block:
    rows: slice
    slots: NDArray[np.intp]
    visible: NDArray[np.bool_]  # (rows, slots)


def split(sees: Sequence[int], start_cost: int) -> list[Block]:
    """`sees` has each row's set of slots."""
    blocks = []
    for rows in _groups(sees, start_cost):
        visible = as_mask(sees[rows])
        slots = np.flatnonzero(visible.any(0))
        blocks.append(Block(rows, slots, visible[:, slots]))
    return blocks


def trunk(sees: Sequence[int], own_slots: Sequence[int]) -> int:
    """The set of slots from earlier passes that every row sees."""
    return reduce(operator.and_, sees) & ~sum(1 << slot for slot in own_slots)


def as_mask(sets: Sequence[int]) -> NDArray[np.bool_]:
    """(sets, slots): whether each set holds each slot, up to the highest that any holds."""
    width = max(sets).bit_length()
    bits = b"".join(slots.to_bytes(math.ceil(width / 8), "little") for slots in sets)
    rows = np.frombuffer(bits, np.uint8).reshape(len(sets), -1)
    return np.unpackbits(rows, axis=1, count=width, bitorder="little").view(np.bool_)


def _groups(sees: Sequence[int], start_cost: int) -> Iterator[slice]:
    """A block ends when its masked pairs would cost more than starting another."""
    first = union = useful = 0
    for row, seen in enumerate(sees):
        pairs = (row + 1 - first) * (union | seen).bit_count()
        masked = pairs - useful - seen.bit_count()
        if masked > start_cost + FETCH * (union & seen).bit_count():
            yield slice(first, row)
            first, union, useful = row, 0, 0
        union |= seen
        useful += seen.bit_count()
    yield slice(first, len(sees))
