"""What the benchmarks share. Public datasets and the stand-in server are read from CASEEVAL_SHARED."""

import os
import platform
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from tabulate import tabulate

HERE = Path(__file__).resolve().parent
SHARED = Path(os.environ.get("CASEEVAL_SHARED", HERE.parents[1] / "shared")).resolve()


def need_shared() -> Path:
    if not SHARED.is_dir():
        raise SystemExit(
            f"This benchmark reads {SHARED}; docs/benchmarks.md says what belongs there."
        )
    return SHARED


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def show(rows: Iterable[tuple], note: str = "") -> None:
    """Each row is a measure, its figure, its target, and whether that is met (None where there is no target)."""
    marked = []
    for *cells, met in rows:
        marked.append([*cells, "" if met is None else "met" if met else "MISSED"])
        print(*marked[-1], file=sys.stderr, flush=True)
    print(tabulate(marked, ["measure", "measured", "target", ""], "github"))
    print(
        f"\n{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}. {note}"
    )
