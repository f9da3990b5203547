"""From a request to tokens, minding the boundary between prompt and option."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from caseeval.errors import InputError
from caseeval.models.local.decoding import Question
from caseeval.models.local.tree import Tokens
from caseeval.models.messages import ID_LENGTH, Json, Message, Request, text_of, without_original
from caseeval.models.replies import json_object
from caseeval.workspace import digest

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
        from jinja2 import TemplateError

        messages = [_with_text(message) for message in request.messages]
        request = replace(request, messages=messages)
        system: list[Turn] = []
        if request.system:
            system.append({"role": "system", "content": request.system})
        tools = [{"type": "function", "function": tool} for tool in request.tools or ()]
        for turns in self._native_forms(request, tools):
            with suppress(TemplateError, TypeError):  # This is how a template declines a form.
                return self._render([*system, *turns], tools) + request.prefill
        turns = with_tools_as_text(request.messages)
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
        turns = with_native_calls(request.messages)
        return [turns, one_call_a_turn(turns), with_results_closed(turns)]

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


def _with_text(message: Message) -> Message:
    message = without_original(message)
    is_parts = isinstance(message.get("content"), list) and message["role"] != "tool"
    return message | {"content": text_of(message, "A local model")} if is_parts else message


def shared_length(sequences: Sequence[Sequence[int]]) -> int:
    """How many leading tokens all the sequences have in common."""
    for length, tokens in enumerate(zip(*sequences, strict=False)):
        if len(set(tokens)) > 1:
            return length
    return min(map(len, sequences))


def with_native_calls(messages: Sequence[Turn]) -> list[Turn]:
    """Arguments as objects, since a template would encode text again, and ids that any takes."""
    names: dict[str, str] = {}  # of the tool, by the call's id
    turns: list[Turn] = []
    for message in messages:
        turn = {"role": message["role"], "content": message.get("content") or ""}
        if message.get("tool_calls"):
            uses = [_native_use(use) for use in message["tool_calls"]]
            names |= {use["id"]: use["function"]["name"] for use in uses}
            turn["tool_calls"] = uses
        elif message["role"] == "tool":
            call_id = _short_id(message.get("tool_call_id", ""))
            turn["content"] = _written(message.get("content"))
            turn |= {"tool_call_id": call_id, "name": names.get(call_id, "")}
        turns.append(turn)
    return turns


def one_call_a_turn(turns: Sequence[Turn]) -> list[Turn]:
    """Each call in a turn of its own, just before its result. Llama's template takes no more."""
    apart: list[Turn] = []
    unanswered: list[Turn] = []
    for turn in turns:
        if turn["role"] == "tool":
            ids = [call["tool_calls"][0]["id"] for call in unanswered]
            if turn["tool_call_id"] in ids:
                apart.append(unanswered.pop(ids.index(turn["tool_call_id"])))
            apart.append(turn)
            continue
        apart += unanswered
        unanswered = [
            {**turn, "content": "" if place else turn["content"], "tool_calls": [use]}
            for place, use in enumerate(turn.get("tool_calls", ()))
        ]
        if not unanswered:
            apart.append(turn)
    return apart + unanswered


def with_results_closed(turns: Sequence[Turn]) -> list[Turn]:
    """An empty reply between a result and the user's next turn. Mistral's template needs one."""
    closed: list[Turn] = []
    for turn in turns:
        if turn["role"] == "user" and closed and closed[-1]["role"] == "tool":
            closed.append({"role": "assistant", "content": ""})
        closed.append(turn)
    return closed


def _native_use(use: Turn) -> dict[str, Any]:
    arguments = use["function"].get("arguments") or {}
    if isinstance(arguments, str) and json_object(arguments) is not None:
        arguments = json_object(arguments)
    function = {"name": use["function"]["name"], "arguments": arguments}
    return {"id": _short_id(use.get("id", "")), "type": "function", "function": function}


def _short_id(call_id: str) -> str:
    fits = re.fullmatch(f"[A-Za-z0-9]{{{ID_LENGTH}}}", call_id)
    return call_id if fits else digest(call_id, ID_LENGTH)


def with_tools_as_text(messages: Sequence[Turn]) -> list[Turn]:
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
