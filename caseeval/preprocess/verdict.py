"""What the preprocessor found, and what to do about it."""

from collections.abc import Callable, Iterable
from dataclasses import InitVar, dataclass
from typing import Any, NamedTuple

from caseeval.direction import inline, paragraphs
from caseeval.errors import InputError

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
# Only a call can have these: a value that its schema rules out, and any other that nobody gave.
CALL_ACTIONS = {"invalid_call": "clarify", "missing_information": "clarify"}
PRECEDENCE = (*ACTIONS, *CALL_ACTIONS)


@dataclass(frozen=True)
class Finding:
    """Something in a prompt that is unclear or not allowed, or that the rules have filled in."""

    kind: str  # one of KINDS, or of CALL_ACTIONS
    span: tuple[int, int]  # in the original
    reason: str
    value: Any = None  # for a date: ISO text, a start/end range, or a tuple of readings
    blocks: bool = False  # it keeps the prompt from the model


class Edit(NamedTuple):
    start: int  # in the original
    old: str
    new: str


@dataclass(frozen=True)
class Verdict:
    """Whether a prompt can go to an agent, why, and in what words."""

    action: str  # proceed, clarify or refuse
    findings: tuple[Finding, ...]
    text: str  # the prompt for the model: balanced, and annotated in square brackets
    original: str
    question: str | None = None  # with clarify, in the prompt's language
    edits: tuple[Edit, ...] = ()
    tool: str | None = None  # the best match in the registry
    # From an answer to the next verdict. It is no field, so it is not compared, shown or exported.
    resume: InitVar[Callable[[str], "Verdict"] | None] = None

    def __post_init__(self, resume: Callable[[str], "Verdict"] | None) -> None:
        vars(self)["resume"] = resume

    def answer(self, text: str) -> "Verdict":
        """The verdict for the request together with the user's answer, with the same settings.

        Args:
            text: What the user said to `question`. It cannot lift a refusal.

        >>> from caseeval import preprocess
        >>> preprocess("Email him the slides").answer("Omar").action
        'proceed'
        """
        resume: Callable[[str], Verdict] | None = vars(self).get("resume")
        if resume is None:
            raise InputError("This verdict does not hold its settings. Check the request again.")
        if not isinstance(text, str):
            raise InputError(f"An answer must be text, not {type(text).__name__}.")
        return resume(text)

    def recover(self) -> str:
        """The original, rebuilt from `text` and `edits` alone."""
        undoing, growth = [], 0
        for edit in self.edits:
            undoing.append(Edit(edit.start + growth, old=edit.new, new=edit.old))
            growth += len(edit.new) - len(edit.old)
        return edited(self.text, undoing)

    def to_json(self) -> dict[str, Any]:
        """Every field but `edits`, as plain values."""
        left_out = ("edits", "resume")
        fields = {name: value for name, value in vars(self).items() if name not in left_out}
        return fields | {"findings": [vars(finding) for finding in self.findings]}

    def _repr_html_(self) -> str:
        marked = paragraphs(self.original, [(own.span, own.kind) for own in self.findings])
        question = f" {inline(self.question)}" if self.question else ""
        rows = "".join(
            f"<li><code>{finding.kind}</code>: {inline(finding.reason)}</li>"
            for finding in self.findings
        )
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="max-width:44em">'
            f'<div style="font-size:1.15em;text-align:start">{marked}</div>'
            f"<p><b>{self.action}</b>{question}</p><ul>{rows}</ul></div>"
        )


def decide(findings: Iterable[Finding]) -> str:
    """A refusal outranks a question, and a prompt that nothing blocks proceeds."""
    blocking = [finding.kind for finding in findings if finding.blocks]
    if not blocking:
        return "proceed"
    return (ACTIONS | CALL_ACTIONS)[min(blocking, key=PRECEDENCE.index)]


def edited(text: str, edits: Iterable[Edit]) -> str:
    """The text after `edits`, which are in order and do not overlap."""
    parts, at = [], 0
    for edit in edits:
        parts += [text[at : edit.start], edit.new]
        at = edit.start + len(edit.old)
    return "".join(parts) + text[at:]
