"""Tool calls and their results, on each wire."""

import re

import pytest
from loopback import chat, message

import caseeval as ce
from caseeval.models.messages import Reply, ToolCall

TOOLS = [{"name": "tide.times"}]
ASKED = {"role": "user", "content": "When is high tide?"}
THOUGHT = {"type": "thinking", "thinking": "hm", "signature": "abc"}
USES = [
    {"id": f"c{n}", "type": "function", "function": {"name": "tide_times", "arguments": text}}
    for n, text in enumerate(['{"port": "Brest"}', '{"port": "Cork"}'])
]
BLOCKS = [
    {"type": "tool_use", "id": f"c{n}", "name": "tide_times", "input": {"port": port}}
    for n, port in enumerate(["Brest", "Cork"])
]
FIRST_REPLIES = {
    "anthropic:x": message([THOUGHT, *BLOCKS], "tool_use"),
    "moonshot:x": chat({"content": None, "tool_calls": USES, "reasoning_content": "hm"}),
}


def second_request(server, first_model, second_model):
    server.script(FIRST_REPLIES[first_model])
    reply = server.model(first_model).ask([ASKED], tools=TOOLS)
    one, other = reply.tool_calls
    results = [one.answered({"high": "06:10"}), other.answered("No such port", is_error=True)]
    server.model(second_model).ask([ASKED, reply.message, *results], tools=TOOLS)
    return server.requests[1]["body"]["messages"]


@pytest.mark.parametrize(("first", "thoughts"), [("anthropic:x", [THOUGHT]), ("moonshot:x", [])])
def test_results_reach_anthropics_wire_as_one_turn_of_blocks(server, first, thoughts):
    results = [
        {"tool_use_id": "c0", "content": '{"high": "06:10"}', "is_error": False},
        {"tool_use_id": "c1", "content": "No such port", "is_error": True},
    ]
    assert second_request(server, first, "anthropic:x") == [
        ASKED,
        {"role": "assistant", "content": [*thoughts, *BLOCKS]},
        {"role": "user", "content": [{"type": "tool_result", **result} for result in results]},
    ]


@pytest.mark.parametrize(
    ("first", "thought"), [("anthropic:x", {}), ("moonshot:x", {"reasoning_content": "hm"})]
)
def test_results_reach_openais_wire_as_tool_messages(server, first, thought):
    assert second_request(server, first, "moonshot:x") == [
        ASKED,
        {"role": "assistant", "content": None if thought else "", "tool_calls": USES, **thought},
        {"role": "tool", "tool_call_id": "c0", "content": '{"high": "06:10"}'},
        {"role": "tool", "tool_call_id": "c1", "content": "Error: No such port"},
    ]


def test_calls_without_an_id_get_distinct_repeatable_ones():
    model = ce.Mock({"": Reply(tool_calls=[ToolCall("roll", {}), ToolCall("roll", {})])})

    def ids(prompt):
        return [call.id for call in model.ask(prompt).tool_calls]

    first, later = ids([ASKED]), ids([ASKED] * 3)
    assert first == ids([ASKED])
    assert len({*first, *later}) == 4
    assert all(re.fullmatch("[A-Za-z0-9]{9}", name) for name in first)
