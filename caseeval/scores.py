"""What is known of a score, and what a status or a missing value of it counts as.

Every rate, mean and comparison takes its values from `counted`, so this is decided once:

- An unusable reply gets the worst score, where the score's direction and range are known.
- Any other trial without a score is left out of the estimate, and could be anything in the range.
- What an unusable reply cost is a fact, but a usable one might have cost any amount more.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from caseeval.errors import UNFINISHED, UNUSABLE, InputError

if TYPE_CHECKING:
    import pandas as pd

# By convention these point up, and range from 0 to 1 when all their values lie there.
CONVENTIONAL = ("correct", "score")
# Beside its scores, a stock grader gives the answer that it read, and whether that was marked.
EXTRACTED, MARKED = READING = ("extracted", "marked")
# These are made of a sum of log-probabilities over a sum of words, of bytes, or else of items.
POOLED = {
    "perplexity": "",
    "word_perplexity": "words",
    "byte_perplexity": "bytes",
    "bits_per_byte": "bytes",
}
LOGPROB = "logprob"
LEVEL = "sampled level"  # a column of trials whose seeds or formats are taken as a sample


@dataclass(frozen=True)
class Score:
    """A score, and its mean. `caseeval.metrics` has other kinds, each with its own `values`."""

    name: str
    lower_is_better: bool | None = None  # None if nobody has said
    low: float = -math.inf  # as far as is known
    high: float = math.inf
    unit: str = ""
    grader: GradedBy | None = None
    cautions: tuple[str, ...] = ()  # to be said beside any result
    is_mean: ClassVar = True  # of one score, trial by trial
    is_of_items: ClassVar = False  # whether all an item's trials share one value
    has_trial_scores: ClassVar = True  # whether `score` says how a trial went

    @property
    def is_cost(self) -> bool:
        return self.name in COSTS

    @property
    def is_rate(self) -> bool:
        return (self.low, self.high) == (0, 1)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def span(self) -> float:
        """The width of its known range, which may be infinite."""
        return self.high - self.low

    @property
    def worst(self) -> float | None:
        if self.lower_is_better is None or self.is_cost:
            return None
        end = self.bounds[self.lower_is_better]
        return end if math.isfinite(end) else None

    @property
    def unknowns(self) -> str:
        """The arguments that would give it a worst value."""
        lacks = {"lower_is_better": self.lower_is_better is None, "bounds": math.isinf(self.span)}
        return " and ".join(name for name, is_lacking in lacks.items() if is_lacking)

    @property
    def reads(self) -> Collection[str]:
        """The columns that it may be made of."""
        return (self.name,)

    def check_slicing(self, by: str | None) -> None:
        """Refuse a field within whose values the metric means nothing. A mean has none."""

    def values(self, table: pd.DataFrame) -> pd.DataFrame:
        """The `score`, `least` and `most` of `counted`."""
        import pandas as pd

        unusable, (low, high) = table["status"].isin(UNUSABLE), self.bounds
        score = numbers_of(table, self.name)
        if self.worst is not None:
            score = score.mask(unusable, self.worst)
        least, most = score.fillna(low), score.fillna(high)
        if self.is_cost:
            score = score.mask(unusable, table[self.name].astype(float))
            least = score.fillna(low)
        return pd.DataFrame({"score": score, "least": least, "most": most})

    def seen_in(self, tables: Sequence[pd.DataFrame]) -> Score:
        """The score with the range that its type or the convention gives, if none is declared."""
        import pandas as pd

        values = pd.concat([numbers_of(table, self.name) for table in tables]).dropna()
        if math.isfinite(self.low) or math.isfinite(self.high):
            if not (self.low < self.high and values.between(self.low, self.high).all()):
                raise InputError(
                    f"{self.name} runs from {values.min():g} to {values.max():g}, so its bounds "
                    f"cannot be {self.low:g} and {self.high:g}."
                )
            return self
        is_yes_or_no = all(
            pd.api.types.is_bool_dtype(table[self.name]) for table in tables if self.name in table
        )
        is_conventional = self.name in CONVENTIONAL and self.lower_is_better is not None
        is_share = (is_yes_or_no or is_conventional) and values.between(0, 1).all()
        return replace(self, low=0, high=1) if is_share else self


class GradedBy(NamedTuple):
    """What gave a score. Each part is empty where it is not known."""

    rule: str = ""  # a stock grader or a rubric, in words
    judge: str = ""
    source: str = ""  # a hash of a user's own function


COSTS = {
    name: Score(name, lower_is_better=True, low=0, unit=unit)
    for name, unit in {"calls": "", "tokens": "", "cost": "USD", "latency": "s"}.items()
}


def pooled(name: str, logprob: Any, size: Any) -> Any:
    """One of the `POOLED`, from its two sums, which may be arrays."""
    import numpy as np

    with np.errstate(all="ignore"):
        nats = -np.divide(logprob, size)
        return nats / math.log(2) if name == "bits_per_byte" else np.exp(nats)


def share(name: str) -> Score:
    """A score from 0 up to 1, on which higher is better."""
    return Score(name, lower_is_better=False, low=0, high=1)


def counted(table: pd.DataFrame, metric: Score) -> pd.DataFrame:
    """What each trial of a run's table counts as.

    `score` is NaN for a trial that is left out. `least` and `most` bound what it could have been.
    `unusable` and `unfinished` tell the causes apart.
    """
    causes = {"unusable": UNUSABLE, "unfinished": UNFINISHED}
    flags = {name: table["status"].isin(statuses) for name, statuses in causes.items()}
    return metric.values(table).assign(**flags)


def numbers_of(table: pd.DataFrame, name: str) -> pd.Series:
    """The column's values on the trials whose status is ok."""
    import pandas as pd

    if name not in table:
        return pd.Series(math.nan, index=table.index)
    column = table[name]
    if not pd.api.types.is_numeric_dtype(column):
        is_text = column.map(lambda value: isinstance(value, str)).astype(bool)
        if is_text.any():
            first = table[is_text].iloc[0]
            raise InputError(
                f'The score "{name}" is the text "{first[name]:.80}" on item "{first["item"]}" '
                f'(arm "{first["arm"]}"), so it cannot be averaged. Give a number, or None where '
                "there is no score."
            )
    return column.astype(float).where(table["status"] == "ok")
