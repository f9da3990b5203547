"""Macro-F1: the mean of each class's F1."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from caseeval.errors import UNFINISHED, UNUSABLE, InputError, not_one_of
from caseeval.metrics.statistic import Statistic
from caseeval.names import name_key, spelled_as
from caseeval.runs.run import Run
from caseeval.stats.intervals import Floats
from caseeval.stats.resampling import Counts, Weighed

NO_LABEL = ""
FEWEST_OF_A_CLASS = 5
MOST_NAMED = 3
IMAGINED = 0.5  # hits, and as many errors, that each class might have had besides


@dataclass(frozen=True)
class MacroF1:
    predicted: str
    gold: str

    def of(self, runs: Sequence[Run]) -> Statistic:
        """The metric, with these runs' spellings of the columns."""
        predicted, gold = (_column(runs, name) for name in (self.predicted, self.gold))
        if predicted == gold:
            raise InputError(f'macro_f1 takes two different columns, not "{gold}" twice.')
        trials = pd.concat([run.tidy for run in runs], ignore_index=True)
        answers = _labels(trials[trials["status"] == "ok"], predicted)
        golds = _gold_labels(trials, gold)
        return ClassF1(
            "macro-F1",
            lower_is_better=False,
            low=0,
            high=1,
            cautions=tuple(_cautions(answers[answers != NO_LABEL], golds)),
            predicted=predicted,
            gold=gold,
            golds=golds,
            are_blanks_missing=all(run.frame["calls"].isna().all() for run in runs),
        )


def macro_f1(predicted: str, gold: str) -> MacroF1:
    """Each class's F1, averaged over the classes that are among the gold labels or the predictions.

    That is scikit-learn's `f1_score(average="macro")`. An unusable reply is a miss for its gold
    class, and predicts no class.

    Args:
        predicted: The column of `run.tidy` with each trial's label, as "output".
        gold: The column with each item's right label.

    >>> compare(run, metric=metrics.macro_f1("output", "label"))
    """
    if not (isinstance(predicted, str) and isinstance(gold, str)):
        raise InputError('macro_f1 takes the names of two columns, as macro_f1("output", "label").')
    return MacroF1(predicted, gold)


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassF1(Statistic):
    predicted: str
    gold: str
    golds: pd.Series  # by item
    are_blanks_missing: bool  # as in a table made elsewhere; an arm that returns nothing answered

    @property
    def reads(self) -> Collection[str]:
        return self.predicted, self.gold

    def check_slicing(self, by: str | None) -> None:
        if by in self.reads:
            raise InputError(
                f'A slice by "{by}" holds one class, so it has no macro-F1. Slice by another '
                "field, or compare the share correct in each class."
            )

    def values(self, table: pd.DataFrame) -> pd.DataFrame:
        """A trial's score is whether its label is right."""
        is_ok = table["status"] == "ok"
        guess = _labels(table[is_ok], self.predicted).reindex(table.index, fill_value=NO_LABEL)
        gold = table["item"].map(self.golds)
        is_blank = is_ok & (guess == NO_LABEL) & self.are_blanks_missing
        score = (guess == gold).astype(float).mask(is_blank | table["status"].isin(UNFINISHED))
        # At worst, an unusable reply stands for a guess that also harms another class.
        least = score.fillna(0).mask(table["status"].isin(UNUSABLE), -1)
        ends = {"least": least, "most": score.fillna(1)}
        return pd.DataFrame({"score": score, **ends, "gold": gold, "guess": guess})

    def settled(self, rows: pd.DataFrame, column: str) -> pd.DataFrame:
        is_open = (rows["score"] != rows[column]).to_numpy()
        guesses = rows["guess"].to_numpy(object, copy=True)
        if column == "most":
            guesses[is_open] = rows["gold"][is_open]
        elif column == "least":
            guesses[is_open] = list(_most_harmful(rows, int(is_open.sum())))
        return rows.assign(guess=guesses, score=rows[column].clip(lower=0))

    def weighed(self, rows: pd.DataFrame, clusters: int) -> Weighed:
        _, hits, mentions = _tallies(rows, rows["unit"].to_numpy(), clusters)
        return lambda counts: _mean_f1(counts @ hits, counts @ mentions)

    def hidden_variance(self, rows: pd.DataFrame) -> float:
        """A rare class that was always right, or always wrong, is so in every resample too."""
        _, hits, mentions = _totals(rows)
        seen = 2 * hits / mentions
        with_a_hit, with_an_error = 2 * (hits + 1) / (mentions + 2), 2 * hits / (mentions + 1)
        squares = (with_a_hit - seen) ** 2 + (with_an_error - seen) ** 2
        return float(IMAGINED * squares.sum() / len(hits) ** 2)


def _mean_f1(hits: Counts, mentions: Counts) -> Floats:
    """For each row of classes, over those that it mentions."""
    with np.errstate(invalid="ignore"):
        return (2 * hits / mentions.clip(1)).sum(axis=1) / (mentions > 0).sum(axis=1)


def _tallies(rows: pd.DataFrame, units: Counts, clusters: int) -> tuple[Any, Any, Any]:
    """The classes; and by cluster and class, the hits and the mentions as gold or as a guess."""
    labels = pd.concat([rows["gold"], rows["guess"]])
    codes, classes = pd.factorize(labels.where(labels != NO_LABEL), sort=True)

    def tally(is_counted: Any) -> Any:
        places = np.tile(units, 2)[is_counted], codes[is_counted]
        return sparse.csr_array((np.ones(is_counted.sum()), places), (clusters, len(classes)))

    is_hit = np.r_[rows["score"] == 1, np.zeros(len(rows), bool)]
    return classes, tally(is_hit), tally(codes >= 0)


def _totals(rows: pd.DataFrame) -> tuple[Any, Floats, Floats]:
    classes, hits, mentions = _tallies(rows, np.zeros(len(rows), int), 1)
    return classes, hits.toarray()[0], mentions.toarray()[0]


def _most_harmful(rows: pd.DataFrame, count: int) -> Iterator[str]:
    """Wrong guesses among the known classes. Each harms its class less than the last did."""
    classes, hits, mentions = _totals(rows)
    for _ in range(count):
        worst = np.argmax(hits / mentions - hits / (mentions + 1))
        mentions[worst] += 1
        yield classes[worst]


def _column(runs: Sequence[Run], name: str) -> str:
    column = spelled_as(name, runs[0].tidy) or name
    for run in runs:
        if column not in run.tidy:
            raise InputError(f"{run.label}: {not_one_of('column', name, list(run.tidy))}")
    return column


def _labels(trials: pd.DataFrame, column: str) -> pd.Series:
    """As text that is the same for every spelling of one label."""

    def text(value: Any, item: str) -> str:
        if not pd.api.types.is_scalar(value):
            raise InputError(
                f'"{column}" is {value!r:.80} on item "{item}", but macro-F1 needs one label for '
                "each trial. Let the grader return the label as a score, and name that."
            )
        return NO_LABEL if pd.isna(value) else name_key(value)

    texts = list(map(text, trials[column].tolist(), trials["item"].tolist()))
    return pd.Series(texts, trials.index, object)


def _gold_labels(trials: pd.DataFrame, column: str) -> pd.Series:
    """Each item's, from whichever of its trials have one."""
    given = trials[["item"]].assign(label=_labels(trials, column))
    labels = given[given["label"] != NO_LABEL].drop_duplicates().set_index("item")["label"]
    if labels.index.has_duplicates:
        item = labels.index[labels.index.duplicated()][0]
        raise InputError(
            f'"{column}" differs between the trials of item "{item}", so it cannot be the gold '
            "label. The order is macro_f1(predicted, gold)."
        )
    if len(lacking := trials["item"][~trials["item"].isin(labels.index)]):
        raise InputError(
            f'Item "{lacking.iloc[0]}" has no gold label in "{column}". Give it one, or leave it '
            "out with run.where()."
        )
    return labels


def _cautions(answers: pd.Series, golds: pd.Series) -> Iterator[str]:
    strays = answers[~answers.isin(golds)].value_counts().index
    if len(strays) and not answers.isin(golds).any():
        raise InputError(
            f"No prediction is a gold label: they are like {_some(strays)}, and those are like "
            f"{_some(golds.unique())}. Give a column with the labels spelled alike."
        )
    if len(strays):
        yield (
            f"Some predictions are no gold label ({_some(strays)}). Each adds a class with an F1 "
            "of 0 to the arm that gave it; to count one as a mere miss, raise Invalid."
        )
    sizes = golds.value_counts()
    if len(rare := sizes.index[sizes < FEWEST_OF_A_CLASS]):
        yield (
            f"Some classes have under {FEWEST_OF_A_CLASS} items ({_some(rare)}), yet weigh as much "
            "as any. The intervals are for the classes that were seen."
        )


def _some(labels: Collection[str]) -> str:
    named = ", ".join(f'"{label:.30}"' for label in list(labels)[:MOST_NAMED])
    return f"{named} and {len(labels) - MOST_NAMED} more" if len(labels) > MOST_NAMED else named
