"""Find two clauses that cannot both be obeyed."""

from collections.abc import Iterator

from caseeval.preprocess.contradictions import opposition, restatement
from caseeval.preprocess.contradictions.demands import Clash, Pair
from caseeval.preprocess.contradictions.pairs import corrects, pairs_with
from caseeval.preprocess.contradictions.reading import read_demands
from caseeval.preprocess.dates import When
from caseeval.preprocess.prompt import Prompt
from caseeval.preprocess.verdict import Finding

__all__ = ["contradictions"]


def contradictions(prompt: Prompt, dates: list[When]) -> Iterator[Finding]:
    """Mark "delete it but keep it" and "book it for 3pm; it must start at 4pm"."""
    if len(prompt.clauses) < 2 and sum("opposed" in token.tags for token in prompt.tokens) < 2:
        return
    demands = read_demands(prompt, dates)
    for at, later in enumerate(demands):
        is_taken_back = any(map(corrects, demands[at + 1 : at + 2]))
        if later.clause.asks or is_taken_back:
            continue
        clash = opposition.within(later)
        if clash:
            yield _finding((clash.first.start, clash.second.end), _describe(clash, prompt))
            continue
        for pair in pairs_with(demands, at):
            reason = _conflict(pair, prompt)
            if reason:
                first, last = pair.earlier.clause.tokens[0], later.clause.tokens[-1]
                yield _finding((first.start, last.end), reason)
                break


def _finding(span: tuple[int, int], reason: str) -> Finding:
    return Finding("contradiction", span, reason, blocks=True)


def _conflict(pair: Pair, prompt: Prompt) -> str | None:
    """Why the two clauses cannot both be obeyed, if they cannot."""
    clash = opposition.between(pair, prompt.lexicon)
    if clash:
        return _describe(clash, prompt)
    if opposition.acts_differ(pair, prompt.lexicon):
        return None  # opposed acts on different things may well have different values
    return restatement.second_value(pair)


def _describe(clash: Clash, prompt: Prompt) -> str:
    first, second = (prompt.written(word, word) for word in (clash.first, clash.second))
    if clash.first.shares_root(clash.second):
        return f"“{first}” is both asked for and ruled out"
    return f"“{first}” conflicts with “{second}”"
