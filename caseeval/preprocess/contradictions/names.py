"""A second name or setting for a slot that can hold only one."""

from caseeval.preprocess.contradictions.demands import Demand, Pair
from caseeval.preprocess.tokens import Token

# All that the lexicon may say about a name.
NAME_TAGS = frozenset({"capital", "attached", "definite", "person", "address", "suffixed", "path"})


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
