"""Notebooks: a new workspace of them. The modules here open, run and export them."""

import shutil
from pathlib import Path

from caseeval import workspace

START = "start_here.ipynb"
IGNORED = ".env\n.caseeval/\n.ipynb_checkpoints/\n"


def start_workspace(folder: Path) -> None:
    """Copy the notebooks and data into a folder. Files that are already there are left alone."""
    for part in ("notebooks", "data"):
        source = workspace.bundled(part)
        for file in [*source.glob("*"), *source.glob("tasks/**/*")]:
            copy = folder / part / file.relative_to(source)
            if file.is_file() and not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
    if not (folder / START).exists():
        shutil.copyfile(workspace.bundled(START), folder / START)
    if not (folder / ".gitignore").exists():
        workspace.write(folder / ".gitignore", IGNORED)
