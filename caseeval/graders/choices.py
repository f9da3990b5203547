"""The choice that an answer gives, by its text, letter or number. Two, or none, are invalid.

Each mention of a choice becomes one private character, so that its own words mean nothing here.
"""

import re
from collections.abc import Sequence

from caseeval.errors import Invalid
from caseeval.graders.answers import OR, REFUSAL, Answer, claim, plainly, sentences
from caseeval.graders.phrases import LEAD_IN
from caseeval.names import match_choice

NO_CHOICE = "The reply gives none of the choices, or more than one."
FIRST_NAME, FIRST_KEY = 0xE000, 0xF000
MENTION, NAMED, KEYED = "[\ue000-\uf8ff]", "[\ue000-\uefff]", "[\uf000-\uf8ff]"
ARABIC_LETTERS = "أبجده"

# "A guess", "I think" and "vitamin C" choose nothing.
KEY = re.compile(
    r"(?i:\b(?:option|choice|letter) \(?(?P<labelled>(?-i:[A-Zb-h])|\d\d?)\b\)?)"
    rf"|(?<!\w)\((?P<bracketed>[A-Za-z{ARABIC_LETTERS}])\)"
    r"|(?<![\w°.+-])(?<!\w')(?<!N/)(?<!itamin )(?P<bare>[A-Z])(?![\w+#^]|[-.']\w| ?=)"
    rf"(?<![AI](?= (?!(?:is|or|and|because|since|although|given|as)\b)(?:\w|{NAMED} \w)))"
)
OPENERS = "([<\"'“【 "
SMALL_KEY = re.compile(rf"([a-z{ARABIC_LETTERS}]|\d\d?)(?=[)\]>\"'”】]|[.:,]?(?: *\n|$)|[.:,] )")
SPELLED_OUT = re.compile(rf"({KEYED})[ ).:–-]*+\(?({NAMED}++)\)?|({NAMED}++) \(?({KEYED})\)?")
DENIED = re.compile(
    rf"(?:\bnot|(?:n't|cannot)(?: be)?|rather than|instead of|rules? out) {MENTION}"
    rf"|{MENTION}(?= (?:is not|isn't|is (?:wrong|incorrect)|did not|didn't|could not))",
    re.IGNORECASE,
)
# Mentions that are offered together. In "Ann, and Cy had an alibi" they are not.
GROUP = (
    rf"{MENTION}{{1,8}}+(?:\)?(?: ?[/&] ?| and | as well as |[.,]?\s\(?{OR}\s){MENTION}"
    rf"|\)?(?:,|, and|\.)? {MENTION}(?![ ,] ?(?!too)\w)){{0,8}}+"
)
IS_CORRECT = r"\)? is (?:the )?(?:correct|right|best|answer)\b"
DOUBT = re.compile(r"\b(?:if|whether|suppose|not|never)\b|n't|\?", re.IGNORECASE)


def parse_choice(answer: Answer, choices: Sequence[str]) -> int:
    """The index of the choice that an answer opens with, or else that its last sentence names.

    >>> parse_choice(Answer("Ann, although Cy had a motive.", True), ["Cy", "Ann"])
    1
    """
    names = [plainly(choice) for choice in choices]
    text = plainly(re.sub(MENTION, "", answer.text))
    # The first comes before anything is taken for markup, since a choice may look like it.
    for spelled, among in ((answer.text, choices), (text, names), (claim(text), names)):
        index = match_choice(spelled.strip(), among)
        is_a_letter = len(spelled.strip(" .")) == 1 and spelled.strip(" .") not in among
        if index is not None and among.count(among[index]) == 1 and not is_a_letter:
            return index
    text = DENIED.sub("…", _masked(LEAD_IN.sub("", text), names).lstrip(OPENERS))
    given = _places(_opened_with(text, answer.is_marked) or _concluded(text, answer.is_marked))
    if len(given) != 1:
        raise Invalid(NO_CHOICE)
    return given.pop()


def _opened_with(text: str, is_marked: bool) -> str:
    """If it is not marked, it must stand apart, and not start a list of the choices."""
    opening = re.match(GROUP, text, re.IGNORECASE)
    if not opening:
        return ""
    rest = text[opening.end() :]
    goes_on = re.match(r"\?| (?!because|since)\w", rest)
    if is_marked and (not goes_on or re.match(KEYED, text)):
        rivals = re.findall(rf"\b{OR} ({MENTION})", "".join(sentences(text)[:1]))
        return opening[0] + "".join(rivals)
    return "" if goes_on or re.match(rf".*+\n\W*?{KEYED}", rest) else opening[0]


def _concluded(text: str, is_marked: bool) -> str:
    """The last that is called correct, or that ends a sentence; or else what the last names."""
    list_of_choices = rf"(?m)^\W{{0,8}}?{KEYED}(?!{IS_CORRECT}).+"
    prose = re.sub(list_of_choices, "", text)
    parts = sentences(prose)[:1] if is_marked else sentences(prose)
    last = "".join([own for own in parts if _places(own)][-1:])
    if approved := re.findall(f"({GROUP}){IS_CORRECT}", prose, re.IGNORECASE):
        return str(approved[-1])
    if REFUSAL.search(prose.rpartition("but")[2]):
        return ""
    ending = re.search(rf"({GROUP})\W*+$", last, re.IGNORECASE)
    if ending and re.search(KEYED, ending[1]) and not last.endswith("?"):
        return ending[1]
    if not last or DOUBT.search(claim(last)):
        return ""
    is_its_point = [last] == parts[-1:] or (last == parts[0] and len(parts) < 4)
    return claim(last) if is_marked else re.sub(KEYED, "", claim(last)) * is_its_point


def _places(text: str) -> set[int]:
    return {ord(mark) % (FIRST_KEY - FIRST_NAME) for mark in re.findall(MENTION, text)}


def _masked(text: str, names: list[str]) -> str:
    marks: dict[str, str] = {}
    for index, name in enumerate(names):
        if not re.fullmatch("[a-z]?", spelled := name.lower().rstrip(".")):
            marks[spelled] = marks.get(spelled, "") + chr(FIRST_NAME + index)
    for name in sorted(marks, key=len, reverse=True):  # so that "Ed's mother" hides "Ed"
        if name in text.lower():
            text = re.sub(_whole(name), marks[name], text, flags=re.IGNORECASE)
    # Among choices that are numbers themselves, any other number is a value and no position.
    are_numbers = any(re.match(r"\W?\d", name) for name in names)
    key = SMALL_KEY.match(text, len(text) - len(text.lstrip(OPENERS)))
    if key and not (key[1].isdigit() and (are_numbers or re.search(r"\n\s*+2[.)]", text))):
        text = (_key_mark(key[1], names) or key[0]) + text[key.end() :]
    text = KEY.sub(lambda own: _key_mark(own[own.lastgroup or 0], names) or own[0], text)
    return SPELLED_OUT.sub(_as_one, text)


def _as_one(both: re.Match[str]) -> str:
    """A letter beside its own text is one mention."""
    key, name = both[1] or both[4], both[2] or both[3]
    return key if _places(key) <= _places(name) else both[0]


def _whole(name: str) -> str:
    """12 is no part of 12.5, -12 or 1/12, and "no" is none of "no doubt"."""
    if name == "no":
        return r"\bno\b(?! (?!because|since|or|and|is|as)\w)"
    before = r"(?<![\w-])(?<!\d[.,/])" if name[0].isdigit() else r"(?<!\w)(?<!non-)"
    return rf"{before}{re.escape(name)}(?!\w|'s\b|(?<=\d)[.,/]\d)"


def _key_mark(key: str, names: list[str]) -> str:
    """Nothing, if no choice has this key. Where all the choices are letters, a key is a name."""
    if key.isdigit():
        place = int(key) - 1
    elif key in ARABIC_LETTERS:
        place = ARABIC_LETTERS.index(key)
    elif all(len(name) == 1 and name.isalpha() for name in names):
        place = "".join(names).lower().find(key.lower())
    else:
        place = ord(key.lower()) - ord("a")
    return chr(FIRST_KEY + place) if 0 <= place < len(names) else ""
