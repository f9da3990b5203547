"""The evaluations of lm-evaluation-harness, each of one file or of a file for each subject."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, takewhile
from pathlib import Path

from caseeval.errors import InputError
from caseeval.models.messages import Json
from caseeval.readers.lm_eval_files import NO_FILTER, TRUE_NAMES, Sample, TaskFile
from caseeval.readers.reported import (
    UNKNOWN_MODEL,
    Results,
    accuracy_among,
    agrees,
    declare,
    mean_of,
)
from caseeval.readers.rows import finite
from caseeval.scores import CONVENTIONAL, Score
from caseeval.trial import Trial, score_names

SOURCE = "lm-evaluation-harness"
SHARES = ("em", "f1", "mc1", "mc2")  # besides its accuracies


@dataclass(frozen=True)
class Evaluation:
    """The results that some of the files make together."""

    files: list[Path]
    results: Results


@dataclass(frozen=True)
class Layout:
    """Where each task goes. Evaluations that share a layout can be paired item by item."""

    datasets: dict[str, str]  # for each task, the first task on the same documents
    arms: dict[tuple[str, str], str]  # by task and filter
    by_subject: bool  # whether an item's id starts with its dataset


def evaluations(files: list[TaskFile], whole: bool, join_commands: bool) -> list[Evaluation]:
    """The files, gathered into evaluations.

    Tasks on different documents are subjects of one evaluation, and tasks on the same documents
    are arms. Where no evaluation has several subjects, each file stands alone.

    Args:
        files: The files of all the evaluations that will be compared.
        whole: Whether any were asked for by their folder or their results file. Their ids then
            have a subject, even if they have only one.
        join_commands: Whether one model's files from separate commands belong together, even if
            there is no other model's to compare them with.
    """
    files = _with_folders_for_unknown_models(files, whole)
    groups = _groups(files, join_commands)
    datasets = _datasets(files)
    has_subjects = any(len({datasets[file.task] for file in group}) > 1 for group in groups)
    if whole or has_subjects:
        layout = Layout(datasets, _arms_over_subjects(files, datasets), by_subject=True)
    else:
        groups = [[file] for file in files]
        arms = {(task, name): _arm(task, name) for task, name in _tasks_and_filters(files)}
        layout = Layout(datasets, arms, by_subject=False)
    return [Evaluation([file.path for file in own], _results(own, layout)) for own in groups]


def _with_folders_for_unknown_models(files: list[TaskFile], whole: bool) -> list[TaskFile]:
    """Its folder names a model that nothing else does, unless loose files all lie in that one."""
    folders = {file.path.resolve().parent for file in files}
    if len(folders) < 2 and not whole:
        return files
    shared = len(_common_start([folder.parent.parts for folder in folders]))

    def named(file: TaskFile) -> TaskFile:
        return replace(file, model="/".join(file.path.resolve().parent.parts[shared:]))

    return [named(file) if file.model == UNKNOWN_MODEL else file for file in files]


def _groups(files: list[TaskFile], join_commands: bool) -> list[list[TaskFile]]:
    """One model's files in one folder, split by command if a task was run more than once."""
    by_model: dict[tuple[Path, str], list[TaskFile]] = {}
    for file in files:
        by_model.setdefault((file.path.resolve().parent, file.model), []).append(file)
    groups = []
    for own in by_model.values():
        has_each_task_once = len({file.task for file in own}) == len(own)
        may_join = join_commands or len(by_model) > 1
        if has_each_task_once and may_join:
            groups.append(own)
        else:
            commands = dict.fromkeys(file.evaluation for file in own)
            groups += [[file for file in own if file.evaluation == each] for each in commands]
    return groups


def _datasets(files: list[TaskFile]) -> dict[str, str]:
    datasets: dict[str, str] = {}
    for file in files:
        first = next(other for other in files if _are_same_documents(file, other))
        datasets.setdefault(file.task, datasets.get(first.task, first.task))
    return datasets


def _are_same_documents(one: TaskFile, other: TaskFile) -> bool:
    shared = one.documents.keys() & other.documents.keys()
    return bool(shared) and all(one.documents[each] == other.documents[each] for each in shared)


def _tasks_and_filters(files: list[TaskFile]) -> list[tuple[str, str]]:
    pairs = ((file.task, sample.filter) for file in files for sample in file.samples)
    return list(dict.fromkeys(pairs))


def _arm(name: str, filter_name: str) -> str:
    return name if filter_name == NO_FILTER else f"{name} ({filter_name})"


def _arms_over_subjects(
    files: list[TaskFile], datasets: dict[str, str]
) -> dict[tuple[str, str], str]:
    """Arms that span the subjects: mmlu_law and mmlu_art are "mmlu", mmlu_law_cot is "mmlu_cot"."""
    tasks_and_filters = _tasks_and_filters(files)
    variant_words = _variant_words(tasks_and_filters, datasets)
    members: dict[tuple[tuple[str, ...], str], list[str]] = {}
    for task, filter_name in tasks_and_filters:
        variant = tuple(word for word in task.split("_") if word in variant_words)
        members.setdefault((variant, filter_name), []).append(task)
    arms: dict[tuple[str, str], str] = {}
    for (variant, filter_name), tasks in members.items():
        stem = _common_start([task.split("_") for task in tasks])
        words = [*stem, *(word for word in variant if word not in stem)]
        name = "_".join(words) or "all tasks"
        arms |= {(task, filter_name): _arm(name, filter_name) for task in tasks}
    return arms


def _variant_words(tasks_and_filters: list[tuple[str, str]], datasets: dict[str, str]) -> set[str]:
    """The words that tell apart tasks with the same documents and the same filter."""
    words: set[str] = set()
    for (task, filter_name), (other, other_filter) in combinations(tasks_and_filters, 2):
        if datasets[task] == datasets[other] and filter_name == other_filter:
            words |= set(task.split("_")) ^ set(other.split("_"))
    return words


def _common_start(sequences: Sequence[Sequence[str]]) -> list[str]:
    agreed = takewhile(lambda parts: len(set(parts)) == 1, zip(*sequences, strict=False))
    return [parts[0] for parts in agreed]


def _results(files: list[TaskFile], layout: Layout) -> Results:
    headlines = _headlines(files)
    items: dict[str, Json] = {}
    texts: dict[str, Json] = {}
    trials = []
    filters = {}
    for file in files:
        dataset = layout.datasets[file.task]
        subject = {"subject": file.subject or dataset, "task": dataset} if layout.by_subject else {}
        for sample in file.samples:
            item = f"{dataset}/{sample.doc_id}" if layout.by_subject else sample.doc_id
            items[item] = {"doc_hash": file.documents[sample.doc_id], **subject}
            texts.setdefault(item, file.texts[sample.doc_id])
            arm = layout.arms[file.task, sample.filter]
            correct = sample.scores[headlines[file.task]] if file.task in headlines else None
            scores = {"correct": correct, **sample.scores}
            trials.append(Trial(item, arm, file.model, 0, "ok", sample.output, scores))
            if sample.filter != NO_FILTER:
                filters[arm] = sample.filter

    first = files[0]
    names = list(dict.fromkeys(headlines.values()))
    about: Json = {"correct": " or ".join(names)}
    if filters:
        about["filters"] = filters
    for file in files:
        evaluated = file.report.get("n-samples", {}).get(file.task, {}).get("effective", 0)
        if evaluated > len(file.documents):
            about["lacks_samples"] = True
    notes = list(_notes(files))
    if len(names) > 1:
        notes.append(f'"correct" is {about["correct"]}, as each task has')
    folder = first.path.resolve().parent
    label = f"{folder.name}_{first.evaluation}" if layout.by_subject else first.path.stem
    caveats = {f"{first.model}, {SOURCE}": "; ".join(notes)} if notes else {}
    path = folder if len(files) > 1 else first.path
    measures = {trial.arm: filters.get(trial.arm, "") for trial in trials}
    declared = list(_declared(files, trials, names))
    return Results(
        label, path, SOURCE, items, trials, about, caveats, texts, declared, (), measures
    )


def _declared(files: list[TaskFile], trials: list[Trial], headlines: list[str]) -> Iterator[Score]:
    """Each score points as the results files say, or else as lm-evaluation-harness's own do."""
    for name in score_names(trials):
        meant = headlines if name == "correct" else [name]
        said = {_is_higher_better(file, own) for file in files for own in meant} - {None}
        is_share = all(accuracy_among([own]) or own in SHARES for own in meant)
        values = (trial.scores.get(name) for trial in trials)
        yield declare(name, values, not said.pop() if len(said) == 1 else None, is_share)


def _is_higher_better(file: TaskFile, name: str) -> bool | None:
    said = file.report.get("higher_is_better", {}).get(file.task, {}).get(name)
    is_its_own = accuracy_among([name]) or name in (*SHARES, *TRUE_NAMES.values(), *CONVENTIONAL)
    return True if said is None and is_its_own else said


def _headlines(files: list[TaskFile]) -> dict[str, str]:
    """For each task, the score that also goes by `correct`.

    It is the accuracy. The first score stands in only if no task has one, so that accuracies are
    never averaged with scores on another scale.
    """
    scored = {file.task: _score_names(file) for file in files if _score_names(file)}
    if not scored:
        only = ", ".join(files[0].corpus_metrics) or "no metric"
        raise InputError(
            f"{files[0].path.name} has no score for each document (it has {only}), so its items "
            "cannot be paired. Add a metric that is a mean, such as acc or exact_match."
        )
    accuracies = {task: accuracy_among(names) for task, names in scored.items()}
    found = {task: name for task, name in accuracies.items() if name}
    return found or {task: names[0] for task, names in scored.items()}


def _score_names(file: TaskFile) -> list[str]:
    """The scores that some document has."""
    names = file.samples[0].scores
    return [name for name in names if any(each.scores[name] is not None for each in file.samples)]


def _notes(files: list[TaskFile]) -> Iterator[str]:
    corpus_metrics = dict.fromkeys(name for file in files for name in file.corpus_metrics)
    if corpus_metrics:
        yield f"not read, as they are no mean over documents: {', '.join(corpus_metrics)}"
    differences = list(dict.fromkeys(_differences(files)))
    yield from differences[:2]
    if differences[2:]:
        yield f"{len(differences) - 2} more figures differ from those reported"


def _differences(files: list[TaskFile]) -> Iterator[str]:
    """Each figure of a task or a group in the results file that is not the mean of its samples."""
    samples = {file.task: file.samples for file in files}
    for report in {file.evaluation: file.report for file in files}.values():
        for name, figures in report.get("results", {}).items():
            tasks = _tasks_under(name, report)
            if all(task in samples for task in tasks):
                pooled = [sample for task in tasks for sample in samples[task]]
                yield from _differences_of(name, figures, pooled)


def _tasks_under(name: str, report: Json) -> list[str]:
    members = report.get("group_subtasks", {}).get(name) or []
    tasks = [task for member in members if member != name for task in _tasks_under(member, report)]
    return tasks or [name]


def _differences_of(name: str, figures: Json, samples: list[Sample]) -> Iterator[str]:
    for key, figure in figures.items():
        metric, _, filter_name = key.partition(",")
        own = (sample.scores.get(metric) for sample in samples if sample.filter == filter_name)
        mean, reported = finite(mean_of(own)), finite(figure)
        if mean is not None and reported is not None and not agrees(mean, reported):
            yield (
                f"it reports {metric} {reported:.4g} for {_arm(name, filter_name)}, "
                f"but the mean over the documents is {mean:.4g}"
            )
