"""`list_runs`, and the index page: what each saved run is, kept so that it is worked out once."""

import json
import os
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from caseeval import pages, workspace
from caseeval.errors import InputError, StorageError
from caseeval.pages.overview import Overview
from caseeval.progress import working
from caseeval.report.html import render_template
from caseeval.report.tables import Format, Table
from caseeval.runs.file import is_run_file, read_run
from caseeval.runs.methods import UNCHECKED
from caseeval.runs.record import package_hash
from caseeval.trial import calls_of, replies_of
from caseeval.values import well_formed

COLUMNS = [
    *("label", "date", "models", "arms", "items", "trials", "cost"),
    *("verdict", "sentence", "note", "report", "file"),
]
SHOWN = ["label", "date", "models", "items", "trials", "cost", "verdict"]
MOST_MODELS = 2  # that a terminal names
NO_RUNS = "No runs are saved in reports/ yet."
UNREADABLE = "unreadable"
NO_VERDICT = "no verdict"
MOST_NAMED = 3  # arms in a verdict; more are counted
IMAGES = ("png", "svg", "jpg", "jpeg")  # a figure is shown in the first that it has
FIGURE_FILES = ("pdf", *IMAGES, "csv")


class RunList(pd.DataFrame):
    """A DataFrame that a notebook shows with each label as a link to its report."""

    def _repr_html_(self) -> str:
        if self.empty:
            return f"<p>{NO_RUNS}</p>"
        cells = as_table(self).shown.map(escape)
        cells["label"] = list(map(_linked, cells["label"], self["report"]))
        with pd.option_context("display.max_colwidth", None):
            table = cells.to_html(index=False, border=0, escape=False)
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}</div>'


def list_runs(write_reports: bool = False) -> pd.DataFrame:
    """The runs in reports/, newest first. A file that cannot be read has a row that says why.

    `label` is what `load_run` takes, `date` is in UTC, and `cost` is in USD, or NaN if a price is
    unknown. `verdict` and `sentence` are those of the run's report, and `note` has its cautions.

    Args:
        write_reports: Write each report that is missing or older than its run. Otherwise such a
            run has no `report`.

    >>> list_runs().query("cost > 1")
    """
    return as_frame(entries(write_reports))


@dataclass(frozen=True)
class Entry:
    label: str  # the file's, which differs from the run's for an earlier copy
    file: str
    verdict: str
    sentence: str = ""
    note: str = ""
    title: str = ""  # the run's own label
    date: str | None = None
    models: str = ""
    arms: str = ""
    items: int | None = None
    trials: int | None = None
    cost: float | None = None
    report: str | None = None


def as_frame(listed: list[Entry]) -> RunList:
    frame = pd.DataFrame([well_formed(vars(entry)) for entry in listed], columns=COLUMNS)
    frame["date"] = pd.to_datetime(frame["date"], utc=True)
    return RunList(frame.astype({"items": "Int64", "trials": "Int64", "cost": float}))


def as_text(listed: list[Entry]) -> str:
    """For a terminal, where a long note goes below the table."""
    if not listed:
        return NO_RUNS
    runs = as_frame(listed)
    runs["models"] = runs["models"].map(_counted_if_many)
    runs["report"] = runs["report"].fillna("")
    notes = [" ".join(f"{entry.label}: {entry.note}".split()) for entry in listed if entry.note]
    return "\n".join([repr(as_table(runs, last="report")), *notes])


def as_table(runs: pd.DataFrame, last: str = "note") -> Table:
    """The columns that fit on a screen."""
    formats: dict[str, Format] = {
        "date": "{:%Y-%m-%d %H:%M}",
        "cost": _dollars,
        "items": "{:,}",
        "trials": "{:,}",
    }
    return Table(runs[[*SHOWN, last]], "Dates are in UTC.", formats, blank="?")


def _counted_if_many(models: str) -> str:
    count = models.count(", ") + 1
    return models if count <= MOST_MODELS else f"{count} models"


def _dollars(cost: float) -> str:
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"


def _linked(label: str, report: object) -> str:
    """Jupyter follows a link from the notebook's folder, wherever its kernel started."""
    if not isinstance(report, str):
        return label
    notebook = Path(os.environ.get("JPY_SESSION_NAME", "notebook")).absolute()
    address = Path(os.path.relpath(workspace.root() / report, notebook.parent)).as_posix()
    return f'<a href="{quote(address)}">{label}</a>'


@working("Listing the runs")
def entries(write_reports: bool) -> list[Entry]:
    """Newest first, so that a run claims its report's name before any earlier copy of it."""
    paths = [path for path in sorted(workspace.reports().glob("*.json")) if _may_be_a_run(path)]
    code = package_hash()
    found = [_entry(path, code) for path in paths]
    found.sort(key=lambda entry: (entry.date or "", entry.label == entry.title), reverse=True)
    return [_with_report(entry, write_reports) for entry in found]


def _may_be_a_run(path: Path) -> bool:
    """Any other JSON is the user's own. A file that is not even that may be a run that was lost."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            is_json = file.read(200).lstrip().startswith(("{", "["))
        return not is_json or is_run_file(path)
    except OSError:
        return not path.is_dir()


def _entry(path: Path, code: str) -> Entry:
    try:
        return _remembered(path, code)
    except Exception as error:  # a damaged run can fail in any part that reads it
        return Entry(path.stem, workspace.shown(path), UNREADABLE, note=_cause(error, path))


def _remembered(path: Path, code: str) -> Entry:
    """A large run takes seconds to compare, so its entry is kept until it or caseeval changes."""
    stamp = [path.stat().st_size, path.stat().st_mtime_ns, code]
    name = f"{workspace.digest(workspace.shown(path))}.json"
    with suppress(OSError, ValueError, StorageError):
        kept_stamp, fields = json.loads((workspace.state() / "runs" / name).read_text("utf-8"))
        if kept_stamp == stamp:
            return Entry(**fields)

    entry = Entry(path.stem, workspace.shown(path), **facts_of(path))
    with suppress(StorageError):
        workspace.write(workspace.state() / "runs" / name, json.dumps([stamp, vars(entry)]))
    return entry


def _with_report(entry: Entry, may_write: bool) -> Entry:
    """A page that is older than its run may give another verdict, so it is not linked."""
    if entry.verdict == UNREADABLE:
        return entry
    path = workspace.root() / entry.file
    try:
        page = pages.report_path(entry.title, path)
        if not page.exists() or page.stat().st_mtime_ns < path.stat().st_mtime_ns:
            if not may_write:
                return entry
            print(f"Writing {workspace.shown(page)}", file=sys.stderr)
            page = pages.write_report(path)
    except Exception as error:
        notes = [entry.note, f"no report: {_cause(error, path)}"]
        return replace(entry, note="; ".join(filter(None, notes)))
    return replace(entry, report=workspace.shown(page))


def _cause(error: Exception, path: Path) -> str:
    said = str(error) if isinstance(error, InputError | StorageError) else repr(error)
    return said.replace(str(path), path.name)


def facts_of(path: Path) -> dict[str, Any]:
    run = read_run(path)
    try:
        overview = pages.overview_of(run)
        verdict, sentence = _verdict(overview), overview.answer
    except InputError as error:
        verdict, sentence = NO_VERDICT, str(error)
    created = run.record.get("created")
    unfinished = f"{len(run.unfinished):,} trials unfinished" if run.unfinished else ""
    unchecked = UNCHECKED if run.judged else ""
    replies = replies_of(calls_of(run.trials)).values()
    is_priced = not run.is_imported and all(reply.cost is not None for reply in replies)
    return {
        "verdict": verdict,
        "sentence": sentence,
        "note": "; ".join(filter(None, [run.caveat, unfinished, unchecked])),
        "title": run.label,
        "date": created and datetime.fromisoformat(created).isoformat(),
        "models": ", ".join(dict.fromkeys(trial.model for trial in run.trials)),
        "arms": ", ".join(dict.fromkeys(trial.arm for trial in run.trials)),
        "items": len(run.items),
        "trials": len(run.trials),
        "cost": run.cost if is_priced else None,
    }


def _verdict(overview: Overview) -> str:
    """The report's answer in a few words."""
    comparison = overview.comparison
    if not comparison or not comparison.frame["n"].any():
        return NO_VERDICT
    if overview.ranking and overview.headline is overview.ranking:
        best = overview.ranking.frame.query("rank_worst == 1")["model"]
        return f"{best.iloc[0]}: best" if len(best) else "unclear"
    rows = comparison.frame
    if len(rows) <= MOST_NAMED and rows["arm"].is_unique:
        return ", ".join(rows["arm"] + ": " + rows["verdict"])
    return ", ".join(f"{count} {verdict}" for verdict, count in Counter(rows["verdict"]).items())


@dataclass(frozen=True)
class _Executed:
    path: Path
    page: Path | None
    parameters: str
    state: str


def write_index(runs: list[Entry] | None = None) -> Path:
    """Write reports/index.html, and by default each run's report. Every link is to a file."""
    reports = workspace.reports()
    index = reports / "index.html"
    runs = entries(write_reports=True) if runs is None else runs
    notebooks = [_executed(path) for path in _files(reports, "*.ipynb")]
    linked = {index, *(notebook.page for notebook in notebooks)}
    linked |= {workspace.root() / run.report for run in runs if run.report}

    def link(path: str | Path) -> str:
        return quote(Path(os.path.relpath(workspace.root() / path, reports)).as_posix())

    page = render_template(
        "index.html",
        title="caseeval results",
        runs=list(zip(runs, as_table(as_frame(runs)).shown.to_dict("records"), strict=True)),
        notebooks=notebooks,
        pages=[path for path in _files(reports, "*.html") if path not in linked],
        figures=_figures(),
        images=IMAGES,
        link=link,
    )
    return workspace.write(index, page)


def _files(folder: Path, pattern: str) -> list[Path]:
    paths = sorted(folder.glob(pattern))
    return [path for path in paths if path.is_file() and not path.name.startswith(".")]


def _executed(path: Path) -> _Executed:
    """One that `caseeval notebooks` did not write has no state."""
    page = path.with_suffix(".html")
    try:
        facts = json.loads(path.read_text("utf-8"))["metadata"]["caseeval"]
        given = [f"{name}={value}" for name, value in facts["parameters"].items()]
        parameters = ", ".join(given) or "defaults"
        state = "failed" if facts["failed"] else "complete"
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        parameters, state = "", "unknown"
    return _Executed(path, page if page.is_file() else None, parameters, state)


def _figures() -> dict[str, dict[str, Path]]:
    """Each figure's files, by format."""
    figures: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in _files(workspace.figures(), "*"):
        if (kind := path.suffix[1:].lower()) in FIGURE_FILES:
            figures[path.stem][kind] = path
    return figures
