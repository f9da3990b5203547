"""Make an executed notebook fit to share: no progress bars, no keys and no private paths."""

import base64
import json
import mimetypes
import os
import re
from collections.abc import Sequence
from html import escape, unescape
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree.ElementTree import tostring

import jinja2
import nbformat
from bs4 import BeautifulSoup, Tag
from latex2mathml.converter import convert_to_element
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbformat import NotebookNode

from caseeval import workspace
from caseeval.redaction import Redactor
from caseeval.report.html import label_cells, page_path, render_template

PROGRESS = re.compile(r"\d+%\|.*\||trial/s|s/trial|:\d\d so far|^\s*$")
# Python shows a warning between its file and its line of code. A cell's file is a temporary one.
WARNING = re.compile(r"^\S.*?:\d+: (\w*Warning: .*\n)(?:  .*\n)?", re.MULTILINE)
SCHEME = re.compile(r"[a-zA-Z][\w+.-]*:|//")
LARGEST_IMAGE = 20_000_000  # bytes


def clean(notebook: NotebookNode) -> NotebookNode:
    """The notebook without progress bars, keys, or paths of this machine."""
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        if "outputs" in cell:
            cell.outputs = _without_noise(cell.outputs)
    return nbformat.reads(Redactor()(json.dumps(notebook, ensure_ascii=False)), as_version=4)


def export(path: Path, output: Path | None = None, source: Path | None = None) -> Path:
    """Write a notebook as one HTML file, which may load nothing, and run only the explorer.

    Its images are beside it, or beside the `source` that it was executed from.
    """
    from pygments.formatters import HtmlFormatter

    output = page_path(output or path.with_suffix(".html"))
    folders = [path.parent, source.parent if source else workspace.root() / "notebooks"]
    cells = cells_html(clean(nbformat.read(path, as_version=4)), folders, output)
    colours = HtmlFormatter().get_style_defs(".highlight")
    page = render_template("notebook.html", title=path.stem, body=cells, colours=colours)
    return workspace.write(output, page)


def _without_noise(outputs: list[NotebookNode]) -> list[NotebookNode]:
    """Progress bars go, and of a warning only the message stays."""
    for output in outputs:
        if output.get("name") == "stderr":
            lines = re.split(r"[\r\n]", output.text)
            kept = "".join(f"{line}\n" for line in lines if not PROGRESS.search(line))
            output.text = WARNING.sub(r"\1", kept)
    return [output for output in outputs if output.get("text") != ""]


class _Exporter(HTMLExporter):
    @jinja2.pass_context
    def markdown2html(self, context: Any, source: str) -> str:
        attachments = context.get("cell", {}).get("attachments", {})
        renderer = MathRenderer(escape=False, attachments=attachments)
        return MarkdownWithMath(renderer=renderer).render(source)


def cells_html(notebook: NotebookNode, folders: Sequence[Path], page: Path) -> str:
    """Its images are looked for in `folders`. Its links must lead somewhere from `page`."""
    cells, _ = _Exporter(template_name="basic").from_notebook_node(notebook)
    soup = BeautifulSoup(cells, "html.parser")
    for output in soup.select(".output_latex"):
        tex = output.get_text().strip().strip("$")
        output.clear()
        output.append(BeautifulSoup(mathml(tex, "block"), "html.parser"))
    for image in soup.select("img[src]"):
        _embed(image, folders)
    for image in soup.select(".output img"):
        label = image.wrap(soup.new_tag("label", attrs={"class": "figure"}))
        label.insert(0, soup.new_tag("input", attrs={"type": "checkbox", "aria-label": "Enlarge"}))
    for link in soup.select("a[href]"):
        if _is_dead(str(link["href"]), page):
            link.unwrap()
    for table in soup.select("table"):
        label_cells(table)
        table.wrap(soup.new_tag("div", attrs={"class": "scrolls"}))
    return str(soup)


def _embed(image: Tag, folders: Sequence[Path]) -> None:
    """An image that cannot go into the page is named, since the page fetches nothing."""
    address = str(image["src"])
    if address.startswith("data:"):
        return
    kind, _ = mimetypes.guess_type(address)
    file = _own_file(unquote(address), folders)
    if file and kind and kind.startswith("image/"):
        image["src"] = f"data:{kind};base64,{base64.b64encode(file.read_bytes()).decode()}"
    else:
        image.replace_with(f"[image not included: {address}]")


def _own_file(name: str, folders: Sequence[Path]) -> Path | None:
    """A model's reply can name any file, so only those of these folders are shared."""
    allowed = [folder.resolve() for folder in (*folders, workspace.root())]
    for folder in allowed:
        file = folder / name
        is_small_file = os.path.isfile(file) and file.stat().st_size <= LARGEST_IMAGE
        if is_small_file and any(map(file.resolve().is_relative_to, allowed)):
            return file
    return None


def _is_dead(address: str, page: Path) -> bool:
    path = address.partition("#")[0]
    is_local = bool(path) and not SCHEME.match(path)
    return is_local and not os.path.exists(page.parent / unquote(path))


class MathRenderer(IPythonRenderer):
    """Jupyter's Markdown, which would leave its formulas to MathJax."""

    def inline_math(self, body: str) -> str:
        return mathml(body, "inline")

    def block_math(self, body: str) -> str:
        return mathml(body, "block")

    def latex_environment(self, name: str, body: str) -> str:
        return mathml(rf"\begin{{{name}}}{body}\end{{{name}}}", "block")


def mathml(tex: str, display: str) -> str:
    """A formula, "inline" or as a "block". One that cannot be read is shown as it was written."""
    try:
        formula = convert_to_element(_without_numbering(tex), display=display)
    except Exception:  # its errors share no class
        return f"<code>{escape(tex)}</code>"
    for element in formula.iter():
        # Its own writer unescapes everything, so that "<" in a formula would start a tag.
        element.text = element.text and unescape(element.text)
    return f'<span class="maths {display}">{tostring(formula, encoding="unicode")}</span>'


def _without_numbering(tex: str) -> str:
    """Jupyter numbers no equation. Of the aligned environments, the converter knows `align*`."""
    for name in ("align", "aligned", "eqnarray"):
        tex = tex.replace(f"{{{name}}}", "{align*}")
    return tex
