"""One figure style, and one way to save a figure."""

import io
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
import seaborn
from matplotlib.figure import Figure

from caseeval import workspace
from caseeval.errors import InputError, not_one_of
from caseeval.report.tables import safe_csv

WIDTHS = {"one": 3.3, "two": 6.9}  # columns, in inches
# Okabe and Ito's colours. Each series also has its own marker and dashes, so that it survives grey print.
COLOURS = ["#0072B2", "#D55E00", "#000000", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]
MARKERS = ["o", "s", "^", "D", "v", "P", "X", "*"]
DASHES = ["-", "--", "-.", ":"]
STYLE: Any = {
    **seaborn.axes_style("ticks"),
    **dict.fromkeys(["font.size", "axes.labelsize", "axes.titlesize", "figure.titlesize"], 8),
    **dict.fromkeys(
        ["xtick.labelsize", "ytick.labelsize", "legend.fontsize", "legend.title_fontsize"], 7
    ),
    "font.family": "DejaVu Sans",  # ships with matplotlib, and covers Arabic
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "caseeval",
}
UNDATED: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


class Plot(Figure):
    """A matplotlib figure that carries the data it shows."""

    data: pd.DataFrame

    def save(self, name: str) -> "Plot":
        """Write figures/<name> as PDF, SVG and PNG, with its data as CSV."""
        save_figure(self, name, self.data)
        return self

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return render(self, "png", dpi=150), {"width": round(self.get_figwidth() * 115)}


@contextmanager
def plot(
    data: pd.DataFrame, width: str, height: float, title: str = "", caveat: str = ""
) -> Iterator[Plot]:
    """Draw inside this. `height` is for the axes; the title and the caveat add their own."""
    if width not in WIDTHS:
        raise InputError(not_one_of("width", width, WIDTHS))
    heading = "\n".join(
        wrap(text, int(WIDTHS[width] * 15), 4)
        for text in (title, caveat and f"Caution: {caveat}")
        if text
    )
    with matplotlib.rc_context(STYLE):
        figure = Plot(
            figsize=(WIDTHS[width], height + 0.14 * len(heading.splitlines())), layout="constrained"
        )
        figure.data = data.assign(caveat=caveat) if caveat else data
        if heading:
            figure.suptitle(heading)
        yield figure
        # Lay out once: each further pass would move things slightly, and change the saved bytes.
        figure.draw_without_rendering()
        figure.set_layout_engine("none")


def series_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def wrap(text: object, width: int, lines: int = 3) -> str:
    return textwrap.fill(str(text), width, max_lines=lines, placeholder="…")


def render(figure: Figure, kind: str, dpi: int = 300) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context(STYLE):
        figure.savefig(buffer, format=kind, dpi=dpi, metadata=UNDATED[kind])
    return buffer.getvalue()


def save_figure(figure: Figure, name: str, data: pd.DataFrame | None = None) -> Path:
    """Save any matplotlib figure under figures/. The same figure gives the same bytes."""
    stem = workspace.figures() / workspace.file_name(name)
    for kind in UNDATED:
        path = workspace.write(f"{stem}.{kind}", render(figure, kind))
    if data is not None:
        workspace.write(f"{stem}.csv", safe_csv(data))
    return path
