"""What holds for every reply, whichever model gave it and whenever it was stored."""

import json
import math
import re
from dataclasses import replace
from functools import reduce
from numbers import Integral
from operator import getitem
from typing import Any

from caseeval.errors import ReplyStatus
from caseeval.models.messages import (
    RETURNED,
    CallError,
    Json,
    Message,
    Reply,
    Request,
    Tool,
    ToolCall,
    Usage,
    with_ids,
)
from caseeval.models.settings import cut_at_stop
from caseeval.names import match_choice
from caseeval.schemas import Breach, breaches, enforceable, standard, wants_object

# gpt-oss and Gemma 4 think in channels, whose tokens a server may leave in or strip.
OPENS_THINKING = re.compile(
    r"\s{0,20}(?:<(?:seed:)?think>|\[THINK\]|◁think▷|\Aanalysis(?=[A-Z])"
    r"|<\|channel>thought|(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>)"
)
CLOSES_THINKING = re.compile(
    r"</(?:seed:)?think>|\[/THINK\]|◁/think▷|assistantfinal|<channel\|>"
    r"|(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>final[^>]{0,20}(?:>\w+)?<\|message\|>"
)
QUOTED = re.compile(r"""```.*?```|`[^`\n]*`|"[^"\n]*"|'</think>'""", re.DOTALL)
LARGEST_AMOUNT = 1e12
IMPOSSIBLE = -1e30  # stands for a log-probability of -inf, which JSON cannot hold
NO_JSON = object()
# The providers' words for a reply that did not come to its own end.
UNFINISHED: dict[ReplyStatus, tuple[str, ...]] = {
    "truncated": (
        *("length", "max_tokens", "max_output_tokens", "model_length"),
        *("model_context_window_exceeded", "pause_turn", "incomplete"),
    ),
    "invalid": (
        *("content_filter", "sensitive", "safety", "recitation"),
        *("schema_enforcement_failed", "malformed_function_call"),
        *("abort", "aborted", "cancelled", "error", "failed"),
        *("insufficient_system_resource", "network_error", "repetition"),
    ),
}


LONGEST_NAME = 64
SCHEMA_RULE = "Reply with only a JSON {kind} that fits this schema: {schema}"


def sound(reply: Reply, request: Request) -> Reply:
    """The reply with its thinking apart, an id on each call, and only numbers that can be kept."""
    if reply.stop == RETURNED:
        return reply
    reply = reply if request.raw else _with_thinking_apart(reply)
    if reply.status == "ok" and not request.is_scored:
        reply = _rechecked(reply, request)
    if reply.tool_calls:
        reply = _with_sound_calls(reply, turn=len(request.messages))
    if reply.logprobs:
        reply = _with_sound_scores(reply, reply.logprobs)
    if reply.cost is not None and not is_amount(reply.cost):
        reply = replace(reply, cost=None)
    if not all(isinstance(count, Integral) for count in vars(reply.usage).values()):
        reply = replace(reply, usage=Usage(), unmetered=True)
    return reply


def status_of(stop: str | None) -> ReplyStatus:
    word = str(stop).lower()
    return next((status for status, words in UNFINISHED.items() if word in words), "ok")


def with_json_checked(reply: Reply, schema: Json) -> Reply:
    """The reply as bare JSON if that fits the schema, and invalid if not."""
    value = _json_value(reply.text)
    is_of_its_kind = isinstance(value, dict) if wants_object(schema) else value is not NO_JSON
    if not (is_of_its_kind and _conform(value, schema)):
        return as_invalid(reply)
    return replace(reply, text=json.dumps(value, ensure_ascii=False))


def _conform(value: Any, schema: Json) -> bool:
    """Whether the value fits, once each choice in it has been given its enum's spelling."""
    found = breaches(value, schema)
    _respell(value, found)
    return not found or not breaches(value, schema)


def _respell(value: Any, found: list[Breach]) -> None:
    for breach in found:
        for member in breach.members:
            _respell(value, member)
        if breach.keyword != "enum" or not breach.path:
            continue
        *parents, last = breach.path
        holder = reduce(getitem, parents, value)
        texts = [choice for choice in breach.expected if isinstance(choice, str)]
        index = match_choice(holder[last], texts) if isinstance(holder[last], str) else None
        if index is not None:
            holder[last] = texts[index]


def tool_call(name: str, arguments: object, id: str | None) -> ToolCall | None:
    """None if its arguments are not a JSON object."""
    parsed = arguments or {}
    if isinstance(parsed, str):
        parsed = json_object(parsed)
    return ToolCall(name, parsed, id or "") if isinstance(parsed, dict) else None


def part_of(whole: Json, name: str) -> Json:
    """A misshapen count must not lose a reply that is paid for."""
    return whole[name] if isinstance(whole.get(name), dict) else {}


def of_type(parts: list[Json], kind: str) -> list[Json]:
    return [part for part in parts if part["type"] == kind]


def is_amount(value: object) -> bool:
    """Whether this can be a cost or a count."""
    return (
        isinstance(value, int | float)
        and not isinstance(value, bool)
        and 0 <= value < LARGEST_AMOUNT
    )


def token_count(value: object) -> int:
    """A count as a provider gave it, or 0 if it is no count."""
    return int(value) if isinstance(value, int | float) and is_amount(value) else 0


def json_object(text: str) -> Json | None:
    """The JSON object that a reply consists of, with or without a code fence."""
    value = _json_value(text)
    return value if isinstance(value, dict) else None


def _json_value(text: str) -> Any:
    bare = text.strip().removeprefix("```json").strip("`")
    try:
        value = json.loads(bare)
    except (ValueError, RecursionError):
        return NO_JSON
    return value if _is_strict_json(value) else NO_JSON


def _is_strict_json(value: object) -> bool:
    """Python reads NaN, and 1e999 as infinity. No JSON file can hold either."""
    try:
        json.dumps(value, allow_nan=False, default=str)
    except ValueError:
        return False
    return True


def end_of_thinking(text: str) -> int:
    """Where the answer starts. A chat template may have written the opening tag itself."""
    is_opened = bool(OPENS_THINKING.match(text))
    if closing := _closing_tag(text, is_opened):
        return closing.end()
    return len(text) if is_opened else 0


def _rechecked(reply: Reply, request: Request) -> Reply:
    """A stored reply may have passed when less was checked."""
    if reply.raw and status_of(reply.stop) != "ok":
        return replace(reply, status=status_of(reply.stop))
    value = json_object(reply.text) if request.schema and not reply.tool_calls else None
    if request.schema and value is not None and not _conform(value, request.schema):
        return as_invalid(reply)
    return reply


def _with_thinking_apart(reply: Reply) -> Reply:
    opening = OPENS_THINKING.match(reply.text)
    if reply.thinking and not opening:
        return reply
    closing = _closing_tag(reply.text, bool(opening))
    if not opening and not closing:
        return reply
    start = opening.end() if opening else 0
    thinking, answer = reply.text[start:], ""
    if closing:
        thinking, answer = reply.text[start : closing.start()], reply.text[closing.end() :]
    reply = replace(reply, text=answer.strip(), thinking=thinking.strip() or reply.thinking)
    has_answer = reply.text or reply.tool_calls or reply.logprobs
    return reply if has_answer else as_invalid(reply)


def _closing_tag(text: str, is_opened: bool) -> re.Match[str] | None:
    """The tag that ends thinking, and is not merely written about.

    A chat template may write the opening tag itself, so that the reply holds only the closing one.
    """
    first = CLOSES_THINKING.search(text)
    if is_opened or not first:
        return first
    prose = QUOTED.sub(lambda quoted: " " * len(quoted[0]), text)
    if later_opening := OPENS_THINKING.search(prose):  # what follows it is the answer's own
        prose = prose[: later_opening.start()]
    return max(CLOSES_THINKING.finditer(prose), key=re.Match.start, default=None)


def _with_sound_calls(reply: Reply, turn: int) -> Reply:
    whole = [
        call
        for call in reply.tool_calls
        if isinstance(call.arguments, dict) and _is_strict_json(call.arguments)
    ]
    mended = replace(reply, tool_calls=with_ids(whole, turn))
    return mended if len(whole) == len(reply.tool_calls) else as_invalid(mended)


def _with_sound_scores(reply: Reply, logprobs: list[float]) -> Reply:
    if all(map(math.isfinite, logprobs)):
        return reply
    if any(map(math.isnan, logprobs)) or not math.isfinite(max(logprobs)):
        return as_invalid(replace(reply, logprobs=None))
    return replace(reply, logprobs=[max(value, IMPOSSIBLE) for value in logprobs])


def as_invalid(reply: Reply) -> Reply:
    """A truncated reply stays truncated, since that is the cause."""
    return replace(reply, status="invalid") if reply.status == "ok" else reply


def adapt(request: Request, enforces_schema: bool) -> tuple[Request, dict[str, str]]:
    """The request to send, and the original name of each tool in it."""
    _check_encodable(request)
    names: dict[str, str] = {}
    if request.tools:
        tools = [_portable_tool(tool, names) for tool in request.tools]
        sent_as = {original: sent for sent, original in names.items()}
        messages = [_with_calls_renamed(message, sent_as) for message in request.messages]
        request = replace(request, tools=tools, messages=messages)
    if request.schema:
        enforced = enforceable(request.schema) if enforces_schema else None
        system = request.system if enforced else _with_rule(request.system, request.schema)
        request = replace(request, schema=enforced, system=system)
    return request, names


def restore(reply: Reply, request: Request, names: dict[str, str]) -> Reply:
    """Undo `adapt`, and mark a reply that cannot be used."""
    if names:
        calls = [replace(call, name=names.get(call.name, call.name)) for call in reply.tool_calls]
        reply = replace(reply, tool_calls=calls)
    reply = cut_at_stop(sound(reply, request), request)
    calls_a_tool = request.tools and reply.tool_calls  # the JSON is due in a later turn
    if request.schema and not calls_a_tool:
        return with_json_checked(reply, request.schema)
    says_something = reply.text.strip() or reply.tool_calls or reply.logprobs
    return reply if says_something or _may_be_silent(reply, request) else as_invalid(reply)


def _with_rule(system: str | None, schema: Json) -> str:
    kind = "object" if wants_object(schema) else "value"
    rule = SCHEMA_RULE.format(kind=kind, schema=json.dumps(schema, ensure_ascii=False))
    return f"{system}\n\n{rule}" if system else rule


def _may_be_silent(reply: Reply, request: Request) -> bool:
    """A model that declines, or whose tool has just done the work, may have nothing to say."""
    last = request.messages[-1]
    return (
        request.raw
        or reply.stop == "refusal"
        or (last["role"] == "tool" and not last.get("is_error"))
    )


def _check_encodable(request: Request) -> None:
    try:
        json.dumps(request.to_json(), ensure_ascii=False, allow_nan=False).encode()
    except UnicodeEncodeError as error:
        character = f"U+{ord(error.object[error.start]):04X}"
        raise CallError(
            f"The prompt holds a lone surrogate ({character}), half of a character, so it was not "
            "sent. Remove it from the item."
        ) from None
    except (ValueError, TypeError) as error:
        raise CallError(
            f"The request cannot be written as JSON, so it was not sent: {error}."
        ) from None


def _portable_tool(tool: Tool, names: dict[str, str]) -> Tool:
    """Adds the tool's two names to `names`."""
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", tool["name"])[:LONGEST_NAME]
    if name in names:
        name = f"{name[: LONGEST_NAME - 6]}_{len(names)}"
    names[name] = tool["name"]
    return {**tool, "name": name, "parameters": standard(tool["parameters"])}


def _with_calls_renamed(message: Message, sent_as: dict[str, str]) -> Message:
    if not message.get("tool_calls"):
        return message
    uses = [use.copy() for use in message["tool_calls"]]
    for use in uses:
        name = use["function"]["name"]
        use["function"] = {**use["function"], "name": sent_as.get(name, name)}
    return {**message, "tool_calls": uses}
