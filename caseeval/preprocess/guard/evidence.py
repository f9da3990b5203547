"""Which messages can vouch for a value, in OpenAI's shape or Anthropic's, and all that they give.

Each kind of thing is read only if some value needs it.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from functools import cached_property
from typing import Any

from caseeval.errors import InputError, not_one_of
from caseeval.preprocess.dates.clocks import Cursor, When
from caseeval.preprocess.guard.amounts import Amounts, as_decimals, plain_number, quantities
from caseeval.preprocess.guard.literals import EMAIL, Literals, without_literals
from caseeval.preprocess.guard.reading import Reading
from caseeval.preprocess.guard.slots import listed_as, words_of
from caseeval.preprocess.guard.texts import Wording
from caseeval.preprocess.guard.times import Calendar, Dated, read_dates, stated_today, written_out
from caseeval.preprocess.lexicon import load_lexicon
from caseeval.preprocess.morphology import spell
from caseeval.preprocess.settings import check_prompt
from caseeval.preprocess.tokens import Token

ROLES = ("system", "developer", "user", "assistant", "tool", "function")
ASK_USER = "ask_user"  # the result of this tool is a turn of the user's
FAILURE = re.compile(
    r"""
      error (?! "? \s* : \s* (?: null | false ) ) | exception | traceback
    | \b (?: fail\w* | invalid | unknown | denied | rejected | cannot | can't | couldn't | unable
           | no | not | nothing | doesn't | خطأ | تعذر | فشل | لا | لم | غير ) \b
    | : \s* \[\]  # a search that found nothing
    """,
    re.IGNORECASE | re.VERBOSE,
)
OPENING = 200  # characters of a result in which it says that it failed
WHOLE_VALUE = re.compile(r"[\w/~] (?: (?: [\w@.+/\\:~-] | ,(?<=\d,)(?=\d) )* \w )?", re.VERBOSE)
ADDITION = re.compile(r"\b (?: and | also | then ) \b .*", re.VERBOSE | re.IGNORECASE | re.DOTALL)
NAMED = re.compile(
    r"(?<= \b to \  ) [A-Z]\w+ | (?<= \b [إا]لى \  ) \w+ | (?<!\S) \S* [@/] \S+", re.VERBOSE
)

# What follows is named only to be spared: "not to Bob", "but keep notes.txt".
RULED_OUT = re.compile(
    r"""
    \b (?: not | except | instead \s of | rather \s than | keep | وليس | ليس | مش | مو | عدا | بدل
         | (?: don['’]?t | do \s not | never ) \s
           (?: send | e?mail | text | tell | cc | delete | remove )
         | و?لا \s (?: ترسل | تبعت | تخبر | تحذف | تمسح ) \w* )
    (?: \s (?: it | this ) )? (?: \s (?: to | for | إلى | الى ) )? \ [^\s,;،]+
    """,
    re.VERBOSE | re.IGNORECASE,
)
DENIED_TIME = re.compile(
    r"""
    (?<! why\  ) \b (?: not | instead \s of | rather \s than | و?ليس | مش | مو | بدل )
    (?: \ (?: at | on | الساعة | يوم ) )? \ (?! later | earlier | before | after ) [\w:]+
    (?: \ [ap]m \b )?
    """,
    re.VERBOSE | re.IGNORECASE,
)
# A number that names a thing, or its place in a list, is no count and no sum of money.
LABELLING_NUMBER = re.compile(
    r"""
      \# \ ? \d+
    | \b (?! usd | eur | gbp | sar | aed ) [a-z]{2,8} - \d+
    | \b (?: (?: for | of | on | in | my | the ) \ (?: order | invoice | ticket | bill )
           | room | floor | gate | flight | id | version | رقم | (?: لل | ال )? غرفه )
      \ \d+ (?! [.,]?\d | \ ? (?: [$€£] | k\b | dollar | euro | pound | buck | riyal
                                | dirham | dinar | usd | eur | gbp | sar | aed ) )
    | \b account \ \d{6,}
    | \b \d+ (?: st | nd | rd | th ) \b
    | ^ \d\d? [.)] \ (?= \w )
    | (?<![\w.,]) (?: \+\d [\d\ ()-]{7,18} | \d{3} - 0\d{3} | \(? \d{3} \)? [\ -] \d{3} - \d{4} )
    """,
    re.VERBOSE | re.MULTILINE,
)
# Spelled plainly, this preposition is the name Ali.
ARABIC_ON = re.compile(r"(?<! لى\  ) \b على \b (?= \ \w )", re.VERBOSE)
BROKEN_PLURAL = re.compile("ا..ا.ا")  # أقلامًا, أوراقًا
FILE_IN_FOLDER = re.compile(
    r"""(?<!\S) ( [\w-]+ \. [a-z]\w{0,4} ) \ (?: in | from | under | inside | في | من )
    (?: \ the )? \ ( ~? / [^\s,;،]* [\w] )""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Conversation:
    turns: tuple[str, ...]  # the user's own
    wishes: tuple[str, ...]  # those, and what the user agreed to
    sources: tuple[str, ...]  # those, the system's turns and tools' results

    def answered(self, answer: str) -> "Conversation":
        return Conversation((*self.turns, answer), (*self.wishes, answer), (*self.sources, answer))


@dataclass(frozen=True)
class _Call:
    name: str
    values: str  # those of its arguments, a line each


@dataclass
class Reader:
    """Of a conversation that only grows, it reads each message once."""

    messages: int = 0  # read so far
    turns: list[str] = field(default_factory=list)
    wishes: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    calls: dict[str, _Call] = field(default_factory=dict)  # by id
    proposal: list[str] = field(default_factory=list)  # what a "yes" would agree to
    proposed: set[str | float] = field(default_factory=set)  # every value in a call so far

    def read(self, request: Any) -> Conversation:
        """Read a prompt, or a list of messages."""
        if isinstance(request, str):
            check_prompt(request)
            return Conversation((request,), (request,), (request,))
        if not isinstance(request, list | tuple):
            raise InputError("A request is text, or a list of {role, content} messages.")
        for message in request[self.messages :]:
            self.messages += 1
            where = f"request, message {self.messages}"
            if not isinstance(message, Mapping) or "role" not in message:
                raise InputError(f"{where}: give it as {{role, content}}.")
            if message["role"] not in ROLES:
                raise InputError(f"{where}: {not_one_of('role', message['role'], ROLES)}")
            try:
                self._message(message)
            except RecursionError:
                raise InputError(f"{where}: it is nested too deeply.") from None
        return Conversation(tuple(self.turns), tuple(self.wishes), tuple(self.sources))

    def _message(self, message: Mapping[str, Any]) -> None:
        role, content = message["role"], message.get("content")
        if role == "assistant":
            self._assistant(message)
        elif role in ("tool", "function"):
            self._result(message.get("tool_call_id"), message)
        elif role == "user":
            for block in _blocks(content, "tool_result"):
                self._result(block.get("tool_use_id"), block)
            self._user(_text(content))
        else:
            self.sources.append(_text(content))

    def _assistant(self, message: Mapping[str, Any]) -> None:
        content = message.get("content")
        self.proposal = [_text(content)]
        for use in [*_blocks(message.get("tool_calls")), *_blocks(content, "tool_use")]:
            function = use["function"] if isinstance(use.get("function"), Mapping) else use
            arguments = function.get("arguments", function.get("input"))
            call = _Call(str(function.get("name")), _plain(arguments))
            self.calls[str(use.get("id"))] = call
            self.proposal.append(call.values)
            self.proposed |= _values_in(call.values)

    def _user(self, text: str) -> None:
        if not text:
            return
        if self.proposal and _agrees(text) and not _amends(text, "\n".join(self.proposal)):
            self.sources += self.proposal
            self.wishes.append(" ".join(self.proposal))
        self.proposal = []
        self.turns.append(text)
        self.wishes.append(text)
        self.sources.append(text)

    def _result(self, call_id: object, result: Mapping[str, Any]) -> None:
        content = result.get("content")
        text = _text(content) or _plain(content)
        call = self.calls.pop(str(call_id), None)
        self.proposal = []
        if call and call.name == ASK_USER and not result.get("is_error"):
            self.proposal = [call.values]
            self._user(text)
        elif result.get("is_error") or FAILURE.search(text[:OPENING]):
            self.sources.append(_without(self.proposed, _plain(text)))
        else:
            self.sources.append(_without(_values_in(call.values if call else ""), _plain(text)))


def _values_in(text: str) -> set[str | float]:
    return set(map(_comparable, WHOLE_VALUE.findall(text)))


def _without(echoes: set[str | float], result: str) -> str:
    """A value that a result only repeats is still the model's."""
    return WHOLE_VALUE.sub(lambda own: "\n" if _comparable(own[0]) in echoes else own[0], result)


def _comparable(value: str) -> str | float:
    """An error may repeat 1500 as "1,500.00"."""
    number = plain_number(value) if value[0].isdecimal() and value[-1].isdecimal() else None
    return value.casefold() if number is None else number


def _agrees(answer: str) -> bool:
    """As "Yes, please" does, and "Yes, but to Lee" and "OK?" do not."""
    words = words_of(answer)
    opens_with_yes = any(" ".join(words[:size]) in listed_as("agreeing") for size in (1, 2))
    if not opens_with_yes or answer.rstrip().endswith(("?", "؟")):
        return False
    negates = any("negation" in load_lexicon().word(word).tags for word in words)
    return not negates and listed_as("objecting").isdisjoint(words)


def _amends(answer: str, proposal: str) -> bool:
    """As "OK, 120" does to a proposal of 180, and "Right, to Lee" to one for Ann."""
    answer, known = ADDITION.sub("", answer), words_of(proposal)
    numbers = {each.number for each in quantities(spell(proposal))}
    if any(each.number not in numbers for each in quantities(spell(answer)) if not each.doubtful):
        return True
    named = {*words_of(" ".join(NAMED.findall(answer)))} - listed_as("agreeing")
    calls_off = listed_as("calling_off").intersection(words_of(answer))
    return not (named | calls_off).issubset(known)


def _blocks(content: Any, kind: str | None = None) -> list[Mapping[str, Any]]:
    listed = content if isinstance(content, list | tuple) else ()
    blocks = [block for block in listed if isinstance(block, Mapping)]
    return [block for block in blocks if kind in (None, block.get("type"))]


def _text(content: Any) -> str:
    """A message's words, without its images, reasoning, calls and results."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in _blocks(content) if _holds_text(block))


def _holds_text(block: Mapping[str, Any]) -> bool:
    return isinstance(block.get("text"), str) and str(block.get("type")).endswith("text")


def _plain(content: Any) -> str:
    """JSON as a line for each key and value, without its quotes and escapes."""
    if isinstance(content, str):
        try:
            content = json.loads(content)
        except (ValueError, RecursionError):
            return str(content)
    return "\n".join(_lines(content))


def _lines(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple):
        for member in value:
            yield from _lines(member)
    elif value is not None:
        yield str(value)


class Evidence(Reading):
    derived = ("dated",)

    def __init__(self, text: str, now: datetime | None, zone: tzinfo | None) -> None:
        self.text, self.now, self.zone = text, now, zone
        self.plain = spell(text)

    def followed_by(self, text: str) -> "Evidence":
        """Itself, with more text. Once that says what day it is, all of it is read again."""
        more = Evidence(text, self.clock, self.zone)
        if more.clock != self.clock:
            return Evidence(f"{self.text}\n{text}", more.clock, self.zone)
        self.absorb(more)
        return self

    @cached_property
    def clock(self) -> datetime | None:
        return self.now or stated_today(self.text)

    @cached_property
    def affirmed(self) -> "Evidence":
        """Without the people and files that are ruled out."""
        return self._of(ARABIC_ON.sub("\n", RULED_OUT.sub("\n", self.text)))

    @cached_property
    def undenied(self) -> "Evidence":
        """Without the days and times that are ruled out."""
        return self._of(DENIED_TIME.sub("\n", self.text))

    @cached_property
    def without_folders(self) -> "Evidence":
        """Deleting "a.txt in /srv" gives a.txt and /srv/a.txt, and not all of /srv."""
        return self._of(FILE_IN_FOLDER.sub(r"\1 \2/\1", self.text))

    @cached_property
    def with_decimals(self) -> "Evidence":
        """Without the parts of its fractions: "1/2 cup" gives 0.5, and neither 1 nor 2."""
        return self._of(as_decimals(self.text))

    def _of(self, text: str) -> "Evidence":
        return self if text == self.text else Evidence(text, self.now, self.zone)

    @cached_property
    def literals(self) -> Literals:
        return Literals(self.plain)

    @cached_property
    def wording(self) -> Wording:
        if "@" not in self.text:
            return Wording(self.text, self.plain)
        return Wording(EMAIL.sub("\n", self.text), EMAIL.sub("\n", self.plain))

    @cached_property
    def dated(self) -> Dated:
        return read_dates(written_out(self.text))

    @property
    def tokens(self) -> list[Token]:
        return self.dated.prompt.tokens

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar(self.dated, self.clock, self.zone)

    @cached_property
    def amounts(self) -> Amounts:
        return Amounts(quantities(self._undated))

    @cached_property
    def counts(self) -> Amounts:
        """The amounts that can be how many or how much."""
        unlabelled = LABELLING_NUMBER.sub("\n", self._undated)
        return Amounts(quantities(as_decimals(unlabelled, even_dates=True)))

    @cached_property
    def _undated(self) -> str:
        """Without the numbers of dates and times: "at 5pm" orders no five pens."""
        text, kept, at = self.dated.prompt.text, [], 0
        for when in filter(_is_surely_a_date, self.dated.dates):
            kept.append(text[at : self.tokens[when.first].start])
            at = self.tokens[when.last].end
        plain = spell("\n".join([*kept, text[at:]]))
        return without_literals(plain)

    @cached_property
    def all_amounts(self) -> Amounts:
        return Amounts(quantities(self.plain))

    @cached_property
    def asks_for_one(self) -> bool:
        """As "order a pen" and اطلب قلمًا do, and "order pens for a meeting" does not."""
        places = (Cursor(self.tokens, at) for at in range(len(self.tokens)))
        return any(map(_is_one_thing, places))

    @cached_property
    def is_about_travel(self) -> bool:
        topics = (topic for token in self.tokens for topic in token.tags.get("topic", ()))
        return not {"travel", "maps"}.isdisjoint(topics)

    @cached_property
    def senses(self) -> dict[object, set[bool]]:
        """Each root, action and side of an opposed pair, and whether it is negated where said."""
        found: dict[object, set[bool]] = {}
        reach = 0  # how many more words the last negation holds for
        for at, token in enumerate(self.tokens):
            senses = (*token.roots, *token.tags.get("opposed", ()), *token.actions)
            for sense in () if _is_a_preposition(Cursor(self.tokens, at)) else senses:
                found.setdefault(sense, set()).add(reach > 0)
            if token.has("negation", "without"):
                reach = 4
            elif token.has("stop", "pause", "joiner", "but"):
                reach = 0
            else:
                reach -= 1
        return found


def _is_one_thing(here: Cursor) -> bool:
    before, word = here[-1], here[0]
    if word.is_arabic:
        is_one = word.text.endswith(("ا", "ه")) and not word.has("few", "number")
        return "order" in before.actions and is_one and not BROKEN_PLURAL.fullmatch(word.text)
    is_single = "indefinite" in word.tags or word.text == "another"
    is_an_object = not before.has("preposition", "copula")
    return is_single and is_an_object and not here[1].has("few", "some")


def _is_a_preposition(here: Cursor) -> bool:
    """As "on" is in "the light on the porch", and is not in "turn on the light"."""
    has_object = here[1].has("article", "indefinite", "weekday", "number", "capital", "month")
    return "particle" in here[0].tags and has_object and "switching" not in here[-1].tags


def _is_surely_a_date(when: When) -> bool:
    """As "5pm" and "March 5" are. "At 5" may be a price, and "3/4" a fraction."""
    parts = when.parts
    if "unit" in parts:
        return False
    if "clock" in parts:
        return not parts.keys() <= {"clock", "hedge", "part"}
    return "date" in parts or "stamp" in parts or len(parts.get("numeric_date", "")) > len("12/12")
