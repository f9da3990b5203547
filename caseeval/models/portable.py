"""Make tools and schemas acceptable to every provider, and check what comes back."""

import json
import re
from dataclasses import replace
from typing import Any

from caseeval.models.types import Json, Reply, Request, ToolCall

# BFCL and When2Call write Python's type names.
TYPES = {
    "dict": "object",
    "float": "number",
    "tuple": "array",
    "list": "array",
    "int": "integer",
    "bool": "boolean",
}


def adapt(request: Request, enforces_schema: bool) -> tuple[Request, dict[str, str]]:
    """The request to send, and the original name of each tool in it."""
    names: dict[str, str] = {}
    tools = []
    for tool in request.tools or ():
        name = re.sub(r"[^a-zA-Z0-9_-]", "_", tool["name"])[:64]
        if name in names:
            name = f"{name[:58]}_{len(names)}"
        names[name] = tool["name"]
        tools.append({**tool, "name": name, "parameters": json_schema(tool["parameters"])})
    if tools:
        request = replace(request, tools=tools)
    if request.schema and not enforces_schema:
        rule = f"Reply with only a JSON object that fits this schema: {json.dumps(request.schema, ensure_ascii=False)}"
        request = replace(
            request, schema=None, system="\n\n".join(filter(None, [request.system, rule]))
        )
    return request, names


def restore(reply: Reply, request: Request, names: dict[str, str]) -> Reply:
    """Undo `adapt`, split off inline thinking, and mark a reply that cannot be used."""
    text, thinking = reply.text, reply.thinking
    if text.lstrip().startswith("<think>"):
        thinking, _, text = (
            part.strip() for part in text.lstrip().removeprefix("<think>").partition("</think>")
        )
    calls = [ToolCall(names.get(call.name, call.name), call.arguments) for call in reply.tool_calls]
    usable = bool(text.strip() or calls or reply.logprobs or reply.stop == "refusal")
    if request.schema:
        value = json_object(text)
        usable = value is not None and all(
            name in value for name in request.schema.get("required", ())
        )
        text = json.dumps(value, ensure_ascii=False) if usable else text
    status = "invalid" if reply.status == "ok" and not usable else reply.status
    return replace(reply, text=text, thinking=thinking, tool_calls=calls, status=status)


def json_object(text: str) -> Json | None:
    """The JSON object that a reply consists of, with or without a code fence."""
    bare = text.strip().removeprefix("```json").strip("`")
    try:
        value = json.loads(bare, parse_constant=str)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def json_schema(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    fixed = dict(schema)
    if fixed.get("type") == "any":
        del fixed["type"]
    elif isinstance(fixed.get("type"), str):
        fixed["type"] = TYPES.get(fixed["type"].lower(), fixed["type"].lower())
    if isinstance(fixed.get("properties"), dict):
        fixed["properties"] = {
            name: json_schema(part) for name, part in fixed["properties"].items()
        }
    if "items" in fixed or fixed.get("type") == "array":
        fixed["items"] = json_schema(fixed.get("items", {}))
    return fixed
