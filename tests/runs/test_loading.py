"""Other tools' files. The samples were written by Inspect AI and lm-evaluation-harness, with their mock models."""

import pytest
from support import SAMPLES, write

import caseeval as ce
from caseeval.stats.intervals import wilson
from caseeval.studies import mysteries


@pytest.mark.parametrize("name", ["inspect.json", "inspect.eval"])
def test_inspect_logs(name):
    run = ce.load_run(SAMPLES / name)
    assert dict(zip(run.frame["item"], run.frame["correct"], strict=True)) == {
        "a": True,
        "b": False,
        "c": True,
    }
    assert "not a finding" in run.caveat


def test_lm_eval_samples_compare_with_a_plain_table():
    [samples] = SAMPLES.glob("samples_*.jsonl")
    scores = list(ce.load_run(samples).frame["acc"])
    table = write("mine.csv", "item;score\n0;1\n1;1\n2;1\n7;0\n")
    row = ce.compare(samples, table).frame.iloc[0]
    assert (row["n"], row["gained"], row["unshared"]) == (3, scores.count(0), 1)


def test_a_table_with_an_item_twice_names_the_line():
    with pytest.raises(ce.InputError, match='line 3: item "007" is there twice'):
        ce.load_run(write("t.csv", "item,score\n007,1\n007,0\n"))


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


def test_a_total_under_a_table_of_scores_is_not_taken_for_an_item():
    with pytest.raises(ce.InputError, match='s.csv, line 4: "Total" looks like a summary'):
        ce.load_run(write("s.csv", "item,score\na,1\nb,1\nTotal,2\n"))


def test_tables_of_scores_pair_whatever_their_other_results_and_have_no_known_cost():
    a, b = (
        write(f"{name}.csv", f"item,score,ms\n0,{score},{ms}\n1,1,{ms}\n")
        for name, score, ms in ("a05", "b17")
    )
    assert ce.compare(a, b).frame["difference"][0] == 0.5
    assert list(ce.load_run(a).summary().iloc[0][["tokens", "USD"]]) == ["unknown", "unknown"]
