"""What the benchmarks share. Public datasets and the stand-in server are in CASEEVAL_SHARED."""

import os
import platform
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from tabulate import tabulate

HERE = Path(__file__).resolve().parent
SHARED = Path(os.environ.get("CASEEVAL_SHARED", HERE.parents[1] / "shared")).resolve()
TRIAL_ITEMS = 16


class Result(NamedTuple):
    measure: str
    measured: str
    target: str = ""
    met: bool | None = None  # None where there is no target


class Timed(NamedTuple):
    seconds: float
    value: Any


class Pace(NamedTuple):
    """Seconds per item. CPU time counts every thread, and changes less on a busy machine."""

    wall: float
    cpu: float
    values: Any

    def __str__(self) -> str:
        return f"{self.wall:.3g} s ({self.cpu:.3g} s of CPU)"


def need_shared() -> Path:
    if not SHARED.is_dir():
        raise SystemExit(
            f"This benchmark reads {SHARED}; docs/benchmarks.md says what belongs there."
        )
    return SHARED


def timed(function: Callable[..., Any], *arguments: Any, **settings: Any) -> Timed:
    start = time.perf_counter()
    value = function(*arguments, **settings)
    return Timed(time.perf_counter() - start, value)


def paced(function: Callable[..., Any], items: list[Any], *arguments: Any) -> Pace:
    start = time.process_time()
    seconds, values = timed(function, items, *arguments)
    return Pace(seconds / len(items), (time.process_time() - start) / len(items), values)


def at_best_batch(
    peer: Callable[[list[Any], int], Any], items: list[Any], sizes: list[int]
) -> tuple[int, Pace]:
    """The batch size at which a peer is quickest on a few of the items, and its pace on all."""
    trial = spread(items, TRIAL_ITEMS)
    paces = {}
    for size in sizes:
        paces[size] = paced(peer, trial, size)
        print(f"peer, batch {size}, {len(trial)} items: {paces[size]}", file=sys.stderr, flush=True)
    best = min(paces, key=lambda size: paces[size].wall)
    if len(trial) == len(items):
        return best, paces[best]
    return best, paced(peer, items, best)


def speed_ratio(measure: str, theirs: Pace, mine: Pace, least: int | None = None) -> Result:
    """`least` is the target, as a multiple of the peer's speed."""
    gain = theirs.wall / mine.wall
    measured = f"{theirs} / {mine} = {gain:.1f}× ({theirs.cpu / mine.cpu:.1f}× in CPU time)"
    if least is None:
        return Result(measure, measured)
    return Result(measure, measured, f"at least {least}×", gain >= least)


def spread(items: list[Any], count: int | None) -> list[Any]:
    """The middle item of each of `count` equal stretches, or all the items."""
    if count is None or count >= len(items):
        return items
    return [items[int((at + 0.5) * len(items) / count)] for at in range(count)]


def show(results: Iterable[Result], note: str = "") -> None:
    """Print each result to standard error as it comes, and then all as a table."""
    rows = []
    for measure, measured, target, met in results:
        rows.append([measure, measured, target, _mark(met)])
        print(*rows[-1], file=sys.stderr, flush=True)
    print(tabulate(rows, ["measure", "measured", "target", ""], "github"))
    machine = f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    print(f"\n{machine}. {note}")


def _mark(met: bool | None) -> str:
    if met is None:
        return ""
    return "met" if met else "MISSED"
