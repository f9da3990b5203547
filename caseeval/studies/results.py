"""Results from anywhere: which model is best, and does an arm help across them?"""

import random
import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from caseeval.errors import at_least
from caseeval.names import fold
from caseeval.readers.frames import PARQUET_SUFFIXES
from caseeval.readers.tables import JSON_SUFFIXES, WORKBOOK_SUFFIXES
from caseeval.runs.load import Source, load_runs
from caseeval.runs.run import Run

__all__ = ["example", "has_arms", "has_costs", "load", "slice_field", "tried_prompts"]

SUFFIXES = (".csv", ".tsv", ".eval", *JSON_SUFFIXES, *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)
SLICE_FIELDS = ("category", "task", "subject", "topic", "domain", "language")
MOST_SLICES = 60  # that a figure can show


# Skill and gain are in log-odds. A name that starts with "mock" puts a caution on every result.
SKILL = {"mock-small": -1.2, "mock-medium": -0.1, "mock-large": 0.9, "mock-large-2": 1.05}
USD_PER_CALL = {"mock-small": 2e-4, "mock-medium": 6e-4, "mock-large": 3e-3, "mock-large-2": 2e-3}
GAIN_FROM_REASONING = {"arithmetic": 1.6, "logic": 0.7, "history": 0.0, "wordplay": -0.6}
REASONING_COSTS = 4  # times as much


def load(dataset: Source | Sequence[Source], limit: int | None = None, seed: int = 0) -> list[Run]:
    """Open results for one leaderboard.

    Args:
        dataset: Whatever `load_run` takes, a folder of such files, or a list of those. Of a folder,
            a file that lacks most of its largest file's items is left out, and named.
        limit: Keep only so many items, drawn at random.
        seed: Chooses those items.

    >>> leaderboard(*load("logs"))
    """
    at_least(1, limit=limit)
    sources = [dataset] if isinstance(dataset, Source) else list(dataset)
    runs = load_runs(each for source in sources for each in _opened(source))
    items = list(dict.fromkeys(name for run in runs for name in run.items))
    if limit is None or limit >= len(items):
        return runs
    kept = random.Random(seed).sample(sorted(items), limit)
    return [run.where(item=[name for name in kept if name in run.items]) for run in runs]


def slice_field(runs: Sequence[Run]) -> str | None:
    """The items' field, if any, that is named as slices are and has a few values.

    >>> slice_field(load(example()))
    'topic'
    """
    tidy = runs[0].tidy
    fields = [name for wanted in SLICE_FIELDS for name in tidy if fold(name) == wanted]
    return next((name for name in fields if 1 < tidy[name].map(str).nunique() <= MOST_SLICES), None)


def has_arms(runs: Sequence[Run]) -> bool:
    """Whether any model was run in more than one way."""
    tried = pd.concat([run.tidy[["model", "arm"]].drop_duplicates() for run in runs])
    return bool(tried["model"].duplicated().any())


def has_costs(runs: Sequence[Run]) -> bool:
    """Whether anything is known to have been paid for."""
    return any(run.tidy["cost"].sum() > 0 for run in runs)


def _opened(source: Source) -> Sequence[Source]:
    """A folder's files of one dataset. lm-evaluation-harness's folders have a reader already."""
    if not isinstance(source, str | Path):
        return [source]
    folder = Path(source).expanduser()
    files = [path for path in sorted(folder.glob("[!.~]*")) if path.suffix.lower() in SUFFIXES]
    if not files or any(folder.glob("samples_*.jsonl")):
        return [source]
    runs = load_runs(files)
    largest = max(runs, key=lambda run: len(run.tidy))
    kept = []
    for run in runs:
        if len(largest.items.keys() & run.items.keys()) >= len(largest.items) / 2:
            kept.append(run)
        else:
            message = f"Left out {run.label}, which lacks most of the items of {largest.label}."
            print(message, "To analyse it, give its file as the dataset.", file=sys.stderr)
    return kept


def example(items: int = 400, seed: int = 0) -> pd.DataFrame:
    """Simulated scores of four made-up models, asked directly and asked to reason.

    The truth is known: the two large models are close, and reasoning helps on arithmetic and
    logic, does nothing for history, and hurts wordplay.

    >>> example().to_csv("results.csv", index=False)
    """
    rng = np.random.default_rng(seed)
    topics = np.resize(list(GAIN_FROM_REASONING), items)
    questions = pd.DataFrame({"item": [f"q{at + 1}" for at in range(items)], "topic": topics})
    difficulty = rng.normal(0, 1.5, items)
    parts = []
    for model, arm in product(SKILL, ["direct", "reasoning"]):
        log_odds, cost = SKILL[model] - difficulty, USD_PER_CALL[model]
        if arm == "reasoning":
            log_odds += questions["topic"].map(GAIN_FROM_REASONING).to_numpy()
            cost *= REASONING_COSTS
        score = rng.binomial(1, expit(log_odds))
        parts.append(questions.assign(model=model, arm=arm, score=score, cost=cost))
    return pd.concat(parts, ignore_index=True)


def tried_prompts(items: int = 300, seed: int = 0) -> pd.DataFrame:
    """Simulated scores of eight prompts, each under three seeds. In truth they are all equal.

    >>> tried_prompts().columns.tolist()
    ['arm', 'seed', 'item', 'model', 'correct']
    """
    rng, prompts = np.random.default_rng(seed), [f"prompt {letter}" for letter in "ABCDEFGH"]
    rows = pd.MultiIndex.from_product(
        [prompts, range(3), range(items)], names=["arm", "seed", "item"]
    )
    log_odds = rng.normal(0, 0.2, (len(prompts), 3, 1)) + rng.normal(0.4, 1.5, items)
    correct = rng.binomial(1, expit(log_odds)).ravel()
    return rows.to_frame(index=False).assign(model="mock", correct=correct)
