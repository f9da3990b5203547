import re
import subprocess
import sys
import tomllib

import pytest
import yaml
from support import ROOT

from caseeval import errors


def test_importing_and_preprocessing_load_nothing_heavy():
    script = "import sys, caseeval, caseeval.cli; caseeval.preprocess('hi'); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"numpy", "pandas", "matplotlib", "scipy", "openai", "anthropic", "torch"}


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(errors.InputError, match=r'pip install "\.\[dask\]"'):
        errors.require("not_installed", "dask")


def test_the_conda_environment_is_in_step_with_the_projects_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = set(project["dependencies"]).union(*project["optional-dependencies"].values())
    *from_conda, nested = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    listed = {*from_conda, *nested["pip"]}
    assert listed - declared == {"python=3.11", "pip", "pytorch-cpu", "-e .[dev]"}
    names = {re.match(r"[\w-]*", requirement)[0] for requirement in listed & declared}
    workbench = (
        "jupyterlab pandas matplotlib seaborn anthropic openai mlx-lm scipy papermill pytest"
    )
    assert names == set(workbench.split())


def test_only_their_own_modules_need_the_extras():
    script = """
import importlib, pathlib, sys
class NoExtras:
    def find_spec(name, *rest):
        if name in "torch transformers numba peft lm_eval datasets mlx mlx_lm".split():
            raise ModuleNotFoundError(name)
        if name in "distributed jupyter_server jupyterlab".split():
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoExtras)
for path in sorted(pathlib.Path("caseeval").rglob("[a-z]*.py")):
    try:
        importlib.import_module(".".join(path.with_suffix("").parts))
    except ImportError:
        print(path.stem)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert printed.split() == [
        "kernels",
        "mlx_engine",
        "torch_attention",
        "torch_engine",
        "torch_weights",
        "lab",
        "dask",
    ]
