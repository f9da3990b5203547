"""Drop what a prompt says twice in a row."""

from collections.abc import Iterator

from caseeval.preprocess.clauses import Clause
from caseeval.preprocess.prompt import Prompt
from caseeval.preprocess.verdict import Edit

LONGEST = 4  # clauses in a repeated stretch


def repeats(prompt: Prompt) -> Iterator[Edit]:
    """Drop the second half of "Lock up. Lock up." A repeat further away may be a new step."""
    clauses = prompt.clauses
    if len(clauses) < 2:
        return
    wordings = [_wording(prompt, clause) for clause in clauses]
    at = 1
    while at < len(clauses):
        repeated = _repeat_at(clauses, wordings, at)
        if repeated:
            start, end = clauses[at - 1].tokens[-1].end, repeated[-1].tokens[-1].end
            yield Edit(start, prompt.text[start:end], "")
        at += max(len(repeated), 1)


def _wording(prompt: Prompt, clause: Clause) -> str:
    """The clause as written, apart from its spacing and the case of its first letter."""
    text = " ".join(prompt.written(clause.tokens[0], clause.tokens[-1]).split())
    return text[:1].lower() + text[1:]


def _repeat_at(clauses: list[Clause], wordings: list[str], at: int) -> list[Clause]:
    """The shortest stretch from `at` that only repeats the stretch before it."""
    for size in range(1, min(LONGEST, at, len(clauses) - at) + 1):
        stretch = clauses[at : at + size]
        if wordings[at - size : at] == wordings[at : at + size] and _is_noise(stretch):
            return stretch
    return []


def _is_noise(stretch: list[Clause]) -> bool:
    """Words and numbers repeat in a list such as "3, 3, 4", and "then" makes a second step."""
    tokens = [token for clause in stretch for token in clause.tokens]
    if len(tokens) == 1 or "number" in tokens[0].tags:
        return False
    return not any(token.told or "sequence" in token.tags for token in tokens)
