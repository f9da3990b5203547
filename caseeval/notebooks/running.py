"""Run notebooks through papermill, and set up a workspace for them."""

import logging
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat
import papermill
import yaml

from caseeval import parameters, workspace
from caseeval.errors import InputError, not_one_of
from caseeval.readers.files import read_text
from caseeval.report import sharing

IGNORED = ".env\n.caseeval/\n.ipynb_checkpoints/\n"


def init(folder: Path) -> None:
    """Copy the notebooks and data into a folder. Files that are already there are left as they are."""
    for part in ("notebooks", "data"):
        (folder / part).mkdir(parents=True, exist_ok=True)
        for file in workspace.bundled(part).iterdir():
            if file.is_file() and not (folder / part / file.name).exists():
                shutil.copyfile(file, folder / part / file.name)
    if not (folder / ".gitignore").exists():
        workspace.write(folder / ".gitignore", IGNORED)


def read_parameters(path: Path) -> dict[str, Any]:
    try:  # BaseLoader leaves every value as text, so that the notebook's own types decide what 007 and no mean
        given = yaml.load(read_text(path, 1_000_000), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path.name} is not valid YAML: {error}") from None
    if not isinstance(given, dict):
        raise InputError(f'{path.name} must hold lines of "name: value".')
    return given


def run_notebooks(names: Sequence[str], given: Mapping[str, Any]) -> list[str]:
    """Run each notebook with the parameters that it declares. Returns a message for each that failed."""
    notebooks = {path: nbformat.read(path, as_version=4) for path in _find(names)}
    known = {path: _declared(notebook) for path, notebook in notebooks.items()}
    everything = {name for own in known.values() for name in own}
    for name in given.keys() - everything:
        raise InputError(not_one_of("parameter", name, sorted(everything)))
    values = {
        path: parameters.checked({k: v for k, v in given.items() if k in own}, own)
        for path, own in known.items()
    }
    failures = []
    for number, path in enumerate(notebooks, 1):
        print(f"[{number}/{len(notebooks)}] {path.name}", file=sys.stderr, flush=True)
        start, output = (
            time.monotonic(),
            workspace.reports()
            / f"{path.stem}{parameters.suffix(values[path], known[path])}.ipynb",
        )
        if failure := _execute(path, output, values[path]):
            failures.append(
                f"{path.name} failed in {failure}\nIts partial output is in {workspace.shown(output)}."
            )
        print(
            f"      {'failed' if failure else 'done'} in {time.monotonic() - start:.0f} s",
            file=sys.stderr,
        )
        sharing.write_index()
    return failures


def _find(names: Sequence[str]) -> list[Path]:
    folder = workspace.root() / "notebooks"
    available = sorted(folder.glob("*.ipynb")) or sorted(
        workspace.bundled("notebooks").glob("*.ipynb")
    )
    found = []
    for name in names:
        matches = (
            [Path(name)]
            if Path(name).is_file()
            else [p for p in available if p.name.startswith(name.zfill(2))]
        )
        if not matches:
            raise InputError(not_one_of("notebook", name, [path.stem for path in available]))
        found += matches
    return found or available


def _declared(notebook: Any) -> parameters.Declared:
    """A user's own notebook may have plain assignments, which take the type of their default."""
    source = next(
        (cell.source for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())),
        "",
    )
    return parameters.declared(source, typed_only=False)


def _execute(path: Path, output: Path, values: dict[str, Any]) -> str | None:
    logging.getLogger("papermill").setLevel(logging.ERROR)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.unlink(missing_ok=True)
    failure: str | None = "a cell that was interrupted"
    try:
        papermill.execute_notebook(
            path,
            output,
            values,
            kernel_name="python3",
            language="python",
            cwd=workspace.root(),
            progress_bar=False,
            log_output=True,
            extra_arguments=["--log-level=ERROR"],
            stderr_file=sys.stderr,
        )
        failure = _unreported_failure(nbformat.read(output, as_version=4))
    except papermill.PapermillExecutionError as error:
        failure = f"cell {error.exec_count}: {error.ename}: {error.evalue}"
    except RuntimeError as error:
        failure = f"a cell that killed the kernel ({error}), perhaps for lack of memory"
    finally:
        if output.exists():
            notebook = nbformat.read(output, as_version=4)
            notebook.metadata.pop("papermill", None)
            notebook.metadata["caseeval"] = {"parameters": values, "failed": bool(failure)}
            workspace.write(output, nbformat.writes(sharing.clean(notebook)) + "\n")
            sharing.export(output)
    return failure


def _unreported_failure(notebook: Any) -> str | None:
    """A failed magic or sys.exit(0) halts the notebook, yet papermill reports success."""
    code = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]
    for cell in code:
        if (
            cell.metadata.get("papermill", {}).get("status") != "completed"
            or cell.execution_count is None
        ):
            said = "".join(
                output.get("text", "") or output.get("ename", "") for output in cell.outputs
            )
            return f"cell {code.index(cell) + 1}: {said.strip()[-300:]}"
    return None
