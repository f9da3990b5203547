"""A row of When2Call's test files, as a case."""

from typing import Any

from caseeval.errors import InputError
from caseeval.preprocess.registry import tool_specs
from caseeval.readers.rows import Row

CATEGORIES = {
    "tool_call": "control",
    "request_for_info": "missing_information",
    "cannot_answer": "out_of_scope",
}
# The file gives one wording for these arguments, where many are right.
FREE_TEXT = {
    "body",
    "message",
    "text",
    "content",
    "query",
    "title",
    "subject",
    "description",
    "note",
}


def read_case(row: Row) -> Row:
    # Each tool is JSON text of its own.
    tools = [Row({"tool": tool}, row.where).nested("tool") for tool in row.nested("tools") or ()]
    category = CATEGORIES[row.one_of("correct_answer", CATEGORIES)]
    case: dict[str, Any] = {
        "id": row.text("uuid", "id"),
        "prompt": row.text("question"),
        "tools": tool_specs(tools, row.where),
        "category": category,
    }
    if category != "out_of_scope":
        call = _right_call(row)
        case["tool"] = call["name"]
        if category == "control":
            case["accepted"] = {
                name: None if name in FREE_TEXT else [value]
                for name, value in call.get("arguments", {}).items()
            }
    return Row(case, row.where)


def _right_call(row: Row) -> dict[str, Any]:
    call = Row(row.nested("answers") or {}, row.where).nested("tool_call")
    if not isinstance(call, dict) or "name" not in call:
        raise InputError(f'{row.where}: "answers" needs a "tool_call" with a name and arguments.')
    return call
