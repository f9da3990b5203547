"""Which choice a text gives. No answer, or two, is None: never a guess."""

import re
from collections.abc import Sequence

FIRST_MARK = 0xE000  # each choice's name is replaced by a private-use character, so that its words mean nothing
NAME = "[\ue000-\uf8ff]"
KEY = r"(?:(?:option|choice|letter|number) |#)?[(\[]?([a-z]|\d\d?)"
MARKER = re.compile(
    r"\banswer\b(?:\s+(?:is|would be|should be)\b\s*:?|\s*[:=–—-])|\bmy answer to\b"
)
CHANGE = re.compile(
    r"\b(?:actually|wait|on second thoughts?|on reflection|i mean|correction|scratch that|changed? my mind)\b|\bno[,!]"
)
REASON = re.compile(r"\b(?:because|since)\b")
DENIED = re.compile(
    rf"(?:\bnot|n't(?: be)?|rather than|instead of) {NAME}|{NAME}(?= (?:is innocent|is not|did not|didn't))"
)
# Without a marker, a name counts only where a sentence gives it as the answer.
LEAD = (
    r"\b(?:it's|(?:it|the \w+) (?:is|was|must be|must have been|has to be)|make that|"
    r"choose|pick|select|say|go(?:ing)? with|points? to)(?: \w+ly)?:? "
)
TAIL = r" (?:did it|(?:is|was|must be) (?:guilty|responsible|correct|the (?:culprit|thief|killer|murderer|one)))"
ASSERTS = re.compile(rf"{LEAD}{NAME}|{NAME}{TAIL}|^(?:i think |i believe )?{NAME}\W*$")
DOUBT = re.compile(r"\b(?:not|never|cannot|whether|if|unless|maybe|perhaps)\b|n't|\?")


def parse_choice(text: str, choices: Sequence[str]) -> int | None:
    text, names = _plain(text), [_plain(choice) for choice in choices]
    markers = list(MARKER.finditer(text))
    # The last marker that is followed by anything is the model's last word.
    said = next((rest for m in reversed(markers) if (rest := text[m.end() :].strip())), text)
    if (whole := said.strip('"“”').rstrip(".")) in names:
        return names.index(whole)
    first, *second_thoughts = CHANGE.split(_masked(said, names))
    named = next(
        (found for part in reversed(second_thoughts) if (found := _asserted(part, len(names)))),
        None,
    )
    named = named or (
        _named(first.strip().split("\n")[0], len(names))
        if markers
        else _asserted(first, len(names))
    )
    return named.pop() if len(named) == 1 else None


def _plain(text: str) -> str:
    return (
        re.sub(r"[ \t]+", " ", re.sub(f"[*`]|{NAME}", "", re.sub("[’‘ʼ]", "'", text)))
        .strip()
        .casefold()
    )


def _masked(text: str, names: list[str]) -> str:
    for index in sorted(
        range(len(names)), key=lambda index: -len(names[index])
    ):  # so that "Ed's mother" hides "Ed"
        if len(names[index]) > 1 or not names[index].isalpha():
            text = re.sub(
                rf"(?<!\w){re.escape(names[index].rstrip('.'))}(?!\w|'s\b)",
                chr(FIRST_MARK + index),
                text,
            )
    return DENIED.sub("…", text)


def _asserted(text: str, count: int) -> set[int]:
    found: set[int] = set()
    for at, sentence in enumerate(re.split(r"(?<=[.!?])\s+|\n", text.lstrip(" \n,:!.—-"))):
        claim = re.sub(f"^{LEAD}(?!.*{NAME})", "", REASON.split(sentence)[0].strip(' "“”'))
        if not DOUBT.search(claim) and (ASSERTS.search(claim) or not at and _keys(claim, count)):
            found |= _named(claim, count)
    return found


def _named(text: str, count: int) -> set[int]:
    text = REASON.split(text)[0].strip().strip('"“”')
    return {ord(mark) - FIRST_MARK for mark in re.findall(NAME, text)} | _keys(text, count)


def _keys(text: str, count: int) -> set[int]:
    """A letter or number counts only standing alone or set off like a list entry, so "A guess" chooses nothing."""
    keys = re.match(
        rf"{KEY}[)\]]?(?:(?:,| or| and|/) ?{KEY}\b|(?=$|[.:,)\]]| [-–—(])|(?<=[)\]]))", text
    )
    places = [
        int(key) - 1 if key.isdigit() else ord(key) - ord("a")
        for key in filter(None, keys.groups() if keys else ())
    ]
    return {place for place in places if 0 <= place < count}
