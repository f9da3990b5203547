"""The call store, in SQLite: every finished call, the batches that are out, and the spend."""

import json
import os
import sqlite3
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from caseeval import workspace
from caseeval.errors import StorageError
from caseeval.models.messages import Reply, Skipped
from caseeval.trial import Call, replies_of
from caseeval.values import plain

FORMAT = 3  # 2 let a reply hold tool-call ids and `unmetered`; 3 added the batches that are out
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS calls (key TEXT PRIMARY KEY, reply TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS spend (label TEXT PRIMARY KEY, usd REAL NOT NULL);
CREATE TABLE IF NOT EXISTS batches (name TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS batched (
    key TEXT PRIMARY KEY, batch TEXT NOT NULL, request TEXT NOT NULL, usd REAL NOT NULL
);
PRAGMA user_version = {FORMAT};
"""
# A reply and its charge in one statement, since each waits for the GIL while it holds the lock.
PAID = """
CREATE TEMP VIEW paid (key, reply, label, usd) AS VALUES (0, 0, 0, 0);
CREATE TEMP TRIGGER pay INSTEAD OF INSERT ON paid BEGIN
    INSERT OR IGNORE INTO calls VALUES (new.key, new.reply);
    INSERT INTO spend SELECT new.label, new.usd WHERE new.usd
    ON CONFLICT (label) DO UPDATE SET usd = usd + new.usd;
END;
"""
CHARGE = """
INSERT INTO spend SELECT :label, :usd WHERE :cap IS NULL OR :usd <= :cap
ON CONFLICT (label) DO UPDATE SET usd = usd + :usd WHERE :cap IS NULL OR usd + :usd <= :cap
"""
ABSENT = (
    "SELECT value FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM calls WHERE calls.key = value)"
)


STOPPED = "The run was stopped. Run it again to finish."
POLL = 0.02  # seconds between looks at another's claim
_OPENING = threading.Lock()


class Store:
    """A connection to write and one to read, each behind a lock. Processes may share the file.

    It is opened when it is first needed, so a regrade that asks nothing touches no file.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or workspace.state(make=False) / "calls.sqlite"
        self._writing, self._reading, self._opening = (threading.Lock() for _ in range(3))
        self._waiting: list[tuple[str, str, str, float]] = []
        self._is_open = False

    @cached_property
    def claims(self) -> "Claims":
        with self._guard(self._writing):
            return claims_on(self.path.with_suffix(".claims"))

    def open(self) -> "Store":
        with self._guard(self._reading):
            return self

    def _open(self) -> None:
        workspace.state()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # Switching to WAL ignores the busy timeout, so two first openers take turns.
        with FileLock(f"{self.path}.lock"):
            self._writer = _connect(self.path)
            version = self._writer.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                raise StorageError(
                    f"{self.path} has format {version}, from a newer caseeval. Upgrade caseeval."
                )
            self._writer.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            if version < FORMAT:
                self._writer.executescript(SCHEMA)
            self._writer.executescript(PAID)
            self._reader = _connect(self.path)
        self._is_open = True

    def get(self, key: str) -> Reply | None:
        with self._guard(self._reading):
            row = self._reader.execute("SELECT reply FROM calls WHERE key = ?", (key,)).fetchone()
            return Reply.from_json(json.loads(row[0]) | {"stored": True}) if row else None

    def is_in_a_batch(self, key: str) -> bool:
        return bool(self.rows("SELECT 1 FROM batched WHERE key = ?", key))

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._guard(self._reading):
            return self._reader.execute(query, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, alone among processes, and safe from a power cut once it has ended."""
        with self._guard(self._writing):
            self._writer.execute("PRAGMA synchronous = FULL")
            try:
                with self._writer:
                    self._writer.execute("BEGIN IMMEDIATE")
                    yield self._writer
            finally:
                self._writer.execute("PRAGMA synchronous = NORMAL")

    def put(self, key: str, reply: Reply, label: str = "", usd: float = 0.0) -> None:
        """Keep a reply and its charge in one transaction."""
        self._waiting.append((key, as_text(reply), label, usd))
        with self._guard(self._writing):
            if rows := self._waiting[:]:  # whoever gets the lock writes for all who wait
                marks = ", ".join(["(?, ?, ?, ?)"] * len(rows))
                values = [value for row in rows for value in row]
                self._writer.execute(f"INSERT INTO paid VALUES {marks}", values)
                del self._waiting[: len(rows)]

    def reconciled(self, calls: Sequence[Call], adopts: bool) -> dict[str, Reply]:
        """A run file's replies, by key. Where one lost a secret, the store may have it whole."""
        whole = replies_of(call for call in calls if not call.is_redacted)
        if whole and adopts:
            self._adopt(whole)
        return whole | {own.key: self.get(own.key) or own.reply for own in calls if own.is_redacted}

    def _adopt(self, replies: Mapping[str, Reply]) -> None:
        with self._guard(self._writing):
            absent = self._writer.execute(ABSENT, (json.dumps(list(replies)),)).fetchall()
            with self._writer:
                self._writer.execute("BEGIN")
                rows = ((key, as_text(replies[key])) for (key,) in absent)
                self._writer.executemany("INSERT OR IGNORE INTO calls VALUES (?, ?)", rows)

    def spent(self, label: str) -> float:
        with self._guard(self._writing):
            query = "SELECT total(usd) FROM spend WHERE label = ?"
            return self._writer.execute(query, (label,)).fetchone()[0]

    def charge(self, label: str, usd: float, cap: float | None = None) -> bool:
        """Add to a label's spend, unless that would pass the cap."""
        with self._guard(self._writing):
            charge = {"usd": usd, "label": label, "cap": cap and cap + 1e-12}  # sums round up
            return self._writer.execute(CHARGE, charge).rowcount == 1

    def close(self) -> None:
        if self._is_open:
            with self._guard(self._writing), self._reading:
                self._reader.close()
                self._writer.close()

    @contextmanager
    def _guard(self, lock: "threading.Lock") -> Iterator[None]:
        with lock:
            try:
                with self._opening:
                    if not self._is_open:
                        self._open()
                yield
            except (sqlite3.OperationalError, OSError, NotImplementedError) as error:
                raise _failure(f"The call store {self.path}", error) from error
            except (sqlite3.Error, json.JSONDecodeError) as error:
                raise StorageError(
                    f"The call store {self.path} failed: {error}. It is damaged: move it away and "
                    "run again. Run files are unharmed, and their replies are reused."
                ) from error


def _failure(what: str, error: Exception) -> StorageError:
    return StorageError(
        f"{what} failed: {error}. Free some disk space or check its permissions. If it is on a "
        f"network file system, set {workspace.STORE} to a folder on a local disk. Then run again: "
        "finished calls are kept."
    )


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=60, check_same_thread=False, isolation_level=None)


def as_text(reply: Reply) -> str:
    return json.dumps(reply.to_json(), default=plain)


if sys.platform != "win32":
    import fcntl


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
        except OSError as error:
            raise _failure("A lock beside the call store", error) from error
        return True


def claims_on(path: Path) -> Claims:
    """One for each file, open for good: closing it anywhere would free all this process's locks."""
    with _OPENING:
        if not path.exists():
            path.touch()
        return _opened(path.resolve(), path.stat().st_ino)


@cache
def _opened(path: Path, inode: int) -> Claims:
    return Claims(None if sys.platform == "win32" else os.open(path, os.O_RDWR))
