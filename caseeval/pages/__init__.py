"""The report on any results: what `Overview` says of them all, and each study's own sections."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from caseeval import workspace
from caseeval.analysis.calibration import Calibration, calibrate, views
from caseeval.analysis.calibration.inputs import (
    DIRECT,
    ROTATED,
    has_probabilities,
    is_calibration_file,
    read_calibration,
)
from caseeval.analysis.comparison.result import Comparison
from caseeval.analysis.levels import as_one_table
from caseeval.errors import InputError
from caseeval.names import SEED, fold
from caseeval.pages.explorer import explored
from caseeval.pages.overview import Overview, analyses, provenance, what_was_compared
from caseeval.progress import working
from caseeval.readers.frames import PARQUET_SUFFIXES
from caseeval.readers.tables import JSON_SUFFIXES, read_table
from caseeval.report.explorer import Reading
from caseeval.report.html import Page, Sections, default_path, page_path
from caseeval.runs.file import is_run_file
from caseeval.runs.load import Source, load_runs
from caseeval.runs.run import Run
from caseeval.studies import decisions, mysteries, toolcalls
from caseeval.studies.toolcalls.study import reading_of

PAGE_TEXT = 13_000_000  # bytes of the trials' text, at most
NOTEBOOK_TEXT = 3_000_000  # less, since the notebook's file holds it
TABLE_SUFFIXES = (*JSON_SUFFIXES, *PARQUET_SUFFIXES, ".csv", ".tsv", ".xlsx")
UNCORRECTED = "These scores and counts are the judge's own. People's labels correct the verdict."
NO_CALIBRATION_SPLIT = (
    "A timed run has only test items. To fit on the pilot's calibration items and threshold the "
    "calibrated confidences, report a run of `caseeval score --pilot`."
)
FEWEST_ITEMS = 3  # to calibrate on


@dataclass(frozen=True)
class Study:
    """What a built-in study adds to a report."""

    sections: Callable[[Run], Sections] = lambda run: {}
    metric: str | None = None
    reading: Callable[[Run], Reading] = lambda run: Reading()
    is_calibrated: bool = False
    slices: Sequence[str] | None = None  # the fields worth slicing by, where not all are


STUDIES = {
    "toolcalls": Study(toolcalls.sections, reading=reading_of, slices=["category"]),
    "tasks": Study(toolcalls.tasks_sections, "success", reading_of, slices=["category"]),
    "decisions": Study(decisions.sections, is_calibrated=True),
    "mysteries": Study(mysteries.sections, is_calibrated=True),
}


@working("Exploring")
def explore(*runs: Source, **settings: Any) -> Page:
    """The verdict and the explorer of the trials, for a notebook to show.

    Args:
        *runs: Runs, their labels, files of results, or DataFrames.
        **settings: Those of `compare`, other than `by`, `factor` and `pool`.

    >>> explore("base.eval", "tuned.eval", level=0.9)
    """
    overview, study = _overview(runs, settings)
    return _page(overview, _trials(overview, study, NOTEBOOK_TEXT))


@working("Writing the report")
def write_report(
    *sources: Source,
    output: Path | None = None,
    fit_rows: int | None = None,
    calibration: Path | None = None,
    by: Sequence[str] = (),
    **settings: Any,
) -> Path:
    """Write one HTML page that needs no network.

    Args:
        *sources: Runs, as for `compare`; or one table of probabilities, or one saved calibration.
        output: The page. By default it is in reports/, and never replaces another source's.
        fit_rows: As for `calibrate`.
        calibration: A file from `calibrate(run).save`, to show in place of a new fit.
        by: Fields of the items to slice by. By default, a few that make large enough slices.
        **settings: As for `explore`.

    >>> write_report("brevity", by=["topic"])
    >>> write_report("predictions.csv", fit_rows=500)
    """
    output = page_path(output) if output else None
    first = sources[0] if len(sources) == 1 else None
    only = workspace.located(first) if isinstance(first, str | Path) else None
    if only and is_calibration_file(only):
        sources, calibration = (_run_of(only),), only
    elif only and _holds_probabilities(only):
        page = _table_page(only, fit_rows)
        return page.save(output or default_path(only.stem, page))

    overview, study = _overview(sources, settings)
    if calibration and (fit_rows or len(overview.runs) > 1 or not study.is_calibrated):
        raise InputError(
            "A saved calibration is reported with the one run that it was fitted on, and as it "
            "was fitted, so with no fit_rows."
        )
    sections = {
        "What was compared": what_was_compared(overview.panels),
        **_trials(overview, study, PAGE_TEXT),
        **analyses(overview, [by] if isinstance(by, str) else by, study.slices),
    }
    if len(overview.runs) == 1:
        sections |= _study_sections(study, overview.runs[0], fit_rows, calibration)
    page = _page(overview, {**sections, **provenance(overview.runs)})
    return page.save(output or default_path(_name(overview.runs), page))


def overview_of(run: Run) -> Overview:
    """How the run's report opens, with no settings."""
    return _overview([run], {})[0]


def report_path(label: str, file: Path) -> Path:
    """Where `write_report` puts the report on this run file."""
    return default_path(label, Page(label, {}, source=workspace.digest([_place(file)])))


def _overview(sources: Sequence[Source], settings: dict[str, Any]) -> tuple[Overview, Study]:
    over = settings.get("over") or SEED
    runs = as_one_table(load_runs(sources, over), over)
    names = {str(run.about.get("study")) for run in runs}
    has_results = all(run.tidy["status"].eq("ok").any() for run in runs)
    study = STUDIES.get(names.pop(), Study()) if len(names) == 1 and has_results else Study()
    given = {name: value for name, value in settings.items() if value is not None}
    if study.metric:
        given.setdefault("metric", study.metric)
    return Overview(runs, given), study


def _trials(overview: Overview, study: Study, budget: int) -> Sections:
    reading = study.reading(overview.runs[0])
    trials = explored(overview.panels, overview.explored.score, reading, budget)
    return {"Trials": [UNCORRECTED, trials] if "human" in overview.settings else [trials]}


def _page(overview: Overview, sections: Sections) -> Page:
    places = [_place(run.path) if run.path else _content(run) for run in overview.runs]
    return Page(
        ", ".join(run.label for run in overview.runs),
        sections,
        overview.caveat,
        overview.question,
        overview.answer,
        overview.notes,
        source=workspace.digest(places),
    )


def _study_sections(study: Study, run: Run, fit_rows: int | None, saved: Path | None) -> Sections:
    """Its comparisons are left out, since the overview has them."""
    sections = {
        heading: parts
        for heading, parts in study.sections(run).items()
        if not any(isinstance(part, Comparison) for part in parts)
    }
    if not study.is_calibrated:
        return sections
    fitted = dict(_calibrations_of(run, fit_rows, saved))
    if fitted and run.about["study"] == "decisions" and run.record["design"]["settings"]["timing"]:
        heading = next(iter(fitted))
        fitted[heading] = [NO_CALIBRATION_SPLIT, *fitted[heading]]
    return sections | fitted


def _table_page(path: Path, fit_rows: int | None) -> Page:
    content_hash = workspace.digest(path.read_bytes().hex())
    sections = {
        **_calibration_sections(calibrate(path, fit_rows)),
        "Provenance": [f"{path.name}, content hash {content_hash}."],
    }
    return Page(path.name, sections, source=workspace.digest([_place(path)]))


def _place(path: Path) -> str:
    """The same for a file however it is named, and wherever its workspace is moved."""
    path, root = path.resolve(), workspace.root().resolve()
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _content(run: Run) -> str:
    """What tells apart runs that have no file, as two cuts of one, or two DataFrames."""
    return run.frame[["item", "arm", "model", *run.metrics]].to_csv()


def _name(runs: Sequence[Run]) -> str:
    if len(runs) > 2:
        return f"{runs[0].label[:80]}-vs-{len(runs) - 1}-others"
    return "-vs-".join(run.label[:120] for run in runs)


def _run_of(calibration: Path) -> str:
    label = read_calibration(calibration).run
    if label is None:
        raise InputError(
            f"{calibration.name} does not name its run. "
            f"Give both: caseeval report RUN --calibration {calibration}"
        )
    return label


def _holds_probabilities(path: Path) -> bool:
    is_table = path.is_file() and path.suffix in TABLE_SUFFIXES
    if not is_table or is_run_file(path):
        return False
    first_row = read_table(path, expect=("label", "confidence", "item"))[0]
    columns = {fold(name) for name in first_row}
    if "pred_label" in columns:
        return True
    return "label" in columns and any(name.startswith("p_") for name in columns)


def _calibration_sections(
    result: Calibration, threshold: float | None = None, note: str = ""
) -> Sections:
    """The slider starts at `threshold`, or else at the guaranteed one, or else at the fixed one."""
    starts = (threshold, result.guarantee.threshold, result.threshold)
    start = next(own for own in starts if own is not None)
    return {
        "Calibration": [*filter(None, [note]), result.table, result.plot()],
        "Abstention": [result.abstention_table, result.risk_plot()],
        "Explore a threshold": [views.slider(result, start)],
    }


def _calibrations_of(run: Run, fit_rows: int | None, saved: Path | None) -> Sections:
    """For each model: the `saved` one, or else the latest in reports/calibrations, or a new fit."""
    chosen = {} if fit_rows else dict(_saved_for(run))
    if saved:
        chosen[read_calibration(saved).model] = _as_saved(run, saved)
    items = run.tidy[has_probabilities(run.tidy)].groupby("model", sort=False)["item"].nunique()
    models = items.index[items >= FEWEST_ITEMS]
    sections: dict[str, Any] = {}
    for model in models:
        own = chosen.get(model) or _calibration_sections(calibrate(run, fit_rows, model=model))
        suffix = f": {model}" if len(models) > 1 else ""
        sections |= {heading + suffix: parts for heading, parts in own.items()}
    return sections


def _saved_for(run: Run) -> Iterator[tuple[str, Sections]]:
    """From the oldest on. A file that is damaged, or no longer fits the run, is passed over."""
    paths = filter(is_calibration_file, (workspace.reports() / "calibrations").glob("*.json"))
    for path in sorted(paths, key=lambda own: own.stat().st_mtime):
        try:
            saved = read_calibration(path)
            if saved.run in (run.label, None):
                yield saved.model, _as_saved(run, path)
        except InputError:
            continue


def _as_saved(run: Run, path: Path) -> Sections:
    """Fit it again as it was fitted, and check that this gives what the file holds."""
    saved = read_calibration(path)
    arm = ROTATED if saved.rotate else DIRECT
    settings = saved.settings or {}
    mismatch = (
        f"{path.name} was not fitted on the run {run.label} as it now is. Give the run that it "
        "came from, or save the calibration again."
    )
    try:
        result = calibrate(run, **settings, bias=bool(saved.bias), arm=arm, model=saved.model)
    except InputError as error:
        raise InputError(mismatch) from error
    assert result.scaling
    fitted = [result.scaling.temperature, *(result.scaling.bias or ())]
    kept = [saved.temperature, *(saved.bias or ())]
    if len(fitted) != len(kept) or not np.allclose(fitted, kept, rtol=1e-4, atol=1e-4):
        raise InputError(mismatch)
    # Else the page would show a promise that the file does not make, or that no longer holds.
    thresholds = np.array([result.guarantee.threshold, result.threshold], float)
    kept_threshold = np.array(saved.threshold, float)
    if settings and not np.isclose(thresholds, kept_threshold, atol=1e-4, equal_nan=True).any():
        raise InputError(mismatch)
    return _calibration_sections(result, saved.threshold, f"As saved in {workspace.shown(path)}.")
