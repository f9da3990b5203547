"""One trial: an arm on an item with a model, then the grader."""

import dataclasses
import json
import math
import numbers
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from caseeval.errors import InputError, Invalid
from caseeval.models.types import (
    MAX_TOKENS,
    CallError,
    Json,
    Model,
    Reply,
    Request,
    Skipped,
    forgive_cut,
)
from caseeval.readers.rows import MISSING, Row, blank
from caseeval.runs.lane.lane import Lane
from caseeval.workspace import digest

Arm = Callable[[Any, Model], Any]
Grader = Callable[..., Any]
KEYS = ("item", "arm", "model", "repeat", "status", "output")
MEASURES = (
    "calls",
    "stored_calls",
    "input_tokens",
    "output_tokens",
    "tokens",
    "cost",
    "latency",
    "batched",
    "error",
)
UNFINISHED, UNUSABLE = ("error", "skipped"), ("invalid", "truncated")
BY_GRADER = "The grader rejected the output: "


@dataclass(frozen=True)
class Settings:
    repeats: int
    seed: int
    temperature: float | None
    max_tokens: int
    timing: bool


@dataclass
class Trial:
    item: str
    arm: str
    model: str
    repeat: int
    status: str = "skipped"
    output: Any = None
    scores: Json = field(default_factory=dict)
    error: str | None = None
    seconds: float | None = None  # the whole arm, in a timed run
    calls: list[Json] = field(
        default_factory=list
    )  # each has key, request and reply; a grader's also has judge


class TrialModel(Model):
    """The model that an arm or grader receives. It records its calls in the trial."""

    def __init__(self, lane: Lane, trial: Trial, settings: Settings, judge: bool = False) -> None:
        self.name, self.local, self.can_score = (
            lane.model.name,
            lane.model.local,
            lane.model.can_score,
        )
        self.enforces_schema = lane.model.enforces_schema
        self.fault: Reply | None = None  # the first reply that could not be used
        self.failure: CallError | Skipped | None = None
        self._lane, self._trial, self._settings, self._judge = lane, trial, settings, judge
        self._seen: Counter[str] = Counter()

    def send(self, requests: list[Request], allow_cut: bool = False) -> list[Reply]:
        keyed = [self._keyed(request) for request in requests]
        try:
            if len(keyed) > 1 and not self._settings.timing:
                with ThreadPoolExecutor(self._lane.parallel) as pool:
                    replies = list(pool.map(lambda pair: self._lane.call(*pair), keyed))
            else:
                replies = [self._lane.call(*pair) for pair in keyed]
        except (CallError, Skipped) as error:
            self.failure = error  # kept here, because an arm may catch it
            raise
        for (key, request), reply in zip(keyed, replies, strict=True):
            call = {"key": key, "request": request.to_json(), "reply": reply.to_json()}
            self._trial.calls.append(call | {"judge": True} if self._judge else call)
        replies = [forgive_cut(reply) if allow_cut else reply for reply in replies]
        self.fault = self.fault or next((reply for reply in replies if reply.status != "ok"), None)
        return replies

    def _keyed(self, request: Request) -> tuple[str, Request]:
        settings = self._settings
        if not request.options:
            temperature = (
                settings.temperature
                if request.temperature is None and not self._judge
                else request.temperature
            )
            limit = request.max_tokens or (MAX_TOKENS if self._judge else settings.max_tokens)
            request = replace(request, temperature=temperature, max_tokens=limit)
        fields = request.to_json()
        # As text, since a model sees the order of a schema's properties and the digest would sort them.
        content = digest(
            fields
            | {name: json.dumps(fields[name]) for name in ("schema", "tools") if name in fields},
            32,
        )
        draw = [self._trial.repeat, self._seen[content]]  # five votes in one trial are five samples
        self._seen[content] += 1
        if not (
            request.options
            or request.temperature == 0
            or self.local
            and request.temperature is None
        ):
            request = replace(request, seed=int(digest([settings.seed, *draw], 7), 16))
        return digest([self._lane.identity, content, draw, request.seed], 32), request


class GradedItem(Row):
    """The item as a grader sees it. Reading an empty field is an error, since "" is in every output."""

    def __init__(self, item: Row, read: set[str]) -> None:
        super().__init__(item, item.where)
        self._read = read

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        self._read.add(key)
        if blank(value):
            raise empty_field(self, key)
        return value

    def get(self, key: str, default: Any = None) -> Any:
        if (
            isinstance(default, str)
            and not default
            and super().get(key, MISSING) is MISSING
            and get_close_matches(key, list(self), cutoff=0.7)
        ):
            return self[key]  # a typing mistake, which the default would hide
        return super().get(key, default)


def empty_field(item: Row, key: str) -> InputError:
    filled = ", ".join(name for name, value in item.items() if not blank(value))
    return InputError(
        f'{item.where}: "{key}" is empty, so it cannot be graded against. Fill it in, or use one of: {filled}. '
        f'If it may be empty, read it with item.get("{key}").'
    )


def attempt(trial: Trial, item: Row, arm: Arm, model: TrialModel) -> Any:
    """Run the arm and set the trial's status. Returns the output as the arm gave it."""
    output, invalid = None, None
    try:
        output = arm(Row(_copied(item), item.where), model)
    except Invalid as error:
        output, invalid = error.output, str(error)
    except Exception as error:
        # An arm that trips over an unusable reply has no bug. Any other mistake is the user's to see.
        if isinstance(error, InputError) or not (model.failure or model.fault):
            raise
        output = model.fault.text if model.fault else None
    trial.output = plain(output.text if isinstance(output, Reply) else output)
    if model.failure:
        fail(trial, model.failure)
    elif model.fault:
        trial.status, trial.error = model.fault.status, f"A reply was {model.fault.status}."
    else:
        trial.status, trial.error = "ok" if invalid is None else "invalid", invalid
    return output


def _copied(value: Any) -> Any:
    """Fresh lists and dicts, so that one arm cannot change what another sees."""
    if type(value) in (dict, Row):
        return {key: _copied(part) for key, part in value.items()}
    return [_copied(part) for part in value] if type(value) is list else value


def fail(trial: Trial, failure: Exception) -> None:
    trial.status, trial.error = "skipped" if isinstance(failure, Skipped) else "error", str(failure)
    trial.scores = {}


def mark(
    trial: Trial, item: GradedItem, output: Any, grade: Grader, judge: TrialModel | None
) -> None:
    """Grade a trial whose status is ok. A judge's failure is not the model's, so it leaves the trial out."""
    try:
        scores = grade(item, output, judge) if judge else grade(item, output)
        trial.scores = _checked(scores if isinstance(scores, Mapping) else {"correct": scores})
    except Invalid as error:
        trial.status, trial.error = "invalid", f"{BY_GRADER}{error}"
    except Exception:
        if not judge or not (judge.failure or judge.fault):
            raise
    if judge and (judge.failure or judge.fault):
        fail(trial, judge.failure or CallError("The judge's reply was unusable."))


def _checked(scores: Mapping[str, Any]) -> Json:
    checked = plain(scores)
    for name, value in checked.items():
        if name in KEYS or name in MEASURES:
            raise InputError(
                f'The grader returned "{name}", which is a column of every run. Rename that score.'
            )
        if isinstance(value, dict | list):
            raise InputError(
                f'The score "{name}" must be true, false, a number or a text, not {value!r:.80}.'
            )
    if isinstance(checked.get("correct"), str):
        raise InputError(
            f'The score "correct" must be true, false or a number, not the text {checked["correct"]!r:.80}.'
        )
    if all(value is None for value in checked.values()):
        raise InputError('The grader returned no score. Return, for example, {"correct": True}.')
    return checked


def plain(value: Any) -> Any:
    """The value as strict JSON."""
    if value is None or isinstance(value, str | bool | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(part) for key, part in value.items()}
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple | set | frozenset):
        return [
            plain(part)
            for part in (value if isinstance(value, list | tuple) else sorted(value, key=str))
        ]
    return plain(vars(value)) if dataclasses.is_dataclass(value) else str(value)
