"""What each model accepts, in one table, and a request fitted to it. A new model is a new row.

A level of reasoning is refused, since arms that differ in it would be the same arm. The rest are
changed, so that one study can run on many models, and each note stays in `Reply.adjusted`.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Literal

from caseeval.errors import InputError, not_one_of
from caseeval.models.messages import CallError, Json, Reply, Request

EFFORTS = ("low", "medium", "high")
LEVELS = ("none", *EFFORTS)
ANY_NUMBER = 1000
SHORT = 16  # tokens, under which a reply has no room for reasoning
CHOICES = {
    "sampling": ("always", "unless reasoning", "never"),
    "caching": ("unmarked", "cache_control", "breakpoint"),
    "responses": ("never", "tools with reasoning", "always"),
}
CACHE_MARKS: dict[str, Json] = {
    "cache_control": {"cache_control": {"type": "ephemeral"}},
    "breakpoint": {"prompt_cache_breakpoint": {"mode": "explicit"}},
}
NEVER_THINKS: dict[str, Json] = {"none": {}}
THINKING_OFF = {"none": {"thinking": {"type": "disabled"}}}
ADAPTIVE = {
    level: {
        "thinking": {"type": "adaptive", "display": "summarized"},
        "output_config": {"effort": level},
    }
    for level in EFFORTS
}
BUDGETED = {
    level: {"thinking": {"type": "enabled", "budget_tokens": tokens}}
    for level, tokens in zip(EFFORTS, (1024, 4096, 16384), strict=True)
}
ROUTED_EFFORT = {level: {"reasoning": {"effort": level}} for level in LEVELS}
FROM_GPT_5_5 = r"gpt-(5\.([5-9]|\d\d)|[6-9])"
FROM_GPT_6_1 = r"gpt-(6\.[1-9]|[7-9]|[\d.]+-astra)"
ALWAYS_THINKS = r"claude-(opus-5[-.][5-9]|sonnet-5[-.][6-9]|[a-z]+-[6-9]\b|fable|mythos)"
FROM_CLAUDE_4_7 = r"claude-[a-z]+-(4[-.][7-9]|[5-9])\b"


SAMPLERS = ("temperature", "top_p")
STOPPED = "stop_sequence"
Fitted = tuple[Request, list[str]]  # what to send, and a note for each change


def sampling(request: Request) -> Json:
    """The sampling settings that are set. Every wire has the same names for them."""
    return {name: value for name in SAMPLERS if (value := getattr(request, name)) is not None}


@dataclass(frozen=True)
class Accepts:
    """The settings that a model takes. `fit` says what becomes of the others."""

    sampling: Literal["always", "unless reasoning", "never"] = "always"  # temperature and top_p
    both_samplers: bool = True  # takes those two together
    stops: int = 4  # how many stop texts
    blank_stops: bool = True  # also one that is only white space
    least_tokens: int | None = 1  # the lowest token limit; None if it takes no limit
    logprobs: bool = True
    top_logprobs: int = 20  # the most candidates that it lists
    caching: Literal["unmarked", "cache_control", "breakpoint"] = "unmarked"  # of a shared prefix
    reasoning: Mapping[str, Json] = field(default_factory=dict)  # by level, the fields that set it
    reasons_by_default: bool = False
    may_ignore_reasoning: bool = False  # an unknown server takes the field, whatever it then does
    responses: Literal["never", "tools with reasoning", "always"] = "never"  # needs that API

    @property
    def reasons_unless_told(self) -> bool:
        return self.reasons_by_default and "none" in self.reasoning

    def cache_mark(self, request: Request, part: str) -> Json:
        """The fields that mark the "tools" or the "system" prompt as the end of a shared prefix."""
        return CACHE_MARKS.get(self.caching, {}) if request.cached == part else {}


def _effort(*levels: str) -> dict[str, Json]:
    return {level: {"reasoning_effort": level} for level in levels}


CLAUDE = Accepts(
    sampling="unless reasoning",
    both_samplers=False,
    stops=ANY_NUMBER,
    blank_stops=False,
    logprobs=False,
    caching="cache_control",
    reasoning=THINKING_OFF | ADAPTIVE,
)
CLAUDE_5 = replace(CLAUDE, sampling="never", reasons_by_default=True)
# These answer at once, unless they are asked to reason.
GPT_5_1 = Accepts(sampling="unless reasoning", stops=0, top_logprobs=5, reasoning=_effort(*LEVELS))
GPT_5_4 = replace(GPT_5_1, responses="tools with reasoning")
GPT_5_5 = replace(GPT_5_4, sampling="never", least_tokens=16, reasons_by_default=True)
GPT_5_6 = replace(GPT_5_5, caching="breakpoint")
ALWAYS_REASONS = replace(GPT_5_5, reasoning=_effort(*EFFORTS), logprobs=False)
NO_CHAT = replace(ALWAYS_REASONS, responses="always")
ROUTED = Accepts(reasoning=ROUTED_EFFORT)
ROUTED_GPT = replace(ROUTED, sampling="never", stops=0, least_tokens=16, top_logprobs=5)
ROUTED_CLAUDE = replace(CLAUDE, reasoning=ROUTED_EFFORT)
MUST_REASON: Json = {
    "reasoning": {level: ROUTED_EFFORT[level] for level in EFFORTS},
    "reasons_by_default": True,
    "logprobs": False,
}
GEMINI = Accepts(reasoning=_effort(*EFFORTS), reasons_by_default=True)
DEEPSEEK = Accepts(
    sampling="unless reasoning",
    reasoning=THINKING_OFF | {"high": {"thinking": {"type": "enabled"}}},
    reasons_by_default=True,
)
KIMI = Accepts(sampling="never", reasons_by_default=True)
MINIMAX = Accepts(sampling="never", stops=0)  # its reports of what it takes conflict
SERVER = Accepts(reasoning=_effort(*LEVELS), may_ignore_reasoning=True)
COMMAND = Accepts(sampling="never", stops=0, least_tokens=None)
# The first row whose pattern starts PROVIDER:MODEL applies.
TABLE = (
    (rf"anthropic:{ALWAYS_THINKS}", replace(CLAUDE_5, reasoning=ADAPTIVE)),
    (
        r"anthropic:claude-sonnet-5-5",
        replace(CLAUDE_5, reasoning={"none": {"thinking": {"type": "between_tools"}}} | ADAPTIVE),
    ),
    (r"anthropic:claude-[a-z]+-5\b", CLAUDE_5),
    (rf"anthropic:{FROM_CLAUDE_4_7}", replace(CLAUDE, sampling="never")),
    (r"anthropic:claude-(3|[a-z]+-4(?!-6))", replace(CLAUDE, reasoning=THINKING_OFF | BUDGETED)),
    (r"anthropic:", CLAUDE),
    (r"openai:gpt-5-pro\b", replace(NO_CHAT, reasoning=_effort("high"))),
    (r"openai:gpt-5\.2-pro\b", replace(NO_CHAT, reasoning=_effort("medium", "high"))),
    (r"openai:(gpt-[5-9]|o\d).*-(pro|codex|deep-research)\b", NO_CHAT),
    (r"openai:gpt-[\d.]+-chat", Accepts(stops=0, top_logprobs=5)),
    (rf"openai:{FROM_GPT_6_1}", replace(ALWAYS_REASONS, caching="breakpoint")),
    (r"openai:gpt-5\.5", GPT_5_5),
    (rf"openai:{FROM_GPT_5_5}", GPT_5_6),
    (r"openai:gpt-5\.4", GPT_5_4),
    (r"openai:gpt-5\.", GPT_5_1),
    (r"openai:(gpt-5|o\d)", replace(ALWAYS_REASONS, responses="never")),
    (r"openai:(ft:|chat)?gpt-[34]", Accepts(reasoning=NEVER_THINKS)),
    (r"openai:", SERVER),
    (
        rf"openrouter:openai/({FROM_GPT_6_1}|gpt-5(?!\.)|o\d|.*-(pro|codex)\b)",
        replace(ROUTED_GPT, **MUST_REASON),
    ),
    (rf"openrouter:openai/{FROM_GPT_5_5}", replace(ROUTED_GPT, reasons_by_default=True)),
    (r"openrouter:openai/gpt-5", ROUTED_GPT),
    (
        rf"openrouter:anthropic/({ALWAYS_THINKS}|claude-sonnet-5[-.]5)",
        replace(CLAUDE_5, **MUST_REASON),
    ),
    (r"openrouter:anthropic/claude-[a-z]+-5\b", replace(CLAUDE_5, reasoning=ROUTED_EFFORT)),
    (rf"openrouter:anthropic/{FROM_CLAUDE_4_7}", replace(ROUTED_CLAUDE, sampling="never")),
    (r"openrouter:anthropic/", ROUTED_CLAUDE),
    (
        r"openrouter:(minimax/minimax-m2|moonshotai/kimi-k[3-9]|google/gemini-(2\.5-pro|[3-9])"
        r"|openai/gpt-oss|deepseek/deepseek-r1|.*-thinking)",
        replace(ROUTED, **MUST_REASON),
    ),
    (r"openrouter:openai/", replace(ROUTED, least_tokens=16)),
    (
        r"openrouter:(moonshotai/kimi-k2\.[5-9]|z-ai/glm-[5-9]|qwen/qwen3\.[5-9])",
        replace(ROUTED, reasons_by_default=True),
    ),
    (r"openrouter:", ROUTED),
    (r"moonshot:kimi-k[3-9]", replace(KIMI, reasoning=_effort("low", "high"))),
    (r"moonshot:kimi-k2\.[56]", replace(KIMI, reasoning=THINKING_OFF)),
    (r"moonshot:", KIMI),
    (r"minimax:minimax-m3", replace(MINIMAX, reasoning=NEVER_THINKS)),
    (r"minimax:", replace(MINIMAX, reasons_by_default=True)),
    (r"gemini:gemini-2\.5-flash", replace(GEMINI, reasoning=_effort(*LEVELS))),
    (r"gemini:gemini-(2\.5|[3-9])", GEMINI),
    (r"deepseek:deepseek-chat", replace(DEEPSEEK, reasons_by_default=False)),
    (r"deepseek:deepseek-reasoner", replace(DEEPSEEK, reasoning={"high": {}}, logprobs=False)),
    (r"deepseek:", DEEPSEEK),
    (r"cc:.*haiku", COMMAND),
    (r"cc:", replace(COMMAND, reasoning={level: {} for level in EFFORTS})),
    (r"(local|torch|mlx):", Accepts(stops=ANY_NUMBER, reasoning=NEVER_THINKS)),
    (r"mock:", Accepts(stops=ANY_NUMBER, reasoning={level: {} for level in LEVELS})),
    (r"", SERVER),
)


def accepted_by(provider: str, model: str = "") -> Accepts:
    spec = f"{provider}:{model}".lower().replace("azure:", "openai:", 1)
    return next(accepts for pattern, accepts in TABLE if re.match(pattern, spec))


def amended(accepts: Accepts, changes: Json) -> Accepts:
    """The row with a user's corrections, for a model that the table has wrong."""
    known = [own.name for own in fields(Accepts)]
    for name, value in changes.items():
        if name not in known:
            raise InputError(not_one_of("In accepts, the field", name, known))
        if name in CHOICES and value not in CHOICES[name]:
            raise InputError(not_one_of(f"In accepts, {name}", value, CHOICES[name]))
        kind = type(getattr(Accepts(), name))
        if not isinstance(value, kind):
            raise InputError(
                f"In accepts, {name} is {value!r}; it must be of type {kind.__name__}."
            )
    return replace(accepts, **changes)


def stop_list(stop: str | Sequence[str] | None) -> list[str] | None:
    listed = stop if isinstance(stop, list | tuple) else [] if stop is None else [stop]
    if not all(isinstance(text, str) and text for text in listed):
        raise InputError(f"stop must be a non-empty text, or a list of them, not {stop!r:.80}.")
    return list(map(str, listed)) or None


def check(request: Request, accepts: Accepts | None, model: str) -> None:
    """Refuse a setting that makes no sense, or that this model has nothing like."""
    given = [name for name in ("stop", "top_p", "reasoning") if getattr(request, name) is not None]
    if not given:
        return
    top_p = request.top_p
    is_number = isinstance(top_p, int | float) and not isinstance(top_p, bool)
    if top_p is not None and not (is_number and 0 < top_p <= 1):
        raise InputError(f"top_p is {top_p!r}; it must be above 0, and at most 1.")
    if request.reasoning not in (None, *LEVELS):
        raise InputError(not_one_of("reasoning", request.reasoning, LEVELS))
    if request.options and (request.stop or top_p or is_reasoning(request.reasoning)):
        raise InputError("Options are scored and not written. Leave out stop, top_p and reasoning.")
    if request.schema and request.stop:
        raise InputError("A stop text would cut the JSON that schema asks for. Leave out one.")
    if accepts is None:
        raise InputError(
            f"{model} does not say that it honours {given[0]}. If its `complete` reads "
            f"request.{given[0]}, give it an `accepts` (see caseeval.models.settings)."
        )
    if request.reasoning and request.reasoning not in accepts.reasoning:
        levels = ", ".join(accepts.reasoning) or "no level"
        raise InputError(
            f'{model} cannot honour reasoning="{request.reasoning}"; it takes {levels}. Leave it '
            "out, or have the arm look at model.accepts.reasoning."
        )


def fit(request: Request, accepts: Accepts) -> Fitted:
    notes: list[str] = []
    for step in (_fit_reasoning, _fit_limit, _fit_sampling, _fit_stop):
        request, more = step(request, accepts)
        notes += more
    return request, notes


def is_reasoning(level: str | None, by_default: bool = False) -> bool:
    return by_default if level is None else level != "none"


def cut_at_stop(reply: Reply, request: Request) -> Reply:
    """The reply as it would be had the model stopped, whether or not its server did."""
    places = [reply.text.index(stop) for stop in request.stop or () if stop in reply.text]
    if not places:
        return reply
    status = "ok" if reply.status == "truncated" else reply.status  # the limit came later
    text = reply.text[: min(places)]
    return replace(reply, text=text, tool_calls=[], status=status, stop=STOPPED)


def _fit_reasoning(request: Request, accepts: Accepts) -> Fitted:
    if request.reasoning:
        doubt = f'reasoning="{request.reasoning}" was sent to a server that may ignore it'
        return request, [doubt] if accepts.may_ignore_reasoning else []
    is_short = request.max_tokens and request.max_tokens < SHORT
    if is_short and accepts.reasons_by_default and not accepts.reasons_unless_told:
        raise CallError(
            f"The model always reasons, which would use up max_tokens={request.max_tokens}, so "
            "nothing was sent. Give it room, or use another model.",
            "fatal",
        )
    if (request.options or is_short) and accepts.reasons_unless_told:
        note = "reasoning was turned off, since it would have used up a reply of a few tokens"
        return replace(request, reasoning="none"), [note]
    return request, []


def _fit_limit(request: Request, accepts: Accepts) -> Fitted:
    least = accepts.least_tokens
    limit = 1 if request.options else request.max_tokens  # scores are read from the first token
    if limit and least is None:
        return replace(request, max_tokens=None), ["no token limit could be set"]
    if limit and least and limit < least:
        note = f"max_tokens={limit} was raised to {least}, the least that the model takes"
        return replace(request, max_tokens=least), [note]
    return replace(request, max_tokens=limit), []


def _fit_sampling(request: Request, accepts: Accepts) -> Fitted:
    asked = sampling(request)
    reasons = is_reasoning(request.reasoning, accepts.reasons_by_default)
    if accepts.sampling == "never":
        unsent, why = list(asked), "the model does not take it"
    elif accepts.sampling == "unless reasoning" and reasons:
        unsent, why = list(asked), "the model does not take it while reasoning"
    elif len(asked) > 1 and not accepts.both_samplers:
        unsent, why = ["top_p"], "the model does not take it beside a temperature"
    else:
        return request, []
    cleared: Json = dict.fromkeys(unsent)
    notes = [f"{name}={asked[name]:g} was not sent, since {why}" for name in unsent]
    return replace(request, **cleared), notes


def _fit_stop(request: Request, accepts: Accepts) -> Fitted:
    asked = request.stop or []
    sent = [text for text in asked if accepts.blank_stops or text.strip()][: accepts.stops]
    if sent == asked:
        return request, []
    note = "stop was applied to the finished reply, so tokens after it are counted"
    return replace(request, stop=sent or None), [note]
