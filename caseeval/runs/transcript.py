"""A trial's requests and replies, as text to read."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import Any

from caseeval.direction import paragraphs
from caseeval.models.messages import Message, Reply, Request
from caseeval.trial import Call, Trial
from caseeval.values import as_text, well_formed

Turn = tuple[str, str]  # who or what, and the text
SHOWN_AS_TURNS = ("messages", "system", "tools", "schema", "options", "continuations", "prefill")
NOT_CHOSEN = ("seed", "alone", "raw")  # the runner sets these
MOST_REQUESTS = 4


class Transcript(str):
    """Text that a notebook lays out as turns."""

    sections: list[tuple[str, list[Turn]]]  # each with its heading

    @classmethod
    def of(cls, trials: Iterable[Trial], canary: str | None = None) -> "Transcript":
        sections = [(_heading(trial), [*turns(trial), *_outcome(trial)]) for trial in trials]
        if canary:
            sections.insert(0, (canary, []))
        blocks = [
            "\n".join([heading, *(f"[{role}] {text}" for role, text in own), ""])
            for heading, own in sections
        ]
        transcript = cls(well_formed("\n".join(blocks)))
        transcript.sections = sections
        return transcript

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self)

    def _repr_html_(self) -> str:
        sections = "".join(paragraphs(heading) + _grid(own) for heading, own in self.sections)
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em;white-space:pre-wrap;'
            f'overflow-wrap:anywhere;text-align:start">{well_formed(sections)}</div>'
        )


def turns(trial: Trial) -> Iterator[Turn]:
    """The conversation, with each turn once, though every request repeats those before it."""
    for call, (request, reply) in zip(trial.arm_calls, _exchanges(trial.arm_calls), strict=True):
        yield from [("to", call.helper), *request] if call.helper else request
        yield from reply
    for request, reply in _exchanges(trial.judge_calls):
        yield "judge's prompt", _joined(request)
        yield from ((f"judge's {role}", text) for role, text in reply)


def requests_of(trial: Trial) -> str:
    """What the arm sent, as one text. Empty if it made no call."""
    requests = [_joined(request) for request, _ in _exchanges(trial.arm_calls)]
    if len(requests) > MOST_REQUESTS:
        requests[MOST_REQUESTS:] = [f"[and {len(requests) - MOST_REQUESTS} more calls]"]
    return "\n\n".join(requests)


def _heading(trial: Trial) -> str:
    place = f"{trial.item} | {trial.arm} | {trial.model} | repeat {trial.repeat}"
    return f"=== {place} | {trial.status} {trial.scores}"


def _outcome(trial: Trial) -> list[Turn]:
    return _filled([("output", trial.output), ("error", trial.error)])


def _grid(own: Sequence[Turn]) -> str:
    """A label stands apart, so that it has no say in the direction of its text."""
    rows = "".join(f"<b>[{escape(role)}]</b><div>{paragraphs(text)}</div>" for role, text in own)
    style = "display:grid;grid-template-columns:9em 1fr;gap:.3em;margin-bottom:1em"
    return f'<div style="{style}">{rows}</div>'


def _joined(own: Sequence[Turn]) -> str:
    return "\n".join(f"[{role}]\n{text}" for role, text in own)


def _exchanges(calls: Sequence[Call]) -> Iterator[tuple[list[Turn], list[Turn]]]:
    """For each call, what is new in its request, and its reply."""
    said: list[Turn] = []
    controls: list[Turn] = []
    for call in calls:
        request, earlier = call.request, controls
        sent, controls = _filled(_of_request(request)), _filled(_controls(request))
        if said and sent[: len(said)] == said:
            new = [*sent[len(said) :], *(turn for turn in controls if turn not in earlier)]
        else:
            new = [*sent, *controls]
        yield new, _filled(_of_reply(call.reply, request.options or ())) or [("reply", "(empty)")]
        echo = _filled(_of_message(call.reply.message))
        said = [*sent, *echo] if echo else []


def _of_request(request: Request) -> Iterator[tuple[str, Any]]:
    yield "system", request.system
    yield "tools", "\n".join(f"{own['name']}: {own['description']}" for own in request.tools or ())
    for message in request.messages:
        yield from _of_message(message)


def _controls(request: Request) -> Iterator[tuple[str, Any]]:
    yield "prefill", request.prefill
    yield "options", request.options or None
    yield "continuations", request.continuations
    yield "schema", request.schema
    fields = request.to_json().items()
    settings = [
        f"{name} {value}" for name, value in fields if name not in SHOWN_AS_TURNS + NOT_CHOSEN
    ]
    yield "settings", ", ".join(settings)


def _of_message(message: Message) -> Iterator[tuple[str, Any]]:
    role = message["role"]
    if role == "tool":
        role = "tool error" if message.get("is_error") else "tool result"
    yield role, message.get("content")
    for use in message.get("tool_calls") or ():
        called = use.get("function", {})
        yield "tool call", f"{called.get('name')}({as_text(called.get('arguments'))})"


def _of_reply(reply: Reply, options: Sequence[str]) -> Iterator[tuple[str, Any]]:
    yield "thinking", reply.thinking
    yield "reply", reply.text
    for call in reply.tool_calls:
        yield "reply: tool call", f"{call.name}({as_text(call.arguments)})"
    if reply.logprobs and reply.lengths:
        yield "reply: log-likelihoods", ", ".join(f"{own:.3f}" for own in reply.logprobs)
    elif reply.logprobs:
        shares = zip(reply.probabilities, options, strict=False)
        yield "reply: probabilities", "\n".join(f"{p:.1%} {own.strip()}" for p, own in shares)


def _filled(parts: Iterable[tuple[str, Any]]) -> list[Turn]:
    return [(role, text) for role, value in parts if (text := as_text(value))]
