"""What the providers reject, by their documentation and users' reports.

This is written apart from the package's own table, so that each checks the other.
"""

import json
import re

ANTHROPIC_WIRE = ("anthropic", "minimax")
LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
RESPONSES_FIELDS = {
    *("model", "input", "instructions", "tools", "text", "reasoning", "store", "include"),
    *("max_output_tokens", "temperature", "top_p", "service_tier", "metadata", "stream"),
}


def is_only_on_responses(provider, model):
    return provider == "openai" and model in ("gpt-5.5-pro", "gpt-5-pro", "o3-pro", "gpt-5-codex")


def broken(provider, headers, body):
    """The names of the rules that a request breaks."""
    if "prompt" in body:
        return []
    rules = tool_rules(body) | {"tool_choice": "tool_choice" in body}
    if provider in ANTHROPIC_WIRE:
        rules |= messages_rules(headers, body)
    elif "input" in body:
        rules |= responses_rules(body)
    else:
        rules |= chat_rules(provider, body)
    names = [name for name, is_broken in rules.items() if is_broken]
    return names + [name for name, is_broken in model_rules(provider, body) if is_broken]


def tool_rules(body):
    tools = [tool.get("function", tool) for tool in body.get("tools", ())]
    schemas = json.dumps([tool.get("parameters") or tool.get("input_schema") for tool in tools])
    fields = {"name", "description", "parameters", "input_schema"}
    if "input" in body:
        fields |= {"type", "strict"}
    return {
        "tool name": any(not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool["name"]) for tool in tools),
        "repeated tool name": len({tool["name"] for tool in tools}) < len(tools),
        "unknown field in tool": any(tool.keys() - fields for tool in tools),
        "schema type": re.search(r'"type": "(dict|float|tuple|any)"', schemas),
    }


def messages_rules(headers, body):
    turns, thinking = body["messages"], body.get("thinking", {})
    shape = body.get("output_config", {}).get("format")
    foreign = {"seed", "logprobs", "response_format", "stop", "reasoning_effort"}
    return {
        "anthropic-version": "anthropic-version" not in headers,
        "max_tokens": body.get("max_tokens", 0) <= thinking.get("budget_tokens", 0),
        "role": any(turn["role"] == "system" for turn in turns) or turns[-1]["role"] != "user",
        "extra field": body.keys() & foreign,
        "blank stop sequence": not all(map(str.strip, body.get("stop_sequences", ()))),
        "output schema": shape and not is_closed_and_plain(shape["schema"]),
        **dict.fromkeys(anthropic_conversation_faults(turns), True),
    }


def chat_rules(provider, body):
    turns = body["messages"]
    most = 5 if re.search(r"gpt-[56]", body["model"]) else 11 if provider == "compatible" else 20
    return {
        "max_tokens": ("max_tokens" in body) == (provider in ("openai", "azure")),
        "top_logprobs": body.get("top_logprobs", 0) > most,
        "reasoning_content": provider == "deepseek"
        and any("reasoning_content" not in turn for turn in turns if turn.get("tool_calls")),
        "thought_signature": provider == "gemini"
        and any(
            "extra_content" not in use for own in turns for use in own.get("tool_calls", [])[:1]
        ),
        "logprobs": "top_logprobs" in body and not body.get("logprobs"),
        "stop": len(body.get("stop", ())) > 4,
        "field in a message": any(
            turn.keys() & {"output", "thought", "original"} for turn in turns
        ),
        "strict schema": breaks_strict_mode(body.get("response_format", {}).get("json_schema")),
        **dict.fromkeys(openai_conversation_faults(turns), True),
    }


def responses_rules(body):
    return {
        "extra field": body.keys() - RESPONSES_FIELDS,
        "max_output_tokens": body["max_output_tokens"] < 16,
        "nested tool": any("function" in tool for tool in body.get("tools", ())),
        "strict schema": breaks_strict_mode(body.get("text", {}).get("format")),
        **dict.fromkeys(responses_conversation_faults(body["input"]), True),
    }


def model_rules(provider, body):
    model = body["model"]
    samplers = sorted(body.keys() & {"temperature", "top_p"})
    is_fixed = provider == "moonshot" or re.search(r"opus-(4.7|5)|gpt-(5\.6|6)|^o3", model)
    yield " and ".join(samplers), samplers and is_fixed
    if "claude" in model:
        thinking = body.get("thinking", {}).get("type")
        yield "temperature beside top_p", len(samplers) > 1
        yield "temperature while thinking", samplers and thinking in ("enabled", "adaptive")
        yield "thinking", thinking == "disabled" and re.search(r"(opus|sonnet)-5-[56]", model)
        yield "thinking", thinking == "between_tools" and "sonnet-5-5" not in model
        yield "logprobs", "logprobs" in body
        yield "thinking", thinking == "adaptive" and "haiku-4-5" in model
        yield "thinking", thinking == "enabled" and is_fixed
    limit = next((body[name] for name in LIMITS if name in body), 0)
    if re.search(r"minimax/minimax-m2|sonnet-5\.5|gemini-3", model):
        effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")
        yield "reasoning.effort", effort == "none"
    if model.startswith("openai/"):
        yield "max_tokens", limit < 16
        yield "temperature", samplers and "gpt-5.4" in model
    if provider == "openai" and re.match(r"gpt-(5\.[4-9]|6)", model):
        usual = "none" if model.startswith("gpt-5.4") else "medium"
        effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort") or usual
        reasons = effort != "none"
        yield (
            "tools with reasoning; use /v1/responses",
            reasons and body.keys() >= {"tools", "messages"},
        )
        yield "reasoning_effort", not reasons and re.search(r"astra|6\.[12]-sol", model)
        yield "temperature while reasoning", reasons and samplers
        yield "logprobs", reasons and "logprobs" in body
        yield "max_completion_tokens", usual != "none" and limit == 1
        yield "stop", "stop" in body


def parts_of(schema):
    yield schema
    named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    items = [schema["items"]] if "items" in schema else []
    for part in (*named, *items, *schema.get("anyOf", ())):
        yield from parts_of(part)


def is_closed_and_plain(schema):
    return all(
        not part.keys() & {"minimum", "maximum", "maxLength", "minLength", "oneOf"}
        and (part.get("type") != "object" or part.get("additionalProperties") is False)
        for part in parts_of(schema)
    )


def breaks_strict_mode(shape):
    if not (shape and shape.get("strict")):
        return False
    return any(
        part.get("additionalProperties") is not False
        or set(part.get("required", ())) != set(part.get("properties", ()))
        for part in parts_of(shape["schema"])
        if part.get("type") == "object"
    )


def responses_conversation_faults(items):
    """A call with the id fc_N came with the reasoning rs_N, and cannot come back without it."""
    calls = [item["call_id"] for item in items if item["type"] == "function_call"]
    results = [item["call_id"] for item in items if item["type"] == "function_call_output"]
    if sorted(calls) != sorted(results):
        yield "call without its result"
    for at, item in enumerate(items):
        earlier = [other.get("id") for other in items[:at]]
        if item.get("id", "").startswith("fc_") and f"rs_{item['id'][3]}" not in earlier:
            yield "call without its reasoning"
        if item.get("role") == "tool" or item.keys() & {"tool_calls", "thought"}:
            yield "field in a message"
        if item["type"] == "reasoning":
            after = items[at + 1 : at + 2]
            if not (after and after[0].get("id") and item.get("encrypted_content")):
                yield "reasoning without its following item"


def blocks_of(turn):
    return turn["content"] if isinstance(turn["content"], list) else []


def anthropic_conversation_faults(turns):
    """Each turn's results answer exactly the calls of the turn before, and come first in it."""
    waiting, seen = [], []
    for turn in turns:
        blocks = blocks_of(turn)
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if turn["role"] not in ("user", "assistant") or turn.keys() != {"role", "content"}:
            yield "field in a message"
        if not turn["content"]:
            yield "empty message"
        if set(results) - set(waiting) or len(set(results)) < len(results):
            yield "result without its call"
        if set(waiting) - set(results):
            yield "call without its result"
        if any(block["type"] != "tool_result" for block in blocks[: len(results)]):
            yield "content before the results"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        seen += waiting
    if len(set(seen)) < len(seen) or not all(seen):
        yield "id of a call"


def openai_conversation_faults(turns):
    """An assistant's calls are followed at once by one tool message each."""
    waiting = []
    for turn in turns:
        if turn["role"] != "tool":
            if waiting:
                yield "call without its result"
            waiting = [use["id"] for use in turn.get("tool_calls") or ()]
        elif turn.get("tool_call_id") not in waiting:
            yield "result without its call"
        elif turn.keys() - {"role", "content", "tool_call_id"} or type(turn["content"]) is not str:
            yield "field in a result"
        else:
            waiting.remove(turn["tool_call_id"])
    if waiting:
        yield "call without its result"
