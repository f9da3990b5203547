"""OpenAI's chat completions format."""

import math
from dataclasses import replace

from caseeval.models.portable import json_object
from caseeval.models.providers import Provider
from caseeval.models.types import MAX_TOKENS, CallError, Json, Reply, Request, ToolCall, Usage

PATH = "/chat/completions"
STATUS = {"length": "truncated", "content_filter": "invalid"}
PLACEHOLDER = -9999.0
MOST_SHARED = 0.05  # of the options' probability, on first tokens that start more than one


def encode(request: Request, model: str, provider: Provider) -> Json:
    system = [{"role": "system", "content": request.system}] if request.system else []
    body: Json = {"model": model, "messages": system + request.messages}
    body[provider.limit_field] = request.max_tokens or MAX_TOKENS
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
    choice, usage = payload["choices"][0], payload.get("usage") or {}
    stop = choice.get("finish_reason")
    if stop == "error":
        raise CallError(
            "The provider failed partway through its reply.", "retry", maybe_billed=True
        )
    message = choice["message"]
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    arguments = [
        f["arguments"] if isinstance(f["arguments"], dict) else json_object(f["arguments"] or "{}")
        for f in functions
    ]
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    content, cost = message.get("content") or message.get("refusal") or "", usage.get("cost")
    reply = Reply(
        text=content
        if isinstance(content, str)
        else "".join(part.get("text", "") for part in content),
        thinking=message.get("reasoning_content") or message.get("reasoning") or "",
        tool_calls=[
            ToolCall(f["name"], a)
            for f, a in zip(functions, arguments, strict=True)
            if a is not None
        ],
        usage=Usage(usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0, cached),
        status=STATUS.get(stop, "invalid" if None in arguments else "ok"),
        stop="refusal" if message.get("refusal") else stop,
        raw=message,
        cost=cost if isinstance(cost, int | float) else None,
    )
    return _scored(reply, choice, request.options) if request.options else reply


def _scored(reply: Reply, choice: Json, options: list[str]) -> Reply:
    """Credit each candidate first token to the options that it can start."""
    positions = (choice.get("logprobs") or {}).get("content")
    if not positions or not positions[0].get("top_logprobs"):
        raise CallError(
            "This server returned no log-probabilities. Score with a local: model instead.", "fatal"
        )
    # Not the position's own token: mlx_lm.server fills that with the first candidate.
    top = [c for c in positions[0]["top_logprobs"] if c["logprob"] > PLACEHOLDER]
    mass, shared = dict.fromkeys(options, 0.0), 0.0
    for candidate in top:
        token = candidate["token"].lstrip(" Ġ▁")  # some servers send raw vocabulary pieces
        owners = [token] if token in mass else [o for o in options if token and o.startswith(token)]
        for owner in owners:
            mass[owner] += math.exp(candidate["logprob"]) / len(owners)
        shared += math.exp(candidate["logprob"]) * (len(owners) > 1)
    if (
        MOST_SHARED * sum(mass.values()) <= shared
    ):  # no option is listed, or the first token cannot tell them apart
        return replace(reply, status="invalid", missing=[o for o in options if not mass[o]])
    # A missing option gets its upper bound: the least listed candidate, or what the list leaves over.
    listed = [math.exp(candidate["logprob"]) for candidate in top]
    bound = max(min(*listed, 1 - sum(listed)), 1e-12)
    logprobs = [math.log(mass[option] or bound) for option in options]
    return replace(
        reply, status="ok", logprobs=logprobs, missing=[o for o in options if not mass[o]]
    )
