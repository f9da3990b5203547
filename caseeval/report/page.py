"""One HTML file that needs no network."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from caseeval import workspace
from caseeval.analysis.comparison import compare
from caseeval.errors import InputError
from caseeval.report.figures import Plot, render
from caseeval.report.sharing import TEMPLATES
from caseeval.report.tables import Table
from caseeval.runs.run import Run

Sections = Mapping[str, Sequence[Any]]  # heading: texts, tables, plots and sliders


@dataclass(frozen=True)
class Slider:
    cases: list[list[Any]]  # confidence, text, predicted, gold
    threshold: float


def write_page(path: str | Path, title: str, sections: Sections, caveat: str = "") -> Path:
    blocks = {heading: [_block(part) for part in parts] for heading, parts in sections.items()}
    return workspace.write(
        path,
        TEMPLATES.get_template("report.html").render(title=title, sections=blocks, caveat=caveat),
    )


def run_sections(run: Run) -> Sections:
    """What can be said of any run."""
    sections: dict[str, list[Any]] = {"Trials": [Table(run.summary())]}
    try:
        result = compare(run)
    except InputError:  # one arm and one model
        return sections
    return sections | {
        "Paired comparisons": [result, result.plot()],
        "Items that flipped": [result.flips(200)],
    }


def provenance(run: Run) -> Sections:
    facts = (
        pd.json_normalize(run.record, max_level=2)
        .T.reset_index()
        .set_axis(["field", "value"], axis=1)
    )
    return {"Methods": [run.methods()], "Provenance": [Table(facts.astype(str))]}


def _block(part: Any) -> dict[str, Any]:
    if isinstance(part, Plot):
        image = base64.b64encode(render(part, "svg")).decode()
        return {
            "image": image,
            "width": round(part.get_figwidth() * 125),
            "alt": part.axes[0].get_xlabel(),
        }
    if isinstance(part, Slider):
        return {"slider": part}
    return {"html": part._repr_html_()} if hasattr(part, "_repr_html_") else {"text": str(part)}
