"""Find two clauses that cannot both be obeyed."""

from collections.abc import Iterator

from caseeval.preprocess.clauses import Prompt
from caseeval.preprocess.contradictions import opposition, restatement
from caseeval.preprocess.contradictions.demands import (
    TODAY,
    Clash,
    Demand,
    Pair,
    among,
    read_demands,
)
from caseeval.preprocess.dates.clocks import When
from caseeval.preprocess.tokens import NOTHING, Token, token_at
from caseeval.preprocess.verdict import Finding

WINDOW = 6  # clauses that each one is compared with, which keeps the time linear
CONTEXT = 2  # clauses before the earlier one, whose words are not new either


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


def pairs_with(demands: list[Demand], at: int) -> Iterator[Pair]:
    """The clause at `at` with each earlier one that still holds, the nearest first."""
    later = demands[at]
    for back in reversed(range(max(at - WINDOW, 0), at)):
        earlier = demands[back]
        said_at_once = any("simultaneous" in demand.tags for demand in demands[back : at + 2])
        together = said_at_once or _overlap(earlier, later)
        since = demands[back + 1 : at + 1]
        if _is_set_aside(since) or (not together and _is_an_earlier_step(earlier, since)):
            return
        if not earlier.clause.asks and not earlier.has("condition", "retracting"):
            context = demands[max(back - CONTEXT, 0) : at]
            yield Pair(earlier, later, _new_words(later, context), together)


def corrects(demand: Demand) -> bool:
    """As "sorry, I mean" and a lone "no" do."""
    is_a_lone_no = len(demand.tokens) == 1 and demand.says("no", "لا")
    return "correction" in demand.tags or is_a_lone_no


def _new_words(later: Demand, context: list[Demand]) -> list[Token]:
    """A slot's name, such as "the venue", brings in nothing new."""
    said = [word for demand in context for word in demand.words]
    return [word for word in later.words if "slot" not in word.tags and not among(word, said)]


def _overlap(earlier: Demand, later: Demand) -> bool:
    """One lasts through the other's time: "turn it off, and keep it on until Friday"."""
    if "forever" in earlier.tags and (earlier.denied or earlier.keeps):
        return True
    if not later.when or not earlier.is_for_today:
        return False
    if later.denied:
        return _comes_too_soon(earlier, later)
    only_the_time_is_new = later.refers and not later.values
    return later.keeps and ("deadline" in later.tags or only_the_time_is_new)


def _comes_too_soon(earlier: Demand, later: Demand) -> bool:
    """As "now" does for "not before 5:00", and "today" for "not before Friday"."""
    if "deadline" not in later.tags:
        return False
    return "now" in earlier.tags or (TODAY in earlier.when and "clock" not in later.tags)


def _is_set_aside(since: list[Demand]) -> bool:
    """A correction, an "or", an "if" or a "because" has come `since` the earlier clause."""
    for demand in since:
        if corrects(demand) or "condition" in demand.tags:
            return True
        if "alternative" in demand.clause.link.tags:
            return True
    later = since[-1]
    return "purpose" in later.clause.link.tags and "modal" not in later.tags


def _is_an_earlier_step(earlier: Demand, since: list[Demand]) -> bool:
    """As "open it" is in "open it, copy it, and close it" and "open it and then close it"."""
    following, later = since[0], since[-1]
    has_middle_step = following is not later and following.clause.head is not None
    if has_middle_step and "pause" in following.clause.link.tags and not later.denied:
        return True
    return any(_moves_on(demand, earlier) for demand in since)


def _moves_on(demand: Demand, earlier: Demand) -> bool:
    """The clause turns to another time or thing, by a word such as "then" or "another"."""
    for at, token in enumerate(demand.tokens):
        if "sequence" not in token.tags or "opposed" in token.tags or token.told:
            continue
        if earlier.says(token.text):
            continue
        after = token_at(demand.tokens, at + 1)
        sets_a_limit = token in demand.dated and _is_bounded(earlier) and _is_bounded(demand)
        means_too = token.text == "بعد" and after is NOTHING
        renames = token.text == "new" and "slot" in after.tags  # "the new name"
        if not (sets_a_limit or means_too or renames):
            return True
    return False


def _is_bounded(demand: Demand) -> bool:
    """As "before 3pm" is. Beside a second limit, its "before" is no step in a sequence."""
    return any(value.bound for value in demand.values)
