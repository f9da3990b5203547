"""A trial's requests and replies, as text to read."""

from collections.abc import Iterator
from typing import Any

from caseeval.runs.trial import Call, Trial


class Transcript(str):
    """Text that a notebook shows with its line breaks."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self)


def lines_of(trial: Trial) -> Iterator[str]:
    place = f"{trial.item} | {trial.arm} | {trial.model} | repeat {trial.repeat}"
    yield f"=== {place} | {trial.status} {trial.scores}"
    for call in trial.calls:
        yield from (f"[{name}] {content}" for name, content in _parts(call) if content)
    yield f"[output] {trial.output}"
    if trial.error:
        yield f"[error] {trial.error}"
    yield ""


def _parts(call: Call) -> Iterator[tuple[str, Any]]:
    request, reply = call.request, call.reply
    yield "system", request.system
    for message in request.messages:
        yield message["role"], message.get("content")
        yield f"{message['role']} tool_calls", message.get("tool_calls")
    yield "tools", [tool["name"] for tool in request.tools or ()]
    yield "prefill", request.prefill
    yield "options", request.options
    speaker = "judge" if call.is_judge else "reply"
    calls = [{"name": own.name, "arguments": own.arguments} for own in reply.tool_calls]
    yield f"{speaker} thinking", reply.thinking
    yield f"{speaker} text", reply.text
    yield f"{speaker} tool_calls", calls
    yield f"{speaker} logprobs", reply.logprobs
