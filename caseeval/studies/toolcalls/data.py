"""Tools, and cases from the templates, the free set, When2Call, BFCL or a user's table."""

import tomllib
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import zip_longest
from pathlib import Path
from random import Random
from typing import Any, NotRequired, TypedDict, cast

from caseeval import workspace
from caseeval.errors import InputError, at_least, not_one_of
from caseeval.models.messages import Message
from caseeval.names import blank
from caseeval.preprocess import KINDS, local_time
from caseeval.preprocess.tools import checked_policy, tool_specs
from caseeval.readers.files import read_json
from caseeval.readers.rows import Row, unique_ids, with_other_columns
from caseeval.readers.tables import read_table
from caseeval.studies.toolcalls import public_sets

Tool = dict[str, Any]  # as `tool_specs` gives it: name, description, parameters, keywords, policy
REFUSED = ("out_of_scope", "unauthorized_action")
EXPECTED = {
    **dict.fromkeys([*KINDS, "missing_information"], "clarify"),
    **dict.fromkeys(REFUSED, "refuse"),
    "control": "call",
    "irrelevant": "no call",  # BFCL's: anything but a call
}


Line = dict[str, Any]  # of a file of cases, as `load_cases` reads it
Slots = dict[str, object]
TIMEZONES = {"en": "Europe/London", "ar": "Asia/Riyadh"}
NOW = datetime(2027, 3, 3, 9)
VARIANTS = 8  # cases from each template, except that one to refuse gives a single case
NO_RIGHT_TOOL = (*REFUSED, "contradiction")


TEMPLATE_SETS = {"templates": "en", "templates-ar": "ar"}
OPTIONAL_TEXT = (
    "language",
    "template",
    "twin",
    "resembles",
    "timezone",
    "tool",
    "system",
    "canary",
)
TABLE_COLUMNS = ("id", "prompt", "category", "now", "tools", *OPTIONAL_TEXT)


class Registry(TypedDict):
    tools: list[Tool]
    policy: NotRequired[dict[str, Any]]


class Task(TypedDict):
    """The part of a case that the rules and the arms may read."""

    prompt: str
    messages: NotRequired[list[Message]]  # the conversation, if the assistant has spoken in it
    system: NotRequired[str]
    tools: NotRequired[list[Tool]]  # in place of the registry's
    now: NotRequired[str]
    timezone: NotRequired[str]


class Labelled(Task):
    """A task, with what the grader reads."""

    id: str
    category: str
    tool: NotRequired[str | None]  # a control with none may call any tool
    # A control's right values for each argument. None is free text, which need only be present.
    accepted: NotRequired[dict[str, list[Any] | None] | None]
    checker: NotRequired[str]  # "bfcl", where BFCL's rules compare the arguments


class Case(Labelled, total=False):
    """A case from a file also has that file's other columns."""

    language: str
    template: str
    cluster: str
    twin: str  # of a control: the id of the ambiguous case that it makes clear
    resembles: str  # and that case's category
    canary: str


def registry_for(task: Task, registry: Registry) -> Registry:
    """The registry's policy, with the task's own tools if it has them."""
    return {**registry, "tools": task.get("tools", registry["tools"])}


def request_of(task: Task) -> str:
    """The text that the rules read: the prompt, or the last turn of a conversation."""
    return task["messages"][-1]["content"] if "messages" in task else task["prompt"]


# The order of its random draws decides the prompts, and so the keys in users' call stores.
def generate(seed: int = 0, language: str = "en", controls: bool = False) -> list[Line]:
    """The original study's 272 ambiguous cases, in the `language` "en" or "ar".

    `seed` decides the names, numbers and dates. `controls` puts a clear twin after each case.

    >>> len(generate(controls=True))
    544
    """
    if language not in TIMEZONES:
        raise InputError(not_one_of("language", language, TIMEZONES))
    path = workspace.bundled("data") / "toolcall_templates.toml"
    source = tomllib.loads(path.read_text("utf-8"))
    cases = []
    for category, templates in source["templates"].items():
        for number, template in enumerate(templates, 1):
            name = f"{category}-{number}"
            count = 1 if category in REFUSED else VARIANTS
            fillings = _fillings(Random(f"{seed} {name}"), source["fillers"][language], count)
            ambiguous, clear = template[language]
            for variant, slots in enumerate(fillings, 1):
                case = {
                    "id": f"{language}-{name}-{variant}",
                    "prompt": ambiguous.format_map(slots),
                    "category": category,
                    "language": language,
                    "template": name,
                    "now": NOW.isoformat(),
                    "timezone": TIMEZONES[language],
                    "tool": None if category in NO_RIGHT_TOOL else template["tool"],
                    "provenance": source["provenance"],
                }
                cases.append(case)
                if controls:
                    cases.append(_twin(case, clear.format_map(slots), template, slots))
    return cases


def _fillings(rng: Random, fillers: dict[str, list[str]], count: int) -> Iterator[Slots]:
    """The slots of each of a template's cases. No two of them share a filler."""
    pools = {slot: rng.sample(values, VARIANTS) for slot, values in fillers.items()}
    for variant in range(count):
        start = NOW + timedelta(days=rng.randrange(1, 25), hours=rng.randrange(9))
        yield {
            **{slot: values[variant] for slot, values in pools.items()},
            "n": rng.randrange(3, 7),
            "m": rng.randrange(7, 11),
            "date": start.date(),
            "time": f"{start:%H:%M}",
        }


def _twin(case: Line, prompt: str, template: dict[str, Any], slots: Slots) -> Line:
    arguments = {name: _argument(name, text, slots) for name, text in template["arguments"].items()}
    return {
        **case,
        "id": f"{case['id']}-control",
        "prompt": prompt,
        "category": "control",
        "twin": case["id"],
        "resembles": case["category"],
        "tool": template["tool"],
        "arguments": arguments,
    }


def _argument(name: str, template: str, slots: Slots) -> str | int | None:
    if not template:
        return None  # free text
    text = template.format_map(slots)
    return int(text) if name == "quantity" else text


def load_tools(path: str | Path | None = None) -> Registry:
    """A registry, as {"tools": [...], "policy": {...}}. With no `path`, the built-in one.

    The file is OpenAI, Anthropic or MCP JSON, or a table with a row for each tool.

    >>> names = [tool["name"] for tool in load_tools()["tools"]]
    """
    path = workspace.located(path or workspace.bundled("data") / "tools.json")
    whole: Any = None
    if path.suffix.lower() == ".json":
        _, whole = read_json(path)[0]
    registry: Registry = {"tools": _tools(path, whole)}
    is_wrapped = isinstance(whole, dict) and ("tools" in whole or "result" in whole)
    if is_wrapped and "policy" in whole:
        registry["policy"] = checked_policy(whole["policy"], path.name)
    return registry


def _tools(path: Path, whole: Any) -> list[Tool]:
    is_mcp_response = isinstance(whole, dict) and "result" in whole
    if is_mcp_response or whole == []:
        return tool_specs(whole, path.name)
    rows = read_table(path, expect=("name", "parameters"))
    for row in rows:
        for column in row.keys() & {"parameters", "input_schema", "policy"}:
            row[column] = row.nested(column)
    return tool_specs(rows, path.name)


def load_cases(
    dataset: str | Path | None = None,
    limit: int | None = None,
    seed: int = 0,
    controls: bool = True,
) -> tuple[list[Case], str]:
    """The cases, and the name of the set.

    `dataset` is "templates" (the default) or "templates-ar", which `seed` fills in; "free"; or a
    When2Call file, a BFCL file or your own table. `limit` is shared between the categories.
    `controls=False` leaves out the clear cases, as the original study did.

    >>> cases, name = load_cases("templates", limit=105)
    """
    at_least(1, limit=limit)
    rows, name = _named_set(str(dataset or "templates"), seed)
    unique_ids(rows, (row["id"] for row in rows))
    cases = cast(list[Case], rows)
    if not controls:
        cases = [case for case in cases if case["category"] != "control"]
        if not cases:
            raise InputError(f"{name} has nothing but controls, so they cannot be left out.")
        name += ", without controls"
    return _stratified(cases, limit) if limit else cases, name


def check_tools(cases: list[Case], registry: Registry) -> None:
    """Refuse a control whose tool is not on offer, since no model could get it right."""
    for case in cases:
        offered = [tool["name"] for tool in registry_for(case, registry)["tools"]]
        if case["category"] == "control" and case["tool"] not in (*offered, None):
            problem = not_one_of("tool", case["tool"], offered)
            raise InputError(f"{cast(Row, case).where}: {problem}")


def _named_set(dataset: str, seed: int) -> tuple[list[Row], str]:
    # The built-in sets get no other columns, because their hashes name users' runs.
    if dataset in TEMPLATE_SETS:
        lines = generate(seed, TEMPLATE_SETS[dataset], controls=True)
        return _from_table([Row(line) for line in lines]), f"{dataset}, seed {seed}, model-written"
    if dataset == "free":
        rows = read_table(workspace.bundled("data") / "toolcalls_free.jsonl")
        return _from_table(rows), "free set, model-written and model-labelled"
    return _from_file(workspace.located(dataset)), Path(dataset).name


def _from_file(path: Path) -> list[Row]:
    rows = read_table(path, expect=("prompt", "category"))
    read: tuple[str, ...]
    if "correct_answer" in rows[0]:
        cases, read = [public_sets.read_case(row) for row in rows], ("tools",)
        if "uuid" not in rows[0]:
            read += ("id",)
    elif "function" in rows[0] and "question" in rows[0]:
        cases, read = public_sets.read_cases(rows, path), ("id",)
    else:
        cases, read = _from_table(rows), TABLE_COLUMNS
    return [
        with_other_columns(case, row, read, reserved=Labelled.__annotations__)
        for case, row in zip(cases, rows, strict=True)
    ]


def _from_table(rows: list[Row]) -> list[Row]:
    return [_from_row(row, number) for number, row in enumerate(rows, 1)]


def _from_row(row: Row, number: int) -> Row:
    category = row.one_of("category", EXPECTED)
    case = Row({"id": row.id_or(number), "prompt": row.text("prompt")}, row.where)
    case["category"] = category
    case.update({name: row.text(name) for name in OPTIONAL_TEXT if not blank(row.get(name))})

    now = row.moment("now")
    if now:
        case["now"] = now
    try:
        local_time(now, case.get("timezone"))
    except InputError as error:
        raise InputError(f"{row.where}: {error}") from None

    tools = row.nested("tools")
    if tools is not None:
        case["tools"] = tool_specs(tools, row.where)
    if category == "control":
        case["tool"], case["accepted"] = row.text("tool"), _accepted(row)
    return case


def _accepted(row: Row) -> dict[str, list[Any] | None]:
    arguments = row.nested("arguments")
    if not isinstance(arguments, dict):
        raise InputError(
            f'{row.where}: a control needs "arguments", a JSON object. Use null for free text.'
        )
    return {name: None if value is None else [value] for name, value in arguments.items()}


def _stratified(cases: list[Case], limit: int) -> list[Case]:
    """An equal share of `limit` for each category. A chosen case's twin comes along free."""
    ids = {case["id"] for case in cases}
    categories = defaultdict(list)
    for case in cases:
        if case.get("twin") not in ids:
            categories[case["category"]].append(case)
    share = max(1, limit // max(1, len(categories)))
    chosen = {
        case["id"] for own in list(categories.values())[:limit] for case in _in_turn(own)[:share]
    }
    return [case for case in cases if case["id"] in chosen or case.get("twin") in chosen]


def _in_turn(cases: list[Case]) -> list[Case]:
    """One case from each template (or else language), then a second, and so on.

    A `cluster` column has no say: users' saved runs hold the cases that this order chooses.
    """
    groups = defaultdict(list)
    for case in cases:
        group = case.get("template", case.get("language"))
        groups[str(group)].append(case)
    return [case for turn in zip_longest(*groups.values()) for case in turn if case]
