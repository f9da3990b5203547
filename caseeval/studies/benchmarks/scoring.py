"""The arm that makes a task's requests, and the grader that scores them by the task's own code."""

import math
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

from caseeval.errors import InputError
from caseeval.graders.answers import final_answer
from caseeval.graders.choices import parse_choice
from caseeval.models.messages import Json, Likelihood, Request
from caseeval.models.model import Model, likelihoods
from caseeval.runs.record import Record
from caseeval.scores import LOGPROB, POOLED, Score, pooled
from caseeval.studies.benchmarks.configs import Recipe

GOLD = "task_target"
# A document's own fields of these names are renamed.
OURS = ("id", "dataset", "task", "doc_id", "cluster", "template", GOLD)
ACCURACIES = ("acc", "exact_match", "acc_norm", "em", "accuracy")
SHARES = ("acc", "exact_match", "acc_norm", "acc_bytes", "acc_mutual_info")
MEANS = ("mean", "nanmean", "brier_score")
NO_FILTER = "none"


def field_of(name: str) -> str:
    return f"document_{name}" if name.casefold() in OURS else name


@dataclass(frozen=True)
class Asking:
    """Asks what lm-evaluation-harness asks."""

    requests: Mapping[str, Sequence[Request]] = field(repr=False)  # by item
    method: str

    def __call__(self, item: Mapping[str, Any], model: Model) -> Any:
        requests = list(self.requests[item["id"]])
        if not requests[0].continuations:
            texts = [reply.text for reply in model.send(requests, allow_cut=True)]
            return texts[0] if len(texts) == 1 else texts
        found = [
            own
            for request, reply in zip(requests, model.send(requests), strict=True)
            for own in likelihoods(reply, len(request.continuations or ()))
        ]
        return {
            "logprobs": [own.logprob for own in found],
            "greedy": [own.is_greedy for own in found],
        }


@dataclass
class Scorer:
    """One task's filters and metrics. A copy, as on Dask, loads them for itself."""

    recipe: Recipe
    first_doc: Json  # lm-eval learns from it whether a task has several targets

    def __reduce__(self) -> tuple[Any, ...]:
        return Scorer, (self.recipe, self.first_doc)

    @cached_property
    def task(self) -> Any:
        return self.recipe.scorer(self.first_doc)

    @cached_property
    def sets_alarms(self) -> bool:
        """Whether its code has time limits, which work on no thread but a process's main one."""
        code = getattr(self.task.config.process_results, "__code__", None)
        files = Path(code.co_filename).parent.glob("*.py") if code else ()
        return any(re.search(r"math_verify|\bsignal\.", own.read_text("utf-8")) for own in files)

    def scores(self, doc: Json, responses: list[list[Any]]) -> Json:
        """`responses` has each request's, one for each repeat."""
        scores: Json = {}
        for ensemble in self.task._filters:
            filtered = responses
            for make in ensemble.filters:
                filtered = list(make().apply(filtered, [doc] * len(responses)))
            own = dict(self._named(self.task.process_results(doc, filtered)))
            if not scores:
                accuracy = next((own[name] for name in ACCURACIES if name in own), None)
                scores = own if accuracy is None else {"correct": accuracy, **own}
            if ensemble.name != NO_FILTER:
                scores |= {f"{name},{ensemble.name}": value for name, value in own.items()}
        return scores

    def described(self, name: str) -> Score:
        metric = name.partition(",")[0]
        if metric in ("correct", LOGPROB):
            return Score(name, lower_is_better=False)
        is_higher = self.task.higher_is_better().get(metric)
        direction = None if is_higher is None else not is_higher
        return Score(name, direction, *((0, 1) if metric in SHARES else ()))

    def _named(self, results: Json) -> Iterator[tuple[str, Any]]:
        """A perplexity is given for this document, with the sums that make it for many."""
        sums: Json = {}
        for name, value in results.items():
            aggregate = self.task.aggregation().get(name)
            how = getattr(aggregate, "__name__", "a function") if aggregate else "mean"
            if name in POOLED and how in ("perplexity", "weighted_perplexity", "bits_per_byte"):
                logprob, size = value if POOLED[name] else (value, 1)
                sums |= {LOGPROB: logprob} | ({POOLED[name]: size} if POOLED[name] else {})
                yield name, pooled(name, logprob, size)
            elif how == "brier_score" or (how in MEANS and _is_number(value)):
                number = float(aggregate([value]) if how == "brier_score" else value)
                yield name, 1.0 if abs(number - 1) < 1e-12 else number  # A sum may round past it.
            else:
                raise InputError(
                    f'The task "{self.recipe.name}" is refused, since its metric "{name}" is no '
                    f"mean over items ({how}), and cannot be reproduced. To do without that, write "
                    "a YAML file that includes the task and gives another metric_list."
                )
        yield from sums.items()


class Grader:
    """It takes the stock arm's output, a text, or a list from `model.loglikelihood`."""

    description = "by lm-evaluation-harness's own filters and metrics"

    def __init__(self, scorers: Mapping[str, Scorer], facts: Record, scores: list[Score]) -> None:
        self.scorers, self.facts, self.scores = scorers, facts, scores

    def __call__(self, item: Mapping[str, Any], output: Any) -> Json:
        scorer = self.scorers[item["task"]]
        doc = {name: item.get(field_of(name)) for name in scorer.first_doc}
        with _ONE_AT_A_TIME:
            responses = _responses(scorer.task, doc, output)
            if not scorer.sets_alarms:
                return scorer.scores(doc, responses)
            from joblib.externals.loky import get_reusable_executor

            return get_reusable_executor(1).submit(_scored, scorer, doc, responses).result()


_ONE_AT_A_TIME = threading.RLock()  # a task's code was not written for threads
_kept: dict[str, Scorer] = {}


def _scored(scorer: Scorer, doc: Json, responses: list[list[Any]]) -> Json:
    """In a process of its own, which loads each task once."""
    key = repr([scorer.recipe.name, scorer.recipe.path, scorer.recipe.changes])
    return _kept.setdefault(key, scorer).scores(doc, responses)


def _responses(task: Any, doc: Json, output: Any) -> list[list[Any]]:
    if task.OUTPUT_TYPE == "generate_until":
        return [list(output) if isinstance(output, list) else [getattr(output, "text", output)]]
    has_answers = not task.multiple_input  # WinoGrande's choices are whole contexts
    if isinstance(output, str) and task.OUTPUT_TYPE == "multiple_choice" and has_answers:
        choices = task.doc_to_choice(doc)
        picked = parse_choice(final_answer(output), choices)
        return [[(0.0 if at == picked else -math.inf, at == picked)] for at in range(len(choices))]
    if isinstance(output, dict):
        pairs = list(zip(output["logprobs"], output["greedy"], strict=True))
    else:
        listed = output if isinstance(output, list) else [output]
        if not all(isinstance(own, Likelihood) for own in listed):
            raise InputError(f'The task "{task.task_name}" needs what model.loglikelihood returns.')
        pairs = [own[:2] for own in listed]
    is_rolling = task.OUTPUT_TYPE == "loglikelihood_rolling"
    return [[pair[0] if is_rolling else pair] for pair in pairs]


def _is_number(value: object) -> bool:
    return isinstance(value, Real) or type(value).__name__ == "bool"
