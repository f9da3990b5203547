"""The list of runs: in Python, at the command line, and as the index page."""

import json
import math
import os
from pathlib import Path
from urllib.parse import unquote, urlsplit

from matplotlib.figure import Figure
from support import HOSTILE, cli, direct, polite, run, write

import caseeval as ce
from caseeval.runs.file import FORMAT

ARMS = {"direct": direct, "polite": polite}


def likes_please():
    return ce.Mock(lambda request: "yes" if "please" in request.messages[-1]["content"] else "no")


def dated(result, day):
    text = result.path.read_text().replace(result.record["created"], f"{day}T09:00:00+00:00")
    write(result.path, text)


def test_runs_are_listed_newest_first_with_their_size_cost_and_verdict(server):
    dated(run(likes_please(), 12, ARMS, label="won"), "2027-01-02")
    paid = run("openai:gpt-4o", 3, label="paid", base_url=server.url("openai"))
    dated(paid, "2027-01-03")
    dated(run("openai:x", 2, ARMS, label="unpriced", base_url=server.url("openai")), "2027-01-01")
    runs = ce.list_runs().set_index("label")
    assert list(runs.index) == ["paid", "won", "unpriced"]
    assert list(runs["verdict"]) == ["no verdict", "polite: better", "polite: unclear"]
    assert list(runs["items"]) == [3, 12, 2] and list(runs["trials"]) == [3, 24, 4]
    assert runs.loc["paid", "models"] == "openai:gpt-4o" and runs.loc["won", "date"].day == 2
    assert runs.loc["paid", "cost"] == paid.cost > 0 and math.isnan(runs.loc["unpriced", "cost"])
    assert runs.loc["won", "sentence"] == ce.compare("won").sentence
    assert "not a finding" in runs.loc["won", "note"]
    assert not list(Path("reports").glob("*.html"))


def test_a_short_verdict_keeps_its_conditions():
    items = [{"id": n, "question": "Well?"} for n in range(12)]
    arms = {"old": lambda item, model: 1.5, "new": lambda item, model: 2.5 + item["id"]}
    ce.run(items, arms, "mock", lambda item, output: {"wer": output}, label="errors")
    ce.load_run("errors").regrade(ce.graders.rubric("It is right."), "mock:judge", label="judged")
    runs = ce.list_runs().set_index("label")
    assert runs.loc["errors", "verdict"] == "new: higher"
    assert runs["note"].str.contains("unchecked").to_dict() == {"errors": False, "judged": True}


def test_an_empty_workspace_has_an_empty_list():
    assert ce.list_runs().empty and "verdict" in ce.list_runs()
    assert "No runs" in cli("runs").stdout and not Path("reports").exists()


def test_a_run_that_grew_gets_a_new_verdict_and_report():
    model = likes_please()
    run(model, 2, ARMS, label="grows")
    [before] = json.loads(cli("runs", "--json").stdout)
    assert (before["verdict"], before["report"]) == ("polite: unclear", "reports/grows.html")
    assert '<a href="reports/grows.html">grows</a>' in ce.list_runs()._repr_html_()
    grown = run(model, 12, ARMS, label="grows")
    assert ce.list_runs()["report"].isna().all()
    assert "polite: better" in cli("runs").stdout
    assert os.path.getmtime("reports/grows.html") >= os.path.getmtime(grown.path)


def test_the_index_survives_any_file_and_has_no_dead_link(browser, workspace):
    good = run("mock", arms={"direct": direct, HOSTILE: polite}, label="index")
    whole = good.path.read_text()
    write("reports/cut.json", whole[:500])
    write("reports/empty.json", "")
    write("reports/newer.json", whole.replace(f'"version": {FORMAT}', '"version": 99'))
    write("reports/undated.json", whole.replace(good.record["created"], "never"))
    write("reports/my notes.json", '{"not": "a run"}')
    write("reports/broken.ipynb", "{")
    write("reports/mine #1.html", "<p>A page of my own.</p>")
    Path("figures").mkdir()
    Figure().savefig("figures/my 100% own.PNG")

    verdicts = ce.list_runs().set_index("label")["verdict"]
    assert set(verdicts.index[verdicts == "unreadable"]) == {"cut", "empty", "newer", "undated"}
    assert len(verdicts) == 5 and "<img" not in ce.list_runs()._repr_html_()
    assert cli("runs").exit_code == 0
    with browser() as page:
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto((workspace / "reports/index.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [640]
        assert "from a newer caseeval" in page.inner_text("body")
        links = page.evaluate("[...document.links].map(link => link.href)")
    files = {Path(unquote(urlsplit(link).path)) for link in links}
    assert all(file.is_file() for file in files)
    names = {"index-2.html", "index.json", "broken.ipynb", "mine #1.html", "my 100% own.PNG"}
    assert {file.name for file in files} == names
