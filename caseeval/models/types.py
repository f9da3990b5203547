"""What goes to a model, what comes back, and the interface that every model has."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from caseeval.errors import InputError
from caseeval.models.messages import Json as Json
from caseeval.models.messages import Message as Message
from caseeval.models.messages import Tool as Tool
from caseeval.models.messages import ToolCall as ToolCall
from caseeval.models.messages import as_messages, as_tool
from caseeval.status import ReplyStatus

MAX_TOKENS = 1024
ABILITIES = ("can_score", "can_prefill", "can_call_tools", "enforces_schema", "greedy_by_default")
# retry and throttle pass; fail ends this trial; fatal ends this model's part in the run
Severity = Literal["retry", "throttle", "fail", "fatal"]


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

    def to_json(self) -> Json:
        """Only the fields that are set, so that a new field leaves stored calls' keys alone."""
        return {
            name: value
            for name, value in vars(self).items()
            if value is not None and value is not False and value != ""
        }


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
    missing: list[str] = field(default_factory=list)  # options outside a hosted model's top k
    raw: Json | None = None  # the provider's message, unchanged
    served: str | None = None  # the model id that the provider reports
    cost: float | None = None  # USD; None is unknown
    latency: float = 0.0  # seconds
    batched: bool = False
    stored: bool = False
    unmetered: bool = False  # the provider gave no token counts that can be believed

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
        return message

    def to_json(self) -> Json:
        calls = [vars(call) for call in self.tool_calls]
        fields = {**vars(self), "usage": vars(self.usage), "tool_calls": calls}
        return {name: value for name, value in fields.items() if value or name == "cost"}

    @classmethod
    def from_json(cls, data: Json) -> Reply:
        calls = [ToolCall(**call) for call in data.get("tool_calls", ())]
        return cls(**{**data, "usage": Usage(**data["usage"]), "tool_calls": calls})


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


class Skipped(Exception):
    """The run stopped before this call was made."""


class Model:
    """A model. An adapter supplies `complete`; the runner wraps it and overrides `send`.

    An arm asks what a model can do: `can_score`, `can_prefill`, `can_call_tools` and
    `enforces_schema`.
    """

    name: str
    local = False  # runs in this process, so local models take turns
    can_score = False
    enforces_schema = False
    works_offline = False
    caps_tokens = True  # honours max_tokens, so its cost has a bound
    parallel = 8
    caveat: str | None = None  # shown beside every number, for a mock or a stand-in

    # These three follow `local`, unless a subclass or an instance sets them.
    @cached_property
    def can_prefill(self) -> bool:
        return self.local

    @cached_property
    def can_call_tools(self) -> bool:
        return not self.local

    @cached_property
    def greedy_by_default(self) -> bool:
        return self.local

    def ask(
        self,
        prompt: str | Sequence[Message | Json],
        *,
        system: str | None = None,
        tools: Sequence[Tool | Json] | None = None,
        schema: Json | None = None,
        options: Sequence[str] | None = None,
        prefill: str = "",
        temperature: float | None = None,
        max_tokens: int | None = None,
        allow_cut: bool = False,
    ) -> Reply:
        """Send a prompt, and get the reply.

        Args:
            prompt: Text, or a list of {role, content} messages.
            system: The system prompt.
            tools: Tools as OpenAI, Anthropic or MCP JSON. Read `.tool_calls`.
            schema: A JSON schema. The reply's text is then JSON.
            options: Texts to score as the start of the reply. Read `.probabilities`.
            prefill: The start of the reply, for a model that `can_prefill`.
            temperature: In place of the run's.
            max_tokens: In place of the run's.
            allow_cut: `max_tokens` is a length budget, so a reply that reaches it is usable.

        >>> model.ask("Is the sea salty?", options=["Yes", "No"]).probabilities
        """
        if prefill and not self.can_prefill:
            raise InputError(f"{self.name} cannot continue a prefill; only local models can.")
        request = Request(
            messages=as_messages(prompt),
            system=system,
            tools=[as_tool(tool) for tool in tools] if tools else None,
            schema=schema,
            options=None if options is None else self._checked_options(options),
            prefill=prefill,
            temperature=temperature,
            max_tokens=max_tokens,
        )
        [reply] = self.send([request], allow_cut=allow_cut)
        return reply

    def score(
        self,
        prompts: str | Sequence[str],
        options: Sequence[str] | Sequence[Sequence[str]],
        system: str | None = None,
    ) -> Any:
        """Each option's probability as the start of the reply, normalized over the options.

        Args:
            prompts: One prompt, or many.
            options: One list for all the prompts, or a list for each.
            system: The system prompt.

        Returns an array with a row per prompt, or a list of arrays if the rows differ in length.

        >>> model.score(["I was charged twice", "It crashes"], ["billing", "bug"])
        """
        import numpy as np

        prompts = [prompts] if isinstance(prompts, str) else list(prompts)
        is_one_list = all(isinstance(option, str) for option in options)
        lists: Sequence[Any] = [options] * len(prompts) if is_one_list else options
        if len(lists) != len(prompts):
            raise InputError(
                f"{len(prompts)} prompts have {len(lists)} lists of options. Give one, or one each."
            )
        requests = [
            Request(as_messages(prompt), system, options=self._checked_options(own))
            for prompt, own in zip(prompts, lists, strict=True)
        ]
        rows = [
            np.array(reply.probabilities if reply.logprobs else [math.nan] * len(own))
            for reply, own in zip(self.send(requests), lists, strict=True)
        ]
        is_rectangular = len({len(row) for row in rows}) <= 1
        return np.array(rows) if is_rectangular else rows

    def send(self, requests: list[Request], allow_cut: bool = False) -> list[Reply]:
        replies = self.complete_all(requests)
        return [forgive_cut(reply) for reply in replies] if allow_cut else replies

    def complete_all(self, requests: list[Request]) -> list[Reply]:
        return [self.complete(request) for request in requests]

    def complete(self, request: Request) -> Reply:
        raise NotImplementedError

    def identity(self) -> Json:
        """Everything besides the request that decides a reply. It is part of a call's key."""
        raise NotImplementedError

    def price(self, usage: Usage) -> float | None:
        return 0.0

    def prepare(self, offline: bool) -> None:
        """Report a missing key, program or download before the first call."""

    def cancel(self) -> None:
        """Abandon the calls that are waiting, where that is possible."""

    def close(self) -> None:
        """Free memory. The model loads again on its next call."""

    def _checked_options(self, options: Sequence[str]) -> list[str]:
        if not self.can_score:
            raise InputError(
                f"{self.name} gives no log-probabilities, so it cannot score. Use a local: model, "
                "or have the arm look at model.can_score."
            )
        listed = [] if isinstance(options, str) else list(options)
        are_texts = all(isinstance(option, str) and option for option in listed)
        if not listed or not are_texts or len(set(listed)) < len(listed):
            raise InputError(
                f"Options must be a list of distinct, non-empty texts, not {options!r}."
            )
        return listed

    def __repr__(self) -> str:
        return f"<Model {self.name}>"


def forgive_cut(reply: Reply) -> Reply:
    if reply.status == "truncated" and reply.text:
        return replace(reply, status="ok")
    return reply


def _thought(raw: Json) -> Json:
    """The reasoning in a provider's message: signed blocks, or fields beside the content."""
    thought: Json = {
        name: raw[name] for name in ("reasoning_content", "reasoning_details") if name in raw
    }
    blocks = raw["content"] if isinstance(raw.get("content"), list) else []
    if signed := [block for block in blocks if "thinking" in block.get("type", "")]:
        thought["blocks"] = signed
    return {name: value for name, value in thought.items() if value}
