"""The two runs of the decision study."""

from pathlib import Path
from typing import Any

from caseeval.errors import InputError, at_least
from caseeval.models import Models
from caseeval.readers.rows import Row, fold
from caseeval.runs.run import Run
from caseeval.runs.runner import run
from caseeval.studies.decisions.data import Dataset, load_dataset
from caseeval.studies.decisions.task import Task, grade

SHOTS = 8
PILOT_TEST, PILOT_CALIBRATION, PILOT_SEED = 32, 24, 1729


def benchmark(
    model: Models = "local",
    dataset: str | Path | None = None,
    limit: int | None = None,
    *,
    shots: int = SHOTS,
    letters: bool = False,
    **settings: Any,
) -> Run:
    """The pilot's protocol: prompted JSON, one token and direct scores, timed one question at a time."""
    at_least(1, limit=limit)
    data = load_dataset(dataset)
    task, _ = _task(data, shots, letters)
    test = _pilot_first(data.test)[: limit or PILOT_TEST]
    arms = {
        "prompted JSON": task.prompted_json,
        "one token": task.one_token,
        "direct scores": task.direct,
    }
    return run(
        test, arms, model, grade, timing=True, seed=PILOT_SEED, about=_about(data, task), **settings
    )


def score(
    model: Models = "local",
    dataset: str | Path | None = None,
    limit: int | None = None,
    *,
    pilot: bool = False,
    rotate: bool = False,
    shots: int = SHOTS,
    letters: bool = False,
    **settings: Any,
) -> Run:
    """Direct scores, batched, for up to `limit` items of each split. `rotate` adds an arm without order bias."""
    at_least(1, limit=limit)
    data = load_dataset(dataset)
    task, calibration = _task(data, shots, letters)
    if pilot:
        items = (
            _pilot_first(calibration)[:PILOT_CALIBRATION][:limit]
            + _pilot_first(data.test)[:PILOT_TEST][:limit]
        )
    else:
        items = calibration[:limit] + data.test[:limit]
    arms = {"direct scores": task.direct} | ({"rotated options": task.rotated} if rotate else {})
    return run(items, arms, model, grade, about=_about(data, task), **settings)


def _task(data: Dataset, shots: int, letters: bool) -> tuple[Task, list[Row]]:
    """The task, and the calibration items that are left once its examples are taken out."""
    at_least(0, shots=shots)
    spare = [item for item in data.calibration if not item["pilot"]]
    by_label = {label: [item for item in spare if item["label"] == label] for label in data.options}
    examples = [own[turn] for turn in range(shots) for own in by_label.values() if turn < len(own)]
    examples = examples[: min(shots, len(data.calibration) // 2)]
    used = {fold(item["text"]) for item in examples}
    rest = [item for item in data.calibration if fold(item["text"]) not in used]
    if not rest:
        raise InputError(
            f"{data.name}: the examples use up the calibration split. Add rows, or lower shots."
        )
    return Task(
        data.instruction,
        data.options,
        [[item["text"], item["label"]] for item in examples],
        letters,
    ), rest


def _pilot_first(items: list[Row]) -> list[Row]:
    return sorted(items, key=lambda item: not item["pilot"])


def _about(data: Dataset, task: Task) -> dict[str, Any]:
    return {"study": "decisions", "dataset": data.name, "task": vars(task)}
