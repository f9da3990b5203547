"""Non-inferiority, equivalence, the level, and the gate."""

import pytest
from flipped import flips, table
from hypothesis import given
from hypothesis import strategies as st
from support import cli

import caseeval as ce


@pytest.mark.parametrize(
    ("counts", "verdict", "phrase"),
    [
        ((0, 0, 32), "unclear", "cannot be ruled out"),
        ((0, 0, 200), "equivalent", "is equivalent, within a margin of 5.0 points"),
        ((14, 6, 180), "no worse", "is no worse"),
        ((30, 2, 100), "better", "is significantly better"),
        ((2, 30, 100), "worse", "is worse"),
        ((0, 15, 985), "equivalent", "has a loss that is significant, but"),
    ],
)
def test_verdicts_at_a_margin(counts, verdict, phrase):
    result = ce.compare(table(flips(*counts)), margin=0.05)
    assert result.frame["verdict"].item() == verdict and phrase in result.sentence


def test_the_margin_follows_the_metrics_direction():
    rows = table(flips(14, 6, 180)).rename(columns={"correct": "score"})
    assert ce.compare(rows, margin=0.05, lower_is_better=True).frame["verdict"].item() == "unclear"


@given(st.integers(0, 15), st.integers(0, 15), st.integers(1, 80), st.sampled_from([0.9, 0.95]))
def test_a_verdict_agrees_with_the_interval(gained, lost, ties, level):
    result = ce.compare(table(flips(gained, lost, ties)), margin=0.1, level=level)
    row = result.frame.iloc[0]
    assert (row["ci_low"] > -0.1) == (row["verdict"] in ("better", "no worse", "equivalent"))
    assert (row["ci_low"] > 0) == (row["verdict"] == "better")


def test_the_level_shows_everywhere():
    result = ce.compare(table(flips(9, 2, 50)), level=0.9)
    assert result.frame["verdict"].item() == "better"  # p is 0.065
    for text in (result.sentence, result.to_markdown(), result.plot().axes[0].get_xlabel()):
        assert "90% interval" in text and "95%" not in text


@pytest.mark.parametrize("settings", [{"margin": 5}, {"margin": -0.05}, {"level": 95}])
def test_a_percentage_is_refused(settings):
    with pytest.raises(ce.InputError, match="fraction"):
        ce.compare(table(flips(1, 1, 1)), **settings)


def without_scores(rows, count):
    return rows.assign(
        correct=rows["correct"].mask((rows["arm"] == "new") & (rows.index < 2 * count))
    )


@pytest.mark.parametrize(
    ("rows", "flags", "code"),
    [
        (table(flips(0, 0, 100)), "", 0),
        (table(flips(0, 0, 32)), "", 1),
        (table(flips(0, 5, 15)), "", 1),
        (table(flips(0, 10, 32)), "", 3),
        (table(flips(0, 0, 32)), "--margin 0.05", 3),
        (table(flips(0, 0, 300)), "--margin 0.05", 0),
        (without_scores(table(flips(0, 0, 300)), 30), "--margin 0.05", 3),
        (without_scores(table(flips(0, 0, 300)), 1), "--margin 0.05", 0),
        (without_scores(table(flips(0, 0, 300)), 30), "", 1),
        (table(flips(0, 0, 300)).query("arm == 'old' or index < 400"), "--margin 0.05", 3),
        (table(flips(0, 0, 300)).query("arm == 'old' or index < 400"), "", 1),
        (table(*(flips(0, 2, 10, task=task) for task in "abcdef")), "--by task", 3),
    ],
)
def test_the_gate(rows, flags, code):
    rows.to_csv("scores.csv", index=False)
    assert cli("compare", "scores.csv", "--fail-if-worse", *flags.split()).exit_code == code


def test_a_pooled_gate_does_not_vouch_for_each_model():
    rows = table(flips(40, 0, 20, model="a"), flips(0, 15, 45, model="b"))
    rows.to_csv("scores.csv", index=False)
    result = cli("compare", "scores.csv", "--pool", "--fail-if-worse")
    assert result.exit_code == 0 and "not on each" in result.stderr


def test_the_least_p_of_the_draws_is_given_as_a_bound():
    rows = table(flips(40, 0, 0))
    rows["correct"] = rows["correct"] * (rows.index + 1) / 100
    result = ce.compare(rows)
    assert 2**-39 * 0.999 < result.frame["p_value"][0] < 1e-9
    assert "p <" in result.sentence and "0.000122" not in result.to_markdown()


def test_items_needed_allows_for_a_small_pilot():
    row = ce.compare(table(flips(1, 1, 18))).items_needed(0.05).frame.iloc[0]
    assert row["needed_low"] <= row["needed"] < row["needed_high"] / 2
