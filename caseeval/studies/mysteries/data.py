"""Stories: a BIG-bench multiple-choice task, a table, or the built-in set."""

import math
import re
import sys
from pathlib import Path
from typing import Any

from caseeval import workspace
from caseeval.errors import InputError
from caseeval.readers.files import read_json
from caseeval.readers.rows import Row, unique_ids
from caseeval.readers.table import read_table
from caseeval.studies.mysteries.generate import generate

CLONE = "../BIG-bench/bigbench/benchmark_tasks/minute_mysteries_qa/multiplechoice/task.json"
SENTENCE_END = re.compile(
    r"""(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bSt)(?<!\b[A-Z])[.!?…]["”’')]*\s+|\n\s*"""
)


def load_stories(
    dataset: str | Path | None = None, seed: int = 0, difficulty: int = 2
) -> tuple[list[Any], str]:
    """The stories, and the name of the set. `built-in` skips the search for a BIG-bench clone."""
    if not dataset and (workspace.root() / CLONE).exists():
        dataset = workspace.root() / CLONE
    elif not dataset:
        print(
            "Using the built-in stories. For BIG-bench Minute Mysteries, give its task.json as the dataset, or run "
            "`git clone --depth 1 https://github.com/google/BIG-bench ../BIG-bench`.",
            file=sys.stderr,
        )
    if not dataset or dataset == "built-in":
        return generate(
            seed=seed, difficulty=difficulty
        ), f"built-in stories, seed {seed}, difficulty {difficulty}"
    path = Path(dataset)
    rows = read_table(path, expect=("story", "choices"))
    header = (
        read_json(path)[0][1]
        if rows[0].get("target_scores") and path.suffix.lower() == ".json"
        else {}
    )
    prefix = header.get("task_prefix", "") if isinstance(header, dict) else ""
    stories = [
        _bigbench(row, prefix) if rows[0].get("target_scores") else _plain(row) for row in rows
    ]
    comments = [row.get("comment") for row in rows]
    named = all(isinstance(c, str) and " " not in c for c in comments) and len(
        set(comments)
    ) == len(rows)
    for number, (story, row) in enumerate(zip(stories, rows, strict=True), 1):
        story["id"] = row.id_or(row["comment"] if named else number)
        story.update({"canary": row["canary"]} if row.get("canary") else {})
    unique_ids(stories, (story["id"] for story in stories))
    return stories, "/".join(path.absolute().parts[-2:]) if path.name == "task.json" else path.name


def quick_limit(dataset: str | Path | None) -> int:
    """How many stories a small model reads in a few minutes. Published ones are five times as long as ours."""
    return (
        20
        if dataset == "built-in" or not dataset and not (workspace.root() / CLONE).exists()
        else 4
    )


def _bigbench(row: Row, prefix: str) -> Row:
    text, scores = row.text("input"), row.nested("target_scores")
    if (
        not isinstance(scores, dict)
        or len(scores) < 2
        or not all(isinstance(v, int | float) and math.isfinite(v) for v in scores.values())
        or max(scores.values()) <= 0
    ):
        raise InputError(
            f'{row.where}: "target_scores" must give two or more choices a number, with the answer above 0.'
        )
    best = [choice for choice, score in scores.items() if score == max(scores.values())]
    # The question is the last sentence.
    cut = max((match.end() for match in SENTENCE_END.finditer(text)), default=0)
    story = {
        "story": f"{prefix}{text[:cut]}".strip(),
        "question": text[cut:],
        "choices": list(scores),
        "answer": best[0],
    }
    return Row(story | ({"also_right": best[1:]} if best[1:] else {}), row.where)


def _plain(row: Row) -> Row:
    listed = row["choices"]
    choices = (
        listed.split("|")
        if isinstance(listed, str) and not listed.startswith("[")
        else row.nested("choices")
    )
    choices = [str(choice).strip() for choice in choices] if isinstance(choices, list) else []
    if len(choices) < 2 or len(set(choices)) < len(choices) or not all(choices):
        raise InputError(
            f'{row.where}: "choices" must be two or more distinct texts, as a JSON list or joined by |.'
        )
    story = {"story": row.text("story"), "question": row.text("question"), "choices": choices}
    return Row(story | {"answer": row.one_of("answer", choices)}, row.where)
