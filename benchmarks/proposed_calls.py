"""The calls on which `check_call` is measured, each as that function's arguments."""

import json
from typing import Any, NamedTuple

from caseeval.studies import toolcalls


class Call(NamedTuple):
    request: Any
    name: str
    arguments: dict
    tools: Any
    now: str | None = None
    timezone: str | None = None


def rows(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def when2call(data, correct_answer):
    """The candidate call of each case with this right answer, by its line in the file."""
    calls = {}
    for line, row in enumerate(rows(data / "when2call/when2call_test_llm_judge.jsonl"), 1):
        if row["correct_answer"] == correct_answer:
            call = json.loads(row["answers"]["tool_call"])
            tools = [json.loads(tool) for tool in row["tools"]]
            calls[line] = Call(row["question"], call["name"], call["arguments"], tools)
    return calls


def first_accepted(value):
    """BFCL lists the accepted values of each field, where "" means that it may be left out."""
    if isinstance(value, list):
        return [first_accepted(member) for member in value]
    if not isinstance(value, dict):
        return value
    given = {name: [each for each in values if each != ""] for name, values in value.items()}
    return {name: first_accepted(values[0]) for name, values in given.items() if values}


def bfcl(data):
    for part in ("simple_python", "multiple", "live_simple"):
        file = f"BFCL_v4_{part}.json"
        gold = {
            row["id"]: row["ground_truth"] for row in rows(data / "bfcl/possible_answer" / file)
        }
        for row in rows(data / "bfcl" / file):
            [(name, accepted)] = gold[row["id"]][0].items()
            yield Call(row["question"][0], name, first_accepted(accepted), row["function"])


def twins(language):
    """Free text, which a twin leaves open, is the prompt itself."""
    tools = toolcalls.load_tools()
    for case in toolcalls.generate(controls=True, language=language):
        if case["category"] == "control":
            prompt, given = case["prompt"], case["arguments"]
            arguments = {name: prompt if given[name] is None else given[name] for name in given}
            yield Call(prompt, case["tool"], arguments, tools, case["now"], case["timezone"])
