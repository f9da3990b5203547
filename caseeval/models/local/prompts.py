"""From a request to tokens, minding the boundary between prompt and option."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from jinja2 import TemplateError

from caseeval.errors import InputError
from caseeval.models.local.decoding import Question, shared_length
from caseeval.models.local.tree import Tokens
from caseeval.models.messages import (
    ID_LENGTH,
    CallError,
    Json,
    Message,
    Request,
    text_of,
    without_original,
)
from caseeval.models.replies import json_object
from caseeval.workspace import digest

TAIL = 8  # prompt tokens that are encoded again with each option
DATE = datetime(2026, 1, 1)  # what a template takes for today, so that a prompt never changes
Turn = Mapping[str, Any]  # a message, as a chat template reads it


@dataclass(frozen=True)
class _Options:
    """One token can span the end of the prompt and an option. Scoring starts before it, for all."""

    taken_from_prompt: int
    tokens: tuple[Tokens, ...]


class Span(NamedTuple):
    """Tokens to be scored, after a context that has lost `cut` tokens."""

    context: list[int]
    scored: list[int]
    cut: int = 0

    def within(self, room: int) -> "Span":
        """The last token is only predicted, so it takes no room."""
        cut = max(0, len(self.context) + len(self.scored) - 1 - room)
        return Span(self.context[cut:], self.scored, cut)


class Prompter:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self._options_after = lru_cache(256)(self._encode_options)
        self._kept: dict[tuple[object, ...], bool] = {}

    def text(self, request: Request) -> str:
        """All that the model reads: the conversation in its template, and then the prefill."""
        messages = [_with_text(message) for message in request.messages]
        if request.system:
            messages.insert(0, Message(role="system", content=request.system))
        tools = [{"type": "function", "function": tool} for tool in request.tools or ()]
        reason = "it would drop a system message"
        for turns in [*self._native_forms(messages, tools), with_tools_as_text(messages)]:
            for form in (turns, with_one_system(turns), with_no_system(turns)):
                try:
                    if self._keeps_systems(form, tools):
                        return self._render(form, tools) + request.prefill
                except (TemplateError, TypeError) as error:  # This is how a template declines.
                    reason = str(error)
        raise InputError(f"The model's chat template does not take these messages: {reason}")

    def raw_text(self, request: Request) -> str:
        """As lm-eval writes it, with the template's own defaults."""
        if request.text is not None:
            return request.text
        if not self.tokenizer.chat_template:
            raise InputError("This model has no chat template. Leave out chat.")
        turns: list[Turn] = list(request.messages)
        goes_on = turns[-1]["role"] == "assistant"
        for form in (turns, with_no_system(turns)):
            with suppress(TemplateError):
                return self.tokenizer.apply_chat_template(
                    form,
                    tokenize=False,
                    add_generation_prompt=not goes_on,
                    continue_final_message=goes_on,
                    strftime_now=DATE.strftime,
                )
        raise InputError("The model's chat template does not take this task's messages.")

    def encode(self, text: str) -> list[int]:
        """A template has already written the start token."""
        return self._tokens(text, is_marked=not self.tokenizer.chat_template)

    def encode_raw(self, text: str) -> list[int]:
        """With whatever start token the tokenizer itself adds, unless the text has one."""
        return self._tokens(text, is_marked=not text.startswith(self.tokenizer.decode(self.start)))

    def likelihoods(self, request: Request, room: int) -> list[list[Span]]:
        """For each continuation, the spans whose likelihoods add up to its own.

        Spaces at the end of the context belong to the continuation, and the two are tokenized
        together. A whole text is read in windows that each have all the room.
        """
        text, continuations = self.raw_text(request), request.continuations or []
        if request.rolling:
            return [self._windows(self.encode_raw(own), room) for own in continuations]
        if context := self.encode_raw(text.rstrip()) if text else []:
            scored = [self.encode_raw(text + own)[len(context) :] for own in continuations]
        else:
            context, wholes = [self.start], (self._tokens(text + own) for own in continuations)
            scored = [own[own[:1] == context :] for own in wholes]
        spans = [Span(context, own) for own in scored]
        if not all(0 < len(span.scored) <= room for span in spans):
            raise CallError(
                "A continuation must have tokens of its own, at most the "
                f"{room} that the model's context holds."
            )
        return [[span.within(room)] for span in spans]

    @property
    def start(self) -> int:
        start = self.tokenizer.bos_token_id
        return self.tokenizer.eos_token_id if start is None else start

    def _windows(self, tokens: list[int], room: int) -> list[Span]:
        whole = [self.start, *tokens]
        return [
            Span(whole[:at], whole[at : at + room]).within(room)._replace(cut=0)
            for at in range(1, len(whole), room)
        ]

    def _tokens(self, text: str, is_marked: bool = False) -> list[int]:
        return self.tokenizer(text, add_special_tokens=is_marked, verbose=False)["input_ids"]

    def _keeps_systems(self, turns: list[Turn], tools: list[Json]) -> bool:
        """Some templates read only the first, and some none. It is tried once for these roles."""
        shape = (bool(tools), *(turn["role"] for turn in turns))
        if "system" in shape and shape not in self._kept:
            marks = {
                at: f"<mark {at}>" for at, turn in enumerate(turns) if turn["role"] == "system"
            }
            marked = [
                {**turn, "content": marks[at]} if at in marks else turn
                for at, turn in enumerate(turns)
            ]
            text = self._render(marked, tools)
            self._kept[shape] = all(mark[1:-1] in text for mark in marks.values())
        return self._kept.get(shape, True)

    def question(self, text: str, options: list[str]) -> Question:
        context = self.encode(text)
        encoded = self._options_after(self._tail(text, context), tuple(options))
        kept = len(context) - encoded.taken_from_prompt
        if kept <= 0:
            raise InputError(
                "The prompt is too short to score options after it. Add some text before them."
            )
        return Question(context[:kept], encoded.tokens)

    def _native_forms(self, messages: list[Message], tools: list[Json]) -> list[list[Turn]]:
        """The ways to give the template earlier calls, best first. None if it would drop them."""
        has_calls = any(message.get("tool_calls") for message in messages)
        if not has_calls or not self.tokenizer.chat_template:
            return []
        if "tool_calls" not in self.tokenizer.get_chat_template(tools=tools or None):
            return []
        turns = with_native_calls(messages)
        return [turns, one_call_a_turn(turns), with_results_closed(turns)]

    def _render(self, turns: list[Turn], tools: list[Json]) -> str:
        if not self.tokenizer.chat_template:
            return "\n\n".join(turn["content"] for turn in turns)
        text = self.tokenizer.apply_chat_template(
            turns,
            tools=tools or None,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            strftime_now=DATE.strftime,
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


def with_one_system(turns: Sequence[Turn]) -> list[Turn]:
    """All the system messages as the first turn."""
    said = "\n\n".join(turn["content"] for turn in turns if turn["role"] == "system")
    others = [turn for turn in turns if turn["role"] != "system"]
    return [{"role": "system", "content": said}, *others] if said else others


def with_no_system(turns: Sequence[Turn]) -> list[Turn]:
    """They open the user's first turn."""
    first, *others = with_one_system(turns)
    if first["role"] != "system":
        return [first, *others]
    if others and others[0]["role"] == "user":
        return [
            {"role": "user", "content": f"{first['content']}\n\n{others[0]['content']}"},
            *others[1:],
        ]
    return [{**first, "role": "user"}, *others]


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
