"""The items on which two arms scored differently."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from caseeval.analysis.wording import Finding, Scale
from caseeval.report.tables import Table

COLUMNS = ["model", "arm", "item", "change", "baseline output", "arm output"]
LONGEST = 300  # characters of an output
NOT_SHOWN = ("probabilities", "protocol")


def flips_table(
    findings: Sequence[Finding], limit: int | None, caveat: str, hides_outputs: bool
) -> Table:
    frame = pd.DataFrame([row for finding in findings for row in _flips(finding)], columns=COLUMNS)
    is_cut = limit and limit < len(frame)
    caption = [
        f"{len(frame)} flips, of which the first {limit}." if is_cut else f"{len(frame)} flips."
    ]
    if hides_outputs:
        frame = frame.drop(columns=["baseline output", "arm output"])
        caption.append("Outputs are left out, because the data carries a canary.")
    return Table(frame[:limit], " ".join([*caption, caveat]).strip())


def _flips(finding: Finding) -> Iterator[list[str]]:
    pairs, scale = finding.difference.complete, Scale.of(finding.difference.metric)
    for pair in pairs[pairs["score_a"] != pairs["score_b"]].itertuples():
        change = scale.rise if pair.score_b > pair.score_a else scale.fall
        outputs = [_brief(pair.output_a, pair.status_a), _brief(pair.output_b, pair.status_b)]
        yield [finding.model, finding.arm, pair.item, change, *outputs]


def _brief(output: Any, status: str) -> str:
    if isinstance(output, dict):
        shown = {key: value for key, value in output.items() if value and key not in NOT_SHOWN}
        output = ", ".join(f"{key}: {value}" for key, value in shown.items())
    text = str(output) if status == "ok" else f"[{status}] {output}"
    half = LONGEST // 2
    return text if len(text) <= LONGEST else f"{text[:half]} … {text[-half:]}"
