"""Tool calls: does preprocessing make agents safer on unclear requests, and no less useful?"""

from caseeval.studies.toolcalls.data import generate, load_cases, load_tools
from caseeval.studies.toolcalls.rules_only import deterministic, stop_plot
from caseeval.studies.toolcalls.study import sweep
from caseeval.studies.toolcalls.summary import (
    action_plot,
    category_plot,
    headline_table,
    original_table,
    paired_tests,
    sections,
    tasks_plot,
    tasks_sections,
    tasks_table,
    tasks_tests,
)
from caseeval.studies.toolcalls.task_study import tasks, tasks_obstacle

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
    "tasks",
    "tasks_obstacle",
    "tasks_plot",
    "tasks_sections",
    "tasks_table",
    "tasks_tests",
]
