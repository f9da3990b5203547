"""Arms of every kind, and what they may not hide."""

import asyncio
import json
import sqlite3
from contextlib import closing

import jsonschema
import pytest
from loopback import chat, fault
from support import direct, grade, items, run

import caseeval as ce
from caseeval.errors import StorageError
from caseeval.runs.lane.store import Store

PROMPT = {"text": "first"}


def swallowing(item, model):
    try:
        return direct(item, model)
    except Exception:
        return ""


def test_async_arms_and_graders_run_even_inside_an_event_loop():
    async def arm(item, model):
        return (await asyncio.to_thread(model.ask, item["question"])).text

    async def async_grade(item, output):
        return grade(item, output)

    async def in_a_notebook():
        arms = {"async": arm, "wrapped": lambda item, model: arm(item, model)}
        return ce.run(items(), arms, ce.Mock("yes"), async_grade)

    assert list(asyncio.run(in_a_notebook()).frame["correct"]) == [True] * 8


def test_a_generator_is_refused():
    def arm(item, model):
        yield direct(item, model)

    with pytest.raises(ce.InputError, match="gave a generator"):
        run("mock", arms={"a": arm})


def test_an_arm_cannot_swallow_a_full_disk(server):
    Store().open().close()
    with closing(sqlite3.connect(".caseeval/calls.sqlite")) as database:
        database.execute(
            "CREATE TRIGGER full BEFORE INSERT ON calls WHEN (SELECT count(*) FROM calls) >= 20 "
            "BEGIN SELECT abs(-9223372036854775808); END"  # an OperationalError, like a full disk
        )
    with pytest.raises(StorageError, match="Free some disk space"):
        run(server.model(), 100, {"a": swallowing}, parallel=4)
    assert len(server.requests) <= 20 + 4


def test_an_arm_cannot_swallow_a_refusal_or_an_adapters_bug(server):
    def prefilled(item, model):
        try:
            return model.ask("?", prefill="yes").text
        except Exception:
            return ""

    with pytest.raises(ce.InputError, match="cannot continue a prefill"):
        run("mock", arms={"a": prefilled})
    with pytest.raises(ZeroDivisionError):
        run(ce.Mock(lambda request: 1 / 0), arms={"a": swallowing})

    def falls_back(item, model):
        return prefilled(item, model) or direct(item, model)

    assert run(server.model(), arms={"a": falls_back}).frame["correct"].all()


def test_a_model_that_never_answered_has_no_rate(server):
    def gated(item, model):
        return "yes" if item["id"] != "q2" else direct(item, model)

    server.answer = lambda body: fault(404) if body["model"] == "gone" else None
    result = run([server.model("openai:gone"), server.model()], arms={"gated": gated})
    for own in (result, ce.load_run(result.path)):
        assert own.summary()["correct"].isna().tolist() == [True, False]
    assert "HTTP 404" in result.unfinished[0].error


def test_a_timed_run_stands_for_as_long_as_its_requests_do(server):
    def timed(grader=grade):
        arms = {"a": lambda item, model: model.ask(PROMPT["text"] + item["id"]).text}
        return ce.run(items(), arms, server.model(), grader, "timed", timing=True)

    first = timed()
    regraded = timed(lambda item, output: False)
    assert len(server.requests) == 5
    assert regraded.frame["latency"].equals(first.frame["latency"])
    assert not regraded.frame["correct"].any()
    PROMPT["text"] = "second"
    server.answer = lambda body: chat({"content": "no"})
    assert list(timed().frame["output"]) == ["no"] * 4
    assert len(server.requests) == 10


def test_a_dry_run_invents_no_tool_call(server):
    executed = []

    def agent(item, model):
        executed.extend(model.ask("Tidy up.", tools=[{"name": "delete_all"}]).tool_calls)
        return ""

    [estimate] = run(server.model(), 1, {"a": agent}, dry_run=True).estimate
    assert (executed, estimate["new calls"]) == ([], 1)


@pytest.mark.parametrize(
    "field",
    [
        True,
        {"type": "boolean"},
        {"type": "integer", "minimum": 3, "maximum": 3},
        {"type": "integer", "exclusiveMinimum": 0, "maximum": 1},
        {"type": "number", "exclusiveMaximum": 0},
        {"type": "string", "minLength": 9},
        {"type": ["null", "string"]},
        {"const": 7},
        {"type": "array", "items": {"enum": [1, 2]}, "minItems": 3},
        {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]},
        {"allOf": [{"$ref": "#/$defs/node"}, {"properties": {"x": {"type": "integer"}}}]},
    ],
)
def test_a_dry_runs_filler_fits_the_schema(server, field):
    children = {"type": "array", "items": {"$ref": "#/$defs/node"}}
    node = {"type": "object", "properties": {"children": children}, "required": ["children"]}
    schema = {"properties": {"a": field}, "required": ["a"], "$defs": {"node": node}}
    arms = {"a": lambda item, model: model.ask("?", schema=schema).text}
    [trial] = run(server.model(), 1, arms, dry_run=True).trials
    assert trial.status == "ok"
    jsonschema.validate(json.loads(trial.output), schema)


def test_a_dry_run_says_when_its_filler_stopped_an_arm(server):
    arms = {"a": lambda item, model: [direct(item, model) for _ in range(int(direct(item, model)))]}
    assert "4 trials stopped at a filler reply" in repr(run(server.model(), 4, arms, dry_run=True))


def test_a_timed_arm_that_asks_nothing_is_timed_again_when_its_output_changes(capsys):
    for output in ("yes", "no"):
        run("mock", arms={"a": lambda item, model, own=output: own}, label="timed", timing=True)
    assert "Showing the timings" not in capsys.readouterr().err


def test_a_run_unloads_the_models_that_it_loaded_and_no_others(monkeypatch):
    closed = []
    monkeypatch.setattr(ce.Mock, "close", lambda model: closed.append(model.name))
    run(["mock:loaded", ce.Mock(name="given")])
    assert closed == ["mock:loaded"]
