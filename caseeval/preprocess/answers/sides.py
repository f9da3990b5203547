"""Whether an answer picks one side of a contradiction."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from caseeval.preprocess.answers.reading import Answer
from caseeval.preprocess.contradictions import contradictions
from caseeval.preprocess.morphology import listed
from caseeval.preprocess.prompt import Prompt
from caseeval.preprocess.tokens import BREAKS, Token, is_content

BY_PLACE = frozenset(listed("first former second latter last الاول الاولي الثاني الثانيه الاخير"))
VALUE_TAGS = ("number", "clock", "day", "weekday", "month", "numeric_date", "stamp")


class Sign(NamedTuple):
    """One thing that a side asks for or rules out."""

    sort: str  # "act", "name", or one of VALUE_TAGS
    what: Hashable
    negated: bool


def picks_a_side(answer: Answer, whole: Prompt, span: tuple[int, int]) -> bool:
    """Of "delete it but keep it", as "keep it", "don't delete it" and "the first" do."""
    reply = answer.prompt
    if reply.has("alternative") or any(contradictions(reply, answer.dates)):
        return False
    words = [token for token in reply.tokens if is_content(token) or token.text in BY_PLACE]
    words = [token for token in words if token.text not in ("one", "option", "الخيار")]
    if len(words) == 1 and words[0].text in BY_PLACE:
        return True
    sides = _sides(whole, span)
    said = _signs(reply.tokens)
    picked = {side for sign in said for side in _picked(sign, sides)}
    if len(picked) == 1:
        return answer.restates or not answer.is_aside or len(words) <= 2
    if picked:  # "Delete it, and keep the rest" has both words and no conflict.
        return answer.restates and any(not word.has("action", "opposed") for word in words)
    return _gives_a_new_value(said, sides) and not answer.is_aside


def _sides(whole: Prompt, span: tuple[int, int]) -> tuple[set[Sign], set[Sign]]:
    """What only the first side says and what only the second does, of sorts that both speak of."""
    start, end = span
    inside = ([t for t in clause.tokens if start <= t.start < end] for clause in whole.clauses)
    parts = [tokens for tokens in inside if tokens]
    if len(parts) < 2:
        parts = [[token] for tokens in parts for token in tokens] or [[]]
    links = {clause.tokens[0]: clause.link for clause in whole.clauses}
    first, second = (
        _signs([links[tokens[0]], *tokens] if tokens and tokens[0] in links else tokens)
        for tokens in (parts[0], parts[-1])
    )
    first, second = first - second, second - first
    sorts = {sign.sort for sign in first} & {sign.sort for sign in second}
    sorts = sorts - {"name"} or sorts  # where acts or values conflict, names pick neither
    return (
        {sign for sign in first if sign.sort in sorts},
        {sign for sign in second if sign.sort in sorts},
    )


def _signs(tokens: Iterable[Token]) -> set[Sign]:
    found: set[Sign] = set()
    negated = False
    for token in tokens:
        if token.has("negation", "without"):
            negated = True
        elif token.has(*BREAKS):
            negated = False
        acts = (*token.tags.get("opposed", ()), *token.actions)
        values = [Sign(tag, token.tags[tag], negated) for tag in VALUE_TAGS if tag in token.tags]
        if "keeping" in token.tags:
            acts += ("keep",)
        found.update(values, (Sign("act", act, negated) for act in acts))
        if is_content(token) and not acts and not values:
            found.update(Sign("name", root, negated) for root in token.roots)
    return found


def _picked(sign: Sign, sides: tuple[set[Sign], set[Sign]]) -> set[int]:
    """To rule out one side is to pick the other."""
    agreed = {at for at, side in enumerate(sides) if sign in side}
    denied = sign._replace(negated=not sign.negated)
    return agreed or {1 - at for at, side in enumerate(sides) if denied in side}


def _gives_a_new_value(said: set[Sign], sides: tuple[set[Sign], set[Sign]]) -> bool:
    """As "make it 5" does, where the conflict is between 3 and 4."""
    disputed = {sign.sort for sign in sides[0]}.intersection(VALUE_TAGS)
    return any(sign.sort in disputed and not sign.negated for sign in said)
