"""Real kernels."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import pytest
from papermill import inspect_notebook
from support import HOSTILE, ROOT, SMALL, cli, command, write

import caseeval as ce

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
CHECKED = [
    "n_items: int = 20\noffline: bool = True\nname: str = ''",
    "from caseeval.parameters import check_parameters\ncheck_parameters(globals())",
]


def notebook(*sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    cells[0].metadata["tags"] = ["parameters"]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), "mine.ipynb"
    )
    return "mine.ipynb"


def papermill(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "papermill", *map(str, arguments)], capture_output=True, text=True
    )


def test_sources_have_no_outputs():
    assert len(NOTEBOOKS) >= 7
    assert not any(
        cell.get("outputs") for path in NOTEBOOKS for cell in nbformat.read(path, 4).cells
    )


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_papermill_itself_sees_every_parameter(path):
    [source] = [
        cell.source
        for cell in nbformat.read(path, 4).cells
        if "parameters" in cell.metadata.get("tags", ())
    ]
    assert list(inspect_notebook(path)) == re.findall(r"^\w+", source, re.MULTILINE)


@pytest.mark.parametrize("model", ["mock", pytest.param(f"torch:{SMALL}", marks=pytest.mark.slow)])
def test_every_notebook_runs_and_is_fit_to_share(workspace, model):
    assert cli("init", ".").exit_code == 0
    done = command("notebooks", "--model", model, "-p", "limit", "2", "-p", "offline", "false")
    assert done.returncode == 0, done.stderr
    assert "reports/index.html" in done.stdout
    links = re.findall(r'(?:href|src)="(?!data:)([^"]+)"', Path("reports/index.html").read_text())
    assert sum(link.endswith(".ipynb") for link in links) == len(NOTEBOOKS)
    assert all((Path("reports") / link).exists() for link in links)
    for path in Path("reports").rglob("*.*"):
        text = re.sub(r"[A-Za-z0-9+/=]{200,}", "", path.read_text())
        assert not any(
            private in text for private in (str(workspace), str(ROOT), f"{Path.home()}/", "trial/s")
        ), path


def test_plain_papermill_gets_checked_parameters():
    source = notebook(*CHECKED, "assert offline is False and n_items == 200")
    assert (
        papermill(source, "out.ipynb", "-p", "offline", "false", "-p", "n_items", "200").returncode
        == 0
    )
    typo = papermill(source, "out.ipynb", "-p", "n_itmes", "200")
    assert typo.returncode != 0 and 'Did you mean "n_items"' in typo.stderr


def test_a_date_is_a_date_in_a_notebook_that_checks_nothing():
    cell = "import datetime\n\nday: datetime.date = datetime.date(2027, 3, 4)"
    done = command("notebooks", notebook(cell, "print(day.year)"), "-p", "day", "2028-01-02")
    assert done.returncode == 0, done.stderr
    [executed] = Path("reports").glob("*.ipynb")
    assert nbformat.read(executed, 4).cells[-1].outputs[0].text == "2028\n"


def test_unknown_or_ill_typed_parameters_are_refused_before_anything_runs():
    for pair, message in (
        (["limt", "3"], 'Did you mean "limit"'),
        (["limit", "many"], "valid integer"),
        (["profile", "fast"], "'quick' or 'full'"),
    ):
        done = cli("notebooks", "-p", *pair)
        assert (done.exit_code, message in done.stderr, Path("reports").exists()) == (
            2,
            True,
            False,
        )


def test_reruns_with_different_parameters_run_at_once_and_keep_apart():
    source = notebook(*CHECKED, "print('got', repr(name), n_items)")
    write("p.yaml", "name: 007\nn_items: 1\n")
    with ThreadPoolExecutor() as pool:
        codes = pool.map(
            lambda more: command("notebooks", source, "-f", "p.yaml", *more).returncode,
            [[], ["-p", "n_items", "2"]],
        )
    assert list(codes) == [0, 0]
    said = [
        nbformat.read(path, 4).cells[-1].outputs[0].text for path in Path("reports").glob("*.ipynb")
    ]
    assert sorted(said) == ["got '007' 1\n", "got '007' 2\n"]


@pytest.mark.parametrize("broken", ["1 / 0", "%no_such_magic", "raise SystemExit(0)"])
def test_a_failure_names_the_cell_keeps_the_output_and_exits_non_zero(broken):
    done = command("notebooks", notebook("print('so', 'far')", broken, "open('scores', 'w')"))
    assert (done.returncode, "mine.ipynb failed in cell 2" in done.stderr) == (1, True), done.stderr
    assert (
        "so far" in Path("reports/mine.html").read_text()
        and "failed" in Path("reports/index.html").read_text()
    )


def test_an_exported_notebook_holds_no_key_and_runs_no_script(browser, workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a-very-secret-key")
    shown = (
        "import os, warnings, IPython\n"
        "warnings.warn('Mind the gap.')\n"
        "print(os.environ['OPENAI_API_KEY'], os.getcwd())\n"
        f"IPython.display.HTML({HOSTILE!r})"
    )
    assert command("notebooks", notebook(shown)).returncode == 0
    with browser() as page:
        page.goto((workspace / "reports/mine.html").as_uri())
        assert "[key] ." in page.inner_text("body")
        assert page.evaluate("window.hacked") is None
    saved = Path("reports/mine.ipynb").read_text()
    assert "very-secret" not in saved and '"UserWarning: Mind the gap.' in saved


@pytest.mark.slow
@pytest.mark.parametrize("direction", [[], ["-p", "lower_is_better", "False"]])
def test_the_judges_notebook_starts_at_the_agreement_of_a_table(shared, direction):
    given = ["-p", "verdicts", shared / "nq301_judge", *direction]
    done = command("notebooks", ROOT / "notebooks" / "08_judges.ipynb", *given)
    assert done.returncode == 0, done.stderr
    [page] = Path("reports").glob("08_judges*.html")
    assert "agrees with people for 85.8% of 3554 outputs" in page.read_text()
    assert any(Path("figures").rglob("08-ranking*")) == bool(direction)


@pytest.mark.slow
def test_the_judges_notebook_needs_no_gold_and_shows_the_judge_any_question():
    write("q.csv", "Frage\n" + "".join(f"Was ist {at}?\n" for at in range(12)))
    given = ["-p", "dataset", "q.csv", "-p", "gold", "None", "--model", "mock"]
    given += ["-p", "prompt_a", "{Frage}", "-p", "prompt_b", "Kurz: {Frage}"]
    assert command("notebooks", ROOT / "notebooks/08_judges.ipynb", *given).returncode == 0
    [path] = Path("reports").glob("*.json")
    assert "Was ist" in ce.load_run(path).trials[0].judge_calls[0].request.messages[0]["content"]
