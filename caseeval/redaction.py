"""Secrets stay out of every file that is shared, and this machine's paths out of every page."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from dotenv import dotenv_values

from caseeval import workspace

WITHHELD = "[key]"
SECRET_VARIABLE = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|_PASS|_PWD|PASSPHRASE|CREDENTIALS?)"
    r"(?![A-Z])(?!.*_(FILE|PATH|DIR|URL|NAME|ID)$)",
    re.IGNORECASE,
)
SECRET_SETTING = re.compile(
    r"(^|api.?|access.?|subscription.?)key$|token$|secret|password|authorization|credential",
    re.IGNORECASE,
)
# A password in an address, and a header's value without its scheme.
WITHIN_A_VALUE = re.compile(r"://[^/:@\s]*:([^/@\s]+)@|(?:Bearer|Basic|(?i:key|token):) (\S+)")
# What servers that need no key are given. As words of a text, they must stay.
PLACEHOLDERS = ("password", "postgres", "changeme", "placeholder", "not-needed", "stand-in")
LONG_ENOUGH = re.compile(r".{8}|(?=.*\d)(?=.*[A-Za-z]).{6}")
SHORTEST_PATH = 4
# A key or a path starts a word, or follows a colour code or an escaped newline. That spares
# images, whose base64 can spell a short path.
START = r"(?:(?<![\w+/])|(?<=\dm)|(?<=\\n))"
KEY_PREFIXES = ("sk-", "hf_", "gsk_", "xai-", "AIza")
KEY_SHAPED = re.compile(rf"(?:\b|{START})(?:{'|'.join(KEY_PREFIXES)})[\w-]{{20,}}", re.ASCII)
PLAIN_WORD = re.compile(r"[A-Z]?[a-z]{1,15}|[A-Z]{1,6}|v?\d{1,4}")
ANY_HOME = re.compile(rf"{START}(?:/home/|/Users/|[A-Z]:\\+Users\\+)[\w.-]+")
_of_settings: set[str] = set()


def remember(settings: Any) -> None:
    """Withhold the secrets among these settings from now on, such as `extra_body`'s `api_key`."""
    for name, value in settings.items() if isinstance(settings, Mapping) else ():
        if isinstance(value, str) and SECRET_SETTING.search(str(name)):
            _of_settings.update([value, *_within(value)])
        remember(value)


class Secrets:
    """Those of the environment, of .env and of models' settings, and what is shaped like a key."""

    def __init__(self) -> None:
        variables = [*os.environ.items(), *dotenv_values(workspace.root() / ".env").items()]
        found = set(_of_settings)
        for name, value in variables:
            found.update(_within(value or ""))
            if value and SECRET_VARIABLE.search(name):
                found.add(value.strip())
        secrets = (own for own in found if LONG_ENOUGH.match(own) and own not in PLACEHOLDERS)
        self._secrets = _spellings(dict.fromkeys(secrets, WITHHELD))

    def __call__(self, text: str) -> str:
        """The text, which may be JSON or HTML, without them."""
        for secret, stand_in in self._secrets:
            text = text.replace(secret, stand_in)
        if any(prefix in text for prefix in KEY_PREFIXES):
            text = KEY_SHAPED.sub(_unless_words, text)
        return text

    def throughout(self, value: Any) -> Any:
        """The same, for every text in lists and dicts."""
        if isinstance(value, str):
            return self(value)
        if isinstance(value, dict):
            return {self.throughout(key): self.throughout(part) for key, part in value.items()}
        return list(map(self.throughout, value)) if isinstance(value, list) else value


class Redactor(Secrets):
    """For what is only read: it also shortens this machine's paths, which a rerun would need.

    >>> Redactor()(f"Read {Path.home()}/notes.txt")
    'Read ~/notes.txt'
    """

    def __init__(self) -> None:
        super().__init__()
        paths = {
            sys.prefix: "[python]",
            str(workspace.root()): ".",
            str(Path(__file__).parents[1]): "[caseeval]",
            str(Path.home()): "~",
        }
        self._paths = _spellings(
            {path: paths[path] for path in paths if len(path) >= SHORTEST_PATH}
        )

    def __call__(self, text: str) -> str:
        text = super().__call__(text)
        for path, stand_in in self._paths:
            if path in text:
                text = re.sub(rf"{START}{re.escape(path)}\b", stand_in, text)
        return text


def without_homes(text: str) -> str:
    """For a run's record, which another machine may have made. In a prompt, a path is content."""
    return ANY_HOME.sub("~", text)


def _within(value: str) -> Iterator[str]:
    for found in WITHIN_A_VALUE.finditer(value):
        yield from (found[1], unquote(found[1])) if found[1] else (found[2],)


def _spellings(stand_ins: dict[str, str]) -> list[tuple[str, str]]:
    """As they are, and as JSON and HTML have them. The longest is first, as it may hold another."""
    for _ in range(2):  # JSON holds JSON, as a call's arguments
        stand_ins |= {
            json.dumps(text, ensure_ascii=False)[1:-1]: own for text, own in stand_ins.items()
        }
    stand_ins |= {escape(text): own for text, own in stand_ins.items()}
    return sorted(stand_ins.items(), key=lambda pair: -len(pair[0]))


def _unless_words(match: re.Match[str]) -> str:
    """sk-learn-is-a-library-for-machine-learning is no key."""
    is_words = all(PLAIN_WORD.fullmatch(part) for part in re.split("[-_]+", match[0]) if part)
    return match[0] if is_words else WITHHELD
