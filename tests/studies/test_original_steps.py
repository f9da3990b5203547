"""The steps that a reader of an original study would follow."""

import json
import re
import shlex
from pathlib import Path

import pytest
from loopback import chat
from support import ROOT, cli, write

import caseeval as ce


def test_the_pilots_documented_commands_fit_on_24_and_threshold_32():
    manual = (ROOT / "docs" / "recipes.md").read_text("utf-8")
    steps = re.search(r"```sh\n(caseeval benchmark.*?)```", manual, re.DOTALL)[1]
    for line in steps.splitlines():
        assert cli(*shlex.split(line.replace("local", "mock"))[1:]).exit_code == 0
    page = Path("reports/pilot.html").read_text("utf-8")
    assert "fitted on 24 other rows" in page
    assert "On the calibrated confidences of 32 rows" in page
    assert ce.load_calibration("triage.json").threshold == 0.8
    assert "caseeval score --pilot" in Path(cli("report", "timed").stdout.strip()).read_text()


def test_a_pilot_run_on_ones_own_table_remembers_its_split():
    rows = [f"message {number},{'ab'[number % 2]}" for number in range(140)]
    table = write("mine.csv", "\n".join(["text,label", *rows]))
    cli("score", "--pilot", "--model", "mock", "--dataset", table, "--label", "mine")
    result = json.loads(cli("calibrate", "mine", "--json").stdout)
    assert (result["fit_rows"], result["rows"]) == (24, 32)
    assert "always abstains" in cli("calibrate", "mine", "--save", "saved.json").stderr


def test_a_trial_run_of_the_mysteries_grows_into_the_whole():
    line = ["mystery", "--model", "mock", "--label", "x"]
    assert [cli(*line, "--limit", 5).exit_code, cli(*line).exit_code] == [0, 0]
    assert len(ce.load_run("x").items) == 200


@pytest.mark.parametrize(
    ("reply", "mark"), [("The mud points.\nANSWER: A", "| gold"), ("Mud.", "no answer")]
)
def test_verbose_shows_what_the_model_wrote(server, reply, mark):
    server.script(chat({"content": "My analysis."}), chat({"content": reply}))
    line = ["--model", "compatible:x", "--base-url", server.url("compatible"), "--mode", "two-pass"]
    printed = cli("mystery", *line, "--limit", 1, "--verbose").stdout
    assert mark in printed
    assert "    My analysis." in printed
    assert ("    Mud." in printed) == (mark == "no answer")
