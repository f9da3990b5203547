"""A second number or time for a slot that can hold only one."""

from itertools import product

from caseeval.preprocess.contradictions.demands import Demand, Pair, TimeOfDay, Value, among
from caseeval.preprocess.contradictions.names import gives_a_second_name
from caseeval.preprocess.tokens import Token

HALF_A_DAY = 12 * 60  # minutes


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
    first, second = _slots(pair.earlier), _slots(pair.later)
    return bool(first) and not any(among(slot, second) for slot in first)


def _slots(demand: Demand) -> list[Token]:
    return [word for word in demand.words if "slot" in word.tags]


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
