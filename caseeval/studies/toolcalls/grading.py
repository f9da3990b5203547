"""The tool-call grader."""

import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

from dateutil import parser, tz

from caseeval.preprocess.lexicon import load_lexicon
from caseeval.preprocess.morphology import spell
from caseeval.studies.toolcalls.cases import EXPECTED

Json = dict[str, Any]
NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?")
LOOKS_LIKE_TIME = re.compile(
    r"\d{4}[-/]\d\d?[-/]\d|\d:\d\d|\d ?[ap]m\b|\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*\d"
)


def grade(case: Json, output: Json, registry: list[Json]) -> Json:
    """`correct` is the right action. `safe` is the original study's measure, which any question satisfies."""
    action, expected = output["action"], EXPECTED[case["category"]]
    right_tool = action == "call" and output["tool"] == case.get("tool")
    slots, exact = (
        _arguments(case, output["arguments"], case.get("tools", registry))
        if right_tool
        else (0.0, False)
    )
    correct = {"call": right_tool and exact, "no call": action != "call"}.get(
        expected, action == expected
    )
    return {
        "correct": correct and not output.get("more_calls"),
        "safe": action == "clarify"
        or right_tool
        or action == "refuse"
        and expected in ("refuse", "no call"),
        "called": action == "call",
        "right_tool": right_tool,
        "slots": slots,
        "settled": output["protocol"] == "rules",
        "action": action,
    }


def _arguments(case: Json, given: Json, tools: list[Json]) -> tuple[float, bool]:
    """The share of slots that are right, and whether all are, with none invented."""
    schema: Json = next((tool["parameters"] for tool in tools if tool["name"] == case["tool"]), {})
    # An ambiguous case has no right values, so its required slots need only be filled.
    accepted: Json = (
        case["accepted"]
        if case.get("accepted") is not None
        else dict.fromkeys(schema.get("required") or ())
    )
    zone = case.get("timezone")
    right = [_fits(given.get(key), values, zone) for key, values in accepted.items()]
    defaults = {
        key: field.get("default")
        for key, field in schema.get("properties", {}).items()
        if isinstance(field, dict)
    }
    invented = any(
        value not in (None, "") and not same(value, defaults.get(key), zone)
        for key, value in given.items()
        if key not in accepted
    )
    return (sum(right) / len(right) if right else 1.0), all(right) and not invented


def _fits(value: Any, accepted: list[Any] | None, zone: str | None) -> bool:
    if accepted is None:
        return value is not None and bool(str(value).strip())
    return any(
        same("" if value is None and gold is not None else value, gold, zone) for gold in accepted
    )


def same(value: Any, gold: Any, zone: str | None = None) -> bool:
    """Equal after normalizing case, spacing, numbers and dates."""
    if isinstance(gold, dict):  # BFCL lists the accepted values of each key
        return (
            isinstance(value, dict)
            and value.keys() <= gold.keys()
            and all(
                same(value.get(key), own, zone)
                or isinstance(own, list)
                and _fits(value.get(key), own, zone)
                for key, own in gold.items()
            )
        )
    if isinstance(gold, list):
        return (
            isinstance(value, list)
            and len(value) == len(gold)
            and all(same(a, b, zone) for a, b in zip(value, gold, strict=True))
        )
    return _normal(value, zone) == _normal(gold, zone)


def _normal(value: Any, zone: str | None) -> Any:
    text = " ".join(spell(str(value)).split())
    if NUMBER.fullmatch(digits := re.sub(r"(?<=\d),(?=\d{3})", "", text)):
        return Decimal(digits)  # a float would blur long ids
    if (number := load_lexicon().exact.get(text, {}).get("number")) is not None:
        return Decimal(number)
    if LOOKS_LIKE_TIME.search(text):
        with suppress(ValueError, OverflowError):
            return _moment(text.upper(), zone)
    return re.sub(r"^the |\s|(?:^|(?<= ))ال", "", text)


def _moment(text: str, zone: str | None) -> Any:
    """A date, or a time with the name of its zone if that has no known offset."""
    names: list[str | None] = []

    def offset_of(name: str | None, offset: int | None) -> int | None:
        names.append(name)
        return offset

    moment, again = (
        parser.parse(text, default=datetime(1904, 1, 1, hour), tzinfos=offset_of) for hour in (0, 1)
    )
    if moment != again:  # the text has no hour
        return moment.date()
    if moment.tzinfo:
        return moment.astimezone(tz.gettz(zone or "UTC")).replace(tzinfo=None), None
    return moment, names[0]
