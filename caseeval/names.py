"""When two names are the same, and what the usual names of fields and answers stand for."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

# Columns, as `fold` spells them. The questions and their context are in the order of a prompt.
CONTEXT = ("context", "passage", "document", "article", "story", "text")
QUESTIONS = ("instruction", "prompt", "input", "request", "query", "problem", "question", "q")
CHOICES = ("choices", "options")
ASKED = (*CONTEXT, *QUESTIONS, *CHOICES)
GOLDS = ("gold", "answer", "target", "reference")
LABELS = ("answers", "label", "true_label", "y_true", "expected")  # often the gold, but not always
PREDICTIONS = ("pred", "predicted", "prediction", "pred_label", "predicted_label", "y_pred")
REPLIES = ("output", "response", "completion", "generation", "reply", "extracted", *PREDICTIONS)
CLUSTERS = ("cluster", "template")
SEED = "seed"

# Excel saves TRUE and FALSE in its user's language.
YES = (
    "yes",
    "true",
    "pass",
    "passed",
    "wahr",
    "vrai",
    "verdadero",
    "vero",
    "waar",
    "نعم",
    "✓",
    "✔",
)
NO = ("no", "false", "fail", "failed", "falsch", "faux", "falso", "onwaar", "لا", "✗", "✘")
TRUTH_VALUES = dict.fromkeys(YES, True) | dict.fromkeys(NO, False)
# How R, pandas, Excel and SQL write a missing value.
NO_VALUE = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")

WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
QUOTES_AND_SPACES = re.compile(r"""[\s"'`‘’ʼ“”„«»]""")


def name_key(name: object) -> str:
    """The same for every spelling of one arm, model, cluster, slice or label.

    Letter case, spacing, Unicode form and a final full stop make no difference. Nor does the way
    in which a table holds a whole number or a truth value.

    >>> name_key(" Big  Model.") == name_key("big model"), name_key(1.0) == name_key("1")
    (True, True)
    """
    key = _tidied(str(name))
    whole = WHOLE_NUMBER.fullmatch(key)
    return whole[1] if whole else {"true": "1", "false": "0"}.get(key, key)


def fold(name: object) -> str:
    """A column's name, in which a space, a hyphen and an underscore are also the same.

    >>> fold(" True Label ")
    'true_label'
    """
    return _joined(str(name))


def spelled_as(name: object, known: Iterable[str]) -> str | None:
    """The known name that this one spells. Two that differ only in spelling must be exact.

    >>> spelled_as("small", ["SMALL", "LARGE"])
    'SMALL'
    """
    names = list(dict.fromkeys(known))
    for key in (str, name_key, fold):
        if alike := [own for own in names if key(own) == key(name)]:
            return alike[0] if len(alike) == 1 else None
    return None


def match_choice(value: str, choices: Sequence[str]) -> int | None:
    """The index of the choice that `value` spells, whatever its letter case, spacing or quotes.

    Choices that differ only in those must be spelled exactly. A choice is content and not a name,
    so `name_key` would go too far: "x²" is not "x2", nor is "true" "1".
    """
    if value in choices:
        return choices.index(value)
    wanted = _spelling(value)
    alike = [index for index, choice in enumerate(choices) if _spelling(choice) == wanted]
    return alike[0] if wanted and len(alike) == 1 else None


def blank(value: Any) -> bool:
    """Whether a value is None, NaN, or text with nothing but spaces."""
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, float):
        return math.isnan(value)
    return value is None


def _spelling(text: str) -> str:
    return QUOTES_AND_SPACES.sub("", text).casefold().removesuffix(".")


@lru_cache(4096)  # every row of a table has the same few names
def _tidied(name: str) -> str:
    words = unicodedata.normalize("NFKC", name).casefold().split()
    return " ".join(words).removesuffix(".") or "".join(words)


@lru_cache(4096)
def _joined(name: str) -> str:
    return re.sub(r"[ _-]+", "_", _tidied(name))
