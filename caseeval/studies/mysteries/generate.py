"""Short mysteries from a seed, so that no model has seen them."""

import json
import random
from functools import cache
from typing import Any

from caseeval import workspace
from caseeval.errors import InputError, at_least

Json = dict[str, Any]
# Suspects, physical clues and red herrings per suspect.
DIFFICULTY = {1: (3, 1, 0), 2: (4, 2, 1), 3: (5, 3, 2)}


@cache
def parts() -> Json:
    return json.loads((workspace.bundled("data") / "mystery_parts.json").read_text("utf-8"))


def generate(count: int = 200, seed: int = 0, difficulty: int = 2) -> list[Json]:
    """Each story depends only on its own number, so a shorter set is the start of a longer one."""
    at_least(1, count=count)
    if difficulty not in DIFFICULTY:
        raise InputError(f"difficulty is {difficulty}; it must be 1, 2 or 3.")
    return [
        _story(f"s{seed}-d{difficulty}-{number:03}", difficulty) for number in range(1, count + 1)
    ]


def _story(name: str, difficulty: int) -> Json:
    rng, (size, clues, herrings) = random.Random(name), DIFFICULTY[difficulty]
    setting, suspects = rng.choice(parts()["settings"]), rng.sample(parts()["names"], size)
    culprit = rng.choice(suspects)
    # Each trait has two sides, and the thief's comes first, so neither wording marks guilt.
    traits = [rng.sample(sides, 2) for sides in rng.sample(parts()["traits"], clues)]
    # Every innocent is cleared by one fact, and each fact clears someone: the alibi (-1) or a trait.
    reasons = [*range(-1, clues), *rng.choices(range(-1, clues), k=size - 2 - clues)]
    cleared_by = dict(
        zip([s for s in suspects if s != culprit], rng.sample(reasons, len(reasons)), strict=True)
    )
    theft = rng.randrange(7 * 60, 8 * 60 + 30, 5)
    paragraphs = [
        f"The {setting['thing']} vanished from {setting['room']} of {setting['place']} one evening. The alarm on its "
        f"case rang at {_time(theft)}, just as it was taken. Only {size} people had keys, and the thief acted alone.",
        " ".join(["The inspector searched the room.", *(sides[0]["clue"] for sides in traits)]),
    ]
    for suspect, place in zip(
        rng.sample(suspects, size), rng.sample(setting["elsewhere"], size), strict=True
    ):
        span, gap = rng.choice((20, 25, 30)), rng.choice((5, 10, 15))
        start = (
            theft - gap
            if cleared_by.get(suspect) == -1
            else rng.choice((theft + gap, theft - gap - span))
        )
        facts = [
            f"{suspect} {sides[cleared_by.get(suspect) == at]['fact']}."
            for at, sides in enumerate(traits)
        ]
        facts += [
            line.format(name=suspect, **setting)
            for line in rng.sample(parts()["herrings"], herrings)
        ]
        witness = rng.choice(parts()["witnesses"])
        alibi = f"{witness} was with {suspect} in {place} from {_time(start)} until {_time(start + span)}."
        paragraphs.append(" ".join([alibi, *rng.sample(facts, len(facts))]))
    question = f"Who took the {setting['thing']}?"
    return {
        "id": name,
        "story": "\n\n".join(paragraphs),
        "question": question,
        "choices": suspects,
        "answer": culprit,
    }


def _time(minutes: int) -> str:
    return f"{minutes // 60}:{minutes % 60:02}"
