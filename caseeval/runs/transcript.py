"""A trial's requests and replies, as text to read."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import Any

from caseeval.direction import paragraphs
from caseeval.models.messages import Json, Message, Reply, Request
from caseeval.trial import FAILED, Call, Trial, with_inner
from caseeval.values import as_text, well_formed

Turn = tuple[str, str]  # who or what, and the text
SHOWN_AS_TURNS = ("messages", "system", "tools", "schema", "options", "continuations", "prefill")
NOT_CHOSEN = (*SHOWN_AS_TURNS, "seed", "alone", "raw")  # the runner sets these
ANEW = ("new request", "(nothing above is part of it)")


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
    """The conversation. A request that goes on from the last shows only what it adds."""
    calls = [call for call in trial.sent if not call.is_judge]
    for call, (request, reply) in zip(calls, _exchanges(calls), strict=True):
        yield from [("to", call.helper), *request] if call.helper else request
        yield from reply
    for request, reply in _exchanges([call for call in trial.sent if call.is_judge]):
        yield "judge's prompt", _joined(request)
        yield from ((f"judge's {role}", text) for role, text in reply)


def asked_by(trial: Trial) -> list[tuple[str | None, Json]]:
    """Each of the arm's requests whole, with whom it went to if that is not the trial's model."""
    calls = with_inner(call for call in trial.sent if not call.is_judge)
    return [(call.helper, call.request.to_json()) for call in calls]


def requests_of(trial: Trial) -> str:
    """What the arm sent, as one text that leaves nothing out. Empty if it made no call."""
    texts = []
    before: list[Turn] = []
    for call in with_inner(call for call in trial.sent if not call.is_judge):
        sent = _filled(_of_request(call.request, in_full=True))
        goes_on = before and sent[: len(before)] == before
        new = [("as above, and then", ""), *sent[len(before) :]] if goes_on else sent
        controls = _filled(_controls(call.request, besides=SHOWN_AS_TURNS))
        texts.append(_joined([*_filled([("to", call.helper)]), *new, *controls]))
        before = sent
    return "\n\n".join(texts)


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
        sent, controls = _filled(_of_request(request)), _filled(_controls(request, NOT_CHOSEN))
        if said and sent[: len(said)] == said:
            new = [*sent[len(said) :], *(controls if controls != earlier else ())]
        else:
            new = [*[ANEW] * (call is not calls[0]), *sent, *controls]
        nothing = "(none: the call failed)" if call.reply.stop == FAILED else "(empty)"
        yield new, _filled(_of_reply(call.reply, request.options or ())) or [("reply", nothing)]
        said = [*sent, *_filled(_of_message(call.reply.message))]


def _of_request(request: Request, in_full: bool = False) -> Iterator[tuple[str, Any]]:
    yield "system", request.system
    yield "tools", "\n".join(map(as_text, request.tools or ()))
    for message in request.to_json()["messages"]:
        yield from _of_message(message)
        if in_full:
            calls = [own | {"function": None} for own in message.get("tool_calls") or ()]
            rest = {**message, "role": None, "content": None, "tool_calls": list(map(_set, calls))}
            yield "with", _set(rest) or None


def _set(fields: Json) -> Json:
    return {name: own for name, own in fields.items() if own}


def _controls(request: Request, besides: Sequence[str]) -> Iterator[tuple[str, Any]]:
    yield "prefill", request.prefill
    yield "options", request.options or None
    yield "continuations", request.continuations
    yield "schema", request.schema
    fields = request.to_json().items()
    settings = [f"{name} {as_text(own)}" for name, own in fields if name not in besides]
    yield "settings", ", ".join(settings)


def _of_message(message: Message) -> Iterator[tuple[str, Any]]:
    role = message["role"]
    if role == "tool":
        role = "tool error" if message.get("is_error") else "tool result"
    yield role, message.get("content") or (None if message.get("tool_calls") else "(empty)")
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
