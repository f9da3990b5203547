"""Find two clauses that cannot both be obeyed.

They are opposed, or give a second number, time, name or setting for a slot that can hold only one.
"""

from collections.abc import Iterator
from itertools import product

from caseeval.preprocess.clauses import Prompt
from caseeval.preprocess.contradictions import opposition
from caseeval.preprocess.contradictions.demands import (
    TODAY,
    Clash,
    Demand,
    Pair,
    TimeOfDay,
    Value,
    among,
    read_demands,
)
from caseeval.preprocess.dates.clocks import When
from caseeval.preprocess.tokens import NOTHING, Token, token_at
from caseeval.preprocess.verdict import Finding

WINDOW = 6  # clauses that each one is compared with, which keeps the time linear
CONTEXT = 2  # clauses before the earlier one, whose words are not new either
HALF_A_DAY = 12 * 60  # minutes
# All that the lexicon may say about a name.
NAME_TAGS = frozenset({"capital", "attached", "definite", "person", "address", "suffixed", "path"})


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
    return second_value(pair)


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


def second_value(pair: Pair) -> str | None:
    """The reason, for a prompt such as "order 3 boxes; the quantity must be 5"."""
    if not _may_restate(pair):
        return None
    kind = _conflicting_kind(pair)
    if kind in ("number", "length"):
        return "two different values are given for one quantity"
    if kind:
        return "two different values are given for one time"
    if gives_a_second_name(pair):
        return "two different names or settings are given where only one can be"
    return None


def _may_restate(pair: Pair) -> bool:
    """Both clauses set something. "Not at 4" sets nothing, and "ending at 4" another slot."""
    earlier, later = pair.earlier, pair.later
    turns_away = any(
        tag in later.tags and tag not in earlier.tags for tag in ("ending", "negation")
    )
    if earlier.denied or later.denied or turns_away:
        return False
    states_a_slot = earlier.has("slot", "exact", "sole") and "subject" not in earlier.tags
    return (earlier.orders or states_a_slot) and not _state_two_slots(pair)


def _state_two_slots(pair: Pair) -> bool:
    """As in "the temperature is 20 and the volume is 5"."""
    if not pair.both_have("copula") or "modal" in pair.later.tags:
        return False
    first = [word for word in pair.earlier.words if "slot" in word.tags]
    second = [word for word in pair.later.words if "slot" in word.tags]
    return bool(first) and not any(among(slot, second) for slot in first)


def _conflicting_kind(pair: Pair) -> str | None:
    """The kind of value that the clauses give twice: "clock", for "at 3pm" and "it is at 4pm"."""
    known = {(value.kind, value.value) for value in pair.earlier.values}
    fresh = [v for v in pair.later.values if v.bound or (v.kind, v.value) not in known]
    if len(fresh) > 1:  # the 1 of "one table for 7" says nothing
        fresh = [value for value in fresh if value.value != 1]
    new_kinds = {value.kind for value in fresh if (value.kind, value.value) not in known}
    if len(new_kinds - {"part"}) > 1:  # a new number at a new time is another occasion
        return None
    for new, old in product(fresh, pair.earlier.values):
        comparable = old.kind == new.kind and _count_the_same(old, new, pair)
        if comparable and _differ(old, new) and _fill_one_slot(old, new, pair):
            return old.kind
    return None


def _count_the_same(old: Value, new: Value, pair: Pair) -> bool:
    """As "3 boxes" does with "5 boxes", with a bare "5" and with "the quantity is 5 cartons"."""
    if not old.unit or not new.unit or old.unit & new.unit:
        return True
    return "slot" in pair.later.tags and any(new.unit & word.roots for word in pair.new)


def _differ(old: Value, new: Value) -> bool:
    """No one value satisfies both."""
    if old.kind == "part":
        return _ends_before(old, new) or _ends_before(new, old)
    first, second = old.value, new.value
    is_bounded = bool(old.bound or new.bound)
    if old.kind == "clock":
        if first.afternoon is None or second.afternoon is None:
            return not is_bounded and first.minutes != second.minutes
        first, second = _since_midnight(first), _since_midnight(second)
    if not is_bounded:
        return first != second
    # Two limits in one direction can both be met, as "at least 3" and "at least 5" can.
    if old.bound == new.bound:
        return False
    old_is_the_floor = old.bound > new.bound
    return first > second if old_is_the_floor else first < second


def _ends_before(early: Value, late: Value) -> bool:
    """As the morning does before the evening, though "after the morning" does not."""
    return early.value.end <= late.value.start and early.bound <= 0 <= late.bound


def _since_midnight(time: TimeOfDay) -> int:
    return time.minutes + HALF_A_DAY if time.afternoon else time.minutes


def _fill_one_slot(old: Value, new: Value, pair: Pair) -> bool:
    """The later clause speaks of the same thing again, and does not ask for one more."""
    insists, restates = _insists(old, pair), _restates(new, pair.later)
    if _names_something_else(new, pair, insists, restates):
        return False
    if restates or (old.bound and new.bound):
        return True
    if insists and "indefinite" not in pair.later.tags:
        return True
    sets_a_dial = "setting" in pair.earlier.tags and new.kind == "number"  # "set it to 20 and 25"
    return sets_a_dial and not pair.either_has("indefinite")


def _insists(old: Value, pair: Pair) -> bool:
    """As "it must be 5", "exactly 3" and "one table for 4" do."""
    earlier, later = pair.earlier, pair.later
    if pair.together or later.has("modal", "exact", "sole", "same") or earlier.has("exact", "sole"):
        return True
    return earlier.asks_for_one and old.value != 1 and not later.asks_for_one


def _restates(new: Value, later: Demand) -> bool:
    """As "make it 5" and "the booking is for 5" do, and "a booking for 5" does not."""
    describes = new.kind == "length" or later.has("copula", "modal")
    asks_for_another = "indefinite" in later.tags and not describes
    return later.refers or ("slot" in later.tags and not asks_for_another)


def _names_something_else(new: Value, pair: Pair, insists: bool, restates: bool) -> bool:
    """As "and 5 pencils" does. One new verb is allowed, as in "it must run for two hours"."""
    later = pair.later
    words = [word for word in pair.new if "general" not in word.tags]
    if restates:
        words = [word for word in words if new.unit.isdisjoint(word.roots)]
    if "same" in later.tags:  # "for that same trip"
        words = [word for word in words if word not in later.qualifiers]
    insists_on_the_same = insists and (new.kind != "number" or restates)
    says_how_long_it_lasts = later.refers and new.kind == "length"
    if len(words) == 1 and (insists_on_the_same or says_how_long_it_lasts):
        return _is_a_noun(words[0], later)
    return bool(words)


def _is_a_noun(word: Token, demand: Demand) -> bool:
    return word in demand.qualifiers or ("article" in demand.tags and not demand.refers)


def gives_a_second_name(pair: Pair) -> bool:
    """As in "send it only to Ann, and send it to Bob"."""
    if pair.later.values:
        return False
    return _names_two_for_one(pair) or _sets_an_attribute_twice(pair) or _gives_another_end(pair)


def _names_two_for_one(pair: Pair) -> bool:
    """As in "book it at the Hilton; the venue must be the Ritz"."""
    earlier, later = pair.earlier, pair.later
    new = [word for word in pair.new if not word.has("action", "opposed", "general")]
    if len(new) not in (1, 2) or not _has_room_for_one(pair, len(new)):
        return False
    if not pair.both_have("sole") and not all(map(_is_unlisted, new)):
        return False
    is_an_arabic_verb = new[0] is later.tokens[0] and new[0].is_arabic
    if is_an_arabic_verb or not _is_name(new[0], later):
        return False
    return any(_is_name(word, earlier) for word in pair.dropped if word is not earlier.tokens[0])


def _has_room_for_one(pair: Pair, new_words: int) -> bool:
    """A clause says "only", or insists on a slot such as the venue."""
    earlier, later = pair.earlier, pair.later
    if pair.either_has("sole") and later.refers:
        return True
    if pair.both_have("sole") and ("modal" in later.tags or new_words == 1):
        return True
    insists = later.has("modal", "sole", "copula", "same") or "sole" in earlier.tags
    return "naming" in later.tags and insists


def _is_unlisted(word: Token) -> bool:
    return word.tags.keys() <= NAME_TAGS


def _is_name(word: Token, demand: Demand) -> bool:
    """It is quoted, has a capital, or follows a preposition. In Arabic, any unknown word may be."""
    if word.told or word.has("capital", "address", "path") or word in demand.qualifiers:
        return True
    return word.is_arabic and _is_unlisted(word)


def _sets_an_attribute_twice(pair: Pair) -> bool:
    """As in "set its font to Arial and its font to Georgia"."""
    earlier, later = pair.earlier, pair.later
    attribute = next((word for word in later.words[:2] if "attribute" in word.tags), None)
    if attribute is None or later.when != earlier.when or "indefinite" in later.tags:
        return False
    first_mention = next(filter(attribute.shares_root, earlier.words), None)
    if first_mention is None:
        return False
    old_setting = [word for word in pair.dropped if word.start > first_mention.start]
    new_setting = later.words[-1]
    only_the_setting_is_new = pair.new == [new_setting] and new_setting.start > attribute.start
    return len(old_setting) == 1 and only_the_setting_is_new


def _gives_another_end(pair: Pair) -> bool:
    """One order, twice: "rename it to A" and "rename it to B", or "only to Ann" and "to all"."""
    earlier, later = pair.earlier, pair.later
    if not earlier.words or not later.words or not earlier.words[0].shares_root(later.words[0]):
        return False
    dropped = [word for word in pair.dropped if "everyone" not in word.tags]
    old_ends = [word for word in dropped if word in earlier.qualifiers]
    new_ends = [word for word in pair.new if "everyone" not in word.tags]
    has_the_same_object = later.refers or dropped == old_ends
    if not has_the_same_object or any(word not in later.qualifiers for word in new_ends):
        return False
    if pair.either_has("everyone") and not pair.both_have("everyone"):
        narrower = later if "everyone" in earlier.tags else earlier
        return "sole" in narrower.tags and len(old_ends + new_ends) == 1
    if len(old_ends) != 1 or len(new_ends) != 1 or earlier.when != later.when:
        return False
    same_preposition = _preposition(old_ends[0], earlier) == _preposition(new_ends[0], later)
    return same_preposition and "placing" in earlier.words[0].tags


def _preposition(word: Token, demand: Demand) -> str:
    return word.tags.get("attached") or demand.before(word).text
