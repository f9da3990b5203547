"""Make a request acceptable to every provider, and check what comes back against it."""

import json
import re
from dataclasses import replace

from caseeval.models.replies import as_invalid, json_object, sound
from caseeval.models.schemas import standard_schema
from caseeval.models.types import CallError, Message, Reply, Request, Tool

LONGEST_NAME = 64
SCHEMA_RULE = "Reply with only a JSON object that fits this schema: {schema}"


def adapt(request: Request, enforces_schema: bool) -> tuple[Request, dict[str, str]]:
    """The request to send, and the original name of each tool in it."""
    _check_encodable(request)
    names: dict[str, str] = {}
    if request.tools:
        tools = [_portable_tool(tool, names) for tool in request.tools]
        sent_as = {original: sent for sent, original in names.items()}
        messages = [_with_calls_renamed(message, sent_as) for message in request.messages]
        request = replace(request, tools=tools, messages=messages)
    if request.schema and not enforces_schema:
        rule = SCHEMA_RULE.format(schema=json.dumps(request.schema, ensure_ascii=False))
        system = f"{request.system}\n\n{rule}" if request.system else rule
        request = replace(request, schema=None, system=system)
    return request, names


def restore(reply: Reply, request: Request, names: dict[str, str]) -> Reply:
    """Undo `adapt`, and mark a reply that cannot be used."""
    if names:
        calls = [replace(call, name=names.get(call.name, call.name)) for call in reply.tool_calls]
        reply = replace(reply, tool_calls=calls)
    reply = sound(reply, request)
    if request.schema:
        value = json_object(reply.text)
        if value is None or any(name not in value for name in request.schema.get("required", ())):
            return as_invalid(reply)
        return replace(reply, text=json.dumps(value, ensure_ascii=False))
    says_something = reply.text.strip() or reply.tool_calls or reply.logprobs
    return reply if says_something or _may_be_silent(reply, request) else as_invalid(reply)


def _may_be_silent(reply: Reply, request: Request) -> bool:
    """A model that declines, or whose tool has just done the work, may have nothing to say."""
    last = request.messages[-1]
    return reply.stop == "refusal" or (last["role"] == "tool" and not last.get("is_error"))


def _check_encodable(request: Request) -> None:
    try:
        json.dumps(vars(request), ensure_ascii=False, allow_nan=False).encode()
    except UnicodeEncodeError as error:
        character = f"U+{ord(error.object[error.start]):04X}"
        raise CallError(
            f"The prompt holds a lone surrogate ({character}), half of a character, so it was not "
            "sent. Remove it from the item."
        ) from None
    except (ValueError, TypeError) as error:
        raise CallError(
            f"The request cannot be written as JSON, so it was not sent: {error}."
        ) from None


def _portable_tool(tool: Tool, names: dict[str, str]) -> Tool:
    """Adds the tool's two names to `names`."""
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", tool["name"])[:LONGEST_NAME]
    if name in names:
        name = f"{name[: LONGEST_NAME - 6]}_{len(names)}"
    names[name] = tool["name"]
    return {**tool, "name": name, "parameters": standard_schema(tool["parameters"])}


def _with_calls_renamed(message: Message, sent_as: dict[str, str]) -> Message:
    if not message.get("tool_calls"):
        return message
    uses = [use.copy() for use in message["tool_calls"]]
    for use in uses:
        name = use["function"]["name"]
        use["function"] = {**use["function"], "name": sent_as.get(name, name)}
    return {**message, "tool_calls": uses}
