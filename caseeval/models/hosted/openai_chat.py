"""OpenAI's chat completions format."""

import math
from dataclasses import replace
from itertools import takewhile
from typing import Any

from caseeval.models.hosted.providers import Provider
from caseeval.models.messages import CALLED, CallError, Json, Message, Reply, Request, Usage
from caseeval.models.replies import (
    as_invalid,
    is_amount,
    part_of,
    status_of,
    token_count,
    tool_call,
)
from caseeval.models.settings import Accepts, sampling
from caseeval.schemas import is_strict

PATH = "/chat/completions"
THOUGHTS = ("reasoning_content", "reasoning_details")  # the reasoning that this wire takes back
MALFORMED = "malformed_function_call"
BROKEN_CALL = (MALFORMED, "unexpected_tool_call")
PLACEHOLDER = -9999.0  # the log-probability that stands for "very unlikely"
MOST_SHARED = 0.05  # of the options' probability, on first tokens that start more than one


def encode(request: Request, model: str, provider: Provider, accepts: Accepts) -> Json:
    system = [{"role": "system", "content": request.system}] if request.system else []
    turns = [*system, *(_turn(message, provider) for message in request.messages)]
    body: Json = {
        "model": model,
        "messages": with_prefix_marked(turns, accepts.cache_mark(request, "system"), "text"),
        provider.limit_field: request.token_limit,
    }
    body |= sampling(request)
    if request.stop:
        body["stop"] = request.stop
    if request.tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
    if request.schema:
        shape = {"name": "reply", "schema": request.schema, "strict": is_strict(request.schema)}
        body["response_format"] = {"type": "json_schema", "json_schema": shape}
    if request.options:
        body |= {"logprobs": True, "top_logprobs": min(provider.logprobs, accepts.top_logprobs)}
    return body


def with_prefix_marked(turns: list[Json], mark: Json, kind: str) -> list[Json]:
    """With the provider's mark for its cache on the last of the opening system turns."""
    count = len(list(takewhile(lambda turn: turn.get("role") == "system", turns)))
    if not mark or not count:
        return turns
    content = turns[count - 1]["content"]
    *parts, last = [{"type": kind, "text": content}] if isinstance(content, str) else content
    marked = turns[count - 1] | {"content": [*parts, last | mark]}
    return [*turns[: count - 1], marked, *turns[count:]]


def read_turn(message: Json) -> Reply:
    calls = [
        tool_call(use["function"]["name"], use["function"]["arguments"], use.get("id"))
        for use in message.get("tool_calls") or ()
    ]
    return Reply(
        text=_text(message),
        thinking=message.get("reasoning_content") or message.get("reasoning") or "",
        tool_calls=[call for call in calls if call],
        status="ok" if all(calls) else "invalid",
        raw=message,
    )


def decode(payload: Json, request: Request, model: str) -> Reply:
    choice = payload["choices"][0]
    stop = _ending(choice, request, model)
    message = (choice.get("message") or {}) if stop == MALFORMED else choice["message"]
    usage, turn = part_of(payload, "usage"), read_turn(message)
    reply = replace(
        turn,
        usage=read_usage(usage, "prompt", "completion"),
        status=status_of(stop),
        stop="refusal" if message.get("refusal") else stop,
        cost=stated_cost(usage),
    )
    if turn.status != "ok":
        reply = as_invalid(replace(reply, stop=CALLED))
    return _scored(reply, choice, request.options) if request.options else reply


def read_usage(usage: Json, input_word: str, output_word: str) -> Usage:
    """Chat and Responses count alike, in different words."""
    read = token_count(usage.get(f"{input_word}_tokens"))
    written = token_count(usage.get(f"{output_word}_tokens"))
    total = token_count(usage.get("total_tokens"))
    details = part_of(usage, f"{output_word}_tokens_details")
    reasoning = token_count(details.get("reasoning_tokens") or usage.get("reasoning_tokens"))
    # Some servers bill reasoning as output, yet leave it out of the output's count.
    if read and total > read + written:
        written = total - read
    elif reasoning > written:
        written += reasoning
    cache = part_of(usage, f"{input_word}_tokens_details")
    from_cache = min(token_count(cache.get("cached_tokens")), read)
    to_cache = min(token_count(cache.get("cache_write_tokens")), read - from_cache)
    return Usage(read, written, from_cache, to_cache)


def stated_cost(usage: Json) -> float | None:
    """With a key of the user's own, OpenRouter's `cost` is its fee, and the host bills the rest."""
    cost = usage["cost"] if is_amount(usage.get("cost")) else None
    upstream: Any = part_of(usage, "cost_details").get("upstream_inference_cost")
    if is_amount(upstream) and usage.get("is_byok", upstream != cost):
        return (cost or 0.0) + upstream
    return cost


def _ending(choice: Json, request: Request, model: str) -> str | None:
    """Why the reply ended. OpenRouter files a refusal and a broken call under broader words."""
    stop = choice.get("finish_reason")
    native = str(choice.get("native_finish_reason") or stop).lower()
    if stop == "content_filter" and (native == "refusal" or model.startswith("anthropic/")):
        return "refusal"
    if stop != "error":
        return stop
    said = f"{native} {choice.get('error')}".lower()
    is_unexplained = native == "error" and not choice.get("error")
    if any(sign in said for sign in BROKEN_CALL) or (request.tools and is_unexplained):
        return MALFORMED
    raise CallError("The provider failed partway through its reply.", "retry", maybe_billed=True)


def _turn(message: Message, provider: Provider) -> Json:
    turn: Json = (provider.turn_fields if message["role"] == "assistant" else {}) | dict(message)
    if original := turn.pop("original", {}).get("turn"):
        # A call that came with no id has one of ours by now.
        pairs = zip(original.get("tool_calls") or (), turn.get("tool_calls", ()), strict=True)
        uses = [own | {"id": use["id"]} for own, use in pairs]
        kept = provider.turn_fields | original | ({"tool_calls": uses} if uses else {})
        return {"role": "assistant"} | kept
    thought = turn.pop("thought", {})
    if turn.pop("is_error", False):  # this wire has no field for it
        turn["content"] = f"Error: {turn['content']}"
    return turn | {name: value for name, value in thought.items() if name in THOUGHTS}


def _text(message: Json) -> str:
    content = message.get("content") or message.get("refusal") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def _scored(reply: Reply, choice: Json, options: list[str]) -> Reply:
    """Credit each candidate first token to the options that it can start."""
    candidates = _first_tokens(choice)
    mass, shared = dict.fromkeys(options, 0.0), 0.0
    for token, probability in candidates:
        owners = _started_by(token, options)
        for owner in owners:
            mass[owner] += probability / len(owners)
        if len(owners) > 1:
            shared += probability
    missing = [option for option in options if not mass[option]]
    # Either no option is listed, or the first token cannot tell them apart.
    if shared >= MOST_SHARED * sum(mass.values()):
        return replace(reply, status="invalid", missing=missing)
    # A missing option gets its upper bound: the least candidate, or what the list leaves over.
    listed = [probability for _, probability in candidates]
    bound = max(min(*listed, 1 - sum(listed)), 1e-12)
    logprobs = [math.log(mass[option] or bound) for option in options]
    return replace(reply, status="ok", logprobs=logprobs, missing=missing)


def _first_tokens(choice: Json) -> list[tuple[str, float]]:
    """Not the position's own token: mlx_lm.server fills that with the first candidate."""
    positions = (choice.get("logprobs") or {}).get("content")
    if not positions or not positions[0].get("top_logprobs"):
        raise CallError(
            "This server returned no log-probabilities. Score with a local: model instead.",
            "fatal",
            maybe_billed=True,
        )
    return [
        # Some servers send raw vocabulary pieces.
        (candidate["token"].lstrip(" Ġ▁"), math.exp(candidate["logprob"]))
        for candidate in positions[0]["top_logprobs"]
        if candidate["logprob"] > PLACEHOLDER
    ]


def _started_by(token: str, options: list[str]) -> list[str]:
    if token in options:
        return [token]
    return [option for option in options if token and option.startswith(token)]
