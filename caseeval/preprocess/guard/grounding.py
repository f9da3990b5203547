"""Whether somebody gave a value, by its type and by what its argument is for."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache

from caseeval.preprocess.guard import literals
from caseeval.preprocess.guard.amounts import plain_number, quantities
from caseeval.preprocess.guard.evidence import Evidence
from caseeval.preprocess.guard.slots import (
    NO_SLOT,
    Phrase,
    Slot,
    listed_as,
    name_words,
    vocabulary,
    words_of,
)
from caseeval.preprocess.guard.times import AREAS, Moment, written_moments
from caseeval.preprocess.lexicon import load_lexicon
from caseeval.preprocess.morphology import spell
from caseeval.preprocess.tokens import FUNCTION_WORDS

# Many schemas give a default only in words. What follows an "e.g." is no part of it.
STATED_DEFAULT = re.compile(
    r"""
      \b default \w* (?P<after> (?: (?! e\.g | example | such \s as | \.\s | ; ) . ){1,80} )
    | (?<!\S) (?P<before> \S{1,40} ) \s (?= \( default \) | is \s the \s default | by \s default )
    """,
    re.VERBOSE,
)
# With a leading zero, or more digits than a float holds, it is an identifier.
PLAIN_NUMBER = re.compile(r"[$€£]? -? (?! 0\d | \d{16} ) \d [\d.,]* %?", re.VERBOSE)
AMOUNT = re.compile(r"[$€£-]* [\d.,]+ \D*", re.VERBOSE)  # "2", "2 cups"
DOTTED_NUMBERS = re.compile(r"\d+ (?: [.:-] \d+ ){2,}", re.VERBOSE)  # a version, a host
LIST_SEPARATOR = re.compile("[,;،]")
UNIX_TIMES = (1e9, 5e9)  # seconds, from 2001 on
LONGEST_DATE = 60  # characters
PROSE = 3  # function words, with which a value is a sentence and not a name
STRICT_ROLES = ("recipient", "identifier", "path", "money", "quantity")


def is_chosen(option: str, slot: Slot, evidence: Evidence) -> bool:
    """It was asked for. Or none of the options was, and the tool can do without any."""
    options = [each for each in slot.options if isinstance(each, str)]
    shared = _shared_words(tuple(options)) | set(slot.words)
    if len(slot.options) == 1 or _is_asked_for(option, shared, slot, evidence):
        return True
    if slot.required:
        return False
    return not any(_is_asked_for(other, shared, slot, evidence) for other in options)


def is_flagged(value: bool, slot: Slot, evidence: Evidence, tool_words: frozenset[str]) -> bool:
    """True needs a mention that is not negated. False needs only that there is none."""
    own = _telling(slot.words, tool_words)
    negations = {negated for word in own for negated in _negations(word, evidence)}
    if not {"no", "not", "without", "skip", "exclude", "disable"}.isdisjoint(slot.words):
        return not value or bool(negations)
    if not value:
        is_asked_for = own and all(_negations(word, evidence) == {False} for word in own)
        return not is_asked_for or _is_opposed(slot, evidence)
    if negations:
        return False in negations
    if not listed_as("showing").isdisjoint(slot.words):
        return True
    described = _telling(words_of(slot.description), tool_words)
    return not own or any(_is_mentioned(word, evidence) for word in (*own, *described))


def is_meant(code: str, slot: Slot, evidence: Evidence) -> bool:
    """Whether what a description says of a code was said: "Bangkok", for "1 for Bangkok, 2…"."""
    if code not in slot.description:
        return False
    quoted = rf"""(?<![\w.]) ['"]? {re.escape(code)} ['"]? (?!\w)"""
    after = rf"{quoted} \s* (?: [:=(-] | for\b | means | represents | is\b ) ([^,;.)\d]{{1,60}})"
    before = rf"(\w{{1,30}}) \s* [(=:] \s* {quoted}"
    labels = re.findall(after, slot.description, re.VERBOSE)
    labels = labels or re.findall(before, slot.description, re.VERBOSE)
    firsts = (re.split(" (?:and|or) ", label)[0] for label in labels)
    meanings = (_telling(words_of(first), frozenset()) for first in firsts)
    return any(meaning and all(map(evidence.wording.has_word, meaning)) for meaning in meanings)


@lru_cache(1000)
def _shared_words(options: tuple[str, ...]) -> frozenset[str]:
    """The "power" of "POWER_ON" and "POWER_OFF" tells neither from the other."""
    words = [frozenset(name_words(option)) for option in options]
    return frozenset.intersection(*words) if len(words) > 1 else frozenset()


def _is_asked_for(option: str, shared: frozenset[str], slot: Slot, evidence: Evidence) -> bool:
    words = name_words(option)
    telling = [word for word in words if word not in shared] or words
    if not words or all(_negations(word, evidence) == {True} for word in telling):
        return False
    if all(_is_mentioned(word, evidence) for word in telling):
        return True
    wording = evidence.wording
    is_said_otherwise = wording.has_synonym(words) or wording.has_name("".join(words))
    return (len(words) > 1 and is_said_otherwise) or is_meant(option, slot, evidence)


def _is_mentioned(word: str, evidence: Evidence) -> bool:
    """By itself, a synonym, or a word on its side of a pair: "on", by شغّل."""
    wording = evidence.wording
    tags = load_lexicon().word(word).tags
    if "particle" in tags:
        is_said = word in evidence.senses
    elif len(word) <= 2 and word.isascii() and not FUNCTION_WORDS.isdisjoint(tags):
        is_said = word in wording.capitals  # "it" is not Italian
    else:
        is_said = wording.has_word(word)
    if is_said or wording.has_synonym((word,)):
        return True
    number = plain_number(word) if word[0].isdecimal() else tags.get("number")
    if number is not None:
        return evidence.all_amounts.has(number, NO_SLOT)
    senses = (*tags.get("opposed", ()), *tags.get("action", ()))
    return any(False in evidence.senses.get(sense, ()) for sense in senses if sense != "switch")


def _negations(word: str, evidence: Evidence) -> set[bool]:
    """For each place where the word is said, whether it is negated there."""
    synonyms = vocabulary().synonyms.get((word,), ())
    forms = {*load_lexicon().word(word).roots, *(" ".join(each.words) for each in synonyms)}
    return {negated for form in forms for negated in evidence.senses.get(form, ())}


def _is_opposed(slot: Slot, evidence: Evidence) -> bool:
    """As "turn notifications off" and "stop the notifications" are to "notifications"."""
    against = [("power", 1), ("run", 1), ("member", 1), ("access", 1), "delete", "cancel"]
    for word in map(load_lexicon().word, slot.words):
        against += [(axis, 1 - side) for axis, side in word.tags.get("opposed", ())]
    return "false" in evidence.wording.words or any(sense in evidence.senses for sense in against)


def _telling(words: Phrase, tool_words: frozenset[str]) -> Phrase:
    lexicon = load_lexicon()
    return tuple(
        word
        for word in words
        if word not in listed_as("boilerplate")
        and FUNCTION_WORDS.isdisjoint(lexicon.word(word).tags)
        and tool_words.isdisjoint(lexicon.word(word).roots)
    )


@dataclass(frozen=True)
class Grounds:
    """What can vouch for the values of a call to one tool."""

    evidence: Evidence
    tool: str

    def hold(self, slot: Slot, value: str | float | bool) -> bool:
        """Whether `value` is grounded."""
        if "default" in slot.schema and _is_same(slot.schema["default"], value):
            return True
        grounds = self
        if AMOUNT.fullmatch(str(value).strip()) and not self._takes_parts(slot):
            grounds = Grounds(self.evidence.with_decimals, self.tool)
        if isinstance(value, bool):
            is_said = is_flagged(value, slot, self.evidence, self._tool_words)
        elif isinstance(value, str):
            is_said = grounds._text(slot, value.strip())
        else:
            is_said = len(slot.options) == 1 or grounds._number(slot, value)
        return is_said or _is_stated_default(slot, value)

    def _takes_parts(self, slot: Slot) -> bool:
        """As a "numerator", a "rating" and a "month" take one number of "3/4"."""
        is_named = not (listed_as("parts") | listed_as("rating")).isdisjoint(slot.words)
        return is_named or not listed_as("dividing").isdisjoint(name_words(self.tool))

    @cached_property
    def _tool_words(self) -> frozenset[str]:
        words = map(load_lexicon().word, name_words(self.tool))
        return frozenset(root for word in words for root in word.roots)

    @cached_property
    def _actions(self) -> set[str]:
        """What the tool does, by its name."""
        tags = (load_lexicon().word(word).tags for word in self._tool_words)
        return {action for each in tags for action in each.get("action", ())}

    def _text(self, slot: Slot, value: str) -> bool:
        plain, role = spell(value), slot.role
        if plain in ("true", "false"):
            return self.hold(slot, plain == "true")
        if slot.options:
            return is_chosen(value, slot, self.evidence)
        if not plain or role == "text":
            return True
        if role == "command" or (slot.words == ("code",) and not plain.isalnum()):
            paths = [run for run in literals.runs(plain) if _names_a_target(run)]
            return all(self._literal(slot, path) for path in paths)
        if slot.words == ("to",) and "send" not in self._actions and self._is_an_end(slot, value):
            return True
        if role == "recipient":
            return all(self._recipient(each.strip()) for each in LIST_SEPARATOR.split(plain))
        if self._is_zone(value):
            return True
        if role == "path" or literals.is_literal(plain):
            return self._literal(slot, plain)
        return self._short_text(slot, value, plain)

    def _is_an_end(self, slot: Slot, value: str) -> bool:
        """Where nothing is sent, "to" may be the end of a period or a trip: "Paris, France"."""
        place, comma, _ = value.partition(",")
        may_be_a_place = comma and "@" not in value and self.evidence.is_about_travel
        if may_be_a_place and self._recipient(spell(place)):
            return True
        return any(self._moment(slot, moment) for moment in self._moments(value))

    def _moments(self, value: str) -> list[Moment]:
        if len(value) > LONGEST_DATE:
            return []
        return written_moments(value, self.evidence.calendar.today)

    def _short_text(self, slot: Slot, value: str, plain: str) -> bool:
        """A number, an identifier, a date or a name."""
        if plain in self.evidence.literals.spaced_codes:
            return True
        number = plain_number(plain.rstrip("%")) if PLAIN_NUMBER.fullmatch(plain) else None
        if number is not None and not DOTTED_NUMBERS.fullmatch(plain):
            return self._number(slot, number) or is_meant(value, slot, self.evidence)
        if self.evidence.literals.has_whole(plain):
            return True
        if slot.role == "time" or any(map(str.isdigit, plain)):
            moments = self._moments(value)
            if moments:
                return any(self._moment(slot, moment) for moment in moments)
        if literals.PHONE.fullmatch(plain) and self.evidence.literals.has_phone(plain):
            return True
        if slot.role == "identifier" or DOTTED_NUMBERS.fullmatch(plain):
            is_said = self.evidence.wording.has_in_a_row(words_of(plain))
            return is_said or is_meant(value, slot, self.evidence)
        return self._name(slot, value) or is_meant(value, slot, self.evidence)

    def _literal(self, slot: Slot, plain: str) -> bool:
        """What is to be deleted must not have been named only to be spared."""
        said = self.evidence
        if literals.EMAIL.fullmatch(plain):
            return plain in said.literals.emails
        if plain in (".", "./"):
            return not listed_as("here").isdisjoint(said.wording.words)
        if "delete" in self._actions and listed_as("sparing").isdisjoint(slot.words):
            said = said.affirmed
            if listed_as("folders").isdisjoint(slot.words):
                said = said.without_folders
        if plain.endswith("/*") and listed_as("everything").isdisjoint(said.wording.words):
            return said.literals.has_whole(plain)
        name = plain.rpartition("/")[2]
        if len(name) > 1 and _is_function_word(name):  # the "in" of "a.txt in /srv" is no file
            return "/" in plain and said.literals.has_whole(plain)
        return said.literals.has_path(plain)

    def _recipient(self, plain: str) -> bool:
        """Every address and every word must have been given: "Lee" is not "Lee Chan"."""
        said = self.evidence.affirmed
        if literals.PHONE.fullmatch(plain):
            return said.literals.has_phone(plain)
        addresses = literals.EMAIL.findall(plain)
        if addresses:
            return said.literals.emails.issuperset(addresses)
        words = words_of(plain)
        named = [word for word in words if not _is_function_word(word) or word in ("me", "علي")]
        if words and not named and not self.evidence.wording.has_as_a_name(words[0]):
            return False
        if any("someone" in load_lexicon().word(word).tags for word in words) and len(named) < 2:
            return False
        if all(map(said.wording.has_name, named or words)):
            return bool(words) or not plain
        return said.wording.has_synonym(words)

    def _is_zone(self, value: str) -> bool:
        """The clock's own, or that of a city that was named."""
        area, _, city = value.partition("/")
        if value == str(self.evidence.zone):
            return True
        is_zone = area in AREAS and bool(city)
        return is_zone and all(map(self.evidence.wording.has_name, words_of(city)))

    def _name(self, slot: Slot, value: str) -> bool:
        """A place may have its region added, as in "Fremont, CA". A sentence is free text."""
        first, *regions = value.split(",")
        is_place = slot.role == "place" or "city" in slot.description.lower()
        if is_place and not any(map(str.isdigit, "".join(regions))):
            value = first
        words = words_of(value)
        if not words:
            return slot.role not in STRICT_ROLES
        must_exist = is_place or not self._actions.isdisjoint({"delete", "cancel"})
        if not must_exist and sum(map(_is_function_word, words)) >= PROSE:
            return True
        wording = self.evidence.wording
        if self._has_words(slot, words) or self._has_words(slot, name_words(value)):
            return True
        if wording.has_synonym(words) or wording.has_initials(words):
            return True
        is_code = value.isupper() and not listed_as("abbreviated").isdisjoint(slot.words)
        return is_code and wording.has_abbreviated(words[0])

    def _has_words(self, slot: Slot, words: Phrase) -> bool:
        """All but those that go without saying, as "room" does in a "room" of "Blue Room"."""
        wording = self.evidence.wording
        implied = self._tool_words.union(slot.words, listed_as("trimmings"))
        telling = [word for word in words if word not in implied and not _is_function_word(word)]
        if all(self._has_word(word) for word in telling or words):
            return True
        return len(words) > 1 and wording.has_name("".join(words))

    def _has_word(self, word: str) -> bool:
        wording = self.evidence.wording
        if wording.has_word(word) or wording.has_synonym((word,)):
            return True
        numbers = [quantity.number for quantity in quantities(word) if not quantity.doubtful]
        amounts = self.evidence.all_amounts
        return bool(numbers) and all(amounts.has(number, NO_SLOT) for number in numbers)

    def _moment(self, slot: Slot, moment: Moment) -> bool:
        """A booking needs its hour. A search may take whole days, and count them from today."""
        calendar = self.evidence.calendar
        books = "schedule" in self._actions or "add" in self._tool_words
        if books:
            calendar = self.evidence.undenied.calendar
        if books and not calendar.days and not calendar.zones and not calendar.bounds:
            return False  # the clock does not say when to book
        is_an_end = not listed_as("ends").isdisjoint(slot.words)
        is_a_bound = is_an_end or not listed_as("starts").isdisjoint(slot.words)
        needs_a_day = (books or self.evidence.is_about_travel) and not is_a_bound
        if needs_a_day and moment.clock is None and calendar.only_bounds(moment.day):
            return False  # "in June" is not the first of June
        if calendar.has(moment, whole_days=not books):
            return True
        if books and not is_an_end:
            return False
        if is_a_bound and not books and moment == Moment(calendar.today, None):
            return True
        return calendar.follows(moment, self.evidence.amounts.has_length)

    def _number(self, slot: Slot, number: float) -> bool:
        said = self.evidence
        may_name = not listed_as("numbered").isdisjoint(slot.words[-1:]) or self._takes_parts(slot)
        is_a_count = slot.role in ("money", "quantity") and not may_name
        amounts = said.counts if is_a_count else said.amounts
        if amounts.has(number, slot):
            return True
        if number < 0 and not listed_as("negative").isdisjoint(said.wording.words):
            return amounts.has(-number, slot)
        if slot.role == "time" and self._part_of_a_date(slot, number):
            return True
        if number in (0, 1) and self._goes_without_saying(slot, number):
            return True
        return is_meant(f"{number:g}", slot, said)

    def _part_of_a_date(self, slot: Slot, number: float) -> bool:
        """A year, month, day, hour or minute by itself, or a Unix time."""
        calendar = self.evidence.calendar
        earliest, latest = UNIX_TIMES
        for seconds in (number, number / 1000):
            if earliest < seconds < latest:
                moment = datetime.fromtimestamp(seconds, self.evidence.zone or UTC)
                return self._moment(slot, Moment.of(moment))
        return any(number in calendar.parts.get(word.removesuffix("s"), ()) for word in slot.words)

    def _goes_without_saying(self, slot: Slot, number: float) -> bool:
        """The 0 of "from rest", and the 1 of "order a pen"."""
        if slot.role in ("money", "identifier"):
            return False
        if number == 0:
            is_implied = not listed_as("nought").isdisjoint(self.evidence.wording.words)
            return is_implied or not slot.required
        if slot.role == "quantity":
            return self.evidence.asks_for_one
        return not listed_as("single").isdisjoint(self.evidence.wording.words)


def _names_a_target(run: str) -> bool:
    return bool(literals.ROOTED.match(run) or literals.EMAIL.fullmatch(run)) and len(run) > 2


def _is_function_word(word: str) -> bool:
    return not FUNCTION_WORDS.isdisjoint(load_lexicon().exact.get(word, ()))


def _is_same(default: object, value: object) -> bool:
    return default == value or str(default).casefold() == str(value).casefold()


def _is_stated_default(slot: Slot, value: str | float | bool) -> bool:
    """As "cm" is, in a description that ends "Default is 'cm'"."""
    for match in STATED_DEFAULT.finditer(spell(slot.description)):
        stated = match["after"] or match["before"]
        if isinstance(value, str | bool):
            if literals.Literals(stated).has_whole(spell(str(value))):
                return True
        elif any(quantity.number == value for quantity in quantities(stated)):
            return True
    return False
