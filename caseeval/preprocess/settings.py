"""Check what a caller gives the preprocessor, so that no mistyped setting is silently ignored."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from caseeval.errors import InputError, not_one_of
from caseeval.preprocess.lexicon import Lexicon, load_lexicon

MAX_PROMPT = 1_000_000  # characters
STAGES = ("restore", "balance", "classify")
DEFAULTS = ("recipient", "scope", "quantity")


def check_prompt(text: object) -> None:
    if not isinstance(text, str) or len(text) > MAX_PROMPT:
        raise InputError(f"A prompt must be text of at most {MAX_PROMPT:,} characters. Shorten it.")


def check_defaults(defaults: Mapping[str, Any]) -> None:
    unknown = [slot for slot in defaults if slot not in DEFAULTS]
    if unknown:
        raise InputError(not_one_of("default", unknown[0], DEFAULTS))


def local_time(now: datetime | str | None, timezone: str | None) -> datetime | None:
    """The time `now`, as the clocks of `timezone` show it.

    Args:
        now: A datetime or ISO text. Without an offset, it is taken to be in `timezone`.
        timezone: An IANA name.

    >>> local_time("2027-03-03T06:00Z", "Asia/Riyadh").isoformat()
    '2027-03-03T09:00:00+03:00'
    """
    zone = _zone(timezone) if timezone else None
    if now is None:
        return None
    moment = now if isinstance(now, datetime) else _moment(str(now))
    if zone is None:
        return moment
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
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
    pairs = list(opposed)
    if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
        raise InputError('Give opposed as a list of pairs, as in [("stage", "promote")].')
    paths = [files] if isinstance(files, str | Path) else files
    return load_lexicon(tuple(map(str, paths)), tuple(map(tuple, pairs)))
