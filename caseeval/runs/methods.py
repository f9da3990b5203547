"""A run's methods paragraph."""

from collections import Counter

from caseeval.models.types import Json
from caseeval.runs.run import Run


def methods(run: Run) -> str:
    design = run.record.get("design")
    if not design:
        return f"The {len(run.trials)} trials of {run.label} were recorded elsewhere ({run.about['source']})."
    settings, counts = design["settings"], Counter(trial.status for trial in run.trials)
    models = ", ".join(_described(name, identity) for name, identity in design["models"].items())
    arms = (
        f"{len(design['arms'])} arm{'s' * (len(design['arms']) > 1)} ({', '.join(design['arms'])})"
    )
    data = ", ".join(filter(None, [run.about.get("dataset"), f"dataset hash {design['dataset']}"]))
    times = "once" if settings["repeats"] == 1 else f"{settings['repeats']} times"
    decoding = "greedy for local models and the provider's default otherwise"
    if settings["temperature"] is not None:
        decoding = f"at temperature {settings['temperature']:g}"
    grader = f"with {', '.join(design['judge'])} as judge" if design["judge"] else "by code"
    sentences = [
        f"On {run.record['created'][:10]} we ran {arms} on {len(run.items)} items ({data}) with {models}, "
        f"{times} each.",
        f"Unless an arm set its own, decoding was {decoding}, with at most {settings['max_tokens']} tokens a "
        f"reply and seed {settings['seed']}.",
        f"Outputs were graded {grader}.",
        "Trials were timed one at a time, warmed and shuffled, with no cache."
        if settings["timing"]
        else "",
        f"Of {len(run.trials)} trials, {counts['invalid']} were invalid and {counts['truncated']} truncated, which "
        f"count as wrong; {counts['error'] + counts['skipped']} failed in transport or were not run, and their pairs "
        "are left out.",
        f"The software was caseeval {run.record['versions']['caseeval']} (source {run.record['source']['caseeval']}).",
        f"Caution: {run.caveat}." if run.caveat else "",
    ]
    return " ".join(filter(None, sentences))


def _described(name: str, identity: Json) -> str:
    if "precision" not in identity:
        return name
    return f"{name} (revision {identity['revision'][:12]}, {identity['provider']}, {identity['precision']})"
