"""The release's notebooks, unchanged, under real kernels."""

from pathlib import Path

import pytest
from released import observe, replay
from released.observe import NOTEBOOKS, SAMPLES
from support import ROOT

import caseeval as ce

RELEASED = observe.recorded("notebooks")
QUICK = ("03", "06")


def case(notebook):
    marks = () if notebook.name.startswith(QUICK) else pytest.mark.slow
    return pytest.param(notebook, marks=marks, id=notebook.stem)


@pytest.mark.parametrize("name", RELEASED["parameters"])
def test_todays_notebook_declares_every_released_parameter(name):
    declared = observe.parameters(ROOT / "notebooks" / name)
    assert RELEASED["parameters"][name].keys() - declared.keys() == set()


@pytest.mark.parametrize("notebook", [case(notebook) for notebook in NOTEBOOKS])
def test_a_released_notebook_runs_unchanged(notebook):
    executed = observe.execute(notebook, model="mock", limit=2)
    assert all(cell.execution_count for cell in executed.cells if cell.cell_type == "code")
    assert list(Path("figures").glob(f"{notebook.name[:2]}-*.pdf"))


@pytest.mark.slow
@pytest.mark.parametrize("name", RELEASED["labels"])
def test_a_released_notebook_reruns_on_its_store_with_no_request(name):
    """Offline, a reply that is not stored skips its trial, and the notebook's last cell fails."""
    [notebook] = [path for path in NOTEBOOKS if path.name == name]
    replay.restore("notebooks", *(SAMPLES / "notebooks").glob("*.json"))

    observe.execute(notebook, **observe.ON_THE_STAND_IN, offline=True)

    assert all(ce.load_run(label).complete for label in RELEASED["labels"][name])
