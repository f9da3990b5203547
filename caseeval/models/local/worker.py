"""The one thread that loads and runs a model. Requests join its batch as they come."""

import gc
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from caseeval.models import replies
from caseeval.models.local.decoding import Draft, Question, Tally
from caseeval.models.local.packing import UNLIMITED
from caseeval.models.local.prompts import Prompter, Span
from caseeval.models.local.schedule import Scheduler, Task
from caseeval.models.local.tree import Engine, Tokens
from caseeval.models.messages import CALLED, CallError, Reply, Request, Skipped, Tool, Usage
from caseeval.models.settings import cut_at_stop
from caseeval.models.tool_syntax import Broken, read_calls

LINGER = 0.02  # seconds to wait for one more request
THREADS_IN_A_RUN = 16  # a process with more threads than this is taken to be running trials
ASSUMED_CONTEXT = 2048
CUT = "the input lost its start, to fit the context"
BUSY = "other work was slowing the machine while it was timed"
GREEDY = "top_p had no effect, since a local model is greedy unless it is given a temperature"


@dataclass(frozen=True, eq=False)
class Job:
    request: Request
    reply: Future[Reply] = field(default_factory=Future)


@dataclass
class _Ticket:
    """A job that is under way."""

    job: Job
    start: float
    tasks: list[Task]
    reply: Callable[[], Reply]  # once they are all done
    batched: bool = False


class Answerer:
    """A loaded model. It keeps its tree between batches, and with it their shared prefixes."""

    def __init__(self, name: str, scheduler: Scheduler) -> None:
        self.name = name
        self.scheduler = scheduler
        self.engine = scheduler.engine
        self.prompter = Prompter(self.engine.tokenizer)

    def answer(self, jobs: list[Job], arrivals: Callable[[], list[Job]] = list) -> None:
        """Give each job its reply as soon as that is known. `arrivals` join between passes."""
        if jobs[0].request.alone:
            self.scheduler.clear()
        tickets: dict[Task, _Ticket] = {}
        try:
            self._admit(jobs, tickets)
            while tickets:
                for task in self.scheduler.step():
                    ticket = tickets.pop(task)
                    ticket.tasks.remove(task)
                    if not ticket.tasks:
                        self._deliver(ticket)
                self._admit(arrivals(), tickets)
        except BaseException:
            self.scheduler.clear()
            raise

    def _restored(self, reply: Reply, request: Request) -> Reply:
        reply = cut_at_stop(reply, request)
        if not request.tools or request.options:
            return replies.restore(reply, request, {})
        adapted, names = replies.adapt(request, enforces_schema=False)
        reply = with_calls(reply, adapted.tools or [], self.engine.tokenizer, request.prefill)
        return replies.restore(reply, request, names)

    def _admit(self, jobs: list[Job], tickets: dict[Task, _Ticket]) -> None:
        start = time.perf_counter()
        new: dict[Task, _Ticket] = {}
        for job in jobs:
            try:
                ticket = _Ticket(job, start, *self._work(job.request))
                new |= dict.fromkeys(ticket.tasks, ticket)
                if not ticket.tasks:
                    self._deliver(ticket)
            except Exception as error:  # One bad request must not fail the others.
                job.reply.set_exception(error)
        self.scheduler.add(new)
        tickets.update(new)
        if new and len({ticket.job for ticket in tickets.values()}) > 1:
            for ticket in tickets.values():
                ticket.batched = True

    def _work(self, request: Request) -> tuple[list[Task], Callable[[], Reply]]:
        if request.continuations:
            return self._likelihoods(request)
        if request.options:
            tally = Tally(self._question(request, request.options))
            return [tally], lambda: Reply(
                logprobs=tally.logprobs(), usage=Usage(len(tally.context))
            )
        draft, cut = self._draft(request)
        return [draft], lambda: self._written(draft, request.raw, cut)

    def _deliver(self, ticket: _Ticket) -> None:
        latency, request = time.perf_counter() - ticket.start, ticket.job.request
        reply = replace(ticket.reply(), cost=0.0, latency=latency, batched=ticket.batched)
        notes = {
            GREEDY: request.top_p and request.temperature is None,
            CUT: reply.cut,
            BUSY: request.alone and self.engine.cores.is_busy,
        }
        reply = replace(reply, adjusted=[note for note, applies in notes.items() if applies])
        ticket.job.reply.set_result(self._restored(reply, request))

    def _likelihoods(self, request: Request) -> tuple[list[Task], Callable[[], Reply]]:
        """Spans with one context are one task. An empty text has none."""
        spans = self.prompter.likelihoods(request, self._room)
        scored: dict[Tokens, list[Tokens]] = defaultdict(list)
        for span in chain.from_iterable(spans):
            scored[tuple(span.context)].append(tuple(span.scored))
        tallies = {
            key: Tally(Question(list(key), tuple(own), request.rolling), self.engine.log_total)
            for key, own in scored.items()
        }

        def found(span: Span) -> tuple[float, bool]:
            tally = tallies[tuple(span.context)]
            at = tally.options.index(tuple(span.scored))
            return tally.sums[at], tally.are_greedy[at]

        def reply() -> Reply:
            results = [list(map(found, own)) for own in spans]
            lengths = [sum(len(span.scored) for span in own) for own in spans]
            return Reply(
                logprobs=[sum(logprob for logprob, _ in own) for own in results],
                greedy=[all(is_greedy for _, is_greedy in own) for own in results],
                lengths=lengths,
                cut=max((span.cut for own in spans for span in own), default=0),
                usage=Usage(len(next(iter(scored), ())) + sum(lengths)),
            )

        return list(tallies.values()), reply

    @property
    def _room(self) -> int:
        """For a raw request. Where a model states no context, lm-eval assumes one."""
        stated = (self.engine.context, self.engine.tokenizer.model_max_length)
        return next((own for own in stated if own != UNLIMITED and own < 1e9), ASSUMED_CONTEXT)

    def _question(self, request: Request, options: list[str]) -> Question:
        question = self.prompter.question(self._prompt(request), options)
        longest_option = max(map(len, question.options))
        self._check_fits(len(question.context) + longest_option)
        return question

    def _draft(self, request: Request) -> tuple[Draft, int]:
        """And how many tokens were cut from its start."""
        limit, cut = request.token_limit, 0
        if request.raw:
            context = self.prompter.encode_raw(self.prompter.raw_text(request)) or [
                self.prompter.start
            ]
            # A limit that leaves no room, as the default does on GPT-2, gives way to the text.
            kept = self._room - limit if limit < self._room else self._room // 2
            context, cut = context[-kept:], max(0, len(context) - kept)
        else:
            context = self.prompter.encode(self._prompt(request)) or [self.prompter.start]
        self._check_fits(len(context) + 1)
        room = min(limit, self.engine.context - len(context))
        seed = None if request.seed is None else [request.seed, *context]
        rng = np.random.default_rng(seed)
        draft = Draft(
            context,
            room,
            request.temperature or 0.0,
            rng,
            self.engine.stop_tokens,
            top_p=request.top_p or 1.0,
            penalty=self.engine.repetition_penalty if request.raw else 1.0,
            holds_stop_text=partial(self._holds_any, request.stop) if request.stop else None,
        )
        return draft, cut

    def _prompt(self, request: Request) -> str:
        adapted, _ = replies.adapt(request, enforces_schema=False)
        return self.prompter.text(adapted)

    def _check_fits(self, tokens: int) -> None:
        if tokens > self.engine.context:
            raise CallError(
                f"The input has {tokens} tokens, and the context of {self.name} holds "
                f"{self.engine.context}. Shorten it."
            )

    def _written(self, draft: Draft, is_raw: bool, cut: int) -> Reply:
        tokens = draft.tokens[:-1] if draft.ended else draft.tokens
        decode = partial(self.engine.tokenizer.decode, skip_special_tokens=True)
        return Reply(
            decode(tokens) if is_raw else self._text(tokens),
            usage=Usage(len(draft.context), len(draft.tokens)),
            status="ok" if draft.ended else "truncated",
            cut=cut,
        )

    def _holds_any(self, stops: list[str], tokens: list[int]) -> bool:
        """A token is at least a byte, so a stop text that is new lies within the last few."""
        reach = max(len(stop.encode()) for stop in stops) + 1
        ending = self._text(tokens[-reach:])
        return any(stop in ending and stop in self._text(tokens) for stop in stops)

    def _text(self, tokens: list[int]) -> str:
        # Special tokens mark tool calls, and tidied spaces would change their arguments.
        return self.engine.tokenizer.decode(
            tokens, skip_special_tokens=False, clean_up_tokenization_spaces=False
        )


def with_calls(reply: Reply, tools: list[Tool], tokenizer: Any, prefill: str = "") -> Reply:
    """The reply with its calls taken out of its text. A broken one leaves it whole and invalid."""
    written = prefill + reply.text  # a call may start in the prefill
    thought = written[: replies.end_of_thinking(written)]  # one that is thought about is not made
    found = read_calls(written[len(thought) :], tools, tokenizer)
    if found is None:
        return reply
    # After a cut, more calls may have been coming, so none is to be run.
    if isinstance(found, Broken) or reply.status == "truncated":
        return replies.as_invalid(replace(reply, stop=CALLED))
    text = (thought + found.prose).removeprefix(prefill).strip()
    return replace(reply, text=text, tool_calls=found.calls, stop=CALLED)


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
        if self.answerer:
            return_memory, self.answerer = self.answerer.engine.return_memory, None
            gc.collect()
            return_memory()

    def _check_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Skipped("interrupted")


def _patience(jobs: list[Job]) -> float:
    """In a run, other trials are about to ask too. A lone or timed caller is not kept waiting."""
    in_a_run = threading.active_count() > THREADS_IN_A_RUN
    timed = any(job.request.alone for job in jobs)
    return LINGER if in_a_run and not timed else 0
