"""Tiny random models with a token for each byte, and their libraries' own plain passes."""

import json

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from scipy.special import log_softmax

END = 256
SIZES = {
    "vocab_size": END + 1,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "initializer_range": 0.3,
    "bos_token_id": END,
    "eos_token_id": END,
    "pad_token_id": END,
}


def save_tiny(folder, model_type="llama", **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **SIZES | settings)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    _byte_tokenizer().save_pretrained(folder)
    # mlx-lm reads the settings as published models have them.
    saved = json.loads((folder / "config.json").read_text())
    rope = saved.get("rope_parameters") or {}
    published = {"rope_theta": rope.get("rope_theta", 10000.0), **settings}
    (folder / "config.json").write_text(json.dumps(saved | published))
    return folder


def _byte_tokenizer():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    core = tokenizers.Tokenizer(tokenizers.models.BPE({c: i for i, c in enumerate(alphabet)}, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<end>", chat_template="{{ messages[-1].content }}"
    )


class Plain:
    """A model as its library loads it, run on one whole sequence at a time with no cache."""

    def __init__(self, engine, folder):
        self.engine = engine
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        if engine == "mlx":
            self.model, _ = pytest.importorskip("mlx_lm").load(str(folder))
        else:
            self.model = transformers.AutoModelForCausalLM.from_pretrained(folder).eval()

    def logits(self, tokens):
        if self.engine == "mlx":
            import mlx.core as mx

            return np.array(self.model(mx.array([tokens]))[0])
        with torch.no_grad():
            return self.model(torch.tensor([tokens]), use_cache=False).logits[0].numpy()

    def logprob(self, prompt, option):
        start, tokens = len(self.encode(prompt)), self.encode(prompt + option)
        steps = range(start, len(tokens))
        return sum(log_softmax(self.logits(tokens[:at])[-1])[tokens[at]] for at in steps)

    def greedy(self, prompt, most):
        context, written = self.encode(prompt), []
        while len(written) < most:
            token = int(self.logits(context + written)[-1].argmax())
            if token == END:
                break
            written.append(token)
        return self.tokenizer.decode(written)

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)
