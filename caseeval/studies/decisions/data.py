"""Labelled texts, split into a calibration side and a test side."""

import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from caseeval import workspace
from caseeval.errors import InputError
from caseeval.readers.files import read_json
from caseeval.readers.rows import Row, blank, fold, unique_ids
from caseeval.readers.table import read_table

SPLITS = dict.fromkeys(("calibration", "train", "dev", "validation"), "calibration") | {
    "test": "test"
}
TEXT, LABEL = ("text", "message", "title", "question"), ("label", "category", "intent", "class")


@dataclass(frozen=True)
class Dataset:
    name: str
    instruction: str
    options: dict[str, str]  # label: description
    calibration: list[
        Row
    ]  # on both sides, any stretch of rows has the labels in their overall shares
    test: list[Row]


def load_dataset(path: str | Path | None = None, seed: int = 0) -> Dataset:
    """The built-in triage messages, or a table with text and label columns and an optional split."""
    file = Path(path or workspace.bundled("data") / "issue_triage.json")
    rows = read_table(file, expect=TEXT + LABEL)
    header = read_json(file)[0][1] if file.suffix.lower() == ".json" else {}
    header = header if isinstance(header, dict) and "items" in header else {}
    spellings = {
        fold(label): label
        for label, _ in reversed(Counter(row.text(*LABEL) for row in rows).most_common())
    }
    options = header.get("options") or sorted(spellings.values(), key=fold)
    options = options if isinstance(options, dict) else dict.fromkeys(options, "")
    if len(options) < 2:
        raise InputError(f"{file.name} has only one label. A decision needs at least two.")
    items = [_item(row, number) for number, row in enumerate(rows, 1)]
    unique_ids(items, (item["id"] for item in items))
    for item in items:
        item["label"] = item.one_of("label", options)
    if any(not blank(row.get("split")) for row in rows):
        sides = [SPLITS[row.one_of("split", SPLITS)] for row in rows]
    else:
        sides = _split(items, seed)
    first: dict[str, Row] = {}
    for item, side in zip(items, sides, strict=True):
        item["split"] = side
        if (other := first.setdefault(fold(item["text"]), item))["split"] != side:
            raise InputError(
                f"{item.where}: this text is also in the {other['split']} split ({other.where}). Remove one."
            )
    calibration, test = (
        _mixed([item for item in items if item["split"] == side], seed)
        for side in ("calibration", "test")
    )
    if not calibration or not test:
        raise InputError(
            f'{file.name} needs rows for both calibration and test. Add rows, or remove the "split" column.'
        )
    name = f"{file.name}, {header['provenance']}" if "provenance" in header else file.name
    return Dataset(
        name, header.get("instruction", "Classify the message."), options, calibration, test
    )


def _item(row: Row, number: int) -> Row:
    fields = {"id": row.id_or(number), "text": row.text(*TEXT), "label": row.text(*LABEL)}
    return Row(fields | {"pilot": row.flag("pilot")}, row.where)


def _split(items: list[Row], seed: int) -> list[str]:
    """Half of each label to each side. Copies of a text stay together."""
    sides: dict[str, str] = {}
    for item in sorted(_mixed(items, seed), key=lambda item: fold(item["label"])):
        sides.setdefault(fold(item["text"]), "test" if len(sides) % 2 else "calibration")
    return [sides[fold(item["text"])] for item in items]


def _mixed(items: list[Row], seed: int) -> list[Row]:
    by_label: dict[str, list[Row]] = {}
    for item in random.Random(seed).sample(items, len(items)):
        by_label.setdefault(item["label"], []).append(item)
    spread = [
        ((at + 0.5) / len(own), item) for own in by_label.values() for at, item in enumerate(own)
    ]
    return [item for _, item in sorted(spread, key=lambda pair: pair[0])]
