"""A parameters cell as a person edits it, in IPython itself."""

import datetime
import sys
from pathlib import Path

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from support import ROOT, cli
from traitlets.config import Config

import caseeval as ce
from caseeval.parameters import read_source, stock_sources

SWEEP = "03_model_sweep.ipynb"
STOCK = read_source(ROOT / "notebooks" / SWEEP)
CHECK = "from caseeval.parameters import check_parameters\ntag = check_parameters(globals())"


@pytest.fixture
def kernel(monkeypatch, workspace):
    """Runs cells after the notebook's imports. `path` is the file that Jupyter says is open."""
    monkeypatch.setenv("IPYTHONDIR", str(workspace / "ipython"))

    def run(*cells, path=None):
        config = Config(HistoryManager={"enabled": False})
        shell = InteractiveShell(config=config, user_ns={"__session__": path})
        for cell in (STOCK.other_cells[0], *cells):
            shell.run_cell(cell, store_history=True).raise_error()
        return shell.user_ns

    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # a shell replaces it
    return run


def edited(old, new):
    assert old in STOCK.parameters_cell
    return STOCK.parameters_cell.replace(old, new)


def saved(cell, *others, name="mine.ipynb"):
    cells = [nbformat.v4.new_code_cell(source) for source in (cell, *others)]
    cells[0].metadata["tags"] = ["parameters"]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), name)
    return name


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize(
    "cell",
    [edited("max_cost:", "max_cots:"), f"{STOCK.parameters_cell}\nmax_cots = 0.002"],
    ids=["replaced", "added"],
)
def test_a_mistyped_name_is_refused_with_the_right_one(kernel, cell, is_saved):
    path = saved(cell if is_saved else STOCK.parameters_cell, *STOCK.other_cells)
    with pytest.raises(ce.InputError, match=r'"max_cots". Did you mean "max_cost"\?'):
        kernel(cell, CHECK, path=path)


def test_a_batch_refuses_the_mistyped_name_before_it_starts():
    done = cli("notebooks", saved(edited("max_cost:", "max_cots:"), *STOCK.other_cells))
    assert (done.exit_code, 'mean "max_cost"' in done.stderr) == (2, True)
    assert not Path("reports").exists()


def test_the_stock_notebooks_use_all_their_parameters():
    assert [name for stock in stock_sources() for name in stock.unused(stock.parameters)] == []


def test_a_new_parameter_is_welcome_and_an_idle_one_is_pointed_out(kernel, capsys):
    cell = f"{STOCK.parameters_cell}\nmodels = 2\nmodel_b = 3\nbudget = 4"
    kernel(cell, CHECK, path=saved(cell, *STOCK.other_cells, "print(models)"))
    assert "No saved cell uses model_b, budget" in capsys.readouterr().err


@pytest.mark.parametrize(
    "more", ["", "import os", "%env A=b", "print(limit)", "low, high = 1, 2", "note: str"]
)
def test_the_cell_may_hold_anything_and_need_not_annotate(kernel, more):
    cell = edited("\nlimit: Optional[int] = None", "\nlimit = 5") + f"\n{more}"
    for cells in ([cell], [STOCK.parameters_cell, CHECK, cell, "rows: list = []"]):
        namespace = kernel(*cells, CHECK, path=saved(cell, *STOCK.other_cells, name=SWEEP))
        assert namespace["limit"] == 5 and namespace["tag"]


def test_a_cell_with_no_annotation_at_all_works(kernel):
    assert kernel("size = 5", '# Parameters\nsize = "7"\n', CHECK)["size"] == 7


def test_annotations_may_name_whatever_the_notebook_imports(kernel):
    cell = (
        "import datetime\nimport caseeval as ce\n"
        "day: datetime.date = datetime.date(2027, 3, 4)\njudge: ce.Mock = ce.Mock()"
    )
    assert kernel(cell, CHECK)["tag"] == ""
    namespace = kernel(cell, '# Parameters\nday = "2028-01-02"\n', CHECK)
    assert namespace["day"] == datetime.date(2028, 1, 2) and namespace["tag"]


def test_an_edit_gets_the_names_that_papermill_would_give_it(kernel):
    injected = kernel(STOCK.parameters_cell, "# Parameters\nseed = 1\n", CHECK)["tag"]
    path = saved(STOCK.parameters_cell, *STOCK.other_cells)
    assert (
        kernel(edited("seed: int = 0", "seed: int = 1"), CHECK, path=path)["tag"] == injected != ""
    )
    assert kernel(STOCK.parameters_cell, CHECK)["tag"] == ""


def test_an_edit_that_is_saved_still_gets_its_own_names_after_a_restart(kernel):
    def tag(size):
        cell = f"size: int = {size}"
        return kernel(cell, CHECK, path=saved(cell, "print(size)"))["tag"]

    first, second, third, again = map(tag, [1, 2, 3, 1])
    assert first == again == "" and len({first, second, third}) == 3


def test_a_result_keeps_its_own_tag_and_no_variable_is_deleted(kernel):
    ranks = read_source(ROOT / "notebooks/07_compare_models.ipynb")
    imports, load, figure = ranks.other_cells[:3]
    failing = ranks.parameters_cell.replace("[Specs] = None", "[Specs] = 'gone.csv'")
    attempt = f"try:\n    exec({load!r})\nexcept ce.InputError:\n    pass"
    namespace = kernel(imports, ranks.parameters_cell, load, failing, attempt, figure)
    assert namespace["tag"] != namespace["board"].tag == ""
    assert [path.name for path in Path("figures").glob("*.png")] == ["07-ranks.png"]


@pytest.mark.parametrize(
    ("notebook", "slip", "meant"),
    [("06", "grade", "grader"), ("06", "data", "dataset"), ("08", "label", "labels")],
)
def test_a_slip_is_refused_though_a_later_cell_has_that_word(kernel, notebook, slip, meant):
    [stock] = [own for own in stock_sources() if own.name.startswith(notebook)]
    path = saved(stock.parameters_cell, *stock.other_cells)
    with pytest.raises(ce.InputError, match=f'Did you mean "{meant}"'):
        kernel(f"{stock.parameters_cell}\n{slip} = 'x'", CHECK, path=path)


def test_a_model_with_a_price_can_be_typed_in_the_cell(kernel):
    cell = edited('= "local"', '= ce.load_model("openai:x", price=(1, 2))')
    namespace = kernel(STOCK.parameters_cell, CHECK, cell, CHECK)
    assert namespace["model"].name == "openai:x" and namespace["tag"]
