"""What every reader of results gives, and how its scores are checked against the tool's own."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from caseeval.scores import Score
from caseeval.trial import Mark, Trial

UNKNOWN_MODEL = "unknown"
# Patterns for the name of an accuracy, from the surest down: correct, acc, acc_norm, then bleu_acc.
ACCURACY_NAMES = (
    r"correct",
    r"acc|accuracy",
    r"exact_match",
    r"(acc|exact).*",
    r".*[_/](acc|accuracy|correct)(_.*)?",
    r"pass(@|_at_)1",
)


@dataclass(frozen=True)
class Results:
    label: str
    path: Path
    source: str  # the tool, in words
    items: Mapping[str, Mapping[str, Any]]
    trials: list[Trial]
    about: Mapping[str, Any] = field(default_factory=dict)
    caveats: Mapping[str, str] = field(default_factory=dict)  # from a name to a phrase
    # By item, what a grader needs but what may differ between runs, such as a prompt's wording.
    texts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    scores: Sequence[Score] = ()  # what the tool declares of them
    judged: Sequence[str] = ()  # the scores that a judge gave
    measures: Mapping[str, str] = field(default_factory=dict)  # as in a run's record


def declare(
    name: str, values: Iterable[Mark], lower_is_better: bool | None, is_share: bool
) -> Score:
    """A tool's score. A share ranges from 0 to 1, unless the task gave it as a percentage."""
    numbers = [value for value in values if isinstance(value, int | float)]
    has_range = is_share and all(0 <= number <= 1 for number in numbers)
    return Score(name, lower_is_better, *((0, 1) if has_range else ()))


def accuracy_among(names: list[str]) -> str | None:
    """The name that most surely stands for an accuracy.

    >>> accuracy_among(["bleu_max", "bleu_acc"])
    'bleu_acc'
    """
    matches = (name for form in ACCURACY_NAMES for name in names if re.fullmatch(form, name))
    return next(matches, None)


def mean_of(scores: Iterable[Mark]) -> float:
    """The mean of the scores that are numbers, or NaN if none is."""
    numbers = [score for score in scores if isinstance(score, int | float)]
    return fmean(numbers) if numbers else math.nan


def agrees(mean: float, reported: float) -> bool:
    """Whether a mean is the reported figure, which may have been rounded to four decimals."""
    return math.isclose(mean, reported, rel_tol=1e-6, abs_tol=5.1e-5)


def is_report(document: dict[str, Any]) -> bool:
    return "config" in document and isinstance(document.get("results"), list)


def read(path: Path, report: dict[str, Any]) -> Results:
    """The results in `report`, which is the content of the file at `path`."""
    # Only the file's name records the contrastive option.
    arm = "contrastive" if "contrastive" in path.name else report["config"]["mode"]
    model = report["config"]["model"]
    stories = report["results"]
    return Results(
        label=path.stem,
        path=path,
        source="the original mystery benchmark",
        items={
            story["storyId"]: {"choices": story["choices"], "answer": story["correctAnswer"]}
            for story in stories
        },
        trials=[_trial(story, arm, model) for story in stories],
        about={"study": "mysteries"},
    )


def _trial(story: dict[str, Any], arm: str, model: str) -> Trial:
    item, answer = story["storyId"], story.get("answer")
    if story.get("error"):
        return Trial(item, arm, model, 0, "error", answer, error=str(story["error"]))
    if answer is None:
        return Trial(item, arm, model, 0, "invalid")
    return Trial(item, arm, model, 0, "ok", answer, {"correct": story["correct"]})
