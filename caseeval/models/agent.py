"""The tool loop: a typed Python function as a tool, the loop itself, and its episode.

It knows a model only as a function from messages to a reply.
"""

import asyncio
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal

import docstring_parser
import pydantic
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from caseeval.errors import InputError, Invalid, StorageError, not_one_of
from caseeval.models.messages import (
    CallError,
    Json,
    Message,
    Reply,
    Skipped,
    Tool,
    ToolCall,
    as_json,
    as_text,
    described,
)
from caseeval.preprocess import Verdict, check_call, local_time
from caseeval.preprocess.guard import Guard
from caseeval.redaction import Secrets

VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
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


class BadArguments(Exception):
    """The model's arguments do not fit the tool. The message is for the model."""


@dataclass(frozen=True)
class Function:
    """A tool that can run. `bind` gives the call, ready to make, or raises `BadArguments`."""

    tool: Tool
    bind: Callable[[Json], Callable[[], object]]


def as_function(function: Callable[..., Any] | Function) -> Function:
    """The tool that a function's name, signature and docstring describe."""
    if isinstance(function, Function):
        return function
    inner = function.func if isinstance(function, partial) else function
    name = getattr(inner, "__name__", type(inner).__name__)
    if not callable(function) or name == "<lambda>":
        raise InputError(f"A tool is a function written with def, not {function!r:.80}.")
    docstring = docstring_parser.parse(inspect.getdoc(inner) or "")
    notes = {entry.arg_name: entry.description for entry in docstring.params}
    try:
        signature = inspect.signature(function, eval_str=True)
        form = _form(_open_parameters(function, signature), notes)
        schema = form.model_json_schema(schema_generator=_Untitled)
    except (NameError, ValueError, pydantic.PydanticUserError) as error:
        cause = re.split(r"\.\s|\n", str(error))[0]
        raise InputError(
            f'The tool "{name}" has no JSON schema: {cause}. Give its parameters types that JSON '
            "can hold, and bind any other with functools.partial."
        ) from None
    del schema["title"]
    tool = Tool(name=name, description=(docstring.description or "").strip(), parameters=schema)
    return Function(tool, partial(_bound, function, signature, form))


class _Untitled(GenerateJsonSchema):
    """A field's title only repeats its name, in tokens that are paid for."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _open_parameters(function: object, signature: inspect.Signature) -> list[inspect.Parameter]:
    """The model neither sees nor overrides what `partial` has bound."""
    bound = function.keywords if isinstance(function, partial) else {}
    return [
        parameter
        for parameter in signature.parameters.values()
        if parameter.kind not in VARIADIC and parameter.name not in bound
    ]


def _form(
    parameters: list[inspect.Parameter], notes: dict[str, str | None]
) -> type[pydantic.BaseModel]:
    """Its fields have aliases, since pydantic keeps names such as `schema` for itself."""
    fields: dict[str, Any] = {}
    for parameter in parameters:
        kind = Any if parameter.annotation is parameter.empty else parameter.annotation
        default = ... if parameter.default is parameter.empty else parameter.default
        note: Json = {"description": notes[parameter.name]} if notes.get(parameter.name) else {}
        named = Annotated[kind, pydantic.Field(alias=parameter.name, **note)]  # type: ignore[valid-type]
        fields[f"field_{parameter.name}"] = (named, default)
    config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
    return pydantic.create_model("Arguments", __config__=config, **fields)


def _bound(
    function: Callable[..., Any],
    signature: inspect.Signature,
    form: type[pydantic.BaseModel],
    arguments: Json,
) -> Callable[[], object]:
    """Strict, so that "0070" never becomes 70, nor true 1."""
    text = json.dumps(json.loads(json.dumps(arguments), parse_float=_whole_if_exact))
    try:
        filled = form.model_validate_json(text, strict=True)
    except pydantic.ValidationError as error:
        faults = (f"{'.'.join(map(str, own['loc']))}: {own['msg']}" for own in error.errors())
        raise BadArguments("; ".join(faults)) from None
    call = signature.bind_partial()
    for key, value in filled:
        name = key.removeprefix("field_")
        # Any other default is left to the function, since pydantic would pass a copy of it.
        is_pydantics = isinstance(signature.parameters[name].default, FieldInfo)
        if key in filled.model_fields_set or is_pydantics:
            call.arguments[name] = value
    call.apply_defaults()
    return lambda: waited_for(function(*call.args, **call.kwargs))


def _whole_if_exact(text: str) -> float:
    """To JSON Schema 2.0 is an integer, and some providers write every number so."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def waited_for(result: Any) -> Any:
    """The result of a function that may be async."""
    if not inspect.isawaitable(result):
        return result
    # On a thread of its own, since Jupyter or an async arm has a loop running on this one.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, _awaited(result)).result()


async def _awaited(result: Awaitable[Any]) -> Any:
    while inspect.isawaitable(result):
        result = await result
    return result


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
