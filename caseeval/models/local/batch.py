"""Answer a batch of requests: tokenize each, then score the questions and fill the drafts."""

import time
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from caseeval.models import portable
from caseeval.models.local.calls import with_calls
from caseeval.models.local.generation import Draft, generate
from caseeval.models.local.prompts import Prompter
from caseeval.models.local.scoring import Question, score
from caseeval.models.local.tree import Tree
from caseeval.models.types import MAX_TOKENS, CallError, Reply, Request, Usage


@dataclass(frozen=True, eq=False)
class Job:
    request: Request
    reply: Future[Reply] = field(default_factory=Future)


class Answerer:
    """A loaded model. It keeps its tree between batches, and with it their shared prefix."""

    def __init__(self, name: str, tree: Tree) -> None:
        self.name = name
        self.tree = tree
        self.engine = tree.engine
        self.prompter = Prompter(tree.engine.tokenizer)

    def answer(self, jobs: list[Job]) -> None:
        """Give each job its reply as soon as that is known."""
        start = time.perf_counter()
        if jobs[0].request.alone:
            self.tree.clear()
        for job, reply in self._replies(jobs):
            latency = time.perf_counter() - start
            measured = replace(reply, cost=0.0, latency=latency, batched=len(jobs) > 1)
            job.reply.set_result(self._restored(measured, job.request))

    def _restored(self, reply: Reply, request: Request) -> Reply:
        if not request.tools or request.options:
            return portable.restore(reply, request, {})
        adapted, names = portable.adapt(request, enforces_schema=False)
        reply = with_calls(reply, adapted.tools or [], self.engine.tokenizer, request.prefill)
        return portable.restore(reply, request, names)

    def _replies(self, jobs: list[Job]) -> Iterator[tuple[Job, Reply]]:
        questions: dict[Job, Question] = {}
        drafts: dict[Job, Draft] = {}
        for job in jobs:
            try:
                if job.request.options:
                    questions[job] = self._question(job.request, job.request.options)
                else:
                    drafts[job] = self._draft(job.request)
            except Exception as error:  # One bad request must not fail the others.
                job.reply.set_exception(error)
        for job, logprobs in score(self.tree, questions):
            yield job, Reply(logprobs=logprobs, usage=Usage(len(questions[job].context)))
        for job in generate(self.tree, drafts):
            yield job, self._written(drafts[job])

    def _question(self, request: Request, options: list[str]) -> Question:
        question = self.prompter.question(self._prompt(request), options)
        longest_option = max(map(len, question.options))
        self._check_fits(len(question.context) + longest_option)
        return question

    def _draft(self, request: Request) -> Draft:
        context = self.prompter.encode(self._prompt(request))
        self._check_fits(len(context) + 1)
        room = min(request.max_tokens or MAX_TOKENS, self.engine.context - len(context))
        seed = None if request.seed is None else [request.seed, *context]
        return Draft(context, room, request.temperature or 0.0, np.random.default_rng(seed))

    def _prompt(self, request: Request) -> str:
        adapted, _ = portable.adapt(request, enforces_schema=False)
        return self.prompter.text(adapted)

    def _check_fits(self, tokens: int) -> None:
        if tokens > self.engine.context:
            raise CallError(
                f"The input has {tokens} tokens, and the context of {self.name} holds "
                f"{self.engine.context}. Shorten it."
            )

    def _written(self, draft: Draft) -> Reply:
        # Special tokens mark tool calls, and tidied spaces would change their arguments.
        decode = partial(
            self.engine.tokenizer.decode,
            skip_special_tokens=False,
            clean_up_tokenization_spaces=False,
        )
        usage = Usage(len(draft.context), len(draft.tokens))
        if draft.ended:
            return Reply(decode(draft.tokens[:-1]), usage=usage)
        return Reply(decode(draft.tokens), usage=usage, status="truncated")
