"""Standard benchmarks: lm-evaluation-harness's tasks as items, an arm and a grader."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any

from caseeval import workspace
from caseeval.errors import InputError, at_least
from caseeval.experiment import run
from caseeval.models import Models, load_models
from caseeval.models.messages import TEXT, Json, Message, Request
from caseeval.progress import working
from caseeval.runs.record import Record
from caseeval.runs.run import Run
from caseeval.scores import POOLED, Score
from caseeval.studies.benchmarks.configs import Recipe, recipes
from caseeval.studies.benchmarks.scoring import GOLD, Asking, Grader, Scorer, field_of
from caseeval.workspace import digest

Names = str | Path | Sequence[str | Path]
USUAL_LIMIT = 256  # tokens, where a task sets none


@dataclass(frozen=True, repr=False)
class Task:
    items: list[Json]
    arm: Asking
    grade: Grader

    def prompt(self, item: Json) -> str | list[Message]:
        """What the stock arm opens with for this item: its examples and its question."""
        request = self.arm.requests[item["id"]][0]
        return request.messages if request.text is None else request.text

    def __repr__(self) -> str:
        return f"{len(self.items):,} items. {self.arm.method}"


@working("Loading the tasks")
def task(
    name: Names,
    shots: int | None = None,
    limit: int | None = None,
    data: str | Path | None = None,
    *,
    chat: bool = False,
    seed: int = 0,
) -> Task:
    """One of lm-evaluation-harness's tasks as `.items`, `.arm` and `.grade`, to set arms beside.

    Args:
        name: A task, a group or a tag of lm-eval's; the path of a YAML file; or a list of those.
        shots: How many examples a prompt has. By default the task's own number.
        limit: A random sample of so many documents from each task. Each keeps its examples.
        data: A folder of <task>/<split>.jsonl, in place of the Hugging Face hub.
        chat: Put the prompts in the model's chat template, with the examples as turns.
        seed: Of that sample.

    >>> sums = ce.task("data/tasks/sums.yaml", limit=10, data="data/tasks")
    >>> ce.run(sums.items, {"stock": sums.arm, "mine": ask}, "local", sums.grade)
    """
    at_least(0, shots=shots)
    at_least(1, limit=limit)
    folder = workspace.located(data) if data else None
    if folder and not folder.is_dir():
        raise InputError(f'data is "{data}", which is no folder of <task>/<split>.jsonl.')
    found = [recipes(own) for own in ([name] if isinstance(name, str | Path) else name)]
    names = [recipe.name for _, own, _ in found for recipe in own]
    if not names or len(set(names)) < len(names):
        twice = f' "{max(names, key=names.count)}" is there twice.' if names else ""
        raise InputError(f"Give one or more tasks, each once.{twice}")
    parts: list[_Part] = []
    for dataset, members, is_by_size in found:
        with _seeded():
            own = [_Part(dataset, each, shots, limit, folder, chat, seed) for each in members]
        if not is_by_size and len({len(part.items) for part in own}) > 1:
            raise InputError(
                f'The group "{dataset}" is refused, since it weighs its tasks alike, whatever '
                f"their sizes. Ask for them by name, for that average: {', '.join(names)[:300]}."
            )
        parts += own
    requests = {item: own for part in parts for item, own in part.requests.items()}
    items = [item for part in parts for item in part.items]
    return Task(items, Asking(requests, _method(parts, chat, limit, seed)), _grader(parts))


def evaluate(
    tasks: Names,
    models: Models,
    shots: int | None = None,
    limit: int | None = None,
    data: str | Path | None = None,
    chat: bool = False,
    **settings: Any,
) -> Run:
    """Run standard benchmarks, with lm-evaluation-harness's prompts and scores.

    Args:
        tasks: Names of its tasks or groups, or paths of YAML files.
        models: As for `run`. Tasks that score likelihoods need a local model, or vLLM.
        shots, limit, data, chat: As for `task`.
        **settings: Passed to `run`. `temperature` and `max_tokens` replace the tasks' own.

    >>> run = ce.evaluate("data/tasks/sums.yaml", ["local:base", "local:tuned"], data="data/tasks")
    >>> ce.compare(run, by="dataset", margin=0.02)
    """
    loaded = load_models(models, settings.get("base_url"))
    own = task(tasks, shots, limit, data, chat=chat, seed=settings.get("seed", 0))
    arm = own.arm
    if given := {key: settings[key] for key in ("temperature", "max_tokens") if key in settings}:
        requests = {
            item: [each if each.is_scored else replace(each, **given) for each in asked]
            for item, asked in arm.requests.items()
        }
        arm = Asking(requests, f"{arm.method} The run's own settings replaced the tasks'.")
    for model in loaded:
        model.prepare(offline=not model.local or settings.get("offline", False))
        for item in own.items:
            if reason := model.cannot_serve(arm.requests[item["id"]][0]):
                raise InputError(f'{model.name} cannot run the task "{item["task"]}": {reason}')
    about = {"study": "benchmarks", "tasks": digest(arm.method)}
    about |= settings.pop("about", None) or {}
    return run(own.items, {"lm-eval": arm}, models, own.grade, about=about, **settings)


class _Part:
    """One task's items and requests."""

    def __init__(
        self,
        dataset: str,
        recipe: Recipe,
        shots: int | None,
        limit: int | None,
        data: Path | None,
        chat: bool,
        seed: int,
    ) -> None:
        self.dataset, self.name, self.task = dataset, recipe.name, recipe.loaded(shots, data)
        docs = list(self.task.task_docs)
        kept = set(sorted(range(len(docs)), key=lambda at: digest([seed, self.name, at]))[:limit])
        self.items: list[Json] = []
        self.requests: dict[str, list[Request]] = {}
        for doc_id, doc in enumerate(docs):
            if doc_id not in kept:
                self._pass_over(doc)
                continue
            name, fields = f"{self.name}/{doc_id}", {field_of(key): own for key, own in doc.items()}
            self.requests[name] = self._requests(doc, doc_id, chat)
            place = {"id": name, "dataset": dataset, "task": self.name, "doc_id": doc_id}
            self.items.append(place | fields | {GOLD: self._gold(doc)})
        self.scorer = Scorer(recipe, docs[0])
        self.scores = self._scores(docs[min(kept)], self.requests[self.items[0]["id"]])

    @property
    def setting(self) -> str:
        config = self.task.config
        split = config.test_split or config.validation_split
        return f"version {self.task.VERSION}, {config.num_fewshot}-shot, {split} split"

    def _gold(self, doc: Json) -> Any:
        target, config = self.task.doc_to_target(doc), self.task.config
        if self.task.multiple_input:  # The right context, with the ending that all share.
            context = self.task.doc_to_choice(doc)[self.task.doc_to_text(doc)]
            return f"{context}{config.target_delimiter}{target}"
        is_a_place = isinstance(target, int) and config.doc_to_choice
        return self.task.doc_to_choice(doc)[target] if is_a_place and target >= 0 else target

    def _pass_over(self, doc: Json) -> None:
        """Draw its examples all the same, so that later documents get those of a whole run."""
        task = self.task
        if shots := task.config.num_fewshot:
            is_among_them = task.fewshot_cfg.split == task.config.test_split
            task.sampler.sample(n=shots, eval_doc=doc if is_among_them else None)

    def _requests(self, doc: Json, doc_id: int, chat: bool) -> list[Request]:
        """Where a template would be applied the turns are kept, for each model to apply its own."""
        task = self.task
        try:
            context = task.fewshot_context(
                doc,
                task.config.num_fewshot,
                apply_chat_template=chat,
                fewshot_as_multiturn=True,
                chat_template=lambda turns, **_: turns,
                gen_prefix=task.doc_to_prefix(doc),
            )
            made = task.construct_requests(doc, context, apply_chat_template=chat)
        except Exception as error:  # A task's templates and code can raise anything.
            raise InputError(
                f'The task "{self.name}" cannot write its prompt for document {doc_id}: {error}'
            ) from error
        arguments = [own.args for own in (made if isinstance(made, list) else [made])]
        if task.OUTPUT_TYPE == "generate_until":
            [(context, settings)] = arguments
            request = Request(_turns(context), raw=True, **self._sampling(settings))
            return [request] * task.config.repeats
        rolls = task.OUTPUT_TYPE == "loglikelihood_rolling"
        pairs = [("", *own) if rolls else own for own in arguments]
        return [
            Request(
                _turns(context), raw=True, continuations=[text for _, text in own], rolling=rolls
            )
            for context, own in groupby(pairs, lambda pair: pair[0])
        ]

    def _sampling(self, given: Json) -> Json:
        from lm_eval.models.utils import normalize_gen_kwargs

        settings = dict(normalize_gen_kwargs(given, USUAL_LIMIT))
        is_sampled, temperature = settings.pop("do_sample"), settings.pop("temperature", 0.0)
        fields = {
            "stop": [text for text in settings.pop("until") if text] or None,
            "max_tokens": settings.pop("max_gen_toks"),
            "temperature": temperature,
            "top_p": settings.pop("top_p", None) if is_sampled else None,
        }
        idle = () if is_sampled else ("top_p", "top_k")
        neutral = {"num_beams": 1, "repetition_penalty": 1}
        if others := [
            key for key, own in settings.items() if key not in idle and own != neutral.get(key)
        ]:
            raise InputError(
                f'The task "{self.name}" is refused, since it generates with {others[0]}.'
            )
        return fields

    def _scores(self, doc: Json, requests: Sequence[Request]) -> list[Score]:
        """From scoring a made-up answer, which also finds a metric that cannot be reproduced."""
        kind, count = self.task.OUTPUT_TYPE, sum(len(own.continuations or ()) for own in requests)
        responses: list[list[Any]] = [[-1.0 if "rolling" in kind else (-1.0, False)]] * count
        names = self.scorer.scores(doc, responses or [["A"] * len(requests)])
        return list(map(self.scorer.described, names))


def _turns(context: str | list[Message]) -> list[Message]:
    return [Message(role=TEXT, content=context)] if isinstance(context, str) else context


@contextmanager
def _seeded() -> Iterator[None]:
    """Some tasks shuffle their choices with Python's own generator, which lm-eval seeds."""
    before = random.getstate()
    random.seed(0)
    try:
        yield
    finally:
        random.setstate(before)


def _method(parts: Sequence[_Part], chat: bool, limit: int | None, seed: int) -> str:
    alike = defaultdict(list)
    for part in parts:
        alike[part.dataset, part.setting].append(part.name)
    listed = "; ".join(
        f"{dataset if names == [dataset] else _members(dataset, names)} ({setting})"
        for (dataset, setting), names in alike.items()
    )
    template = "each model's chat template" if chat else "no chat template"
    sample = f", on a random {limit} documents of each at most (seed {seed})" if limit else ""
    return (
        f"The tasks were those of lm-eval {version('lm_eval')}, with {template}{sample}: {listed}."
    )


def _members(dataset: str, names: Sequence[str]) -> str:
    return f"{', '.join(names) if len(names) <= 4 else f'{len(names)} tasks'} of {dataset}"


def _grader(parts: Sequence[_Part]) -> Grader:
    scores: dict[str, Score] = {}
    having = defaultdict(list)
    for part in parts:
        for score in part.scores:
            having[score.name].append(part.name)
            if scores.setdefault(score.name, score) != score:
                raise InputError(
                    f'The tasks disagree on which way "{score.name}" points. Run them apart.'
                )
    facts = Record(
        average="datasets",
        gold=GOLD,
        pooled=[name for name in scores if name in POOLED],
        scope={name: {"task": tasks} for name, tasks in having.items() if len(tasks) < len(parts)},
        caveats={
            part.name: f"scored on its validation split, since the data lacks its {lacks} split"
            for part in parts
            if (lacks := (part.task.config.metadata or {}).get("lacks"))
        },
    )
    return Grader({part.name: part.scorer for part in parts}, facts, list(scores.values()))
