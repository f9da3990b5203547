"""Anthropic's Messages format."""

from caseeval.models.providers import Provider
from caseeval.models.types import MAX_TOKENS, Json, Reply, Request, ToolCall, Usage

PATH = "/v1/messages"
STATUS = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "pause_turn": "truncated",
    "schema_enforcement_failed": "invalid",
}


def encode(request: Request, model: str, provider: Provider) -> Json:
    turns = [message for message in request.messages if message["role"] != "system"]
    system = [request.system, *(m["content"] for m in request.messages if m["role"] == "system")]
    body: Json = {"model": model, "messages": turns, "max_tokens": request.max_tokens or MAX_TOKENS}
    if any(system):
        body["system"] = "\n\n".join(filter(None, system))
    if request.temperature is not None:
        body["temperature"] = request.temperature
    if request.tools:
        body["tools"] = [
            {
                "name": tool["name"],
                "description": tool["description"],
                "input_schema": tool["parameters"],
            }
            for tool in request.tools
        ]
    if request.schema:  # A forced tool call would fail on models that always think.
        body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
    return body


def decode(payload: Json, request: Request) -> Reply:
    blocks, usage, stop = payload["content"], payload.get("usage") or {}, payload.get("stop_reason")
    read, written = (
        usage.get("cache_read_input_tokens") or 0,
        usage.get("cache_creation_input_tokens") or 0,
    )
    return Reply(
        text="".join(block["text"] for block in blocks if block["type"] == "text"),
        thinking="".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
        tool_calls=[
            ToolCall(block["name"], block["input"])
            for block in blocks
            if block["type"] == "tool_use"
        ],
        usage=Usage(
            usage.get("input_tokens", 0) + read + written,
            usage.get("output_tokens", 0),
            read,
            written,
        ),
        status=STATUS.get(stop or "", "ok"),
        stop=stop,
        raw={"role": "assistant", "content": blocks},
    )
