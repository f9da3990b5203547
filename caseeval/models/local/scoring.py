"""The probability of each option as the start of a reply."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from caseeval.models.local.tree import Logprobs, Tree

Path = tuple[int, ...]
PACK = 384  # new tokens per pass; more would spend attention on other items' masked tokens


@dataclass(frozen=True)
class Question:
    context: list[int]
    options: tuple[Path, ...]


def score(tree: Tree, questions: Sequence[Question]) -> Iterator[tuple[int, list[float]]]:
    """Yield each question's index and option log-probabilities, as they become known."""
    # Sorting brings questions with a common prefix together.
    waiting = sorted(
        range(len(questions)), key=lambda index: questions[index].context, reverse=True
    )
    while waiting and not tree.engine.packs:
        index = waiting.pop()
        yield index, _totals(questions[index].options, _plain(tree, questions[index]))
    while waiting:
        tree.keep_prefix_of(questions[waiting[-1]].context)
        pack: dict[int, dict[Path, int]] = {}
        while waiting and len(tree) - tree.computed < PACK:
            index = waiting.pop()
            end = tree.insert(questions[index].context)
            pack[index] = {
                stem: tree.insert(stem, end) for stem in _stems(questions[index].options)
            }
        found = tree.compute({slot for slots in pack.values() for slot in slots.values()})
        for index, slots in pack.items():
            yield (
                index,
                _totals(
                    questions[index].options, {stem: found[slot] for stem, slot in slots.items()}
                ),
            )


def _stems(options: Sequence[Path]) -> list[Path]:
    """Every point at which some option's next token is predicted. An option's last token is never run."""
    return sorted({option[:length] for option in options for length in range(len(option))})


def _plain(tree: Tree, question: Question) -> dict[Path, Logprobs]:
    after: dict[Path, Logprobs] = {}
    last = len(question.context) - 1
    for stem in sorted(_stems(question.options), key=len, reverse=True):
        if stem not in after:
            tree.check()
            rows, _ = tree.engine.plain(
                [*question.context, *stem], None, list(range(last, last + len(stem) + 1))
            )
            after.update((stem[:length], row) for length, row in enumerate(rows))
    return after


def _totals(options: Sequence[Path], after: dict[Path, Logprobs]) -> list[float]:
    """A reply belongs to the longest option that it starts with, so "Ed" gives up the mass of "Ed's mother"."""
    whole = {o: sum(float(after[o[:at]][token]) for at, token in enumerate(o)) for o in options}
    given_up = dict.fromkeys(options, 0.0)
    for option in options:
        shorter = next(
            (option[:n] for n in range(len(option) - 1, 0, -1) if option[:n] in whole), None
        )
        if shorter:
            given_up[shorter] += math.exp(whole[option] - whole[shorter])
    return [whole[option] + math.log(max(1 - given_up[option], 1e-9)) for option in options]
