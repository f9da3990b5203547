"""Asking a judge for a reason and a verdict, and reading the one that it gave."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from caseeval.graders.answers import plainly, without_thinking
from caseeval.models.messages import CallError, Json
from caseeval.models.model import Model
from caseeval.models.replies import json_object

REASON_TOKENS = 80  # for a judge that is scored, whose verdict does not wait for the reason to end
LEAST_SHARE = 0.1  # of the probability, on all the verdicts together


NAMES = ("verdict", "score", "rating", "grade", "winner")
# Only at the start of a line or a sentence: not in "underscore:", nor inside quotation marks.
MARKER = re.compile(
    r"(?:^[#\- ]{0,8}|(?<=[.!?] ))(?:(?:so|my|the|final|overall),? ){0,3}"
    rf"(?:(?:{'|'.join(NAMES)})(?: ?[:=]| is:?)|final answer:)\s{{0,8}}",
    re.IGNORECASE | re.MULTILINE,
)
# It must stand alone: "no errors", "3-4" and "yes or no" are no verdicts.
VALUE = re.compile(
    r"[\[<\"']{0,2}(?:response[ _])?(?P<value>[a-z]+|-?\d+)(?:\.0+)?[\]>\"']{0,2}"
    r"(?: ?(?:/|out of) ?(?P<top>\d+))?(?: is better)?"
    r"(?:[.!]? ?$|[.,;:!] (?!or\b|\d)| \((?!or\b)| [-–—] (?!\d))",
    re.IGNORECASE | re.MULTILINE,
)
SYNONYMS = {"true": "yes", "false": "no", "first": "a", "second": "b", "equal": "tie"}
REASON_LABEL = re.compile(r"^\W{0,4}reason(?:ing)?\W{0,2}:\W{0,2}\s", re.IGNORECASE)


class NoVerdict(CallError):
    """The judge replied, but with no verdict. That is no fault of the model that it judges."""

    def __init__(self) -> None:
        super().__init__(
            "The judge gave no verdict that could be read, and its reply is stored. Read it with "
            "conversation(item), then reword the criterion or change the judge."
        )


class Judgement(NamedTuple):
    verdict: str
    reason: str


@dataclass(frozen=True)
class Ballot:
    """The verdicts on offer: words, or the whole numbers of a scale in rising order."""

    choices: tuple[str, ...]

    @property
    def is_scale(self) -> bool:
        return self.choices[-1].lstrip("-").isdigit()

    @property
    def label(self) -> str:
        return "Score" if self.is_scale else "Verdict"

    @property
    def schema(self) -> Json:
        """The reason comes first, so that the verdict can follow from it."""
        verdict: Json = {"type": "string", "enum": list(self.choices)}
        if self.is_scale:
            verdict = {"type": "integer", "enum": [int(choice) for choice in self.choices]}
        properties = {"reason": {"type": "string"}, self.label.lower(): verdict}
        return {
            "type": "object",
            "properties": properties,
            "required": list(properties),
            "additionalProperties": False,
        }

    def read(self, reply: str) -> Judgement | None:
        """None if the reply gives no verdict on the ballot, or leaves it open which it means."""
        reply = without_thinking(reply)
        if fields := json_object(reply[max(reply.find("```json"), 0) :]):
            return self._from_json({name.lower(): value for name, value in fields.items()})
        verdict = self._from_prose(plainly(reply))
        return Judgement(verdict, reason_in(reply)) if verdict else None

    def _from_json(self, fields: Json) -> Judgement | None:
        given = next((fields[name] for name in (self.label.lower(), *NAMES) if name in fields), "")
        verdict = self._choice_at(str(given).strip())
        return Judgement(verdict, str(fields.get("reason") or "")) if verdict else None

    def _from_prose(self, text: str) -> str | None:
        markers = list(MARKER.finditer(text))
        markers = [own for own in markers if self.label.lower() in own[0].lower()] or markers
        last_line = text.rfind("\n") + 1
        if markers and markers[-1].end() >= last_line:  # where the judge was asked to put it
            return self._choice_at(text, markers[-1].end())
        if markers:
            return _agreed({self._choice_at(text, marker.end()) for marker in markers})
        alone = text[last_line:] if " " not in text[last_line:] else ""
        opens_list = self.is_scale and "\n" in text  # as "1. The response..."
        opening = "" if opens_list else text
        return _agreed({self._choice_at(opening), self._choice_at(alone)} - {None})

    def _choice_at(self, text: str, start: int = 0) -> str | None:
        found = VALUE.match(text, start)
        if not found or found["top"] not in (None, self.choices[-1]):
            return None
        value = found["value"].lower()
        value = SYNONYMS.get(value, value)
        return next((choice for choice in self.choices if choice.lower() == value), None)


def ask_judge(judge: Model, prompt: str, ballot: Ballot) -> Judgement:
    """Get a reason and then a verdict, in the surest way that the judge allows."""
    ask = _by_scores if judge.can_prefill and judge.can_score else _by_reply
    judgement = ask(judge, prompt, ballot)
    if judgement:
        return judgement
    if judge.is_dry_run:  # its replies are filler
        return Judgement(ballot.choices[0], "")
    raise NoVerdict


def _by_reply(judge: Model, prompt: str, ballot: Ballot) -> Judgement | None:
    if judge.enforces_schema:
        form = f'Reply in JSON, with a brief "reason" and then the "{ballot.label.lower()}".'
        reply = judge.ask(f"{prompt}\n\n{form}", schema=ballot.schema)
    else:
        reply = judge.ask(f"{prompt}\n\n{_form(ballot.label, ballot.choices)}")
    return ballot.read(reply.text) if reply.status == "ok" else None


def _by_scores(judge: Model, prompt: str, ballot: Ballot) -> Judgement | None:
    """The judge writes its reason, and each verdict is scored as the line that follows."""
    # Without its ending, the option "1" would also get the probability of "10".
    ending = f"/{ballot.choices[-1]}" if ballot.is_scale else ""
    prompt += "\n\n" + _form(ballot.label, [choice + ending for choice in ballot.choices])
    written = judge.ask(prompt, prefill="Reason:", max_tokens=REASON_TOKENS, allow_cut=True).text
    own_verdict = re.compile(rf"[*#]*\b{ballot.label}\**:", re.IGNORECASE)
    reason = own_verdict.split(written, maxsplit=1)[0].strip()
    meanings = {
        f" {spelling}{ending}": choice
        for choice in ballot.choices
        for spelling in (choice, choice.capitalize())
    }
    reply = judge.ask(prompt, prefill=f"Reason: {reason}\n{ballot.label}:", options=list(meanings))
    if not reply.logprobs or 1 - reply.outside < LEAST_SHARE:
        return None
    chances = dict.fromkeys(ballot.choices, 0.0)
    for choice, chance in zip(meanings.values(), reply.probabilities, strict=True):
        chances[choice] += chance
    return Judgement(max(chances, key=chances.__getitem__), reason)


def _form(label: str, choices: Sequence[str]) -> str:
    return (
        "Give your reason first, in this form:\n"
        f"Reason: <one or two sentences>\n{label}: <{'|'.join(choices)}>"
    )


def reason_in(reply: str) -> str:
    """What a judge wrote, without the lines that only give a verdict."""
    lines = [line for line in reply.strip().splitlines() if not _is_verdict(plainly(line))]
    return REASON_LABEL.sub("", "\n".join(lines)).strip()


def _is_verdict(line: str) -> bool:
    marker = MARKER.match(line)
    return bool(VALUE.fullmatch(line, marker.end()) if marker else line.isdigit())


def _agreed(verdicts: set[str | None]) -> str | None:
    return next(iter(verdicts)) if len(verdicts) == 1 else None
