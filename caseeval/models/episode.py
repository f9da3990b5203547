"""What came of a tool loop."""

from dataclasses import dataclass, field
from typing import Any, Literal

from caseeval.models.messages import Json

Ending = Literal[
    "answer",  # the model replied with no call
    "until",  # the caller's condition was met
    "question",  # nobody answered it
    "max_turns",
    "invalid",
    "truncated",
    "dry_run",
]


@dataclass(frozen=True)
class Step:
    """A call that the model made, and what the model was told of it."""

    name: str
    arguments: Json
    result: Any  # as plain JSON
    is_error: bool = False


@dataclass
class Episode:
    """What came of `model.act`.

    Attributes:
        text: The model's last words, or the question that the episode ended on.
        calls: The calls that ran, in order, each with `.name`, `.arguments` and `.result`.
        stopped: The calls that never ran, each with the reason as its `.result`.
        questions: What the user was asked, by the model or by the check.
        answers: What the user replied.
        ending: Why the loop ended.
    """

    text: str = ""
    calls: list[Step] = field(default_factory=list)
    stopped: list[Step] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)
    answers: list[str] = field(default_factory=list)
    ending: Ending | None = None  # None while it goes on

    @property
    def finished(self) -> bool:
        """It came to its own end: not to an open question, `max_turns` or an unusable reply."""
        return self.ending in ("answer", "until")

    @classmethod
    def from_json(cls, data: Json) -> "Episode":
        steps: Json = {name: [Step(**step) for step in data[name]] for name in ("calls", "stopped")}
        return cls(**(data | steps))
