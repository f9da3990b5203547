"""The logs in samples/inspect were written by the version of Inspect AI in their names.

Their questions are model-written, and their replies and scores scripted.
"""

import json
import math
import zipfile
from pathlib import Path

import pytest
from support import SAMPLES, write

import caseeval as ce
from caseeval.readers import inspect_ai

LOGS = SAMPLES / "inspect"


def mean(run, name):
    return run.frame[name].astype(float).mean()


def sample(number, value, **fields):
    scores = {"judge": {"value": value}}
    return {"id": number, "epoch": 1, "input": "Why?", "target": "A", "scores": scores, **fields}


def log(samples, name="log.json", status="success", **metrics):
    figures = {metric: {"name": metric, "value": value} for metric, value in metrics.items()}
    content = {
        "status": status,
        "eval": {"task": "quiz", "model": Path(name).stem},
        "results": {"scores": [{"name": "judge", "scorer": "judge", "metrics": figures}]},
        "samples": samples,
    }
    return write(name, json.dumps(content))


def scored(values, **metrics):
    return ce.load_run(log([sample(*pair) for pair in enumerate(values)], **metrics))


@pytest.mark.parametrize("name", ["inspect.json", "inspect.eval"])
def test_marks_are_correct_or_not(name):
    run = ce.load_run(SAMPLES / name)
    correct = {trial.item: trial.scores["correct"] for trial in run.trials}
    assert correct == {"a": True, "b": False, "c": True}
    assert "not a finding" in run.caveat


@pytest.mark.parametrize("version", ["0.3.50", "0.3.100", "0.3.298"])
def test_every_scorer_has_the_mean_that_inspect_reports(version):
    path = LOGS / f"{version}-two.eval"
    reported = [
        (summary["metrics"].get("accuracy") or summary["metrics"]["mean"])["value"]
        for summary in inspect_ai.unpack(path)["results"]["scores"]
    ]
    run = ce.load_run(path)
    names = ["match", "strict/ok", "tone", "lenient/ok", "judge"]
    assert [mean(run, name) for name in names] == reported == [0.75, 0.25, 0.625, 0.75, 0.5]


@pytest.mark.parametrize("name", ["0.3.15-words.json", "0.3.50-two.eval", "0.3.298-two.eval"])
def test_replies_are_read_and_a_cut_one_keeps_its_score(name):
    run = ce.load_run(LOGS / name)
    replies = {trial.item: trial.output for trial in run.trials}
    assert replies == {"q0": "2", "q1": "five", "q2": "6", "q3": "8"}
    assert {trial.status for trial in run.trials} == {"ok"}
    assert "1 of 4 replies hit the token limit" in run.caveat


def test_words_that_an_early_inspect_counted_as_zero_are_zero_and_said_so():
    run = ce.load_run(LOGS / "0.3.15-words.json")
    assert mean(run, "correct") == 0.125
    assert "3 of 4 values, such as 'yes', count as 0" in run.caveat


def test_epochs_are_repeats():
    run = ce.load_run(LOGS / "0.3.15-epochs.json")
    assert (len(run.trials), set(run.frame["repeat"]), mean(run, "ep")) == (8, {0, 1}, 0.5)


def test_epochs_reduced_by_their_maximum_give_inspects_figure():
    run = ce.load_run(LOGS / "0.3.50-max.json")
    assert (len(run.trials), mean(run, "correct")) == (4, 0.75)
    assert "reduced by max" in run.caveat


def test_a_reduction_that_is_not_in_the_log_is_named_in_a_caveat():
    content = json.loads((LOGS / "0.3.50-max.json").read_text())
    del content["reductions"]
    run = ce.load_run(write("max.json", json.dumps(content)))
    assert "reports accuracy 0.75, but the mean of these scores is 0.5" in run.caveat


def test_an_unscored_sample_is_missing():
    run = ce.load_run(LOGS / "0.3.298-nan.eval")
    [unscored] = [trial for trial in run.trials if trial.item == "q1"]
    assert (unscored.status, unscored.scores["correct"]) == ("ok", None)
    assert mean(run, "correct") == pytest.approx(2 / 3)


def test_words_and_numeric_text_are_numbers():
    run = scored(["Yes", "FALSE", "0.5", "-0.5", "1e-1", "N", "P", True, 3])
    assert list(run.frame["correct"]) == [1, 0, 0.5, -0.5, 0.1, 0, 0.5, 1, 3]


def test_an_unscored_sample_among_dicts_adds_no_score():
    run = scored([math.nan, {"ok": "C", "cost": 2}, {"ok": None, "cost": 4}])
    assert run.metrics == ["correct", "ok", "cost_score"]
    assert [trial.scores["ok"] for trial in run.trials] == [None, True, None]


def test_a_metric_that_is_not_the_mean_is_named_in_a_caveat():
    run = scored([1, 1, 0, 0], macro_f1=0.4, stderr=0.5)
    assert "reports macro_f1 0.4, but the mean of these scores is 0.5" in run.caveat


def test_labels_stay_text_and_lists_are_left_out():
    assert list(scored(["refused", "helped"]).frame["judge"]) == ["refused", "helped"]
    assert "2 of 2 values, such as [1, 0], are not numbers" in scored([[1, 0], [1, 1]]).caveat


def test_a_failed_sample_is_an_error_unless_inspect_scored_it():
    error = {"message": "timed out"}
    samples = [sample(1, "I", error=error), sample(2, None, error=error, scores={})]
    run = ce.load_run(log(samples, status="error"))
    assert [(each.status, each.error) for each in run.trials] == [
        ("ok", None),
        ("error", "timed out"),
    ]
    assert "did not finish; 1 of 1 samples had an error" in run.caveat


def test_a_reply_in_parts_and_attachments_is_its_text():
    parts = [
        {"type": "reasoning", "reasoning": "Hm."},
        {"type": "text", "text": "attachment://a1"},
        {"type": "text", "text": "So A."},
    ]
    output = {"choices": [{"message": {"content": parts}}]}
    run = ce.load_run(log([sample(1, "C", output=output, attachments={"a1": "At length."})]))
    assert run.trials[0].output == "At length.\nSo A."


def test_a_sample_stored_as_a_folder_is_read_once():
    with zipfile.ZipFile("big.eval", "w") as archive:
        archive.writestr("header.json", log([]).read_text())
        archive.writestr("samples/1_epoch_1/sample.json", json.dumps(sample(1, "C")))
        archive.writestr("samples/1_epoch_1/events/0.json", "[]")
    assert list(ce.load_run("big.eval").frame["correct"]) == [True]


@pytest.mark.parametrize(
    ("one", "other"),
    [({}, {"target": "B"}), ({"target": ""}, {"target": "", "input": "How?"})],
)
def test_different_datasets_are_refused(one, other):
    logs = log([sample(1, "C", **one)], "a.json"), log([sample(1, "C", **other)], "b.json")
    with pytest.raises(ce.InputError, match="different datasets"):
        ce.compare(*logs)


def test_a_log_that_is_cut_short_or_has_no_samples_is_refused():
    Path("cut.eval").write_bytes((SAMPLES / "inspect.eval").read_bytes()[:2000])
    with pytest.raises(ce.InputError, match="not a whole Inspect log"):
        ce.load_run("cut.eval")
    with pytest.raises(ce.InputError, match="holds no samples"):
        ce.load_run(log(None))


def test_a_logs_own_correct_is_the_one_that_is_named():
    run = scored([{"acc": 1, "correct": 0}, {"acc": 1, "correct": 1}])
    assert (run.about["correct"], mean(run, "correct"), mean(run, "acc")) == ("correct", 0.5, 1)
