"""The MLX engine. MLX streams belong to a thread, so one thread must both load and run it."""

from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx_lm
import numpy as np
from mlx_lm.models.cache import KVCache, make_prompt_cache

from caseeval.models.local.tree import PLAIN_ATTENTION, UNLIMITED, Logprobs

FIXED_ROPES = (None, "default", "linear", "llama3")  # they depend on a token's position alone
PREFILL = 512  # tokens in a pass whose logits are not wanted


class MlxEngine:
    def __init__(self, folder: Path, precision: str) -> None:
        self.model, wrapper, config = mlx_lm.load(str(folder), return_config=True)
        if precision != "auto":
            self.model.set_dtype(getattr(mx, precision))
        self.tokenizer = wrapper._tokenizer
        self.stop_tokens = set(wrapper.eos_token_ids)
        self.context = config.get("text_config", config).get("max_position_embeddings", UNLIMITED)
        self.packs = _can_pack(self.model, config)
        self.caches = [_Slots() for _ in self.model.layers]
        if self.packs:
            for layer in self.model.layers:
                layer.self_attn.rope = _per_token(layer.self_attn.rope)

    def packed(
        self, tokens: list[int], positions: list[int], mask: Any, rows: list[int]
    ) -> Logprobs:
        offset, visible = mx.array(positions), mx.array(mask)
        for cache in self.caches:
            cache.offset, cache.mask = offset, visible
        hidden = self.model.model(mx.array([tokens]), self.caches)[0]
        if not rows:
            mx.eval(hidden)
            return np.empty((0, 0), np.float32)
        # Half-precision logits tie often enough to change the winning option.
        wanted = hidden[mx.array(rows)].astype(mx.float32)
        return _log_softmax(self._logits(wanted))

    def plain(self, tokens: list[int], cache: Any, rows: list[int]) -> tuple[Logprobs, Any]:
        cache = cache or make_prompt_cache(self.model)
        unwanted, wanted = tokens[: rows[0]], tokens[rows[0] :]
        for start in range(0, len(unwanted), PREFILL):
            # MLX is lazy: logits that are never read are never computed.
            self.model(mx.array([unwanted[start : start + PREFILL]]), cache=cache)
            mx.eval([layer.state for layer in cache])
        logits = self.model(mx.array([wanted]), cache=cache)[0]
        return _log_softmax(logits), cache

    def _logits(self, hidden: Any) -> Any:
        if "lm_head" in self.model:
            return self.model.lm_head(hidden)
        return self.model.model.embed_tokens.as_linear(hidden)  # tied weights


class _Slots:
    """One layer's keys and values, in the shape of an mlx-lm cache."""

    offset: Any  # a position per token
    mask: Any

    def __init__(self) -> None:
        self.store = KVCache()

    def make_mask(self, *_: Any, **__: Any) -> Any:
        return self.mask

    def update_and_fetch(self, keys: Any, values: Any) -> Any:
        new, total = self.mask.shape
        self.store.offset = total - new
        return self.store.update_and_fetch(keys, values)


def _can_pack(model: Any, config: dict[str, Any]) -> bool:
    if config["model_type"] not in PLAIN_ATTENTION:
        return False
    keeps_every_token = all(type(cache) is KVCache for cache in make_prompt_cache(model))
    scaling = config.get("rope_scaling") or {}
    rope = scaling.get("rope_type", scaling.get("type"))
    return keeps_every_token and rope in FIXED_ROPES


def _per_token(rope: Any) -> Any:
    """RoPE takes an offset per batch row, so each token is given a row of its own."""
    return lambda x, offset: rope(x.swapaxes(0, 2), offset=offset).swapaxes(0, 2)


def _log_softmax(logits: Any) -> Logprobs:
    logits = logits.astype(mx.float32)
    return np.array(logits - mx.logsumexp(logits, axis=-1, keepdims=True))
