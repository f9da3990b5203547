"""The words that an answer gives, and when two spellings are the same words."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from caseeval.errors import Invalid
from caseeval.graders.answers import (
    OR,
    SHORT,
    TWO_ANSWERS,
    Answer,
    asserted,
    claim,
    plainly,
    sentences,
)
from caseeval.graders.numbers import numbers_of

UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # each of these characters is a word
MARKS = "\u0300-\u036f\u0900-\u0963\u0980-\u0dff\u0e31-\u0e4e"  # part of a word, though not \w
WORD = re.compile(
    rf"§\S++|[{UNSPACED}]|(?:[^\W_{UNSPACED}]|[{MARKS}])++(?:(?:\+\+|[+#]|(?<=\b[a-fo])-)(?![\w-]))?"
    r"|[^\w\s.,;:!?'\"“”„«»()\[\]{}\\#$_\-–—…•،؟。、\u2600-\u27bf\ufe0f\U0001f000-\U0001faff]"
)
OPTIONAL_MARKS = re.compile("(?<=[a-z])[\u0300-\u036f]++|[\u064b-\u0655\u0670\u0640]")
DOTTED = re.compile(r"\b[a-z](?:\.[a-z]\b|\. [a-z](?=\.))++\.?")  # U.S.A. and J. K.
CODE = re.compile(r"(?<![\d.,])(0\d++|\d++(?:\.\d++){2,}+)(?![.,]\d)")  # 007 and 1.2.3 are text
TUPLE = re.compile(r"[(\[][-\d.,]++[)\]]")  # whose commas are no decimal points
CURRENCY = re.compile("[$€£¥₹]")
# `words` drops these, which tell [1, 2) from (1, 2], and -x from x.
FORMULA_SIGN = re.compile(r"[()\[\]]|(?<![\w)\]])(?<![\w)\]] )-(?=[a-zA-Z(\\√π])")
PROSE = re.compile(r"(?<![\\\w])[^\W\d]{3}")
ARTICLE = re.compile(r"^(?:the|an?) (?=.)")
LEAD_IN = re.compile(
    r"^(?:[\s,.:!•]|[>#] (?=[^\W\d])|sure[,!]"
    r"|(?:sentiment|label|category|class(?:ification)?|topic|intent|response|output|result):"
    r"|(?:but|i think|i believe|i'd say|it's|it is|it was|that would be|my guess is|probably"
    r"|definitely|either)\b)*+",
    re.IGNORECASE,
)
YES_OR_NO = re.compile(r"(yes|no|true|false)(?:[,.!]| ?[-–—:] |$)", re.IGNORECASE)
# Options, countries, states and elements that are spelled as the commonest English words are.
EVERYDAY = re.compile(r"[a-z]|no|us|it|who|in|or|me|as|at|be|he", re.IGNORECASE)
HEDGE = re.compile(
    rf"(?:^|\b(?:is|be|was|by) )((?:\S+ ){{0,2}}?\S+?)[,.]? \(?{OR} ((?:\S+ ){{0,2}}\S+)$", re.I
)
# These two stand around the gold, in what `words` gives.
DENIED = re.compile(
    r"(?:(?: not|n t)(?: be| in| \w+ by)?| neither| nor| rather than| instead of| ليس)(?: the)? \Z"
)
DISOWNED = r"(?!(?:is|was)(?: not|n t) the |did(?: not|n t) \w+ it |is (?:wrong|incorrect) )"


@lru_cache(1024)
def words(text: str) -> str:
    """One spelling of a plain text, whatever the case, accents, punctuation and form of numbers.

    A number is § and its value, so that 5 is no part of 5.5, -5 or 5,000.

    >>> words("São Paulo, 1,200 km")
    'sao paulo §1200 km'
    """
    text = re.sub(r"(?<=[a-z])_\{?(\d++)\}?", r"\1", text.replace("§", "").casefold())
    parts = CODE.split(TUPLE.sub(lambda own: own[0].replace(",", ", "), text))
    parts[::2], parts[1::2] = map(_numbered, parts[::2]), [f" §{code} " for code in parts[1::2]]
    text = OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", "".join(parts)))
    text = DOTTED.sub(lambda letters: re.sub("[. ]", "", letters[0]) + " ", text)
    return " ".join(WORD.findall(unicodedata.normalize("NFC", text.replace("&", " and "))))


def is_same(text: str, gold: str) -> bool:
    """Of two plain texts."""
    if not (spellings := _spellings(gold)):  # It is all signs.
        return "".join(text.split()).rstrip(".") == "".join(gold.split()).rstrip(".")
    own, its = (_signs(each) for each in (text, gold))
    is_only_wrapped = not (own and its) and not _signs(_unwrapped(text if own else gold))
    if own != its and not is_only_wrapped and not PROSE.search(gold):
        return False
    return ARTICLE.sub("", words(text)) in spellings and not _differs_in_currency(text, gold)


def phrase(answer: Answer, golds: Sequence[str]) -> str:
    """The first sentence, less "I think it's" and its reasons, unless the gold has those too.

    Raises `Invalid` for no answer, or two that are not both accepted.
    """
    text = plainly(answer.text)
    if any(is_same(text, gold) for gold in golds):  # which may itself look like a refusal
        return text
    text = LEAD_IN.sub("", asserted(text))
    if (opening := YES_OR_NO.match(text)) and all(map(YES_OR_NO.fullmatch, golds)):
        return opening[1]
    said, lines = claim(text), text.split("\n")
    if hedge := HEDGE.search(said[-200:]):
        said = _accepted([LEAD_IN.sub("", own) for own in hedge.groups()], golds) or said
    for own in () if hedge else (lines[0], *sentences(text)[:1], said, said.partition(" (")[0]):
        if any(is_same(own, gold) for gold in golds):
            return own
    is_on_the_last_line = not answer.is_marked and len(lines[-1].split()) <= 3 < len(said.split())
    return lines[-1] if is_on_the_last_line else said


def searched(answer: Answer, golds: Sequence[str]) -> tuple[str, bool]:
    """The text that counts, and whether one of these is in it as whole words, undenied."""
    said = phrase(answer, golds)
    is_right = any(is_same(said, gold) for gold in golds)
    if is_right or all(map(YES_OR_NO.fullmatch, [said, *golds])):
        return said, is_right
    names = re.split(r",? (?:and|or) |[,;\n] ?", plainly(answer.text[:1000]))
    is_an_address = len(names) == 3 and re.search(r"\d|, [A-Z]{2,3}\W*$", answer.text[:1000])
    is_a_list = len(names) > 2 and all(len(own.strip(" -•").split()) in (1, 2) for own in names)
    if is_a_list and not is_an_address:
        _accepted(names, golds)
    is_short = answer.is_marked and len(said.split()) <= SHORT
    text = said if is_short else asserted(plainly(answer.text))
    return text, any(_holds(text, gold) for gold in golds)


def squad_scores(text: str, golds: Sequence[str]) -> tuple[bool, float]:
    """SQuAD's exact match and F1, each against its best gold answer."""
    tokens, wanted = _squad_tokens(text), [_squad_tokens(gold) for gold in golds]
    return tokens in wanted, max(_overlap(tokens, each) for each in wanted)


def _squad_tokens(text: str) -> list[str]:
    text = text.lower().translate(str.maketrans("", "", string.punctuation + "“”«»。、「」《》"))
    return re.sub(f"([{UNSPACED}])", r" \1 ", re.sub(r"\b(?:a|an|the)\b", " ", text)).split()


def _overlap(tokens: list[str], wanted: list[str]) -> float:
    if not tokens or not wanted:
        return float(tokens == wanted)
    return 2 * (Counter(tokens) & Counter(wanted)).total() / (len(tokens) + len(wanted))


def _accepted(options: list[str], golds: Sequence[str]) -> str:
    """The first, if all are accepted. To offer an accepted answer among others is invalid."""
    accepted = [own for own in options if any(is_same(own, gold) for gold in golds)]
    if accepted and accepted != options:
        raise Invalid(TWO_ANSWERS)
    return "".join(accepted[:1])


def _holds(text: str, gold: str) -> bool:
    if EVERYDAY.fullmatch(gold):  # It counts in its own capitals, or at the end of a clause.
        is_acronym = gold.isupper() and gold not in ("A", "I")
        spelled = r"\.?".join(gold) if gold.isupper() else f"(?i:{gold})"
        ending = r"(?![\w+#])" if is_acronym else r"(?= ?(?:[.,;:!)\n]|$)| is\b)"
        return bool(re.search(rf"(?<!not )(?<!n't )(?<![\w'.]){spelled}{ending}", text))
    needs = "" if PROSE.search(gold) or not _signs(_unwrapped(gold)) else _signs(gold)
    if _differs_in_currency(text, gold) or (needs and needs not in _signs(text)):
        return False
    joined = "[وف]?[بك]?" if gold.startswith("ال") else ""  # Arabic's "and", "in" and "like"
    said, spellings = f" {words(text)} ", "|".join(map(re.escape, _spellings(gold)))
    uses = re.finditer(f"(?<= ){joined}(?:{spellings}) {DISOWNED}", said) if spellings else ()
    return any(not DENIED.search(said, max(use.start() - 40, 0), use.start()) for use in uses)


def _numbered(text: str) -> str:
    parts, end = [], 0
    for own in numbers_of(text):
        parts += [text[end : own.span[0]], f" §{own.face} {'%' * own.is_percent} "]
        end = own.span[1]
    return "".join([*parts, text[end:]])


def _signs(text: str) -> str:
    return "".join(FORMULA_SIGN.findall(text))


def _unwrapped(text: str) -> str:
    return re.sub(r"\A(?:\((.*)\)|\[(.*)\])\.?\Z", r"\1\2", text)


def _differs_in_currency(text: str, gold: str) -> bool:
    own, its = (set(CURRENCY.findall(each)) for each in (text, gold))
    return bool(own and its and own.isdisjoint(its))


def _spellings(gold: str) -> set[str]:
    """A spreadsheet holds 0.25 for a cell that it shows as 25%."""
    spellings = {ARTICLE.sub("", words(gold))} if re.search(r"[^\s()\[\]{}<>]", gold) else set()
    if re.fullmatch(r"-?\d*\.\d+|[-\d.]+ ?%", gold):
        values = [own.value for own in numbers_of(gold)[:1]]
        spellings |= {form for own in values for form in (f"§{own}", f"§{own * 100} %")}
    return spellings - {""}
