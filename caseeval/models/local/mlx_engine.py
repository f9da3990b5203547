"""The MLX engine. MLX streams belong to a thread, so one thread must both load and run it."""

from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx_lm
import numpy as np
from mlx_lm.models.cache import KVCache, make_prompt_cache

from caseeval.models.local.tree import Logprobs

PLAIN_ATTENTION = ("llama", "mistral", "qwen2", "qwen3")


class MlxEngine:
    def __init__(self, folder: Path, precision: str) -> None:
        self.model, wrapper, config = mlx_lm.load(str(folder), return_config=True)
        if precision != "auto":
            self.model.set_dtype(getattr(mx, precision))
        self.tokenizer, self.stop_tokens = wrapper._tokenizer, set(wrapper.eos_token_ids)
        self.context = config.get("text_config", config).get("max_position_embeddings", 1 << 20)
        scaling = config.get("rope_scaling") or {}
        self.packs = (
            config["model_type"] in PLAIN_ATTENTION
            and all(type(cache) is KVCache for cache in make_prompt_cache(self.model))
            and scaling.get("rope_type", scaling.get("type"))
            in (None, "default", "linear", "llama3")
        )
        self.caches = [_Slots() for _ in self.model.layers]
        for layer in self.model.layers if self.packs else ():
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
        head = (
            self.model.lm_head
            if "lm_head" in self.model
            else self.model.model.embed_tokens.as_linear
        )
        # Half-precision logits tie often enough to change the winning option.
        return _log_softmax(head(hidden[mx.array(rows)].astype(mx.float32)))

    def plain(self, tokens: list[int], cache: Any, rows: list[int]) -> tuple[Logprobs, Any]:
        cache = cache or make_prompt_cache(self.model)
        for start in range(
            0, rows[0], 512
        ):  # MLX is lazy: logits that are never read are never computed
            self.model(mx.array([tokens[start : min(start + 512, rows[0])]]), cache=cache)
            mx.eval([layer.state for layer in cache])
        return _log_softmax(self.model(mx.array([tokens[rows[0] :]]), cache=cache)[0]), cache


class _Slots:
    """One layer's keys and values, in the shape of an mlx-lm cache."""

    offset: Any  # a position per token
    mask: Any

    def __init__(self) -> None:
        self.store = KVCache()

    def make_mask(self, *_: Any, **__: Any) -> Any:
        return self.mask

    def update_and_fetch(self, keys: Any, values: Any) -> Any:
        self.store.offset = self.mask.shape[1] - self.mask.shape[0]
        return self.store.update_and_fetch(keys, values)


def _per_token(rope: Any) -> Any:
    """RoPE takes an offset per batch row, so each token is given a row of its own."""
    return lambda x, offset: rope(x.swapaxes(0, 2), offset=offset).swapaxes(0, 2)


def _log_softmax(logits: Any) -> Logprobs:
    logits = logits.astype(mx.float32)
    return np.array(logits - mx.logsumexp(logits, axis=-1, keepdims=True))
