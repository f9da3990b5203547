"""The call store: every finished call, and what each label has spent, in SQLite."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from caseeval import workspace
from caseeval.errors import StorageError
from caseeval.models.types import Json

FORMAT = 1
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS calls (key TEXT PRIMARY KEY, reply TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS spend (label TEXT PRIMARY KEY, usd REAL NOT NULL);
PRAGMA user_version = {FORMAT};
"""
# A reply and its charge in one statement. Each statement waits its turn for the GIL while it holds the lock.
PAID = """
CREATE TEMP VIEW paid (key, reply, label, usd) AS VALUES (0, 0, 0, 0);
CREATE TEMP TRIGGER pay INSTEAD OF INSERT ON paid BEGIN
    INSERT OR IGNORE INTO calls VALUES (new.key, new.reply);
    INSERT INTO spend SELECT new.label, new.usd WHERE new.usd ON CONFLICT (label) DO UPDATE SET usd = usd + new.usd;
END;
"""
CHARGE = """
INSERT INTO spend SELECT :label, :usd WHERE :cap IS NULL OR :usd <= :cap
ON CONFLICT (label) DO UPDATE SET usd = usd + :usd WHERE :cap IS NULL OR usd + :usd <= :cap
"""


class Store:
    """A connection to write and one to read, each behind a lock. Other local processes may share the file."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or workspace.root() / ".caseeval" / "calls.sqlite"
        self._lock, self._reading = threading.Lock(), threading.Lock()
        self._waiting: list[tuple[str, str, str, float]] = []
        with self._guard():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if path is None:
                (self.path.parent / ".gitignore").write_text("*\n")
            # Switching to WAL ignores the busy timeout, so two first openers take turns.
            with FileLock(f"{self.path}.lock"):
                self._db = sqlite3.connect(
                    self.path, timeout=60, check_same_thread=False, isolation_level=None
                )
                version = self._db.execute("PRAGMA user_version").fetchone()[0]
                if version > FORMAT:
                    raise StorageError(
                        f"{self.path} has format {version}, from a newer caseeval. Upgrade caseeval."
                    )
                self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
                if version < FORMAT:
                    self._db.executescript(SCHEMA)
                self._db.executescript(PAID)
                self._reader = sqlite3.connect(self.path, timeout=60, check_same_thread=False)

    def get(self, key: str) -> Json | None:
        with self._guard(self._reading):
            row = self._reader.execute("SELECT reply FROM calls WHERE key = ?", (key,)).fetchone()
            return json.loads(row[0]) if row else None

    def put(self, key: str, reply: Json, label: str = "", usd: float = 0.0) -> None:
        """Keep a reply and its charge in one transaction."""
        self._waiting.append((key, json.dumps(reply), label, usd))
        with self._guard():
            if rows := self._waiting[:]:  # whoever gets the lock writes for all who wait
                marks = ", ".join(["(?, ?, ?, ?)"] * len(rows))
                self._db.execute(
                    f"INSERT INTO paid VALUES {marks}", [value for row in rows for value in row]
                )
                del self._waiting[: len(rows)]

    def spent(self, label: str) -> float:
        with self._guard():
            return self._db.execute(
                "SELECT total(usd) FROM spend WHERE label = ?", (label,)
            ).fetchone()[0]

    def charge(self, label: str, usd: float, cap: float | None = None) -> bool:
        """Add to a label's spend, unless that would pass the cap."""
        with self._guard():
            return self._db.execute(CHARGE, {"usd": usd, "label": label, "cap": cap}).rowcount == 1

    def close(self) -> None:
        with self._guard(), self._reading:
            self._reader.close()
            self._db.close()

    @contextmanager
    def _guard(self, lock: "threading.Lock | None" = None) -> Iterator[None]:
        with lock or self._lock:
            try:
                yield
            except (sqlite3.Error, OSError, json.JSONDecodeError) as error:
                remedy = (
                    "Free some disk space or check its permissions, then run again: finished calls are kept."
                    if isinstance(error, sqlite3.OperationalError | OSError)
                    else "It is damaged: move it away and run again. Run files are unharmed."
                )
                raise StorageError(
                    f"The call store {self.path} failed: {error}. {remedy}"
                ) from error
