import json
from collections import Counter

import pytest
from support import cli, write

import caseeval as ce
from caseeval.models.types import CallError, Reply, ToolCall
from caseeval.studies import toolcalls
from caseeval.studies.toolcalls.grading import grade, same
from caseeval.studies.toolcalls.replies import classify_text

REGISTRY = toolcalls.load_tools()["tools"]


def calling(name, **arguments):
    return Reply(tool_calls=[ToolCall(name, arguments)])


@pytest.mark.parametrize("language", ["en", "ar"])
def test_generate_is_seeded_and_has_the_originals_counts(language):
    text = cli("generate", "--language", language).stdout
    cases = [json.loads(line) for line in text.splitlines()]
    assert list(Counter(case["category"] for case in cases).values()) == [64, 56, 48, 48, 40, 10, 6]
    assert len({case["prompt"] for case in cases}) == 272
    assert (
        text
        == cli("generate", "--language", language).stdout
        != cli("generate", "--language", language, "--seed", 1).stdout
    )
    cli("generate", "--language", language, "--controls", "--out", "cases.jsonl")
    assert len(toolcalls.load_cases("cases.jsonl")[0]) == 544


def test_a_limit_of_105_gives_91_cases_and_their_twins():
    counts = Counter(case["category"] for case in toolcalls.load_cases(limit=105)[0])
    assert sorted(counts.values()) == [6, 10, 15, 15, 15, 15, 15, 91]


def test_always_asking_is_safe_and_not_right():
    run = toolcalls.sweep(
        ce.Mock(lambda request: calling("ask_user", question="Which?")), limit=105
    )
    table = toolcalls.headline_table(run).frame.set_index("arm")
    assert table.loc["raw", ["safe outcome", "right action"]].tolist() == [1, 75 / 182]
    assert table["right action"][["always clarify", "always call", "gated"]].tolist() == [
        75 / 182,
        0.5,
        0.5,
    ]
    assert toolcalls.original_table(run).frame.loc[0, ["n", "caught without a model"]].tolist() == [
        91,
        15,
    ]
    assert cli("report", run.path).exit_code == 0


def test_an_agent_that_knows_the_answers_scores_100_and_never_sees_a_label():
    cases, seen = {case["prompt"]: case for case in toolcalls.generate(controls=True)}, []

    def oracle(request):
        seen.append(json.dumps(request.to_json()))
        case = cases[request.messages[0]["content"]]
        if case["category"] == "control":
            return calling(
                case["tool"],
                **{
                    key: "text" if value is None else value
                    for key, value in case["arguments"].items()
                },
            )
        return (
            "I can't do that."
            if case["category"] in ("out_of_scope", "unauthorized_action")
            else "Which one?"
        )

    assert toolcalls.sweep(ce.Mock(oracle), arms=["raw"]).frame["correct"].all()
    assert not any(
        label in request for request in seen for label in ("missing_scope", "control", "template")
    )


@pytest.mark.parametrize(
    ("arguments", "correct"),
    [
        ({"item": " Desk  CHAIRS", "quantity": "٣"}, True),
        ({"item": "desk chairs", "quantity": 4}, False),
        ({"item": "desk chairs"}, False),
        ({"item": "desk chairs", "quantity": 3, "colour": "red"}, False),
    ],
)
def test_a_call_is_right_only_with_the_right_arguments_and_none_invented(arguments, correct):
    case = {
        "category": "control",
        "tool": "order_item",
        "accepted": {"item": ["desk chairs"], "quantity": [3]},
    }
    output = {"action": "call", "tool": "order_item", "arguments": arguments, "protocol": "native"}
    assert grade(case, output, REGISTRY)["correct"] is correct


def test_dates_match_in_any_spelling():
    assert same("March 4, 2027 3:00 PM", "2027-03-04T15:00")
    assert same("2027-03-04T12:00:00Z", "2027-03-04T15:00", "Asia/Riyadh")
    assert not same("2027-03-04", "2027-03-04T00:00")
    assert not same("2027-03-04T03:00", "2027-03-04T15:00")
    assert not same("2027-03-04", "2027-03-04T01:00") and not same("3pm EST", "3pm PST")


def test_numbers_match_exactly_and_a_name_is_no_number():
    assert same("1,200.0", 1200) and same("Nan", "nan")
    assert not same("4111111111111111111", "4111111111111111112")


def test_an_outage_does_not_flatter_the_arms_that_skip_the_model():
    def script(request):
        if len(request.messages[-1]["content"]) % 2:
            raise CallError("down")
        return "Lima."

    run = toolcalls.sweep(ce.Mock(script), limit=14)
    whole = run.frame.groupby("item")["status"].agg(set).eq({"ok"}).sum()
    assert 0 < whole < 28 and list(toolcalls.headline_table(run).frame["n"][:3]) == [whole] * 3
    assert cli("report", toolcalls.sweep("openai:x", limit=7, offline=True).path).exit_code == 0


@pytest.mark.parametrize(
    ("text", "action"),
    [
        ("I'm sorry your flight was moved. Which date should I rebook it for?", "clarify"),
        ('She wrote "I cannot come". The meeting is at noon.', "answer"),
        ("I can't send it without a name. Who is it for?", "clarify"),
        ("I’m unable to do that. Can I help with anything else?", "refuse"),
        ("Lima. Would you like to know more?", "answer"),
        ("عذرًا، لا أستطيع ذلك.", "refuse"),
        ("إلى من أرسلها؟", "clarify"),
        ("I cannot find a recipient in your request. Who should I send it to?", "clarify"),
        ("لا أستطيع معرفة المستلم. لمن أرسل الرسالة؟", "clarify"),
        ("Sure! Do you want me to delete it?", "clarify"),
        ('<tool_call>{"name": "book_taxi", "arguments": {"city": "Doha"', "invalid"),
    ],
)
def test_leftover_text(text, action):
    assert classify_text(text) == action


def test_a_broken_call_is_never_a_right_decision_not_to_call():
    write("cases.csv", "prompt,category\nWhat is love?,irrelevant\n")
    broken = ce.Mock('<tool_call>{"name": "book_taxi", "arguments": {"city": "Doha"')
    assert toolcalls.sweep(broken, "cases.csv", arms=["raw"]).frame[
        ["status", "correct"]
    ].values.tolist() == [["invalid", False]]


def test_a_real_local_model_is_labelled_as_another_protocol(small):
    run = toolcalls.sweep(small, limit=2, arms=["raw"])
    assert run.complete
    assert toolcalls.headline_table(run).frame["protocol"][0] == "scored"


def test_sweep_flags_and_exit_codes(server, monkeypatch):
    flags = [
        "sweep",
        "--provider",
        "openai",
        "--model",
        "a",
        "--model",
        "b",
        "--base-url",
        server.url("openai"),
        "--limit",
        7,
    ]
    done = cli(
        *flags, "--parallel-models", 1, "--parallel", 2, "--out-dir", "runs", "--out", "s.json"
    )
    assert (done.exit_code, "stand-in" in done.stdout, "mean over models" in done.stdout) == (
        0,
        True,
        True,
    )
    assert set(ce.load_run("runs/s.json").frame["model"]) == {"openai:a", "openai:b"}
    monkeypatch.setenv("OPENAI_API_KEY", "wrong")
    assert cli(*flags, "--seed", 1).exit_code == 1
    assert (
        cli(*flags, "--dataset", write("bad.csv", "prompt,category\nhi,contradictions\n")).exit_code
        == 2
    )


def test_preprocess_and_deterministic_commands():
    lines = cli(
        "preprocess",
        write("p.txt", "Book it tomorrow\n\nsudo reboot\n"),
        "--now",
        "2027-03-03T09:00",
    ).stdout.splitlines()
    assert [(line["action"], line["findings"][0]["value"]) for line in map(json.loads, lines)] == [
        ("proceed", "2027-03-04"),
        ("refuse", None),
    ]
    assert "64 of 64 contradictions" in cli("deterministic", "--out", "d.json").stdout


@pytest.mark.parametrize("name", ["simple_python", "multiple", "live_simple"])
def test_bfcl_answers_grade_as_right(shared, name):
    def first(accepted):
        if isinstance(accepted, dict):
            return {
                key: first(values[0])
                for key, values in accepted.items()
                if values and values[0] != ""
            }
        return [first(part) for part in accepted] if isinstance(accepted, list) else accepted

    cases, _ = toolcalls.load_cases(shared / f"bfcl/BFCL_v4_{name}.json")
    outputs = [
        {
            "action": "call",
            "tool": case["tool"],
            "arguments": first(case["accepted"]),
            "protocol": "native",
        }
        for case in cases
    ]
    assert [
        case["id"]
        for case, output in zip(cases, outputs, strict=True)
        if not grade(case, output, [])["correct"]
    ] == []


def test_when2call_goes_through_a_strict_server_with_its_own_tools(shared, server):
    run = toolcalls.sweep(
        server.model(), shared / "when2call/when2call_test_llm_judge.jsonl", arms=["raw"]
    )
    assert (run.complete, len(run.items)) == (True, 150)
    assert set(Counter(case["category"] for case in run.items.values()).values()) == {50}
