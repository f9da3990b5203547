"""Make an executed notebook fit to share: no progress bars, no keys and no private paths."""

import json
import os
import re
import sys
from pathlib import Path

import nbformat
from dotenv import dotenv_values
from nbformat import NotebookNode

from caseeval import workspace
from caseeval.report.page import render_template

PROGRESS = re.compile(r"\d+%\|.*\||trial/s|s/trial|^\s*$")
SECRET_NAME = re.compile("KEY|TOKEN|SECRET")
KEY_SHAPED = re.compile(r"\bsk-[\w-]{20,}")
SHORTEST_KEY = 8
SHORTEST_PATH = 4
# In a notebook's JSON, a path starts a word or follows a colour code or an escaped newline.
# That spares images, whose base64 can spell a short path.
PATH_START = r"(?:(?<![\w+/])|(?<=\dm)|(?<=\\n))"


def clean(notebook: NotebookNode) -> NotebookNode:
    """The notebook without progress bars, keys, or paths of this machine."""
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        if "outputs" in cell:
            cell.outputs = _without_progress(cell.outputs)
    text = json.dumps(notebook, ensure_ascii=False)
    text = _without_paths(_without_known_keys(text))
    return nbformat.reads(KEY_SHAPED.sub("[key]", text), as_version=4)


def export(path: Path, output: Path | None = None) -> Path:
    """Write a notebook as one HTML file, which may run no script and load nothing."""
    from nbconvert import HTMLExporter
    from pygments.formatters import HtmlFormatter

    notebook = clean(nbformat.read(path, as_version=4))
    cells, _ = HTMLExporter(template_name="basic").from_notebook_node(notebook)
    colours = HtmlFormatter().get_style_defs(".highlight")
    page = render_template("layout.html", title=path.stem, body=f"<style>{colours}</style>{cells}")
    return workspace.write(output or path.with_suffix(".html"), page)


def _without_progress(outputs: list[NotebookNode]) -> list[NotebookNode]:
    for output in outputs:
        if output.get("name") == "stderr":
            lines = re.split(r"[\r\n]", output.text)
            output.text = "".join(f"{line}\n" for line in lines if not PROGRESS.search(line))
    return [output for output in outputs if output.get("text") != ""]


def _without_known_keys(text: str) -> str:
    variables = [*os.environ.items(), *dotenv_values(workspace.root() / ".env").items()]
    keys = [value for name, value in variables if value and SECRET_NAME.search(name)]
    for key in sorted(keys, key=len, reverse=True):  # longest first, as one may hold another
        if len(key) >= SHORTEST_KEY:
            text = text.replace(_as_in_json(key), "[key]")
    return text


def _without_paths(text: str) -> str:
    stand_ins = {
        sys.prefix: "<python>",
        str(workspace.root()): ".",
        str(Path(__file__).parents[2]): "<caseeval>",
        str(Path.home()): "~",
    }
    for path in sorted(stand_ins, key=len, reverse=True):  # longest first, as one may hold another
        if len(path) >= SHORTEST_PATH:
            text = re.sub(rf"{PATH_START}{re.escape(_as_in_json(path))}\b", stand_ins[path], text)
    return text


def _as_in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
