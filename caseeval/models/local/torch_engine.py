"""The PyTorch engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers

from caseeval.models.local import packing, torch_attention, torch_layers
from caseeval.models.local.packing import UNLIMITED, Unpackable
from caseeval.models.local.torch_attention import CURRENT, Pass, Slots
from caseeval.models.local.tree import Layout, Logits

CACHE_NAMES = ("cache", "past_key_values", "cache_params")  # by architecture and library version
ATTENTION_LAYERS = {"attention", "full_attention", "sliding_attention", "chunked_attention"}


class TorchEngine:
    def __init__(self, folder: Path, precision: str) -> None:
        transformers.logging.disable_progress_bar()
        transformers.AttentionInterface.register(torch_attention.NAME, torch_attention.attend)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.model = _load(folder, precision, self.device)
        self.stop_tokens = _stop_tokens(self.model, self.tokenizer)
        config = self.model.config.get_text_config()
        self.context = getattr(config, "max_position_embeddings", UNLIMITED)
        self.reach = packing.reach(config.to_dict())
        self.capacity = 0
        self._cache = Slots()
        self._is_altered = False
        obstacle = self._start_packing(config)
        if obstacle:
            packing.announce_fallback(config.model_type, obstacle)
            self.reach = 0
        if obstacle and self._is_altered:
            del self.model  # first, so that the weights are not in memory twice
            self.model = _load(folder, precision, self.device)

    def packed(self, tokens: list[int], layout: Layout) -> Logits:
        current = Pass(layout, self._cache, self.device)
        with torch.inference_mode(), self._attending(current):
            output = self.model(
                input_ids=torch.tensor([tokens], device=self.device),
                position_ids=torch.tensor([layout.positions], device=self.device),
                use_cache=False,
                logits_to_keep=current.read,
            )
            return output.logits[0].float().cpu().numpy()

    def plain(self, tokens: list[int], cache: Any, read: int) -> tuple[Logits, Any]:
        """The cache is held as the keyword argument by which the model takes it."""
        with torch.inference_mode():
            ids = torch.tensor([tokens], device=self.device)
            output = self.model(ids, use_cache=True, logits_to_keep=read, **(cache or {}))
            cache = next(({name: output[name]} for name in CACHE_NAMES if name in output), None)
            return output.logits[0, -read:].float().cpu().numpy(), cache

    def _start_packing(self, config: Any) -> str | None:
        """Returns what stands in the way, if anything does."""
        others = set(getattr(config, "layer_types", None) or ()) - ATTENTION_LAYERS
        if others:
            return f"it has {min(others)} layers"
        try:
            packing.verify(self, self._alter, self.model.dtype == torch.float32)
        except Unpackable as reason:
            return str(reason)
        self.capacity = packing.capacity(self._free_bytes(), self._cache.bytes_per_slot)
        self._cache = Slots(self.capacity)
        return None

    def _alter(self) -> None:
        self._is_altered = True
        torch_layers.speed_up(self.model)

    def _free_bytes(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.mem_get_info()[0]
        return psutil.virtual_memory().available

    @contextmanager
    def _attending(self, current: Pass) -> Iterator[None]:
        config = self.model.config.get_text_config()
        usual, config._attn_implementation = config._attn_implementation, torch_attention.NAME
        CURRENT.set(current)
        try:
            yield
        finally:
            CURRENT.set(None)
            config._attn_implementation = usual


def _load(folder: Path, precision: str, device: torch.device) -> Any:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=precision)
    return model.eval().requires_grad_(False).to(device)


def _stop_tokens(model: Any, tokenizer: Any) -> set[int]:
    configured = model.generation_config.eos_token_id
    listed = configured if isinstance(configured, list) else [configured]
    return {tokenizer.eos_token_id, *listed} - {None}
