"""Short mysteries from a seed, so that no model has seen them."""

import json
import math
import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any, NotRequired, TypedDict, cast

import pandas as pd

from caseeval import workspace
from caseeval.errors import InputError, at_least
from caseeval.readers.files import read_json
from caseeval.readers.rows import Row, unique_ids, with_other_columns
from caseeval.readers.tables import read_table
from caseeval.report.tables import PERCENT, Table
from caseeval.stats.intervals import wilson

ALIBI = -1  # a suspect is cleared by this, or by the trait with some index
OPENING = (
    "The {thing} vanished from {room} of {place} one evening. The alarm on its case rang at "
    "{time}, just as it was taken. Only {suspects} people had keys, and the thief acted alone."
)
THEFT = re.compile(r"rang at (\d:\d\d)")
WATCHED = re.compile(r"was with (\w+) in [\w ]+ from (\d:\d\d) until (\d:\d\d)")


BUILT_IN = "built-in"
CLONE = "../BIG-bench/bigbench/benchmark_tasks/minute_mysteries_qa/multiplechoice/task.json"
NO_CLONE = (
    "Using the built-in stories. For BIG-bench Minute Mysteries, give its task.json as the "
    "dataset, or run `git clone --depth 1 https://github.com/google/BIG-bench ../BIG-bench`."
)
NOT_A_TITLE = r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bSt)(?<!\b[A-Z])"
SENTENCE_END = re.compile(rf"""{NOT_A_TITLE}[.!?…]["”’')]*\s+|\n\s*""")


class Setting(TypedDict):
    thing: str
    room: str
    place: str
    elsewhere: list[str]


class Side(TypedDict):
    """One of a trait's two sides, such as being left-handed."""

    clue: str  # what the room shows if the thief has it
    fact: str  # what is said of a suspect who has it


class Parts(TypedDict):
    settings: list[Setting]
    names: list[str]
    traits: list[list[Side]]
    herrings: list[str]
    witnesses: list[str]


@dataclass(frozen=True)
class Crime:
    setting: Setting
    minute: int  # after midday
    traits: list[list[Side]]  # the thief's side, then the other


@cache
def parts() -> Parts:
    return json.loads((workspace.bundled("data") / "mystery_parts.json").read_text("utf-8"))


class Story(TypedDict):
    """A story from a file also has that file's other columns."""

    id: str
    story: str
    question: str
    choices: list[str]
    answer: str
    also_right: NotRequired[list[str]]  # choices that tie with the answer in a BIG-bench task
    canary: NotRequired[str]


# The order of its random draws decides the stories, and so the keys in users' call stores.
def generate(count: int = 200, seed: int = 0, difficulty: int = 2) -> list[Story]:
    """Write `count` stories. A shorter set is the start of a longer one with the same `seed`.

    `difficulty` is 1, 2 or 3: that many clues, and two more suspects than clues.

    >>> generate(1)[0]["id"]
    's0-d2-001'
    """
    at_least(1, count=count)
    if difficulty not in (1, 2, 3):
        raise InputError(f"difficulty is {difficulty}; it must be 1, 2 or 3.")
    names = [f"s{seed}-d{difficulty}-{number:03}" for number in range(1, count + 1)]
    return [_story(name, clues=int(difficulty)) for name in names]


def _story(name: str, clues: int) -> Story:
    rng = Random(name)
    setting = rng.choice(parts()["settings"])
    suspects = rng.sample(parts()["names"], clues + 2)
    culprit = rng.choice(suspects)
    # Either side of a trait may be the thief's, so that neither wording marks guilt.
    traits = [rng.sample(sides, 2) for sides in rng.sample(parts()["traits"], clues)]
    cleared_by = _clear(rng, [suspect for suspect in suspects if suspect != culprit], clues)
    crime = Crime(setting, rng.randrange(7 * 60, 8 * 60 + 30, 5), traits)

    paragraphs = [
        OPENING.format(**setting, time=_clock(crime.minute), suspects=len(suspects)),
        " ".join(["The inspector searched the room.", *(thief["clue"] for thief, _ in traits)]),
    ]
    order = rng.sample(suspects, len(suspects))
    places = rng.sample(setting["elsewhere"], len(suspects))
    for suspect, place in zip(order, places, strict=True):
        paragraphs.append(_account(rng, crime, suspect, place, cleared_by.get(suspect)))
    return {
        "id": name,
        "story": "\n\n".join(paragraphs),
        "question": f"Who took the {setting['thing']}?",
        "choices": suspects,
        "answer": culprit,
    }


def _clear(rng: Random, innocents: list[str], clues: int) -> dict[str, int]:
    """One fact clears each innocent, and each fact clears someone."""
    facts = range(ALIBI, clues)
    dealt = [*facts, *rng.choices(facts, k=len(innocents) - len(facts))]
    return dict(zip(innocents, rng.sample(dealt, len(dealt)), strict=True))


def _account(rng: Random, crime: Crime, suspect: str, place: str, cleared_by: int | None) -> str:
    """A suspect's paragraph. Everyone has a witness, but only one with an alibi at the theft."""
    span = rng.choice((20, 25, 30))
    gap = rng.choice((5, 10, 15))
    if cleared_by == ALIBI:
        start = crime.minute - gap
    else:
        start = rng.choice((crime.minute + gap, crime.minute - gap - span))

    facts = []
    for trait, (thief, other) in enumerate(crime.traits):
        side = other if trait == cleared_by else thief
        facts.append(f"{suspect} {side['fact']}.")
    for herring in rng.sample(parts()["herrings"], len(crime.traits) - 1):
        facts.append(herring.format(name=suspect, **crime.setting))

    witness = rng.choice(parts()["witnesses"])
    hours = f"from {_clock(start)} until {_clock(start + span)}"
    seen = f"{witness} was with {suspect} in {place} {hours}."
    return " ".join([seen, *rng.sample(facts, len(facts))])


def _clock(minute: int) -> str:
    return f"{minute // 60}:{minute % 60:02}"


def chance(stories: Collection[Mapping[str, Any]]) -> float:
    """The accuracy of guessing on some `stories`.

    >>> chance(run.items.values())
    """
    return fmean(1 / len(story["choices"]) for story in stories)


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


def load_stories(
    dataset: str | Path | None = None, seed: int = 0, difficulty: int = 2
) -> tuple[list[Story], str]:
    """The stories, and the name of the set.

    `dataset` is a BIG-bench task file, a table, or "built-in". By default it is a BIG-bench clone
    beside the workspace, or failing that the built-in set, which `seed` and `difficulty` decide.

    >>> stories, name = load_stories("built-in", difficulty=1)
    """
    source = dataset or _default_dataset()
    if source == BUILT_IN:
        if not dataset:
            print(NO_CLONE, file=sys.stderr)
        name = f"built-in stories, seed {seed}, difficulty {difficulty}"
        return generate(seed=seed, difficulty=difficulty), name
    path = workspace.located(source)
    # Every BIG-bench task has the same file name, so its folder tells them apart.
    name = f"{path.absolute().parent.name}/{path.name}" if path.name == "task.json" else path.name
    return _read(path), name


def quick_limit(dataset: str | Path | None) -> int:
    """How many stories of `dataset` a small model reads in a few minutes.

    >>> quick_limit("built-in")
    80
    """
    built_in = (dataset or _default_dataset()) == BUILT_IN
    return 80 if built_in else 16  # published stories are five times as long


def _default_dataset() -> str | Path:
    clone = workspace.root() / CLONE
    return clone if clone.exists() else BUILT_IN


def _read(path: Path) -> list[Story]:
    rows = read_table(path, expect=("story", "choices"))
    ids = _ids(rows)
    if rows[0].get("target_scores"):
        prefix, read = _task_prefix(path), {"id", "canary"}
        found = [_from_bigbench(row, prefix) for row in rows]
    else:
        read = {"id", "canary", "story", "question", "choices", "answer"}
        found = [_from_table(row) for row in rows]
    unique_ids(rows, ids)

    stories = []
    for story, name, row in zip(found, ids, rows, strict=True):
        story["id"] = name
        if row.get("canary"):
            story["canary"] = row["canary"]
        stories.append(with_other_columns(story, row, read, reserved=Story.__annotations__))
    return cast(list[Story], stories)


def _ids(rows: list[Row]) -> list[str]:
    """A row with no id has its number, unless the comments are names, as in Minute Mysteries."""
    comments = [row.get("comment") for row in rows]
    names = {comment for comment in comments if isinstance(comment, str) and " " not in comment}
    defaults = comments if len(names) == len(rows) else range(1, len(rows) + 1)
    return [row.id_or(default) for row, default in zip(rows, defaults, strict=True)]


def _task_prefix(path: Path) -> str:
    if path.suffix.lower() != ".json":
        return ""
    _, task = read_json(path)[0]
    return task.get("task_prefix", "") if isinstance(task, dict) else ""


def _from_bigbench(row: Row, prefix: str) -> dict[str, Any]:
    text, scores = row.text("input"), row.nested("target_scores")
    if not _marks_an_answer(scores):
        raise InputError(
            f'{row.where}: "target_scores" must give two or more choices a number, '
            "with the answer above 0."
        )
    answer, *tied = (choice for choice, score in scores.items() if score == max(scores.values()))
    last_sentence = max((match.end() for match in SENTENCE_END.finditer(text)), default=0)
    story = {
        "story": f"{prefix}{text[:last_sentence]}".strip(),
        "question": text[last_sentence:],
        "choices": list(scores),
        "answer": answer,
    }
    if tied:
        story["also_right"] = tied
    return story


def _marks_an_answer(scores: object) -> bool:
    if not isinstance(scores, dict) or len(scores) < 2:
        return False
    values = scores.values()
    numbers = all(isinstance(value, int | float) and math.isfinite(value) for value in values)
    return numbers and max(values) > 0


def _from_table(row: Row) -> dict[str, Any]:
    choices = _choices(row)
    return {
        "story": row.text("story"),
        "question": row.text("question"),
        "choices": choices,
        "answer": row.one_of("answer", choices),
    }


def _choices(row: Row) -> list[str]:
    cell = row["choices"]
    joined = isinstance(cell, str) and not cell.startswith("[")
    listed = cell.split("|") if joined else row.nested("choices")
    choices = [str(choice).strip() for choice in listed] if isinstance(listed, list) else []
    if len(choices) < 2 or len(set(choices)) < len(choices) or "" in choices:
        raise InputError(
            f'{row.where}: "choices" must be two or more distinct texts, '
            "as a JSON list or joined by |."
        )
    return choices
