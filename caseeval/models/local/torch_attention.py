"""Attention over the tree's slots, in PyTorch. Transformers calls `attend` in each layer."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from caseeval.models.local import kernels, packing
from caseeval.models.local.packing import Unpackable
from caseeval.models.local.tree import Layout

NAME = "caseeval_tree"
EXTRAS = ("softcap", "s_aux", "position_bias")  # what plain attention does not have
SPARE_SLOTS = 2048
MANY_READERS = 8  # rows that see the same slots, from which a matrix product is the quicker way
FEW_SLOTS = 128  # that a row sees, up to which it never is


class Slots:
    """Every layer's keys and values, in buffers that are written in place."""

    def __init__(self, expected: int = 0) -> None:
        self.buffers: dict[int, torch.Tensor] = {}  # (2, key heads, slots, head size)
        self.expected = expected  # slots to allocate; a CPU takes the memory only as they fill

    @property
    def bytes_per_slot(self) -> int:
        return sum(buffer[:, :, 0].nbytes for buffer in self.buffers.values())

    def buffer(self, layer: int, key: torch.Tensor, slots: int) -> torch.Tensor:
        """The layer's buffer, with at least this many slots for keys like `key`."""
        buffer = self.buffers.get(layer)
        if buffer is None or buffer.shape[2] < slots:
            size = max(slots, self.expected) + SPARE_SLOTS
            grown = key.new_empty((2, key.shape[1], size, key.shape[2]))
            if buffer is not None:
                grown[:, :, : buffer.shape[2]] = buffer
            buffer = self.buffers[layer] = grown
        return buffer


class _Attended(NamedTuple):
    output: torch.Tensor  # (key heads, rows × query heads per key head, head size)
    log_weight: torch.Tensor  # the log of the softmax's denominator


@dataclass(frozen=True)
class _Part:
    """Some rows, and slots that they attend over."""

    rows: slice
    slots: slice | torch.Tensor
    bias: torch.Tensor | None  # (rows × query heads per key head, slots): -inf where unseen

    def keys_and_values(self, buffer: torch.Tensor) -> torch.Tensor:
        if isinstance(self.slots, slice):
            return buffer[:, None, :, self.slots]
        _, key_heads, _, head_size = buffer.shape
        fetched = buffer.view(-1, head_size).index_select(0, self.slots)
        return fetched.view(2, 1, key_heads, -1, head_size)


class _Parts(NamedTuple):
    own: list[_Part]
    shared: list[_Part]


class Pass:
    """One packed pass."""

    def __init__(
        self, layout: Layout, cache: Slots, device: torch.device, is_float32: bool
    ) -> None:
        self.cache = cache
        self.device = device
        self.size = len(layout.slots)
        self.slots = torch.tensor(layout.slots, device=device)
        self.read = torch.tensor(layout.read, dtype=torch.long, device=device)
        self._end = max(layout.sees).bit_length()
        self._layer = 0
        self._parts: dict[tuple[int, ...], _Parts] = {}  # by the shape of a layer's heads
        self._listed: tuple[Any, Any] | None = None  # each row's own slots, for `kernels.attend`
        if device.type == "cpu":
            self._plan = packing.plan(layout, packing.CPU_START)
            if is_float32:
                self._list_if_scattered(layout)
        else:
            self._plan = packing.Plan(packing.split(layout.sees, packing.GPU_START), shared=[])

    def attend(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float | None
    ) -> torch.Tensor:
        """Each is (rows, heads, head size), as is the result."""
        buffer = self.cache.buffer(self._layer, key, self._end)
        self._layer += 1
        buffer.index_copy_(2, self.slots, torch.stack([key, value]).transpose(1, 2))
        _, key_heads, head_size = key.shape
        group = query.shape[1] // key_heads
        # Query heads that share a key head become extra rows, so the keys are not copied for each.
        grouped = query.unflatten(1, (key_heads, group)).transpose(0, 1).flatten(1, 2)[None]
        parts = self._parts_for(buffer, group)
        if self._listed:
            scale = scale or head_size**-0.5
            given = (grouped[0].contiguous().numpy(), buffer.numpy(), *self._listed, scale)
            found = kernels.launch(kernels.attend, torch.get_num_threads(), *given)
            own = [_Attended(*(torch.from_numpy(each)[None] for each in found))]
            output = _merged(own, parts.shared, grouped, buffer, scale)
        elif parts.shared:
            own = [_weigh(part, grouped, buffer, scale) for part in parts.own]
            output = _merged(own, parts.shared, grouped, buffer, scale)
        else:
            output = torch.cat([_attend(part, grouped, buffer, scale) for part in parts.own], dim=2)
        by_row = output.unflatten(2, (self.size, group)).transpose(1, 2)
        return by_row.reshape(self.size, -1, head_size)

    def _list_if_scattered(self, layout: Layout) -> None:
        """Replies under way each have slots of their own, which a product would have to copy."""
        shared = [
            own for own in self._plan.shared if own.rows.stop - own.rows.start >= MANY_READERS
        ]
        visible = packing.scattered(layout, shared)
        rows, slots = np.nonzero(visible)
        if len(slots) <= max(FEW_SLOTS * self.size, MANY_READERS * visible.any(0).sum()):
            self._listed = np.searchsorted(rows, np.arange(self.size + 1)), slots.copy()
            self._plan = packing.Plan([], shared)

    def _parts_for(self, buffer: torch.Tensor, group: int) -> _Parts:
        shape = (*buffer.shape, group)
        if shape not in self._parts:
            self._parts[shape] = _Parts(
                [self._part(block, buffer, group) for block in self._plan.blocks],
                [self._part(block, buffer, group) for block in self._plan.shared],
            )
        return self._parts[shape]

    def _part(self, block: packing.Block, buffer: torch.Tensor, group: int) -> _Part:
        rows = slice(block.rows.start * group, block.rows.stop * group)
        bias = None
        if not block.visible.all():
            unseen = torch.from_numpy(np.where(block.visible, np.float32(0), -np.inf))
            bias = unseen.to(self.device, buffer.dtype).repeat_interleave(group, dim=0)
        return _Part(rows, self._index(block.slots, buffer), bias)

    def _index(self, slots: NDArray[np.intp], buffer: torch.Tensor) -> slice | torch.Tensor:
        """Adjacent slots need no copy. Others are fetched as rows of the flattened buffer."""
        if slots[-1] - slots[0] + 1 == len(slots):
            return slice(int(slots[0]), int(slots[-1]) + 1)
        _, key_heads, size, _ = buffer.shape
        starts = np.arange(2 * key_heads)[:, None] * size
        return torch.from_numpy((starts + slots).ravel()).to(self.device)


# Not every model hands its keyword arguments down to its layers.
CURRENT: ContextVar[Pass | None] = ContextVar("packed pass", default=None)


def attend(
    _module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: Any = None,
    *,
    scaling: float | None = None,
    **settings: Any,
) -> tuple[torch.Tensor, None]:
    extras = [name for name in EXTRAS if settings.get(name) is not None]
    if attention_mask is not None:
        extras.append("a mask of its own")
    if extras:
        raise Unpackable(f"its attention has {extras[0]}")
    current = CURRENT.get()
    assert current
    value_size = value.shape[3]
    if value_size < key.shape[3]:  # as in latent attention
        value = torch.nn.functional.pad(value, (0, key.shape[3] - value_size))
    query, key, value = (own[0].transpose(0, 1) for own in (query, key, value))
    return current.attend(query, key, value, scaling)[None, ..., :value_size], None


def _attend(
    part: _Part, query: torch.Tensor, buffer: torch.Tensor, scale: float | None
) -> torch.Tensor:
    keys, values = part.keys_and_values(buffer)
    return torch.nn.functional.scaled_dot_product_attention(
        query[:, :, part.rows], keys, values, part.bias, scale=scale
    )


def _weigh(
    part: _Part, query: torch.Tensor, buffer: torch.Tensor, scale: float | None
) -> _Attended:
    """The CPU kernel behind `_attend`, which also says how much weight these slots drew."""
    keys, values = part.keys_and_values(buffer)
    kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default
    return _Attended(
        *kernel(query[:, :, part.rows], keys, values, attn_mask=part.bias, scale=scale)
    )


def _merged(
    own: list[_Attended],
    shared: list[_Part],
    query: torch.Tensor,
    buffer: torch.Tensor,
    scale: float | None,
) -> torch.Tensor:
    """One softmax over all that each row sees, from separate ones over its parts."""
    output, log_weight = (
        own[0] if len(own) == 1 else (torch.cat(each, 2) for each in zip(*own, strict=True))
    )
    for part in shared:
        more = _weigh(part, query, buffer, scale)
        so_far = log_weight[:, :, part.rows]
        share = torch.sigmoid(more.log_weight - so_far)
        output[:, :, part.rows].lerp_(more.output, share[..., None].to(output.dtype))
        so_far.copy_(torch.logaddexp(so_far, more.log_weight))
    return output
