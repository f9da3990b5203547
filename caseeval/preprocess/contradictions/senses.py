"""Which sense a word has where it stands, and whether a clause orders or only tells."""

from itertools import pairwise

from caseeval.preprocess.contradictions.demands import Demand
from caseeval.preprocess.tokens import Token, any_has, is_content, token_at

THROUGHOUT = ("all", "طول", "طوال")  # "on all night"


def is_opposable(demand: Demand, at: int) -> bool:
    """The "on" of "turn it on" has an opposite, and that of "on Monday" has none."""
    token = demand.tokens[at]
    if "opposed" not in token.tags or "keeping" in token.tags:
        return False
    if "particle" in token.tags:
        return _is_a_state(demand, at)
    is_the_subject = at == 0 and "definite" in token.tags
    return not is_the_subject


def _is_a_state(demand: Demand, at: int) -> bool:
    """Whether a particle is a state, as in "it is on" and "turn up the heat", or a preposition."""
    tokens = demand.tokens
    before, particle, after = tokens[at - 1], tokens[at], token_at(tokens, at + 1)
    comes_last = at + 1 == len(tokens)
    closes = comes_last or after.text in THROUGHOUT
    noun_follows = is_content(after) or "article" in after.tags
    governs_nothing = closes or not noun_follows or particle.text in ("off", "out")
    describes = closes or (governs_nothing and before.has("copula", "suffixed"))
    if particle.text in ("on", "off") and describes:
        return True
    if particle.text == "in" and not comes_last and "switching" not in before.tags:
        return False
    if all(other is particle or other.has("simultaneous", "filler") for other in tokens):
        return True
    follows_its_verb = at > 0 and "switching" in before.tags
    return "switching" in demand.tags and (governs_nothing or follows_its_verb)


def counts(tokens: list[Token], at: int) -> bool:
    """The "one" of "that one" counts nothing, and nor does وحده, "alone"."""
    token = tokens[at]
    if "number" not in token.tags or {"sole", "suffixed"} <= token.tags.keys():
        return False
    return not (token.text == "one" and token_at(tokens, at - 1).has("article", "pronoun"))


def is_arabic_pair(token: Token) -> bool:
    """As نسختين is two copies."""
    return len(token.text) > 4 and token.text.endswith("تين") and "definite" not in token.tags


def keeps_a_state(demand: Demand, keep: Token) -> bool:
    """As in "keep it locked", and not in "keep my shares" or "keep the red one"."""
    plurals = [
        noun
        for article, noun in pairwise(demand.tokens)
        if "article" in article.tags and noun.ending == "s"
    ]
    return any(
        claim.token.start > keep.start and claim.axis != "colour" and claim.token not in plurals
        for claim in demand.claims
    )


def gives_an_order(demand: Demand) -> bool:
    """As "lock it" and "it must be locked" do, and "I locked it" and "it is locked" do not."""
    tokens = demand.tokens
    first = next((t for t in tokens if "filler" not in t.tags or t.has("copula", "keeping")), None)
    if first is None or "modal" in demand.tags or first.text == "have" or "keeping" in first.tags:
        return True
    if _narrates(demand, first):
        return False
    if not any_has(tokens[:6], "copula"):
        return True
    follows_a_courtesy = first is not tokens[0]
    may_be_a_verb = follows_a_courtesy or first.has("action", "opposed", "negation")
    return may_be_a_verb and not first.has("article", "pronoun", "copula")


def _narrates(demand: Demand, first: Token) -> bool:
    """As in "locked the door", "I lock it" and "yesterday I locked it"."""
    in_the_past = first.ending == "ed" and len(demand.tokens) > 1
    subject_follows_day = "day" in first.tags and "subject" in demand.tags
    return in_the_past or "subject" in first.tags or subject_follows_day
