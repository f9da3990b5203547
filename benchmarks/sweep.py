"""Each analysis, through the library and the command, on a usual input and on ten times as much."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir

import numpy as np
import pandas as pd
from harness import Result, show, timed

import caseeval as ce


def table(items: int, arms: int = 3, seeds: int = 1) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    names = [range(items), [f"arm {at}" for at in range(arms)], range(seeds)]
    rows = pd.MultiIndex.from_product(names, names=["item", "arm", "seed"]).to_frame(index=False)
    rows = rows.assign(topic="t" + (rows["item"] % 4).astype(str), latency=rng.random(len(rows)))
    rows["correct"] = (rng.random(len(rows)) < 0.6).astype(int)
    return rows if seeds > 1 else rows.drop(columns="seed")


def mock_run(items: int) -> object:
    rows = [{"id": at, "question": f"Is {at} even?", "answer": "yes"} for at in range(items)]
    arms = ce.grid(
        lambda item, model, tone: model.ask(tone + item["question"]).text, tone=["", "!"]
    )
    return ce.run(rows, arms, ce.Mock({"!": "yes", "": "no"}), ce.graders.exact())


def command(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "caseeval", *arguments], check=True, capture_output=True)


def on_a_file(name: str, items: int) -> None:
    table(items).to_csv("scores.csv", index=False)
    command(name, "scores.csv")


def first_listing(items: int) -> None:
    mock_run(items)
    command("runs")


def notebook(items: int) -> None:
    table(items, 8, 3).to_csv("scores.csv", index=False)
    command("notebooks", "10", "-p", "dataset", "scores.csv")


def median(frame: pd.DataFrame) -> float:
    return frame["latency"].median()


WORK: dict[str, Callable[[int], object]] = {
    "a mock's run": mock_run,
    "compare, by topic": lambda n: repr(ce.compare(table(n), by="topic")),
    "compare, over seeds": lambda n: repr(ce.compare(table(n, seeds=3))),
    "compare, two metrics": lambda n: repr(ce.compare(table(n), metric=["correct", "latency"])),
    "compare, a function": lambda n: repr(ce.compare(table(n, 2), metric=median)),
    "best of 30": lambda n: repr(ce.best(table(n, 30))),
    "a leaderboard of data sets": lambda n: repr(
        ce.leaderboard(ce.combine({"a": table(n), "b": table(n // 3)}))
    ),
    "a report of 30 arms": lambda n: ce.write_report(table(n, 30)),
    "caseeval compare": lambda n: on_a_file("compare", n),
    "caseeval report": lambda n: on_a_file("report", n),
    "a run, and the first caseeval runs": first_listing,
    "notebook 10": notebook,
}


def results(items: int, only: str) -> Iterator[Result]:
    ce.compare(table(20)).plot()  # so that no row pays for the imports
    for name, work in WORK.items():
        if only in name:
            seconds = []
            for count in (items, 10 * items):
                with tempfile.TemporaryDirectory() as folder, chdir(folder):
                    seconds.append(timed(work, count).seconds)
            usual, larger = seconds
            measured = f"{usual:.2f} s; {larger:.2f} s = {larger / usual:.1f}×"
            yield Result(name, measured, "at most 12×", larger <= 12 * usual)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=500)
    parser.add_argument("--only", default="", help="a part of the work's name")
    given = parser.parse_args()
    show(results(given.items, given.only), f"{given.items:,} items, and ten times as many.")
