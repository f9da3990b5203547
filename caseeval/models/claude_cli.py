"""The `claude -p` command as a model, on the user's subscription."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from dataclasses import replace

from caseeval.errors import InputError
from caseeval.models import replies, settings
from caseeval.models.hosted import anthropic_messages
from caseeval.models.messages import CallError, Json, Reply, Request, Usage, text_of
from caseeval.models.model import Model, joining
from caseeval.models.settings import Accepts, accepted_by

COMMAND = [
    *("claude", "-p"),
    *("--output-format", "json"),
    *("--safe-mode", "--tools", ""),
    *("--strict-mcp-config", "--no-session-persistence"),
]
# Each of these outranks the subscription login, and would bill something else.
HIDDEN = (
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
)
FATAL = (
    "login",
    "log in",
    "api key",
    "credit balance",
    "not_found",
    "may not exist",
)
USED_UP = re.compile(
    r"(usage|session|weekly|monthly|hour|spend) limit|hit your .{0,20}limit|out of extra usage"
)
THROTTLED = ("not your usage limit", "temporarily limiting")
DEFAULT_SYSTEM = "You are a helpful assistant."


class ClaudeCommand(Model):
    accepts: Accepts
    is_users = False
    can_call_tools = False
    caps_tokens = False
    parallel = 4

    def __init__(self, model: str, timeout: float = 600) -> None:
        self.model = model
        self.name = f"cc:{model}"
        self.timeout = timeout
        self.accepts = accepted_by("cc", model)

    def identity(self) -> Json:
        return {"provider": "cc", "model": self.model}

    def price(self, usage: Usage) -> None:
        return None

    def prepare(self, offline: bool) -> None:
        if not offline and not shutil.which("claude"):
            raise InputError(
                "The cc provider needs the `claude` command on PATH. Install it, or use "
                "anthropic:MODEL."
            )

    @joining
    def complete(self, request: Request) -> Reply:
        turns = [own for own in request.messages if own["role"] != "system"]
        if request.tools or len(turns) != 1:
            raise InputError(
                "`claude -p` takes one prompt and no tools of yours. Use anthropic:MODEL for this."
            )
        request = replace(request, messages=turns, system="\n\n".join(request.instructions))
        fitted, adjusted = settings.fit(request, self.accepts)
        sent, _ = replies.adapt(fitted, enforces_schema=False)
        start = time.perf_counter()
        result = _result(self._run(sent))
        usage = anthropic_messages.read_usage(replies.part_of(result, "usage"))
        reply = Reply(
            result.get("result") or "",
            usage=usage,
            unmetered=not usage.input_tokens,
            status=replies.status_of(result.get("stop_reason")),
            stop=result.get("stop_reason"),
            adjusted=adjusted,
            cost=result.get("total_cost_usd"),
            latency=time.perf_counter() - start,
        )
        return replies.restore(reply, request, {})

    def _run(self, request: Request) -> subprocess.CompletedProcess[str]:
        environment = {
            name: value
            for name, value in os.environ.items()
            if name not in HIDDEN and not name.endswith("_API_KEY")
        }
        system = request.system or DEFAULT_SYSTEM
        effort = ["--effort", request.reasoning] if request.reasoning else []
        try:
            return subprocess.run(
                [*COMMAND, "--model", self.model, *effort, "--system-prompt", system],
                input=text_of(request.messages[0], self.name),
                capture_output=True,
                encoding="utf-8",
                env=environment,
                cwd=tempfile.gettempdir(),
                timeout=self.timeout,
            )
        except subprocess.TimeoutExpired:
            message = f"`claude` gave no answer in {self.timeout:g} s."
            raise CallError(message, "retry", maybe_billed=True) from None


def _result(done: subprocess.CompletedProcess[str]) -> Json:
    try:
        result = json.loads(done.stdout)
    except ValueError:
        result = None
    if isinstance(result, list):  # a verbose setting makes it print every event
        events = [event for event in result if isinstance(event, dict)]
        result = next((own for own in reversed(events) if own.get("type") == "result"), None)
    if not isinstance(result, dict):
        if done.returncode < 0:
            raise CallError("`claude` was stopped by a signal.", "retry", maybe_billed=True)
        said = (done.stderr or done.stdout)[:400].strip()
        raise CallError(f"`claude` failed: {said} Update it.", "fatal")
    if result.get("is_error") or done.returncode:  # is_error can be true beside subtype "success"
        raise _failure(result.get("result") or "")
    return result


def _failure(text: str) -> CallError:
    said, lower = f"`claude` failed: {text[:400]}", text.lower()
    if any(sign in lower for sign in THROTTLED):
        return CallError(said, "throttle")
    if USED_UP.search(lower):
        return CallError(f"{said} Run again once the limit resets.", "fatal")
    if any(sign in lower for sign in FATAL):
        return CallError(f"{said} Check its login, limits and model id.", "fatal")
    return CallError(said, "retry")
