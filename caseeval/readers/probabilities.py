"""A table of predictions: p_<option> and label, or true_label, pred_label and confidence."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from caseeval.errors import InputError
from caseeval.names import CLUSTERS, blank, fold, name_key
from caseeval.readers.rows import Row, unique_ids
from caseeval.readers.tables import read_table

SUM_TOLERANCE = 0.0201  # what rounding to two decimals can explain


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
    # What a 0 stands for when scaling: in a file, it is a small value that was rounded.
    zero: float = 0.0
    clusters: list[str] | None = None  # rows with the same name may depend on each other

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
    """The predictions in a table, with a probability for each option or for the top one alone.

    >>> read_predictions("probabilities.csv").options
    ['bug', 'feature']
    """
    rows = read_table(path, expect=("label", "true_label", "confidence"))
    with_id = [row for row in rows if not blank(row.get("id"))]
    unique_ids(with_id, (row.text("id") for row in with_id))
    texts = [str(row.get("text") or row.id_or(f"row {at}")) for at, row in enumerate(rows, 1)]
    columns = [key for key in rows[0] if fold(key).startswith("p_")]
    if len(columns) > 1:
        return replace(_from_all_options(rows, columns, texts), clusters=_clusters(rows))
    if not columns and rows[0].has("confidence"):
        return replace(_from_top_option(rows, texts), clusters=_clusters(rows))
    raise InputError(
        f"{Path(path).name} needs columns p_<option> (two or more) and label, or true_label, "
        f"pred_label and confidence. It has: {', '.join(rows[0])}."
    )


def _clusters(rows: list[Row]) -> list[str] | None:
    """A row that names no cluster is its own."""
    for column in CLUSTERS:
        names = [row.get(column) for row in rows]
        if not all(map(blank, names)):
            return [
                f"row {at}" if blank(name) else f"cluster {name_key(name)}"
                for at, name in enumerate(names)
            ]
    return None


def _from_top_option(rows: list[Row], texts: list[str]) -> Predictions:
    confidence = np.array([_probability(row, "confidence") for row in rows])
    predicted = [_label(row, "pred_label") for row in rows]
    gold = [_label(row, "true_label") for row in rows]
    return Predictions(sorted({*gold, *predicted}), None, None, confidence, predicted, gold, texts)


def _from_all_options(rows: list[Row], columns: list[str], texts: list[str]) -> Predictions:
    spellings = [rows[0].headers.get(key, key) for key in columns]
    options = [spelling.strip()[len("p_") :].strip() for spelling in spellings]
    table = np.array([[_probability(row, key) for key in columns] for row in rows])
    for row, total in zip(rows, table.sum(1), strict=True):
        if abs(total - 1) > SUM_TOLERANCE:
            raise InputError(
                f"{row.where}: the probabilities sum to {total:.4g}, not 1. "
                "Normalize them, or add the missing option."
            )
    gold = [_gold_option(row, options) for row in rows]
    zero = min(table[table > 0].min(), 0.01) / 2 if (table == 0).any() else 0.0
    normalized = table / table.sum(1, keepdims=True)
    return replace(Predictions.of(options, normalized, gold, texts), zero=zero)


def _gold_option(row: Row, options: list[str]) -> str:
    label = _label(row, "label")
    return label if label in options else row.one_of("label", options)


def _probability(row: Row, name: str) -> float:
    value = row.number(name)
    if not 0 <= value <= 1 + 1e-6:
        raise InputError(
            f"{row.where}: {name} is {row[name]}, not between 0 and 1. "
            "Give probabilities, or add a % sign."
        )
    return min(value, 1.0)


def _label(row: Row, name: str) -> str:
    """Class 3 is written 3.0 once it has been through a float column."""
    text = row.text(name)
    whole, _, fraction = text.replace(",", ".").partition(".")
    is_class_number = whole.isdigit() and not fraction.strip("0")
    return whole if is_class_number else text.casefold()
