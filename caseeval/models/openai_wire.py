"""OpenAI's chat completions format."""

import math
from dataclasses import replace

from caseeval.models.providers import Provider
from caseeval.models.replies import is_amount, json_object, token_count
from caseeval.models.types import (
    MAX_TOKENS,
    CallError,
    Json,
    Message,
    Reply,
    Request,
    ToolCall,
    Usage,
)
from caseeval.status import ReplyStatus

PATH = "/chat/completions"
STATUS: dict[str | None, ReplyStatus] = {"length": "truncated", "content_filter": "invalid"}
PLACEHOLDER = -9999.0  # the log-probability that stands for "very unlikely"
MOST_SHARED = 0.05  # of the options' probability, on first tokens that start more than one


def encode(request: Request, model: str, provider: Provider) -> Json:
    system = [{"role": "system", "content": request.system}] if request.system else []
    body: Json = {
        "model": model,
        "messages": system + [_turn(message) for message in request.messages],
        provider.limit_field: request.max_tokens or MAX_TOKENS,
    }
    if request.temperature is not None:
        body["temperature"] = request.temperature
    if request.tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
    if request.schema:
        strict = request.schema.get("additionalProperties") is False
        shape = {"name": "reply", "schema": request.schema, "strict": strict}
        body["response_format"] = {"type": "json_schema", "json_schema": shape}
    if request.options:
        body |= {provider.limit_field: 1, "logprobs": True, "top_logprobs": provider.logprobs}
    return body


def decode(payload: Json, request: Request) -> Reply:
    choice = payload["choices"][0]
    stop = choice.get("finish_reason")
    if stop == "error":
        raise CallError("The provider failed partway through its reply.", "retry", None, True)
    message = choice["message"]
    calls = [_call(use) for use in message.get("tool_calls") or ()]
    usage = _part(payload, "usage")
    reply = Reply(
        text=_text(message),
        thinking=message.get("reasoning_content") or message.get("reasoning") or "",
        tool_calls=[call for call in calls if call],
        usage=_usage(usage),
        status=STATUS.get(stop, "ok" if all(calls) else "invalid"),
        stop="refusal" if message.get("refusal") else stop,
        raw=message,
        cost=usage["cost"] if is_amount(usage.get("cost")) else None,
    )
    return _scored(reply, choice, request.options) if request.options else reply


def _turn(message: Message) -> Json:
    turn: Json = dict(message)
    thought = turn.pop("thought", {})
    if turn.pop("is_error", False):  # this wire has no field for it
        turn["content"] = f"Error: {turn['content']}"
    return turn | {name: value for name, value in thought.items() if name != "blocks"}


def _text(message: Json) -> str:
    content = message.get("content") or message.get("refusal") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def _call(use: Json) -> ToolCall | None:
    """None if its arguments are not a JSON object."""
    arguments = use["function"]["arguments"] or {}
    if isinstance(arguments, str):
        arguments = json_object(arguments)
    if not isinstance(arguments, dict):
        return None
    return ToolCall(use["function"]["name"], arguments, use.get("id") or "")


def _usage(usage: Json) -> Usage:
    read = token_count(usage.get("prompt_tokens"))
    written = token_count(usage.get("completion_tokens"))
    total = token_count(usage.get("total_tokens"))
    details = _part(usage, "completion_tokens_details")
    reasoning = token_count(details.get("reasoning_tokens") or usage.get("reasoning_tokens"))
    # Some servers bill reasoning as output, yet leave it out of completion_tokens.
    if read and total > read + written:
        written = total - read
    elif reasoning > written:
        written += reasoning
    cached = token_count(_part(usage, "prompt_tokens_details").get("cached_tokens"))
    return Usage(read, written, min(cached, read))


def _part(whole: Json, name: str) -> Json:
    """A misshapen count must not lose a reply that is paid for."""
    return whole[name] if isinstance(whole.get(name), dict) else {}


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
