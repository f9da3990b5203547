"""OpenAI's Responses format. The provider keeps nothing, so each turn sends back its reasoning."""

from dataclasses import replace

from caseeval.models.hosted.openai_chat import read_usage, stated_cost, with_prefix_marked
from caseeval.models.hosted.providers import Provider
from caseeval.models.messages import CALLED, Json, Message, Reply, Request, ToolCall
from caseeval.models.replies import as_invalid, of_type, part_of, status_of, tool_call
from caseeval.models.settings import Accepts, sampling
from caseeval.schemas import is_strict

PATH = "/responses"
LEAST_TOKENS = 16


def narrowed(accepts: Accepts) -> Accepts:
    """What a model accepts on this wire."""
    return replace(accepts, stops=0, least_tokens=max(accepts.least_tokens or 0, LEAST_TOKENS))


def renamed(fields: Json) -> Json:
    """Extra fields, with chat's name for the effort turned into this wire's."""
    if "reasoning_effort" not in fields:
        return fields
    rest = {name: value for name, value in fields.items() if name != "reasoning_effort"}
    reasoning = {**part_of(fields, "reasoning"), "effort": fields["reasoning_effort"]}
    return rest | {"reasoning": reasoning}


def encode(request: Request, model: str, provider: Provider, accepts: Accepts) -> Json:
    mark = accepts.cache_mark(request, "system")
    if request.system and mark:
        system = Message(role="system", content=request.system)  # `instructions` take no mark
        request = replace(request, system=None, messages=[system, *request.messages])
    items = [item for message in request.messages for item in _items(message)]
    body: Json = {
        "model": model,
        "input": with_prefix_marked(items, mark, "input_text"),
        "max_output_tokens": request.token_limit,
        "store": False,
        **sampling(request),
    }
    if request.system:
        body["instructions"] = request.system
    if request.tools:  # Left unset, strict mode would make every optional argument required.
        body["tools"] = [{"type": "function", **tool, "strict": False} for tool in request.tools]
    if request.schema:
        shape = {"name": "reply", "schema": request.schema, "strict": is_strict(request.schema)}
        body["text"] = {"format": {"type": "json_schema", **shape}}
    return body


def read_turn(turn: Json) -> Reply:
    output = turn["output"]
    calls = [call for call in _calls(output) if call]
    return Reply(_text(output), calls, thinking=_thinking(output), raw=turn)


def decode(payload: Json, request: Request, model: str) -> Reply:
    calls, usage = _calls(payload["output"]), part_of(payload, "usage")
    reply = read_turn({"role": "assistant", "output": payload["output"]})
    reply = replace(reply, usage=read_usage(usage, "input", "output"), cost=stated_cost(usage))
    stop = _ending(payload)
    is_at_limit = reply.usage.output_tokens == request.token_limit
    if is_at_limit and "incomplete_details" not in payload:  # llama.cpp's server reports no cut
        stop = "max_output_tokens"
    is_whole = payload.get("status") in ("completed", None)
    reply = replace(reply, status=status_of(stop), stop=CALLED if calls else stop)
    return reply if is_whole and all(calls) else as_invalid(reply)


def _ending(payload: Json) -> str:
    state = payload.get("status") or "completed"
    if state != "completed":
        return part_of(payload, "incomplete_details").get("reason") or state
    refuses = any(part["type"] == "refusal" for part in _message_parts(payload["output"]))
    return "refusal" if refuses else state


def _calls(output: list[Json]) -> list[ToolCall | None]:
    return [
        tool_call(item["name"], item["arguments"], item.get("call_id"))
        for item in of_type(output, "function_call")
    ]


def _message_parts(output: list[Json]) -> list[Json]:
    """Commentary on the way to a final answer is no part of it."""
    messages = of_type(output, "message")
    final = [item for item in messages if item.get("phase") == "final_answer"]
    return [part for item in final or messages for part in item["content"]]


def _text(output: list[Json]) -> str:
    return "".join(part.get("text") or part.get("refusal") or "" for part in _message_parts(output))


def _thinking(output: list[Json]) -> str:
    thoughts = of_type(output, "reasoning")
    parts = [part for item in thoughts for part in item.get("content") or item.get("summary") or ()]
    return "\n\n".join(part["text"] for part in parts)


def _items(message: Message) -> list[Json]:
    if message["role"] == "tool":
        result = f"Error: {message['content']}" if message.get("is_error") else message["content"]
        call_id = message["tool_call_id"]
        return [{"type": "function_call_output", "call_id": call_id, "output": result}]
    original = message.get("original", {}).get("turn", {}).get("output")
    if original and original[-1]["type"] != "reasoning":  # that is refused with nothing after it
        return original
    items: list[Json] = []
    if message.get("content") or not message.get("tool_calls"):
        content = message.get("content") or ""
        if not isinstance(content, str):
            content = [_part(part, message["role"]) for part in content]
        items.append({"type": "message", "role": message["role"], "content": content})
    # With no item id, a call needs no reasoning before it.
    return items + [
        {"type": "function_call", "call_id": use["id"], **use["function"]}
        for use in message.get("tool_calls") or ()
    ]


def _part(part: Json, role: str) -> Json:
    """Chat's text and images, under this wire's names."""
    if part.get("type") == "text":
        kind = "output_text" if role == "assistant" else "input_text"
        return {"type": kind, "text": part["text"]}
    if part.get("type") == "image_url":
        image = part["image_url"]
        detail = image.get("detail", "auto")
        return {"type": "input_image", "image_url": image["url"], "detail": detail}
    return part
