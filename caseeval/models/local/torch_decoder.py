"""A packed pass through a model of Llama's shape, in a third of Transformers' operations.

For one token, the Python between the multiplications took as long as they did. The engine checks
this against the model's own code when it loads.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn.functional import silu

from caseeval.models.local.torch_attention import Pass

FAMILIES = ("llama", "mistral", "qwen2", "qwen3", "granite", "granitemoehybrid")
Step = Callable[[torch.Tensor], torch.Tensor]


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
