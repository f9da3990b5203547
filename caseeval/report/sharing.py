"""Make an executed notebook fit to share, and list what a workspace holds."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

import jinja2
from dotenv import dotenv_values

from caseeval import workspace

TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("caseeval.report"), autoescape=True)
PROGRESS = re.compile(r"\d+%\|.*\||trial/s|s/trial|^\s*$")


def clean(notebook: Any) -> Any:
    """The notebook without progress bars, keys, or paths of this machine."""
    import nbformat

    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        for output in cell.get("outputs", ()):
            if output.get("name") == "stderr":
                output.text = "".join(
                    f"{line}\n"
                    for line in re.split(r"[\r\n]", output.text)
                    if not PROGRESS.search(line)
                )
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if output.get("text", True)]
    variables = [*os.environ.items(), *dotenv_values(workspace.root() / ".env").items()]
    hidden = {
        value: "[key]"
        for name, value in variables
        if re.search("KEY|TOKEN|SECRET", name) and len(value or "") > 7
    }
    hidden |= {
        sys.prefix: "<python>",
        str(workspace.root()): ".",
        str(Path(__file__).parents[2]): "<caseeval>",
        str(Path.home()): "~",
    }
    text = json.dumps(notebook, ensure_ascii=False)
    for secret in sorted(filter(None, hidden), key=len, reverse=True):
        if len(secret) > 3:  # the look-behind spares images, whose base64 can spell a short path
            pattern = re.escape(json.dumps(secret, ensure_ascii=False)[1:-1])
            text = re.sub(
                pattern
                if hidden[secret] == "[key]"
                else rf"(?:(?<![\w+/])|(?<=\dm)|(?<=\\n)){pattern}\b",
                hidden[secret],
                text,
            )
    return nbformat.reads(re.sub(r"\bsk-[\w-]{20,}", "[key]", text), as_version=4)


def export(path: Path, output: Path | None = None) -> Path:
    """One HTML file. Its content security policy lets it run no script and load nothing from a network."""
    import nbformat
    from nbconvert import HTMLExporter
    from pygments.formatters import HtmlFormatter

    body, _ = HTMLExporter(template_name="basic").from_notebook_node(
        clean(nbformat.read(path, as_version=4))
    )
    body = f"<style>{HtmlFormatter().get_style_defs('.highlight')}</style>{body}"
    page = TEMPLATES.get_template("layout.html").render(title=path.stem, body=body)
    return workspace.write(output or path.with_suffix(".html"), page)


def write_index() -> Path:
    reports, notebooks = workspace.reports(), []
    for path in sorted(reports.glob("*.ipynb")):
        facts = json.loads(path.read_text("utf-8"))["metadata"].get("caseeval", {})
        given = ", ".join(f"{name}={value}" for name, value in facts.get("parameters", {}).items())
        notebooks.append({"name": path.stem, "parameters": given, "failed": facts.get("failed")})
    page = TEMPLATES.get_template("index.html").render(
        title="caseeval results",
        notebooks=notebooks,
        runs=[path.name for path in sorted(reports.glob("*.json"))],
        figures=[path.stem for path in sorted(workspace.figures().glob("*.png"))],
        folder=Path(os.path.relpath(workspace.figures(), reports)).as_posix(),
    )
    return workspace.write(reports / "index.html", page)
