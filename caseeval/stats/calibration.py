"""How well probabilities match outcomes, and how to rescale them so that they do.

`probabilities` is (rows, options), and `labels` has the column of each row's right option.
`confidence` has the probability of each row's answer, and `correct` whether it was right.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from caseeval.stats.intervals import Bounds, Floats, mean_interval
from caseeval.stats.resampling import resamples

Labels = NDArray[np.int64]
Flags = NDArray[np.bool_]
BINS = 15
RESAMPLES = 500
TAIL = 0.025
LOWEST_TEMPERATURE = 0.02
HIGHEST_TEMPERATURE = 50.0
BIAS_VARIANCE = 100  # a weak prior, which keeps the bias of an option with no examples finite


@dataclass(frozen=True)
class Scaling:
    """softmax(log p / temperature + bias). With no bias, the winner never changes."""

    temperature: float = 1.0
    bias: tuple[float, ...] | None = None

    def __call__(self, probabilities: Floats) -> Floats:
        logits = _logits(probabilities) / self.temperature
        return special.softmax(logits + np.array(self.bias or 0.0), axis=-1)


def fit_scaling(probabilities: Floats, labels: Labels, bias: bool = False) -> Scaling:
    """Temperature scaling by least NLL (Guo et al. 2017), and with `bias` a bias per option."""
    options = probabilities.shape[1]
    logits = _logits(probabilities)
    truth = np.eye(options)[labels]

    def loss_and_gradient(x: Floats) -> tuple[float, Floats]:
        sharpness, biases = x[0], x[1:]  # The loss is convex in 1 / temperature.
        fitted = special.log_softmax(logits * sharpness + biases, axis=1)
        loss = -(fitted * truth).sum() + (biases**2).sum() / (2 * BIAS_VARIANCE)
        excess = np.exp(fitted) - truth
        return loss, np.r_[(excess * logits).sum(), excess.sum(0) + biases / BIAS_VARIANCE]

    sharpness_bounds = (1 / HIGHEST_TEMPERATURE, 1 / LOWEST_TEMPERATURE)
    bias_bounds = (None, None) if bias else (0, 0)
    best = optimize.minimize(
        loss_and_gradient,
        np.r_[1.0, np.zeros(options)],
        jac=True,
        bounds=[sharpness_bounds] + [bias_bounds] * options,
        tol=1e-12,
    )
    sharpness, *biases = best.x.tolist()
    return Scaling(1 / sharpness, tuple(biases) if bias else None)


def centring(probabilities: Floats) -> Scaling:
    """Remove each option's mean log-probability. It needs no labels, but balanced classes."""
    biases = -_logits(probabilities).mean(0)
    return Scaling(1.0, tuple(biases.tolist()))


def of_label(probabilities: Floats, labels: Labels) -> Floats:
    """The probability that each row gives to its right option."""
    return probabilities[np.arange(len(labels)), labels]


def nll(probabilities: Floats, labels: Labels) -> Floats:
    """Per row, in nats. A probability of zero costs 34.5, as if it were 1e-15."""
    return -np.log(np.maximum(of_label(probabilities, labels), 1e-15))


def brier(probabilities: Floats, labels: Labels) -> Floats:
    """Per row, summed over the options. For two options this is twice the binary Brier score."""
    truth = np.eye(probabilities.shape[1])[labels]
    return ((probabilities - truth) ** 2).sum(1)


def calibration_error(confidence: Floats, correct: Flags, bins: int = BINS) -> tuple[float, float]:
    """The expected and the maximum calibration error of the top label (Naeini et al. 2015)."""
    index = bin_index(confidence, bins)
    used, rows = np.unique_counts(index)
    stated, accuracy = (np.bincount(index, own)[used] / rows for own in (confidence, correct))
    gaps = np.abs(stated - accuracy)
    return float(gaps @ rows / rows.sum()), float(gaps.max())


def ece_interval(
    confidence: Floats, correct: Flags, bins: int = BINS, clusters: Labels | None = None
) -> Bounds:
    """A 95% interval for the ECE that endless rows would give in these bins.

    Noise in a bin looks like a gap, so the ECE that is seen runs high. It overstates by no more
    than the ECE of the noise alone, and understates by no more than the noise of one mean.
    """
    index, gaps = bin_index(confidence, bins), (confidence - correct) / len(correct)
    units = np.arange(len(gaps)) if clusters is None else np.unique_inverse(clusters)[1]
    count, seen = units.max() + 1, np.bincount(index, gaps)
    resampled = np.array(
        [np.bincount(index, gaps * own[units]) for batch in resamples(count) for own in batch]
    )
    of_noise = np.abs(resampled - seen).sum(axis=1), _errors_if_perfect(confidence, bins)
    overstated = max(np.quantile(errors, 1 - TAIL) for errors in of_noise)
    error = max(np.std(resampled @ np.sign(seen)), np.linalg.norm(gaps))
    unseen = 1 - TAIL ** (1 / count)  # the share of confident errors that a sample could miss
    understated = math.hypot(special.stdtrit(max(count - 1, 1), 1 - TAIL) * error, unseen)
    ece = float(np.abs(seen).sum())
    return max(ece - float(overstated), 0.0), min(ece + understated, 1.0)


def mce_interval(
    confidence: Floats, correct: Flags, bins: int = BINS, clusters: Labels | None = None
) -> Bounds:
    """A 95% interval for the largest gap of a bin that holds any rows. The bins share the 5%."""
    index = bin_index(confidence, bins)
    used = np.unique(index)
    least, most = 0.0, 0.0
    for rows in (index == own for own in used):
        names = None if clusters is None else clusters[rows].tolist()
        _, low, high = mean_interval(correct[rows], names, 1 - 2 * TAIL / len(used))
        stated = float(confidence[rows].mean())
        least = max(least, low - stated, stated - high)
        most = max(most, high - stated, stated - low)
    return least, most


def ece_floor(confidence: Floats, bins: int = BINS) -> float:
    """The mean ECE that a perfectly calibrated model with these confidences would show."""
    return float(np.mean(_errors_if_perfect(confidence, bins)))


def _errors_if_perfect(confidence: Floats, bins: int) -> list[float]:
    rng, index = np.random.default_rng(0), bin_index(confidence, bins)
    gaps = (confidence - (rng.random(len(index)) < confidence) for _ in range(RESAMPLES))
    return [np.abs(np.bincount(index, own)).sum() / len(index) for own in gaps]


def bin_index(confidence: Floats, bins: int) -> Labels:
    """The bins have equal widths, and each is (low, high]."""
    edges = np.arange(bins + 1) / bins
    return np.clip(np.searchsorted(edges, confidence, side="left") - 1, 0, bins - 1)


def _logits(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, 1e-300))
