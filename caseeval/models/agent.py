"""The tool loop, and its episode. It knows a model only as a function from messages to a reply."""

import inspect
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, Literal

from caseeval.errors import InputError, Invalid, StorageError, not_one_of
from caseeval.models.messages import CallError, Json, Message, Reply, Skipped, Tool, ToolCall
from caseeval.models.results import as_json, as_text, described
from caseeval.models.tools import BadArguments, Function, as_function, waited_for
from caseeval.preprocess import Verdict, check_call, local_time
from caseeval.preprocess.guard import Guard
from caseeval.redaction import Secrets

User = Callable[[str], Any]
Check = Callable[[list[Message], str, Json], Verdict]
# A tool that asks a model can meet these. They are the run's business, and not the model's.
OUR_FAILURES = (CallError, Skipped, InputError, StorageError, Invalid)
ANSWERED = "The call was not run. The user was asked: {question}\nThe user answered: {answer}"
TOO_EARLY = "The call was not run, since you had not seen the answer. Make it again if it is right."


Ending = Literal[
    "answer",  # the model replied with no call
    "until",  # the caller's condition was met
    "question",  # nobody answered it
    "max_turns",
    "invalid",
    "truncated",
    "dry_run",
]


def _question_in(arguments: Json) -> Callable[[], str]:
    question = arguments.get("question")
    if not isinstance(question, str) or not question.strip():
        raise BadArguments("question: Give the question as text")
    return lambda: question


ASK_USER = Function(
    Tool(
        name="ask_user",
        description="Ask the user one clarifying question.",
        parameters={
            "type": "object",
            "properties": {"question": {"type": "string"}},
            "required": ["question"],
        },
    ),
    bind=_question_in,
)


def functions_by_name(
    tools: Sequence[Callable[..., Any] | Function], user: User | None
) -> dict[str, Function]:
    if not isinstance(tools, Sequence) or isinstance(tools, str):
        raise InputError("Give tools as a list of functions, as in [send_message].")
    functions = [as_function(tool) for tool in tools]
    if user is not None and not callable(user):
        raise InputError("user must be a function from a question to its answer.")
    if user and ASK_USER not in functions:
        functions.append(ASK_USER)
    names = [function.tool["name"] for function in functions]
    repeated = [name for name in names if names.count(name) > 1]
    if repeated:
        raise InputError(f'Two tools are named "{repeated[0]}". Rename one.')
    return dict(zip(names, functions, strict=True))


def bound_check(
    check: bool | Callable[..., Verdict] | None,
    tools: list[Tool],
    now: datetime | str | None,
    timezone: str | None,
) -> Check | None:
    """The check, with those of the tools and the clock that it takes and does not yet have."""
    local_time(now, timezone)  # a mistake in these is found before the first call
    if not check:
        return None
    if check is True or check is check_call:
        return Guard(tools, now, timezone)
    if not callable(check):
        raise InputError("check must be True, or a function with the arguments of check_call.")
    parameters = inspect.signature(check).parameters
    takes_any = any(own.kind is own.VAR_KEYWORD for own in parameters.values())
    bound = check.keywords if isinstance(check, partial) else {}
    context: Json = {
        name: value
        for name, value in {"tools": tools, "now": now, "timezone": timezone}.items()
        if (takes_any or name in parameters) and name not in bound
    }
    return partial(check, **context)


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
        messages: The conversation without `system`. Add a message, and give it to `act` to go on.
    """

    text: str = ""
    calls: list[Step] = field(default_factory=list)
    stopped: list[Step] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)
    answers: list[str] = field(default_factory=list)
    ending: Ending | None = None  # None while it goes on
    messages: list[Message] = field(default_factory=list, repr=False, compare=False)

    @property
    def finished(self) -> bool:
        """It came to its own end: not to an open question, `max_turns` or an unusable reply."""
        return self.ending in ("answer", "until")

    @classmethod
    def from_json(cls, data: Json) -> "Episode":
        steps: Json = {name: [Step(**step) for step in data[name]] for name in ("calls", "stopped")}
        return cls(**(data | steps))


@dataclass
class Loop:
    """One episode in the making."""

    ask: Callable[[list[Message]], Reply]
    functions: dict[str, Function]
    messages: list[Message]
    # The conversation that the check reads. It leaves out stopped calls and what we said of them,
    # since a message that quotes an invented value would ground it on the next try.
    evidence: list[Message]
    user: User | None
    check: Check | None
    is_question: Callable[[str], bool] | None
    until: Callable[[Episode], object] | None
    is_dry_run: bool
    episode: Episode = field(default_factory=Episode)

    def run(self, max_turns: int) -> Episode:
        self.episode.messages = self.messages
        for _ in range(max_turns):
            self._take_turn()
            if self.episode.ending:
                return self.episode
        self.episode.ending = "max_turns"
        return self.episode

    def _take_turn(self) -> None:
        reply = self.ask(self.messages)
        self.episode.text = reply.text
        self.messages.append(reply.message)
        if reply.status != "ok":
            self.episode.ending = reply.status
        elif not reply.tool_calls and not (self.is_question and self.is_question(reply.text)):
            self.episode.ending = "answer"
        elif self.is_dry_run:
            self.episode.ending = "dry_run"
        elif reply.tool_calls:
            self._take_calls(reply.tool_calls)
        elif (answer := self._put_to_user(reply.text)) is not None:
            self.messages.append(Message(role="user", content=answer))
        if not self.episode.ending and self.until and self.until(self.episode):
            self.episode.ending = "until"

    def _take_calls(self, calls: list[ToolCall]) -> None:
        """A call that follows a question was written without its answer, which may be no."""
        has_asked = False
        for call in calls:
            is_a_question = self.functions.get(call.name) is ASK_USER
            is_early = has_asked and not is_a_question and not self.episode.ending
            self.messages.append(self._stop(call, TOO_EARLY) if is_early else self._result_of(call))
            has_asked |= is_a_question

    def _result_of(self, call: ToolCall) -> Message:
        if self.episode.ending:
            return self._stop(call, "The call was not run, since a question is open.")
        if call.name not in self.functions:
            return self._stop(call, not_one_of("The tool", call.name, self.functions))
        function = self.functions[call.name]
        try:
            ready = function.bind(call.arguments)
        except BadArguments as error:
            return self._stop(call, f"The call was not run. Its arguments are invalid. {error}.")
        if function is ASK_USER:
            return call.answered(self._put_to_user(str(ready())))
        return self._objection_to(call) or self._execute(call, ready)

    def _objection_to(self, call: ToolCall) -> Message | None:
        if self.check is None:
            return None
        verdict = waited_for(self.check(list(self.evidence), call.name, deepcopy(call.arguments)))
        action = getattr(verdict, "action", None)
        if action not in ("proceed", "clarify", "refuse"):
            raise InputError(
                f"check must return a verdict, as check_call does, not {verdict!r:.80}."
            )
        if action == "proceed":
            return None
        if action == "refuse" or not verdict.question:
            reasons = [f"{finding.reason}." for finding in verdict.findings if finding.blocks]
            return self._stop(call, " ".join(["The call was refused.", *reasons]))
        answer = self._put_to_user(verdict.question)
        if answer is None:
            return self._stop(call, verdict.question)
        said = ANSWERED.format(question=verdict.question, answer=answer)
        return self._stop(call, said, is_error=False)

    def _execute(self, call: ToolCall, ready: Callable[[], object]) -> Message:
        try:
            result, is_error = as_json(ready()), False
        except OUR_FAILURES:
            raise
        except Exception as error:
            result, is_error = Secrets()(described(error)), True
        self.episode.calls.append(Step(call.name, call.arguments, result, is_error))
        message = call.answered(result, is_error)
        made = Message(role="assistant", content="", tool_calls=[call.as_use()])
        self.evidence += [made, message]
        return message

    def _stop(self, call: ToolCall, reason: str, is_error: bool = True) -> Message:
        self.episode.stopped.append(Step(call.name, call.arguments, reason, is_error))
        return call.answered(reason, is_error)

    def _put_to_user(self, question: str) -> str | None:
        """The answer. With none, the episode ends on the question."""
        self.episode.questions.append(question)
        given = waited_for(self.user(question)) if self.user else None
        if given is None:
            self.episode.text = question
            self.episode.ending = "question"
            return None
        answer = as_text(given)
        self.episode.answers.append(answer)
        self.evidence += [
            Message(role="assistant", content=question),
            Message(role="user", content=answer),
        ]
        return answer
