"""A model behind an HTTP API."""

import json
import math
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any

from caseeval.errors import InputError, not_one_of
from caseeval.models import replies, settings
from caseeval.models.hosted import (
    anthropic_messages,
    openai_chat,
    openai_completions,
    openai_responses,
    providers,
)
from caseeval.models.hosted.http import (
    OUT_OF_ROOM,
    Clients,
    explain,
    status_for,
    whole_body,
    within,
)
from caseeval.models.hosted.providers import Provider
from caseeval.models.messages import (
    CallError,
    Json,
    Message,
    Reply,
    Request,
    Unaccepted,
    Usage,
    as_messages,
    without_original,
)
from caseeval.models.model import Model, joining
from caseeval.models.settings import Accepts, accepted_by, amended
from caseeval.redaction import Secrets, remember

CAPPED = {
    "model",
    "messages",
    "input",
    "n",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
}
MANY_TOKENS = 100_000
LONG_REPLY = 21_333  # tokens, which Anthropic expects in ten minutes; more are streamed
ROOM_TO_REASON = 2048  # tokens
USUAL_TIERS = (None, "auto", "default", "standard", "standard_only", "batch", "on_demand")
CACHE_READ, CACHE_WRITE = 0.1, 1.25  # of the price of input, where a prefix is marked


WIRES: dict[str, dict[str, ModuleType]] = {  # by SDK; the first of each is its usual one
    "anthropic": {"messages": anthropic_messages},
    "openai": {"chat": openai_chat, "responses": openai_responses},
}
UNENFORCED = "the schema went in the prompt, since one with open fields cannot be enforced"


@dataclass(frozen=True)
class Post:
    """A request on the wire."""

    path: str  # from the client's base URL: /v1/messages, /chat/completions or /responses
    body: Json


@dataclass(frozen=True)
class Encoded:
    """A body, with what is needed to read the reply to it."""

    wire: ModuleType
    body: Json
    request: Request  # as it was sent
    tool_names: dict[str, str]  # the original of each name that was sent
    adjusted: list[str]


@dataclass(frozen=True)
class Encoder:
    provider: Provider
    model: str
    accepts: Accepts
    extra_body: Json
    chosen_wire: str | None

    def __post_init__(self) -> None:
        known = WIRES[self.provider.wire]
        if self.chosen_wire not in (None, *known):
            raise InputError(not_one_of(f"For {self.provider.name}, wire", self.chosen_wire, known))

    def wire_name(self, request: Request) -> str:
        if self.chosen_wire:
            return self.chosen_wire
        level = self.extra_body.get("reasoning_effort", request.reasoning)
        reasons = settings.is_reasoning(level, self.accepts.reasons_by_default)
        has_raw_output = any("output" in message for message in request.messages)
        calls_while_reasoning = bool(request.tools) and reasons and not request.options
        needs_responses = {
            "never": False,
            "tools with reasoning": calls_while_reasoning or has_raw_output,
            "always": not request.options,
        }[self.accepts.responses]
        known = WIRES[self.provider.wire]
        return "responses" if needs_responses and "responses" in known else next(iter(known))

    def encode(self, request: Request) -> Encoded:
        request, reworded = self._without_raw(request)
        wire = (
            openai_completions
            if request.raw
            else WIRES[self.provider.wire][self.wire_name(request)]
        )
        accepts = (
            openai_responses.narrowed(self.accepts) if wire is openai_responses else self.accepts
        )
        fitted, adjusted = settings.fit(request, self._as_set_by_extra_body(accepts))
        adjusted += reworded
        sent, names = replies.adapt(fitted, self.provider.json_schema)
        if self.provider.json_schema and request.schema and not sent.schema:
            adjusted.append(UNENFORCED)

        sent = replace(sent, messages=[self._for_this_wire(own, wire) for own in sent.messages])
        effort = accepts.reasoning[sent.reasoning] if sent.reasoning else {}
        _check_room(effort, sent, self.model)
        extra = self.extra_body
        if wire is openai_responses:
            effort, extra = openai_responses.renamed(effort), openai_responses.renamed(extra)
        asked = merged(wire.encode(sent, self.model, self.provider, accepts), effort)
        adjusted += [f"{name} was replaced by extra_body" for name in _clashes(asked, extra)]
        body = merged(merged(asked, self.provider.extra), extra)
        return Encoded(wire, body, sent, names, adjusted)

    def _without_raw(self, request: Request) -> settings.Fitted:
        """A task's request as a chat, unless it is a text and this server can continue one."""
        if not request.raw or (request.text is not None and self.provider.completes):
            return request, []
        notes, chat = [], replace(request, raw=False)
        if request.text is not None:
            chat = replace(chat, messages=as_messages(request.text))
            notes.append("raw text was sent as a user's message, since the model only chats")
        if self.accepts.reasons_unless_told:
            chat = replace(chat, reasoning="none")
            notes.append("reasoning was turned off, since the task leaves no room for it")
        return chat, notes

    def _for_this_wire(self, message: Message, wire: ModuleType) -> Message:
        """An unedited turn keeps its `original`, which the wire sends back to its own provider."""
        if "original" not in message:
            return message
        rebuilt = without_original(message)
        if message["original"]["provider"] != self.provider.name:
            rebuilt.pop("thought", None)  # it is signed, for another reader
            return rebuilt
        turn = message["original"]["turn"]
        if ("output" in turn) != (wire is openai_responses):
            return rebuilt
        came = replies.sound(wire.read_turn(turn), Request([]))
        uses = (use["function"] for use in message.get("tool_calls") or ())
        calls = [replies.tool_call(use["name"], use["arguments"], None) for use in uses]
        is_whole = came.status == "ok" and bool(came.text or came.tool_calls)
        is_unedited = message["content"] == came.text and calls == came.tool_calls
        return message if is_whole and is_unedited else rebuilt

    def _as_set_by_extra_body(self, accepts: Accepts) -> Accepts:
        """An effort among the extra fields decides whether the model reasons."""
        level = self.extra_body.get("reasoning_effort")
        return replace(accepts, reasons_by_default=level != "none") if level else accepts


class Hosted(Model):
    accepts: Accepts
    is_users = False

    def __init__(
        self,
        provider: Provider,
        model: str,
        base_url: str | None = None,
        *,
        price: tuple[float, float] | None = None,
        extra_body: Json | None = None,
        timeout: float = 590,
        wire: str | None = None,
        accepts: Json | None = None,
    ) -> None:
        self.provider = provider
        self.model = model
        self.name = f"{provider.name}:{model}"
        self.url = providers.address(provider, base_url)
        self.rates = price
        self.extra_body = extra_body or {}
        remember(self.extra_body)
        self.timeout = timeout
        self.wire = wire
        self.corrections = accepts or {}
        self.accepts = amended(accepted_by(provider.name, model), self.corrections)
        is_on_chat = self._encoder().wire_name(Request([])) == "chat"
        self.can_score = provider.logprobs > 0 and self.accepts.logprobs and is_on_chat
        self.can_complete = provider.completes
        self.enforces_schema = provider.json_schema
        if capped := sorted(self.extra_body.keys() & CAPPED):
            raise InputError(
                f'extra_body cannot set "{capped[0]}", since a cost cap relies on it. '
                "Use run's own arguments."
            )
        if provider.needs_key and providers.is_loopback(self.url):
            self.caveat = "stand-in or proxy on a loopback address, not the provider"
        self._is_slow = False  # a reply has outlasted the timeout, so the rest are streamed
        self._lock = threading.Lock()
        self._clients: Clients | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave the key and the client behind: a Dask worker uses its own."""
        kept = ("name", "rates", "extra_body", "timeout", "wire", "corrections", "accepts")
        state = {name: vars(self)[name] for name in (*kept, "can_score")}
        return Hosted, (self.provider, self.model, self.url), state

    def identity(self) -> Json:
        chosen = {"wire": self.wire, "accepts": self.corrections}
        return {
            "provider": self.provider.name,
            "model": self.model,
            "address": self.url,
            "extra": self.extra_body,
            **{name: value for name, value in chosen.items() if value},
        }

    def cannot_serve(self, request: Request) -> str | None:
        if request.continuations and self.can_complete:
            is_served = bool((request.text or "").strip())
            return (
                None if is_served else "a whole text, or a chat's likelihood, needs a local: model."
            )
        is_cramped = request.token_limit < ROOM_TO_REASON and not self.can_complete
        if is_cramped and self.accepts.reasons_by_default and not self.accepts.reasons_unless_told:
            return f"it always reasons, so give max_tokens={ROOM_TO_REASON} or more."
        if request.messages[-1]["role"] == "assistant":
            return "it cannot go on with a reply that the task has begun. Leave out chat."
        return super().cannot_serve(request)

    def prepare(self, offline: bool) -> None:
        if not offline:
            providers.find_key(self.provider, self.name)

    @joining
    def complete(self, request: Request) -> Reply:
        """A request that is turned down costs nothing, so it is fitted further and sent again."""
        if request.continuations and (reason := self.cannot_serve(request)):
            raise InputError(f"{self.name} gives no such likelihood: {reason}")
        encoder = self._encoder()
        encoded = encoder.encode(request)
        while True:
            try:
                return self._post(request, encoded)
            except Unaccepted as error:
                # The user's own corrections stand.
                accepts = amended(encoder.accepts, error.correction | self.corrections)
                encoder = replace(encoder, accepts=accepts)
                rejected, encoded = encoded, encoder.encode(request)
                if encoded.body == rejected.body or error.maybe_billed:
                    raise

    def _post(self, request: Request, encoded: Encoded) -> Reply:
        body, limit = encoded.body, encoded.request.token_limit
        if is_streamed := (self._is_slow or limit > LONG_REPLY) and not encoded.request.raw:
            counts = {"stream_options": {"include_usage": True}}
            body = body | {"stream": True} | (counts if encoded.wire is openai_chat else {})
        start = time.perf_counter()
        try:
            # The SDKs' typed methods take longer to check a request than to send it, and lag.
            with self.clients().lend() as client, self.explaining(body), within(self.timeout):
                start = time.perf_counter()
                content = client.post(encoded.wire.PATH, body=body, cast_to=bytes)
                latency = time.perf_counter() - start
                is_events = is_streamed and not content.lstrip().startswith(b"{")
                payload = whole_body(content) if is_events else json.loads(content)
        except CallError as error:
            if OUT_OF_ROOM not in str(error) or limit < settings.SHORT:
                raise
            latency = time.perf_counter() - start
            return Reply(status="truncated", stop="length", unmetered=True, latency=latency)
        return replace(self._read(payload, request, encoded), latency=latency)

    def encode(self, request: Request) -> Post:
        """Exactly what a direct call sends. Raises `CallError` if the request cannot be sent."""
        encoded = self._encoder().encode(request)
        return Post(encoded.wire.PATH, encoded.body)

    def decode(self, payload: Any, request: Request) -> Reply:
        """The reply in a response's body, at the list price. Raises `CallError` if it has none."""
        return self._read(payload, request, self._encoder().encode(request))

    def _encoder(self) -> Encoder:
        return Encoder(self.provider, self.model, self.accepts, self.extra_body, self.wire)

    def _read(self, payload: Any, request: Request, encoded: Encoded) -> Reply:
        if isinstance(payload, dict) and payload.get("error"):
            raise self._error_in_body(payload, encoded.body)
        try:
            reply = self._billed(encoded.wire.decode(payload, encoded.request, self.model), payload)
            reply = replies.restore(
                reply, replace(request, raw=encoded.request.raw), encoded.tool_names
            )
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            message = f"{self.name} sent something that is not a chat reply. Check the base URL."
            raise CallError(message, maybe_billed=True) from error
        if self.provider.cuts_prompts and _was_cut(encoded, reply.usage.input_tokens):
            raise CallError(
                f"{self.name} read only {reply.usage.input_tokens} tokens of the prompt. "
                "Give the server a longer context (OLLAMA_CONTEXT_LENGTH), or shorten the prompt."
            )
        served, provider = payload.get("model"), self.provider.name
        return replace(reply, served=served, adjusted=encoded.adjusted, provider=provider)

    def failure(
        self, status: int, body: str, retry_after: str | None = None, sent: Json | None = None
    ) -> CallError:
        """What an HTTP error means for the run, with the remedy and without the key."""
        said = f"{self.name}: HTTP {status}: {self._without_key(body)[:400]}"
        return explain(self.provider, said, status, body, retry_after, sent)

    def price(self, usage: Usage) -> float | None:
        return self._price(usage, self.model, self.extra_body.get("service_tier"))

    def _price(self, usage: Usage, model: str, tier: str | None) -> float | None:
        """List prices are those of the usual tier."""
        if not self.rates:
            is_listed = self.provider.prices and tier in USUAL_TIERS
            listed = _listed_price(self.provider.prices, model, usage) if is_listed else None
            return 0.0 if self.provider.free else listed
        per_input, per_output = self.rates
        read: float = usage.input_tokens
        if self.accepts.caching != "unmarked":
            read += (CACHE_READ - 1) * usage.cache_read_tokens
            read += (CACHE_WRITE - 1) * usage.cache_write_tokens
        return (read * per_input + usage.output_tokens * per_output) / 1e6

    def _billed(self, reply: Reply, payload: Json) -> Reply:
        """The reply with its cost. A count of 0, for a prompt or a written reply, is no count."""
        tier = payload.get("service_tier") or replies.part_of(payload, "usage").get("service_tier")
        price = partial(
            self._price,
            model=str(payload.get("model")) if self.provider.has_deployments else self.model,
            tier=tier or self.extra_body.get("service_tier"),
        )
        usage, cost = reply.usage, price(reply.usage)
        wrote = reply.text or reply.thinking or reply.tool_calls or reply.status != "ok"
        lacks_input = not usage.input_tokens
        lacks_output = bool(wrote) and not usage.output_tokens
        if not (lacks_input or lacks_output):
            if cost is None:  # A provider may state a cost of 0 for a call that someone else bills.
                return reply
            uncached = price(Usage(usage.input_tokens, usage.output_tokens)) or 0.0
            return replace(reply, cost=reply.cost or cost, saved=uncached - cost)
        if reply.cost:
            return replace(reply, unmetered=True)
        # The cost is still known where the tokens that were not counted are free.
        at_most = replace(
            usage,
            input_tokens=MANY_TOKENS if lacks_input else usage.input_tokens,
            output_tokens=MANY_TOKENS if lacks_output else usage.output_tokens,
        )
        return replace(reply, unmetered=True, cost=cost if cost == price(at_most) else None)

    def clients(self) -> Clients:
        """Made at the first call, which is the first that needs a key."""
        with self._lock:
            if self._clients is None:
                key = providers.find_key(self.provider, self.name)
                self._clients = Clients(self.provider, self.url, key, self.timeout)
            return self._clients

    @contextmanager
    def explaining(self, sent: Json | None = None) -> Iterator[None]:
        """Turn whatever the SDK raises into a `CallError`."""
        sdk = import_module(self.provider.wire)
        try:
            yield
        except sdk.APIStatusError as error:
            retry_after = error.response.headers.get("retry-after")
            raise self.failure(error.status_code, error.response.text, retry_after, sent) from None
        except sdk.APIConnectionError as error:
            raise self._disconnected(error, sent or {}) from None
        except (json.JSONDecodeError, UnicodeDecodeError):
            raise CallError(f"{self.name} sent broken JSON.", "retry", maybe_billed=True) from None
        except (ValueError, TypeError) as error:
            raise CallError(
                f"The request to {self.name} could not be built, so nothing was sent: "
                f"{self._without_key(str(error))}. "
                "Check extra_body, and any headers set in the environment.",
                "fatal",
            ) from None

    def _disconnected(self, error: Exception, sent: Json) -> CallError:
        cause = type(error.__cause__).__name__
        if cause == "ReadTimeout":
            message = f"{self.name} gave no whole reply in {self.timeout:g} s. Raise its timeout."
            self._is_slow = True
            return CallError(message, "fail" if "stream" in sent else "retry", maybe_billed=True)
        was_reached = cause not in ("ConnectError", "ConnectTimeout")
        problem = "lost the connection to" if was_reached else "cannot reach"
        message = f"{self.name}: {problem} {self.url}. Check the server and the network."
        return CallError(message, "retry", maybe_billed=was_reached)

    def _error_in_body(self, payload: Json, sent: Json) -> CallError:
        """OpenRouter and the Responses API send some errors with HTTP 200."""
        code = payload["error"].get("code") if isinstance(payload["error"], dict) else None
        failure = self.failure(status_for(code), json.dumps({"error": payload["error"]}), sent=sent)
        failure.maybe_billed = True
        return failure

    def _without_key(self, text: str) -> str:
        return Secrets()(text.replace(self._clients.key, "[key]") if self._clients else text)


@lru_cache(10_000)  # working out a price takes a sixth as long as sending the request
def _listed_price(provider: str, model: str, usage: Usage) -> float | None:
    from genai_prices import Usage as Tokens

    prices = _prices(provider, model)
    return prices and float(prices.calc_price(Tokens(**vars(usage)))["total_price"])


@cache
def _prices(provider: str, model: str) -> Any:
    from genai_prices import Usage as Tokens
    from genai_prices import calc_price

    try:
        return calc_price(Tokens(input_tokens=1), model, provider_id=provider).model_price
    except LookupError:
        return None


def _was_cut(encoded: Encoded, counted: int) -> bool:
    """Ollama does not say. It counts half its context or all of it, or too few for the words."""
    text = json.dumps([encoded.body["messages"], encoded.body.get("tools")], ensure_ascii=False)
    text = re.sub(r'"data:[^"]*"', "", text)  # an image
    past_a_power = counted - 2 ** (counted.bit_length() - 1) if counted >= 2048 else -1
    bytes_a_token = {0: 3, 2: 5, 3: 5}.get(past_a_power, math.inf)
    words = len(re.findall(r"[^\W\d]{1,12}", text))
    is_too_few = len(text) > 4000 and 0 < counted < 0.8 * words
    return is_too_few or len(text.encode()) > bytes_a_token * counted


def merged(body: Json, extra: Json) -> Json:
    """Both sets of fields, at every depth. Where they clash, `extra` wins."""
    return body | {
        name: merged(body[name], value) if _can_merge(body.get(name), value) else value
        for name, value in extra.items()
    }


def _check_room(effort: Json, request: Request, model: str) -> None:
    budget = effort.get("thinking", {}).get("budget_tokens", 0)
    if budget >= request.token_limit:
        raise CallError(
            f'On {model}, reasoning="{request.reasoning}" is a budget of {budget} tokens, so '
            "nothing was sent. Set max_tokens above that.",
            "fatal",
        )


def _clashes(body: Json, extra: Json) -> Iterator[str]:
    for name in sorted(body.keys() & extra.keys()):
        if _can_merge(body[name], extra[name]):
            yield from (f"{name}.{inner}" for inner in _clashes(body[name], extra[name]))
        elif body[name] != extra[name] and name != "store":
            yield name


def _can_merge(one: object, other: object) -> bool:
    """Two objects of different types have no fields in common."""
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return False
    return other.get("type", one.get("type")) == one.get("type", other.get("type"))
