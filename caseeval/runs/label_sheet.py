"""A blind sheet of outputs for people to label, and the way from its rows back to the trials.

A row's id is three hashes: of the items that the sample was drawn from, of the trial's place, and
of its output. It tells a reader nothing, needs no key file, and holds through a regrade.
"""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from caseeval.errors import InputError, at_least, not_one_of
from caseeval.names import ASKED, CLUSTERS, GOLDS, NO_VALUE, blank, fold
from caseeval.readers.rows import Row
from caseeval.readers.tables import read_table
from caseeval.redaction import Secrets
from caseeval.runs.regrade import check_has_replies, ungraded
from caseeval.runs.run import Run
from caseeval.trial import Place, Trial
from caseeval.values import as_text, plain
from caseeval.workspace import digest

ID, OUTPUT, CRITERION, LABEL, NOTE = OWN_COLUMNS = ("id", "output", "criterion", "label", "note")
# No spreadsheet takes this for a number.
ID_FORM = re.compile(r"r([0-9a-f]{4})-([0-9a-f]{10})-([0-9a-f]{4})(?:-s(-?\d+))?")
NOT_SHOWN = ("id", *CLUSTERS)
# Another tool's items may hold its verdicts too, so of those only the known fields are shown.
CONTENT = (*ASKED, *GOLDS, "canary")
MUST_BE_RANDOM = "the labelled trials must be a random sample"
STAND_IN = "a grader stands in for people, so these labels are not theirs"
OTHER_CRITERION = "the sheet asked people by another criterion than the judge's"


class RowId(NamedTuple):
    draw: str
    place: str
    output: str
    seed: str | None = None  # it gives the order of the draw, however the sheet is sorted

    def __str__(self) -> str:
        return f"r{self.draw}-{self.place}-{self.output}-s{self.seed}"


def row_ids(run: Run) -> list[RowId]:
    """Each trial's, in order."""
    draw, *_ = run.draws
    shared = Secrets().throughout  # as its file has it
    contents = {item: digest(shared(plain(fields))) for item, fields in readable_items(run).items()}
    return [
        RowId(
            draw,
            place=digest([trial.place, contents[trial.item]], 10),
            output=digest([trial.place, shared(trial.output)], 4),
        )
        for trial in run.trials
    ]


def readable_items(run: Run) -> dict[str, dict[str, Any]]:
    """Each item's fields that people see, unless others are named."""

    def is_shown(name: str) -> bool:
        return fold(name) in CONTENT if run.is_imported else fold(name) not in NOT_SHOWN

    return {
        item: {name: value for name, value in fields.items() if is_shown(name)}
        for item, fields in run.full_items.items()
    }


def write(
    run: Run,
    path: Path,
    n: int,
    seed: int,
    fields: Sequence[str] | None,
    stand_in: Run | None = None,
) -> None:
    """`stand_in` is a regrade of the run, whose `correct` then fills in the labels."""
    from caseeval.report import tables

    if run.estimate:
        raise InputError("A dry run has no outputs to label. Run it without dry_run.")
    if path.suffix.lower() not in tables.SUFFIXES:
        raise InputError(f"{path.name}: a label sheet's name must end in .xlsx or .csv.")
    at_least(1, n=n)
    check_has_replies(run)
    items, columns = run.full_items, _field_columns(run, fields)
    filled = _stand_in_cells(stand_in) if stand_in else {}
    rows = []
    for row_id, trial in _sample(run, int(n), int(seed)):
        shown = {column: as_text(items[trial.item].get(name)) for column, name in columns.items()}
        asked = {OUTPUT: as_text(trial.output), **_criterion(run), LABEL: "", NOTE: ""}
        rows.append({ID: str(row_id), **shown, **asked, **filled.get(trial.place, {})})
    _check_replaceable(path, list(rows[0]))
    tables.write_sheet(path, rows)


def read(path: str | Path) -> list[tuple[RowId, Row]]:
    """The rows of a sheet, with or without a label."""
    rows = read_table(path, expect=(ID, LABEL))
    for column in (ID, LABEL):
        if not rows[0].has(column):
            raise InputError(
                f'{Path(path).name} has no column "{column}", so it is not a label sheet. Make one '
                "with run.label_sheet(path), and keep the names of its columns."
            )
    return [(_row_id(row), row) for row in rows if is_labelled(row) or not blank(row.get(ID))]


def is_labelled(row: Row) -> bool:
    label = row.get(LABEL)
    return not blank(label) and str(label).strip().lower() not in NO_VALUE


def is_stand_in(row: Row) -> bool:
    return row.get(NOTE) == STAND_IN


def asks_otherwise(row: Row, runs: Sequence[Run]) -> bool:
    """Whether the row has a criterion, and it is none of the runs' own."""
    asked = [own for run in runs for own in _criterion(run).values()]
    if not asked or blank(row.get(CRITERION)):
        return False
    return _wording(str(row[CRITERION])) not in map(_wording, asked)


def _wording(text: str) -> list[str]:
    """Less the signs and spaces that saving a sheet may change."""
    return re.findall(r"\w+", text.casefold())


def _stand_in_cells(graded: Run) -> dict[Place, dict[str, str]]:
    """An output that the grader cannot read is a no."""
    cells = {}
    for trial in graded.trials:
        correct = trial.scores.get("correct") if trial.status == "ok" else False
        if correct not in (True, False):
            raise InputError('A stand-in for people must give the yes/no score "correct".')
        cells[trial.place] = {LABEL: "yes" if correct else "no", NOTE: STAND_IN}
    return cells


def _row_id(row: Row) -> RowId:
    text = str(row.get(ID) or "").strip()
    if not (parts := ID_FORM.fullmatch(text.lower())):
        raise InputError(
            f'{row.where}: "{text[:40]}" is not an id from run.label_sheet. Put the row\'s id '
            "back, or remove the row."
        )
    return RowId(*parts.groups())


def drawn(run: Run, seed: int) -> list[str]:
    """The items, in the order in which a sheet draws them."""
    return sorted(run.items, key=lambda item: digest([seed, item]))


def _sample(run: Run, n: int, seed: int) -> list[tuple[RowId, Trial]]:
    """Every output of n items, whatever the grader made of it.

    An item's rows stay together, so that whoever stops part of the way leaves whole pairs.
    """
    turns = {item: turn for turn, item in enumerate(drawn(run, seed)[:n])}
    sampled = {
        row_id._replace(seed=str(seed)): ungraded(trial)
        for row_id, trial in zip(row_ids(run), run.trials, strict=True)
        if trial.item in turns
    }
    if waiting := sum(not (trial.answered or trial.is_finished) for trial in sampled.values()):
        warnings.warn(
            f"{waiting} trials of the items drawn are unfinished, and have no row. Finish the run "
            "and write the sheet again before anyone starts on it.",
            stacklevel=4,
        )
    answered = [(row_id, trial) for row_id, trial in sampled.items() if trial.answered]
    if not answered:
        raise InputError(f"None of the {len(turns)} items drawn has an output to label.")
    return sorted(answered, key=lambda row: (turns[row[1].item], row[0]))


def _criterion(run: Run) -> dict[str, str]:
    """A column that asks people what the run's rubric asks its judge, if it has one."""
    rubric = run.record.get("rubric")
    if not rubric:
        return {}
    form = "{} to {}".format(*rubric["scale"]) if rubric["scale"] else "yes or no"
    return {CRITERION: f"{rubric['criterion']} ({form})"}


def _field_columns(run: Run, fields: Sequence[str] | None) -> dict[str, str]:
    """Each field to show, by its column's name. An item's own `label` becomes item_label."""
    if fields is None:
        fields = list({name: None for item in readable_items(run).values() for name in item})
    known = {fold(name): name for item in run.full_items.values() for name in item}
    columns = {}
    for name in [fields] if isinstance(fields, str) else fields:
        if fold(name) not in known:
            raise InputError(not_one_of("field", name, known.values()))
        column = fold(name)
        while not column or column in OWN_COLUMNS or column in columns:
            column = f"item_{column}"
        columns[column] = name
    return columns


def _check_replaceable(path: Path, columns: list[str]) -> None:
    """Only a sheet in which nobody has typed is replaced."""
    if not path.exists():
        return
    try:
        rows = [row for _, row in read(path)]
    except InputError:
        rows = []
    is_untouched = bool(rows) and all(
        list(row) == columns and (is_stand_in(row) or (blank(row[LABEL]) and blank(row[NOTE])))
        for row in rows
    )
    if not is_untouched:
        raise InputError(
            f"{path.name} exists, and may hold someone's work. If its labels are filled in, give "
            "it as human= (in notebook 08, set labels to it). For a new sheet, give another name."
        )
