"""Calibrating probabilities, and choosing when to abstain.

`views` shows the numbers. `inputs` reads a run's probabilities, and the file that a program loads.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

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
from caseeval.analysis.prepare import clusters_of
from caseeval.errors import InputError, at_least
from caseeval.progress import working
from caseeval.readers.probabilities import Predictions, read_predictions
from caseeval.report.tables import Table
from caseeval.runs.file import is_run_file
from caseeval.runs.load import load_run
from caseeval.runs.run import Run
from caseeval.stats import abstention, calibration
from caseeval.stats.calibration import BINS, Flags, Scaling, fit_scaling
from caseeval.stats.intervals import Floats, mean_interval
from caseeval.values import plain

Rows = NDArray[np.int64]
MOST_BINS = 10_000
MEASURES = ("accuracy", "nll", "brier", "ece", "mce")
LOSSES = {"nll": calibration.nll, "brier": calibration.brier}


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
    result = partial(
        Calibration, bins=bins, risk=risk, confidence=confidence, threshold=threshold, bias=bias
    )
    source = _load(source)
    if isinstance(source, Predictions):
        codes = _numbered(source.clusters or range(len(source.gold)))
        return result(source, *_split(codes, fit_rows), clusters=codes, origin=None)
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
    return result(
        trials.predictions,
        *_split(codes, fit_rows, held),
        clusters=codes,
        origin=trials.origin,
        unusable_clusters=tuple(of_unusable),
        lost_clusters=tuple(of_lost),
        left_out=len(trials.left_out),
    )


@dataclass(repr=False, eq=False)
class Calibration:
    """What `calibrate` found, with its tables, plots and file."""

    data: Predictions
    fit_rows: int  # as asked for; whole clusters can make the fit longer
    fit: Rows  # for the scaling; with none, it is cross-fitted on the test rows
    choose: Rows  # for the guaranteed threshold and the conformal cutoff
    test: Rows  # for the report
    bins: int
    risk: float
    confidence: float
    threshold: float
    bias: bool
    origin: Origin | None  # None for a table
    clusters: Rows  # a number for each row's
    unusable_clusters: tuple[int, ...] = ()  # of further test replies: wrong, and never accepted
    lost_clusters: tuple[int, ...] = ()  # of failed trials that could have chosen the threshold
    left_out: int = 0  # trials of either split that failed or are unfinished
    folds: ClassVar = 5  # of cross-fitting

    @property
    def unusable(self) -> int:
        return len(self.unusable_clusters)

    @property
    def caveat(self) -> str:
        return self.origin.run.caveat if self.origin else ""

    @property
    def cross_fitted(self) -> bool:
        return len(self.fit) == 0

    @cached_property
    def scaling(self) -> Scaling | None:
        """None for a table that has only the top label's confidence."""
        if self.data.probabilities is None:
            return None
        return self._fitted_on(self.test if self.cross_fitted else self.fit)

    @property
    def temperature(self) -> float | None:
        return self.scaling.temperature if self.scaling else None

    @cached_property
    def versions(self) -> dict[str, Predictions]:
        """The predictions as they came, and calibrated by a fit that saw no reported row."""
        raw = self.data
        if self.scaling is None:
            return {"raw": raw}
        scaled = self.scaling(self._unrounded)
        if self.cross_fitted:
            units = self.clusters if self.clusters.any() else self.test  # a lone cluster is divided
            for fold in range(self.folds):
                held_out = units % self.folds == fold
                scaled[held_out] = self._fitted_on(~held_out)(self._unrounded[held_out])
        return {"raw": raw, "calibrated": Predictions.of(raw.options, scaled, raw.gold, raw.texts)}

    @property
    def scores(self) -> str:
        """The version that thresholds apply to. A cross-fitted one can carry no guarantee."""
        return "raw" if self.scaling is None or self.cross_fitted else "calibrated"

    @property
    def operating(self) -> Predictions:
        return self.versions[self.scores]

    @property
    def rows(self) -> tuple[Floats, Flags]:
        """Per reported row: the confidence that thresholds apply to, and whether it was right."""
        return self.operating.outcomes(self.test)

    def coverage(self, accepted: float) -> float:
        return accepted / (len(self.test) + self.unusable)

    @cached_property
    def guarantee(self) -> abstention.Guarantee:
        """It holds whatever the trials that failed would have answered."""
        confidences, correct = self.operating.outcomes(self.choose)
        clusters, lost = self.clusters[self.choose], len(self._lost)
        level = self.risk, self.confidence
        seen = abstention.guarantee(confidences, correct, *level, clusters, self._largest)
        if seen.threshold is not None and lost:
            errors = np.pad(confidences, (0, lost), constant_values=1), np.pad(correct, (0, lost))
            seen = abstention.guarantee(*errors, *level, np.r_[clusters, self._lost], self._largest)
            seen = replace(seen, left_out=lost, is_hopeless=False)
        return seen if seen.threshold is None else replace(seen, shown=self.shown(seen.threshold))

    def shown(self, threshold: float) -> str:
        """With as many decimals as it takes for the number shown to accept the same rows."""
        confidences, _ = self.operating.outcomes(np.r_[self.choose, self.test])
        accepted = (confidences >= threshold).sum()
        texts = (f"{threshold:.{decimals}f}" for decimals in count(4))
        return next(text for text in texts if (confidences >= float(text)).sum() == accepted)

    @cached_property
    def conformal_cutoff(self) -> float | None:
        """A trial that failed counts as giving its label no probability."""
        probabilities, labels = self.operating.probabilities, self.operating.labels
        if probabilities is None or labels is None:
            return None
        lost = (0, len(self._lost))
        worst = (
            np.pad(probabilities[self.choose], (lost, (0, 0))),
            np.pad(labels[self.choose], lost),
        )
        return abstention.conformal_cutoff(*worst, self.risk, self._largest)

    @cached_property
    def measures(self) -> dict[str, dict[str, Any]]:
        """Per version: each measure, their 95% `intervals`, and a perfect model's `ece_floor`."""
        return {name: self._measure(version) for name, version in self.versions.items()}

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

    def _measure(self, version: Predictions) -> dict[str, Any]:
        confidences, correct = version.outcomes(self.test)
        with_unusable = np.pad(correct, (0, self.unusable), constant_values=False)
        clusters = self.clusters[self.test]
        estimates = {"accuracy": mean_interval(with_unusable, [*clusters, *self.unusable_clusters])}
        if version.probabilities is not None and version.labels is not None:
            for name, loss in LOSSES.items():
                losses = loss(version.probabilities[self.test], version.labels[self.test])
                mean, low, high = mean_interval(losses, clusters.tolist())
                estimates[name] = (mean, max(low, 0.0), high)
        binned = confidences, correct, self.bins
        ece, mce = calibration.calibration_error(*binned)
        estimates["ece"] = (ece, *calibration.ece_interval(*binned, clusters))
        estimates["mce"] = (mce, *calibration.mce_interval(*binned, clusters))
        return {
            **dict.fromkeys(MEASURES),
            **{name: value for name, (value, _, _) in estimates.items()},
            "intervals": {name: (low, high) for name, (_, low, high) in estimates.items()},
            "ece_floor": calibration.ece_floor(confidences, self.bins),
        }

    @cached_property
    def _lost(self) -> Rows:
        """Those of the `lost_clusters` that are not the fit's."""
        lost = np.array(self.lost_clusters, int)
        return lost[~np.isin(lost, self.clusters[self.fit])]

    @cached_property
    def _largest(self) -> int:
        """The most rows in a cluster. One that went to the fit shows what new ones can be, too."""
        known = np.r_[self.clusters[self.fit], self.clusters[self.choose], self._lost]
        return int(np.bincount(known).max())

    def _fitted_on(self, rows: Rows | Flags) -> Scaling:
        assert self.data.labels is not None
        return fit_scaling(self._unrounded[rows], self.data.labels[rows], self.bias)

    @cached_property
    def _unrounded(self) -> Floats:
        """What a scaling is fitted on and applied to: no scaling could lift a rounded 0."""
        assert self.data.probabilities is not None
        return self.data.probabilities.clip(self.data.zero)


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
