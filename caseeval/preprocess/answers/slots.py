"""The recipient, the things or the number that an answer gives, in its own words."""

import re

from caseeval.preprocess.answers.reading import Answer
from caseeval.preprocess.clauses import Clause
from caseeval.preprocess.matching import EVERYDAY_TOPICS
from caseeval.preprocess.morphology import listed, spell
from caseeval.preprocess.quantities import is_dual, vague_quantities
from caseeval.preprocess.recipients import NAME_TAGS, NAMES_THAT_ARE_FILLERS, recipient_of
from caseeval.preprocess.scopes import says_which
from caseeval.preprocess.tokens import Token, any_has, is_content, is_thing

LONGEST_NAME = 4  # words
ARABIC_NAME_TAGS = NAME_TAGS | set(listed("attached definite suffixed namelike whole"))
NO_NAME = listed("someone vague few some number day weekday soon part clock path")
INTERJECTIONS = frozenset(listed("yeah yep lol huh nice cool great good bye نعم ايوه اه تمام حسنا"))
NAMING = listed("name recipient address email اسم اسمه اسمها المستلم")
# A range, a bound, or a number below zero.
NO_EXACT_COUNT = re.compile(
    r"""
      \b (?: between | at\ (?: least | most ) | up\ to | (?: more | less | fewer )\ than
           | بين | (?: اكثر | اقل )\ من | علي\ (?: الاقل | الاكثر ) ) \b
    | \d \ (?: to | الي ) \ \d | (?: ^ | \s ) - \d | ^ (?: over | under ) \ \d
    """,
    re.VERBOSE,
)
CORRECTION = re.compile(
    r"\b (?: no,? \ wait | i \ mean | make \ (?: it | that ) | اقصد ) \b", re.VERBOSE
)


def recipient(answer: Answer) -> str | None:
    """As in "Omar", "to my boss", "it's ann@example.org" and "send it to Lee"."""
    if any(token.text in ("or", "او") and not token.told for token in answer.prompt.tokens):
        return None
    for clause in answer.prompt.clauses:
        if "negation" in clause.tags or clause.asks:
            continue
        addresses = [token for token in clause.tokens if "address" in token.tags]
        words = addresses[:1] or _sent_to(clause) or _named(clause)
        if words:
            return answer.prompt.written(words[0], words[-1])
    return None


def _sent_to(clause: Clause) -> list[Token]:
    if "send" not in clause.actions:
        return []
    word, definite = recipient_of(clause)
    return [word] if definite else []


def _named(clause: Clause) -> list[Token]:
    """The clause is a name and little else."""
    tokens = [token for token in clause.tokens if token.text not in NAMING]
    words = [token for token in tokens if is_content(token) or _is_a_name_too(token)]
    if not 0 < len(words) <= LONGEST_NAME or any_has(words, *NO_NAME):
        return []
    goes_on = any_has(tokens[tokens.index(words[0]) :], "copula", "subject", "article")
    if goes_on or (
        "subject" in clause.tags and not clause.tags & {"modal", "correction", "copula"}
    ):
        return []
    if any_has(words, "person", "me"):
        return words
    if clause.actions and len(words) > 1:
        return []
    return words if _look_like_a_name(words) else []


def _is_a_name_too(token: Token) -> bool:
    is_capitalised = "capital" in token.tags and token.text in NAMES_THAT_ARE_FILLERS
    return is_capitalised or token.has("me", "namelike")


def _look_like_a_name(words: list[Token]) -> bool:
    """Any unknown word may be one, alone. Several must have capitals, where there are any."""
    if any(word.text in INTERJECTIONS for word in words):
        return False
    if words[0].is_arabic:
        is_lone = len(words) == 1 and not words[0].has("definite", "action")
        return is_lone or all(word.tags.keys() <= ARABIC_NAME_TAGS for word in words[:3])
    if all("capital" in word.tags for word in words):
        return all(word.tags.keys() <= NAME_TAGS or _is_a_name_too(word) for word in words[:1])
    return not any(word.tags for word in words) and len(words) <= 2


def scope(answer: Answer) -> str | None:
    """As in "/tmp/old", "the ones from 2020" and "the budget review"."""
    for clause in answer.prompt.clauses:
        if "negation" in clause.tags or clause.asks:
            continue
        paths = [token for token in clause.tokens if "path" in token.tags]
        words = paths or _described(clause, answer)
        if words:
            return answer.prompt.written(words[0], words[-1])
    return None


def _described(clause: Clause, answer: Answer) -> list[Token]:
    orders = bool(clause.actions) and not is_thing(clause.from_verb[0])
    if orders and not answer.restates:
        return []
    words = clause.from_verb[1:] if orders else clause.tokens
    words = [word for word in words if word.text not in INTERJECTIONS]
    names_things = any(is_thing(word) or word.text in ("one", "ones", "those") for word in words)
    has_other_subject = any(set(word.tags.get("topic", ())) - EVERYDAY_TOPICS for word in words)
    is_a_statement = any_has(words[1:], "copula") or "subject" in clause.tags
    is_off_topic = (has_other_subject or is_a_statement) and not (names_things or orders)
    return words if says_which(words) and not is_off_topic else []


def quantities(answer: Answer) -> list[float]:
    """The exact numbers of "12", "a dozen pens and two pads" or قلمين; none for "about 12"."""
    is_vague = any(vague_quantities(answer.prompt, answer.dates, {}, needed=True))
    if is_vague or answer.is_aside or NO_EXACT_COUNT.search(spell(answer.prompt.text)):
        return []
    affirmed = {
        token
        for clause in answer.prompt.clauses
        if "negation" not in clause.tags
        for token in clause.tokens
    }
    counts = [token for token in answer.undated if "number" in token.tags or is_dual(token)]
    numbers = [float(token.tags.get("number", 2)) for token in counts if token in affirmed]
    if CORRECTION.search(spell(answer.prompt.text)) and len(numbers) < 3:
        every = [token.tags["number"] for token in answer.undated if "number" in token.tags]
        numbers = [float(number) for number in every[-1:]] or numbers
    return [int(number) if number.is_integer() else number for number in numbers]
