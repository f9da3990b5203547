"""A deterministic preprocessor for agent prompts, in English and Arabic: restore, balance, classify."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from caseeval.errors import InputError, not_one_of
from caseeval.preprocess import repetition, slots
from caseeval.preprocess.clauses import Prompt, parse
from caseeval.preprocess.contradictions import contradictions
from caseeval.preprocess.dates import find_dates
from caseeval.preprocess.lexicon import Lexicon, load_lexicon
from caseeval.preprocess.morphology import spell
from caseeval.preprocess.permissions import unauthorized
from caseeval.preprocess.recipients import recipients
from caseeval.preprocess.registry import Registry, load_registry
from caseeval.preprocess.verdict import KINDS, Edit, Finding, Verdict, apply, decide

__all__ = [
    "KINDS",
    "Finding",
    "Verdict",
    "balance",
    "classify",
    "compile_tools",
    "preprocess",
    "restore",
]

MAX_PROMPT = 1_000_000  # characters
STAGES = ("restore", "balance", "classify")
DEFAULTS = ("recipient", "scope", "quantity")
WITHOUT_TOOLS = frozenset(
    {"recipient", "scope"}
)  # whatever the tool, sending needs the one and deleting the other


def preprocess(
    text: str,
    tools: Any = None,
    now: datetime | str | None = None,
    timezone: str | None = None,
    *,
    referents: Mapping[str, str] | None = None,
    defaults: Mapping[str, Any] | None = None,
    normalizations: Mapping[str, str] | None = None,
    opposed: Iterable[tuple[str, str]] = (),
    lexicons: Iterable[str | Path] = (),
    stages: Collection[str] = STAGES,
) -> Verdict:
    """Decide whether a prompt can go to an agent, and annotate it. The clock is never read.

    `referents` says who or what a word means ({"him": "Omar"}). `defaults` fills a missing `recipient`, `scope`
    or `quantity`. `opposed` adds pairs of contradicting words, and `lexicons` adds TOML word lists.
    """
    if not isinstance(text, str) or len(text) > MAX_PROMPT:
        raise InputError(f"A prompt must be text of at most {MAX_PROMPT:,} characters. Shorten it.")
    for slot in (defaults or {}).keys() - set(DEFAULTS):
        raise InputError(not_one_of("default", slot, DEFAULTS))
    lexicon = _lexicon(lexicons, opposed)
    prompt, moment = parse(text, lexicon), local_time(now, timezone)
    registry = None if tools is None else load_registry(tools, lexicon)
    tool = registry.match(prompt) if registry else None
    dates = find_dates(prompt)
    findings: list[Finding] = []
    edits: list[Edit] = []
    if "restore" in stages:
        needs = tool.needs if tool else frozenset() if registry else WITHOUT_TOOLS
        supplied = {
            spell(word): value for word, value in {**(defaults or {}), **(referents or {})}.items()
        }
        if dates:
            findings += slots.times(prompt, dates, moment, needs)
        if "action" in prompt.tags:
            findings += [
                *recipients(prompt, supplied, "recipient" in needs),
                *slots.scopes(prompt, supplied, needs),
            ]
        findings += slots.quantities(prompt, dates, supplied, needs)
        if referents:
            edits += _referents(
                prompt, {spell(word): value for word, value in referents.items()}, findings
            )
    if "balance" in stages:
        findings += contradictions(prompt, dates)
        edits += repetition.repeats(prompt)
        if normalizations:
            edits += repetition.normalized(prompt, normalizations)
    if "classify" in stages:
        refusals = list(unauthorized(prompt, tool, registry.policy if registry else {}))
        if registry and not refusals and (foreign := registry.out_of_scope(prompt)):
            refusals, tool = [foreign], None
        findings += refusals
    name = tool.name if tool else None
    if not findings and not edits:
        return Verdict("proceed", (), text, text, None, (), name)
    findings.sort(key=lambda finding: finding.span)
    edits += [
        Edit(f.span[1], "", f" [{f.reason}]") for f in findings if f.blocks or f.value is not None
    ]
    action, (edited, made) = decide(findings), apply(text, edits)
    question = _question(prompt, findings) if action == "clarify" else None
    return Verdict(action, tuple(findings), edited, text, question, made, name)


def restore(
    text: str,
    tools: Any = None,
    now: datetime | str | None = None,
    timezone: str | None = None,
    **given: Any,
) -> Verdict:
    """Only the first stage: dates, referents, defaults and missing slots."""
    return preprocess(text, tools, now, timezone, stages=["restore"], **given)


def balance(text: str, **given: Any) -> Verdict:
    """Only the second stage: repetition, normalizations and contradictions."""
    return preprocess(text, stages=["balance"], **given)


def classify(text: str, tools: Any = None, **given: Any) -> Verdict:
    """Only the third stage: in scope, out of scope or unauthorized."""
    return preprocess(text, tools, stages=["classify"], **given)


def compile_tools(tools: Any, lexicons: Iterable[str | Path] = ()) -> Registry:
    """Read a registry once, to pass as `tools` to many calls."""
    return load_registry(tools, _lexicon(lexicons, ()))


def local_time(now: datetime | str | None, timezone: str | None) -> datetime | None:
    try:
        zone = ZoneInfo(timezone) if timezone else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f'Unknown timezone "{timezone}". Use an IANA name such as Asia/Riyadh or UTC.'
        ) from None
    try:
        moment = (
            now if now is None or isinstance(now, datetime) else datetime.fromisoformat(str(now))
        )
    except ValueError:
        raise InputError(f'now is "{now}". Write it year first, as in 2027-03-03T09:00.') from None
    if moment is None or zone is None:
        return moment
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)


def _lexicon(files: Iterable[str | Path], opposed: Iterable[tuple[str, str]]) -> Lexicon:
    pairs = list(opposed)
    if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
        raise InputError('Give opposed as a list of pairs, as in [("stage", "promote")].')
    listed = [files] if isinstance(files, str | Path) else files
    return load_lexicon(tuple(map(str, listed)), tuple((a, b) for a, b in pairs))


def _referents(prompt: Prompt, referents: Mapping[str, str], findings: list[Finding]) -> list[Edit]:
    filled = {finding.span[1] for finding in findings if finding.value is not None}
    edits = []
    for at, token in enumerate(prompt.tokens):
        for size in (3, 2, 1):
            words = prompt.tokens[at : at + size]
            meaning = referents.get(" ".join(word.text for word in words))
            if meaning and not token.told and words[-1].end not in filled:
                filled.add(words[-1].end)
                edits.append(Edit(words[-1].end, "", f" [this means {meaning}]"))
    return edits


def _question(prompt: Prompt, findings: list[Finding]) -> str:
    wordings = prompt.lexicon.questions[prompt.language]
    first = {finding.kind: finding for finding in reversed(findings) if finding.blocks}
    kinds = (
        ["contradiction"] if "contradiction" in first else [kind for kind in KINDS if kind in first]
    )
    return " ".join(wordings[kind].format(prompt.text[slice(*first[kind].span)]) for kind in kinds)
