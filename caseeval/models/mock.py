"""A scriptable model for tests and for trying things out. Its numbers are never findings."""

import json
import math
import random
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from caseeval.models.types import Json, Model, Reply, Request, ToolCall, Usage
from caseeval.workspace import digest

Script = str | dict[str, str | Reply] | Callable[[Request], str | Reply]


class Mock(Model):
    """`script` is a fixed text, a dict from part of a prompt to a reply, or a function of the request.

    With no script, or no matching part, the mock guesses repeatably. `mock:echo` repeats the prompt.
    """

    can_score = works_offline = True
    caveat = "mock model, not a finding"

    def __init__(self, script: Script | None = None, name: str = "mock") -> None:
        self.script, self.name = script, f"mock:{name}"
        # A function cannot be compared with an earlier one, so it never sees that one's stored replies.
        self.revision = uuid.uuid4().hex if callable(script) else digest(script)

    def identity(self) -> Json:
        return {"provider": "mock", "model": self.name, "revision": self.revision}

    def complete(self, request: Request) -> Reply:
        prompt = str(request.messages[-1]["content"])
        answer: Any = self.script
        if callable(answer):
            answer = answer(request)
        elif isinstance(answer, dict):
            answer = next((reply for part, reply in answer.items() if part in prompt), None)
        if answer is None:
            answer = prompt if self.name == "mock:echo" else _guess(request, self.name)
        reply = Reply(answer) if isinstance(answer, str) else answer
        if request.options and not reply.logprobs:
            reply = replace(
                reply, logprobs=[-0.1 if o == reply.text else -10.0 for o in request.options]
            )
        usage = (
            Usage(len(prompt.split()), len(reply.text.split()))
            if reply.usage == Usage()
            else reply.usage
        )
        return replace(reply, usage=usage, cost=reply.cost or 0.0)


def _guess(request: Request, name: str) -> Reply:
    rng = random.Random(digest([name, request.to_json()]))
    if request.options:
        return Reply(
            logprobs=[
                math.log(rng.uniform(0.01, 1) / len(request.options)) for _ in request.options
            ]
        )
    if request.tools:
        return Reply(tool_calls=[ToolCall(rng.choice(request.tools)["name"], {})])
    if request.schema:
        fields = request.schema.get("properties", {})
        return Reply(
            json.dumps(
                {key: rng.choice(part.get("enum", ["mock"])) for key, part in fields.items()}
            )
        )
    return Reply(f"ANSWER: {rng.choice('ABCD')}")
