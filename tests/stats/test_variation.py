import numpy as np
import pytest

from caseeval.stats.heterogeneity import Group, Levels, heterogeneity_p, over_levels


def group(changes, first=0):
    return Group(changes, range(first, first + len(changes)), changes.mean(), changes.mean())


@pytest.mark.parametrize("sizes", [[32, 32], [32] * 10, [8, 16, 32, 200]])
def test_equal_slices_are_seldom_said_to_differ(sizes):
    rng, starts = np.random.default_rng(0), np.cumsum([0, *sizes])

    def slices():
        return [rng.choice([1.0, -1, 0], size, p=[0.17, 0.03, 0.8]) for size in sizes]

    p_values = [heterogeneity_p(list(map(group, slices(), starts))) for _ in range(250)]
    assert np.mean(np.array(p_values) < 0.05) <= 0.06


def test_the_interval_for_models_like_these_allows_for_their_shared_items():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        changes = rng.normal(0, 0.05, (6, 1)) + rng.normal(0, 0.3, 32) + rng.normal(0, 0.2, (6, 32))
        levels = Levels.of_groups(list(map(group, changes)))
        low, high = over_levels(levels.means.mean(), [levels]).interval(0.95)
        covered.append(low <= 0 <= high)
    assert np.mean(covered) >= 0.935
