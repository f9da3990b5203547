"""Does a win hold? `best`, seeds and the average of data sets, in seeded simulations."""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from harness import SHARED, Result, show

import caseeval as ce

Rng = np.random.Generator


def long(scores: np.ndarray, level: str = "") -> pd.DataFrame:
    """From scores by arm, perhaps by level, and by item."""
    names = ["arm", *filter(None, [level]), "item"]
    index = pd.MultiIndex.from_product(map(range, scores.shape), names=names)
    return pd.DataFrame({"correct": scores.ravel().astype(int)}, index).reset_index()


def alike(rng: Rng, shape: tuple[int, ...], gains: np.ndarray | float) -> np.ndarray:
    """Scores that share the items' difficulty, so that any two disagree on a fifth."""
    shared = rng.random(shape[-1])
    return np.where(rng.random(shape) < 0.225, rng.random(shape), shared) < 0.5 + gains


def choosing(draws: int) -> Iterator[Result]:
    for arms in (20, 100):
        rng = np.random.default_rng(arms)
        rows = pd.concat(ce.best(long(alike(rng, (arms, 200), 0))).frame for _ in range(draws))
        yield overstated(f"{arms} equal arms", rows["mean"] - 0.5, rows["expected"] - 0.5)
        rate = (rows["verdict"] == "better").mean()
        yield Result(f"{arms} equal arms: better", f"{rate:.1%}", "at most 6%", rate <= 0.06)
    gains = np.r_[[0] * 19, 0.15][:, None]
    rate = share(draws, lambda rng: ce.best(long(alike(rng, (20, 200), gains))))
    yield Result("one of 20 is 15 points ahead: better", f"{rate:.1%}", "at least 80%", rate >= 0.8)


def on_real_prompts(draws: int) -> Iterator[Result]:
    if not (path := SHARED / "data/ten_prompts/scores.csv").exists():
        return
    rng, gaps = np.random.default_rng(0), []
    subjects = [
        own.pivot(index="arm", columns="item", values="correct").to_numpy()
        for _, own in pd.read_csv(path).groupby("subject")
    ]
    for at in range(2 * draws):
        scores = subjects[at % len(subjects)]
        row = ce.best(long(scores[:, rng.integers(scores.shape[1], size=50)])).frame.iloc[0]
        gaps.append(row[["mean", "expected"]].astype(float) - scores[int(row["arm"])].mean())
    yield overstated("ten prompts, 50 items", *pd.DataFrame(gaps).T.to_numpy())


def overstated(name: str, mean: np.ndarray, expected: np.ndarray) -> Result:
    measured = f"{100 * mean.mean():+.1f}; {100 * expected.mean():+.1f}"
    is_met = abs(expected.mean()) <= 0.01
    return Result(f"{name}: points too high, mean; expected", measured, "within 1", is_met)


def share(draws: int, analysis: Callable[[Rng], object]) -> float:
    rng = np.random.default_rng(1)
    return np.mean([analysis(rng).frame["verdict"][0] != "unclear" for _ in range(draws)])


def recipes(seeds: int, deviation: float, gain: float, column: str, **settings: object) -> Callable:
    def analysis(rng: Rng) -> object:
        gains = rng.normal([[[0]], [[gain]]], deviation, (2, seeds, 1))
        chances = 0.15 + 0.7 * (rng.random(2000) < 0.5) + gains
        table = long(rng.random(chances.shape) < chances, column.split()[-1])
        if column == "another seed":
            table["seed"] += seeds * table["arm"]
        return ce.compare(table, **settings)

    return analysis


def seeds(draws: int) -> Iterator[Result]:
    for count, deviation in ((3, 0.024), (3, 0.01), (5, 0.024)):
        for column, most in {"seed": 0.06, "another seed": 0.06, "repeat": 0.13}.items():
            rate = share(draws, recipes(count, deviation, 0, column))
            name = f'{count} runs of equal recipes, SD {deviation * 100:g}, by "{column}"'
            yield Result(name, f"{rate:.1%}", f"at most {most:.0%}", rate <= most)
    with_test, without = (
        share(draws, recipes(3, 0, 0.02, "repeat", over=over)) for over in (None, False)
    )
    measured, is_met = f"{with_test:.1%}; {without:.1%}", without - with_test <= 0.06
    yield Result("true repeats: power; with over=False", measured, "within 6 points", is_met)


def average(draws: int) -> Iterator[Result]:
    rng, covered = np.random.default_rng(2), []
    sizes, gains = {"a": 300, "b": 60, "c": 40}, np.array([[0.3, 0.33], [-0.2, -0.25], [0.1, 0.2]])
    for _ in range(draws):
        tables = [
            long(alike(rng, (2, n), own[:, None]))
            for n, own in zip(sizes.values(), gains, strict=True)
        ]
        run = ce.combine(dict(zip(sizes, tables, strict=True)))
        rows = ce.leaderboard(run).overall.frame.sort_values("arm")[:1], ce.compare(run).frame
        truths = 0.5 + gains[:, 0].mean(), np.diff(gains).mean()
        covered.append(
            [
                own["ci_low"].iloc[0] <= truth <= own["ci_high"].iloc[0]
                for own, truth in zip(rows, truths, strict=True)
            ]
        )
    for name, rate in zip(("mean", "difference"), np.mean(covered, axis=0), strict=True):
        measure = f"average over 300, 60 and 40 items: covers the {name}"
        yield Result(measure, f"{rate:.1%}", "at least 93.5%", rate >= 0.935)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=400)
    parser.add_argument("--only", nargs="+", help="the names of some of its functions")
    given = parser.parse_args()
    draws, every = given.draws, (choosing, on_real_prompts, seeds, average)
    parts = [own for own in every if not given.only or own.__name__ in given.only]
    show((result for part in parts for result in part(draws)), f"{draws} draws.")
