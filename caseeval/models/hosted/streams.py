"""A streamed reply, put together as the body that a plain call would have had.

A stream that ends early raises `CallError`, since half a reply would pass for a whole one.
"""

import json
from collections import defaultdict
from typing import Any

from caseeval.models.messages import CallError, Json
from caseeval.models.replies import json_object

SAID_ONCE = ("role", "id", "type", "name", "format")  # some servers repeat these in every piece


def whole_body(stream: bytes) -> Json:
    lines = (line[5:].strip() for line in stream.splitlines() if line.startswith(b"data:"))
    events = [json.loads(line) for line in lines if line not in (b"", b"[DONE]")]
    for event in events:
        if event.get("error") or event.get("type") == "error":
            return {"error": event.get("error") or event}
    kinds = [event.get("type", "") for event in events]
    if "message_stop" in kinds:
        return _of_messages(events)
    if kinds and kinds[-1] in ("response.completed", "response.incomplete", "response.failed"):
        return events[-1]["response"]
    if any(choice.get("finish_reason") for own in events for choice in own.get("choices") or ()):
        return _of_chat(events)
    raise CallError("The reply's stream ended before the reply did.", "retry", maybe_billed=True)


def _of_chat(events: list[Json]) -> Json:
    body: Json = {}
    choice: Json = {}
    message: Json = {}
    for event in events:
        body |= _filled(event)
        for piece in event.get("choices") or ():
            _extend(message, piece.get("delta") or {})
            choice |= _filled(piece)
    for use in message.get("tool_calls") or ():
        use.pop("index", None)
    return body | {"choices": [choice | {"message": message}]}


def _of_messages(events: list[Json]) -> Json:
    body: Json = {"usage": {}}
    blocks: dict[int, Json] = defaultdict(dict)
    for event in events:
        delta = dict(event.get("delta", {}))
        if "index" in event:
            delta.pop("type", None)
            _extend(blocks[event["index"]], event.get("content_block", delta))
        else:
            body |= event.get("message", delta)
            body["usage"] |= _filled(event.get("usage", {}))
    for block in blocks.values():
        if written := block.pop("partial_json", None):
            block["input"] = json_object(written)
    return body | {"content": list(blocks.values())}


def _filled(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _extend(whole: Json, piece: Json) -> None:
    for name, value in piece.items():
        before = whole.get(name)
        if isinstance(value, list):
            whole[name] = _extended(before or [], value)
        elif isinstance(before, dict) and isinstance(value, dict):
            _extend(before, value)
        elif isinstance(before, str) and isinstance(value, str) and name not in SAID_ONCE:
            whole[name] += value
        elif not before and (value is not None or name not in whole):
            whole[name] = value


def _extended(members: list[Any], pieces: list[Any]) -> list[Any]:
    """A piece goes on with the member that has its index, or is a new one."""
    for piece in pieces:
        has_index = isinstance(piece, dict) and "index" in piece
        same = [own for own in members if has_index and own.get("index") == piece["index"]]
        if same:
            _extend(same[0], piece)
        else:
            members.append(piece)
    return members
