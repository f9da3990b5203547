"""Loading a model's weights for PyTorch, and the layers that multiply by them on a CPU."""

import ctypes
import json
import platform
import re
import struct
import tempfile
import threading
import time
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers

from caseeval.errors import InputError, require
from caseeval.models.local.files import Files
from caseeval.models.local.kernels import launch, multiply

# The models of Llama's shape, for which the engine has a decoder of its own.
FAMILIES = ("llama", "mistral", "qwen2", "qwen3", "granite", "granitemoehybrid")
MANY_ROWS = 128  # from which widening the weights for a library's own kernel may pay
WIDENED = 1 << 22  # weights at a time
EMBEDDINGS = re.compile(r"(embed_tokens|wte|lm_head)(\.base_layer)?\.weight$")
_scratch = threading.local()


def load(files: Files, precision: str, device: torch.device, vocabulary: int) -> Any:
    """On a CPU, weights that were published in bfloat16 stay so, and the arithmetic is float32."""
    config = transformers.AutoConfig.from_pretrained(files.weights)
    is_quantized = bool(getattr(config, "quantization_config", None))
    is_on_cpu = device.type == "cpu" and precision == "float32" and not is_quantized
    # Another family may work out a constant in the precision that it is loaded in.
    stays_narrow = is_on_cpu and not files.adapter and config.model_type in FAMILIES
    stays_narrow = stays_narrow and _stored_types(files.weights) == {"BF16"}
    if device.type == "cpu":
        _check_room(files.weights, widens=is_on_cpu and not stays_narrow)
    kind = transformers.AutoModelForCausalLM
    if type(config) not in kind._model_mapping:  # as mistral3, which also reads images
        kind = transformers.AutoModelForImageTextToText
    with tempfile.TemporaryDirectory() as links:
        model, report = kind.from_pretrained(
            _without_adapter(files.weights, Path(links)),
            dtype="bfloat16" if stays_narrow else precision,
            output_loading_info=True,
            **({"device_map": device} if is_quantized else {}),
        )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"its files lack weights, such as {missing[0]}, which would be random.")
    if files.adapter:
        model = _adapted(model, files.adapter, vocabulary, merges=not is_quantized)
    model = model.eval().requires_grad_(False)
    if is_on_cpu:
        _for_cpu(model)
    elif model.dtype != torch.float32:
        head = model.get_output_embeddings()
        replace(model, lambda layer: layer is head, _Float32)
    return model if is_quantized else model.to(device)


def _stored_types(folder: Path) -> set[str]:
    return {own["dtype"] for own in _tensors(folder, "model").values()}


def _tensors(folder: Path, stem: str) -> dict[str, Any]:
    """Each one's dtype and shape, from the files' headers."""
    tensors: dict[str, Any] = {}
    for path in folder.glob(f"{stem}*.safetensors"):
        with path.open("rb") as file:
            [length] = struct.unpack("<Q", file.read(8))
            tensors |= json.loads(file.read(min(length, path.stat().st_size)))
    tensors.pop("__metadata__", None)
    return tensors


def _check_room(folder: Path, widens: bool) -> None:
    """The system would kill the process, with no word."""
    needed = sum(path.stat().st_size for path in folder.glob("model*.safetensors"))
    needed *= 2 if widens and "F32" not in _stored_types(folder) else 1
    if needed > (free := psutil.virtual_memory().available):
        raise MemoryError(f"it needs {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free")


def _without_adapter(folder: Path, links: Path) -> Path:
    """Transformers would follow an adapter that it finds there, perhaps to other weights."""
    if not (folder / "adapter_config.json").exists():
        return folder
    for file in folder.iterdir():
        if not file.name.startswith("adapter"):
            (links / file.name).symlink_to(file.resolve())
    return links


def _adapted(model: Any, adapter: Path, vocabulary: int, merges: bool) -> Any:
    require("peft", "tasks")
    import peft

    if adapter.is_file() or not any(adapter.glob("adapter_model.*")):
        raise InputError(f"{adapter.name} is an adapter of mlx-lm's. Load it with mlx:.")
    config = peft.PeftConfig.from_pretrained(adapter)
    if config.is_prompt_learning:
        raise InputError(f"{adapter.name} is {config.peft_type.value}, and only weights can merge.")
    rows = model.get_input_embeddings().num_embeddings
    saved = [
        own["shape"][0]
        for name, own in _tensors(adapter, "adapter_model").items()
        if EMBEDDINGS.search(name)
    ]
    if (vocabulary := saved[0] if saved else max(vocabulary, rows)) != rows:  # resized in training
        model.resize_token_embeddings(vocabulary, mean_resizing=False)
    adapted = peft.get_peft_model(model, config)
    report = adapted.load_adapter(adapter, "default")
    if stray := [*report.missing_keys, *report.unexpected_keys]:
        raise InputError(f"the adapter does not fit this base model, at {stray[0]}.")
    head, embeddings = model.get_output_embeddings(), model.get_input_embeddings()
    for layer in (own for own in (head, embeddings) if hasattr(own, "base_layer")):
        # Tied weights would take one layer's change in both.
        layer.base_layer.weight = torch.nn.Parameter(layer.base_layer.weight.clone())
    return adapted.merge_and_unload() if merges else adapted.get_base_model()


def _for_cpu(model: Any) -> None:
    embeddings = model.get_input_embeddings()

    def quicker(layer: Any) -> torch.nn.Module:
        is_transposed = type(layer) is not torch.nn.Linear
        weight = layer.weight.data.T.contiguous() if is_transposed else layer.weight.data
        is_tied = layer.weight is embeddings.weight  # so a copy would take more memory
        bias = None if layer.bias is None else layer.bias.float()
        narrow = weight if is_tied or weight.dtype == torch.bfloat16 else weight.bfloat16()
        is_even = not any(size % 2 for size in weight.shape)
        if (
            narrow.dtype == torch.bfloat16
            and is_even
            and (narrow is weight or narrow.equal(weight))
        ):
            return Narrow(narrow, bias)
        return Wide(weight.float(), bias, is_tied)

    replace(model, is_linear, quicker)
    for module in model.modules():
        if module is not embeddings and not isinstance(module, Linear):
            for parameter in module.parameters(recurse=False):
                parameter.data = parameter.data.float()
    embeddings.register_forward_hook(lambda _module, _tokens, vectors: vectors.float())


class Linear(torch.nn.Module):
    """A linear layer that holds its weights in a form of its own."""

    held: torch.Tensor

    @cached_property
    def weight(self) -> torch.Tensor:
        """For a model that multiplies by them itself, as Mamba does."""
        return self.held.to_dense().float()


class Narrow(Linear):
    """A linear layer with bfloat16 weights and float32 arithmetic."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        self.held, self.bias = weight, bias
        self._words = weight.view(torch.uint32).numpy()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = x.reshape(-1, x.shape[-1])
        y = self.widened(rows) if len(rows) >= MANY_ROWS and _widening_pays() else self.direct(rows)
        return (y if self.bias is None else y.add_(self.bias)).view(*x.shape[:-1], len(self.held))

    def direct(self, x: torch.Tensor) -> torch.Tensor:
        rows = x.contiguous().numpy()
        return torch.from_numpy(launch(multiply, torch.get_num_threads(), rows, self._words))

    def widened(self, x: torch.Tensor) -> torch.Tensor:
        if not hasattr(_scratch, "weights"):
            _scratch.weights = torch.empty(WIDENED)
        parts = [
            _linear(x, _scratch.weights[: part.numel()].view(part.shape).copy_(part), None)
            for part in self.held.split(WIDENED // x.shape[1])
        ]
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]


@cache
def _widening_pays() -> bool:
    """Which is quicker depends on the processor, so both are tried once."""
    layer, x = Narrow(torch.ones(1024, 1024, dtype=torch.bfloat16), None), torch.ones(256, 1024)

    def seconds(way: Callable[[torch.Tensor], object]) -> float:
        start = time.perf_counter()
        way(x)
        return time.perf_counter() - start

    widened, direct = zip(
        *((seconds(layer.widened), seconds(layer.direct)) for _ in range(5)), strict=True
    )
    return min(widened) < min(direct)


class Wide(Linear):
    """A float32 linear layer, whose weights are laid out for oneDNN once and not in every call."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, is_tied: bool) -> None:
        super().__init__()
        stays = is_tied or not _has_onednn()
        self.held = weight if stays else torch.ops.mkldnn._reorder_linear_weight(weight, 256)
        self.bias = bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not x.numel():
            return x.new_empty((*x.shape[:-1], len(self.held)))
        return _linear(x, self.held, self.bias)


class _Float32(torch.nn.Module):
    """Half-precision logits tie often enough to change the winning option."""

    def __init__(self, head: torch.nn.Linear) -> None:
        super().__init__()
        self.register_buffer("weight", head.weight.float())
        self.register_buffer("bias", None if head.bias is None else head.bias.float())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(x.float(), self.weight, self.bias)


def _linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    if _has_onednn():
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return torch.nn.functional.linear(x, weight, bias)


@cache
def _has_onednn() -> bool:
    has_avx = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return has_avx and torch.backends.mkldnn.is_available()


def is_linear(layer: torch.nn.Module) -> bool:
    """By exact type, since a subclass, such as a router, does more."""
    return type(layer) in (torch.nn.Linear, transformers.pytorch_utils.Conv1D)


def replace(
    model: Any, chosen: Callable[[Any], bool], stand_in: Callable[[Any], torch.nn.Module]
) -> None:
    # By name, so that no list keeps a replaced layer's weights in memory.
    for name in [name for name, layer in model.named_modules() if chosen(layer)]:
        model.set_submodule(name, stand_in(model.get_submodule(name)))
        return_freed_memory()


def return_freed_memory() -> None:
    """glibc would keep the replaced weights' memory, which is half as much again as the model."""
    if trim := _trim():
        trim(0)


@cache
def _trim() -> Any:
    return ctypes.CDLL(None).malloc_trim if platform.libc_ver()[0] == "glibc" else None
