"""Read a length of time, and whether it is counted from now."""

from caseeval.preprocess.dates.parts import MINUTES, Cursor, Phrase


def read_counted(here: Cursor) -> Phrase | None:
    """From the number in "3 days" or "two and a half hours", but not in "3 year old"."""
    count, after = here[0].tags["number"], here[1]
    counts = "ordinal" not in here[0].tags and here[2].text not in ("hand", "old")
    if counts and "unit" in after.tags:
        return _duration(here, 2, count, after.tags["unit"])
    if after.text in ("full", "whole", "and a half") and "unit" in here[2].tags:
        return _duration(here, 3, count + after.tags.get("fraction", 0) / 60, here[2].tags["unit"])
    return None


def read_span(here: Cursor) -> Phrase:
    """From a count and a unit in one: "half an hour", يومين."""
    minutes = here[0].tags["span"]
    fitting = [unit for unit in MINUTES if MINUTES[unit] <= minutes]
    unit = max(fitting, key=MINUTES.__getitem__)
    phrase = _duration(here, 1, minutes / MINUTES[unit], unit)
    if "indefinite" in here[-1].tags and _is_led_by_in(here):  # "in a fortnight"
        phrase.parts["ahead"] = True
    return phrase


def read_uncounted(here: Cursor, shifted: bool) -> Phrase | None:
    """From the unit in "an hour", "a few days", بعد ساعة or "the day after"."""
    before, unit, after = here[-1], here[0].tags["unit"], here[1]
    starts_a_date = unit == "day" and here[0].is_arabic and "digits" in after.tags  # يوم 1 مارس
    one_follows = after.tags.get("number") == 1 and not starts_a_date  # ساعة واحدة
    lies_ahead = "ahead" in before.tags and not shifted and "definite" not in here[0].tags
    is_arabic_singular = here[0].is_arabic and (one_follows or lies_ahead)
    if unit != "second" and (before.has("indefinite", "few", "some") or is_arabic_singular):
        phrase = _duration(here, 2 if one_follows else 1, 1, unit)
        if before.has("few", "some"):
            phrase.parts["soon"] = True
        elif "indefinite" in before.tags and _is_led_by_in(here):
            phrase.parts["ahead"] = True
        return phrase
    if before.text == "the" and unit in ("day", "week") and after.text in ("before", "after"):
        return _duration(here, 1, 1, unit)
    return None


def _is_led_by_in(unit: Cursor) -> bool:
    """In "in an hour", the article stands between the lead and the unit."""
    lead = unit[-3] if unit[-2].text == "a" else unit[-2]
    return "ahead" in lead.tags


def _duration(here: Cursor, size: int, count: float, unit: str) -> Phrase:
    """After `size` tokens may come "and a half" or "and 20 minutes", and then "from now"."""
    extra = size + 1 if here[size].text in ("and", "و") else size
    smaller = here[extra + 1].tags.get("unit", "")
    starts_a_time = here[size].text.endswith((" past", " to"))  # "an hour half past two"
    if "fraction" in here[extra].tags and not starts_a_time:
        count += here[extra].tags["fraction"] / 60
        size = extra + 1
    elif "number" in here[extra].tags and 0 < MINUTES.get(smaller, 0) < MINUTES.get(unit, 0):
        count = count * MINUTES[unit] / MINUTES[smaller] + here[extra].tags["number"]
        size, unit = extra + 2, smaller
    following = here[size]
    if following.text == "ago":
        return Phrase({"offset": -count, "unit": unit}, size + 1)
    if following.text == "later" or "hence" in following.tags:
        return Phrase({"offset": count, "unit": unit}, size + 1)
    return Phrase({"length": count, "unit": unit}, size)
