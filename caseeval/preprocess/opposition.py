"""Opposed or negated words, and whether they are about the same thing."""

from collections.abc import Iterator

from caseeval.preprocess.clauses import Prompt, is_thing
from caseeval.preprocess.demands import Demand, Pair, among
from caseeval.preprocess.lexicon import Lexicon
from caseeval.preprocess.tokens import Token

Clash = tuple[Token, Token]
RESTARTABLE = {"power", "open", "run", "link", "install", "member", "lock"}
UNDOING = ("un", "dis", "de", "non")
BINDING = {
    "modal",
    "keeping",
    "slot",
    "sole",
    "total",
    "same",
    "simultaneous",
}  # these tie a clause to the same thing
# Properties that a request seldom gives to two things, unlike a colour or a size.
EXCLUSIVE = {
    "diet",
    "caffeine",
    "ink",
    "trip",
    "presence",
    "tone",
    "order",
    "sides",
    "stops",
    "sound",
    "signed",
    "page",
    "repeat",
    "rights",
    "gearbox",
    "wear",
    "priority",
    "duty",
    "theme",
}


def reason(prompt: Prompt, first: Token, second: Token) -> str:
    a, b = (prompt.text[token.start : token.end] for token in (first, second))
    return (
        f"“{a}” is both asked for and ruled out"
        if first.roots & second.roots
        else f"“{a}” conflicts with “{b}”"
    )


def within(demand: Demand) -> Clash | None:
    """Two values of one property in one clause, as in "a vegan pie with real beef"."""
    if (
        not demand.orders
        or demand.tags & {"condition", "sequence"}
        or any(c.axis == "change" for c in demand.claims)
    ):
        return None
    claims = [claim for claim in demand.claims if claim.axis in EXCLUSIVE and not claim.negated]
    for a, b in zip(claims, claims[1:], strict=False):
        if a.axis == b.axis and a.side != b.side:
            between = [
                token for token in demand.tokens if a.token.start < token.start < b.token.start
            ]
            another = a.axis != "stops" and any("indefinite" in token.tags for token in between)
            if (
                a.axis == "trip"
                and not between
                or not another
                and any("having" in token.tags for token in [*between, b.token])
            ):
                return a.token, b.token
    return None


def between(pair: Pair, lexicon: Lexicon) -> Clash | None:
    earlier, later = pair.earlier, pair.later
    if not (earlier.orders and later.orders) or _another_occasion(pair):
        return None
    for first, second, axis in [*_clashes(earlier, later), *_denials(earlier, later)]:
        claimed = [claim.token for claim in later.claims if claim.axis == axis]
        extra = [
            w
            for w in pair.new
            if w is not second and w not in claimed and not _adds_nothing(w, second, later)
        ]
        if (
            axis in lexicon.properties
            or axis in EXCLUSIVE
            and "having" in later.clause.tokens[0].tags
        ):
            same = _one_thing(pair, extra, axis in EXCLUSIVE)
        else:
            same = _same_object(pair, first, second, extra)
        if same:
            return first, second
    return None


def acts_differ(pair: Pair, lexicon: Lexicon) -> bool:
    return any(axis not in lexicon.properties for _, _, axis in _clashes(pair.earlier, pair.later))


def _another_occasion(pair: Pair) -> bool:
    """Another time or another number makes another instruction."""
    earlier, later = pair.earlier, pair.later
    numbers = [
        {value.value for value in demand.values if value.kind == "number"}
        for demand in (earlier, later)
    ]
    if all(numbers) and numbers[0].isdisjoint(numbers[1]) and (earlier.denied or later.denied):
        return True
    if (
        numbers[1] - numbers[0] - {1}
        and not later.refers
        and not (earlier.denied and not numbers[0])
    ):
        return True
    if pair.together:
        return False
    if later.when - earlier.when:
        # "Never on Sundays" covers "this Sunday at seven", and "not at all today" covers this afternoon.
        banned = earlier.denied and (not earlier.when or earlier.when & later.when)
        all_day = later.when == {"day0"} and later.denied and earlier.today
        shared = not earlier.when and "total" in earlier.tags & later.tags and len(later.words) == 1
        return not (banned or all_day or shared)
    return bool(earlier.when - later.when) and not (
        later.refers or later.denied or later.tags & BINDING
    )


def _clashes(earlier: Demand, later: Demand) -> Iterator[tuple[Token, Token, str]]:
    for a in earlier.claims:
        for b in later.claims:
            if a.axis == b.axis and (
                a.negated != b.negated if a.side == b.side else not (a.negated or b.negated)
            ):
                yield a.token, b.token, a.axis


def _denials(earlier: Demand, later: Demand) -> Iterator[tuple[Token, Token, str]]:
    """One clause uses a word that the other negates, by "not" or by un- or dis-."""
    for one, other in ((earlier, later), (later, earlier)):
        asserted = [
            word
            for word in one.words
            if not word.told and not (one.denied and word.start >= one.denied.start)
        ]
        for denied, roots in _negated(other):
            for word in asserted:
                # In "draft the email but don't email it", the first is a thing and the second an act.
                thing = (
                    word is not one.words[0]
                    and "topic" in word.tags
                    and other.refers
                    and denied.acts
                )
                if (
                    word.roots & roots
                    and (other.denied or not word.roots & denied.roots)
                    and not thing
                ):
                    yield (word, denied, "") if one is earlier else (denied, word, "")


def _negated(demand: Demand) -> list[tuple[Token, frozenset[str]]]:
    if demand.denied:
        following = [w for w in demand.words if w.start == demand.denied.end + 1]
        compound = (
            following[:1]
            if demand.denied.text.isascii() and "no" in [t.text for t in demand.tokens]
            else []
        )
        return [(word, word.roots) for word in [demand.denied, *compound]]  # "no phone calls"
    return [
        (
            word,
            frozenset(root.removeprefix(prefix) for root in word.roots for prefix in UNDOING)
            - word.roots,
        )
        for word in demand.words
        if word.text.startswith(UNDOING) and not word.told
    ]


def _one_thing(pair: Pair, extra: list[Token], exclusive: bool) -> bool:
    """Two values of a property conflict only for one thing: "a large pizza and a small one" are two."""
    earlier, later = pair.earlier, pair.later
    if later.tags & {"modal", "sole"}:  # "the file has to be" speaks of the same thing by its kind
        extra = [word for word in extra if not is_thing(word)]
    bound = later.refers or pair.together or bool(later.tags & BINDING)
    # A clause with no subject or object of its own can only go on describing the last one.
    opener = next(
        (token for token in later.tokens if "filler" not in token.tags), later.clause.tokens[0]
    )
    counted = "indefinite" in later.tags or any(value.value == 1 for value in later.values)
    if counted and not (later.refers or later.tags & {"modal", "same"} or "having" in opener.tags):
        return False
    aimed = any(
        token.text in ("for", "to") or token.tags.get("attached") == "ل" for token in later.tokens
    )
    if exclusive and not (extra and aimed):
        has_object = bool(extra) and (
            extra[0] is opener or extra[0] not in later.qualifiers and "article" in later.tags
        )
        if not extra or "having" in opener.tags or bound and len(extra) <= 2 and not has_object:
            return True
    if extra:
        named = any(word in later.qualifiers or "capital" in word.tags for word in extra)
        return (
            len(extra) <= 2 and not named and bool(later.refers or later.tags & {"total", "same"})
        )
    continues = "preposition" in opener.tags or "attached" in opener.tags
    repeated = any(among(word, earlier.words) for word in later.words)
    known = later.tags & {"article", "definite"} or any(
        value in earlier.values for value in later.values
    )
    return (
        bound or continues or earlier.single or "total" in earlier.tags or repeated and bool(known)
    )


def _same_object(pair: Pair, first: Token, second: Token, extra: list[Token]) -> bool:
    earlier, later = pair.earlier, pair.later
    own = [word for word in earlier.words if word is not first and not among(word, later.words)]
    if _share_an_object(pair, first, second):
        return True
    if not extra:
        alone = len(earlier.clause.tokens) == 1 and not earlier.refers  # "stop and start it"
        bare = alone or len(later.tokens) == 1 and "particle" in later.tags  # "off and on"
        narrower = (
            earlier.denied and not later.refers and any(word in earlier.qualifiers for word in own)
        )
        return (pair.together or not bare) and not narrower
    if earlier.denied and not own:  # "never wake me" covers every case of it
        return (
            "total" in earlier.tags
            or all(word in later.qualifiers for word in extra)
            and len(earlier.words) > 1
        )
    if any(word.told or word.tags.keys() & {"path", "address"} for word in extra):
        return False
    aims = [word for word in extra if word in later.qualifiers or "capital" in word.tags]
    objects = [word for word in extra if word not in aims]
    if aims:
        # "To Dana" and "to Lee" are two cases, and "but not to Lee" is an exception. "For the sitter" is a reason.
        contrasted = any(word in earlier.qualifiers or "capital" in word.tags for word in own)
        contrasted |= bool(own) and any(among(word, earlier.words) for word in later.qualifiers)
        excepts = (
            later.clause.link
            and "contrast" in later.clause.link.tags
            or "total" in earlier.tags - later.tags
        )
        if (
            contrasted
            or later.denied
            or excepts
            and not later.tags & {"keeping", "same"}
            or not later.refers
        ):
            return False
        if not objects:
            return True
    if (
        "same" in later.tags
        and not own
        or later.refers
        and later.tags & {"total", "same"}
        and "article" not in later.tags
    ):
        return True
    # In "turn it off quickly" the new word is no object. In "don't email her the prices" it is.
    it = any(
        t.text in ("it", "them", "its", "she", "he") or t is second and "suffixed" in t.tags
        for t in later.tokens
    )
    before = later.tokens[later.tokens.index(objects[0]) - 1]
    is_object = objects[0].tags.keys() & {"topic", "definite"} or before.tags.keys() & {
        "article",
        "indefinite",
    }
    return it and not is_object and "keeping" not in second.tags


def _share_an_object(pair: Pair, first: Token, second: Token) -> bool:
    """As in "approve and reject the claim". Undoing first, as in "stop and start it", is a restart."""
    earlier, later = pair.earlier, pair.later
    if (
        earlier.tokens[-1] is not first
        or earlier.refers
        or later.tokens[0] is not second
        or earlier.words != [first]
    ):
        return False
    definite = later.refers or later.tags & {"article", "definite", "path"}
    restarts = any(
        claim.token is first and claim.side and claim.axis in RESTARTABLE
        for claim in earlier.claims
    )
    joined = later.clause.link is not None and "joiner" in later.clause.link.tags
    return joined and (pair.together or bool(definite) and not restarts and bool(earlier.claims))


def _adds_nothing(word: Token, second: Token, later: Demand) -> bool:
    """A new word that does not make the later clause be about something else."""
    if "general" in word.tags or "unsure" in word.tags and "total" in later.tags:  # "all night"
        return True
    if (
        word is later.tokens[0]
        and word.text.isascii()
        and later.tokens[1:]
        and "article" in later.tokens[1].tags
    ):
        return True  # its verb: "store the backup unencrypted"
    if (
        second is later.denied
        and word.start < second.start
        and word.tags.keys() & {"action", "topic"}
    ):
        return True  # "send that email with no attachments"
    if (
        later.denied and "total" in later.tags
    ):  # "don't add anything": its own verb, or a mere kind of thing
        return "action" in word.tags or word in later.qualifiers and is_thing(word)
    return (
        word is later.denied
        and word.start < second.start
        and "no" in [token.text for token in later.tokens]
    )
