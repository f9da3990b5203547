"""The preprocessor's entry points: all three stages, or one alone."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from caseeval.preprocess import settings
from caseeval.preprocess.exchange import answered
from caseeval.preprocess.registry import Registry, load_registry
from caseeval.preprocess.settings import STAGES, local_time
from caseeval.preprocess.stages import Setup, examine, verdict_for
from caseeval.preprocess.verdict import Verdict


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
    setup = Setup(
        registry,
        moment,
        stages,
        dict(defaults),
        dict(referents),
        dict(normalizations),
        lexicon.made_of,
    )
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
