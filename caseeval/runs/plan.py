"""Plan: check everything that can be checked, and freeze it. No call is made before this."""

import re
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from caseeval import workspace
from caseeval.errors import InputError, require
from caseeval.models import load_model
from caseeval.models.messages import Json
from caseeval.models.model import Model
from caseeval.readers.rows import Row
from caseeval.redaction import Secrets
from caseeval.runs.execute import check_grading
from caseeval.runs.file import Destination, read_run
from caseeval.runs.items import differing_fields
from caseeval.runs.lane.lanes import make_ready
from caseeval.runs.record import Design, Record, make_record
from caseeval.runs.run import Run
from caseeval.runs.settings import Arm, Filing, Grading, Pace, Settings, Spending
from caseeval.trial import Trial
from caseeval.values import plain

COMMIT = re.compile("[0-9a-f]{40}")  # A folder has none, and a run does not say where it is.


@dataclass(frozen=True)
class Experiment:
    """Items × arms × models, and how they are sampled and graded."""

    items: dict[str, Row]
    arms: Mapping[str, Arm]
    models: Sequence[Model]
    grading: Grading
    settings: Settings

    def __post_init__(self) -> None:
        is_named = isinstance(self.arms, Mapping) and bool(self.arms)
        if not is_named or not all(map(callable, self.arms.values())):
            raise InputError('Give arms as {"name": function(item, model)}.')

    @property
    def models_and_judge(self) -> list[Model]:
        return [*self.models, self.grading.judge] if self.grading.judge else list(self.models)

    def design(self) -> Design:
        judge = self.grading.judge
        return Design(
            dataset=workspace.digest(self.items),
            arms=list(self.arms),
            models={model.name: model.identity() for model in self.models},
            judge={judge.name: judge.identity()} if judge else {},
            settings=vars(self.settings),
        )

    def trials(self) -> list[Trial]:
        """Item by item, so that a run that stops early leaves complete pairs."""
        return [
            Trial(item, arm, model.name, repeat)
            for model in self.models
            for item in self.items
            for repeat in range(self.settings.repeats)
            for arm in self.arms
        ]


@dataclass(frozen=True)
class Plan(Destination):
    experiment: Experiment
    spending: Spending
    pace: Pace
    label: str
    record: Record


def make_plan(experiment: Experiment, spending: Spending, pace: Pace, filing: Filing) -> Plan:
    if experiment.settings.timing and pace.scheduler:
        raise InputError(
            "A timed run is serial, so it cannot use a scheduler. Leave one of them out."
        )
    if spending.batch and experiment.settings.timing:
        raise InputError(
            "A batch's replies have no latency, so it cannot be timed. Leave out batch."
        )
    if spending.batch and pace.scheduler:
        raise InputError("The provider runs a batch, so it needs no scheduler. Leave one out.")
    if pace.scheduler:
        require("distributed", "dask")
    experiment = _with_saved_models(experiment, filing)
    check_grading(experiment.grading, experiment.items, [own.name for own in experiment.models])
    make_ready(experiment.models_and_judge, spending, on_a_cluster=bool(pace.scheduler))
    _warn_of_equal_repeats(experiment)

    arms, models, grading = experiment.arms, experiment.models, experiment.grading
    design, about = experiment.design(), plain(filing.about or {})
    design_hash = workspace.digest([design, about], 8)
    label = workspace.file_name(filing.label or f"{about.get('study', 'run')}-{design_hash}")
    path = _path(label, filing.out)

    replaces = filing.overwrite or spending.dry_run
    earlier = _earlier(path, may_be_damaged=replaces)
    if earlier and not replaces:
        _check_grows(earlier, experiment, design)
    record = make_record(design, about, arms, models, grading)
    return Plan(path, earlier, filing.overwrite, experiment, spending, pace, label, record)


def _with_saved_models(experiment: Experiment, filing: Filing) -> Experiment:
    """Where the run is saved under this name already, bare `local` is the model that it had."""
    is_named = filing.label or _is_file(filing.out)
    if not (is_named and any(model.is_default for model in experiment.models_and_judge)):
        return experiment
    path = _path(workspace.file_name(filing.label or "run"), filing.out)
    earlier = _earlier(path, may_be_damaged=True)
    if not earlier:
        return experiment

    # A run that names its model says nothing about `local`, unless it is about to grow.
    grows = not filing.overwrite
    design, defaults = earlier.record["design"], earlier.record.get("defaults", [])

    def kept(model: Model) -> Model:
        is_judge = model is experiment.grading.judge
        identities = design["judge"] if is_judge else design["models"]
        saved = {name: own for name, own in identities.items() if grows or name in defaults}
        return as_saved(model, saved, beside=() if is_judge else experiment.models)

    judge = kept(experiment.grading.judge) if experiment.grading.judge else None
    models = [kept(model) for model in experiment.models]
    as_before = replace(experiment, models=models, grading=replace(experiment.grading, judge=judge))
    for default, used in zip(experiment.models_and_judge, as_before.models_and_judge, strict=True):
        if default.name != used.name:
            print(
                f"{workspace.shown(path)} was saved with {used.name}, and keeps it. For today's "
                f"default, give another label, or name it: {default.name}.",
                file=sys.stderr,
            )
    return as_before


def _warn_of_equal_repeats(experiment: Experiment) -> None:
    settings = experiment.settings
    if settings.temperature is None:
        is_greedy = any(model.greedy_by_default for model in experiment.models)
    else:
        is_greedy = settings.temperature == 0
    if is_greedy and settings.repeats > 1 and not settings.timing:
        message = "Decoding is greedy, so the repeats will be the same. Set a temperature above 0."
        warnings.warn(message, stacklevel=4)


def _is_file(out: str | Path | None) -> bool:
    return Path(out or "").suffix == ".json"


def _path(label: str, out: str | Path | None) -> Path:
    if out and _is_file(out):
        return workspace.located(out)
    return workspace.located(out or workspace.reports()) / f"{label}.json"


def _earlier(path: Path, may_be_damaged: bool) -> Run | None:
    if not path.exists():
        return None
    try:
        earlier = read_run(path)
        if earlier.is_imported:
            raise InputError(
                f"{workspace.shown(path)} holds another tool's results, graded again. Choose "
                "another label, or replace it with overwrite=True (--overwrite)."
            )
        return earlier
    except InputError:
        if may_be_damaged:
            return None
        raise


def _check_grows(earlier: Run, experiment: Experiment, design: Design) -> None:
    """Under one label a run may gain items, arms, models and repeats, and may lose nothing."""
    changes = list(_changes(earlier, experiment, Secrets().throughout(plain(design))))
    if changes:
        assert earlier.path
        raise InputError(
            f"{workspace.shown(earlier.path)} holds a run that differs in its "
            f"{' and '.join(changes)}. A run can grow, if you give all that it had. Otherwise "
            "choose another label, or replace it with overwrite=True (--overwrite). Stored calls "
            "are reused either way."
        )


def _changes(earlier: Run, experiment: Experiment, design: Design) -> Iterator[str]:
    before = Secrets().throughout(earlier.record["design"])
    if before["dataset"] != design["dataset"] and (item := _lost_item(earlier, experiment)):
        yield f'dataset (item "{item}" is changed or gone)'
    if arms := [arm for arm in before["arms"] if arm not in design["arms"]]:
        yield f"arms (it has {', '.join(arms)})"
    models = [name for name, own in before["models"].items() if design["models"].get(name) != own]
    if models:
        yield f"models ({', '.join(models)} is changed or gone)"
    if before["judge"] != design["judge"]:
        yield "judge"
    most_repeats = max(before["settings"]["repeats"], experiment.settings.repeats)
    kept = before["settings"] | {"repeats": most_repeats}
    if changed := [name for name, value in kept.items() if design["settings"][name] != value]:
        yield f"settings ({', '.join(changed)})"


def _lost_item(earlier: Run, experiment: Experiment) -> str | None:
    """An earlier item that is gone, or that has lost or changed a field."""
    secrets = Secrets()
    for name, before in earlier.items.items():
        now = experiment.items.get(name)
        if now is None or before.keys() - now.keys():
            return name
        differing = differing_fields(before, now, before)
        if any(secrets.throughout(plain(now[field])) != before[field] for field in differing):
            return name
    return None


def as_saved(model: Model, saved: Mapping[str, Json], beside: Sequence[Model]) -> Model:
    """The saved model that a bare `local` stands for, or else the model itself.

    Args:
        model: As it was asked for.
        saved: The identities that it may stand for, by name.
        beside: The run's other models. It stands for none of those.
    """
    if not model.is_default or model.name in saved:
        return model
    provider = model.name.partition(":")[0]
    for name, identity in saved.items():
        is_download = "scorer" in identity and COMMIT.fullmatch(identity["revision"])
        is_taken = any(other.name == name for other in beside)
        if is_download and not is_taken and provider in ("local", identity["provider"]):
            spec = "{provider}:{model}@{revision}".format_map(identity)
            kept = load_model(spec, precision=getattr(model, "asked_precision", None))
            kept.name, kept.is_default = name, True
            return kept
    return model
