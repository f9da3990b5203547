"""Check what a caller gives the preprocessor, so that no mistyped setting is silently ignored."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from caseeval.errors import InputError
from caseeval.preprocess.lexicon import Lexicon, check_names, load_lexicon

MAX_PROMPT = 1_000_000  # characters
STAGES = ("restore", "balance", "classify")
DEFAULTS = ("recipient", "scope", "quantity")


def check_prompt(text: object) -> None:
    if not isinstance(text, str) or len(text) > MAX_PROMPT:
        raise InputError(f"A prompt must be text of at most {MAX_PROMPT:,} characters. Shorten it.")


def checked_stages(stages: Iterable[str]) -> tuple[str, ...]:
    """The stages to run, from a list of their names or from text such as "restore, balance"."""
    if stages is STAGES:  # the default, which every call would pay to check
        return STAGES
    if isinstance(stages, str):
        stages = re.split(r"\W+", stages.strip())
    names = _as_tuple(stages, 'stages as a list, as in ["restore", "balance"]')
    check_names("stage", names, STAGES)
    return names


def checked_defaults(defaults: Mapping[str, Any] | None) -> Mapping[str, Any]:
    defaults = _as_mapping(defaults, 'defaults as a dict, as in {"quantity": 1}')
    check_names("default", defaults, DEFAULTS)
    return defaults


def checked_referents(referents: Mapping[str, str] | None) -> Mapping[str, str]:
    return _as_mapping(referents, 'referents as a dict, as in {"him": "Omar"}')


def checked_normalizations(normalizations: Mapping[str, str] | None) -> Mapping[str, str]:
    form = 'normalizations as a dict of text, as in {"u.s.": "US"}'
    normalizations = _as_mapping(normalizations, form)
    if normalizations and not _is_all_text(normalizations.values()):
        raise InputError(f"Give {form}.")
    return normalizations


def local_time(now: datetime | str | None, timezone: str | None) -> datetime | None:
    """The time `now`, as the clocks of `timezone` show it.

    Args:
        now: A datetime or ISO text. Without an offset, it is taken to be in `timezone`.
        timezone: An IANA name.

    >>> local_time("2027-03-03T06:00Z", "Asia/Riyadh").isoformat()
    '2027-03-03T09:00:00+03:00'
    """
    zone = zone_named(timezone) if timezone else None
    if now is None:
        return None
    moment = now if isinstance(now, datetime) else _moment(str(now))
    if zone is None:
        return moment
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError, TypeError):
        raise InputError(
            f'Unknown timezone "{name}". Use an IANA name such as Asia/Riyadh or UTC.'
        ) from None


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f'now is "{text}". Write it year first, as in 2027-03-03T09:00.') from None


def lexicon_with(files: Iterable[str | Path], opposed: Iterable[tuple[str, str]]) -> Lexicon:
    """The built-in lexicon, with the caller's files and pairs of opposed words."""
    if not files and not opposed:
        return load_lexicon()
    if isinstance(files, str | Path):
        files = [files]
    paths = _as_tuple(files, 'lexicons as a list of files, as in ["words.toml"]')
    form = 'opposed as a list of pairs, as in [("stage", "promote")]'
    pairs = tuple(_as_tuple(pair, form) for pair in _as_tuple(opposed, form))
    if not all(len(pair) == 2 and _is_all_text(pair) for pair in pairs):
        raise InputError(f"Give {form}.")
    return load_lexicon(tuple(map(str, paths)), pairs)


def _as_tuple(given: Any, form: str) -> tuple[Any, ...]:
    """Text is refused, since it would be read letter by letter."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"Give {form}.")
    return tuple(given)


def _as_mapping(given: Any, form: str) -> Mapping[str, Any]:
    if not given:
        return {}
    if not isinstance(given, Mapping) or not _is_all_text(given):
        raise InputError(f"Give {form}.")
    return dict(given)


def _is_all_text(values: Iterable[object]) -> bool:
    return all(isinstance(value, str) for value in values)
