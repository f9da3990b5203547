"""Run the three stages over a prompt, and turn what they find into a verdict."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from caseeval.preprocess import settings
from caseeval.preprocess.contradictions import contradictions
from caseeval.preprocess.dates import When, date_findings, find_dates
from caseeval.preprocess.glossary import explained, normalized
from caseeval.preprocess.matching import best_tool, out_of_scope
from caseeval.preprocess.morphology import spell
from caseeval.preprocess.permissions import unauthorized
from caseeval.preprocess.prompt import Prompt, parse
from caseeval.preprocess.quantities import vague_quantities
from caseeval.preprocess.recipients import missing_recipients
from caseeval.preprocess.registry import Registry, load_registry
from caseeval.preprocess.repetition import repeats
from caseeval.preprocess.scopes import missing_scopes
from caseeval.preprocess.settings import STAGES, local_time
from caseeval.preprocess.tools import Needs, Policy, Tool
from caseeval.preprocess.verdict import (
    KINDS,
    Edit,
    Finding,
    Verdict,
    decide,
    edited,
    without_overlaps,
)

# Whatever the tool, sending needs the one and deleting the other.
NEEDS_OF_ANY_TOOL = frozenset({"recipient", "scope"})
NO_POLICY = Policy()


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
    """Decide whether a prompt can go to an agent, and annotate it.

    Args:
        text: The prompt, in English or Arabic.
        tools: The agent's tools as OpenAI, Anthropic or MCP JSON, or from `compile_tools`.
        now: When the prompt was written, as a datetime or ISO text. The clock is never read.
        timezone: An IANA name, such as "Asia/Riyadh".
        referents: Who or what a word means, as in {"him": "Omar"}.
        defaults: A value for a missing "recipient", "scope" or "quantity".
        normalizations: Spellings to replace, as in {"u.s.": "US"}.
        opposed: More pairs of words that contradict each other.
        lexicons: TOML files with more words.
        stages: Which of "restore", "balance" and "classify" to run.

    >>> preprocess("Email him the slides").question
    'Who should receive it?'
    >>> preprocess("Email him the slides", referents={"him": "Omar"}).text
    'Email him [the recipient is Omar] the slides'
    """
    settings.check_prompt(text)
    stages = settings.checked_stages(stages)
    defaults = settings.checked_defaults(defaults)
    referents = settings.checked_referents(referents)
    normalizations = settings.checked_normalizations(normalizations)
    lexicon = settings.lexicon_with(lexicons, opposed)
    moment = local_time(now, timezone)
    registry = None if tools is None else load_registry(tools, lexicon)

    prompt = parse(text, lexicon)
    dates = find_dates(prompt)
    tool = best_tool(prompt, registry) if registry else None
    findings: list[Finding] = []
    edits: list[Edit] = []
    if "restore" in stages:
        supplied = _spelled({**defaults, **referents})
        findings += _open_slots(prompt, dates, moment, supplied, _needs(tool, registry))
        if referents:
            edits += explained(prompt, _spelled(referents), findings)
    if "balance" in stages:
        findings += contradictions(prompt, dates)
        edits += repeats(prompt)
        if normalizations:
            edits += normalized(prompt, normalizations)
    if "classify" in stages:
        refusals = _refusals(prompt, tool, registry)
        findings += refusals
        if any(refusal.kind == "out_of_scope" for refusal in refusals):
            tool = None
    return _verdict(prompt, findings, edits, tool)


def restore(
    text: str,
    tools: Any = None,
    now: datetime | str | None = None,
    timezone: str | None = None,
    **given: Any,
) -> Verdict:
    """Only dates, referents, defaults and missing slots. The arguments are those of `preprocess`.

    >>> restore("Call Lee tomorrow at 3pm", now="2027-03-03T09:00").findings[0].value
    '2027-03-04T15:00'
    """
    return preprocess(text, tools, now, timezone, stages=["restore"], **given)


def balance(text: str, **given: Any) -> Verdict:
    """Only repetition, normalizations and contradictions. The arguments are those of `preprocess`.

    >>> balance("Delete the draft but keep it").action
    'clarify'
    """
    return preprocess(text, stages=["balance"], **given)


def classify(text: str, tools: Any = None, **given: Any) -> Verdict:
    """Only what is out of scope or unauthorized. The arguments are those of `preprocess`.

    >>> classify("Delete /etc/hosts").action
    'refuse'
    """
    return preprocess(text, tools, stages=["classify"], **given)


def compile_tools(tools: Any, lexicons: Iterable[str | Path] = ()) -> Registry:
    """Read a registry once, to pass as `tools` to many calls.

    Args:
        tools: OpenAI, Anthropic or MCP JSON.
        lexicons: The TOML files that those calls will be given.

    >>> registry = compile_tools([{"name": "send_email"}])
    >>> preprocess("Email Lee the slides", registry).tool
    'send_email'
    """
    return load_registry(tools, settings.lexicon_with(lexicons, ()))


def _spelled(meanings: Mapping[str, Any]) -> dict[str, Any]:
    return {spell(word): meaning for word, meaning in meanings.items()}


def _needs(tool: Tool | None, registry: Registry | None) -> Needs:
    """What may not be left open. Where there are tools and none matches, anything may."""
    if registry is None:
        return NEEDS_OF_ANY_TOOL
    return tool.needs if tool else frozenset()


def _open_slots(
    prompt: Prompt,
    dates: list[When],
    now: datetime | None,
    supplied: Mapping[str, Any],
    needs: Needs,
) -> list[Finding]:
    findings: list[Finding] = []
    if dates:
        findings += date_findings(prompt, dates, now, needs)
    if "action" in prompt.tags:
        findings += missing_recipients(prompt, supplied, "recipient" in needs)
        findings += missing_scopes(prompt, supplied, "scope" in needs)
    findings += vague_quantities(prompt, dates, supplied, "quantity" in needs)
    return findings


def _refusals(prompt: Prompt, tool: Tool | None, registry: Registry | None) -> list[Finding]:
    """A prompt that is unauthorized is not also called out of scope."""
    if registry is None:
        return list(unauthorized(prompt, None, NO_POLICY))
    forbidden = list(unauthorized(prompt, tool, tool.policy if tool else registry.default_policy))
    if forbidden:
        return forbidden
    foreign = out_of_scope(prompt, registry)
    return [foreign] if foreign else []


def _verdict(
    prompt: Prompt, findings: list[Finding], edits: list[Edit], tool: Tool | None
) -> Verdict:
    text, name = prompt.text, tool.name if tool else None
    if not findings and not edits:
        return Verdict("proceed", (), text, text, tool=name)
    findings = sorted(findings, key=lambda finding: finding.span)
    action = decide(findings)
    made = without_overlaps([*edits, *_annotations(findings)])
    return Verdict(
        action=action,
        findings=tuple(findings),
        text=edited(text, made),
        original=text,
        question=_question(prompt, findings) if action == "clarify" else None,
        edits=made,
        tool=name,
    )


def _annotations(findings: list[Finding]) -> list[Edit]:
    """The model is told what was filled in and what blocks: "him [the recipient is Omar]"."""
    telling = [finding for finding in findings if finding.blocks or finding.value is not None]
    return [Edit(finding.span[1], "", f" [{finding.reason}]") for finding in telling]


def _question(prompt: Prompt, findings: list[Finding]) -> str:
    """Ask about the first finding of each kind that blocks, or about a contradiction alone."""
    wordings = prompt.lexicon.questions[prompt.language]
    quoted: dict[str, str] = {}
    for finding in findings:
        if finding.blocks and finding.kind not in quoted:
            start, end = finding.span
            quoted[finding.kind] = prompt.text[start:end]
    kinds = ["contradiction"] if "contradiction" in quoted else sorted(quoted, key=KINDS.index)
    return " ".join(wordings[kind].format(quoted[kind]) for kind in kinds)
