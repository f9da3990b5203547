"""The verdict for a request together with the user's answers."""

from dataclasses import replace
from functools import partial

from caseeval.preprocess.answers import Inquiry
from caseeval.preprocess.lexicon import Lexicon, load_lexicon
from caseeval.preprocess.permissions import unauthorized
from caseeval.preprocess.prompt import parse
from caseeval.preprocess.settings import check_prompt
from caseeval.preprocess.stages import Examined, Setup, examine, needs_of, verdict_for
from caseeval.preprocess.verdict import Finding, Verdict, decide

# An answer may add an order, and leave one of these open in its turn.
NEW_GAPS = ("missing_recipient", "missing_scope", "underspecified_quantity")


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
        found += unauthorized(alone.prompt, before.tool, before.tool.policy)
    moved = [replace(f, span=(f.span[0] + start, f.span[1] + start)) for f in found]
    refusals = [f for f in (*whole.findings, *moved) if f.kind == "unauthorized_action"]
    return [*gaps, *dict.fromkeys(refusals)]
