"""Calibrate any table of probabilities, and choose when to abstain."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from caseeval.analysis.calibration import views
from caseeval.analysis.calibration.predictions import run_predictions, scored_trials, unusable_items
from caseeval.analysis.calibration.views import FOLDS, MEASURES
from caseeval.errors import InputError, at_least
from caseeval.readers.probabilities import Predictions, read_predictions
from caseeval.report.tables import Table
from caseeval.runs import runfile
from caseeval.runs.loading import load_run
from caseeval.runs.run import Run
from caseeval.runs.trial import plain
from caseeval.stats import abstention, calibration
from caseeval.stats.calibration import Flags, Scaling, fit_scaling
from caseeval.stats.intervals import Floats, mean_interval

if TYPE_CHECKING:
    from caseeval.report.figures import Plot


def calibrate(
    source: str | Path | Run | Predictions,
    fit_rows: int | None = None,
    *,
    bins: int = calibration.BINS,
    risk: float = 0.05,
    confidence: float = 0.95,
    threshold: float = 0.8,
    bias: bool = False,
    arm: str | None = None,
    model: str | None = None,
) -> Calibration:
    """Fit a temperature (and with `bias`, a bias per option) on the first `fit_rows`, and report on the rest.

    A run is reported on its test split. Of its calibration split, `fit_rows` (half by default) go to the fit
    and the others choose the threshold. A table without `fit_rows` is reported whole, by cross-fitting.
    """
    at_least(1, bins=bins, fit_rows=fit_rows)
    if not (0 < risk < 1 and 0 < confidence < 1 and 0 <= threshold <= 1 and bins <= 10_000):
        raise InputError(
            "Give risk, confidence and threshold as fractions, such as 0.05, and at most 10,000 bins."
        )
    if isinstance(source, str | Path):
        is_table = Path(source).is_file() and not runfile.is_run_file(Path(source))
        source = read_predictions(source) if is_table else load_run(source)
    origin, held = None, 0
    if isinstance(source, Run):
        trials = scored_trials(source, arm, model)
        held = sum(source.items[trial.item].get("split") == "calibration" for trial in trials)
        origin, source = (source, trials[0].arm, trials[0].model), run_predictions(source, trials)
    rows, fit = np.arange(len(source.gold)), fit_rows or (held + 1) // 2
    if max(fit, held) >= len(rows) or held and fit > held:
        raise InputError(
            f"Fitting on {fit} rows leaves none to report on, or reaches into the test split. Lower fit_rows."
        )
    choose = rows[fit:held] if held else rows[fit:]
    return Calibration(
        source,
        rows[:fit],
        choose,
        rows[max(fit, held) :],
        bins,
        risk,
        confidence,
        threshold,
        bias,
        origin,
    )


@dataclass(repr=False, eq=False)
class Calibration:
    data: Predictions
    fit: Any  # row indices: for the scaling, for choosing thresholds, and for the report
    choose: Any
    test: Any
    bins: int
    risk: float
    confidence: float
    threshold: float
    bias: bool
    origin: tuple[Run, str, str] | None  # the run, arm and model

    @cached_property
    def scaling(self) -> Scaling | None:
        return (
            None
            if self.data.probabilities is None
            else self._fitted(self.fit if len(self.fit) else self.test)
        )

    @property
    def temperature(self) -> float | None:
        return self.scaling.temperature if self.scaling else None

    @property
    def caveat(self) -> str:
        return self.origin[0].caveat if self.origin else ""

    def _fitted(self, rows: Any) -> Scaling:
        assert self.data.labels is not None
        return fit_scaling(self._unrounded[rows], self.data.labels[rows], self.bias)

    @cached_property
    def _unrounded(self) -> Floats:
        """What a scaling is fitted on and applied to."""
        assert self.data.probabilities is not None
        return self.data.probabilities.clip(self.data.zero)

    @cached_property
    def unusable(self) -> int:
        """Replies on the reported side that gave no probabilities. They are wrong, and never accepted."""
        return len(unusable_items(*self.origin)) if self.origin else 0

    def coverage(self, accepted: float) -> float:
        return accepted / (len(self.test) + self.unusable)

    @cached_property
    def versions(self) -> dict[str, Predictions]:
        """The predictions as they came, and calibrated by a fit that never saw the row in question."""
        raw = self.data
        if raw.probabilities is None or self.scaling is None:
            return {"raw": raw}
        scaled = self.scaling(self._unrounded)
        for fold in range(FOLDS) if not len(self.fit) else ():
            own = self.test % FOLDS == fold
            scaled[own] = self._fitted(~own)(self._unrounded[own])
        return {"raw": raw, "calibrated": Predictions.of(raw.options, scaled, raw.gold, raw.texts)}

    @property
    def operating(self) -> Predictions:
        """What thresholds apply to. Without rows set aside for the fit, only raw scores can carry a guarantee."""
        return self.versions.get("calibrated", self.data) if len(self.fit) else self.data

    @cached_property
    def guarantee(self) -> abstention.Guarantee:
        if not len(self.choose):
            return abstention.Guarantee(
                self.risk,
                self.confidence,
                0,
                None,
                abstention.fewest_accepted(self.risk, self.confidence),
            )
        return abstention.guarantee(
            *self.operating.outcomes(self.choose), self.risk, self.confidence
        )

    @cached_property
    def conformal_cutoff(self) -> float | None:
        own = self.operating
        if own.probabilities is None or own.labels is None:
            return None
        return abstention.conformal_cutoff(
            own.probabilities[self.choose], own.labels[self.choose], self.risk
        )

    @cached_property
    def measures(self) -> dict[str, dict[str, Any]]:
        """Per version: each measure, its 95% interval, and the ECE of a perfect model on this many rows."""
        measures = {}
        for name, own in self.versions.items():
            stated, correct = own.outcomes(self.test)
            found = {"accuracy": mean_interval(np.pad(correct, (0, self.unusable)))}
            if own.probabilities is not None and own.labels is not None:
                for key, loss in {"nll": calibration.nll, "brier": calibration.brier}.items():
                    mean, low, high = mean_interval(
                        loss(own.probabilities[self.test], own.labels[self.test])
                    )
                    found[key] = mean, max(low, 0.0), high
            errors = calibration.calibration_error(stated, correct, self.bins)
            intervals = zip(*calibration.error_intervals(stated, correct, self.bins), strict=True)
            for key, value, (low, high) in zip(("ece", "mce"), errors, intervals, strict=True):
                found[key] = value, low, high
            measures[name] = {key: found[key][0] if key in found else None for key in MEASURES} | {
                "intervals": {key: values[1:] for key, values in found.items()},
                "ece_floor": calibration.ece_floor(stated, self.bins),
            }
        return measures

    @property
    def rows(self) -> tuple[Floats, Flags]:
        """The confidence that thresholds apply to, and whether the answer was right, for each reported row."""
        return self.operating.outcomes(self.test)

    @property
    def scores(self) -> str:
        return "raw" if self.operating is self.data else "calibrated"

    @property
    def table(self) -> Table:
        return views.measures_table(self)

    @property
    def abstention_table(self) -> Table:
        return views.abstention_table(self)

    def plot(self, width: str = "two") -> Plot:
        """Reliability diagrams, before and after."""
        return views.reliability_plot(self, width)

    def risk_plot(self, width: str = "one") -> Plot:
        return views.risk_plot(self, width)

    def save(self, path: str | Path, guaranteed: bool = True) -> Path:
        """Save for `load_calibration`, with the guaranteed threshold or else the fixed one."""
        if (
            not self.origin
            or "task" not in self.origin[0].about
            or not self.scaling
            or not len(self.fit)
        ):
            raise InputError(
                "Only a calibration of a decisions.score() run can be saved, since it is tied to its model and prompt."
            )
        from caseeval.studies.decisions import decider

        threshold = self.guarantee.threshold if guaranteed else self.threshold
        promise = str(self.guarantee) if guaranteed else "A fixed threshold promises nothing."
        return decider.save(
            path, *self.origin, self.scaling, threshold, promise, self.conformal_cutoff or 0.0
        )

    def to_json(self) -> dict[str, Any]:
        versions = {
            name: self.measures.get(name, dict.fromkeys(MEASURES)) for name in ("raw", "calibrated")
        }
        facts = {
            "rows": len(self.test),
            "fit_rows": len(self.fit),
            "unusable": self.unusable,
            "bias": self.scaling and self.scaling.bias,
            "guarantee": vars(self.guarantee) | {"scores": self.scores},
            "conformal_cutoff": self.conformal_cutoff,
            "caveat": self.caveat or None,
        }
        return plain({"temperature": self.temperature, **versions, **facts})

    def __repr__(self) -> str:
        return f"{self.table!r}\n\n{self.abstention_table!r}"

    def _repr_html_(self) -> str:
        return self.table._repr_html_() + self.abstention_table._repr_html_()
