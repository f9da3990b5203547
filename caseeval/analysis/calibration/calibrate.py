"""Calibrate any table of probabilities, and choose when to abstain."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from caseeval import report, workspace
from caseeval.analysis.calibration import views
from caseeval.analysis.calibration.inputs import (
    ROTATED,
    Origin,
    SavedCalibration,
    in_calibration,
    prompt_digest,
    scored,
    write_calibration,
)
from caseeval.analysis.calibration.scores import MEASURES, CalibratedScores, Rows
from caseeval.analysis.prepare import clusters_of
from caseeval.errors import InputError, at_least
from caseeval.progress import working
from caseeval.readers.probabilities import Predictions, read_predictions
from caseeval.report.tables import Table
from caseeval.runs.file import is_run_file
from caseeval.runs.load import load_run
from caseeval.runs.run import Run
from caseeval.stats.calibration import BINS, Flags
from caseeval.values import plain

MOST_BINS = 10_000


@working("Calibrating")
def calibrate(
    source: str | Path | Run | Predictions,
    fit_rows: int | None = None,
    *,
    bins: int = BINS,
    risk: float = 0.05,
    confidence: float = 0.95,
    threshold: float = 0.8,
    bias: bool = False,
    arm: str | None = None,
    model: str | None = None,
) -> Calibration:
    """Fit a temperature and a threshold on some rows, and report on the others.

    Args:
        source: A run, its label or file, or a table of probabilities and labels.
        fit_rows: How many of the first rows fit the temperature. A run gives half of its
            calibration split by default, chooses the threshold on the rest of it, and is reported
            on its test split; the pilot's run gives all of it. A table without `fit_rows` is
            reported whole, by cross-fitting. A cluster is never divided.
        bins: For the calibration error and the reliability diagram.
        risk: The share of errors that the guaranteed threshold allows among accepted answers.
        confidence: How sure that guarantee is.
        threshold: A fixed threshold, to report beside the guaranteed one.
        bias: Fit a bias per option too.
        arm: Which of a run's arms; by default its direct scores, or else its first.
        model: Which of a run's models; by default its first.

    >>> result = calibrate("predictions.csv", fit_rows=500, risk=0.02)
    >>> result.temperature, result.guarantee.threshold
    """
    at_least(1, bins=bins, fit_rows=fit_rows)
    are_fractions = 0 < risk < 1 and 0 < confidence < 1 and 0 <= threshold <= 1
    if not are_fractions or bins > MOST_BINS:
        raise InputError(
            "Give risk, confidence and threshold as fractions, such as 0.05, "
            f"and at most {MOST_BINS:,} bins."
        )
    calibration = partial(
        Calibration, bins=bins, risk=risk, confidence=confidence, threshold=threshold, bias=bias
    )
    source = _load(source)
    if isinstance(source, Predictions):
        codes = _numbered(source.clusters or range(len(source.gold)))
        return calibration(source, *_split(codes, fit_rows), clusters=codes, origin=None)
    trials = scored(source, arm, model)
    held = int(in_calibration(trials.answered).sum())
    if fit_rows is None and all(item.get("pilot") is True for item in source.items.values()):
        fit_rows = held  # The pilot's calibration split is too small to share.
    unusable = trials.unusable[~in_calibration(trials.unusable)]
    lost = trials.left_out[in_calibration(trials.left_out)] if held else trials.left_out
    items = pd.concat([part["item"] for part in (trials.answered, unusable, lost)])
    codes, of_unusable, of_lost = np.split(
        _numbered(items.map(clusters_of(source))),
        np.cumsum([len(trials.answered), len(unusable)]),
    )
    return calibration(
        trials.predictions,
        *_split(codes, fit_rows, held),
        clusters=codes,
        origin=trials.origin,
        unusable_clusters=tuple(of_unusable),
        lost_clusters=tuple(of_lost),
        left_out=len(trials.left_out),
    )


class Calibration(CalibratedScores):
    """What `calibrate` found, with its tables, plots and file."""

    @property
    def option_share(self) -> float | None:
        """The median probability on all the options together. A table does not have it."""
        if not self.origin:
            return None
        return self.origin.option_shares.get((self.origin.model, self.origin.arm))

    @property
    def table(self) -> Table:
        """Accuracy, NLL, Brier sum and calibration errors, before and after."""
        return views.measures_table(self)

    @property
    def abstention_table(self) -> Table:
        """What the fixed and the guaranteed threshold accept."""
        return views.abstention_table(self)

    def plot(self, width: str = "two") -> report.Plot:
        """Reliability diagrams, before and after. `width` is "one" or "two" columns."""
        return views.reliability_plot(self, width)

    def risk_plot(self, width: str = "one") -> report.Plot:
        """Errors among the accepted answers, against the share accepted."""
        return views.risk_plot(self, width)

    def save(self, path: str | Path, guaranteed: bool = True) -> Path:
        """Save the calibration of a `decisions.score()` run, for `load_calibration`.

        Args:
            path: The JSON file to write.
            guaranteed: Use the guaranteed threshold, or else the fixed one.

        >>> calibrate(decisions.score("local")).save("triage.json")
        """
        origin, scaling = self.origin, self.scaling
        if not origin or not scaling or self.cross_fitted or "task" not in origin.run.about:
            raise InputError(
                "Only a calibration of a decisions.score() run can be saved, "
                "since it is tied to its model and prompt."
            )
        saved = SavedCalibration(
            model=origin.model,
            identity=origin.run.record["design"]["models"][origin.model],
            task=origin.run.about["task"],
            rotate=origin.arm == ROTATED,
            prompt=_prompt_of(origin),
            temperature=scaling.temperature,
            bias=scaling.bias,
            threshold=self.guarantee.threshold if guaranteed else self.threshold,
            promise=str(self.guarantee) if guaranteed else views.NO_PROMISE,
            conformal_cutoff=self.conformal_cutoff or 0.0,
            run=origin.run.label,
            settings={
                "fit_rows": self.fit_rows,
                "bins": self.bins,
                "risk": self.risk,
                "confidence": self.confidence,
                "threshold": self.threshold,
            },
        )
        return write_calibration(path, saved)

    def to_json(self) -> dict[str, Any]:
        facts = {
            "temperature": self.temperature,
            "raw": self.measures["raw"],
            "calibrated": self.measures.get("calibrated", dict.fromkeys(MEASURES)),
            "rows": len(self.test),
            "fit_rows": len(self.fit),
            "unusable": self.unusable,
            "left_out": self.left_out,
            "bias": self.scaling.bias if self.scaling else None,
            "guarantee": {**asdict(self.guarantee), "scores": self.scores},
            "conformal_cutoff": self.conformal_cutoff,
            "option_share": self.option_share,
            "caveat": self.caveat or None,
            "notes": views.notes(self),
        }
        return plain(facts)

    def __repr__(self) -> str:
        return f"{self.table!r}\n\n{self.abstention_table!r}"

    def _repr_html_(self) -> str:
        return self.table._repr_html_() + self.abstention_table._repr_html_()


def _load(source: str | Path | Run | Predictions) -> Run | Predictions:
    if isinstance(source, str | Path):
        path = workspace.located(source)
        if path.is_file() and not is_run_file(path):
            return read_predictions(source)
    return source if isinstance(source, Predictions) else load_run(source)


def _numbered(names: Iterable[object]) -> Rows:
    return pd.Series(names).factorize()[0]


def _split(codes: Rows, fit_rows: int | None, held: int = 0) -> tuple[int, Rows, Rows, Rows]:
    """A `Calibration`'s `fit_rows`, `fit`, `choose` and `test`, for rows of these clusters.

    The first `held` are a run's calibration split.
    """
    rows = np.arange(len(codes))
    wanted = fit_rows or (held + 1) // 2
    first_reported = held or wanted
    if first_reported >= len(rows) or wanted > first_reported:
        raise InputError(
            f"Fitting on {wanted} rows leaves none to report on, or reaches into the test split. "
            "Lower fit_rows."
        )
    shared = rows[:held] if held else rows
    in_fit = _in_fit(codes[shared], wanted)
    choose = shared[~in_fit]
    return wanted, shared[in_fit], choose, rows[held:] if held else choose


def _in_fit(codes: Rows, wanted: int) -> Flags:
    """The first rows, or whole clusters where those would divide one. A lone cluster is divided."""
    first = np.arange(len(codes)) < wanted
    names, sizes = np.unique(codes, return_counts=True)
    if len(names) == 1 or not np.isin(codes[first], codes[~first]).any():
        return first
    # Large clusters tend to appear first, so that order would leave the small ones to be tested.
    order = np.random.default_rng(0).permutation(len(names))[:-1]
    enough = np.searchsorted(np.cumsum(sizes[order]), wanted) + 1
    return np.isin(codes, names[order[:enough]])


def _prompt_of(origin: Origin) -> str:
    """The digest of the prompt that the arm really sent."""
    first = next(
        trial.arm_calls[0]
        for trial in origin.run.trials
        if trial.arm == origin.arm and trial.model == origin.model and trial.arm_calls
    )
    return prompt_digest(first.request.messages)
