"""Whether two opposed acts, such as opening and closing, are done to one object or to two."""

from caseeval.preprocess.contradictions.demands import Clash, Demand, Pair, among
from caseeval.preprocess.tokens import Token

# On these axes, undoing and then doing is a restart.
RESTARTABLE = frozenset({"power", "open", "run", "link", "install", "member", "lock"})


def act_on_one_object(pair: Pair, clash: Clash, extra: list[Token]) -> bool:
    """As in "open the door and close it", and not in "open the door and close the window".

    `extra` holds the later clause's new words, such as "window".
    """
    earlier, later = pair.earlier, pair.later
    dropped = [word for word in pair.dropped if word is not clash.first]
    if _share_an_object(pair, clash):
        return True
    if not extra:
        return not _is_a_restart(pair) and not _bans_only_one_case(pair, dropped)
    if earlier.denied and not dropped:
        return _ban_covers(pair, extra)
    if any(word.told or word.has("path", "address") for word in extra):
        return False
    objects = [word for word in extra if not _is_an_aim(word, later)]
    has_an_aim = len(objects) < len(extra)
    if has_an_aim and _is_another_case(pair, dropped):
        return False
    if not objects or _says_it_is_the_same(later, dropped):
        return True
    return _acts_on_a_pronoun(later, clash.second) and not _is_an_object(objects[0], later)


def _share_an_object(pair: Pair, clash: Clash) -> bool:
    """As in "approve and reject the claim". "Stop and start the server" is a restart."""
    earlier, later = pair.earlier, pair.later
    is_a_lone_verb = earlier.words == [clash.first] and not earlier.refers
    side_by_side = earlier.tokens[-1] is clash.first and later.tokens[0] is clash.second
    if not (is_a_lone_verb and side_by_side and "joiner" in later.clause.link.tags):
        return False
    if pair.together:
        return True
    is_definite = later.refers or later.has("article", "definite", "path")
    undoes_first = any(
        claim.token is clash.first and claim.side != 0 and claim.axis in RESTARTABLE
        for claim in earlier.claims
    )
    return is_definite and bool(earlier.claims) and not undoes_first


def _is_a_restart(pair: Pair) -> bool:
    """As in "stop and start it" and "turn it off and on"."""
    earlier, later = pair.earlier, pair.later
    opens_with_a_lone_verb = len(earlier.clause.tokens) == 1 and not earlier.refers
    ends_with_a_lone_particle = len(later.tokens) == 1 and "particle" in later.tags
    return not pair.together and (opens_with_a_lone_verb or ends_with_a_lone_particle)


def _bans_only_one_case(pair: Pair, dropped: list[Token]) -> bool:
    """As in "don't send the report to Lee, but send the report"."""
    earlier = pair.earlier
    is_narrower = any(word in earlier.qualifiers for word in dropped)
    return earlier.denied is not None and is_narrower and not pair.later.refers


def _ban_covers(pair: Pair, extra: list[Token]) -> bool:
    """As "never wake me" covers any waking, and "don't send the report" sending it to Lee."""
    earlier, later = pair.earlier, pair.later
    only_qualifies = all(word in later.qualifiers for word in extra)
    return "total" in earlier.tags or (only_qualifies and len(earlier.words) > 1)


def _is_an_aim(word: Token, demand: Demand) -> bool:
    """A name, or a word after a preposition: "to Lee", "for the sitter"."""
    return word in demand.qualifiers or "capital" in word.tags


def _is_another_case(pair: Pair, dropped: list[Token]) -> bool:
    """As with "to Dana" and "to Lee", or "but not to Lee". "For the sitter" is only a reason."""
    earlier, later = pair.earlier, pair.later
    if later.denied or not later.refers:
        return True
    if any(_is_an_aim(word, earlier) for word in dropped):
        return True
    if dropped and any(among(word, earlier.words) for word in later.qualifiers):
        return True
    narrows = "total" in earlier.tags and "total" not in later.tags
    makes_an_exception = narrows or "contrast" in later.clause.link.tags
    return makes_an_exception and not later.has("keeping", "same")


def _says_it_is_the_same(later: Demand, dropped: list[Token]) -> bool:
    """As "the same door" and "keep it all" do."""
    if "same" in later.tags and not dropped:
        return True
    return later.refers and later.has("total", "same") and "article" not in later.tags


def _acts_on_a_pronoun(later: Demand, verb: Token) -> bool:
    """As in "turn it off" and اقفله."""
    has_pronoun = later.says("it", "them", "its", "she", "he") or "suffixed" in verb.tags
    return has_pronoun and "keeping" not in verb.tags


def _is_an_object(word: Token, later: Demand) -> bool:
    """As "prices" is in "don't email them the prices", and "gently" is not in "shut it gently"."""
    return word.has("topic", "definite") or later.before(word).has("article", "indefinite")
