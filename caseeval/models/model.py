"""`Model`: what an arm asks, and the class to extend for a system of one's own."""

from __future__ import annotations

import inspect
import math
import time
import warnings
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial, wraps
from numbers import Real
from statistics import median
from typing import Any, Self, TypeVar, cast

from caseeval import schemas
from caseeval.errors import InputError, Invalid
from caseeval.models import agent, settings, tie
from caseeval.models.agent import Episode
from caseeval.models.messages import (
    CALLED,
    TEXT,
    Json,
    Likelihood,
    Message,
    Reply,
    Request,
    Tool,
    Usage,
    as_json,
    as_messages,
    as_tool,
)
from caseeval.models.settings import Accepts
from caseeval.workspace import digest

Method = TypeVar("Method", bound=Callable[..., Any])
ENOUGH = 0.5  # of the probability, on all the options together
REMEDY = (
    "The model would mostly write something else, so the scores may be noise. Word the options as "
    "it would write them, or prefill the start of the reply."
)


MAX_TURNS = 10
ABILITIES = (
    "can_score",
    "can_prefill",
    "can_complete",
    "can_call_tools",
    "enforces_schema",
    "greedy_by_default",
)


def share_of(options: Sequence[str], logprobs: Sequence[float], missing: Container[str]) -> float:
    """An option that a hosted model did not list has only an upper bound, and adds nothing."""
    scores = zip(options, logprobs, strict=False)
    return min(1.0, sum(math.exp(score) for option, score in scores if option not in missing))


def as_percent(share: float) -> str:
    """So that 0.06% does not read 0%, nor a share under a half 50%."""
    if share < 0.1:
        return f"{share * 100:.2g}%"
    return f"{min(share, 0.49) if share < ENOUGH else share:.0%}"


def joining(method: Method) -> Method:
    """During a trial the method runs on that trial's view of the model, and is recorded."""

    @wraps(method)
    def call(model: Model, *given: Any, **named: Any) -> Any:
        joined = model.in_trial()
        if joined is model:
            return method(model, *given, **named)
        return getattr(joined, method.__name__)(*given, **named)

    return cast(Method, call)


class Model:
    """A model. For a system of your own, give a subclass a `name` and `complete(request)`.

    Its stored replies are found by its name, the code of `complete`, and the texts, numbers and
    models that it was made with. Change its `version` when anything else would change a reply. An
    exception in `complete` fails that trial.

    An arm asks what a model can do: `can_score`, `can_prefill`, `can_call_tools` and
    `enforces_schema`. `accepts.reasoning` has the levels of reasoning that it takes.

    >>> class Shouter(ce.Model):
    ...     name = "shouter"
    ...     def complete(self, request):
    ...         return ce.Reply(request.messages[-1]["content"].upper(), cost=0)
    >>> Shouter().ask("hello").text
    'HELLO'
    """

    name: str
    version: Any = ""
    is_users = True  # its `complete` is the user's code, which may fail, or ask other models
    is_function = False  # no language model, so a run's settings mean nothing to it
    local = False  # runs in this process, so local models take turns
    is_default = False  # asked for as bare `local`, so a saved run's model may take its place
    can_score = False
    can_prefill = False
    can_complete = False  # continues raw text, and gives its likelihood
    can_call_tools = True
    greedy_by_default = False
    enforces_schema = False
    works_offline = False
    caps_tokens = True  # honours max_tokens, so its cost has a bound
    is_dry_run = False  # so `act` executes nothing
    accepts: Accepts | None = None  # with none, stop, top_p and reasoning are refused
    parallel = 8
    factors: Json = {}  # noqa: RUF012  # columns of `run.tidy`, such as a checkpoint's step
    caveat: str | None = None  # shown beside every number, for a mock or a stand-in
    _given: Json  # the arguments that it was made with
    _source: str

    def __new__(cls, *given: Any, **named: Any) -> Self:
        model = super().__new__(cls)
        if cls.identity is Model.identity and cls.is_users:
            model._given = {str(at): own for at, own in enumerate(given)} | named
            model._source = _source(cls.complete)
        return model

    @joining
    def ask(
        self,
        prompt: str | Sequence[Message | Json],
        *,
        system: str | None = None,
        tools: Sequence[Tool | Json] | None = None,
        schema: Json | None = None,
        options: Sequence[str] | None = None,
        prefill: str = "",
        temperature: float | None = None,
        max_tokens: int | None = None,
        allow_cut: bool = False,
        stop: str | Sequence[str] | None = None,
        top_p: float | None = None,
        reasoning: str | None = None,
        chat: bool = True,
    ) -> Reply:
        """Send a prompt, and get the reply.

        A setting that this model cannot honour is refused, or named in the reply's `.adjusted`.

        Args:
            prompt: Text, or a list of {role, content} messages.
            system: The system prompt.
            tools: Tools as OpenAI, Anthropic or MCP JSON. Read `.tool_calls`.
            schema: A JSON schema. The reply's text is then JSON that fits it, or is invalid.
            options: Texts to score as the start of the reply. Read `.probabilities`.
            prefill: The start of the reply, for a model that `can_prefill`.
            temperature: In place of the run's.
            max_tokens: In place of the run's.
            allow_cut: `max_tokens` is a length budget, so a reply that reaches it is usable.
            stop: A text, or several. The reply ends before the first of them.
            top_p: Sample from the likeliest tokens that together have this probability.
            reasoning: "none", "low", "medium" or "high". It counts against `max_tokens`.
            chat: False continues the text as it is, with no chat template. A text that is too
                long then loses its start.

        >>> model.ask("Is the sea salty?", options=["Yes", "No"]).probabilities
        """
        if prefill and not self.can_prefill:
            raise InputError(f"{self.name} cannot continue a prefill; only local models can.")
        request = Request(
            messages=as_messages(prompt),
            system=system,
            tools=[as_tool(tool) for tool in tools] if tools else None,
            schema=schema,
            options=None if options is None else self._checked_options(options),
            prefill=prefill,
            temperature=temperature,
            max_tokens=max_tokens,
            stop=settings.stop_list(stop),
            top_p=top_p,
            reasoning=reasoning,
        )
        if not chat:
            if system or tools or schema or options or prefill or reasoning:
                raise InputError("chat=False takes only a text, and the settings of sampling.")
            request = replace(request, messages=self._as_raw(prompt), raw=True)
        settings.check(request, self.accepts, self.name)
        if schema:
            schemas.check(schema)
        [reply] = self.send([request], allow_cut=allow_cut)
        return reply

    @joining
    def act(
        self,
        prompt: str | Sequence[Message | Json],
        tools: Sequence[Any],
        system: str | None = None,
        user: Callable[[str], Any] | None = None,
        check: bool | Callable[..., Any] | None = None,
        max_turns: int = MAX_TURNS,
        *,
        now: datetime | str | None = None,
        timezone: str | None = None,
        is_question: Callable[[str], bool] | None = None,
        until: Callable[[Episode], object] | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        stop: str | Sequence[str] | None = None,
        top_p: float | None = None,
        reasoning: str | None = None,
    ) -> Episode:
        """Let the model call Python functions until it has an answer.

        In a run, each model call is stored and replayed. **The tools run again on a rerun**, and
        so do `user` and `check`. A dry run executes none of them.

        Args:
            prompt: Text, or a list of {role, content} messages.
            tools: Typed functions, which may be async. Arguments are validated before one runs.
                A bad call, or a tool's exception, goes back to the model as the result.
            system: The system prompt.
            user: A function from a question to its answer. The model is then offered `ask_user`.
                With no user, or an answer of None, the episode ends on the question.
            check: True puts `check_call` before every call, and a function with its arguments
                may stand in its place. A stopped call's question goes to `user`.
            max_turns: The most model calls. A loop that reaches it is an unusable reply.
            now: The check's clock. The model knows only what `system` tells it.
            timezone: The check's time zone, as an IANA name.
            is_question: Says whether a reply in plain text is a question for `user`.
            until: Says, of the episode after each turn, whether it needs no further one.
            temperature: In place of the run's.
            max_tokens: In place of the run's, for each turn.
            stop, top_p, reasoning: As in `ask`, for each turn.

        Returns an episode, with `.text`, `.calls`, `.stopped`, `.questions` and `.messages`.

        >>> def stock(item: str) -> int:
        ...     "Count an item in the storeroom."
        ...     return {"staplers": 4}[item]
        >>> model.act("How many staplers are left?", [stock]).calls[0].result
        4
        """
        if not self.can_call_tools:
            raise InputError(f"{self.name} cannot call tools, so it cannot act. Use another model.")
        if not isinstance(max_turns, int) or max_turns < 1:
            raise InputError(f"max_turns is {max_turns!r}; it must be a whole number from 1.")
        functions = agent.functions_by_name(tools, user)
        offered = [function.tool for function in functions.values()]
        messages = as_messages(prompt)
        instructions = [Message(role="system", content=system)] if system else []
        ask = partial(
            self.ask,
            system=system,
            tools=offered,
            temperature=temperature,
            max_tokens=max_tokens,
            stop=stop,
            top_p=top_p,
            reasoning=reasoning,
        )
        loop = agent.Loop(
            ask,
            functions,
            messages,
            evidence=[*instructions, *messages],
            user=user,
            check=agent.bound_check(check, offered, now, timezone),
            is_question=is_question,
            until=until,
            is_dry_run=self.is_dry_run,
        )
        return loop.run(max_turns)

    @joining
    def score(
        self,
        prompts: str | Sequence[str],
        options: Sequence[str] | Sequence[Sequence[str]],
        system: str | None = None,
    ) -> Any:
        """Each option's probability as the start of the reply, normalized over the options.

        Args:
            prompts: One prompt, or many.
            options: One list for all the prompts, or a list for each.
            system: The system prompt.

        Returns an array with a row per prompt, or a list of arrays if the rows differ in length.
        Warns if the options together get under a half of the probability.

        >>> model.score(["I was charged twice", "It crashes"], ["billing", "bug"])
        """
        import numpy as np

        prompts = [prompts] if isinstance(prompts, str) else list(prompts)
        is_one_list = all(isinstance(option, str) for option in options)
        lists: Sequence[Any] = [options] * len(prompts) if is_one_list else options
        if len(lists) != len(prompts):
            raise InputError(
                f"{len(prompts)} prompts have {len(lists)} lists of options. Give one, or one each."
            )
        requests = [
            Request(as_messages(prompt), system, options=self._checked_options(own))
            for prompt, own in zip(prompts, lists, strict=True)
        ]
        replies = self.send(requests)
        self._warn_of_small_share(
            [
                share_of(own, reply.logprobs, reply.missing)
                for reply, own in zip(replies, lists, strict=True)
                if reply.logprobs
            ]
        )
        rows = [
            np.array(reply.probabilities if reply.logprobs else [math.nan] * len(own))
            for reply, own in zip(replies, lists, strict=True)
        ]
        is_rectangular = len({len(row) for row in rows}) <= 1
        return np.array(rows) if is_rectangular else rows

    @joining
    def loglikelihood(self, context: str, continuation: str | Sequence[str] | None = None) -> Any:
        """How likely a text is after another, with no chat template, as lm-eval measures it.

        Args:
            context: A long one loses its start. Empty, the continuation is a whole text of any
                length, which is read in rolling windows.
            continuation: A text, or a list of them. Without it, the first argument is a whole text.

        Returns a likelihood, or a list of them: `.logprob`, `.is_greedy` and `.tokens`.

        >>> ce.load_model("local").loglikelihood("Peru's capital is", [" Lima", " Quito"])
        """
        if continuation is None:
            context, continuation = "", context
        texts = [continuation] if isinstance(continuation, str) else list(continuation)
        if not texts or not all(isinstance(text, str) and text for text in texts):
            raise InputError(f"A continuation is a text, or a list of them, not {texts!r:.80}.")
        turns = self._as_raw(context or "")
        [reply] = self.send([Request(turns, raw=True, continuations=texts, rolling=not context)])
        found = likelihoods(reply, len(texts))
        return found[0] if isinstance(continuation, str) else found

    @joining
    def send(self, requests: list[Request], allow_cut: bool = False) -> list[Reply]:
        replies = self.complete_all(requests)
        return [forgive_cut(reply) for reply in replies] if allow_cut else replies

    def in_trial(self) -> Model:
        return tie.joined(self)

    def complete_all(self, requests: list[Request]) -> list[Reply]:
        return list(map(self.answer, requests))

    def answer(self, request: Request) -> Reply:
        """`complete`, with its time taken. What it did not count is unknown, and not 0."""
        start = time.perf_counter()
        reply: object = self.complete(request)
        seconds = time.perf_counter() - start
        reply = Reply(reply) if isinstance(reply, str) else reply
        if not isinstance(reply, Reply):
            raise InputError(f"{self.name}.complete must return a Reply, not {reply!r:.80}.")
        if reply.latency and not self.is_users:
            return reply
        is_uncounted = self.is_users and reply.usage == Usage()
        return replace(reply, latency=seconds, unmetered=reply.unmetered or is_uncounted)

    def complete(self, request: Request) -> Reply:
        """The reply to `request.messages` and `request.system`, as `Reply(text, cost=)`."""
        raise InputError(f"{type(self).__name__} needs a method complete(self, request) -> Reply.")

    def identity(self) -> Json:
        """Everything besides the request that decides a reply. It is part of a call's key."""
        given = {
            name: own.identity() if isinstance(own, Model) else as_json(own)
            for name, own in self._given.items()
            if isinstance(own, str | Real | Model)
        }
        return {
            "model": self.name,
            "version": self.version,
            "made_of": digest([self._source, given]),
        }

    def check_same(self, other: Model) -> None:
        """Refuse another that has this one's identity, if it can be seen to differ."""
        own, others = (getattr(model, "_given", {}) for model in (self, other))
        if self is not other and any(
            not isinstance(value, Model)
            and value is not others[name]
            and as_json(value) != as_json(others[name])
            for name, value in own.items()
            if name in others
        ):
            raise InputError(f'Two different models are named "{self.name}". Give each a new name.')

    def cannot_serve(self, request: Request) -> str | None:
        """Why a task's request is beyond it, if it is."""
        is_beyond = request.continuations and not self.can_complete
        return "it gives no likelihoods. Use a local: or a vllm: model." if is_beyond else None

    def key_parts(self, request: Request) -> list[Any]:
        """What decides the reply to this request, and not to all. It joins the call's key."""
        return []

    def price(self, usage: Usage) -> float | None:
        """USD, if that can be said before a call."""
        return None if self.is_users else 0.0

    def prepare(self, offline: bool) -> None:
        """Report a missing key, program or download before the first call."""
        if not isinstance(getattr(self, "name", None), str):
            raise InputError(f'{type(self).__name__} needs a name, as in name = "my-system".')

    def cancel(self) -> None:
        """Abandon the calls that are waiting, where that is possible."""

    def close(self) -> None:
        """Free memory. The model loads again on its next call."""

    def _warn_of_small_share(self, shares: Sequence[float]) -> None:
        if shares and median(shares) < ENOUGH:
            problem = f"The options get {as_percent(median(shares))} of the probability (median)."
            warnings.warn(f"{problem} {REMEDY}", stacklevel=3)

    def _as_raw(self, text: object) -> list[Message]:
        if not self.can_complete:
            raise InputError(
                f"{self.name} only chats, so it takes no raw text. Use a local: or a vllm: model."
            )
        if not isinstance(text, str):
            raise InputError(f"Raw text is a string, not {type(text).__name__}.")
        return [Message(role=TEXT, content=text)]

    def _checked_options(self, options: Sequence[str]) -> list[str]:
        if not self.can_score:
            raise InputError(
                f"{self.name} gives no log-probabilities, so it cannot score. Use a local: model, "
                "or have the arm look at model.can_score."
            )
        listed = [] if isinstance(options, str) else list(options)
        are_texts = all(isinstance(option, str) and option for option in listed)
        if not listed or not are_texts or len(set(listed)) < len(listed):
            raise InputError(
                f"Options must be a list of distinct, non-empty texts, not {options!r}."
            )
        return listed

    def __repr__(self) -> str:
        return f"<Model {self.name}>"


class NoModel(Model):
    """Stands in a run of systems that are no model of ours. Its arms are given None."""

    name = "system"
    is_users = False
    is_function = works_offline = True

    def identity(self) -> Json:
        return {"provider": "none"}


def likelihoods(reply: Reply, count: int) -> list[Likelihood]:
    if len(reply.logprobs or ()) != count or len(reply.lengths) != count:
        raise Invalid("The model gave no likelihood.", reply.text)
    return list(map(Likelihood, reply.logprobs or (), reply.greedy, reply.lengths))


def _source(function: Callable[..., Any]) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return function.__qualname__


def forgive_cut(reply: Reply) -> Reply:
    """Cut prose is usable. A cut call is not, and would pass for a choice not to call."""
    if reply.status == "truncated" and reply.text and reply.stop != CALLED:
        return replace(reply, status="ok")
    return reply
