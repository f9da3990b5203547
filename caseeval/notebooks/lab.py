"""JupyterLab in the workspace. Only this module needs the `lab` extra."""

import os
import sys
from collections.abc import Sequence
from typing import Any

from jupyter_server.services.kernels.kernelmanager import AsyncMappingKernelManager

from caseeval import workspace
from caseeval.notebooks import START


class WorkspaceKernels(AsyncMappingKernelManager):
    """Kernels start in the workspace, as they do in `caseeval notebooks`, and not by their file."""

    async def start_kernel(self, **options: Any) -> str:  # type: ignore[override]
        """A module beside the notebook can still be imported."""
        env = options.get("env", os.environ)
        folders = [env.get("PYTHONPATH"), self.cwd_for_path(options.get("path") or "")]
        options["env"] = {**env, "PYTHONPATH": os.pathsep.join(filter(None, folders))}
        options["path"] = ""
        return await super().start_kernel(**options)


def open_lab(options: Sequence[str] = ()) -> None:
    """Become JupyterLab. `options` are its own, as in ["--no-browser"]."""
    root = workspace.root()
    line = [
        *(sys.executable, "-m", "jupyterlab"),
        f"--ServerApp.root_dir={root}",
        f"--ServerApp.kernel_manager_class={__name__}.{WorkspaceKernels.__name__}",
    ]
    if (root / START).exists():
        line.append(f"--LabApp.default_url=/lab/tree/{START}")
    os.execv(sys.executable, [*line, *options])
