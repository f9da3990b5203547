"""A provider's address and key. A key goes to its own provider, and nowhere else."""

import os
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from caseeval import workspace
from caseeval.errors import InputError
from caseeval.models.providers import PROVIDERS, Provider

LOOPBACK = ("127.0.0.1", "localhost", "::1")
NO_KEY = "no-key"  # given None, the SDKs would send the environment's key to any host


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in LOOPBACK


def address(provider: Provider, base_url: str | None) -> str:
    url = base_url or os.environ.get(provider.url_variable or "") or provider.url or ""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError(
            f"{provider.name}: give the server's address, as in "
            "--base-url http://127.0.0.1:8080/v1."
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
    url = url.rstrip("/")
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
