"""A user's answer, and whether it is about the request at all."""

import re
from dataclasses import dataclass

from caseeval.preprocess.dates import When, find_dates
from caseeval.preprocess.morphology import listed, spell
from caseeval.preprocess.prompt import Prompt, parse
from caseeval.preprocess.tokens import Token, is_content

EVASION = re.compile(
    r"""\b (?:
      (?: dont | do\ not | cant | cannot ) \ (?: \w+\ )? (?: know | care | remember | decide )
    | not\ sure | no\ (?: idea | clue ) | idk | dunno | unsure | whatever | never\ ?mind
    | you\ (?: decide | choose | pick ) | up\ to\ you | doesnt\ matter | forget\ it
    | ^ stop (?= \W* $ )
    | (?: لا | ما | مش | مو | لست ) \ ? (?: [اب]عرف | عارفه? | ادري | اعلم | متاكد | يهم | مهم )
    | مدري | ما?عرفش | كيفك | براحتك
    ) \b""",
    re.VERBOSE,
)
# These go with any answer: "3pm works", "12 would be great".
PLEASANTRIES = frozenset(
    listed("works work fine good great free available suits best say think sounds need مناسب تمام")
)


@dataclass(frozen=True)
class Answer:
    prompt: Prompt
    dates: list[When]
    request: Prompt

    @classmethod
    def read(cls, text: str, request: Prompt) -> "Answer":
        prompt = parse(text, request.lexicon)
        return cls(prompt, find_dates(prompt), request)

    @property
    def evades(self) -> bool:
        """As "I don't know" and a question in return do."""
        clauses = self.prompt.clauses
        only_asks = all(clause.asks for clause in clauses)
        own_words = " ".join(token.text for token in self.prompt.tokens if not token.told)
        return only_asks or bool(EVASION.search(spell(own_words)))

    @property
    def undated(self) -> list[Token]:
        dated = {token for when in self.dates for token in when.among(self.prompt.tokens)}
        return [token for token in self.prompt.tokens if token not in dated]

    @property
    def restates(self) -> bool:
        """It gives an order of the request again."""
        return not _actions(self.prompt).isdisjoint(_actions(self.request))

    @property
    def is_aside(self) -> bool:
        """Its number or date belongs to something else: "I have 2 cats", "nice weather today"."""
        known = {root for token in self.request.tokens if is_content(token) for root in token.roots}
        words = [token for token in self.undated if _is_a_subject(token)]
        if self.restates or any(not known.isdisjoint(word.roots) for word in words):
            return False
        is_a_statement = self.prompt.has("subject", "copula") and not self.prompt.has("modal")
        return len(words) > (0 if is_a_statement else 1)


def _actions(prompt: Prompt) -> set[str]:
    return {action for token in prompt.tokens if not token.told for action in token.actions}


def _is_a_subject(token: Token) -> bool:
    is_a_value = token.has("number", "meridiem", "stop", "slot")
    return is_content(token) and not is_a_value and token.text not in PLEASANTRIES
