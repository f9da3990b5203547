"""The completions format, for raw text and its likelihood, as vLLM serves it."""

from caseeval.models.hosted.openai_chat import read_usage
from caseeval.models.hosted.providers import Provider
from caseeval.models.messages import CallError, Json, Reply, Request
from caseeval.models.replies import part_of, status_of
from caseeval.models.settings import Accepts, sampling

PATH = "/completions"


def encode(request: Request, model: str, provider: Provider, accepts: Accepts) -> Json:
    """The context goes too, by itself, so that the server says how many tokens it has."""
    text = request.text or ""
    if request.continuations:
        prompts = [text.rstrip(), *(text + own for own in request.continuations)]
        echoed = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
        return {"model": model, "prompt": prompts, **echoed}
    body = {"model": model, "prompt": text, "max_tokens": request.token_limit}
    return body | sampling(request) | ({"stop": request.stop} if request.stop else {})


def decode(payload: Json, request: Request, model: str) -> Reply:
    choices = sorted(payload["choices"], key=lambda choice: choice.get("index", 0))
    usage = read_usage(part_of(payload, "usage"), "prompt", "completion")
    if not request.continuations:
        stop = choices[0].get("finish_reason")
        return Reply(choices[0]["text"], usage=usage, status=status_of(stop), stop=stop)
    context, *wholes = (part_of(choice, "logprobs") for choice in choices)
    counts = [len(own.get("token_logprobs") or ()) - 1 for own in (context, *wholes)]
    # The last token of each is the one that was written.
    if (
        len(wholes) != len(request.continuations)
        or min(counts) < 1
        or sum(counts) < usage.input_tokens
    ):
        raise CallError(
            "This server does not return the prompt's log-probabilities, so it gives no "
            "likelihood. Use vLLM, or a local: model.",
            "fatal",
            maybe_billed=True,
        )
    steps = [
        list(zip(own["token_logprobs"], own["top_logprobs"], strict=True))[counts[0] : -1]
        for own in wholes
    ]
    if not all(steps):
        raise CallError("A continuation has no token of its own.", maybe_billed=True)
    return Reply(
        logprobs=[sum(logprob for logprob, _ in own) for own in steps],
        greedy=[all(logprob >= max(top.values()) for logprob, top in own) for own in steps],
        lengths=list(map(len, steps)),
        usage=usage,
    )
