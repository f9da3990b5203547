"""`preprocess`, its three stages, and the edits that they make to a prompt."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from caseeval.preprocess import settings
from caseeval.preprocess.clauses import Clause, Prompt, parse
from caseeval.preprocess.contradictions import contradictions
from caseeval.preprocess.dates.clocks import When
from caseeval.preprocess.dates.phrases import find_dates
from caseeval.preprocess.dates.resolution import date_findings
from caseeval.preprocess.followup import Inquiry
from caseeval.preprocess.lexicon import Lexicon, Pairs, load_lexicon
from caseeval.preprocess.missing import missing_recipients, missing_scopes, vague_quantities
from caseeval.preprocess.morphology import spell
from caseeval.preprocess.permissions import unauthorized
from caseeval.preprocess.settings import STAGES, check_prompt, local_time
from caseeval.preprocess.tools import Needs, Registry, Tool, best_tool, load_registry, out_of_scope
from caseeval.preprocess.verdict import KINDS, Edit, Finding, Verdict, decide, edited

LONGEST = 4  # clauses in a repeated stretch
LONGEST_REFERENT = 3  # tokens


# Whatever the tool, sending needs the one and deleting the other.
NEEDS_OF_ANY_TOOL = frozenset({"recipient", "scope"})
# An answer may add an order, and leave one of these open in its turn.
NEW_GAPS = ("missing_recipient", "missing_scope", "underspecified_quantity")


def repeats(prompt: Prompt) -> Iterator[Edit]:
    """Drop the second half of "Lock up. Lock up." A repeat further away may be a new step."""
    clauses = prompt.clauses
    if len(clauses) < 2:
        return
    wordings = [_wording(prompt, clause) for clause in clauses]
    at = 1
    while at < len(clauses):
        repeated = _repeat_at(clauses, wordings, at)
        if repeated:
            start, end = clauses[at - 1].tokens[-1].end, repeated[-1].tokens[-1].end
            yield Edit(start, prompt.text[start:end], "")
        at += max(len(repeated), 1)


def _wording(prompt: Prompt, clause: Clause) -> str:
    """The clause as written, apart from its spacing and the case of its first letter."""
    text = " ".join(prompt.written(clause.tokens[0], clause.tokens[-1]).split())
    return text[:1].lower() + text[1:]


def _repeat_at(clauses: list[Clause], wordings: list[str], at: int) -> list[Clause]:
    """The shortest stretch from `at` that only repeats the stretch before it."""
    for size in range(1, min(LONGEST, at, len(clauses) - at) + 1):
        stretch = clauses[at : at + size]
        if wordings[at - size : at] == wordings[at : at + size] and _is_noise(stretch):
            return stretch
    return []


def _is_noise(stretch: list[Clause]) -> bool:
    """Words and numbers repeat in a list such as "3, 3, 4", and "then" makes a second step."""
    tokens = [token for clause in stretch for token in clause.tokens]
    if len(tokens) == 1 or "number" in tokens[0].tags:
        return False
    return not any(token.told or "sequence" in token.tags for token in tokens)


def explained(
    prompt: Prompt, referents: Mapping[str, str], findings: list[Finding]
) -> Iterator[Edit]:
    """Make "him" into "him [this means Omar]", unless one of `findings` gives it a value."""
    annotated = {finding.span[1] for finding in findings if finding.value is not None}
    for at, token in enumerate(prompt.tokens):
        if token.told:
            continue
        for size in range(LONGEST_REFERENT, 0, -1):
            words = prompt.tokens[at : at + size]
            meaning, end = referents.get(" ".join(word.text for word in words)), words[-1].end
            if meaning and end not in annotated:
                annotated.add(end)
                yield Edit(end, "", f" [this means {meaning}]")


def normalized(prompt: Prompt, normalizations: Mapping[str, str]) -> Iterator[Edit]:
    """Make "u.s." into "US": whole words in any letter case, the longest first."""
    spellings = {old.lower(): new for old, new in normalizations.items() if old}
    if not spellings:
        return
    any_spelling = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    whole_word = rf"(?<!\w)(?:{any_spelling})(?!\w)"
    literal = _literal_positions(prompt, spellings)
    for match in re.finditer(whole_word, prompt.text, re.IGNORECASE):
        if match.start() not in literal:
            yield Edit(match.start(), match[0], spellings.get(match[0].lower(), match[0]))


def _literal_positions(prompt: Prompt, spellings: Mapping[str, str]) -> set[int]:
    """Quotations, paths and addresses are left alone, unless the whole path is a listed word."""
    listed = {old.rstrip(".") for old in spellings}
    positions: set[int] = set()
    for token in prompt.tokens:
        is_literal = token.told == "quote" or token.has("path", "address")
        is_listed = not token.told and token.text.rstrip(".") in listed
        if is_literal and not is_listed:
            positions.update(range(token.start, token.end))
    return positions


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
    check_prompt(text)
    stages = settings.checked_stages(stages)
    defaults = settings.checked_defaults(defaults)
    referents = settings.checked_referents(referents)
    normalizations = settings.checked_normalizations(normalizations)
    lexicon = settings.lexicon_with(lexicons, opposed)
    moment = local_time(now, timezone)
    registry = None if tools is None else load_registry(tools, lexicon)
    setup = Setup(registry, moment, stages, defaults, referents, normalizations, lexicon.made_of)
    return verdict_for(examine(text, setup, lexicon), partial(answered, setup, (text,)))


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
        findings += _open_slots(prompt, dates, setup, needs_of(tool, registry))
        if setup.referents:
            edits += explained(prompt, _spelled(setup.referents), findings)
    if "balance" in setup.stages:
        findings += contradictions(prompt, dates)
        edits += repeats(prompt)
        if setup.normalizations:
            edits += normalized(prompt, setup.normalizations)
    if "classify" in setup.stages:
        forbidden = list(unauthorized(prompt, tool, registry))
        findings += forbidden
        # A prompt that is unauthorized is not also called out of scope.
        foreign = out_of_scope(prompt, registry) if registry and not forbidden else None
        if foreign:
            findings.append(foreign)
            tool = None
    return Examined(prompt, findings, edits, tool)


def _spelled(meanings: Mapping[str, Any]) -> dict[str, Any]:
    return {spell(word): meaning for word, meaning in meanings.items()}


def needs_of(tool: Tool | None, registry: Registry | None) -> Needs:
    """What may not be left open. Where there are tools and none matches, anything may."""
    if registry is None:
        return NEEDS_OF_ANY_TOOL
    return tool.needs if tool else frozenset()


def _open_slots(prompt: Prompt, dates: list[When], setup: Setup, needs: Needs) -> list[Finding]:
    supplied = _spelled({**setup.defaults, **setup.referents})
    findings: list[Finding] = []
    if dates:
        findings += date_findings(prompt, dates, setup.now, needs)
    if "action" in prompt.tags:
        findings += missing_recipients(prompt, supplied, "recipient" in needs)
        findings += missing_scopes(prompt, supplied, "scope" in needs)
    findings += vague_quantities(prompt, dates, supplied, "quantity" in needs)
    return findings


def verdict_for(examined: Examined, resume: Callable[[str], Verdict]) -> Verdict:
    prompt, findings, edits, tool = examined
    text, name = prompt.text, tool.name if tool else None
    if not findings and not edits:
        return Verdict("proceed", (), text, text, tool=name, resume=resume)
    findings = sorted(findings, key=lambda finding: finding.span)
    action = decide(findings)
    made = _without_overlaps([*edits, *_annotations(findings)])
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


def _without_overlaps(edits: Iterable[Edit]) -> tuple[Edit, ...]:
    """The edits in order. Of two that overlap, the earlier wins, and then the longer."""
    kept, free_from = [], 0
    # An insertion goes before a replacement at the same place.
    for edit in sorted(edits, key=lambda edit: (edit.start, bool(edit.old), -len(edit.old))):
        if edit.start >= free_from:
            kept.append(edit)
            free_from = edit.start + len(edit.old)
    return tuple(kept)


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


def answered(setup: Setup, earlier: tuple[str, ...], answer: str) -> Verdict:
    """The verdict after `answer`. The `earlier` turns are the request and the answers so far."""
    turns = (*earlier, answer)
    check_prompt("\n".join(turns))
    lexicon = load_lexicon(*setup.lexicon_parts)
    examined = examine(turns[0], setup, lexicon)
    inquiry = None
    for turn in turns[1:]:
        text = f"{examined.prompt.text}\n{turn}"
        action = decide(examined.findings)
        if action == "refuse":
            examined = examined._replace(prompt=parse(text, lexicon))
        elif action == "proceed" and inquiry is None:  # nothing was asked, so the request goes on
            examined = examine(text, setup, lexicon)
        else:
            needs = needs_of(examined.tool, setup.registry)
            inquiry = inquiry or Inquiry(examined.prompt, examined.findings, setup.now, needs)
            inquiry.hear(turn)
            whole = examine(text, setup, lexicon)
            inquiry.findings += _raised_by(turn, examined, whole, setup, lexicon)
            examined = examined._replace(prompt=whole.prompt, findings=list(inquiry.findings))
    return verdict_for(examined, partial(answered, setup, turns))


def _raised_by(
    answer: str, before: Examined, whole: Examined, setup: Setup, lexicon: Lexicon
) -> list[Finding]:
    """What the answer itself leaves open or may not ask for."""
    start = len(before.prompt.text) + 1
    unasked = set(NEW_GAPS) - {finding.kind for finding in before.findings if finding.blocks}
    gaps = [f for f in whole.findings if f.blocks and f.kind in unasked and f.span[0] >= start]
    alone = examine(answer, setup, lexicon)
    found = list(alone.findings) if any(clause.actions for clause in alone.prompt.clauses) else []
    if "classify" in setup.stages and before.tool:  # under the policy of the request's own tool
        found += unauthorized(alone.prompt, before.tool, setup.registry)
    moved = [replace(f, span=(f.span[0] + start, f.span[1] + start)) for f in found]
    refusals = [f for f in (*whole.findings, *moved) if f.kind == "unauthorized_action"]
    return [*gaps, *dict.fromkeys(refusals)]
