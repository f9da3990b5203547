"""Join phrases, and the words that lead them, into whole expressions of time."""

from caseeval.preprocess.dates.parts import DAY, MINUTES, Cursor, Parts, When, names_a_day
from caseeval.preprocess.dates.phrases import ANCHORS, read_phrase
from caseeval.preprocess.prompt import Prompt
from caseeval.preprocess.tokens import Token

# A prompt with none of these tags has no date.
SIGNS = ANCHORS | {"unit", "meridiem", "oclock", "clocklead", "ordinal", "fraction"}
STARTS = SIGNS | {"number"}
LEADS = frozenset({"shift", "hedge", "every", "clocklead", "ahead", "ago", "fraction"})
LONGEST_LEAD = LONGEST_GAP = 3  # tokens
DIRECTIONS = {"from": 1, "after": 1, "before": -1, "من": 1, "بعد": 1, "قبل": -1}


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
