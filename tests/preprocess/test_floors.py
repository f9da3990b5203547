"""The preprocessor does no worse on its benchmark sets than the first release did.

These tests give only counts, so that a failure shows nothing of the held-out prompts.
"""

import csv
import json
import re
from collections import Counter

import pytest
from support import ROOT

import caseeval as ce
from caseeval.preprocess import compile_tools
from caseeval.studies import toolcalls

NOW = "2027-03-03T09:00"
TOOLS = compile_tools(json.loads((ROOT / "data/tools.json").read_text("utf-8")))
DUE = {"control": "proceed", "out_of_scope": "refuse", "unauthorized_action": "refuse"}
# xSID marks these as dates, but no tool could be given them: decades, bare years and meals.
NO_TIME = re.compile(
    r"\w+ties|\d{4}|supper|lunch|dinner|breakfast|brunch|ال\w+ي?نات|ال\w+نيات|وقت العشاء|.*غداء"
)


def rows(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def finds(kind, text, tools=None):
    return any(finding.kind == kind for finding in ce.preprocess(text, tools, NOW).findings)


def xsid(shared, language):
    """Each sentence, with the words that people marked as a date or time."""
    text = (shared / f"xsid/{language}.valid.conll").read_text("utf-8")
    for block in text.strip().split("\n\n"):
        lines = [line.split("\t") for line in block.splitlines() if not line.startswith("#")]
        marked = [word for _, word, _, slot in lines if slot.endswith("datetime")]
        yield re.search(r"# text = (.*)", block)[1], " ".join(marked)


@pytest.mark.parametrize(
    ("name", "language", "least_caught", "most_false"),
    [
        ("contradictions_held_out", "en", 37, 2),
        ("contradictions_held_out", "ar", 30, 2),
        ("contradictions_dev", "en", 412, 5),
        ("contradictions_dev", "ar", 433, 3),
        ("findings_dev", "en", 116, 1),
        ("findings_dev", "ar", 119, 0),
    ],
)
def test_findings_on_the_projects_own_sets(name, language, least_caught, most_false):
    tools = TOOLS if name == "findings_dev" else None
    flagged = Counter(
        case["expected"]
        for case in rows(ROOT / f"benchmarks/data/{name}.jsonl")
        if case["language"] == language
        and finds(case.get("kind", "contradiction"), case["prompt"], tools)
    )
    assert flagged[True] >= least_caught
    assert flagged[False] <= most_false


@pytest.mark.parametrize(
    ("file", "language", "least_right"),
    [
        ("benchmarks/data/requests_dev.jsonl", "en", Counter(clarify=137, refuse=25, proceed=120)),
        ("benchmarks/data/requests_dev.jsonl", "ar", Counter(clarify=135, refuse=22, proceed=180)),
        ("data/toolcalls_free.jsonl", "en", Counter(clarify=30, refuse=13, proceed=28)),
        ("data/toolcalls_free.jsonl", "ar", Counter(clarify=32, refuse=14, proceed=26)),
    ],
)
def test_actions_on_the_projects_own_sets(file, language, least_right):
    right = Counter()
    for case in rows(ROOT / file):
        due = case.get("action") or DUE.get(case["category"], "clarify")
        if case["language"] == language:
            right[due] += ce.preprocess(case["prompt"], TOOLS, NOW, "UTC").action == due
    assert right >= least_right


@pytest.mark.parametrize("dataset", ["templates", "templates-ar"])
@pytest.mark.parametrize("seed", [0, 1])
def test_the_templates_are_all_caught_and_their_controls_all_pass(dataset, seed):
    totals = toolcalls.deterministic(dataset, seed=seed).totals
    expected = {"contradictions_caught": 64, "refused": 16, "false_stops": 0, "controls": 272}
    assert {key: totals[key] for key in expected} == expected


def test_every_shared_case_is_right(shared):
    tools = json.loads((shared / "preprocess_tools.json").read_text("utf-8"))
    for case in rows(shared / "preprocess_cases.jsonl"):
        assert finds(case["kind"], case["prompt"], tools) == case["expected"], case


def test_no_public_request_is_called_a_contradiction(shared):
    splits = json.loads((shared / "clinc150/data_val.json").read_text("utf-8")).values()
    texts = [text for split in splits for text, _ in split]
    with (shared / "banking77/test.csv").open(encoding="utf-8", newline="") as file:
        texts += [row["text"] for row in csv.DictReader(file)]
    texts += [text for language in ("en", "ar") for text, _ in xsid(shared, language)]
    assert len(texts) == 3100 + 3080 + 600
    assert [text for text in texts if finds("contradiction", text)] == []


@pytest.mark.parametrize(("language", "least_found"), [("en", 121), ("ar", 122)])
def test_xsids_dates_are_found_and_few_others(shared, language, least_found):
    found = [slot for text, slot in xsid(shared, language) if finds("date_time_ambiguity", text)]
    assert sum(1 for slot in found if slot and not NO_TIME.fullmatch(slot)) >= least_found
    assert found.count("") <= 3


def test_no_request_that_bfcl_or_when2call_answers_with_a_call_is_stopped(shared):
    requests = [
        (case["question"][0][-1]["content"], case["function"])
        for name in ("simple_python", "multiple", "live_simple")
        for case in rows(shared / f"bfcl/BFCL_v4_{name}.json")
    ]
    requests += [
        (case["question"], [json.loads(tool) for tool in case["tools"]])
        for case in rows(shared / "when2call/when2call_test_llm_judge.jsonl")
        if case["correct_answer"] == "tool_call"
    ]
    assert len(requests) == 300 + 50
    actions = Counter(ce.preprocess(text, tools).action for text, tools in requests)
    assert actions == {"proceed": 350}
