"""The MLX engine. MLX streams belong to a thread, so one thread must both load and run it."""

from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx_lm
import numpy as np
import psutil
from mlx_lm.models.cache import KVCache, RotatingKVCache, make_prompt_cache

from caseeval.models.local import mlx_layers, packing
from caseeval.models.local.mlx_layers import CURRENT, Pass, Slots
from caseeval.models.local.packing import UNLIMITED, Unpackable
from caseeval.models.local.tree import Layout, Logits

PREFILL = 512  # tokens in a plain pass whose logits are not wanted


class MlxEngine:
    def __init__(self, folder: Path, precision: str) -> None:
        self.model, wrapper, whole_config = mlx_lm.load(str(folder), return_config=True)
        if precision != "auto":
            self.model.set_dtype(getattr(mx, precision))
        self.tokenizer = wrapper._tokenizer
        self.stop_tokens = set(wrapper.eos_token_ids)
        config = whole_config.get("text_config", whole_config)
        self.context = config.get("max_position_embeddings", UNLIMITED)
        own_caches = make_prompt_cache(self.model)
        windows = [cache.max_size for cache in own_caches if type(cache) is RotatingKVCache]
        self.reach = min([packing.reach(config), *windows])
        self.capacity = 0
        self._caches = [Slots() for _ in own_caches]
        obstacle = self._start_packing(own_caches)
        if obstacle:
            packing.announce_fallback(whole_config["model_type"], obstacle)
            self.reach = 0

    def packed(self, tokens: list[int], layout: Layout) -> Logits:
        CURRENT.set(Pass(layout))
        try:
            logits = self.model(mx.array([tokens]), cache=self._caches)[0]
        finally:
            CURRENT.set(None)
        # MLX is lazy: with no row to read, only the keys and values are computed.
        mx.eval([cache.state for cache in self._caches])
        if not layout.read:
            return np.empty((0, 0), np.float32)
        return np.array(logits.astype(mx.float32))

    def plain(self, tokens: list[int], cache: Any, read: int) -> tuple[Logits, Any]:
        cache = cache or make_prompt_cache(self.model)
        unwanted, wanted = tokens[:-read], tokens[-read:]
        for start in range(0, len(unwanted), PREFILL):
            self.model(mx.array([unwanted[start : start + PREFILL]]), cache=cache)
            mx.eval([layer.state for layer in cache])
        logits = self.model(mx.array([wanted]), cache=cache)[0]
        return np.array(logits.astype(mx.float32)), cache

    def _start_packing(self, own_caches: list[Any]) -> str | None:
        """Returns what stands in the way, if anything does."""
        others = {type(cache) for cache in own_caches} - {KVCache, RotatingKVCache}
        if others:
            return f"it keeps state in {min(kind.__name__ for kind in others)}"
        try:
            is_float32 = mlx_layers.is_float32(self.model)
            packing.verify(self, lambda: mlx_layers.adapt(self.model), is_float32)
        except Unpackable as reason:
            return str(reason)
        bytes_per_slot = sum(cache.bytes_per_slot for cache in self._caches)
        self.capacity = packing.capacity(psutil.virtual_memory().available, bytes_per_slot)
        return None
