"""`run`: items × arms × models → trials. It is plan, execute, grade, save."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from caseeval.errors import InputError, not_one_of
from caseeval.models import Models, load_judge, load_models
from caseeval.models.messages import MAX_TOKENS, Json
from caseeval.models.model import Model
from caseeval.runs.items import identified
from caseeval.runs.plan import Experiment, make_plan
from caseeval.runs.run import Run
from caseeval.runs.runner import Rule, carry_out, fill_all
from caseeval.runs.settings import Arm, Filing, GradeFunction, Grading, Pace, Settings, Spending


def run(
    items: Iterable[Mapping[str, Any]],
    arms: Mapping[str, Arm],
    models: Models | None,
    grade: GradeFunction,
    label: str | None = None,
    *,
    parallel: int | None = None,
    parallel_models: int | None = None,
    repeats: int = 1,
    seed: int = 0,
    temperature: float | None = None,
    max_tokens: int = MAX_TOKENS,
    judge: str | Model | None = None,
    judge_max_tokens: int = MAX_TOKENS,
    lower_is_better: Mapping[str, bool] | None = None,
    max_cost: float | None = None,
    offline: bool = False,
    dry_run: bool = False,
    batch: bool = False,
    stop: str | None = None,
    timing: bool = False,
    scheduler: str | None = None,
    base_url: str | None = None,
    overwrite: bool = False,
    out: str | Path | None = None,
    about: Json | None = None,
) -> Run:
    """Run every arm on every item with every model, grade the outputs, and save the run.

    To resume a run, or to add items, arms or models to it, call this again: stored calls are free.

    Args:
        items: Dicts, as from `read_items`. An `id` pairs an item across runs.
        arms: By name, each a `function(item, model) -> output`.
        models: A spec such as "openai:gpt-5.4", a model, or a list of either. With None the arms
            are given no model. Any other that a trial asks joins the run by itself.
        grade: A `function(item, output) -> {name: score}`. The judge, if any, comes third.
        label: Saves reports/<label>.json.
        parallel: Calls at once, for each model.
        parallel_models: Models at once.
        repeats: Samples of each trial.
        seed: Of sampling.
        temperature: For requests that set none.
        max_tokens: For requests that set none. A reply that reaches it is truncated.
        judge: A model for the grader to ask.
        judge_max_tokens: The same limit, for the judge.
        lower_is_better: Which way your own scores point, as in {"harmful": True, "f1": False}.
        max_cost: A cap in USD, counting earlier spend under this label.
        offline: Use only stored replies and downloaded models.
        dry_run: Only estimate the calls, tokens and cost.
        batch: Use Anthropic's or OpenAI's batch API: half the price, and up to a day for each
            call of an arm. An arm is begun again for each call, so its side effects repeat.
        stop: "when_clear" takes the items in a random order, and stops each arm once its
            comparison is decided, or is unlikely ever to be. It needs 200 items, or clusters.
        timing: Time the trials one at a time, with no stored reply.
        scheduler: The address of a Dask scheduler.
        base_url: Another address for a hosted provider.
        overwrite: Replace another run under this label, or time a timed run again.
        out: Another file, or a folder, for the run.
        about: Facts to keep in the record. Its `study` names a run that has no label.

    >>> arms = {"direct": lambda item, model: model.ask(item["question"]).text}
    >>> ce.run(items, arms, "local", lambda item, output: {"correct": output == item["answer"]})
    """
    judge_model = load_judge(judge, base_url, models or ()) if judge else None
    experiment = Experiment(
        identified(items),
        arms,
        load_models(models, base_url),
        Grading(grade, judge_model, judge_max_tokens, lower_is_better or {}),
        Settings(repeats, seed, temperature, max_tokens, timing),
    )
    rule = _rule(stop, experiment)
    plan = make_plan(
        experiment,
        Spending(max_cost, offline, dry_run, batch),
        Pace(parallel, parallel_models, scheduler),
        Filing(label, out, overwrite, about),
    )
    result = carry_out(plan, fill_all if dry_run else rule)
    listed = models if isinstance(models, list | tuple) else [models]
    # A model that was loaded from a spec is out of the caller's reach, and may hold gigabytes.
    for model in plan.experiment.models_and_judge:
        if model not in [*listed, judge]:
            model.close()
    return result


def _rule(stop: str | None, experiment: Experiment) -> Rule:
    if not stop:
        return fill_all
    if not isinstance(stop, str):
        raise InputError('Here stop is "when_clear" or None. Give stop sequences to model.ask.')
    if stop.lower().replace("-", "_") != "when_clear":
        raise InputError(not_one_of("stop", stop, ["when_clear"]))
    if len(experiment.arms) * len(experiment.models) < 2:
        raise InputError("To stop when a comparison is clear, give two arms or two models.")
    if experiment.settings.timing:
        raise InputError("A timed run takes all its items, in an order of its own. Leave out stop.")
    from caseeval.analysis.stopping import fill_until_clear

    return fill_until_clear
