"""The `claude -p` command as a model, on the user's subscription."""

import os
import shutil
import subprocess
import tempfile
import time

from caseeval.errors import InputError
from caseeval.models import portable
from caseeval.models.types import CallError, Json, Model, Reply, Request, Usage

FLAGS = [
    "-p",
    "--output-format",
    "json",
    "--safe-mode",
    "--tools",
    "",
    "--strict-mcp-config",
    "--no-session-persistence",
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
    "usage limit",
    "not_found",
    "may not exist",
)


class ClaudeCommand(Model):
    caps_tokens = False
    parallel = 4

    def __init__(self, model: str, timeout: float = 600) -> None:
        self.model, self.name, self.timeout = model, f"cc:{model}", timeout

    def identity(self) -> Json:
        return {"provider": "cc", "model": self.model}

    def price(self, usage: Usage) -> None:
        return None

    def prepare(self, offline: bool) -> None:
        if not offline and not shutil.which("claude"):
            raise InputError(
                "The cc provider needs the `claude` command on PATH. Install it, or use anthropic:MODEL."
            )

    def complete(self, request: Request) -> Reply:
        if request.tools or len(request.messages) > 1:
            raise InputError(
                "`claude -p` takes one prompt and no tools of yours. Use anthropic:MODEL for this."
            )
        sent, _ = portable.adapt(request, enforces_schema=False)
        system = sent.system or "You are a helpful assistant."
        env = {
            name: value
            for name, value in os.environ.items()
            if name not in HIDDEN and not name.endswith("_API_KEY")
        }
        start = time.perf_counter()
        try:
            done = subprocess.run(
                ["claude", *FLAGS, "--model", self.model, "--system-prompt", system],
                input=sent.messages[0]["content"],
                capture_output=True,
                encoding="utf-8",
                env=env,
                cwd=tempfile.gettempdir(),
                timeout=self.timeout,
            )
        except subprocess.TimeoutExpired:
            raise CallError(
                f"`claude` gave no answer in {self.timeout:g} s.", "retry", maybe_billed=True
            ) from None
        result = portable.json_object(done.stdout)
        if result is None and done.returncode < 0:
            raise CallError("`claude` was stopped by a signal.", "retry", maybe_billed=True)
        if result is None:
            raise CallError(
                f"`claude` failed: {(done.stderr or done.stdout)[:400].strip()} Update it.", "fatal"
            )
        text = result.get("result") or ""
        if (
            result.get("is_error") or done.returncode
        ):  # is_error can be true beside subtype "success"
            if any(sign in text.lower() for sign in FATAL):
                raise CallError(
                    f"`claude` failed: {text[:400]} Check its login, limits and model id.", "fatal"
                )
            raise CallError(f"`claude` failed: {text[:400]}", "retry")
        usage = result.get("usage") or {}
        read, written = (
            usage.get("cache_read_input_tokens", 0),
            usage.get("cache_creation_input_tokens", 0),
        )
        reply = Reply(
            text,
            usage=Usage(
                usage.get("input_tokens", 0) + read + written,
                usage.get("output_tokens", 0),
                read,
                written,
            ),
            status="truncated" if result.get("stop_reason") == "max_tokens" else "ok",
            cost=result.get("total_cost_usd"),
            latency=time.perf_counter() - start,
        )
        return portable.restore(reply, request, {})
