"""From a request to tokens, minding the boundary between prompt and option."""

from functools import lru_cache
from os.path import commonprefix
from typing import Any

from caseeval.errors import InputError
from caseeval.models.local.scoring import Path, Question
from caseeval.models.types import Request

TAIL = 8  # prompt tokens that are encoded again with each option


class Prompter:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self._options = lru_cache(256)(self._encode_options)

    def text(self, request: Request) -> str:
        system = [{"role": "system", "content": request.system}] if request.system else []
        messages = system + request.messages
        if not self.tokenizer.chat_template:
            return (
                (self.tokenizer.bos_token or "")
                + "\n\n".join(m["content"] for m in messages)
                + request.prefill
            )
        text = self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        if text.rstrip().endswith("<think>"):  # a template that ignores enable_thinking
            text += "\n</think>\n\n"
        return text + request.prefill

    def encode(self, text: str) -> list[int]:
        # The template has already written the start token.
        return self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]

    def question(self, text: str, options: list[str]) -> Question:
        context = self.encode(text)
        tail = self.tokenizer.decode(context[-TAIL:], clean_up_tokenization_spaces=False)
        if not text.endswith(tail) or self.encode(tail) != context[-TAIL:]:
            tail = text
        merged, paths = self._options(tail, tuple(options))
        if merged >= len(context):
            raise InputError(
                "The prompt is too short to score options after it. Add some text before them."
            )
        return Question(context[: len(context) - merged], paths)

    def _encode_options(self, tail: str, options: tuple[str, ...]) -> tuple[int, tuple[Path, ...]]:
        """One token can span the end of the prompt and an option. Scoring then starts before it, for all."""
        own, joined = self.encode(tail), [self.encode(tail + option) for option in options]
        start = min(len(commonprefix([own, *joined])), *(len(tokens) - 1 for tokens in joined))
        paths = tuple(tuple(tokens[start:]) for tokens in joined)
        if len(set(paths)) < len(paths):
            raise InputError(
                f"This model's tokenizer cannot tell some of these options apart: {list(options)}."
            )
        return len(own) - start, paths
