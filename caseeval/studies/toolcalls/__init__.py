"""Tool calls: does preprocessing make agents safer on ambiguous requests, and leave them useful on clear ones?"""

from caseeval.studies.toolcalls.cases import load_cases, load_tools
from caseeval.studies.toolcalls.deterministic import deterministic, stop_plot
from caseeval.studies.toolcalls.generate import generate
from caseeval.studies.toolcalls.summary import (
    action_plot,
    category_plot,
    headline_table,
    original_table,
    paired_tests,
    sections,
)
from caseeval.studies.toolcalls.sweep import sweep

__all__ = [
    "action_plot",
    "category_plot",
    "deterministic",
    "generate",
    "headline_table",
    "load_cases",
    "load_tools",
    "original_table",
    "paired_tests",
    "sections",
    "stop_plot",
    "sweep",
]
