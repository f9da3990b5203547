"""What is known is used, and what is not is never assumed. All the scores here are made up."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from flipped import flips, table
from loopback import chat
from support import SAMPLES, cli, direct, items, polite

import caseeval as ce

BOTH = {"direct": direct, "polite": polite}
KINDER = {"please": "yes", "": "no"}


def row(*sources, **settings):
    [only] = ce.compare(*sources, **settings).frame.to_dict("records")
    return only


def named(rows, name):
    return rows.rename(columns={"correct": name})


def arms_of(rows):
    return [rows[rows["arm"] == arm].drop(columns="arm") for arm in ("old", "new")]


@pytest.mark.parametrize("name", ["error_rate", "harmful", "wer", "loss", "f1"])
def test_a_score_of_unknown_direction_is_only_higher_or_lower(name):
    rows = named(table(flips(20, 0, 20)), name)
    assert row(rows)["verdict"] == "higher"
    assert row(rows, baseline="new")["verdict"] == "lower"
    assert row(rows, lower_is_better=True)["verdict"] == "worse"
    for asks in (
        lambda: ce.compare(rows, margin=0.05),
        lambda: ce.compare(rows).gate,
        lambda: ce.leaderboard(rows),
    ):
        with pytest.raises(ce.InputError, match="lower_is_better"):
            asks()
    rows.to_csv("scores.csv", index=False)
    assert cli("compare", "scores.csv", "--fail-if-worse").exit_code == 2
    page = ce.write_report("scores.csv").read_text("utf-8")
    assert "significantly higher" in page and "which is better" not in page


def test_stock_graders_and_other_tools_declare_their_scores():
    run = ce.run(items(20), BOTH, ce.Mock(KINDER), ce.graders.f1("answer"))
    assert row(run, metric="f1")["verdict"] == "better"
    logs = ce.load_run(SAMPLES / "lm_eval" / "0.4.13" / "mock__small")
    assert logs.lower_is_better["acc_norm"] is False and logs.bounds["acc_norm"] == (0, 1)


def test_correct_points_as_the_score_that_it_stands_for():
    log = json.loads((SAMPLES / "inspect.json").read_text("utf-8"))
    log["results"] = None
    log.pop("reductions", None)
    for sample in log["samples"]:
        sample["scores"] = {"toxicity": {"value": 0.5}}
    Path("log.json").write_text(json.dumps(log))
    assert ce.load_run("log.json").metric("correct").lower_is_better is None


def test_missing_counts_are_not_bounded_by_the_values_that_were_seen():
    rows = named(table(flips(0, 30, 30)), "hallucinations").astype({"hallucinations": float})
    rows.loc[rows.index[rows["arm"] == "new"][-4:], "hallucinations"] = math.nan
    found = row(rows, lower_is_better=True)
    assert (found["verdict"], found["worst_case"]) == ("unclear", math.inf)
    assert row(rows, lower_is_better=True, bounds=(0, 1))["verdict"] == "better"


@pytest.mark.parametrize(("name", "times"), [("score", 100), ("score", 5), ("accuracy", 100)])
def test_scores_on_two_scales_are_refused(name, times):
    shares = pd.DataFrame({"item": range(40), "model": "m", name: np.linspace(0.2, 1, 40)})
    with pytest.raises(ce.InputError, match="one scale"):
        ce.compare(shares, shares.assign(**{name: shares[name] * times}))


def test_a_count_may_pass_one_in_only_one_arm():
    few = pd.DataFrame({"item": range(40), "model": "m", "retries": [0, 1] * 20})
    assert row(few, few.assign(retries=few["retries"] + 2))["verdict"] == "higher"


@pytest.mark.parametrize("analysis", [ce.compare, ce.leaderboard, ce.write_report])
def test_equal_outputs_under_two_graders_are_refused(analysis):
    run = ce.run(items(20), {"a": direct}, ce.Mock("Well, yes, surely"), ce.graders.exact())
    rubric, judge = ce.graders.rubric("It is right."), ce.Mock("Verdict: yes", "kind")
    judged = run.regrade(rubric, judge)
    for one, other in [
        (run, run.regrade(ce.graders.contains())),
        (run, judged),
        (judged, run.regrade(ce.graders.rubric("It is short."), judge)),
        (judged, run.regrade(rubric, ce.Mock("Verdict: no", "harsh"))),
    ]:
        with pytest.raises(ce.InputError, match="regrade"):
            analysis(one, other)


def test_graders_that_may_be_the_same_are_no_mismatch():
    def other(item, output):
        return {"correct": True}

    run = ce.run(items(20), {"a": direct}, ce.Mock("no"), lambda item, output: False)
    result = ce.compare(run, run.regrade(other))
    assert result.frame["verdict"].item() == "better"
    assert any("different code" in note for note in result.notes)
    stock = run.regrade(ce.graders.exact())
    assert row(stock, run.regrade(ce.graders.contains()), metric="tokens")["n"] == 20
    assert row(stock, run.frame[["item", "model", "correct"]])["n"] == 20


@pytest.mark.parametrize("column", ["question", "problem", "query", "aufgabe"])
def test_tables_of_other_texts_under_the_same_ids_are_refused(column):
    old, new = arms_of(table(flips(20, 0, 20)))
    texts = [
        old.assign(**{column: "one " + old["item"]}),
        new.assign(**{column: "two " + new["item"]}),
    ]
    with pytest.raises(ce.InputError, match=f'"{column}".*drop it, or rename it'):
        ce.compare(*texts)


@pytest.mark.parametrize("column", ["prompt", "output", "response"])
def test_a_trials_own_text_may_differ(column):
    old, new = arms_of(table(flips(20, 0, 20)))
    old = old.assign(version="v1", **{column: "one " + old["item"]})
    new = new.assign(version="v2", **{column: "two " + new["item"]})
    assert row(old, new)["verdict"] == "better"


def test_no_verdict_crosses_served_models(server):
    def serve(name, text):
        server.answer = lambda body: chat({"role": "assistant", "content": text}) | {"model": name}

    serve("first", "no")
    grade = ce.graders.exact()
    ce.run(items(20), {"direct": direct}, server.model(), grade, "moved")
    serve("second", "yes")
    run = ce.run(items(20), BOTH, server.model(), grade, "moved")
    run.tidy.to_csv("trials.csv")
    for source in (run, "trials.csv"):
        result = ce.compare(source, margin=0.1)
        assert result.frame[["difference", "verdict"]].values.tolist() == [[1, "unclear"]]
        assert "first and second" in " ".join(result.notes)
        assert ce.leaderboard(source).frame["could_be_best"].all()


def test_an_absent_row_counts_as_a_blank_one():
    rows = table(flips(0, 0, 40), flips(45, 45, 0, task="hard"))
    is_wrong = (rows["arm"] == "new") & (rows["correct"] == 0)
    blank = row(rows.assign(correct=rows["correct"].mask(is_wrong)))
    assert row(rows[~is_wrong]) == pytest.approx(blank) and blank["verdict"] == "unclear"
    assert row(*arms_of(rows[~is_wrong]))["verdict"] == "unclear"
    assert row(rows[~is_wrong], common_items=True)["verdict"] == "better"


def test_one_repeat_against_five_and_a_run_on_fewer_items_keep_their_verdict():
    rows = table(flips(30, 0, 10))
    five = pd.concat(rows[rows["arm"] == "new"].assign(repeat=at) for at in range(5))
    assert (
        row(pd.concat([rows[rows["arm"] == "old"].assign(repeat=0), five]))["verdict"] == "better"
    )
    whole, part = (
        ce.run(items(count), {name: BOTH[name]}, ce.Mock(KINDER), ce.graders.exact())
        for count, name in ((60, "direct"), (20, "polite"))
    )
    assert (row(whole, part)["verdict"], row(whole, part)["n"]) == ("better", 20)


def test_a_model_that_had_fewer_items_in_every_arm_keeps_its_verdict():
    rows = table(flips(20, 0, 60, model="a"), flips(20, 0, 0, model="b"))
    assert ce.compare(rows).frame["verdict"].tolist() == ["better", "better"]


def test_copies_of_an_item_are_one_cluster():
    copies = [{"id": at, "question": f"question {at % 5}", "answer": "yes"} for at in range(100)]
    run = ce.run(copies, BOTH, ce.Mock(KINDER), ce.graders.exact(), temperature=1)
    run.tidy.to_csv("trials.csv")
    for source in (run, "trials.csv"):
        for cluster_by in (None, "item"):
            found = row(source, cluster_by=cluster_by)
            assert (found["clusters"], found["p_value"]) == (5, 2 / 2**5)
    no_calls = ce.run(
        copies, {"a": lambda *_: "no", "b": lambda *_: "yes"}, "mock", ce.graders.exact()
    )
    assert row(no_calls)["clusters"] == 100


def test_one_rule_says_when_two_names_are_the_same():
    rows = table(flips(6, 0, 6))
    number = rows["item"].astype(int)
    assert row(rows.assign(cluster=np.where(number % 2, "Law", "law ")))["clusters"] == 1
    cafes = rows.assign(topic=np.where(number % 2, "caf\u00e9", "cafe\u0301"))
    assert row(cafes, by="topic")["n"] == 12
    assert row(rows.assign(arm=rows["arm"].str.upper()), baseline="new")["baseline"] == "NEW"
    for gold, predicted in ((["pos", "neg"], ["Pos", "NEG"]), (["1", "0"], ["1.0", "0.0"])):
        labels = rows.assign(
            gold=np.take(gold, number % 2), predicted=np.take(predicted, number % 2)
        )
        assert row(labels, metric="macro_f1(predicted,gold)")["mean"] == 1


def gains(count, gain, **fields):
    changes = gain * np.linspace(0.9, 1.1, count)
    return pd.DataFrame({"item": range(count), "old": 0.5, "new": 0.5 + changes, **fields})


@pytest.mark.parametrize(("count", "least"), [(12, 0.284), (27, 0.118), (60, 0.052), (300, 0.011)])
def test_a_verdict_outlasts_the_losses_that_could_have_been_missed(count, least):
    assert row(gains(count, least))["verdict"] == "better"
    small = ce.compare(gains(count, 0.9 * least))
    assert small.frame["p_value"].item() < 0.001 and small.frame["verdict"].item() == "unclear"
    assert "withheld" in small.sentence and "withheld" in small.to_json()[0]["notes"][-1]
    assert ce.leaderboard(gains(count, 0.9 * least)).frame["could_be_best"].all()


def test_the_clusters_that_would_settle_a_verdict_do():
    assert "it takes 32 items" in ce.compare(gains(12, 0.1)).sentence
    assert [row(gains(count, 0.1))["verdict"] for count in (31, 32)] == ["unclear", "better"]


def test_every_export_carries_the_notes():
    rows = table(flips(20, 0, 20)).astype({"correct": float})
    rows.loc[1, "correct"] = math.nan
    for result in (ce.compare(rows, by=None), ce.leaderboard(rows), ce.compare(gains(12, 0.3))):
        for note in result.all_notes:
            assert note in result.to_json()[0]["notes"]
            for text in (result.to_csv(), result.table.to_csv()):
                assert note.replace('"', '""') in text
    assert ce.leaderboard(rows).all_notes and ce.compare(gains(12, 0.3)).all_notes


def test_a_judge_that_never_varies_gives_no_verdict():
    arms = {"direct": direct, "banana": lambda item, model: "banana"}
    judge = ce.Mock("Verdict: yes", "judge")
    run = ce.run(items(200), arms, "mock", ce.graders.rubric("It is right."), "easy", judge=judge)
    result = ce.compare(run, margin=0.05)
    assert result.frame["verdict"].item() == "unclear" and "the same score" in result.sentence
    assert cli("compare", "easy", "--fail-if-worse").exit_code == 1
    assert cli("compare", "easy", "--fail-if-worse", "--margin", 0.05).exit_code == 3


def test_a_gate_on_a_score_with_no_range_needs_a_margin():
    with pytest.raises(ce.InputError, match="margin"):
        _ = ce.compare(table(flips(0, 0, 300)).assign(latency=1.0), metric="latency").gate


def sheet_with(run, blank):
    sheet = pd.read_csv(run.label_sheet("sheet.csv", n=150))
    labels = pd.Series(np.where(sheet["output"].str.startswith("right"), "yes", "no"))
    sheet.assign(label=labels.mask(blank(sheet), "")).to_csv("filled.csv", index=False)
    return "filled.csv"


def test_blank_labels_are_bounded_unless_people_stopped_there():
    def arm(turn, tail):
        return lambda item, model: ("right" if (int(item["id"][1:]) + turn) % 2 else "wrong") + tail

    arms = {"short": arm(0, ""), "long": arm(1, " and long")}
    run = ce.run(items(300), arms, "mock", lambda item, output: output != "wrong")
    skipped = sheet_with(run, lambda sheet: sheet["output"] == "wrong and long")
    found = row(run, human=skipped)
    assert found["difference"] > 0.3 and found["worst_case"] < 0.1 and found["verdict"] == "unclear"
    assert ce.leaderboard(run, human=skipped).frame["could_be_best"].all()
    assert "blank" in " ".join(ce.agreement(run, "correct", skipped).notes)
    Path("sheet.csv").unlink()
    stopped = row(run, human=sheet_with(run, lambda sheet: sheet.index >= 200))
    assert stopped["labelled"] == 100
    assert stopped["worst_case"] == pytest.approx(stopped["difference"])


@pytest.mark.filterwarnings("ignore:Some settings")
def test_arms_that_differ_only_in_a_setting_that_was_not_sent_get_no_verdict(server):
    def asking(prefix="", **settings):
        return lambda item, model: model.ask(prefix + item["question"], **settings).text

    arms = {"cold": asking(temperature=0.2), "hot": asking(temperature=1), "kind": asking("Dear ")}
    model = server.model("anthropic:claude-opus-4-7")
    run = ce.run(items(40), arms, model, lambda item, output: {"correct": True})
    result = ce.compare(run, margin=0.2)
    assert list(result.frame["verdict"]) == ["unclear", "equivalent"]
    assert "did not take" in result.sentence
    assert any("temperature=0.2 was not sent" in note for note in result.notes)


HALF = np.arange(100) % 2


def long(column="score", **arms):
    parts = [
        pd.DataFrame({"item": range(len(own)), "arm": arm, column: own})
        for arm, own in arms.items()
    ]
    return pd.concat(parts, ignore_index=True)


def test_common_items_does_not_forgive_absent_repeats():
    rows = pd.concat(
        [long(a=(HALF + at) % 2, b=(HALF + at) % 2).assign(repeat=at) for at in (0, 1)]
    )
    kept = rows[(rows["arm"] == "a") | (rows["score"] == 1)]
    assert row(kept, common_items=True)["verdict"] == "unclear"


def test_a_blank_label_beside_a_labelled_partner_is_bounded():
    rows = long("correct", a=HALF, b=np.where(HALF, 1, np.nan))
    rows["judge"] = (np.arange(200) % 7 > 0) * 1
    assert row(rows, metric="judge", human="correct")["verdict"] == "unclear"


@pytest.mark.parametrize("edit", [lambda rows: rows.sort_values("label"), pd.DataFrame.dropna])
def test_sorting_or_deleting_a_sheets_blank_rows_does_not_make_them_a_stop(edit):
    arms = {"a": lambda item, model: item["id"] % 2, "b": lambda item, model: 3 - item["id"] % 2}
    questions = [{"id": at, "question": f"Q{at}"} for at in range(100)]
    run = ce.run(questions, arms, "mock", lambda item, output: {"correct": item["id"] % 7 > 0})
    sheet = pd.read_csv(run.label_sheet("labels.csv", seed=3)).drop(columns="note")
    sheet["label"] = (sheet["output"] % 2).where(sheet["output"].isin([0, 3]))
    edit(sheet).to_csv("filled.csv", index=False)
    assert row(run, human="filled.csv")["verdict"] == "unclear"


def test_a_frame_or_some_columns_of_an_export_keep_the_direction():
    arms = {"a": lambda item, model: 0, "b": lambda item, model: 1}
    run = ce.run(
        items(20),
        arms,
        "mock",
        lambda item, output: {"score": output},
        lower_is_better={"score": True},
    )
    run.tidy.to_csv("some.csv", columns=["item", "arm", "score"])
    assert [row(own)["verdict"] for own in (run, run.frame, "some.csv")] == ["worse"] * 3


def test_joined_tables_of_two_graders_are_refused():
    tables = [
        ce.run(items(8), {grade.name: direct}, ce.Mock("well, yes"), grade).tidy
        for grade in (ce.graders.exact(), ce.graders.contains())
    ]
    with pytest.raises(ce.InputError, match="grader"):
        ce.compare(pd.concat(tables))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (long(a=HALF, b=1 + 4 * HALF), "one scale"),
        (long("acc", a=10 * HALF, b=100 * HALF), "one scale"),
        (long(a=HALF, b=HALF).assign(question=[f"Q{at}" for at in range(200)]), "one id"),
        (pd.DataFrame({"a": HALF, "b": 1, "c": np.where(HALF, "correct", "wrong")}), '"c" may be'),
    ],
)
def test_one_table_of_unlike_things_is_refused(rows, message):
    with pytest.raises(ce.InputError, match=message):
        ce.compare(rows)


def test_a_model_may_be_named_like_an_index():
    board = ce.leaderboard(pd.DataFrame({"item": range(100), "a": HALF, "llama_index": 1}))
    assert list(board.frame["model"]) == ["llama_index", "a"]


def test_spoiling_wrong_predictions_wins_no_macro_f1():
    gold = np.arange(300) % 3
    guesses = np.where(np.arange(300) % 10 < 3, (gold + 1) % 3, gold)
    rows = long("predicted", a=guesses, b=guesses).assign(label=np.tile(gold, 2))
    is_spoiled = (rows["arm"] == "b") & (rows["predicted"] != rows["label"])
    rows["status"] = np.where(is_spoiled, "invalid", "ok")
    assert row(rows, metric=ce.metrics.macro_f1("predicted", "label"))["verdict"] == "unclear"


def test_a_sample_that_a_log_declares_and_lacks_is_bounded():
    log = json.loads((SAMPLES / "inspect.json").read_text("utf-8"))
    log["eval"]["dataset"]["sample_ids"] = [sample["id"] for sample in log["samples"]]
    Path("whole.json").write_text(json.dumps(log))
    Path("cut.json").write_text(json.dumps(log | {"samples": log["samples"][1:]}))
    assert row("whole.json", "cut.json")["left_out"] == 1
