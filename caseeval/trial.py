"""A trial: an arm on an item with a model, and the calls that it made."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from caseeval.errors import UNFINISHED, Status
from caseeval.models.messages import ARGUMENTS, CallError, Json, Reply, Request, Skipped

Mark = bool | float | str | None


FAILED = "no reply"
KEYS = ("item", "arm", "model", "repeat", "status", "output")
MEASURES = (
    *("calls", "stored_calls"),
    *("input_tokens", "output_tokens", "tokens"),
    *("cost", "latency", "batched", "error"),
)
JUDGE_MEASURES = ("judge_calls", "judge_tokens", "judge_cost")  # only where a judge was asked


@dataclass(frozen=True, slots=True)
class Call:
    """A request and its reply."""

    key: str  # in the call store
    request: Request
    reply: Reply
    is_judge: bool = False  # the grader asked, and not the arm
    helper: str | None = None  # who was asked, unless that is the trial's own model or judge
    is_redacted: bool = False  # its file has it without a secret

    @property
    def is_to_a_function(self) -> bool:
        return any(own["role"] == ARGUMENTS for own in self.request.messages[:1])

    def to_json(self) -> Json:
        fields = {"key": self.key, "request": self.request.to_json(), "reply": self.reply.to_json()}
        marks = {"judge": self.is_judge, "helper": self.helper, "redacted": self.is_redacted}
        return fields | {name: value for name, value in marks.items() if value}

    @classmethod
    def from_json(cls, data: Json) -> "Call":
        request, reply = Request(**data["request"]), Reply.from_json(data["reply"])
        return cls(
            data["key"], request, reply, "judge" in data, data.get("helper"), "redacted" in data
        )


class Place(NamedTuple):
    """Which trial of a run this is."""

    item: str
    arm: str
    model: str
    repeat: int


@dataclass
class Trial:
    item: str
    arm: str
    model: str
    repeat: int
    status: Status = "skipped"
    output: Any = None  # as plain JSON
    scores: dict[str, Mark] = field(default_factory=dict)
    error: str | None = None
    seconds: float | None = None  # the whole arm, in a timed run
    calls: list[Call] = field(default_factory=list)
    answered: bool = False  # the arm gave an output to grade, whatever became of the grading
    exact: Any = None  # the output in full, where plain JSON changes it
    # Calls that were sent and got no reply, as JSON, each with how many `calls` came "before".
    failed: list[Json] = field(default_factory=list)

    @property
    def place(self) -> Place:
        return Place(self.item, self.arm, self.model, self.repeat)

    @property
    def is_finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def arm_calls(self) -> list[Call]:
        return [call for call in self.calls if not call.is_judge]

    @property
    def judge_calls(self) -> list[Call]:
        return [call for call in self.calls if call.is_judge]

    @property
    def sent(self) -> list[Call]:
        """Every call in order. One that failed has an empty reply, which stopped as `FAILED`."""
        calls = list(self.calls)
        for own in reversed(self.failed):
            calls.insert(own["before"], Call.from_json(own))
        return calls

    def end(self, status: Status, error: str) -> None:
        """End the trial with no scores."""
        self.status, self.error, self.scores = status, error, {}

    def fail(self, failure: CallError | Skipped) -> None:
        self.end("skipped" if isinstance(failure, Skipped) else "error", str(failure))


def with_inner(calls: Iterable[Call]) -> Iterator[Call]:
    """Each call, and after it those that were made in order to answer it."""
    for call in calls:
        yield call
        for inner in call.reply.within:
            yield from with_inner([replace(Call.from_json(inner), is_judge=call.is_judge)])


def calls_of(trials: Iterable[Trial]) -> Iterator[Call]:
    return with_inner(call for trial in trials for call in trial.calls)


def paid_for(calls: Iterable[Call]) -> list[Call]:
    """Each once. Equal calls share a reply, except in a timed run."""
    return list({(call.key, call.reply.latency): call for call in calls}.values())


def replies_of(calls: Iterable[Call]) -> dict[str, Reply]:
    return {call.key: call.reply for call in calls}


def report_unfinished(trials: Sequence[Trial]) -> None:
    """Say on standard error how many trials are unfinished, for the commonest reasons."""
    reasons = Counter(trial.error for trial in trials if not trial.is_finished)
    for reason, count in reasons.most_common(5):
        print(f"{count} of {len(trials)} trials are unfinished. {reason}", file=sys.stderr)


def score_names(trials: Iterable[Trial]) -> list[str]:
    return list({name: None for trial in trials for name in trial.scores})


def leave_out_silent_models(trials: Sequence[Trial]) -> None:
    """A model that was asked and never answered has no rate, whatever an arm settled without it."""
    failures = {
        trial.model: trial.error
        for trial in reversed(trials)
        if trial.error and not trial.is_finished and not trial.answered
    }
    if not failures:
        return
    silent = failures.keys() - {trial.model for trial in trials if trial.arm_calls}
    for trial in trials:
        if trial.model in silent and trial.is_finished:
            trial.answered = False
            trial.end("skipped", f"Left out, as the model never answered. {failures[trial.model]}")
