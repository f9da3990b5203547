"""One figure style, and one way to save a figure."""

import io
import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
import seaborn
from matplotlib.figure import Figure
from matplotlib.text import Text

from caseeval import workspace
from caseeval.direction import in_order
from caseeval.errors import InputError, not_one_of
from caseeval.redaction import Redactor
from caseeval.report.tables import safe_csv

WIDTHS = {"one": 3.3, "two": 6.9}  # a paper's columns, in inches
LINE_HEIGHT = 0.14  # of text, in inches
ROW_HEIGHT = 0.15  # of a ranking or a heat map
MOST_ROWS = 1000  # more would pass the largest image that matplotlib can write
# Okabe and Ito's colours. A series also has its own marker, so that it survives grey print.
COLOURS = ["#0072B2", "#D55E00", "#000000", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]
MARKERS = ["o", "s", "^", "D", "v", "P", "X", "*"]
GREY = "#666666"
GUIDE: Any = {"color": GREY, "linewidth": 0.8, "linestyle": "--"}  # a line to read the data against
BELOW: Any = "outside lower center"
STYLE: Any = {
    **seaborn.axes_style("ticks"),
    "font.family": "DejaVu Sans",  # ships with matplotlib, and covers Arabic
    "font.size": 8,
    "figure.titlesize": 8,
    "axes.titlesize": 8,
    "axes.labelsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.title_fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "caseeval",
}
# No font draws these, and XML forbids most of them.
UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# Each format, with the metadata that keeps today's date out of its bytes.
FORMATS: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


class Plot(Figure):
    """A matplotlib figure that carries the data it shows."""

    data: pd.DataFrame
    caveat = ""
    label: Text | None = None  # what stands for the x axis's label, if anything does

    def worded(self, title: str | None = None, xlabel: str | None = None) -> "Plot":
        """With another title, or another label for its x axis."""
        if title is None and xlabel is None:
            return self
        with matplotlib.rc_context(STYLE):
            if title is not None:
                self._head(title)
            labels = [own.xaxis.label for own in self.axes if own.get_xlabel()]
            for label in [self.label] if self.label else labels or [self.axes[0].xaxis.label]:
                label.set_text(label.get_text() if xlabel is None else wrap(xlabel, self._room))
            self._lay_out()
        return self

    @property
    def _room(self) -> int:
        """In characters."""
        return int(self.get_figwidth() * 15)

    def _head(self, title: str) -> None:
        texts = filter(None, [title, self.caveat and f"Caution: {self.caveat}"])
        heading = "\n".join(wrap(text, self._room, lines=4) for text in texts)
        more = len(heading.splitlines()) - len(self.get_suptitle().splitlines())
        self.set_figheight(self.get_figheight() + LINE_HEIGHT * more)
        if heading or more:
            self.suptitle(heading)

    def _lay_out(self) -> None:
        """Once: each further pass would move things slightly, and change the saved bytes."""
        self.set_layout_engine("constrained")
        self.draw_without_rendering()
        self.set_layout_engine("none")

    def save(self, name: str) -> "Plot":
        """Write figures/<name> as PDF, SVG and PNG, with its data as CSV.

        A figure that this replaces is kept in figures/earlier/. One with no data is not saved.

        >>> compare(run).plot().save("difference")
        """
        if self.data.empty:
            print(f'There is no result to draw, so "{name}" is not saved.', file=sys.stderr)
        else:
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
    with matplotlib.rc_context(STYLE):
        figure = Plot(figsize=(WIDTHS[width], height), layout="constrained")
        figure.data, figure.caveat = data.assign(caveat=caveat) if caveat else data, caveat
        figure._head(title)
        yield figure
        if data.empty:  # Bare axes would look like a result of zero.
            for axes in figure.axes:
                axes.set_visible(False)
            figure.text(0.5, 0.4, "No result to draw", horizontalalignment="center")
        figure._lay_out()


def series_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def wrap(text: object, width: int, lines: int = 3) -> str:
    """A label as it can be drawn and shared."""
    shown = UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", Redactor()(str(text)))
    return "\n".join(map(in_order, textwrap.wrap(shown, width, max_lines=lines, placeholder="…")))


def shortened(name: object, most: int) -> str:
    """A label on one line. It loses its middle, since models of one family differ at the end."""
    line, half = wrap(name, sys.maxsize), most // 2
    return line if len(line) <= most else f"{line[: half - 1]}…{line[-half:]}"


def percent(share: float, _position: object) -> str:
    return f"{share * 100:g}%"


def check_rows(count: int) -> None:
    if not 0 < count <= MOST_ROWS:
        raise InputError(f"A figure takes 1 to {MOST_ROWS} rows with a score, not {count}.")


def render(figure: Figure, kind: str, dpi: int = 300) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context(STYLE):
        figure.savefig(buffer, format=kind, dpi=dpi, metadata=FORMATS[kind])
    if kind == "svg":  # It repeats each label in a comment, also those that a user has drawn.
        return UNPRINTABLE.sub("", buffer.getvalue().decode()).encode()
    return buffer.getvalue()


def save_figure(figure: Figure, name: str, data: pd.DataFrame | None = None) -> Path:
    """Save any matplotlib figure as PDF, SVG and PNG. The same figure gives the same bytes.

    Args:
        figure: The figure to save.
        name: The files' name under figures/, without a suffix.
        data: The table behind the figure, to save beside it as CSV.

    Returns:
        The PNG's path.

    >>> save_figure(axes.figure, "lengths", run.frame[["arm", "output_tokens"]])
    """
    stem = workspace.figures() / workspace.file_name(name)
    contents: dict[str, str | bytes] = {kind: render(figure, kind) for kind in FORMATS}
    if data is not None:
        contents["csv"] = safe_csv(data)
    workspace.replace({Path(f"{stem}.{kind}"): own for kind, own in contents.items()})
    return Path(f"{stem}.png")
