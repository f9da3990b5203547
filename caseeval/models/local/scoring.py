"""The probability of each option as the start of a reply."""

import math
from collections.abc import Callable, Container
from dataclasses import dataclass

import numpy as np

from caseeval.models.local.tree import Engine, Logits, Tokens

LEAST_SHARE = 1e-9  # what an option keeps when rounding gives all of it to longer ones


@dataclass(frozen=True)
class Question:
    context: list[int]
    options: tuple[Tokens, ...]


class Tally:
    """A question being scored. An option's last token is never run."""

    def __init__(self, question: Question) -> None:
        self.context = question.context
        self.options = question.options
        self._unread: dict[Tokens, set[int]] = {}  # the options' next tokens, by stem
        self._steps: dict[Tokens, float] = {}  # the last token's log-probability, given the others
        for option in self.options:
            for at, token in enumerate(option):
                self._unread.setdefault(option[:at], set()).add(token)

    def stems(self, spare: int = 0) -> list[Tokens]:
        return sorted(self._unread)

    def read(self, stem: Tokens, logits: Logits) -> None:
        shifted = logits - logits.max()
        log_total = math.log(np.exp(shifted).sum())
        for token in self._unread.pop(stem, ()):
            self._steps[(*stem, token)] = float(shifted[token]) - log_total

    def run_alone(self, engine: Engine, check: Callable[[], None]) -> None:
        """The pass over a long stem also gives every stem that starts it."""
        while self._unread:
            check()
            stem = max(self._unread, key=len)
            # A pass that is past the reach can change what precedes it, as long RoPE does.
            first_past = max(engine.reach + 1 - len(self.context), 0)
            shortest = first_past if first_past <= len(stem) else 0
            rows, _ = engine.plain([*self.context, *stem], None, len(stem) + 1 - shortest)
            for length, logits in enumerate(rows, shortest):
                self.read(stem[:length], logits)

    def logprobs(self) -> list[float]:
        """Each option's log-probability.

        A reply belongs to the longest option that it starts with, so "Ed" gives up the share of
        "Ed's mother".
        """
        whole = {option: self._likelihood(option) for option in self.options}
        kept = dict.fromkeys(self.options, 1.0)
        for option in self.options:
            shorter = _longest_start(option, whole)
            if shorter:
                kept[shorter] -= math.exp(whole[option] - whole[shorter])
        return [whole[option] + math.log(max(kept[option], LEAST_SHARE)) for option in self.options]

    def _likelihood(self, option: Tokens) -> float:
        return sum(self._steps[option[: at + 1]] for at in range(len(option)))


def _longest_start(option: Tokens, options: Container[Tokens]) -> Tokens | None:
    """The longest other option that this one starts with."""
    for length in reversed(range(1, len(option))):
        if option[:length] in options:
            return option[:length]
    return None
