"""The best of many, seeds, several data sets and metrics, and a paper's own words."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import cli, direct, grade, items, polite

import caseeval as ce


def table(chances, count=400, seed=0, **columns):
    """`chances` are by arm, or by arm and seed."""
    rng, parts = np.random.default_rng(seed), []
    for key, chance in chances.items():
        place = dict(zip(("arm", "seed"), key if isinstance(key, tuple) else [key], strict=False))
        correct = (rng.random(count) < chance).astype(int)
        parts.append(pd.DataFrame({"item": range(count), "correct": correct, **place, **columns}))
    return pd.concat(parts, ignore_index=True)


def opening(result):
    return re.split(r"(?<=[a-z)\"])\. ", result.sentence)[0]


EQUAL = {f"p{at}": 0.5 for at in range(12)}
SEEDS = {("a", 0): 0.4, ("a", 1): 0.5, ("a", 2): 0.45, ("b", 0): 0.7, ("b", 1): 0.45, ("b", 2): 0.5}


def test_the_best_of_equal_arms_is_expected_to_fall_back():
    rows = pd.concat(ce.best(table(EQUAL, 100, seed)).frame for seed in range(25))
    assert rows["mean"].mean() > 0.56 and abs(rows["expected"].mean() - 0.5) < 0.025
    assert (rows["verdict"] == "better").sum() <= 1


def test_a_true_winner_keeps_its_mean_and_gets_a_wider_interval():
    scores = table(EQUAL | {"p7": 0.75})
    row = ce.best(scores, baseline="p2").frame.iloc[0]
    alone = ce.compare(scores[scores["arm"].isin(["p2", "p7"])]).frame.iloc[0]
    assert (row["arm"], row["verdict"]) == ("p7", "better")
    assert row["expected"] == pytest.approx(row["mean"])
    assert row["ci_low"] < alone["ci_low"] < alone["ci_high"] < row["ci_high"]
    lowest = ce.best(scores.rename(columns={"correct": "harm"}), lower_is_better=True).frame.iloc[0]
    assert lowest["mean"] == scores.groupby("arm")["correct"].mean().min() < lowest["expected"]


def test_the_best_of_one_model_from_two_providers_keeps_both_names():
    served = {"anthropic:m": 0.3, "cc:m": 0.8}
    scores = pd.concat(table({"a": chance}, 100, model=model) for model, chance in served.items())
    result = ce.best(scores)
    assert list(result.table.frame.loc[0, ["best", "baseline"]]) == ["cc:m", "anthropic:m"]
    assert list(result.plot().data["group"]) == ["cc:m", "anthropic:m"]
    renamed = result.named({"cc:m": "Ours"}).named({"anthropic:m": "Base"})
    assert list(renamed.table.frame.loc[0, ["best", "baseline"]]) == ["Ours", "Base"]


def test_a_leaderboard_and_a_cut_point_to_best():
    run = ce.load_run(table(EQUAL, 30))
    assert any("best()" in note for note in ce.leaderboard(run).notes)
    assert any("from 12" in note for note in ce.compare(run.where(arm=["p0", "p5"])).notes)


@pytest.mark.parametrize("offset", [0, 3])
def test_a_tables_seeds_are_a_sample(offset):
    scores = table(SEEDS, 2000)
    scores["seed"] += offset * (scores["arm"] == "b")
    result = ce.compare(scores.sample(frac=1, random_state=0), baseline="a")
    means = scores.groupby(["arm", "seed"])["correct"].mean()
    test = stats.ttest_ind(means["b"], means["a"], equal_var=False) if offset else None
    test = test or stats.ttest_rel(means["b"], means["a"])
    row = result.frame.iloc[0]
    assert row["p_value"] == pytest.approx(test.pvalue, rel=0.05)
    assert [row["ci_low"], row["ci_high"]] == pytest.approx(test.confidence_interval(), abs=0.01)
    assert row["verdict"] == "unclear" and f"{row['levels_won']} of 3 seeds" in result.sentence
    assert len(result.plot().data["levels"][0]) == 3
    assert ce.compare(scores, over=False).frame["verdict"][0] == "better"
    assert (ce.leaderboard(scores).frame["rank_best"] == 1).all()


def test_seeds_are_the_same_under_any_name():
    scores = table(SEEDS)
    named = scores.assign(recipe=scores["arm"], arm=scores["arm"] + scores["seed"].astype(str))
    results = [
        ce.compare(scores),
        ce.compare(scores.rename(columns={"seed": "Format"}), over="format"),
        ce.compare(named),
        ce.compare(named, factor="recipe", over="seed"),
        ce.compare(named.rename(columns={"arm": "model"})),
    ]
    assert len({round(own.frame["ci_low"].item(), 9) for own in results}) == 1


def test_repeats_are_widened_only_if_they_differ():
    def widths(chances):
        scores = table(chances, 1000, seed=1).rename(columns={"seed": "repeat"})
        rows = (ce.compare(scores, over=over).frame.iloc[0] for over in (None, False))
        return [row["ci_high"] - row["ci_low"] for row in rows]

    assert np.divide(*widths(SEEDS)) > 3 and np.divide(*widths(dict.fromkeys(SEEDS, 0.5))) == 1


def test_one_seed_a_side_keeps_its_verdict_and_says_what_is_unknown():
    result = ce.compare(table({("a", 0): 0.4, ("b", 1): 0.6}))
    assert result.frame["verdict"][0] == "better" and "only one seed" in result.sentence


def test_a_missing_seed_row_is_bounded_and_a_seed_for_each_row_is_no_level():
    scores = table(SEEDS, 50)
    assert ce.compare(scores[1:]).frame["left_out"][0] == 1
    each = scores.assign(seed=range(len(scores)))
    assert ce.compare(each).frame["left_out"][0] == 0
    with pytest.raises(ce.InputError, match="differs from item to item"):
        ce.compare(each, over="seed")


def test_formats_from_a_grid():
    def ask(item, model, method, form):
        return "yes" if method == "new" and form != "xml" else "no"

    arms = ce.grid(ask, method=["old", "new"], form=["plain", "json", "xml"])
    result = ce.compare(ce.run(items(40), arms, "mock", grade), over="form")
    row = result.frame.iloc[0]
    assert (row["arm"], row["baseline"], row["verdict"]) == ("method=new", "method=old", "unclear")
    assert "holds in 2 of 3 forms" in result.sentence


PARTS = {
    "large": table({"a": 0.5, "b": 0.6}, 300),
    "small": table({"a": 0.9, "b": 0.5}, 60),
    "tiny": table({"a": 0.5, "b": 0.3}, 40),
}


def test_the_average_is_the_plain_mean_of_the_data_sets():
    run = ce.combine(PARTS)
    means = pd.concat([own.groupby("arm")["correct"].mean() for own in PARTS.values()], axis=1)
    board, plain = ce.leaderboard(run), means.mean(axis=1)
    assert board.overall.frame.set_index("arm")["mean"].to_dict() == pytest.approx(dict(plain))
    assert [*PARTS] == list(board.table.frame)[-3:] and "plain mean" in board.to_latex()
    assert ce.compare(run).frame["difference"][0] == pytest.approx(plain["b"] - plain["a"])
    by_items = ce.compare(run, average="items")
    assert by_items.frame["difference"][0] > 0 and "each item" in by_items.table.caption
    joined = pd.concat(own.assign(dataset=name) for name, own in PARTS.items())
    assert ce.compare(joined, average="datasets").frame.equals(ce.compare(run).frame)


def test_one_table_is_not_averaged_over_unlike_scales():
    shares = table({"a": 0.8, "b": 0.4}, 100, dataset="qa").rename(columns={"correct": "score"})
    bleu = shares.assign(dataset="mt", score=shares["score"] + 30)
    with pytest.raises(ce.InputError, match='"qa" lie between 0 and 1'):
        ce.compare(pd.concat([shares, bleu]), average="datasets")


def test_an_entry_that_lacks_a_data_set_has_no_average():
    third = pd.concat([PARTS["large"], table({"c": 0.99}, 300)])
    board = ce.leaderboard(ce.combine(PARTS | {"large": third}))
    assert board.overall.frame.set_index("arm")["mean"].isna().to_dict() == {"a": 0, "b": 0, "c": 1}


def test_each_keeps_its_grader_calls_and_units():
    arms = {"direct": direct, "polite": polite}
    first = ce.run(items(8), arms, ce.Mock(lambda _: "yes"), ce.graders.exact("answer"))
    other = [item | {"question": f"other {item['id']}"} for item in items(6)]
    second = ce.run(
        other,
        arms,
        ce.Mock(lambda _: "no"),
        lambda item, output: {"safe": False},
        lower_is_better={"safe": False},
    )
    with pytest.raises(ce.InputError, match="combine"):
        ce.leaderboard(first, ce.run(other, arms, "mock", ce.graders.exact("answer")))
    run = ce.combine({"one": first, "two": second})
    assert set(ce.leaderboard(run).overall.frame["mean"]) == {0.5}
    assert "other q1" in run.conversation("two/q1") and run.tidy["calls"].sum() == 28
    assert "By data set" in ce.write_report(run).read_text()
    marks = PARTS["tiny"].assign(correct=lambda own: 1 + 4 * own["correct"])
    with pytest.raises(ce.InputError, match="not averaged"):
        ce.leaderboard(ce.combine({"shares": PARTS["small"], "marks": marks}))


def test_a_loss_is_named_before_any_no_worse():
    parts = {name: table({"a": 0.5, "b": 0.7}, 300) for name in "xy"}
    run = ce.combine(parts | {"z": table({"a": 0.7, "b": 0.5}, 300)})
    result = ce.compare(run, by="dataset", margin=0.02)
    assert opening(result).startswith("There is a significant loss in accuracy for z")


def test_several_metrics_are_corrected_together():
    scores = table({"a": 0.5, "b": 0.65})
    scores["cost"] = np.where(scores["arm"] == "b", 2, 1) + scores["item"] / 1000
    result = ce.compare(scores, metric=["correct", "cost"], margin=0.02)
    rows = result.frame.set_index("metric")
    assert rows["verdict"].to_dict() == {"correct": "better", "cost": "worse"}
    assert (rows["p_adjusted"] / rows["p_value"]).max() == pytest.approx(2)
    assert opening(result) == '"b" against "a" is worse in cost; better in accuracy'
    assert (
        len(result.plot().axes) == 2
        and "worse in cost" in ce.write_report(scores, metric=["correct", "cost"]).read_text()
    )


def test_pass_all_gives_the_published_figures(shared):
    run = ce.load_run(shared / "tau_bench/airline.csv")
    found = [
        ce.leaderboard(run, metric=ce.metrics.pass_all(k)).frame["mean"][0] for k in (1, 2, 3, 4)
    ]
    assert found == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)


def test_a_papers_own_words():
    scores = table({"openai:gpt-5.4": 0.5, "local:org/small-1b": 0.6}).rename(
        columns={"arm": "model"}
    )
    for result in (ce.compare(scores), ce.leaderboard(scores), ce.best(scores)):
        assert "org/" not in repr(result) and "local:org/small-1b" in set(result.frame["model"])
        assert len(opening(result).split()) <= 40
        assert len(re.search(r"\\caption{(.*)}", result.to_latex())[1].split()) <= 25
        latex = result.to_latex(caption="50% ours", label="tab:main", names={"small-1b": "Ours"})
        assert (
            r"\caption{50\% ours}" in latex and r"\label{tab:main}" in latex and "Ours &" in latex
        )
        figure = result.plot(names={"local:org/small-1b": "Ours"}, title="Main", xlabel="Gain")
        axes = figure.axes[0]
        assert (figure.get_suptitle(), axes.get_xlabel()) == ("Main", "Gain")
        assert "Ours" in [label.get_text() for label in axes.get_yticklabels()]


def test_a_caution_outlasts_a_papers_words():
    result = ce.compare(table({"a": 0.5, "b": 0.6}, model="mock"))
    assert "not a finding" in result.to_latex(caption="Mine.")
    assert "not a finding" in result.plot(title="").get_suptitle()


def test_the_frontier_joins_those_that_nothing_cheaper_beats():
    board = ce.leaderboard(table({"a": 0.3, "b": 0.2, "c": 0.8}))
    lines = board.cost_plot({"a": 1, "b": 2, "c": 3}).axes[0].lines
    assert [list(own.get_xdata()) for own in lines if "steps" in own.get_drawstyle()] == [[1, 3]]


def test_the_commands():
    for name, own in PARTS.items():
        own.to_csv(f"{name}.csv", index=False)
    table(SEEDS).rename(columns={"seed": "order"}).to_csv("orders.csv", index=False)
    assert "average" in cli("leaderboard", "x=large.csv", "y=small.csv").stdout
    assert "expected" in cli("best", "large.csv").stdout
    assert "of 3 orders" in cli("compare", "orders.csv", "--over", "order").stdout
    assert "Score" in cli("compare", "large.csv", "--metric", "correct", "--metric", "score").stdout


def test_data_sets_may_have_repeats_and_seeds_of_their_own():
    repeated = table(dict.fromkeys(SEEDS, 0.1), 60).rename(columns={"seed": "repeat"})
    run = ce.combine({"hard": repeated, "easy": table({"a": 0.55, "b": 0.9}, 300)})
    assert ce.compare(run).frame["verdict"][0] == "better"
    assert not ce.leaderboard(run).frame["left_out"].any()
    scores = table(SEEDS, 1000)
    run = ce.combine({"x": scores, "y": scores.assign(seed=scores["seed"] + 10)})
    assert ce.compare(run).frame[["verdict", "levels"]].values.tolist() == [["unclear", 6]]


def test_seeds_are_allowed_for_however_they_come():
    scores = table(SEEDS, 1000)
    formats = pd.concat(scores.assign(form=name) for name in "xyz")
    apart = scores.assign(seed=scores["seed"] + 3 * (scores["arm"] == "b"))
    wide = apart.pivot(index=["item", "seed"], columns="arm", values="correct").reset_index()
    results = [
        ce.compare(formats, over="form"),
        ce.compare(scores[1:], by="seed").overall,
        ce.compare(*(own for _, own in scores.groupby(["arm", "seed"]))),
        ce.compare(scores, metric="pass^1"),
        ce.compare(wide),
    ]
    for row in (own.frame.squeeze() for own in results):
        assert row["verdict"] == "unclear" and row["difference"] == pytest.approx(0.1, abs=0.03)
    assert "seeds are its tries" in ce.compare(scores, metric="pass@2").sentence
    assert "of 3 forms" in ce.write_report(formats[formats["item"] < 20], over="form").read_text()


def test_what_cannot_be_told_is_refused():
    scores = table(SEEDS, 50)
    unnamed = scores.assign(model=scores.pop("arm") + scores["seed"].astype(str))
    with pytest.raises(ce.InputError, match="nothing says which belong together"):
        ce.leaderboard(unnamed, over="seed")
    with pytest.raises(ce.InputError, match='"p11" has the fewest'):
        ce.best(table(EQUAL, 50)[:-40])


def test_the_figures_beside_a_correction_allow_for_seeds_too():
    scores = table(SEEDS, 600)
    scores["people"] = scores["correct"].where(scores["item"] % 2 == 0)
    for analysis in (ce.compare, ce.leaderboard):
        wide, narrow = (analysis(scores, human="people", over=over).frame for over in (None, False))
        for source in ("judge", "labels"):
            low, high = f"{source}_ci_low", f"{source}_ci_high"
            assert (wide[high] - wide[low] > 2 * (narrow[high] - narrow[low])).all()


def test_common_items_is_advised_only_where_it_would_help():
    scores = table(SEEDS, 50)
    without_a_row, without_an_item = scores[1:], scores.query("item > 0 or arm == 'b'")
    assert "common_items" not in " ".join(ce.compare(without_a_row).notes)
    assert "common_items" in " ".join(ce.compare(without_an_item).notes)


def test_a_missing_evaluation_does_not_make_more_seeds():
    rows = [
        (item, arm, seed, int(item < 200 + gain * (arm == "b")))
        for arm in "ab"
        for seed, gain in enumerate([8, 32, 56])
        for item in range(400)
    ]
    scores = pd.DataFrame(rows, columns=["item", "arm", "seed", "correct"])
    whole, gapped = (
        ce.compare(ce.combine({"x": scores, "y": other})).frame.iloc[0]
        for other in (scores, scores.query("arm == 'b' or seed > 0"))
    )
    assert (gapped["verdict"], gapped["levels"]) == ("unclear", 3)
    assert gapped["ci_low"] == pytest.approx(whole["ci_low"], abs=0.005)


def test_seeds_are_not_chosen_among_beside_another_factor():
    scores = table(SEEDS, 200).rename(columns={"arm": "method"})
    scores = pd.concat(scores.assign(form=name) for name in "xy")
    scores["arm"] = scores["method"] + scores["seed"].astype(str) + scores["form"]
    row = ce.best(scores, over="form").frame.iloc[0]
    assert (row["arm"], row["arms"], row["verdict"]) == ("method=b", 2, "unclear")


def test_a_combined_tables_costs_are_weighed_as_its_scores_are():
    big, small = table({"a": 0.5, "b": 0.6}, 200, cost=1), table({"A": 0.5, "B": 0.6}, 20, cost=9)
    run = ce.combine({"big": big, "small": small})
    assert ce.leaderboard(run).overall.cost_plot().data["x"].tolist() == pytest.approx([5, 5])
    assert run.cost == 400 + 360
    with pytest.raises(ce.InputError, match="average of several"):
        ce.combine({"both": run, "other": big})


def test_combine_takes_a_file_for_each_seed_and_refuses_two_scales():
    scores = table(SEEDS, 100)
    parts = [own for _, own in scores.groupby("seed")]
    assert ce.compare(ce.combine({"x": parts, "y": scores})).frame["levels"][0] == 3
    marks = {str(top): scores.assign(correct=2 + scores["correct"] * top) for top in (3, 90)}
    with pytest.raises(ce.InputError, match="one scale"):
        ce.leaderboard(ce.combine(marks))


def test_a_tie_is_said_and_each_metric_has_its_own_method():
    scores = table({"a": 0.3, "b": 0.7}, 60, cost=np.arange(60))
    assert "tied with 1" in ce.best(pd.concat([scores, scores[60:].assign(arm="c")])).sentence
    caption = ce.compare(scores, metric=["correct", "cost"]).table.caption
    assert caption.count("McNemar") == 1 and caption.count("Paired by item") == 2


def test_an_index_that_pandas_merged_is_read():
    scores = table(SEEDS, 30)
    scores.set_index(["arm", "seed", "item"]).to_excel("merged.xlsx")
    assert ce.compare("merged.xlsx").frame["mean"][0] == ce.compare(scores).frame["mean"][0]


@pytest.mark.parametrize("column", ["seed", "repeat"])
def test_a_model_with_more_seeds_weighs_no_more_in_a_pool(column):
    def trained(model, seeds, gain):
        chances = {(arm, at): 0.5 + gain * (arm == "b") for arm in "ab" for at in range(seeds)}
        return table(chances, 300, seeds, model=model).rename(columns={"seed": column})

    scores = pd.concat([trained("small", 6, 0.1), trained("large", 2, -0.1)])
    means = scores.groupby(["arm", "model"])["correct"].mean()
    [row] = ce.compare(scores, pool=True).frame.itertuples()
    assert row.difference == pytest.approx((means["b"] - means["a"]).mean())
    assert row.verdict == "unclear"


def test_files_with_several_seeds_are_arms_and_those_with_one_are_parts():
    def saved(name, seeds, chance):
        scores = table({("small", at): chance for at in seeds}, 200, seeds[0])
        scores.rename(columns={"arm": "model"}).to_csv(name, index=False)
        return name

    result = ce.compare(saved("baseline.csv", [1, 2, 3], 0.4), saved("ours.csv", [4, 5, 6], 0.8))
    assert result.frame[["arm", "verdict"]].values.tolist() == [["ours", "better"]]
    other = table({("large", 1): 0.5}, 200).rename(columns={"arm": "model"})
    board = ce.leaderboard(saved("one.csv", [1], 0.4), saved("two.csv", [2], 0.4), other)
    assert len(board.frame) == 2 and "joined as one" in board.sentence


def test_a_model_that_lacks_a_data_set_has_no_average_in_a_comparison():
    both = pd.concat(table({"a": 0.4, "b": 0.8}, 200, model=model) for model in "mn")
    run = ce.combine({"x": both, "y": table({"a": 0.8, "b": 0.4}, 200, model="m")})
    rows = ce.compare(run).frame.set_index("model")
    assert rows["difference"].isna().to_dict() == {"m": False, "n": True}
    assert "that each has" in ce.compare(run, common_items=True).sentence


def test_repeats_that_differ_count_beside_another_data_sets_seeds():
    chances = {("a", 0): 0.4, ("a", 1): 0.6, ("a", 2): 0.5}
    chances |= {("b", 0): 0.7, ("b", 1): 0.45, ("b", 2): 0.56}
    repeated = table(chances, 1000).rename(columns={"seed": "repeat"})
    run = ce.combine({"x": repeated, "y": table(dict.fromkeys(chances, 0.5), 1000, 1)})
    result, ends = ce.compare(run, by="dataset"), ["ci_low", "ci_high"]
    assert list(result.frame.loc[0, ends]) == pytest.approx(ce.compare(repeated).frame.loc[0, ends])
    assert result.overall.frame["verdict"][0] == "unclear"


def test_another_arms_gaps_do_not_make_a_beaten_arm_the_best():
    def arm(name, right, last):
        scores = np.r_[np.arange(360) < right, [last] * 40]
        return pd.DataFrame({"item": range(400), "arm": name, "correct": scores.astype(float)})

    arms = [arm("base", 180, 0), arm("long", 215, 1), arm("short", 218, 0)]
    assert ce.best(pd.concat(arms)).frame["arm"][0] == "long"
    with pytest.raises(ce.InputError, match='"flaky" has the fewest'):
        ce.best(pd.concat([*arms, arm("flaky", 150, np.nan)]))


def test_a_combined_table_keeps_its_average_through_a_merge():
    run = ce.combine(PARTS)
    merged = run.tidy.merge(pd.DataFrame({"dataset": list(PARTS), "kind": "quiz"}))
    assert ce.compare(merged).frame["difference"].equals(ce.compare(run).frame["difference"])
