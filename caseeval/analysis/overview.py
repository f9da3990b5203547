"""What a report can say of any run."""

from typing import Any

import pandas as pd

from caseeval.analysis.comparison import compare
from caseeval.report.page import Sections
from caseeval.report.tables import Table
from caseeval.runs.run import Run

MOST_FLIPS = 200


def run_sections(run: Run) -> Sections:
    sections: dict[str, list[Any]] = {"Trials": [Table(run.summary(), " ".join(run.notes))]}
    conditions = {(trial.model, trial.arm) for trial in run.trials}
    if len(conditions) > 1 and run.metrics:
        result = compare(run)
        has_pairs = result.frame["n"].any()
        sections["Paired comparisons"] = [result, result.plot()] if has_pairs else [result]
        sections["Items that flipped"] = [result.flips(MOST_FLIPS)]
    return sections


def provenance(run: Run) -> Sections:
    facts = pd.json_normalize(dict(run.record), max_level=2).T.reset_index()
    facts.columns = ["field", "value"]
    return {"Methods": [run.methods()], "Provenance": [Table(facts.astype(str))]}
