"""A conversation's earlier tool calls and results, in the forms that chat templates take."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from caseeval.models.messages import ID_LENGTH
from caseeval.models.replies import json_object
from caseeval.workspace import digest

Turn = Mapping[str, Any]  # a message, as a chat template reads it


def with_native_calls(messages: Sequence[Turn]) -> list[Turn]:
    """Arguments as objects, since a template would encode text again, and ids that any takes."""
    names: dict[str, str] = {}  # of the tool, by the call's id
    turns: list[Turn] = []
    for message in messages:
        turn = {"role": message["role"], "content": message.get("content") or ""}
        if message.get("tool_calls"):
            uses = [_native_use(use) for use in message["tool_calls"]]
            names |= {use["id"]: use["function"]["name"] for use in uses}
            turn["tool_calls"] = uses
        elif message["role"] == "tool":
            call_id = _short_id(message.get("tool_call_id", ""))
            turn["content"] = _written(message.get("content"))
            turn |= {"tool_call_id": call_id, "name": names.get(call_id, "")}
        turns.append(turn)
    return turns


def one_call_a_turn(turns: Sequence[Turn]) -> list[Turn]:
    """Each call in a turn of its own, just before its result. Llama's template takes no more."""
    apart: list[Turn] = []
    unanswered: list[Turn] = []
    for turn in turns:
        if turn["role"] == "tool":
            ids = [call["tool_calls"][0]["id"] for call in unanswered]
            if turn["tool_call_id"] in ids:
                apart.append(unanswered.pop(ids.index(turn["tool_call_id"])))
            apart.append(turn)
            continue
        apart += unanswered
        unanswered = [
            {**turn, "content": "" if place else turn["content"], "tool_calls": [use]}
            for place, use in enumerate(turn.get("tool_calls", ()))
        ]
        if not unanswered:
            apart.append(turn)
    return apart + unanswered


def with_results_closed(turns: Sequence[Turn]) -> list[Turn]:
    """An empty reply between a result and the user's next turn. Mistral's template needs one."""
    closed: list[Turn] = []
    for turn in turns:
        if turn["role"] == "user" and closed and closed[-1]["role"] == "tool":
            closed.append({"role": "assistant", "content": ""})
        closed.append(turn)
    return closed


def _native_use(use: Turn) -> dict[str, Any]:
    arguments = use["function"].get("arguments") or {}
    if isinstance(arguments, str) and json_object(arguments) is not None:
        arguments = json_object(arguments)
    function = {"name": use["function"]["name"], "arguments": arguments}
    return {"id": _short_id(use.get("id", "")), "type": "function", "function": function}


def _short_id(call_id: str) -> str:
    fits = re.fullmatch(f"[A-Za-z0-9]{{{ID_LENGTH}}}", call_id)
    return call_id if fits else digest(call_id, ID_LENGTH)


def with_tools_as_text(messages: Sequence[Turn]) -> list[Turn]:
    """Write tool calls into the assistant's text, and their results into the user's next turn.

    Many templates know no tool role, drop `tool_calls`, or insist that the two speakers alternate.
    """
    turns: list[Turn] = []
    after_result = False
    for message in messages:
        turn = _as_text(message)
        if after_result and turn["role"] == "user":
            turn = {"role": "user", "content": f"{turns.pop()['content']}\n{turn['content']}"}
        turns.append(turn)
        after_result = message["role"] == "tool"
    return turns


def _as_text(message: Turn) -> Turn:
    if message["role"] == "tool":
        heading = "Tool error" if message.get("is_error") else "Tool result"
        return {"role": "user", "content": f"{heading}: {_written(message.get('content'))}"}
    if not message.get("tool_calls"):
        return message
    lines = [_written(message["content"])] if message.get("content") else []
    for call in message["tool_calls"]:
        function = call["function"]
        lines.append(f"Tool call: {function['name']}({_written(function.get('arguments', ''))})")
    return {"role": message["role"], "content": "\n".join(lines)}


def _written(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
