"""The results of the original mystery benchmark."""

from pathlib import Path
from typing import Any

from caseeval.readers.results.outcomes import Outcome, Results


def is_report(document: dict[str, Any]) -> bool:
    return "config" in document and isinstance(document.get("results"), list)


def read(path: Path, report: dict[str, Any]) -> Results:
    """The results in `report`, which is the content of the file at `path`."""
    # Only the file's name records the contrastive option.
    arm = "contrastive" if "contrastive" in path.name else report["config"]["mode"]
    model = report["config"]["model"]
    stories = report["results"]
    return Results(
        label=path.stem,
        path=path,
        source="the original mystery benchmark",
        items={
            story["storyId"]: {"choices": story["choices"], "answer": story["correctAnswer"]}
            for story in stories
        },
        outcomes=[_outcome(story, arm, model) for story in stories],
        about={"study": "mysteries"},
    )


def _outcome(story: dict[str, Any], arm: str, model: str) -> Outcome:
    item, answer = story["storyId"], story.get("answer")
    if story.get("error"):
        return Outcome(item, arm, model, status="error", output=answer, error=str(story["error"]))
    if answer is None:
        return Outcome(item, arm, model, status="invalid")
    return Outcome(item, arm, model, output=answer, scores={"correct": story["correct"]})
