"""A registry of tools, and which of them a prompt is about."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from caseeval.errors import InputError, not_one_of
from caseeval.preprocess.clauses import Prompt, is_content
from caseeval.preprocess.lexicon import Lexicon
from caseeval.preprocess.tokens import Token, tokenize
from caseeval.preprocess.verdict import Finding

Json = dict[str, Any]
POLICY = ("deny_paths", "allow_paths", "deny_words", "allowed")
FIRM = {
    "send",
    "delete",
    "cancel",
    "order",
}  # verbs that place a prompt in scope whatever their object
NO_SUBJECT = {"number", "day", "unit", "action", "some", "few"}
FIRM_SIGNS = {f"action:{action}" for action in (*FIRM, "schedule")}
EVERYDAY = {
    "message",
    "file",
    "event",
    "device",
}  # too common in passing to show that a prompt is out of scope


@dataclass(frozen=True)
class Tool:
    name: str
    named: frozenset[str]  # roots and concepts in its name and keywords
    described: frozenset[str]  # and in its description
    mentioned: frozenset[str]  # and in its parameters
    needs: frozenset[str]
    open_ended: bool  # a search, a shell or the like, which might serve any request
    policy: Json


class Registry:
    """Tools in OpenAI, Anthropic or MCP JSON: a list, or {"tools": [...], "policy": {...}}."""

    def __init__(self, tools: Any, lexicon: Lexicon) -> None:
        self.policy: Json = (
            checked_policy(tools.get("policy"), "the registry")
            if isinstance(tools, Mapping)
            else {}
        )
        self.specs = tool_specs(tools)
        self.tools = [_tool(spec, lexicon) for spec in self.specs]
        everyday = {f"topic:{topic}" for topic in EVERYDAY} | {
            f"action:{action}" for action in FIRM
        }
        self.understood = all(tool.named & everyday for tool in self.tools)
        self.vocabulary = frozenset().union(*(tool.mentioned for tool in self.tools))

    def match(self, prompt: Prompt) -> Tool | None:
        """The tool that shares most with the prompt. Its verbs count most."""
        said = _signs([token for token in prompt.tokens if not token.told]) & self.vocabulary
        verbs = {f"action:{action}" for clause in prompt.clauses for action in clause.actions}
        if not verbs and not prompt.tags.isdisjoint(
            ("few", "some")
        ):  # "get a few ..." is an order by any verb
            verbs = {"action:order"} & self.vocabulary
        if not said | verbs & self.vocabulary:
            return None

        def weight(tool: Tool) -> int:
            strong = (
                len(said & tool.named)
                + len(said & tool.described)
                + len(said & tool.named & FIRM_SIGNS)
            )
            return 12 * len(verbs & tool.described) + 2 * strong + len(said & tool.mentioned)

        return max(self.tools, key=weight)

    def out_of_scope(self, prompt: Prompt) -> Finding | None:
        """Only on evidence: the prompt is about something that no tool is, and about nothing that one is."""
        if not prompt.clauses:
            return None
        span = (prompt.tokens[0].start, prompt.tokens[-1].end)
        if not self.tools:
            return Finding("out_of_scope", span, "there are no tools", None, True)
        asks = any(clause.asks for clause in prompt.clauses)
        if not (asks or "topic" in prompt.tags) or self._may_serve(prompt):
            return None
        nouns = [
            t
            for t in prompt.tokens
            if "topic" in t.tags or is_content(t) and NO_SUBJECT.isdisjoint(t.tags)
        ]
        if any(not sign.startswith("action:") for sign in _signs(nouns) & self.vocabulary):
            return None
        for token in nouns:
            if not token.told and (foreign := set(token.tags.get("topic", ())) - EVERYDAY):
                return Finding(
                    "out_of_scope",
                    (token.start, token.end),
                    f"no tool deals with {min(foreign)}",
                    None,
                    True,
                )
        # A question shows as much only if the registry is one whose every tool the lexicon understands.
        plans = "action:schedule" in self.vocabulary and not prompt.tags.isdisjoint(
            ("clock", "meridiem", "day", "weekday")
        )
        if (
            asks
            and self.understood
            and nouns
            and not plans
            and not any(clause.actions for clause in prompt.clauses)
        ):
            return Finding("out_of_scope", span, "a question that no tool can answer", None, True)
        return None

    def _may_serve(self, prompt: Prompt) -> bool:
        """Whether some tool may fit, whatever the prompt is about."""
        if any(tool.open_ended for tool in self.tools) or not prompt.tags.isdisjoint(
            ("path", "address")
        ):
            return True
        timed = not prompt.tags.isdisjoint(("clock", "numeric_date", "stamp"))
        for clause in prompt.clauses:
            opening = clause.tokens[clause.head or 0 :][:2]
            for_me = any("me" in t.tags or t.tags.get("ending") in ("لي", "ني") for t in opening)
            # "Tell me a joke" sends nothing, and "book the weather briefing for 9:00" is an event.
            firm = (FIRM - {"send"} if for_me else FIRM) | ({"schedule"} if timed else set())
            if any(
                f"action:{action}" in self.vocabulary
                for action in firm.intersection(clause.actions)
            ):
                return True
        return False


@lru_cache(256)
def _cached(text: str, lexicon: Lexicon) -> Registry:
    return Registry(json.loads(text), lexicon)


def load_registry(tools: Any, lexicon: Lexicon) -> Registry:
    return tools if isinstance(tools, Registry) else _cached(json.dumps(tools), lexicon)


def tool_specs(tools: Any, where: str = "tools") -> list[Json]:
    """Check tools, and give each as name, description, parameters, keywords and policy."""
    tools = tools.get("result", tools).get("tools") if isinstance(tools, Mapping) else tools
    if not isinstance(tools, Sequence) or isinstance(tools, str):
        raise InputError(f'{where}: tools must be a list, or an object with a "tools" list.')
    specs: dict[str, Json] = {}
    for at, entry in enumerate(tools, 1):
        place = getattr(entry, "where", f"{where}, tool {at}")
        inner = entry.get("function", entry) if isinstance(entry, Mapping) else None
        name = inner.get("name") if isinstance(inner, Mapping) else None
        if (
            not isinstance(inner, Mapping)
            or not isinstance(name, str)
            or not name.strip()
            or name in specs
        ):
            raise InputError(f'{place}: a tool must be an object with a "name" of its own.')
        schema = (
            inner.get("parameters") or inner.get("input_schema") or inner.get("inputSchema") or {}
        )
        fields = schema.get("properties", {}) if isinstance(schema, Mapping) else None
        if not isinstance(fields, Mapping) or not all(
            isinstance(field, Mapping | bool) for field in fields.values()
        ):
            raise InputError(
                f'{place}: the parameters of "{name}" must be a JSON schema whose "properties" are objects.'
            )
        required = schema.get("required") or []
        if not isinstance(required, list) or not all(
            isinstance(key, str) and key in fields for key in required
        ):
            raise InputError(
                f'{place}: "required" of "{name}" must list names from its "properties".'
            )
        keywords = entry.get("keywords") or inner.get("keywords") or []
        specs[name] = {
            "name": name,
            "description": str(inner.get("description") or ""),
            "parameters": {"type": "object", "properties": {}, **schema},
            "keywords": keywords.split(",")
            if isinstance(keywords, str)
            else [str(word) for word in keywords],
            "policy": checked_policy(entry.get("policy") or inner.get("policy"), place),
        }
    return list(specs.values())


def checked_policy(policy: Any, place: str) -> Json:
    def fits(key: str, value: Any) -> bool:
        texts = isinstance(value, list) and all(isinstance(entry, str) for entry in value)
        return isinstance(value, bool) if key == "allowed" else texts

    policy = policy or {}
    for key in policy.keys() - set(POLICY) if isinstance(policy, Mapping) else ():
        raise InputError(f"{place}: {not_one_of('policy key', key, POLICY)}")
    if not isinstance(policy, Mapping) or not all(fits(*entry) for entry in policy.items()):
        raise InputError(
            f"{place}: a policy holds the lists deny_paths, allow_paths and deny_words, or allowed: false."
        )
    return dict(policy)


def _signs(tokens: list[Token]) -> set[str]:
    signs: set[str] = set()
    for token in tokens:
        if is_content(token) and "number" not in token.tags:
            signs.update(token.roots)
            if len(token.text) > 6:  # so that "calculate" meets "calculation"
                signs.add(token.text[:6])
        for tag in ("action", "topic"):
            if tag in token.tags:
                signs.update(f"{tag}:{name}" for name in token.tags[tag])
    return signs


def _tool(spec: Json, lexicon: Lexicon) -> Tool:
    def words(*texts: object) -> list[Token]:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[_./]", " ", " ".join(map(str, texts)))
        return tokenize(spaced, lexicon)

    def roles(*texts: object) -> set[str]:
        return {role for token in words(*texts) for role in token.tags.get("schema", ())}

    fields = {
        name: field if isinstance(field, Mapping) else {}
        for name, field in spec["parameters"]["properties"].items()
    }
    named = _signs(words(spec["name"], *spec["keywords"]))
    described = named | _signs(words(spec["description"]))
    mentioned = described | _signs(
        words(
            *(
                f"{name} {f.get('description', '')} {f.get('enum', '')}"
                for name, f in fields.items()
            )
        )
    )
    needs = set()
    for name in spec["parameters"].get("required") or ():
        field = fields[name]
        if "default" in field:
            continue
        own, told = roles(name), str(field.get("description", "")).lower()
        if "action:send" in described and (
            "recipient" in own or re.search(r"recipient|who\b|address", told)
        ):
            needs.add("recipient")
        elif "quantity" in own or "how many" in told:
            needs.add("quantity")
        elif field.get("type") in (None, "string") and (
            own & {"hour", "day"} or field.get("format") in ("date", "date-time")
        ):
            dated = "day" in own or field.get("format") == "date"
            timed = (
                field.get("format") == "date-time"
                or bool(re.search(r"\btime\b|hh:mm", f"{name.replace('_', ' ')} {told}"))
                or not (dated or told)
            )
            needs |= {"hour"} if timed else {"day"} if dated or "date" in told else set()
        elif described & {
            "action:delete",
            "action:cancel",
            "action:read",
            "action:edit",
            "action:switch",
        }:
            needs.add("scope")
    signs = frozenset(named), frozenset(described), frozenset(mentioned)
    return Tool(
        spec["name"], *signs, frozenset(needs), "anything" in roles(spec["name"]), spec["policy"]
    )
