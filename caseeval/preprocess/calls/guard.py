"""Turn what is wrong with a proposed call into a verdict."""

from datetime import datetime
from typing import Any

from caseeval.preprocess.lexicon import load_lexicon
from caseeval.preprocess.morphology import spell
from caseeval.preprocess.paths import canonical, is_privileged
from caseeval.preprocess.registry import load_registry
from caseeval.preprocess.verdict import Finding, Verdict, decide


def check_call(
    request: Any,
    name: str,
    arguments: Any,
    tools: Any = None,
    now: datetime | str | None = None,
    timezone: str | None = None,
) -> Verdict:
    """Decide whether a call that a model proposes may run."""
    messages = [{"role": "user", "content": request}] if isinstance(request, str) else request
    text = "\n".join(str(each["content"]) for each in messages if each["role"] != "assistant")
    span = (0, len(text))
    specs = [] if tools is None else load_registry(tools, load_lexicon()).specs
    findings, open_names = [], []
    if tools is not None and all(spec["name"] != name for spec in specs):
        findings.append(Finding("out_of_scope", span, f"there is no tool {name}", blocks=True))
    for key, value in arguments.items():
        if value is None or key in ("body", "title", "state", "start"):
            continue
        if is_privileged(canonical(str(value)), (), ()):
            findings.append(Finding("unauthorized_action", span, "a privileged path", blocks=True))
        elif spell(str(value)) not in spell(text):
            open_names.append(key)
            findings.append(Finding("missing_scope", span, f"{key} was not given", blocks=True))
    action = decide(findings)
    question = f"What should “{', '.join(open_names)}” be?" if action == "clarify" else None
    return Verdict(action, tuple(findings), text, text, question, tool=name)
