"""The release's run files, call stores and calibrations. Hosted replies are a stand-in's."""

import re
from ast import literal_eval
from pathlib import Path

import pytest
from released import observe, programs, replay, stand_in
from released.observe import SAMPLES
from scipy.special import softmax
from support import cli, write

import caseeval as ce
from caseeval.values import as_text

RUNS, KEYS, DECIDED = map(observe.recorded, ("runs", "keys", "decided"))
REWORDED = ("sweep-smol", "modes-smol")  # These scored options that a model would not write.
UNTIMED = [
    name for name, sample in programs.SAMPLES.items() if not sample.timed and name not in REWORDED
]
TIMED = [name for name, sample in programs.SAMPLES.items() if sample.timed]


def released_frame(name):
    frame = dict(RUNS[name]["frame"])
    frame["latency"] = [seconds or None for seconds in frame["latency"]]  # 0 was "not measured"
    if name == "own":
        del frame["cost"]  # The release added the judge's spend to the arm's, which was a fault.
    return frame


@pytest.mark.parametrize("name", RUNS)
def test_a_run_file_opens_whole(name):
    run = ce.load_run(replay.run_file(name))
    assert (run.label, run.complete) == (RUNS[name]["label"], True)
    replay.assert_same_columns(observe.columns(run.frame), released_frame(name))
    assert observe.first_replies(run) == RUNS[name]["first replies"]
    assert observe.keys(run) == KEYS[f"stored {name}"]


def as_shown_now(line):
    """What a line of the release's conversation says. It wrote structures as Python does."""
    label, text = re.match(r"(?:\[([\w ]+)\] )?(.*)", line).groups()
    if label == "reply tool_calls":
        return [f"{own['name']}({as_text(own['arguments'])})" for own in literal_eval(text)]
    if label == "reply logprobs":
        return [f"{share:.1%}" for share in softmax(literal_eval(text))]
    is_structure = label == "options" or (label == "output" and text.startswith(("{'", "['", '["')))
    return [as_text(literal_eval(text)) if is_structure else text]


@pytest.mark.parametrize("name", RUNS)
def test_a_run_file_holds_the_same_conversation(name):
    found = rest = observe.conversation(ce.load_run(replay.run_file(name)))
    for line in RUNS[name]["conversation"].splitlines():
        if line.startswith("[tools] "):  # They now come before the messages.
            assert all(
                f'"name": "{tool}"' in found for tool in literal_eval(line.removeprefix("[tools] "))
            )
            continue
        for text in filter(None, as_shown_now(line)):
            assert text in rest
            rest = rest.partition(text)[2]


@pytest.mark.parametrize("name", [name for name in RUNS if RUNS[name]["comparison"]])
def test_a_run_file_compares_the_same(name):
    found = observe.comparison(ce.load_run(replay.run_file(name)))
    replay.assert_same_columns(found, RUNS[name]["comparison"])


@pytest.mark.parametrize("name", RUNS)
def test_a_run_file_regrades_the_same(name):
    assert observe.regraded(ce.load_run(replay.run_file(name))) == RUNS[name]["regraded"]


@pytest.mark.parametrize("name", [name for name in RUNS if not name.endswith("smol")])
def test_a_run_file_gives_a_report(name):
    assert cli("report", replay.run_file(name), "--output", "page.html").exit_code == 0
    page = Path("page.html").read_text("utf-8")
    for text in (RUNS[name]["label"], *RUNS[name]["frame"]["arm"]):
        assert text in page
    assert "stand-in" in page or "mock model" in page


@pytest.mark.parametrize("with_run_file", [False, True], ids=["store", "store and run file"])
@pytest.mark.parametrize("name", UNTIMED)
def test_a_rerun_takes_every_reply_from_the_store(name, with_run_file):
    sample = programs.SAMPLES[name]
    replay.require_the_recorded_weights(sample.specs)
    replay.restore(sample.study, *([replay.run_file(name)] if with_run_file else []))

    run = sample.run(offline=True)

    assert observe.keys(run) == KEYS[f"stored {name}"]
    frame = released_frame(name)
    replay.assert_same_columns(observe.columns(run.frame), frame | {"stored_calls": frame["calls"]})
    assert run.label == RUNS[name]["label"]
    assert [path.stem for path in Path("reports").glob("*.json")] == [run.label]


@pytest.mark.parametrize("name", TIMED)
def test_a_finished_timed_run_is_shown_again(name):
    sample = programs.SAMPLES[name]
    replay.require_the_recorded_weights(sample.specs)
    replay.restore(sample.study, replay.run_file(name))

    run = sample.run(offline=True)

    assert run.label == RUNS[name]["label"]
    replay.assert_same_columns(observe.columns(run.frame), released_frame(name))


def assert_decides_as_released(decide, name, tolerance=1e-9):
    for found, released in zip(observe.decisions(decide), DECIDED[name], strict=True):
        close = pytest.approx(released["probabilities"], abs=tolerance)
        assert found == released | {"probabilities": close}


def test_a_calibration_of_the_mock_decides_the_same():
    decide = ce.load_calibration(SAMPLES / "decisions" / "calibration-mock.json")
    assert_decides_as_released(decide, "mock")


def test_a_calibration_of_a_local_model_decides_the_same():
    replay.require_the_recorded_weights([programs.SMOL])
    decide = ce.load_calibration(SAMPLES / "decisions" / "calibration-smol.json")
    assert_decides_as_released(decide, "smol", tolerance=1e-3)


def test_a_calibration_of_a_hosted_model_decides_the_same(server):
    """Deciding needs a live server, so the file is pointed at this test's own."""
    server.answer = stand_in.answer
    saved = (SAMPLES / "decisions" / "calibration-hosted.json").read_text("utf-8")
    moved = saved.replace(f"{stand_in.RECORDED_ADDRESS}/openai", server.url("openai"))
    decide = ce.load_calibration(write("moved.json", moved), server.model(programs.OPENAI))
    assert_decides_as_released(decide, "hosted")
