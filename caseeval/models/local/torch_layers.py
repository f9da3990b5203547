"""Quicker stand-ins for a PyTorch model's linear layers."""

import ctypes
import platform
from collections.abc import Callable
from typing import Any

import torch

from caseeval.models.local.packing import UNSHARED
from caseeval.models.local.torch_attention import CURRENT


def speed_up(model: Any) -> None:
    head = model.get_output_embeddings()
    unshared = _unshared_layers(model)
    if model.dtype != torch.float32:
        _replace(model, lambda layer: layer is head, _Float32)
    elif model.device.type == "cpu" and _has_onednn():
        embeddings = model.get_input_embeddings().weight
        _replace(model, _is_linear, lambda layer: _OneDnn(layer, layer.weight is embeddings))
    for name in unshared:
        model.set_submodule(name, _ReadRowsOnly(model.get_submodule(name)))


class _OneDnn(torch.nn.Module):
    """A float32 linear layer on oneDNN, whose weights are laid out once and not in every call.

    A head that is tied to the embeddings stays as it is, since a copy would double their memory.
    """

    def __init__(self, linear: torch.nn.Linear, is_tied: bool) -> None:
        super().__init__()
        weight = linear.weight.data
        self.weight = weight if is_tied else torch.ops.mkldnn._reorder_linear_weight(weight, 256)
        self.bias = linear.bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not x.numel():
            return x.new_empty((*x.shape[:-1], len(self.weight)))
        return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")


class _Float32(torch.nn.Module):
    """Half-precision logits tie often enough to change the winning option."""

    def __init__(self, head: torch.nn.Linear) -> None:
        super().__init__()
        self.weight = head.weight.float()
        self.bias = None if head.bias is None else head.bias.float()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(x.float(), self.weight, self.bias)


class _ReadRowsOnly(torch.nn.Module):
    """In a packed pass, gives zeros for the rows whose logits nobody reads."""

    def __init__(self, linear: torch.nn.Module) -> None:
        super().__init__()
        self.linear = linear

    @property
    def weight(self) -> Any:
        return self.linear.weight

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        current = CURRENT.get()
        if current is None or x.shape[:-1] != (1, current.size):
            return self.linear(x)
        read = self.linear(x[:, current.read])
        return read.new_zeros((1, current.size, read.shape[-1])).index_copy_(1, current.read, read)


def _is_linear(layer: torch.nn.Module) -> bool:
    return type(layer) is torch.nn.Linear  # A subclass, such as a router, does more.


def _has_onednn() -> bool:
    has_avx = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return has_avx and torch.backends.mkldnn.is_available()


def _unshared_layers(model: Any) -> list[str]:
    last = f".{model.config.get_text_config().num_hidden_layers - 1}."
    return [
        name
        for name, layer in model.named_modules()
        if _is_linear(layer)
        and "expert" not in name
        and UNSHARED.fullmatch(name.partition(last)[2])
    ]


def _replace(
    model: Any, chosen: Callable[[Any], bool], stand_in: Callable[[Any], torch.nn.Module]
) -> None:
    # By name, so that no list keeps a replaced layer's weights in memory.
    for name in [name for name, layer in model.named_modules() if chosen(layer)]:
        model.set_submodule(name, stand_in(model.get_submodule(name)))
        _return_freed_memory()


def _return_freed_memory() -> None:
    """glibc would keep the replaced weights' memory, which is half as much again as the model."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
