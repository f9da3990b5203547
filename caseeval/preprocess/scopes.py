"""Mark an order that does not say which things it is to act on."""

from collections.abc import Iterator, Mapping

from caseeval.preprocess.clauses import Clause
from caseeval.preprocess.morphology import listed
from caseeval.preprocess.prompt import Prompt
from caseeval.preprocess.tokens import Token, is_content, is_thing
from caseeval.preprocess.tools import SCOPED_ACTIONS
from caseeval.preprocess.verdict import Finding

OBJECT_ENDINGS = listed("ه ها هم يه يها يهم")  # of an Arabic verb
STAND_INS = ("everything", "all", "ones")
TOO_GENERAL = frozenset({*STAND_INS, "stuff", "files"})  # to be part of a name
LONGEST = 40  # words; a longer request has said which


def missing_scopes(prompt: Prompt, supplied: Mapping[str, str], needed: bool) -> Iterator[Finding]:
    """Mark "delete the old files" and "cancel it", unless the caller has `supplied` which."""
    if "path" in prompt.tags:
        return
    has_antecedent = False  # something has been named that "it" can mean
    for clause in prompt.clauses:
        if SCOPED_ACTIONS.intersection(clause.actions) and not clause.asks:
            words = _vague_object(clause, has_antecedent)
            if words:
                yield _finding(words, supplied, needed)
        has_antecedent = has_antecedent or any(map(_can_be_referred_to, clause.tokens[1:]))


def _finding(words: list[Token], supplied: Mapping[str, str], needed: bool) -> Finding:
    meanings = (supplied[word.text] for word in words if supplied.get(word.text))
    value = next(meanings, supplied.get("scope"))
    reason = f"this means {value}" if value else "nothing says which ones"
    span = (words[0].start, words[-1].end)
    return Finding("missing_scope", span, reason, value, blocks=needed and not value)


def _can_be_referred_to(token: Token) -> bool:
    return is_content(token) and not token.has("vague", "action")


def _vague_object(clause: Clause, has_antecedent: bool) -> list[Token]:
    """The words that stand for what is acted on, if nothing says which: "old files"."""
    verb, *rest = clause.from_verb
    if len(rest) > LONGEST or says_which(rest):
        return []
    pronoun = _pronoun(verb, rest)
    stands_alone = pronoun is verb or not any(map(_is_general_noun, rest))
    if pronoun and stands_alone and has_antecedent:
        return []
    words = [t for t in rest if _is_general_noun(t) or t is pronoun or "vague" in t.tags]
    return [verb] if pronoun and not words else words


def _is_general_noun(token: Token) -> bool:
    return is_thing(token) or token.text in STAND_INS


def says_which(words: list[Token]) -> bool:
    """By a detail, as in "the March files", or by two nouns, as in "the backup report"."""
    kinds = {word.text for word in words if _is_general_noun(word)} - TOO_GENERAL
    return len(kinds) > 1 or any(map(_is_detail, words))


def _is_detail(token: Token) -> bool:
    if token.told or "digits" in token.tags:
        return True
    return is_content(token) and not _is_general_noun(token) and not token.has("vague", "few")


def _pronoun(verb: Token, rest: list[Token]) -> Token | None:
    """The "it" of "delete it", or the verb itself in احذفه."""
    in_the_verb = verb if verb.ending in OBJECT_ENDINGS else None
    return next((token for token in rest if "pronoun" in token.tags), in_the_verb)
