"""The stopping rule in seeded simulation: calls used, false verdicts and coverage.

Scores are drawn at random, with a fifth of the pairs discordant. The order of the items, the
decision at each look and the final test are the package's own.
"""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import Result, show

from caseeval.analysis.difference import Difference, adjusted
from caseeval.analysis.estimators import Mean
from caseeval.analysis.pairing import Pairs, Trials
from caseeval.analysis.stopping import ALPHA, ending, looks_of
from caseeval.readers.rows import Row
from caseeval.scores import share
from caseeval.stats.sequential import LOOKS

RANDOM = np.random.default_rng(0)
DISCORDANT = 0.2
ORDERS = 20  # seeds of the items' order, used in turn
METRIC = share("correct")


class Scene(NamedTuple):
    name: str
    gain: float = 0.0
    arms: int = 2
    cluster_size: int = 1
    is_sorted: bool = False  # the gains come first in the file, and the losses last
    items: int = 10_000
    most_used: float | None = None  # the target for the median share of the calls


SCENES = (
    Scene("a gain of 5 points", gain=0.05, most_used=0.2),
    Scene("a gain of 2 points", gain=0.02),
    Scene("no gain", most_used=0.6),
    Scene("no gain, four arms", arms=4),
    Scene("no gain, clusters of 10", cluster_size=10),
    Scene("no gain, a sorted file", is_sorted=True),
    Scene("a gain of 5 points, 200 clusters of 10", gain=0.05, cluster_size=10, items=2000),
)


class Outcome(NamedTuple):
    used: float
    significant: bool
    covered: float


def luck(scene: Scene) -> np.ndarray:
    """Uniform numbers. Half of a cluster's items share theirs."""
    own = RANDOM.random(scene.items)
    shared = RANDOM.random(scene.items // scene.cluster_size).repeat(scene.cluster_size)
    return np.where(RANDOM.random(scene.items) < 0.5, shared, own)


def scores(scene: Scene) -> np.ndarray:
    """A row per arm, the baseline first."""
    base = luck(scene) < 0.5
    rises, falls = DISCORDANT + scene.gain, DISCORDANT - scene.gain
    others = [
        np.where(base, luck(scene) > falls, luck(scene) < rises) for _ in range(scene.arms - 1)
    ]
    drawn = np.array([base, *others], float)
    return drawn[:, np.argsort(drawn[0] - drawn[1])] if scene.is_sorted else drawn


def pairs(base: np.ndarray, other: np.ndarray, cluster: np.ndarray) -> Pairs:
    items, scores = np.arange(len(base)), np.r_[base, other]
    frame = pd.DataFrame(
        {"at": np.r_[items, items], "score": scores, "least": scores, "most": scores}
    )
    trials = Trials(frame, METRIC, pd.Index(items), cluster, items, {}, np.zeros_like(items))
    return Pairs(trials, items, items + len(base), cluster, is_single=True)


def stopped(all_pairs: Pairs, looks: np.ndarray, alpha: float) -> Difference:
    for look in range(1, LOOKS + 1):
        seen = all_pairs.where(looks <= look)
        if look == LOOKS or ending(Difference(seen, Mean()), look, alpha):
            break
    return Difference(seen, Mean(), look=look)


def outcomes(scene: Scene, draws: int) -> Iterator[Outcome]:
    cluster = np.arange(scene.items) // scene.cluster_size
    items = {str(at): Row({"cluster": own}) for at, own in enumerate(cluster)}
    orders = [np.array(list(looks_of(items, seed).values())) for seed in range(ORDERS)]
    for draw in range(draws):
        base, *others = scores(scene)
        looks, alpha = orders[draw % ORDERS], ALPHA / len(others)
        family = [stopped(pairs(base, other, cluster), looks, alpha) for other in others]
        sizes = [len(own.pairs) for own in family]
        yield Outcome(
            used=(sum(sizes) + max(sizes)) / (scene.arms * scene.items),
            significant=any(
                own.is_significant for own in adjusted([own.ruling() for own in family])
            ),
            covered=np.mean([own.test.ci_low <= scene.gain <= own.test.ci_high for own in family]),
        )


def results(draws: int) -> Iterator[Result]:
    for scene in SCENES:
        found = pd.DataFrame(outcomes(scene, draws))
        used, significant = found["used"].median(), found["significant"].mean()
        calls = Result(f"{scene.name}: median share of the calls", f"{used:.0%}")
        if scene.most_used:
            calls = calls._replace(
                target=f"at most {scene.most_used:.0%}", met=used <= scene.most_used
            )
        yield calls
        verdicts = Result(f"{scene.name}: significant", f"{significant:.1%}")
        yield (
            verdicts
            if scene.gain
            else verdicts._replace(target="at most 6%", met=significant <= 0.06)
        )
        covered = found["covered"].mean()
        yield Result(
            f"{scene.name}: coverage", f"{covered:.1%}", "at least 93.5%", covered >= 0.935
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    draws = parser.parse_args().draws
    show(results(draws), f"{draws} draws of each scene.")
