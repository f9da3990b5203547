"""The SDKs' clients, a call's deadline, streamed replies, and what each HTTP error means.

A shared client looks through all its connections twice in a call, which at 64 at a time is a
fifth of the call's CPU time.
"""

import json
import os
import re
import time
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from email.utils import parsedate_to_datetime
from functools import cache
from importlib import import_module
from ssl import SSLContext
from typing import Any

from caseeval.models.hosted import providers
from caseeval.models.hosted.providers import Provider
from caseeval.models.messages import CallError, Json, Unaccepted
from caseeval.models.replies import json_object

_end: ContextVar[float | None] = ContextVar("end", default=None)


OUT_OF_CREDIT = (
    "insufficient_quota",
    "credit balance",
    "insufficient balance",
    "exceeded_current_quota",
)
OVER_SPEND_LIMIT = ("spend_limit", "spend limit", "api usage limit", "billing_hard_limit")
TOO_LONG = (
    *("exceed_context_size", "context_length_exceeded", "maximum context length"),
    *("exceeds the available context", "prompt is too long", "exceeds the context window"),
)
UNKNOWN_MODEL = ("not a valid model", "model_not_found", "unknown model", "invalid model")
BAD_KEY = ("api key not valid", "api_key_invalid", "valid api key", "api key expired")
OUT_OF_ROOM = "max_tokens or model output limit was reached"  # a cut reply, as a 400
MODERATED = ("moderation", "flagged")
SETTINGS = (
    *("temperature", "top_p", "logprobs", "reasoning_effort", "reasoning.effort", "thinking.type"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens"),
)
NEEDS_RESPONSES = "v1/responses"
NO_HOST = "requested parameters"
CORRECT_IT = "If a study sets it, correct what the model accepts: load_model(spec, accepts={...})."
LACKED = "(unsupported|not support|deprecated|only the default|only [\\d.]+ is allowed)"
# What a rejection says of a model that the table lacks. A value out of range matches none.
CORRECTIONS: tuple[tuple[str, Json], ...] = (
    ("top_logprobs", {"top_logprobs": 5}),
    (NEEDS_RESPONSES, {"responses": "always"}),
    (
        f"(temperature|top_p).*{LACKED}|{LACKED}.*(temperature|top_p)|{NO_HOST}",
        {"sampling": "never"},
    ),
    ("max_[a-z_]*tokens", {"least_tokens": 16}),
)
WORD = re.compile(r"\w+")
QUOTATION = 3  # words in a row
TURNED_AWAY = (503, 529)  # any other 5xx may come after the model has generated, and be billed
SAID_ONCE = ("role", "id", "type", "name", "format")  # some servers repeat these in every piece


class Clients:
    """Each has this provider's key and address, and no retries of its own."""

    def __init__(self, provider: Provider, url: str, key: str, timeout: float) -> None:
        self.key = key
        self._sdk = sdk = import_module(provider.wire)
        self._kind = sdk.Anthropic if provider.wire == "anthropic" else sdk.OpenAI
        self._trust = _trust(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
        self._settings = {
            "api_key": key,
            "base_url": url,
            "default_headers": providers.headers(provider, url, key, sdk),
            "max_retries": 0,
            "timeout": timeout,
        }
        self._idle: list[Any] = []

    @contextmanager
    def lend(self) -> Iterator[Any]:
        """The one that was used last, since its connection is the likeliest to be open."""
        try:
            client = self._idle.pop()
        except IndexError:
            client = self._new()
        try:
            yield client
        finally:
            self._idle.append(client)

    def _new(self) -> Any:
        hooks = {"response": [watch]}
        http = self._sdk.DefaultHttpxClient(verify=self._trust, event_hooks=hooks)
        weakref.finalize(self, http.close)
        return self._kind(http_client=http, **self._settings)


@cache
def _trust(*where_certificates_are: str | None) -> SSLContext:
    """What a client would make for itself. Reading the certificates takes as long as 15 calls."""
    from httpx2 import create_ssl_context

    return create_ssl_context()


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Limit the calls that this thread makes on a client that has `watch` as a response hook."""
    before = _end.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _end.reset(before)


def watch(response: Any) -> None:
    """A stream may take any time, so long as it is never silent for the whole timeout."""
    end = _end.get()
    if end is None or "event-stream" in response.headers.get("content-type", ""):
        return
    from httpx2 import ReadTimeout

    read = response.iter_raw

    def iter_raw(chunk_size: int | None = None) -> Iterator[bytes]:
        for chunk in read(chunk_size):
            yield chunk
            if time.monotonic() > end:
                raise ReadTimeout("The deadline passed.", request=response.request)

    response.iter_raw = iter_raw
    response.request.extensions["timeout"]["read"] = max(end - time.monotonic(), 0.001)


def explain(
    provider: Provider,
    said: str,
    status: int,
    body: str,
    retry_after: str | None,
    sent: Json | None,
) -> CallError:
    """`said` opens the message: it names the model and quotes the server."""
    text, wait = _own_words(body, sent), _seconds(retry_after)

    def mentions(signs: tuple[str, ...]) -> bool:
        return any(sign in text for sign in signs)

    if mentions(OVER_SPEND_LIMIT):
        return CallError(f"{said} Raise the account's spend limit, then run again.", "fatal")
    if mentions(TOO_LONG):  # llama.cpp's server says so with HTTP 500
        return CallError(f"{said} Shorten the input, or use a model with a longer context.")
    is_rate_limit = status == 429 and not mentions(OUT_OF_CREDIT)
    is_waiting_for_credit = status == 402 and wait is not None
    if is_rate_limit or is_waiting_for_credit:
        return CallError(said, "throttle", wait)
    if status in (402, 429) or (status == 400 and mentions(OUT_OF_CREDIT)):
        return CallError(f"{said} Add credit, then run again.", "fatal")
    if status == 408 or status >= 500:
        return CallError(said, "retry", wait, maybe_billed=status not in TURNED_AWAY)
    if status == 409 or '"retryable":true' in text.replace(" ", ""):
        return CallError(said, "retry", wait)
    if status == 401 or mentions(BAD_KEY) or (status == 403 and not mentions(MODERATED)):
        return CallError(f"{said} Check {' or '.join(provider.keys)} and its permissions.", "fatal")
    return _about_the_request(said, status, text)


def _own_words(body: str, sent: Json | None) -> str:
    """An error's text without its quotations of the prompt, in which any word may stand."""
    text = body.lower()
    prompt = [(sent or {}).get(name, "") for name in ("system", "instructions")]
    turns = (sent or {}).get("messages") or (sent or {}).get("input") or ()
    for part in filter(None, [*prompt, *(turn.get("content") for turn in turns)]):
        for escapes in (True, False):
            words = WORD.findall(json.dumps(part, ensure_ascii=escapes).lower())
            text = _without_runs(text, words)
    return text


def _without_runs(text: str, words: list[str]) -> str:
    length = min(len(words), QUOTATION)
    runs = {tuple(words[at : at + length]) for at in range(len(words))}
    found, kept = list(WORD.finditer(text)), list(text)
    for at in range(len(found) - length + 1 if length else 0):
        run = found[at : at + length]
        if tuple(word[0] for word in run) in runs:
            kept[run[0].start() : run[-1].end()] = " " * (run[-1].end() - run[0].start())
    return "".join(kept)


def _about_the_request(said: str, status: int, text: str) -> CallError:
    correction = next((own for sign, own in CORRECTIONS if re.search(sign, text)), None)
    if most := re.search(r"top_logprobs.*?(?:equal to|at most|maximum(?: of| is)?) (\d+)", text):
        correction = {"top_logprobs": int(most[1])}
    if NEEDS_RESPONSES in text:
        return Unaccepted(f'{said} Load this model with wire="responses".', correction)
    if status == 404 and NO_HOST in text:
        remedy = "No host of this model takes every setting that was sent."
        return Unaccepted(f"{said} {remedy} {CORRECT_IT}", correction)
    if status == 404 or any(sign in text for sign in UNKNOWN_MODEL):
        remedy = "Check the model id and the base URL; the model may be retired."
        return CallError(f"{said} {remedy}", "fatal")
    rejected = next((name for name in SETTINGS if name in text), None)
    if rejected and "context" not in text:
        remedy = f"Change or leave out {rejected} for this model."
        return Unaccepted(f"{said} {remedy} {CORRECT_IT}", correction)
    return CallError(said)


def status_for(code: object) -> int:
    """The HTTP status that goes with the code of an error that came without one."""
    if isinstance(code, int):
        return code
    if code == "rate_limit_exceeded":
        return 429
    return 400 if str(code).startswith("invalid_") else 502


def _seconds(retry_after: str | None) -> float | None:
    """The header holds either a number or a date."""
    if retry_after is None:
        return None
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None


def whole_body(stream: bytes) -> Json:
    """A streamed reply, put together as the body that a plain call would have had.

    A stream that ends early raises `CallError`, since half a reply would pass for a whole one.
    """
    lines = (line[5:].strip() for line in stream.splitlines() if line.startswith(b"data:"))
    events = [json.loads(line) for line in lines if line not in (b"", b"[DONE]")]
    for event in events:
        if event.get("error") or event.get("type") == "error":
            return {"error": event.get("error") or event}
    kinds = [event.get("type", "") for event in events]
    if "message_stop" in kinds:
        return _of_messages(events)
    if kinds and kinds[-1] in ("response.completed", "response.incomplete", "response.failed"):
        return events[-1]["response"]
    if any(choice.get("finish_reason") for own in events for choice in own.get("choices") or ()):
        return _of_chat(events)
    raise CallError("The reply's stream ended before the reply did.", "retry", maybe_billed=True)


def _of_chat(events: list[Json]) -> Json:
    body: Json = {}
    choice: Json = {}
    message: Json = {}
    for event in events:
        body |= _filled(event)
        for piece in event.get("choices") or ():
            _extend(message, piece.get("delta") or {})
            choice |= _filled(piece)
    for use in message.get("tool_calls") or ():
        use.pop("index", None)
    return body | {"choices": [choice | {"message": message}]}


def _of_messages(events: list[Json]) -> Json:
    body: Json = {"usage": {}}
    blocks: dict[int, Json] = defaultdict(dict)
    for event in events:
        delta = dict(event.get("delta", {}))
        if "index" in event:
            delta.pop("type", None)
            _extend(blocks[event["index"]], event.get("content_block", delta))
        else:
            body |= event.get("message", delta)
            body["usage"] |= _filled(event.get("usage", {}))
    for block in blocks.values():
        if written := block.pop("partial_json", None):
            block["input"] = json_object(written)
    return body | {"content": list(blocks.values())}


def _filled(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _extend(whole: Json, piece: Json) -> None:
    for name, value in piece.items():
        before = whole.get(name)
        if isinstance(value, list):
            whole[name] = _extended(before or [], value)
        elif isinstance(before, dict) and isinstance(value, dict):
            _extend(before, value)
        elif isinstance(before, str) and isinstance(value, str) and name not in SAID_ONCE:
            whole[name] += value
        elif not before and (value is not None or name not in whole):
            whole[name] = value


def _extended(members: list[Any], pieces: list[Any]) -> list[Any]:
    """A piece goes on with the member that has its index, or is a new one."""
    for piece in pieces:
        has_index = isinstance(piece, dict) and "index" in piece
        same = [own for own in members if has_index and own.get("index") == piece["index"]]
        if same:
            _extend(same[0], piece)
        else:
            members.append(piece)
    return members
