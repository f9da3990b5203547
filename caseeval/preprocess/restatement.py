"""A second value for a slot that can hold only one: a number, a time or a name."""

from caseeval.preprocess.demands import Demand, Pair, Value, among
from caseeval.preprocess.tokens import Token

NAME_TAGS = {"capital", "attached", "definite", "person", "address", "suffixed", "path"}
INSISTING = {"modal", "exact", "sole", "same"}


def second_value(pair: Pair) -> str | None:
    """The reason, if the later clause gives one."""
    earlier, later = pair.earlier, pair.later
    if later.denied or earlier.denied or later.tags & {"ending", "negation"} - earlier.tags:
        return None
    if not (
        earlier.orders or "subject" not in earlier.tags and earlier.tags & {"slot", "exact", "sole"}
    ):
        return None
    slots = [
        _roots([word for word in demand.words if "slot" in word.tags])
        for demand in (earlier, later)
    ]
    if (
        "copula" in earlier.tags & later.tags
        and "modal" not in later.tags
        and slots[0]
        and not slots[0] & slots[1]
    ):
        return None  # "the temperature is 20 and the volume is 5"
    if kind := _conflicting_kind(pair):
        return f"two different values are given for one {'quantity' if kind in ('number', 'length') else 'time'}"
    if _two_names(pair) or _same_frame(pair) or _said_again(pair):
        return "two different names or settings are given where only one can be"
    return None


def is_bounded(earlier: Demand, later: Demand) -> bool:
    """Both set a limit on one time, so their "before" and "after" are no steps in a sequence."""
    return all(any(value.bound for value in demand.values) for demand in (earlier, later))


def _conflicting_kind(pair: Pair) -> str | None:
    earlier, later = pair.earlier, pair.later
    known = {(value.kind, value.value) for value in earlier.values}
    fresh = [
        value for value in later.values if (value.kind, value.value) not in known or value.bound
    ]
    fresh = [
        value for value in fresh if value.value != 1 or len(fresh) == 1
    ]  # the 1 of "one table for 7"
    # With a new number and a new time, it is another occasion.
    if (
        len({value.kind for value in fresh if (value.kind, value.value) not in known} - {"part"})
        > 1
    ):
        return None
    for b in fresh:
        for a in earlier.values:
            if (
                a.kind == b.kind
                and _same_unit(a, b, pair)
                and _differ(a, b)
                and _same_slot(a, b, pair)
            ):
                return a.kind
    return None


def _same_unit(a: Value, b: Value, pair: Pair) -> bool:
    renamed = "slot" in pair.later.tags and b.unit & _roots(pair.new)
    return bool(not a.unit or not b.unit or a.unit & b.unit or renamed)


def _same_slot(a: Value, b: Value, pair: Pair) -> bool:
    """Whether the later clause speaks of the same thing again, and does not ask for one more."""
    earlier, later = pair.earlier, pair.later
    insists = bool(later.tags & INSISTING or earlier.tags & {"exact", "sole"}) or pair.together
    insists |= earlier.single and a.value != 1 and not later.single
    another = "indefinite" in later.tags and not (
        b.kind == "length" or later.tags & {"copula", "modal"}
    )
    restates = later.refers or "slot" in later.tags and not another
    spare = [
        word
        for word in pair.new
        if "general" not in word.tags and not (word.roots & b.unit and restates)
    ]
    if "same" in later.tags:  # "for that same trip"
        spare = [word for word in spare if word not in later.qualifiers]
    # One new verb is allowed in a clause that insists: "it must run for two hours".
    if len(spare) == 1 and (
        insists and (b.kind != "number" or restates) or later.refers and b.kind == "length"
    ):
        spare = [
            word
            for word in spare
            if word in later.qualifiers or "article" in later.tags and not later.refers
        ]
    sets = (
        "setting" in earlier.tags
        and b.kind == "number"
        and "indefinite" not in earlier.tags | later.tags
    )
    return not spare and bool(
        restates or sets or insists and "indefinite" not in later.tags or a.bound and b.bound
    )


def _differ(a: Value, b: Value) -> bool:
    if a.kind == "part":  # of the day, as its first and last hour
        return any(
            x.value[1] <= y.value[0] and x.bound <= 0 <= y.bound for x, y in ((a, b), (b, a))
        )
    if a.kind == "clock":
        (first, first_half), (second, second_half) = a.value, b.value
        if None not in (first_half, second_half):
            first, second = first + 720 * first_half, second + 720 * second_half
        elif a.bound or b.bound:
            return False
    else:
        first, second = a.value, b.value
    if a.bound or b.bound:
        return a.bound != b.bound and (first - second) * (a.bound or -b.bound) > 0
    return first != second


def _two_names(pair: Pair) -> bool:
    """A second recipient beside "only", or a second value for a named slot such as the venue."""
    earlier, later = pair.earlier, pair.later
    new = [
        word for word in pair.new if word.tags.keys().isdisjoint(("action", "opposed", "general"))
    ]
    both_only = "sole" in earlier.tags & later.tags
    if (
        later.values
        or len(new) not in (1, 2)
        or not (both_only or all(word.tags.keys() <= NAME_TAGS for word in new))
    ):
        return False
    only = (
        "sole" in earlier.tags | later.tags
        and later.refers
        or both_only
        and ("modal" in later.tags or len(new) == 1)
    )
    slot = "naming" in later.tags and bool(
        later.tags & {"modal", "sole", "copula", "same"} or "sole" in earlier.tags
    )
    own = [
        word
        for word in earlier.words
        if word is not earlier.tokens[0] and not among(word, later.words)
    ]
    names = [word for word in own if _is_name(word, earlier)]
    opens = new[0] is later.tokens[0] and not new[0].text.isascii()  # then it is a verb
    return bool(only or slot) and _is_name(new[0], later) and not opens and bool(names)


def _is_name(word: Token, demand: Demand) -> bool:
    marked = word.told or word.tags.keys() & {"capital", "address", "path"}
    return (
        bool(marked)
        or word in demand.qualifiers
        or not word.text.isascii()
        and word.tags.keys() <= NAME_TAGS
    )


def _same_frame(pair: Pair) -> bool:
    """One attribute named twice, with different words after it: "its priority to low and its priority to high"."""
    earlier, later = pair.earlier, pair.later
    attribute = next((word for word in later.words[:2] if "attribute" in word.tags), None)
    before = next(
        (word for word in earlier.words if attribute and word.roots & attribute.roots), None
    )
    if (
        not attribute
        or not before
        or later.values
        or later.when != earlier.when
        or "indefinite" in later.tags
    ):
        return False
    old = [
        word for word in earlier.words if word.start > before.start and not among(word, later.words)
    ]
    last = later.words[-len(pair.new) :] == pair.new
    return last and len(pair.new) == 1 and len(old) == 1 and pair.new[0].start > attribute.start


def _said_again(pair: Pair) -> bool:
    """The same order for the same thing, with another end: two new names, or "only to Ann" and "to everyone"."""
    earlier, later = pair.earlier, pair.later
    if (
        not (earlier.words and later.words and earlier.words[0].roots & later.words[0].roots)
        or later.values
    ):
        return False
    own = [
        word
        for word in earlier.words
        if not among(word, later.words) and "everyone" not in word.tags
    ]
    new = [word for word in pair.new if "everyone" not in word.tags]
    ends = [word for word in own if word in earlier.qualifiers]
    if (
        any(word not in later.qualifiers for word in new)
        or len(own) > len(ends)
        and not later.refers
    ):
        return False
    if "everyone" in earlier.tags ^ later.tags:
        return (
            "sole" in (later if "everyone" in earlier.tags else earlier).tags
            and len(ends) + len(new) == 1
        )
    leads = [
        _word_before(demand, words[0])
        for demand, words in ((earlier, ends), (later, new))
        if len(words) == 1
    ]
    return (
        "placing" in earlier.words[0].tags
        and len(leads) == 2
        and leads[0] == leads[1]
        and earlier.when == later.when
    )


def _word_before(demand: Demand, word: Token) -> str:
    return word.tags.get("attached") or demand.tokens[demand.tokens.index(word) - 1].text


def _roots(words: list[Token]) -> set[str]:
    return {root for word in words for root in word.roots}
