"""A user's table and prompts as an experiment. Notebook 06 is made of these."""

import random
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from caseeval.errors import InputError, at_least, not_one_of
from caseeval.models.model import Model
from caseeval.names import fold
from caseeval.readers.rows import Row

BRACES = re.compile(r"\{\{|\}\}|\{(?P<inside>[^{}]*+)\}|[{}]")
PLACEHOLDER = re.compile(r"(?<!\{)\{(?P<inside>[^{}]*+)\}")
# As `str.format` has them: {choices[0]}, {price:.2f} and {name!r}.
FORMATTED = re.compile(r"(?P<column>[^\[!:]++)(?:\[\w++\])*+(?:![rsa])?(?::[^\s\"']++)?")
LIKE_A_COLUMN = re.compile(r" *+[^\W\d][\w .-]*+")
BEFORE_LATEX_ARGUMENT = re.compile(r"(?:\\[a-zA-Z]{2,}+(?:\{[^{}]*+\})?|[_^])\Z")


class Sample(NamedTuple):
    items: list[dict[str, Any]]
    description: str


def sample(items: Sequence[dict[str, Any]], limit: int | None, seed: int = 0) -> Sample:
    """At most `limit` items, drawn at random, in their own order.

    A larger sample holds the smaller one with the same seed, so its stored calls are used again.

    >>> sample([{"id": at} for at in range(60)], limit=50).description
    'a random 50 of 60 rows, seed 0'
    """
    at_least(1, limit=limit)
    if limit is None or limit >= len(items):
        return Sample(list(items), f"all {len(items)} rows")
    places = random.Random(seed).sample(range(len(items)), len(items))
    drawn = [items[at] for at in sorted(places[:limit])]
    return Sample(drawn, f"a random {limit} of {len(items)} rows, seed {seed}")


class Slot(NamedTuple):
    column: str
    form: str = "{0}"

    def filled(self, item: Row) -> str:
        value = item[self.column]
        try:
            return self.form.format("" if value is None else value)
        except (LookupError, TypeError, ValueError) as error:
            written = self.form.replace("0", self.column, 1)
            raise InputError(
                f"{item.where}: {written} cannot be filled in ({error}). Write {{{self.column}}}."
            ) from None


@dataclass(frozen=True)
class Prompt:
    """An arm that asks the model a text, with the item's fields filled in."""

    parts: tuple[str | Slot, ...]

    def __call__(self, item: Mapping[str, Any], model: Model) -> str:
        return model.ask(self.filled(item)).text

    def filled(self, item: Mapping[str, Any]) -> str:
        row = item if isinstance(item, Row) else Row(item)
        return "".join(part if isinstance(part, str) else part.filled(row) for part in self.parts)


def prompt(text: str, items: Sequence[Mapping[str, Any]], gold: str | None = None) -> Prompt:
    """An arm from a text in which `{column}` stands for that field of the item.

    Other braces, as of JSON or LaTeX, are text. If all of those are doubled, they are halved.

    Args:
        text: The prompt.
        items: Each is filled in now, so that a mistake shows before any call.
        gold: The column with the right answer, which a prompt is not expected to show.

    >>> item = {"q.1": "What is 2 + 3?"}
    >>> prompt('Reply as {"answer": 1}. {Q.1}', [item]).filled(item)
    'Reply as {"answer": 1}. What is 2 + 3?'
    """
    columns = Row({name: None for item in items for name in item})
    arm = Prompt(_parts(text, columns))
    for item in items:
        arm.filled(item)
    shown = {fold(part.column) for part in arm.parts if isinstance(part, Slot)}
    if not shown:
        warnings.warn(
            f'The prompt "{text:.60}" names no column, so every item is asked the same. Put a '
            f"column's name in single braces: {', '.join(f'{{{name}}}' for name in columns)}.",
            stacklevel=2,
        )
    if gold and fold(gold) in shown:
        warnings.warn(
            f'The prompt "{text:.60}" shows the model the right answer, in {{{gold}}}. '
            "If that is meant as text, use another word.",
            stacklevel=2,
        )
    return arm


def columns(prompts: Iterable[Prompt], besides: str | None = None) -> list[str]:
    """Those that the prompts fill in, for a judge to see as the question.

    >>> columns([prompt("{context} {task}", [{"context": "Rain.", "task": "Translate."}])])
    ['context', 'task']
    """
    slots = (part for own in prompts for part in own.parts if isinstance(part, Slot))
    named = {fold(slot.column): slot.column for slot in slots}
    return [column for key, column in named.items() if key != fold(besides)]


def _parts(text: str, columns: Row) -> tuple[str | Slot, ...]:
    is_doubled = all(
        braces[0] in ("{{", "}}") or _slot(braces["inside"] or "", columns)
        for braces in BRACES.finditer(text)
    )
    parts: list[str | Slot] = []
    at = 0
    for braces in (BRACES if is_doubled else PLACEHOLDER).finditer(text):
        before, at = text[at : braces.start()], braces.end()
        if braces["inside"] is None:
            parts += [before, braces[0][0]]
        elif slot := _slot(braces["inside"], columns):
            parts += [before, slot]
        else:
            _check_is_text(braces, columns)
            parts += [before, braces[0]]
    return (*parts, text[at:])


def _slot(inside: str, columns: Row) -> Slot | None:
    if columns.has(inside):
        return Slot(inside)
    found = FORMATTED.fullmatch(inside)
    if not found or not columns.has(found["column"]):
        return None
    return Slot(found["column"], "{0" + inside[found.end("column") :] + "}")


def _check_is_text(braces: re.Match[str], columns: Row) -> None:
    """A name in braces that no column has is most likely mistyped."""
    is_latex = BEFORE_LATEX_ARGUMENT.search(braces.string[: braces.start()])
    if LIKE_A_COLUMN.fullmatch(braces["inside"]) and not is_latex:
        raise InputError(
            f"In the prompt, {not_one_of('column', braces['inside'], columns)} If these braces "
            "are only text, double all such braces, as in {{this}}."
        )
