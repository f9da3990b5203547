"""The option probabilities in a run, and the file that a calibration of them is saved in."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, asdict, dataclass, fields
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from caseeval import workspace
from caseeval.errors import InputError, not_one_of
from caseeval.models.messages import Json
from caseeval.readers.files import read_json
from caseeval.readers.probabilities import Predictions
from caseeval.redaction import Secrets
from caseeval.runs.methods import Shares
from caseeval.runs.run import Run
from caseeval.scores import counted, share
from caseeval.stats.calibration import Scaling

DIRECT = "direct scores"  # the arm that is calibrated, unless another is asked for
ROTATED = "rotated options"
# Whether the likeliest option is the right one. A scaling can change that, so it is not the
# grader's score.
TOP_LABEL = share("top label correct")
KIND = "caseeval-calibration"
FORMAT = 1


class Origin(NamedTuple):
    run: Run
    arm: str
    model: str

    @property
    def option_shares(self) -> Shares:
        """Its own entry of the run's, if its calls were recorded."""
        own = (self.model, self.arm)
        return {key: median for key, median in self.run.option_shares.items() if key == own}


@dataclass(frozen=True)
class Scored:
    """The first repeat of one arm of one model, in three parts of the tidy table."""

    origin: Origin
    answered: pd.DataFrame  # the trials with probabilities, with the calibration split first
    unusable: pd.DataFrame  # those that count as wrong
    left_out: pd.DataFrame  # those of which nothing is known

    @property
    def predictions(self) -> Predictions:
        """A row for each answered trial."""
        run = self.origin.run
        ids = list(self.answered["item"])
        outputs = [output["probabilities"] for output in self.answered["output"]]
        gold = [run.items[name].text("label", "answer") for name in ids]
        options = list(outputs[0])
        if run.canary:  # A benchmark's texts and choices stay out of what is shown.
            return _by_place(outputs, gold, ids)
        texts = [str(run.items[name].get("text") or name) for name in ids]
        if any(list(output) != options for output in outputs):
            return _by_place(outputs, gold, texts)
        table = np.array([list(output.values()) for output in outputs])
        return Predictions.of(options, table, gold, texts)


def scored(run: Run, arm: str | None = None, model: str | None = None) -> Scored:
    """By default, the first model that gave probabilities, and its direct scores or first arm."""
    trials = run.tidy[run.tidy["repeat"] == 0]
    # From the items, which know the column in any letter case, or that there is none.
    trials = trials.assign(split=[run.items[name].get("split") for name in trials["item"]])
    if not has_probabilities(trials).any():
        raise InputError(f"{run.label} has no option probabilities. Score with a local: model.")
    model = _chosen(trials, "model", model)
    trials = trials[trials["model"] == model]
    arm = _chosen(trials, "arm", arm, preferred=DIRECT)
    trials = trials[trials["arm"] == arm]

    answered, held = has_probabilities(trials), in_calibration(trials)
    unusable = counted(trials, TOP_LABEL)["unusable"]
    return Scored(
        Origin(run, arm, model),
        answered=pd.concat([trials[answered & held], trials[answered & ~held]]),
        unusable=trials[unusable],
        left_out=trials[~answered & ~unusable],
    )


def has_probabilities(trials: pd.DataFrame) -> "pd.Series[bool]":
    values = counted(trials, TOP_LABEL)
    given = [isinstance(own, dict) and bool(own.get("probabilities")) for own in trials["output"]]
    return ~values["unusable"] & ~values["unfinished"] & np.array(given, bool)


def in_calibration(trials: pd.DataFrame) -> "pd.Series[bool]":
    return trials["split"] == "calibration"


def _chosen(trials: pd.DataFrame, column: str, wanted: str | None, preferred: str = "") -> str:
    """An arm or a model that gave probabilities."""
    known = list(trials[column].unique())
    with_scores = list(trials.loc[has_probabilities(trials), column].unique())
    if not wanted:
        return preferred if preferred in with_scores else with_scores[0]
    if wanted not in known:
        raise InputError(not_one_of(column, wanted, known))
    if wanted not in with_scores:
        raise InputError(
            f'The {column} "{wanted}" gave no option probabilities, and these did: '
            f"{', '.join(with_scores)}. If its trials failed, run it again."
        )
    return wanted


def _by_place(outputs: list[dict[str, float]], gold: list[str], texts: list[str]) -> Predictions:
    """For items with choices of their own: option A is each item's first choice, and so on."""
    most = max(map(len, outputs))
    places = [*ascii_uppercase, *map(str, range(len(ascii_uppercase) + 1, most + 1))][:most]
    table = np.zeros((len(outputs), most))
    for row, output in zip(table, outputs, strict=True):
        row[: len(output)] = list(output.values())
    right = [places[list(own).index(label)] for own, label in zip(outputs, gold, strict=True)]
    return Predictions.of(places, table, right, texts)


@dataclass(frozen=True)
class SavedCalibration:
    """The fields are the file's keys, in its order."""

    model: str
    identity: Json
    task: Json  # the arguments of a decisions.Task
    rotate: bool  # whether the scores were averaged over rotations of the options
    prompt: str  # its `prompt_digest`
    temperature: float
    bias: Sequence[float] | None
    threshold: float | None  # None if the data could not support the promise
    promise: str
    conformal_cutoff: float
    run: str | None = None  # the label of the run that it was fitted on, and then
    settings: Json | None = None  # the arguments of `calibrate`; older files have neither

    @property
    def scaling(self) -> Scaling:
        return Scaling(self.temperature, tuple(self.bias) if self.bias else None)


def prompt_digest(messages: Sequence[Mapping[str, Any]]) -> str:
    """A digest of what a task asks of every text. The text itself is the last message."""
    *shared, last = messages
    return workspace.digest([*shared, {**last, "content": ""}])


def write_calibration(path: str | Path, saved: SavedCalibration) -> Path:
    content = Secrets().throughout({"format": KIND, "version": FORMAT, **asdict(saved)})
    workspace.replace({Path(path): json.dumps(content, indent=1, ensure_ascii=False) + "\n"})
    return workspace.located(path)


def read_calibration(path: str | Path) -> SavedCalibration:
    name = Path(path).name
    _, content = read_json(path)[0]
    if not isinstance(content, dict) or content.get("format") != KIND:
        raise InputError(
            f"{name} is not a calibration file. Make one with calibrate(run).save(path)."
        )
    if content.get("version", FORMAT) > FORMAT:
        raise InputError(
            f"{name} has format {content['version']}, from a newer caseeval. Upgrade caseeval."
        )
    needed = [field.name for field in fields(SavedCalibration) if field.default is MISSING]
    missing = [key for key in ["version", *needed] if key not in content]
    if missing:
        raise InputError(
            f'{name} is damaged: it has no "{missing[0]}". Save the calibration again.'
        )
    keys = [field.name for field in fields(SavedCalibration) if field.name in content]
    return SavedCalibration(**{key: content[key] for key in keys})


def is_calibration_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f'"{KIND}"'.encode() in file.read(100)
