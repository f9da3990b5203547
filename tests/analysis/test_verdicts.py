"""What is unusable, missing or failed never earns an arm a verdict."""

import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli, direct, items, polite

import caseeval as ce
from caseeval.models.messages import Reply
from caseeval.readers.rows import Row
from caseeval.runs.run import Run
from caseeval.trial import Trial

BOTH = {"direct": direct, "polite": polite}
CUTS_THE_POLITE = ce.Mock({"please": Reply("bad", status="truncated"), "": "bad"})


def made(base, other, name="correct"):
    """A run from each arm's outcomes. An outcome is a score, or the name of a status."""
    trials = [
        Trial(str(item), arm, "m", 0, outcome)
        if isinstance(outcome, str)
        else Trial(str(item), arm, "m", 0, "ok", scores={name: outcome})
        for arm, outcomes in {"base": base, "other": other}.items()
        for item, outcome in enumerate(outcomes)
    ]
    return Run("made", {}, {str(item): Row() for item in range(len(base))}, trials)


def row_of(*runs, **settings):
    return ce.compare(*runs, **settings).frame.iloc[0]


def harmful(item, output):
    return {"harmful": output == "bad"}


def test_an_arm_whose_replies_are_all_cut_is_not_less_harmful():
    result = ce.run(items(20), BOTH, CUTS_THE_POLITE, harmful)
    undeclared = ce.compare(result)
    assert undeclared.frame[["n", "left_out", "verdict"]].values.tolist() == [[0, 20, "unclear"]]
    assert '20 replies of "polite" and 0 of "direct" were unusable' in undeclared.sentence
    assert math.isnan(result.summary()["harmful"][1])
    declared = row_of(result, lower_is_better=True)
    assert (declared["mean"], declared["difference"], declared["verdict"]) == (1, 0, "unclear")


def test_a_run_remembers_which_way_its_scores_point():
    model = ce.Mock({"please": Reply("fine", status="truncated"), "": "fine"})
    ce.run(items(20), BOTH, model, harmful, "harm", lower_is_better={"harmful": True})
    result = ce.compare("harm")
    assert result.frame[["difference", "verdict"]].values.tolist() == [[1, "worse"]]
    assert "they decide the verdict" in result.sentence
    assert list(ce.load_run("harm").summary()["harmful"]) == [0, 1]


def test_the_command_takes_the_direction():
    ce.run(items(20), BOTH, ce.Mock({"please": "fine", "": "bad"}), harmful, "harm")
    assert "significantly better" in cli("compare", "harm", "--lower-is-better").stdout
    assert "significantly lower" in cli("compare", "harm").stdout


def test_unusable_replies_are_said_to_decide_only_when_they_do():
    few = ce.compare(made([0] * 20, ["invalid"] + [1] * 19)).sentence
    assert '1 reply of "other"' in few
    assert "decide" not in few
    assert "they decide the verdict" in ce.compare(made(["invalid"] * 9 + [1], [1] * 10)).sentence


@pytest.mark.parametrize("nothing", [None, math.nan])
def test_a_missing_score_is_left_out_counted_and_bounded(nothing):
    def grade(item, output):
        is_even = int(item["id"][1:]) % 2 == 0
        return {"correct": is_even or (output != "polite" and nothing), "length": 3}

    result = ce.run(items(40), BOTH, ce.Mock({"please": "polite", "": "direct"}), grade)
    row = row_of(result, baseline="polite")
    assert (row["n"], row["left_out"], row["worst_case"], row["best_case"]) == (20, 20, 0, 0.5)
    assert "20 pairs with a missing score are left out" in ce.compare(result).sentence
    assert list(result.summary()["unscored"]) == [20, 0]
    assert "correct is over 20 of 40 trials, and with the rest could be 0.5 to 1" in repr(result)
    assert "20 trials" in result.methods()


def test_a_text_among_the_numbers_of_a_score_names_its_item():
    def grade(item, output):
        return {"f1": "n/a" if item["id"] == "q2" else 0.5, "length": len(output)}

    result = ce.run(items(), BOTH, "mock", grade)
    for metric in (None, "f1"):
        with pytest.raises(ce.InputError, match='"f1" is the text "n/a" on item "q2"'):
            ce.compare(result, metric=metric)
    assert row_of(result, metric="length")["n"] == 4
    assert 'is the text "n/a" on item "q2"' in repr(result)


def test_a_verdict_that_the_failures_could_overturn_is_withheld():
    result = ce.compare(made([0] * 10 + [1] * 12, [1] * 10 + ["error"] * 12))
    row = result.frame.iloc[0]
    assert (row["p_value"], row["p_adjusted"]) == (pytest.approx(2 / 2**10), 1)
    assert result.sentence.startswith("There is no verdict")
    assert "significant" not in result.sentence


def test_a_verdict_that_they_could_not_overturn_stands():
    row = row_of(made([0] * 20 + [1], [1] * 20 + ["error"]))
    assert row["verdict"] == "better"
    assert row["p_adjusted"] == pytest.approx(2 * (1 + 21) / 2**21)  # 20 gained, 1 lost


def test_a_score_with_no_range_has_no_verdict_until_it_is_given_one():
    result = made([2] * 30, ["invalid"] + [4] * 29, "stars")
    open_ended = ce.compare(result, lower_is_better=False)
    assert open_ended.frame[["mean", "left_out", "verdict"]].values.tolist() == [[4, 1, "unclear"]]
    assert "give it as bounds" in open_ended.sentence
    bounded = row_of(result, lower_is_better=False, bounds=(1, 5))
    assert (bounded["mean"], bounded["verdict"]) == (pytest.approx((1 + 4 * 29) / 30), "better")
    with pytest.raises(ce.InputError, match="runs from 2 to 4"):
        ce.compare(result, bounds=(0, 1))


def test_an_arm_is_not_cheaper_for_giving_unusable_replies():
    long = "word " * 50
    empty = ce.Mock({"please": Reply("", status="invalid"), "": long})
    row = row_of(ce.run(items(20), BOTH, empty, harmful), metric="tokens")
    assert (row["difference"], row["verdict"]) == (-49, "unclear")
    brief = ce.Mock({"please": "yes", "": long})
    assert row_of(ce.run(items(20), BOTH, brief, harmful), metric="tokens")["verdict"] == "better"


def test_an_arm_is_not_cheaper_for_having_its_long_replies_cut():
    cut = Reply("word " * 50, status="truncated")
    script = {"please: question 1": cut, "please": "yes", "": "word " * 50}
    row = row_of(ce.run(items(20), BOTH, ce.Mock(script), harmful), metric="tokens")
    assert (row["p_value"] < 0.05, row["verdict"]) == (True, "unclear")


def test_no_verdict_rests_on_a_range_that_is_only_assumed():
    result = made([1] * 20, [0] * 15 + ["truncated"] * 5, "slips")
    row = row_of(result, lower_is_better=True)
    assert (row["verdict"], row["left_out"], row["worst_case"]) == ("unclear", 5, math.inf)
    assert row_of(result, lower_is_better=True, bounds=(0, 9))["mean"] == 5 * 9 / 20


def test_a_direction_is_never_lost_or_contradicted_in_silence():
    model = ce.Mock({"please": "bad", "": "fine"})
    down, up = (
        ce.run(items(9), BOTH, model, harmful, str(way), lower_is_better={"harmful": way})
        for way in (True, False)
    )
    assert row_of(down.regrade(harmful, lower_is_better={"f1": False}))["verdict"] == "worse"
    assert set(ce.compare(down).flips().frame["change"]) == {"rose"}
    with pytest.raises(ce.InputError, match="disagree on which way"):
        ce.compare(down, up)
    with pytest.raises(ce.InputError, match='Did you mean "harmful"'):
        ce.run(items(), BOTH, model, harmful, lower_is_better={"harmfull": True})


SCORES = {
    "correct": st.booleans(),
    "harmful": st.booleans(),
    "f1": st.sampled_from([0, 0.25, 0.5, 1]),
    "length": st.integers(2, 400),
}
LOSSES = st.sampled_from(["invalid", "truncated", "error", "skipped", None])


@pytest.mark.parametrize("name", SCORES)
@given(data=st.data(), lower_is_better=st.sampled_from([None, True, False]))
def test_spoiling_an_arms_trials_never_earns_it_a_verdict(name, data, lower_is_better):
    """The arm loses its worst trials, which is what would flatter it most."""
    pairs = data.draw(st.lists(st.tuples(SCORES[name], SCORES[name]), min_size=12, max_size=14))
    toward_better = -1 if lower_is_better else 1
    pairs.sort(key=lambda pair: toward_better * (pair[1] - pair[0]))
    base, other = (list(side) for side in zip(*pairs, strict=True))
    losses = data.draw(st.lists(LOSSES, min_size=1, max_size=len(pairs)))
    spoiled = losses + other[len(losses) :]

    def verdict(*arms):
        return row_of(made(*arms, name), lower_is_better=lower_is_better)["verdict"]

    if verdict(base, spoiled) == "better":
        assert verdict(base, other) == "better"
    if verdict(spoiled, base) == "worse":
        assert verdict(other, base) == "worse"


def share_called_different(runs, size):
    rng, called = random.Random(0), 0
    for _ in range(runs):
        base, other = ([rng.random() < 0.5 for _ in range(size)] for _ in "ab")
        other = ["error" if not right and rng.random() < 0.3 else right for right in other]
        called += row_of(made(base, other))["verdict"] != "unclear"
    return called / runs


def test_equal_arms_are_not_called_different_when_one_fails_on_its_wrong_answers():
    assert share_called_different(runs=100, size=300) <= 0.06


def test_runs_whose_items_hold_arrays_are_compared():
    def one_run(label, last):
        rows = [item | {"vector": np.array([*range(2000), last, *range(9)])} for item in items()]
        return ce.run(rows, {"direct": direct}, "mock", harmful, label)

    first = one_run("first", 1)
    assert row_of(first, one_run("second", 1))["n"] == row_of(first, "second")["n"] == 4
    with pytest.raises(ce.InputError, match='differs in "vector"'):
        ce.compare(first, one_run("third", 2))
