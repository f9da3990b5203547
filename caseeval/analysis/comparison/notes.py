"""What stands beside a verdict: what was left out or assumed, and the judge's own figure."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from caseeval.analysis.comparison.findings import Family, Finding
from caseeval.analysis.difference import Difference, too_few_clusters
from caseeval.analysis.estimators import UNKNOWN, Corrected, Estimate, Mean, Resampled
from caseeval.analysis.labels import SOURCES, corrected_by
from caseeval.analysis.pairing import ABSENT, SEEN, Ints, Pairs
from caseeval.analysis.result import Note, Scale, listed
from caseeval.metrics.statistic import UNUSABLE_IN_A_FUNCTION
from caseeval.runs.table import SERVED_JUDGE, SERVED_MODEL
from caseeval.scores import MARKED

UNLIKE_MARKING = 0.2  # of the answers
METHOD = (
    "Before, after, the difference and its test are corrected by people's labels (PPI++); the "
    "counts of pairs that moved are the judge's."
)


def omissions(family: Family) -> list[Note]:
    """A note for each row that leaves trials out, or that has unusable replies."""
    return [
        Note(f"{', '.join(dict.fromkeys(family.shown(finding.subject)[:2]))}: {note}.", "omission")
        for finding in family.findings
        for note in _omissions(family, finding)
    ]


def of_levels(family: Family) -> Iterator[Note]:
    """What is known of seeds, or of repeats that behave as seeds do."""
    tested = [own.difference for own in family.findings if own.n]
    if not (over := tested[0].over if tested else None):
        if any(own.variation.matters for own in tested):
            yield Note(
                "The repeats' means differ more than sampling allows, as those of training seeds "
                "do, so the interval allows for that."
            )
    elif any(own.variation.has_a_single_level for own in tested):
        yield Note(
            f"A side has only one {over}, so how much it varies with the {over} cannot be known, "
            f"and the verdict may not hold for another.",
            "level",
        )


def withheld(family: Family) -> Iterator[Note]:
    """Why rows have no verdict, where their tests are not the reason."""
    for doubt in dict.fromkeys(own.ruling.doubt for own in family.findings if own.ruling.doubt):
        yield Note(f"No verdict is given, as {doubt}.", "withheld")
    if few := [own for own in family.findings if own.ruling.clusters_needed]:
        names = listed([family.short_name(own.subject) for own in few])
        which = f" for {names}" if len(family) > 1 else ""
        first = min(few, key=lambda own: own.ruling.clusters_needed)
        assert first.difference.test
        yield too_few_clusters(which, first.difference.test.clusters, first.n, first.ruling)


def warnings(family: Family) -> list[Note]:
    """Each of the tests' warnings once, with the rows it is about."""
    rows = defaultdict(list)
    for finding in family.findings:
        for warning in finding.difference.test.warnings if finding.difference.test else ():
            rows[warning].append(family.short_name(finding.subject))
    return [
        Note(warning if len(names) == len(family) else f"{listed(names)}: {warning}")
        for warning, names in rows.items()
    ]


def _omissions(family: Family, finding: Finding) -> Iterator[str]:
    own, scale = finding.difference, family.scale
    is_in_sentence = len(family) == 1
    if own.left_out and not (is_in_sentence and own.test):
        yield left_out(own, scale)
    if any(own.unusable) and not is_in_sentence:
        yield unusable_replies(finding, scale)
    if any(own.unusable) and not own.metric.has_trial_scores:
        yield UNUSABLE_IN_A_FUNCTION
    elif any(own.unusable) and own.metric.worst is None and not own.metric.is_cost:
        yield f"give {own.metric.unknowns}, and an unusable reply counts as the worst score"
    if any(_lacks_an_item(own.pairs, places) for places in own.pairs.both("place")):
        yield "to compare only the items that both sides have, give common_items=True"
    if unlike := int(own.pairs.is_unlike.sum()):
        yield (
            f"in {unlike} pairs the provider served different models under one name "
            f"({_served(own)}), so the verdict allows for any scores there; run both sides on one"
        )
    if blank := _blank_labels(own):
        yield f"{blank} labels are blank, and with them {possible_range(own, scale)}"
    if MARKED in own.pairs.trials.frame and own.metric.grader and not own.metric.is_cost:
        yield from _unmarked(finding)
    if any(finding.unshared):
        overlap = f"compared on the overlap of {finding.n} items"
        yield f"{overlap}; {sum(finding.unshared)} trials have no partner"


def _lacks_an_item(pairs: Pairs, places: Ints) -> bool:
    return pairs.where(places != ABSENT).item_count < pairs.item_count


def _unmarked(finding: Finding) -> Iterator[str]:
    """An answer that is not marked is misread more often, so a style can pass for a skill."""
    sides = finding.difference.pairs.both(MARKED)
    base, arm = (1 - pd.Series(marked).map({True: 1, False: 0}).mean() for marked in sides)
    if abs(arm - base) >= UNLIKE_MARKING:
        yield (
            f"{arm:.0%} of its answers are unmarked, against {base:.0%} of those of "
            f'"{finding.subject.baseline}", and such answers are misread more often; check the '
            'column "extracted", or ask both for a last line of "Answer: ..."'
        )


def _served(own: Difference) -> str:
    rows = np.r_[own.pairs.a[own.pairs.is_unlike], own.pairs.b[own.pairs.is_unlike]]
    served = own.pairs.trials.frame.take(rows).filter([SERVED_MODEL, SERVED_JUDGE])
    varying = [names for _, names in served.items() if names.nunique() > 1]
    return listed([name for names in varying for name in names.dropna().unique()])


def _blank_labels(own: Difference) -> int:
    trials, rows = own.pairs.trials, np.union1d(own.pairs.a, own.pairs.b)
    if "label" not in trials.frame:
        return 0
    return int((trials["least_label"][rows] < trials["most_label"][rows]).sum())


def open_scores(own: Difference) -> Iterator[str]:
    if own.left_out:
        yield f"the {own.left_out} pairs with {causes(own)} that are left out"
    if own.pairs.is_unlike.any():
        yield "the pairs that different models served"
    if _blank_labels(own):
        yield "the labels that were left blank"
    if any(own.unusable) and (own.metric.is_cost or isinstance(own.estimator, Resampled)):
        yield "the unusable replies"


def left_out(difference: Difference, scale: Scale) -> str:
    pairs = f"{difference.left_out} pairs with {causes(difference)}"
    return f"{pairs} are left out, and with them {possible_range(difference, scale)}"


def possible_range(difference: Difference, scale: Scale) -> str:
    if math.isfinite(difference.lowest) and math.isfinite(difference.highest):
        return f"the difference could be {scale.span(difference.lowest, difference.highest)}"
    if not difference.metric.has_trial_scores:
        return "the difference has no known bound"
    return f"the difference has no bound (if {scale.metric} has a range, give it as bounds)"


def causes(difference: Difference) -> str:
    """Why pairs are left out."""
    trials, rows = difference.pairs.trials, np.r_[difference.pairs.a, difference.pairs.b]
    lacking = rows[np.isnan(trials["score"][rows])]
    is_absent = trials["place"][lacking] == ABSENT
    is_unfinished, is_unusable = trials["unfinished"][lacking], trials["unusable"][lacking]
    kinds = {
        "a failed trial": is_unfinished & ~is_absent,
        "an unusable reply": is_unusable,
        "a missing score": ~is_unfinished & ~is_unusable,
        "an absent row": is_absent,
    }
    return " or ".join(name for name, is_so in kinds.items() if is_so.any())


def unusable_replies(finding: Finding, scale: Scale) -> str:
    """Each side's count, and whether they decide the verdict. Empty if there are none."""
    of_baseline, of_arm = finding.difference.unusable
    if not (of_baseline or of_arm):
        return ""
    replies = "1 reply" if of_arm == 1 else f"{of_arm} replies"
    return (
        f'{replies} of "{finding.subject.arm}" and {of_baseline} of "{finding.subject.baseline}" '
        f"were unusable (invalid or truncated){_who_decides(finding, scale)}"
    )


def _who_decides(finding: Finding, scale: Scale) -> str:
    """Says so where the verdict would be another without the unusable replies."""
    own = finding.difference
    usable = own.among_usable
    if own.test is None:
        return ""
    if finding.is_significant:
        is_decided = not own.holds_among_usable
    else:
        is_decided = usable is not None and usable.p_value < own.alpha <= own.test.p_value
    if not is_decided:
        return ""
    if usable is None:
        return ", and they decide the verdict: no pair has two usable replies"
    return (
        f", and they decide the verdict: on the {usable.n} pairs without one the difference is "
        f"{scale.change(usable.difference)}{scale.unit}"
    )


def labelled_items(own: Difference) -> int:
    return own.complete.where(Corrected().has_label(own.complete)).item_count


def figures(own: Difference) -> dict[str, Estimate]:
    """The difference by each of the `SOURCES`."""
    judge, labels = UNKNOWN, UNKNOWN
    if test := replace(own, estimator=Mean()).test:
        judge = Estimate(test.difference, test.ci_low, test.ci_high)
    if correction := Corrected().correction(own.complete, SEEN):
        alone = correction.labels_alone
        ends = list(alone.interval(own.level))
        if own.variation.matters:
            ends += own.variation.of_difference(alone.value, alone.error**2).interval(own.level)
        labels = Estimate(alone.value, min(ends), max(ends))
    return {"judge": judge, "labels": labels}


def judges_numbers(own: Difference) -> dict[str, float]:
    """For the frame."""
    numbers = {
        f"{source}_{name}": value
        for source, figure in figures(own).items()
        for name, value in zip(("difference", "ci_low", "ci_high"), figure, strict=True)
    }
    correction = Corrected().correction(own.complete, SEEN)
    weight = correction.weight if correction else math.nan
    return numbers | {"labelled": labelled_items(own), "judge_weight": weight}


def judges_texts(own: Difference, scale: Scale) -> dict[str, str | None]:
    """Its `figures`, by their headings."""
    texts: dict[str, str | None] = dict.fromkeys(SOURCES.values())
    for source, (value, low, high) in figures(own).items():
        if not math.isnan(value):
            texts[SOURCES[source]] = f"{scale.change(value)} ({scale.span(low, high)})"
    return texts


def of_the_judge(whole: Family) -> list[str]:
    if not whole.is_corrected:
        return []
    said = corrected_by(labelled_items(own.difference) for own in whole.findings)
    if len(whole) > 1 or not Corrected().correction(whole.first.complete, SEEN):
        return [f"{said}."]
    judge, labels = judges_texts(whole.first, whole.scale).values()
    return [f"{said}: the judge alone gives {judge}, and the labels alone {labels}."]
