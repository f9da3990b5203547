import json

import pytest
from loopback import fault
from support import cli, direct, grade, items, polite, run, write

import caseeval as ce

BOTH = {"direct": direct, "polite": polite}
LIKES_PLEASE = {"please": "yes", "": "no"}


def test_baselines_are_matched_within_a_model_and_holm_covers_the_family():
    result = ce.compare(
        run([ce.Mock(LIKES_PLEASE, "a"), ce.Mock("yes", "b")], 10, BOTH), baseline="direct"
    )
    assert result.frame[["model", "difference", "gained"]].values.tolist() == [
        ["mock:a", 1, 10],
        ["mock:b", 0, 0],
    ]
    assert list(result.frame["p_adjusted"]) == pytest.approx([2 * 2 / 2**10, 1])
    assert "1 is significant" in result.sentence
    assert len(result.flips().frame) == 10
    assert all(
        "not a finding" in text
        for text in (repr(result), result.to_latex(), result.to_csv(), result.to_markdown())
    )


def test_not_significant_is_not_worded_as_no_effect():
    result = ce.compare(run(ce.Mock("yes"), 30, BOTH))
    assert "could easily have been missed" in result.sentence and "no effect" not in result.sentence
    assert result.items_needed(0.05).frame["needed"][0] > 150


def test_an_outage_is_left_out_counted_and_bounded(server):
    server.answer = lambda body: (
        fault(400)
        if body["messages"][0]["content"] in ("please: question 3", "please: question 4")
        else None
    )
    result = ce.compare(run(server.model(), 10, BOTH))
    assert result.frame[
        ["n", "difference", "left_out", "worst_case", "best_case"]
    ].values.tolist() == [[8, 0, 2, -0.2, 0]]
    assert "2 pairs with a failed trial" in repr(result)


def test_repeats_and_templates_are_one_cluster():
    rows = [item | {"template": number // 5} for number, item in enumerate(items(20))]
    result = ce.run(rows, BOTH, ce.Mock(LIKES_PLEASE), grade, repeats=3)
    assert ce.compare(result).frame[["n", "clusters", "p_value"]].values.tolist() == [
        [20, 4, 2 / 2**4]
    ]
    assert ce.compare(result, cluster_by="item").frame["p_value"][0] == pytest.approx(2 / 2**20)


def test_runs_are_compared_on_their_overlap_and_other_datasets_are_refused():
    plain = [{"question": item["question"], "answer": "yes"} for item in items(10)]
    first = ce.run(plain[:8], {"a": direct}, "mock", grade, "first")
    assert "overlap of 5 items" in repr(
        ce.compare(first, ce.run(plain[3:], {"a": polite}, "mock", grade, "second"))
    )
    other = ce.run([item | {"question": "other"} for item in items()], {"a": direct}, "mock", grade)
    with pytest.raises(ce.InputError, match='different datasets: item "q0" differs in "question"'):
        ce.compare(run("mock"), other)


def test_two_models_on_one_arm_and_mistyped_names():
    result = run([ce.Mock("no", "a"), ce.Mock("yes", "b")])
    assert ce.compare(result).frame[["baseline", "arm", "difference"]].values.tolist() == [
        ["mock:a", "mock:b", 1]
    ]
    for mistake in ({"baseline": "direkt"}, {"metric": "corect"}, {"cluster_by": "qestion"}):
        with pytest.raises(ce.InputError, match="Did you mean"):
            ce.compare(result, **mistake)


def test_compare_json_on_the_command_line():
    write("a.csv", "item,score\n1,0\n2,0\n3,1\n4,1\n")
    write("b.csv", "item,score\n4,0\n3,1\n2,1\n1,1\n")
    [row] = json.loads(cli("compare", "a.csv", "b.csv", "--json").stdout)
    assert [row[key] for key in ("n", "difference", "gained", "lost", "p_value", "p_adjusted")] == [
        4,
        0.25,
        2,
        1,
        1,
        1,
    ]
    assert row["ci_low"] < 0.25 < row["ci_high"]
    assert cli("compare", "a.csv", "missing.csv").exit_code == 2
