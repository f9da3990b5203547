"""Find two clauses that cannot both be obeyed. This decides which clauses are set against each other."""

from collections.abc import Iterator
from itertools import zip_longest

from caseeval.preprocess import opposition, restatement
from caseeval.preprocess.clauses import Prompt
from caseeval.preprocess.dates import When
from caseeval.preprocess.demands import Demand, Pair, among, read_demand
from caseeval.preprocess.verdict import Finding

WINDOW = 6  # clauses that each one is compared with, which keeps the time linear


def contradictions(prompt: Prompt, dates: list[When]) -> Iterator[Finding]:
    if len(prompt.clauses) < 2 and sum("opposed" in token.tags for token in prompt.tokens) < 2:
        return
    dated = {
        id(token): when for when in dates for token in prompt.tokens[when.first : when.last + 1]
    }
    demands = [read_demand(clause, dated) for clause in prompt.clauses]
    for demand, following in zip(demands, demands[1:], strict=False):
        if (
            not following.words and not following.values
        ):  # "to Dana, and nobody else", "a table, just the one"
            demand.tags |= following.tags & {"sole", "exact", "total"}
        if (
            following.clause.link and "without" in following.clause.link.tags
        ):  # "I left it without a lock"
            following.orders &= demand.orders
        elif (
            "modal" in demand.tags
            and len(following.words) == 1
            and following.tags.isdisjoint(("subject", "copula"))
        ):
            following.orders |= demand.orders  # "it should be locked and unlocked"
    for at, later in enumerate(demands):
        if later.clause.asks or _corrects(demands[at + 1 : at + 2]):
            continue
        if clash := opposition.within(later):
            yield Finding(
                "contradiction",
                (clash[0].start, clash[1].end),
                opposition.reason(prompt, *clash),
                None,
                True,
            )
            continue
        for pair in _pairs(demands, at):
            if reason := _conflict(pair, prompt):
                span = (pair.earlier.clause.tokens[0].start, later.clause.tokens[-1].end)
                yield Finding("contradiction", span, reason, None, True)
                break


def _conflict(pair: Pair, prompt: Prompt) -> str | None:
    if clash := opposition.between(pair, prompt.lexicon):
        return opposition.reason(prompt, *clash)
    # Opposed acts on different things may well have different values.
    return None if opposition.acts_differ(pair, prompt.lexicon) else restatement.second_value(pair)


def _pairs(demands: list[Demand], at: int) -> Iterator[Pair]:
    """The clause with each earlier one that still holds, the nearest first."""
    later = demands[at]
    for back in range(at - 1, max(at - WINDOW, 0) - 1, -1):
        earlier = demands[back]
        together = any(
            "simultaneous" in demand.tags for demand in demands[back : at + 2]
        ) or _overlap(earlier, later)
        if _separated(earlier, demands[back + 1 : at + 1], together):
            return
        if not earlier.clause.asks and earlier.tags.isdisjoint(("condition", "retracting")):
            context = [word for demand in demands[max(back - 2, 0) : at] for word in demand.words]
            new = [
                word for word in later.words if "slot" not in word.tags and not among(word, context)
            ]
            yield Pair(earlier, later, new, together)


def _overlap(earlier: Demand, later: Demand) -> bool:
    """One lasts through the other's time."""
    if "forever" in earlier.tags and (
        earlier.denied or "keeping" in earlier.tags or earlier.preserves
    ):
        return True
    if not later.when or not earlier.today:
        return False
    if later.denied:  # "now" against "not before tomorrow"
        at_once = "now" in earlier.tags or "day0" in earlier.when
        return (
            at_once
            and "deadline" in later.tags
            and not ("clock" in later.tags and "now" not in earlier.tags)
        )
    keeps = "keeping" in later.tags or later.preserves
    return keeps and ("deadline" in later.tags or later.refers and not later.values)


def _separated(earlier: Demand, between: list[Demand], together: bool) -> bool:
    """A correction, condition, alternative or further step comes between. `between` ends with the later clause."""
    links, later = (
        [demand.clause.link.tags for demand in between if demand.clause.link],
        between[-1],
    )
    if _corrects(between) or any("alternative" in link for link in links):
        return True
    if any("condition" in demand.tags for demand in between):
        return True
    if links and "purpose" in links[-1] and "modal" not in later.tags:
        return True
    # "Open it, copy the total, and close it" is a procedure.
    listed = (
        len(between) > 1
        and between[0].clause.head is not None
        and not later.denied
        and "pause" in links[0]
    )
    return not together and (listed or any(_moves_on(demand, earlier) for demand in between))


def _corrects(demands: list[Demand]) -> bool:
    return any(
        "correction" in d.tags or [token.text for token in d.tokens] in (["no"], ["لا"])
        for d in demands
    )


def _moves_on(demand: Demand, earlier: Demand) -> bool:
    """Whether the clause turns to another time or another thing."""
    repeated = {token.text for token in earlier.tokens}
    for token, following in zip_longest(demand.tokens, demand.tokens[1:]):
        if "sequence" in token.tags and not (
            "opposed" in token.tags or token.told or token.text in repeated
        ):
            limits = token in demand.dated and restatement.is_bounded(earlier, demand)
            too = token.text == "بعد" and following is None
            renames = token.text == "new" and following is not None and "slot" in following.tags
            if not (limits or too or renames):
                return True
    return False
