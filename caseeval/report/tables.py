"""A table that shows well in a notebook or a terminal, and exports as Markdown, CSV and LaTeX."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import Any

import pandas as pd

from caseeval import workspace

Format = str | Callable[[Any], str]
PERCENT = "{:.1%}"
# Shrinks a wide table to the line where graphicx is loaded, and still compiles where it is not.
FIT_WIDTH = r"\providecommand{\resizebox}[3]{#3}\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
    }
    | {
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "−": "$-$",
        "\n": " ",
        "\r": " ",
    }
)


def points(fraction: float) -> str:
    return f"{fraction * 100:+.1f}"


def p_value(p: float) -> str:
    return "<0.0001" if p < 0.0001 else f"{p:.3g}"


def safe_csv(frame: pd.DataFrame) -> str:
    """A spreadsheet would run a text that starts with = + - or @, so it gets a leading apostrophe."""

    def inert(value: Any) -> Any:
        return (
            f"'{value}"
            if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
            else value
        )

    return frame.map(inert).rename(columns=inert).to_csv(index=False, lineterminator="\n")


@dataclass(repr=False, eq=False)
class Table:
    """`frame` keeps the numbers. `formats` only says how to show them."""

    frame: pd.DataFrame
    caption: str = ""
    formats: Mapping[str, Format] = field(default_factory=dict)

    @property
    def shown(self) -> pd.DataFrame:
        def text(value: Any, form: Format | None) -> str:
            if pd.isna(value) is True:
                return "n/a"
            if form is None or isinstance(value, str):
                return f"{value:.3f}" if isinstance(value, float) else str(value)
            return form.format(value) if isinstance(form, str) else form(value)

        columns = {
            str(name): [text(v, self.formats.get(name)) for v in self.frame[name]]
            for name in self.frame
        }
        return pd.DataFrame(columns, dtype=object)

    def to_markdown(self) -> str:
        def inert(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", " ".join(text.split()))

        body = (
            self.shown.map(inert)
            .rename(columns=inert)
            .to_markdown(index=False, disable_numparse=True)
        )
        return f"{body}\n\n{inert(self.caption)}".strip()

    def to_csv(self) -> str:
        return safe_csv(self.frame)

    def to_latex(self) -> str:
        """A booktabs table. Arabic text needs XeLaTeX or LuaLaTeX."""
        shown = self.shown
        head, *rows = (
            " & ".join(cell.translate(LATEX) for cell in row) + r" \\"
            for row in [shown.columns, *shown.values]
        )
        align = "".join(
            "r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in self.frame.dtypes
        )
        caption = [rf"\caption{{{self.caption.translate(LATEX)}}}"] if self.caption else []
        body = [
            rf"\begin{{tabular}}{{{align}}}",
            r"\toprule",
            head,
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}",
        ]
        if len(head) > 100:
            body = [FIT_WIDTH, *body[:-1], body[-1] + "}"]
        return "\n".join(
            [
                r"\begin{table}",
                r"\centering\small",
                *caption,
                r"\smallskip",
                *body,
                r"\end{table}",
                "",
            ]
        )

    def save(self, name: str) -> "Table":
        """Write reports/tables/<name> as .md, .csv and .tex."""
        stem = workspace.reports() / "tables" / workspace.file_name(name)
        for suffix, text in {
            "md": self.to_markdown() + "\n",
            "csv": self.to_csv(),
            "tex": self.to_latex(),
        }.items():
            workspace.write(f"{stem}.{suffix}", text)
        return self

    def __repr__(self) -> str:
        shown = self.shown.map(
            lambda text: re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)
        )  # no terminal codes
        return f"{shown.to_markdown(index=False, tablefmt='simple', disable_numparse=True)}\n{self.caption}".strip()

    def _repr_html_(self) -> str:
        shown = self.shown
        head = "".join(
            f'<th style="text-align:start">{escape(name)}</th>' for name in shown.columns
        )
        cell = '<td dir="auto" style="text-align:start">{}</td>'
        body = "".join(
            f"<tr>{''.join(cell.format(escape(text)) for text in row)}</tr>" for row in shown.values
        )
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto"><table><thead><tr>{head}</tr></thead>'
            f"<tbody>{body}</tbody></table><p>{escape(self.caption)}</p></div>"
        )
