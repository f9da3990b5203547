"""The PyTorch engine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import psutil
import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import silu

from caseeval.models.local import packing, torch_attention, torch_weights
from caseeval.models.local.cores import Cores
from caseeval.models.local.files import Files
from caseeval.models.local.packing import UNLIMITED, UNSHARED, Unpackable
from caseeval.models.local.torch_attention import CURRENT, Pass, Slots
from caseeval.models.local.torch_weights import FAMILIES
from caseeval.models.local.tree import Layout, Logits

CACHE_NAMES = ("cache", "past_key_values", "cache_params")  # by architecture and library version
ATTENTION_LAYERS = {"attention", "full_attention", "sliding_attention", "chunked_attention"}
# Not cuDNN's, which plans each new shape for up to half a second, and every pass has one.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
MOST_THREADS = torch.get_num_threads()
Step = Callable[[torch.Tensor], torch.Tensor]


class TorchEngine:
    def __init__(self, files: Files, precision: str) -> None:
        transformers.logging.disable_progress_bar()
        transformers.AttentionInterface.register(torch_attention.NAME, torch_attention.attend)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.cores = Cores(MOST_THREADS)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(files.tokenizer)
        self.model = torch_weights.load(files, precision, self.device, len(self.tokenizer))
        self.stop_tokens = _stop_tokens(self.model, self.tokenizer)
        self.repetition_penalty = files.repetition_penalty
        config = self.model.config.get_text_config()
        self.context = getattr(config, "max_position_embeddings", UNLIMITED)
        self.reach = packing.reach(config.to_dict())
        self.capacity = 0
        self.cheap_rows = 4 if self.device.type == "cpu" else 16
        self._cache = Slots()
        self._decoder: Decoder | None = None
        self._is_float32 = precision == "float32" or self.model.dtype == torch.float32
        with packing.falling_back(self, config.model_type):
            self._start_packing(config)
            self._make_cache()

    def packed(self, tokens: list[int], layout: Layout) -> Logits:
        current = Pass(layout, self._cache, self.device, self._is_float32)
        ids, positions = (
            torch.tensor(own, device=self.device) for own in (tokens, layout.positions)
        )
        with self._running():
            if self._decoder:
                return self._decoder(ids, positions, current).numpy()
            with self._attending(current):
                output = self.model(
                    input_ids=ids[None],
                    position_ids=positions[None],
                    use_cache=False,
                    logits_to_keep=current.read,
                )
            return output.logits[0].float().cpu().numpy()

    def plain(self, tokens: list[int], cache: Any, read: int) -> tuple[Logits, Any]:
        """The cache is held as the keyword argument by which the model takes it."""
        with self._running():
            ids = torch.tensor([tokens], device=self.device)
            output = self.model(ids, use_cache=True, logits_to_keep=read, **(cache or {}))
            cache = next(({name: output[name]} for name in CACHE_NAMES if name in output), None)
            return output.logits[0, -read:].float().cpu().numpy(), cache

    @staticmethod
    def log_total(logits: Logits) -> float:
        """By lm-eval's kernel, whose rounding adds up to 0.002 over a hundred tokens."""
        return float(logits.max()) - float(torch.from_numpy(logits).log_softmax(0).max())

    @staticmethod
    def return_memory() -> None:
        torch_weights.return_freed_memory()
        torch.cuda.empty_cache()

    def _start_packing(self, config: Any) -> None:
        if others := set(getattr(config, "layer_types", None) or ()) - ATTENTION_LAYERS:
            raise Unpackable(f"it has {min(others)} layers")
        is_float32 = self._is_float32
        if self.model.config.model_type in FAMILIES and is_float32 and self.device.type == "cpu":
            with suppress(Unpackable):
                return packing.verify(self, self._use_decoder, is_float32)
            self._decoder, self._cache = None, Slots()
        return packing.verify(self, self._skip_unread_rows, is_float32)

    def _use_decoder(self) -> None:
        self._decoder = Decoder(self.model)

    def _skip_unread_rows(self) -> None:
        last = f".{self.model.config.get_text_config().num_hidden_layers - 1}."
        for name, layer in list(self.model.named_modules()):
            is_linear = isinstance(layer, torch_weights.Linear)
            is_unshared = "expert" not in name and UNSHARED.fullmatch(name.partition(last)[2])
            if is_unshared and (is_linear or torch_weights.is_linear(layer)):
                self.model.set_submodule(name, _ReadRowsOnly(layer))

    def _make_cache(self) -> None:
        on_gpu = self.device.type == "cuda"
        free = torch.cuda.mem_get_info()[0] if on_gpu else psutil.virtual_memory().available
        self.capacity = packing.capacity(free, self._cache.bytes_per_slot)
        self._cache = Slots(self.capacity)

    @contextmanager
    def _running(self) -> Iterator[None]:
        if (threads := self.cores.free()) != torch.get_num_threads():
            torch.set_num_threads(threads)
        with torch.inference_mode(), sdpa_kernel(KERNELS):
            yield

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


def _stop_tokens(model: Any, tokenizer: Any) -> set[int]:
    configured = model.generation_config.eos_token_id
    listed = configured if isinstance(configured, list) else [configured]
    return {tokenizer.eos_token_id, *listed} - {None}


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


class _Layer(NamedTuple):
    before_attention: Step
    query: Step
    key: Step
    value: Step
    query_norm: Step | None
    key_norm: Step | None
    output: Step
    scale: float
    before_mlp: Step
    mlp: Step


class Decoder:
    """A packed pass through a model of Llama's shape, in a third of Transformers' operations.

    For one token, the Python between the multiplications took as long as they did. The engine
    checks this against the model's own code when it loads.
    """

    def __init__(self, model: Any) -> None:
        config, body = model.config, model.model
        self._embed, self._rotary = body.embed_tokens, body.rotary_emb
        self._layers = list(map(_layer, body.layers))
        self._norm, self._head = _norm(body.norm), model.get_output_embeddings()
        self._head_size = body.layers[0].self_attn.head_dim
        self._embedding_factor = getattr(config, "embedding_multiplier", 1.0)
        self._residual_factor = getattr(config, "residual_multiplier", 1.0)
        self._logit_divisor = getattr(config, "logits_scaling", 1.0)

    def __call__(
        self, tokens: torch.Tensor, positions: torch.Tensor, current: Pass
    ) -> torch.Tensor:
        x = self._embed(tokens) * self._embedding_factor  # (rows, width)
        cos, sin = (angles[0, :, None] for angles in self._rotary(x, positions[None]))
        half, heads = self._head_size // 2, (len(x), -1, self._head_size)
        sin = torch.cat([-sin[..., :half], sin[..., half:]], -1)

        def turned(vectors: torch.Tensor, norm: Step | None) -> torch.Tensor:
            vectors = norm(vectors.view(heads)) if norm else vectors.view(heads)
            return torch.addcmul(vectors * cos, vectors.roll(half, -1), sin)

        for layer in self._layers:
            normed = layer.before_attention(x)
            key, value = turned(layer.key(normed), layer.key_norm), layer.value(normed).view(heads)
            query = turned(layer.query(normed), layer.query_norm)
            attended = current.attend(query, key, value, layer.scale).flatten(1)
            if layer is self._layers[-1]:  # No later token reads the rest of this layer.
                x, attended = x[current.read], attended[current.read]
            x.add_(layer.output(attended), alpha=self._residual_factor)
            x.add_(layer.mlp(layer.before_mlp(x)), alpha=self._residual_factor)
        return self._head(self._norm(x) / self._logit_divisor)


def _layer(layer: Any) -> _Layer:
    attention = layer.self_attn
    norms = [getattr(attention, name, None) for name in ("q_norm", "k_norm")]
    query_norm, key_norm = (None if own is None else _norm(own) for own in norms)
    return _Layer(
        _norm(layer.input_layernorm),
        attention.q_proj.forward,
        attention.k_proj.forward,
        attention.v_proj.forward,
        query_norm,
        key_norm,
        attention.o_proj.forward,
        attention.scaling,
        _norm(layer.post_attention_layernorm),
        _mlp(layer),
    )


def _norm(module: Any) -> Step:
    weight, epsilon = module.weight.data, module.variance_epsilon
    return lambda x: torch.rms_norm(x, weight.shape, weight, epsilon)


def _mlp(layer: Any) -> Step:
    if hasattr(layer, "shared_mlp"):
        both, down = layer.shared_mlp.input_linear.forward, layer.shared_mlp.output_linear.forward

        def joined(x: torch.Tensor) -> torch.Tensor:
            gate, up = both(x).chunk(2, -1)
            return down(silu(gate).mul_(up))

        return joined
    gate, up, down = (getattr(layer.mlp, f"{name}_proj").forward for name in ("gate", "up", "down"))
    return lambda x: down(silu(gate(x), inplace=True).mul_(up(x)))
