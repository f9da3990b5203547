"""How well probabilities match outcomes, and how to rescale them so that they do."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from caseeval.stats.intervals import Floats

Labels = NDArray[np.int64]
Flags = NDArray[np.bool_]
BINS = 15
TINY = 1e-300
RESAMPLES = 500
TEMPERATURES = (0.02, 50.0)


@dataclass(frozen=True)
class Scaling:
    """softmax(log p / temperature + bias). With no bias, the winner never changes."""

    temperature: float = 1.0
    bias: tuple[float, ...] | None = None

    def __call__(self, probabilities: Floats) -> Floats:
        logits = np.log(np.maximum(probabilities, TINY)) / self.temperature
        return special.softmax(logits + np.array(self.bias or 0.0), axis=-1)


def fit_scaling(probabilities: Floats, labels: Labels, bias: bool = False) -> Scaling:
    """Temperature scaling by least NLL (Guo et al. 2017), optionally with a bias per option."""
    logits, truth = np.log(np.maximum(probabilities, TINY)), np.eye(probabilities.shape[1])[labels]

    def loss(x: Floats) -> tuple[float, Floats]:  # convex in x = (1 / temperature, biases)
        fitted = special.log_softmax(logits * x[0] + x[1:], axis=1)
        excess = np.exp(fitted) - truth
        # A weak prior keeps the bias of an option with no examples finite.
        value = -(fitted * truth).sum() + (x[1:] ** 2).sum() / 200
        return value, np.r_[(excess * logits).sum(), excess.sum(0) + x[1:] / 100]

    bounds = [
        (1 / TEMPERATURES[1], 1 / TEMPERATURES[0]),
        *[(None, None) if bias else (0, 0)] * logits.shape[1],
    ]
    x = optimize.minimize(
        loss, np.r_[1.0, np.zeros(logits.shape[1])], jac=True, bounds=bounds, tol=1e-12
    ).x
    return Scaling(float(1 / x[0]), tuple(x[1:].tolist()) if bias else None)


def centring(probabilities: Floats) -> Scaling:
    """Remove each option's mean log-probability. It needs no labels, and assumes balanced classes."""
    return Scaling(1.0, tuple((-np.log(np.maximum(probabilities, TINY)).mean(0)).tolist()))


def nll(probabilities: Floats, labels: Labels) -> Floats:
    """Per row, in nats. A probability of zero costs 34.5, as if it were 1e-15."""
    return -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], 1e-15))


def brier(probabilities: Floats, labels: Labels) -> Floats:
    """Per row, summed over the options. For two options this is twice the binary Brier score."""
    return ((probabilities - np.eye(probabilities.shape[1])[labels]) ** 2).sum(1)


def reliability(
    confidence: Floats, correct: Flags, bins: int = BINS
) -> tuple[Floats, Floats, Floats]:
    """The count, mean confidence and accuracy of each non-empty, equal-width (low, high] bin."""
    index = np.clip(
        np.searchsorted(np.arange(bins + 1) / bins, confidence, side="left") - 1, 0, bins - 1
    )
    counts = np.bincount(index, minlength=bins).astype(float)
    used = counts > 0
    totals = [
        np.bincount(index, values, bins)[used] / counts[used] for values in (confidence, correct)
    ]
    return counts[used], totals[0], totals[1]


def calibration_error(confidence: Floats, correct: Flags, bins: int = BINS) -> tuple[float, float]:
    """The expected and the maximum calibration error of the top label (Naeini et al. 2015)."""
    counts, stated, actual = reliability(confidence, correct, bins)
    gaps = np.abs(stated - actual)
    return float(gaps @ counts / counts.sum()), float(gaps.max())


def error_intervals(confidence: Floats, correct: Flags, bins: int = BINS) -> Floats:
    """Percentile bootstrap intervals, as [[ECE low, high], [MCE low, high]]. Both measures are biased upward."""
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(correct), size=len(correct)) for _ in range(RESAMPLES))
    return np.quantile(
        [calibration_error(confidence[d], correct[d], bins) for d in draws], [0.025, 0.975], axis=0
    ).T


def ece_floor(confidence: Floats, bins: int = BINS) -> float:
    """The mean ECE that a perfectly calibrated model with these confidences would show on this many rows."""
    rng = np.random.default_rng(0)
    outcomes = (rng.random(len(confidence)) < confidence for _ in range(RESAMPLES))
    return float(np.mean([calibration_error(confidence, outcome, bins)[0] for outcome in outcomes]))
