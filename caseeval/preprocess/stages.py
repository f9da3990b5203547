"""Run the three stages over a prompt, and turn what they find into a verdict."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from caseeval.preprocess.contradictions import contradictions
from caseeval.preprocess.dates import When, date_findings, find_dates
from caseeval.preprocess.glossary import explained, normalized
from caseeval.preprocess.lexicon import Lexicon, Pairs
from caseeval.preprocess.matching import best_tool, out_of_scope
from caseeval.preprocess.morphology import spell
from caseeval.preprocess.permissions import unauthorized
from caseeval.preprocess.prompt import Prompt, parse
from caseeval.preprocess.quantities import vague_quantities
from caseeval.preprocess.recipients import missing_recipients
from caseeval.preprocess.registry import Registry
from caseeval.preprocess.repetition import repeats
from caseeval.preprocess.scopes import missing_scopes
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


class Setup(NamedTuple):
    """The checked settings. A verdict keeps them for its answer, so they must pickle."""

    registry: Registry | None
    now: datetime | None
    stages: tuple[str, ...]
    defaults: Mapping[str, Any]
    referents: Mapping[str, str]
    normalizations: Mapping[str, str]
    lexicon_parts: tuple[tuple[str, ...], Pairs]  # the arguments of `load_lexicon`


class Examined(NamedTuple):
    prompt: Prompt
    findings: list[Finding]
    edits: list[Edit]
    tool: Tool | None


def examine(text: str, setup: Setup, lexicon: Lexicon) -> Examined:
    """What the stages of `setup` find in `text`."""
    registry = setup.registry
    prompt = parse(text, lexicon)
    dates = find_dates(prompt)
    tool = best_tool(prompt, registry) if registry else None
    findings: list[Finding] = []
    edits: list[Edit] = []
    if "restore" in setup.stages:
        supplied = _spelled({**setup.defaults, **setup.referents})
        findings += _open_slots(prompt, dates, setup.now, supplied, needs_of(tool, registry))
        if setup.referents:
            edits += explained(prompt, _spelled(setup.referents), findings)
    if "balance" in setup.stages:
        findings += contradictions(prompt, dates)
        edits += repeats(prompt)
        if setup.normalizations:
            edits += normalized(prompt, setup.normalizations)
    if "classify" in setup.stages:
        refusals = _refusals(prompt, tool, registry)
        findings += refusals
        if any(refusal.kind == "out_of_scope" for refusal in refusals):
            tool = None
    return Examined(prompt, findings, edits, tool)


def _spelled(meanings: Mapping[str, Any]) -> dict[str, Any]:
    return {spell(word): meaning for word, meaning in meanings.items()}


def needs_of(tool: Tool | None, registry: Registry | None) -> Needs:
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


def verdict_for(examined: Examined, resume: Callable[[str], Verdict]) -> Verdict:
    prompt, findings, edits, tool = examined
    text, name = prompt.text, tool.name if tool else None
    if not findings and not edits:
        return Verdict("proceed", (), text, text, tool=name, resume=resume)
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
        resume=resume,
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
