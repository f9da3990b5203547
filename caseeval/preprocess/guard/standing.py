"""Whether the orders that gave a call its values still stand."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from functools import cached_property, lru_cache
from itertools import combinations, pairwise

from caseeval.preprocess.clauses import language_of
from caseeval.preprocess.contradictions import WINDOW
from caseeval.preprocess.guard.evidence import Conversation, Evidence
from caseeval.preprocess.guard.grounding import Grounds
from caseeval.preprocess.guard.orders import VERB_TAGS, Order, Orders, Part, is_same_act, parse_turn
from caseeval.preprocess.guard.slots import Objection, Slot, Value, listed_as, name_words, words_of
from caseeval.preprocess.lexicon import Tags, Word, load_lexicon
from caseeval.preprocess.tokens import BREAKS, FUNCTION_WORDS, NOTHING, Token, split_chunk, tokenize

# Two clauses that a call could mix up both have one of these, or are of one shape.
RIVALS = ("number", "clock", "day", "weekday", "address", "path")
STOP, BREAK, NAME = ".", ",", "name"

Given = frozenset[int]  # some of the call's values, by their place
Role = Callable[[Part], object]
# Two ways in which values of two orders answer to each other. Any noun is a word, so a word
# answers only to one that follows the same preposition.
ROLES: tuple[Role, ...] = (
    lambda part: part.kind != "word" and part.kind,
    lambda part: part.kind and (part.kind, part.lead),
)


class Memory:
    def __init__(self) -> None:
        self._evidence: Evidence | None = None
        self._sources = 0  # that are in the evidence
        self._glance = _Glance()
        self._orders = Orders()
        self._tokens: list[Token] = []  # of the turns that are in the orders

    def evidence(self, said: Conversation, now: datetime | None, zone: tzinfo | None) -> Evidence:
        new = "\n".join(said.sources[self._sources :])
        self._sources = len(said.sources)
        if self._evidence is None:
            self._evidence = Evidence(new, now, zone)
        elif new:
            self._evidence = self._evidence.followed_by(new)
        return self._evidence

    def orders(self, said: Conversation, values: list[Value]) -> list[Order]:
        """None until they could stop a call, since reading them doubles the time of a check."""
        for wish in said.wishes[self._glance.turns :]:
            self._glance.read(wish)
        if not self._glance.has_a_cue and not self._glance.may_mix(values):
            return []
        self._read_orders(said)
        return self._orders.given

    def language(self, said: Conversation) -> str:
        self._read_orders(said)
        return language_of(self._tokens)

    def _read_orders(self, said: Conversation) -> None:
        for wish in said.wishes[self._orders.turns :]:
            prompt = parse_turn(wish)
            if wish in said.turns:
                self._tokens += prompt.tokens
            else:  # a proposal is an order once the user has agreed to it
                for clause in prompt.clauses:
                    clause.asks = False
            self._orders.read(prompt)


class _Glance:
    """What the words of the user's turns show, without their grammar."""

    def __init__(self) -> None:
        self.turns = 0
        self.has_a_cue = False  # some word may rule an order out
        self.clauses: dict[object, int] = {}  # how many have each of the RIVALS, and each shape
        self.words: dict[object, set[str]] = {}  # by the same

    def read(self, text: str) -> None:
        self.turns += 1
        chunks = text.replace("\n", " . ").split()
        words = [word for chunk in chunks for word in _words(chunk)]
        texts = {word for _, word in words}
        self.has_a_cue |= any(cue <= texts for chunk in chunks for cue in _cues(chunk))
        clause: dict[str, set[str]] = {}
        for (before, _), (sign, word) in pairwise([(STOP, ""), *words, (STOP, "")]):
            if sign in (STOP, BREAK):
                self._add(clause)
                clause = {}
            elif sign and (before, sign) != (STOP, NAME):
                clause.setdefault(sign, set()).add(word)

    def _add(self, clause: dict[str, set[str]]) -> None:
        """Its shape is its prepositions, and whether it has a name."""
        shape = frozenset(clause).difference(RIVALS)
        for sign, words in clause.items():
            self.words.setdefault(shape if sign in shape else sign, set()).update(words)
        for rival in {shape if sign in shape else sign for sign in clause}:
            self.clauses[rival] = self.clauses.get(rival, 0) + 1

    def may_mix(self, values: list[Value]) -> bool:
        """Whether two clauses have rival words, and the call leaves one of them out."""
        repeated = [sign for sign, clauses in self.clauses.items() if clauses > 1]
        if len(values) < 2 or not repeated:
            return False
        used = set(words_of(" ".join(str(value) for _, value in values)))
        return not all(self.words[sign] <= used for sign in repeated)


@lru_cache(50_000)
def _words(chunk: str) -> list[tuple[str, str]]:
    """Each with its sign."""
    return [(_sign(word), word.text) for _, _, word in split_chunk(chunk, load_lexicon())]


@lru_cache(50_000)
def _cues(chunk: str) -> list[set[str]]:
    """For each cue that may start in this chunk, the other words that it needs."""
    words = [piece.word for piece in split_chunk(chunk, load_lexicon())]
    phrases = [set(rest) for word in words for rest, tags in word.phrases if _is_a_cue("", tags)]
    return [set()] if any(_is_a_cue(word.text, word.tags) for word in words) else phrases


def _is_a_cue(text: str, tags: Tags) -> bool:
    is_listed = text in listed_as("withdrawing") or text in listed_as("making")
    is_tagged = "negation" in tags or "correction" in tags
    return is_listed or is_tagged or "cancel" in tags.get("action", ())


def _sign(word: Word) -> str:
    if not BREAKS.isdisjoint(word.tags):
        return STOP if "stop" in word.tags else BREAK
    if "preposition" in word.tags:
        return "particle" if word.text in ("on", "off") else word.text
    is_a_name = "capital" in word.tags and FUNCTION_WORDS.isdisjoint(word.tags)
    otherwise = NAME if is_a_name else word.tags.get("attached", "")
    return next((tag for tag in RIVALS if tag in word.tags), otherwise)


@dataclass
class Standing:
    """Those values of a call that somebody gave, held against the user's orders."""

    orders: Sequence[Order]
    grounds: Grounds
    values: list[Value]
    _known: dict[str, Given] = field(default_factory=dict)  # by the text that gives them

    def breaches(self) -> Iterator[Objection]:
        if any(order.rules_out for order in self.orders) and not self._abstains():
            bans = (order for order in self._live if self._forbids(order))
            latest = {(ban.rules_out, self._gives(ban), self._is_the_act(ban)): ban for ban in bans}
            for ban in latest.values():
                yield from self._ruled_out(ban)
        if len(self.values) > 1 and len(self.orders) > 1:
            yield from self._breaches(self._mixed(), "“{}” was given with other values")

    def _breaches(self, places: Given, reason: str) -> Iterator[Objection]:
        for slot, value in (self.values[at] for at in sorted(places)):
            yield Objection(slot, slot.kind, reason.format(str(value)[:80]))

    def _ruled_out(self, ban: Order) -> Iterator[Objection]:
        said = self._given_by_any(self._live)  # by the user, and not by a tool or a default
        standing = [order for order in self._live if not order.rules_out]
        if said and self._gives(ban) == said:
            later = set(self._live[self._live.index(ban) :])
            standing = [each for each in standing if self._overrides(each, ban, each in later)]
        ruled_out = self._gives(ban) - self._given_by_any(standing)
        yield from self._breaches(ruled_out, "the user ruled out “{}”")
        if not said and self._is_the_act(ban) and not any(map(self._is_the_act, standing)):
            tool = Slot((self.grounds.tool,), {})
            yield Objection(tool, "contradiction", "the user ruled it out")

    def _abstains(self) -> bool:
        """The call may be how a ban is carried out, as with `notify=False`."""
        bans = [order for order in self._live if order.rules_out == "acts"]
        banned = {root for ban in bans for part in ban.parts for root in part.token.roots}
        return any(
            value is False and banned.intersection(slot.words) for slot, value in self.values
        )

    def _forbids(self, order: Order) -> bool:
        """To look Bob up is not to pay him, and to cancel is how a payment is taken back."""
        if not order.rules_out:
            return False
        if order.rules_out == "values" or self._is_the_act(order):
            return True
        if order.rules_out == "act" or self._looks:
            return False
        return order.rules_out == "acts" or not self._undoes

    def _overrides(self, order: Order, ban: Order, is_later: bool) -> bool:
        """In "don't delete it, read it", the order to read does not let it be deleted."""
        if ban.rules_out == "values":
            return is_later
        if not is_later:
            return ban.verb is not NOTHING and not self._is_the_act(ban)
        return self._is_the_act(order) or (order.is_a_wish and not order.verb.has(*VERB_TAGS))

    def _mixed(self) -> Given:
        """Of "pay Ann 300 and Bob 20", a call takes Bob from one order and 300 from the other."""
        wishes = [order for order in self.orders if order.is_a_wish and not order.rules_out]
        for role in ROLES:
            repeated = Counter(own for order in wishes for own in _roles(order, role))
            if sum(count > 1 for count in repeated.values()) < 2:
                continue
            live = set(self._live)
            givers = [order for order in wishes if order in live and self._gives(order)]
            for first, second in combinations(givers[-2 * WINDOW :], 2):
                taken = self._taken_across(first, second, role)
                answers = [order for order in givers if order.turn > second.turn]
                is_whole = any(taken <= self._gives(order) for order in givers)
                if not is_whole and not taken <= self._given_by_any(answers):
                    return taken
        return Given()

    def _taken_across(self, first: Order, second: Order, role: Role) -> Given:
        """Where both orders fill two roles, and the call takes each role from only one."""
        shared = _roles(first, role) & _roles(second, role)
        if len(shared) < 2:
            return Given()
        own = {each: self._given_as(first, role, each) - self._gives(second) for each in shared}
        other = {each: self._given_as(second, role, each) - self._gives(first) for each in shared}
        if any(own[each] and other[each] for each in shared):  # "weight 150 and height 70"
            return Given()
        if not any(own.values()) or not any(other.values()):
            return Given()
        return Given().union(*own.values(), *other.values())

    def _given_as(self, order: Order, role: Role, one: object) -> Given:
        rest = order.without([part for part in order.parts if role(part) == one])
        return self._gives(order) - self._given_by(rest)

    def _gives(self, order: Order) -> Given:
        return self._given_by(order.parts) & self._needing_words

    def _given_by_any(self, orders: Sequence[Order]) -> Given:
        return Given().union(*map(self._gives, orders))

    def _given_by(self, parts: list[Part]) -> Given:
        text = "".join(part.written for part in parts)
        if text not in self._known:
            whole = self.grounds.evidence
            holds = Grounds(Evidence(text, whole.clock, whole.zone), self.grounds.tool).hold
            self._known[text] = Given(at for at, own in enumerate(self.values) if holds(*own))
        return self._known[text]

    @cached_property
    def _needing_words(self) -> Given:
        """Free text and defaults are in no order, and what is to be left out may be in a ban."""
        sparing = listed_as("sparing")
        places = (at for at, own in enumerate(self.values) if sparing.isdisjoint(own.slot.words))
        return Given(places) - self._given_by([])

    @cached_property
    def _live(self) -> Sequence[Order]:
        """From the last order that asks for just this call, which outranks all before it."""
        for at, order in reversed(list(enumerate(self.orders))):
            is_for_this_tool = order.is_a_wish and not order.rules_out and self._is_the_act(order)
            if is_for_this_tool and self._gives(order) == self._needing_words:
                return self.orders[at:]
        return self.orders

    @cached_property
    def _name(self) -> list[Token]:
        words = name_words(self.grounds.tool.rpartition(".")[2])
        return tokenize(" ".join(words), load_lexicon()) or [NOTHING]

    @property
    def _looks(self) -> bool:
        return self._name[0].text in listed_as("looking")

    @property
    def _undoes(self) -> bool:
        return self._name[0].text in listed_as("undoing")

    def _is_the_act(self, order: Order) -> bool:
        """Neither get_payment nor cancel_payment pays."""
        verbs = self._name[:1] if self._looks or self._undoes else self._name
        return any(is_same_act(order.verb, verb) for verb in verbs)


def _roles(order: Order, role: Role) -> set[object]:
    return set(filter(None, map(role, order.parts)))
