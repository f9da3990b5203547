"""A line on standard error for any work that takes over two seconds."""

import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

PATIENCE = 2  # seconds
Step = TypeVar("Step")
_bar: ContextVar[Any] = ContextVar("bar", default=None)
warnings.filterwarnings("ignore", "IProgress not found")  # libraries' bars work without widgets


@contextmanager
def working(label: str) -> Iterator[None]:
    """Also a decorator. Work within other work adds to its line."""
    if _bar.get() is not None:
        yield
        return
    from tqdm import tqdm

    done, form = threading.Event(), "{desc}: {elapsed} so far{postfix}"
    quiet: dict[str, Any] = {"delay": PATIENCE, "leave": False, "position": 0}
    with tqdm(desc=label, miniters=0, bar_format=form, **quiet) as bar:

        def show() -> None:
            while not done.wait(1):
                bar.set_postfix_str(f"{bar.n:,} {bar.unit}" if bar.n else "", refresh=False)
                bar.update(0)

        token, thread = _bar.set(bar), threading.Thread(target=show, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            _bar.reset(token)


def counting(steps: Iterable[Step], unit: str) -> Iterator[Step]:
    for step in steps:
        yield step
        if (bar := _bar.get()) is not None and not bar.disable:
            bar.n, bar.unit = bar.n * (bar.unit == unit) + 1, unit
