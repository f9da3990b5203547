"""Split a pass into blocks of rows, each of which attends over only the slots that it sees."""

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from caseeval.models.local.tree import Layout

# Costs, in units of one row attending to one slot.
FETCH = 6  # copying a slot's keys and values out of the cache
CPU_START = 6_000  # starting a block, for which all threads must meet
GPU_START = 100_000
LEAST_SHARED = 128  # fewer slots are not worth attending over apart
ALL = np.ones((1, 1), bool)  # every row sees every slot


@dataclass(frozen=True)
class Block:
    rows: slice
    slots: NDArray[np.intp]
    visible: NDArray[np.bool_]  # (rows, slots)


@dataclass(frozen=True)
class Plan:
    blocks: list[Block]  # each row is in one
    shared: list[Block]  # more slots that rows see, to be attended over apart and merged in


def split(sees: Sequence[int], start_cost: int) -> list[Block]:
    """`sees` has each row's set of slots."""
    blocks = []
    for rows in _groups(sees, start_cost):
        visible = as_mask(sees[rows])
        slots = np.flatnonzero(visible.any(0))
        blocks.append(Block(rows, slots, visible[:, slots]))
    return blocks


def plan(layout: Layout, start_cost: int) -> Plan:
    """Split a pass, and set apart what needs no mask and, mostly, no copy.

    That is the trunk, which all rows see, and long stretches that all of a block's rows see.
    A row's own slot stays in its block, so that none is left with nothing to attend to.
    """
    trunk = reduce(operator.and_, layout.sees) & ~sum(1 << slot for slot in layout.slots)
    shared = []
    if trunk.bit_count() >= LEAST_SHARED:
        shared.append(Block(slice(0, len(layout.slots)), np.flatnonzero(as_mask([trunk])), ALL))
    else:
        trunk = 0
    blocks = []
    for block in split([seen & ~trunk for seen in layout.sees], start_cost):
        common = block.visible.all(0) & ~np.isin(block.slots, layout.slots[block.rows])
        left = np.ones(len(block.slots), bool)
        for stretch in _stretches(block.slots[common]):
            shared.append(Block(block.rows, stretch, ALL))
            left &= (block.slots < stretch[0]) | (block.slots > stretch[-1])
        blocks.append(Block(block.rows, block.slots[left], block.visible[:, left]))
    return Plan(blocks, shared)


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
        # What sets a row apart from its neighbour must be fetched, where it could be read in place.
        apart = (seen ^ sees[max(row - 1, first)]).bit_count()
        if masked + FETCH * apart > start_cost + FETCH * (union & seen).bit_count():
            yield slice(first, row)
            first, union, useful = row, 0, 0
        union |= seen
        useful += seen.bit_count()
    yield slice(first, len(sees))


def _stretches(slots: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """The long runs of adjacent slots."""
    if len(slots) < LEAST_SHARED:
        return []
    runs = np.split(slots, np.flatnonzero(np.diff(slots) > 1) + 1)
    return [run for run in runs if len(run) >= LEAST_SHARED]
