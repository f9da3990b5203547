"""A table of predictions: columns p_<option> and label, or true_label, pred_label and confidence."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from caseeval.errors import InputError
from caseeval.readers.rows import Row, blank, fold, unique_ids
from caseeval.readers.table import read_table


@dataclass(frozen=True)
class Predictions:
    """With only a top-label confidence, `probabilities` and `labels` are None."""

    options: list[str]
    probabilities: NDArray[np.float64] | None
    labels: NDArray[np.int64] | None
    confidence: NDArray[np.float64]
    predicted: list[str]
    gold: list[str]
    texts: list[str]
    zero: float = (
        0.0  # what a 0 stands for when scaling: in a file, it is a small value that was rounded
    )

    @classmethod
    def of(
        cls,
        options: list[str],
        probabilities: NDArray[np.float64],
        gold: list[str],
        texts: list[str],
    ) -> "Predictions":
        labels = np.array([options.index(label) for label in gold], dtype=np.int64)
        predicted = [options[winner] for winner in probabilities.argmax(1)]
        return cls(options, probabilities, labels, probabilities.max(1), predicted, gold, texts)

    def outcomes(self, rows: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """These rows' confidences, and whether each answer is right."""
        return self.confidence[rows], (np.array(self.predicted) == np.array(self.gold))[rows]


def read_predictions(path: str | Path) -> Predictions:
    rows = read_table(path, expect=("label", "true_label", "confidence"))
    with_id = [row for row in rows if not blank(row.get("id"))]
    unique_ids(with_id, (row.text("id") for row in with_id))
    texts = [str(row.get("text") or row.get("id") or f"row {at}") for at, row in enumerate(rows, 1)]
    columns = [key for key in rows[0] if fold(key).startswith("p_")]
    if not columns and rows[0].get("confidence") is not None:
        confidence = np.array([_probability(row, "confidence") for row in rows])
        predicted, gold = (
            [_label(row, name) for row in rows] for name in ("pred_label", "true_label")
        )
        return Predictions(
            sorted({*gold, *predicted}), None, None, confidence, predicted, gold, texts
        )
    if len(columns) < 2:
        raise InputError(
            f"{Path(path).name} needs columns p_<option> (two or more) and label, or true_label, pred_label and "
            f"confidence. It has: {', '.join(rows[0])}."
        )
    options = [rows[0].headers.get(key, key)[2:].strip() for key in columns]
    table = np.array([[_probability(row, key) for key in columns] for row in rows])
    for row, total in zip(rows, table.sum(1), strict=True):
        if abs(total - 1) > 0.0201:  # what rounding to two decimals can explain
            raise InputError(
                f"{row.where}: the probabilities sum to {total:.4g}, not 1. Normalize them, or add the missing option."
            )
        if _label(row, "label") in options:
            row["label"] = _label(row, "label")
    gold = [row.one_of("label", options) for row in rows]
    zero = min(table[table > 0].min(), 0.01) / 2 if (table == 0).any() else 0.0
    return replace(
        Predictions.of(options, table / table.sum(1, keepdims=True), gold, texts), zero=zero
    )


def _probability(row: Row, name: str) -> float:
    value = row.number(name)
    if not 0 <= value <= 1 + 1e-6:
        raise InputError(
            f"{row.where}: {name} is {row[name]}, not between 0 and 1. Give probabilities, or add a % sign."
        )
    return min(value, 1.0)


def _label(row: Row, name: str) -> str:
    """Class 3 is written 3.0 once it has been through a float column."""
    whole, _, fraction = row.text(name).replace(",", ".").partition(".")
    return whole if whole.isdigit() and not fraction.strip("0") else row.text(name).casefold()
