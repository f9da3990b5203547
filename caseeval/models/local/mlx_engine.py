"""The MLX engine. MLX streams belong to a thread, so one thread must both load and run it."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np
import psutil
from mlx import nn
from mlx.utils import tree_flatten, tree_unflatten
from mlx_lm.models.base import scaled_dot_product_attention
from mlx_lm.models.cache import KVCache, RotatingKVCache, make_prompt_cache
from mlx_lm.tuner.lora import LoRALinear
from mlx_lm.utils import load_adapters, load_model, load_tokenizer

from caseeval.errors import InputError
from caseeval.models.local import packing
from caseeval.models.local.cores import Cores
from caseeval.models.local.decoding import log_total
from caseeval.models.local.files import Files, adapter_settings
from caseeval.models.local.packing import UNLIMITED, UNSHARED, Unpackable
from caseeval.models.local.tree import Layout, Logits

PREFILL = 512  # tokens in a plain pass whose logits are not wanted
FREED_BYTES = 1 << 30  # that MLX may keep for reuse; unlimited, it keeps nearly all the memory
SPARE_SLOTS = 1024


class MlxEngine:
    cheap_rows = 16

    def __init__(self, files: Files, precision: str) -> None:
        mx.set_cache_limit(FREED_BYTES)
        self.cores = Cores(psutil.cpu_count(logical=False) or 1)
        self.model, whole_config = load_model(files.weights)
        wrapper = load_tokenizer(files.tokenizer, eos_token_ids=whole_config.get("eos_token_id"))
        if files.adapter:
            _apply(self.model, files.adapter)
        if precision != "auto":
            self.model.set_dtype(getattr(mx, precision))
        self.tokenizer = wrapper._tokenizer
        self.stop_tokens = set(wrapper.eos_token_ids)
        self.repetition_penalty = files.repetition_penalty
        config = whole_config.get("text_config", whole_config)
        self.context = config.get("max_position_embeddings") or config.get("n_positions", UNLIMITED)
        own_caches = make_prompt_cache(self.model)
        windows = [cache.max_size for cache in own_caches if type(cache) is RotatingKVCache]
        self.reach = min([packing.reach(config), *windows])
        self.capacity = 0
        self._caches = [Slots() for _ in own_caches]
        with packing.falling_back(self, whole_config["model_type"]):
            self._start_packing(own_caches)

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

    log_total = staticmethod(log_total)

    @staticmethod
    def return_memory() -> None:
        mx.clear_cache()

    def _start_packing(self, own_caches: list[Any]) -> None:
        if others := {type(cache) for cache in own_caches} - {KVCache, RotatingKVCache}:
            raise Unpackable(f"it keeps state in {min(kind.__name__ for kind in others)}")
        packing.verify(self, lambda: adapt(self.model), is_float32(self.model))
        bytes_per_slot = sum(cache.bytes_per_slot for cache in self._caches)
        self.capacity = packing.capacity(psutil.virtual_memory().available, bytes_per_slot)


class Pass:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.size = len(layout.slots)
        self.positions = mx.array(layout.positions)
        self.slots = mx.array(layout.slots)
        self.read = mx.array(layout.read or [0])  # MLX's kernels need a row, even an unread one.
        self.mask = _array(packing.as_mask(layout.sees))

    @cached_property
    def parts(self) -> list[tuple[slice, Any, Any]]:
        """Each block's rows, its slots, and which of them each row sees."""
        on_cpu = mx.default_device() == mx.cpu
        split = packing.split(self.layout.sees, packing.CPU_START if on_cpu else packing.GPU_START)
        return [(block.rows, _array(block.slots), _array(block.visible)) for block in split]


CURRENT: ContextVar[Pass | None] = ContextVar("packed pass", default=None)


class Slots:
    """One layer's keys and values, in the shape of an mlx-lm cache."""

    def __init__(self) -> None:
        self.state: list[Any] = []  # the keys and the values, each (1, key heads, slots, head size)

    @property
    def offset(self) -> Any:
        return _current().positions

    @property
    def bytes_per_slot(self) -> int:
        return sum(buffer.nbytes // buffer.shape[2] for buffer in self.state)

    def make_mask(self, *_: Any, **__: Any) -> Any:
        return _current().mask

    def update_and_fetch(self, keys: Any, values: Any) -> list[Any]:
        current = _current()
        end = current.mask.shape[1]
        buffers = self.state or [keys[:, :, :0], values[:, :, :0]]
        self.state = [_with_room(buffer, end) for buffer in buffers]
        for buffer, new in zip(self.state, (keys, values), strict=True):
            buffer[:, :, current.slots] = new
        return [buffer[:, :, :end] for buffer in self.state]


def _apply(model: Any, adapter: Path) -> None:
    """mlx-lm skips weights that fit no layer, which would leave the base model as it was."""
    settings = adapter_settings(adapter)
    if "peft_type" in settings:
        weights = _from_peft(model, mx.load(str(adapter / "adapter_model.safetensors")), settings)
    else:
        load_adapters(model, str(adapter.parent if adapter.is_file() else adapter))
        weights = mx.load(str(adapter if adapter.is_file() else adapter / "adapters.safetensors"))
    shapes = {name: own.shape for name, own in tree_flatten(model.parameters())}
    if stray := [name for name, own in weights.items() if shapes.get(name) != own.shape]:
        raise InputError(f"the adapter does not fit this base model, at {stray[0]}.")
    model.load_weights(list(weights.items()), strict=False)
    model.eval()


def _from_peft(model: Any, saved: Any, settings: dict[str, Any]) -> Any:
    """Give the model LoRA layers, and return their weights under mlx-lm's names."""
    modules, weights = dict(model.named_modules()), {}
    for key, matrix in saved.items():
        name, _, side = key.removeprefix("base_model.model.").rpartition(".lora_")
        is_linear = isinstance(modules.get(name), nn.Linear | nn.QuantizedLinear)
        if side not in ("A.weight", "B.weight") or not is_linear or settings.get("alpha_pattern"):
            raise InputError(f"on MLX only plain LoRA is read, and this has {key}. Use torch:.")
        weights[f"{name}.lora_{side[0].lower()}"] = matrix.T
        if side == "A.weight":
            rank = len(matrix)
            scale = settings["lora_alpha"] / (rank**0.5 if settings.get("use_rslora") else rank)
            layer = LoRALinear.from_base(modules[name], r=rank, scale=scale)
            model.update_modules(tree_unflatten([(name, layer)]))
    return weights


def is_float32(model: Any) -> bool:
    precisions = {weights.dtype for _, weights in tree_flatten(model.parameters())}
    return not precisions & {mx.float16, mx.bfloat16}


def adapt(model: Any) -> None:
    last_layer = model.layers[-1]
    for module in {id(module): module for module in model.modules()}.values():
        if "rope" in type(module).__name__.lower():
            _intercept(module, _rotate_each_token)
        elif _holds(module, last_layer):
            _intercept(module, _keep_read_rows)
    for name, module in last_layer.named_modules():
        if isinstance(module, nn.Linear | nn.QuantizedLinear) and UNSHARED.fullmatch(name):
            _intercept(module, _project_read_rows)
    # mlx-lm has no hook for attention, but a model's file calls it by this one name.
    source: Any = sys.modules[type(last_layer).__module__]
    if getattr(source, "scaled_dot_product_attention", None) is scaled_dot_product_attention:
        source.scaled_dot_product_attention = _attend_by_blocks


def _array(numbers: Any) -> Any:
    return mx.array(numbers)  # It takes NumPy arrays, though its type stub leaves them out.


def _current() -> Pass:
    current = CURRENT.get()
    assert current
    return current


def _with_room(buffer: Any, slots: int) -> Any:
    missing = slots - buffer.shape[2]
    if missing <= 0:
        return buffer
    return mx.pad(buffer, [(0, 0), (0, 0), (0, missing + SPARE_SLOTS), (0, 0)])


def _holds(module: Any, layer: Any) -> bool:
    lists = [child for child in module.values() if isinstance(child, list)]
    return any(member is layer for members in lists for member in members)


def _intercept(module: Any, in_packed_pass: Callable[..., Any]) -> None:
    """In a packed pass, call `in_packed_pass` with the module's own call and its arguments."""
    usual = type(module)

    def call(self: Any, *arguments: Any, **settings: Any) -> Any:
        own = usual.__call__.__get__(self)
        if CURRENT.get() is None:
            return own(*arguments, **settings)
        return in_packed_pass(own, *arguments, **settings)

    subclass = type(usual.__name__, (usual,), {"__call__": call, "__module__": usual.__module__})
    object.__setattr__(module, "__class__", subclass)


def _rotate_each_token(rope: Any, x: Any, offset: Any) -> Any:
    """RoPE takes an offset per batch row, so each token is given a row of its own."""
    return rope(x.swapaxes(0, 2), offset=offset).swapaxes(0, 2)


def _keep_read_rows(layers: Any, *arguments: Any, **settings: Any) -> Any:
    """What the head is given. Half-precision logits tie often enough to change the winner."""
    return layers(*arguments, **settings)[:, _current().read].astype(mx.float32)


def _project_read_rows(linear: Any, x: Any) -> Any:
    """Gives zeros for the rows whose logits nobody reads."""
    current = _current()
    if x.shape[:-1] != (1, current.size):
        return linear(x)
    read = linear(x[:, current.read])
    output = mx.zeros((1, current.size, read.shape[-1]), read.dtype)
    output[:, current.read] = read
    return output


def _attend_by_blocks(
    queries: Any, keys: Any, values: Any, cache: Any, scale: float, mask: Any, sinks: Any = None
) -> Any:
    current = CURRENT.get()
    if current is None or mask is not current.mask:
        return scaled_dot_product_attention(queries, keys, values, cache, scale, mask, sinks)
    outputs = [
        scaled_dot_product_attention(
            queries[:, :, rows], keys[:, :, slots], values[:, :, slots], None, scale, seen, sinks
        )
        for rows, slots, seen in current.parts
    ]
    return mx.concatenate(outputs, axis=2)
