"""A table that shows well in a notebook or a terminal, and exports as Markdown, CSV and LaTeX."""

import io
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from caseeval import workspace
from caseeval.direction import direction, isolated
from caseeval.errors import InputError
from caseeval.redaction import Secrets

Format = str | Callable[[Any], str]
PERCENT = "{:.1%}"
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")  # the start of a cell that a spreadsheet would run
MARKDOWN_MARKUP = re.compile(r"[\\`*_\[\]<>|$&~]")
TERMINAL_CODES = re.compile(r"[\x00-\x1f\x7f-\x9f]+")
LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # special after a row's \\
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "\N{EN DASH}": "--",
    }
)
QUOTED = re.compile(r'"([^"]*)"')  # LaTeX prints a straight quotation mark as a closing one
LABEL = re.compile(r"[\w:.-]+", re.ASCII)
# Shrinks a wide table to the line where graphicx is loaded, and still compiles where it is not.
FIT_WIDTH = (
    r"\providecommand{\resizebox}[3]{#3}"
    r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
)

SUFFIXES = (".xlsx", ".csv")
LONGEST = 32_000  # UTF-16 units, of which Excel's cell holds 32,767
CUT = "\n[… the middle is left out, as a cell cannot hold it …]\n"
# A workbook cannot hold control characters, so each becomes its picture, as ␛ for escape.
CONTROL_PICTURES = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"}
NOT_A_CHARACTER = re.compile(r"[\ud800-\udfff\ufffe\uffff]")
NARROWEST, WIDEST = 12, 70  # a column, in characters


def points(fraction: float) -> str:
    """A difference of rates in percentage points: 0.125 is "+12.5"."""
    is_tiny = 1e-9 < abs(fraction) < 0.0005  # It would show as 0.0.
    return f"{fraction * 100:+.2g}" if is_tiny else f"{round(fraction * 100, 9) + 0.0:+.1f}"


def p_value(p: float) -> str:
    return "<0.0001" if p < 0.0001 else f"{p:.3g}"


def safe_csv(frame: pd.DataFrame) -> str:
    """CSV in which a text that a spreadsheet would run has a leading apostrophe."""
    inert = frame.map(Secrets().throughout).map(_spreadsheet_text)
    return inert.rename(columns=_spreadsheet_text).to_csv(index=False, lineterminator="\n")


@dataclass(repr=False, eq=False)
class Table:
    """A table for a notebook, a terminal or a paper.

    Args:
        frame: The numbers, which are kept as they are.
        caption: Shown with the table, except in CSV.
        formats: How to show a column: a format string, or a function from a value to text.
        blank: Shown for a missing value.
        bold: Cells to set in bold, each as its row's position and its column's name. Plain text
            marks them with an asterisk.
        notes: What CSV, which has no caption, carries in a last column.
        title: A short caption for LaTeX, which then has the notes under the table.

    >>> Table(run.summary(), "Trials per arm.", {"correct": "{:.1%}"}).save("trials")
    """

    frame: pd.DataFrame
    caption: str = ""
    formats: Mapping[str, Format] = field(default_factory=dict)
    blank: str = "n/a"
    bold: Collection[tuple[int, str]] = ()
    notes: Sequence[str] = ()
    title: str = ""

    @property
    def shown(self) -> pd.DataFrame:
        """The frame with every name and value as text."""
        columns = {
            str(name): [
                _cell_text(value, self.formats.get(name), self.blank) for value in self.frame[name]
            ]
            for name in self.frame
        }
        return pd.DataFrame(Secrets().throughout(columns), dtype=object)

    def to_markdown(self) -> str:
        inert = self._written(_markdown_text, bold="**{}**").rename(columns=_markdown_text)
        body = inert.to_markdown(index=False, disable_numparse=True)
        return f"{body}\n\n{_markdown_text(self.caption)}".strip()

    def to_csv(self) -> str:
        notes = {"notes": " ".join(self.notes)} if self.notes else {}
        return safe_csv(self.frame.assign(**notes))

    def to_latex(self, caption: str | None = None, label: str | None = None) -> str:
        """A booktabs table. Arabic text needs XeLaTeX or LuaLaTeX."""
        if label and not LABEL.fullmatch(label):
            raise InputError(f'label is {label!r}. Use letters, digits and :-_. as in "tab:main".')
        shorter = caption or self.title
        lines = [r"\begin{table}", r"\centering\small"]
        if shorter or self.caption:
            lines.append(rf"\caption{{{_latex_prose(shorter or self.caption)}}}")
        lines += [rf"\label{{{label}}}"] if label else []
        lines += [r"\smallskip", self._tabular()]
        if shorter and self.notes:
            notes = _latex_prose(" ".join(self.notes))
            lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {notes}}}")
        return "\n".join([*lines, r"\end{table}", ""])

    def save(self, name: str) -> "Table":
        """Write reports/tables/<name> as .md, .csv and .tex."""
        stem = workspace.reports() / "tables" / workspace.file_name(name)
        contents = {"md": self.to_markdown() + "\n", "csv": self.to_csv(), "tex": self.to_latex()}
        workspace.replace({Path(f"{stem}.{kind}"): own for kind, own in contents.items()})
        return self

    def _written(self, inert: Callable[[str], str], bold: str) -> pd.DataFrame:
        """The cells in one markup, in which `inert` keeps text as text."""
        cells = self.shown.map(inert)
        for row, column in self.bold:
            cells.loc[row, column] = bold.format(cells.loc[row, column])
        return cells

    def _tabular(self) -> str:
        cells = self._written(_latex_text, bold=r"\textbf{{{}}}")
        is_numeric = pd.api.types.is_numeric_dtype
        alignment = "".join("r" if is_numeric(kind) else "l" for kind in self.frame.dtypes)
        lines = [
            FIT_WIDTH,
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            _latex_row(map(_latex_text, cells.columns)),
            r"\midrule",
            *map(_latex_row, cells.values),
            r"\bottomrule",
            r"\end{tabular}}",
        ]
        return "\n".join(lines)

    def __repr__(self) -> str:
        inert = self._written(lambda text: TERMINAL_CODES.sub(" ", text), bold="{}*")
        body = inert.to_markdown(index=False, tablefmt="simple", disable_numparse=True)
        return f"{body}\n{self.caption}".strip()

    def _repr_html_(self) -> str:
        cells = self._written(isolated, bold="<b>{}</b>")
        shown = self.shown
        header = _html_row("th", shown.columns, map(isolated, shown.columns))
        body = "".join(
            _html_row("td", *row) for row in zip(shown.values, cells.values, strict=True)
        )
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">'
            f"<table><thead>{header}</thead><tbody>{body}</tbody></table>"
            f"<p>{isolated(self.caption)}</p></div>"
        )


def _cell_text(value: Any, form: Format | None, blank: str) -> str:
    if pd.isna(value) is True:  # For a list, isna gives an array.
        return blank
    if isinstance(value, str):
        return str(value)
    if form is None:
        return f"{value:.3f}" if isinstance(value, float) else str(value)
    return form.format(value) if isinstance(form, str) else form(value)


def _spreadsheet_text(value: Any) -> Any:
    if isinstance(value, str) and FORMULA.match(value):
        return f"'{value}"
    return value


def _markdown_text(text: str) -> str:
    one_line = " ".join(text.split())
    return MARKDOWN_MARKUP.sub(r"\\\g<0>", one_line)


def _latex_text(text: str) -> str:
    return TERMINAL_CODES.sub(" ", text).translate(LATEX_ESCAPES)


def _latex_prose(text: str) -> str:
    return QUOTED.sub(r"``\1''", _latex_text(text))


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _html_row(tag: str, texts: Iterable[str], markup: Iterable[str]) -> str:
    cells = (
        f'<{tag} dir="{direction(text)}" style="text-align:start">{written}</{tag}>'
        for text, written in zip(texts, markup, strict=True)
    )
    return f"<tr>{''.join(cells)}</tr>"


def write_sheet(path: Path, rows: list[dict[str, str]]) -> None:
    """Write CSV if the name ends so, and else a workbook."""
    rows = Secrets().throughout(rows)
    whole = pd.DataFrame([list(map(_printable, row.values())) for row in rows])
    whole.columns = list(map(_printable, rows[0]))
    cells = whole.map(_fitting)
    if cut := int((cells != whole).to_numpy().sum()):
        warnings.warn(
            f"{path.name}: the middle of {cut} cells is left out, as they are over {LONGEST:,} "
            "characters long.",
            stacklevel=2,
        )
    is_csv = path.suffix.lower() == ".csv"
    # Excel reads a CSV file as UTF-8 only if it starts with the mark.
    workspace.write(path, safe_csv(cells).encode("utf-8-sig") if is_csv else _workbook(cells))


def _printable(text: str) -> str:
    text = re.sub(r"\r\n?", "\n", text).translate(CONTROL_PICTURES)
    return NOT_A_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", text)


def _fitting(text: str) -> str:
    units = text.encode("utf-16-le")  # two bytes each
    if len(units) <= 2 * LONGEST:
        return text
    return CUT.join(
        end.decode("utf-16-le", "ignore") for end in (units[:LONGEST], units[-LONGEST:])
    )


def _workbook(cells: pd.DataFrame) -> bytes:
    import openpyxl
    from openpyxl.styles import Alignment, Font

    book = openpyxl.Workbook()
    sheet = book.active
    wrapped = Alignment(wrap_text=True, vertical="top")
    for column, (name, texts) in enumerate(cells.items(), 1):
        for row, text in enumerate([name, *texts], 1):
            if text:
                cell = sheet.cell(row, column, text)
                cell.data_type = "s"  # openpyxl takes "=1+1" for a formula, and "#N/A" for an error
                cell.quotePrefix = True  # as Excel would, once someone edits the cell
                cell.alignment = wrapped
        heading = sheet.cell(1, column)
        heading.font = Font(bold=True)
        width = min(max(texts.str.len().max() + 2, NARROWEST), WIDEST)
        sheet.column_dimensions[heading.column_letter].width = width
    sheet.freeze_panes = "A2"
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()
