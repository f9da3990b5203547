"""Text in HTML, laid out by its main script. `report/static/text.js` does the same in a page.

A browser goes by the first letter, so "report.pdf" at the start turns an Arabic sentence around.
"""

import re
from collections.abc import Sequence
from html import escape
from itertools import pairwise
from typing import Literal

RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
STRETCH = re.compile(f"{RIGHT_TO_LEFT.pattern}+(?: {RIGHT_TO_LEFT.pattern}+)*")
WORD = re.compile(r"[^\W\d_](?:[^\W\d_]|[\u0591-\u05c7\u064b-\u065f])*")  # with its vowel marks
# A path, address, file name or date. Inside Arabic, its punctuation would drift to the other end.
LITERAL = re.compile(r"(?<![\w~./\\@:-])[\w~./\\@:-]*[./\\@:-]\w[\w~./\\@:?=&%#+-]*", re.ASCII)
QUOTED = re.compile(r'“[^“”\n]*”|«[^«»\n]*»|"[^"\n]*"')

Span = tuple[int, int]


def direction(text: str) -> Literal["ltr", "rtl"]:
    """The way that most of its words run. Paths do not count, and quotations only if alone."""
    if not RIGHT_TO_LEFT.search(text):
        return "ltr"
    prose = LITERAL.sub(" ", text)
    words = WORD.findall(QUOTED.sub(" ", prose)) or WORD.findall(prose)
    leftward = sum(bool(RIGHT_TO_LEFT.match(word)) for word in words)
    return "rtl" if leftward and 2 * leftward >= len(words) else "ltr"


def in_order(line: str) -> str:
    """For a figure, which goes by the first letter too. Marks keep a mostly Latin line's order."""
    if not RIGHT_TO_LEFT.search(line) or direction(line) == "rtl":
        return line
    return "\u200e" + STRETCH.sub("\\g<0>\u200e", line)


def isolated(text: str, marks: Sequence[tuple[Span, str]] = ()) -> str:
    """One line as HTML, in which each quotation and path keeps its own direction.

    Each of the `marks` is a span to highlight, with its title. They may overlap.
    """

    def within(start: int, end: int, patterns: Sequence[re.Pattern[str]]) -> str:
        if not patterns:
            return _marked(text, start, end, marks)
        pattern, *inner = patterns
        parts = []
        for match in pattern.finditer(text, start, end):
            parts.append(within(start, match.start(), inner))
            parts.append(f'<bdi dir="{direction(match[0])}">{within(*match.span(), inner)}</bdi>')
            start = match.end()
        return "".join(parts) + within(start, end, inner)

    return within(0, len(text), (QUOTED, LITERAL) if RIGHT_TO_LEFT.search(text) else ())


def inline(text: str) -> str:
    """HTML that keeps its own direction inside a line of the other."""
    return f'<bdi dir="{direction(text)}">{isolated(text)}</bdi>'


def paragraphs(text: str, marks: Sequence[tuple[Span, str]] = ()) -> str:
    """HTML in which each line has its own direction, for an element that keeps white space."""
    return "".join(html_lines(text, marks))


def html_lines(text: str, marks: Sequence[tuple[Span, str]] = ()) -> list[str]:
    lines, start = [], 0
    for line in text.split("\n"):
        own = [((first - start, last - start), title) for (first, last), title in marks]
        lines.append(f'<div dir="{direction(line)}">{isolated(line, own) or "<br>"}</div>')
        start += len(line) + 1
    return lines


def _marked(text: str, start: int, end: int, marks: Sequence[tuple[Span, str]]) -> str:
    cuts = {start, end} | {at for span, _ in marks for at in span if start < at < end}
    parts = []
    for first, last in pairwise(sorted(cuts)):
        titles = " ".join(title for span, title in marks if span[0] <= first and last <= span[1])
        part = escape(text[first:last])
        parts.append(f'<mark title="{escape(titles)}">{part}</mark>' if titles else part)
    return "".join(parts)
