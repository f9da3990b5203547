"""The record of how a run was made, and of where it stopped."""

import inspect
import math
import platform
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, TypedDict

from caseeval import __version__
from caseeval.graders.stock import StockGrader
from caseeval.models.messages import Json
from caseeval.models.model import ABILITIES, Model
from caseeval.names import ASKED, fold, name_key
from caseeval.runs.items import Factors, GridArm
from caseeval.runs.settings import Arm, Grading
from caseeval.scores import CONVENTIONAL, COSTS, GradedBy, Score
from caseeval.trial import Trial, calls_of
from caseeval.values import as_text, plain
from caseeval.workspace import digest

FEWEST_CLUSTERS = 200
MOST_NAMED = 3
MEANS_NOT_COVERED = (
    "After an early stop the arms may have different items, and means are not covered by the "
    "stopping rule."
)
Ending = Literal["clear", "futile", "ran to the end"]


TABLE = "a table"  # as the `source` in `about`
PACKAGES = (
    *("anthropic", "openai", "genai-prices"),
    *("torch", "transformers", "mlx", "mlx-lm"),
    *("numpy", "scipy"),
)
_loaded_version = cache(metadata.version)  # an upgrade does not change what is already imported


class Watched(TypedDict):
    """One comparison, and the look at which it ended."""

    name: str
    baseline: list[str]  # its model and arm
    other: list[str]
    look: int
    items: int
    ending: Ending


class Stopping(TypedDict):
    items: int  # these three are of the whole design
    clusters: int
    trials: int
    trials_saved: int
    metric: str | None
    comparisons: list[Watched]  # none, if the clusters were too few for the rule


def last_look(stopping: Stopping | None, model_and_arm: list[str]) -> int | None:
    """The look after which an arm got no more items. None if no rule was looking.

    An arm that was renamed in an export gets the earliest look, whose bound is the strictest.
    """

    def is_in(watched: Watched) -> bool:
        sides = (watched["baseline"], watched["other"])
        return any(
            list(map(name_key, side)) == list(map(name_key, model_and_arm)) for side in sides
        )

    comparisons = stopping["comparisons"] if stopping else []
    earliest = min((each["look"] for each in comparisons), default=None)
    return max((each["look"] for each in comparisons if is_in(each)), default=earliest)


def why_stopped(stopping: Stopping | None) -> str | None:
    """Which comparisons stopped early and what that saved, or None if none did."""
    if not stopping or not stopping["trials_saved"]:
        return None
    endings = {"clear": "as clear", "futile": "as unlikely to become clear"}
    clauses = [
        _stopped(group, reason, stopping["items"])
        for ending, reason in endings.items()
        if (group := [own for own in stopping["comparisons"] if own["ending"] == ending])
    ]
    saved, trials = stopping["trials_saved"], stopping["trials"]
    return (
        f"The run stopped early: {'; '.join(clauses)}. "
        f"That saved {saved:,} of {trials:,} trials ({saved / trials:.0%})."
    )


def stopping_notes(stopping: Stopping | None) -> list[str]:
    """What to say beside a run's plain means."""
    if stopping and not stopping["comparisons"]:
        return [too_few_clusters(stopping)]
    return [stopped, MEANS_NOT_COVERED] if (stopped := why_stopped(stopping)) else []


def too_few_clusters(stopping: Stopping) -> str:
    unit = "items" if stopping["clusters"] == stopping["items"] else "clusters"
    return (
        f"The run was not stopped early, and takes all its items: stopping needs {FEWEST_CLUSTERS} "
        f"{unit}, and it has {stopping['clusters']}."
    )


def rule_described(stopping: Stopping | None) -> str:
    """For a methods paragraph."""
    if not stopping:
        return ""
    count = len(stopping["comparisons"])
    if not count:
        return too_few_clusters(stopping)
    unit = "" if stopping["clusters"] == stopping["items"] else ", by cluster"
    sharing = f", shared equally by {count} comparisons," if count > 1 else ""
    return (
        f"The {stopping['items']:,} items were taken in a seeded random order{unit}, and the "
        f"paired difference in {stopping['metric']} was tested at up to ten equal looks. "
        f"The two-sided 5% error{sharing} was spent as 0.05·t² by the share t of the items, and "
        "from the third look a comparison also stopped if its predictive power was under 10%. "
        f"{why_stopped(stopping) or 'The rule stopped no comparison early.'} "
        "P-values and intervals of differences use the bound of the look at which they ended."
    )


def _stopped(group: Sequence[Watched], reason: str, total: int) -> str:
    if len(group) <= MOST_NAMED:
        return "; ".join(
            f"{own['name']} stopped {reason} after {own['items']:,} of {total:,} items"
            for own in group
        )
    sizes = sorted({own["items"] for own in group})
    span = f"{sizes[0]:,}" if len(sizes) == 1 else f"{sizes[0]:,} to {sizes[-1]:,}"
    return f"{len(group)} comparisons stopped {reason} after {span} of {total:,} items"


class Design(TypedDict):
    """What makes two runs the same experiment. Its hash names a run that has no label."""

    dataset: str  # a hash of the items
    arms: list[str]
    models: dict[str, Json]  # each one's identity, by name
    judge: dict[str, Json]  # the same; empty without a judge
    settings: Json  # the fields of `Settings`


class Record(TypedDict, total=False):
    """Another tool's results have no `design`."""

    created: str
    versions: dict[str, str]
    platform: str
    source: dict[str, str]  # hashes of caseeval, each arm and the grader
    design: Design
    about: Json
    caveats: dict[str, str]  # by model
    abilities: dict[str, list[str]]  # by model
    defaults: list[str]  # the models that were asked for as bare `local`
    lower_is_better: dict[str, bool | None]  # by score; None sets the convention aside
    bounds: dict[str, list[float]]  # by score
    grader: dict[str, str]  # the fields of `GradedBy`
    rubric: Json  # its arguments, where the grader is one
    stock_grader: str  # its description, where the grader is one
    judge_max_tokens: int
    factors: Factors  # of the arms that `grid` made
    selection: list[str]  # the conditions of `Run.where`, in words
    cut_from: list[str]  # a hash of the ids of the items before each such cut
    stopping: Stopping  # of a run that was to stop when clear
    helpers: dict[str, Json]  # the identity of each other model or function that was asked
    helper_judges: list[str]  # the models among those that the grader asked
    uncalled: list[str]  # the arms that made no call, so that nothing is known of their cost
    descriptions: dict[str, str]  # of the arms, from their docstrings
    arm_methods: list[str]  # what arms say for the methods paragraph
    model_factors: Factors  # as `factors`, by model
    gold: str  # the field that the grader compares with, where it says
    average: str  # "datasets", where each weighs the same unless another average is asked for
    scope: dict[str, dict[str, list[str]]]  # for a score that only some items have: their fields
    pooled: list[str]  # the scores that are one of `scores.POOLED`
    datasets: dict[str, "Record"]  # of a combined run: each one's own record
    metric: str  # the score that an analysis is about, unless it is told another
    mixed: dict[str, str]  # and the scores that these have in different units, with how
    arms_before: int  # how many arms `Run.where` chose among
    regraded_from: str  # a label
    # Only of another tool's results:
    texts: dict[str, Json]  # what the log says of each item, besides what identifies it
    judge: dict[str, Json]  # of a regrade, as in a design
    judged: list[str]  # the scores that its own judge gave
    measures: dict[str, str]  # where its arms are no rivals: how each one's replies were read
    kept_scores: list[str]  # that tool's own, which a regrade left beside its new ones


def make_record(
    design: Design, about: Json, arms: Mapping[str, Arm], models: Sequence[Model], grading: Grading
) -> Record:
    source = {"caseeval": package_hash()}
    for name, arm in arms.items():
        source |= _source_hash(f"arm {name}", arm)
    record = Record(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=_versions(),
        platform=f"{platform.system()} {platform.machine()}",
        source=source,
        design=design,
        about=about,
    )
    _add_models(record, models)
    described = {name: text for name, arm in arms.items() if (text := _description(arm))}
    methods = [own for arm in arms.values() if isinstance(own := getattr(arm, "method", None), str)]
    record["descriptions"], record["arm_methods"] = described, list(dict.fromkeys(methods))
    record["model_factors"] = _by_factor({model.name: model.factors for model in models})
    if levels := {name: arm.levels for name, arm in arms.items() if isinstance(arm, GridArm)}:
        record["factors"] = _by_factor(levels)
    return graded_by(record, grading)


def _add_models(record: Record, models: Sequence[Model]) -> None:
    """Each part is replaced and not changed, since a copy of the record shares it."""
    caveats = {model.name: model.caveat for model in models if model.caveat}
    abilities = {own.name: [name for name in ABILITIES if getattr(own, name)] for own in models}
    defaults = [model.name for model in models if model.is_default]
    record["caveats"] = record.get("caveats", {}) | caveats
    record["abilities"] = record.get("abilities", {}) | abilities
    record["defaults"] = list(dict.fromkeys(record.get("defaults", []) + defaults))


def _by_factor(levels: Mapping[str, Mapping[str, Any]]) -> Factors:
    """`levels` has each arm's, or each model's."""
    factors: Factors = {}
    for name, own in levels.items():
        for factor, level in own.items():
            factors.setdefault(factor, {})[name] = level
    return factors


def _description(arm: Any) -> str:
    """The first paragraph of its docstring."""
    inner = arm.func if isinstance(arm, partial) and "__doc__" not in vars(arm) else arm
    text = inner.__doc__ or ""
    is_generated = text.startswith(f"{type(inner).__name__}(")  # as a dataclass's is
    return "" if is_generated else " ".join(inspect.cleandoc(text).partition("\n\n")[0].split())


def graded_by(record: Record, grading: Grading) -> Record:
    """The record with this grader and its judge, in place of any earlier ones."""
    judges = [grading.judge] if grading.judge else []
    source = {name: code for name, code in record.get("source", {}).items() if name != "grader"}
    graded = record.copy()
    graded["source"] = source | _source_hash("grader", grading.grade)
    _add_models(graded, judges)
    graded.update(declaring(grading.scores))
    graded["lower_is_better"] |= grading.lower_is_better
    for key in ("rubric", "stock_grader", "gold", "scope", "pooled", "datasets", "mixed", "metric"):
        graded.pop(key, None)  # type: ignore[misc]
    if isinstance(grading.grade, StockGrader):
        graded["stock_grader"], graded["gold"] = grading.grade.description, grading.grade.field
    if facts := getattr(grading.grade, "facts", None):  # as a benchmark's grader has
        graded["stock_grader"] = grading.grade.description  # type: ignore[attr-defined]
        graded |= facts | {"caveats": graded["caveats"] | facts["caveats"]}
    if grading.rubric and grading.rubric.reference:
        graded["gold"] = grading.rubric.reference
    if grading.rubric:
        graded["rubric"] = plain(vars(grading.rubric))
    if judges:
        graded["judge_max_tokens"] = grading.judge_max_tokens
    identities = {judge.name: judge.identity() for judge in judges}
    if "design" in record:
        graded["design"] = record["design"] | {"judge": identities}
    else:
        graded["judge"] = identities
    graded["grader"] = grader_of(graded)
    return graded


def with_helpers(record: Record, trials: Sequence[Trial], joined: Json, read: set[str]) -> Record:
    """The record with whom the trials asked unannounced, and the field that the grader `read`."""
    record, calls = record.copy(), [call for call in calls_of(trials) if call.helper]
    known = record.get("helpers", {}) | {name: own["identity"] for name, own in joined.items()}
    caveats = {name: own["caveat"] for name, own in joined.items() if own["caveat"]}
    record["caveats"] = record.get("caveats", {}) | caveats
    names = {str(call.helper) for call in calls}
    judges = {str(call.helper) for call in calls if call.is_judge and not call.is_to_a_function}
    called = {trial.arm for trial in trials if trial.arm_calls}
    record["helpers"] = {name: known.get(name, {}) for name in sorted(names)}
    record["helper_judges"] = sorted(judges)
    record["uncalled"] = sorted({trial.arm for trial in trials} - called)
    record["grader"] = grader_of(record)
    golds = [own for own in read if fold(own) not in ("id", *ASKED)]
    if len(golds) == 1 and not ("stock_grader" in record or "rubric" in record):
        record["gold"] = golds[0]
    return record


def merged(datasets: Mapping[str, Record]) -> Record:
    """What holds for these data sets together. Each record declares every score that it has."""
    record = Record(datasets=dict(datasets), lower_is_better={}, bounds={}, scope={}, mixed={})
    for name in dict.fromkeys(name for own in datasets.values() for name in own["lower_is_better"]):
        scores = {
            key: declared(own, name)
            for key, own in datasets.items()
            if name in own["lower_is_better"]
        }
        kinds = {(own.bounds, own.lower_is_better): key for key, own in scores.items()}
        if len(kinds) > 1:
            record["mixed"][name] = " and ".join(kinds.values())
        own = declaring([Score(name)] if len(kinds) > 1 else scores.values())
        record["lower_is_better"] |= own["lower_is_better"]
        record["bounds"] |= own["bounds"]
        if len(scores) < len(datasets):
            record["scope"][name] = {"dataset": list(scores)}
    graders = [(key, own.get("grader", {})) for key, own in sorted(datasets.items())]
    record["grader"] = {
        part: "; ".join(f"{own[part]} for {key}" for key, own in graders if own.get(part))
        for part in GradedBy._fields
    }
    return record


def declaring(scores: Iterable[Score]) -> Record:
    """What a grader or a reader knows of its scores, as a record holds it."""
    record = Record(lower_is_better={}, bounds={})
    for score in scores:
        record["lower_is_better"][score.name] = score.lower_is_better
        if math.isfinite(score.span):
            record["bounds"][score.name] = list(score.bounds)
    return record


def declared(record: Record, name: str) -> Score:
    """All that the record and the conventions say of a score or a cost."""
    if name in COSTS:
        return COSTS[name]
    direction = record.get("lower_is_better", {}).get(name, False if name in CONVENTIONAL else None)
    low, high = record.get("bounds", {}).get(name, (-math.inf, math.inf))
    is_regraded = "grader" in record and name not in record.get("kept_scores", ())
    grader = GradedBy(**record["grader"]) if is_regraded else None
    return Score(name, direction, low, high, grader=grader)


def grader_of(record: Record) -> dict[str, str]:
    """What tells the record's grader from another. A judge is the same through any provider."""
    rule = record.get("stock_grader", "")
    if rubric := record.get("rubric"):
        given = ", ".join(
            f"{name} {as_text(own)}" for name, own in rubric.items() if own is not None
        )
        rule = f"by a rubric ({given})"
    helpers = [(name, record["helpers"][name]) for name in record.get("helper_judges", ())]
    judge = " and ".join(
        "@".join(filter(None, [without_provider(name), identity.get("revision")]))
        for name, identity in [*list(judges_of(record).items())[-1:], *helpers]
    )
    return GradedBy(rule, judge, record.get("source", {}).get("grader", ""))._asdict()


def judges_of(record: Record) -> dict[str, Json]:
    """Identities by name. A format 1 record can list several, of which only the last was asked."""
    return record["design"]["judge"] if "design" in record else record.get("judge", {})


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "caseeval": __version__}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            is_loaded = package.replace("-", "_") in sys.modules
            versions[package] = (_loaded_version if is_loaded else metadata.version)(package)
    return versions


@cache
def package_hash() -> str:
    """Read once, like the code that is running."""
    folder = Path(__file__).parents[1]
    files = sorted([*folder.rglob("*.py"), *folder.rglob("*.toml")])
    return digest([file.read_text("utf-8") for file in files])


def _source_hash(name: str, function: Any) -> dict[str, str]:
    """A hash and not the text, since an arm's source may hold a key. Empty if it has no source."""
    try:
        return {name: digest(inspect.getsource(getattr(function, "func", function)))}
    except (OSError, TypeError, SyntaxError):
        return {}


def self_judging(judge: str, models: Iterable[str]) -> str:
    """A caution if the judge is one of the models, through whichever provider. Otherwise empty."""
    if without_provider(judge) not in map(without_provider, models):
        return ""
    return f"{judge} judges its own answers, and judges tend to favour their own."


def without_provider(name: str) -> str:
    """`openai:gpt-5.4`, `openrouter:openai/gpt-5.4` and Inspect's `openai/gpt-5.4` are one."""
    return name.rpartition("/")[2].casefold() if "/" in name else name.split(":", 1)[-1].casefold()
