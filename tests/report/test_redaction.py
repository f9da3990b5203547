import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from loopback import chat
from support import direct, items, polite, run

import caseeval as ce
from caseeval.redaction import Redactor, without_homes
from caseeval.report.html import Page


@pytest.mark.parametrize(
    "key",
    [
        "sk-proj-Ab3dE6gH9jK2mN5pQ8sT1vW4",
        "sk-ant-api03-aaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
        "hf_aB3dE6gH9jK2mN5pQ8sT1vW4",
    ],
)
def test_what_is_shaped_like_a_key_is_removed(key):
    text = f'key="{key}"\n{key}'
    assert Redactor()(text) == 'key="[key]"\n[key]'
    assert key not in Redactor()(json.dumps(text))


@pytest.mark.parametrize(
    "text",
    [
        "sk-learn-is-a-library-for-machine-learning",
        "a task-9f8e7d6c5b4a39281706f5e4d3c2b1a0",
        "hf_hub_download_to_local_folder",
    ],
)
def test_words_that_start_like_a_key_are_kept(text):
    assert Redactor()(text) == text


def test_no_page_holds_a_known_key_or_a_private_path(monkeypatch, workspace):
    monkeypatch.setenv("LAB_TOKEN", "open&sesame")
    Path(".env").write_text("OPENAI_API_KEY=from-the-dotenv\n")
    told = f"open&sesame from-the-dotenv {Path.home()}/notes {workspace}/data"
    table = run("mock").frame[["item"]].assign(item=told)
    page = Page(told, {told: [told, ce.Table(table)]}).save("page.html").read_text()
    assert page.count("[key] [key] ~/notes ./data") == 8
    assert "sesame" not in page and str(workspace) not in page


def test_a_record_loses_the_homes_of_other_machines():
    assert without_homes(r"/Users/kim/a.csv C:\Users\kim\a.csv") == r"~/a.csv ~\a.csv"


def test_a_control_character_in_a_name_leaves_the_svg_valid():
    arms = {"plain\x1b[0m": direct, "po\x00lite\ufffe": polite}
    figure = ce.compare(run("mock", arms=arms)).plot().save("ours")
    figure.axes[0].set_title("the user's \x08 own")
    with pytest.warns(UserWarning, match="Glyph"):
        figure.save("theirs")
    for name in ("ours", "theirs"):
        assert ElementTree.parse(f"figures/{name}.svg").getroot().tag.endswith("svg")


def shared_text():
    """Of every file but the call store. A workbook is a zip archive."""
    files = [own for own in Path().rglob("*") if own.is_file() and ".caseeval" not in own.parts]
    tables = [str(pd.read_parquet(own).to_dict()) for own in files if own.suffix == ".parquet"]
    books = [str(pd.read_excel(own).to_dict()) for own in files if own.suffix == ".xlsx"]
    return " ".join([*(own.read_text(errors="ignore") for own in files), *tables, *books])


def test_no_shared_file_holds_a_secret_and_the_run_still_replays(server, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "hunter2")
    monkeypatch.setenv("DATABASE_URL", "postgres://app:s3cr3t-url@db/app")
    model = server.model(extra_body={"api_key": "of-the-settings"})
    server.answer = lambda body: chat({"content": "yes, hunter2 and s3cr3t-url"})

    def twice(item, model):
        return model.ask(f"Is it {model.ask(item['question']).text}?").text

    def go(**settings):
        return run(model, arms={"direct": direct, "twice": twice}, label="x", **settings)

    first = go()
    first.label_sheet("sheet.xlsx")
    first.label_sheet("sheet.csv")
    first.tidy.to_csv("tidy.csv")
    first.tidy.to_parquet("tidy.parquet")
    first.frame.to_csv("frame.csv")
    ce.Table(first.tidy).save("trials")
    ce.write_report(first)
    assert go().trials[0].output == "yes, hunter2 and s3cr3t-url"
    shutil.rmtree(".caseeval")
    assert go(offline=True).frame["correct"].all() and len(server.requests) == 5
    assert len(list(Path("reports").glob("*.json"))) == 1
    text = shared_text()
    assert not any(own in text for own in ("hunter2", "s3cr3t-url", "of-the-settings"))
    with pytest.raises(ce.InputError, match="secret"):
        ce.load_run("x").regrade(lambda item, output: "hunter2" in output)
    leaks = ce.run(
        items(),
        {"direct": direct, "twice": twice},
        model,
        lambda item, output: "hunter2" in output,
        "x",
    )
    assert "without a secret" in leaks.unfinished[0].error and not leaks.frame["correct"].count()


def test_a_tools_exception_takes_no_key_to_the_model(server):
    def fetch() -> str:
        raise PermissionError("secret-for-anthropic was refused")

    use = {"id": "c", "type": "function", "function": {"name": "fetch", "arguments": "{}"}}
    server.script(chat({"content": None, "tool_calls": [use]}))
    server.model().act("Fetch it.", [fetch])
    assert server.requests[1]["body"]["messages"][-1]["content"].endswith("[key] was refused")


def test_a_report_replaces_no_data_and_keeps_a_page_that_is_not_its_own():
    result = run("mock", arms={"direct": direct, "polite": polite})
    result.tidy.to_csv("data.csv")
    with pytest.raises(ce.InputError, match="html"):
        ce.write_report("data.csv", output="data.csv")
    Path("page.html").write_text("mine")
    for _ in range(2):
        ce.write_report("data.csv", output="page.html")
    assert [own.read_text() for own in Path("earlier").iterdir()] == ["mine"]
