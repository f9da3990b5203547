"""`run.tidy` is written as CSV and Parquet, and reads back as the same trials."""

import json
from datetime import date

import pandas as pd
import pytest

import caseeval as ce

OUTPUTS = ["007", 'a,"b"\rc\nd', {"calls": [1]}, {}, ("x", 2), 10**30, date(2027, 3, 4), "\ud83d"]
ITEMS = [
    {"id": f"0{n}", "n": n, "gold": n or "none", "choices": ["a", "b"], "args": {f"k{n}": n}}
    for n in range(len(OUTPUTS))
]


def varied(item, model):
    return OUTPUTS[item["n"]]


def flaky(item, model):
    if item["n"] == 1:
        raise ce.Invalid("No answer.", "hm")
    return model.ask("hi").text


@pytest.fixture
def run():
    def grade(item, output):
        return {"correct": isinstance(output, str), "harm": item["n"] / 10, "why": "because"}

    arms = {"varied": varied, "flaky": flaky}
    return ce.run(ITEMS, arms, "mock", grade, lower_is_better={"harm": True})


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_the_file_gives_the_same_trials_and_result(run, kind):
    getattr(run.tidy, f"to_{kind}")(f"trials.{kind}")
    again = ce.load_run(f"trials.{kind}")
    same = ["item", "arm", "model", "status", "correct", "tokens"]
    pd.testing.assert_frame_equal(again.frame[same], run.frame[same], check_dtype=False)
    outputs = list(again.frame.query("arm == 'varied'")["output"])
    assert outputs[:2] == OUTPUTS[:2] and json.loads(outputs[2]) == OUTPUTS[2]
    assert ce.compare(again).sentence == ce.compare(run).sentence


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("name", ["Harm", "harm rate", "exact_match,strict-match", "Score"])
def test_a_score_keeps_its_direction_however_it_is_spelled(name, kind):
    arms = {"old": lambda item, _: item["n"] < 10, "new": lambda item, _: item["n"] < 30}
    questions = [{"id": n, "n": n} for n in range(40)]
    run = ce.run(questions, arms, None, lambda _, got: {name: got}, lower_is_better={name: True})
    getattr(run.tidy, f"to_{kind}")(f"trials.{kind}")
    again = ce.compare(f"trials.{kind}")
    assert (again.frame["verdict"][0], again.frame["difference"][0]) == ("worse", 0.5)
    assert again.sentence == ce.compare(run).sentence


def test_parquet_keeps_lists_directions_and_cautions(run):
    run.tidy.to_parquet("trials.parquet")
    again = ce.load_run("trials.parquet")
    assert (again.lower_is_better, again.caveat) == ({"harm": True}, run.caveat)
    assert again.frame["harm"].equals(run.frame["harm"])
    assert again.items["03"]["choices"] == ["a", "b"]
    assert json.loads(again.items["03"]["args"]) == {"k3": 3}
    assert run.tidy["args"][0] == {"k0": 0}


def test_half_a_character_does_not_break_the_table():
    items = [{"id": "a", "text": "cut \ud83d"}]
    arms = {"echo": lambda item, model: item["text"]}
    run = ce.run(items, arms, "mock", lambda item, output: {"correct": True, "why": output})
    assert list(run.tidy.loc[0, ["output", "why", "text"]]) == [r"cut \ud83d"] * 3


def test_half_a_character_stops_no_analysis_page_or_export():
    half = "\ud83d"
    fields = {"topic": half, "answer": "yes", half: [half]}
    items = [{"id": f"{n}{half}", "cluster": f"{n // 2}{half}", **fields} for n in range(8)]
    arms = dict.fromkeys(["a", "b"], lambda item, model: model.ask("Well?").text)
    made = ce.run(items, arms, ce.Mock(f"yes{half}"), ce.graders.contains(), about={"note": half})
    run = ce.load_run(made.label)
    assert ce.compare(run, by="topic").frame["n"].tolist() == [8]
    assert "yes\\ud83d" in run.conversation(f"0{half}")
    assert run.explore()._repr_html_().encode()
    assert ce.write_report(run).exists()
    run.tidy.to_parquet("trials.parquet")
    assert set(pd.read_parquet("trials.parquet")["item"]) == {f"{n}\\ud83d" for n in range(8)}
