"""A run's methods paragraph."""

from collections import Counter

from caseeval.runs.record import Run


def methods(run: Run) -> str:
    design = run.record.get("design")
    if not design:
        return f"The {len(run.trials)} trials of {run.label} were recorded elsewhere ({run.about['source']})."
    settings, counts = design["settings"], Counter(trial.status for trial in run.trials)
    models = [
        name
        + (
            f" (revision {facts['revision'][:12]}, {facts['provider']}, {facts['precision']})"
            if "precision" in facts
            else ""
        )
        for name, facts in design["models"].items()
    ]
    temperature = settings["temperature"]
    decoding = (
        "greedy for local models and the provider's default otherwise"
        if temperature is None
        else f"at temperature {temperature:g}"
    )
    sentences = [
        f"On {run.record['created'][:10]} we ran {len(design['arms'])} arm{'s' * (len(design['arms']) > 1)} ({', '.join(design['arms'])}) on "
        f"{len(run.items)} items ({run.about['dataset'] + ', ' if 'dataset' in run.about else ''}dataset hash {design['dataset']}) with "
        f"{', '.join(models)}, {'once' if settings['repeats'] == 1 else str(settings['repeats']) + ' times'} each.",
        f"Unless an arm set its own, decoding was {decoding}, with at most {settings['max_tokens']} tokens a "
        f"reply and seed {settings['seed']}.",
        f"Outputs were graded with {', '.join(design['judge'])} as judge."
        if design["judge"]
        else "Outputs were graded by code.",
        "Trials were timed one at a time, warmed and shuffled, with no cache." if settings["timing"] else "",
        f"Of {len(run.trials)} trials, {counts['invalid']} were invalid and {counts['truncated']} truncated, which "
        f"count as wrong; {counts['error'] + counts['skipped']} failed in transport or were not run, and their pairs "
        "are left out.",
        f"The software was caseeval {run.record['versions']['caseeval']} (source {run.record['source']['caseeval']}).",
        f"Caution: {run.caveat}." if run.caveat else "",
    ]
    return " ".join(filter(None, sentences))
