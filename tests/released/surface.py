"""The names that programs rely on: signatures, attributes, columns, flags and JSON keys."""

import inspect
import json
from importlib import import_module
from pathlib import Path

import click
from matplotlib.figure import Figure
from released import programs
from released.observe import SAMPLES
from support import cli, write

import caseeval as ce
from caseeval.cli import main
from caseeval.models.types import Reply, Request, ToolCall
from caseeval.studies import decisions, mysteries, toolcalls

EXPORTING = ["caseeval", *(study.__name__ for study in (toolcalls, decisions, mysteries))]
# Modules that are released whole, with the constants that they offer.
WHOLE = {
    "caseeval.parameters": ["Profile", "Specs"],
    "caseeval.workspace": [],
    "caseeval.report.plots": [],
    "caseeval.models.types": ["Json", "MAX_TOKENS"],
}
NOT_A_LITERAL = "<not a literal>"


def released_names():
    names = {module: list(import_module(module).__all__) for module in EXPORTING}
    for module, constants in WHOLE.items():
        members = vars(import_module(module)).items()
        own = [name for name, value in members if getattr(value, "__module__", None) == module]
        names[module] = [name for name in own if not name.startswith("_")] + constants
    return names


def literal(value):
    try:
        return json.loads(json.dumps(value))
    except TypeError:
        return NOT_A_LITERAL


def describe(value):
    """A function's or class's parameters, a constant's value, or nothing."""
    is_ours = getattr(value, "__module__", "").startswith("caseeval")
    if not (callable(value) and is_ours):
        return {"value": literal(value)}
    if inspect.isclass(value) and not inspect.isfunction(value.__init__):
        return {"parameters": {}}
    found = {}
    for name, parameter in inspect.signature(value).parameters.items():
        found[name] = {"kind": parameter.kind.name}
        if parameter.default is not parameter.empty:
            found[name]["default"] = literal(parameter.default)
    return {"parameters": found}


def attributes(value):
    """Each public attribute, with its parameters if it is a method."""
    inherited = set()
    for parent in (Figure, dict, str):
        if isinstance(value, parent):
            inherited = set(dir(parent()))
    names = [name for name in dir(value) if not name.startswith("_") and name not in inherited]
    members = {name: getattr(value, name) for name in names}
    return {name: describe(m) if inspect.ismethod(m) else {} for name, m in members.items()}


def returned():
    """One of each thing that a released function returns. It writes to the working folder."""
    sweep = toolcalls.sweep("mock", limit=7)
    timed, scored = programs.benchmark("mock"), programs.score("mock", limit=8, rotate=True)
    modes, own = programs.all_modes("mock", limit=2), programs.own_plain("mock")
    comparison, calibration = ce.compare(modes), ce.calibrate(scored)
    decide = ce.load_calibration(SAMPLES / "decisions" / "calibration-mock.json")
    verdict = ce.preprocess("Delete report.pdf and keep it.", toolcalls.load_tools())
    deterministic = toolcalls.deterministic(limit=7)
    reply = ce.Mock("yes").ask("Is snow cold?", options=["yes", "no"])
    return {
        "run": own,
        "trial": own.trials[0],
        "item": ce.read_items(write("items.csv", "question,answer\nIs snow cold?,yes\n"))[0],
        "summary": own.summary(),
        "estimate": programs.own_plain("mock", dry_run=True).summary(),
        "comparison": comparison,
        "comparison.table": comparison.table,
        "comparison.flips": comparison.flips(),
        "comparison.items_needed": comparison.items_needed(0.05),
        "comparison.plot": comparison.plot(),
        "calibration": calibration,
        "calibration.table": calibration.table,
        "calibration.abstention_table": calibration.abstention_table,
        "calibration.guarantee": calibration.guarantee,
        "decider": decide,
        "decision": decide(programs.MESSAGES[0]),
        "verdict": verdict,
        "finding": verdict.findings[0],
        "mock": ce.Mock(),
        "hosted model": programs.load(programs.OPENAI),
        "request": Request([{"role": "user", "content": "Is snow cold?"}]),
        "reply": reply,
        "usage": Reply().usage,
        "tool call": ToolCall("look_up", {}),
        "toolcalls.sweep": sweep,
        "toolcalls.deterministic": deterministic,
        "toolcalls.deterministic.table": deterministic.table,
        "toolcalls.headline_table": toolcalls.headline_table(sweep),
        "toolcalls.original_table": toolcalls.original_table(sweep),
        "decisions.benchmark": timed,
        "decisions.load_dataset": decisions.load_dataset(),
        "decisions.Task": decide.task,
        "decisions.methods_table": decisions.methods_table(timed),
        "decisions.corrections": decisions.corrections(scored),
        "mysteries.run_modes": modes,
        "mysteries.accuracy_table": mysteries.accuracy_table(modes),
        "mysteries.position_table": mysteries.position_table(modes),
        "mysteries.heuristics": mysteries.heuristics(mysteries.generate(8)),
    }


def frame_columns(value):
    frame = getattr(value, "frame", value)
    return list(frame.columns) if hasattr(frame, "columns") else None


def commands():
    return {
        name: {flag: _flag(parameter) for parameter in command.params for flag in _flags(parameter)}
        for name, command in {"": main, **main.commands}.items()
    }


def _flags(parameter):
    return parameter.opts if isinstance(parameter, click.Option) else [f"<{parameter.name}>"]


def _flag(parameter):
    facts = parameter.to_info_dict()
    found = {name: facts.get(name) for name in ("nargs", "multiple", "is_flag", "required")}
    return found | {"default": literal(facts["default"]), "choices": facts["type"].get("choices")}


def key_paths(value, prefix=""):
    """Every key in a JSON value, as in `raw.intervals.ece`. Lists add no step."""
    if isinstance(value, list):
        return {path for part in value for path in key_paths(part, prefix)}
    if not isinstance(value, dict):
        return set()
    below = {path for key, part in value.items() for path in key_paths(part, f"{prefix}{key}.")}
    return below | {f"{prefix}{key}" for key in value}


def json_keys():
    """The keys that each command prints. It writes to the working folder."""
    programs.score("mock", limit=8, rotate=True, label="scored")
    write("prompts.txt", "Delete report.pdf and keep it.\nBook the review tomorrow at 3pm.\n")
    cli("deterministic", "--dataset", "free", "--out", "deterministic.json")
    verdicts = cli("preprocess", "prompts.txt", "--now", "2027-03-03T09:00").stdout
    printed = {
        "compare": json.loads(cli("compare", "scored", "--json").stdout),
        "calibrate": json.loads(cli("calibrate", "scored", "--json").stdout),
        "deterministic": json.loads(Path("deterministic.json").read_text("utf-8")),
        "generate": list(map(json.loads, cli("generate", "--controls").stdout.splitlines())),
        "preprocess": list(map(json.loads, verdicts.splitlines())),
    }
    return {name: sorted(key_paths(value)) for name, value in printed.items()}
