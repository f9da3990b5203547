"""Open a run: our own, the original mystery benchmark's, Inspect AI's, lm-evaluation-harness's, or a table."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from caseeval import workspace
from caseeval.errors import InputError, not_one_of
from caseeval.models.types import Json
from caseeval.readers.files import MAX_BYTES, existing, read_json
from caseeval.readers.rows import Row, blank, fold
from caseeval.readers.table import JSON_SUFFIXES, read_table
from caseeval.runs import runfile
from caseeval.runs.run import Run
from caseeval.runs.trial import UNFINISHED, UNUSABLE, Trial

if sys.version_info >= (3, 14):
    import zipfile
else:  # Inspect AI compresses its logs with Zstandard
    from backports.zstd import zipfile

SUMMARIES = (
    "total",
    "totals",
    "grand_total",
    "subtotal",
    "sum",
    "mean",
    "average",
    "avg",
    "overall",
)
INSPECT_MARKS = {"C": True, "I": False, "N": False, "P": 0.5}


def load_run(path_or_label: str | Path | Run) -> Run:
    """Open a run by its label or its file."""
    if isinstance(path_or_label, Run):
        return path_or_label
    path = _locate(path_or_label)
    if runfile.is_run_file(path):
        return runfile.read(path)
    try:
        if path.suffix == ".eval":
            return _inspect(path, _unzipped(path))
        values = (
            [value for _, value in read_json(path)] if path.suffix.lower() in JSON_SUFFIXES else []
        )
        first = values[0] if values and isinstance(values[0], dict) else {}
        if "eval" in first and "status" in first:
            return _inspect(path, first)
        if "config" in first and isinstance(first.get("results"), list):
            return _mystery(path, first)
        if "doc_id" in first:
            return _lm_eval(path, values)
    except (KeyError, TypeError, AttributeError, IndexError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path.name} is not a whole results file ({error!r}). Export it again, with its samples."
        ) from None
    return _table(path)


def load_runs(sources: Iterable[str | Path | Run]) -> list[Run]:
    """Open several runs, each as `load_run` does."""
    return [load_run(source) for source in sources]


def _locate(name: str | Path) -> Path:
    saved = workspace.reports() / f"{name}.json"
    if (
        Path(name).expanduser().is_file()
        or not saved.exists()
        and (Path(name).suffix or Path(name).name != str(name))
    ):
        return existing(name, runfile.MAX_BYTES)
    if not saved.exists():
        labels = [path.stem for path in workspace.reports().glob("*.json")]
        raise InputError(
            not_one_of("run", name, labels) if labels else f'No run "{name}": reports/ holds none.'
        )
    return saved


def _imported(
    path: Path, source: str, items: dict[str, Json], trials: list[Trial], **about: Any
) -> Run:
    twice = Counter((t.item, t.arm, t.model, t.repeat) for t in trials).most_common(1)
    if not twice or twice[0][1] > 1:
        raise InputError(
            f"{path.name}: "
            + (f'item "{twice[0][0][0]}" is there twice.' if twice else "no trials in it.")
        )
    mocks = {
        t.model: "mock model, not a finding"
        for t in trials
        if t.model.startswith(("mock", "dummy"))
    }
    record = {"about": {"source": source, **about}, "caveats": mocks}
    return Run(path.stem, record, {name: Row(item) for name, item in items.items()}, trials, path)


def _mystery(path: Path, data: Json) -> Run:
    # Only the file's name records the contrastive option.
    arm = "contrastive" if "contrastive" in path.name else data["config"]["mode"]
    items, trials = {}, []
    for result in data["results"]:
        items[result["storyId"]] = {"choices": result["choices"], "answer": result["correctAnswer"]}
        status = (
            "error"
            if result.get("error")
            else "ok"
            if result.get("answer") is not None
            else "invalid"
        )
        trial = Trial(
            result["storyId"], arm, data["config"]["model"], 0, status, result.get("answer")
        )
        trial.scores = {"correct": result["correct"]} if status == "ok" else {}
        trials.append(trial)
    return _imported(path, "the original mystery benchmark", items, trials, study="mysteries")


def _unzipped(path: Path) -> Json:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{path.name} unpacks to over the limit of {MAX_BYTES // 10**6} MB.")
        names = dict.fromkeys(archive.namelist())
        header = json.loads(
            archive.read("header.json" if "header.json" in names else "_journal/start.json")
        )
        return header | {
            "samples": [
                json.loads(archive.read(name)) for name in names if name.startswith("samples/")
            ]
        }


def _inspect(path: Path, log: Json) -> Run:
    items, trials = {}, []
    for sample in log["samples"]:
        items[str(sample["id"])] = {"target": sample["target"]}
        scores: Json = {}
        for name, score in (sample.get("scores") or {}).items():
            parts = score["value"] if isinstance(score["value"], dict) else {name: score["value"]}
            scores |= {key: INSPECT_MARKS.get(str(value), value) for key, value in parts.items()}
        output = sample.get("output") or {}
        cut = any(
            choice.get("stop_reason") in ("max_tokens", "model_length")
            for choice in output.get("choices", ())
        )
        status = "error" if sample.get("error") or not scores else "truncated" if cut else "ok"
        trial = Trial(
            str(sample["id"]),
            log["eval"]["task"],
            log["eval"]["model"],
            sample["epoch"] - 1,
            status,
        )
        trial.output, trial.scores = (
            output.get("completion"),
            _headline(scores) if status == "ok" else {},
        )
        trials.append(trial)
    return _imported(path, "Inspect AI", items, trials)


def _lm_eval(path: Path, samples: list[Json]) -> Run:
    # The model is named only in the results file beside the samples.
    task, _, stamp = path.stem.removeprefix("samples_").rpartition("_")
    beside = path.with_name(f"results_{stamp}.json")
    model = read_json(beside)[0][1].get("model_name") if beside.exists() else None
    items, trials = {}, []
    for sample in samples:
        items[str(sample["doc_id"])] = {"doc_hash": sample["doc_hash"]}
        arm = task if re.match(r"\d{4}-", stamp) else path.stem
        arm += "" if sample.get("filter", "none") == "none" else f" ({sample['filter']})"
        scores = _headline(
            {
                name: sample[name]
                for name in sample["metrics"]
                if isinstance(sample[name], int | float)
            }
        )
        trials.append(
            Trial(
                str(sample["doc_id"]),
                arm,
                model or "unknown",
                0,
                "ok",
                sample["filtered_resps"],
                scores,
            )
        )
    return _imported(path, "lm-evaluation-harness", items, trials)


def _headline(scores: Json) -> Json:
    """The accuracy, or else the first score, also goes by `correct`, so that different tools share a metric."""
    names = sorted(scores, key=lambda name: not name.startswith(("acc", "exact")))
    return {"correct": scores[names[0]] if names else None, **scores}


def _table(path: Path) -> Run:
    items: dict[str, Json] = {}
    trials: dict[tuple[str, str, str, int], Trial] = {}
    for row in read_table(path, expect=("item", "score")):
        arm, model = (
            str(row.get(name) or default)
            for name, default in (("arm", path.stem), ("model", "unknown"))
        )
        key = (
            row.text("item", "id"),
            arm,
            model,
            0 if blank(row.get("repeat")) else int(row.number("repeat")),
        )
        if fold(key[0]).strip(":") in SUMMARIES:
            raise InputError(
                f'{row.where}: "{key[0]}" looks like a summary, not an item. Remove the row, or rename it.'
            )
        if key in trials:
            raise InputError(
                f'{row.where}: item "{key[0]}" is there twice. Remove one, or add a "repeat" column.'
            )
        status = (
            "ok"
            if blank(row.get("status"))
            else row.one_of("status", ["ok", *UNUSABLE, *UNFINISHED])
        )
        score = (
            row.number("score" if row.get("correct") is None else "correct")
            if status == "ok"
            else None
        )
        trials[key] = Trial(*key, status, row.get("output"), {"correct": score, "score": score})
        own = ("item", "id", "arm", "model", "repeat", "status", "score", "correct", "output")
        items.setdefault(
            key[0], {name: value for name, value in row.items() if name.lower() not in own}
        )
    return _imported(path, "a table", items, list(trials.values()))
