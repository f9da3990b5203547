"""Whether the user's answer to a clarifying question settles what was found."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, cast

from caseeval.preprocess.clauses import Clause, Prompt, parse
from caseeval.preprocess.contradictions import contradictions
from caseeval.preprocess.dates.clocks import DAY_PARTS, Clock, Parts, names_a_day
from caseeval.preprocess.dates.phrases import find_dates
from caseeval.preprocess.dates.resolution import meets, resolve, with_days
from caseeval.preprocess.missing import (
    NAME_TAGS,
    NAMES_THAT_ARE_FILLERS,
    is_dual,
    recipient_of,
    says_which,
    vague_quantities,
)
from caseeval.preprocess.morphology import listed, spell
from caseeval.preprocess.tokens import BREAKS, Token, any_has, is_content, is_thing
from caseeval.preprocess.tools import EVERYDAY_TOPICS, Needs
from caseeval.preprocess.verdict import Finding

TIME = "date_time_ambiguity"
MOST_CONFLICTS = 20  # that one answer settles, since each takes a pass over the request


EVASION = re.compile(
    r"""\b (?:
      (?: dont | do\ not | cant | cannot ) \ (?: \w+\ )? (?: know | care | remember | decide )
    | not\ sure | no\ (?: idea | clue ) | idk | dunno | unsure | whatever | never\ ?mind
    | you\ (?: decide | choose | pick ) | up\ to\ you | doesnt\ matter | forget\ it
    | ^ stop (?= \W* $ )
    | (?: لا | ما | مش | مو | لست ) \ ? (?: [اب]عرف | عارفه? | ادري | اعلم | متاكد | يهم | مهم )
    | مدري | ما?عرفش | كيفك | براحتك
    ) \b""",
    re.VERBOSE,
)
# These go with any answer: "3pm works", "12 would be great".
PLEASANTRIES = frozenset(
    listed("works work fine good great free available suits best say think sounds need مناسب تمام")
)


BY_PLACE = frozenset(listed("first former second latter last الاول الاولي الثاني الثانيه الاخير"))
VALUE_TAGS = ("number", "clock", "day", "weekday", "month", "numeric_date", "stamp")


LONGEST_NAME = 4  # words
ARABIC_NAME_TAGS = NAME_TAGS | set(listed("attached definite suffixed namelike whole"))
NO_NAME = listed("someone vague few some number day weekday soon part clock path")
INTERJECTIONS = frozenset(listed("yeah yep lol huh nice cool great good bye نعم ايوه اه تمام حسنا"))
NAMING = listed("name recipient address email اسم اسمه اسمها المستلم")
# A range, a bound, or a number below zero.
NO_EXACT_COUNT = re.compile(
    r"""
      \b (?: between | at\ (?: least | most ) | up\ to | (?: more | less | fewer )\ than
           | بين | (?: اكثر | اقل )\ من | علي\ (?: الاقل | الاكثر ) ) \b
    | \d \ (?: to | الي ) \ \d | (?: ^ | \s ) - \d | ^ (?: over | under ) \ \d
    """,
    re.VERBOSE,
)
CORRECTION = re.compile(
    r"\b (?: no,? \ wait | i \ mean | make \ (?: it | that ) | اقصد ) \b", re.VERBOSE
)


OF_THE_DAY = DAY_PARTS | set(listed("month year period shift moved offset unit unclear soon"))
OF_THE_HOUR = frozenset(listed("clock meridiem padded oclock fraction zone"))
MOMENTS = frozenset({"stamp", "now", "offset", "ahead"})  # these need nothing that came before


class Answer:
    def __init__(self, text: str, request: Prompt) -> None:
        self.request = request
        self.prompt = parse(text, request.lexicon)
        self.dates = find_dates(self.prompt)
        dated = {token for when in self.dates for token in when.among(self.prompt.tokens)}
        self.undated = [token for token in self.prompt.tokens if token not in dated]

    @property
    def evades(self) -> bool:
        """As "I don't know" and a question in return do."""
        clauses = self.prompt.clauses
        only_asks = all(clause.asks for clause in clauses)
        own_words = " ".join(token.text for token in self.prompt.tokens if not token.told)
        return only_asks or bool(EVASION.search(spell(own_words)))

    @property
    def restates(self) -> bool:
        """It gives an order of the request again."""
        return not _actions(self.prompt).isdisjoint(_actions(self.request))

    @property
    def is_aside(self) -> bool:
        """Its number or date belongs to something else: "I have 2 cats", "nice weather today"."""
        known = {root for token in self.request.tokens if is_content(token) for root in token.roots}
        words = [token for token in self.undated if _is_a_subject(token)]
        if self.restates or any(not known.isdisjoint(word.roots) for word in words):
            return False
        is_a_statement = self.prompt.has("subject", "copula") and not self.prompt.has("modal")
        return len(words) > (0 if is_a_statement else 1)


class Inquiry:
    def __init__(
        self, request: Prompt, findings: list[Finding], now: datetime | None, needs: Needs
    ) -> None:
        self.request, self.findings, self.now, self.needs = request, findings, now, needs
        dates, tokens = find_dates(request), request.tokens
        open_starts = {finding.span[0] for finding in self._open(TIME)}
        completed = zip(dates, with_days(request, dates), strict=True)
        left_open = (parts for when, parts in completed if tokens[when.first].start in open_starts)
        self.time = next(left_open, Parts())  # all that is known so far of the time left open

    def hear(self, text: str) -> None:
        """Settle what this answer supplies. A contradiction is asked alone, so it comes first."""
        answer = Answer(text, self.request)
        if answer.evades:
            return
        conflicts = self._open("contradiction")[:MOST_CONFLICTS]
        picked = [each for each in conflicts if picks_a_side(answer, self.request, each.span)]
        self._settle(picked, f"settled by the answer: {text.strip()}", text.strip())
        if self._open(TIME):
            self._hear_time(answer)
        if conflicts and not answer.restates:
            return
        unaddressed = self._open("missing_recipient")
        recipient = recipient_in(answer) if unaddressed else None
        if recipient:
            self._settle(unaddressed, f"the recipient is {recipient}", recipient)
        vague = self._open("missing_scope")
        scope = scope_in(answer) if vague else None
        if scope and scope != recipient:
            self._settle(vague[:1], f"this means {scope}", scope)
        uncounted = self._open("underspecified_quantity")
        numbers = quantities(answer) if uncounted else []
        if len(numbers) == 1 and self._are_one_amount(uncounted):
            numbers *= len(uncounted)
        for finding, number in zip(uncounted, numbers, strict=False):
            self._settle([finding], f"the quantity is {number}", number)

    def _hear_time(self, answer: Answer) -> None:
        before, self.time = self.time, joined(self.time, answer)
        reading = resolve(self.time, self.now)
        if self.time is not before and meets(reading, self.needs):
            self._settle(self._open(TIME), reading.reason, reading.value)

    def _are_one_amount(self, vague: list[Finding]) -> bool:
        """As both marks are in "a few more pens", with no noun between them."""
        between = self.request.text[vague[0].span[1] : vague[-1].span[0]]
        return len(between.split()) < len(vague)

    def _open(self, kind: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.blocks and finding.kind == kind]

    def _settle(self, settled: Iterable[Finding], reason: str, value: object) -> None:
        done = set(map(id, settled))
        self.findings = [
            replace(each, reason=reason, value=value, blocks=False) if id(each) in done else each
            for each in self.findings
        ]


def _actions(prompt: Prompt) -> set[str]:
    return {action for token in prompt.tokens if not token.told for action in token.actions}


def _is_a_subject(token: Token) -> bool:
    is_a_value = token.has("number", "meridiem", "stop", "slot")
    return is_content(token) and not is_a_value and token.text not in PLEASANTRIES


class Sign(NamedTuple):
    """One thing that a side asks for or rules out."""

    sort: str  # "act", "name", or one of VALUE_TAGS
    what: Hashable
    negated: bool


def picks_a_side(answer: Answer, whole: Prompt, span: tuple[int, int]) -> bool:
    """Of "delete it but keep it", as "keep it", "don't delete it" and "the first" do."""
    reply = answer.prompt
    if reply.has("alternative") or any(contradictions(reply, answer.dates)):
        return False
    words = [token for token in reply.tokens if is_content(token) or token.text in BY_PLACE]
    words = [token for token in words if token.text not in ("one", "option", "الخيار")]
    if len(words) == 1 and words[0].text in BY_PLACE:
        return True
    sides = _sides(whole, span)
    said = _signs(reply.tokens)
    picked = {side for sign in said for side in _picked(sign, sides)}
    if len(picked) == 1:
        return answer.restates or not answer.is_aside or len(words) <= 2
    if picked:  # "Delete it, and keep the rest" has both words and no conflict.
        return answer.restates and any(not word.has("action", "opposed") for word in words)
    return _gives_a_new_value(said, sides) and not answer.is_aside


def _sides(whole: Prompt, span: tuple[int, int]) -> tuple[set[Sign], set[Sign]]:
    """What only the first side says and what only the second does, of sorts that both speak of."""
    start, end = span
    inside = ([t for t in clause.tokens if start <= t.start < end] for clause in whole.clauses)
    parts = [tokens for tokens in inside if tokens]
    if len(parts) < 2:
        parts = [[token] for tokens in parts for token in tokens] or [[]]
    links = {clause.tokens[0]: clause.link for clause in whole.clauses}
    first, second = (
        _signs([links[tokens[0]], *tokens] if tokens and tokens[0] in links else tokens)
        for tokens in (parts[0], parts[-1])
    )
    first, second = first - second, second - first
    sorts = {sign.sort for sign in first} & {sign.sort for sign in second}
    sorts = sorts - {"name"} or sorts  # where acts or values conflict, names pick neither
    return (
        {sign for sign in first if sign.sort in sorts},
        {sign for sign in second if sign.sort in sorts},
    )


def _signs(tokens: Iterable[Token]) -> set[Sign]:
    found: set[Sign] = set()
    negated = False
    for token in tokens:
        if token.has("negation", "without"):
            negated = True
        elif token.has(*BREAKS):
            negated = False
        acts = (*token.tags.get("opposed", ()), *token.actions)
        values = [Sign(tag, token.tags[tag], negated) for tag in VALUE_TAGS if tag in token.tags]
        if "keeping" in token.tags:
            acts += ("keep",)
        found.update(values, (Sign("act", act, negated) for act in acts))
        if is_content(token) and not acts and not values:
            found.update(Sign("name", root, negated) for root in token.roots)
    return found


def _picked(sign: Sign, sides: tuple[set[Sign], set[Sign]]) -> set[int]:
    """To rule out one side is to pick the other."""
    agreed = {at for at, side in enumerate(sides) if sign in side}
    denied = sign._replace(negated=not sign.negated)
    return agreed or {1 - at for at, side in enumerate(sides) if denied in side}


def _gives_a_new_value(said: set[Sign], sides: tuple[set[Sign], set[Sign]]) -> bool:
    """As "make it 5" does, where the conflict is between 3 and 4."""
    disputed = {sign.sort for sign in sides[0]}.intersection(VALUE_TAGS)
    return any(sign.sort in disputed and not sign.negated for sign in said)


def recipient_in(answer: Answer) -> str | None:
    """As in "Omar", "to my boss", "it's ann@example.org" and "send it to Lee"."""
    if any(token.text in ("or", "او") and not token.told for token in answer.prompt.tokens):
        return None
    for clause in answer.prompt.clauses:
        if "negation" in clause.tags or clause.asks:
            continue
        addresses = [token for token in clause.tokens if "address" in token.tags]
        words = addresses[:1] or _sent_to(clause) or _named(clause)
        if words:
            return answer.prompt.written(words[0], words[-1])
    return None


def _sent_to(clause: Clause) -> list[Token]:
    if "send" not in clause.actions:
        return []
    word, definite = recipient_of(clause)
    return [word] if definite else []


def _named(clause: Clause) -> list[Token]:
    """The clause is a name and little else."""
    tokens = [token for token in clause.tokens if token.text not in NAMING]
    words = [token for token in tokens if is_content(token) or _is_a_name_too(token)]
    if not 0 < len(words) <= LONGEST_NAME or any_has(words, *NO_NAME):
        return []
    goes_on = any_has(tokens[tokens.index(words[0]) :], "copula", "subject", "article")
    narrates = "subject" in clause.tags and not clause.tags & {"modal", "correction", "copula"}
    if goes_on or narrates:
        return []
    if any_has(words, "person", "me"):
        return words
    if clause.actions and len(words) > 1:
        return []
    return words if _look_like_a_name(words) else []


def _is_a_name_too(token: Token) -> bool:
    is_capitalised = "capital" in token.tags and token.text in NAMES_THAT_ARE_FILLERS
    return is_capitalised or token.has("me", "namelike")


def _look_like_a_name(words: list[Token]) -> bool:
    """Any unknown word may be one, alone. Several must have capitals, where there are any."""
    if any(word.text in INTERJECTIONS for word in words):
        return False
    if words[0].is_arabic:
        is_lone = len(words) == 1 and not words[0].has("definite", "action")
        return is_lone or all(word.tags.keys() <= ARABIC_NAME_TAGS for word in words[:3])
    if all("capital" in word.tags for word in words):
        return all(word.tags.keys() <= NAME_TAGS or _is_a_name_too(word) for word in words[:1])
    return not any(word.tags for word in words) and len(words) <= 2


def scope_in(answer: Answer) -> str | None:
    """As in "/tmp/old", "the ones from 2020" and "the budget review"."""
    for clause in answer.prompt.clauses:
        if "negation" in clause.tags or clause.asks:
            continue
        paths = [token for token in clause.tokens if "path" in token.tags]
        words = paths or _described(clause, answer)
        if words:
            return answer.prompt.written(words[0], words[-1])
    return None


def _described(clause: Clause, answer: Answer) -> list[Token]:
    orders = bool(clause.actions) and not is_thing(clause.from_verb[0])
    if orders and not answer.restates:
        return []
    words = clause.from_verb[1:] if orders else clause.tokens
    words = [word for word in words if word.text not in INTERJECTIONS]
    names_things = any(is_thing(word) or word.text in ("one", "ones", "those") for word in words)
    has_other_subject = any(set(word.tags.get("topic", ())) - EVERYDAY_TOPICS for word in words)
    is_a_statement = any_has(words[1:], "copula") or "subject" in clause.tags
    is_off_topic = (has_other_subject or is_a_statement) and not (names_things or orders)
    return words if says_which(words) and not is_off_topic else []


def quantities(answer: Answer) -> list[float]:
    """The exact numbers of "12", "a dozen pens and two pads" or قلمين; none for "about 12"."""
    is_vague = any(vague_quantities(answer.prompt, answer.dates, {}, needed=True))
    if is_vague or answer.is_aside or NO_EXACT_COUNT.search(spell(answer.prompt.text)):
        return []
    affirming = [clause for clause in answer.prompt.clauses if "negation" not in clause.tags]
    affirmed = {token for clause in affirming for token in clause.tokens}
    counts = [token for token in answer.undated if "number" in token.tags or is_dual(token)]
    numbers = [float(token.tags.get("number", 2)) for token in counts if token in affirmed]
    if CORRECTION.search(spell(answer.prompt.text)) and len(numbers) < 3:
        every = [token.tags["number"] for token in answer.undated if "number" in token.tags]
        numbers = [float(number) for number in every[-1:]] or numbers
    return [int(number) if number.is_integer() else number for number in numbers]


def joined(known: Parts, answer: Answer) -> Parts:
    """What the answer says replaces what was `known` of the day, or of the hour."""
    said = _said(answer)
    if not said:
        return known
    dropped = {"hedge", "length"}
    if names_a_day(said) or MOMENTS & said.keys():
        dropped |= OF_THE_DAY - _narrowed(known, said)
    if "clock" in said or "stamp" in said:
        dropped |= OF_THE_HOUR
    if said.get("unit") in ("hour", "minute") or "now" in said:
        dropped |= {*OF_THE_HOUR, "part"}
    kept = {name: value for name, value in known.items() if name not in dropped}
    return cast(Parts, kept) | said


def _narrowed(known: Parts, said: Parts) -> set[str]:
    """What still holds: "Tuesday" is a day of "next week", and "the 5th" one of "in May"."""
    if "weekday" in said and known.get("period") == "week" and "shift" not in said:
        return {"period", "shift"}
    if "date" in said and "month" not in said:
        return {"month", "year", "period", "shift"} if "weekday" not in known else set()
    return set()


def _said(answer: Answer) -> Parts:
    """Asked for a time, "3" is one, and so is "pm"."""
    if answer.is_aside or answer.prompt.has("negation", "alternative"):
        return {}
    parts: Parts = {}
    for when in answer.dates:
        if "length" not in when.parts or "ahead" in when.parts:
            parts = when.parts | parts
    for token in answer.undated if "clock" not in parts else ():
        if "meridiem" in token.tags and not answer.prompt.has("subject"):
            parts["meridiem"] = token.tags["meridiem"]
        elif token.tags.get("number") in range(1, 24) and not answer.restates:
            parts["clock"] = Clock(int(token.tags["number"]), 0)
    return parts
