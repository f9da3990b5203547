"""Whether a model's sequences can share a pass, up to what length, and how many fit in memory."""

import math
import operator
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caseeval.models.local.tree import Engine, Layout, Logits, Tree

UNLIMITED = 1 << 20  # the context of a model that states none
# Settings that give a length past which a token no longer simply attends to all before it.
HORIZON = re.compile(r"(.*_)?window(_size)?|attention_chunk_size|floor_scale|index_topk")
# The last layer's projections whose results no later token reads.
UNSHARED = re.compile(r"(.*\.)?([qo]_proj|(shared_)?mlp\..*|feed_forward\..*)")
PROBE_TRUNK = [101, 57, 88, 120, 73, 66]
PROBE_BRANCHES = ([45, 99, 110, 52], [83, 61, 117, 70, 94])
PROBE_LENGTH = len(PROBE_TRUNK) + max(map(len, PROBE_BRANCHES))
# The error that rounding can explain, as a share of the logits' spread.
FLOAT32_NOISE = 2e-4
HALF_NOISE = 0.1
CACHE_SHARE = 0.25  # of the memory that is free once the weights are loaded
MOST_SLOTS = 16_384  # enough to fill every pass; more would only take memory


# Costs, in units of one row attending to one slot.
FETCH = 6  # copying a slot's keys and values out of the cache
CPU_START = 6_000  # starting a block, for which all threads must meet
GPU_START = 100_000
LEAST_SHARED = 128  # fewer slots are not worth attending over apart
ALL = np.ones((1, 1), bool)  # every row sees every slot


class Unpackable(Exception):
    """Why a model must take plain passes."""


def reach(config: Mapping[str, Any]) -> int:
    """The longest sequence on which attention is plain. No short probe could see this."""
    horizons = [value for name, value in config.items() if HORIZON.fullmatch(name)]
    for rope in _ropes(config):
        kind = rope.get("rope_type", rope.get("type"))
        if kind == "dynamic":
            horizons.append(config.get("max_position_embeddings"))
        elif kind in ("longrope", "su") or "llama_4_scaling_beta" in rope:
            original = "original_max_position_embeddings"
            horizons += [rope.get(original), config.get(original)]
    return min((length for length in horizons if _is_length(length)), default=UNLIMITED)


def verify(engine: Engine, prepare: Callable[[], None], is_float32: bool) -> None:
    """Raise unless the packed model, after `prepare`, gives the logits of the untouched one."""
    if engine.reach < PROBE_LENGTH:
        raise Unpackable(f"its attention changes after {engine.reach} tokens")
    try:
        expected = _plain_probe(engine)
        prepare()
        found = _packed_probe(engine)
        error = (found - expected).std(-1) / expected.std(-1)
    except Unpackable:
        raise
    except Exception as failure:  # A model's own code can raise anything.
        raise Unpackable(f"a packed pass raised {failure!r}") from failure
    if not error.max() <= (FLOAT32_NOISE if is_float32 else HALF_NOISE):
        raise Unpackable("a packed pass gave other logits than a plain one")


@contextmanager
def falling_back(engine: Engine, model_type: str) -> Iterator[None]:
    """An engine that proves `Unpackable` takes plain passes, and the user is told why."""
    try:
        yield
    except Unpackable as reason:
        warnings.warn(
            f"This {model_type} model runs one request at a time, which is slower: {reason}.",
            stacklevel=1,
        )
        engine.reach = 0


def capacity(free_bytes: int, bytes_per_slot: int) -> int:
    """How many slots the cache may have."""
    return min(int(CACHE_SHARE * free_bytes / bytes_per_slot), MOST_SLOTS)


def _is_length(value: object) -> bool:
    return type(value) is int and value > 0


def _ropes(config: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """The RoPE settings: one for the model, or one for each type of layer."""
    settings = config.get("rope_parameters") or config.get("rope_scaling") or {}
    yield settings
    yield from (value for value in settings.values() if isinstance(value, Mapping))


def _plain_probe(engine: Engine) -> Logits:
    """The logits at each branch's last two tokens."""
    rows = [engine.plain(PROBE_TRUNK + branch, None, 2)[0] for branch in PROBE_BRANCHES]
    return np.concatenate(rows)


def _packed_probe(engine: Engine) -> Logits:
    """The same logits. The branches share one pass, and their last tokens another."""
    tree = Tree(engine)
    found: dict[int, Logits] = {}
    for end in (-1, None):
        tips = [tree.insert(PROBE_TRUNK + branch[:end]) for branch in PROBE_BRANCHES]
        while tree.queued:
            found |= tree.run(tips)
    paths = [PROBE_TRUNK + branch[:end] for branch in PROBE_BRANCHES for end in (-1, None)]
    return np.stack([found[tree.insert(path)] for path in paths])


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


def scattered(layout: Layout, shared: Sequence[Block]) -> NDArray[np.bool_]:
    """(rows, slots): what each row sees besides these blocks."""
    visible = as_mask(layout.sees).copy()
    for block in shared:
        visible[block.rows, block.slots] = False
    return visible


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
