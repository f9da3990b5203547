"""Each arm's request, with the words that set it apart from the baseline's."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate, chain, groupby, pairwise, takewhile

from caseeval.direction import Span, html_lines
from caseeval.redaction import Redactor
from caseeval.report.explorer import shortened

TOKEN = re.compile(r"\w+[ \t]*|[^\w\s][ \t]*|\s+")
LONGEST = 5000  # characters of a stretch that is all changed, or all unchanged
MOST_MATCHED = 20_000  # tokens between the first difference and the last; more are marked whole
NO_CALL = '<span class="absent">This arm made no call for this item.</span>'
CONTEXT = 2  # lines, on each side of a difference
FEWEST_FOLDED = 5  # lines
MOST_MATCHED_IN_FULL = 3000  # tokens; beyond that the commonest are passed over, to save time


@dataclass(frozen=True)
class Requests:
    """What each arm sent for one item, by its name: the baseline first, and "" for no call."""

    texts: Mapping[str, str]

    def marked(self) -> dict[str, str]:
        """As HTML. An arm has what it adds marked, and the baseline what any arm drops."""
        redact = Redactor()
        texts = {name: redact(text) for name, text in self.texts.items()}
        (baseline, first), *others = texts.items()
        dropped: list[Span] = []
        marked = {}
        for name, text in others:
            own_dropped, added = _changes(first, text) if first and text else ([], [])
            dropped += own_dropped
            marked[name] = _html(text, added, "added")
        return {baseline: _html(first, dropped, "dropped"), **marked}


def _html(text: str, spans: Sequence[Span], title: str) -> str:
    """Long stretches without a difference are folded, so that the differences are in view."""
    if not text:
        return NO_CALL
    text, spans = _shortened(text, spans)
    lines = html_lines(text, [(span, title) for span in spans])
    near = {
        number
        for start, end in spans
        for number in range(
            text.count("\n", 0, start) - CONTEXT, text.count("\n", 0, end) + CONTEXT + 1
        )
    }
    parts = []
    for is_near, numbers in groupby(range(len(lines)), lambda number: number in near):
        stretch = [lines[number] for number in numbers]
        html = "".join(stretch)
        if spans and not is_near and len(stretch) >= FEWEST_FOLDED:
            html = f"<details><summary>{len(stretch)} unchanged lines</summary>{html}</details>"
        parts.append(html)
    return "".join(parts)


def _shortened(text: str, spans: Sequence[Span]) -> tuple[str, list[Span]]:
    """Each long stretch loses its middle, so that no difference is lost."""
    cuts = sorted({0, len(text), *chain(*spans)})
    parts = [shortened(text[start:end], LONGEST) for start, end in pairwise(cuts)]
    for at, stretch in enumerate(pairwise(cuts)):
        if stretch in spans and parts[at].isspace():  # Nothing else would show the mark.
            parts[at] = parts[at].replace("\n", "↵\n")
    moved = dict(zip(cuts, accumulate(map(len, parts), initial=0), strict=True))
    return "".join(parts), [(moved[start], moved[end]) for start, end in spans]


def _changes(before: str, after: str) -> tuple[list[Span], list[Span]]:
    """The spans that each text alone has. An empty one is where the other adds something."""
    old, new = TOKEN.findall(before), TOKEN.findall(after)
    words = [[token.strip(" ") for token in own] for own in (old, new)]
    a, b = (old, new) if words[0] == words[1] else words  # Spaces count if nothing else differs.
    head = _shared(a, b)
    tail = _shared(a[head:][::-1], b[head:][::-1])
    a, b = (own[head : len(own) - tail] for own in (a, b))
    changes = [(0, len(a), 0, len(b))]
    if len(a) + len(b) <= MOST_MATCHED:
        matcher = SequenceMatcher(None, a, b, autojunk=len(b) > MOST_MATCHED_IN_FULL)
        changes = [change[1:] for change in matcher.get_opcodes() if change[0] != "equal"]
    dropped = _spans(old, [(head + start, head + end) for start, end, _, _ in changes])
    added = _spans(new, [(head + start, head + end) for _, _, start, end in changes])
    return dropped, added


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _spans(tokens: Sequence[str], stretches: Sequence[Span]) -> list[Span]:
    offsets = list(accumulate(map(len, tokens), initial=0))
    return [(offsets[start], offsets[end]) for start, end in stretches]
