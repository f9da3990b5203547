"""Write a reply, one token after another."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field

import numpy as np

from caseeval.models.local.tree import Engine, Logits, Tokens


@dataclass(eq=False)
class Draft:
    """A reply being written. Its last token is never run."""

    context: list[int]
    max_tokens: int
    temperature: float
    rng: np.random.Generator  # its own, so that the batch cannot change the draw
    stop_tokens: Container[int] = ()
    tokens: list[int] = field(default_factory=list)
    ended: bool = False  # by a stop token

    @property
    def finished(self) -> bool:
        return self.ended or len(self.tokens) >= self.max_tokens

    def stems(self) -> list[Tokens]:
        return [] if self.finished else [tuple(self.tokens)]

    def read(self, stem: Tokens, logits: Logits) -> None:
        self._extend(logits)

    def run_alone(self, engine: Engine, check: Callable[[], None]) -> None:
        unseen, cache = [*self.context, *self.tokens], None
        while not self.finished:
            check()
            rows, cache = engine.plain(unseen, cache, 1)
            self._extend(rows[0])
            unseen = self.tokens[-1:]

    def _extend(self, logits: Logits) -> None:
        """Pick the next token. The largest after adding Gumbel noise is a draw from the softmax."""
        if self.temperature:
            logits = logits / self.temperature + self.rng.gumbel(size=len(logits))
        token = int(logits.argmax())
        self.tokens.append(token)
        self.ended = token in self.stop_tokens
