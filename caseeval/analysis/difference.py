"""One paired difference, and its verdict. Nothing else decides one.

A verdict needs a significant test that holds whatever the open scores were, at the bound of any
stopping rule, after Holm's correction, and against losses too rare to have been drawn.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy import special

from caseeval.analysis.estimators import LABELS, UNKNOWN, Estimate, Estimator, Mean, Resampled
from caseeval.analysis.pairing import AT_HIGHEST, AT_LOWEST, SEEN, Columns, Ints, Mask, Pairs
from caseeval.analysis.result import Note, counted_as
from caseeval.errors import InputError
from caseeval.scores import Score
from caseeval.stats import intervals
from caseeval.stats.heterogeneity import Levels, differ_beyond_chance, over_levels
from caseeval.stats.intervals import Floats, alpha_of
from caseeval.stats.paired import Paired, holm
from caseeval.stats.sequential import at_look

Verdict = Literal["better", "worse", "higher", "lower", "unclear", "no worse", "equivalent"]
TIE = 1e-12
PASSING: tuple[Verdict, ...] = ("better", "no worse", "equivalent")


class Sides(NamedTuple):
    """Each side's parts in the whole, on data sets whose levels overlap, and so err together."""

    base: list[Levels]
    other: list[Levels]
    may_pair: bool  # a level's name means the same on both sides

    @property
    def are_paired(self) -> bool:
        return self.may_pair and _names(self.base) == _names(self.other)

    def terms(self, as_seen: bool = False) -> list[Levels]:
        less = [-own for own in self.base]
        sums = [[*less, *self.other]] if self.are_paired else [less, self.other]
        return [Levels.summed(own, as_seen) for own in sums]

    def overlaps(self, other: "Sides") -> bool:
        return any(_names(own) & _names(its) for own, its in zip(self[:2], other[:2], strict=True))


def _names(parts: Sequence[Levels]) -> set[int]:
    return {name for own in parts for name in own.names.tolist()}


@dataclass(frozen=True)
class Variation:
    """How a difference varies over seeds, formats or repeats, and the error that this adds."""

    parts: Sequence[Sides] = ()
    is_sample: bool = False  # else they are repeats, which count only if they differ as seeds do
    is_of_means: bool = True

    @classmethod
    def of(
        cls, pairs: Pairs, columns: Columns, estimator: Estimator, over: str, levels: Ints
    ) -> Self:
        """`levels` has each trial's. `over` names them, and is empty for repeats."""
        cluster, weights = np.unique_inverse(pairs.cluster).inverse_indices, pairs.weights

        def side(at: int, kept: np.ndarray) -> Levels:
            level, scores = levels[(pairs.a, pairs.b)[at]], pairs.scores(columns)[at]
            own = Levels.of(
                scores[kept], level[kept], cluster[kept], weights[kept], cluster.max() + 1
            )
            if over and isinstance(estimator, Resampled):
                each = (pairs.where(kept & (level == its)) for its in np.unique(level[kept]))
                means = [estimator.means(its, columns)[at] for its in each]
                own = replace(own, means=np.array(means))
            return own * (weights[kept].sum() / weights.sum())

        parts: list[Sides] = []
        for kept in _with_the_same_levels(pairs, levels):
            new = Sides([side(0, kept)], [side(1, kept)], over not in ("", "repeat"))
            for earlier in [own for own in parts if own.overlaps(new)]:
                new = new._replace(base=earlier.base + new.base, other=earlier.other + new.other)
            parts = [*(own for own in parts if not own.overlaps(new)), new]
        return cls(parts, bool(over), type(estimator) is Mean)

    @cached_property
    def terms(self) -> list[Levels]:
        return [term for part in self.parts for term in part.terms()]

    @cached_property
    def matters(self) -> bool:
        terms = [term for term in self.terms if term.freedom]
        return bool(terms) and (self.is_sample or differ_beyond_chance(terms))

    @property
    def has_a_single_level(self) -> bool:
        return any(not side.freedom for part in self.parts for side in part.base + part.other)

    @property
    def is_paired(self) -> bool:
        varying = (
            part for part in self.parts if any(own.freedom for own in part.base + part.other)
        )
        return all(part.are_paired for part in varying)

    def of_difference(self, value: float, variance: float) -> intervals.Estimate:
        """`variance` is that over the items alone."""
        wider = over_levels(value, self.terms, None if self.is_of_means else variance)
        # A few levels may agree by luck, more closely than their items allow.
        return replace(wider, error=max(wider.error, math.sqrt(variance) * self.is_paired))

    def of_mean(self, value: float, variance: float, is_average: bool) -> intervals.Estimate:
        shared = None if self.is_of_means and not is_average else variance
        return over_levels(value, [Levels.summed(part.base) for part in self.parts], shared)

    def changes(self, whole: float) -> Floats:
        """At each level; where the sides' differ, each of one side's against the other's mean."""
        varying = [[own for own in part.terms(True) if own.freedom][-1:] for part in self.parts]
        gaps = [term.means - term.means.mean() for own in varying for term in own]
        return whole + np.concatenate(gaps) if self.matters else np.zeros(0)


def _with_the_same_levels(pairs: Pairs, levels: Ints) -> Iterator[np.ndarray]:
    """The pairs of data sets that were run at the same levels."""
    origins, alike = pairs.trials.origins[pairs.item], defaultdict(list)
    for origin in np.unique(origins):
        a, b = (np.unique(levels[rows[origins == origin]]).tobytes() for rows in (pairs.a, pairs.b))
        alike[a, b].append(origin)
    return (np.isin(origins, own) for own in alike.values())


class Claim(NamedTuple):
    """One thing that a difference may show."""

    p: float = math.nan  # it holds whatever the open scores were
    clusters_needed: float = 0  # if those that there are could have missed enough to undo it


class Ruling(NamedTuple):
    """All that decides a verdict. It is small, so that a leaderboard can keep one for each pair."""

    change: float  # NaN if no pair has two scores
    p_value: float  # of the complete pairs alone
    alpha: float
    lower_is_better: bool | None
    doubt: str  # why there can be no verdict at all
    differs: Claim
    no_worse: Claim = Claim()
    equivalent: Claim = Claim()

    def shows(self, claim: Claim) -> bool:
        return claim.p < self.alpha and not (claim.clusters_needed or self.doubt)

    @property
    def is_significant(self) -> bool:
        return self.shows(self.differs)

    @property
    def is_gain(self) -> bool:
        """Whether what was seen goes the way that the score points; or up, if that is unknown."""
        return (self.change < 0) == bool(self.lower_is_better)

    @property
    def verdict(self) -> Verdict:
        """A loss that is real, but shown to be smaller than the margin, is not "worse"."""
        if self.is_significant and self.lower_is_better is None:
            return "higher" if self.is_gain else "lower"
        if self.is_significant and self.is_gain:
            return "better"
        if self.shows(self.equivalent):
            return "equivalent"
        if self.shows(self.no_worse):
            return "no worse"
        return "worse" if self.is_significant else "unclear"

    @property
    def clusters_needed(self) -> float:
        """How many would give the verdict that its tests alone give, where it has none. Else 0."""
        passed = [own for own in (self.differs, self.no_worse) if own.p < self.alpha]
        is_barred = self.verdict == "unclear" and not self.doubt
        return min((own.clusters_needed for own in passed if is_barred), default=0)


@dataclass(frozen=True, eq=False)
class Difference:
    pairs: Pairs
    estimator: Estimator
    level: float = 0.95
    look: int | None = None  # at which a stopping rule ended it
    doubt: str = ""  # why it can have no verdict, whatever its test says
    over: str | None = None  # whose levels are a sample; "" for repeats, if they differ as seeds do

    def within(self, kept: Mask) -> Self:
        """The same difference on some of its pairs."""
        return replace(self, pairs=self.pairs.where(kept).weighed())

    @property
    def metric(self) -> Score:
        return self.pairs.trials.score

    @property
    def alpha(self) -> float:
        return alpha_of(self.level)

    @property
    def complete(self) -> Pairs:
        return self.pairs.complete

    @property
    def left_out(self) -> int:
        return len(self.pairs) - len(self.complete)

    @cached_property
    def test(self) -> Paired | None:
        """Of the complete pairs."""
        return self._tested(self.complete, SEEN)

    @property
    def interval(self) -> tuple[float, float]:
        return (self.test.ci_low, self.test.ci_high) if self.test else (math.nan, math.nan)

    @property
    def means(self) -> tuple[float, float]:
        """The baseline's value over the complete pairs, and the other side's."""
        if not len(self.complete):
            return math.nan, math.nan
        return self.estimator.means(self.complete, SEEN)

    @cached_property
    def lowest(self) -> float:
        """The difference over all the pairs, if every open score went against the second side."""
        return self._extreme_change(AT_LOWEST, -math.inf)

    @cached_property
    def highest(self) -> float:
        return self._extreme_change(AT_HIGHEST, math.inf)

    @cached_property
    def is_open(self) -> bool:
        """Whether any score or label is known only to lie in a range."""
        pairs, is_open = self.pairs, self.pairs.trials.is_open
        return bool(is_open[pairs.a].any() or is_open[pairs.b].any() or pairs.is_unlike.any())

    @cached_property
    def unusable_trials(self) -> tuple[set[int], set[int]]:
        """The baseline's, and the other side's. One trial may be in several pairs."""
        is_unusable = self.pairs.trials["unusable"]
        a, b = (set(rows[is_unusable[rows]].tolist()) for rows in (self.pairs.a, self.pairs.b))
        return a, b

    @property
    def unusable(self) -> tuple[int, int]:
        of_baseline, of_other = self.unusable_trials
        return len(of_baseline), len(of_other)

    @cached_property
    def among_usable(self) -> Paired | None:
        """The same test, on the pairs in which both replies are usable."""
        either = np.any(self.complete.both("unusable"), axis=0)
        return self._tested(self.complete.where(~either), SEEN) if either.any() else self.test

    @property
    def holds_among_usable(self) -> bool:
        return self._p_in_its_direction(self.among_usable) < self.alpha

    @cached_property
    def standing_p(self) -> float:
        """The p-value that holds whatever the open scores were."""
        if self.test is None:
            return 1.0
        against = self._at_lowest if self.test.difference > 0 else self._at_highest
        return max(self.test.p_value, self._p_in_its_direction(against))

    @property
    def smallest_p(self) -> float:
        """The p-value if the open scores had shown as large a difference as they could."""
        tests = (self.test, self._at_lowest, self._at_highest)
        return min(test.p_value if test else 0.0 for test in tests)

    def p_above(self, value: float) -> float:
        """One-sided, in the worst case, and doubled so that it agrees with the interval."""
        tests = (self.test, self._at_lowest)
        return min(1.0, 2 * max(test.p_above(value) if test else 1.0 for test in tests))

    def p_below(self, value: float) -> float:
        tests = (self.test, self._at_highest)
        return min(1.0, 2 * max(test.p_below(value) if test else 1.0 for test in tests))

    def ruling(self, margin: float | None = None) -> Ruling:
        """Before any correction for other differences."""
        test, direction = self.test, self.metric.lower_is_better
        change, p_value = (test.difference, test.p_value) if test else (math.nan, math.nan)
        differs = Claim(self.standing_p, self._clusters_needed(change > 0, 0))
        ruling = Ruling(change, p_value, self.alpha, direction, self.doubt, differs)
        if margin is None:
            return ruling
        require_direction(self.metric, "A margin")
        above = Claim(self.p_above(-margin), self._clusters_needed(True, margin))
        below = Claim(self.p_below(margin), self._clusters_needed(False, margin))
        both = Claim(max(above.p, below.p), max(above.clusters_needed, below.clusters_needed))
        return ruling._replace(no_worse=below if direction else above, equivalent=both)

    def _clusters_needed(self, is_upward: bool, margin: float) -> float:
        """Of the claim that the difference is above −margin, or else below margin."""
        extreme = self._at_lowest if is_upward else self._at_highest
        span, sign = self.metric.span, 1 if is_upward else -1
        tests = filter(None, (self.test, extreme))
        return max((test.clusters_needed(sign, margin, span) for test in tests), default=0)

    @cached_property
    def _at_lowest(self) -> Paired | None:
        return self._at_extreme(AT_LOWEST)

    @cached_property
    def _at_highest(self) -> Paired | None:
        return self._at_extreme(AT_HIGHEST)

    def _at_extreme(self, columns: Columns) -> Paired | None:
        """The test over all the pairs; None if an open score could be anything at all."""
        if not self.is_open:
            return self.test
        return self._tested(self.pairs, columns) if self.is_bounded(columns) else None

    def _extreme_change(self, columns: Columns, unbounded: float) -> float:
        if not self.is_bounded(columns):
            return unbounded
        return self.estimator.change(self.pairs, columns) if len(self.pairs) else math.nan

    def is_bounded(self, columns: Columns) -> bool:
        pairs, values = self.pairs, list(self.pairs.scores(columns))
        if "label" in pairs.trials.frame:
            values += [pairs.both(LABELS[column])[side] for side, column in enumerate(columns)]
        is_of_labels = isinstance(self.estimator, Resampled)  # which no score's range bounds
        return not np.isinf(values).any() and not (is_of_labels and pairs.is_unlike.any())

    @cached_property
    def variation(self) -> Variation:
        """Of the complete pairs."""
        return next(self._variations(self.complete, SEEN), Variation())

    @cached_property
    def estimate(self) -> Estimate:
        """Of one condition, which is set against itself. An item's repeats count once together."""
        scored = self.complete.weighed()
        if not len(scored):
            return UNKNOWN
        return self.over_its_levels(self.estimator.estimate(scored, "score", self.level))

    def over_its_levels(self, estimate: Estimate) -> Estimate:
        """An estimate of that condition, with an interval that also allows for other seeds."""
        scored, (mean, low, high) = self.complete.weighed(), estimate
        variance = ((high - low) / 2 / special.ndtri(1 - self.alpha / 2)) ** 2
        for own in (own for own in self._variations(scored, SEEN) if own.matters):
            wider = own.of_mean(mean, variance, is_average=scored.dataset_count > 1)
            least, most = wider.interval(self.level, self.metric.bounds)
            low, high = min(low, least), max(high, most)
        return Estimate(mean, low, high)

    def _variations(self, pairs: Pairs, columns: Columns) -> Iterator[Variation]:
        """Over its levels, its seeds if those are another factor, and a lone level's repeats."""
        if self.over is not None and len(pairs) and (self.over or not pairs.is_single):
            for levels in pairs.trials.levels:
                yield Variation.of(pairs, columns, self.estimator, self.over, levels)
            if self.over and not pairs.is_single and pairs.trials.lone_repeats.max() > 0:
                yield Variation.of(pairs, columns, self.estimator, "", pairs.trials.lone_repeats)

    def _tested(self, pairs: Pairs, columns: Columns) -> Paired | None:
        if not len(pairs) or (test := self.estimator.test(pairs, columns, self.level)) is None:
            return None
        variance = test.spread / test.n
        for own in (own for own in self._variations(pairs, columns) if own.matters):
            test = test.widened(own.of_difference(test.difference, variance))
        return at_look(test, self.look) if self.look else test

    def _p_in_its_direction(self, other: Paired | None) -> float:
        if self.test is None or other is None:
            return 1.0
        agrees = other is self.test or other.difference * self.test.difference > 0
        return other.p_value if agrees else 1.0


def adjusted(family: Sequence[Ruling]) -> list[Ruling]:
    """Each kind of claim gets Holm's correction over the whole family."""

    def corrected(kind: str) -> Iterator[Claim]:
        claims: list[Claim] = [getattr(own, kind) for own in family]
        p_values = holm([claim.p for claim in claims])
        return (claim._replace(p=p) for claim, p in zip(claims, p_values, strict=True))

    kinds = map(corrected, ("differs", "no_worse", "equivalent"))
    return [
        # One with no complete pair is a member too, but has no p-value to show.
        own._replace(
            differs=Claim() if math.isnan(own.change) else differs,
            no_worse=no_worse,
            equivalent=equivalent,
        )
        for own, differs, no_worse, equivalent in zip(family, *kinds, strict=True)
    ]


def require_direction(score: Score, what: str) -> None:
    if score.lower_is_better is None:
        raise InputError(
            f"{what} needs to know which way {score.name} points. Give lower_is_better=True or "
            "False (--lower-is-better or --higher-is-better)."
        )


def too_few_clusters(names: str, clusters: int, items: int, ruling: Ruling) -> Note:
    """Why a ruling that has `clusters_needed` gives no verdict."""
    unit = "cluster" if clusters < items else "item"
    missed = 1 - ruling.alpha ** (1 / clusters)
    remedy = ', and cluster_by="item" speaks of these clusters alone' if clusters < items else ""
    return Note(
        f"The verdict{names} is withheld: {counted_as(clusters, unit)} could miss a large change "
        f"in {missed:.0%} of all {unit}s, which would undo it. At this difference it takes "
        f"{ruling.clusters_needed:,} {unit}s{remedy}.",
        "withheld",
    )
