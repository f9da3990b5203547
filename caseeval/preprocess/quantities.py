"""Mark an amount that is not an exact number."""

import re
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from caseeval.preprocess.clauses import Clause
from caseeval.preprocess.dates import When
from caseeval.preprocess.prompt import Prompt
from caseeval.preprocess.tokens import Token, any_has, is_content, token_at
from caseeval.preprocess.verdict import Finding

PLURAL = re.compile("[^s]s$")  # "pens", but not "glass"
NO_COUNT_OF_GOODS = ("or so", "or two", "people", "guests")  # after a number


class Amounts(NamedTuple):
    clause: Clause
    vague: list[Token]
    has_exact: bool


def vague_quantities(
    prompt: Prompt, dates: list[When], supplied: Mapping[str, str], needed: bool
) -> Iterator[Finding]:
    """Mark "a few pens" and "about 20 pens". The numbers of `dates` count no things."""
    if not needed and not prompt.has("few", "some", "roughly"):
        return
    dated = {token for when in dates for token in when.among(prompt.tokens)}
    amounts = [_amounts(clause, dated, needed) for clause in prompt.clauses]
    vague = [token for own in amounts for token in own.vague]
    gives_a_range = any_has(vague, "number")
    counted = not gives_a_range and any(own.has_exact for own in amounts)
    if counted and any(own.has_exact and _orders_goods(own.clause) for own in amounts):
        vague = _of_the_goods(amounts)
    if needed and not vague and "number" not in prompt.tags:
        orders = filter(_orders_goods, prompt.clauses)
        vague = [token for clause in orders for token in _uncounted_goods(clause)]
    for token in vague:
        value = supplied.get(token.text, supplied.get("quantity"))
        reason = f"the quantity is {value}" if value else "no exact number"
        blocks = needed and not value and not counted
        yield Finding("underspecified_quantity", token.span, reason, value, blocks)


def _orders_goods(clause: Clause) -> bool:
    return "order" in clause.actions


def _of_the_goods(amounts: list[Amounts]) -> list[Token]:
    """Beside an order with its number, "a few of us" or a closing "thanks a lot" is no amount."""
    orders = [own for own in amounts if _orders_goods(own.clause)]
    return [token for own in orders for token in own.vague if token is not own.clause.tokens[-1]]


def _uncounted_goods(clause: Clause) -> list[Token]:
    """The plural of "order pens", or anything that is restocked."""
    verb, *rest = clause.from_verb
    if not rest or any(map(is_dual, rest)):
        return []
    nouns = [token for token in rest[:3] if is_content(token)]
    if "stock" in verb.text:
        return nouns[:1]
    if not is_content(rest[0]):  # "order the pens" has some in mind
        return []
    return [noun for noun in nouns if PLURAL.search(noun.text)][:1]


def _amounts(clause: Clause, dated: Container[Token], needed: bool) -> Amounts:
    tokens = [token for token in clause.tokens if not token.told and token not in dated]
    about_goods = needed or _orders_goods(clause) or {"modal", "question"} <= clause.tags
    vague, has_exact = [], False
    for at, token in enumerate(tokens):
        before, after = token_at(tokens, at - 1), token_at(tokens, at + 1)
        if "unit" in after.tags:  # "a few days"
            continue
        follows_or = at == 0 and "alternative" in clause.link.tags
        if (
            _is_always_vague(token, after)
            or (about_goods and _is_loose(before, token, after))
            or _is_one_of_two_numbers(token, after, follows_or)
        ):
            vague.append(token)
        elif _is_exact(before, token, after):
            has_exact = True
    return Amounts(clause, vague, has_exact)


def _is_always_vague(token: Token, after: Token) -> bool:
    """As "several" and كمية are, though كمية ٥ goes on to give its number."""
    return "few" in token.tags and not (token.is_arabic and "number" in after.tags)


def _is_loose(before: Token, token: Token, after: Token) -> bool:
    """As in "some pens" and "about 20", but not in "one more pen"."""
    if "some" in token.tags and "number" in before.tags:
        return False
    return "roughly" in token.tags if "number" in after.tags else "some" in token.tags


def _is_one_of_two_numbers(token: Token, after: Token, follows_or: bool) -> bool:
    """As in "20-30" and "twenty or thirty"."""
    return "number" in token.tags and ("number" in after.tags or follows_or)


def _is_exact(before: Token, token: Token, after: Token) -> bool:
    """As in "20 pens", but not in "about 20", "20 or so" or "for 20 people"."""
    if "number" not in token.tags and not is_dual(token):
        return False
    return not before.has("roughly", "number") and after.text not in NO_COUNT_OF_GOODS


def is_dual(token: Token) -> bool:
    """An Arabic noun for two of a thing, such as قلمين."""
    if len(token.text) <= 4 or not token.text.endswith(("ين", "تان")):
        return False
    return is_content(token) and not token.has("opposed", "definite", "attached")
