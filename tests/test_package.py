import ast
import re
import shlex
import subprocess
import sys

import pytest
from support import ROOT, SMALL, cli

from caseeval import errors

# A module may import from its own part, or from a lower layer.
LAYERS = [
    {"errors", "status", "workspace"},
    {"stats", "models", "parameters"},
    {"readers", "preprocess"},
    {"runs"},
    {"report", "analysis"},
    {"studies.toolcalls", "studies.decisions", "studies.mysteries"},
    {"notebooks", "studies.pages"},
    {"cli"},
]
LAYER = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def part_of(names):
    return next((part for part in (".".join(names[:2]), names[0]) if part in LAYER), None)


def test_imports_point_one_way():
    checked = 0
    for path in (ROOT / "caseeval").rglob("*.py"):
        own = part_of(path.relative_to(ROOT / "caseeval").with_suffix("").parts)
        assert own or path.stem in ("__init__", "__main__"), f"{path} belongs to no layer"
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if own and isinstance(node, ast.ImportFrom) and node.module.startswith("caseeval"):
                for alias in node.names:
                    other = part_of([*node.module.split(".")[1:], alias.name])
                    assert other in (None, own, "errors") or LAYER[other] < LAYER[own], (
                        f"{path} imports {other}"
                    )
                    checked += 1
    assert checked > 100


def test_importing_and_preprocessing_load_nothing_heavy():
    script = "import sys, caseeval, caseeval.cli; caseeval.preprocess('hi'); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"numpy", "pandas", "matplotlib", "scipy", "openai", "anthropic", "torch"}


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(errors.InputError, match=r'pip install "\.\[dask\]"'):
        errors.require("not_installed", "dask")


def test_the_readmes_examples_run(capsys):
    cli("init", ".")
    readme, namespace = (ROOT / "README.md").read_text("utf-8"), {}
    blocks = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    for block in blocks:
        exec(block.replace('"local"', f'"torch:{SMALL}"'), namespace)
    assert namespace["run"].complete and namespace["verdict"].action == "clarify"
    assert "95% interval" in capsys.readouterr().out
    commands = re.findall(r"^caseeval (?!init|notebooks)([^#\n]*)", readme, re.MULTILINE)
    assert [cli(*shlex.split(line)).exit_code for line in commands] == [0] * 4


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_runs_the_notebooks(workspace, source):
    def call(*line, cwd=workspace):
        subprocess.run(list(map(str, line)), check=True, cwd=cwd)

    call(sys.executable, "-m", "venv", "env")
    tools = workspace / "env" / "bin"
    if source == "wheel":
        call(tools / "pip", "wheel", "-q", "--no-deps", ROOT)
    call(
        tools / "pip",
        "install",
        "-q",
        *(workspace.glob("*.whl") if source == "wheel" else [f"git+{ROOT.as_uri()}"]),
    )
    call(tools / "caseeval", "init", "work")
    call(
        tools / "caseeval",
        "notebooks",
        "--model",
        "mock",
        "-p",
        "limit",
        "7",
        cwd=workspace / "work",
    )
    assert len(list((workspace / "work" / "reports").glob("*.ipynb"))) == 6
