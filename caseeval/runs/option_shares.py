"""How much of the probability each model and arm put on its options, from the recorded calls."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import median

from caseeval.models.option_share import ENOUGH, REMEDY, as_percent, share_of
from caseeval.runs.trial import Trial

ON_OPTIONS = "on options"  # the heading, in every table
Shares = Mapping[tuple[str, str], float]  # by model and arm


def option_shares(trials: Iterable[Trial]) -> Shares:
    """The median over an arm's scoring calls. An arm that made none has no entry."""
    shares = defaultdict(list)
    for trial in trials:
        for call in trial.arm_calls:
            options, reply = call.request.options, call.reply
            if options and reply.logprobs:
                share = share_of(options, reply.logprobs, reply.missing)
                shares[trial.model, trial.arm].append(share)
    return {condition: median(own) for condition, own in shares.items()}


def share_note(shares: Shares) -> str:
    """For a caption: the shares, and a warning if one is small. Empty if nothing was scored."""
    if not shares:
        return ""
    note = f"Median probability on the options: {_listed(shares)}."
    if min(shares.values()) < ENOUGH:
        note += " Warning: scores that rest on under a half of the probability may be noise."
    return note


def share_warning(shares: Shares) -> str:
    """Names the arms whose options got under a half. Empty if there is none."""
    small = {condition: share for condition, share in shares.items() if share < ENOUGH}
    if not small:
        return ""
    return f"The options get under a half of the probability: {_listed(small)}. {REMEDY}"


def _listed(shares: Shares) -> str:
    by_model = defaultdict(list)
    for (model, arm), share in shares.items():
        by_model[model].append(f"{arm} {as_percent(share)}")
    return "; ".join(f"{model}, {', '.join(arms)}" for model, arms in by_model.items())
