"""Open runs: our own, other tools' results, and tables of scores."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from caseeval import workspace
from caseeval.errors import InputError, not_one_of
from caseeval.readers.files import existing, json_values
from caseeval.readers.results import inspect_ai, lm_eval, lm_eval_files, mystery, score_table
from caseeval.readers.results.lm_eval_files import TaskFile
from caseeval.readers.results.outcomes import Outcome, Results
from caseeval.readers.rows import Row
from caseeval.readers.table import JSON_SUFFIXES
from caseeval.runs import runfile
from caseeval.runs.columns import KEYS, MEASURES
from caseeval.runs.provenance import Record
from caseeval.runs.run import Run
from caseeval.runs.trial import Trial

Source = str | Path | Run
MOCK_MODELS = ("mock", "dummy")


@dataclass(frozen=True)
class _TaskFiles:
    """Files of lm-evaluation-harness, which become runs only once all the others are known."""

    files: list[TaskFile]
    whole: bool  # whether they were asked for by their folder or their results file


def load_run(path_or_label: Source) -> Run:
    """Open a run.

    Args:
        path_or_label: The label of a run in reports/, a run file, a table of scores, an Inspect AI
            log, or lm-evaluation-harness's samples, results file or folder.

    >>> load_run("my-experiment").summary()
    >>> load_run("logs/2026-03-01_gsm8k.eval").frame
    """
    runs = load_runs([path_or_label])
    if len(runs) > 1:
        raise InputError(
            f"{path_or_label} holds {len(runs)} evaluations: "
            f"{', '.join(run.label for run in runs)}. Give the results file of one."
        )
    return runs[0]


def load_runs(sources: Iterable[Source]) -> list[Run]:
    """Open runs that will be compared, in the order in which they are given.

    The files of one lm-evaluation-harness evaluation become one run, with a slice for each subject.

    Args:
        sources: Each is as for `load_run`. A folder may hold several evaluations.

    >>> base, tuned = load_runs(["out/base", "out/tuned"])
    """
    spellings = score_table.Spellings()
    opened = [_open(source, spellings) for source in sources]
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
    return runs


def _open(source: Source, spellings: score_table.Spellings) -> Run | _TaskFiles:
    if isinstance(source, Run):
        return source
    path = _locate(source)
    if path.is_dir():
        return _task_files(lm_eval_files.samples_in(path), whole=True)
    if runfile.is_run_file(path):
        return runfile.read(path)
    with _expecting_whole_file(path):
        opened = _open_log(path)
    return opened or _as_run(score_table.read(path, spellings))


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
    if mystery.is_report(document):
        return _as_run(mystery.read(path, document))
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
    path = Path(name).expanduser()
    saved = workspace.reports() / f"{name}.json"
    if saved.exists() and not path.is_file():
        return saved
    if path.is_dir():
        return path
    looks_like_a_path = bool(path.suffix) or path.name != str(name)
    if path.exists() or looks_like_a_path:
        return existing(path, runfile.MAX_BYTES)
    labels = [each.stem for each in workspace.reports().glob("*.json")]
    if not labels:
        raise InputError(f'No run "{name}": reports/ holds none.')
    raise InputError(not_one_of("run", name, labels))


def _as_run(results: Results) -> Run:
    _check_outcomes(results)
    mocks = {
        outcome.model: "mock model, not a finding"
        for outcome in results.outcomes
        if outcome.model.startswith(MOCK_MODELS)
    }
    record: Record = {
        "about": {"source": results.source, **results.about},
        "caveats": {**mocks, **results.caveats},
    }
    items = {name: Row(fields, f"item {name}") for name, fields in results.items.items()}
    trials = [_as_trial(outcome) for outcome in results.outcomes]
    return Run(results.label, record, items, trials, results.path)


def _check_outcomes(results: Results) -> None:
    if not results.outcomes:
        raise InputError(f"{results.path.name}: no trials in it.")
    seen = set()
    for outcome in results.outcomes:
        key = (outcome.item, outcome.arm, outcome.model, outcome.repeat)
        if key in seen:
            raise InputError(
                f'{results.path.name}: item "{outcome.item}" is there twice. '
                "Keep each evaluation in a file of its own."
            )
        seen.add(key)


def _as_trial(outcome: Outcome) -> Trial:
    # Another tool's score may have the name of one of the frame's own columns, such as "cost".
    scores = {
        f"{name}_score" if name in KEYS or name in MEASURES else name: score
        for name, score in outcome.scores.items()
    }
    return Trial(
        item=outcome.item,
        arm=outcome.arm,
        model=outcome.model,
        repeat=outcome.repeat,
        status=outcome.status,
        output=outcome.output,
        scores=scores,
        error=outcome.error,
    )
