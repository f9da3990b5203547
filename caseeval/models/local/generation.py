"""Batched generation behind shared prefixes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from caseeval.models.local.tree import Logprobs, Tree

Key = TypeVar("Key")
BATCH = 32
SLOTS = 3072  # a batch stops growing here: every sequence attends over the whole row


@dataclass
class Draft:
    context: list[int]
    max_tokens: int
    temperature: float
    rng: np.random.Generator  # its own, so that the batch cannot change the draw
    tokens: list[int] = field(default_factory=list)
    ended: bool = False  # by a stop token

    @property
    def finished(self) -> bool:
        return self.ended or len(self.tokens) >= self.max_tokens

    def extend(self, logprobs: Logprobs, stop_tokens: set[int]) -> None:
        """Pick the next token. The largest after adding Gumbel noise is a draw from the softmax."""
        if self.temperature:
            logprobs = logprobs / self.temperature + self.rng.gumbel(size=len(logprobs))
        token = int(logprobs.argmax())
        self.tokens.append(token)
        self.ended = token in stop_tokens


def generate(tree: Tree, drafts: Mapping[Key, Draft]) -> Iterator[Key]:
    """Fill the drafts, yielding each one's key as it finishes. A last token is never run."""
    # Sorting brings drafts with a common prefix together. The next one is at the end.
    waiting = sorted(drafts, key=lambda key: drafts[key].context, reverse=True)
    if not tree.engine.packs:
        for key in reversed(waiting):
            _fill_alone(tree, drafts[key])
            yield key
        return
    while waiting:
        tree.keep_prefix_of(drafts[waiting[-1]].context)
        tips: dict[Key, int] = {}
        while waiting and _has_room(tree, len(tips)):
            key = waiting.pop()
            tips[key] = tree.insert(drafts[key].context)
        yield from _fill_together(tree, drafts, tips)


def _has_room(tree: Tree, batched: int) -> bool:
    if batched == 0:  # However long it is, a draft must have its turn.
        return True
    return batched < BATCH and len(tree) < SLOTS


def _fill_together(tree: Tree, drafts: Mapping[Key, Draft], tips: dict[Key, int]) -> Iterator[Key]:
    """`tips` has the slot of each unfinished draft's last token. One pass extends them all."""
    while tips:
        found = tree.compute(set(tips.values()))
        for key, slot in list(tips.items()):
            draft = drafts[key]
            draft.extend(found[slot], tree.engine.stop_tokens)
            if draft.finished:
                del tips[key]
                yield key
            else:
                tips[key] = tree.append(draft.tokens[-1], slot)


def _fill_alone(tree: Tree, draft: Draft) -> None:
    engine = tree.engine
    rows, cache = engine.plain(draft.context, None, [len(draft.context) - 1])
    draft.extend(rows[0], engine.stop_tokens)
    while not draft.finished:
        tree.check()
        rows, cache = engine.plain(draft.tokens[-1:], cache, [0])
        draft.extend(rows[0], engine.stop_tokens)
