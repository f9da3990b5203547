"""Batched generation behind shared prefixes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from caseeval.models.local.tree import Logprobs, Tree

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

    def extend(self, logprobs: Logprobs, stop_tokens: set[int]) -> bool:
        """Pick the next token, and say whether another is needed."""
        if self.temperature:
            logprobs = logprobs / self.temperature + self.rng.gumbel(size=len(logprobs))
        token = int(logprobs.argmax())
        self.ended = token in stop_tokens
        self.tokens.append(token)
        return not self.ended and len(self.tokens) < self.max_tokens


def generate(tree: Tree, drafts: Sequence[Draft]) -> Iterator[int]:
    """Fill the drafts, yielding each one's index as it finishes. No step is run past the last token."""
    engine = tree.engine
    waiting = sorted(range(len(drafts)), key=lambda index: drafts[index].context, reverse=True)
    while waiting and not engine.packs:
        draft = drafts[index := waiting.pop()]
        rows, cache = engine.plain(draft.context, None, [len(draft.context) - 1])
        while draft.extend(rows[0], engine.stop_tokens):
            tree.check()
            rows, cache = engine.plain(draft.tokens[-1:], cache, [0])
        yield index
    while waiting:
        tree.keep_prefix_of(drafts[waiting[-1]].context)
        tips: dict[int, int] = {}
        while waiting and len(tips) < BATCH and (not tips or len(tree) < SLOTS):
            index = waiting.pop()
            tips[index] = tree.insert(drafts[index].context)
        while tips:
            found = tree.compute(set(tips.values()))
            for index, slot in list(tips.items()):
                if drafts[index].extend(found[slot], engine.stop_tokens):
                    tips[index] = tree.append(drafts[index].tokens[-1], slot)
                else:
                    del tips[index]
                    yield index
