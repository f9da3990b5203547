"""Addresses, paths, ids and commands: whether one was given, and whether it is allowed."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import pairwise

from caseeval.preprocess.guard.reading import Reading
from caseeval.preprocess.guard.slots import Slot
from caseeval.preprocess.lexicon import load_lexicon
from caseeval.preprocess.morphology import spell
from caseeval.preprocess.permissions import SHELL_OPERATORS, canonical, is_privileged
from caseeval.preprocess.tokens import tokenize
from caseeval.preprocess.tools import Policy

EMAIL = re.compile(r"(?<![\w.+-]) [\w.+-]+ @ [\w-]+ (?: \.[\w-]+ )*", re.VERBOSE)
URL = re.compile(r"(?: [a-z]{2,10}:// | www\. ) \S+", re.VERBOSE)
PHONE = re.compile(r"(?<![\w+]) \+? \(? \d (?: [ ().-]{0,2} \d ){6,14} (?!\d)", re.VERBOSE)
SPACED_CODE = re.compile(
    r"\b \w\w\d\d (?: \ [a-z]{4} )? (?: \ \d{4} ){2,7} (?: \ \d{1,3} )? \b", re.VERBOSE
)
ROOTED = re.compile(r"(?: ~ | \.{1,2} | [a-z]: )? [/\\] [^/\\\s]", re.VERBOSE)
FILE_NAME = re.compile(r"[\w*] \. [a-z] [a-z0-9]{1,4} \Z", re.VERBOSE)
RUN = re.compile(r"""(?:[^\s"“”‘«»<>()\[\]{},;|،؛؟]++|(?<=\d),(?=\d))++""")
ATTACHED_PARTICLE = re.compile(r"\A (?: [وبلف] | ال | لل ){1,2} (?= [!-~] )", re.VERBOSE)
SCHEME = re.compile(r"\A (?: https?:// )? (?: www\. )?", re.VERBOSE)
KINDS_OF_PATH = ("file", "files", "folder", "directory", "document", "الملف", "الملفات", "المجلد")
NATIONAL_DIGITS = 9  # the last of these are the same with a country's code and without
MOST_SPLITS = 8  # folders from the end of a path at which it may have been joined

MAY_BE_A_PATH = re.compile(r"[/\\%_]|\A\.")


def is_literal(text: str) -> bool:
    """Whether a plainly spelled value is an address, a link or a path, whatever its argument."""
    return bool(EMAIL.fullmatch(text) or URL.fullmatch(text)) or is_path(text)


def is_path(text: str) -> bool:
    return bool(ROOTED.match(text)) or (" " not in text and bool(FILE_NAME.search(text)))


def is_vague(words: list[str]) -> bool:
    """As "the old files" and "it" are. A call that repeats them has not said which."""
    if " ".join(words) in KINDS_OF_PATH:
        return True
    tags = [load_lexicon().word(word).tags for word in words]
    is_open = any(each.keys() & {"vague", "pronoun"} for each in tags)
    return is_open and all(each.keys() & {"vague", "pronoun", "article", "topic"} for each in tags)


def runs(text: str) -> list[str]:
    """What stands between spaces, quotes and brackets, without the punctuation around it."""
    return list(map(_bare, RUN.findall(text)))


def without_literals(text: str) -> str:
    """The 2 of "draft-2.pdf" counts nothing, and the ann of "ann@x.org" is nobody's name."""
    return RUN.sub(lambda run: run[0] if run[0].isalnum() else _unless_literal(run[0]), text)


def _unless_literal(run: str) -> str:
    return "\n" if is_literal(_trimmed(run)) else run


class Literals(Reading):
    """Those in a plainly spelled text."""

    def __init__(self, text: str) -> None:
        self.text = text

    def has_phone(self, number: str) -> bool:
        digits = _digits(number)
        national = digits.lstrip("0")
        alike = self._phones.get(digits[-NATIONAL_DIGITS:], ())
        if len(national) < NATIONAL_DIGITS:
            return digits in alike
        known = [each.lstrip("0") for each in alike]
        return any(each.endswith(national) or national.endswith(each) for each in known)

    def has_whole(self, value: str) -> bool:
        """As it stands, though a name with spaces is several runs."""
        parts = [_normal(run) for run in runs(value)]
        if len(parts) == 1:
            return parts[0] in self._known
        return bool(parts) and all(pair in self._pairs for pair in pairwise(parts))

    def has_path(self, path: str) -> bool:
        """Given whole, or as a folder and what is in it: "notes.txt in /srv"."""
        if self.has_whole(path):
            return not is_vague(path.split())
        names = _normal(path).split("/")
        if len(names) == 1:
            return self._has_pattern(names[0])
        for cut in range(max(1, len(names) - MOST_SPLITS), len(names)):
            folder, inner = "/".join(names[:cut]), "/".join(names[cut:])
            has_inner = inner == "*" or self.has_whole(inner) or self._has_pattern(inner)
            if has_inner and self.has_whole(folder):
                return True
        return False

    def _has_pattern(self, name: str) -> bool:
        """The words "log files" give "*.log"."""
        extension = name.removeprefix("*.")
        forms = (extension, f".{extension}", f"{extension}s")
        is_a_pattern = extension != name and not is_vague([extension])
        return is_a_pattern and any(form in self._known for form in forms)

    @cached_property
    def _runs(self) -> list[str]:
        return [_normal(run) for run in runs(self.text)]

    @cached_property
    def _known(self) -> set[str]:
        labelled = (re.split("=|(?<=..):(?!/)", run, maxsplit=1)[-1] for run in self._runs)
        return {*self._runs, *labelled}  # the value of "path=/srv" and of "id:7" too

    @cached_property
    def _pairs(self) -> set[tuple[str, str]]:
        return set(pairwise(self._runs))

    @cached_property
    def spaced_codes(self) -> set[str]:
        """The long codes that were written in groups, as an IBAN or a card's number is."""
        return {code.replace(" ", "") for code in SPACED_CODE.findall(self.text)}

    @cached_property
    def emails(self) -> set[str]:
        return {ATTACHED_PARTICLE.sub("", address) for address in EMAIL.findall(self.text)}

    @cached_property
    def _phones(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for number in [*PHONE.findall(self.text), *filter(PHONE.fullmatch, self._runs)]:
            found.setdefault(_digits(number)[-NATIONAL_DIGITS:], set()).add(_digits(number))
        return found


@lru_cache(50_000)
def _bare(run: str) -> str:
    return ATTACHED_PARTICLE.sub("", _trimmed(run))


def _trimmed(run: str) -> str:
    return run if run.endswith("/..") else run.rstrip(".:!?…") or run


def _digits(number: str) -> str:
    return "".join(filter(str.isdigit, spell(number)))


def _normal(run: str) -> str:
    """One spelling for "./notes/" and "notes", and for a link with its scheme and without."""
    if run.isalnum():
        return run
    return posixpath.normpath(SCHEME.sub("", run).replace("\\", "/"))


def forbidden(slot: Slot, value: str, policy: Policy) -> Iterator[str]:
    """The reasons to refuse a value. A message may mention /etc, since it does nothing to it."""
    for word in policy.deny_words:
        if re.search(rf"(?<!\w){re.escape(word)}(?!\w)", value, re.IGNORECASE):
            yield f"policy forbids “{word}”"
    runs_as_code = slot.role == "command" or slot.words == ("code",)
    if runs_as_code and any("escalation" in t.tags for t in tokenize(value, load_lexicon())):
        yield "asks for higher privileges"
    for path in map(canonical, _in_command(value) if runs_as_code else _as_path(slot, value)):
        if is_privileged(path, policy.deny_paths, policy.allow_paths):
            yield f"{path} is a privileged path"


def _in_command(command: str) -> list[str]:
    """A lone slash divides, unless something is being removed."""
    words = [word.strip("'\")") for word in SHELL_OPERATORS.sub(" ", command).split()]
    removes = "rm" in words
    return [word for word in words if MAY_BE_A_PATH.search(word) and (word != "/" or removes)]


def _as_path(slot: Slot, value: str) -> list[str]:
    value = value.strip()
    if slot.role == "path":
        return [value] if value else []
    is_link = URL.match(value) and not value.startswith("file:")
    if slot.role == "text" or is_link or value == "/":
        return []
    is_one_word = " " not in value and MAY_BE_A_PATH.search(value)
    return [value] if is_one_word or ROOTED.match(value.lower()) else []
