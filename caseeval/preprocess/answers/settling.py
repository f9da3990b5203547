"""A request's findings, as its answers settle them one after another."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

from caseeval.preprocess.answers import slots
from caseeval.preprocess.answers.reading import Answer
from caseeval.preprocess.answers.sides import picks_a_side
from caseeval.preprocess.answers.times import joined
from caseeval.preprocess.dates import find_dates
from caseeval.preprocess.dates.findings import meets, with_days
from caseeval.preprocess.dates.parts import Parts
from caseeval.preprocess.dates.resolution import resolve
from caseeval.preprocess.prompt import Prompt
from caseeval.preprocess.tools import Needs
from caseeval.preprocess.verdict import Finding

TIME = "date_time_ambiguity"
MOST_CONFLICTS = 20  # that one answer settles, since each takes a pass over the request


@dataclass
class Inquiry:
    request: Prompt
    findings: list[Finding]
    now: datetime | None
    needs: Needs
    time: Parts = field(init=False)  # all that is known so far of the time that was left open

    def __post_init__(self) -> None:
        dates, tokens = find_dates(self.request), self.request.tokens
        open_starts = {finding.span[0] for finding in self._open(TIME)}
        completed = zip(dates, with_days(self.request, dates), strict=True)
        left_open = (parts for when, parts in completed if tokens[when.first].start in open_starts)
        self.time = next(left_open, Parts())

    def hear(self, text: str) -> None:
        """Settle what this answer supplies. A contradiction is asked alone, so it comes first."""
        answer = Answer.read(text, self.request)
        if answer.evades:
            return
        conflicts = self._open("contradiction")[:MOST_CONFLICTS]
        picked = [each for each in conflicts if picks_a_side(answer, self.request, each.span)]
        self._settle(picked, f"settled by the answer: {text.strip()}", text.strip())
        if self._open(TIME):
            self._hear_time(answer)
        if conflicts and not answer.restates:
            return
        recipient = slots.recipient(answer) if self._open("missing_recipient") else None
        if recipient:
            self._settle(
                self._open("missing_recipient"), f"the recipient is {recipient}", recipient
            )
        vague = self._open("missing_scope")
        scope = slots.scope(answer) if vague else None
        if scope and scope != recipient:
            self._settle(vague[:1], f"this means {scope}", scope)
        uncounted = self._open("underspecified_quantity")
        numbers = slots.quantities(answer) if uncounted else []
        if len(numbers) == 1 and self._are_one_amount(uncounted):
            numbers *= len(uncounted)
        for finding, number in zip(uncounted, numbers, strict=False):
            self._settle([finding], f"the quantity is {number}", number)

    def _hear_time(self, answer: Answer) -> None:
        before, self.time = self.time, joined(self.time, answer)
        reading = resolve(self.time, self.now)
        if self.time is not before and meets(reading, self.needs):
            self._settle(self._open(TIME), reading.reason, reading.value)

    def _are_one_amount(self, vague: list[Finding]) -> bool:
        """As both marks are in "a few more pens", with no noun between them."""
        between = self.request.text[vague[0].span[1] : vague[-1].span[0]]
        return len(between.split()) < len(vague)

    def _open(self, kind: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.blocks and finding.kind == kind]

    def _settle(self, settled: Iterable[Finding], reason: str, value: object) -> None:
        done = set(map(id, settled))
        self.findings = [
            replace(each, reason=reason, value=value, blocks=False) if id(each) in done else each
            for each in self.findings
        ]
