"""The probability on all the options together. Scores are normalized over it, however small."""

import math
from collections.abc import Container, Sequence

ENOUGH = 0.5
REMEDY = (
    "The model would mostly write something else, so the scores may be noise. Word the options as "
    "it would write them, or prefill the start of the reply."
)


def share_of(options: Sequence[str], logprobs: Sequence[float], missing: Container[str]) -> float:
    """An option that a hosted model did not list has only an upper bound, and adds nothing."""
    scores = zip(options, logprobs, strict=False)
    return min(1.0, sum(math.exp(score) for option, score in scores if option not in missing))


def as_percent(share: float) -> str:
    """So that 0.06% does not read 0%, nor a share under a half 50%."""
    if share < 0.1:
        return f"{share * 100:.2g}%"
    return f"{min(share, 0.49) if share < ENOUGH else share:.0%}"
