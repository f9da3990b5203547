"""What holds for every reply, whichever model gave it and whenever it was stored."""

import json
import math
import re
from dataclasses import replace
from numbers import Integral, Real

from caseeval.models.messages import with_ids
from caseeval.models.types import Json, Reply, Request, Usage

OPENS_THINKING = re.compile(r"\s*(?:<(?:seed:)?think>|\[THINK\]|◁think▷)")
CLOSES_THINKING = re.compile(r"</(?:seed:)?think>|\[/THINK\]|◁/think▷")
IMPOSSIBLE = -1e30  # stands for a log-probability of -inf, which JSON cannot hold


def sound(reply: Reply, request: Request) -> Reply:
    """The reply with its thinking apart, an id on each call, and only numbers that can be kept."""
    reply = _with_thinking_apart(reply)
    if reply.tool_calls:
        reply = _with_sound_calls(reply, turn=len(request.messages))
    if reply.logprobs:
        reply = _with_sound_scores(reply, reply.logprobs)
    if reply.cost is not None and not is_amount(reply.cost):
        reply = replace(reply, cost=None)
    if not all(isinstance(count, Integral) for count in vars(reply.usage).values()):
        reply = replace(reply, usage=Usage(), unmetered=True)
    return reply


def is_amount(value: object) -> bool:
    """Whether this can be a cost or a count."""
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf


def token_count(value: object) -> int:
    """A count as a provider gave it, or 0 if it is no count."""
    return int(value) if isinstance(value, int | float) and is_amount(value) else 0


def json_object(text: str) -> Json | None:
    """The JSON object that a reply consists of, with or without a code fence."""
    bare = text.strip().removeprefix("```json").strip("`")
    try:
        value = json.loads(bare)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and _is_strict_json(value) else None


def _is_strict_json(value: object) -> bool:
    """Python reads NaN, and 1e999 as infinity. No JSON file can hold either."""
    try:
        json.dumps(value, allow_nan=False, default=str)
    except ValueError:
        return False
    return True


def _with_thinking_apart(reply: Reply) -> Reply:
    """A chat template may write the opening tag itself, so the reply holds only the closing one."""
    opening = OPENS_THINKING.match(reply.text)
    closing = _closing_tag(reply.text)
    if not opening and (not closing or reply.thinking or json_object(reply.text)):
        return reply
    start = opening.end() if opening else 0
    thinking = reply.text[start : closing.start()] if closing else reply.text[start:]
    answer = reply.text[closing.end() :].strip() if closing else ""
    reply = replace(reply, text=answer, thinking=thinking.strip())
    has_answer = answer or reply.tool_calls or reply.logprobs
    return reply if has_answer else as_invalid(reply)


def _closing_tag(text: str) -> re.Match[str] | None:
    """The first closing tag that is not in quotation marks, where it would be talked about."""
    for tag in CLOSES_THINKING.finditer(text):
        before, after = text[tag.start() - 1 : tag.start()], text[tag.end() : tag.end() + 1]
        if not (before == after and before in ("`", '"', "'")):
            return tag
    return None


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
