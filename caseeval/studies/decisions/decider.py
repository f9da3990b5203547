"""A saved calibration, for use in a program."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from caseeval.analysis.calibration.inputs import SavedCalibration, prompt_digest, read_calibration
from caseeval.errors import InputError, Invalid
from caseeval.models import load_model
from caseeval.models.hosted.providers import PROVIDERS
from caseeval.models.model import Model
from caseeval.redaction import WITHHELD, Secrets
from caseeval.runs.plan import as_saved
from caseeval.stats.calibration import Scaling
from caseeval.studies.decisions import Task, likeliest


@dataclass(frozen=True)
class Decision:
    label: str | None  # None if a hosted model gave no usable scores
    probabilities: dict[str, float]
    accept: bool
    candidates: list[str]  # the conformal set


@dataclass(frozen=True)
class Decider:
    """Call it with a text. If the data could not support a threshold, it always abstains."""

    model: Model
    task: Task
    rotate: bool
    scaling: Scaling
    threshold: float | None
    promise: str
    cutoff: float

    def __call__(self, text: str) -> Decision:
        ask = self.task.rotated if self.rotate else self.task.direct
        try:
            raw = ask({"text": text}, self.model)["probabilities"]
        except Invalid:
            return Decision(None, {}, accept=False, candidates=list(self.task.options))
        scaled = self.scaling(np.array(list(raw.values())))
        probabilities = dict(zip(raw, scaled.tolist(), strict=True))
        label = likeliest(probabilities)
        accept = self.threshold is not None and probabilities[label] >= self.threshold
        candidates = [option for option, p in probabilities.items() if p >= self.cutoff]
        return Decision(label, probabilities, accept, candidates)


def load_calibration(
    path: str | Path, model: str | Model | None = None, task: Task | None = None
) -> Decider:
    """Load a calibration. It refuses any model, prompt or option set but its own.

    Args:
        path: A file from `calibrate(run).save(path)`.
        model: The model to ask; by default, and for bare `local`, the one that the file names.
        task: The task that your program expects, to check against the file's.

    >>> decide = load_calibration("triage.json")
    >>> decide("I was charged twice.")  # .label, .probabilities, .accept, .candidates
    """
    saved, name = read_calibration(path), Path(path).name
    if not isinstance(model, Model):
        model = load_model(model) if model else _saved_model(saved, name)
    model = as_saved(model, {saved.model: saved.identity}, beside=())
    task = task or Task(**saved.task)
    difference = _first_difference(saved, model, task)
    if difference:
        raise InputError(
            f"{name} was fitted on another {difference}, so its probabilities would not hold. "
            "Calibrate again."
        )
    return Decider(
        model=model,
        task=task,
        rotate=saved.rotate,
        scaling=saved.scaling,
        threshold=saved.threshold,
        promise=saved.promise,
        cutoff=saved.conformal_cutoff,
    )


def _saved_model(saved: SavedCalibration, name: str) -> Model:
    """Never at an address from the file, whose writer could then choose where the key goes."""
    provider = PROVIDERS.get(saved.model.partition(":")[0])
    address = saved.identity.get("address")
    if provider and address != provider.url:
        raise InputError(
            f"{name} was fitted at {address}. If you trust that address with your key, give "
            f'model=load_model("{saved.model}", base_url=...).'
        )
    if WITHHELD in str(saved.identity):
        raise InputError(
            f"{name} lacks a secret of its model's settings. Give the model as model=."
        )
    settings = {
        "extra_body": saved.identity.get("extra"),
        **{name: saved.identity.get(name) for name in ("precision", "wire", "accepts")},
    }
    return load_model(saved.model, **{key: value for key, value in settings.items() if value})


def _first_difference(saved: SavedCalibration, model: Model, task: Task) -> str | None:
    identity, fitted_on = Secrets().throughout([model.identity(), saved.identity])
    for key, value in fitted_on.items():
        if identity.get(key) != value:
            return f"{key} ({value}, not {identity.get(key)})"
    if list(task.options) != list(saved.task["options"]):
        return "option set"
    if prompt_digest(task.messages("")) != saved.prompt:
        return "prompt"
    return None
