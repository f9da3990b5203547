"""A comparison in plain words. "Not significant" is never worded as "no effect"."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from caseeval.analysis.comparison import notes
from caseeval.analysis.comparison.findings import Family, Finding, Pool, Split
from caseeval.analysis.difference import PASSING, TIE
from caseeval.analysis.result import counted_as, interval_name, listed, p_phrase

MOST_QUOTED = 3  # rows given with their intervals


def sentence(family: Family, has_said_losses: bool = False) -> str:
    """One row is quoted only if it is alone in having a verdict, or if none has one."""
    tested = [finding for finding in family.findings if finding.difference.test]
    if not tested:
        unusable = notes.unusable_replies(family.findings[0], family.scale)
        return _joined("No pair of trials has two scores, so nothing can be said", unusable)
    significant = [finding for finding in tested if finding.is_significant]
    if family.margin is not None and len(family) > 1:
        losses = [] if has_said_losses else _losses_among(family)
        return " ".join([*losses, _joined(_several_at_margin(family), _unusable_per_arm(family))])
    if len(significant) > 1:
        return _joined(_several(family, significant), _unusable_per_arm(family))

    quoted = min(significant or tested, key=_strength)
    own = quoted.difference
    is_withheld = quoted.could_be_overturned and family.margin is None
    if family.margin is not None:
        main = _at_margin(family, quoted)
    elif quoted.is_withheld and not significant:
        main = f"There is no verdict: {family.name(quoted.subject)} is at {family.figures(quoted)}"
    elif is_withheld:
        main = _withheld(family, quoted)
    elif significant:
        main = _significant(family, quoted)
    else:
        main = _not_significant(family, quoted)
    left_out = notes.left_out(own, family.scale) if own.left_out and not is_withheld else ""
    return _joined(main, left_out, notes.unusable_replies(quoted, family.scale))


def _joined(*clauses: str) -> str:
    first, *others = filter(None, clauses)
    return " ".join([f"{first}.", *(f"{own[0].upper()}{own[1:]}." for own in others)])


def _strength(finding: Finding) -> tuple[float, float]:
    assert finding.difference.test
    return finding.p_adjusted, finding.difference.test.p_value


def _significant(family: Family, finding: Finding) -> str:
    name, verdict = family.name(finding.subject), f"significantly {finding.verdict}"
    figures = family.figures(finding)
    if len(family) > 1:
        return f"Of {len(family)} {family.noun} 1 is {verdict}: {name}, at {figures}"
    _, arm, baseline, part = family.shown(finding.subject)
    where = "" if part is None else f" where {family.by} is {part}"
    return f'"{arm}" is {verdict} than "{baseline}"{where}: {figures}'


def _not_significant(family: Family, finding: Finding) -> str:
    if len(family) == 1:
        lead = "The difference is not significant:"
    else:
        lead = f"None of the {len(family)} {family.noun} is significant. The closest is"
    quoted = f"{lead} {family.name(finding.subject)}, at {family.figures(finding)}"
    return _joined(quoted, _reach(family, finding)).removesuffix(".")


def _reach(family: Family, finding: Finding) -> str:
    """What a test without a verdict could have found."""
    test = finding.difference.test
    assert test
    smallest_p = 2 * 0.5**test.clusters
    if test.clusters < finding.n and smallest_p >= finding.difference.alpha:
        clusters = "one cluster" if test.clusters == 1 else f"{test.clusters} clusters"
        return (
            f"the items form only {clusters} (by their cluster or template field, or cluster_by), "
            'too few for any verdict; if the items are independent, give cluster_by="item"'
        )
    if math.isnan(test.detectable):
        return "these items are too few to detect any difference reliably"
    size = family.scale.amount(test.detectable)
    return f"a true difference under about {size} could easily have been missed"


def _withheld(family: Family, finding: Finding) -> str:
    own = finding.difference
    doubt = " and ".join(notes.open_scores(own))
    lead = "There is no verdict"
    if len(family) > 1:
        lead = f"None of the {len(family)} {family.noun} has a verdict"
    return (
        f"{lead}: {family.name(finding.subject)} is at {family.figures(finding)}. But {doubt} "
        f"could overturn that, since with them {notes.possible_range(own, family.scale)}"
    )


def _several(family: Family, significant: Sequence[Finding]) -> str:
    """The losses come first, and no gain is singled out: the largest of many overstates."""
    counts, details = [], []
    for verdict in ("worse", "better", "lower", "higher"):
        if group := [finding for finding in significant if finding.verdict == verdict]:
            counts.append(f"{_count(len(group))} {verdict}")
            details.append(f"{verdict.capitalize()}: {_details(family, group)}")
    lead = f"Of {len(family)} {family.noun} {len(significant)} are significant: {listed(counts)}"
    return ". ".join([lead, *details])


def _details(family: Family, group: Sequence[Finding]) -> str:
    if len(group) <= MOST_QUOTED:
        quoted = [f"{family.short_name(own.subject)} at {family.figures(own)}" for own in group]
        return listed(quoted)
    extent = f"by {family.scale.extent([own.change for own in group])} in {family.scale.name}"
    if group[0].verdict in ("better", "higher"):
        return extent
    return f"{extent}, namely {family.changes(sorted(group, key=lambda own: -abs(own.change)))}"


def _at_margin(family: Family, finding: Finding) -> str:
    assert family.margin
    margin, name = family.scale.amount(family.margin), family.name(finding.subject)
    claims = {
        "better": "is significantly better",
        "worse": f"is worse, and may be so by {margin} or more",
        "no worse": f"is no worse, within a margin of {margin}",
        "equivalent": f"is equivalent, within a margin of {margin}",
        "unclear": f"is unclear, as a loss of {margin} cannot be ruled out",
    }
    is_small_loss = finding.is_significant and finding.verdict in ("no worse", "equivalent")
    loss = "has a loss that is significant, but " if is_small_loss else ""
    return f"{name} {loss}{claims[finding.verdict]}. It is at {family.figures(finding)}"


def _several_at_margin(family: Family) -> str:
    assert family.margin
    margin = family.scale.amount(family.margin)
    counts = Counter(finding.verdict for finding in family.findings)
    verdicts = ("worse", "unclear", *PASSING)
    tally = listed([f"{_count(counts[own])} {own}" for own in verdicts if counts[own]])
    rows = f"{len(family)} {family.noun}"
    said = f"Of {rows}, at a margin of {margin} in {family.scale.name}, {tally}"
    if unclear := [own for own in family.findings if own.n and own.verdict == "unclear"]:
        said += f". A loss of {margin} cannot be ruled out for {family.changes(unclear)}"
    return said


def _losses_among(family: Family) -> list[str]:
    is_directed = family.findings[0].ruling.lower_is_better is not None
    losses = [own for own in family.findings if own.is_significant and not own.ruling.is_gain]
    if not (losses and is_directed):
        return []
    largest = max(losses, key=lambda own: abs(own.change))
    others = f" and {len(losses) - 1} more" if len(losses) > MOST_QUOTED else ""
    named = family.changes([largest] if others else losses)
    return [f"There is a significant loss in {family.scale.name} for {named}{others}."]


def hidden_losses(parts: Family, whole: Family) -> list[str]:
    """Those of slices or of models, where the whole shows none."""
    return [] if _losses_among(whole) else _losses_among(parts)


def overall(whole: Family) -> str:
    count, *others = {own.difference.pairs.dataset_count for own in whole.findings}
    if others:
        return "On the average of the data sets that each has"
    return f"On the average of {count} data sets" if count > 1 else "Overall"


def of_levels(family: Family) -> list[str]:
    """In how many seeds or formats each difference has its sign."""
    counts = []
    for own in (own for own in family.findings if own.level_changes):
        changes, over = own.level_changes, own.difference.over or "repeat"
        what = "gain" if own.ruling.is_gain else "loss"
        what = "change" if own.ruling.lower_is_better is None else what
        name = f" of {family.short_name(own.subject)}" if len(family) > 1 else ""
        held = sum(change * math.copysign(1, own.change) > TIE for change in changes)
        how = "" if own.difference.variation.is_paired else ", each against the other side's mean"
        counts.append(f"the {what}{name} holds in {held} of {counted_as(len(changes), over)}{how}")
    return [f"The interval allows for other {over}s, and {listed(counts)}."] if counts else []


def _count(count: int) -> str:
    return "1 is" if count == 1 else f"{count} are"


def _unusable_per_arm(family: Family) -> str:
    """A baseline serves several rows, and its replies count once."""
    trials: dict[str, set[int]] = defaultdict(set)
    for finding in family.findings:
        of_baseline, of_arm = finding.difference.unusable_trials
        trials[family.names(finding.subject.baseline)] |= of_baseline
        trials[family.names(finding.subject.arm)] |= of_arm
    counts = [f'{len(own)} of "{arm}"' for arm, own in trials.items() if own]
    if not counts:
        return ""
    return f"of the replies, {listed(counts)} were unusable (invalid or truncated)"


def of_slices(splits: Sequence[Split], effects: Family) -> list[str]:
    """Whether the slices really differ. That some have a verdict and some lack one is no proof."""
    tested = [split for split in splits if not math.isnan(split.p_value)]
    differing = [split for split in tested if split.is_significant]
    if not tested:
        return ["There are too few slices or clusters to test whether the slices differ."]
    if not differing:
        p = p_phrase(min(split.p_value for split in tested))
        return [
            f"The slices are not shown to differ ({p}), so the gaps between them may be chance."
        ]
    if len(effects) == 1:
        return [f"The slices really differ ({p_phrase(differing[0].p_value)})."]
    names = [f"{effects.short_name(own.subject)} ({p_phrase(own.p_value)})" for own in differing]
    return [f"The slices really differ for {listed(names)}."]


def of_interactions(splits: Sequence[Split], effects: Family) -> list[str]:
    tested = [split for split in splits if not math.isnan(split.p_value)]
    found = [_interaction(split, effects) for split in tested if split.is_significant]
    if found or not tested:
        return found
    factors = " or ".join(dict.fromkeys(split.over for split in tested))
    p = p_phrase(min(split.p_value for split in tested))
    return [f"No interaction with {factors} is shown ({p})."]


def of_pools(pools: Sequence[Pool], rows: Family) -> list[str]:
    sentences = []
    for pool in pools:
        about = f"The effect of {rows.name(pool.whole.subject)}" if len(rows) > 1 else "That"
        clauses = [f"{about} {_over_models(pool, rows)}", *_losses(pool, rows)]
        sentences.append("; ".join(clauses) + ".")
    return sentences


def _interaction(split: Split, effects: Family) -> str:
    scale = effects.scale
    parts = [
        f"{scale.change(part.test.difference)}{scale.unit} at {split.over} = {level}"
        for level, part in split.parts.items()
        if part.test
    ]
    return (
        f"There is an interaction with {split.over} ({p_phrase(split.p_value)}), so the average "
        f"is not the whole story: {effects.name(split.subject)} is {listed(parts)}."
    )


def _over_models(pool: Pool, rows: Family) -> str:
    scale = rows.scale
    changes = [finding.change for finding in pool.models if finding.n]
    if len(changes) < 2:
        return "rests on one model at most, and says nothing of others"
    what = f"is the mean over these {len(changes)} models, which range"
    plain_mean = scale.change(fmean(changes))
    is_uneven = any(0 < finding.n < pool.whole.n for finding in pool.models)
    if is_uneven and plain_mean != scale.change(pool.whole.change):
        what = (
            f"is not the mean over these {len(changes)} models ({plain_mean}{scale.unit}), because "
            "some have no pair for some items and each item weighs the same; they range"
        )
    return (
        f"{what} from {scale.extent(changes)}; for models like them the "
        f"{interval_name(pool.whole.difference.level)} is {scale.span(*pool.interval)}"
    )


def _losses(pool: Pool, rows: Family) -> list[str]:
    models = replace(rows, findings=pool.models, by=None)
    if pool.whole.ruling.lower_is_better is None:
        return [
            f"{models.changes(moved)} went significantly {way}"
            for way in ("lower", "higher")
            if (moved := [own for own in pool.models if own.verdict == way])
        ]
    clauses = []
    if pool.worse:
        clauses.append(f"{models.changes(pool.worse)} got significantly worse")
    if pool.fell:
        clauses.append(f"{models.changes(pool.fell)} went the wrong way, but not significantly")
    if unscored := [own.subject.model for own in pool.models if not own.n]:
        clauses.append(f"nothing is known of {listed(unscored)}, with no pair that has two scores")
    return clauses or ["no model got worse"]
