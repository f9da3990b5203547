"""The one thread that loads and runs a model. Requests join its batch as they come."""

import gc
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, SimpleQueue

from caseeval.models.local.batch import Answerer, Job
from caseeval.models.local.schedule import Scheduler
from caseeval.models.local.tree import Engine
from caseeval.models.types import Reply, Request, Skipped

LINGER = 0.02  # seconds to wait for one more request
THREADS_IN_A_RUN = 16  # a process with more threads than this is taken to be running trials


class Owner:
    """Any thread may ask, cancel or unload. Only the owner's own thread touches the engine."""

    def __init__(self, name: str, load_engine: Callable[[], Engine]) -> None:
        self.name = name
        self.answerer: Answerer | None = None  # until the first request, and after `unload`
        self._load_engine = load_engine
        self._waiting: SimpleQueue[list[Job]] = SimpleQueue()
        self._thread = ThreadPoolExecutor(1, "caseeval-model")
        self._cancelled = threading.Event()

    def ask(self, requests: list[Request]) -> list[Reply]:
        jobs = [Job(request) for request in requests]
        self._waiting.put(jobs)
        self._thread.submit(self._serve)
        try:
            return [job.reply.result() for job in jobs]
        except KeyboardInterrupt:
            self.cancel()
            raise

    def cancel(self) -> None:
        """Skip the requests that are waiting or under way. Later ones are served."""
        self._cancelled.set()
        self._thread.submit(self._serve)
        self._thread.submit(self._cancelled.clear)

    def unload(self) -> None:
        self._thread.submit(self._forget_engine).result()
        gc.collect()

    def _serve(self) -> None:
        try:
            jobs = list(self._waiting.get_nowait())
        except Empty:  # They went with an earlier batch.
            return
        try:
            self._check_cancelled()
            answerer = self._loaded()
            jobs += self._arrivals(_patience(jobs))
            self._answer(answerer, jobs)
        except BaseException as error:
            for job in jobs:
                if not job.reply.done():
                    job.reply.set_exception(error)

    def _answer(self, answerer: Answerer, jobs: list[Job]) -> None:
        """The untimed jobs together, and then each timed one by itself. Latecomers join `jobs`."""
        timed = [job for job in jobs if job.request.alone]

        def latecomers() -> list[Job]:
            if timed or self._cancelled.is_set():  # Let the batch come to an end.
                return []
            arrived = list(self._arrivals(patience=0))
            jobs[:] = [job for job in jobs if not job.reply.done()] + arrived
            timed.extend(job for job in arrived if job.request.alone)
            return [job for job in arrived if not job.request.alone]

        together = [job for job in jobs if not job.request.alone]
        if together:
            answerer.answer(together, latecomers)
        for job in timed:
            answerer.answer([job])

    def _arrivals(self, patience: float) -> Iterator[Job]:
        """The jobs that are waiting, and those that come before a pause of `patience` seconds."""
        try:
            while True:
                yield from self._waiting.get(timeout=patience)
        except Empty:
            return

    def _loaded(self) -> Answerer:
        if self.answerer is None:
            scheduler = Scheduler(self._load_engine(), self._check_cancelled)
            self.answerer = Answerer(self.name, scheduler)
        return self.answerer

    def _forget_engine(self) -> None:
        self.answerer = None

    def _check_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Skipped("interrupted")


def _patience(jobs: list[Job]) -> float:
    """In a run, other trials are about to ask too. A lone or timed caller is not kept waiting."""
    in_a_run = threading.active_count() > THREADS_IN_A_RUN
    timed = any(job.request.alone for job in jobs)
    return LINGER if in_a_run and not timed else 0
