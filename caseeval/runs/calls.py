"""The calls of one trial: each finds its model's lane and its key, and goes on the record."""

import json
import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from caseeval.errors import InputError, Invalid, StorageError
from caseeval.models import tie
from caseeval.models.agent import Episode
from caseeval.models.hosted.batch_api import can_batch
from caseeval.models.messages import RETURNED, CallError, Reply, Request, Skipped, Usage, described
from caseeval.models.model import ABILITIES, Model, forgive_cut
from caseeval.runs.lane import budget
from caseeval.runs.lane.lane import WAITING, Lane, Pending
from caseeval.runs.lane.lanes import Lanes
from caseeval.runs.settings import Settings
from caseeval.trial import FAILED, Call, Trial
from caseeval.workspace import digest

OUT_OF_TURNS = "max_turns"
MOST_CAUGHT = 20  # times that an arm is told to wait, before it is taken to be looping on that
Keyed = tuple[str, Request]


@dataclass(repr=False, eq=False)
class Caller:
    """An arm, a grader, or the user's own model, at work for a trial.

    It remembers whatever went wrong, since the user's code may catch the exception and carry on.
    """

    lanes: Lanes
    trial: Trial
    settings: Settings
    own: Lane | None  # of the trial's model or judge
    is_judge: bool = False
    replayed: Mapping[str, Reply] | None = None  # the only replies
    outer_keys: Sequence[str] = ()  # of the calls that this one works for

    def __post_init__(self) -> None:
        self.unusable: Reply | None = None  # the first reply that cannot be used
        self.failure: CallError | Skipped | None = None  # a call that gave no reply
        self.refusal: InputError | None = None  # of a request that a model cannot serve
        self._breakdown: Exception | None = None  # such as a full disk
        self._has_ended = False
        self._lock = threading.Lock()
        self._times_asked: Counter[tuple[str, str]] = Counter()
        self._own_thread = threading.get_ident()
        self._told_to_wait: Counter[int] = Counter()  # by thread

    @property
    def model(self) -> Model:
        assert self.own
        return TrialModel(self, self.own)

    @cached_property
    def _decoding(self) -> str:
        return digest([self.settings.temperature, self.settings.max_tokens, self.settings.seed])

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call the user's code. Raises what should stop the run, even if that code caught it."""
        try:
            return tie.within(self, function, *arguments)
        finally:
            self._has_ended = True
            for error in filter(None, [self._breakdown, self.refusal, *self.lanes.refusals]):
                raise error

    def must_stop(self, error: Exception) -> bool:
        """Code that trips over a failed call or an unusable reply has no bug."""
        is_ours = isinstance(error, InputError) or error is self._breakdown
        return is_ours or not (self.failure or self.unusable)

    def joined(self, model: Model) -> Model:
        if self.own and model is self.own.model:
            return self.model
        try:
            is_timed = self.settings.timing and self.replayed is None
            return TrialModel(self, self.lanes.of(model, is_timed, len(self.outer_keys)))
        except InputError as error:
            self._breakdown = error
            raise

    @contextmanager
    def remembering(self) -> Iterator[None]:
        try:
            yield
        except (CallError, Skipped) as error:
            self.failure = error
            raise
        except InputError as error:
            self.refusal = error
            raise
        except Exception as error:
            self._breakdown = self._breakdown or error
            raise

    def send(self, lane: Lane, requests: list[Request], allow_cut: bool) -> list[Reply]:
        if self._has_ended:
            raise tie.refusal(lane.name)
        is_helper = not self.own or lane.identity != self.own.identity
        helper = lane.name if is_helper else None
        if self.replayed is not None:
            lane = Lane(lane.model, lane.budget, parallel=1, mode="replay", known=self.replayed)
        with self.remembering():
            keyed = [self._keyed(lane, request) for request in requests]
            try:
                replies = self._call_all(lane, keyed)
            except CallError:
                failed = (Call(*own, Reply(stop=FAILED), self.is_judge, helper) for own in keyed)
                place = {"before": len(self.trial.calls)}
                self.trial.failed += [own.to_json() | place for own in failed]
                raise
            except Pending:
                self._set_aside(lane, keyed)
                if self._told_to_wait[threading.get_ident()] < MOST_CAUGHT:
                    raise
                return list(map(budget.filler, requests))  # nothing of this attempt is kept
        self.refusal = None  # whoever asks again in another way has dealt with it
        for (key, request), reply in zip(keyed, replies, strict=True):
            self.trial.calls.append(Call(key, request, reply, self.is_judge, helper))
        if allow_cut:
            replies = [forgive_cut(reply) for reply in replies]
        self.unusable = self.unusable or next((r for r in replies if r.status != "ok"), None)
        return replies

    def _set_aside(self, lane: Lane, keyed: list[Keyed]) -> None:
        """Want these of the next batch, unless they may be an arm's answer to what it caught."""
        thread = threading.get_ident()
        has_failed = self.failure is not None and str(self.failure) != WAITING
        if can_batch(lane.model) and not (has_failed or self._told_to_wait[thread]):
            lane.wanted.update(keyed)
        self._told_to_wait.update({thread, self._own_thread})
        self.failure = self.failure or Skipped(WAITING)

    def _call_all(self, lane: Lane, keyed: list[Keyed]) -> list[Reply]:
        def call(at: int) -> Reply:
            key, request = keyed[at]
            reply = lane.call(key, request, self.trial.item, partial(self._answer, lane.model, key))
            if not reply.under or reply.under == self._decoding:
                return reply
            keyed[at] = digest([key, self._decoding], 32), request  # its models would be asked anew
            return call(at)

        if self._told_to_wait and not all(lane.kept(*pair) for pair in keyed):
            raise Pending
        if len(keyed) < 2 or self.settings.timing:
            return list(map(call, range(len(keyed))))
        with ThreadPoolExecutor(lane.parallel) as pool:
            return list(pool.map(call, range(len(keyed))))

    def _answer(self, model: Model, key: str, request: Request) -> Reply:
        """The user's own code may ask other models. Its reply keeps those calls, for a rerun."""
        if not model.is_users:
            return tie.within(_Answering(model, self), model.answer, request)
        within = Trial(*self.trial.place)
        inner = Caller(self.lanes, within, self.settings, None, outer_keys=[*self.outer_keys, key])
        try:
            reply = inner.run(model.answer, request)
        except (InputError, StorageError, Skipped, Invalid):
            raise
        except Exception as error:
            if not inner.failure and isinstance(error, CallError):
                raise
            inner.failure = inner.failure or CallError(f"{model.name} raised {described(error)}")
        if inner.failure:  # an inner call has had its own retries, and has stopped its own lane
            self.trial.calls += [replace(own, is_judge=self.is_judge) for own in within.calls]
            raise type(inner.failure)(str(inner.failure))
        if not within.calls:
            return reply
        inner_replies = [call.reply for call in within.calls]
        if _is_passed_on(inner_replies, reply):
            own_fee = model.price(Usage()) or 0.0
            reply = replace(reply, usage=Usage(), cost=own_fee, saved=0.0, unmetered=False)
        asks_a_model = any(own.reply.under or not own.is_to_a_function for own in within.calls)
        return replace(
            reply,
            status=inner.unusable.status if inner.unusable else reply.status,
            latency=reply.latency + sum(own.latency for own in inner_replies if own.stored),
            within=[call.to_json() for call in within.calls],
            under=self._decoding if asks_a_model and model.is_function else "",
        )

    def _keyed(self, lane: Lane, request: Request) -> Keyed:
        """The call's key, and the request with its settings. Users' stores rely on both."""
        model, settings = lane.model, self.settings
        is_written = not (request.is_scored or model.is_function)
        if is_written:
            temperature = (
                settings.temperature if request.temperature is None else request.temperature
            )
            max_tokens = request.max_tokens or settings.max_tokens
            request = replace(request, temperature=temperature, max_tokens=max_tokens)
        content = content_hash(request)
        with self._lock:  # Five votes in one trial are five samples.
            draw: list[Any] = [self.trial.repeat, self._times_asked[lane.identity, content]]
            self._times_asked[lane.identity, content] += 1
        draw += self.outer_keys
        is_greedy = (
            model.greedy_by_default if request.temperature is None else not request.temperature
        )
        if is_written and not is_greedy:
            request = replace(request, seed=int(digest([settings.seed, *draw], 7), 16))
        key = digest([lane.identity, content, draw, request.seed, *model.key_parts(request)], 32)
        return self.lanes.redacted.key(self.trial.place, lane, request, draw[1]) or key, request


class TrialModel(Model):
    """A model as one trial asks it."""

    is_users = False

    def __init__(self, caller: Caller, lane: Lane) -> None:
        for name in ("name", "local", "accepts", *ABILITIES):
            setattr(self, name, getattr(lane.model, name))
        self.is_function = lane.model.is_function
        self.is_dry_run = lane.mode == "dry"
        self._caller = caller
        self._lane = lane

    def in_trial(self) -> Model:
        return self

    def ask(self, *prompt: Any, **settings: Any) -> Reply:
        with self._caller.remembering():
            return super().ask(*prompt, **settings)

    def act(self, *prompt: Any, **settings: Any) -> Episode:
        try:
            episode = super().act(*prompt, **settings)
        except InputError as error:
            self._caller.refusal = error
            raise
        if episode.ending == "max_turns" and not self._caller.unusable:
            self._caller.unusable = Reply(episode.text, status="invalid", stop=OUT_OF_TURNS)
        return episode

    def score(self, *prompts: Any, **settings: Any) -> Any:
        with self._caller.remembering():
            return super().score(*prompts, **settings)

    def loglikelihood(self, *texts: Any, **named: Any) -> Any:
        with self._caller.remembering():
            return super().loglikelihood(*texts, **named)

    def send(self, requests: list[Request], allow_cut: bool = False) -> list[Reply]:
        return self._caller.send(self._lane, requests, allow_cut)

    def complete(self, request: Request) -> Reply:
        [reply] = self.send([request])
        return reply

    def _warn_of_small_share(self, shares: Sequence[float]) -> None:
        """The run warns once, of all its trials."""


@dataclass(frozen=True)
class _Answering:
    """While a lane asks its model, that model's `complete` is no call of the trial's."""

    model: Model
    caller: Caller

    def joined(self, model: Model) -> Model:
        return model if model is self.model else self.caller.joined(model)


def _is_passed_on(inner: list[Reply], outer: Reply) -> bool:
    """Whether the outer reply only repeats what an inner one cost, or what all of them did."""
    if outer.cost:
        costs = [own.cost or 0.0 for own in inner if own.stop != RETURNED]  # a value shows no cost
        return any(math.isclose(outer.cost, cost) for cost in (*costs, sum(costs)))
    return any(
        (own.cost, own.usage) == (outer.cost, outer.usage) for own in inner if own.usage != Usage()
    )


def content_hash(request: Request) -> str:
    fields = request.to_json()
    # As text, since a model sees the order of a schema's properties and the digest sorts them.
    ordered = {name: json.dumps(fields[name]) for name in ("schema", "tools") if name in fields}
    return digest(fields | ordered, 32)
