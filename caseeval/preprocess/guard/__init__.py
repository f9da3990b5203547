"""Check a call that a model proposes: its schema, its permissions and the source of its values."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Any

from caseeval.errors import InputError
from caseeval.preprocess.guard.evidence import Conversation, Reader
from caseeval.preprocess.guard.grounding import Grounds
from caseeval.preprocess.guard.literals import forbidden
from caseeval.preprocess.guard.slots import NO_SLOT, Objection, Slot, Value, vocabulary, walk
from caseeval.preprocess.guard.standing import Memory, Standing
from caseeval.preprocess.lexicon import load_lexicon
from caseeval.preprocess.settings import local_time, zone_named
from caseeval.preprocess.tools import Policy, Registry, load_registry
from caseeval.preprocess.verdict import Finding, Verdict, decide

__all__ = ["Guard", "check_call"]

MOST_ASKED = 3  # values in one question


def check_call(
    request: Any,
    name: str,
    arguments: Any,
    tools: Any = None,
    now: datetime | str | None = None,
    timezone: str | None = None,
) -> Verdict:
    """Decide whether a call that a model proposes may run.

    Each value must come from the user, the system prompt, a tool's result, the clock or a default.
    Free text, such as a message's body, may be the model's own.

    Args:
        request: The prompt, or the messages so far in OpenAI's or Anthropic's shape.
        name: The tool that the model calls.
        arguments: Its arguments, as a dict or as JSON text.
        tools: The agent's tools, as `preprocess` takes them. Without them, no schema is checked.
        now: When the request was made, as a datetime or ISO text. The clock is never read.
        timezone: An IANA name, such as "Asia/Riyadh".

    >>> check_call("Order a dozen pens", "order", {"item": "pen", "quantity": 12}).action
    'proceed'
    >>> check_call("Email him the slides", "send_email", {"to": "ann@example.org"}).question
    'Who should receive it (to)?'
    """
    return Guard(tools, now, timezone)(request, name, arguments)


class Guard:
    """`check_call` for one conversation that only grows. It reads each message once."""

    def __init__(self, tools: Any, now: datetime | str | None, timezone: str | None) -> None:
        self.registry = None if tools is None else load_registry(tools, load_lexicon())
        self.now = local_time(now, timezone)
        self.zone = zone_named(timezone) if timezone else None
        self.reader, self.memory = Reader(), Memory()

    def __call__(self, request: Any, name: str, arguments: Any) -> Verdict:
        if not isinstance(name, str):
            raise InputError(f"The name of a call must be text, not {type(name).__name__}.")
        conversation, arguments = self.reader.read(request), _as_json(arguments)
        proposal = _Proposal(conversation, name, arguments, self.registry, self.now, self.zone)
        return proposal.verdict(self.memory)


def _as_json(arguments: Any) -> Any:
    """A copy, in JSON's types. Text that is no JSON is the model's mistake, so it stays as text."""
    if isinstance(arguments, str):
        try:
            return json.loads(arguments or "{}")
        except (ValueError, RecursionError):
            return arguments
    try:
        return {} if arguments is None else json.loads(json.dumps(arguments))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"arguments: {error}. Give them as a JSON object.") from None


@dataclass(frozen=True)
class _Proposal:
    conversation: Conversation
    name: str
    arguments: Any
    registry: Registry | None
    now: datetime | None
    zone: tzinfo | None

    def verdict(self, memory: Memory) -> Verdict:
        text = "\n".join(self.conversation.turns)
        found = self._breaches(memory)
        breaches = list({(each.slot.path, each.reason): each for each in found}.values())
        findings = tuple(
            Finding(kind, (0, len(text)), f"{slot.label}: {reason}", blocks=True)
            for slot, kind, reason in breaches
        )
        action = decide(findings)
        question = None
        if action == "clarify":
            question = _question(memory.language(self.conversation), breaches)
        is_known = self.registry is None or self.name in self.registry.by_name
        tool = self.name if is_known else None
        return Verdict(action, findings, text, text, question, tool=tool, resume=self.answered)

    def answered(self, answer: str) -> Verdict:
        """The same call, with one more turn to ground it."""
        return replace(self, conversation=self.conversation.answered(answer)).verdict(Memory())

    def _breaches(self, memory: Memory) -> Iterator[Objection]:
        call, written, policy = NO_SLOT, NO_SLOT.schema, Policy()
        name = Slot((self.name,), {})
        if self.registry is not None:
            tool = self.registry.by_name.get(self.name)
            if tool is None:
                yield Objection(name, "out_of_scope", "there is no such tool")
                return
            call, written, policy = Slot((), tool.schema), tool.parameters, tool.policy
        if not policy.allowed:
            yield Objection(name, "unauthorized_action", "policy forbids this tool")
            return
        if not isinstance(self.arguments, dict):
            yield Objection(call, "invalid_call", "must be a JSON object")
            return
        zone = self.zone or (self.now.tzinfo if self.now else None)
        grounds = Grounds(memory.evidence(self.conversation, self.now, zone), self.name)
        given = []
        for found in walk(call, self.arguments, written):
            if not isinstance(found, Value):
                yield found
                continue
            slot, value = found
            reasons = list(forbidden(slot, value, policy)) if isinstance(value, str) else []
            yield from (Objection(slot, "unauthorized_action", reason) for reason in reasons)
            if not reasons and not grounds.hold(slot, value):
                yield Objection(slot, slot.kind, f"nobody gave “{str(value)[:80]}”")
            elif not reasons:
                given.append(found)
        yield from Standing(memory.orders(self.conversation, given), grounds, given).breaches()


def _question(language: str, breaches: list[Objection]) -> str:
    """It names each argument, and never the model's guess, which would lead the user."""
    wordings = vocabulary().questions[language]
    asked = {
        slot.label: wordings.get(kind, wordings[slot.kind]).format(slot.label)
        for slot, kind, _ in breaches
    }
    return " ".join(list(asked.values())[:MOST_ASKED])
