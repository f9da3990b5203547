"""What is read from the logits: the scores of options, or a reply token by token.

Each is a task for the scheduler. `paths` gives what it needs next, and is empty when it is done;
the pass has `spare` rows for stems that may not be needed. `read` takes the logits that follow some
stems, which are the same tokens. `run_alone` does all that is left by plain passes.
"""

import math
from collections.abc import Callable, Collection, Container, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from caseeval.models.local.tree import Engine, Logits, Tokens

LEAST_SHARE = 1e-9  # what an option keeps when rounding gives all of it to longer ones


MATCHES = (8, 4, 3, 2)  # lengths of the ending to look for


class Path(NamedTuple):
    """Tokens that follow a task's context."""

    at: int  # which of the task's it is
    tokens: Tokens
    lengths: Collection[int]  # of its stems: those after which the next token's logits are wanted


Stem = tuple[Path, int]


@dataclass(frozen=True)
class Question:
    context: list[int]
    options: tuple[Tokens, ...]
    is_one_pass: bool = False  # as lm-eval reads a window


def log_total(logits: Logits) -> float:
    """The log of the softmax's denominator."""
    return float(logits.max()) + math.log(np.exp(logits - logits.max()).sum())


class Tally:
    """The likelihoods of some continuations of one context. The last token of each is never run."""

    def __init__(self, question: Question, total: Callable[[Logits], float] = log_total) -> None:
        self._total = total
        self.context = question.context
        self.options = question.options
        self._is_one_pass = question.is_one_pass
        self.sums = [0.0] * len(self.options)
        self.are_greedy = [True] * len(self.options)
        self._unread = [dict.fromkeys(range(len(option))) for option in self.options]

    def paths(self, spare: int = 0) -> list[Path]:
        return [
            Path(at, self.options[at][: next(reversed(unread))], unread)
            for at, unread in enumerate(self._unread)
            if unread
        ]

    def read(self, stems: list[Stem], logits: Logits) -> None:
        best, total = int(logits.argmax()), self._total(logits)
        for (at, _, _), length in stems:
            del self._unread[at][length]
            token = self.options[at][length]
            self.sums[at] += float(logits[token]) - total
            self.are_greedy[at] &= token == best

    def run_alone(self, engine: Engine, check: Callable[[], None]) -> None:
        """The pass over a long path also gives every stem that starts it."""
        while paths := self.paths():
            check()
            longest = max((path.tokens for path in paths), key=len)
            # A pass that is past the reach can change what precedes it, as long RoPE does.
            first_past = max(engine.reach + 1 - len(self.context), 0)
            shortest = first_past if first_past <= len(longest) and not self._is_one_pass else 0
            rows, _ = engine.plain([*self.context, *longest], None, len(longest) + 1 - shortest)
            shared = [shared_length([path.tokens, longest]) for path in paths]
            for length, logits in enumerate(rows, shortest):
                on_it = (path for path, most in zip(paths, shared, strict=True) if length <= most)
                self.read([(path, length) for path in on_it if length in path.lengths], logits)

    def logprobs(self) -> list[float]:
        """Each option's log-probability.

        A reply belongs to the longest option that it starts with, so "Ed" gives up the share of
        "Ed's mother".
        """
        whole = dict(zip(self.options, self.sums, strict=True))
        kept = dict.fromkeys(self.options, 1.0)
        for option in self.options:
            shorter = _longest_start(option, whole)
            if shorter:
                kept[shorter] -= math.exp(whole[option] - whole[shorter])
        return [whole[option] + math.log(max(kept[option], LEAST_SHARE)) for option in self.options]


def shared_length(sequences: Sequence[Sequence[int]]) -> int:
    """How many leading tokens all the sequences have in common."""
    for length, tokens in enumerate(zip(*sequences, strict=False)):
        if len(set(tokens)) > 1:
            return length
    return min(map(len, sequences))


def _longest_start(option: Tokens, options: Container[Tokens]) -> Tokens | None:
    """The longest other option that this one starts with."""
    for length in reversed(range(1, len(option))):
        if option[:length] in options:
            return option[:length]
    return None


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
    top_p: float = 1.0
    penalty: float = 1.0  # on the logits of tokens that have come before
    holds_stop_text: Callable[[list[int]], bool] | None = None
    stopped: bool = False  # by a stop text

    @property
    def finished(self) -> bool:
        return self.ended or self.stopped or len(self.tokens) >= self.max_tokens

    def paths(self, spare: int = 0) -> list[Path]:
        """What is written, and then up to `spare` guessed tokens."""
        if self.finished:
            return []
        most = min(spare, self.max_tokens - len(self.tokens) - 1)
        guessed = guess([*self.context, *self.tokens], most) if most > 0 else []
        tokens = (*self.tokens, *guessed)
        return [Path(0, tokens, range(len(self.tokens), len(tokens) + 1))]

    def read(self, stems: list[Stem], logits: Logits) -> None:
        """A guess counts only if the model has chosen the same, so it never changes the reply."""
        [(path, length)] = stems
        if path.tokens[:length] == tuple(self.tokens) and not self.finished:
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
        if self.penalty != 1:
            seen, logits = [*self.context, *self.tokens], logits.copy()
            logits[seen] *= np.where(logits[seen] < 0, self.penalty, 1 / self.penalty)
        if self.temperature:
            noise = self.rng.gumbel(size=len(logits))
            token = int((nucleus(logits / self.temperature, self.top_p) + noise).argmax())
        else:
            token = int(logits.argmax())
        self.tokens.append(token)
        self.ended = token in self.stop_tokens
        if self.holds_stop_text and not self.ended:
            self.stopped = self.holds_stop_text(self.tokens)


def nucleus(logits: Logits, top_p: float) -> Logits:
    """Rules out all but the fewest likeliest tokens that together have that probability."""
    if top_p >= 1:
        return logits
    order = np.argsort(-logits, kind="stable")
    mass = np.cumsum(np.exp(logits[order] - logits[order[0]]), dtype=np.float64)
    count = int(np.searchsorted(mass, top_p * mass[-1])) + 1
    kept = logits.copy()
    kept[order[count:]] = -np.inf
    return kept


def guess(tokens: list[int], most: int) -> list[int]:
    """What followed the last time that the text ended like this. Tool calls copy a lot.

    A longer match earns a longer guess.
    """
    text = "".join(map(chr, tokens))  # A string can be searched.
    for length in MATCHES:
        at = text.rfind(text[-length:], 0, -1)
        if at >= 0:
            return tokens[at + length :][: min(most, 2 * length)]
    return []
