"""What each column of a table of results is: an id, a score, a model, or a description."""

import re
from collections.abc import Collection, Sequence
from itertools import combinations

import pandas as pd

from caseeval.errors import InputError, not_one_of
from caseeval.names import ASKED, CLUSTERS, GOLDS, LABELS, PREDICTIONS, REPLIES, fold, spelled_as
from caseeval.readers.cells import MARKED_OUTPUT, Cells, Numbers
from caseeval.readers.tables import JSON_SUFFIXES, SUMMARIES

TRIAL_COLUMNS = ("arm", "model", "repeat", "status", "output")
NAMED_SCORES = ("correct", "score")
KNOWN = ("item", "id", "error", *TRIAL_COLUMNS, *NAMED_SCORES, *CLUSTERS)
ITEM_ID = re.compile(r"(item|question|doc|example|sample|task|problem|prompt|case|q)_?id")
ANY_ID = re.compile(rf"{ITEM_ID.pattern}|(.*_)?(id|uid|uuid|idx|index)|unnamed:_\d+|level_0")
# A table with a prediction needs no score: it awaits a metric such as macro-F1.
LONG_COLUMNS = (*NAMED_SCORES, "arm", "model", "output", *PREDICTIONS)
# These hold what was asked or answered, even where that is a number.
CONTENT = (*ASKED, *GOLDS, *LABELS, *REPLIES)
OF_THE_ITEM = ("item_", "is_", "has_")
AS_A_FIELD = 'If it describes the items, call it "item_{}".'
NAME_THE_MODELS = (
    "Name the models, as in load_run(table, models=[...]), or start the name of each column that "
    'describes the items with "item_".'
)
SOME_SCORES = (
    'a column "score" or "correct", or other columns of numbers, an "output" to regrade, or '
    '"predicted" labels'
)
KNOWN_LAYOUTS = (
    "a run of caseeval, an Inspect AI log, lm-evaluation-harness's samples or results, the mystery "
    'benchmark\'s results, and a list of rows such as {"item": "q1", "model": "a", "score": 1}'
)
OUTCOMES = ({"correct", "incorrect", "right", "wrong", "partial", ""}, {"c", "i", "p", "n", ""})
MOST_LISTED = 5  # columns of each kind
OTHER_SCALE = 10  # times as large, as a length is beside ratings


class Candidates:
    """The columns that could be scores or models, each read as numbers."""

    def __init__(self, cells: Cells, ids: str | None, labels: Collection[str]) -> None:
        self.cells = cells
        self.labels = labels  # the columns that number the runs, as a seed does
        never = {*KNOWN, *CONTENT} - {"error"}
        self.numbers: dict[str, Numbers] = {
            column: cells.numbers(column)
            for column, values in cells.frame.items()
            if column != ids
            and fold(column) not in never
            and not (ANY_ID.fullmatch(fold(column)) and not _are_shares(cells, column))
            and not isinstance(values.dtype, pd.CategoricalDtype)
        }

    def unnamed(self, besides: Collection[str]) -> list[str]:
        """Those whose names do not say what they are."""
        return [
            name
            for name in self.numbers
            if fold(name) not in (*besides, *self.labels) and not fold(name).startswith(OF_THE_ITEM)
        ]


def _are_shares(cells: Cells, column: str) -> bool:
    """As the scores of a model called llama_index are, and no ids."""
    numbers = cells.numbers(column)
    is_a_name = fold(column).endswith("_index") and len(numbers.values) > 2
    return is_a_name and numbers.is_numeric and numbers.is_rate and is_wide(cells)


def is_wide(cells: Cells) -> bool:
    return not any(map(cells.has, LONG_COLUMNS))


def id_column(cells: Cells, models: Collection[str]) -> str | None:
    """None for a wide table with no ids, whose rows are its items."""
    if _is_json(cells) and is_wide(cells) and len(cells.frame) == 1:  # a document, and no table
        raise lacking(cells, "a row for each item")
    named = [name for name in ("item", "id") if cells.has(name)]
    usual = [name for name in cells.frame if ITEM_ID.fullmatch(fold(name))]
    if named or len(usual) == 1:
        return (named or usual)[0]
    if usual:
        raise InputError(
            f'{cells.name}: "{usual[0]}" or "{usual[1]}" could be the id. Call one of them "item".'
        )
    if not is_wide(cells):
        raise lacking(cells, 'a column "item" or "id", to pair its rows by')
    first = cells.frame.columns[0]
    numbers = cells.numbers(first)
    is_label = ANY_ID.fullmatch(fold(first)) or not (numbers.values.count() or numbers.has_failures)
    return first if is_label and first not in models and cells.texts(first).is_unique else None


def named_scores(cells: Cells) -> dict[str, str]:
    """The column for each of the two scores. Where only one is filled in, it goes by both names."""
    present = [name for name in NAMED_SCORES if cells.has(name)]
    columns = list(filter(cells.is_filled, present)) or present
    return {"correct": columns[0], "score": columns[-1]} if columns else {}


def named_models(cells: Cells, models: Sequence[str]) -> list[str]:
    """The columns that `models=` names."""
    if not is_wide(cells):
        raise not_wide(f'{cells.name} has a column "{next(filter(cells.has, LONG_COLUMNS))}"')
    if isinstance(models, str) or not len(models):
        raise InputError(f'models is {models!r}. Give a list, as in models=["small", "large"].')
    columns = {cells.headers[name]: name for name in cells.frame if name not in KNOWN}
    named = []
    for model in models:
        if (header := spelled_as(model, columns)) is None:
            raise InputError(f"{cells.name}: {not_one_of('model', model, columns)}")
        named.append(columns[header])
    return list(dict.fromkeys(named))


def not_wide(reason: str) -> InputError:
    return InputError(
        f"{reason}, and models= is for a table with a column for each model. Leave it out, and "
        "choose among the models with run.where(model=[...])."
    )


def model_columns(candidates: Candidates, measures: Collection[str]) -> list[str]:
    """The columns of a wide table that are models, if there can be no doubt."""
    cells = candidates.cells
    columns = {name: candidates.numbers[name] for name in candidates.unnamed(besides=measures)}
    for name, numbers in columns.items():
        _check_model_or_text(cells, name, numbers)
    models = [name for name, numbers in columns.items() if numbers.is_numeric]
    if not models:
        raise lacking(cells, SOME_SCORES)

    kinds: dict[str, list[str]] = {}
    largest = max(columns[name].largest for name in models)
    for name in models:
        kinds.setdefault(_kind(columns[name], largest), []).append(name)
    are_rates = len(models) > 1 and all(columns[name].is_rate for name in models)
    texts = {name: numbers for name, numbers in columns.items() if name not in models}
    if not are_rates and (outputs := _outputs(texts)):
        kinds["text that may be models' outputs"] = outputs
    if len(kinds) > 1:
        listed = "; ".join(f"{kind}: {_some(cells, names)}" for kind, names in kinds.items())
        raise InputError(
            f"{cells.name}: which columns are models? They differ in kind ({listed}). "
            + NAME_THE_MODELS
        )
    return models


def _check_model_or_text(cells: Cells, name: str, numbers: Numbers) -> None:
    """Refuse a column that could be a model which failed, lest the others be ranked without it."""
    header = cells.headers[name]
    column = f'{cells.name}: the column "{header}"'
    if numbers.is_numeric and fold(name) in SUMMARIES:
        problem = f"{column} looks like a summary, not a model."
    elif numbers.refusal and (numbers.values.count() or numbers.has_failures):
        problem = str(numbers.refusal)
    elif len(words := set(map(fold, numbers.texts))) > 1 and any(words <= own for own in OUTCOMES):
        problem = f"{column} may be scores. If so, write them as 1 and 0."
    elif not numbers.refusal and not numbers.is_numeric:
        problem = f"{column} is empty, and may be a model with no scores."
    else:
        return
    raise InputError(f'{problem} Remove "{header}", or say what it is. {NAME_THE_MODELS}')


def _kind(numbers: Numbers, largest: float) -> str:
    if any(map(MARKED_OUTPUT.match, numbers.texts)):
        return "outputs marked [PASS] or [FAIL]"
    if numbers.values.dropna().astype(float).isin([0, 1]).all():
        return "yes or no"
    if numbers.is_rate:
        return "from 0 to 1"
    is_smaller = numbers.largest * OTHER_SCALE < largest
    return "far smaller numbers" if is_smaller else f"numbers as large as {largest:g}"


def _outputs(columns: dict[str, Numbers]) -> list[str]:
    """Two columns of text that could answer one question: both free text, or the same answers."""
    for (name, one), (other_name, other) in combinations(columns.items(), 2):
        is_free_text = 2 * min(len(one.texts), len(other.texts)) > len(one.values)
        if is_free_text or len(set(one.unread) & set(other.unread)) > 1:
            return [name, other_name]
    return []


def _some(cells: Cells, names: list[str]) -> str:
    listed = ", ".join(f'"{cells.headers[name]}"' for name in names[:MOST_LISTED])
    return listed + (", ..." if len(names) > MOST_LISTED else "")


def score_columns(
    candidates: Candidates, keys: pd.DataFrame, measures: Collection[str]
) -> list[str]:
    """The columns of a long table that are scores, besides `score` and `correct`.

    One that is the same in all of an item's trials, or all of an arm's, may only describe them, as
    a difficulty or a number of shots does. It is never the first score while there is another.
    """
    cells, numbers = candidates.cells, candidates.numbers
    has_named, items = bool(named_scores(cells)), keys["item"]

    def is_a_label(name: str) -> bool:
        """As an error that says "failed" is, and a slice of the items that should pass or fail."""
        if name == "error":
            return True
        return items.duplicated().any() and not varies_within(cells.texts(name), items)

    names = [
        name
        for name in candidates.unnamed(besides=measures)
        if not (numbers[name].has_verdicts and is_a_label(name))
    ]
    for name in names:
        if numbers[name].is_spoiled and not has_named:  # another column would take its place
            raise InputError(f"{numbers[name].refusal} {AS_A_FIELD.format(name)}")
    numeric = [name for name in names if numbers[name].is_numeric]

    def varies(name: str) -> bool:
        values = numbers[name].values
        by_condition = [keys["model"], keys["arm"]]
        return varies_within(values, items) and varies_within(values, by_condition)

    varying = list(filter(varies, numeric))
    if has_named:
        return varying
    if not varying:
        return numeric
    steady = [name for name in numeric if name not in varying]
    return varying + [name for name in steady if numbers[name].is_rate]


def varies_within(values: pd.Series, groups: pd.Series | list[pd.Series]) -> bool:
    """Whether any group has two values, of which one may be missing."""
    return bool((values.groupby(groups, sort=False).nunique(dropna=False) > 1).any())


def lacking(cells: Cells, needed: str) -> InputError:
    lack = f"table of results needs {needed}. This one has: {', '.join(cells.frame)}."
    if not _is_json(cells):
        return InputError(f"{cells.where(0)}: a {lack}")
    return InputError(
        f"{cells.name}: the layout of this JSON is not known. Those that are: {KNOWN_LAYOUTS}. "
        f"A {lack}"
    )


def _is_json(cells: Cells) -> bool:
    return cells.name.lower().endswith(JSON_SUFFIXES)
