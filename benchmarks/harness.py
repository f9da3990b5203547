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


class Result(NamedTuple):
    measure: str
    measured: str
    target: str = ""
    met: bool | None = None  # None where there is no target


class Timed(NamedTuple):
    seconds: float
    value: Any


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
