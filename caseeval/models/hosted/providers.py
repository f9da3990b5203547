"""Each provider's address and key. A key goes to its own provider, and nowhere else."""

import os
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from caseeval import workspace
from caseeval.errors import InputError
from caseeval.models.messages import Json

PRESETS = {
    "original-12": [
        f"openrouter:{model}"
        for model in (
            "deepseek/deepseek-v3.2",
            "z-ai/glm-5.1",
            "openai/gpt-5.4",
            "openai/gpt-5.4-mini",
            "qwen/qwen3.6-plus",
            "anthropic/claude-haiku-4.5",
            "anthropic/claude-sonnet-4.6",
            "anthropic/claude-opus-4.7",
            "minimax/minimax-m2.7",
            "google/gemini-3.1-pro-preview",
            "moonshotai/kimi-k2.6",
            "x-ai/grok-4.20",
        )
    ]
}


LOOPBACK = ("127.0.0.1", "localhost", "::1")
NO_KEY = "no-key"  # given None, the SDKs would send the environment's key to any host


@dataclass(frozen=True)
class Provider:
    name: str
    url: str | None
    keys: tuple[str, ...]
    wire: str = "openai"
    url_variable: str | None = None
    needs_key: bool = True
    prices: str | None = None  # the provider's id in genai-prices
    free: bool = False
    logprobs: int = 0  # the largest top_logprobs that it accepts
    limit_field: str = "max_tokens"
    json_schema: bool = True  # enforces a schema; otherwise the schema goes in the prompt
    extra: Json = field(default_factory=dict)
    turn_fields: Json = field(default_factory=dict)  # that every turn of the assistant's must have
    completes: bool = False  # has the completions API, for raw text
    cuts_prompts: bool = False  # and answers as if it had read all of one that is too long
    has_deployments: bool = False  # whose names need not be their models'
    url_path: str = ""  # follows an address that has none


_own_server = partial(Provider, needs_key=False, free=True)
PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider(
            "anthropic",
            "https://api.anthropic.com",
            ("ANTHROPIC_API_KEY",),
            wire="anthropic",
            url_variable="ANTHROPIC_BASE_URL",
            prices="anthropic",
        ),
        Provider(
            "openai",
            "https://api.openai.com/v1",
            ("OPENAI_API_KEY",),
            url_variable="OPENAI_BASE_URL",
            prices="openai",
            logprobs=20,
            limit_field="max_completion_tokens",
            extra={"store": False},
        ),
        Provider(
            "azure",
            None,
            ("AZURE_OPENAI_API_KEY",),
            url_variable="AZURE_OPENAI_ENDPOINT",
            prices="azure",
            logprobs=5,
            limit_field="max_completion_tokens",
            extra={"store": False},
            has_deployments=True,
            url_path="/openai/v1",
        ),
        Provider(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
            prices="google",
        ),
        Provider(
            "deepseek",
            "https://api.deepseek.com/v1",
            ("DEEPSEEK_API_KEY",),
            prices="deepseek",
            logprobs=20,
            json_schema=False,
            turn_fields={"reasoning_content": ""},
        ),
        Provider(
            "together",
            "https://api.together.xyz/v1",
            ("TOGETHER_API_KEY",),
            prices="together",
            json_schema=False,
        ),
        # Without require_parameters, OpenRouter may route to a host that silently ignores tools.
        Provider(
            "openrouter",
            "https://openrouter.ai/api/v1",
            ("OPENROUTER_API_KEY",),
            prices="openrouter",
            logprobs=20,
            extra={"provider": {"require_parameters": True}},
        ),
        Provider(
            "minimax",
            "https://api.minimax.io/anthropic",
            ("MINIMAX_API_KEY",),
            wire="anthropic",
            prices="minimax",
            json_schema=False,
        ),
        Provider(
            "moonshot",
            "https://api.moonshot.ai/v1",
            ("MOONSHOT_API_KEY", "KIMI_API_KEY"),
            prices="moonshotai",
            json_schema=False,
        ),
        _own_server("omlx", "http://127.0.0.1:8000/v1", ("OMLX_API_KEY",), json_schema=False),
        _own_server(
            "ollama",
            "http://127.0.0.1:11434/v1",
            ("OLLAMA_API_KEY",),
            json_schema=False,
            cuts_prompts=True,
        ),
        _own_server(
            "vllm",
            "http://127.0.0.1:8000/v1",
            ("VLLM_API_KEY",),
            logprobs=20,
            completes=True,
        ),
        # mlx_lm.server refuses more than 11 candidates and ignores response_format.
        Provider(
            "compatible",
            None,
            ("COMPATIBLE_API_KEY",),
            needs_key=False,
            logprobs=11,
            completes=True,
            json_schema=False,
        ),
    )
}


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in LOOPBACK


def address(provider: Provider, base_url: str | None) -> str:
    url = base_url or os.environ.get(provider.url_variable or "") or provider.url or ""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        variable = f", or set {provider.url_variable}" if provider.url_variable else ""
        raise InputError(
            f"{provider.name}: give the server's address, as in "
            f"--base-url http://127.0.0.1:8080/v1{variable}."
        )
    if parts.username or parts.password or parts.query:
        raise InputError(
            f"A base URL is saved with the run, so it cannot hold a secret. Use {provider.keys[0]}."
        )
    owner = _provider_at(parts.hostname)
    if provider.needs_key and owner and owner.name != provider.name:
        raise InputError(
            f"That would send {provider.keys[0]} to {owner.name}. Use {owner.name}:MODEL instead."
        )
    url = url.rstrip("/") + ("" if parts.path.strip("/") else provider.url_path)
    return url.removesuffix("/v1") if provider.wire == "anthropic" else url  # that SDK adds /v1


def find_key(provider: Provider, model_name: str) -> str:
    from dotenv import dotenv_values

    in_file = dotenv_values(workspace.root() / ".env", encoding="utf-8-sig")
    for source in (os.environ, in_file):
        for name in provider.keys:
            if key := (source.get(name) or "").strip():
                return _checked(key, name)
    if provider.needs_key:
        raise InputError(
            f"{model_name} needs a key. Set {' or '.join(provider.keys)} in the environment or in "
            ".env, or use --offline for stored replies only."
        )
    return NO_KEY


def headers(provider: Provider, url: str, key: str, sdk: ModuleType) -> dict[str, Any]:
    """The SDKs attach headers from the environment to requests for any host. Only theirs may."""
    authorization = {"Authorization": f"Bearer {key}"}
    if provider.name == provider.wire and url == provider.url:
        return authorization
    custom = os.environ.get(f"{provider.wire.upper()}_CUSTOM_HEADERS", "").splitlines()
    names = ["OpenAI-Organization", "OpenAI-Project"]
    names += [line.partition(":")[0].strip() for line in custom]
    omitted = {name: sdk.omit for name in names if name.lower() not in ("", "authorization")}
    return omitted | authorization


def _provider_at(host: str) -> Provider | None:
    hosted = (provider for provider in PROVIDERS.values() if provider.needs_key)
    return next((own for own in hosted if urlsplit(own.url or "").hostname == host), None)


def _checked(key: str, variable: str) -> str:
    for place, character in enumerate(key, 1):
        if not (character.isascii() and character.isprintable()):
            raise InputError(
                f"The key in {variable} has a character that no key has (U+{ord(character):04X}, "
                f"at position {place}), such as a curly quotation mark. Paste it again, bare."
            )
    return key
