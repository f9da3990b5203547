"""Join what a request and its answers say of one time: "tomorrow", and then "at 3pm"."""

from typing import cast

from caseeval.preprocess.answers.reading import Answer
from caseeval.preprocess.dates.parts import DAY_PARTS, Clock, Parts, names_a_day
from caseeval.preprocess.morphology import listed

OF_THE_DAY = DAY_PARTS | set(listed("month year period shift moved offset unit unclear soon"))
OF_THE_HOUR = frozenset(listed("clock meridiem padded oclock fraction zone"))
MOMENTS = frozenset({"stamp", "now", "offset", "ahead"})  # these need nothing that came before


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
