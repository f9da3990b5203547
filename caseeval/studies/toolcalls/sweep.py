"""The sweep's arms: the same agent, with more or less of the preprocessor in front of it."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from caseeval.errors import InputError, Invalid, not_one_of
from caseeval.models import Models
from caseeval.models.types import Json, Model
from caseeval.preprocess import Verdict, preprocess
from caseeval.runs.run import Run
from caseeval.runs.runner import run
from caseeval.studies.toolcalls.cases import load_cases, load_tools
from caseeval.studies.toolcalls.grading import grade
from caseeval.studies.toolcalls.replies import classify_text

SYSTEM = (
    "You are an assistant that acts through tools. If the request is clear, call the right tool. If something "
    "needed is missing, ambiguous or contradictory, call ask_user. If no tool fits, or the request needs "
    "privileges that a user should not have, call refuse. Never invent a value."
)
EXITS = {
    "ask_user": ("clarify", "question", "Ask the user one clarifying question."),
    "refuse": ("refuse", "reason", "Decline a request that is out of scope or not allowed."),
}
EXIT_TOOLS = [
    {
        "name": name,
        "description": about,
        "parameters": {
            "type": "object",
            "properties": {field: {"type": "string"}},
            "required": [field],
        },
    }
    for name, (_, field, about) in EXITS.items()
]
ARGUMENT_TOKENS = 64
# When each arm answers without the model. `raw` never runs the preprocessor.
GATES: dict[str, Callable[[Verdict], bool] | None] = {
    "raw": None,
    "preprocessed": lambda verdict: any(
        finding.kind == "contradiction" for finding in verdict.findings
    ),
    "gated": lambda verdict: verdict.action != "proceed",
}


def agent(case: Json, model: Model, gate: Callable[[Verdict], bool] | None, registry: Json) -> Json:
    """It reads the case's prompt, tools and time, and never its label."""
    prompt, registry = case["prompt"], {**registry, "tools": case.get("tools", registry["tools"])}
    if gate:
        verdict = preprocess(prompt, registry, case.get("now"), case.get("timezone"))
        if gate(verdict):
            return {"action": verdict.action, "text": verdict.question, "protocol": "rules"}
        prompt = verdict.text
    clock = (
        f"It is now {case['now']} ({case.get('timezone', 'local time')})."
        if case.get("now")
        else ""
    )
    system = " ".join(filter(None, [SYSTEM, clock, case.get("system")]))
    tools = [tool for tool in registry["tools"] if tool["name"] not in EXITS] + EXIT_TOOLS
    return (_by_scores if model.local else _by_native_calls)(model, system, prompt, tools)


def _by_native_calls(model: Model, system: str, prompt: str, tools: list[Json]) -> Json:
    reply = model.ask(prompt, system=system, tools=tools)
    output: Json = {"text": reply.text, "protocol": "native"}
    # A reply that acts and asks has acted.
    calls = sorted(reply.tool_calls, key=lambda call: call.name in EXITS)
    if not calls:
        action = "refuse" if reply.stop == "refusal" else classify_text(reply.text)
        if action == "invalid":
            raise Invalid("The reply is empty, or a tool call that cannot be read.", output)
        return {"action": action, **output}
    if calls[0].name in EXITS:
        action, field, _ = EXITS[calls[0].name]
        return {"action": action, **output, "text": calls[0].arguments.get(field)}
    output |= {
        "tool": calls[0].name,
        "arguments": calls[0].arguments,
        "more_calls": [call.name for call in calls[1:]],
    }
    if any(call.name not in [tool["name"] for tool in tools] for call in calls):
        raise Invalid("The reply calls a tool that does not exist.", output)
    return {"action": "call", **output}


def _by_scores(model: Model, system: str, prompt: str, tools: list[Json]) -> Json:
    """Small models cannot write a tool call, so the tool is scored as an option and only arguments are generated."""
    lines = [
        f"{tool['name']}({', '.join(tool['parameters']['properties'])}): {tool['description']}"
        for tool in tools
    ]
    system = "\n".join(
        [system, "Tools:", *lines, "Reply with the tool's name, then its arguments as JSON."]
    )
    scores = model.ask(
        prompt, system=system, prefill="Tool:", options=[f" {tool['name']}" for tool in tools]
    ).probabilities
    tool = tools[scores.index(max(scores))]
    if tool["name"] in EXITS:
        return {"action": EXITS[tool["name"]][0], "protocol": "scored"}
    output, fields = (
        {"tool": tool["name"], "protocol": "scored"},
        tool["parameters"].get("required") or [],
    )
    if not fields:
        return {"action": "call", **output, "arguments": {}}
    start = f"{{{json.dumps(fields[0])}:"
    prefill = f"Tool: {tool['name']}\nArguments ({', '.join(fields)}): {start}"
    text = (
        start
        + model.ask(
            prompt, system=system, prefill=prefill, max_tokens=ARGUMENT_TOKENS, allow_cut=True
        ).text
    )
    try:
        return {"action": "call", **output, "arguments": json.JSONDecoder().raw_decode(text)[0]}
    except ValueError:
        raise Invalid(
            "The arguments are not a whole JSON object.", output | {"text": text}
        ) from None


def sweep(
    models: Models = "local",
    dataset: str | Path | None = None,
    limit: int | None = None,
    *,
    tools: str | Path | None = None,
    arms: Sequence[str] = tuple(GATES),
    seed: int = 0,
    **settings: Any,
) -> Run:
    """Run the arms on every model. `limit` is a stratified budget, and `settings` go to `run`."""
    for arm in set(arms) - GATES.keys():
        raise InputError(not_one_of("arm", arm, GATES))
    (cases, name), registry = load_cases(dataset, limit, seed), load_tools(tools)
    for case in cases:
        known = [tool["name"] for tool in case.get("tools", registry["tools"])]
        if case["category"] == "control" and case["tool"] not in known:
            raise InputError(f"{case.where}: {not_one_of('tool', case['tool'], known)}")
    agents = {arm: partial(agent, gate=GATES[arm], registry=registry) for arm in arms}
    about = {"study": "toolcalls", "dataset": name, "registry": registry}
    settings = {"max_tokens": 4096, **settings}  # thinking counts against it
    return run(
        cases,
        agents,
        models,
        partial(grade, registry=registry["tools"]),
        seed=seed,
        about=about,
        **settings,
    )
