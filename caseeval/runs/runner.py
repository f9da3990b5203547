"""`run`: items × arms × models → trials."""

import inspect
import platform
import sys
import time
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from caseeval import __version__, workspace
from caseeval.errors import InputError, at_least
from caseeval.models import Models, load_models
from caseeval.models.types import MAX_TOKENS, Json, Model
from caseeval.readers.rows import Row, blank, unique_ids
from caseeval.runs import runfile
from caseeval.runs.execution import Execution
from caseeval.runs.lane.budget import Budget, check_enforceable
from caseeval.runs.lane.lane import Lane
from caseeval.runs.lane.store import Store
from caseeval.runs.progress import Progress
from caseeval.runs.run import Run
from caseeval.runs.trial import Arm, Grader, Settings, Trial, empty_field, plain

PACKAGES = (
    "anthropic",
    "openai",
    "genai-prices",
    "torch",
    "transformers",
    "mlx",
    "mlx-lm",
    "numpy",
    "scipy",
)


def run(
    items: Iterable[Mapping[str, Any]],
    arms: Mapping[str, Arm],
    models: Models,
    grade: Grader,
    label: str | None = None,
    *,
    parallel: int | None = None,
    parallel_models: int | None = None,
    repeats: int = 1,
    seed: int = 0,
    temperature: float | None = None,
    max_tokens: int = MAX_TOKENS,
    judge: str | Model | None = None,
    max_cost: float | None = None,
    offline: bool = False,
    dry_run: bool = False,
    timing: bool = False,
    scheduler: str | None = None,
    base_url: str | None = None,
    overwrite: bool = False,
    out: str | Path | None = None,
    about: Json | None = None,
) -> Run:
    """Run every arm on every item with every model, grade the outputs, and save reports/<label>.json.

    An arm is `arm(item, model) -> output`. The grader is `grade(item, output) -> {name: score}`, with the
    judge as a third argument if there is one. To resume a run, call this again: stored calls are free.

    `overwrite` replaces a different run under the same label, and times a timed run afresh.
    `out` is another file, or a folder, for the run. `about` is kept in the record; its `study` names the run.
    """
    at_least(
        1,
        parallel=parallel,
        parallel_models=parallel_models,
        repeats=repeats,
        max_tokens=max_tokens,
    )
    at_least(0, max_cost=max_cost, temperature=temperature, seed=seed)
    if not isinstance(arms, Mapping) or not arms or not all(map(callable, [*arms.values(), grade])):
        raise InputError(
            'Give arms as {"name": function(item, model)}, and grade as a function(item, output).'
        )
    if timing and scheduler:
        raise InputError(
            "A timed run is serial, so it cannot use a scheduler. Leave one of them out."
        )
    rows, settings = _identified(items), Settings(repeats, seed, temperature, max_tokens, timing)
    loaded, judges = load_models(models, base_url), load_models(judge) if judge else []
    for model in loaded + judges:
        model.prepare(offline or (dry_run or bool(scheduler)) and not model.local)
        if max_cost is not None:
            check_enforceable(model)
    if (
        repeats > 1
        and not timing
        and (temperature == 0 or temperature is None and any(m.local for m in loaded))
    ):
        warnings.warn(
            "Decoding is greedy, so the repeats will be the same. Set a temperature above 0.",
            stacklevel=2,
        )

    design = {
        "dataset": workspace.digest(rows),
        "arms": list(arms),
        "models": {model.name: model.identity() for model in loaded},
        "judge": {model.name: model.identity() for model in judges},
        "settings": vars(settings),
    }
    about = plain(about or {})
    label = workspace.file_name(
        label or f"{about.get('study', 'run')}-{workspace.digest([design, about], 8)}"
    )
    path = (
        Path(out)
        if out and Path(out).suffix == ".json"
        else Path(out or workspace.reports()) / f"{label}.json"
    )
    began, earlier = time.time(), None if dry_run or overwrite else runfile.claim(path, design)
    record = _provenance(arms, grade) | {"design": design, "about": about}
    if earlier and timing and earlier.complete and _prompts(earlier.record) == _prompts(record):
        print(
            f"Showing the timings of {earlier.record['created']}. Set overwrite to time again.",
            file=sys.stderr,
        )
        return earlier

    record["caveats"] = {model.name: model.caveat for model in loaded + judges if model.caveat}
    trials = [
        Trial(i, arm, m.name, repeat)
        for m in loaded
        for i in rows
        for repeat in range(repeats)
        for arm in arms
    ]
    mode = "dry" if dry_run else "offline" if offline else "live"
    timed = timing and not dry_run
    if timed and offline and not all(model.works_offline for model in loaded):
        raise InputError(
            "A timed run uses no stored replies, so a hosted model cannot be timed offline."
        )
    with closing(Store()) as store:
        budget = Budget(store, label, max_cost)
        lanes = [
            Lane(m, budget, 1 if timing else parallel or m.parallel, "timing" if timed else mode)
            for m in loaded
        ]
        lanes += [Lane(m, budget, parallel or m.parallel, mode) for m in judges]
        progress = Progress(label, len(trials), lanes)
        execution = Execution(
            rows,
            arms,
            grade,
            settings,
            lanes[: len(loaded)],
            lanes[-1] if judges else None,
            progress,
        )
        try:
            if scheduler and mode == "live":
                from caseeval.runs.cluster.dispatch import run_on_cluster

                run_on_cluster(scheduler, execution, trials)
            else:
                execution.run(trials, parallel_models)
        finally:
            progress.bar.close()
            # Copies, because a thread that outlives an interrupt may still write to its trial.
            result = Run(
                label,
                record,
                rows,
                [replace(trial) for trial in trials] if execution.crash else trials,
            )
            if dry_run:
                result.estimate = [_estimate(lane) for lane in lanes]
            elif not execution.crash or any(trial.scores for trial in trials):
                runfile.save(result, path, earlier, began)
    for reason, count in Counter(
        trial.error for trial in result.unfinished if not dry_run
    ).most_common(5):
        print(f"{count} of {len(trials)} trials are unfinished. {reason}", file=sys.stderr)
    return result


def _identified(items: Iterable[Mapping[str, Any]]) -> dict[str, Row]:
    """Items by id. One with no id is named after its content, so that it pairs across runs on any subset."""
    listed = items.to_dict("records") if hasattr(items, "to_dict") else list(items)
    if not listed or not all(isinstance(item, Mapping) for item in listed):
        raise InputError(
            "Items must be a non-empty list of dicts. Read a file with read_items(path)."
        )
    rows = [Row(item, getattr(item, "where", f"item {at}")) for at, item in enumerate(listed, 1)]
    ids, seen = [], Counter[str]()
    for row in rows:
        for gold in ("answer", "gold"):
            if blank(row.get(gold, "absent")):
                raise empty_field(row, gold)
        if blank(name := row.get("id")):
            seen[name := workspace.digest(plain(row), 10)] += 1
            name += f"-{seen[name]}" if seen[name] > 1 else ""
        ids.append(str(name))
    unique_ids(rows, ids)
    return dict(zip(ids, rows, strict=True))


def _provenance(arms: Mapping[str, Arm], grade: Grader) -> Json:
    versions = {"python": platform.python_version(), "caseeval": __version__}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    # Hashes, not text: an arm's source may hold a key.
    code = {}
    for name, function in {
        **{f"arm {name}": arm for name, arm in arms.items()},
        "grader": grade,
    }.items():
        with suppress(OSError, TypeError, SyntaxError):
            code[name] = workspace.digest(inspect.getsource(getattr(function, "func", function)))
    package_folder = Path(__file__).parents[1]
    files = sorted([*package_folder.rglob("*.py"), *package_folder.rglob("*.toml")])
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions,
        "platform": f"{platform.system()} {platform.machine()}",
        "source": {
            "caseeval": workspace.digest([file.read_text("utf-8") for file in files]),
            **code,
        },
    }


def _prompts(record: Json) -> tuple[Json, Json]:
    """What a record knows of the prompts and the grader, without a call being made."""
    return record["about"], {
        name: code for name, code in record["source"].items() if name != "caseeval"
    }


def _estimate(lane: Lane) -> Json:
    prices = [lane.model.price(usage) for usage in lane.planned.values()]
    return {
        "model": lane.model.name,
        "new calls": len(lane.planned),
        "input tokens, about": sum(usage.input_tokens for usage in lane.planned.values()),
        "output tokens, at most": sum(usage.output_tokens for usage in lane.planned.values()),
        "USD, if every reply is that long": "unknown"
        if None in prices
        else round(sum(filter(None, prices)), 4),
    }
