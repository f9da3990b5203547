"""The probability of each option as the start of a reply."""

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from caseeval.models.local.tree import Logprobs, Tree

Key = TypeVar("Key")
Tokens = tuple[int, ...]
PACK = 384  # new tokens per pass; more would spend attention on other items' masked tokens
LEAST_SHARE = 1e-9  # what an option keeps when rounding gives all of it to longer ones


@dataclass(frozen=True)
class Question:
    context: list[int]
    options: tuple[Tokens, ...]

    @property
    def stems(self) -> list[Tokens]:
        """Every point at which an option's next token is predicted. Its last token is never run."""
        return sorted({option[:length] for option in self.options for length in range(len(option))})


def score(tree: Tree, questions: Mapping[Key, Question]) -> Iterator[tuple[Key, list[float]]]:
    """Yield each question's key and its options' log-probabilities, as they become known."""
    # Sorting brings questions with a common prefix together. The next one is at the end.
    waiting = sorted(questions, key=lambda key: questions[key].context, reverse=True)
    if not tree.engine.packs:
        for key in reversed(waiting):
            yield key, _totals(questions[key].options, _run_alone(tree, questions[key]))
        return
    while waiting:
        tree.keep_prefix_of(questions[waiting[-1]].context)
        pack: dict[Key, dict[Tokens, int]] = {}
        while waiting and tree.uncomputed < PACK:
            key = waiting.pop()
            pack[key] = _insert(tree, questions[key])
        found = tree.compute({slot for slots in pack.values() for slot in slots.values()})
        for key, slots in pack.items():
            after = {stem: found[slot] for stem, slot in slots.items()}
            yield key, _totals(questions[key].options, after)


def _insert(tree: Tree, question: Question) -> dict[Tokens, int]:
    """Put a question in the tree, and give the slot at which each of its stems ends."""
    end_of_context = tree.insert(question.context)
    return {stem: tree.insert(stem, end_of_context) for stem in question.stems}


def _run_alone(tree: Tree, question: Question) -> dict[Tokens, Logprobs]:
    """What follows each stem. The pass over a long stem also gives every stem that starts it."""
    after: dict[Tokens, Logprobs] = {}
    for stem in sorted(question.stems, key=len, reverse=True):
        if stem in after:
            continue
        tree.check()
        tokens = [*question.context, *stem]
        wanted = list(range(len(question.context) - 1, len(tokens)))
        rows, _ = tree.engine.plain(tokens, None, wanted)
        after.update((stem[:length], row) for length, row in enumerate(rows))
    return after


def _totals(options: Sequence[Tokens], after: Mapping[Tokens, Logprobs]) -> list[float]:
    """Each option's log-probability.

    A reply belongs to the longest option that it starts with, so "Ed" gives up the share of
    "Ed's mother".
    """
    whole = {option: _likelihood(option, after) for option in options}
    given_up = dict.fromkeys(options, 0.0)
    for option in options:
        shorter = _longest_start(option, whole)
        if shorter:
            given_up[shorter] += math.exp(whole[option] - whole[shorter])
    return [whole[option] + math.log(max(1 - given_up[option], LEAST_SHARE)) for option in options]


def _likelihood(option: Tokens, after: Mapping[Tokens, Logprobs]) -> float:
    return sum(float(after[option[:at]][token]) for at, token in enumerate(option))


def _longest_start(option: Tokens, options: Container[Tokens]) -> Tokens | None:
    """The longest other option that this one starts with."""
    for length in reversed(range(1, len(option))):
        if option[:length] in options:
            return option[:length]
    return None
