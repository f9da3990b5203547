"""What an HTTP error means for the run: wait, try again, fail the trial, or stop the model."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

from caseeval.models.providers import Provider
from caseeval.models.types import CallError

OUT_OF_CREDIT = (
    "insufficient_quota",
    "credit balance",
    "insufficient balance",
    "exceeded_current_quota",
)
UNKNOWN_MODEL = ("not a valid model", "model_not_found", "unknown model", "invalid model")
MODERATED = ("moderation", "flagged")
SETTINGS = ("temperature", "logprobs", "max_tokens", "max_completion_tokens")
TURNED_AWAY = (503, 529)  # any other 5xx may come after the model has generated, and be billed


def explain(
    provider: Provider, said: str, status: int, body: str, retry_after: str | None
) -> CallError:
    """`said` opens the message: it names the model and quotes the server."""
    text, wait = body.lower(), _seconds(retry_after)

    def mentions(signs: tuple[str, ...]) -> bool:
        return any(sign in text for sign in signs)

    is_rate_limit = status == 429 and not mentions(OUT_OF_CREDIT)
    is_waiting_for_credit = status == 402 and wait is not None
    if is_rate_limit or is_waiting_for_credit:
        return CallError(said, "throttle", wait)
    if status in (402, 429) or (status == 400 and mentions(OUT_OF_CREDIT)):
        return CallError(f"{said} Add credit, then run again.", "fatal")
    if status == 408 or status >= 500:
        return CallError(said, "retry", wait, maybe_billed=status not in TURNED_AWAY)
    if status == 409 or '"retryable":true' in text.replace(" ", ""):
        return CallError(said, "retry", wait)
    if status == 401 or (status == 403 and not mentions(MODERATED)):
        return CallError(f"{said} Check {' or '.join(provider.keys)} and its permissions.", "fatal")
    if status == 404 or mentions(UNKNOWN_MODEL):
        remedy = "Check the model id and the base URL; the model may be retired."
        return CallError(f"{said} {remedy}", "fatal")
    rejected = next((name for name in SETTINGS if name in text), None)
    if rejected and "context" not in text:
        return CallError(f"{said} Change or leave out {rejected} for this model.", "fatal")
    return CallError(said)


def _seconds(retry_after: str | None) -> float | None:
    """The header holds either a number or a date."""
    if retry_after is None:
        return None
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None
