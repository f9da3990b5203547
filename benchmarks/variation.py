"""Slices, interactions and pooling, in seeded simulation: false verdicts and coverage."""

import argparse
from collections.abc import Iterator

import numpy as np
from harness import Result, show

from caseeval.stats.heterogeneity import Group, Levels, heterogeneity_p, over_levels
from caseeval.stats.paired import paired

RANDOM = np.random.default_rng(0)
DISCORDANT = 0.2


def yes_no_changes(gains: np.ndarray, luck: np.ndarray) -> np.ndarray:
    """+1, −1 or 0, with these true means. Equal `luck` makes models flip on the same items."""
    discordant = np.maximum(DISCORDANT, np.abs(gains))
    return (luck < (discordant + gains) / 2) * 1.0 - (luck > 1 - (discordant - gains) / 2)


def changes(kind: str, gains: np.ndarray, items: int, shared: float = 0.0) -> np.ndarray:
    """A row per gain, and a column per item."""
    luck = RANDOM.random((len(gains), items))
    luck = np.where(RANDOM.random(luck.shape) < shared, RANDOM.random(items), luck)
    if kind == "yes/no":
        return yes_no_changes(gains[:, None], luck)
    return gains[:, None] + (luck**3 - 0.25) * 0.8  # bounded and skewed, with mean `gains`


def group(values: np.ndarray, first_item: int = 0) -> Group:
    mean = float(values.mean())
    return Group(values, list(range(first_item, first_item + len(values))), mean, mean)


def slices_differ(kind: str, sizes: list[int], gain: float) -> bool:
    starts = np.cumsum([0, *sizes])
    rows = [changes(kind, np.array([gain]), size)[0] for size in sizes]
    return heterogeneity_p(list(map(group, rows, starts))) < 0.05


def factors_interact(kind: str, levels: int, items: int) -> bool:
    rows = changes(kind, np.full(levels, 0.1), items, shared=0.5)
    return heterogeneity_p(list(map(group, rows))) < 0.05


def pooled_covers(kind: str, models: int, items: int, spread: float) -> tuple[bool, bool]:
    """Whether the interval for these models holds their mean, and the wider one the true mean."""
    gains = RANDOM.normal(0.03, spread, models)
    rows = changes(kind, gains, items, shared=0.5)
    means = rows.mean(axis=0)
    test = paired(np.maximum(-means, 0), np.maximum(means, 0), bounds=(0, 1))
    levels = Levels.of_groups(list(map(group, rows)))
    low, high = over_levels(levels.means.mean(), [levels]).interval(0.95)
    is_in_narrow = min(test.p_above(gains.mean()), test.p_below(gains.mean())) >= 0.025
    is_in_either = low <= 0.03 <= high or min(test.p_above(0.03), test.p_below(0.03)) >= 0.025
    return is_in_narrow, is_in_either


def results(draws: int) -> Iterator[Result]:
    kinds = ("yes/no", "bounded")
    layouts = ([32] * 2, [32] * 10, [32] * 60, [8, 16, 32, 200], [200] * 5)
    rates = [
        np.mean([slices_differ(kind, sizes, gain) for _ in range(draws)])
        for kind in kinds
        for sizes in layouts
        for gain in (0, 0.15)
    ]
    yield false_verdicts("equal slices are said to differ", rates)
    rates = [
        np.mean([factors_interact(kind, levels, items) for _ in range(draws)])
        for kind in kinds
        for levels in (2, 6)
        for items in (32, 200)
    ]
    yield false_verdicts("an interaction is reported where there is none", rates)
    covered = np.array(
        [
            np.mean([pooled_covers(kind, models, items, spread) for _ in range(draws)], axis=0)
            for kind in kinds
            for models, items, spread in ((3, 32, 0.05), (12, 32, 0), (6, 200, 0.05))
        ]
    )
    for name, shares in zip(("these models", "models like these"), covered.T, strict=True):
        measured = f"{shares.min():.1%} to {shares.max():.1%}"
        yield Result(f"the interval for {name} covers", measured, "93.5%", shares.min() >= 0.935)


def false_verdicts(measure: str, rates: list[float]) -> Result:
    return Result(measure, f"{min(rates):.1%} to {max(rates):.1%}", "6%", max(rates) <= 0.06)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000)
    draws = parser.parse_args().draws
    show(results(draws), f"{draws} simulations of each setting.")
