"""A model's concurrency limit, which halves on a 429 and creeps back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from caseeval.models.types import CallError


class Limiter:
    def __init__(self, most: int) -> None:
        self.most, self.limit = most, float(most)
        self._active = self._cuts = 0
        self._changed = threading.Condition()

    @contextmanager
    def slot(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._active < int(self.limit))
            self._active += 1
            cuts = self._cuts
        throttled = False
        try:
            yield
        except CallError as error:
            throttled = error.kind == "throttle"
            raise
        finally:
            with self._changed:
                self._active -= 1
                if not throttled:
                    self.limit = min(self.most, self.limit + 1 / self.limit)
                elif cuts == self._cuts:  # a burst of 429s is one signal
                    self.limit, self._cuts = max(1.0, self.limit / 2), cuts + 1
                self._changed.notify(2)
