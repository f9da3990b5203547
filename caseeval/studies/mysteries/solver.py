"""Checks on generated stories, from their text alone."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import pandas as pd

from caseeval.report.tables import PERCENT, Table
from caseeval.stats.intervals import wilson
from caseeval.studies.mysteries.generate import parts
from caseeval.studies.mysteries.story import Story, chance

THEFT = re.compile(r"rang at (\d:\d\d)")
WATCHED = re.compile(r"was with (\w+) in [\w ]+ from (\d:\d\d) until (\d:\d\d)")


def solve(story: str, choices: list[str]) -> list[str]:
    """The `choices` whom no alibi or clue in `story` rules out. It never sees how it was made.

    >>> [made] = generate(1)
    >>> solve(made["story"], made["choices"]) == [made["answer"]]
    True
    """
    theft = THEFT.findall(story)[0]
    cleared = {name for name, start, end in WATCHED.findall(story) if start <= theft <= end}
    for sides in parts()["traits"]:
        for found, other in (sides, sides[::-1]):
            if found["clue"] in story:
                cleared |= {name for name in choices if f"{name} {other['fact']}" in story}
    return [name for name in choices if name not in cleared]


def _text_about(story: Story, name: str) -> int:
    return sum(len(paragraph) for paragraph in story["story"].split("\n\n") if name in paragraph)


# Each shortcut picks the suspect for whom it is largest.
SHORTCUTS: dict[str, Callable[[Story, str], int | str]] = {
    "first choice": lambda story, name: -story["choices"].index(name),
    "last choice": lambda story, name: story["choices"].index(name),
    "first mentioned": lambda story, name: -story["story"].find(name),
    "last mentioned": lambda story, name: story["story"].rfind(name),
    "most mentioned": lambda story, name: story["story"].count(name),
    "longest name": lambda story, name: len(name),
    "last in the alphabet": lambda story, name: name,
    "most text": _text_about,
    "least text": lambda story, name: -_text_about(story, name),
}


def heuristics(stories: Sequence[Story]) -> Table:
    """How often shortcuts that ignore the clues find the answer to `stories`.

    >>> heuristics(generate(400))
    """
    rows, n = [], len(stories)
    for name, shortcut in SHORTCUTS.items():
        hits = sum(
            max(story["choices"], key=partial(shortcut, story)) == story["answer"]
            for story in stories
        )
        low, high = wilson(hits, n)
        rows.append({"heuristic": name, "n": n, "accuracy": hits / n, "low": low, "high": high})
    caption = f"Chance is {chance(stories):.1%}; 95% intervals."
    return Table(pd.DataFrame(rows), caption, dict.fromkeys(("accuracy", "low", "high"), PERCENT))
