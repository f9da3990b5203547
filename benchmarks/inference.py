"""Seeded simulations of the paired tests and of the abstention guarantee."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from harness import Result, need_shared, show
from scipy import stats
from scipy.special import expit
from statsmodels.stats.contingency_tables import mcnemar

from caseeval.readers.probabilities import read_predictions
from caseeval.stats.abstention import guarantee
from caseeval.stats.paired import paired

DRAWS = 2000
POPULATION = 2_000_000  # pairs from which a scene's true difference is read
LEVEL = 0.05


class Scene(NamedTuple):
    base: float  # the baseline's log-odds
    effect: float  # what the other arm adds to them
    spread: float  # how much a cluster's response to an arm varies


class Sample(NamedTuple):
    baseline: np.ndarray
    other: np.ndarray
    clusters: np.ndarray

    @property
    def cluster_sums(self) -> np.ndarray:
        return np.bincount(self.clusters, self.other - self.baseline)


SCENES = [
    Scene(base=0, effect=0, spread=1),
    Scene(base=0, effect=0, spread=4),
    Scene(base=3, effect=0, spread=0.5),
    Scene(base=0, effect=0.8, spread=1),
    Scene(base=2.5, effect=1.5, spread=1),
    Scene(base=0, effect=1.5, spread=3),
]


def draw(rng: np.random.Generator, n: int, cluster_size: int, scene: Scene) -> Sample:
    clusters = np.arange(n) // cluster_size
    ease, before, after = rng.normal(size=(3, clusters[-1] + 1))[:, clusters]

    def outcomes(shift: np.ndarray) -> np.ndarray:
        return (rng.random(n) < expit(scene.base + ease + shift)).astype(float)

    baseline = outcomes(before * scene.spread)
    other = outcomes(scene.effect + after * scene.spread)
    return Sample(baseline, other, clusters)


def exact_p(rng: np.random.Generator, sample: Sample, cluster_size: int) -> float:
    """statsmodels' exact McNemar test, or with clusters a sign-flip test written out directly."""
    if cluster_size == 1:
        lost = (sample.baseline > sample.other).sum()
        gained = (sample.other > sample.baseline).sum()
        return mcnemar([[0, lost], [gained, 0]], exact=True).pvalue
    sums = sample.cluster_sums
    signs = rng.choice((-1, 1), (4000, len(sums)))
    return np.mean(np.abs(signs @ sums) >= abs(sums.sum()))


def paired_test(rng: np.random.Generator, n: int, cluster_size: int) -> Iterator[Result]:
    """The worst that `paired` does in any scene."""
    coverages, false_positives, behind_exact, behind_t = [], [], [], []
    for scene in SCENES:
        population = draw(rng, POPULATION, cluster_size, scene)
        truth = (population.other - population.baseline).mean() if scene.effect else 0
        samples = [draw(rng, n, cluster_size, scene) for _ in range(DRAWS)]
        tests = [paired(*sample) for sample in samples]
        coverages.append(np.mean([test.ci_low <= truth <= test.ci_high for test in tests]))
        rejected = np.mean([test.p_value < LEVEL for test in tests])
        if scene.effect:
            exact = np.array([exact_p(rng, sample, cluster_size) for sample in samples])
            t_test = stats.ttest_1samp([sample.cluster_sums for sample in samples], 0, axis=1)
            behind_exact.append(np.mean(exact < LEVEL) - rejected)
            behind_t.append(np.mean(t_test.pvalue < LEVEL) - rejected)
        else:
            false_positives.append(rejected)

    design = "independent" if cluster_size == 1 else f"clusters of {cluster_size}"
    name = f"n = {n}, {design}"
    coverage, alarms, gap = min(coverages), max(false_positives), max(behind_exact)
    yield Result(f"{name}: least coverage", f"{coverage:.1%}", "at least 93.5%", coverage >= 0.935)
    yield Result(f"{name}: most false positives", f"{alarms:.1%}", "at most 6%", alarms <= 0.06)
    yield Result(
        f"{name}: power behind the exact test", f"{gap * 100:.1f} points", "at most 5", gap <= 0.05
    )
    yield Result(f"{name}: power behind the t-test", f"{max(behind_t) * 100:.1f} points")


def abstention() -> Iterator[Result]:
    """Choose thresholds on samples of CIFAR-10's predictions, and hold each against all of them."""
    rng = np.random.default_rng(0)
    data = read_predictions(need_shared() / "data/cifar10_probs/cifar10_probs.csv")
    correct = np.array(data.predicted) == np.array(data.gold)
    breaches, coverages = [], []
    for _ in range(1000):
        rows = rng.integers(len(correct), size=2000)
        threshold = guarantee(data.confidence[rows], correct[rows]).threshold
        accepted = data.confidence >= (np.inf if threshold is None else threshold)
        errors = (accepted & ~correct).sum()
        breaches.append(errors > 0.05 * accepted.sum())
        coverages.append(accepted.mean())
    broken, coverage = np.mean(breaches), np.mean(coverages)
    yield Result("guarantee broken, CIFAR-10", f"{broken:.1%}", "at most 5%", broken <= 0.05)
    yield Result("accepted under it", f"{coverage:.1%}", "at least 80%", coverage >= 0.8)


def main() -> Iterator[Result]:
    rng = np.random.default_rng(0)
    for n in (32, 91, 203):
        for cluster_size in (1, 4):
            yield from paired_test(rng, n, cluster_size)
    yield from abstention()


if __name__ == "__main__":
    show(main(), f"The worst of {len(SCENES)} scenes, {DRAWS} draws each.")
