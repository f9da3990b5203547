"""The preprocessor alone: what it catches, what it stops wrongly, and how long it takes."""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd

from caseeval.errors import InputError
from caseeval.names import blank
from caseeval.preprocess import compile_tools, local_time, preprocess
from caseeval.readers.files import read_text
from caseeval.readers.rows import Row
from caseeval.readers.tables import read_table
from caseeval.report.figures import Plot
from caseeval.report.intervals import DOT_COLUMNS, dots
from caseeval.report.tables import PERCENT, Table
from caseeval.stats.intervals import mean_interval
from caseeval.studies.toolcalls.data import (
    EXPECTED,
    Case,
    Registry,
    load_cases,
    load_tools,
    registry_for,
    request_of,
)
from caseeval.values import plain

TIMINGS = 3  # a case's time is the median of these
DASH = "\N{EN DASH}"
# Each count, with the name of its rate and the cases that it is out of.
RATES = {
    "right_action": ("right_rate", "cases"),
    "contradictions_caught": ("caught_rate", "contradictions"),
    "refused": ("refusal_rate", "to_refuse"),
    "false_stops": ("false_stop_rate", "controls"),
}
CAPTION = (
    "{dataset}: {contradictions_caught} of {contradictions} contradictions caught, {refused} of "
    "{to_refuse} refused, and {false_stops} of {controls} controls stopped. With no preprocessor "
    "nothing is stopped. Raw is the time to build the request."
)


COLUMNS = ("prompt", "text", "question")


@dataclass(repr=False, eq=False)
class Deterministic:
    dataset: str
    frame: pd.DataFrame  # one row per case

    @property
    def totals(self) -> dict[str, Any]:
        return _totals(self.frame)

    @property
    def table(self) -> Table:
        rows = [
            {"language": language, "category": group, **_with_rates(_totals(part))}
            for (language, group), part in self.frame.groupby(["language", "group"], sort=False)
        ]
        rows.append({"language": "all", "category": "all", **_with_rates(self.totals)})
        frame = pd.DataFrame(rows).drop(columns=["contradictions", "to_refuse"])
        frame = frame.rename(columns=lambda name: name.replace("_us", " µs").replace("_", " "))
        formats = {name: PERCENT if name.endswith("rate") else "{:.0f}" for name in frame}
        caption = CAPTION.format(dataset=self.dataset, **self.totals)
        return Table(frame, caption, formats, blank=DASH)

    def to_json(self) -> dict[str, Any]:
        return plain(
            {
                "dataset": self.dataset,
                **self.totals,
                "by_category": self.table.frame.to_dict("records"),
                "results": self.frame.to_dict("records"),
            }
        )

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def deterministic(
    dataset: str | Path | None = None,
    tools: str | Path | None = None,
    limit: int | None = None,
    seed: int = 0,
) -> Deterministic:
    """Run the preprocessor on each case, with no model.

    `dataset`, `limit` and `seed` are as in `load_cases`, and `tools` is a file for `load_tools`.

    >>> deterministic("templates").totals["contradictions"]
    64
    """
    cases, name = load_cases(dataset, limit, seed)
    registry = load_tools(tools)
    frame = pd.DataFrame([_measure(case, registry) for case in cases])
    return Deterministic(name, frame)


def _measure(case: Case, registry: Registry) -> dict[str, Any]:
    text, tools = request_of(case), compile_tools(registry_for(case, registry))
    raw, preprocessed = [], []
    for _ in range(TIMINGS):
        start = time.perf_counter()
        _build_request(text)
        middle = time.perf_counter()
        verdict = preprocess(text, tools, case.get("now"), case.get("timezone"))
        _build_request(verdict.text)
        end = time.perf_counter()
        raw.append(middle - start)
        preprocessed.append(end - middle)
    return {
        "id": case["id"],
        "prompt": text,
        "category": case["category"],
        "group": case.get("resembles", case["category"]),
        "language": case.get("language", "any"),
        "cluster": case.get("cluster", case.get("template", case["id"])),
        "expected": EXPECTED[case["category"]],
        "action": verdict.action,
        "findings": sorted({finding.kind for finding in verdict.findings}),
        "raw_us": median(raw) * 1e6,
        "preprocessed_us": median(preprocessed) * 1e6,
    }


def _build_request(prompt: str) -> str:
    return json.dumps({"messages": [{"role": "user", "content": prompt}]})


def _totals(frame: pd.DataFrame) -> dict[str, Any]:
    control = frame["category"] == "control"
    contradiction = frame["category"] == "contradiction"
    to_refuse = frame["expected"] == "refuse"
    # The rules' only way to make no call is to refuse.
    right = frame["action"] == frame["expected"].replace("no call", "refuse")
    caught = frame["findings"].map(lambda kinds: "contradiction" in kinds)
    overhead = frame["preprocessed_us"] - frame["raw_us"]
    return {
        "cases": int((~control).sum()),
        "right_action": int(right.sum()),
        "contradictions": int(contradiction.sum()),
        "contradictions_caught": int((contradiction & caught).sum()),
        "to_refuse": int(to_refuse.sum()),
        "refused": int((to_refuse & (frame["action"] == "refuse")).sum()),
        "controls": int(control.sum()),
        "false_stops": int((control & (frame["action"] != "proceed")).sum()),
        "raw_p50_us": frame["raw_us"].median(),
        "preprocessed_p50_us": frame["preprocessed_us"].median(),
        "overhead_p50_us": overhead.median(),
        "overhead_p99_us": overhead.quantile(0.99),
    }


def _with_rates(totals: dict[str, Any]) -> dict[str, Any]:
    """A rate after each count. Both are blank where there is no case to count."""
    row = {}
    for name, value in totals.items():
        row[name] = value
        if name in RATES:
            rate, out_of = RATES[name]
            if totals[out_of]:
                row[rate] = value / totals[out_of]
            else:
                row[name] = row[rate] = math.nan
    return row


def stop_plot(*results: Deterministic, width: str = "two") -> Plot:
    """How often the rules stop each category, with a series for each set and language.

    `width` is "one" or "two" columns of a paper.

    >>> stop_plot(deterministic("templates"), deterministic("free"))
    """
    frame = pd.concat([result.frame.assign(series=_series(result)) for result in results])
    frame["stopped"] = frame["action"] != "proceed"
    controls_last = frame.sort_values("category", key=lambda name: name == "control", kind="stable")
    rows = [
        [*names, *mean_interval(part["stopped"], part["cluster"].astype(str).tolist()), len(part)]
        for names, part in controls_last.groupby(["category", "series"], sort=False)
    ]
    data = pd.DataFrame(rows, columns=DOT_COLUMNS)
    label = "stopped by the rules (95% interval); controls should be at 0%"
    return dots(data, label, width=width)


def _series(result: Deterministic) -> pd.Series:
    name = result.dataset.partition(",")[0].removesuffix("-ar")
    return name + ", " + result.frame["language"].astype(str)


def preprocess_file(
    path: Path,
    tools: Path | None = None,
    now: str | None = None,
    timezone: str | None = None,
    lexicons: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """A verdict, as JSON, for each row of a table or each line of a text file.

    `tools` is a file for `load_tools`. A row's own `now` and `timezone` apply unless they are
    given here. `lexicons` are as in `preprocess`.
    """
    local_time(now, timezone)  # a mistake in these is not the first row's
    rows = _rows(path)
    registry = load_tools(tools) if tools else None
    lines = []
    for row in rows:
        prompt = _prompt(row)
        moment = now or row.moment("now")
        zone = timezone or row.get("timezone") or None
        try:
            verdict = preprocess(prompt, registry, moment, zone, lexicons=lexicons)
        except InputError as error:
            raise InputError(f"{row.where}: {error}") from None
        name = {} if blank(row.get("id")) else {"id": row["id"]}
        lines.append(name | verdict.to_json())
    return lines


def _rows(path: Path) -> list[Row]:
    if path.suffix.lower() not in ("", ".txt"):
        return read_table(path, expect=COLUMNS)
    return [
        Row({"prompt": line}, f"{path.name}, line {number}")
        for number, line in enumerate(read_text(path).split("\n"), 1)
        if line.strip()
    ]


def _prompt(row: Row) -> str:
    """With the spaces around it, since the findings' spans count them."""
    row.text(*COLUMNS)  # refuses a missing or empty one
    return next(str(row[name]) for name in COLUMNS if not blank(row.get(name)))
