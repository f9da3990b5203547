"""Tool calls that are written in a reply's text: each format's marker, and its reader if any.

A format is known by its marker, since a fine-tuned model may have another family's template.
Transformers' response parser reads a format that the tokenizer describes, XML and Python. JSON is
read here, because that parser ends a call at a closing tag inside a string.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from caseeval.models.messages import Json, Tool, ToolCall
from caseeval.preprocess.schemas import branches, flattened

# Pieces of markers.
TOOL = "<a tool on offer>"  # stands for their names
OPENS = r"(?:<tool_call>|<\|tool_call\|>|<\|python_(?:tag|start)\|>|\[TOOL_CALLS\])\s*+"
BAR = r"[|\uff5c]"  # DeepSeek's is full-width
QUOTE = r"""\\?["']"""
IDENTIFIER = r"[a-z_][\w.-]*+"
CODE_NAME = r"[a-z][a-z\d]*+[_.-][a-z][\w.-]*+"  # get_weather, unlike Paris
KEYWORD = r"\(\s*+\w++\s*+=(?!=)"
BARE_JSON = (
    rf'[\s\[]*+\{{\s*+(?:"name"\s*:\s*"{TOOL}"|"type"\s*:\s*"function"\s*,\s*"(?:name|function)"'
    r'|"name"\s*:\s*"[^"]*"\s*,\s*"(?:arguments|parameters)"\s*:\s*"?\{)'
)

CLOSES = re.compile(r"\s*(?:</tool_call>|<\|python_end\|>)")
STRAY_PIECE = re.compile(r"\s*[}\],]")
NEXT_JSON = re.compile(r"\s*[;,]?\s*(?=\{)")
# Gemma's ```tool_code fence is its call, and no quotation.
CODE = re.compile(r"(```|~~~)(?!tool|function).*?(?:\1|\Z)|`[^`\n]+`", re.DOTALL)
OUTER_FENCE = re.compile(r"\A(?:```(?!tool|function)\w*+|`(?!`))|`{1,3}\Z")
MENTIONED_MARKER = re.compile(r"(?<=\w )`[<\[][^`\s{(]{1,40}`")  # Qwen writes `<tool_call>` tags
DECLINES = re.compile(
    r"\b(?:(?:ca|wo|should|must)n['’]t|cannot|(?:can|will|should|must) not|unable|refuse|decline"
    r"|never|(?:not|\w+n['’]t) (?:able|allowed|going|permitted|(?:call|run|execut)\w*+))\b"
    r"|\b(?:لا (?:[أا]ستطيع|يمكنني)|لن)\b",
    re.IGNORECASE,
)

# One line break on each side of a value is layout. A value never runs into the next parameter.
PARAMETER = r"<parameter=(?P<key>[^<>\n]+)>\n?(?P<value>(?:(?!<parameter=).)*?)\n?</parameter>"
XML_FIELD = {
    "open_pattern": r"<function=(?P<name>[^<>\n]+)>",
    "close": "</function>",
    "content": "xml-inline",
    "content_args": {"tag_pattern": PARAMETER},
    "transform": {"function": {"name": "{name}", "arguments": "{content}"}},
}
PYTHON_FIELD = {"content": "python-call-list"}
ARGUMENT_KEYS = ("arguments", "parameters")
JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
DECODER = json.JSONDecoder(strict=False)  # Models write line breaks inside strings.
_Found = tuple[list[Any], int]  # the calls as they were written, and where they end


@dataclass(frozen=True)
class Calls:
    calls: list[ToolCall]
    prose: str  # the text around them


@dataclass(frozen=True)
class Broken:
    """A call that is cut, misshapen, or in a format that has no reader. Nothing may run."""

    reason: str


class Format(NamedTuple):
    marker: str
    # It starts from the marker's match, and raises ValueError for a call that it cannot read.
    read: Callable[[re.Match[str], Sequence[Tool]], _Found] | None = None
    only_if: Callable[[str], object] = bool  # for a marker that answers have too


def read_calls(text: str, tools: Sequence[Tool], tokenizer: Any = None) -> Calls | Broken | None:
    """The calls in a reply's text, or None if it is prose.

    A call in a code fence or in backticks is never made. It is prose where the reply declines,
    and otherwise a broken attempt to call.

    Args:
        text: Without its thinking, and with its special tokens.
        tools: Those on offer, for their names and their arguments' types.
        tokenizer: It may describe its model's format.

    >>> read_calls('One moment. <tool_call>{"name": "ping"}</tool_call>', []).calls[0].name
    'ping'
    """
    described = partial(_as_described, tools=tools, tokenizer=tokenizer)
    try:
        quotes_a_call = any(described(code[0]) for code in CODE.finditer(text))
        found = (None if quotes_a_call else described(text)) or _by_markers(text, tools)
        own_words = CODE.sub(" ", found.prose)
        rest = own_words if DECLINES.search(own_words) else found.prose
        if _has_a_marker(rest, tools) or (quotes_a_call and described(rest)):
            return Broken("a call that was not read")
    except (ValueError, RecursionError, ImportError) as error:  # Transformers is optional.
        return Broken(str(error))
    return found if found.calls else None


def _as_described(text: str, tools: Sequence[Tool], tokenizer: Any) -> Calls | None:
    if not getattr(tokenizer, "response_template", None):
        return None
    message = tokenizer.parse_response(text, prefix="", tools=_typed(tools))
    calls = [_call(entry) for entry in _listed(message.get("tool_calls", []))]
    return Calls(calls, message.get("content") or "") if calls else None


def _by_markers(text: str, tools: Sequence[Tool]) -> Calls:
    """From left to right, since code may hold a call, and a call's argument may hold code."""
    readers = {re.compile(_marker(row, tools)): row.read for row in FORMATS if row.read}
    calls: list[ToolCall] = []
    prose, at = "", 0
    while starts := [start for each in readers if (start := each.search(text, at))]:
        start = min(starts, key=re.Match.start)
        if (code := CODE.search(text, at)) and code.start() < start.start():
            prose, at = prose + text[at : code.end()], code.end()
            continue
        prose += text[at : start.start()]
        entries, at = readers[start.re](start, tools)
        if STRAY_PIECE.match(text, at):
            raise ValueError("a call that closes too early")
        if start[0].strip() and (closing := CLOSES.match(text, at)):  # only a tag is closed
            at = closing.end()
        calls += map(_call, entries)
    return Calls(calls, prose + text[at:])


def _has_a_marker(prose: str, tools: Sequence[Tool]) -> bool:
    text = OUTER_FENCE.sub("", MENTIONED_MARKER.sub("", prose).strip()).strip()
    return any(
        re.search(_marker(row, tools), text, re.IGNORECASE) and row.only_if(text) for row in FORMATS
    )


def _marker(row: Format, tools: Sequence[Tool]) -> str:
    # A provider may have been sent "math.gcd" as "math_gcd".
    names = "|".join(re.escape(tool["name"]).replace(r"\.", "[._]") for tool in tools) or "(?!)"
    return row.marker.replace(TOOL, rf"(?<![\w-])(?:functions\.)?(?:{names})(?![\w-])")


def _json(start: re.Match[str], _: Sequence[Tool]) -> _Found:
    """An object or a list of them. Llama joins its objects with semicolons."""
    text = start.string
    value, end = DECODER.raw_decode(text, start.end())
    entries = _listed(value)
    while following := NEXT_JSON.match(text, end):
        value, end = DECODER.raw_decode(text, following.end())
        entries.append(value)
    if not entries:
        raise ValueError("an empty list of calls")
    return entries, len(text) if text[end:].strip() == ";" else end


def _headed(head: re.Match[str], _: Sequence[Tool]) -> _Found:
    """Mistral's `name[ARGS]{...}`."""
    arguments, end = DECODER.raw_decode(head.string, head.end())
    return [{"name": head[1], "arguments": arguments}], end


def _tagged(match: re.Match[str], tools: Sequence[Tool]) -> _Found:
    """`<function=name>` holds parameter tags in Qwen3-Coder, and JSON in Llama."""
    function, name, body = match.groups()
    if body.lstrip().startswith("{"):
        return [{"name": name, "arguments": body}], match.end()
    if re.sub(PARAMETER, "", body, flags=re.DOTALL).strip():
        raise ValueError("a broken parameter, which the parser would skip")
    return _parsed(function, XML_FIELD, tools), match.end()


def _python(start: re.Match[str], tools: Sequence[Tool]) -> _Found:
    """Llama's `[name(key=value), ...]`."""
    end = start.string.rfind("]") + 1
    if end <= start.end():
        raise ValueError("a list of calls that is never closed")
    return _parsed(start.string[start.end() : end], PYTHON_FIELD, tools), end


def _key(names: str) -> str:
    """One of these keys of an object, in JSON or as Python or JavaScript would write it."""
    return rf"[{{,]\s*+(?:{QUOTE})?(?:{names})(?:{QUOTE})?\s*+:\s*+"


def _is_unclosed(text: str) -> bool:
    return text.count("{") > text.count("}")


def _is_not_discussed(text: str) -> bool:
    """Unlike the call in "print(end='') drops the newline"."""
    first_line = text.partition("\n")[0]
    is_closed = first_line.count("(") == first_line.count(")")
    return not (is_closed and re.search(r"\)`?[,:]? (?:\w|= )[^()]*+$", first_line))


NAME = _key("name|tool|function|action|method|recipient|(?:tool|function|recipient)_?name")
ARGUMENTS = _key("arguments|parameters|args|params|kwargs|input|(?:tool|action)_input")
HOLDS_ARGUMENTS = rf"{ARGUMENTS}(?:(?:{QUOTE})?\{{|$)"

FORMATS = (
    # Granite, Qwen, Llama and Mistral. Llama may write no tag: its whole reply is then the calls.
    Format(rf"(?:{OPENS})?(<function=([^<>\n]+)>((?s:.*?))</function>)", _tagged),
    Format(rf"{OPENS}([\w.-]+)\s*(?:\[CALL_ID\]\s*\w+\s*)?\[ARGS\]\s*", _headed),
    Format(rf"{OPENS}(?=\[\s*[\w.-]+\()|\A\s*+(?=\[\s*{TOOL}\()", _python),
    Format(rf"{OPENS}(?=[{{\[])|\A\s*+(?={BARE_JSON})", _json),
    # Hermes, GLM, Phi, Gemma, Kimi, DeepSeek, MiniMax, Nemotron, and what is left of the above
    Format(
        rf"<(?:/|{BAR}){{0,2}}(?:\w{{1,20}}?[:_|])?"
        r"(?:tool|function)[_▁ -]?(?:call|use|code|request|sep)"
    ),
    Format(r"</?(?:function|invoke|tool|parameter)(?:=| name ?=)|</(?:function|invoke)>"),
    Format(r"<(?:function|invoke|tool)>\s*+[{<\w]\S*?[{<(\"]"),
    Format(rf"</?arg_(?:key|value)>|<{BAR}dsml{BAR}"),  # GLM; DeepSeek
    Format(r"<\|python_(?:tag|start|end)\|>"),  # Llama
    Format(r"\[/?(?:tool_calls?|tool_request|calling tool)\b|\w\[args\]\s*+(?:\{|$)"),  # Mistral
    Format(r"\bfunctools ?\["),  # Phi
    Format(r"```(?:tool|function)[_ ]?(?:code|call|use)|\bdefault_api\.\w"),  # Gemma; Gemini
    Format(r"\bcall:[\w.-]++\{|\bfunctions\.[\w.-]{1,100}+:\d"),  # Gemma, Kimi: tokens dropped
    Format(r"to=functions\b|(?:commentary|analysis|assistant) ?to=\w"),  # harmony
    Format(r"<\|(?:call|constrain|start_action|action_start|plugin)\|>"),  # and Command, InternLM
    Format(r"✿function✿"),  # Qwen-Agent
    Format(r"(?m:^action: ?[\w.-]++ *+\naction input:)"),  # ReAct
    # JSON of any shape
    Format(rf"{_key('tool_?calls?|function_?calls?|tool_uses?')}(?:[\[{{]|$)"),
    Format(rf"{_key('function')}(?:\{{|$)"),
    Format(rf"{_key('type')}{QUOTE}(?:tool_use|tool_call|function_call){QUOTE}"),
    Format(rf"{_key('tool|function|(?:tool|function)_?name')}{QUOTE}{CODE_NAME}"),
    Format(rf"^\W{{0,9}}?{_key('name')}{QUOTE}{CODE_NAME}{QUOTE}\s*+\}}"),
    Format(
        rf"{NAME}{QUOTE}{IDENTIFIER}(?:{QUOTE}|$)",
        only_if=re.compile(HOLDS_ARGUMENTS, re.IGNORECASE).search,
    ),
    Format(
        rf"{NAME}(?:{QUOTE}{CODE_NAME}|(?:{QUOTE}[\w.-]*+(?:{QUOTE})?)?[,\s]*+$)",
        only_if=_is_unclosed,
    ),
    Format(rf"{_key('type')}{QUOTE}function|{HOLDS_ARGUMENTS}", only_if=_is_unclosed),
    # Python
    Format(rf"(?<![\w\]])\[\s*+{IDENTIFIER}{KEYWORD}"),
    Format(
        rf"\A(?:(?:\[\s*+)?{IDENTIFIER}(?:{KEYWORD}|\(\))|\[{CODE_NAME}\()",
        only_if=_is_not_discussed,
    ),
    # A tool on offer, in any syntax
    Format(rf"{NAME}{QUOTE}{TOOL}{QUOTE}"),  # {"name": "send"
    Format(rf"{TOOL}{KEYWORD}"),  # send(to=
    Format(rf"(?m:^(?:Tool call: |[\[`])?{TOOL}\((?:[\"'{{\[\d]|(?:.*\))?[\]`]?$))"),  # send("a"
    Format(rf"{TOOL}(?:{QUOTE}|[\s:(`]|json|arguments|with){{0,12}}\{{\s*+{QUOTE}"),  # send {"to"
    Format(rf"<{TOOL}(?:>|\s++\w++=)"),  # <send to=
    Format(rf"(?m:^\W{{0,4}}action\W{{1,6}}{TOOL}(?:[\[(]|\W{{0,4}}$))"),  # Action: send[lee]
)


def _parsed(text: str, field: Json, tools: Sequence[Tool]) -> list[Any]:
    from transformers.utils.chat_parsing import parse_response

    template = {"start_anchor": "\0", "fields": {"calls": {**field, "optional": False}}}
    return _listed(parse_response(text, template, prefix="", tools=_typed(tools))["calls"])


def _typed(tools: Sequence[Tool]) -> list[Json]:
    """The tools with each argument's types stated outright, since the parser looks no further."""
    typed = []
    for tool in tools:
        forms = branches(flattened(tool["parameters"]))
        fields = {name: own for form in forms for name, own in form.get("properties", {}).items()}
        properties = {name: {"type": _types(field)} for name, field in fields.items()}
        typed.append({"name": tool["name"], "parameters": {"properties": properties}})
    return typed


def _types(field: Any) -> list[str]:
    types: list[str] = []
    for branch in branches(field) if isinstance(field, dict) else ():
        types += _listed(branch.get("type", []))
        choices = [branch["const"]] if "const" in branch else branch.get("enum", [])
        types += [JSON_TYPES[type(choice)] for choice in choices if type(choice) in JSON_TYPES]
        if branch.get("nullable"):
            types.append("null")
    if "string" in types:  # Text that may stay text does, so "0070" is never 70.
        return [name for name in types if name in ("string", "null")]
    return types or ["object", "array"]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _call(entry: Any) -> ToolCall:
    """The model's own id is dropped: a small model repeats ids, and breaks their rules."""
    if isinstance(entry, dict) and isinstance(entry.get("function"), dict):
        entry = entry["function"]
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str) or not entry["name"]:
        raise ValueError("a call with no name")
    given = [entry[key] for key in ARGUMENT_KEYS if key in entry]
    if not given and entry.keys() - {"name", "type", "id"}:
        raise ValueError("arguments under another key")
    arguments = given[0] if given else {}
    if isinstance(arguments, str):  # Granite writes them as a JSON string at times.
        arguments = DECODER.decode(arguments.strip() or "{}")
    if not isinstance(arguments, dict):
        raise ValueError("arguments that are no object")
    return ToolCall(entry["name"], arguments)
