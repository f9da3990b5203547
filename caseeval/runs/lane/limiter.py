"""A model's concurrency limit, which halves on a 429 and creeps back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from caseeval.models.types import CallError


class Limiter:
    def __init__(self, most: int) -> None:
        self.most = most
        self.limit = float(most)
        self.active = 0
        self._cuts = 0
        self._changed = threading.Condition()

    @contextmanager
    def slot(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self.active < int(self.limit))
            self.active += 1
            cuts_before = self._cuts
        throttled = False
        try:
            yield
        except CallError as error:
            throttled = error.kind == "throttle"
            raise
        finally:
            with self._changed:
                self.active -= 1
                if not throttled:
                    self.limit = min(self.most, self.limit + 1 / self.limit)
                elif self._cuts == cuts_before:  # a burst of 429s is one signal
                    self.limit = max(1.0, self.limit / 2)
                    self._cuts += 1
                self._changed.notify(2)
