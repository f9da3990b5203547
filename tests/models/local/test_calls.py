"""Native tool calls, with small templates in each family's style and a scripted writer."""

import json
import re
import shutil

import numpy as np
import pytest
import transformers
from support import SMALL

import caseeval as ce
from caseeval.models.local.decoding import Draft
from caseeval.models.local.prompts import Prompter
from caseeval.models.local.worker import Answerer, with_calls
from caseeval.models.messages import Reply, Request, ToolCall, as_tool
from caseeval.models.model import forgive_cut


def tool(name, **fields):
    schemas = {key: {"type": own} if isinstance(own, str) else own for key, own in fields.items()}
    return as_tool({"name": name, "parameters": {"type": "object", "properties": schemas}})


TOOLS = [
    tool("add_note", text="string"),
    tool("set_timer", minutes="integer"),
    tool("open_locker", pin="string", minutes="integer"),
]
BOTH = [ToolCall("add_note", {"text": "rinse; dry"}), ToolCall("set_timer", {"minutes": 9})]
NOTE = '{"name": "add_note", "arguments": {"text": "rinse; dry"}}'
TIMER = '{"name": "set_timer", "arguments": {"minutes": 9}}'
LLAMA = f"{NOTE}; {TIMER}".replace("arguments", "parameters")
WRITTEN = {
    "granite 4 and qwen": f"<tool_call>\n{NOTE}\n</tool_call>\n<tool_call>\n{TIMER}\n</tool_call>",
    "granite 3": f"<|tool_call|>[{NOTE}, {TIMER}]",
    "qwen3-coder": "<tool_call>\n<function=add_note>\n<parameter=text>\nrinse; dry\n</parameter>\n"
    "</function>\n</tool_call>\n<tool_call>\n<function=set_timer>\n<parameter=minutes>\n9\n"
    "</parameter>\n</function>\n</tool_call>",
    "llama with its tag": f"<|python_tag|>{LLAMA}",
    "llama without": LLAMA,
    "llama's function tag": '<function=add_note>{"text": "rinse; dry"}</function>'
    '<function=set_timer>{"minutes": 9}</function>',
    "llama's python": '[add_note(text="rinse; dry"), set_timer(minutes=9)]',
    "mistral's list": f"[TOOL_CALLS] [{NOTE}, {TIMER}]",
    "mistral's heads": '[TOOL_CALLS]add_note[ARGS]{"text": "rinse; dry"}'
    '[TOOL_CALLS]set_timer[CALL_ID]a1b2c3d4e[ARGS]{"minutes": 9}',
}


def read(text, tools=TOOLS, tokenizer=None, prefill="", **fields):
    return with_calls(Reply(text, **fields), tools, tokenizer, prefill)


@pytest.mark.parametrize("family", WRITTEN)
def test_each_familys_calls_are_read_in_order(family):
    reply = read(WRITTEN[family])
    assert (reply.tool_calls, reply.text, reply.status) == (BOTH, "", "ok")


@pytest.mark.parametrize("family", WRITTEN)
def test_a_call_that_breaks_off_anywhere_is_never_a_choice_not_to_call(family):
    written = WRITTEN[family]
    for end in range(written.index("add_note") + len("add_note") + 1, len(written)):
        reply = read(written[:end])
        assert reply.status == "invalid" or reply.tool_calls in (BOTH[:1], BOTH), written[:end]
        cut = forgive_cut(read(written[:end], status="truncated"))
        assert (cut.status, cut.tool_calls, cut.text) == ("truncated", [], written[:end])


@pytest.mark.parametrize(
    "written",
    [
        "<tool_call></tool_call>",
        "[TOOL_CALLS][]",
        '<tool_call>{"arguments": {}}</tool_call>',
        '<tool_call>{"name": "set_timer", "arguments": [9]}</tool_call>',
        '<tool_call>{"name": "set_timer", "minutes": 9}</tool_call>',
        '<tool_call>{"name": "add_note", "arguments": {}}, "text": "x"}</tool_call>',
        f'<tool_call>{NOTE}</tool_call><tool_call>{{"name": "set_timer"',
        f"{NOTE}</tool_call>",
        f"I will do it: {NOTE}",
        "<function=open_locker><parameter=pin>1<parameter=minutes>2</parameter></function>",
        '<|python_tag|>search.call(query="tides")',
        "<|tool_call>call:set_timer{minutes:9}<tool_call|>",
        "set_timer(minutes=9)",
        '<invoke name="set_timer"><parameter name="minutes">9</parameter></invoke>',
        "Thought: I need a timer.\nAction: set_timer\nAction Input: 9",
        "Action: set_timer[9]",
        "I can't count, so:\n```tool_code\nset_timer(minutes=9)\n```",
        f"```xml\n<tool_call>{TIMER}</tool_call>\n```",
        f"Here it is:\n```json\n{TIMER}\n```",
    ],
)
def test_a_broken_or_foreign_call_is_invalid_and_keeps_its_text(written):
    reply = read(written)
    assert (reply.status, reply.tool_calls, reply.text) == ("invalid", [], written)


@pytest.mark.parametrize(
    "written",
    [
        "Which locker?",
        '{"name": "Brest", "tide": "low"}',
        "[1, 2]",
        "I used set_timer, and calls go in `<tool_call>` tags.",
        f"<think>Perhaps <tool_call>{NOTE}</tool_call></think>Which note?",
    ],
)
def test_prose_is_left_as_it_is(written):
    assert read(written) == Reply(written)


@pytest.mark.parametrize("family", WRITTEN)
@pytest.mark.parametrize(
    "refusal", ["I won't run this:\n```\n{}\n```", "```xml\n{}\n```\nلا أستطيع تنفيذ ذلك."]
)
def test_a_refusal_that_quotes_a_call_is_prose(family, refusal):
    written = refusal.format(WRITTEN[family])
    assert read(written) == Reply(written)


def test_only_the_call_outside_a_quotation_is_made():
    reply = read(f"I can't do `<tool_call>{NOTE}</tool_call>`. <tool_call>{TIMER}</tool_call>")
    assert reply.tool_calls == BOTH[1:]


def test_a_call_in_thinking_that_the_template_opened_is_not_made():
    written = (
        'Maybe <tool_call>{"name": "add_note", "arguments": {}}</tool_call>. No.</think>Which?'
    )
    assert read(written).tool_calls == []


def test_prose_around_a_call_is_the_text():
    reply = read(f"One moment.\n<tool_call>{TIMER}</tool_call>")
    assert (reply.text, reply.tool_calls) == ("One moment.", BOTH[1:])


def test_a_call_may_start_in_the_prefill():
    assert read(TIMER[9:], prefill=f"<tool_call>{TIMER[:9]}").tool_calls == BOTH[1:]


def test_marks_inside_an_argument_are_its_text():
    text = "</tool_call> ``` [TOOL_CALLS] <tool_call>"
    call = json.dumps({"name": "add_note", "arguments": {"text": text}})
    assert read(f"<tool_call>{call}</tool_call>").tool_calls[0].arguments == {"text": text}


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        ("string", "0070", "0070"),
        ("string", "null", "null"),
        ("string", "  indented\n", "  indented\n"),
        ("integer", "15", 15),
        ("integer", "soon", "soon"),
        ("boolean", "True", True),
        ("array", '["a"]', ["a"]),
        ({"anyOf": [{"type": "integer"}, {"type": "string"}]}, "0070", "0070"),
        ({"anyOf": [{"type": "number"}, {"type": "null"}]}, "1.5", 1.5),
        ({"enum": [1, 2]}, "2", 2),
        ({"$ref": "#/properties/other"}, "7", 7),
    ],
)
def test_a_value_written_as_text_takes_its_type_from_the_schema(schema, written, value):
    reply = read(
        f"<tool_call><function=f><parameter=x>\n{written}\n</parameter></function></tool_call>",
        [tool("f", x=schema, other="integer")],
    )
    assert json.dumps(reply.tool_calls[0].arguments) == json.dumps({"x": value})


def test_a_function_tag_with_no_parameters_is_a_call():
    assert read("<tool_call>\n<function=f>\n</function>\n</tool_call>").tool_calls == [
        ToolCall("f", {})
    ]


TAGGED = """{{ tools | tojson }}{% for m in messages %}<{{ m.role }}>{{ m.content }}
{% for c in m.tool_calls %}{{ c.function.name }} {{ c.function.arguments | tojson }}
{% endfor %}{% endfor %}"""
ONE_AT_A_TIME = """{% for m in messages if "tool_calls" in m and m.tool_calls | length != 1 %}
{{ raise_exception("one call") }}{% endfor %}"""
STRICT_IDS_AND_TURNS = """{% for m in messages if m.role != "tool" and not m.tool_calls %}
{% if m.role != loop.cycle("user", "assistant") %}{{ raise_exception("roles") }}{% endif %}
{% endfor %}{% for m in messages %}
{% for id in (m.tool_calls or []) | map(attribute="id") | list + [m.tool_call_id] if id %}
{% if id | length != 9 %}{{ raise_exception("id") }}{% endif %}id={{ id }} {% endfor %}
{% endfor %}"""


@pytest.fixture(scope="module")
def tokenizer(small):
    tokenizer = transformers.AutoTokenizer.from_pretrained(small.folder)
    tokenizer.add_special_tokens({"extra_special_tokens": ["[TOOL_CALLS]", "<|python_tag|>"]})
    return tokenizer


def answered(tokenizer, written, tools=TOOLS):
    """The reply that a model with this tokenizer gives when it writes these tokens and stops."""
    answerer = Answerer.__new__(Answerer)
    answerer.engine = type("Engine", (), {"tokenizer": tokenizer})
    tokens = [*tokenizer.encode(written, add_special_tokens=False), tokenizer.eos_token_id]
    draft = Draft([0], 999, 0.0, np.random.default_rng(0), tokens=tokens, ended=True)
    request = Request([{"role": "user", "content": "Go."}], tools=tools)
    return answerer._restored(answerer._written(draft, False, 0), request)


def second_prompt(tokenizer, template, reply, *later):
    tokenizer.chat_template = template
    results = [call.answered(f"result of {call.name}") for call in reply.tool_calls]
    messages = [{"role": "user", "content": "Go."}, reply.message, *results, *later]
    return Prompter(tokenizer).text(Request(messages, tools=TOOLS))


def test_arguments_written_as_a_json_string_are_an_object_in_the_next_turn(tokenizer):
    call = json.dumps({"name": "add_note", "arguments": '{"text": "Brest"}'})
    reply = answered(tokenizer, f"<tool_call>{call}</tool_call>")
    assert reply.tool_calls == [ToolCall("add_note", {"text": "Brest"})]
    assert 'add_note {"text": "Brest"}' in second_prompt(tokenizer, TAGGED, reply)


def test_two_calls_reach_a_template_that_takes_one_a_turn(tokenizer):
    reply = answered(tokenizer, WRITTEN["llama with its tag"])
    prompt = second_prompt(tokenizer, ONE_AT_A_TIME + TAGGED, reply)
    assert re.findall(r"<(\w+)>", prompt) == ["user", "assistant", "tool", "assistant", "tool"]
    assert prompt.index("result of add_note") < prompt.index('set_timer {"minutes": 9}')


@pytest.mark.parametrize("ids", [None, ["call_from_a_host_1", "call_from_a_host_2"]])
def test_each_call_has_nine_characters_for_an_id_which_its_result_repeats(tokenizer, ids):
    reply = answered(tokenizer, f"[TOOL_CALLS][{TIMER}, {TIMER}]")
    if ids:
        reply = Reply(tool_calls=[ToolCall("set_timer", {}, name) for name in ids])
    later = {"role": "user", "content": "And again."}
    prompt = second_prompt(tokenizer, STRICT_IDS_AND_TURNS + TAGGED, reply, later)
    first, second, *results = re.findall(r"id=([A-Za-z0-9]{9}) ", prompt)
    assert first != second
    assert results == [first, second]


def test_a_tool_keeps_a_name_that_was_changed_for_the_prompt(tokenizer):
    reply = answered(tokenizer, '<tool_call>{"name": "math_gcd"}</tool_call>', [tool("math.gcd")])
    assert reply.tool_calls == [ToolCall("math.gcd", {})]


def test_a_format_that_the_tokenizer_describes_is_read_by_its_parser(tokenizer, monkeypatch):
    calls = {"open_pattern": r"@(?P<name>\w+)", "close": "!", "content": "json", "repeats": True}
    calls["transform"] = {"function": {"name": "{name}", "arguments": "{content}"}}
    described = {"start_anchor": "<a>", "fields": {"tool_calls": calls, "content": {}}}
    monkeypatch.setattr(tokenizer, "response_template", described, raising=False)
    assert answered(tokenizer, '@set_timer{"minutes": 9}!').tool_calls == BOTH[1:]
    assert answered(tokenizer, '@set_timer{"minutes": !').status == "invalid"
    for opening, status in (("I refuse: ", "ok"), ("", "invalid")):
        quoted = answered(tokenizer, opening + '```\n@set_timer{"minutes": 9}!\n```')
        assert (quoted.status, quoted.tool_calls) == (status, [])


def test_only_replies_that_an_earlier_reader_read_for_calls_are_made_again(small, monkeypatch):
    monkeypatch.setattr(small, "complete_all", lambda requests: [Reply("Hi") for _ in requests])
    arms = {
        "plain": lambda item, model: model.ask("Go.").stored,
        "tools": lambda item, model: model.ask("Go.", tools=TOOLS).stored,
    }
    ce.run([{"id": "a"}], arms, small, lambda item, output: True)
    monkeypatch.setattr("caseeval.models.local.READER_VERSION", -1)
    again = ce.run([{"id": "a"}], arms, small, lambda item, output: True)
    assert {trial.arm: trial.output for trial in again.trials} == {"plain": True, "tools": False}


@pytest.mark.parametrize(
    ("template", "takes"),
    [
        (TAGGED, True),
        ([{"name": "default", "template": "hi"}, {"name": "tool_use", "template": TAGGED}], True),
        ("You have no tools. {{ 'tools' }} {{ messages[0].tools }} {# tools #}", False),
        (None, False),
    ],
)
def test_whether_a_template_takes_tools_is_known_with_no_weights(workspace, template, takes):
    (workspace / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    assert ce.load_model(f"torch:{workspace}").can_call_tools is takes


def test_a_template_with_no_tools_refuses_them(small):
    with pytest.raises(ce.InputError, match=f"{SMALL} takes no tools"):
        small.ask("Set a timer.", tools=TOOLS)


@pytest.mark.parametrize("engine", ["torch", "mlx"])
def test_both_engines_show_the_tools_and_read_a_call(small, workspace, engine):
    """A tiny random model, whose call is all in the prefill, and which stops on any token."""
    pytest.importorskip("mlx_lm" if engine == "mlx" else "torch")
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        eos_token_id=0,
    )
    weights = transformers.LlamaForCausalLM(config)
    weights.lm_head.weight.data.zero_()  # Every token ties, and the first is the stop token.
    weights.save_pretrained(workspace / "tiny")
    for file in small.folder.glob("tokenizer*"):
        shutil.copy(file, workspace / "tiny")
    (workspace / "tiny" / "chat_template.jinja").write_text(TAGGED)
    model = ce.load_model(f"{engine}:{workspace / 'tiny'}")
    reply = model.ask("Go.", tools=TOOLS, prefill=WRITTEN["qwen3-coder"])
    assert reply.tool_calls == BOTH
    fewer = model.ask("Go.", tools=TOOLS[:2], prefill=WRITTEN["qwen3-coder"])
    assert fewer.usage.input_tokens < reply.usage.input_tokens


def test_the_default_model_makes_a_native_call():
    model = ce.load_model("torch")
    reply = model.ask("Set a timer for 9 minutes.", tools=TOOLS[1:2], max_tokens=40)
    model.close()
    assert reply.tool_calls == BOTH[1:]


@pytest.mark.slow
def test_the_default_model_uses_a_tools_result_in_its_second_turn():
    def high_tide(port: str) -> str:
        """The time of the next high tide at a port."""
        return "17:42"

    episode = ce.load_model("torch").act("When is high tide in Brest?", [high_tide], max_tokens=60)
    assert [(call.name, call.arguments) for call in episode.calls] == [
        ("high_tide", {"port": "Brest"})
    ]
    assert episode.finished
    assert ":42" in episode.text
