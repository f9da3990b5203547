"""Open runs: our own, other tools' results, and tables of scores."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from caseeval import workspace
from caseeval.errors import InputError, not_one_of
from caseeval.models.messages import Json
from caseeval.names import SEED, fold
from caseeval.progress import working
from caseeval.readers import (
    cells,
    inspect_ai,
    lm_eval,
    lm_eval_files,
    reported,
    score_columns,
    scores,
)
from caseeval.readers.files import existing, json_values
from caseeval.readers.frames import PARQUET_SUFFIXES, read_frame
from caseeval.readers.lm_eval_files import TaskFile
from caseeval.readers.reported import Results
from caseeval.readers.rows import Row
from caseeval.readers.tables import JSON_SUFFIXES
from caseeval.runs.export import RECORD, carried
from caseeval.runs.file import MAX_BYTES, is_run_file, read_run
from caseeval.runs.record import TABLE, Record, declaring
from caseeval.runs.run import Run
from caseeval.runs.table import TableTrials
from caseeval.scores import CONVENTIONAL
from caseeval.trial import JUDGE_MEASURES, KEYS, MEASURES

Source: TypeAlias = str | Path | Run | pd.DataFrame
ROW_NUMBERS = "row numbers"
MOCK_MODELS = ("mock", "dummy")
ALL_MEASURES = (*MEASURES, *JUDGE_MEASURES)
TABLE_COLUMNS = (*score_columns.KNOWN, *ALL_MEASURES, SEED, "dataset")


@dataclass(frozen=True)
class _TaskFiles:
    """Files of lm-evaluation-harness, which become runs only once all the others are known."""

    files: list[TaskFile]
    whole: bool  # whether they were asked for by their folder or their results file


def load_run(path_or_label: Source, models: Sequence[str] | None = None) -> Run:
    """Open a run.

    Args:
        path_or_label: The label of a run in reports/, a run file, an Inspect AI log,
            lm-evaluation-harness's samples, results file or folder, or a table of scores, as a file
            or a DataFrame. A table has a row for each trial, or a column for each model.
        models: The columns of such a table that are models. The others then describe the items.

    >>> load_run("my-experiment").summary()
    >>> load_run("logs/2026-03-01_gsm8k.eval").frame
    >>> load_run(pd.DataFrame({"item": ["a", "b"], "small": [0, 1], "large": [1, 1]})).tidy
    """
    if models is not None:
        return _wide_run(path_or_label, models)
    runs = load_runs([path_or_label])
    if len(runs) > 1:
        raise InputError(
            f"{path_or_label} holds {len(runs)} evaluations: "
            f"{', '.join(run.label for run in runs)}. Give the results file of one."
        )
    return runs[0]


def _wide_run(source: Source, models: Sequence[str]) -> Run:
    run = _open(source, "table", scores.Spellings(), models)
    if isinstance(source, Run):
        raise score_columns.not_wide(f"{source.label} is a run already")
    if not isinstance(run, Run) or "created" in run.record or not run.is_table:
        raise score_columns.not_wide(f"{source} is no table")
    return run


@working("Reading")
def load_runs(
    sources: Iterable[Source], over: str = SEED, spellings: scores.Spellings | None = None
) -> list[Run]:
    """Open runs that will be compared, in the order in which they are given.

    The files of one lm-evaluation-harness evaluation become one run, with a slice for each subject.

    Args:
        sources: Each is as for `load_run`. A folder may hold several evaluations.
        over: A column that may tell two rows of one item apart.
        spellings: Those of tables that were read before.

    >>> base, tuned = load_runs(["out/base", "out/tuned"])
    """
    spellings = spellings or scores.Spellings(over=over)
    sources = list(sources)
    opened = [
        _open(source, f"table {at}" if len(sources) > 1 else "table", spellings)
        for at, source in enumerate(sources, 1)
    ]
    waiting = [each for each in opened if isinstance(each, _TaskFiles)]
    whole = any(each.whole for each in waiting)
    files = {file.path: file for each in waiting for file in each.files}
    join_commands = whole or len(waiting) < len(opened)
    evaluations = lm_eval.evaluations(list(files.values()), whole, join_commands)
    by_first_file = {evaluation.files[0]: evaluation.results for evaluation in evaluations}

    runs = []
    for each in opened:
        if isinstance(each, Run):
            runs.append(each)
        else:
            starting_here = [file.path for file in each.files if file.path in by_first_file]
            runs += [_as_run(by_first_file[path]) for path in starting_here]
    _check_ids_pair(runs)
    return _told_apart(runs)


def _told_apart(runs: list[Run]) -> list[Run]:
    """Files of one name, as base/results.csv and tuned/results.csv, go by what differs."""
    labels: dict[Run, str] = {}
    for label in {run.label for run in runs}:
        paths = {run: run.path.resolve() for run in runs if run.path and run.label == label}
        if len(set(paths.values())) > 1:
            folder = os.path.commonpath(list(paths.values()))
            labels |= {run: "-".join(path.relative_to(folder).parts) for run, path in paths.items()}
    return [replace(run, label=labels[run]) if run in labels else run for run in runs]


def _check_ids_pair(runs: list[Run]) -> None:
    without_ids = [run for run in runs if run.about.get("ids") == ROW_NUMBERS]
    if without_ids and len(runs) > 1:
        raise InputError(
            f"{without_ids[0].label} has no ids, so its rows cannot be paired with another run's. "
            'Add a column "item", or give a DataFrame\'s index that name.'
        )


def _open(
    source: Source,
    frame_label: str,
    spellings: scores.Spellings,
    models: Sequence[str] | None = None,
) -> Run | _TaskFiles:
    if isinstance(source, Run):
        return source
    known = (*TABLE_COLUMNS, fold(spellings.over))
    if isinstance(source, pd.DataFrame):
        table = cells.from_frame(source, frame_label, known)
        return _table_run(table, frame_label, None, spellings, models)
    if not isinstance(source, str | Path):
        raise InputError(
            f"Results are a run, its label, a file or a DataFrame, not a {type(source).__name__}. "
            "Give several as separate arguments."
        )
    path = _only_table_in(_locate(source))
    if path.is_dir():
        return _task_files(lm_eval_files.samples_in(path), whole=True)
    if path.suffix.lower() in PARQUET_SUFFIXES:
        table = cells.from_frame(read_frame(path), path.name, known)
        return _table_run(table, path.stem, path, spellings, models)
    if is_run_file(path):
        return read_run(path)
    with _expecting_whole_file(path):
        opened = _open_log(path)
    return opened or _table_run(cells.from_file(path, known), path.stem, path, spellings, models)


def _only_table_in(path: Path) -> Path:
    """A folder stands for its one table, if it holds no other results."""
    if not path.is_dir():
        return path
    tables = list(path.glob("*.csv"))
    has_logs = any(path.glob("*.json*")) or any(path.glob("*/*.json*"))
    return tables[0] if len(tables) == 1 and not has_logs else path


def _table_run(
    table: cells.Cells,
    label: str,
    path: Path | None,
    spellings: scores.Spellings,
    models: Sequence[str] | None,
) -> Run:
    """`run.tidy` has a part of its record in its `attrs`, or in a column."""
    record = carried(
        table.name, table.attrs, table.texts(RECORD).unique() if table.has(RECORD) else ()
    )
    table = replace(table, frame=table.frame.drop(columns=RECORD, errors="ignore"))
    table = table.spelled_like([*record.get("lower_is_better", ()), *record.get("bounds", ())])
    read = scores.read(table, label, spellings, ALL_MEASURES, models)
    said: Json
    for said in (record.get("lower_is_better", {}), record.get("bounds", {})):
        for name, alias in permutations(CONVENTIONAL):  # A lone one of them goes by both names.
            said |= {alias: said[name]} if name in said and not table.has(alias) else {}
    record["about"] = {"source": TABLE} | ({} if read.has_ids else {"ids": ROW_NUMBERS})
    if read.described:
        record["about"]["described"] = read.described
    record["caveats"] = _mock_caveats(read.trials["model"].unique()) | record.get("caveats", {})
    trials = TableTrials(read.trials, read.scores.rename(columns=_score_name))
    others = read.others.rename(columns={"error": _score_name("error")})
    fields = None if others.empty else read.trials[scores.PLACE].join(others)
    return Run(label, record, _as_rows(read.items), trials, path, trial_fields=fields)


def _open_log(path: Path) -> Run | _TaskFiles | None:
    """None if the file is no other tool's."""
    suffix = path.suffix.lower()
    if suffix == ".eval":
        return _as_run(inspect_ai.read(path, inspect_ai.unpack(path)))
    if suffix not in JSON_SUFFIXES:
        return None
    document = next((value for _, value in json_values(path)), None)
    if lm_eval_files.is_samples(document):
        return _task_files([path], whole=False)
    if not isinstance(document, dict):
        return None
    if lm_eval_files.is_report(document):
        return _task_files(lm_eval_files.samples_of(path, document), whole=True)
    if inspect_ai.is_log(document):
        return _as_run(inspect_ai.read(path, document))
    if reported.is_report(document):
        return _as_run(reported.read(path, document))
    return None


def _task_files(paths: list[Path], whole: bool) -> _TaskFiles:
    files = []
    for path in paths:
        with _expecting_whole_file(path):
            files.append(lm_eval_files.read(path))
    return _TaskFiles(files, whole)


@contextmanager
def _expecting_whole_file(path: Path) -> Iterator[None]:
    """Readers take a tool's format on trust, so a missing or misshapen part fails in any way."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise InputError(
            f"{path.name} is not a whole results file ({error!r}). "
            "Export it again, with its samples."
        ) from None


def _locate(name: str | Path) -> Path:
    """A file comes before a run of the same name, and a run before a folder."""
    path = workspace.located(name)
    saved = workspace.reports() / f"{name}.json"
    if saved.exists() and not path.is_file():
        return saved
    if path.is_dir():
        return path
    looks_like_a_path = bool(path.suffix) or path.name != str(name)
    if path.exists() or looks_like_a_path:
        return existing(path, MAX_BYTES)
    labels = [each.stem for each in workspace.reports().glob("*.json")]
    if not labels:
        raise InputError(f'No run "{name}": reports/ holds none.')
    raise InputError(not_one_of("run", name, labels))


def _as_run(results: Results) -> Run:
    _check_trials(results)
    mocks = _mock_caveats(trial.model for trial in results.trials)
    record: Record = {
        "about": {"source": results.source, **results.about},
        "caveats": {**mocks, **results.caveats},
        "judged": list(results.judged),
        "measures": dict(results.measures),
    }
    record.update(declaring(replace(own, name=_score_name(own.name)) for own in results.scores))
    if results.texts:
        record["texts"] = {item: dict(fields) for item, fields in results.texts.items()}
    for trial in results.trials:
        trial.scores = {_score_name(name): score for name, score in trial.scores.items()}
    return Run(results.label, record, _as_rows(results.items), results.trials, results.path)


def _mock_caveats(models: Iterable[str]) -> dict[str, str]:
    return {model: "mock model, not a finding" for model in models if model.startswith(MOCK_MODELS)}


def _as_rows(items: Mapping[str, Mapping[str, Any]]) -> dict[str, Row]:
    return {name: Row(fields, f"item {name}") for name, fields in items.items()}


def _score_name(name: str) -> str:
    """Another tool's score may have the name of one of the frame's own columns, such as "cost"."""
    return f"{name}_score" if name in KEYS or name in MEASURES else name


def _check_trials(results: Results) -> None:
    if not results.trials:
        raise InputError(f"{results.path.name}: no trials in it.")
    seen = set()
    for trial in results.trials:
        if trial.place in seen:
            raise InputError(
                f'{results.path.name}: item "{trial.item}" is there twice. '
                "Keep each evaluation in a file of its own."
            )
        seen.add(trial.place)
