"""The numbers of a calibration: the scaling, the thresholds, and the measures before and after."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caseeval.analysis.calibration.inputs import Origin
from caseeval.readers.probabilities import Predictions
from caseeval.stats import abstention, calibration
from caseeval.stats.calibration import Flags, Scaling, fit_scaling
from caseeval.stats.intervals import Floats, mean_interval

Rows = NDArray[np.int64]
FOLDS = 5
MEASURES = ("accuracy", "nll", "brier", "ece", "mce")
LOSSES = {"nll": calibration.nll, "brier": calibration.brier}


@dataclass(repr=False, eq=False)
class CalibratedScores:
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
            for fold in range(FOLDS):
                held_out = units % FOLDS == fold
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
