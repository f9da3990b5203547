"""What a report says, and where it is written."""

import json
import re
from html import unescape
from pathlib import Path

import pandas as pd
import pytest
import sums
from support import SAMPLES, cli, write

import caseeval as ce
from caseeval import pages
from caseeval.analysis.agreement import Agreement
from caseeval.analysis.calibration import Calibration
from caseeval.analysis.comparison.result import Comparison
from caseeval.analysis.leaderboard.result import Leaderboard
from caseeval.report import html as page
from caseeval.report.differences import Requests
from caseeval.report.html import stacked
from caseeval.studies import decisions
from caseeval.values import as_lines


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    """Drawing takes most of a report's time, and the tests in Chromium see the figures."""
    monkeypatch.setattr(Comparison, "plot", lambda self: "")
    monkeypatch.setattr(Leaderboard, "plot", lambda self: "")
    monkeypatch.setattr(Calibration, "plot", lambda self: "")
    monkeypatch.setattr(Calibration, "risk_plot", lambda self: "")
    monkeypatch.setattr(page, "render", lambda figure, kind: b"unseen")


def report(*arguments):
    done = cli("report", *arguments)
    assert done.exit_code == 0, done.stderr
    return Path(done.stdout.strip()).read_text("utf-8")


def texts(html, tag):
    found = re.findall(f"<{tag}[^>]*>(.*?)</{tag.split()[0]}>", html, re.DOTALL)
    return [unescape(re.sub("<[^>]*>", "", own)).strip() for own in found]


def test_it_opens_with_the_question_the_verdict_and_the_differences():
    run = sums.run(label="sums")
    html = report("sums")
    assert texts(html, "h1") == ['Does "stepwise" beat "direct" on accuracy?']
    assert texts(html, 'p id="verdict"') == [ce.compare(run).sentence]
    assert texts(html, 'mark title="dropped"') == ["Give only"]
    assert texts(html, 'mark title="added"') == ["Work it out, then give"]
    assert texts(html, "h2")[:4] == [
        "What was compared",
        "Trials",
        "Paired comparisons",
        "By topic",
    ]

    settings = {"baseline": "stepwise", "margin": 0.05, "level": 0.9}
    html = report("sums", *(f"--{name}={value}" for name, value in settings.items()))
    assert texts(html, 'p id="verdict"') == [ce.compare(run, **settings).sentence]


def test_unchanged_lines_fold_and_an_arm_with_no_call_drops_nothing():
    rules = "".join(f"rule {number}\n" for number in range(9))
    marked = Requests({"a": f"{rules}Go.", "b": f"{rules}Go now.", "c": ""}).marked()
    assert [texts(html, "mark") for html in marked.values()] == [[], ["now"], []]
    assert [texts(marked[arm], "summary") for arm in "ab"] == [["7 unchanged lines"]] * 2


@pytest.mark.slow
def test_it_has_each_analysis_that_the_run_supports():
    def ask(item, model, steps, tone):
        return model.ask(f"{item['question']} {'Work it out' if steps else ''} {tone}").text

    arms = ce.grid(ask, steps=[False, True], tone=["plain", "polite"])
    run = sums.run([sums.adder("a"), sums.adder("b")], 12, arms)
    said = texts(report(run.path, "--by", "model"), "p")
    asked = [{"pool": True}, {"factor": "steps"}, {"factor": "tone"}, {"by": "model"}]
    for result in [*(ce.compare(run, **own) for own in asked), ce.leaderboard(run)]:
        assert result.sentence in said


@pytest.mark.slow
def test_among_many_models_the_verdict_is_the_ranking_unless_one_is_the_baseline(monkeypatch):
    table = pd.DataFrame({"item": range(30), "a": 0, "b": 1, "c": [0, 1] * 15})
    assert ce.explore(table).answer == ce.leaderboard(table).sentence
    monkeypatch.setattr(pages, "NOTEBOOK_TEXT", 2000)
    assert "is left out" not in ce.explore(table)._repr_html_()  # since it has no text
    assert ce.explore(table, baseline="c").answer == ce.compare(table, baseline="c").sentence


@pytest.mark.slow
def test_several_files_are_compared_also_if_they_share_a_name():
    for folder, right in {"base": 3, "tuned": 18}.items():
        Path(folder).mkdir()
        rows = "".join(f"q{at},{int(at < right)}\n" for at in range(20))
        write(f"{folder}/results.csv", f"item,correct\n{rows}")
    html = report("base/results.csv", "tuned/results.csv")
    assert '"tuned-results.csv" beat "base-results.csv"' in texts(html, "h1")[0]
    assert "+75.0 points" in texts(html, 'p id="verdict"')[0]
    assert "Question a" in report(SAMPLES / "inspect.eval", SAMPLES / "inspect.json")


@pytest.mark.slow
def test_one_arm_gets_its_mean_and_a_run_without_scores_can_still_be_read():
    alone = sums.run(arms={"direct": sums.direct})
    assert alone.explore().answer.startswith(f"It is {alone.frame['correct'].mean():.1%} (95%")
    html = report(sums.run(grade=lambda item, output: {"kind": "a sum"}, label="kinds").path)
    assert "there is no verdict" in html and "0 plus 5 makes" in html
    unscored = sums.run(grade=lambda item, output: {"correct": None})
    assert "there is no verdict" in unscored.explore().answer


@pytest.mark.slow
def test_peoples_labels_correct_the_verdict_and_check_the_judge(monkeypatch):
    monkeypatch.setattr(Agreement, "plot", lambda self: "")
    rows = [
        {"item": at, "arm": arm, "judge": int(at % 5 < good + 1), "people": int(at % 5 < good)}
        for at in range(60)
        for arm, good in {"a": 1, "b": 3}.items()
    ]
    table = pd.DataFrame(rows)
    table.loc[table["item"] >= 30, "people"] = None
    table.to_csv("judged.csv", index=False)
    said = texts(report("judged.csv", "--metric", "judge", "--human", "people"), "p")
    assert ce.compare(table, metric="judge", human="people").sentence in said
    assert ce.agreement(table, "judge", "people").sentence in said
    assert any("counts are the judge's own" in text for text in said)


def test_a_cut_says_that_it_is_one_and_shows_its_own_trials():
    html = sums.run().where(topic="travel").explore().save("cut.html").read_text("utf-8")
    assert "is cut to where topic is travel" in html
    assert "2 plus 9 makes" in html and "1 plus 7 makes" not in html


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"metrik": "x"}, 'Did you mean "metric"'), ({"metric": "corect"}, 'Did you mean "correct"')],
)
def test_a_slip_in_a_setting_is_named(settings, message):
    with pytest.raises(ce.InputError, match=message):
        sums.run(count=2).explore(**settings)


def test_keys_and_home_paths_stay_out_and_words_stay_in(monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", "function")  # It must not break the page's script.
    said = "sk-proj-Ab3dE6gH9jK2mN5pQ8sT1vW4 sk-learn-is-a-library-for-machine-learning function"
    about = {"data": f"{Path.home()}/private/a.csv", "theirs": "/Users/kim/b.csv"}
    html = report(sums.run(ce.Mock(said), 2, about=about).path)
    assert "[key] sk-learn-is-a-library-for-machine-learning [key]" in html
    assert "~/private/a.csv" in html and "function make(" in html
    assert not re.search(f"sk-proj|kim|{re.escape(str(Path.home()))}/", html)


def test_text_with_a_canary_stays_out():
    items = [
        {"question": f"SECRET {at}", "answer": f"SECRET{at % 2}", "canary": "GUID"}
        for at in range(8)
    ]
    arms = {"direct": sums.direct, "stepwise": sums.stepwise}
    run = ce.run(items, arms, "mock:echo", sums.grade, about={"examples": items[:1]})
    assert "SECRET" not in report(run.path) + run.explore()._repr_html_()


def test_a_report_never_replaces_another_sources_page():
    Path("reports").mkdir()
    theirs = {name: write(f"reports/{name}.html", "mine") for name in ("index", "scores")}
    Path("other").mkdir()
    written = []
    for name in ("index.csv", "scores.csv", "other/scores.csv", "./scores.csv"):
        write(name, "item,correct\na,1\nb,0\n")
        written.append(Path(cli("report", name).stdout.strip()).stem)
    assert written == ["index-2", "scores-2", "scores-3", "scores-2"]
    assert [own.read_text() for own in theirs.values()] == ["mine", "mine"]


def knowing(name):
    """It is sure and right on most messages, and gives no probabilities for a few."""
    data = decisions.load_dataset()
    gold = {item["text"]: item["label"] for item in [*data.calibration, *data.test]}

    def script(request):
        text = request.messages[-1]["content"]
        if len(text) % 17 == 0:
            return ce.Reply("no", status="invalid")
        lift = {gold[text]: 1 + len(text) % 7}
        return ce.Reply(
            logprobs=[lift.get(own, 0) + 2 * (own == "bug") - 10 for own in request.options]
        )

    return ce.Mock(script, name)


@pytest.mark.filterwarnings("ignore:The options get under")
@pytest.mark.slow
def test_a_saved_calibration_is_reported_as_it_was_fitted():
    run = decisions.score(knowing("a"), limit=60, label="scored")
    result = ce.calibrate(run, bias=True, risk=0.2, threshold=0.7)
    shown = stacked(result.abstention_table._repr_html_())
    assert shown not in report("scored")
    result.save("elsewhere.json")
    assert shown in report("elsewhere.json")
    result.save("reports/calibrations/04.json")
    html = report("scored")
    assert shown in html
    assert result.unusable and f"of {len(result.test) + result.unusable} (" in html

    write(
        "edited.json",
        json.dumps(json.loads(Path("elsewhere.json").read_text()) | {"threshold": 0.1}),
    )
    assert cli("report", "edited.json").exit_code == 2  # These rows make no such promise.

    other = decisions.score("mock:a", limit=20, label="other")
    done = cli("report", other.path, "--calibration", "elsewhere.json")
    assert done.exit_code == 2 and "was not fitted on the run other" in done.stderr


@pytest.mark.slow
def test_both_decision_models_are_calibrated():
    run = decisions.score(["mock:a", "mock:b"], limit=12)
    html = report(run.path)
    for model in ("mock:a", "mock:b"):
        assert f"Calibration: {model}" in texts(html, "h2")
        assert stacked(ce.calibrate(run, model=model).table._repr_html_()) in html


def test_an_outputs_probabilities_are_short_and_its_other_numbers_whole():
    output = {"p": {"yes": 1 / 3, "no": 0.123456}, "total": 1e6 / 3}
    assert as_lines(output) == 'p: {"yes": 0.3333, "no": 0.123456}\ntotal: 333333.3333333333'
