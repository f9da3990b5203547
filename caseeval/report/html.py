"""One HTML file that needs no network, and the same in a notebook."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from html import escape
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from bs4 import BeautifulSoup, Tag
from jinja2.runtime import Context
from markupsafe import Markup

from caseeval import workspace
from caseeval.direction import direction, isolated
from caseeval.errors import InputError
from caseeval.redaction import Redactor
from caseeval.report.differences import Requests
from caseeval.report.explorer import Trials, script_json
from caseeval.report.figures import Plot, render
from caseeval.report.tables import Table
from caseeval.values import well_formed

Sections = Mapping[str, Sequence[Any]]  # by heading: texts, tables, plots and the parts above
PIXELS_PER_INCH = 125
# Shown if its frame is removed.
UNTRUSTED = "To see the explorer, trust this notebook or run the cell again."
# A frame's page follows the colour scheme of its element.
THEMED = (
    "iframe.caseeval{color-scheme:light}"
    ":is([data-jp-theme-light=false],.vscode-dark) iframe.caseeval{color-scheme:dark}"
)
HEAD = 2000  # bytes, in which a page has its source
SOURCE = re.compile(r'<meta name="source" content="(\w*)">')
# Joined in this order into one script, which is all that a page may run.
SCRIPTS = (
    "text.js",
    "address.js",
    "conversation.js",
    "rows.js",
    "orders.js",
    "explorer.js",
    "slider.js",
)
MOST_NARROW_COLUMNS = 3


@dataclass(frozen=True)
class Folded:
    """A table that few readers need. It opens from its summary."""

    summary: str
    table: Table


@dataclass(frozen=True, repr=False)
class Page:
    """A report. A notebook shows it in a frame, which is kept when the notebook is exported."""

    title: str
    sections: Sections
    caveat: str = ""
    question: str = ""  # the heading, in place of the title
    answer: str = ""
    notes: Sequence[str] = ()  # on the answer
    source: str = ""  # a digest of what it reports on

    def save(self, path: str | Path) -> Path:
        """Write it as one HTML file.

        >>> run.explore().save("failures.html")
        """
        path = page_path(path)
        if path.is_file() and not _is_earlier_copy(path, self):
            workspace.keep(path)
        return workspace.write(path, self._html(is_framed=False))

    def _html(self, is_framed: bool) -> str:
        sections = {heading: list(map(_block, parts)) for heading, parts in self.sections.items()}
        values = vars(self) | {"sections": sections, "is_framed": is_framed}
        return render_template("report.html", **values)

    def __repr__(self) -> str:
        return f"{self.title}: a page for a notebook to show. Its .save(path) writes it to a file."

    def _repr_html_(self) -> str:
        # Only what would end or change the attribute is escaped, which keeps the notebook small.
        page = self._html(is_framed=True).replace("&", "&amp;").replace("'", "&#39;")
        return (
            f"<style>{THEMED}</style>"
            '<div style="height:46em;resize:vertical;overflow:hidden;border:1px solid #ccc">'
            f'<iframe class="caseeval" title="{escape(self.title)}" sandbox="allow-scripts" '
            f"style=\"width:100%;height:100%;border:0\" srcdoc='{page}'>{UNTRUSTED}</iframe>"
            "</div>"
        )


def page_path(path: str | Path) -> Path:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, so {path} must end in .html.")
    return workspace.located(path)


def default_path(name: str, page: Page) -> Path:
    """reports/<name>.html, or the first of <name>-2.html and so on that is no other source's."""
    names = (name if number == 1 else f"{name}-{number}" for number in count(1))
    paths = (workspace.reports() / f"{own}.html" for own in names if own.casefold() != "index")
    return next(path for path in paths if not path.exists() or _is_earlier_copy(path, page))


def _is_earlier_copy(path: Path, page: Page) -> bool:
    with path.open("rb") as file:
        head = file.read(HEAD).decode(errors="replace")
    source = SOURCE.search(head)
    return source is not None and source[1] == page.source


def _block(part: Any) -> dict[str, Any]:
    """A part of a section, as the template reads it."""
    if isinstance(part, Plot):
        return {
            "image": base64.b64encode(render(part, "svg")).decode(),
            "width": round(part.get_figwidth() * PIXELS_PER_INCH),
            "alt": part.axes[0].get_xlabel(),
        }
    if isinstance(part, Trials):
        return {"trials": part, "json": script_json(vars(part))}
    if isinstance(part, Slider):
        return {"slider": part, "json": script_json(vars(part))}
    if isinstance(part, Requests):
        return {"requests": part.marked()}
    if isinstance(part, Folded):
        return {"summary": part.summary, "html": part.table._repr_html_()}
    if hasattr(part, "_repr_html_"):
        return {"html": stacked(part._repr_html_())}
    return {"text": str(part)}


class Verbatim(Markup):
    """Code or data that is fit to share, and that any replacement could break."""


@jinja2.pass_context
def _redacted(context: Context, value: Any) -> Any:
    if isinstance(value, Verbatim) or not isinstance(value, str):
        return value
    text = context["redact"](str(value))
    return Markup(text) if isinstance(value, Markup) else text


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("caseeval.report"),
    autoescape=True,
    finalize=_redacted,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_template(name: str, **values: Any) -> str:
    script = "".join(map(_static, SCRIPTS))
    page = TEMPLATES.get_template(name).render(
        redact=Redactor(),
        script=Verbatim(script),
        script_hash=Verbatim(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        static=_static,
        verbatim=Verbatim,
        direction=direction,
        isolated=isolated,
        **values,
    )
    return well_formed(page)


@cache
def _static(name: str) -> Verbatim:
    return Verbatim((files("caseeval.report") / "static" / name).read_text("utf-8"))


def stacked(html: str) -> str:
    """The HTML, with `label_cells` applied to each of its tables."""
    soup = BeautifulSoup(html, "html.parser")
    for table in soup.select("table"):
        label_cells(table)
    return str(soup)


def label_cells(table: Tag) -> None:
    """A narrow screen stacks a wide table's rows, with each cell under its column's name."""
    headers = [_spanned_texts(row) for row in table.select("thead > tr")]
    names = [" ".join(filter(None, parts)) for parts in zip(*headers, strict=False)]
    if len(names) <= MOST_NARROW_COLUMNS:
        return
    table["class"] = "stacked"
    for row in table.select("tbody > tr"):
        cells = row.find_all(["th", "td"], recursive=False)
        # From the right, since a level of pandas' index can span rows on the left.
        for cell, name in zip(reversed(cells), reversed(names), strict=False):
            cell["data-label"] = name


def _spanned_texts(row: Tag) -> list[str]:
    texts = []
    for cell in row.find_all(["th", "td"], recursive=False):
        span = str(cell.get("colspan", ""))
        texts += [cell.get_text().strip()] * (min(int(span), 1000) if span.isdecimal() else 1)
    return texts


class Case(NamedTuple):
    """The script reads these by position."""

    confidence: float
    text: str
    predicted: str
    gold: str


@dataclass(frozen=True)
class Slider:
    """Lets the reader move a threshold, and see which cases it accepts."""

    cases: list[Case]
    threshold: float
    unusable: int = 0  # further replies, which no threshold accepts
