"""Anthropic's Messages format."""

from dataclasses import replace
from itertools import groupby

from caseeval.models.hosted.providers import Provider
from caseeval.models.messages import Json, Message, Reply, Request, ToolCall, Usage
from caseeval.models.replies import json_object, of_type, part_of, status_of, token_count
from caseeval.models.settings import Accepts, sampling

PATH = "/v1/messages"


def encode(request: Request, model: str, provider: Provider, accepts: Accepts) -> Json:
    body: Json = {
        "model": model,
        "messages": _turns([turn for turn in request.messages if turn["role"] != "system"]),
        "max_tokens": request.token_limit,
    }
    if system := "\n\n".join(request.instructions):
        mark = accepts.cache_mark(request, "system")
        body["system"] = [{"type": "text", "text": system, **mark}] if mark else system
    body |= sampling(request)
    if request.stop:
        body["stop_sequences"] = request.stop
    if request.tools:
        body["tools"] = [
            {
                "name": tool["name"],
                "description": tool["description"],
                "input_schema": tool["parameters"],
            }
            for tool in request.tools
        ]
        body["tools"][-1] |= accepts.cache_mark(request, "tools")
    if request.schema:  # A forced tool call would fail on models that always think.
        body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
    return body


def decode(payload: Json, request: Request, model: str) -> Reply:
    turn, stop = {"role": "assistant", "content": payload["content"]}, payload.get("stop_reason")
    usage = read_usage(part_of(payload, "usage"))
    return replace(read_turn(turn), usage=usage, status=status_of(stop), stop=stop)


def read_turn(turn: Json) -> Reply:
    blocks = turn["content"]
    return Reply(
        text="".join(block["text"] for block in of_type(blocks, "text")),
        thinking="".join(block["thinking"] for block in of_type(blocks, "thinking")),
        tool_calls=[
            ToolCall(block["name"], block["input"], block.get("id") or "")
            for block in of_type(blocks, "tool_use")
        ],
        raw=turn,
    )


def read_usage(counts: Json) -> Usage:
    """Anthropic's input count leaves out what was read from the cache or written to it."""
    read = token_count(counts.get("cache_read_input_tokens"))
    written = token_count(counts.get("cache_creation_input_tokens"))
    uncached = token_count(counts.get("input_tokens"))
    return Usage(uncached + read + written, token_count(counts.get("output_tokens")), read, written)


def _turns(messages: list[Message]) -> list[Json]:
    """The results of one turn's calls must come back together, as one turn of the user's."""
    turns: list[Json] = []
    for are_results, group in groupby(messages, lambda message: message["role"] == "tool"):
        if are_results:
            turns.append({"role": "user", "content": [_result(message) for message in group]})
        else:
            turns += [_turn(message) for message in group]
    return turns


def _turn(message: Message) -> Json:
    if "original" in message:
        return message["original"]["turn"]
    if not (message.get("tool_calls") or "thought" in message):
        return dict(message)
    blocks = list(message.get("thought", {}).get("blocks", ()))
    if message.get("content"):
        blocks.append({"type": "text", "text": message["content"]})
    for use in message.get("tool_calls") or ():
        name, arguments = use["function"]["name"], json_object(use["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": use["id"], "name": name, "input": arguments or {}})
    return {"role": message["role"], "content": blocks}


def _result(message: Message) -> Json:
    return {
        "type": "tool_result",
        "tool_use_id": message["tool_call_id"],
        "content": message["content"],
        "is_error": message.get("is_error", False),
    }
