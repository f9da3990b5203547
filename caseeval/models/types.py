"""What goes to a model, what comes back, and the interface that every model has."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from caseeval.errors import InputError

Json = dict[str, Any]
MAX_TOKENS = 1024


@dataclass(frozen=True)
class Request:
    messages: list[Json]
    system: str | None = None
    tools: list[Json] | None = None  # each has name, description and parameters
    schema: Json | None = None
    options: list[str] | None = None  # score these and generate nothing
    prefill: str = ""  # the start of the reply; local models only
    temperature: float | None = None
    max_tokens: int | None = None
    seed: int | None = None
    alone: bool = False  # for timing: no batch and no prefix cache

    def to_json(self) -> Json:
        return {
            name: value
            for name, value in vars(self).items()
            if value not in (None, "") and value is not False
        }


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Json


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
    usage: Usage = Usage()
    status: str = "ok"  # ok, invalid or truncated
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

    @property
    def probabilities(self) -> list[float]:
        """Each option's probability, normalized over the options."""
        if not self.logprobs:
            raise InputError("This reply has no option scores. Ask with options=[...].")
        top = max(self.logprobs)
        weights = [math.exp(value - top) for value in self.logprobs]
        return [weight / sum(weights) for weight in weights]

    @property
    def outside(self) -> float:
        """The probability that the reply starts with none of the options."""
        return max(0.0, 1 - sum(math.exp(value) for value in self.logprobs or ()))

    def to_json(self) -> Json:
        fields = {
            **vars(self),
            "usage": vars(self.usage),
            "tool_calls": [vars(c) for c in self.tool_calls],
        }
        return {name: value for name, value in fields.items() if value or name == "cost"}

    @classmethod
    def from_json(cls, data: Json) -> Reply:
        calls = [ToolCall(**call) for call in data.get("tool_calls", ())]
        return cls(**{**data, "usage": Usage(**data["usage"]), "tool_calls": calls})


class CallError(Exception):
    """A call that gave no reply. `kind` is retry, throttle, fail (this trial) or fatal (this model)."""

    def __init__(
        self,
        message: str,
        kind: str = "fail",
        retry_after: float | None = None,
        maybe_billed: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind, self.retry_after, self.maybe_billed = kind, retry_after, maybe_billed


class Skipped(Exception):
    """The run stopped before this call was made."""


class Model:
    """A model. An adapter supplies `complete`; the runner wraps it and overrides `send`."""

    name: str
    local = False  # runs in this process, and can continue a `prefill`
    can_score = False
    enforces_schema = False
    works_offline = False
    caps_tokens = True  # honours max_tokens, so its cost has a bound
    parallel = 8
    caveat: str | None = None  # shown beside every number, for a mock or a stand-in

    def ask(
        self,
        prompt: str | Sequence[Json],
        *,
        system: str | None = None,
        tools: Sequence[Json] | None = None,
        schema: Json | None = None,
        options: Sequence[str] | None = None,
        prefill: str = "",
        temperature: float | None = None,
        max_tokens: int | None = None,
        allow_cut: bool = False,
    ) -> Reply:
        """Send a prompt, or a list of {role, content} messages.

        With `schema` the reply's text is JSON. With `options` nothing is generated: read `.probabilities`.
        `allow_cut` says that `max_tokens` is a length budget, so a reply that reaches it is still usable.
        """
        request = Request(
            _messages(prompt),
            system,
            [_tool(tool) for tool in tools] if tools else None,
            schema,
            None if options is None else self._options(options),
            prefill,
            temperature,
            max_tokens,
        )
        if prefill and not self.local:
            raise InputError(f"{self.name} cannot continue a prefill; only local models can.")
        [reply] = self.send([request], allow_cut=allow_cut)
        return reply

    def score(
        self,
        prompts: str | Sequence[str],
        options: Sequence[str] | Sequence[Sequence[str]],
        system: str | None = None,
    ) -> Any:
        """A row per prompt: each option's probability as the start of the reply, normalized over the options.

        The result is one array, or a list of arrays if the prompts have different numbers of options.
        """
        import numpy as np

        prompts = [prompts] if isinstance(prompts, str) else list(prompts)
        lists: Sequence[Any] = (
            [options] * len(prompts) if all(isinstance(o, str) for o in options) else options
        )
        if len(lists) != len(prompts):
            raise InputError(
                f"{len(prompts)} prompts have {len(lists)} lists of options. Give one, or one each."
            )
        requests = [
            Request(_messages(p), system, options=self._options(o))
            for p, o in zip(prompts, lists, strict=True)
        ]
        rows = [
            np.array(reply.probabilities if reply.logprobs else [math.nan] * len(own))
            for reply, own in zip(self.send(requests), lists, strict=True)
        ]
        return np.array(rows) if len({len(row) for row in rows}) <= 1 else rows

    def send(self, requests: list[Request], allow_cut: bool = False) -> list[Reply]:
        return [forgive_cut(reply) if allow_cut else reply for reply in self.complete_all(requests)]

    def complete_all(self, requests: list[Request]) -> list[Reply]:
        return [self.complete(request) for request in requests]

    def complete(self, request: Request) -> Reply:
        raise NotImplementedError

    def identity(self) -> Json:
        """Everything besides the request that decides a reply. It is part of the call store's key."""
        raise NotImplementedError

    def price(self, usage: Usage) -> float | None:
        return 0.0

    def prepare(self, offline: bool) -> None:
        """Report a missing key, program or download before the first call."""

    def cancel(self) -> None:
        """Abandon the calls that are waiting, where that is possible."""

    def close(self) -> None:
        """Free memory. The model loads again on its next call."""

    def _options(self, options: Sequence[str]) -> list[str]:
        if not self.can_score:
            raise InputError(
                f"{self.name} gives no log-probabilities, so it cannot score. Use a local: model."
            )
        listed = [] if isinstance(options, str) else list(options)
        if (
            not listed
            or not all(isinstance(o, str) and o for o in listed)
            or len(set(listed)) < len(listed)
        ):
            raise InputError(
                f"Options must be a list of distinct, non-empty texts, not {options!r}."
            )
        return listed

    def __repr__(self) -> str:
        return f"<Model {self.name}>"


def forgive_cut(reply: Reply) -> Reply:
    return replace(reply, status="ok") if reply.status == "truncated" and reply.text else reply


def _messages(prompt: str | Sequence[Json]) -> list[Json]:
    if isinstance(prompt, str):
        return [{"role": "user", "content": prompt}]
    if not isinstance(prompt, list | tuple) or not all(
        isinstance(m, dict) and "role" in m for m in prompt
    ):
        raise InputError(
            f"A prompt is text or a list of {{role, content}} messages, not {type(prompt).__name__}."
        )
    return list(prompt)


def _tool(tool: Json) -> Json:
    """One shape for OpenAI, Anthropic and MCP tool JSON."""
    tool = tool.get("function", tool)
    schema = tool.get("parameters") or tool.get("input_schema") or tool.get("inputSchema")
    return {
        "name": tool["name"],
        "description": tool.get("description", ""),
        "parameters": schema or {"type": "object", "properties": {}},
    }
