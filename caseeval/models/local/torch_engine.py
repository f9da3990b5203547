"""The PyTorch engine."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from caseeval.models.local.tree import Logprobs

PLAIN_ATTENTION = ("llama", "mistral", "qwen2", "qwen3")
BLOCK = 64
CACHE_NAMES = (
    "cache",
    "past_key_values",
    "cache_params",
)  # by architecture and transformers version


class TorchEngine:
    def __init__(self, folder: Path, precision: str) -> None:
        transformers.logging.disable_progress_bar()
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        config = transformers.AutoConfig.from_pretrained(folder)
        self.context = getattr(config.get_text_config(), "max_position_embeddings", 1 << 20)
        rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type")
        self.packs = (
            config.model_type in PLAIN_ATTENTION
            and not getattr(config, "sliding_window", None)
            and rope
            not in ("dynamic", "longrope")  # these depend on the longest sequence in the pass
        )
        transformers.AttentionInterface.register("caseeval_tree", _attend)
        attention = {"attn_implementation": "caseeval_tree"} if self.packs else {}
        self.model = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=precision, **attention
        )
        self.model.to(self.device).eval().requires_grad_(False)
        ends = self.model.generation_config.eos_token_id
        self.stop_tokens = {
            self.tokenizer.eos_token_id,
            *(ends if isinstance(ends, list) else [ends]),
        } - {None}
        self.layers: dict[
            int, torch.Tensor
        ] = {}  # (keys and values, 1, kv heads, slots, head size)
        if self.packs and self.model.dtype != torch.float32:
            # Half-precision logits tie often enough to change the winning option.
            self.model.lm_head.weight = torch.nn.Parameter(
                self.model.lm_head.weight.float(), requires_grad=False
            )
        elif (
            self.packs
            and self.device.type == "cpu"
            and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        ):
            _prepack(self.model)

    def packed(
        self, tokens: list[int], positions: list[int], mask: NDArray[np.bool_], rows: list[int]
    ) -> Logprobs:
        with torch.inference_mode():
            hidden = self.model.model(
                input_ids=torch.tensor([tokens], device=self.device),
                position_ids=torch.tensor([positions], device=self.device),
                use_cache=False,
                tree_layers=self.layers,
                tree_blocks=self._blocks(mask),
                tree_end=mask.shape[1],
            ).last_hidden_state[0, rows]
            if not rows:
                return np.empty((0, 0), np.float32)
            return self.model.lm_head(hidden.float()).log_softmax(-1).cpu().numpy()

    def _blocks(self, mask: NDArray[np.bool_]) -> list[tuple[slice, Any, torch.Tensor]]:
        """A few rows at a time, with only the slots that they see: most of a packed row is other items."""
        config, blocks = self.model.config, []
        size = BLOCK if self.device.type == "cpu" else len(mask)
        for start in range(0, len(mask), size):
            own = mask[start : start + size]
            seen = np.flatnonzero(own.any(0))
            dense = len(seen) > 0.9 * seen[-1]  # then a view is cheaper than a copy
            slots = slice(0, int(seen[-1]) + 1) if dense else seen
            bias = torch.from_numpy(np.where(own[:, slots], np.float32(0), -np.inf)).to(
                self.device, self.model.dtype
            )
            bias = bias.repeat(config.num_attention_heads // config.num_key_value_heads, 1)
            blocks.append(
                (
                    slice(start, start + size),
                    slots if dense else torch.from_numpy(seen).to(self.device),
                    bias,
                )
            )
        return blocks

    def plain(self, tokens: list[int], cache: Any, rows: list[int]) -> tuple[Logprobs, Any]:
        with torch.inference_mode():
            ids = torch.tensor([tokens], device=self.device)
            # The wanted rows are always the last ones.
            output = self.model(ids, use_cache=True, logits_to_keep=len(rows), **(cache or {}))
            cache = next(({name: output[name]} for name in CACHE_NAMES if name in output), None)
            return output.logits[0, -len(rows) :].float().log_softmax(-1).cpu().numpy(), cache


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    _mask: Any,
    **given: Any,
) -> tuple[torch.Tensor, None]:
    """Attention over the tree's slots, in a buffer that is written in place."""
    layers, end = given["tree_layers"], given["tree_end"]
    _, heads, new, size = query.shape
    buffer = layers.get(module.layer_idx)
    if buffer is None or buffer.shape[3] < end:
        grown = key.new_empty((2, 1, key.shape[1], end + 512, size))
        if buffer is not None:
            grown[..., : end - new, :] = buffer[..., : end - new, :]
        buffer = layers[module.layer_idx] = grown
    buffer[0, ..., end - new : end, :], buffer[1, ..., end - new : end, :] = key, value
    outputs = []
    for rows, slots, bias in given["tree_blocks"]:
        seen = buffer[..., slots, :] if isinstance(slots, slice) else buffer.index_select(3, slots)
        # Query heads that share a key head become extra rows, so the keys are not copied for each.
        grouped = query[:, :, rows].reshape(1, key.shape[1], -1, size)
        output = torch.nn.functional.scaled_dot_product_attention(
            grouped, *seen, bias, scale=given["scaling"]
        )
        outputs.append(output.reshape(1, heads, -1, size).transpose(1, 2))
    return torch.cat(outputs, dim=1), None


class _Prepacked(torch.nn.Module):
    """A float32 linear layer on oneDNN, whose weights are laid out for the CPU once, not in every call."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.packed, self.bias = (
            torch.ops.mkldnn._reorder_linear_weight(linear.weight, 256),
            linear.bias,
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")


def _prepack(module: torch.nn.Module) -> None:
    if not torch.backends.mkldnn.is_available():
        return
    for name in [name for name, _ in module.named_children()]:
        child = getattr(module, name)
        if isinstance(child, torch.nn.Linear):
            setattr(module, name, _Prepacked(child))
        else:
            _prepack(child)
