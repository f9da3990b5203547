"""Models, named as PROVIDER:MODEL."""

import platform
import sys
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from caseeval.errors import InputError, not_one_of
from caseeval.models.providers import PRESETS, PROVIDERS
from caseeval.models.types import Model

Models = str | Model | Sequence[str | Model]
APPLE_SILICON = sys.platform == "darwin" and platform.machine() == "arm64"
LOOPBACK = ("127.0.0.1", "localhost", "::1")


def load_model(spec: str, base_url: str | None = None, **settings: Any) -> Model:
    """The model for a spec such as `anthropic:claude-sonnet-4-6`. Plain `local` is the default local model.

    Hosted models take `price` (USD per million input and output tokens), `extra_body` and `timeout`.
    Local models take `precision`.
    """
    provider, name = _split(spec)
    if provider in ("local", "mlx", "torch"):
        from caseeval.models.local.model import LocalModel

        return LocalModel(provider, name, **settings)
    if provider == "mock":
        from caseeval.models.mock import Mock

        return Mock(name=name or "mock", **settings)
    if provider != "cc" and provider not in PROVIDERS:
        known = [*PROVIDERS, "kimi", "cc", "local", "mlx", "torch", "mock"]
        raise InputError(
            f"A model is written PROVIDER:MODEL, and {not_one_of('provider', provider, known)}"
        )
    if not name:
        raise InputError(f'"{spec}" names no model. Write {provider}:MODEL.')
    if provider == "cc":
        from caseeval.models.claude_cli import ClaudeCommand

        return ClaudeCommand(name, **settings)
    from caseeval.models.hosted import Hosted

    return Hosted(PROVIDERS[provider], name, base_url, **settings)


def load_models(models: Models, base_url: str | None = None) -> list[Model]:
    """Load a model, a list, comma-separated specs or a `preset:NAME`."""
    listed: list[str | Model] = []
    for entry in [models] if isinstance(models, str | Model) else models:
        if isinstance(entry, Model):
            listed.append(entry)
            continue
        for spec in filter(None, map(str.strip, entry.split(","))):
            provider, name = _split(spec)
            if provider == "preset" and name not in PRESETS:
                raise InputError(not_one_of("preset", name, PRESETS))
            listed.extend(PRESETS[name] if provider == "preset" else [spec])
    hosted = {_split(spec)[0] for spec in listed if isinstance(spec, str)} & PROVIDERS.keys()
    if base_url and len(hosted) > 1 and urlsplit(base_url).hostname not in LOOPBACK:
        raise InputError(
            f"One base URL would receive the keys of {' and '.join(sorted(hosted))}. "
            "Run them apart, or give each its own address with load_model(spec, base_url)."
        )
    loaded = [load_model(entry, base_url) if isinstance(entry, str) else entry for entry in listed]
    names = [model.name for model in loaded]
    if not names or len(set(names)) < len(names):
        raise InputError(
            f"Give one or more models, each once (set .name to tell two apart); got {names}."
        )
    return loaded


def _split(spec: str) -> tuple[str, str]:
    provider, _, name = spec.partition(":")
    return ("moonshot" if provider.lower() == "kimi" else provider.lower()), name
