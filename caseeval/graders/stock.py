"""The stock graders. Each compares the answer that a reply gives with a field of the item."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from caseeval.errors import InputError, at_least, not_one_of
from caseeval.graders import gold, maths, phrases
from caseeval.graders.answers import final_answer, own_words, plainly
from caseeval.graders.choices import parse_choice
from caseeval.graders.numbers import is_same_number, parse_number, written
from caseeval.graders.objects import parse_object, right_fields
from caseeval.models.messages import Json
from caseeval.names import fold
from caseeval.numerals import Number
from caseeval.readers.rows import Row
from caseeval.scores import EXTRACTED, MARKED, Score, share
from caseeval.values import as_text, plain

Scores = dict[str, bool | float | str]
LONGEST_KEPT = 200  # characters of what was extracted


@dataclass(frozen=True, repr=False)
class StockGrader:
    """A `grade(item, output)` that can also check items, and say what it does."""

    name: str
    field: str
    read_gold: Callable[[Row, str], Any]
    score: Callable[[Any, Any], Scores]  # of an output, against what `read_gold` gave
    rule: str
    unmarked: str  # what it reads where no answer is marked
    scores: Sequence[Score] = ()  # besides `correct`

    def __post_init__(self) -> None:
        if not isinstance(self.field, str) or not self.field.strip():
            raise InputError(
                f'Give the name of the field with the right answer: graders.{self.name}("answer").'
            )

    def __call__(self, item: Mapping[str, Any], output: Any) -> Scores:
        row = item if isinstance(item, Row) else Row(item)
        return self.score(output, self.read_gold(row, self.field))

    def __repr__(self) -> str:
        return f'graders.{self.name}("{self.field}")'

    def check(self, items: Iterable[Mapping[str, Any]]) -> None:
        """Raise `InputError` for the first item that cannot be graded against."""
        for at, item in enumerate(items, 1):
            row = Row(item, getattr(item, "where", f"item {at}"))
            self.read_gold(row, self.field)
            if self.name == "exact":
                gold.check_not_latex(row, self.field)

    @property
    def description(self) -> str:
        """For the methods paragraph, after "Outputs were graded"."""
        return (
            f'against the field "{self.field}" by the {self.name} grader ({self.rule}). It drops a '
            "reply's thinking and any run-on question, and reads its last marked answer, or else "
            f"{self.unmarked}; a reply with no answer, or with two, is invalid"
        )


def exact(field: str = "answer") -> StockGrader:
    """A grader whose `correct` is whether the reply's answer is the field's, and no more.

    Letter case, accents, punctuation, markup and a leading article make no difference.

    Args:
        field: Holds the right answer, or a list of accepted ones.

    >>> exact("answer")({"answer": "Paris"}, "Not Lyon.\\n\\n**Answer:** paris.")
    {'correct': True, 'extracted': 'paris', 'marked': True}
    """
    rule = "the same words, apart from case, accents, punctuation and markup"
    return StockGrader("exact", field, gold.texts, _score_exact, rule, "its first sentence")


def contains(field: str = "answer") -> StockGrader:
    """A grader whose `correct` is whether the reply's answer has the field's as whole words.

    Words that are denied, taken back, or come before a marked answer do not count.

    Args:
        field: Holds the right answer, or a list of accepted ones.

    >>> contains("answer")({"answer": 5}, "It is 25%.")["correct"]
    False
    """
    rule = "the answer contains it as whole words"
    return StockGrader("contains", field, gold.texts, _score_contains, rule, "all of it")


def number(field: str = "answer", *, tolerance: float = 0) -> StockGrader:
    """A grader whose `correct` is whether the reply's marked or last number is the field's.

    25% equals 0.25 and 25. Units are ignored, and never converted.

    Args:
        field: Holds the right number, or a list of accepted ones.
        tolerance: The error allowed, as a share of the right number: 0.01 is 1%.

    >>> number("answer")({"answer": 1250}, "5 × 250 = 1,250, so it costs **$1,250**.")["correct"]
    True
    """
    at_least(0, tolerance=tolerance)
    if tolerance >= 1:
        raise InputError(f"tolerance is {tolerance}. Give a share below 1, as in 0.01 for 1%.")
    rule = f"within {tolerance * 100:g}% of the number" if tolerance else "the same number"
    score = partial(_score_number, tolerance)
    return StockGrader("number", field, gold.numbers, score, rule, "its last number")


def math(field: str = "answer") -> StockGrader:
    r"""A grader whose `correct` is whether the reply's answer equals the field's as mathematics.

    It takes fractions, roots, tuples, sets, intervals, matrices and expressions, by math-verify.

    Args:
        field: Holds the right answer in LaTeX, a solution that boxes it, or a list of texts.

    >>> math("answer")({"answer": r"\frac{\sqrt{2}}{2}"}, r"So \boxed{1/\sqrt2}.")["correct"]
    True
    """
    rule = "equal as mathematics, by math-verify"
    return StockGrader(
        "math", field, gold.formulas, _score_math, rule, "its last formula or number"
    )


def choice(
    field: str = "answer",
    choices: str | Sequence[str] = "choices",
    *,
    counted_from: int | None = None,
) -> StockGrader:
    """A grader whose `correct` is whether the reply picks the right choice, by text or letter.

    Args:
        field: Holds the right choice's text or letter, or a list of accepted ones.
        choices: The field that lists them, or one list for all items. With no `choices` field,
            the columns A, B, C… are read.
        counted_from: 0 or 1, if the field (or an output that is an int) is a choice's position.

    >>> choice("answer", ["Copper", "Argon"])({"answer": "Argon"}, "ANSWER: B")["correct"]
    True
    """
    if counted_from not in (None, 0, 1):
        raise InputError(f"counted_from is {counted_from!r}; it must be 0 or 1.")
    read_gold = partial(_read_choices, choices, counted_from)
    score = partial(_score_choice, counted_from)
    rule = "the same choice, by its text, letter or number"
    unmarked = "the choice that it opens or ends with"
    return StockGrader("choice", field, read_gold, score, rule, unmarked)


def f1(field: str = "answer") -> StockGrader:
    """A grader with SQuAD's scores: `f1` is the overlap of words, and `correct` its exact match.

    Args:
        field: Holds the right answer, or a list of accepted ones, of which the best counts.

    >>> f1("answer")({"answer": "the Eiffel Tower"}, "Answer: a tall tower")["f1"]
    0.5
    """
    rule = "SQuAD's exact match and F1"
    return StockGrader("f1", field, gold.texts, _score_f1, rule, "all of it", (share("f1"),))


def json_fields(field: str = "answer") -> StockGrader:
    """A grader of JSON: `fields_correct` is the share of fields matched, and `correct` is all.

    Extra fields, letter case and spacing make no difference, and "3" equals 3. A list keeps order.

    Args:
        field: Holds the right object, or a list of accepted ones, of which the best counts.

    >>> item = {"answer": {"city": "Doha", "days": 3}}
    >>> json_fields("answer")(item, '{"city": "doha"}')["fields_correct"]
    0.5
    """
    rule = "the same value in each field of the JSON object"
    scores = (share("fields_correct"),)
    unmarked = "its last object"
    return StockGrader("json_fields", field, gold.objects, _score_fields, rule, unmarked, scores)


Maker = Callable[[str], StockGrader]
MAKERS: list[Maker] = [exact, contains, number, math, choice, f1, json_fields]


def named(name: str, field: str = "answer") -> StockGrader:
    """The stock grader with this name, for when a parameter chooses it.

    >>> named("number", "total")
    graders.number("total")
    """
    makers = {make.__name__: make for make in MAKERS}
    if fold(name) not in makers:
        raise InputError(not_one_of("grader", name, makers))
    return makers[fold(name)](field)


def _scores(is_right: bool, extracted: str, is_marked: bool) -> Scores:
    return {"correct": is_right, EXTRACTED: extracted[:LONGEST_KEPT], MARKED: is_marked}


def _score_exact(output: Any, golds: list[str]) -> Scores:
    answer = final_answer(output)
    said = phrases.phrase(answer, golds)
    is_right = any(phrases.is_same(said, gold) for gold in golds)
    return _scores(is_right, said.removesuffix("."), answer.is_marked)


def _score_contains(output: Any, golds: list[str]) -> Scores:
    answer = final_answer(output)
    text, is_right = phrases.searched(answer, golds)
    return _scores(is_right, text, answer.is_marked)


def _score_f1(output: Any, golds: list[str]) -> Scores:
    answer = final_answer(output)
    said = phrases.phrase(answer, golds)
    text = said if answer.is_marked else plainly(answer.text)
    is_right, overlap = phrases.squad_scores(text, golds)
    return {"correct": is_right, "f1": overlap} | _scores(is_right, text, answer.is_marked)


def _score_number(tolerance: float, output: Any, golds: list[Number]) -> Scores:
    answer = final_answer(output)
    forms = parse_number(answer)
    right = [form for form in forms if any(is_same_number(form, each, tolerance) for each in golds)]
    return _scores(bool(right), written((right or forms)[0]), answer.is_marked)


def _score_math(output: Any, golds: list[str]) -> Scores:
    answer = final_answer(output)
    given = maths.expression(answer)
    return _scores(any(maths.are_equal(gold, given) for gold in golds), given, answer.is_marked)


class Choices(NamedTuple):
    texts: list[str]
    accepted: set[int]
    spellings: list[str]  # of each, as the gold spells its own: by text, letter or position


def _read_choices(
    choices: str | Sequence[str], counted_from: int | None, item: Row, field: str
) -> Choices:
    texts, own = gold.options(item, choices), as_text(item[field]).strip()
    accepted, places = gold.chosen(item, field, texts, counted_from), range(len(texts))
    spellings = texts
    if counted_from is not None and own.removesuffix(".0").isdecimal():
        spellings = [str(at + counted_from) for at in places]
    elif own not in texts and re.fullmatch(r"\(?[a-zA-Z]\)?", own):
        spellings = [re.sub(r"\w", chr(ord("A") + at), own) for at in places]
    return Choices(texts, accepted, spellings)


def _score_choice(counted_from: int | None, output: Any, choices: Choices) -> Scores:
    answer, texts = final_answer(output), choices.texts
    if type(plain(output)) is int:  # the arm's own reading, which may count from 0 or from 1
        index = gold.place(output, texts, counted_from, "The output")
    else:
        index = parse_choice(answer, texts)
    is_right = texts[index] in {texts[at] for at in choices.accepted}
    return _scores(is_right, choices.spellings[index], answer.is_marked)


def _score_fields(output: Any, golds: list[Json]) -> Scores:
    fields = {name for each in golds for name in each}
    is_object = isinstance(output, Mapping)
    given = plain(output) if is_object else parse_object(own_words(output), fields)
    matches = (right_fields(given, each) for each in golds)
    share = max(sum(right) / len(right) for right in matches)
    graded = {name: value for name, value in given.items() if fold(name) in map(fold, fields)}
    read = as_text(graded)
    return {"correct": share == 1, "fields_correct": share} | _scores(share == 1, read, True)
