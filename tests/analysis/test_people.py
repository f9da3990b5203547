"""Label sheets, and a judge's agreement with them. The people here are a rule."""

import csv
import json
import random
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import HOSTILE, cli

import caseeval as ce
from caseeval.readers.tables import read_table


def answer(arm):
    """Right on two items in three. Its text gives away neither the arm nor the model."""
    return lambda item, model: f"{'right' if (item['number'] + arm) % 3 else 'wrong'} {arm * 7}"


ARMS = {"terse": answer(0), "wordy": answer(1)}


def items(count):
    return [{"id": f"q{at}", "question": f"Q{at}?", "number": at} for at in range(count)]


def strict(item, output):
    return {"correct": "right" in output}


def lenient(item, output):
    """Passes all of the second arm's answers."""
    return {"correct": "right" in output or output.endswith("7"), "reason": "it reads well"}


def make_run(count=60, arms=ARMS, grade=lenient, **settings):
    return ce.run(items(count), arms, "mock", grade, **settings)


def filled(run, name="sheet.csv", n=40, yes="yes", no="no", change=lambda rows: rows, **form):
    rows = [dict(row) for row in read_table(run.label_sheet(f"blank-{name}", n=n))]
    for row in rows:
        row["label"] = yes if "right" in row["output"] else no
    with open(name, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **form)
        writer.writeheader()
        writer.writerows(change(rows))
    return name


@pytest.fixture
def run():
    return make_run()


@pytest.mark.parametrize("name", ["sheet.xlsx", "sheet.csv"])
def test_a_sheet_has_whole_items_in_no_telling_order(run, name):
    sheet = pd.DataFrame(read_table(run.label_sheet(name, n=40)))
    assert list(sheet) == ["id", "question", "number", "output", "label", "note"]
    assert list(sheet["question"].value_counts().unique()) == [2] and len(sheet) == 80
    for secret in ("terse", "wordy", "mock", "reads well", "True"):
        assert secret not in sheet.to_csv()
    for order in (sheet, sheet.sort_values(["question", "id"])):
        assert 10 < order["output"][::2].str.endswith("7").sum() < 30
    assert abs(np.corrcoef(sheet["number"].astype(int), sheet.index)[0, 1]) < 0.4


def test_the_seed_chooses_the_items_and_the_verdicts_change_nothing(run):
    def text(run, **settings):
        return run.label_sheet("sheet.csv", **settings).read_text()

    assert text(run, n=20) == text(run.regrade(strict), n=20) != text(run, n=20, seed=1)
    assert text(run, n=1000).startswith(text(run, n=20))


def test_a_sheet_in_which_someone_typed_is_never_replaced(run):
    Path("notes.csv").write_text("my,notes\n1,2\n")
    noted = filled(run, "noted.csv", yes="", no="", change=lambda rows: [rows[0] | {"note": "hm"}])
    for name in (filled(run), noted, "notes.csv"):
        before = Path(name).read_bytes()
        with pytest.raises(ce.InputError, match="may hold someone's work"):
            run.label_sheet(name)
        assert Path(name).read_bytes() == before


def test_text_stays_text():
    texts = [
        "=1+1",
        "#N/A",
        "@SUM(A1)",
        "a\x00b\x1b\r\nc",
        HOSTILE,
        "مرحبا",
        "😀" * 20_000,
        "\ud800",
    ]
    golden = [{"id": at, "label": "=gold", "text": "x"} for at in range(len(texts))]
    run = ce.run(golden, {"a": lambda item, model: texts[item["id"]]}, "mock", strict)
    with pytest.warns(UserWarning, match="the middle of 1 cells is left out"):
        book, plain = run.label_sheet("sheet.xlsx"), run.label_sheet("sheet.csv")
    cells = [cell for row in openpyxl.load_workbook(book).active for cell in row if cell.value]
    assert {cell.data_type for cell in cells} == {"s"}
    assert max(len(cell.value.encode("utf-16-le")) for cell in cells) <= 2 * 32_767
    rows = read_table(book)
    assert {"=1+1", "#N/A", "a␀b␛\nc", HOSTILE, "مرحبا"} < {row["output"] for row in rows}
    assert (rows[0]["item_label"], rows[0]["label"]) == ("=gold", "")
    assert {"'=1+1", "'@SUM(A1)", "مرحبا"} < {row["output"] for row in read_table(plain)}


def test_another_tools_verdicts_stay_off_the_sheet():
    table = pd.DataFrame({"item": [1], "question": "Q", "output": "A", "score": 1, "why": "good"})
    assert list(read_table(ce.load_run(table).label_sheet("s.csv"))[0])[1:3] == [
        "question",
        "output",
    ]
    with pytest.raises(ce.InputError, match="has no written reply"):
        ce.load_run(table.drop(columns="output")).label_sheet("t.csv")


@pytest.mark.parametrize(
    "saved",
    [
        {"yes": "Y", "no": "n", "delimiter": ";"},
        {"yes": "1", "no": "0.0", "delimiter": "\t"},
        {"yes": "TRUE", "no": " False ", "change": lambda rows: random.Random(0).sample(rows, 80)},
        {"change": lambda rows: rows + rows[:5]},
    ],
)
def test_a_sheet_comes_back_as_people_save_it(run, saved):
    clean = ce.agreement(run, "correct", filled(run, "clean.csv")).frame
    pd.testing.assert_frame_equal(ce.agreement(run, "correct", filled(run, **saved)).frame, clean)


def test_a_workbook_comes_back_partly_filled_after_a_regrade_and_a_reload(run):
    book = openpyxl.load_workbook(run.label_sheet("sheet.xlsx"))
    for row in list(book.active)[1:32]:
        row[4].value = "right" in row[3].value
    book.save("sheet.xlsx")
    frame = ce.agreement(ce.load_run(run.path).regrade(strict), None, "sheet.xlsx").frame
    assert list(frame.loc[0, ["n", "accuracy", "kappa"]]) == [31, 1, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [*rows[:2], rows[2] | {"label": "maybe"}], r'line 4: .*"maybe".*yes or no'),
        (lambda rows: [rows[0] | {"label": "4"}], "line 2: .*yes or no"),
        (lambda rows: [rows[0], rows[1] | {"id": ""}], "line 3: .*not an id"),
        (
            lambda rows: [rows[0] | {"label": own} for own in "yn"],
            "line 3: .*another label.*line 2",
        ),
        (lambda rows: [row | {"label": ""} for row in rows], "no labels yet"),
    ],
)
def test_a_bad_row_is_named(run, change, message):
    with pytest.raises(ce.InputError, match=rf"sheet\.csv.*{message}"):
        ce.agreement(run, "correct", filled(run, change=change))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"arms": {"terse": answer(0), "new": answer(1)}}, "from another run"),
        ({"arms": {"terse": answer(0), "wordy": answer(2)}}, "the outputs have changed"),
        ({"count": 70}, "no random sample"),
    ],
)
def test_a_sheet_from_another_run_is_refused(run, other, message):
    with pytest.raises(ce.InputError, match=message):
        ce.agreement(make_run(label="other", **other), "correct", filled(run))


def test_a_sheet_serves_a_cut_of_its_run(run):
    frame = ce.agreement(run.where(arm="terse"), "correct", filled(run)).frame
    assert list(frame.loc[0, ["n", "accuracy"]]) == [40, 1]
    early, earliest = (run.where(number=range(count)) for count in (30, 20))
    assert ce.agreement(early, "correct", "sheet.csv").frame["items"].item() < 30
    with pytest.raises(ce.InputError, match="no random sample"):
        ce.agreement(early, "correct", filled(earliest))


def test_a_sheet_asks_what_the_rubric_asks_and_takes_marks_on_its_scale(run):
    grade = ce.graders.rubric("It is clear.", scale=(1, 5))
    marked = run.regrade(grade, judge=ce.Mock({"right": "Score: 4", "": "Score: 2"}, "judge"))
    assert read_table(marked.label_sheet("s.csv"))[0]["criterion"] == "It is clear. (1 to 5)"
    assert ce.agreement(marked, "score", filled(marked, yes=4, no="2,0")).frame["kappa"].item() == 1
    for label in ("yes", 6):
        with pytest.raises(ce.InputError, match="a number from 1 to 5"):
            ce.agreement(marked, "score", filled(marked, yes=label, no=label))


def test_labels_for_another_criterion_are_used_with_a_caution(run):
    judge = ce.Mock({"right": "Verdict: yes", "": "Verdict: no"}, "judge")
    asked, other = (run.regrade(ce.graders.rubric(own), judge) for own in ("- Right?", "Polite?"))
    sheet = filled(asked)
    assert "another criterion" not in ce.compare(asked, human=sheet).sentence
    assert "another criterion" in ce.compare(other, human=sheet).sentence


def test_agreement_counts_the_labelled_outputs_on_which_the_judge_failed(run):
    judge = ce.Mock({"\nwrong 7": "Hmm.", "\nwrong": "Verdict: no", "": "Verdict: yes"}, "judge")
    judged = run.regrade(ce.graders.rubric("It is fine."), judge)
    result = ce.agreement(judged, "correct", filled(judged, n=60))
    assert result.frame["n"][0] == 100 and "Left out: 20 labelled outputs" in repr(result)


def test_agreement_finds_the_arm_that_the_judge_favours(run):
    result = ce.agreement(run, "correct", filled(run, n=60))
    # People pass 80 of 120. The judge passes those, and the 20 wrong answers of one arm.
    expected = {
        "n": 120,
        "accuracy": 100 / 120,
        "kappa": 4 / 7,
        "sensitivity": 1,
        "specificity": 0.5,
    }
    assert dict(result.frame.loc[0, list(expected)]) == pytest.approx(expected)
    assert result.frame["favours"].item() == "wordy" and 'favours "wordy"' in result.sentence
    assert list(result.leanings.frame["lean"]) == pytest.approx([-1 / 3, 1 / 3])
    listed = result.disagreements().frame
    assert (len(listed), set(listed["output"])) == (20, {"wrong 7"})
    assert {"question", "judge's reason"} < set(listed)
    assert len(result.plot().data) == 4 and "tabular" in result.to_latex()


def verdicts(judge, people, **columns):
    rows = {"item": range(len(judge)), "model": "m", "judge": judge, "people": people}
    return pd.DataFrame(rows | columns)


def test_a_judge_that_is_as_kind_to_both_arms_favours_neither():
    arms = [verdicts([1, 1, 1, 0] * 20, [1, 0, 0, 0] * 20, arm=arm) for arm in "ab"]
    result = ce.agreement(pd.concat(arms), "judge", "people")
    assert result.frame["favours"].item() is None and "not shown to favour" in result.sentence


def test_clusters_widen_the_intervals():
    table = verdicts(np.repeat([1, 1, 0, 0, 1] * 2, 20), np.repeat([1, 1, 0, 0, 0] * 2, 20))
    alone = ce.agreement(table, "judge", "people").frame
    together = ce.agreement(table.assign(cluster=table["item"] // 20), "judge", "people").frame
    for low in ("accuracy_low", "kappa_low", "specificity_low"):
        assert together[low].item() < alone[low].item() - 0.15


def test_marks_on_a_scale_have_no_sensitivity():
    result = ce.agreement(verdicts([1, 2, 3, 4, 5], [1, 2, 3, 4, 3]), "judge", "people")
    assert result.frame["accuracy"].item() == 0.8 and np.isnan(result.frame["sensitivity"].item())
    assert "quadratic" in repr(result)


@pytest.mark.parametrize(
    ("judge", "people", "human", "message"),
    [
        ([1, 5, 3], [0, 1, 1], "people", "one scale"),
        ([0, 1, 1], [1, 5, 3], "people", "one scale"),
        ([0.25, 1, 1], [0, 1, 1], "people", "whole marks"),
        ([0, 1, None], [None, None, 1], "people", "No trial has both"),
        ([0, 1, 1], [0, 1, 1], "poeple", 'Did you mean "people"'),
        ([0, 1, 1], [0, 1, 1], "judge", "cannot be both"),
        ([0, 1, 1], [0, 1, 1], "labels.xlsx", "no such file"),
    ],
)
def test_what_cannot_be_set_side_by_side_is_refused(judge, people, human, message):
    with pytest.raises(ce.InputError, match=message):
        ce.agreement(verdicts(judge, people), "judge", human)


@pytest.mark.parametrize(
    ("judge", "published"),
    [
        ("gpt4", [3554, 0.858, 0.676, 0.870, 0.830]),
        ("exact_match", [3564, 0.723, 0.463, 0.631, 0.933]),
    ],
)
def test_agreement_on_public_verdicts(shared, judge, published):
    frame = ce.agreement(shared / "nq301_judge/scores.csv", judge, "human").frame
    found = frame.loc[0, ["n", "accuracy", "kappa", "sensitivity", "specificity"]]
    assert list(found) == pytest.approx(published, abs=0.0005)


def test_the_commands(run):
    assert cli("label-sheet", run.path, "s.csv", "-n", 5, "--fields", "question").exit_code == 0
    assert [len(row) for row in read_table("s.csv")] == [5] * 10
    assert cli("agreement", run.path, "--human", "s.csv").exit_code == 2
    assert "disagreements in 80" in cli("agreement", run.path, "--human", filled(run)).stdout
    [row] = json.loads(cli("agreement", run.path, "--human", "sheet.csv", "--json").stdout)
    assert (row["n"], row["caveat"]) == (80, "mock:mock: mock model, not a finding")


def test_a_stand_in_for_people_is_named_wherever_its_labels_are_used(run):
    run.label_sheet("stand-in.csv", n=10, stand_in=lenient)
    sheet = run.label_sheet("stand-in.csv", n=40, stand_in=strict)
    by_people = ce.compare(run, human=filled(run))
    assert not by_people.caveat.endswith("theirs")
    assert ce.compare(run, human=sheet).frame.equals(by_people.frame)
    for analyse in (ce.compare, ce.leaderboard, ce.agreement):
        assert "stands in for people" in analyse(run, metric=None, human=sheet).sentence


def test_the_judges_score_is_by_default_the_first_besides_the_peoples(shared):
    table = shared / "nq301_judge" / "scores.csv"
    assert ce.agreement(table, None, "human").metric.name == "gpt4"
    assert ce.leaderboard(table.parent, human="human", lower_is_better=False).metric == "gpt4"


def test_a_judged_result_is_unchecked_until_it_has_labels():
    grade, judge = ce.graders.rubric("It is right."), ce.Mock("Verdict: yes", name="judge")
    run = make_run(12, grade=grade, judge=judge)
    for result in (ce.compare(run), ce.leaderboard(run), ce.compare(run.tidy)):
        shown = (result.sentence, result.to_latex(), result.to_csv(), str(result.to_json()))
        assert all("unchecked" in text for text in shown) and repr(result).count("unchecked") == 1
    assert "unchecked" in repr(run) and "unchecked" in run._repr_html_()
    assert "unchecked" not in repr(ce.compare(run, human=filled(run)))
    assert "unchecked" not in repr(ce.compare(run, metric="tokens"))
    assert "unchecked" not in repr(run.regrade(strict))


def test_agreement_on_a_run_that_stopped_early_says_so_and_counts_no_failures():
    run = make_run(300, stop="when_clear")
    result = ce.agreement(run, "correct", filled(run))
    assert run.stopped and (result.frame["n"][0], result.unjudged) == (len(run.trials), 0)
    assert "not covered by its stopping rule" in result.sentence


def test_a_table_of_a_judge_and_people_needs_no_arm():
    verdicts = pd.DataFrame(
        {"id": range(40), "judge": [1, 1, 1, 0] * 10, "human": [1, 1, 0, 0] * 10}
    )
    assert ce.agreement(verdicts, None, "human").frame["accuracy"][0] == 0.75
    assert ce.leaderboard(verdicts, human="human").frame["mean"].item() == pytest.approx(0.5)
