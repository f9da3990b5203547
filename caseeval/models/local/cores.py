"""How many cores other work leaves free.

Threads meet after every operation, so one that has lost its core holds up all the others.
"""

import time

import psutil

LOOK = 0.5  # seconds between looks
NEARLY = 0.6  # of a core, which counts as a whole one


class Cores:
    def __init__(self, most: int) -> None:
        self.most = most
        self._process = psutil.Process()
        self._free = most
        self._last = self._look()

    def free(self) -> int:
        """From 1 up to `most`, by what was idle or ours since the last look."""
        if time.monotonic() - self._last[0] >= LOOK:
            (then, before), self._last = self._last, self._look()
            cores = (self._last[1] - before) / (self._last[0] - then)
            self._free = max(1, min(self.most, int(cores + 1 - NEARLY)))
        return self._free

    @property
    def is_busy(self) -> bool:
        return self.free() < self.most

    def _look(self) -> tuple[float, float]:
        """The time, and the seconds so far for which our cores were idle or at our work."""
        times = psutil.cpu_times(percpu=True)
        ours = getattr(self._process, "cpu_affinity", lambda: range(len(times)))()
        cores = [own for at, own in enumerate(times) if at in ours] or times
        idle = sum(own.idle + getattr(own, "iowait", 0) + getattr(own, "steal", 0) for own in cores)
        return time.monotonic(), idle + time.process_time()
