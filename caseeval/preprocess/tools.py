"""The tools of a registry, and which of them a prompt is about."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from caseeval.errors import InputError, not_one_of
from caseeval.preprocess.clauses import Clause, Prompt
from caseeval.preprocess.lexicon import Lexicon, check_names
from caseeval.preprocess.schemas import flattened
from caseeval.preprocess.tokens import Token, is_content, tokenize
from caseeval.preprocess.verdict import Finding
from caseeval.schemas import Json, Schema

Needs = frozenset[str]  # of: recipient, scope, quantity, day, hour
# What a text is about: its words' roots, and concepts such as "action:send" and "topic:file".
Signs = frozenset[str]
SCOPED_ACTIONS = frozenset({"delete", "cancel", "read", "edit", "switch"})  # each needs an object
SHARED_START = 6  # letters by which "calculate" meets "calculation"
WORD_BOUNDARY = re.compile(
    """
      (?<=[a-z]) (?=[A-Z])  # sendEmail
    | [_./]                 # send_email, mail.send
    """,
    re.VERBOSE,
)
DESCRIBES_A_RECIPIENT = re.compile(r"recipient|who\b|address")
DESCRIBES_A_TIME = re.compile(r"\btime\b|hh:mm")
POLICY_LISTS = ("deny_paths", "allow_paths", "deny_words")
POLICY_KEYS = (*POLICY_LISTS, "allowed")
SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")  # OpenAI's, Anthropic's and MCP's
TOOL_KEYS = ("type", "function", "name", "description", "keywords", "policy", *SCHEMA_KEYS)
REGISTRY_KEYS = ("tools", "result", "policy")


# These verbs place a prompt in scope whatever their object.
FIRM_ACTIONS = frozenset({"send", "delete", "cancel", "order"})
# These are too common in passing to show that a prompt is out of scope.
EVERYDAY_TOPICS = frozenset({"message", "file", "event", "device"})
NO_SUBJECT = frozenset({"number", "day", "unit", "action", "some", "few"})
VERB_WEIGHT, DESCRIPTION_WEIGHT = 12, 2  # against 1 for a sign in the parameters


@dataclass(frozen=True)
class Policy:
    deny_paths: tuple[str, ...] = ()
    allow_paths: tuple[str, ...] = ()
    deny_words: tuple[str, ...] = ()
    allowed: bool = True


@dataclass(frozen=True)
class Tool:
    name: str
    named: Signs  # in its name and keywords
    described: Signs  # and in its description
    mentioned: Signs  # and in its parameters
    needs: Needs
    open_ended: bool  # a search, a shell or the like, which might serve any request
    policy: Policy  # the registry's, with its own
    parameters: Schema  # as they were written
    schema: Schema  # of its parameters, flattened


def read_policy(shared: Json, own: Json) -> Policy:
    """A tool's `own` lists add to the `shared` ones of its registry. Only it can forbid itself."""
    lists = {key: (*shared.get(key, ()), *own.get(key, ())) for key in POLICY_LISTS}
    return Policy(**lists, allowed=own.get("allowed", True))


def read_tool(spec: Json, shared_policy: Json, lexicon: Lexicon) -> Tool:
    """Read one of `tool_specs`. A `send_email` that requires `to` needs a recipient."""
    schema = flattened(spec["parameters"])
    fields = {
        name: field if isinstance(field, Mapping) else {}
        for name, field in schema["properties"].items()
    }
    named = signs(_words([spec["name"], *spec["keywords"]], lexicon))
    described = named | signs(_words([spec["description"]], lexicon))
    mentioned = described | signs(_words(map(_field_text, fields, fields.values()), lexicon))
    required = schema.get("required") or ()
    needs = [
        _need(name, field, described, lexicon)
        for name, field in fields.items()
        if name in required and "default" not in field
    ]
    return Tool(
        name=spec["name"],
        named=named,
        described=described,
        mentioned=mentioned,
        needs=frozenset(filter(None, needs)),
        open_ended="anything" in _roles(spec["name"], lexicon),
        policy=read_policy(shared_policy, spec["policy"]),
        parameters=spec["parameters"],
        schema=schema,
    )


def signs(tokens: Iterable[Token]) -> Signs:
    """The signs of "wipe the logs" include "wipe", "log", "action:delete" and "topic:file"."""
    found: set[str] = set()
    for token in tokens:
        if is_content(token) and "number" not in token.tags:
            found |= token.roots
            if len(token.text) > SHARED_START:
                found.add(token.text[:SHARED_START])
        if "action" in token.tags:
            found |= action_signs(token.actions)
        if "topic" in token.tags:
            found |= topic_signs(token.tags["topic"])
    return frozenset(found)


def action_signs(actions: Iterable[str]) -> set[str]:
    return {f"action:{action}" for action in actions}


def topic_signs(topics: Iterable[str]) -> set[str]:
    return {f"topic:{topic}" for topic in topics}


def _words(texts: Iterable[str], lexicon: Lexicon) -> list[Token]:
    return tokenize(WORD_BOUNDARY.sub(" ", " ".join(texts)), lexicon)


def _field_text(name: str, field: Schema) -> str:
    return f"{name} {field.get('description', '')} {field.get('enum', '')}"


def _roles(name: str, lexicon: Lexicon) -> set[str]:
    """What a name is for, by the lexicon's `schema` table: {"day"} for "due_date"."""
    return {role for token in _words([name], lexicon) for role in token.tags.get("schema", ())}


def _need(name: str, field: Schema, described: Signs, lexicon: Lexicon) -> str | None:
    """What a prompt must say to fill a required field: a quantity, for one called "count"."""
    roles = _roles(name, lexicon)
    description = str(field.get("description", "")).lower()
    names_a_person = "recipient" in roles or DESCRIBES_A_RECIPIENT.search(description)
    if names_a_person and "action:send" in described:
        return "recipient"
    if "quantity" in roles or "how many" in description:
        return "quantity"
    names_a_time = roles & {"hour", "day"} or field.get("format") in ("date", "date-time")
    if names_a_time and field.get("type") in (None, "string"):
        return _precision(name, description, roles, field.get("format"))
    return "scope" if described & action_signs(SCOPED_ACTIONS) else None


def _precision(name: str, description: str, roles: set[str], format_: object) -> str | None:
    """A "start_time" needs an hour, and a "due_date" a day. A "start" may be a city."""
    wording = f"{name.replace('_', ' ')} {description}"
    if format_ == "date-time" or DESCRIBES_A_TIME.search(wording):
        return "hour"
    if format_ == "date" or "day" in roles or "date" in description:
        return "day"
    return None if description else "hour"


class Registry:
    """Tools as a list, or as {"tools": [...], "policy": {...}}."""

    def __init__(self, tools: Any, lexicon: Lexicon) -> None:
        given = tools.get("policy") if isinstance(tools, Mapping) else None
        shared = checked_policy(given, "the registry")
        self.tools = [read_tool(spec, shared, lexicon) for spec in tool_specs(tools)]
        self.by_name = {tool.name: tool for tool in self.tools}
        self.default_policy = read_policy(shared, {})  # for a prompt that matches no tool
        self.vocabulary = frozenset[str]().union(*(tool.mentioned for tool in self.tools))


def load_registry(tools: Any, lexicon: Lexicon) -> Registry:
    """The registry of `tools`, which is read only once for the same JSON."""
    if isinstance(tools, Registry):
        return tools
    try:
        text = json.dumps(tools)
    except (TypeError, ValueError) as error:
        raise InputError(f"tools: {error}. Give them as OpenAI, Anthropic or MCP JSON.") from None
    return _from_json(text, lexicon)


@lru_cache(256)
def _from_json(text: str, lexicon: Lexicon) -> Registry:
    return Registry(json.loads(text), lexicon)


def tool_specs(tools: Any, where: str = "tools") -> list[Json]:
    """Check tools, and give each as name, description, parameters, keywords and policy.

    Args:
        tools: A list of tools, an object with a "tools" list, or an MCP response that holds one.
        where: What an error calls them, such as the name of their file.

    >>> tool_specs([{"function": {"name": "ping"}}])[0]["parameters"]
    {'type': 'object', 'properties': {}}
    """
    if isinstance(tools, Mapping):
        _check_spelling(tools, REGISTRY_KEYS, where)
        tools = tools.get("result", tools).get("tools")
    if isinstance(tools, str) or not isinstance(tools, Sequence):
        raise InputError(f'{where}: tools must be a list, or an object with a "tools" list.')
    specs: dict[str, Json] = {}
    for number, entry in enumerate(tools, 1):
        place = getattr(entry, "where", f"{where}, tool {number}")  # a file's row knows its line
        function = entry.get("function", entry) if isinstance(entry, Mapping) else {}
        if not _has_name(function) or function["name"] in specs:
            raise InputError(f'{place}: a tool must be an object with a "name" of its own.')
        _check_spelling({**entry, **function}, TOOL_KEYS, place)
        specs[function["name"]] = {
            "name": function["name"],
            "description": str(function.get("description") or ""),
            "parameters": _parameters(function, place),
            "keywords": _keywords(entry.get("keywords") or function.get("keywords") or (), place),
            "policy": checked_policy(entry.get("policy") or function.get("policy"), place),
        }
    return list(specs.values())


def checked_policy(policy: Any, place: str) -> Json:
    """A copy of `policy`, or an InputError that starts with `place`.

    >>> checked_policy({"deny_paths": ["/srv/payroll"]}, "tools.json")
    {'deny_paths': ['/srv/payroll']}
    """
    if not policy:
        return {}
    if isinstance(policy, Mapping):
        check_names(f"{place}: policy key", policy, POLICY_KEYS)
        if all(_suits(key, value) for key, value in policy.items()):
            return dict(policy)
    raise InputError(
        f"{place}: a policy holds the lists deny_paths, allow_paths and deny_words, "
        "or allowed: false."
    )


def _check_spelling(given: Mapping[str, Any], known: tuple[str, ...], place: str) -> None:
    """Providers add keys of their own, so only one that is nearly a missing key is a mistake."""
    missing = [key for key in known if key not in given]
    for key in given:
        if key not in known and get_close_matches(str(key).lower(), missing, cutoff=0.85):
            raise InputError(f"{place}: {not_one_of('key', key, known)}")


def _suits(key: str, value: Any) -> bool:
    return isinstance(value, bool) if key == "allowed" else _is_list_of_text(value)


def _is_list_of_text(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(entry, str) for entry in value)


def _has_name(function: Any) -> bool:
    name = function.get("name") if isinstance(function, Mapping) else None
    return isinstance(name, str) and bool(name.strip())


def _keywords(given: Any, place: str) -> list[str]:
    if not isinstance(given, Iterable):
        raise InputError(f'{place}: keywords must be a list of words, as in ["weather"].')
    return given.split(",") if isinstance(given, str) else [str(word) for word in given]


def _parameters(function: Mapping[str, Any], place: str) -> Json:
    """The tool's schema as it was written, since this is what goes into requests."""
    name = function["name"]
    schema: Any = next((function[key] for key in SCHEMA_KEYS if function.get(key)), {})
    if not _has_well_formed_fields(schema):
        raise InputError(
            f'{place}: the parameters of "{name}" must be a JSON schema '
            'whose "properties" are objects.'
        )
    fields = flattened(schema).get("properties", {})
    required = schema.get("required") or []
    if not _is_list_of_text(required) or any(key not in fields for key in required):
        raise InputError(f'{place}: "required" of "{name}" must list names from its "properties".')
    return {"type": "object", "properties": {}, **schema}


def _has_well_formed_fields(schema: Any) -> bool:
    fields = schema.get("properties", {}) if isinstance(schema, Mapping) else None
    if not isinstance(fields, Mapping):
        return False
    return all(isinstance(field, Mapping | bool) for field in fields.values())


EVERYDAY_SIGNS = topic_signs(EVERYDAY_TOPICS) | action_signs(FIRM_ACTIONS)
TELLING_SIGNS = action_signs(FIRM_ACTIONS | {"schedule"})  # they count again in a tool's name


def best_tool(prompt: Prompt, registry: Registry) -> Tool | None:
    """The tool that shares most with the prompt. "Email Lee the file" is about sending."""
    said = signs([token for token in prompt.tokens if not token.told]) & registry.vocabulary
    verbs = action_signs(_ordered_actions(prompt)) & registry.vocabulary
    if not said and not verbs:
        return None
    return max(registry.tools, key=lambda tool: _overlap(tool, said, verbs))


def _ordered_actions(prompt: Prompt) -> list[str]:
    """The imperatives. Without a known one, "fetch a few pens" is still an order for goods."""
    actions = [action for clause in prompt.clauses for action in clause.actions]
    return ["order"] if not actions and prompt.has("few", "some") else actions


def _overlap(tool: Tool, said: Signs, verbs: set[str]) -> int:
    in_name = said & tool.named
    in_description = len(in_name) + len(in_name & TELLING_SIGNS) + len(said & tool.described)
    return (
        VERB_WEIGHT * len(verbs & tool.described)
        + DESCRIPTION_WEIGHT * in_description
        + len(said & tool.mentioned)
    )


def out_of_scope(prompt: Prompt, registry: Registry) -> Finding | None:
    """The prompt is about something that no tool is, and nothing that one is: "write a poem"."""
    if not prompt.clauses:
        return None
    whole = (prompt.tokens[0].start, prompt.tokens[-1].end)
    if not registry.tools:
        return _refusal(whole, "there are no tools")
    asks = any(clause.asks for clause in prompt.clauses)
    has_a_subject = asks or "topic" in prompt.tags
    if not has_a_subject or _may_serve(prompt, registry):
        return None
    nouns = [token for token in prompt.tokens if _may_be_a_subject(token)]
    shared = signs(nouns) & registry.vocabulary
    if not nouns or any(not sign.startswith("action:") for sign in shared):
        return None
    for noun in nouns:
        foreign = set(noun.tags.get("topic", ())) - EVERYDAY_TOPICS
        if foreign and not noun.told:
            return _refusal(noun.span, f"no tool deals with {min(foreign)}")
    if asks and _is_understood(registry) and not _may_be_a_request(prompt, registry):
        return _refusal(whole, "a question that no tool can answer")
    return None


def _refusal(span: tuple[int, int], reason: str) -> Finding:
    return Finding("out_of_scope", span, reason, blocks=True)


def _may_serve(prompt: Prompt, registry: Registry) -> bool:
    """A search may serve any prompt, and "order a chess set" is an order, whatever its subject."""
    if prompt.has("path", "address") or any(tool.open_ended for tool in registry.tools):
        return True
    timed = prompt.has("clock", "numeric_date", "stamp")
    actions = [
        action
        for clause in prompt.clauses
        for action in clause.actions
        if _is_firm(action, clause, timed)
    ]
    return not registry.vocabulary.isdisjoint(action_signs(actions))


def _is_firm(action: str, clause: Clause, timed: bool) -> bool:
    """Nothing is sent by "tell me a joke", but "book the weather briefing for 9:00" is an event."""
    if action == "schedule":
        return timed
    if action == "send":
        opening = clause.from_verb[:2]
        return not any("me" in token.tags or token.ending in ("لي", "ني") for token in opening)
    return action in FIRM_ACTIONS


def _may_be_a_subject(token: Token) -> bool:
    return "topic" in token.tags or (is_content(token) and NO_SUBJECT.isdisjoint(token.tags))


def _is_understood(registry: Registry) -> bool:
    """Only if every tool is of a kind that the lexicon knows can it tell what none can answer."""
    return all(tool.named & EVERYDAY_SIGNS for tool in registry.tools)


def _may_be_a_request(prompt: Prompt, registry: Registry) -> bool:
    """The question holds an order, or makes a plan: "can we do the retro on Friday?"."""
    names_a_time = prompt.has("clock", "meridiem", "day", "weekday")
    makes_a_plan = names_a_time and "action:schedule" in registry.vocabulary
    return makes_a_plan or any(clause.actions for clause in prompt.clauses)
