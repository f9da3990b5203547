"""The logs of Inspect AI, as .eval or .json."""

import json
import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from caseeval.errors import InputError
from caseeval.models.messages import Json
from caseeval.names import blank
from caseeval.readers.files import check_unpacked_size
from caseeval.readers.reported import Results, accuracy_among, agrees, declare, mean_of
from caseeval.readers.rows import finite
from caseeval.scores import CONVENTIONAL, Score
from caseeval.trial import Mark, Trial

# A very large sample is a folder of parts, of which sample.json has the output and the scores.
SAMPLE_ENTRY = re.compile(r"samples/.*_epoch_\d+(/sample)?\.json", re.DOTALL)
ATTACHMENT = re.compile(r"(?:attachment|tc)://(.+)")
CUT_OFF = ("max_tokens", "model_length", "length")
MARKS: dict[str, Mark] = {"C": True, "I": False, "N": False, "P": 0.5}
WORDS = {"yes": True, "true": True, "no": False, "false": False}  # just those that Inspect reads
SHARES = ("exact", "f1")  # its own scorers that report a mean, where the others report an accuracy
MEAN_METRICS = ("accuracy", "mean")
SPREAD_METRIC = re.compile(r"std|^var$|^ci(_|$)")


if sys.version_info >= (3, 14):
    import zipfile
else:  # Inspect compresses its logs with Zstandard
    from backports.zstd import zipfile


def is_log(document: Json) -> bool:
    return isinstance(document.get("eval"), dict) and "status" in document


def unpack(path: Path) -> Json:
    """A .eval archive, in the shape of a .json log."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(path, (entry.file_size for entry in archive.infolist()))
            entries = dict.fromkeys(archive.namelist())  # a retried sample is written again
            has_ended = "header.json" in entries
            log = json.loads(archive.read("header.json" if has_ended else "_journal/start.json"))
            log["samples"] = [
                json.loads(archive.read(entry)) for entry in filter(SAMPLE_ENTRY.fullmatch, entries)
            ]
            if "reductions.json" in entries:
                log["reductions"] = json.loads(archive.read("reductions.json"))
    except InputError:
        raise
    except Exception as error:  # each compression method has an error class of its own
        raise InputError(
            f"{path.name} is not a whole Inspect log ({error}). Copy or export it again."
        ) from None
    return log


def read(path: Path, log: Json) -> Results:
    """The results in `log`, which is the content of the file at `path`.

    An epoch is a repeat. If Inspect reduced the epochs by anything but their mean, each sample is
    one trial with the reduced score, since that is what Inspect's figure is the mean of.
    """
    samples = log.get("samples")
    if not samples:
        raise InputError(f"{path.name} holds no samples. Run Inspect with its samples logged.")
    model = log["eval"]["model"]
    trials = [_unscored_trial(sample, log) for sample in samples]
    raw_scores = [_raw_scores(sample, log) for sample in samples]
    notes = _notes(log, raw_scores)

    reductions = _reductions(log)
    reducer, *other_reducers = list(reductions) or ["mean"]
    if reducer != "mean":
        trials = _one_per_item(trials)
        raw_scores = _reduced_scores(reductions[reducer], trials)
        notes.append(f"each sample's epochs are reduced by {reducer}, as Inspect reduced them")
    columns = _columns(log, raw_scores, reducer)
    numeric = [name for name, column in columns.items() if _is_numeric(column)]
    headline = accuracy_among(numeric) or next(iter(numeric), None)
    for other in other_reducers:
        reduced = _columns(log, _reduced_scores(reductions[other], trials), other)
        columns |= {f"{name}/{other}": column for name, column in reduced.items()}

    caveats = {f"{model}, {name}": each.caveat for name, each in columns.items() if each.caveat}
    if notes:
        caveats[f"{model}, {log['eval']['task']}"] = "; ".join(notes)
    named = columns if headline is None else {"correct": columns[headline], **columns}
    for index, trial in enumerate(trials):
        if raw_scores[index]:
            trial.status, trial.error = "ok", None
            trial.scores = {name: column.scores[index] for name, column in named.items()}
    items = _items(samples)
    about: Json = {"correct": headline}
    if len(log["eval"].get("dataset", {}).get("sample_ids") or ()) > len(items):
        about["lacks_samples"] = True
    texts = {str(sample["id"]): _question(sample) for sample in samples}
    stands_for = {name: name for name in columns} | ({"correct": headline} if headline else {})
    scores = [_declared(name, own, columns[own]) for name, own in stands_for.items()]
    judged = [name for name, own in stands_for.items() if own.startswith("model_graded_")]
    return Results(
        path.stem, path, "Inspect AI", items, trials, about, caveats, texts, scores, judged
    )


def _declared(name: str, scorer: str, column: "Column") -> Score:
    """A log does not say which way a mean points."""
    points_up = column.is_accuracy or scorer in CONVENTIONAL
    return declare(name, column.scores, False if points_up else None, column.is_accuracy)


def _question(sample: Json) -> Json:
    choices = {"choices": sample["choices"]} if sample.get("choices") else {}
    return {"input": _last_text(sample.get("input") or "", sample), **choices}


def _items(samples: list[Json]) -> dict[str, Json]:
    """What tells one dataset from another.

    The input is often the prompt that is being changed, so it serves only where targets cannot.
    """
    has_targets = any(sample["target"] for sample in samples)
    items = {}
    for sample in samples:
        fields = {"target": sample["target"]}
        if not has_targets:
            fields["input"] = _last_text(sample["input"], sample)
        items[str(sample["id"])] = fields
    return items


def _unscored_trial(sample: Json, log: Json) -> Trial:
    error, reply = sample.get("error") or {}, _reply(sample)
    return Trial(
        item=str(sample["id"]),
        arm=log["eval"]["task"],
        model=log["eval"]["model"],
        repeat=sample.get("epoch", 1) - 1,
        status="error",
        output=reply,
        error=error.get("message", "Inspect did not score this sample."),
        answered=not error and reply is not None,
    )


@dataclass(frozen=True)
class Column:
    """One score for each sample, and what must be said about their mean."""

    scores: list[Mark]
    caveat: str | None = None
    is_accuracy: bool = False


def _is_numeric(column: Column) -> bool:
    return any(isinstance(score, int | float) for score in column.scores)


def _choices(sample: Json) -> list[Json]:
    return (sample.get("output") or {}).get("choices") or []


def _reply(sample: Json) -> str | None:
    completion = (sample.get("output") or {}).get("completion")
    if completion:
        return _text(completion, sample)
    choices = _choices(sample)
    return _text(choices[0]["message"]["content"], sample) if choices else None


def _last_text(prompt: str | list[Json], sample: Json) -> str:
    return _text(prompt if isinstance(prompt, str) else prompt[-1]["content"], sample)


def _text(content: str | list[Json], sample: Json) -> str:
    """A message's text, without its reasoning or images. Long text may be stored apart."""
    if isinstance(content, list):
        return "\n".join(_text(part["text"], sample) for part in content if part.get("text"))
    reference = ATTACHMENT.fullmatch(content)
    if not reference:
        return content
    attachments = sample.get("attachments") or sample.get("transcript", {}).get("content", {})
    return attachments.get(reference[1], content)


def _summaries(log: Json) -> list[Json]:
    """Each score's name, scorer and metrics. The first logs had room for only one scorer."""
    results = log.get("results") or {}
    if results.get("scorer"):
        return [{"name": results["scorer"]["name"], "metrics": results.get("metrics")}]
    return results.get("scores") or []


def _raw_scores(sample: Json, log: Json) -> Json:
    if sample.get("score"):
        scorers = [summary["name"] for summary in _summaries(log)] or ["score"]
        return {scorers[0]: sample["score"]}
    return sample.get("scores") or {}


def _columns(log: Json, raw_scores: list[Json], reducer: str) -> dict[str, Column]:
    """Each score is named for its key or scorer, or "scorer/key" where two would share a name."""
    summaries, by_key = _summaries(log), values_by_key(raw_scores)
    uses = Counter(key.part or key.scorer for key in by_key)
    columns = {}
    for key, values in by_key.items():
        name = key.scorer
        if key.part is not None:
            name = key.part if uses[key.part] == 1 else f"{key.scorer}/{key.part}"
        reported = reported_metrics(summaries, key, reducer)
        if summaries and not reported and reducer == "mean":  # a log may lack the reduced values
            reported = reported_metrics(summaries, key, summaries[0].get("reducer") or "mean")
        has_marks = any(isinstance(value, str) and value in MARKS for value in values)
        is_accuracy = (
            has_marks or "accuracy" in reported or name in SHARES or accuracy_among([name])
        )
        columns[name] = replace(as_reported(values, reported), is_accuracy=bool(is_accuracy))
    return columns


def _reductions(log: Json) -> dict[str, list[Json]]:
    """For each reducer whose values are in the log, those of each scorer."""
    listed = log.get("reductions") or (log.get("results") or {}).get("sample_reductions") or []
    by_reducer = defaultdict(list)
    for reduction in listed:
        by_reducer[reduction.get("reducer") or "mean"].append(reduction)
    return by_reducer


def _reduced_scores(reductions: list[Json], trials: list[Trial]) -> list[Json]:
    """For each trial, its item's {scorer: score} over all the epochs."""
    by_item: dict[str, Json] = {}
    for reduction in reductions:
        for score in reduction["samples"]:
            by_item.setdefault(str(score["sample_id"]), {})[reduction["scorer"]] = score
    return [by_item.get(trial.item, {}) for trial in trials]


def _one_per_item(trials: list[Trial]) -> list[Trial]:
    """Each item's epochs as one trial, whose output is the list of their replies."""
    epochs: dict[str, list[Trial]] = {}
    for trial in sorted(trials, key=lambda trial: trial.repeat):
        epochs.setdefault(trial.item, []).append(trial)
    return [
        replace(own[0], repeat=0, output=[epoch.output for epoch in own]) for own in epochs.values()
    ]


def _notes(log: Json, raw_scores: list[Json]) -> list[str]:
    """Where Inspect counted what a run of ours would not have."""
    scored = [sample for sample, raw in zip(log["samples"], raw_scores, strict=True) if raw]
    cut = sum(_was_cut_off(sample) for sample in scored)
    failed = sum(bool(sample.get("error")) for sample in scored)
    notes = []
    if log.get("status") != "success":
        notes.append("the evaluation did not finish")
    if cut:
        notes.append(
            f"{cut} of {len(scored)} replies hit the token limit, and keep Inspect's score"
        )
    if failed:
        notes.append(f"{failed} of {len(scored)} samples had an error, and keep Inspect's score")
    return notes


def _was_cut_off(sample: Json) -> bool:
    return any(choice.get("stop_reason") in CUT_OFF for choice in _choices(sample))


class Key(NamedTuple):
    """A scorer, and one of its keys if its values are dicts."""

    scorer: str
    part: str | None


def values_by_key(scores: list[Json]) -> dict[Key, list[Any]]:
    """The raw values of each score, from each sample's {scorer: {"value": ...}}."""
    values: dict[Key, list[Any]] = defaultdict(lambda: [None] * len(scores))
    for index, by_scorer in enumerate(scores):
        for scorer, score in by_scorer.items():
            value = score.get("value")
            parts = value if isinstance(value, dict) else {None: value}
            for part, raw in parts.items():
                values[Key(scorer, part)][index] = raw
    # A scorer of dicts marks an unscored sample with one NaN, which is no score of its own.
    of_dicts = {key.scorer for key in values if key.part is not None}
    return {
        key: column
        for key, column in values.items()
        if key.part is not None or key.scorer not in of_dicts
    }


def reported_metrics(summaries: list[Json], key: Key, reducer: str) -> dict[str, float]:
    """The figures that the log's results give for a score, without those of its spread."""
    for summary in summaries:
        scorer = summary.get("scorer") or summary["name"]
        is_of_key = scorer == key.scorer and summary["name"] == (key.part or key.scorer)
        if is_of_key and (summary.get("reducer") or "mean") == reducer:
            figures = {
                name.rpartition("/")[2]: finite(metric["value"])
                for name, metric in (summary.get("metrics") or {}).items()
            }
            return {
                name: figure
                for name, figure in figures.items()
                if figure is not None and not SPREAD_METRIC.search(name)
            }
    return {}


def as_reported(values: list[Any], reported: dict[str, float]) -> Column:
    """The values as numbers, read in the way that gives the mean that the log reports."""
    means = {name: figure for name, figure in reported.items() if name in MEAN_METRICS}
    for read_text in (_any_number, _unsigned_decimal, _only_marks):
        column = _as_numbers(values, read_text, False, "count as 0, as Inspect counted them")
        mean = mean_of(column.scores)
        if any(agrees(mean, figure) for figure in means.values()):
            return column
    column = _as_numbers(values, _any_number, None, "are not numbers, and are left out")
    are_labels = all(isinstance(value, str) or _is_unscored(value) for value in values)
    if are_labels and not _is_numeric(column):
        return Column([None if _is_unscored(value) else value for value in values])
    mean = mean_of(column.scores)
    figures = means or reported
    if not figures or math.isnan(mean) or any(agrees(mean, each) for each in figures.values()):
        return column
    name, figure = next(iter(figures.items()))
    caveat = f"Inspect reports {name} {figure:.4g}, but the mean of these scores is {mean:.4g}"
    return Column(column.scores, caveat)


# Inspect's versions differ in the text that they read as a number. The newest is first.


def _any_number(text: str) -> Mark:
    return WORDS.get(text.lower(), finite(text))


def _unsigned_decimal(text: str) -> Mark:
    return WORDS.get(text.lower(), finite(text) if text.replace(".", "").isdigit() else None)


def _only_marks(text: str) -> Mark:
    return None


def _number(value: Any, read_text: Callable[[str], Mark]) -> Mark:
    """None for a value that is unscored, or is no number."""
    if isinstance(value, str):
        return MARKS[value] if value in MARKS else read_text(value)
    if isinstance(value, int | float) and math.isfinite(value):
        return value
    return None


def _is_unscored(value: Any) -> bool:
    return blank(value) and not isinstance(value, str)


def _as_numbers(
    values: list[Any], read_text: Callable[[str], Mark], unread_as: Mark, fate: str
) -> Column:
    """A value that is no number becomes `unread_as`, and the caveat gives its `fate`."""
    scores = [_number(value, read_text) for value in values]
    unread = [at for at, own in enumerate(values) if scores[at] is None and not _is_unscored(own)]
    if not unread:
        return Column(scores)
    for at in unread:
        scores[at] = unread_as
    example = f"{values[unread[0]]!r:.40}"
    return Column(scores, f"{len(unread)} of {len(values)} values, such as {example}, {fate}")
