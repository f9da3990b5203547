"""The modes: their prompts, arms and grader."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from caseeval.errors import InputError, Invalid, at_least, not_one_of
from caseeval.models import Models
from caseeval.models.types import Json, Model
from caseeval.runs.run import Run
from caseeval.runs.runner import run
from caseeval.studies.mysteries.answers import parse_choice
from caseeval.studies.mysteries.data import load_stories

READ = "Read this mystery.\n\n{story}\n\nQuestion: {question}"
ANALYSE = (
    "Go through the clues, the alibis and what does not fit, and say what they point to. Be brief."
)
SELECT = "Here is an analysis of a mystery.\n\n{analysis}\n\nQuestion: {question}"
GUESS = "You have not seen the story, so make your best guess.\n\nQuestion: {question}"
ANSWER_LINE = "End with one line of the form ANSWER: <choice>."
OPENING = "The first thing to notice is that"  # left to itself, a small model answers first and explains after
LEAD_IN = "The answer is"
LOCAL_ANALYSIS = 160  # tokens; a local model is stopped there, and goes on to choose


def baseline(story: Json, model: Model, budget: int) -> Json:
    return choose(model, READ.format_map(story), story["choices"])


def single_prompt(story: Json, model: Model, budget: int) -> Json:
    """Sees everything, but writes its analysis before its answer."""
    return choose(model, READ.format_map(story), story["choices"], analysis_tokens=budget)


def two_pass(story: Json, model: Model, budget: int, show_choices: bool = False) -> Json:
    """Analyse without the choices, so that they cannot anchor the reasoning."""
    seen = [READ.format_map(story), *([_listed(story["choices"])] if show_choices else []), ANALYSE]
    analysis = _analyse(model, "\n\n".join(seen), budget)
    answer = choose(
        model, SELECT.format(analysis=analysis, question=story["question"]), story["choices"]
    )
    return answer | {"analysis": analysis}


def choices_only(story: Json, model: Model, budget: int) -> Json:
    return choose(model, GUESS.format_map(story), story["choices"])


def rotated(story: Json, model: Model, budget: int) -> Json:
    """The baseline with every choice moved up one place."""
    return choose(model, READ.format_map(story), [*story["choices"][1:], story["choices"][0]])


MODES: dict[str, Any] = {
    "baseline": baseline,
    "single-prompt": single_prompt,
    "two-pass": two_pass,
    "two-pass-visible": partial(two_pass, show_choices=True),
    "choices-only": choices_only,
    "rotated": rotated,
}
MAIN_MODES, CONTROLS = tuple(MODES)[:3], tuple(MODES)[3:]


def choose(model: Model, prompt: str, choices: list[str], analysis_tokens: int = 0) -> Json:
    """By direct scores on a local model, by schema where one is enforced, and otherwise from the text."""
    prompt = "\n\n".join(
        [prompt, _listed(choices), *([f"{ANALYSE} Then answer."] if analysis_tokens else [])]
    )
    output: Json = {}
    if model.local:
        analysis = _analyse(model, prompt, analysis_tokens) if analysis_tokens else ""
        reply = model.ask(
            prompt,
            prefill=f"{analysis}\n\n{LEAD_IN}".lstrip(),
            options=[f" {choice}" for choice in choices],
        )
        output = {
            "analysis": analysis,
            "probabilities": dict(zip(choices, reply.probabilities, strict=True)),
        }
        index: int | None = reply.probabilities.index(max(reply.probabilities))
    elif model.enforces_schema:
        fields: Json = {"analysis": {"type": "string"}} if analysis_tokens else {}
        fields["answer"] = {"type": "string", "enum": choices}
        reply = model.ask(
            prompt,
            schema={
                "type": "object",
                "properties": fields,
                "required": list(fields),
                "additionalProperties": False,
            },
        )
        output = json.loads(reply.text) if reply.status == "ok" else {}
        straight = [choice.replace("’", "'") for choice in choices]
        answer = str(output.pop("answer", "")).replace("’", "'")
        index = straight.index(answer) if answer in straight else None
    else:
        reply = model.ask(
            f"{prompt}\n\n{ANSWER_LINE}" + ("" if analysis_tokens else " Write nothing else.")
        )
        output, index = {"text": reply.text}, parse_choice(reply.text, choices)
    if index is None:
        raise Invalid("The reply gives no choice, or more than one.", reply.text)
    return {"choice": choices[index], "position": index + 1, **output}


def grade(story: Json, output: Json) -> Json:
    return {"correct": output["choice"] in [story["answer"], *story.get("also_right", ())]}


def _listed(choices: list[str]) -> str:
    keys = ascii_uppercase if len(choices) <= len(ascii_uppercase) else range(1, len(choices) + 1)
    return "Choices:\n" + "\n".join(
        f"{key}. {choice}" for key, choice in zip(keys, choices, strict=False)
    )


def _analyse(model: Model, prompt: str, budget: int) -> str:
    if model.local:
        return (
            OPENING
            + model.ask(prompt, prefill=OPENING, max_tokens=budget, allow_cut=True).text.rstrip()
        )
    return model.ask(prompt).text.strip()


def run_modes(
    model: Models = "local",
    modes: Sequence[str] = MAIN_MODES,
    dataset: str | Path | None = None,
    limit: int | None = None,
    offset: int = 0,
    *,
    seed: int = 0,
    difficulty: int = 2,
    analysis_tokens: int = LOCAL_ANALYSIS,
    **settings: Any,
) -> Run:
    """Run the modes on the same stories. `settings` go to `run`."""
    at_least(1, limit=limit, analysis_tokens=analysis_tokens)
    at_least(0, offset=offset)
    for mode in set(modes) - MODES.keys():
        raise InputError(not_one_of("mode", mode, MODES))
    stories, name = load_stories(dataset, seed, difficulty)
    if offset >= len(stories):
        raise InputError(f"offset is {offset}, but {name} has {len(stories)} stories.")
    arms = {mode: partial(MODES[mode], budget=analysis_tokens) for mode in modes}
    about = {"study": "mysteries", "dataset": name, "local_analysis_tokens": analysis_tokens}
    return run(
        stories[offset:][:limit],
        arms,
        model,
        grade,
        seed=seed,
        about=about,
        **{"max_tokens": 4096, **settings},
    )
