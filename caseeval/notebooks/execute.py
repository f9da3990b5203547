"""Run notebooks through papermill, into reports/."""

import logging
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import papermill
import yaml
from ipykernel.kernelspec import get_kernel_dict
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbformat import NotebookNode

from caseeval import workspace
from caseeval.errors import InputError, not_one_of
from caseeval.notebooks import export
from caseeval.pages.run_list import write_index
from caseeval.parameters import (
    Parameter,
    Source,
    check_spelling,
    read_source,
    tag_of,
    typed,
)
from caseeval.readers.files import read_text
from caseeval.values import plain

LARGEST_PARAMETERS_FILE = 1_000_000
CONVERT = "from caseeval.parameters import check_parameters\n\ncheck_parameters(globals());"


@dataclass(frozen=True)
class _Job:
    source: Path
    values: dict[str, Any]
    output: Path
    needs_converting: bool


class _OwnPython(AsyncKernelManager):
    """A kernel that a user has installed as "python3" may be of another environment."""

    @property
    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(**get_kernel_dict())


def read_parameters(path: Path) -> dict[str, Any]:
    """A YAML file's values, all as text: the notebook's own types decide what 007 and no mean."""
    try:
        given = yaml.load(read_text(path, LARGEST_PARAMETERS_FILE), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path.name} is not valid YAML: {error}") from None
    if not isinstance(given, dict):
        raise InputError(f'{path.name} must hold lines of "name: value".')
    return given


def run_notebooks(names: Sequence[str], given: Mapping[str, Any]) -> list[str]:
    """Run notebooks, and return a message for each that failed.

    Args:
        names: Paths, or the starts of names in notebooks/. With none, all of those are run.
        given: Parameters. Each notebook receives those that it declares.

    >>> run_notebooks(["01"], {"seed": 5})
    """
    jobs = _plan(_find(names), given)
    failures = []
    for number, job in enumerate(jobs, 1):
        print(f"[{number}/{len(jobs)}] {job.source.name}", file=sys.stderr, flush=True)
        start = time.monotonic()
        failure = _run(job)
        outcome = "failed" if failure else "done"
        print(f"      {outcome} in {time.monotonic() - start:.0f} s", file=sys.stderr)
        if failure:
            failures.append(
                f"{job.source.name} failed in {failure}\n"
                f"Its partial output is in {workspace.shown(job.output)}."
            )
        write_index()
    return failures


def _find(names: Sequence[str]) -> list[Path]:
    available = sorted((workspace.root() / "notebooks").glob("*.ipynb"))
    if not available:
        available = sorted(workspace.bundled("notebooks").glob("*.ipynb"))
    if not names:
        return available
    return [path for name in names for path in _matching(name, available)]


def _matching(name: str, available: list[Path]) -> list[Path]:
    if (path := workspace.located(name)).is_file():
        return [path]
    matches = [path for path in available if path.name.startswith(name.zfill(2))]
    if not matches:
        raise InputError(not_one_of("notebook", name, [path.stem for path in available]))
    return matches


def _plan(paths: Iterable[Path], given: Mapping[str, Any]) -> list[_Job]:
    """Check every notebook's parameters before the first is run."""
    sources = {path: read_source(path) for path in paths}
    known = {name for source in sources.values() for name in source.parameters}
    unknown = [name for name in given if name not in known]
    if unknown:
        raise InputError(not_one_of("parameter", unknown[0], sorted(known)))
    return [_job(path, source, given) for path, source in sources.items()]


def _job(path: Path, source: Source, given: Mapping[str, Any]) -> _Job:
    """Papermill passes only JSON, so a date or a path gets its type in the kernel."""
    own = source.parameters
    converts_itself = any("check_parameters(" in cell for cell in source.other_cells)
    if converts_itself:
        check_spelling(own, source)
    values = typed({name: given[name] for name in given if name in own}, own, namespace={})
    output = workspace.reports() / f"{path.stem}{tag_of(values, own, injected=given)}.ipynb"
    are_json = all(_is_json(value, own[name]) for name, value in values.items())
    return _Job(path, plain(values), output, needs_converting=not (converts_itself or are_json))


def _is_json(value: Any, parameter: Parameter) -> bool:
    needs_imports = bool(parameter.annotation) and parameter.kind({}) is Any
    return plain(value) == value and not needs_imports


def _prepared(job: _Job) -> NotebookNode:
    notebook = nbformat.read(job.source, as_version=4)
    if job.needs_converting:
        tags = [cell.metadata.get("tags", ()) for cell in notebook.cells]
        at = next(at for at, own in enumerate(tags) if "parameters" in own)
        notebook.cells.insert(at + 1, nbformat.v4.new_code_cell(CONVERT))
    return notebook


def _run(job: _Job) -> str | None:
    """Say where the notebook failed, if it did. Whatever it wrote is kept, and cleaned."""
    job.output.parent.mkdir(parents=True, exist_ok=True)
    job.output.unlink(missing_ok=True)
    failed = True  # also when it is interrupted
    try:
        failure = _execute(job)
        failed = failure is not None
        return failure
    finally:
        if job.output.exists():
            _publish(job, failed)


def _execute(job: _Job) -> str | None:
    logging.getLogger("papermill").setLevel(logging.ERROR)
    try:
        papermill.execute_notebook(
            _prepared(job),
            job.output,
            job.values,
            kernel_name="python3",
            kernel_manager_class=_OwnPython,
            language="python",
            cwd=workspace.root(),
            progress_bar=False,
            log_output=True,
            extra_arguments=["--log-level=ERROR"],
            stderr_file=sys.stderr,
        )
    except papermill.PapermillExecutionError as error:
        return f"cell {error.exec_count}: {error.ename}: {error.evalue}"
    except RuntimeError as error:
        return f"a cell that killed the kernel ({error}), perhaps for lack of memory"
    return _unreported_failure(nbformat.read(job.output, as_version=4))


def _unreported_failure(notebook: NotebookNode) -> str | None:
    """A failed magic or sys.exit(0) halts the notebook, yet papermill reports success."""
    code = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]
    for number, cell in enumerate(code, 1):
        status = cell.metadata.get("papermill", {}).get("status")
        if status != "completed" or cell.execution_count is None:
            said = "".join(output.get("text") or output.get("ename", "") for output in cell.outputs)
            return f"cell {number}: {said.strip()[-300:]}"
    return None


def _publish(job: _Job, failed: bool) -> None:
    notebook = nbformat.read(job.output, as_version=4)
    notebook.metadata.pop("papermill", None)
    notebook.metadata["caseeval"] = {"parameters": job.values, "failed": failed}
    workspace.write(job.output, nbformat.writes(export.clean(notebook)) + "\n")
    export.export(job.output, source=job.source)
