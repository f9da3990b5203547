"""Each provider's own rules, as the stand-in plays them."""

import json
import time

import pytest
from loopback import chat, fault, message, response, stream
from support import cli, grade, items, run

import caseeval as ce
from caseeval.models.messages import CallError
from caseeval.models.settings import TABLE, accepted_by
from caseeval.studies import decisions, toolcalls

SPECS = """
anthropic:claude-opus-5-5 anthropic:claude-sonnet-5-6 anthropic:claude-sonnet-5-5
anthropic:claude-opus-5 anthropic:claude-opus-4-7 anthropic:claude-haiku-4-5
anthropic:claude-sonnet-4-6 openai:gpt-5-pro openai:gpt-5.2-pro openai:gpt-5.5-pro
openai:gpt-5.2-chat openai:gpt-6.1-sol openai:gpt-6-astra openai:gpt-5.5 openai:gpt-6-sol
openai:gpt-5.4-mini openai:gpt-5.1 openai:o3 openai:gpt-4o openai:other azure:gpt-5.4 azure:prod
openrouter:openai/gpt-6.2-sol openrouter:openai/gpt-5.6 openrouter:openai/gpt-5.4
openrouter:anthropic/claude-sonnet-5.5 openrouter:anthropic/claude-opus-5
openrouter:anthropic/claude-opus-4.7 openrouter:anthropic/claude-haiku-4.5
openrouter:minimax/minimax-m2.7 openrouter:openai/gpt-4o openrouter:moonshotai/kimi-k2.6
openrouter:x-ai/grok-4.20 moonshot:kimi-k3 moonshot:kimi-k2.6 moonshot:other minimax:minimax-m3
minimax:minimax-m2.7 gemini:gemini-2.5-flash gemini:gemini-3.1-pro deepseek:deepseek-chat
deepseek:deepseek-reasoner deepseek:deepseek-v4-pro together:llama ollama:llama vllm:llama
""".split()  # noqa: SIM905
USE = {"id": "c1", "type": "function", "function": {"name": "clock", "arguments": "{ }"}}
SIGNED = USE | {"extra_content": {"google": {"thought_signature": "abc"}}}
CHAT_TURN = {"role": "assistant", "content": None, "reasoning_content": "", "tool_calls": [SIGNED]}
BLOCKS = [
    {"type": "thinking", "thinking": "one", "signature": "a"},
    {"type": "tool_use", "id": "c1", "name": "clock", "input": {}},
    {"type": "thinking", "thinking": "two", "signature": "b"},
    {"type": "tool_use", "id": "c2", "name": "clock", "input": {}},
]
ITEMS = [
    {"type": "reasoning", "id": "rs_1", "encrypted_content": "x"},
    {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "clock", "arguments": "{ }"},
]


def clock() -> str:
    return "noon"


def calling(body):
    """A turn with calls, and then the usual answer."""
    if len(body.get("messages") or body["input"]) > 1:
        return None
    if "input" in body:
        return response(*ITEMS)
    return message(BLOCKS, "tool_use") if "input_schema" in body["tools"][0] else chat(CHAT_TURN)


def test_the_specs_cover_every_hosted_row():
    met = [accepted_by(*spec.split(":")) for spec in SPECS]
    hosted = [row for pattern, row in TABLE if not pattern.startswith(("cc", "mock", "(local"))]
    assert [row for row in hosted if row not in met] == []


@pytest.mark.parametrize("spec", SPECS)
def test_a_turn_goes_back_as_it_came_and_the_study_runs_or_is_refused(server, spec):
    model, server.answer = server.model(spec), calling
    assert model.act("What time is it?", [clock]).text == "yes"
    body = server.requests[-1]["body"]
    came = [CHAT_TURN, {"role": "assistant", "content": BLOCKS}]
    assert body["input"][1:3] == ITEMS if "input" in body else body["messages"][1] in came

    top = {"content": [{"top_logprobs": [{"token": "bug", "logprob": -0.1}]}]}
    server.answer = lambda body: chat({"content": "bug"}, logprobs=top)
    server.requests.clear()
    if not model.can_score:
        with pytest.raises(ce.InputError, match="log-probabilities"):
            decisions.benchmark(model, limit=1)
        assert not server.requests
        return
    assert decisions.benchmark(model, limit=1).complete
    assert len(server.requests) == 6  # a warm-up and a timed trial of three arms, none sent twice


def test_an_edited_turn_is_rebuilt_and_another_provider_gets_no_thought(server):
    server.script(chat({"content": "Old.", "reasoning_content": "hm", "mark": 1}))
    turn = server.model("deepseek:x").ask("Hello").message
    for spec, sent in [("deepseek:x", turn | {"content": "New."}), ("together:x", turn)]:
        server.model(spec).ask([sent, {"role": "user", "content": "Go on."}])
    assert [own["body"]["messages"][0] for own in server.requests[1:]] == [
        {"role": "assistant", "content": "New.", "reasoning_content": "hm"},
        {"role": "assistant", "content": "Old."},
    ]


@pytest.mark.parametrize("provider", ["gemini", "deepseek", "together", "azure", "ollama", "vllm"])
def test_check_reaches_each_provider(server, provider):
    result = cli("check", f"{provider}:x", "--base-url", server.url(provider), "--json")
    found = {row["check"]: row["result"] for row in json.loads(result.stdout)["checks"]}
    assert found["text"] == "works"


def test_the_count_of_candidates_is_fitted_from_the_rejection(server):
    top = {"content": [{"top_logprobs": [{"token": "a", "logprob": -0.1}]}]}
    server.script(fault(400, "'top_logprobs': must be less than or equal to 3"), chat(logprobs=top))
    assert server.model("openai:new").ask("?", options=["a", "b"]).probabilities[0] > 0.5
    assert [own["body"]["top_logprobs"] for own in server.requests] == [20, 3]


def test_a_tiny_limit_is_not_spent_on_thinking(server):
    server.model("moonshot:kimi-k2.6").ask("?", max_tokens=1)
    assert server.requests[0]["body"]["thinking"] == {"type": "disabled"}
    with pytest.raises(CallError, match="always reasons"):
        server.model("anthropic:claude-sonnet-5-6").ask("?", max_tokens=1)


@pytest.mark.parametrize(
    ("said", "status"),
    [
        (
            "Could not finish the message because max_tokens or model output limit was reached",
            "truncated",
        ),
        ("Invalid prompt: 'At what temperature is a spend limit an unknown model?'", "error"),
    ],
)
def test_an_error_about_one_request_costs_one_trial(server, said, status):
    arms = {"a": lambda item, model: model.ask(f"{said.partition(':')[2]} {item['id']}").text}
    server.script(fault(400, said))
    assert list(run(server.model(), 3, arms).frame["status"]) == [status, "ok", "ok"]


def test_geminis_bad_key_stops_the_model_and_openai_stores_nothing(server, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "wrong")
    assert "GEMINI_API_KEY" in run(server.model("gemini:x"), 9).unfinished[-1].error
    assert len(server.requests) == 1
    server.model().ask("?")
    assert server.requests[1]["body"]["store"] is False


@pytest.mark.parametrize(("counted", "is_cut"), [(2050, True), (3000, True), (6100, False)])
def test_a_prompt_that_ollama_cut_fails(server, counted, is_cut):
    server.script(chat(usage={"prompt_tokens": counted, "completion_tokens": 1}))
    arms = {"a": lambda item, model: model.ask("some more words " * 2000).text}
    [trial] = run(server.model("ollama:x"), 1, arms).trials
    assert ("OLLAMA_CONTEXT_LENGTH" in str(trial.error)) == is_cut


def test_a_price_is_that_of_the_served_deployment_and_of_the_usual_tier(server):
    server.answer = lambda body: chat() | {"model": "gpt-4o"}
    assert server.model("azure:prod").ask("?").cost == pytest.approx(45e-6)
    assert server.model(extra_body={"service_tier": "flex"}).ask("?").cost is None
    server.answer = lambda body: chat() | {"service_tier": "priority"}
    assert server.model().ask("?").cost is None


def piece(finish=None, **delta):
    return {"model": "served", "choices": [{"delta": delta, "finish_reason": finish}]}


STREAMS = {
    "openai:gpt-4o": [
        piece(role="assistant", content="ye"),
        piece(
            role="assistant",
            content="s",
            tool_calls=[{"index": 0, **USE, "function": {"name": "clock", "arguments": '{"a"'}}],
        ),
        piece("tool_calls", tool_calls=[{"index": 0, "function": {"arguments": ": 1}"}}]),
        {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 2}},
    ],
    "anthropic:claude-sonnet-4-6": [
        {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 10}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "yes"}},
        {"type": "content_block_start", "index": 1, "content_block": BLOCKS[1]},
        {"type": "content_block_delta", "index": 1, "delta": {"partial_json": '{"a"'}},
        {"type": "content_block_delta", "index": 1, "delta": {"partial_json": ": 1}"}},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"output_tokens": 2},
        },
        {"type": "message_stop"},
    ],
    "openai:gpt-5-pro": [
        {"type": "response.created"},
        {
            "type": "response.completed",
            "response": response(response()["output"][0], ITEMS[1] | {"arguments": '{"a": 1}'}),
        },
    ],
}


@pytest.mark.parametrize("spec", STREAMS)
def test_a_long_reply_is_streamed_past_the_timeout_and_half_of_one_is_no_reply(server, spec):
    answer = stream(*STREAMS[spec])
    server.script(answer, stream(*STREAMS[spec][:1]))
    server.trickle = 1.2 / (len(answer[1]) / 4)
    reply = server.model(spec, timeout=0.8).ask("?", tools=[{"name": "clock"}], max_tokens=30_000)
    assert (reply.text, reply.tool_calls) == ("yes", [ce.ToolCall("clock", {"a": 1})])
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (10, 2)
    server.trickle = 0
    with pytest.raises(CallError, match="stream ended"):
        server.model(spec).ask("?", max_tokens=30_000)


class Caching:
    """Claude's rules: a marked prefix of 512 tokens is written, and read once that has landed."""

    def __init__(self, server):
        self.written, self.marked_bill, self.plain_bill = {}, 0, 0
        server.answer, server.latency = self, 0.02

    def __call__(self, body):
        tools, system = body.get("tools", []), body.get("system", "")
        upto = [tools, system] if isinstance(system, list) else [tools]
        prefix = json.dumps(upto).replace(', "cache_control": {"type": "ephemeral"}', "")
        size = len(prefix) // 4 if "cache_control" in json.dumps(upto) else 0
        size, total = size * (size >= 512), len(json.dumps([tools, system, body["messages"]])) // 4
        is_read = (
            self.written.setdefault(prefix, time.monotonic() + 0.02) < time.monotonic()
            if size
            else False
        )
        self.marked_bill += 3 * (total - size + size * (0.1 if is_read else 1.25)) + 15 * 40
        self.plain_bill += 3 * total + 15 * 40
        kind = "cache_read_input_tokens" if is_read else "cache_creation_input_tokens"
        return message(usage={"input_tokens": total - size, "output_tokens": 40, kind: size})


def test_a_shared_prefix_is_cached_and_the_cost_shows_it(server):
    bill = Caching(server)
    result = toolcalls.sweep(server.model("anthropic:claude-sonnet-4-6"), limit=40)
    assert bill.marked_bill < 0.5 * bill.plain_bill
    assert result.cost == pytest.approx(bill.marked_bill / 1e6)
    assert result.usage["saved"][0] == pytest.approx((bill.plain_bill - bill.marked_bill) / 1e6)


def test_prompts_that_share_nothing_are_not_marked(server):
    bill = Caching(server)

    def ask(item, model, turn):
        return model.ask(turn, system=item["question"] * 400).text

    ce.run(items(6), ce.grid(ask, turn=["a", "b"]), server.model("anthropic:x"), grade)
    assert bill.marked_bill == bill.plain_bill
