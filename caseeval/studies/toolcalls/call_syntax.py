"""Whether a text is a tool call that the server did not parse, whole or broken off.

Model families write calls in three ways: after a marker of their own, as JSON, or as Python.
"""

import re
import unicodedata
from collections.abc import Iterable

# The text is in lower case and in NFKC, where DeepSeek's full-width bars are plain ones.
MARKERS = (
    # Hermes, Qwen, GLM, Granite, Phi, Gemma, Kimi, DeepSeek, MiniMax, Nemotron and others
    r"<[/|]{0,2}(?:\w{1,20}?[:_|])?(?:tool|function)[_▁ -]?(?:call|use|code|request|sep)",
    r"</?(?:function|invoke|tool|parameter)(?:=| name ?=)|</(?:function|invoke)>",
    r"<(?:function|invoke|tool)>\s*+[{<\w]\S*?[{<(\"]",
    r"</?arg_(?:key|value)>|<\|dsml\|",  # GLM; DeepSeek
    r"<\|python_(?:tag|start|end)\|>",  # Llama
    r"\[/?(?:tool_calls?|tool_request|calling tool)\b|\w\[args\]\s*+(?:\{|$)",  # Mistral
    r"\bfunctools ?\[",  # Phi
    r"```(?:tool|function)[_ ]?(?:code|call|use)|\bdefault_api\.\w|\bcall:[\w.-]++\{",  # Gemma
    r"\bfunctions\.[\w.-]{1,100}+:\d",  # Kimi, once the server has dropped its special tokens
    r"to=functions\b|(?:commentary|analysis|assistant) ?to=\w|<\|(?:call|constrain)\|>",  # harmony
    r"<\|(?:start_action|action_start|plugin)\|>|✿function✿",  # Command; InternLM; Qwen-Agent
    r"(?m:^action: ?[\w.-]++ *+\naction input:)",  # ReAct
)
MARKER = re.compile("|".join(MARKERS))
MENTIONED_MARKER = re.compile(r"(?<=\w )`[<\[][^`\s{(]{1,40}`")  # Qwen writes `<tool_call>` tags

QUOTE = r"""\\?["']"""
IDENTIFIER = r"[a-z_][\w.-]*+"
CODE_NAME = r"[a-z][a-z\d]*+[_.-][a-z][\w.-]*+"  # get_weather, unlike Paris


def _key(names: str) -> str:
    """One of these keys of an object, in JSON or as Python or JavaScript would write it."""
    return rf"[{{,]\s*+(?:{QUOTE})?(?:{names})(?:{QUOTE})?\s*+:\s*+"


NAME_KEY = _key("name|tool|function|action|method|recipient|(?:tool|function|recipient)_?name")
ARGUMENTS_KEY = _key("arguments|parameters|args|params|kwargs|input|(?:tool|action)_input")
NAMES_A_TOOL = re.compile(rf"{NAME_KEY}{QUOTE}{IDENTIFIER}(?:{QUOTE}|$)")
HOLDS_ARGUMENTS = re.compile(rf"{ARGUMENTS_KEY}(?:(?:{QUOTE})?\{{|$)")
JSON_CALL = re.compile(
    rf"{_key('tool_?calls?|function_?calls?|tool_uses?')}(?:[\[{{]|$)"
    rf"|{_key('function')}(?:\{{|$)"
    rf"|{_key('type')}{QUOTE}(?:tool_use|tool_call|function_call){QUOTE}"
    rf"|{_key('tool|function|(?:tool|function)_?name')}{QUOTE}{CODE_NAME}"
    rf"|^\W{{0,9}}?{_key('name')}{QUOTE}{CODE_NAME}{QUOTE}\s*+\}}"
)
# These also start answers, so they count only where the object is never closed.
START_OF_JSON_CALL = re.compile(
    rf"{NAME_KEY}(?:{QUOTE}{CODE_NAME}|(?:{QUOTE}[\w.-]*+(?:{QUOTE})?)?[,\s]*+$)"
    rf"|{_key('type')}{QUOTE}function|{HOLDS_ARGUMENTS.pattern}"
)

KEYWORD = r"\(\s*+\w++\s*+=(?!=)"
LISTED_CALL = re.compile(rf"(?<![\w\]])\[\s*+{IDENTIFIER}{KEYWORD}")
OPENS_WITH_CALL = re.compile(rf"(?:\[\s*+)?{IDENTIFIER}(?:{KEYWORD}|\(\))|\[{CODE_NAME}\(")
FENCE = re.compile(r"^```\w*+|^`|`{1,3}$")


def is_unparsed_call(text: str, tools: Iterable[str] = ()) -> bool:
    """`tools` are the names on offer: text that invokes one is a call in any syntax."""
    text = unicodedata.normalize("NFKC", text).casefold().strip()
    if MARKER.search(MENTIONED_MARKER.sub("", text)):
        return True
    text = FENCE.sub("", text).strip()
    return _is_json_call(text) or _is_python_call(text) or _invokes_one_of(tools, text)


def _is_json_call(text: str) -> bool:
    if JSON_CALL.search(text) or (NAMES_A_TOOL.search(text) and HOLDS_ARGUMENTS.search(text)):
        return True
    is_unclosed = text.count("{") > text.count("}")
    return is_unclosed and bool(START_OF_JSON_CALL.search(text))


def _is_python_call(text: str) -> bool:
    if LISTED_CALL.search(text):
        return True
    if not OPENS_WITH_CALL.match(text):
        return False
    # "print(end='') drops the newline" goes on to talk about the call.
    first_line = text.partition("\n")[0]
    is_closed = first_line.count("(") == first_line.count(")")
    return not (is_closed and re.search(r"\)`?[,:]? (?:\w|= )[^()]*+$", first_line))


def _invokes_one_of(tools: Iterable[str], text: str) -> bool:
    # A provider may have been sent "math.gcd" as "math_gcd".
    names = [re.escape(name.casefold()).replace(r"\.", "[._]") for name in tools]
    if not names:
        return False
    name = rf"(?<![\w-])(?:functions\.)?(?:{'|'.join(names)})(?![\w-])"
    forms = (
        rf"{NAME_KEY}{QUOTE}{name}{QUOTE}",  # {"name": "send_email"
        rf"{name}{KEYWORD}",  # send_email(to=
        rf"(?m:^[\[`]?{name}\((?:[\"'{{\[\d]|\)?[\]`]?$))",  # send_email("lee"
        rf"{name}(?:{QUOTE}|[\s:(`]|json|arguments|with){{0,12}}\{{\s*+{QUOTE}",  # send_email {"to"
        rf"<{name}(?:>|\s++\w++=)",  # <send_email to=
    )
    return any(re.search(form, text) for form in forms)
