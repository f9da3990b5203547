"""Checks on generated stories, from their text alone."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from caseeval.report.tables import PERCENT, Table
from caseeval.stats.intervals import wilson
from caseeval.studies.mysteries.generate import parts

Json = dict[str, Any]
SHORTCUTS: dict[str, Callable[[Json, str], Any]] = {
    "first choice": lambda story, name: -story["choices"].index(name),
    "last choice": lambda story, name: story["choices"].index(name),
    "first mentioned": lambda story, name: -story["story"].find(name),
    "last mentioned": lambda story, name: story["story"].rfind(name),
    "most mentioned": lambda story, name: story["story"].count(name),
    "longest name": lambda story, name: len(name),
    "last in the alphabet": lambda story, name: name,
    "most text": lambda story, name: sum(
        len(part) for part in story["story"].split("\n\n") if name in part
    ),
    "least text": lambda story, name: (
        -sum(len(part) for part in story["story"].split("\n\n") if name in part)
    ),
}


def solve(story: str, choices: list[str]) -> list[str]:
    """The suspects whom no alibi or clue rules out. It never sees how the story was made."""
    theft = re.findall(r"rang at (\d:\d\d)", story)[0]
    watched = re.findall(r"was with (\w+) in [\w ]+ from (\d:\d\d) until (\d:\d\d)", story)
    cleared = {name for name, start, end in watched if start <= theft <= end}
    for sides in parts()["traits"]:
        for found, other in (sides, sides[::-1]):
            if found["clue"] in story:
                cleared |= {name for name in choices if f"{name} {other['fact']}" in story}
    return [name for name in choices if name not in cleared]


def heuristics(stories: list[Json]) -> Table:
    """How often shortcuts that ignore the clues find the answer."""
    rows = []
    for name, key in SHORTCUTS.items():
        hits = sum(_pick(story, key) == story["answer"] for story in stories)
        low, high = wilson(hits, len(stories))
        rows.append(
            {
                "heuristic": name,
                "n": len(stories),
                "accuracy": hits / len(stories),
                "low": low,
                "high": high,
            }
        )
    chance = sum(1 / len(story["choices"]) for story in stories) / len(stories)
    return Table(
        pd.DataFrame(rows),
        f"Chance is {chance:.1%}; 95% intervals.",
        dict.fromkeys(("accuracy", "low", "high"), PERCENT),
    )


def _pick(story: Json, key: Callable[[Json, str], Any]) -> str:
    return max(story["choices"], key=lambda name: key(story, name))
