"""What passes to and from a model: messages, a request, its reply, and how a call can fail.

The shape is that of OpenAI's chat messages, which chat templates read too.
"""

from __future__ import annotations

import dataclasses
import json
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import date, time
from enum import Enum
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict, cast

from caseeval.errors import InputError, ReplyStatus
from caseeval.workspace import digest

Json = dict[str, Any]
ID_LENGTH = 9  # Mistral's templates accept nothing but nine letters or digits


MAX_TOKENS = 1024
CALLED = "tool_calls"  # the `stop` of a reply that calls a tool, or tries to
TEXT = "text"  # the role of the one message of a request that has no chat template
ARGUMENTS = "arguments"  # the role of the one message to a stored function
RETURNED = "returned"  # the `stop` of its reply, where that stands for a Python value

# retry and throttle pass; fail ends this trial; fatal ends this model's part in the run
Severity = Literal["retry", "throttle", "fail", "fatal"]
ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
CONVERTERS = ("as_result", "model_dump", "to_dict", "tolist")  # ours, pydantic, pandas, numpy


class Tool(TypedDict):
    name: str
    description: str
    parameters: Json


class CalledFunction(TypedDict):
    name: str
    arguments: str  # a JSON object


class ToolUse(TypedDict):
    """A tool call, as an assistant's message holds it."""

    id: str
    type: str
    function: CalledFunction


class Message(TypedDict):
    role: str  # system, user, assistant or tool
    content: Any  # text, or a list of the provider's own blocks
    tool_calls: NotRequired[list[ToolUse]]
    thought: NotRequired[Json]  # reasoning that its provider wants back unchanged
    original: NotRequired[Json]  # the `provider`, and the `turn` as it wrote it; in no key
    tool_call_id: NotRequired[str]
    is_error: NotRequired[bool]


@dataclass(frozen=True)
class ToolCall:
    """A model's request to run a tool. Calls that differ only in their id are equal."""

    name: str
    arguments: Json
    id: str = field(default="", compare=False)

    def as_use(self) -> ToolUse:
        arguments = json.dumps(self.arguments, ensure_ascii=False)
        function = CalledFunction(name=self.name, arguments=arguments)
        return ToolUse(id=self.id, type="function", function=function)

    def answered(self, result: object, is_error: bool = False) -> Message:
        """The message that gives this call its result. Anything but text is sent as JSON.

        >>> reply = model.ask(messages, tools=tools)
        >>> messages += [reply.message, *(call.answered("14 °C") for call in reply.tool_calls)]
        """
        message = Message(role="tool", content=as_text(result), tool_call_id=self.id)
        if is_error:
            message["is_error"] = True
        return message


def with_ids(calls: Sequence[ToolCall], turn: int) -> list[ToolCall]:
    """Give a repeatable id to each call that came without one, or with another call's."""
    named: list[ToolCall] = []
    for place, call in enumerate(calls):
        if not call.id or any(call.id == earlier.id for earlier in named):
            call = replace(call, id=digest([turn, place, call.name], ID_LENGTH))
        named.append(call)
    return named


def as_messages(prompt: str | Sequence[Message | Json]) -> list[Message]:
    """Copies, so that a caller who goes on to edit its history does not edit the record."""
    if isinstance(prompt, str):
        return [Message(role="user", content=prompt)]
    is_conversation = isinstance(prompt, list | tuple) and all(
        isinstance(message, dict) and "role" in message for message in prompt
    )
    if not is_conversation:
        raise InputError(
            "A prompt is text or a list of {role, content} messages, "
            f"not {type(prompt).__name__}."
        )
    return [cast(Message, dict(message)) for message in prompt]


def as_tool(tool: Tool | Json) -> Tool:
    """One shape for OpenAI, Anthropic and MCP tool JSON."""
    fields: Json = dict(tool)
    fields = fields.get("function", fields)
    schema = fields.get("parameters") or fields.get("input_schema") or fields.get("inputSchema")
    return Tool(
        name=fields["name"],
        description=fields.get("description", ""),
        parameters=schema or {"type": "object", "properties": {}},
    )


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    system: str | None = None
    tools: list[Tool] | None = None
    schema: Json | None = None
    options: list[str] | None = None  # score these and generate nothing
    prefill: str = ""  # the start of the reply
    temperature: float | None = None
    max_tokens: int | None = None
    seed: int | None = None
    alone: bool = False  # for timing: no batch and no prefix cache
    stop: list[str] | None = None
    top_p: float | None = None
    reasoning: str | None = None  # none, low, medium or high
    raw: bool = False  # tokenized, cut to fit and read as lm-evaluation-harness does it
    continuations: list[str] | None = None  # of a raw request: give the likelihood of each
    rolling: bool = False  # those are whole texts, to be read in windows
    cached: str | None = None  # "tools", or "system" with them: what other requests open with too

    @property
    def is_scored(self) -> bool:
        """Whether nothing is written."""
        return bool(self.options or self.continuations)

    @property
    def token_limit(self) -> int:
        return self.max_tokens or MAX_TOKENS

    @property
    def text(self) -> str | None:
        """What is to be continued with no chat template, if that is the request."""
        return next((own["content"] for own in self.messages[:1] if own["role"] == TEXT), None)

    @property
    def instructions(self) -> list[str]:
        """The system prompt, and any system messages."""
        inline = (as_text(own["content"]) for own in self.messages if own["role"] == "system")
        return [text for text in (self.system, *inline) if text]

    def to_json(self) -> Json:
        """Only the fields that are set, so that a new field leaves stored calls' keys alone."""
        fields = {
            name: value
            for name, value in vars(self).items()
            if value is not None and value is not False and value != ""
        }
        return fields | {"messages": list(map(without_original, self.messages))}


def without_original(message: Message) -> Message:
    if "original" not in message:
        return message
    return cast(Message, {name: own for name, own in message.items() if name != "original"})


def text_of(message: Message, model: str) -> str:
    """Its content, for a model that reads only text."""
    content = message.get("content") or ""
    if not isinstance(content, list):
        return as_text(content)
    for part in content:
        if not isinstance(part, dict) or part.get("type") != "text":
            kind = part.get("type") if isinstance(part, dict) else type(part).__name__
            raise InputError(
                f'{model} reads only text, and a message has a part of type "{kind}". Leave it '
                "out, or use a hosted model that takes it."
            )
    return "".join(part["text"] for part in content)


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0  # includes the two cache counts
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass(frozen=True)
class Reply:
    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    status: ReplyStatus = "ok"
    stop: str | None = None  # the provider's own word for why it stopped
    thinking: str = ""
    logprobs: list[float] | None = None  # per option, not normalized
    greedy: list[bool] = field(default_factory=list)  # per continuation, as are `logprobs` then
    lengths: list[int] = field(default_factory=list)  # the same, in tokens
    cut: int = 0  # tokens that were dropped from the start of a raw request
    missing: list[str] = field(default_factory=list)  # options outside a hosted model's top k
    raw: Json | None = None  # the provider's message, unchanged
    served: str | None = None  # the model id that the provider reports
    cost: float | None = None  # USD; None is unknown
    latency: float = 0.0  # seconds; 0 if it was not measured
    batched: bool = False
    stored: bool = False
    unmetered: bool = False  # the provider gave no token counts that can be believed
    adjusted: list[str] = field(default_factory=list)  # each setting that was not used as asked
    provider: str | None = None  # that wrote `raw`
    saved: float = 0.0  # USD that the prompt cache took off the cost; below 0 where it was written
    within: list[Json] = field(default_factory=list)  # the calls that the user's own code made
    under: str = ""  # the run's settings, where a stored function's calls took them

    @property
    def probabilities(self) -> list[float]:
        """Each option's probability, normalized over the options."""
        if not self.logprobs:
            raise InputError("This reply has no option scores. Ask with options=[...].")
        top = max(self.logprobs)
        weights = [math.exp(value - top) for value in self.logprobs]
        total = sum(weights)
        return [weight / total for weight in weights]

    @property
    def outside(self) -> float:
        """The probability that the reply starts with none of the options."""
        return max(0.0, 1 - sum(math.exp(value) for value in self.logprobs or ()))

    @property
    def message(self) -> Message:
        """This reply as the next turn of a conversation, for this model or any other."""
        message = Message(role="assistant", content=self.text)
        if self.tool_calls:
            message["tool_calls"] = [call.as_use() for call in self.tool_calls]
        if thought := _thought(self.raw or {}):
            message["thought"] = thought
        if self.provider and self.raw:
            message["original"] = {"provider": self.provider, "turn": self.raw}
        return message

    def as_result(self) -> str:
        """What a model sees when a tool returns this. A replay has another latency and cost."""
        return self.text

    def to_json(self) -> Json:
        calls = [vars(call) for call in self.tool_calls]
        fields = {**vars(self), "usage": vars(self.usage), "tool_calls": calls}
        return {name: value for name, value in fields.items() if value or name == "cost"}

    @classmethod
    def from_json(cls, data: Json) -> Reply:
        calls = [ToolCall(**call) for call in data.get("tool_calls", ())]
        return cls(**{**data, "usage": Usage(**data["usage"]), "tool_calls": calls})


class Likelihood(NamedTuple):
    logprob: float  # in nats, summed over its tokens
    is_greedy: bool  # whether each of them was the likeliest
    tokens: int


def _thought(raw: Json) -> Json:
    """The reasoning in a provider's message: signed blocks, or fields beside the content."""
    beside = ("reasoning_content", "reasoning_details", "output")  # users' stored keys hold these
    thought: Json = {name: raw[name] for name in beside if name in raw}
    blocks = raw["content"] if isinstance(raw.get("content"), list) else []
    if signed := [block for block in blocks if "thinking" in block.get("type", "")]:
        thought["blocks"] = signed
    return {name: value for name, value in thought.items() if value}


class CallError(Exception):
    """A call that gave no reply."""

    def __init__(
        self,
        message: str,
        kind: Severity = "fail",
        retry_after: float | None = None,
        maybe_billed: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        self.maybe_billed = maybe_billed


class Unaccepted(CallError):
    """A server turned down a setting. `correction` is what that says of what its model accepts."""

    def __init__(self, message: str, correction: dict[str, object] | None = None) -> None:
        super().__init__(message, "fatal")
        self.correction = correction or {}


class Skipped(Exception):
    """The run stopped before this call was made."""


def as_json(result: Any) -> Any:
    """A tool's result in plain JSON values, with sets in order and with no object's address.

    It is part of the next request and of its key, so it must be the same in every process.
    """
    result = unwrapped(result)
    if result is None or isinstance(result, str | bool | int):
        return result
    if isinstance(result, float):
        return result if math.isfinite(result) else str(result)
    if isinstance(result, Mapping):
        return {as_text(key): as_json(part) for key, part in result.items()}
    if isinstance(result, Set):
        return sorted(map(as_json, result), key=as_text)
    if isinstance(result, Collection | Iterator):
        return [as_json(part) for part in result]
    return ADDRESS.sub("", str(result))


def as_text(result: Any) -> str:
    """Text as it is, and anything else as JSON."""
    value = as_json(result)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def described(error: Exception) -> str:
    holds_a_set = any(isinstance(part, Set) for part in error.args)
    said = as_text(error.args) if holds_a_set else str(error)
    return ADDRESS.sub("", f"{type(error).__name__}: {said}")


def unwrapped(result: Any) -> Any:
    """The built-in value that an object stands for, or else the object."""
    if isinstance(result, type):
        return result.__name__
    if isinstance(result, Enum):
        return result.value
    if isinstance(result, date | time):
        return result.isoformat()
    if isinstance(result, bytes):
        return result.decode(errors="replace")
    for method in CONVERTERS:
        if hasattr(result, method):
            return getattr(result, method)()
    if dataclasses.is_dataclass(result):
        return {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    return result
