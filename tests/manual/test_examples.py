import re
import shlex
from pathlib import Path

import click
import pytest
from pages import PAGES, README, RECIPES, TUTORIAL, blocks, recipe_script, run_python
from support import ROOT, SMALL, cli

from caseeval.cli import main

MODELS = ["mock", pytest.param(f"torch:{SMALL}", marks=pytest.mark.slow)]


@pytest.fixture(autouse=True)
def initialized(workspace):
    cli("init", ".")


def commands(page):
    """The arguments of each `caseeval` line in a page's shell blocks."""
    lines = [line for code in blocks(page, "sh") for line in code.splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("caseeval ")]


@pytest.mark.parametrize("model", MODELS)
def test_the_readmes_example_runs(model, capsys):
    names = run_python(README, model)
    assert names["run"].complete
    assert "95% interval" in capsys.readouterr().out
    assert Path("figures/brevity.pdf").exists()


@pytest.mark.parametrize("model", MODELS)
def test_the_tutorial_makes_the_files_that_its_paper_includes(model):
    names = run_python(TUTORIAL, model)
    assert names["run"].complete

    [paper] = blocks(TUTORIAL, "latex")
    table, figure = map(Path, re.findall(r"\{(\w+/[\w.]+)\}", paper))
    assert figure.read_bytes().startswith(b"%PDF")
    [again] = commands(TUTORIAL)
    assert cli(*again).stdout.strip() == table.read_text("utf-8").strip()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("heading", RECIPES)
def test_a_recipe_runs(heading):
    code, lines = recipe_script(heading, on_mocks=True)
    exec(code, {"__name__": "recipe"})
    assert code or lines
    for line in lines:
        assert cli(*line).exit_code in ((0, 3) if "--fail-if-worse" in line else (0,))


def test_the_systems_examples_run():
    assert run_python(ROOT / "docs" / "systems.md")["run"].complete


def test_the_agents_example_runs():
    assert run_python(ROOT / "docs" / "agents.md")["run"].frame["correct"].tolist() == [1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_shown_has_the_flags_that_it_is_given(page):
    for name, *arguments in commands(page):
        command = main.commands[name]
        context = click.Context(command, **command.context_settings)
        # The parser alone, since the examples name files that are not here.
        command.make_parser(context).parse_args(arguments)
