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
ADD_SPEND = "INSERT INTO spend VALUES (?, ?) ON CONFLICT (label) DO UPDATE SET usd = usd + excluded.usd"


class Store:
    """One connection behind a lock. Other processes on this machine may open the same file."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or workspace.root() / ".caseeval" / "calls.sqlite"
        self._lock = threading.Lock()
        with self._guard():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if path is None:
                (self.path.parent / ".gitignore").write_text("*\n")
            # Switching to WAL ignores the busy timeout, so two first openers take turns.
            with FileLock(f"{self.path}.lock"):
                self._db = sqlite3.connect(self.path, timeout=60, check_same_thread=False)
                version = self._db.execute("PRAGMA user_version").fetchone()[0]
                if version > FORMAT:
                    raise StorageError(f"{self.path} has format {version}, from a newer caseeval. Upgrade caseeval.")
                self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
                if version < FORMAT:
                    self._db.executescript(SCHEMA)

    def get(self, key: str) -> Json | None:
        with self._guard():
            row = self._db.execute("SELECT reply FROM calls WHERE key = ?", (key,)).fetchone()
            return json.loads(row[0]) if row else None

    def put(self, key: str, reply: Json, label: str = "", usd: float = 0.0) -> None:
        """Keep a reply and its charge in one transaction."""
        text = json.dumps(reply)
        with self._guard(), self._db:
            self._db.execute("INSERT OR IGNORE INTO calls VALUES (?, ?)", (key, text))
            if usd:
                self._db.execute(ADD_SPEND, (label, usd))

    def spent(self, label: str) -> float:
        with self._guard():
            return self._db.execute("SELECT total(usd) FROM spend WHERE label = ?", (label,)).fetchone()[0]

    def charge(self, label: str, usd: float, cap: float | None = None) -> bool:
        """Add to a label's spend, unless that would pass the cap."""
        with self._guard(), self._db:
            self._db.execute(ADD_SPEND, (label, 0.0))
            update = "UPDATE spend SET usd = usd + :usd WHERE label = :label AND (:cap IS NULL OR usd + :usd <= :cap)"
            return self._db.execute(update, {"usd": usd, "label": label, "cap": cap}).rowcount == 1

    def close(self) -> None:
        with self._guard():
            self._db.close()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (sqlite3.Error, OSError, json.JSONDecodeError) as error:
                remedy = (
                    "Free some disk space or check its permissions, then run again: finished calls are kept."
                    if isinstance(error, sqlite3.OperationalError | OSError)
                    else "It is damaged: move it away and run again. Run files are unharmed."
                )
                raise StorageError(f"The call store {self.path} failed: {error}. {remedy}") from error
