"""The report for any result: each study supplies its own sections."""

from pathlib import Path

from caseeval import workspace
from caseeval.readers.rows import fold
from caseeval.readers.table import JSON_SUFFIXES, read_table
from caseeval.report import page
from caseeval.runs import runfile
from caseeval.runs.loading import load_run
from caseeval.studies import decisions, mysteries, toolcalls
from caseeval.studies.decisions.summary import calibration_sections

STUDIES = {
    "toolcalls": toolcalls.sections,
    "decisions": decisions.sections,
    "mysteries": mysteries.sections,
}


def write_report(
    source: str | Path, output: Path | None = None, fit_rows: int | None = None
) -> Path:
    path = Path(source)
    if _holds_probabilities(path):
        sections = calibration_sections(decisions.calibrate(path, fit_rows))
        facts = {
            "Provenance": [
                f"{path.name}, content hash {workspace.digest(path.read_bytes().hex())}."
            ]
        }
        return page.write_page(
            output or workspace.reports() / f"{path.stem}.html", path.name, {**sections, **facts}
        )
    run = load_run(source)
    study = run.about.get("study", "") if any(trial.scores for trial in run.trials) else ""
    sections = dict(STUDIES.get(study, page.run_sections)(run))
    scored = [
        t
        for t in run.trials
        if t.status == "ok" and isinstance(t.output, dict) and "probabilities" in t.output
    ]
    if study in ("decisions", "mysteries") and len({trial.item for trial in scored}) > 2:
        sections |= calibration_sections(decisions.calibrate(run, fit_rows))
    output = output or workspace.reports() / f"{run.label}.html"
    return page.write_page(output, run.label, sections | dict(page.provenance(run)), run.caveat)


def _holds_probabilities(path: Path) -> bool:
    if (
        not path.is_file()
        or path.suffix not in (*JSON_SUFFIXES, ".csv", ".tsv", ".xlsx")
        or runfile.is_run_file(path)
    ):
        return False
    columns = {fold(name) for name in read_table(path, expect=("label", "confidence", "item"))[0]}
    return (
        "pred_label" in columns
        or "label" in columns
        and any(name.startswith("p_") for name in columns)
    )
