"""The PyTorch engine."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from caseeval.models.local.tree import PLAIN_ATTENTION, UNLIMITED, Logprobs, Mask

TREE_ATTENTION = "caseeval_tree"
ADAPTIVE_ROPES = ("dynamic", "longrope")  # they depend on the longest sequence in the pass
CACHE_NAMES = ("cache", "past_key_values", "cache_params")  # by architecture and library version
BLOCK_ROWS = 64
DENSE = 0.9  # where a block sees this share of the slots, a view of all is cheaper than a copy
SPARE_SLOTS = 512


class TorchEngine:
    def __init__(self, folder: Path, precision: str) -> None:
        transformers.logging.disable_progress_bar()
        config = transformers.AutoConfig.from_pretrained(folder)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.context = getattr(config.get_text_config(), "max_position_embeddings", UNLIMITED)
        self.packs = _can_pack(config)
        self.model = _load(folder, precision, self.packs).to(self.device)
        self.stop_tokens = _stop_tokens(self.model, self.tokenizer)
        self.cache = _Slots()
        if not self.packs:
            return
        if self.model.dtype != torch.float32:
            # Half-precision logits tie often enough to change the winning option.
            head = self.model.lm_head
            head.weight = torch.nn.Parameter(head.weight.float(), requires_grad=False)
        elif self.device.type == "cpu" and _can_prepack():
            _prepack(self.model)

    def packed(
        self, tokens: list[int], positions: list[int], mask: Mask, rows: list[int]
    ) -> Logprobs:
        with torch.inference_mode():
            output = self.model.model(
                input_ids=torch.tensor([tokens], device=self.device),
                position_ids=torch.tensor([positions], device=self.device),
                use_cache=False,
                tree_cache=self.cache,
                tree_blocks=self._blocks(mask),
                tree_end=mask.shape[1],
            )
            if not rows:
                return np.empty((0, 0), np.float32)
            hidden = output.last_hidden_state[0, rows].float()
            return _log_softmax(self.model.lm_head(hidden))

    def plain(self, tokens: list[int], cache: Any, rows: list[int]) -> tuple[Logprobs, Any]:
        """The cache is held as the keyword argument by which the model takes it."""
        with torch.inference_mode():
            ids = torch.tensor([tokens], device=self.device)
            output = self.model(ids, use_cache=True, logits_to_keep=len(rows), **(cache or {}))
            cache = next(({name: output[name]} for name in CACHE_NAMES if name in output), None)
            return _log_softmax(output.logits[0, -len(rows) :]), cache

    def _blocks(self, mask: Mask) -> list["_Block"]:
        size = BLOCK_ROWS if self.device.type == "cpu" else len(mask)
        return [self._block(mask, slice(at, at + size)) for at in range(0, len(mask), size)]

    def _block(self, mask: Mask, rows: slice) -> "_Block":
        seen = np.flatnonzero(mask[rows].any(0))
        dense = len(seen) > DENSE * seen[-1]
        slots = slice(0, int(seen[-1]) + 1) if dense else seen
        visible = mask[rows][:, slots]
        bias = torch.from_numpy(np.where(visible, np.float32(0), -np.inf))
        config = self.model.config
        heads_per_key = config.num_attention_heads // config.num_key_value_heads
        bias = bias.to(self.device, self.model.dtype).repeat(heads_per_key, 1)
        if dense:
            return _Block(rows, slots, bias)
        return _Block(rows, torch.from_numpy(seen).to(self.device), bias)


def _can_pack(config: Any) -> bool:
    if config.model_type not in PLAIN_ATTENTION or getattr(config, "sliding_window", None):
        return False
    rope = getattr(config, "rope_parameters", None) or {}
    return rope.get("rope_type") not in ADAPTIVE_ROPES


def _load(folder: Path, precision: str, packs: bool) -> Any:
    transformers.AttentionInterface.register(TREE_ATTENTION, _attend)
    attention = {"attn_implementation": TREE_ATTENTION} if packs else {}
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=precision, **attention)
    return model.eval().requires_grad_(False)


def _stop_tokens(model: Any, tokenizer: Any) -> set[int]:
    configured = model.generation_config.eos_token_id
    listed = configured if isinstance(configured, list) else [configured]
    return {tokenizer.eos_token_id, *listed} - {None}


def _log_softmax(logits: torch.Tensor) -> Logprobs:
    return logits.float().log_softmax(-1).cpu().numpy()


@dataclass(frozen=True)
class _Block:
    """A few new tokens, with only the slots that they see: most of a packed row is other items."""

    rows: slice
    slots: Any  # a slice, or a tensor of indices
    bias: torch.Tensor  # (query heads per key head × rows, slots): 0 where seen, else -inf

    def seen_in(self, buffer: torch.Tensor) -> torch.Tensor:
        if isinstance(self.slots, slice):
            return buffer[..., self.slots, :]
        return buffer.index_select(3, self.slots)


class _Slots:
    """Every layer's keys and values, in buffers that are written in place."""

    def __init__(self) -> None:
        self.buffers: dict[int, torch.Tensor] = {}  # (2, 1, key heads, slots, head size)

    def write(self, layer: int, key: torch.Tensor, value: torch.Tensor, end: int) -> torch.Tensor:
        """Put the new keys and values in the slots just before `end`, and give the whole buffer."""
        _, key_heads, new, head_size = key.shape
        start = end - new
        buffer = self.buffers.get(layer)
        if buffer is None or buffer.shape[3] < end:
            grown = key.new_empty((2, 1, key_heads, end + SPARE_SLOTS, head_size))
            if buffer is not None:
                grown[..., :start, :] = buffer[..., :start, :]
            buffer = self.buffers[layer] = grown
        buffer[0, ..., start:end, :] = key
        buffer[1, ..., start:end, :] = value
        return buffer


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    _mask: Any,
    *,
    scaling: float,
    tree_cache: _Slots,
    tree_blocks: list[_Block],
    tree_end: int,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Attention over the tree's slots. Transformers calls it in each layer."""
    heads, key_heads, head_size = query.shape[1], key.shape[1], query.shape[3]
    buffer = tree_cache.write(module.layer_idx, key, value, tree_end)
    outputs = []
    for block in tree_blocks:
        keys, values = block.seen_in(buffer)
        # Query heads that share a key head become extra rows, so the keys are not copied for each.
        grouped = query[:, :, block.rows].reshape(1, key_heads, -1, head_size)
        output = torch.nn.functional.scaled_dot_product_attention(
            grouped, keys, values, block.bias, scale=scaling
        )
        outputs.append(output.reshape(1, heads, -1, head_size).transpose(1, 2))
    return torch.cat(outputs, dim=1), None


class _Prepacked(torch.nn.Module):
    """A float32 linear layer on oneDNN, whose weights are laid out once and not in every call."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight, 256)
        self.bias = linear.bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")


def _can_prepack() -> bool:
    has_avx = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return has_avx and torch.backends.mkldnn.is_available()


def _prepack(module: torch.nn.Module) -> None:
    # By name, so that no list keeps a replaced layer's weights in memory.
    for name in [name for name, _ in module.named_children()]:
        child = getattr(module, name)
        if isinstance(child, torch.nn.Linear):
            setattr(module, name, _Prepacked(child))
        else:
            _prepack(child)
