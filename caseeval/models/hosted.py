"""A model behind an HTTP API: its address, key, client, errors and price."""

import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from functools import cached_property, lru_cache
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from caseeval import workspace
from caseeval.errors import InputError
from caseeval.models import LOOPBACK, anthropic_wire, openai_wire, portable
from caseeval.models.providers import PROVIDERS, Provider
from caseeval.models.types import CallError, Json, Model, Reply, Request, Usage

OUT_OF_CREDIT = (
    "insufficient_quota",
    "credit balance",
    "insufficient balance",
    "exceeded_current_quota",
)
UNKNOWN_MODEL = ("not a valid model", "model_not_found", "unknown model", "invalid model")
UNSUPPORTED = ("temperature", "logprobs", "max_tokens", "max_completion_tokens")
CAPPED = {"model", "messages", "n", "max_tokens", "max_completion_tokens"}


class Hosted(Model):
    def __init__(
        self,
        provider: Provider,
        model: str,
        base_url: str | None = None,
        *,
        price: tuple[float, float] | None = None,
        extra_body: Json | None = None,
        timeout: float = 590,
    ) -> None:
        self.provider, self.model, self.name = provider, model, f"{provider.name}:{model}"
        self.url = _address(provider, base_url)
        self.rates, self.extra_body, self.timeout = price, extra_body or {}, timeout
        for name in self.extra_body.keys() & CAPPED:
            raise InputError(
                f'extra_body cannot set "{name}", since a cost cap relies on it. Use run\'s own arguments.'
            )
        self.can_score, self.enforces_schema = provider.logprobs > 0, provider.json_schema
        if provider.needs_key and urlsplit(self.url).hostname in LOOPBACK:
            self.caveat = "stand-in or proxy on a loopback address, not the provider"
        self._lock = threading.Lock()
        self._client: Any = None
        self._key = ""

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave the key and the client behind: a Dask worker uses its own."""
        state = {
            "name": self.name,
            "rates": self.rates,
            "extra_body": self.extra_body,
            "timeout": self.timeout,
        }
        return Hosted, (self.provider, self.model, self.url), state

    def identity(self) -> Json:
        return {
            "provider": self.provider.name,
            "model": self.model,
            "address": self.url,
            "extra": self.extra_body,
        }

    def prepare(self, offline: bool) -> None:
        if not offline:
            self._find_key()

    def complete(self, request: Request) -> Reply:
        wire = anthropic_wire if self.provider.wire == "anthropic" else openai_wire
        sent, names = portable.adapt(request, self.provider.json_schema)
        body = wire.encode(sent, self.model, self.provider) | self.provider.extra | self.extra_body
        if not self.provider.sends_temperature:
            body.pop("temperature", None)
        self._connect()
        start = time.perf_counter()
        payload = self._post(wire.PATH, body)
        latency = time.perf_counter() - start
        try:
            reply = portable.restore(wire.decode(payload, sent), request, names)
            cost = (
                self.price(reply.usage)
                if reply.cost is None and payload.get("usage")
                else reply.cost
            )
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            message = f"{self.name} sent something that is not a chat reply. Check the base URL."
            raise CallError(message, maybe_billed=True) from error
        return replace(reply, latency=latency, cost=cost, served=payload.get("model"))

    def price(self, usage: Usage) -> float | None:
        if self.rates:
            return (usage.input_tokens * self.rates[0] + usage.output_tokens * self.rates[1]) / 1e6
        if self.provider.free:
            return 0.0
        return self._listed_price(usage)

    @cached_property
    def _listed_price(self) -> Callable[[Usage], float | None]:
        """Remembered, since working out a price takes a sixth as long as sending the request."""
        if self.provider.prices:
            import genai_prices

            with suppress(LookupError):
                usage = genai_prices.Usage(input_tokens=1)
                rates = genai_prices.calc_price(
                    usage, self.model, provider_id=self.provider.prices
                ).model_price
                return lru_cache(10_000)(
                    lambda used: float(
                        rates.calc_price(genai_prices.Usage(**vars(used)))["total_price"]
                    )
                )
        return lambda used: None

    def _find_key(self) -> str:
        from dotenv import dotenv_values

        for source in (os.environ, dotenv_values(workspace.root() / ".env", encoding="utf-8-sig")):
            for name in self.provider.keys:
                if key := (source.get(name) or "").strip():
                    return key
        if self.provider.needs_key:
            raise InputError(
                f"{self.name} needs a key. Set {' or '.join(self.provider.keys)} in the environment or in .env, "
                "or use --offline for stored replies only."
            )
        return "no-key"  # With None, the SDKs would send the environment's key to this host.

    def _connect(self) -> None:
        with self._lock:
            if self._client is not None:
                return
            self._sdk = sdk = import_module(self.provider.wire)
            self._key = self._find_key()
            headers: Json = {}
            if self.provider.name != self.provider.wire or self.url != self.provider.url:
                # The SDKs attach these to requests for any host.
                custom = os.environ.get(
                    f"{self.provider.wire.upper()}_CUSTOM_HEADERS", ""
                ).splitlines()
                names = [
                    "OpenAI-Organization",
                    "OpenAI-Project",
                    *(line.partition(":")[0].strip() for line in custom),
                ]
                headers = {
                    name: sdk.omit for name in names if name.lower() not in ("", "authorization")
                }
            headers["Authorization"] = f"Bearer {self._key}"
            client = sdk.Anthropic if self.provider.wire == "anthropic" else sdk.OpenAI
            self._client = client(
                api_key=self._key,
                base_url=self.url,
                default_headers=headers,
                max_retries=0,
                timeout=self.timeout,
            )

    def _post(self, path: str, body: Json) -> Json:
        # The SDKs' typed methods spend more time checking a request than sending it, and lag behind the APIs.
        try:
            payload = self._client.post(path, body=body, cast_to=object)
        except self._sdk.APIStatusError as error:
            raise self._explain(
                error.status_code, error.response.text, error.response.headers
            ) from None
        except self._sdk.APIConnectionError as error:
            unreached = type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout")
            message = f"{self.name}: {'cannot reach' if unreached else 'lost the connection to'} {self.url}."
            raise CallError(
                f"{message} Check the server and the network.", "retry", None, not unreached
            ) from None
        except ValueError:
            raise CallError(f"{self.name} sent broken JSON.", "retry", maybe_billed=True) from None
        if isinstance(payload, dict) and (
            fault := payload.get("error")
        ):  # OpenRouter sends these with HTTP 200
            code = fault.get("code") if isinstance(fault, dict) else None
            failure = self._explain(code if isinstance(code, int) else 502, json.dumps(payload), {})
            failure.maybe_billed = True
            raise failure
        return payload

    def _explain(self, status: int, body: str, headers: Any) -> CallError:
        said = f"{self.name}: HTTP {status}: {body.replace(self._key, '[key]')[:400]}"
        text, wait = body.lower(), _retry_after(headers.get("retry-after"))
        if (
            status == 429
            and not any(sign in text for sign in OUT_OF_CREDIT)
            or status == 402
            and wait is not None
        ):
            return CallError(said, "throttle", wait)
        if status in (402, 429) or status == 400 and any(sign in text for sign in OUT_OF_CREDIT):
            return CallError(f"{said} Add credit, then run again.", "fatal")
        if status in (408, 409) or status >= 500 or '"retryable":true' in text.replace(" ", ""):
            return CallError(said, "retry", wait)
        if status == 401 or status == 403 and "moderation" not in text and "flagged" not in text:
            return CallError(
                f"{said} Check {' or '.join(self.provider.keys)} and its permissions.", "fatal"
            )
        if status == 404 or any(sign in text for sign in UNKNOWN_MODEL):
            return CallError(
                f"{said} Check the model id and the base URL; the model may be retired.", "fatal"
            )
        setting = next((name for name in UNSUPPORTED if name in text), None)
        if setting and "context" not in text:
            return CallError(f"{said} Change or leave out {setting} for this model.", "fatal")
        return CallError(said)


def _address(provider: Provider, base_url: str | None) -> str:
    url = base_url or os.environ.get(provider.url_variable or "") or provider.url
    parts = urlsplit(url or "")
    if not url or parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError(
            f"{provider.name}: give the server's address, as in --base-url http://127.0.0.1:8080/v1."
        )
    if parts.username or parts.password or parts.query:
        raise InputError(
            f"A base URL is saved with the run, so it cannot hold a secret. Use {provider.keys[0]}."
        )
    for other in PROVIDERS.values():
        foreign = other.name != provider.name and other.needs_key and provider.needs_key
        if foreign and urlsplit(other.url or "").hostname == parts.hostname:
            raise InputError(
                f"That would send {provider.keys[0]} to {other.name}. Use {other.name}:MODEL instead."
            )
    # The Anthropic SDK adds /v1 itself.
    return url.rstrip("/").removesuffix("/v1") if provider.wire == "anthropic" else url.rstrip("/")


def _retry_after(header: str | None) -> float | None:
    """Seconds to wait. The header holds either a number or a date."""
    with suppress(ValueError, TypeError):
        return max(0.0, float(header or ""))
    with suppress(ValueError, TypeError):
        return max(0.0, parsedate_to_datetime(header or "").timestamp() - time.time())
    return None
