"""Who is asking for which reply, so that two threads or processes never both pay for it."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from caseeval.models.types import Skipped

if sys.platform != "win32":
    import fcntl

STOPPED = "The run was stopped. Run it again to finish."
POLL = 0.02  # seconds between looks at another's claim


class Claims:
    """A key is claimed by locking its own byte of a file. The system frees a dead process's locks.

    With no file, as on Windows, only this process's threads are kept apart.
    """

    def __init__(self, descriptor: int | None = None) -> None:
        self._descriptor = descriptor
        self._held: set[str] = set()
        self._lock = threading.Lock()

    @contextmanager
    def claim(self, key: str, halt: threading.Event) -> Iterator[None]:
        """Waits for whoever holds the key. Raises `Skipped` if `halt` is set meanwhile."""
        while not self._take(key):
            if halt.wait(POLL):
                raise Skipped(STOPPED)
        try:
            yield
        finally:
            self._lock_byte(key, unlock=True)
            self._free(key)

    def _take(self, key: str) -> bool:
        # File locks belong to the whole process, so its threads settle it among themselves first.
        with self._lock:
            if key in self._held:
                return False
            self._held.add(key)
        if self._lock_byte(key):
            return True
        self._free(key)
        return False

    def _free(self, key: str) -> None:
        with self._lock:
            self._held.remove(key)

    def _lock_byte(self, key: str, unlock: bool = False) -> bool:
        if self._descriptor is None:
            return True
        operation = fcntl.LOCK_UN if unlock else fcntl.LOCK_EX | fcntl.LOCK_NB
        try:
            fcntl.lockf(self._descriptor, operation, 1, int(key[:15], 16))
        except (BlockingIOError, PermissionError):
            return False
        return True


_OPENING = threading.Lock()


def claims_on(path: Path) -> Claims:
    """One for each file, open for good: closing it anywhere would free all this process's locks."""
    with _OPENING:
        if not path.exists():
            path.touch()
        return _opened(path.resolve(), path.stat().st_ino)


@cache
def _opened(path: Path, inode: int) -> Claims:
    return Claims(None if sys.platform == "win32" else os.open(path, os.O_RDWR))
