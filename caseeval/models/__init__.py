"""Models, named as PROVIDER:MODEL."""

from caseeval.models.loading import Models, load_judge, load_model, load_models

__all__ = ["Models", "load_judge", "load_model", "load_models"]
