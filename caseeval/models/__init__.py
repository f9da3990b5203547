"""Models, named as PROVIDER:MODEL."""

import platform
import sys

from caseeval.models.loading import Models, load_judge, load_model, load_models

__all__ = ["APPLE_SILICON", "Models", "load_judge", "load_model", "load_models"]

APPLE_SILICON = sys.platform == "darwin" and platform.machine() == "arm64"
