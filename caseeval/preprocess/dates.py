"""Find the expressions of date and time in a prompt."""

from dataclasses import dataclass, field
from typing import Any

from caseeval.preprocess.clauses import Prompt
from caseeval.preprocess.tokens import Token

ANCHORS = frozenset(
    {"day", "weekday", "month", "part", "clock", "soon", "now", "stamp", "numeric_date", "span"}
)
SIGNS = ANCHORS | {"unit", "meridiem", "oclock", "clocklead", "ordinal", "fraction"}
LEADS = frozenset({"shift", "hedge", "every", "clocklead", "ahead", "ago", "fraction"})
AFTER_AN_HOUR = frozenset(
    {
        "stop",
        "pause",
        "joiner",
        "preposition",
        "day",
        "weekday",
        "part",
        "shift",
        "filler",
        "every",
        "alternative",
        "hedge",
        "sequence",
        "purpose",
    }
)
MINUTES = {"second": 1 / 60, "minute": 1, "hour": 60, "day": 1440, "week": 10080}
DAYS = frozenset({"day", "weekday", "date", "numeric_date"})
COUNTED_FROM = {"from": 1, "after": 1, "before": -1, "من": 1, "بعد": 1, "قبل": -1}
NOTHING = Token.__new__(Token)
NOTHING.tags, NOTHING.text, NOTHING.told = {}, "", ""


@dataclass
class When:
    """One expression, in parts: day, weekday, month, date, year, period, shift, part, clock, offset, ..."""

    first: int  # token indices
    last: int
    parts: dict[str, Any] = field(default_factory=dict)


def find_dates(prompt: Prompt) -> list[When]:
    if SIGNS.isdisjoint(prompt.tags):
        return []
    tokens, found = [*prompt.tokens, *[NOTHING] * 6], list[When]()
    at = 0
    while at < len(prompt.tokens):
        tags = tokens[at].tags
        may_start = tokens[at].told != "quote" and ("number" in tags or not SIGNS.isdisjoint(tags))
        parts, used = _read(tokens, at) if may_start else ({}, 1)
        if parts and found and (moved := _counted_from(tokens, found[-1], at, parts)):
            found[-1].parts, found[-1].last = moved, at + used - 1
        elif parts:
            first, floor = at, found[-1].last + 1 if found else 0
            while first > max(floor, at - 3) and _leads(tokens[first - 1]):
                first -= 1
                _lead(tokens[first], parts)
            while (
                first < at
                and tokens[first].text in ("of", "the", "in", "at", "في")
                and "offset" not in parts
            ):
                first += 1
            between = tokens[floor:first][:4]
            joins = (
                found
                and len(between) < 4
                and all("glue" in t.tags or "pause" in t.tags for t in between)
            )
            if joins and (found[-1].parts.keys() & parts.keys() <= {"shift", "hedge"}):
                found[-1].parts |= parts
                found[-1].last = at + used - 1
            else:
                found.append(When(first, at + used - 1, parts))
        at += used
    return found


def _counted_from(
    tokens: list[Token], earlier: When, at: int, parts: dict[str, Any]
) -> dict[str, Any] | None:
    """As in "a week from tomorrow" and "two days before next Friday": the day, with how far it is moved."""
    between = tokens[earlier.last + 1 : min(at, earlier.last + 5)]
    own, sign = earlier.parts, COUNTED_FROM.get(between[0].text) if between else None
    if not sign or DAYS.isdisjoint(parts) or not DAYS.isdisjoint(own) or "unit" not in own:
        return None
    if not all(_leads(token) or token.text == "يوم" for token in between[1:]):
        return None
    shift = next(({"shift": token.tags["shift"]} for token in between if "shift" in token.tags), {})
    minutes = sign * own.get("offset", own.get("length", 0)) * MINUTES.get(own["unit"], 0)
    lasting = any(
        token.text in ("for", "لمده") for token in tokens[max(earlier.first - 2, 0) : earlier.first]
    )
    if lasting and minutes % 1440:  # "for two hours from Friday at noon"
        return None
    clear = minutes and not minutes % 1440 and not lasting
    return parts | shift | ({"moved": minutes // 1440} if clear else {"unclear": True})


def _leads(token: Token) -> bool:
    return not LEADS.isdisjoint(token.tags) or token.text in ("of", "the")


def _lead(token: Token, parts: dict[str, Any]) -> None:
    tags = token.tags
    if "length" in parts and ("ahead" in tags or "ago" in tags):
        parts["offset"] = parts.pop("length") * (1 if "ahead" in tags else -1)
        if token.text in ("within", "خلال", "غضون"):
            parts["hedge"] = True
    elif "hedge" in tags or "every" in tags:
        parts["hedge" if "hedge" in tags else "every"] = True
    elif "shift" in tags:
        parts.setdefault("shift", tags["shift"])
    elif "fraction" in tags and "clock" in parts:
        parts["fraction"] = tags["fraction"]


def _read(tokens: list[Token], at: int) -> tuple[dict[str, Any], int]:
    """The parts that start at a token, and how many tokens they take."""
    token, before, after = tokens[at], tokens[at - 1], tokens[at + 1]
    tags = token.tags
    if "clock" in tags or "number" in tags:
        parts, used = _clock(tokens, at)
        if parts or "number" not in tags:
            return parts, used
        if (
            "unit" in after.tags
            and "ordinal" not in tags
            and tokens[at + 2].text not in ("hand", "old")
        ):
            return _length(tokens, at, 2, tags["number"], after.tags["unit"])
        if after.text in ("full", "whole", "and a half") and "unit" in tokens[at + 2].tags:
            return _length(
                tokens,
                at,
                3,
                tags["number"] + after.tags.get("fraction", 0) / 60,
                tokens[at + 2].tags["unit"],
            )
        gap = after.text in ("of", "من")
        if "month" in tokens[at + 1 + gap].tags and 1 <= tags["number"] <= 31:
            return _with_year(
                tokens,
                at,
                {"date": int(tags["number"]), "month": tokens[at + 1 + gap].tags["month"]},
                2 + gap,
            )
        ends = not after.text or after.tags.keys() & {"stop", "pause", "clocklead", "joiner"}
        return (
            {"date": int(tags["number"])}
            if "ordinal" in tags and before.text == "the" and ends
            else {}
        ), 1
    if "month" in tags and before.text == "of" and "ordinal_day" in tokens[at - 2].tags:
        return _with_year(
            tokens, at, {"month": tags["month"], "date": tokens[at - 2].tags["ordinal_day"]}, 1
        )
    if "month" in tags:
        gap = after.text == "the"
        number = tokens[at + 1 + gap].tags.get("number") or tokens[at + 1 + gap].tags.get(
            "ordinal_day", 0
        )
        if 1 <= number <= 31 and not (
            "number" in tokens[at + 1 + gap].tags and _clock(tokens, at + 1 + gap)[0]
        ):
            return _with_year(tokens, at, {"month": tags["month"], "date": int(number)}, 2 + gap)
    backed = (
        before.tags.keys() & {"shift", "every"}
        or "shift" in after.tags
        and not after.text.isascii()
    )
    if "span" in tags:
        unit = max(
            (unit for unit in MINUTES if MINUTES[unit] <= tags["span"]), key=MINUTES.__getitem__
        )
        return _length(tokens, at, 1, tags["span"] / MINUTES[unit], unit)
    if "weekday" in tags and (used := _among_several(tokens, at)):
        return {"unclear": True, "period": "month"}, used
    parts = {name: tags[name] for name in ANCHORS & tags.keys()}
    if "unit" in tags and not parts:
        arabic_count = (
            after.tags.get("number") == 1
            or "ahead" in before.tags
            and not (backed or "definite" in tags)
        )
        counted = (
            before.tags.keys() & {"indefinite", "few", "some"}
            or not token.text.isascii()
            and arabic_count
        )
        if counted and tags["unit"] != "second":
            parts, used = _length(tokens, at, 1 + (after.tags.get("number") == 1), 1, tags["unit"])
            return parts | _count(tokens, at), used
        if (
            before.text == "the"
            and after.text in ("before", "after")
            and tags["unit"] in ("day", "week")
        ):
            return _length(tokens, at, 1, 1, tags["unit"])
        definite = before.text == "the" or "definite" in tags
        hedged = definite and any("hedge" in t.tags for t in tokens[max(at - 3, 0) : at])
        if backed or hedged or "shift" in tags or tags["unit"] == "weekend":
            parts = {"period": tags["unit"]} | ({"shift": tags["shift"]} if "shift" in tags else {})
    elif (
        "unsure" in tags
        and not backed
        and not _is_date(before, token, after)
        or before.text == "good"
    ):
        return {}, 1
    if (
        "part" in tags and "capital" in tags and after.tags.keys() == {"capital"}
    ):  # a name, such as Morning Blend
        return {}, 1
    fraction = (
        tags.get("numeric_date") in ("1/2", "1/4", "3/4", "24/7") and "glue" not in before.tags
    )
    if fraction or "numeric_date" in tags and (after.text == "of" or "measure" in after.tags):
        return {}, 1
    if parts and "shift" in after.tags and not after.text.isascii():
        return parts | {"shift": after.tags["shift"]}, 2
    return parts, 1


def _is_date(before: Token, token: Token, after: Token) -> bool:
    """May, sun and night are dates only in the right company."""
    beside = any(
        other.tags.keys() & {"day", "weekday", "clock", "part"} for other in (before, after)
    )
    ends = not after.text or not after.tags.keys().isdisjoint(
        {"stop", "pause", "preposition", "joiner", "number"}
    )
    led = before.text in (
        "mid",
        "early",
        "late",
        "on",
        "in",
        "at",
        "for",
        "by",
        "until",
        "في",
        "بعد",
        "قبل",
    )
    return beside or token.text in ("امس", "بالامس") or ends and led


def _count(tokens: list[Token], at: int) -> dict[str, Any]:
    """In "in an hour" and "in a few days", the lead is one word further back."""
    before, lead = tokens[at - 1], tokens[at - 2 - (tokens[at - 2].text == "a")]
    if before.tags.keys() & {"few", "some"}:
        return {"soon": True}
    return {"ahead": True} if "indefinite" in before.tags and "ahead" in lead.tags else {}


def _trails(token: Token) -> bool:
    return "hence" in token.tags or token.text in ("ago", "later")


def _length(
    tokens: list[Token], at: int, used: int, count: float, unit: str
) -> tuple[dict[str, Any], int]:
    """`used` tokens give the count and unit. "And a half" or "and 20 minutes" may follow, then "from now"."""
    joined = tokens[at + used].text in ("and", "و")
    more, smaller = (
        tokens[at + used + joined].tags,
        tokens[at + used + joined + 1].tags.get("unit", ""),
    )
    if "fraction" in more and not tokens[at + used].text.endswith((" past", " to")):
        count, used = count + more["fraction"] / 60, used + joined + 1
    elif "number" in more and 0 < MINUTES.get(smaller, 0) < MINUTES.get(unit, 0):
        count, unit, used = (
            count * MINUTES[unit] / MINUTES[smaller] + more["number"],
            smaller,
            used + joined + 2,
        )
    following = tokens[at + used]
    if _trails(following):
        return {"offset": -count if following.text == "ago" else count, "unit": unit}, used + 1
    return {"length": count, "unit": unit}, used


def _among_several(tokens: list[Token], at: int) -> int:
    """The length of "Friday of March" or "Friday after next", which name no day by themselves, or else 0."""
    if tokens[at + 1].text in ("after", "بعد") and "shift" in tokens[at + 2].tags:
        return 3
    end = at + 2 + (tokens[at + 2].text in ("the", "شهر") or "shift" in tokens[at + 2].tags)
    longer = "month" in tokens[end].tags or tokens[end].tags.get("unit") in ("month", "year")
    dated = "number" in tokens[end + 1].tags and tokens[end + 1].tags["number"] <= 31
    return (
        end + 1 - at
        if tokens[at + 1].text in ("of", "in", "من", "في") and longer and not dated
        else 0
    )


def _with_year(
    tokens: list[Token], at: int, parts: dict[str, Any], used: int
) -> tuple[dict[str, Any], int]:
    gap = "pause" in tokens[at + used].tags
    year = tokens[at + used + gap].tags.get("number", 0)
    return (parts | {"year": int(year)}, used + gap + 1) if 1900 <= year <= 2200 else (parts, used)


def _clock(tokens: list[Token], at: int) -> tuple[dict[str, Any], int]:
    tags, before, used = tokens[at].tags, tokens[at - 1], 1
    if "clock" in tags:
        hour, minute = map(int, tags["clock"].split(":")[:2])
    elif tokens[at + 1].text == "and a half" and "unit" in tokens[at + 2].tags:
        return {}, 1
    elif 100 <= tags["number"] <= 1259 and "meridiem" in tokens[at + 1].tags:  # 615am
        hour, minute = divmod(int(tags["number"]), 100)
    elif "ordinal" in tags or not 0 <= tags["number"] < 25:
        return {}, 1
    else:
        hour, minute = int(tags["number"]), round(tags["number"] % 1 * 100)  # 3.30 pm
        if (
            "colon" in tokens[at + 1].tags
            and tokens[at + 2].text.isdigit()
            and len(tokens[at + 2].text) == 2
        ):
            minute, used = int(tokens[at + 2].text), 3
        elif "digits" not in tags and tokens[at + 1].tags.get("number") in range(
            10, 60
        ):  # six thirty
            minute, used = int(tokens[at + 1].tags["number"]), 2
    written = "clock" in tags or used == 3
    parts: dict[str, Any] = {"clock": (hour, minute)}
    if hour > 12 or hour == 0 or written and (tokens[at].text[0] == "0" or "digits" not in tags):
        parts["meridiem"] = "24"
    elif written and hour >= 10:  # 11:00 is how the 24-hour clock writes it; 9:00 would be 09:00
        parts["padded"] = True
    for name in ("oclock", "fraction", "meridiem", "zone"):
        if name in tokens[at + used].tags:
            parts[name] = tokens[at + used].text if name == "zone" else tokens[at + used].tags[name]
            written, used = True, used + 1
    if (
        "capital" in tokens[at + used].tags and tokens[at + used + 1].text == "time"
    ):  # "London time"
        parts["zone"], used = tokens[at + used].text, used + 2
    after = tokens[at + used]
    closes = not after.text or not AFTER_AN_HOUR.isdisjoint(after.tags) and after.text != "of"
    bare = "clocklead" in before.tags and closes and hour <= 12  # "at 8"
    led = bare or before.text.endswith("لساعه") or "fraction" in before.tags
    in_part = "part" in after.tags and "unsure" not in after.tags
    in_part |= after.text == "in" and "part" in tokens[at + used + 2].tags
    return (parts, used) if (written or led or in_part) and hour <= 24 and minute < 60 else ({}, 1)
