"""Every interval and test, in seeded simulation: coverage, false verdicts and agreement.

A value is covered when neither one-sided test rejects it, which is how the intervals are made.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import Result, show
from scipy import special, stats

import caseeval as ce
from caseeval.metrics.f1 import ClassF1
from caseeval.metrics.statistic import Sample
from caseeval.stats.calibration import ece_interval, mce_interval
from caseeval.stats.intervals import UNBOUNDED, Floats, mean_interval
from caseeval.stats.paired import Paired, paired
from caseeval.stats.resampling import Counts, Resampled, Weighed, paired_resamples

RANDOM = np.random.default_rng(0)
POPULATION = 2_000_000  # items from which a scene's truth is read
TAIL = 0.025
Scene = Callable[[int], tuple[Floats, Floats]]  # both sides' scores, a row per cluster


def yes_no(gain: float, loss: float, size: int = 1, together: float = 0.0) -> Scene:
    """`together` is the share of a cluster's items that move as one."""

    def draw(clusters: int) -> tuple[Floats, Floats]:
        own, shared = RANDOM.random((clusters, size)), RANDOM.random((clusters, 1))
        luck = np.where(RANDOM.random(own.shape) < together, shared, own)
        return (luck > 1 - loss) * 1.0, (luck < gain) * 1.0

    return draw


def beta(first: tuple[float, float], second: tuple[float, float], tied: float = 0.0) -> Scene:
    def draw(clusters: int) -> tuple[Floats, Floats]:
        base, other = (RANDOM.beta(*shape, (clusters, 1)) for shape in (first, second))
        return base, np.where(RANDOM.random(base.shape) < tied, base, other)

    return draw


def ratings(first: list[float], second: list[float]) -> Scene:
    def draw(clusters: int) -> tuple[Floats, Floats]:
        base, other = (RANDOM.choice(5, (clusters, 1), p=own) / 4 for own in (first, second))
        return base, other

    return draw


def wrecking(share: float, loss: float) -> Scene:
    """Most clusters gain a little and `share` of them lose much, so that the mean change is 0."""

    def draw(clusters: int) -> tuple[Floats, Floats]:
        base = np.full((clusters, 1), 0.85)
        gain = RANDOM.uniform(0.5, 1.5, base.shape) * loss * share / (1 - share)
        return base, base + np.where(RANDOM.random(base.shape) < share, -loss, gain)

    return draw


CLUSTERED = [
    yes_no(gain, loss, size, together)
    for gain, loss in ((0.1, 0.1), (0.02, 0.07), (0.3, 0.05))
    for size, together in ((4, 0.0), (4, 0.8))
]
BOUNDED = [
    beta((2, 2), (2, 2)),
    beta((5, 1), (2, 2)),
    beta((0.3, 0.3), (0.3, 0.3), tied=0.8),
    beta((20, 1), (0.5, 0.5), tied=0.9),
    beta((0.2, 3), (0.5, 2), tied=0.5),
    ratings([0.02, 0.03, 0.05, 0.2, 0.7], [0.02, 0.03, 0.05, 0.2, 0.7]),
    ratings([0, 0, 0.05, 0.15, 0.8], [0.08, 0, 0, 0.02, 0.9]),
]
LOPSIDED = [wrecking(0.1, 0.8), wrecking(0.05, 0.8), wrecking(0.2, 0.3)]


class Misses(NamedTuple):
    """The shares of intervals that lie wholly above the truth, and wholly below it."""

    above: float
    below: float


@cache
def truths(scene: Scene) -> tuple[float, float]:
    """The other side's mean, and the difference. One within simulation error of 0 is 0."""
    base, other = scene(POPULATION)
    difference = float((other - base).mean())
    return float(other.mean()), difference if abs(difference) > 1e-3 else 0.0


def flat(scores: Floats) -> tuple[Floats, list[int]]:
    return scores.ravel(), np.indices(scores.shape)[0].ravel().tolist()


def tested(scene: Scene, clusters: int) -> Paired:
    base, other = scene(clusters)
    return paired(base.ravel(), *flat(other), bounds=(0, 1))


def sides_missed(test: Paired, truth: float) -> tuple[bool, bool]:
    return test.p_above(truth) < TAIL, test.p_below(truth) < TAIL


def difference_misses(scene: Scene, clusters: int, draws: int) -> Misses:
    _, truth = truths(scene)
    missed = [sides_missed(tested(scene, clusters), truth) for _ in range(draws)]
    return Misses(*np.mean(missed, axis=0))


def mean_misses(scene: Scene, clusters: int, draws: int) -> Misses:
    truth, _ = truths(scene)
    _, low, high = np.transpose(
        [mean_interval(*flat(scene(clusters)[1]), bounds=(0, 1)) for _ in range(draws)]
    )
    return Misses(np.mean(low > truth), np.mean(high < truth))


def covers(measure: str, misses: list[Misses]) -> Result:
    """A false verdict, at zero or at a margin, is a miss: so there are no more of those."""
    shares = [1 - sum(own) for own in misses]
    one_side = max(map(max, misses))
    measured = f"{min(shares):.1%} to {max(shares):.1%}; {one_side:.1%} missed on one side"
    return Result(measure, measured, "93.5%; 6%", min(shares) >= 0.935 and one_side <= 0.06)


def tables(n: int) -> pd.DataFrame:
    """Every yes/no table of n pairs. An upper limit is the mirrored table's lower one, negated."""
    tests = {}
    for gained in range(n + 1):
        for lost in range(n + 1 - gained):
            change = np.repeat([1, -1, 0], [gained, lost, n - gained - lost])
            tests[gained, lost] = paired(change < 0, change > 0)
    rows = [
        (gained, lost, n, test.p_value, test.ci_low, -tests[lost, gained].ci_low)
        for (gained, lost), test in tests.items()
    ]
    return pd.DataFrame(rows, columns=["gained", "lost", "n", "p", "low", "high"])


def released_widths(tests: pd.DataFrame) -> pd.Series:
    """Of Bonett and Price's interval, which version 0.1 gave."""
    up, down = (tests.gained + 1) / (tests.n + 2), (tests.lost + 1) / (tests.n + 2)
    half = stats.norm.isf(TAIL) * np.sqrt((up + down - (up - down) ** 2) / (tests.n + 2))
    seen = (tests.gained - tests.lost) / tests.n
    return (up - down + half).clip(seen, 1) - (up - down - half).clip(-1, seen)


def exact_misses(tests: pd.DataFrame, gain: float, loss: float) -> Misses:
    counts = np.c_[tests.gained, tests.lost, tests.n - tests.gained - tests.lost]
    chances = stats.multinomial.pmf(counts, tests.n[0], [gain, loss, 1 - gain - loss])
    return Misses(chances @ (tests.low > gain - loss), chances @ (tests.high < gain - loss))


def every_table(most: int) -> Iterator[Result]:
    by_size = {n: tables(n) for n in range(1, most + 1)}
    tests = pd.concat(by_size.values(), ignore_index=True)
    wrong = ((tests.p < 0.05) != ((tests.low > 0) | (tests.high < 0))).sum()
    name = f"every yes/no table up to n = {most}"
    yield Result(f"{name}: disagreements", f"{wrong} of {len(tests):,}", "0", not wrong)
    ratio = ((tests.high - tests.low) / released_widths(tests)).mean()
    yield Result(f"{name}: mean width over 0.1's", f"{ratio:.3f}×", "1.2×", ratio <= 1.2)
    shares = (0, 0.01, 0.03, 0.05, 0.1, 0.2, 0.3, 0.45)
    misses = [
        exact_misses(by_size[n], gain, loss)
        for n in {min(32, most), most}
        for gain in shares
        for loss in shares
    ]
    yield covers("difference, yes/no pairs (exact)", misses)


def means(draws: int) -> Iterator[Result]:
    families = {
        "clustered yes/no": (CLUSTERED, (8, 32, 100)),
        "bounded": (BOUNDED, (32, 100)),
        "pass@k": ([passes(1, (0, 0)), passes(5, (0, 1)), passes(8, (4, 3))], (32, 100)),
        "rare large losses": (LOPSIDED, (32, 100)),
    }
    for name, (scenes, sizes) in families.items():
        settings = [(scene, clusters, draws) for scene in scenes for clusters in sizes]
        yield covers(f"difference, {name}", [difference_misses(*own) for own in settings])
        yield covers(f"one mean, {name}", [mean_misses(*own) for own in settings])


def passes(k: int, skills: tuple[float, float], repeats: int = 10) -> Scene:
    """Each item's pass@k, by the closed form."""

    def draw(items: int) -> tuple[Floats, Floats]:
        ease = RANDOM.normal(0, 2, (items, 1))
        failures = (RANDOM.binomial(repeats, special.expit(-ease - own)) for own in skills)
        base, other = (1 - special.comb(own, k) / special.comb(repeats, k) for own in failures)
        return base, other

    return draw


class Classes(NamedTuple):
    """Each arm copies the gold label with the chance of its skill, and else guesses."""

    shares: tuple[float, ...]
    skills: tuple[float, float]
    size: int = 1  # of a cluster, whose items share their gold label and their luck

    def samples(self, clusters: int) -> tuple[Sample, Sample]:
        cluster = np.arange(clusters).repeat(self.size)
        gold = RANDOM.choice(len(self.shares), clusters, p=self.shares)[cluster]
        shared = RANDOM.random(clusters)

        def sample(skill: float) -> Sample:
            luck = np.where(RANDOM.random(clusters) < 0.5, shared, RANDOM.random(clusters))
            guessed = RANDOM.integers(len(self.shares), size=len(gold))
            guess = np.where(luck[cluster] < skill, gold, guessed)
            rows = {"gold": gold, "guess": guess, "score": gold == guess, "unit": cluster}
            return Sample(MACRO_F1, [pd.DataFrame(rows)], clusters)

        return sample(self.skills[0]), sample(self.skills[1])

    def truth(self, skill: float) -> float:
        shares, guessed = np.array(self.shares), (1 - skill) / len(self.shares)
        return float(np.mean(2 * shares * (skill + guessed) / (shares * (1 + skill) + guessed)))


MACRO_F1 = ClassF1(
    "macro-F1", False, 0, 1, predicted="", gold="", golds=pd.Series(), are_blanks_missing=False
)
CLASSES = [
    Classes((0.5, 0.5), (0.6, 0.6)),
    Classes((0.9, 0.1), (0.9, 0.8)),
    Classes((0.6, 0.3, 0.1), (0.5, 0.75)),
    Classes((0.6, 0.3, 0.1), (0.7, 0.7), size=4),
    Classes((0.5, 0.25, 0.15, 0.05, 0.05), (0.95, 0.9)),
    Classes((0.1,) * 10, (0.6, 0.6)),
]


def f1_misses(scene: Classes, clusters: int, draws: int) -> tuple[Misses, Misses]:
    """Of the difference, and of one arm's value."""
    before, after = map(scene.truth, scene.skills)
    missed = []
    for _ in range(draws):
        base, other = scene.samples(clusters)
        test, (low, high) = other.against(base, 0.95), other.interval(0.95)
        missed.append([sides_missed(test, after - before), (low > after, high < after)])
    of_difference, of_one = np.mean(missed, axis=0)
    return Misses(*of_difference), Misses(*of_one)


def median_of(values: Floats) -> Weighed:
    order = np.argsort(values)

    def on(counts: Counts) -> Floats:
        so_far = counts[:, order].cumsum(axis=1)
        half = so_far[:, -1:] / 2
        middles = (so_far >= half).argmax(axis=1), (so_far > half).argmax(axis=1)
        return values[order][np.array(middles)].mean(axis=0)

    return on


def median_misses(items: int, ratio: float, draws: int) -> tuple[Misses, Misses]:
    """A user's function that is not smooth: the median of lognormal latencies."""
    missed = []
    for _ in range(draws):
        latencies = np.exp(RANDOM.normal(size=items) + RANDOM.normal(0, 0.5, (2, items)))
        latencies[1] *= ratio
        base, other = (Resampled.of(median_of(own), items) for own in latencies)
        test = paired_resamples(base, other, median_of(latencies.ravel()), items, 0.95, UNBOUNDED)
        low, high = other.interval(0.95, UNBOUNDED)
        missed.append([sides_missed(test, ratio - 1), (low > ratio, high < ratio)])
    of_difference, of_one = np.mean(missed, axis=0)
    return Misses(*of_difference), Misses(*of_one)


def statistics(draws: int) -> Iterator[Result]:
    families = {
        "macro-F1": [f1_misses(own, n, draws) for own in CLASSES for n in (32, 200)],
        "a median": [median_misses(n, ratio, draws) for n in (32, 200) for ratio in (1, 1.5)],
    }
    for name, misses in families.items():
        of_differences, of_one = zip(*misses, strict=True)
        yield covers(f"difference, {name}", list(of_differences))
        yield covers(f"one value, {name}", list(of_one))


def calibration_errors(draws: int) -> Iterator[Result]:
    """The model is too sure by `gap` throughout, so that is its true ECE and its true MCE."""

    def misses(rows: int, gap: float, size: int, least: float) -> Floats:
        clusters, missed = np.arange(rows) // size, []
        for _ in range(draws):
            confidence = RANDOM.uniform(least, 1, rows)
            correct = RANDOM.random(rows)[clusters] < confidence - gap
            ends = (
                of(confidence, correct, clusters=clusters) for of in (ece_interval, mce_interval)
            )
            missed.append([(low > gap, high < gap) for low, high in ends])
        return np.mean(missed, axis=0)

    sizes = ((32, 1), (200, 1), (200, 5))
    shapes = ((0, 0.5), (0.03, 0.5), (0.03, 0.98), (0.2, 0.5))
    found = np.array(
        [misses(rows, gap, size, least) for rows, size in sizes for gap, least in shapes]
    )
    for at, name in enumerate(("ECE", "MCE")):
        yield covers(name, [Misses(*own) for own in found[:, at]])


def verdicts(scene: Scene, clusters: int, draws: int) -> pd.Series:
    """The share of each verdict that `compare` gives."""
    given = []
    for _ in range(draws):
        base, other = (own.ravel().clip(0, 1) for own in scene(clusters))
        table = pd.DataFrame({"item": range(clusters), "old": base, "new": other})
        given.append(ce.compare(table).findings[0].verdict)
    return pd.Series(given).value_counts(normalize=True)


def gaining(gain: float) -> Scene:
    """Scores spread over the range, whose changes have a standard deviation of about 0.2."""

    def draw(clusters: int) -> tuple[Floats, Floats]:
        base = RANDOM.uniform(0.2, 0.65, (clusters, 1))
        return base, base + gain + RANDOM.normal(0, 0.2, base.shape).clip(-0.35, 0.35)

    return draw


def hard_cases(draws: int) -> Iterator[Result]:
    for share, clusters in ((0.1, 12), (0.05, 32), (0.1, 32), (0.02, 100)):
        false = 1 - verdicts(wrecking(share, 0.8), clusters, draws).get("unclear", 0)
        name = f"{clusters} clusters, {share:.0%} wrecked, no true change"
        yield Result(name, f"{false:.1%} get a verdict", "at most 6%", false <= 0.06)
    found = verdicts(gaining(0.15), 32, draws).get("better", 0)
    yield Result("a gain of 0.15, n = 32", f"{found:.1%} found", "85%", found >= 0.85)
    for sigma in (1.0, 1.5):
        tests = [paired(np.zeros(30), RANDOM.lognormal(0, sigma, 30)) for _ in range(draws)]
        share = np.mean([not any(sides_missed(own, np.exp(sigma**2 / 2))) for own in tests])
        name = f"lognormal changes, log spread {sigma}, n = 30"
        yield Result(name, f"{share:.1%} covered", "89%", share >= 0.89)


def results(parts: list[str], draws: int, most: int) -> Iterator[Result]:
    for part in parts:
        yield from every_table(most) if part == "tables" else SIMULATED[part](draws)


SIMULATED = {
    "means": means,
    "statistics": statistics,
    "calibration": calibration_errors,
    "hard": hard_cases,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    names = ["tables", *SIMULATED]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--most", type=int, default=60, help="pairs in the largest yes/no table")
    given = parser.parse_args()
    show(results(given.only, given.draws, given.most), f"{given.draws} draws of each setting.")
