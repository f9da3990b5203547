"""Labelled texts, split into a calibration side and a test side."""

import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from caseeval import workspace
from caseeval.errors import InputError
from caseeval.models.messages import Json
from caseeval.names import blank, fold
from caseeval.readers.files import read_json
from caseeval.readers.rows import Row, unique_ids
from caseeval.readers.tables import read_table

SIDES = {
    "calibration": "calibration",
    "train": "calibration",
    "dev": "calibration",
    "validation": "calibration",
    "test": "test",
}
TEXT_COLUMNS = ("text", "message", "title", "question")
LABEL_COLUMNS = ("label", "category", "intent", "class")
INSTRUCTION = "Classify the message."
# Columns of a built-in set that are no part of its items, whose digest names users' saved runs.
NOTES = {"issue_triage": ("hard",)}


@dataclass(frozen=True)
class Dataset:
    """On both sides, any stretch of rows has the labels in their overall shares."""

    name: str
    instruction: str
    options: dict[str, str]  # label: description
    calibration: list[Row]
    test: list[Row]


def load_dataset(path: str | Path | None = None, seed: int = 0) -> Dataset:
    """Read labelled texts, and split them.

    Args:
        path: A table with text and label columns, and optionally split. Its other columns, such
            as cluster, stay with the items. By default, the built-in triage messages.
        seed: Orders the rows, and splits a table that has no split column.

    >>> load_dataset("tickets.csv").test[0]["text"]
    """
    file = workspace.located(path or workspace.bundled("data") / "issue_triage.json")
    rows = read_table(file, expect=TEXT_COLUMNS + LABEL_COLUMNS)
    header = _header(file)
    notes = NOTES.get(str(header.get("name")), ())
    items = [_item(row, number, notes) for number, row in enumerate(rows, 1)]
    unique_ids(items, (item["id"] for item in items))
    listed = header.get("options") or _labels(items)
    options = listed if isinstance(listed, dict) else dict.fromkeys(listed, "")
    if len(options) < 2:
        raise InputError(f"{file.name} has only one label. A decision needs at least two.")
    for item in items:
        item["label"] = item.one_of("label", options)
    for item, side in zip(items, _sides(rows, items, seed), strict=True):
        item["split"] = side
    _check_sides(items, file.name)
    return Dataset(
        name=f"{file.name}, {header['provenance']}" if "provenance" in header else file.name,
        instruction=header.get("instruction", INSTRUCTION),
        options=options,
        calibration=_mixed([item for item in items if item["split"] == "calibration"], seed),
        test=_mixed([item for item in items if item["split"] == "test"], seed),
    )


def _header(file: Path) -> Json:
    """What a JSON file says beside its items: the instruction, the options, its provenance."""
    if file.suffix.lower() != ".json":
        return {}
    _, content = read_json(file)[0]
    return content if isinstance(content, dict) and "items" in content else {}


def _item(row: Row, number: int, notes: tuple[str, ...]) -> Row:
    """The row, with the study's own columns under the names that it knows them by."""
    text, label = _column(row, TEXT_COLUMNS), _column(row, LABEL_COLUMNS)
    own = {
        "id": row.id_or(number),
        "text": row.text(text),
        "label": row.text(label),
        "pilot": row.flag("pilot"),
    }
    taken = {*own, text, label, "split", *notes}
    others = {name: value for name, value in row.items() if fold(name) not in taken}
    return Row(own | others, row.where)


def _column(row: Row, names: tuple[str, ...]) -> str:
    """The first of these that the row has. With none, reading the first says what is missing."""
    return next(filter(row.has, names), names[0])


def _labels(items: list[Row]) -> list[str]:
    """Each label in its most common spelling, in alphabetical order."""
    spellings: dict[str, str] = {}
    for label, _ in Counter(item["label"] for item in items).most_common():
        spellings.setdefault(fold(label), label)
    return sorted(spellings.values(), key=fold)


def _sides(rows: list[Row], items: list[Row], seed: int) -> list[str]:
    """As the table says, or else half of each label to each side. A text's copies go together."""
    if not all(blank(row.get("split")) for row in rows):
        return [SIDES[row.one_of("split", SIDES)] for row in rows]
    by_text: dict[str, str] = {}
    for item in sorted(_mixed(items, seed), key=lambda item: fold(item["label"])):
        by_text.setdefault(fold(item["text"]), "test" if len(by_text) % 2 else "calibration")
    return [by_text[fold(item["text"])] for item in items]


def _check_sides(items: list[Row], name: str) -> None:
    first_with_text: dict[str, Row] = {}
    for item in items:
        first = first_with_text.setdefault(fold(item["text"]), item)
        if first["split"] != item["split"]:
            raise InputError(
                f"{item.where}: this text is also in the {first['split']} split ({first.where}). "
                "Remove one."
            )
    if {item["split"] for item in items} != {"calibration", "test"}:
        raise InputError(
            f"{name} needs rows for both calibration and test. "
            'Add rows, or remove the "split" column.'
        )


def _mixed(items: list[Row], seed: int) -> list[Row]:
    """Shuffle the items, and then space each label's evenly along the list."""
    by_label: dict[str, list[Row]] = {}
    for item in random.Random(seed).sample(items, len(items)):
        by_label.setdefault(item["label"], []).append(item)
    placed = []
    for own in by_label.values():
        placed += [((at + 0.5) / len(own), item) for at, item in enumerate(own)]
    return [item for _, item in sorted(placed, key=lambda pair: pair[0])]
