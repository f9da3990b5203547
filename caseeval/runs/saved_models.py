"""Bare `local` is the default model, which can change. A saved run keeps the one that it had."""

import re
import sys
from collections.abc import Mapping, Sequence

from caseeval.errors import InputError
from caseeval.models import load_model
from caseeval.models.types import Json, Model

COMMIT = re.compile("[0-9a-f]{40}")  # A folder has none, and a run does not say where it is.


def as_saved(model: Model, saved: Mapping[str, Json], beside: Sequence[Model]) -> Model:
    """The saved model that a bare `local` stands for, or else the model itself.

    Args:
        model: As it was asked for.
        saved: The identities that it may stand for, by name.
        beside: The run's other models. It stands for none of those.
    """
    if not model.is_default or model.name in saved:
        return model
    provider = model.name.partition(":")[0]
    for name, identity in saved.items():
        is_download = "scorer" in identity and COMMIT.fullmatch(identity["revision"])
        is_taken = any(other.name == name for other in beside)
        if is_download and not is_taken and provider in ("local", identity["provider"]):
            spec = "{provider}:{model}@{revision}".format_map(identity)
            return _in_place_of(model, spec, name)
    return model


def as_former_default(model: Model, former: str) -> Model:
    """What a bare `local` meant when `former` was the default, if that is still on this machine."""
    if not model.is_default:
        return model
    name = f"{model.name.partition(':')[0]}:{former}"
    try:
        earlier = _in_place_of(model, name, name)
        earlier.prepare(offline=True)
    except InputError:
        return model
    return earlier


def tell_of_kept(label: str, asked: Sequence[Model], used: Sequence[Model]) -> None:
    for default, kept in zip(asked, used, strict=True):
        if default.name != kept.name:
            print(
                f"{label} was saved with {kept.name}, and keeps it. For today's default, give "
                f"another label, or name it: {default.name}.",
                file=sys.stderr,
            )


def _in_place_of(default: Model, spec: str, name: str) -> Model:
    model = load_model(spec, precision=getattr(default, "asked_precision", None))
    model.name, model.is_default = name, True
    return model
