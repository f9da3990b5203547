"""Whether two values of a property, such as large and small, describe one thing or two."""

from caseeval.preprocess.contradictions.demands import Demand, Pair, among
from caseeval.preprocess.morphology import listed
from caseeval.preprocess.tokens import Token, is_thing

# These tags tie a clause to the thing that was named before it.
BINDING = listed("modal keeping slot sole total same simultaneous")
# Properties that a request seldom gives to two things, unlike a colour or a size.
EXCLUSIVE = frozenset(
    listed(
        "diet caffeine ink trip presence tone order sides stops sound signed page repeat rights "
        "gearbox wear priority duty theme"
    )
)


def describe_one_thing(pair: Pair, extra: list[Token], exclusive: bool) -> bool:
    """As in "a large pizza, and make it small", and not in "a large pizza and a small one"."""
    later = pair.later
    if later.has("modal", "sole"):  # "the file has to be" speaks of the same thing by its kind
        extra = [word for word in extra if not is_thing(word)]
    if _asks_for_another(later):
        return False
    if exclusive and _names_no_second_thing(pair, extra):
        return True
    if extra:
        return _points_back_despite(later, extra)
    return _is_bound(pair) or _has_no_thing_of_its_own(pair)


def _opener(demand: Demand) -> Token:
    words = (token for token in demand.tokens if "filler" not in token.tags)
    return next(words, demand.clause.tokens[0])


def _is_bound(pair: Pair) -> bool:
    return pair.later.refers or pair.together or pair.later.has(*BINDING)


def _asks_for_another(later: Demand) -> bool:
    """As "and a small one" does, and "it must be a small one" does not."""
    counts_one = "indefinite" in later.tags or any(value.value == 1 for value in later.values)
    goes_on = later.refers or later.has("modal", "same") or "having" in _opener(later).tags
    return counts_one and not goes_on


def _names_no_second_thing(pair: Pair, extra: list[Token]) -> bool:
    """As in "a vegan pizza, with crispy bacon", and not in "a vegan pizza, and bacon for Lee"."""
    later, opener = pair.later, _opener(pair.later)
    if not extra:
        return True
    if later.says("for", "to") or any(t.tags.get("attached") == "ل" for t in later.tokens):
        return False
    if "having" in opener.tags:
        return True
    first = extra[0]
    is_an_object = first is opener or (first not in later.qualifiers and "article" in later.tags)
    return _is_bound(pair) and len(extra) <= 2 and not is_an_object


def _points_back_despite(later: Demand, extra: list[Token]) -> bool:
    """As "paint it blue" does. A name or a place, as in "blue for Lee", makes a second thing."""
    named = any(word in later.qualifiers or "capital" in word.tags for word in extra)
    return len(extra) <= 2 and not named and (later.refers or later.has("total", "same"))


def _has_no_thing_of_its_own(pair: Pair) -> bool:
    """As in "a red one, in blue", "just one, large and small" and "a red mug; the mug is blue"."""
    earlier, later = pair.earlier, pair.later
    if _opener(later).has("preposition", "attached"):
        return True
    if earlier.asks_for_one or "total" in earlier.tags:
        return True
    repeats_a_word = any(among(word, earlier.words) for word in later.words)
    repeats_a_value = any(value in earlier.values for value in later.values)
    return repeats_a_word and (later.has("article", "definite") or repeats_a_value)
