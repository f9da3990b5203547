"""A conversation, in one shape for every model. Each wire translates it.

The shape is that of OpenAI's chat messages, which chat templates read too.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NotRequired, TypedDict, cast

from caseeval.errors import InputError
from caseeval.models.results import as_text
from caseeval.workspace import digest

Json = dict[str, Any]
ID_LENGTH = 9  # Mistral's templates accept nothing but nine letters or digits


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
        return ToolUse(
            id=self.id,
            type="function",
            function=CalledFunction(name=self.name, arguments=arguments),
        )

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
