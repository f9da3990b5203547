"""Seeded simulations of the paired tests and of the abstention guarantee."""

import numpy as np
from harness import need_shared, show
from scipy import stats
from scipy.special import expit
from statsmodels.stats.contingency_tables import mcnemar

from caseeval.readers.probabilities import read_predictions
from caseeval.stats.abstention import guarantee
from caseeval.stats.paired import paired

DRAWS = 2000
# The baseline's log-odds, the arm's effect on them, and how much a cluster's response to an arm varies.
SCENES = [(0, 0, 1), (0, 0, 4), (3, 0, 0.5), (0, 0.8, 1), (2.5, 1.5, 1), (0, 1.5, 3)]


def draw(rng, n, size, scene):
    base, effect, spread = scene
    cluster = np.arange(n) // size
    level, before, after = rng.normal(size=(3, cluster[-1] + 1))[:, cluster]
    a, b = (
        rng.random(n) < expit(base + level + own)
        for own in (before * spread, effect + after * spread)
    )
    return a.astype(float), b.astype(float), cluster


def standard_p(a, b, cluster, size, rng):
    """statsmodels' exact McNemar test, or with clusters a sign-flip test written out directly."""
    if size == 1:
        return mcnemar([[0, (a > b).sum()], [(b > a).sum(), 0]], exact=True).pvalue
    sums = np.bincount(cluster, b - a)
    return np.mean(np.abs(rng.choice((-1, 1), (4000, len(sums))) @ sums) >= abs(sums.sum()))


def paired_tests():
    rng = np.random.default_rng(0)
    for n in (32, 91, 203):
        for size in (1, 4):
            coverage, alarms, gaps, t_gaps = [], [], [], []
            for scene in SCENES:
                a, b, _ = draw(rng, 2_000_000, size, scene)
                truth = (b - a).mean() if scene[1] else 0
                samples = [draw(rng, n, size, scene) for _ in range(DRAWS)]
                results = [paired(*sample) for sample in samples]
                coverage.append(
                    np.mean([result.ci_low <= truth <= result.ci_high for result in results])
                )
                rejected = np.mean([result.p_value < 0.05 for result in results])
                if not truth:
                    alarms.append(rejected)
                    continue
                gaps.append(
                    np.mean([standard_p(*sample, size, rng) < 0.05 for sample in samples])
                    - rejected
                )
                sums = np.array([np.bincount(cluster, b - a) for a, b, cluster in samples])
                t_gaps.append(np.mean(stats.ttest_1samp(sums, 0, axis=1).pvalue < 0.05) - rejected)
            name = f"n = {n}, {'independent' if size == 1 else f'clusters of {size}'}"
            yield (
                f"{name}: least coverage",
                f"{min(coverage):.1%}",
                "at least 93.5%",
                min(coverage) >= 0.935,
            )
            yield (
                f"{name}: most false positives",
                f"{max(alarms):.1%}",
                "at most 6%",
                max(alarms) <= 0.06,
            )
            yield (
                f"{name}: power behind the exact test",
                f"{max(gaps) * 100:.1f} points",
                "at most 5",
                max(gaps) <= 0.05,
            )
            yield f"{name}: power behind the t-test", f"{max(t_gaps) * 100:.1f} points", "", None


def abstention():
    data, rng = (
        read_predictions(need_shared() / "data/cifar10_probs/cifar10_probs.csv"),
        np.random.default_rng(0),
    )
    correct, broken, accepted = np.array(data.predicted) == np.array(data.gold), [], []
    for _ in range(1000):
        rows = rng.integers(len(correct), size=2000)
        taken = data.confidence >= (
            guarantee(data.confidence[rows], correct[rows]).threshold or np.inf
        )
        broken.append((~correct[taken]).sum() > 0.05 * taken.sum())
        accepted.append(taken.mean())
    yield (
        "guarantee broken, CIFAR-10",
        f"{np.mean(broken):.1%}",
        "at most 5%",
        np.mean(broken) <= 0.05,
    )
    yield "accepted under it", f"{np.mean(accepted):.1%}", "at least 80%", np.mean(accepted) >= 0.8


if __name__ == "__main__":
    show(
        [*paired_tests(), *abstention()], f"The worst of {len(SCENES)} scenes, {DRAWS} draws each."
    )
