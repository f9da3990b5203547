"""Paired, defensible comparisons of LLM changes. Heavy libraries load on first use."""

import inspect
from typing import Any

import lazy_loader

# The function has its package's name, so it must be bound after that package is imported.
from caseeval.preprocess import preprocess

__version__ = "0.1.0"
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _briefly(public: Any) -> Any:
    """So that `help` shows a function's arguments without their types, which would fill a page."""
    if inspect.isfunction(public):
        arguments = inspect.signature(public).parameters.values()
        bare = [own.replace(annotation=own.empty) for own in arguments]
        vars(public)["__signature__"] = inspect.Signature(bare)
    return public


def __getattr__(name: str) -> Any:
    return _briefly(_load(name))


_briefly(preprocess)
