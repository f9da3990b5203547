"""Which choice a text gives. No answer, or two, is None: never a guess."""

import re
from collections.abc import Sequence

MARKER = re.compile(r"\banswer\b(?:\s+(?:is|would be|should be|to)\b\s*:?|\s*[:=–—-])", re.IGNORECASE)
CHANGE = re.compile(
    r"\b(?:actually|wait|on second thoughts?|on reflection|i mean|correction|scratch that|changed? my mind)\b|\bno[,!]",
    re.IGNORECASE,
)
KEY = r"(?:(?i:option|choice|letter|number) |#)?[(\[]?([A-Za-z]|\d\d?)"
DENIED, CLEARED = r"(?:\bnot|n't(?: be)?|rather than|instead of)", r"(?:is innocent|is not|did not|didn't)"
REASON = re.compile(r"\b(?:because|since)\b", re.IGNORECASE)


def parse_choice(text: str, choices: Sequence[str]) -> int | None:
    text = _plain(text)
    markers = list(MARKER.finditer(text))
    # The last marker that is followed by anything is the model's last word.
    said = next((rest for m in reversed(markers) if (rest := text[m.end() :].strip())), text)
    first, *second_thoughts = CHANGE.split(said)
    for part in reversed(second_thoughts):
        if named := _named(re.sub(r"^[\s,:!.—-]*(?:(?i:it's|it is|it was|make that) )?", "", part), choices):
            return named.pop() if len(named) == 1 else None
    named = _named(first.strip().split("\n")[0] if markers else first, choices)
    return named.pop() if len(named) == 1 else None


def _plain(text: str) -> str:
    return re.sub(r"[ \t]+", " ", re.sub("[*`]", "", re.sub("[’‘ʼ]", "'", text))).strip()


def _named(text: str, choices: Sequence[str]) -> set[int]:
    text = REASON.split(text)[0].strip().strip('"“”')
    names = [_plain(choice).casefold() for choice in choices]
    if text.casefold().rstrip(".") in names:
        return {names.index(text.casefold().rstrip("."))}
    found, rest = set(), text.casefold()
    for index in sorted(range(len(names)), key=lambda index: -len(names[index])):  # so that "Ed's mother" hides "Ed"
        if len(names[index]) > 1 or not names[index].isalpha():
            name = rf"(?<!\w){re.escape(names[index])}(?!\w|'s\b)"
            rest = re.sub(rf"{DENIED} {name}|{name}(?= {CLEARED})", "\0", rest)
            rest, count = re.subn(name, "\0", rest)
            found |= {index} if count else set()
    # A letter or number counts only standing alone or set off like a list entry, so "A guess" chooses nothing.
    keys = re.match(rf"{KEY}[)\]]?(?:(?:,| or| and|/) ?{KEY}\b|(?=$|[.:,)\]]| [-–—(])|(?<=[)\]]))", text)
    for key in filter(None, keys.groups() if keys else ()):
        index = int(key) - 1 if key.isdigit() else ord(key.upper()) - ord("A")
        if 0 <= index < len(choices):
            found.add(index)
    return found
