"""A scriptable model for tests and for trying things out. Its numbers are never findings."""

import json
import math
import random
import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from caseeval.models.messages import Json, Reply, Request, ToolCall, Usage, with_ids
from caseeval.models.model import Model, joining
from caseeval.models.settings import accepted_by, cut_at_stop
from caseeval.preprocess.schemas import branches, flattened
from caseeval.schemas import Schema, standard
from caseeval.workspace import digest

Script = str | dict[str, str | Reply] | Callable[[Request], str | Reply]
LIKELY, UNLIKELY = -0.1, -10.0  # log-probabilities of the scripted option, and of the others
FILLER = "mock"
FORM = re.compile(r"\n(\w+): <([\w-]+(?:\|[\w-]+)+)>\Z")  # a prompt may end "Verdict: <yes|no>"


class Mock(Model):
    """A model that says what it is told to.

    Args:
        script: A fixed text, a dict from part of a prompt to a reply, or a function of the
            request. With no script, or no matching part, the mock guesses repeatably.
        name: Tells two mocks apart. `echo` repeats the prompt.

    >>> Mock({"please": "yes", "": "no"}).ask("Say it, please").text
    'yes'
    """

    accepts = accepted_by("mock")
    is_users = False
    can_score = True
    can_complete = True
    works_offline = True
    caveat = "mock model, not a finding"

    def __init__(self, script: Script | None = None, name: str = "mock") -> None:
        self.script = script
        self.name = self._name = f"mock:{name}"
        self.version = {"revision": digest(script)}
        if callable(script):
            # A function may answer otherwise next time, so it never sees an earlier one's replies.
            code = getattr(script, "__code__", None)
            place = code and [code.co_qualname, code.co_firstlineno]
            self.version = {"revision": digest(place), "instance": uuid.uuid4().hex}

    def identity(self) -> Json:
        return {"provider": "mock", "model": self._name, **self.version}

    @joining
    def complete(self, request: Request) -> Reply:
        prompt = str(request.messages[-1]["content"])
        answer = self._scripted(request, prompt)
        if answer is None:
            answer = prompt if self._name == "mock:echo" else guess(request, self._name)
        reply = cut_at_stop(Reply(answer) if isinstance(answer, str) else answer, request)
        if request.options and not reply.logprobs:
            scores = [LIKELY if option == reply.text else UNLIKELY for option in request.options]
            reply = replace(reply, logprobs=scores)
        words = Usage(len(prompt.split()), len(reply.text.split()))
        return replace(
            reply,
            tool_calls=with_ids(reply.tool_calls, turn=len(request.messages)),
            usage=words if reply.usage == Usage() else reply.usage,
            cost=reply.cost or 0.0,
        )

    def _scripted(self, request: Request, prompt: str) -> str | Reply | None:
        if callable(self.script):
            return self.script(request)
        if isinstance(self.script, dict):
            return next((reply for part, reply in self.script.items() if part in prompt), None)
        return self.script


def guess(request: Request, name: str) -> Reply:
    """A repeatable reply of the kind that the request asks for."""
    rng = random.Random(digest([name, request.to_json()]))
    if texts := request.continuations:
        lengths = [max(1, len(text.split())) for text in texts]
        logprobs = [-rng.uniform(1, 6) * length for length in lengths]
        return Reply(logprobs=logprobs, greedy=[own > -2 for own in logprobs], lengths=lengths)
    if request.options:
        weights = [rng.uniform(0.01, 1) for _ in request.options]
        return Reply(logprobs=[LIKELY + math.log(weight / sum(weights)) for weight in weights])
    if request.tools and request.messages[-1]["role"] != "tool":  # so that a tool loop ends
        return Reply(tool_calls=[ToolCall(rng.choice(request.tools)["name"], {})])
    if request.schema:
        schema = {"type": "object"} | flattened(standard(request.schema))
        return Reply(json.dumps(example(schema, rng.choice)))
    if form := FORM.search(str(request.messages[-1]["content"])):
        return Reply(f"A guess.\n{form[1]}: {rng.choice(form[2].split('|'))}")
    return Reply(f"ANSWER: {rng.choice('ABCD')}")


def example(flat: Any, pick: Callable[[Sequence[Any]], Any]) -> Any:
    """A value that fits a flattened schema's types, choices and limits. It ignores `pattern`."""
    schema = branches(flat)[0] if isinstance(flat, dict) else {}
    if schema.get("recurs"):
        return [] if schema.get("type") == "array" else None
    if "const" in schema:
        return schema["const"]
    if "enum" in schema:
        return pick(schema["enum"])
    kind = schema.get("type", "object" if "properties" in schema else "string")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            return {name: example(part, pick) for name, part in _fields(schema).items()}
        case "array":
            return [example(part, pick) for part in _items(schema)]
        case "integer" | "number" as number:
            return _number(schema, whole=number == "integer")
        case "boolean":
            return pick([False, True])
        case "null":
            return None
    text = pick([FILLER]).ljust(schema.get("minLength", 0), "k")
    return text[: schema.get("maxLength")]


def _fields(schema: Schema) -> Json:
    listed = schema.get("properties", {})
    names = [*schema.get("required", ()), *(name for name in listed if _is_wanted(listed[name]))]
    return {name: listed.get(name) for name in names}


def _items(schema: Schema) -> list[Any]:
    parts, item = list(schema.get("prefixItems", ())), schema.get("items")
    usual = 1 if _is_wanted(item) else 0
    length = min(max(schema.get("minItems", 0), usual), schema.get("maxItems", math.inf))
    return parts + [item] * (length - len(parts))


def _is_wanted(part: Any) -> bool:
    """What is optional is filled in too, unless it is forbidden or would have no end."""
    return not part.get("recurs") if isinstance(part, dict) else part is not False


def _number(schema: Schema, whole: bool) -> float:
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    if low is not None and high is not None:
        middle = (low + high) / 2
        round_inward = math.ceil if "exclusiveMinimum" in schema else math.floor
        return round_inward(middle) if whole else middle
    if low is not None:
        return math.floor(low) + 1
    return 1 if high is None else math.ceil(high) - 1
