"""Models, named as PROVIDER:MODEL."""

from collections.abc import Iterable, Sequence
from typing import Any

from caseeval.errors import InputError, not_one_of
from caseeval.models.claude_cli import ClaudeCommand
from caseeval.models.hosted.model import Hosted
from caseeval.models.hosted.providers import PRESETS, PROVIDERS, is_loopback
from caseeval.models.mock import Mock
from caseeval.models.model import Model, NoModel

__all__ = ["Models", "load_judge", "load_model", "load_models"]


Models = str | Model | Sequence[str | Model]
LOCAL = ("local", "mlx", "torch")
ALIASES = {"kimi": "moonshot"}


def load_model(
    spec: str, base_url: str | None = None, *, name: str | None = None, **settings: Any
) -> Model:
    """The model for a spec.

    Args:
        spec: PROVIDER:MODEL. Plain `local` is the default local model.
        base_url: Another address for a hosted provider.
        name: A short name for tables. It changes no stored call.
        **settings: Hosted models take `price` (USD per million input and output tokens),
            `extra_body`, `timeout` (seconds for a whole call), `wire` ("chat" or "responses") and
            `accepts` (corrections to the model's row in `caseeval.models.settings`).
            Local models take `precision`, and a LoRA `adapter`: a folder or a Hugging Face name.

    >>> load_model("anthropic:claude-sonnet-4-6").ask("Name a noble gas.").text
    """
    if not isinstance(spec, str):
        raise InputError(f'Give a spec such as "local:NAME", not {spec!r:.80}.')
    model = _loaded(spec, base_url, settings)
    model.name = name or model.name
    return model


def _loaded(spec: str, base_url: str | None, settings: dict[str, Any]) -> Model:
    provider, name = _parsed(spec)
    if "adapter" in settings and provider not in LOCAL:
        raise InputError(f"Only a local model takes an adapter. Write local:{name or 'NAME'}.")
    if provider in LOCAL:
        from caseeval.models.local import LocalModel

        return LocalModel(provider, name, **settings)
    if provider == "mock":
        return Mock(name=name or "mock", **settings)
    if provider != "cc" and provider not in PROVIDERS:
        known = [*PROVIDERS, *ALIASES, "cc", *LOCAL, "mock"]
        raise InputError(
            f"A model is written PROVIDER:MODEL, and {not_one_of('provider', provider, known)}"
        )
    if not name:
        raise InputError(f'"{spec}" names no model. Write {provider}:MODEL.')
    if provider == "cc":
        return ClaudeCommand(name, **settings)
    return Hosted(PROVIDERS[provider], name, base_url, **settings)


def load_models(models: Models | None, base_url: str | None = None) -> list[Model]:
    """Load a model, a list, comma-separated specs or a `preset:NAME`."""
    if models is None:
        return [NoModel()]
    listed = _listed(models)
    providers = _hosted_providers(listed)
    if base_url and len(providers) > 1 and not is_loopback(base_url):
        raise InputError(
            f"One base URL would receive the keys of {' and '.join(sorted(providers))}. "
            "Run them apart, or give each its own address with load_model(spec, base_url)."
        )
    loaded = [load_model(entry, base_url) if isinstance(entry, str) else entry for entry in listed]
    for model in loaded:
        Model.prepare(model, offline=True)
    names = [model.name for model in loaded]
    if not names or len(set(names)) < len(names):
        raise InputError(
            f"Give one or more models, each once; got {names}. Tell two apart with name= in "
            "load_model."
        )
    return loaded


def load_judge(judge: Models, base_url: str | None = None, models: Models = ()) -> Model:
    """The one judge. It shares `base_url`, unless that is the address of another provider."""
    listed = _listed(judge)
    if len(listed) != 1:
        raise InputError(
            f"A grader gets one judge, and {len(listed)} were given. Give one, then use "
            "run.regrade(grade, judge=...) for each of the others."
        )
    at_that_address = _hosted_providers(_listed(models))
    shares_address = not at_that_address or _hosted_providers(listed) <= at_that_address
    [loaded] = load_models(listed, base_url if shares_address else None)
    return loaded


def _listed(models: Models) -> list[str | Model]:
    listed: list[str | Model] = []
    for entry in (
        models if isinstance(models, Iterable) and not isinstance(models, str) else [models]
    ):
        if isinstance(entry, Model):
            listed.append(entry)
        elif not isinstance(entry, str):
            raise InputError(f'A model is a spec such as "local", or a Model, not {entry!r:.80}.')
        else:
            listed += [spec for part in entry.split(",") for spec in _expanded(part.strip())]
    return listed


def _expanded(spec: str) -> list[str]:
    provider, name = _parsed(spec)
    if provider != "preset":
        return [spec] if spec else []
    if name not in PRESETS:
        raise InputError(not_one_of("preset", name, PRESETS))
    return PRESETS[name]


def _hosted_providers(listed: list[str | Model]) -> set[str]:
    named = {_parsed(spec)[0] for spec in listed if isinstance(spec, str)}
    return named & PROVIDERS.keys()


def _parsed(spec: str) -> tuple[str, str]:
    """The provider and the model."""
    provider, _, name = spec.partition(":")
    return ALIASES.get(provider.lower(), provider.lower()), name
