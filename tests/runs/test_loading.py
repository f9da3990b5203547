"""Finding a run by its label, file or folder."""

from pathlib import Path

import pytest
from support import SAMPLES, run, write

import caseeval as ce
from caseeval.runs.load import load_runs
from caseeval.stats.intervals import wilson
from caseeval.studies import mysteries


def test_lm_eval_samples_compare_with_a_plain_table():
    [samples] = SAMPLES.glob("samples_*.jsonl")
    scores = list(ce.load_run(samples).frame["acc"])
    table = write("mine.csv", "item;score\n0;1\n1;1\n2;1\n7;0\n")
    row = ce.compare(samples, table).frame.iloc[0]
    assert (row["n"], row["gained"], row["unshared"]) == (3, scores.count(0), 1)


def test_a_run_file_of_format_4_has_its_helpers():
    saved = ce.load_run(SAMPLES / "run-v4.json")
    assert saved.usage.set_index("model")["calls"].to_dict() == {"lookup": 2, "mock:worker": 2}
    assert saved.cost == 0.5


def test_the_recorded_mystery_runs(shared):
    baseline = ce.load_run(shared / "mystery_runs/mystery-baseline-sonnet.json").frame["correct"]
    assert (baseline.sum(), len(baseline)) == (110, 203)
    assert wilson(110, 203) == pytest.approx((0.4732, 0.6090), abs=1e-4)
    frame = mysteries.reanalyse(shared / "mystery_runs").frame
    sonnet = (
        frame[frame["model"].str.contains("sonnet")]
        .set_index("arm")[["gained", "lost", "p_value"]]
        .round(5)
    )
    assert dict(zip(sonnet.index, sonnet.values.tolist(), strict=True)) == {
        "single-prompt": [15, 24, 0.19959],
        "grounded": [34, 21, 0.10479],
        "contrastive": [40, 19, 0.00864],
    }
    assert (len(frame), round(frame["p_adjusted"].min(), 3), set(frame["n"])) == (8, 0.069, {203})


def test_runs_come_in_the_order_of_their_sources():
    table = write("mine.csv", "item,score\n0,1\n")
    opened = ce.load_run(table)
    runs = load_runs([table, SAMPLES / "lm_eval/0.4.2", opened, SAMPLES / "inspect.eval"])
    sources = [each.about["source"] for each in runs]
    assert sources == ["a table", "lm-evaluation-harness", "a table", "Inspect AI"]
    assert runs[2] is opened


def test_a_label_comes_before_a_folder_of_the_same_name():
    run("mock", label="first")
    Path("first").mkdir()
    assert ce.load_run("first").label == "first"


@pytest.mark.parametrize(
    ("source", "message"),
    [("first", 'No run "first"'), ("gone.csv", "no such file"), (".", "holds no samples")],
)
def test_a_source_that_is_not_there_is_refused(source, message):
    with pytest.raises(ce.InputError, match=message):
        ce.load_run(source)


def test_a_log_that_lacks_a_part_is_refused():
    with pytest.raises(ce.InputError, match="not a whole results file"):
        ce.load_run(write("log.json", '{"status": "success", "eval": {}, "samples": [{}]}'))


@pytest.mark.parametrize(("name", "difference"), [("both.csv", 0.7), ("armcase.csv", 1.0)])
def test_the_known_faulty_tables(shared, name, difference):
    frame = ce.compare(shared / "faults" / name, metric="score").frame
    assert (list(frame["n"]), frame["difference"][0]) == ([20], pytest.approx(difference))
