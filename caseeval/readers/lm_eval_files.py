"""The files that lm-evaluation-harness writes, and which task and model each is of.

Since 0.4.3 they are <model>/samples_<task>_<time>.jsonl, beside results_<time>.json. Up to 0.4.2
they were <model arguments>_<task>.jsonl, each holding one JSON list, beside results.json.
"""

import glob
import hashlib
import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from caseeval.errors import InputError
from caseeval.models.messages import Json
from caseeval.readers.files import json_values
from caseeval.readers.reported import UNKNOWN_MODEL
from caseeval.readers.rows import finite
from caseeval.trial import Mark

NO_FILTER = "none"
TIME = r"\d{4}-\d\d-\d\d[^_]*"
TIMED_SAMPLES = re.compile(rf"samples_(?P<task>.+)_(?P<time>{TIME})")
TIMED_RESULTS = re.compile(rf".*_(?P<time>{TIME})")
# Nothing marks where the last argument's value ends, so it is taken to have no underscore.
UNTIMED_SAMPLES = re.compile(r"(?P<arguments>[a-z_]+?__(.*__)?[^_]+)_(?P<task>.+)")
MODEL_ARGUMENTS = ("peft", "delta", "pretrained", "model", "path", "engine")
BOOKKEEPING = (
    *("doc_id", "doc", "target", "arguments", "resps", "filtered_resps"),
    *("filter", "metrics", "doc_hash", "prompt_hash", "target_hash"),
)
# What is logged for each document under this name is not a perplexity.
TRUE_NAMES = {"perplexity": "log_likelihood"}


@dataclass(frozen=True)
class Sample:
    doc_id: str
    filter: str
    output: Any
    scores: dict[str, Mark]


@dataclass(frozen=True)
class TaskFile:
    """One file of samples: one task, under all its filters."""

    path: Path
    task: str
    model: str
    evaluation: str  # the same in the names of all files that one command wrote
    report: Json  # the results file, if it is there
    documents: dict[str, str]  # the hash of each, by its id
    texts: dict[str, Json]  # the fields of each, with its target
    subject: str | None  # if the documents all name the same one
    samples: list[Sample]
    corpus_metrics: list[str]  # which are no mean of one number for each document


def is_samples(document: Any) -> bool:
    """Whether this is the first JSON value of a file of samples."""
    first = document[0] if isinstance(document, list) and document else document
    if not isinstance(first, dict):
        return False
    return "doc_id" in first and any(key in first for key in ("filtered_resps", "resps", "doc"))


def is_report(document: Any) -> bool:
    """Whether this is the content of a results file."""
    if not isinstance(document, dict) or not isinstance(document.get("results"), dict):
        return False
    # promptfoo has "results" and "config" too, and lighteval "results" and "versions".
    is_by_task = all(isinstance(task, dict) for task in document["results"].values())
    has_own_keys = any(key in document for key in ("configs", "group_subtasks", "n-shot"))
    return is_by_task and (has_own_keys or {"config", "versions"} <= document.keys())


def samples_in(folder: Path) -> list[Path]:
    """The files of samples in a folder, or else in its models' folders."""
    for pattern in ("*.jsonl", "*/*.jsonl"):
        paths = [path for path in sorted(folder.glob(pattern)) if is_samples(_first_value(path))]
        if paths:
            return paths
    raise InputError(
        f"{folder}: this folder holds no samples of lm-evaluation-harness. Give a file, or the "
        "folder that lm_eval wrote with --log_samples."
    )


def samples_of(path: Path, report: Json) -> list[Path]:
    """The files of samples that were written with the results file at `path`."""
    timed = TIMED_RESULTS.fullmatch(path.stem)
    beside = sorted(path.parent.glob("*.jsonl"))
    if timed:
        paths = [each for each in beside if each.stem.endswith(timed["time"])]
    else:
        paths = [each for each in beside if _task_in(report, each)]
    if not paths:
        raise InputError(
            f"{path.name} has only totals, and its samples are not beside it. "
            "Run lm_eval with --log_samples, and keep its files together."
        )
    return paths


def read(path: Path) -> TaskFile:
    """A file of samples, with what its name and its results file say about it."""
    values = [value for _, value in json_values(path)]
    rows = values[0] if isinstance(values[0], list) else values
    task, model, evaluation, report = _origin(path)
    metrics = dict.fromkeys(name for row in rows for name in _metrics(row))
    corpus_metrics = [
        name for name in metrics if any(isinstance(row.get(name), list | dict) for row in rows)
    ]
    averaged = [name for name in metrics if name not in corpus_metrics]
    samples = [
        Sample(
            doc_id=str(row["doc_id"]),
            filter=filter_name,
            output=row.get("filtered_resps"),
            scores={TRUE_NAMES.get(name, name): _score(row.get(name)) for name in averaged},
        )
        for row, filter_name in zip(rows, _filters(rows, report, task), strict=True)
    ]
    return TaskFile(
        path=path,
        task=task,
        model=model,
        evaluation=evaluation,
        report=report,
        documents={str(row["doc_id"]): _document_hash(row) for row in rows},
        texts={str(row["doc_id"]): _texts(row) for row in rows},
        subject=_subject(rows),
        samples=samples,
        corpus_metrics=corpus_metrics,
    )


def _first_value(path: Path) -> Any:
    return next((value for _, value in json_values(path)), None)


def _reports(folder: Path, pattern: str) -> list[Json]:
    return list(filter(is_report, map(_first_value, sorted(folder.glob(pattern)))))


def _origin(path: Path) -> tuple[str, str, str, Json]:
    """The file's task, model, evaluation and report, as in `TaskFile`."""
    folder = path.absolute().parent
    # The tool names the folder for the model, with "__" for each slash.
    by_folder = folder.name.replace("__", "/") if "__" in folder.name.strip("_") else UNKNOWN_MODEL
    timed = TIMED_SAMPLES.fullmatch(path.stem)
    if timed:
        report = next(iter(_reports(folder, f"*_{glob.escape(timed['time'])}.json")), {})
        return timed["task"], _model_in(report) or by_folder, timed["time"], report

    for report in _reports(folder, "*result*.json"):
        task = _task_in(report, path)
        if task:
            arguments = path.stem.removesuffix(task)[:-1]
            return task, _model_in(report) or by_folder, arguments, report
    untimed = UNTIMED_SAMPLES.fullmatch(path.stem)
    if untimed:
        pairs = [argument.partition("__") for argument in untimed["arguments"].split(",")]
        model = _model_among({key: value.replace("__", "/") for key, _, value in pairs})
        if model:
            return untimed["task"], model, untimed["arguments"], {}
    return path.stem, by_folder, path.stem, {}


def _task_in(report: Json, path: Path) -> str | None:
    """The report's task that an untimed file is named for. Another model's file is of none."""
    arguments = report.get("config", {}).get("model_args") or ""
    for task in report["results"]:
        prefix = path.stem.removesuffix(task)
        if prefix != path.stem and _letters(prefix) == _letters(str(arguments)):
            return task
    return None


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text)


def _model_in(report: Json) -> str | None:
    config = report.get("config") or {}
    arguments = config.get("model_args") or {}
    if isinstance(arguments, str):
        pairs = [argument.strip().partition("=") for argument in arguments.split(",")]
        arguments = {key: value for key, _, value in pairs}
    if config.get("model") == "dummy" and not _model_among(arguments):
        return "dummy"  # whose model_name is random letters
    return report.get("model_name") or _model_among(arguments) or config.get("model")


def _model_among(arguments: Json) -> str | None:
    return next((str(arguments[key]) for key in MODEL_ARGUMENTS if arguments.get(key)), None)


def _filters(rows: list[Json], report: Json, task: str) -> list[str]:
    """Each row's filter. Up to 0.4.5 a document is logged once for each, in order and unnamed."""
    if all("filter" in row for row in rows):
        return [row["filter"] for row in rows]
    seen: Counter[str] = Counter()
    positions = []
    for row in rows:
        positions.append(seen[str(row["doc_id"])])
        seen[str(row["doc_id"])] += 1
    count = max(seen.values())
    names = _declared_filters(report, task)
    if len(names) != count:
        names = [NO_FILTER] if count == 1 else [f"filter {index + 1}" for index in range(count)]
    return [names[position] for position in positions]


def _declared_filters(report: Json, task: str) -> list[str]:
    declared = report.get("configs", {}).get(task, {}).get("filter_list")
    if declared:
        return [each["name"] for each in declared]
    figures = report.get("results", {}).get(task, {})  # named as "exact_match,strict-match"
    return list(dict.fromkeys(name.partition(",")[2] for name in figures if "," in name))


def _metrics(row: Json) -> list[str]:
    return row.get("metrics") or [name for name in row if name not in BOOKKEEPING]


def _score(value: Any) -> Mark:
    """NumPy's booleans and short floats are logged as text."""
    if isinstance(value, bool):
        return value
    return value == "True" if value in ("True", "False") else finite(value)


def _document_hash(row: Json) -> str:
    """Made as the tool makes it, so that files from before it logged one pair with later ones."""
    if row.get("doc_hash"):
        return row["doc_hash"]
    text = json.dumps(row["doc"], indent=2, ensure_ascii=False)
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _texts(row: Json) -> Json:
    document = row["doc"] if isinstance(row.get("doc"), dict) else {}
    return {"target": row.get("target")} | document


def _subject(rows: list[Json]) -> str | None:
    first, *others = (_texts(row).get("subject") for row in rows)
    return first if isinstance(first, str) and all(each == first for each in others) else None
