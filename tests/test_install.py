"""caseeval installed outside the checkout, with none of its extras."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
from pages import RECIPES, recipe_script
from support import ROOT


def call(*line, cwd="."):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    line = list(map(str, line))
    done = subprocess.run(line, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_makes_a_workspace_and_runs_and_reports(browser, workspace, source):
    call(sys.executable, "-m", "venv", "env")
    pip, python, caseeval = (workspace / "env/bin" / name for name in ("pip", "python", "caseeval"))
    if source == "wheel":
        call(pip, "wheel", "--no-deps", ROOT)
    package = next(workspace.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    call(pip, "install", "--no-compile", package)
    assert "site-packages" in call(python, "-c", "import caseeval; print(caseeval.__file__)")

    call(caseeval, "init", "work")
    call(caseeval, "init", "recipes")
    assert Path("work/start_here.ipynb").exists()
    for heading in (own for own in RECIPES if "fine-tune" not in own):  # That needs an extra.
        code, lines = recipe_script(heading, on_mocks=True)
        call(python, "-c", code, cwd="recipes")
        for line in (own for own in lines if "--fail-if-worse" not in own):
            call(caseeval, *line, cwd="recipes")
    chosen = ["01", "02", "03", "04", "05", "06", "07", "08", "10"] if source == "wheel" else ["06"]
    call(caseeval, "notebooks", *chosen, "--model", "mock", "-p", "limit", "7", cwd="work")
    reports = workspace / "work/reports"
    assert len(list(reports.glob("*.ipynb"))) == len(chosen)
    links = re.findall(r'(?:href|src)="(?!data:)([^"]+)"', (reports / "index.html").read_text())
    assert links and all((reports / unquote(link)).is_file() for link in links)

    runs = json.loads(call(caseeval, "runs", "--json", cwd="work"))
    assert all(run["report"] for run in runs), runs
    own = next(run for run in runs if run["label"].startswith("own"))
    assert call(caseeval, "report", own["label"], cwd="work").strip().endswith(own["report"])
    with browser() as page:
        complaints = []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.set_viewport_size({"width": 390, "height": 800})
        for path in sorted(reports.glob("*.html")):
            page.goto(path.as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") == 390, path.name
        page.goto((workspace / "work" / own["report"]).as_uri())
        assert own["sentence"] in page.inner_text("body")
    assert complaints == []
