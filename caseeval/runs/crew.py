"""Threads that share a queue of work, and all stop at the first exception."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

GRACE = 3.0  # seconds for what is under way to finish after an interrupt
Task = TypeVar("Task")


class Crew:
    def __init__(self, on_crash: Callable[[], None] = lambda: None) -> None:
        self.crash: BaseException | None = None
        self._on_crash = on_crash

    def start(
        self, job: Callable[[Task], object], tasks: Sequence[Task], at_once: int
    ) -> list[threading.Thread]:
        queue = iter(tasks)

        def work() -> None:
            try:
                for task in queue:
                    if self.crash:
                        return
                    job(task)
            except BaseException as error:
                self.abort(error)

        # Daemons, so that a hung request cannot keep an interrupted process alive.
        count = 0 if self.crash else min(at_once, len(tasks))
        threads = [threading.Thread(target=work, daemon=True) for _ in range(count)]
        for thread in threads:
            thread.start()
        return threads

    def do(self, job: Callable[[Task], object], tasks: Sequence[Task], at_once: int) -> None:
        """Returns when every task is done, or when the threads have stopped after a crash."""
        wait_for(self.start(job, tasks, at_once))

    def finish(self, job: Callable[[Task], object], tasks: Sequence[Task], at_once: int) -> None:
        """For the thread in charge: raises the crash or the interrupt, once work has stopped."""
        threads = []
        try:
            threads = self.start(job, tasks, at_once)
            wait_for(threads)
        except KeyboardInterrupt as interrupt:
            self.abort(interrupt)
            wait_for(threads, GRACE)
        if self.crash:
            raise self.crash

    def abort(self, error: BaseException) -> None:
        if self.crash is None:
            self.crash = error
            self._on_crash()


def wait_for(threads: Sequence[threading.Thread], seconds: float = math.inf) -> None:
    # Polls, since before Python 3.13 an interrupt in Thread.join marks a live thread as finished.
    deadline = time.monotonic() + seconds
    for thread in threads:
        pause = 0.001
        while thread.is_alive() and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(pause * 2, 0.02)
