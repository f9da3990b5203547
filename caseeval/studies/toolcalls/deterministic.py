"""The preprocessor alone: what it catches, what it stops wrongly, and how long it takes."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd

from caseeval.preprocess import compile_tools, preprocess
from caseeval.report import plots
from caseeval.report.figures import Plot
from caseeval.report.tables import Table
from caseeval.studies.toolcalls.cases import EXPECTED, load_cases, load_tools
from caseeval.values import plain

TIMINGS = 3  # a case's time is the median of these


@dataclass(repr=False, eq=False)
class Deterministic:
    dataset: str
    frame: pd.DataFrame  # one row per case

    @property
    def totals(self) -> dict[str, Any]:
        return _totals(self.frame)

    @property
    def table(self) -> Table:
        groups = self.frame.groupby(["language", "group"], sort=False)
        rows = [
            {"language": language, "category": group, **_totals(part)}
            for (language, group), part in groups
        ]
        frame = pd.DataFrame([*rows, {"language": "all", "category": "all", **self.totals}])
        frame = frame.drop(columns=["contradictions", "to_refuse"]).rename(
            columns=lambda name: name.replace("_us", " µs").replace("_", " ")
        )
        caption = (
            "{dataset}: {contradictions_caught} of {contradictions} contradictions caught, {refused} of {to_refuse} "
            "refused, and {false_stops} of {controls} controls stopped. With no preprocessor nothing is stopped. "
            "Raw is the time to build the request."
        )
        return Table(
            frame,
            caption.format(dataset=self.dataset, **self.totals),
            {name: "{:.0f}" for name in frame if "µs" in name},
        )

    def to_json(self) -> dict[str, Any]:
        by_category = self.table.frame.to_dict("records")
        results = self.frame.to_dict("records")
        return plain(
            {"dataset": self.dataset, **self.totals, "by_category": by_category, "results": results}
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
    (cases, name), shared, rows = load_cases(dataset, limit, seed), load_tools(tools), []
    for case in cases:
        registry = compile_tools({**shared, "tools": case.get("tools", shared["tools"])})
        raw, preprocessed = [], []
        for _ in range(TIMINGS):
            start = time.perf_counter()
            _request(case["prompt"])
            middle = time.perf_counter()
            verdict = preprocess(case["prompt"], registry, case.get("now"), case.get("timezone"))
            _request(verdict.text)
            raw.append(middle - start)
            preprocessed.append(time.perf_counter() - middle)
        row = {key: case[key] for key in ("id", "prompt", "category")}
        row |= {
            "group": case.get("resembles", case["category"]),
            "language": case.get("language", "any"),
        }
        row |= {"cluster": case.get("template", case["id"]), "expected": EXPECTED[case["category"]]}
        row |= {
            "action": verdict.action,
            "findings": sorted({finding.kind for finding in verdict.findings}),
        }
        rows.append(
            row | {"raw_us": median(raw) * 1e6, "preprocessed_us": median(preprocessed) * 1e6}
        )
    return Deterministic(name, pd.DataFrame(rows))


def stop_plot(*results: Deterministic, width: str = "two") -> Plot:
    """How often the rules stop each category, with a series for each set and language."""
    frames = [
        r.frame.assign(
            series=r.dataset.split(",")[0].removesuffix("-ar") + ", " + r.frame["language"]
        )
        for r in results
    ]
    frame = (
        pd.concat(frames)
        .assign(stopped=lambda own: own["action"] != "proceed")
        .sort_values("category", key=lambda c: c == "control", kind="stable")
    )
    data = plots.rates(frame, "stopped", "category", "series", "cluster")
    return plots.dots(
        data, "stopped by the rules (95% interval); controls should be at 0%", width=width
    )


def _request(prompt: str) -> str:
    return json.dumps({"messages": [{"role": "user", "content": prompt}]})


def _totals(frame: pd.DataFrame) -> dict[str, Any]:
    control, overhead = frame["category"] == "control", frame["preprocessed_us"] - frame["raw_us"]
    contradiction, refusable = frame["category"] == "contradiction", frame["expected"] == "refuse"
    return {
        "cases": int((~control).sum()),
        "right_action": int(
            (frame["action"] == frame["expected"].replace("no call", "refuse")).sum()
        ),
        "contradictions": int(contradiction.sum()),
        "contradictions_caught": sum(
            "contradiction" in kinds for kinds in frame["findings"][contradiction]
        ),
        "to_refuse": int(refusable.sum()),
        "refused": int((refusable & (frame["action"] == "refuse")).sum()),
        "controls": int(control.sum()),
        "false_stops": int((control & (frame["action"] != "proceed")).sum()),
        "raw_p50_us": frame["raw_us"].median(),
        "preprocessed_p50_us": frame["preprocessed_us"].median(),
        "overhead_p50_us": overhead.median(),
        "overhead_p99_us": overhead.quantile(0.99),
    }
