"""What the preprocessor found, and what to do about it."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

# In order of precedence: the first kind that blocks decides the action.
ACTIONS = {
    "unauthorized_action": "refuse",
    "out_of_scope": "refuse",
    "contradiction": "clarify",
    "missing_recipient": "clarify",
    "missing_scope": "clarify",
    "underspecified_quantity": "clarify",
    "date_time_ambiguity": "clarify",
}
KINDS = tuple(ACTIONS)


@dataclass(frozen=True)
class Finding:
    kind: str
    span: tuple[int, int]  # in the original
    reason: str
    value: Any = None  # for a date: ISO text, a start/end range, or a tuple of readings
    blocks: bool = False


class Edit(NamedTuple):
    start: int  # in the original
    old: str
    new: str


def decide(findings: Iterable[Finding]) -> str:
    blocking = {finding.kind for finding in findings if finding.blocks}
    return (
        next((action for kind, action in ACTIONS.items() if kind in blocking), "proceed")
        if blocking
        else "proceed"
    )


@dataclass(frozen=True)
class Verdict:
    action: str  # proceed, clarify or refuse
    findings: tuple[Finding, ...]
    text: str  # the prompt for the model: balanced, and annotated in square brackets
    original: str
    question: str | None = None  # with clarify, in the prompt's language
    edits: tuple[Edit, ...] = ()
    tool: str | None = None  # the best match in the registry

    def recover(self) -> str:
        """The original, rebuilt from `text` and `edits` alone."""
        parts, at, shift = [], 0, 0
        for edit in self.edits:
            parts += [self.text[at : edit.start + shift], edit.old]
            at = edit.start + shift + len(edit.new)
            shift += len(edit.new) - len(edit.old)
        return "".join(parts) + self.text[at:]

    def to_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "edits"}
        return fields | {"findings": [vars(finding) for finding in self.findings]}

    def _repr_html_(self) -> str:
        cuts = sorted(
            {0, len(self.original), *(at for finding in self.findings for at in finding.span)}
        )
        marked = ""
        for start, end in zip(cuts, cuts[1:], strict=False):
            kinds = " ".join(
                f.kind for f in self.findings if f.span[0] <= start and end <= f.span[1]
            )
            part = escape(self.original[start:end])
            marked += f'<mark title="{kinds}">{part}</mark>' if kinds else part
        rows = "".join(
            f"<li><code>{f.kind}</code>: <bdi>{escape(f.reason)}</bdi></li>" for f in self.findings
        )
        question = f" <bdi>{escape(self.question)}</bdi>" if self.question else ""
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="max-width:44em">'
            f'<p dir="auto" style="font-size:1.15em;text-align:start">{marked}</p>'
            f"<p><b>{self.action}</b>{question}</p><ul>{rows}</ul></div>"
        )


def apply(original: str, edits: Iterable[Edit]) -> tuple[str, tuple[Edit, ...]]:
    """The edited text, and the edits that were made: of two that overlap, the earlier wins."""
    parts, made, at = [], [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, bool(edit.old), -len(edit.old))):
        if edit.start >= at:
            parts += [original[at : edit.start], edit.new]
            made.append(edit)
            at = edit.start + len(edit.old)
    return "".join(parts) + original[at:], tuple(made)
