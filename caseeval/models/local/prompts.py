"""From a request to tokens, minding the boundary between prompt and option."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from caseeval.errors import InputError
from caseeval.models.local.scoring import Question, Tokens
from caseeval.models.types import Request

TAIL = 8  # prompt tokens that are encoded again with each option
Turn = Mapping[str, Any]  # a message, as a chat template reads it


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
        turns = _with_tools_as_text(request.messages)
        if request.system:
            turns.insert(0, {"role": "system", "content": request.system})
        return self._render(turns) + request.prefill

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

    def _render(self, turns: list[Turn]) -> str:
        if not self.tokenizer.chat_template:
            start = self.tokenizer.bos_token or ""
            return start + "\n\n".join(turn["content"] for turn in turns)
        text = self.tokenizer.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=True, enable_thinking=False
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


def _with_tools_as_text(messages: Sequence[Turn]) -> list[Turn]:
    """Write tool calls into the assistant's text, and their results into the user's next turn.

    Many templates know no tool role, drop `tool_calls`, or insist that the two speakers alternate.
    """
    turns: list[Turn] = []
    after_result = False
    for message in messages:
        turn = _as_text(message)
        if after_result and turn["role"] == "user":
            turn = {"role": "user", "content": f"{turns.pop()['content']}\n{turn['content']}"}
        turns.append(turn)
        after_result = message["role"] == "tool"
    return turns


def _as_text(message: Turn) -> Turn:
    if message["role"] == "tool":
        heading = "Tool error" if message.get("is_error") else "Tool result"
        return {"role": "user", "content": f"{heading}: {_written(message.get('content'))}"}
    if not message.get("tool_calls"):
        return message
    lines = [_written(message["content"])] if message.get("content") else []
    for call in message["tool_calls"]:
        function = call["function"]
        lines.append(f"Tool call: {function['name']}({_written(function.get('arguments', ''))})")
    return {"role": message["role"], "content": "\n".join(lines)}


def _written(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
