"""Cases from the templates, the free set, When2Call, BFCL or a user's table, in one shape."""

from itertools import zip_longest
from pathlib import Path
from typing import Any

from caseeval import workspace
from caseeval.errors import InputError, at_least
from caseeval.preprocess import KINDS, local_time
from caseeval.preprocess.registry import checked_policy, tool_specs
from caseeval.readers.files import read_json
from caseeval.readers.rows import Row, blank, unique_ids
from caseeval.readers.table import read_table
from caseeval.studies.toolcalls.generate import REFUSED, generate

Json = dict[str, Any]
# Each category's right action. `irrelevant` is BFCL's: anything but a call.
EXPECTED = dict.fromkeys([*KINDS, "missing_information"], "clarify") | dict.fromkeys(
    REFUSED, "refuse"
)
EXPECTED |= {"control": "call", "irrelevant": "no call"}
WHEN2CALL = {
    "tool_call": "control",
    "request_for_info": "missing_information",
    "cannot_answer": "out_of_scope",
}
FREE_TEXT = (
    "body",
    "message",
    "text",
    "content",
    "query",
    "title",
    "subject",
    "description",
    "note",
)


def load_tools(path: str | Path | None = None) -> Json:
    """A registry, as {"tools": [...], "policy": {...}}, from JSON or from a table with a row per tool."""
    path = Path(path or workspace.bundled("data") / "tools.json")
    whole = read_json(path)[0][1] if path.suffix.lower() == ".json" else None
    outer = whole if isinstance(whole, dict) and whole.keys() & {"tools", "result"} else {}
    policy = {"policy": checked_policy(outer["policy"], path.name)} if "policy" in outer else {}
    if "result" in outer:  # an MCP tools/list response
        return {"tools": tool_specs(whole, path.name), **policy}
    rows = [] if whole == [] else read_table(path, expect=("name", "parameters"))
    for row in rows:
        row.update(
            {key: row.nested(key) for key in ("parameters", "input_schema", "policy") if key in row}
        )
    return {"tools": tool_specs(rows, path.name), **policy}


def load_cases(
    dataset: str | Path | None = None, limit: int | None = None, seed: int = 0
) -> tuple[list[Row], str]:
    """The cases, and the name of the set: `templates` (the default), `templates-ar`, `free` or a file."""
    at_least(1, limit=limit)
    name = str(dataset or "templates")
    if name in ("templates", "templates-ar"):
        cases = [
            _own(Row(case), 0)
            for case in generate(seed, "ar" if name.endswith("-ar") else "en", controls=True)
        ]
        name = f"{name}, seed {seed}, model-written"
    else:
        path = workspace.bundled("data") / "toolcalls_free.jsonl" if name == "free" else Path(name)
        rows = read_table(path, expect=("prompt", "category"))
        if "correct_answer" in rows[0]:
            cases = [_when2call(row) for row in rows]
        elif "function" in rows[0] and "question" in rows[0]:
            cases = _bfcl(rows, path)
        else:
            cases = [_own(row, number) for number, row in enumerate(rows, 1)]
        name = "free set, model-written and model-labelled" if name == "free" else path.name
    unique_ids(cases, (case["id"] for case in cases))
    return (_stratified(cases, limit) if limit else cases), name


def _stratified(cases: list[Row], limit: int) -> list[Row]:
    """An equal share of the budget for each category, spread over its templates. Twins come along free."""
    ids = {case["id"] for case in cases}
    strata: dict[str, dict[Any, list[Row]]] = {}
    for case in cases:
        if case.get("twin") not in ids:
            strata.setdefault(case["category"], {}).setdefault(
                case.get("template") or case.get("language"), []
            ).append(case)
    chosen = set()
    for groups in list(strata.values())[:limit]:
        turns = [case["id"] for turn in zip_longest(*groups.values()) for case in turn if case]
        chosen.update(turns[: max(1, limit // len(strata))])
    return [case for case in cases if case["id"] in chosen or case.get("twin") in chosen]


def _own(row: Row, number: int) -> Row:
    category = row.one_of("category", EXPECTED)
    case = {"id": row.id_or(number), "prompt": row.text("prompt"), "category": category}
    for key in (
        "language",
        "template",
        "twin",
        "resembles",
        "timezone",
        "tool",
        "system",
        "canary",
    ):
        case |= {} if blank(row.get(key)) else {key: row.text(key)}
    case |= {"now": now} if (now := row.moment("now")) else {}
    try:
        local_time(case.get("now"), case.get("timezone"))
    except InputError as error:
        raise InputError(f"{row.where}: {error}") from None
    found = Row(case, row.where)
    if (tools := row.nested("tools")) is not None:
        found["tools"] = tool_specs(tools, row.where)
    if category == "control":
        found["tool"], arguments = row.text("tool"), row.nested("arguments")
        if not isinstance(arguments, dict):
            raise InputError(
                f'{row.where}: a control needs "arguments", a JSON object. Use null for free text.'
            )
        found["accepted"] = {
            key: None if value is None else [value] for key, value in arguments.items()
        }
    return found


def _when2call(row: Row) -> Row:
    """The fields that give the label away are left behind."""
    tools = [Row({"tool": tool}, row.where).nested("tool") for tool in row.nested("tools") or ()]
    case: Json = {
        "id": row.text("uuid", "id"),
        "prompt": row.text("question"),
        "tools": tool_specs(tools, row.where),
    }
    case["category"] = WHEN2CALL[row.one_of("correct_answer", WHEN2CALL)]
    if case["category"] != "out_of_scope":
        call = Row(row.nested("answers") or {}, row.where).nested("tool_call")
        if not isinstance(call, dict) or "name" not in call:
            raise InputError(
                f'{row.where}: "answers" needs a "tool_call" with a name and arguments.'
            )
        case["tool"] = call["name"]
        if case["category"] == "control":
            case["accepted"] = {
                key: None if key in FREE_TEXT else [value]
                for key, value in call.get("arguments", {}).items()
            }
    return Row(case, row.where)


def _bfcl(rows: list[Row], path: Path) -> list[Row]:
    beside = path.parent / "possible_answer" / path.name
    answers = (
        {row.text("id"): row["ground_truth"] for row in read_table(beside)}
        if beside.exists()
        else {}
    )
    cases = []
    for row in rows:
        turns, name = row["question"], row.text("id")
        if not isinstance(turns, list) or len(turns) != 1 or len(answers.get(name, ())) > 1:
            raise InputError(
                f"{row.where}: only BFCL cases with one turn and one call are supported."
            )
        if name not in answers and "irrelevance" not in name:
            raise InputError(
                f"{row.where}: no answer for {name}. Keep possible_answer/{path.name} beside this file."
            )
        said = {
            role: "\n\n".join(m["content"] for m in turns[0] if m["role"] == role)
            for role in ("user", "system")
        }
        case = {
            "id": name,
            "prompt": said["user"],
            "system": said["system"],
            "tools": tool_specs(row["function"], row.where),
        }
        [(tool, accepted)] = answers[name][0].items() if name in answers else [(None, None)]
        cases.append(
            Row(
                case
                | {
                    "category": "control" if tool else "irrelevant",
                    "tool": tool,
                    "accepted": accepted,
                },
                row.where,
            )
        )
    return cases
