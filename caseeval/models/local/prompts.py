"""From a request to tokens, minding the boundary between prompt and option."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from caseeval.errors import InputError
from caseeval.models.local import history
from caseeval.models.local.history import Turn
from caseeval.models.local.scoring import Question
from caseeval.models.local.tree import Tokens
from caseeval.models.types import Json, Request

TAIL = 8  # prompt tokens that are encoded again with each option


@dataclass(frozen=True)
class _Options:
    """One token can span the end of the prompt and an option. Scoring starts before it, for all."""

    taken_from_prompt: int
    tokens: tuple[Tokens, ...]


class Prompter:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self._options_after = lru_cache(256)(self._encode_options)

    def text(self, request: Request) -> str:
        """All that the model reads: the conversation in its template, and then the prefill."""
        from jinja2 import TemplateError

        system: list[Turn] = []
        if request.system:
            system.append({"role": "system", "content": request.system})
        tools = [{"type": "function", "function": tool} for tool in request.tools or ()]
        for turns in self._native_forms(request, tools):
            with suppress(TemplateError, TypeError):  # This is how a template declines a form.
                return self._render([*system, *turns], tools) + request.prefill
        turns = history.with_tools_as_text(request.messages)
        return self._render([*system, *turns], tools) + request.prefill

    def encode(self, text: str) -> list[int]:
        # The template has already written the start token.
        return self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]

    def question(self, text: str, options: list[str]) -> Question:
        context = self.encode(text)
        encoded = self._options_after(self._tail(text, context), tuple(options))
        kept = len(context) - encoded.taken_from_prompt
        if kept <= 0:
            raise InputError(
                "The prompt is too short to score options after it. Add some text before them."
            )
        return Question(context[:kept], encoded.tokens)

    def _native_forms(self, request: Request, tools: list[Json]) -> list[list[Turn]]:
        """The ways to give the template earlier calls, best first. None if it would drop them."""
        has_calls = any(message.get("tool_calls") for message in request.messages)
        if not has_calls or not self.tokenizer.chat_template:
            return []
        if "tool_calls" not in self.tokenizer.get_chat_template(tools=tools or None):
            return []
        turns = history.with_native_calls(request.messages)
        return [turns, history.one_call_a_turn(turns), history.with_results_closed(turns)]

    def _render(self, turns: list[Turn], tools: list[Json]) -> str:
        if not self.tokenizer.chat_template:
            start = self.tokenizer.bos_token or ""
            return start + "\n\n".join(turn["content"] for turn in turns)
        text = self.tokenizer.apply_chat_template(
            turns,
            tools=tools or None,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
        if text.rstrip().endswith("<think>"):  # a template that ignores enable_thinking
            text += "\n</think>\n\n"
        return text

    def _tail(self, text: str, context: list[int]) -> str:
        """The end of the prompt, if it has the same tokens by itself; else the whole prompt."""
        tail = self.tokenizer.decode(context[-TAIL:], clean_up_tokenization_spaces=False)
        stands_alone = text.endswith(tail) and self.encode(tail) == context[-TAIL:]
        return tail if stands_alone else text

    def _encode_options(self, tail: str, options: tuple[str, ...]) -> _Options:
        bare = self.encode(tail)
        joined = [self.encode(tail + option) for option in options]
        shortest = min(map(len, joined))
        start = min(shared_length([bare, *joined]), shortest - 1)  # Each option keeps a token.
        endings = tuple(tuple(tokens[start:]) for tokens in joined)
        if len(set(endings)) < len(endings):
            raise InputError(
                f"This model's tokenizer cannot tell some of these options apart: {list(options)}."
            )
        return _Options(len(bare) - start, endings)


def shared_length(sequences: Sequence[Sequence[int]]) -> int:
    """How many leading tokens all the sequences have in common."""
    for length, tokens in enumerate(zip(*sequences, strict=False)):
        if len(set(tokens)) > 1:
            return length
    return min(map(len, sequences))
