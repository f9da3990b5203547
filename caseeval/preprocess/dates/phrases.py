"""Read the phrases of date and time in a prompt, and join them into whole expressions."""

from typing import cast

from caseeval.preprocess.clauses import Prompt
from caseeval.preprocess.dates.clocks import (
    DAY,
    MINUTES,
    Cursor,
    Parts,
    Phrase,
    When,
    names_a_day,
    read_clock,
    read_counted,
    read_span,
    read_uncounted,
)
from caseeval.preprocess.morphology import listed
from caseeval.preprocess.tokens import Token, any_has

LEADS = frozenset({"shift", "hedge", "every", "clocklead", "ahead", "ago", "fraction"})
LONGEST_LEAD = LONGEST_GAP = 3  # tokens
DIRECTIONS = {"from": 1, "after": 1, "before": -1, "من": 1, "بعد": 1, "قبل": -1}

# A token with one of these tags is a phrase by itself, with the part of the same name.
ANCHORS = frozenset(listed("day weekday month part clock soon now stamp numeric_date span"))
BEFORE_A_DATE = listed("mid early late on in at for by until في بعد قبل")
COMMON_FRACTIONS = ("1/2", "1/4", "3/4", "24/7")
FIRST_YEAR, LAST_YEAR = 1900, 2200

# A prompt with none of these tags has no date.
SIGNS = ANCHORS | {"unit", "meridiem", "oclock", "clocklead", "ordinal", "fraction"}
STARTS = SIGNS | {"number"}


def find_dates(prompt: Prompt) -> list[When]:
    """There are two expressions in "move tomorrow's call to Friday at 3pm"."""
    if SIGNS.isdisjoint(prompt.tags):
        return []
    tokens, found = prompt.tokens, list[When]()
    free_from = 0
    for at, token in enumerate(tokens):
        if at < free_from or token.told == "quote" or STARTS.isdisjoint(token.tags):
            continue
        phrase = read_phrase(Cursor(tokens, at))
        if phrase:
            _add(When(at, at + phrase.size - 1, phrase.parts), found, tokens)
            free_from = at + phrase.size
    return found


def _add(new: When, found: list[When], tokens: list[Token]) -> None:
    """A phrase goes on with the expression before it, or starts another."""
    if not found:
        found.append(_with_leads(new, tokens, earliest=0))
        return
    earlier = found[-1]
    moved_day = _counted_from(earlier, new, tokens)
    if moved_day:
        found[-1] = When(earlier.first, new.last, moved_day)
        return
    new = _with_leads(new, tokens, earliest=earlier.last + 1)
    if _continues(earlier, new, tokens):
        found[-1] = When(earlier.first, new.last, earlier.parts | new.parts)
    else:
        found.append(new)


def _continues(earlier: When, new: When, tokens: list[Token]) -> bool:
    """As "3pm" does in "Friday at 3pm". A second day or a second time starts afresh."""
    if new.first - earlier.last - 1 > LONGEST_GAP:
        return False
    is_glued = all(token.has("glue", "pause") for token in tokens[earlier.last + 1 : new.first])
    said_twice = earlier.parts.keys() & new.parts.keys()
    return is_glued and said_twice <= {"shift", "hedge"}


def _counted_from(duration: When, day: When, tokens: list[Token]) -> Parts | None:
    """The day in "a week from tomorrow" or "two days before next Friday", and how far it moves."""
    length = duration.parts
    if "unit" not in length or names_a_day(length) or not names_a_day(day.parts):
        return None
    between = tokens[duration.last + 1 : min(day.first, duration.last + 5)]
    if not between or between[0].text not in DIRECTIONS:
        return None
    if not all(_is_lead(token) or token.text == "يوم" for token in between[1:]):
        return None
    count = length.get("offset", length.get("length", 0))
    days, odd_minutes = divmod(
        DIRECTIONS[between[0].text] * count * MINUTES.get(length["unit"], 0), DAY
    )
    lasts = follows_for(Cursor(tokens, duration.first))
    if lasts and odd_minutes:  # "for two hours from Friday at noon" are two expressions
        return None
    parts = day.parts.copy()
    shifts = [token.tags["shift"] for token in between if "shift" in token.tags]
    if shifts:
        parts["shift"] = shifts[0]
    if days and not odd_minutes and not lasts:
        return parts | {"moved": days}
    return parts | {"unclear": True}


def follows_for(here: Cursor) -> bool:
    """The time is how long something lasts: "for two days", "for a day"."""
    return any(token.text in ("for", "لمده") for token in (here[-1], here[-2]))


def _is_lead(token: Token) -> bool:
    return not LEADS.isdisjoint(token.tags) or token.text in ("of", "the")


def _with_leads(phrase: When, tokens: list[Token], earliest: int) -> When:
    """The words before a phrase change it: "next Friday", "around 3pm", "in two days"."""
    first, parts = phrase.first, phrase.parts
    earliest = max(earliest, first - LONGEST_LEAD)
    while first > earliest and _is_lead(tokens[first - 1]):
        first -= 1
        _apply_lead(tokens[first], parts)
    if "offset" not in parts:  # the "in" of "in two days" is part of it, and of "in March" is not
        while first < phrase.first and tokens[first].text in ("of", "the", "in", "at", "في"):
            first += 1
    return When(first, phrase.last, parts)


def _apply_lead(lead: Token, parts: Parts) -> None:
    if "length" in parts and lead.has("ahead", "ago"):
        length = parts.pop("length")
        parts["offset"] = length if "ahead" in lead.tags else -length
        if lead.text in ("within", "خلال", "غضون"):
            parts["hedge"] = True
    elif "hedge" in lead.tags:
        parts["hedge"] = True
    elif "every" in lead.tags:
        parts["every"] = True
    elif "shift" in lead.tags:
        parts.setdefault("shift", lead.tags["shift"])
    elif "fraction" in lead.tags and "clock" in parts:
        parts["fraction"] = lead.tags["fraction"]


def read_phrase(here: Cursor) -> Phrase | None:
    """Read "3pm", "two weeks", "5 March", "Friday" or the "week" of "next week"."""
    tags = here[0].tags
    if "number" in tags:
        return read_clock(here) or read_counted(here) or _day_first(here) or _day_alone(here)
    if "clock" in tags:
        return read_clock(here)
    if "span" in tags:
        return read_span(here)
    if "month" in tags:
        return _spelled_day_first(here) or _month_first(here) or _anchor(here)
    if "weekday" in tags:
        return _one_of_several(here) or _anchor(here)
    if "unit" in tags and ANCHORS.isdisjoint(tags):
        return read_uncounted(here, _is_shifted(here)) or _period(here)
    return _anchor(here)


def _day_first(here: Cursor) -> Phrase | None:
    """From the number in "5 March" or "5th of March"."""
    day = here[0].tags["number"]
    month_at = 2 if here[1].text in ("of", "من") else 1
    if "month" not in here[month_at].tags or not 1 <= day <= 31:
        return None
    return _with_year(here, {"date": int(day), "month": here[month_at].tags["month"]}, month_at + 1)


def _day_alone(here: Cursor) -> Phrase | None:
    """From the number in "on the 5th", but not in "on the 5th floor"."""
    after = here[1]
    stands_alone = not after.text or after.has("stop", "pause", "clocklead", "joiner")
    if "ordinal" in here[0].tags and here[-1].text == "the" and stands_alone:
        return Phrase({"date": int(here[0].tags["number"])}, 1)
    return None


def _spelled_day_first(here: Cursor) -> Phrase | None:
    """From the month in "fifth of March"."""
    if here[-1].text != "of" or "ordinal_day" not in here[-2].tags:
        return None
    parts: Parts = {"month": here[0].tags["month"], "date": here[-2].tags["ordinal_day"]}
    return _with_year(here, parts, 1)


def _month_first(here: Cursor) -> Phrase | None:
    """From the month in "March 5" or "March the fifth", but not in "March 5pm"."""
    day_at = 2 if here[1].text == "the" else 1
    tags = here[day_at].tags
    day = tags.get("number") or tags.get("ordinal_day", 0)
    if not 1 <= day <= 31 or ("number" in tags and read_clock(here.moved(day_at))):
        return None
    return _with_year(here, {"month": here[0].tags["month"], "date": int(day)}, day_at + 1)


def _with_year(here: Cursor, parts: Parts, size: int) -> Phrase:
    """The year of "March 5, 2027" belongs to its date."""
    year_at = size + 1 if "pause" in here[size].tags else size
    year = here[year_at].tags.get("number", 0)
    if is_year(year):
        return Phrase(parts | {"year": int(year)}, year_at + 1)
    return Phrase(parts, size)


def is_year(number: float) -> bool:
    return FIRST_YEAR <= number <= LAST_YEAR


def _one_of_several(here: Cursor) -> Phrase | None:
    """From the weekday in "Friday after next" or "last Friday of March", which need counting."""
    unclear: Parts = {"unclear": True, "period": "month"}
    if here[1].text in ("after", "بعد") and "shift" in here[2].tags:
        return Phrase(unclear, 3)
    if here[1].text not in ("of", "in", "من", "في"):
        return None
    period_at = 3 if here[2].text in ("the", "شهر") or "shift" in here[2].tags else 2
    period, following = here[period_at].tags, here[period_at + 1].tags
    is_long = "month" in period or period.get("unit") in ("month", "year")
    gives_the_date = "number" in following and following["number"] <= 31  # "Friday of March 5"
    return Phrase(unclear, period_at + 1) if is_long and not gives_the_date else None


def _period(here: Cursor) -> Phrase | None:
    """From the unit in "next week", "end of the month", هالأسبوع or "weekend"."""
    tags = here[0].tags
    parts: Parts = {"period": tags["unit"]}
    if "shift" in tags:
        parts["shift"] = tags["shift"]
    is_definite = here[-1].text == "the" or "definite" in tags
    is_hedged = is_definite and any_has((here[-1], here[-2], here[-3]), "hedge")
    if "shift" in tags or _is_shifted(here) or is_hedged or tags["unit"] == "weekend":
        return _with_arabic_shift(here, parts)
    return None


def _anchor(here: Cursor) -> Phrase | None:
    """A word that is a date by itself: "tomorrow", "Friday", "evening", "4/3"."""
    tags = here[0].tags
    if ANCHORS.isdisjoint(tags) or _only_looks_like_a_date(here):
        return None
    return _with_arabic_shift(here, cast(Parts, {name: tags[name] for name in ANCHORS & set(tags)}))


def _is_arabic_shift(token: Token) -> bool:
    return "shift" in token.tags and token.is_arabic


def _is_shifted(here: Cursor) -> bool:
    """As in "next week", "every week" and الأسبوع القادم."""
    return here[-1].has("shift", "every") or _is_arabic_shift(here[1])


def _with_arabic_shift(here: Cursor, parts: Parts) -> Phrase:
    """Arabic puts "next" after its noun: الاثنين الجاي."""
    if _is_arabic_shift(here[1]):
        return Phrase(parts | {"shift": here[1].tags["shift"]}, 2)
    return Phrase(parts, 1)


def _only_looks_like_a_date(here: Cursor) -> bool:
    """As in "good morning", "you may", "Morning Blend" and "1/2 cup"."""
    before, tags, after = here[-1], here[0].tags, here[1]
    if before.text == "good":
        return True
    if "unsure" in tags and not _is_in_the_company_of_dates(here):
        return True
    if "part" in tags and "capital" in tags and after.tags.keys() == {"capital"}:
        return True
    if "numeric_date" not in tags:
        return False
    is_fraction = tags["numeric_date"] in COMMON_FRACTIONS and "glue" not in before.tags
    return is_fraction or after.text == "of" or "measure" in after.tags


def _is_in_the_company_of_dates(here: Cursor) -> bool:
    """May, sun and night are dates in "next May", "Sun evening" and "at night"."""
    before, after = here[-1], here[1]
    if _is_shifted(here) or here[0].text in ("امس", "بالامس"):
        return True
    if any_has((before, after), "day", "weekday", "clock", "part"):
        return True
    stands_alone = not after.text or after.has("stop", "pause", "preposition", "joiner", "number")
    return stands_alone and before.text in BEFORE_A_DATE
