"""A page shows what was recorded."""

import copy
import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loopback import fault
from support import cli, direct, grade, items, polite

import caseeval as ce
from caseeval.models.messages import Request
from caseeval.report.differences import Requests
from caseeval.runs.transcript import requests_of, turns
from caseeval.studies import toolcalls
from caseeval.trial import Call, Trial
from caseeval.workspace import SUBFOLDER

TOOL = {
    "name": "f",
    "description": "Does.",
    "parameters": {"properties": {"x": {"type": "string"}}},
}
CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": {"x": "1"}}}
MESSAGES = [
    {"role": "user", "content": "word " * 2500},
    {"role": "assistant", "content": "Looking.", "tool_calls": [CALL]},
    {"role": "tool", "content": "found", "tool_call_id": "a"},
]
FIELDS = {"system": "Be brief.", "tools": [TOOL], "schema": {"type": "object"}, "prefill": "So"}
FIELDS |= {"temperature": 0.5, "max_tokens": 9, "seed": 1, "stop": ["x"], "top_p": 0.9}
FIELDS |= {"reasoning": "low", "options": ["a", "b"], "continuations": ["c"], "messages": MESSAGES}


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return [path]
    keys = value if isinstance(value, dict) else range(len(value))
    return [own for key in keys for own in leaves(value[key], (*path, key))]


@settings(max_examples=60)
@given(st.sampled_from(leaves(FIELDS)), st.integers(0, 6), st.sampled_from(["!", " ", "\n"]))
def test_a_difference_in_any_field_of_any_call_is_marked(path, turn, added):
    changed = parent = copy.deepcopy(FIELDS)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] += added if isinstance(parent[path[-1]], str) else 1

    def trial(fields):
        requests = [Request(**(fields if at == turn else FIELDS)) for at in range(7)]
        return Trial("q", "arm", "m", 0, calls=[Call("", own, ce.Reply("ok")) for own in requests])

    marked = Requests({"a": requests_of(trial(FIELDS)), "b": requests_of(trial(changed))}).marked()
    assert 'title="added"' in marked["b"]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9)), min_size=1, max_size=6))
def test_a_conversation_gives_back_the_requests(steps):
    calls, history = [], []
    for at, (rewrites, place) in enumerate(steps):
        if rewrites and history:
            history[place % len(history)] = {"role": "assistant", "content": f"rewritten {at}"}
        history = [*history, {"role": "user", "content": f"question {at}"}]
        calls.append(Call("", Request(list(history)), ce.Reply(f"reply {at}")))
        history = [*history, calls[-1].reply.message]
    read, sent = [], []
    for role, text in turns(Trial("q", "arm", "m", 0, calls=calls)):
        if role == "reply":
            sent.append(list(read))
        read = [] if role == "new request" else [*read, text]
    assert sent == [[own["content"] for own in call.request.messages] for call in calls]


def test_the_one_item_that_differs_is_found():
    def rarely(item, model):
        return (polite if item["id"] == "q249" else direct)(item, model)

    run = ce.run(items(250), {"direct": direct, "rarely": rarely}, "mock", grade)
    page = html.unescape(ce.write_report(run).read_text())
    assert 'request for item "q249"' in page and "same request" not in page


def test_a_failed_call_is_shown_as_it_was_sent(server):
    server.answer = lambda body: fault(400) if "question 2" in json.dumps(body) else None
    run = ce.run(items(), {"polite": polite}, "openai:x", grade, base_url=server.url("openai"))
    shown = ce.load_run(run.path).conversation("q2")
    assert "[user] please: question 2" in shown and "the call failed" in shown


@pytest.mark.parametrize(
    "grader", [ce.graders.contains("capital"), lambda item, output: item["capital"] in output]
)
def test_the_gold_is_the_field_that_the_grader_used(tab, grader):
    rows = [{"id": "a", "question": "Of France?", "label": "batch-2", "capital": "Paris"}]
    run = ce.run(rows, {"direct": direct}, ce.Mock(lambda _: "Paris"), grader)
    assert "Paris" in tab.open(run.explore().save("page.html")).locator(".gold").inner_text()


@pytest.mark.filterwarnings("ignore")
def test_arms_are_described_and_cautions_are_shown():
    page = ce.write_report(toolcalls.sweep("mock", limit=7, arms=["raw", "guarded"])).read_text()
    assert "a call is stopped unless" in page
    run = ce.run(items(), {"a": direct}, "mock", ce.graders.rubric("Polite."), judge="mock")
    assert "judges its own answers" in ce.write_report(run).read_text().split("<main>")[0]


@pytest.mark.parametrize("metric", [ce.metrics.pass_at(2), lambda rows: rows["correct"].mean()])
def test_a_report_takes_any_metric(tab, metric):
    rows = pd.MultiIndex.from_product(
        [range(8), ["a", "b"], range(2)], names=["item", "arm", "repeat"]
    )
    scores = rows.to_frame(index=False).assign(correct=np.arange(32) % 3 > 0)
    page = tab.open(ce.write_report(scores, metric=metric))
    assert page.inner_text("#verdict") == ce.compare(scores, metric=metric).sentence


def test_search_links_figures_and_the_theme(tab):
    rows = [*items(30), {"id": "ar", "question": "مَا هِيَ الإِجَابَةُ؟", "answer": "no"}]
    path = ce.write_report(
        ce.run(rows, {"a": direct, "b": polite}, ce.Mock(lambda _: "yes"), grade)
    )
    assert tab.open(path, "search=هي الاجابة").inner_text("#found").startswith("1 of")
    page = tab.open(path, "outcome=both-right&item=ar", width=390)
    assert "ar" in page.inner_text(".row[open] .id")
    figure = page.locator(".figure img").first
    before = figure.bounding_box()["width"]
    figure.click()
    assert figure.bounding_box()["width"] > 2 * before
    page.emulate_media(color_scheme="dark")
    ground = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="light")
    assert max(map(int, re.findall(r"\d+", ground))) < 50


def test_small_scores_have_enough_digits():
    scores = pd.DataFrame({"item": range(40), "a": 0.0012, "b": 0.0009 + np.arange(40) / 1e7})
    assert "-0.03 points" in ce.compare(scores).sentence


def test_pages_are_made_again_without_a_model(monkeypatch, workspace):
    monkeypatch.setenv(SUBFOLDER, "")
    run = ce.run(items(), {"a": direct}, "mock", grade)
    (workspace / "reports/kept").mkdir()
    run.path.rename(workspace / "reports/kept" / run.path.name)
    (workspace / "reports/kept/01.ipynb").write_text(
        '{"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}'
    )
    assert cli("runs", "--into", "kept").exit_code == 0
    assert {own.stem for own in workspace.glob("reports/kept/*.html")} == {"01", "index", run.label}
