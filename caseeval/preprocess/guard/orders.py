"""What the user's turns order, once their negations, withdrawals and corrections are applied."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal, NamedTuple

from caseeval.preprocess.clauses import PREAMBLE, Clause, Prompt, parse
from caseeval.preprocess.contradictions import WINDOW, corrects
from caseeval.preprocess.contradictions.demands import LONGEST, Demand, counts, read_demands
from caseeval.preprocess.dates.phrases import find_dates
from caseeval.preprocess.guard.amounts import DENIALS
from caseeval.preprocess.guard.slots import listed_as
from caseeval.preprocess.lexicon import load_lexicon
from caseeval.preprocess.tokens import NOTHING, Token, any_has, is_content, token_at

# What an order rules out:
#   act     the act that it names, as "Bob must not be paid" does
#   order   that and any act on its values but one that undoes it, as a withdrawn order does
#   acts    any act on its values, as "don't pay Bob" does
#   values  even looking them up, as "not Bob" and a corrected order do
Ban = Literal["", "act", "order", "acts", "values"]

INNER_COMMA = re.compile(r"(?<=\d),(?=\d)")
PAST = re.compile("[^e]ed$")
DAY_TAGS = ("day", "weekday", "month", "numeric_date", "stamp", "ordinal", "ordinal_day", "period")
VERB_TAGS = ("action", "opposed", "topic")
LONGEST_FRAGMENT = 4  # tokens
BROAD_ACTIONS = ("edit", "switch")  # to copy is not to move
# What a lone value may correct where there is none of its kind: "at 5, sorry, 6".
STANDS_FOR = {
    "number": ("clock", "day"),
    "name": ("address", "word"),
    "address": ("name", "word"),
    "path": ("word",),
    "word": ("name", "address", "path"),
}


class Part(NamedTuple):
    """A token of an order."""

    token: Token
    written: str  # with the space and the marks before it
    kind: str = ""  # of value, if any: number, clock, day, address, path, name, word or state
    lead: str = ""  # the preposition that it follows


GAP = Part(NOTHING, "\n")


@dataclass(eq=False)
class Order:
    """A clause. One that is only a fragment, as in "pay Ann 300 and Bob 20", shares a verb."""

    verb: Token
    parts: list[Part]
    turn: int
    sentence: int
    is_a_wish: bool  # as opposed to a fact or a question
    rules_out: Ban = ""

    @property
    def values(self) -> list[Part]:
        return [part for part in self.parts if part.kind]

    @property
    def objects(self) -> list[Part]:
        """Its values, less a first word that may be its verb, and a label such as "amount"."""
        return [p for p in self.values if p.token is not self.verb and "slot" not in p.token.tags]

    def without(self, struck: list[Part]) -> list[Part]:
        """With gaps for those, and cut to LONGEST, so that a chain of corrections stays linear."""
        tokens = {part.token for part in struck}
        return [GAP if part.token in tokens else part for part in self.parts[-LONGEST:]] + [GAP]

    def names(self, token: Token) -> bool:
        return any(part.token.shares_root(token) for part in self.parts)


def is_same_act(first: Token, second: Token) -> bool:
    """As "pay" and "transfer" may be, by their topic, and "buy" and "sell" are not."""
    return not _senses(first).isdisjoint(_senses(second)) and not _are_opposed(first, second)


def _senses(verb: Token) -> set[str]:
    return {*verb.roots, *verb.actions, *verb.tags.get("topic", ())}.difference(BROAD_ACTIONS)


def _are_opposed(first: Token, second: Token) -> bool:
    sides = dict(first.tags.get("opposed", ()))
    differ = (sides.get(axis, side) != side for axis, side in second.tags.get("opposed", ()))
    return any(differ) and not first.shares_root(second)


def parse_turn(text: str) -> Prompt:
    """The comma of 0,5 ends no clause, and "300 I mean 30" has two. Stand-ins keep the spans."""
    marked = INNER_COMMA.sub("0", text)
    prompt = parse(marked, load_lexicon())
    if asides := list(_asides(prompt.clauses)):
        for start, end in asides:
            marked = marked[:start] + " " * (end - start) + marked[end:]
        prompt = parse(marked, prompt.lexicon)
    breaks = [cue.start for clause in prompt.clauses for cue in _inner_cues(clause)]
    if breaks:
        pieces = [marked[start:end] for start, end in pairwise([0, *breaks])]
        lines = [piece[:-1] for piece in pieces] + [marked[breaks[-1] :]]
        prompt = parse("\n".join(lines), prompt.lexicon)
    for at, cue in enumerate(prompt.tokens):
        if cue.text in listed_as("correcting_verbs") and _is_negated(prompt.tokens, at):
            cue.tags = {tag: cue.tags[tag] for tag in cue.tags if tag != "correction"}
    prompt.text = text
    return prompt


def _is_negated(tokens: list[Token], at: int) -> bool:
    """As in "don't wait". But "no don't wait" may be "No, don't. Wait."."""
    is_after_a_no = any_has(tokens[max(at - 4, 0) : max(at - 1, 0)], "negation", "correction")
    return token_at(tokens, at - 1).text in ("dont", "not") and not is_after_a_no


def _asides(clauses: list[Clause]) -> Iterator[tuple[int, int]]:
    """The spans that part a negation from its verb: "do not, for any reason, pay"."""
    for opening, rest in zip(clauses, clauses[2:], strict=False):
        last = opening.tokens[-1]
        is_open = last.has("negation") and last.text not in listed_as("describing")
        is_bare = "subject" not in opening.tags or "modal" in opening.tags
        is_bare = is_bare and all(map(_precedes_a_verb, opening.tokens))
        if is_open and is_bare and rest.sentence == opening.sentence and "pause" in rest.link.tags:
            yield last.end, rest.tokens[0].start


def _inner_cues(clause: Clause) -> Iterator[Token]:
    for before, cue in pairwise(clause.tokens if "correction" in clause.tags else ()):
        goes_on = cue is not clause.tokens[-1] or _calls_off(cue)
        is_apart = before.end < cue.start and is_content(before) and not cue.told
        if "correction" in cue.tags and is_apart and goes_on:
            yield cue


@dataclass
class Orders:
    """Those of the turns that it has read, in the order in which they were given."""

    given: list[Order] = field(default_factory=list)
    turns: int = 0

    def read(self, prompt: Prompt) -> None:
        self.turns += 1
        correcting = False  # after a clause such as "sorry"
        called_off: list[Order] = []  # by the clause before, as in "scratch that, 30"
        for demand in read_demands(prompt, find_dates(prompt)):
            order = self._order(demand, prompt.text, correcting)
            is_last = demand.clause is prompt.clauses[-1]
            if withdrawn := self._withdrawn(demand, order, correcting, is_last):
                correcting, called_off = True, withdrawn
                for each in withdrawn:
                    each.rules_out = "order"
            elif corrects(demand) and not order.values and order.verb is NOTHING:
                correcting = True
            elif order.values or order.verb is not NOTHING or demand.has("negation"):
                self._add(demand, order, correcting, called_off)
                correcting, called_off = False, []

    @property
    def _recent(self) -> list[Order]:
        """The latest first."""
        return self.given[: -WINDOW - 1 : -1]

    def _before(self, demand: Demand) -> Order | None:
        """The order before it in its own sentence."""
        last = self.given[-1] if self.given else None
        is_beside = last and (last.turn, last.sentence) == (self.turns, demand.clause.sentence)
        return last if is_beside else None

    def _order(self, demand: Demand, text: str, correcting: bool) -> Order:
        clause, before = demand.clause, self._before(demand)
        verb = _verb(demand, self._recent, opens=not before and not correcting)
        shares_a_lead = verb is NOTHING and "joiner" in clause.link.tags
        lead = before.values[0].lead if shares_a_lead and before and before.values else ""
        parts = list(_parts(demand, text, verb, lead))
        return Order(verb, parts, self.turns, clause.sentence, demand.orders and not clause.asks)

    def _withdrawn(
        self, demand: Demand, order: Order, correcting: bool, is_last: bool
    ) -> list[Order]:
        """What "cancel that", "forget the payment to Bob" or a last "actually no" takes back."""
        word = next(filter(_calls_off, demand.tokens), None)
        if demand.has("negation") and not (word and word.has("negation")):
            answers = not demand.has("correction") and demand.clause.link is NOTHING
            is_a_no = is_last and corrects(demand) and not demand.words and not answers
            word = demand.tokens[0] if is_a_no else None
        steps = {token.text for token in demand.tokens if token.has("sequence")}
        is_a_step = steps - listed_as("requests") or demand.clause.link.text == "and"
        if word is None or demand.clause.asks or is_a_step or demand.dated:
            return []
        if order.verb is not NOTHING and order.verb.start < word.start:
            return []
        wishes = [each for each in self._recent if each.is_a_wish and not each.rules_out]
        if not correcting and (word.actions or word.text == "cancel that"):  # it may only repeat
            wishes = [each for each in wishes if "cancel" not in each.verb.actions]
        tokens = (part.token for part in order.values[:LONGEST] if part.token is not word)
        named = [token for token in tokens if token.text not in listed_as("requests")]
        if named:
            return [each for each in wishes if all(_points_to(token, each) for token in named)]
        wishes = [each for each in wishes if each.turn == wishes[0].turn]
        if wishes and wishes[0].turn == order.turn:
            return [each for each in wishes if each.sentence == wishes[0].sentence]
        return wishes

    def _add(self, demand: Demand, order: Order, correcting: bool, called_off: list[Order]) -> None:
        before = self._before(demand)
        order.rules_out = _ban(demand, order, before)
        if order.rules_out == "act":
            order.verb = demand.denied or _ended(demand)
        if order.rules_out:
            self._take_back(demand, order)
        elif _may_correct(demand, order, correcting) and self._correct(demand, order, called_off):
            return
        elif self.given and demand.refers and order.is_a_wish:
            order.parts = _meant_by_pronouns(demand, order, self.given[-1]) + order.parts
        if before and order.verb is NOTHING:
            order.verb, order.is_a_wish = before.verb, before.is_a_wish
        self.given.append(order)

    def _take_back(self, demand: Demand, ban: Order) -> None:
        """A ban with nothing new in it, as "don't pay him", is about an earlier order."""
        named = [part.token for part in ban.objects[:LONGEST]]
        if demand.has("deadline"):  # "not until Friday" is still not now
            named = [token for token in named if token not in demand.dated]
        elif demand.has("sequence"):  # "don't tell anyone else"
            return
        is_of_any_act = ban.verb is NOTHING or ban.verb.text in listed_as("making")
        for earlier in self._recent:
            if earlier.rules_out or not all(map(earlier.names, named)):
                continue
            if ban.rules_out == "values":  # "not 300" leaves the rest of it
                earlier.parts = earlier.without([p for p in earlier.values if ban.names(p.token)])
            elif earlier.is_a_wish and (is_of_any_act or is_same_act(ban.verb, earlier.verb)):
                earlier.rules_out = "order"
            elif demand.refers:
                ban.parts = earlier.without([]) + ban.parts
            if not named:
                return

    def _correct(self, demand: Demand, order: Order, called_off: list[Order]) -> bool:
        """Rule out the order that this one corrects, and give it again with the new values."""
        candidates = [each for each in self._recent if not each.rules_out or each in called_off]
        candidates.sort(key=lambda each: -sum(each.names(part.token) for part in order.objects))
        only_amends = order.verb is NOTHING or "edit" in order.verb.actions
        for earlier in candidates:
            keeps_the_act = only_amends or is_same_act(order.verb, earlier.verb)
            replaced = _replaced(earlier, order)
            if replaced and (keeps_the_act or demand.refers):
                earlier.rules_out = "values" if keeps_the_act else "order"
                verb = earlier.verb if keeps_the_act else order.verb
                parts = earlier.without(replaced) + order.parts
                self.given.append(replace(order, verb=verb, parts=parts, is_a_wish=True))
                return True
        return False


def _verb(demand: Demand, earlier: list[Order], opens: bool) -> Token:
    """The lexicon lists few verbs, so a clause's first word is taken for one by its place."""
    tokens = demand.tokens
    if demand.clause.head is not None:
        return demand.clause.tokens[demand.clause.head]
    at = next((at for at, token in enumerate(tokens) if not _precedes_a_verb(token)), len(tokens))
    before, word, after = (token_at(tokens, at + step) for step in (-1, 0, 1))
    if word.told or word.has("number", "path", "address", "definite"):
        return NOTHING
    is_an_action = word.actions and word.ending != "s"
    if is_an_action or any(word.shares_root(each.verb) for each in earlier):
        return word
    is_a_name = word.has("attached") or (word.has("capital") and before is not NOTHING)
    if is_a_name or not is_content(word) or word in demand.dated:
        return NOTHING
    if demand.denied is word:
        return NOTHING if before.text in DENIALS and at == 1 else word
    if after.has("pronoun", "article") or (opens and (after is not NOTHING or word.has("topic"))):
        return word
    return NOTHING


def _precedes_a_verb(token: Token) -> bool:
    return token.has("negation", *PREAMBLE) and not token.told and not token.actions


def _parts(demand: Demand, text: str, verb: Token, lead: str) -> Iterator[Part]:
    """Less its negations, since a ban has to give the values that it rules out."""
    tokens, end = demand.clause.tokens, demand.clause.link.end
    for at, token in enumerate(tokens):
        kind = "" if token is verb and token.has(*VERB_TAGS) else _kind(demand, at)
        if token.has("preposition", "attached") and not token.told and kind != "state":
            lead = token.tags.get("attached", token.text)
        if "negation" not in token.tags or token.told:
            yield Part(token, text[end : token.end], kind, lead)
        end = token.end


def _kind(demand: Demand, at: int) -> str:
    tokens = demand.clause.tokens
    token = tokens[at]
    if token.told:
        return "word" if token.told == "quote" else ""
    if token in demand.dated and token.has(*DAY_TAGS):
        return "day"
    if token in demand.dated and any_has(tokens[max(at - 1, 0) : at + 2], "month"):
        return "day" if "number" in token.tags else ""
    has_a_clock = any(value.kind in ("clock", "part") for value in demand.values)
    if token in demand.dated and has_a_clock and is_content(token):
        return "clock"
    if counts(tokens, at):
        return "number"
    if not is_content(token):
        return "state" if any(claim.token is token for claim in demand.claims) else ""  # "off"
    shape = next((shape for shape in ("address", "path") if shape in token.tags), "word")
    return "name" if "capital" in token.tags else shape


def _calls_off(token: Token) -> bool:
    return not token.told and (token.text in listed_as("withdrawing") or "cancel" in token.actions)


def _points_to(token: Token, order: Order) -> bool:
    """As "Bob" and "the transfer" do to "pay Bob"."""
    return order.names(token) or is_same_act(token, order.verb)


def _ban(demand: Demand, order: Order, before: Order | None) -> Ban:
    """There is none in "it didn't come", "no onions" and "not more than 5"."""
    word = next((each for each in demand.tokens if each.has("negation") and not each.told), None)
    if word is None:
        return _without_a_negation(demand, order, before)
    if demand.clause.asks or demand.has("at_most", "at_least") or "copula" in word.tags:
        return ""
    if order.verb in demand.words and not demand.denied:  # two negations cancel
        return ""
    at = demand.tokens.index(word)
    is_modal = any_has(demand.tokens[max(at - 1, 0) : at + 2], "modal")
    if word.text in listed_as("describing") and not token_at(demand.tokens, at + 1).has("modal"):
        return ""
    if not all(map(_precedes_a_verb, demand.tokens[:at])):
        return "act" if is_modal else ""
    if demand.says(*listed_as("knowing")) or (demand.has("subject") and not is_modal):
        return ""
    if order.verb is not NOTHING:
        return "acts" if _is_addressed(order.verb) else ""
    if not order.values:
        return "acts" if demand.says("dont", "do") else ""
    is_a_limit = demand.has("sequence", "soon")  # "not before 5"
    if is_modal or is_a_limit or word.text == "ما":  # "I don't want a car"; "what is"
        return ""
    return "values"


def _without_a_negation(demand: Demand, order: Order, before: Order | None) -> Ban:
    if order.is_a_wish and _ended(demand) is not NOTHING:
        return "act"
    return "acts" if before and before.rules_out == "acts" and _lists_on(demand, order) else ""


def _ended(demand: Demand) -> Token:
    """The second verb of "stop paying"."""
    pairs = pairwise(demand.tokens)
    verbs = (verb for word, verb in pairs if _calls_off(word) and verb.ending == "ing")
    return next(verbs, NOTHING)


def _is_addressed(verb: Token) -> bool:
    """Neither "never received it" nor لا ادفع, "no, pay", tells anyone not to."""
    return verb.text.startswith("ت") if verb.is_arabic else not PAST.search(verb.text)


def _lists_on(demand: Demand, order: Order) -> bool:
    """As the last clause of "don't pay Ann or Bob" does."""
    link = demand.clause.link
    if order.verb is not NOTHING or demand.has("subject", "copula", "modal"):
        return False
    is_a_lone_thing = len(demand.tokens) == 1 and "number" not in demand.tags
    return is_a_lone_thing or link.has("alternative") or link.text in ("and", "و")


def _may_correct(demand: Demand, order: Order, correcting: bool) -> bool:
    """Some cues correct a number, time or name, and not "the delay" of "sorry for the delay"."""
    narrates = demand.has("subject") and not demand.has("modal")
    adds = "joiner" in demand.clause.link.tags or demand.says(*listed_as("adding"))
    if narrates or demand.clause.asks or (adds and not demand.has("correction")):
        return False
    cues = {token.text for token in demand.tokens if "correction" in token.tags and not token.told}
    is_brief = order.verb is not NOTHING or len(demand.tokens) <= LONGEST_FRAGMENT
    if (correcting and is_brief) or cues - listed_as("apologies"):
        return True
    is_remade = demand.says(*listed_as("making")) and (demand.refers or demand.has("slot"))
    has_words = any(part.kind == "word" for part in order.objects)
    return bool(correcting or cues or is_remade) and not adds and not has_words


def _replaced(earlier: Order, later: Order) -> list[Part]:
    """The values in whose place the later ones are said. In doubt, all that may be."""
    replaced = [part for part in earlier.parts if _are_opposed(part.token, later.verb)][:1]
    new, kinds = later.objects, {part.kind for part in earlier.values}
    for part in new[:LONGEST]:
        if earlier.names(part.token):
            continue
        fitting = (part.kind, *STANDS_FOR.get(part.kind, ())) if len(new) == 1 else (part.kind,)
        kind = next((kind for kind in fitting if kind in kinds), None)
        alike = [each for each in earlier.values if each.kind == kind]
        opposed = [each for each in earlier.parts if _are_opposed(each.token, part.token)]
        leads = [part.lead] if part.lead else ["", *(each.lead for each in alike[-1:])]
        replaced += opposed or [each for each in alike if each.lead in leads] or alike
    return replaced


def _meant_by_pronouns(demand: Demand, order: Order, last: Order) -> list[Part]:
    """In "don't pay Bob 300, pay him 30", the second clause has Bob, and not 300."""
    pronouns = [token for token in demand.tokens if token.has("pronoun", "suffixed")]
    meant = {"word"}
    if any_has(pronouns, "someone"):
        meant |= {"name", "address"}
    if not all(token.has("someone") for token in pronouns):
        meant |= {"number", "clock", "day", "path"}
    others = [part for part in last.values if part.kind not in meant]
    return last.without(others + _replaced(last, order))
