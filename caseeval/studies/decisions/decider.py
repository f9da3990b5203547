"""A saved calibration, for use in a program."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from caseeval import workspace
from caseeval.errors import InputError, Invalid
from caseeval.models import load_model
from caseeval.models.providers import PROVIDERS
from caseeval.models.types import Json, Model
from caseeval.readers.files import read_json
from caseeval.runs.run import Run
from caseeval.stats.calibration import Scaling
from caseeval.studies.decisions.task import Task

FORMAT = 1
FIELDS = (
    "version",
    "model",
    "identity",
    "task",
    "rotate",
    "prompt",
    "temperature",
    "bias",
    "threshold",
    "promise",
    "conformal_cutoff",
)


@dataclass(frozen=True)
class Decision:
    label: str | None  # None if a hosted model gave no usable scores
    probabilities: dict[str, float]
    accept: bool
    candidates: list[str]  # the conformal set


@dataclass(frozen=True)
class Decider:
    """Call it with a text. With no threshold, because the data could not support one, it always abstains."""

    model: Model
    task: Task
    rotate: bool
    scaling: Scaling
    threshold: float | None
    promise: str
    cutoff: float

    def __call__(self, text: str) -> Decision:
        try:
            raw = (self.task.rotated if self.rotate else self.task.direct)(
                {"text": text}, self.model
            )["probabilities"]
        except Invalid:
            return Decision(None, {}, False, list(self.task.options))
        scaled = dict(zip(raw, self.scaling(np.array(list(raw.values()))).tolist(), strict=True))
        label = max(scaled, key=scaled.__getitem__)
        accept = self.threshold is not None and scaled[label] >= self.threshold
        return Decision(
            label, scaled, accept, [option for option, p in scaled.items() if p >= self.cutoff]
        )


def save(
    path: str | Path,
    run: Run,
    arm: str,
    model: str,
    scaling: Scaling,
    threshold: float | None,
    promise: str,
    cutoff: float,
) -> Path:
    content = {
        "format": "caseeval-calibration",
        "version": FORMAT,
        "model": model,
        "identity": run.record["design"]["models"][model],
        "task": run.about["task"],
        "rotate": arm == "rotated options",
        "prompt": _prompt_hash(Task(**run.about["task"])),
        **vars(scaling),
        "threshold": threshold,
        "promise": promise,
        "conformal_cutoff": cutoff,
    }
    return workspace.write(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def load_calibration(
    path: str | Path, model: str | Model | None = None, task: Task | None = None
) -> Decider:
    """Load a calibration. It refuses any model, prompt or option set but those that it was fitted on."""
    saved, name = read_json(path)[0][1], Path(path).name
    if not isinstance(saved, dict) or saved.get("format") != "caseeval-calibration":
        raise InputError(
            f"{name} is not a calibration file. Make one with calibrate(run).save(path)."
        )
    if saved.get("version", FORMAT) > FORMAT:
        raise InputError(
            f"{name} has format {saved['version']}, from a newer caseeval. Upgrade caseeval."
        )
    if missing := [key for key in FIELDS if key not in saved]:
        raise InputError(
            f'{name} is damaged: it has no "{missing[0]}". Save the calibration again.'
        )
    if not isinstance(model, Model):
        model = load_model(model) if model else _saved_model(saved, name)
    task, identity = task or Task(**saved["task"]), model.identity()
    changed = [
        f"{key} ({value}, not {identity.get(key)})"
        for key, value in saved["identity"].items()
        if identity.get(key) != value
    ]
    if list(task.options) != list(saved["task"]["options"]):
        changed.append("option set")
    elif _prompt_hash(task) != saved["prompt"]:
        changed.append("prompt")
    if changed:
        raise InputError(
            f"{name} was fitted on another {changed[0]}, so its probabilities would not hold. Calibrate again."
        )
    scaling = Scaling(saved["temperature"], saved["bias"] and tuple(saved["bias"]))
    return Decider(
        model,
        task,
        saved["rotate"],
        scaling,
        saved["threshold"],
        saved["promise"],
        saved["conformal_cutoff"],
    )


def _saved_model(saved: Json, name: str) -> Model:
    """Never at an address from the file, which would let whoever wrote it choose where the user's key goes."""
    identity, provider = saved["identity"], PROVIDERS.get(saved["model"].partition(":")[0])
    if provider and identity.get("address") != provider.url:
        raise InputError(
            f"{name} was fitted at {identity.get('address')}. If you trust that address with your key, give "
            f'model=load_model("{saved["model"]}", base_url=...).'
        )
    kept = {"extra_body": identity.get("extra"), "precision": identity.get("precision")}
    return load_model(saved["model"], **{key: value for key, value in kept.items() if value})


def _prompt_hash(task: Task) -> str:
    return workspace.digest(task.messages(""))
