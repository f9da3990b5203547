"""A run in words: its methods paragraph, the settings that were changed, and its option scores."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median

from caseeval.models.hosted.batch_api import is_from_a_batch
from caseeval.models.messages import Json
from caseeval.models.model import ENOUGH, REMEDY, NoModel, as_percent, share_of
from caseeval.runs.record import Record, judges_of, rule_described
from caseeval.scores import Score
from caseeval.trial import Trial, calls_of, replies_of

UNCHECKED = "the judge is unchecked against people's labels"
MOST_NAMED = 6
ON_OPTIONS = "on options"  # the heading, in every table
Shares = Mapping[tuple[str, str], float]  # by model and arm


def methods(
    label: str, record: Record, trials: Sequence[Trial], metrics: Sequence[Score], caveat: str
) -> str:
    if "datasets" in record:
        return " ".join(
            f"{name}: {own['about']['methods']}" for name, own in record["datasets"].items()
        )
    if "design" not in record:
        source = record["about"]["source"]
        origin = f"The {len(trials)} trials of {label} were recorded elsewhere ({source})."
        if "regraded_from" not in record:
            return origin
        return f"{origin} Outputs were graded {_grader(record)}. {_batching(trials)}".strip()
    design = record["design"]
    version, source = record["versions"]["caseeval"], record["source"]["caseeval"]
    conditions = ", and ".join(record.get("selection", []))
    helpers = ", ".join(_described(*own) for own in record.get("helpers", {}).items())
    sentences = [
        _what_was_run(record, item_count=len({trial.item for trial in trials})),
        rule_described(record.get("stopping")),
        conditions and f"These counts are of a part of the run: the trials where {conditions}.",
        *record.get("arm_methods", ()),
        helpers and f"The trials also called {helpers}.",
        _decoding(design["settings"]),
        adjustment_note(trials),
        f"Outputs were graded {_grader(record)}.",
        _batching(trials),
    ]
    if design["settings"]["timing"]:
        sentences.append("Trials were timed one at a time, warmed and shuffled, with no cache.")
    sentences += [
        _failures(trials, [own for own in metrics if own.name not in record.get("scope", ())]),
        share_note(option_shares(trials)),
        f"The software was caseeval {version} (source {source}).",
    ]
    if caveat:
        sentences.append(f"Caution: {caveat}.")
    return " ".join(filter(None, sentences))


def _what_was_run(record: Record, item_count: int) -> str:
    design = record["design"]
    arms, repeats = design["arms"], design["settings"]["repeats"]
    arm_count = "1 arm" if len(arms) == 1 else f"{len(arms)} arms"
    data = f"dataset hash {design['dataset']}"
    if name := record["about"].get("dataset"):
        data = f"{name}, {data}"
    models = ", ".join(_described(name, identity) for name, identity in design["models"].items())
    given = "" if models == NoModel.name else f" with {models}"
    times = "once" if repeats == 1 else f"{repeats} times"
    return (
        f"On {record['created'][:10]} we ran {arm_count} ({', '.join(arms)}) on {item_count} items "
        f"({data}){given}, {times} each."
    )


def _described(name: str, identity: Json) -> str:
    if "function" in identity:
        return f"the function {name}"
    if "precision" not in identity:
        return name
    revision = identity["revision"][:12]
    facts = [f"revision {revision}", identity["provider"], identity["precision"]]
    facts += [f"adapter {identity['adapter'][:12]}"] if "adapter" in identity else []
    facts += [f"told that the date is {identity['date']}"] if "date" in identity else []
    return f"{name} ({', '.join(facts)})"


def _decoding(settings: Json) -> str:
    if settings["temperature"] is None:
        how = "greedy for local models and the provider's default otherwise"
    else:
        how = f"at temperature {settings['temperature']:g}"
    return (
        f"Unless an arm set its own, decoding was {how}, with at most {settings['max_tokens']} "
        f"tokens a reply and seed {settings['seed']}."
    )


def _grader(record: Record) -> str:
    judges = [*list(judges_of(record))[-1:], *record.get("helper_judges", ())]
    if not judges:
        return record.get("stock_grader", "by code")
    parts = [f"with {' and '.join(judges)} as judge"]
    if rubric := record.get("rubric"):
        parts.append("from {} to {}".format(*rubric["scale"]) if rubric["scale"] else "yes or no")
        parts.append("against a reference" if rubric["reference"] else "with no reference")
        parts.append(f'by the criterion "{rubric["criterion"]}"')
    return ", ".join(parts)


def _batching(trials: Sequence[Trial]) -> str:
    replies = replies_of(calls_of(trials))
    batched = sum(map(is_from_a_batch, replies.values()))
    if not batched:
        return ""
    share = f"All {batched}" if batched == len(replies) else f"{batched} of the {len(replies)}"
    return (
        f"{share} calls went through the provider's batch API, at half the list price and with no "
        "latency measured."
    )


def _failures(trials: Sequence[Trial], metrics: Sequence[Score]) -> str:
    counts = Counter(trial.status for trial in trials)
    treatment = "count as wrong"
    if undirected := [metric.name for metric in metrics if metric.worst is None]:
        left_out = f"are left out of {', '.join(undirected)}, and bounded"
        treatment = left_out if len(undirected) == len(metrics) else f"{treatment} but {left_out}"
    sentence = (
        f"Of {len(trials)} trials, {counts['invalid']} were invalid and {counts['truncated']} "
        f"truncated, which {treatment}; {counts['error'] + counts['skipped']} failed in transport "
        "or were not run, and their pairs are left out."
    )
    unscored = sum(
        trial.status == "ok" and any(trial.scores.get(metric.name) is None for metric in metrics)
        for trial in trials
    )
    if unscored:
        sentence += f" So are those of {unscored} trials, for each score that they lack."
    return sentence


def adjustment_note(trials: Sequence[Trial]) -> str:
    """One sentence, or nothing if every setting was honoured."""
    counts = Counter(
        (call.helper or ("the judge" if call.is_judge else trial.model), note)
        for trial in trials
        for call in trial.calls
        for note in call.reply.adjusted
    )
    parts = [
        f"for {model}, {note} ({count} {'call' if count == 1 else 'calls'})"
        for (model, note), count in counts.most_common(MOST_NAMED)
    ]
    if len(counts) > MOST_NAMED:
        parts.append(f"and {len(counts) - MOST_NAMED} more, which the replies record")
    return f"Some settings were not used as asked: {'; '.join(parts)}." if parts else ""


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


def unchecked_note(judged: Sequence[str]) -> str:
    """For a run's own means of these scores, which no labels correct."""
    if not judged:
        return ""
    return f"In these means of {', '.join(judged)}, {UNCHECKED}: see agreement and human=."
