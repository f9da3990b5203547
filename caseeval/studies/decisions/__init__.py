"""Decisions: read option probabilities from a model, calibrate them, and abstain when unsure."""

import json
import math
import re
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from caseeval.analysis.calibration import calibrate
from caseeval.analysis.calibration.inputs import DIRECT, ROTATED
from caseeval.errors import InputError, Invalid, at_least
from caseeval.experiment import run
from caseeval.models import Models, load_models
from caseeval.models.messages import Json
from caseeval.models.model import Model
from caseeval.models.replies import json_object
from caseeval.names import fold
from caseeval.readers.rows import Row
from caseeval.runs.run import Run
from caseeval.studies.decisions.data import Dataset, load_dataset
from caseeval.studies.decisions.summary import (
    accuracy_plot,
    corrections,
    latency_plot,
    methods_table,
    sections,
)

__all__ = [
    "Task",
    "accuracy_plot",
    "benchmark",
    "calibrate",
    "corrections",
    "latency_plot",
    "load_dataset",
    "methods_table",
    "score",
    "sections",
]

LABEL_ONLY = "Reply with the {kind} only."
AS_JSON = (
    "Reply with only a JSON object that gives each {kind} a probability. "
    "The probabilities must sum to 1."
)
EXAMPLE_CONFIDENCE = 0.85  # what an example in JSON gives its own label
EXAMPLE_DOUBT = 0.15  # and what it shares among the others
ROUNDING = 0.021  # how far from 1 stated probabilities may sum
JSON_TOKENS = 192
MOST_ROTATIONS = 4


SHOTS = 8
PILOT_TEST = 32
PILOT_CALIBRATION = 24
PILOT_SEED = 1729


@dataclass(frozen=True)
class Task:
    """A choice among labels, and the prompt that asks for it.

    Args:
        instruction: The prompt's first sentence.
        options: Each label, with a description that may be empty.
        examples: Pairs of a text and its label.
        letters: Whether the model answers with a letter, in place of the label itself.

    >>> task = Task("Classify the message.", {"bug": "something is broken", "billing": ""})
    >>> task.direct({"text": "It crashes."}, load_model("local"))["probabilities"]
    """

    instruction: str
    options: dict[str, str]
    examples: list[list[str]] = field(default_factory=list)
    letters: bool = False

    def __post_init__(self) -> None:
        if self.letters and len(self.options) > len(ascii_uppercase):
            raise InputError(
                f"{len(self.options)} options are more than there are letters. "
                "Use the labels themselves."
            )

    @property
    def keys(self) -> dict[str, str]:
        """What the model writes for each label."""
        if self.letters:
            return dict(zip(self.options, ascii_uppercase, strict=False))
        return {label: label for label in self.options}

    def messages(self, text: str, as_json: bool = False) -> list[Json]:
        """Examples are earlier turns: inside one turn, small models ignore them."""
        messages = [{"role": "system", "content": self._system(as_json)}]
        for example, label in self.examples:
            answer = self._example_json(label) if as_json else self.keys[label]
            messages.append({"role": "user", "content": example})
            messages.append({"role": "assistant", "content": answer})
        return [*messages, {"role": "user", "content": text}]

    def prompted_json(self, item: Json, model: Model) -> Json:
        """Have the model write a probability for each option."""
        messages = self.messages(item["text"], as_json=True)
        # Reasoning would use up the tokens, and the other two ways have none.
        level = "none" if model.accepts and model.accepts.reasons_unless_told else None
        text = model.ask(messages, temperature=0, max_tokens=JSON_TOKENS, reasoning=level).text
        stated = json_object(text) or {}
        if set(stated) != set(self.keys.values()) or not _is_distribution(list(stated.values())):
            raise Invalid("The reply is not a probability for each option.", text)
        values = [stated[key] for key in self.keys.values()]
        return self._decision([value / sum(values) for value in values])

    def one_token(self, item: Json, model: Model) -> Json:
        """Have the model write one token, which must start exactly one option."""
        reply = model.ask(self.messages(item["text"]), temperature=0, max_tokens=1, allow_cut=True)
        token = reply.text.strip()
        if reply.usage.output_tokens > 1 and reply.adjusted:  # it takes no limit of one token
            token = _opening(token, list(self.keys.values()))
        labels = [
            label for label, key in self.keys.items() if key.lower().startswith(token.lower())
        ]
        if not token or len(labels) != 1:
            raise Invalid("The token does not start exactly one option.", token)
        return {"label": labels[0]}

    def direct(self, item: Json, model: Model) -> Json:
        """Read each option's probability from the model, which writes nothing."""
        reply = model.ask(self.messages(item["text"]), options=list(self.keys.values()))
        if not reply.logprobs:
            raise Invalid("The reply's first token starts no single option.", reply.text)
        decision = self._decision(reply.probabilities)
        return {**decision, "outside": reply.outside, "missing": reply.missing}

    def rotated(self, item: Json, model: Model) -> Json:
        """Average over rotations of the option list, so that no option gains from its place."""
        scores = [task.direct(item, model)["probabilities"] for task in self._rotations()]
        means = [sum(own[label] for own in scores) / len(scores) for label in self.options]
        return self._decision(means)

    def _system(self, as_json: bool) -> str:
        lines = [f"{self.instruction} The categories are:"]
        for label, key in self.keys.items():
            name = f"{key}. {label}" if self.letters else label
            description = self.options[label]
            lines.append(f"{name}: {description}" if description else name)
        rule = AS_JSON if as_json else LABEL_ONLY
        lines.append(rule.format(kind="letter" if self.letters else "category"))
        return "\n".join(lines)

    def _example_json(self, label: str) -> str:
        each_other = round(EXAMPLE_DOUBT / (len(self.options) - 1), 3)
        probabilities = dict.fromkeys(self.keys.values(), each_other)
        probabilities[self.keys[label]] = EXAMPLE_CONFIDENCE
        return json.dumps(probabilities, ensure_ascii=False)

    def _rotations(self) -> list["Task"]:
        options = list(self.options.items())
        turns = min(len(options), MOST_ROTATIONS)
        starts = [turn * len(options) // turns for turn in range(turns)]
        return [replace(self, options=dict(options[at:] + options[:at])) for at in starts]

    def _decision(self, probabilities: list[float]) -> Json:
        by_label = dict(zip(self.options, probabilities, strict=True))
        return {"label": likeliest(by_label), "probabilities": by_label}


def likeliest(probabilities: dict[str, float]) -> str:
    return max(probabilities, key=lambda label: probabilities[label])


def grade(item: Json, output: Json) -> Json:
    return {"correct": output["label"] == item["label"]}


def _opening(text: str, keys: list[str]) -> str:
    """The longest key that the text opens with, or else all of the text."""
    opening = [key for key in keys if re.match(rf"{re.escape(key)}(?!\w)", text, re.IGNORECASE)]
    return max(opening, key=len, default=text)


def _is_distribution(values: list[Any]) -> bool:
    # By exact type, since JSON's true would pass for an int.
    if not all(type(value) in (int, float) and 0 <= value <= 1 for value in values):
        return False
    return math.isclose(sum(values), 1, abs_tol=ROUNDING)


def benchmark(
    model: Models = "local",
    dataset: str | Path | None = None,
    limit: int | None = None,
    *,
    shots: int = SHOTS,
    letters: bool = False,
    **settings: Any,
) -> Run:
    """The pilot's protocol: time prompted JSON, one token and direct scores, a question at a time.

    Args:
        model: One or more models.
        dataset: A table for `load_dataset`; by default, the built-in triage messages.
        limit: How many test items; by default, the pilot's 32.
        shots: How many examples the prompt has.
        letters: Whether the model answers with letters, in place of the labels.
        **settings: Passed to `caseeval.run`.

    >>> methods_table(benchmark("local", limit=16))
    """
    at_least(1, limit=limit)
    data, task = _prepared(model, dataset, shots, letters, settings)
    items = _pilot_first(data.test)[: limit or PILOT_TEST]
    arms = {"prompted JSON": task.prompted_json, "one token": task.one_token, DIRECT: task.direct}
    about = _about(data, task)
    return run(items, arms, model, grade, timing=True, seed=PILOT_SEED, about=about, **settings)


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
    """Read the options' probabilities for both splits, in batches.

    Args:
        model: One or more models.
        dataset: A table for `load_dataset`; by default, the built-in triage messages.
        limit: The most items to take from each split.
        pilot: Take only the pilot's 24 calibration and 32 test items. `calibrate` fits on all 24.
        rotate: Add an arm that averages over orders of the options.
        shots: How many examples the prompt has. They are left out of the calibration split.
        letters: Whether the model answers with letters, in place of the labels.
        **settings: Passed to `caseeval.run`.

    >>> calibrate(score("local", "tickets.csv"), bias=True)
    """
    at_least(1, limit=limit)
    data, task = _prepared(model, dataset, shots, letters, settings)
    calibration, test = _without_examples(data.calibration, task), data.test
    if pilot:
        calibration = _as_pilot(calibration, PILOT_CALIBRATION)
        test = _as_pilot(test, PILOT_TEST)
    arms = {DIRECT: task.direct}
    if rotate:
        arms[ROTATED] = task.rotated
    items = calibration[:limit] + test[:limit]
    return run(items, arms, model, grade, about=_about(data, task), **settings)


def _prepared(
    models: Models, dataset: str | Path | None, shots: int, letters: bool, settings: Json
) -> tuple[Dataset, Task]:
    for model in load_models(models, settings.get("base_url")):
        if not model.can_score:
            raise InputError(
                f"{model.name} gives no log-probabilities, so it cannot score, and the decisions "
                "study needs that. Use a local: model, or one that can answer without reasoning."
            )
    data = load_dataset(dataset)
    at_least(0, shots=shots)
    examples = [[item["text"], item["label"]] for item in _examples(data, shots)]
    task = Task(data.instruction, data.options, examples, letters)
    if not _without_examples(data.calibration, task):
        raise InputError(
            f"{data.name}: the examples use up the calibration split. Add rows, or lower shots."
        )
    return data, task


def _examples(data: Dataset, shots: int) -> list[Row]:
    """The labels take turns. The pilot's items, and half of the split, are kept for the fit."""
    spare = [item for item in data.calibration if not item["pilot"]]
    by_label = [[item for item in spare if item["label"] == label] for label in data.options]
    in_turns = [item for turn in zip_longest(*by_label) for item in turn if item is not None]
    return in_turns[: min(shots, len(data.calibration) // 2)]


def _without_examples(items: list[Row], task: Task) -> list[Row]:
    shown = {fold(text) for text, _ in task.examples}
    return [item for item in items if fold(item["text"]) not in shown]


def _pilot_first(items: list[Row]) -> list[Row]:
    return sorted(items, key=lambda item: not item["pilot"])


def _as_pilot(items: list[Row], count: int) -> list[Row]:
    """Marked, so that the run remembers that it is the pilot's even on a table with no marks."""
    return [Row(item | {"pilot": True}, item.where) for item in _pilot_first(items)[:count]]


def _about(data: Dataset, task: Task) -> Json:
    return {"study": "decisions", "dataset": data.name, "task": vars(task)}
