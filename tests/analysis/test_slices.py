"""Slices, factors and pooling."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from flipped import flips, table
from support import HOSTILE, items

import caseeval as ce

TASKS = table(
    flips(30, 2, 28, task="up"), flips(1, 20, 39, task="down"), flips(5, 5, 50, task="flat")
)


def test_slices_are_corrected_together_and_tested_for_a_difference():
    result = ce.compare(TASKS, by="Task")
    frame = result.frame.set_index("task")
    assert frame["verdict"].to_dict() == {"up": "better", "down": "worse", "flat": "unclear"}
    assert frame["difference"].tolist() == pytest.approx([28 / 60, -19 / 60, 0])
    assert frame.loc["down", "p_adjusted"] == pytest.approx(2 * 2 * 22 / 2**21)
    assert (frame["heterogeneity_p"] < 0.001).all()
    assert "Worse: down" in result.sentence and "really differ" in result.sentence
    assert result.overall.frame["difference"].item() == pytest.approx(9 / 180)


def test_one_slice_with_a_verdict_is_no_proof_that_slices_differ():
    result = ce.compare(table(flips(12, 1, 47, task="a"), flips(8, 3, 49, task="b")), by="task")
    assert result.frame["verdict"].tolist() == ["better", "unclear"]
    assert "not shown to differ" in result.sentence


def test_blanks_and_spellings_of_a_slice():
    parts = [flips(3, 0, 0, task=task) for task in ("Logic", "logic ", None)]
    rows = table(*parts).assign(item=lambda frame: frame.index // 2)
    frame = ce.compare(rows, by="task").frame
    assert frame[["task", "n"]].values.tolist() == [["Logic", 6], ["(blank)", 3]]


def test_slicing_by_the_cluster_field_tests_each_clusters_items():
    result = ce.compare(TASKS.rename(columns={"task": "template"}), by="template")
    assert result.frame["verdict"].tolist() == ["better", "worse", "unclear"]
    assert result.overall.frame["clusters"].item() == 3


def test_a_slice_may_have_the_name_of_a_result():
    frame = ce.compare(TASKS.rename(columns={"task": "method"}), by="method").frame
    assert frame["item_method"].tolist() == ["up", "down", "flat"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"by": "tsak"}, 'Did you mean "task"'),
        ({"by": "correct"}, "would bias"),
        ({"by": ["task"]}, "one field"),
        ({"factor": "task"}, "no factors"),
    ],
)
def test_what_cannot_slice_is_refused(settings, message):
    with pytest.raises(ce.InputError, match=message):
        ce.compare(TASKS, **settings)


def test_sixty_slices_fit_a_page_and_their_names_stay_text():
    names = [f"task {at}" for at in range(59)] + [HOSTILE]
    result = ce.compare(table(*(flips(2, 1, 1, task=name) for name in names)), by="task")
    figure = result.plot()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 61 and figure.get_figheight() < 10
    assert not any(one.overlaps(other) for one, other in pairwise(boxes))
    assert "<img" not in result._repr_html_()


def test_chain_of_thought_on_bbh(shared):
    result = ce.compare(shared / "bbh_cot" / "scores.csv", baseline="direct", by="task")
    frame = result.frame.set_index("task")
    assert result.overall.frame["difference"].item() == pytest.approx(0.216, abs=5e-4)
    assert frame["verdict"].value_counts().to_dict() == {"better": 15, "unclear": 11, "worse": 1}
    assert frame.loc["word_sorting", "p_adjusted"] == pytest.approx(0.027, abs=5e-4)
    assert "word_sorting" in result.sentence


def ask(item, model, tone, shots):
    return {"tone": tone, "shots": shots}


def graded_by(is_right):
    def grade(item, output):
        return {"correct": bool(is_right(int(item["id"][1:]), **output))}

    arms = ce.grid(ask, tone=["plain", "polite"], shots=[0, 3])
    return ce.run(items(40), arms, "mock", grade)


def test_a_factors_effect_is_averaged_over_the_others():
    run = graded_by(lambda at, tone, shots: at < 10 * (tone == "polite") or (shots and at >= 30))
    result = ce.compare(ce.load_run(run.path), factor="tone")
    row = result.frame.iloc[0]
    assert (row["arm"], row["baseline"], row["n"]) == ("tone=polite", "tone=plain", 40)
    assert row["difference"] == 0.25 and row["p_value"] == pytest.approx(2 / 2**10)
    assert "No interaction with shots is shown" in result.sentence
    assert ce.compare(run, factor="shots", baseline=3).frame["difference"].item() == -0.25
    assert ce.compare(run.tidy, factor="tone").frame["difference"].item() == 0.25
    with pytest.raises(ce.InputError, match='Did you mean "tone"'):
        ce.compare(run, factor="tones")
    with pytest.raises(ce.InputError, match='factor="tone"'):
        ce.compare(run, by="tone")


def test_opposite_effects_are_an_interaction_and_not_no_effect():
    run = graded_by(lambda at, tone, shots: at < 20 and (tone == "polite") == (shots == 0))
    result = ce.compare(run, factor="tone")
    assert result.frame["difference"].item() == 0 and result.frame["interaction_p"].item() < 0.001
    assert "+50.0 points at shots = 0 and -50.0 points at shots = 3" in result.sentence
    by_shots = ce.compare(run, factor="tone", by="shots").frame
    assert by_shots[["shots", "verdict"]].values.tolist() == [[0, "better"], [3, "worse"]]


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ({"tone": "plain", "shots": [0]}, "as a list"),
        ({"tone": [], "shots": [0]}, "no level"),
        ({"tone": ["a", "a"], "shots": [0]}, "one name"),
        ({"tones": ["a"], "shots": [0]}, "needs a function"),
    ],
)
def test_a_bad_grid_is_refused(factors, message):
    with pytest.raises(ce.InputError, match=message):
        ce.grid(ask, **factors)


def test_where_cuts_a_run_by_fields_factors_and_a_function():
    run = graded_by(lambda at, tone, shots: True)
    part = run.where(lambda item: item["id"] in ("q1", "q2") and item["tone"] == "plain", shots="3")
    assert list(part.items) == ["q1", "q2"] and set(part.frame["arm"]) == {"tone=plain, shots=3"}
    assert "where shots is 3" in part.methods() and len(run.trials) == 160
    assert len(ce.load_run(TASKS).where(task=["up", "Down"], arm="new").frame) == 120
    for fields, message in [
        ({"tone": ["plain", "polit"]}, 'Did you mean "polite"'),
        ({"shot": 3}, 'Did you mean "shots"'),
        ({"correct": True}, "would bias"),
        ({"tone": "plain", "arm": "tone=polite, shots=0"}, "No trial is left"),
    ]:
        with pytest.raises(ce.InputError, match=message):
            run.where(**fields)


MODELS = table(
    flips(40, 0, 60, model="a"), flips(30, 0, 70, model="b"), flips(0, 20, 80, model="c")
)


def test_pooling_gives_both_intervals_and_names_the_losers():
    result = ce.compare(MODELS, pool=True)
    row = result.frame.iloc[0]
    assert (row["n"], row["models"], row["models_worse"]) == (100, 3, "c")
    assert row["difference"] == pytest.approx(0.5 / 3)
    half_width = 4.303 * np.std([0.4, 0.3, -0.2], ddof=1) / 3**0.5
    assert row["models_ci_high"] - row["difference"] == pytest.approx(half_width, abs=0.01)
    assert "c (-20.0) got significantly worse" in result.sentence
    assert result.per_model.frame["verdict"].tolist() == ["better", "better", "worse"]
    assert result.plot().data["group"].tolist()[-2:] == ["these models", "models like these"]


def test_copies_of_a_model_add_no_evidence():
    once = ce.compare(table(flips(8, 3, 50, model="a"))).frame
    copies = ce.compare(table(*(flips(8, 3, 50, model=name) for name in "abcdef")), pool=True).frame
    assert copies["p_value"].item() == pytest.approx(once["p_value"].item())
    assert copies["models_ci_low"].item() <= copies["ci_low"].item()


def test_a_sentence_on_many_models_names_the_loss_first():
    sentence = ce.compare(MODELS).sentence
    assert sentence.index("1 is worse") < sentence.index("2 are better")
    assert sentence.index("Worse: c at -20.0") < sentence.index("Better: ")


def test_models_without_a_baseline_arm_are_not_pooled():
    with pytest.raises(ce.InputError, match="leaderboard"):
        ce.compare(MODELS.query("arm == 'new'"), pool=True)


def test_instruction_tuning_on_mmlu_pro(shared):
    result = ce.compare(shared / "mmlu_pro" / "instruct.csv", baseline="base", pool=True)
    row = result.frame.iloc[0]
    assert row["difference"] == pytest.approx(0.015, abs=5e-4)
    assert (row["ci_high"] - row["ci_low"]) / 2 == pytest.approx(0.009, abs=1e-3)
    assert (row["models_ci_high"] - row["models_ci_low"]) / 2 == pytest.approx(0.062, abs=1e-3)
    assert "-7.7 to +9.7" in result.sentence


def test_one_repeat_against_five_uses_them_all():
    old = [{"item": at, "arm": "old", "repeat": 0, "correct": 0} for at in range(10)]
    new = [
        {"item": at, "arm": "new", "repeat": repeat, "correct": int(repeat > 0)}
        for at in range(10)
        for repeat in range(5)
    ]
    row = ce.compare(table(old, new), over=False).frame.iloc[0]
    assert row["difference"] == pytest.approx(0.8) and (row["n"], row["unshared"]) == (10, 0)
    assert row["p_value"] == pytest.approx(2 / 2**10)


def test_every_row_is_named_when_the_baseline_is_a_model():
    frame = ce.compare(MODELS, baseline="a").frame
    assert frame["arm"].tolist() == ["b old", "b new", "c old", "c new"]
    assert frame["baseline"].tolist() == ["a old", "a new"] * 2


def test_too_few_clusters_are_named_with_the_way_out():
    rows = table(*(flips(93, 0, 157, template=name) for name in "abcd"))
    sentence = ce.compare(rows).sentence
    assert "only 4 clusters" in sentence and 'cluster_by="item"' in sentence
    assert ce.compare(rows, cluster_by="item").frame["verdict"].item() == "better"


def test_a_limit_on_flips_takes_from_every_comparison_and_shows_falsy_outputs():
    arms = {name: lambda item, model, name=name: {"ok": name != "a", "n": 0} for name in "abc"}
    run = ce.run(items(10), arms, "mock", lambda item, output: {"correct": output["ok"]})
    shown = ce.compare(run).flips(4).frame
    assert shown["arm"].tolist() == ["b", "b", "c", "c"]
    assert set(shown["baseline output"]) == {"ok: False, n: 0"}


def test_arms_that_no_factor_tells_apart_are_not_paired_by_luck():
    rows = table(flips(3, 1, 4))
    rows = pd.concat([rows, rows.assign(arm=rows["arm"] + "er")])
    with pytest.raises(ce.InputError, match="same level of every factor"):
        ce.compare(rows.assign(tone=rows["arm"].str[:3]), factor="tone")


def test_a_predicate_sees_a_files_numbers_as_numbers():
    rows = TASKS.assign(level=TASKS.groupby("item").ngroup() % 12, hard=TASKS["task"] == "up")
    rows.to_csv("levels.csv", index=False)
    run = ce.load_run("levels.csv")
    assert set(run.where(lambda item: item["hard"]).tidy["task"]) == {"up"}
    assert set(run.where(lambda item: item["level"] > 9).tidy["level"]) == {10, 11}


def on_models(**changes):
    """Each model's change on each of its items."""
    return pd.DataFrame(
        {"item": item, "model": model, "arm": arm, "score": score}
        for model, own in changes.items()
        for item, change in enumerate(own)
        for arm, score in (("old", 0.5), ("new", 0.5 + change))
    )


def test_a_pool_of_models_with_unequal_items_is_not_called_their_mean():
    rows = on_models(large=[0.3] * 40, small=[-0.3] * 4)
    assert "not the mean over these 2 models (+0.0 points)" in ce.compare(rows, pool=True).sentence


def test_a_model_with_no_scores_is_not_said_to_have_held_up():
    sentence = ce.compare(on_models(a=[0.3] * 9, b=[0.2] * 9, c=[np.nan] * 9), pool=True).sentence
    assert "nothing is known of c" in sentence and "no model got worse" not in sentence


@pytest.mark.parametrize("baseline", [None, "table 1"])
def test_a_run_that_lacks_a_model_does_not_pass_the_gate(baseline):
    rows = on_models(a=[0.3] * 20, b=[0.3] * 20)
    old, new = (rows[rows["arm"] == arm].drop(columns="arm") for arm in ("old", "new"))
    assert ce.compare(old, new, baseline=baseline).gate == ([], [])
    result = ce.compare(old, new[new["model"] == "a"], baseline=baseline)
    gap = result.gate.gaps[-1]
    assert "on b has no counterpart" in gap and gap in result.notes


def test_factors_with_no_arm_column_are_named():
    places = [(item, tone, shots) for item in range(4) for tone in "ab" for shots in (0, 3)]
    rows = pd.DataFrame(places, columns=["item", "tone", "shots"]).assign(score=1)
    with pytest.raises(ce.InputError, match="Together tone and shots tell the rows apart"):
        ce.compare(rows, factor="tone")


def test_a_wide_tables_field_that_is_read_as_a_model_is_named():
    wide = pd.DataFrame({"item": ["a", "b"], "hard": [0, 1], "small": [1, 0], "large": [1, 1]})
    with pytest.raises(ce.InputError, match='call it "item_hard"'):
        ce.leaderboard(wide, by="hard")


def test_an_item_with_many_repeats_weighs_as_one():
    rows = pd.DataFrame(
        {"item": item, "arm": arm, "repeat": repeat, "score": int(item < 2 and arm == "new")}
        for item in range(20)
        for arm in ("old", "new")
        for repeat in range(20 if item < 2 else 1)
    )
    assert ce.compare(rows).frame["difference"].item() == pytest.approx(0.1)


def test_a_factors_baseline_is_the_first_level_that_where_has_kept():
    arms = ce.grid(ask, tone=["plain"], shots=[0, 3, 5])
    run = ce.run(items(4), arms, "mock", lambda item, output: True)
    frame = ce.compare(run.where(shots=[3, 5]), factor="shots").frame
    assert frame[["baseline", "arm"]].values.tolist() == [["shots=3", "shots=5"]]


def test_a_table_of_predictions_asks_for_a_metric():
    rows = pd.DataFrame({"item": [1, 1], "model": ["a", "b"], "predicted": "x", "gold": "x"})
    with pytest.raises(ce.InputError, match="no column of scores"):
        ce.leaderboard(rows)
