"""Whether a model's sequences can share a pass, up to what length, and how many fit in memory."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from caseeval.models.local.tree import Engine, Logits, Tree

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


def announce_fallback(model_type: str, reason: str) -> None:
    warnings.warn(
        f"This {model_type} model runs one request at a time, which is slower: {reason}.",
        stacklevel=1,
    )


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
