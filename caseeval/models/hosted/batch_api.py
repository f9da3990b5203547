"""The providers' batch APIs: half the price, and replies within a day."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from itertools import takewhile
from typing import Any

from caseeval.errors import InputError
from caseeval.models.hosted.model import Hosted, Post
from caseeval.models.messages import CallError, Json, Reply, Request
from caseeval.models.model import Model

PRICE_SHARE = 0.5  # of the list price, with both providers
Outcome = Json | CallError  # of one request: a response's body, or why there is none


PATH = "/v1/messages/batches"
STATUS = {  # that a direct call has for each type of error
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


ENDINGS = ("completed", "expired", "cancelled", "failed")
NAME_FIELD = "caseeval"  # in a batch's metadata


@dataclass(frozen=True)
class State:
    has_ended: bool
    done: int  # requests that have been answered or have failed


class Service:
    """A model's batch API. Its methods raise `CallError`, and never try twice.

    A batch has our `name`, given before it is sent, and then the provider's `id`.
    """

    most_requests: int
    most_bytes: int

    def __init__(self, model: Hosted) -> None:
        self.model = model

    def stage(self, name: str, posts: Mapping[str, Post]) -> Callable[[], str]:
        """Do whatever is free. The function that this returns starts the batch, and gives its id.

        The posts, by key, all have one path.
        """
        raise NotImplementedError

    def newest(self) -> str:
        """The id of the account's latest batch, or "" if it has none."""
        raise NotImplementedError

    def find(self, name: str, size: int, after: str, others: Collection[str]) -> str | None:
        """The id of a batch that may have been started, since `after` was the newest.

        `others` are ids that are known not to be it.
        """
        raise NotImplementedError

    def state(self, id: str) -> State:
        raise NotImplementedError

    def outcomes(self, id: str, name: str, keys: Collection[str]) -> dict[str, Outcome]:
        """What came of each key's request, in a batch that has ended."""
        raise NotImplementedError

    def reply(self, body: Json, request: Request) -> Reply:
        """At the batch price, and with no latency. Raises `CallError` if the body holds none."""
        reply = self.model.decode(body, request)
        cost = reply.cost and reply.cost * PRICE_SHARE
        return replace(reply, batched=True, cost=cost, saved=reply.saved * PRICE_SHARE)

    def _unanswered(self, ending: str) -> CallError:
        """Someone chose to cancel, so the model is stopped: no later round is sent unasked."""
        name = self.model.name
        if ending in ("canceled", "cancelled"):
            remedy = "Run again to send what is left."
            return CallError(f"{name}: the batch was cancelled. {remedy}", "fatal")
        if ending == "expired":
            return CallError(f"{name}: the batch expired first. Run again.", "retry")
        return CallError(f"{name}: the batch has no result for this.", "retry", maybe_billed=True)

    @contextmanager
    def _asking(self, about_a_batch: bool = False) -> Iterator[Any]:
        """The SDK's client, with its errors explained."""
        sdk = import_module(self.model.provider.wire)
        with self.model.clients().lend() as client, self.model.explaining():
            try:
                yield client
            except sdk.NotFoundError:
                if about_a_batch:
                    raise Gone from None
                raise
            except (LookupError, AttributeError):
                problem = f"{self.model.name} sent something that is not about a batch."
                raise CallError(problem, "retry", maybe_billed=True) from None


class AnthropicBatches(Service):
    most_requests = 100_000
    most_bytes = 256_000_000

    def __init__(self, model: Hosted) -> None:
        super().__init__(model)
        self._names: dict[str, str] = {}  # of the ended batches that were looked into, by id

    def stage(self, name: str, posts: Mapping[str, Post]) -> Callable[[], str]:
        requests = [
            {"custom_id": custom_id(name, key), "params": post.body} for key, post in posts.items()
        ]
        return partial(self._create, requests)

    def _create(self, requests: list[Json]) -> str:
        with self._asking() as client:
            # As plain JSON, like a direct call.
            created = client.post(PATH, body={"requests": requests}, cast_to=bytes)
            return json.loads(created)["id"]

    def newest(self) -> str:
        with self._asking() as client:
            return next((batch.id for batch in client.messages.batches.list(limit=1)), "")

    def find(self, name: str, size: int, after: str, others: Collection[str]) -> str | None:
        """A batch carries no name. Only its results do, once it has ended."""
        with self._asking() as client:
            listed = client.messages.batches.list(limit=100)
            suspects = {
                batch.id: _state(batch)
                for batch in takewhile(lambda batch: batch.id != after, listed)
                if batch.id not in others and _size(batch) == size
            }
        for id, state in suspects.items():
            if state.has_ended and self._name_of(id) == name:
                return id
        if not all(state.has_ended for state in suspects.values()):
            raise Undecided
        return None

    def _name_of(self, id: str) -> str:
        if id not in self._names:
            try:
                first = next(iter(self._results(id)), "")
            except Gone:
                first = ""
            self._names[id] = first.partition("-")[0]
        return self._names[id]

    def state(self, id: str) -> State:
        with self._asking(about_a_batch=True) as client:
            return _state(client.messages.batches.retrieve(id))

    def outcomes(self, id: str, name: str, keys: Collection[str]) -> dict[str, Outcome]:
        results, absent = self._results(id), self._unanswered("ended")
        return {key: results.get(custom_id(name, key), absent) for key in keys}

    def _results(self, id: str) -> dict[str, Outcome]:
        # Not from the batch's results_url, which could send the key to another host.
        with self._asking(about_a_batch=True) as client:
            lines = json_lines(client.get(f"{PATH}/{id}/results", cast_to=bytes))
            return {line["custom_id"]: self._outcome(line["result"]) for line in lines}

    def _outcome(self, result: Json) -> Outcome:
        if result["type"] == "succeeded":
            return result["message"]
        if result["type"] != "errored":
            return self._unanswered(result["type"])
        error = result["error"].get("error", result["error"])
        failure = self.model.failure(STATUS.get(error.get("type"), 500), json.dumps(error))
        failure.maybe_billed = False  # only successes are
        return failure


class OpenAIBatches(Service):
    most_requests = 50_000
    most_bytes = 200_000_000

    def stage(self, name: str, posts: Mapping[str, Post]) -> Callable[[], str]:
        [endpoint] = {f"/v1{post.path}" for post in posts.values()}
        lines = (
            {
                "custom_id": custom_id(name, key),
                "method": "POST",
                "url": endpoint,
                "body": post.body,
            }
            for key, post in posts.items()
        )
        with self._asking() as client:
            content = "".join(json.dumps(line, allow_nan=False) + "\n" for line in lines).encode()
            file = client.files.create(file=(f"caseeval-{name}.jsonl", content), purpose="batch")
            return partial(self._create, name, file.id, endpoint)

    def _create(self, name: str, file_id: str, endpoint: str) -> str:
        with self._asking() as client:
            return client.batches.create(
                input_file_id=file_id,
                endpoint=endpoint,
                completion_window="24h",
                metadata={NAME_FIELD: name},
            ).id

    def newest(self) -> str:
        with self._asking() as client:
            return next((batch.id for batch in client.batches.list(limit=1)), "")

    def find(self, name: str, size: int, after: str, others: Collection[str]) -> str | None:
        with self._asking() as client:
            newer = takewhile(lambda batch: batch.id != after, client.batches.list(limit=100))
            named = (batch for batch in newer if (batch.metadata or {}).get(NAME_FIELD) == name)
            return next((batch.id for batch in named), None)

    def state(self, id: str) -> State:
        with self._asking(about_a_batch=True) as client:
            batch = client.batches.retrieve(id)
            counts = batch.request_counts
            return State(batch.status in ENDINGS, counts.completed + counts.failed if counts else 0)

    def outcomes(self, id: str, name: str, keys: Collection[str]) -> dict[str, Outcome]:
        """A batch that expired or was cancelled still holds the replies that it got to."""
        with self._asking(about_a_batch=True) as client:
            batch = client.batches.retrieve(id)
            results = {
                line["custom_id"]: self._outcome(line)
                for file_id in filter(None, (batch.error_file_id, batch.output_file_id))
                for line in json_lines(client.files.content(file_id).content)
            }
            is_rejected = batch.status == "failed"
            absent = self._rejection(batch) if is_rejected else self._unanswered(batch.status)
        return {key: results.get(custom_id(name, key), absent) for key in keys}

    def _outcome(self, line: Json) -> Outcome:
        response, error = line.get("response") or {}, line.get("error") or {}
        if response.get("status_code") == 200:
            return response["body"]
        if error.get("code") in ("batch_expired", "batch_cancelled"):
            return self._unanswered(error["code"].removeprefix("batch_"))
        said = json.dumps(response.get("body") or error)
        return self.model.failure(response.get("status_code") or 500, said)

    def _rejection(self, batch: Any) -> CallError:
        errors = (batch.errors and batch.errors.data) or []
        said = " ".join(f"{error.code}: {error.message}" for error in errors[:3])
        failure = self.model.failure(400, f"The batch failed. {said}")
        if any(error.code == "token_limit_exceeded" for error in errors):
            raise QueueFull(str(failure))
        return CallError(str(failure), "fatal")


SERVICES: dict[str, type[Service]] = {"anthropic": AnthropicBatches, "openai": OpenAIBatches}


def can_batch(model: Model) -> bool:
    return isinstance(model, Hosted) and model.provider.name in SERVICES


def service_of(model: Model) -> Service:
    """Raises `InputError` if the model has none. It makes no request."""
    if not (isinstance(model, Hosted) and can_batch(model)):
        providers = " and ".join(f"{name}:" for name in SERVICES)
        raise InputError(
            f"{model.name} has no batch API; only {providers} models have one. Run it without "
            "batch, on its own if the others should be batched."
        )
    return SERVICES[model.provider.name](model)


class Gone(Exception):
    """The provider knows no such batch, or no longer has its results."""


class Undecided(Exception):
    """A batch that may be the one looked for cannot be told from others until it ends."""


class QueueFull(Exception):
    """The account may not have this many tokens waiting. None of the batch was run."""


def is_from_a_batch(reply: Reply) -> bool:
    """A local model's replies may be `batched` too, but they have a latency."""
    return reply.batched and not reply.latency


def custom_id(name: str, key: str) -> str:
    """With the name in it, a batch is told from an earlier one that held the same requests."""
    return f"{name}-{key}"


def json_lines(content: bytes) -> list[Json]:
    return [json.loads(line) for line in content.splitlines() if line.strip()]


def _size(batch: Any) -> int:
    counts = batch.request_counts
    return counts.processing + counts.succeeded + counts.errored + counts.canceled + counts.expired


def _state(batch: Any) -> State:
    done = _size(batch) - batch.request_counts.processing
    return State(batch.processing_status == "ended", done)
