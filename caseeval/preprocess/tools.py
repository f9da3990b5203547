"""What the rules know of a tool: what it is about, what it must be told, and what it may do."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from caseeval.preprocess.lexicon import Lexicon
from caseeval.preprocess.schemas import Json, Schema, flattened
from caseeval.preprocess.tokens import Token, is_content, tokenize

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
    schema: Schema  # of its parameters, flattened


def read_policy(shared: Json, own: Json) -> Policy:
    """A tool's `own` lists add to the `shared` ones of its registry. Only it can forbid itself."""

    def both(key: str) -> tuple[str, ...]:
        return (*shared.get(key, ()), *own.get(key, ()))

    return Policy(
        both("deny_paths"), both("allow_paths"), both("deny_words"), own.get("allowed", True)
    )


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
