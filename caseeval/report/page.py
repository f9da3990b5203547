"""One HTML file that needs no network."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from caseeval import workspace
from caseeval.report.figures import Plot, render

Sections = Mapping[str, Sequence[Any]]  # heading: texts, tables, plots and sliders
TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("caseeval.report"), autoescape=True)
PIXELS_PER_INCH = 125


class Case(NamedTuple):
    """The page's script reads these by position."""

    confidence: float
    text: str
    predicted: str
    gold: str


@dataclass(frozen=True)
class Slider:
    """Lets the reader move a threshold, and see which cases it accepts."""

    cases: list[Case]
    threshold: float


def write_page(path: str | Path, title: str, sections: Sections, caveat: str = "") -> Path:
    """Write a report.

    Args:
        path: The HTML file.
        title: The page's heading.
        sections: Under each heading, its texts, tables, plots and sliders.
        caveat: A caution for the top of the page.

    Example:
        write_page("triage.html", "Triage", {"Result": [result, result.plot()]})
    """
    blocks = {heading: [_block(part) for part in parts] for heading, parts in sections.items()}
    page = render_template("report.html", title=title, sections=blocks, caveat=caveat)
    return workspace.write(path, page)


def render_template(name: str, **values: Any) -> str:
    return TEMPLATES.get_template(name).render(**values)


def _block(part: Any) -> dict[str, Any]:
    """A part of a section, as the template reads it."""
    if isinstance(part, Plot):
        return {
            "image": base64.b64encode(render(part, "svg")).decode(),
            "width": round(part.get_figwidth() * PIXELS_PER_INCH),
            "alt": part.axes[0].get_xlabel(),
        }
    if isinstance(part, Slider):
        return {"slider": part}
    if hasattr(part, "_repr_html_"):
        return {"html": part._repr_html_()}
    return {"text": str(part)}
