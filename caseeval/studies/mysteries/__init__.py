"""Mysteries: does analysing a story before seeing the choices beat answering directly?"""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NotRequired, TypedDict

from caseeval.errors import InputError, Invalid, at_least, not_one_of
from caseeval.experiment import run
from caseeval.graders.answers import final_answer
from caseeval.graders.choices import NO_CHOICE, parse_choice
from caseeval.models import Models
from caseeval.models.model import Model
from caseeval.names import match_choice
from caseeval.runs.run import Run
from caseeval.studies.mysteries.data import (
    Story,
    chance,
    generate,
    heuristics,
    load_stories,
    quick_limit,
    solve,
)
from caseeval.studies.mysteries.summary import (
    accuracy_plot,
    accuracy_table,
    cost_plot,
    position_table,
    reanalyse,
    sections,
)

__all__ = [
    "CONTROLS",
    "MAIN_MODES",
    "accuracy_plot",
    "accuracy_table",
    "chance",
    "cost_plot",
    "generate",
    "heuristics",
    "load_stories",
    "position_table",
    "quick_limit",
    "reanalyse",
    "run_modes",
    "sections",
    "solve",
]

READ = "Read this mystery.\n\n{story}\n\nQuestion: {question}"
ANALYSE = (
    "Go through the clues, the alibis and what does not fit, and say what they point to. Be brief."
)
SELECT = "Here is an analysis of a mystery.\n\n{analysis}\n\nQuestion: {question}"
GUESS = "You have not seen the story, so make your best guess.\n\nQuestion: {question}"
ANSWER_LINE = "End with one line of the form ANSWER: <choice>."
# Left to itself, a small model answers first and explains after.
OPENING = "The first thing to notice is that"
LEAD_IN = "The answer is"
ANALYSIS_TOKENS = 160  # a prefilled analysis is stopped there, and the model goes on to choose
MAX_TOKENS = 4096  # thinking counts against it


class Choice(TypedDict):
    """What every arm gives."""

    choice: str
    position: int  # in the list that the model saw, from 1
    analysis: NotRequired[str]
    probabilities: NotRequired[dict[str, float]]  # where the choices were scored
    text: NotRequired[str]  # where the choice was read from text


def baseline(story: Story, model: Model, budget: int) -> Choice:
    """See the story, the question and the choices, and answer at once."""
    return choose(model, READ.format_map(story), story["choices"])


def single_prompt(story: Story, model: Model, budget: int) -> Choice:
    """See everything, but write an analysis before the answer."""
    return choose(model, READ.format_map(story), story["choices"], analysis_tokens=budget)


def two_pass(story: Story, model: Model, budget: int, show_choices: bool = False) -> Choice:
    """Analyse without the choices, so that they cannot anchor the reasoning."""
    seen = READ.format_map(story)
    if show_choices:
        seen += f"\n\n{listed(story['choices'])}"
    analysis = analyse(model, f"{seen}\n\n{ANALYSE}", budget)
    prompt = SELECT.format(analysis=analysis, question=story["question"])
    return {**choose(model, prompt, story["choices"]), "analysis": analysis}


def two_pass_visible(story: Story, model: Model, budget: int) -> Choice:
    """Analyse with the choices in sight, and then choose from the analysis alone."""
    return two_pass(story, model, budget, show_choices=True)


def choices_only(story: Story, model: Model, budget: int) -> Choice:
    """Guess, without the story."""
    return choose(model, GUESS.format_map(story), story["choices"])


def rotated(story: Story, model: Model, budget: int) -> Choice:
    """The baseline with every choice moved up one place."""
    first, *rest = story["choices"]
    return choose(model, READ.format_map(story), [*rest, first])


MODES: dict[str, Callable[..., Choice]] = {
    "baseline": baseline,
    "single-prompt": single_prompt,
    "two-pass": two_pass,
    "two-pass-visible": two_pass_visible,
    "choices-only": choices_only,
    "rotated": rotated,
}
MAIN_MODES = ("baseline", "single-prompt", "two-pass")
CONTROLS = ("two-pass-visible", "choices-only", "rotated")


def grade(story: Story, output: Choice) -> dict[str, bool]:
    return {"correct": output["choice"] in [story["answer"], *story.get("also_right", ())]}


def listed(choices: list[str]) -> str:
    return "\n".join(["Choices:", *_with_keys(choices)])


def _with_keys(choices: list[str]) -> list[str]:
    keys = ascii_uppercase if len(choices) <= len(ascii_uppercase) else range(1, len(choices) + 1)
    return [f"{key}. {choice}" for key, choice in zip(keys, choices, strict=False)]


def analyse(model: Model, prompt: str, budget: int) -> str:
    if not model.can_prefill:
        return model.ask(prompt).text.strip()
    reply = model.ask(prompt, prefill=OPENING, max_tokens=budget, allow_cut=True)
    return OPENING + reply.text.rstrip()


def choose(model: Model, prompt: str, choices: list[str], analysis_tokens: int = 0) -> Choice:
    """Get a choice in the surest way that the model allows, after an analysis if it has tokens."""
    prompt += f"\n\n{listed(choices)}"
    if analysis_tokens:
        prompt += f"\n\n{ANALYSE} Then answer."
    if model.can_prefill and model.can_score:
        return _by_scores(model, prompt, choices, analysis_tokens)
    if model.enforces_schema:
        return _by_schema(model, prompt, choices, analyses=analysis_tokens > 0)
    return _by_text(model, prompt, choices, analyses=analysis_tokens > 0)


def _by_scores(model: Model, prompt: str, choices: list[str], analysis_tokens: int) -> Choice:
    analysis = analyse(model, prompt, analysis_tokens) if analysis_tokens else ""
    prefill = f"{analysis}\n\n{LEAD_IN}".lstrip()
    # A model answers as the choices are listed. The bare names get almost no probability.
    options = [f" {line}" for line in _with_keys(choices)]
    scores = model.ask(prompt, prefill=prefill, options=options).probabilities
    return {
        **_chosen(choices, scores.index(max(scores))),
        "analysis": analysis,
        "probabilities": dict(zip(choices, scores, strict=True)),
    }


def _by_schema(model: Model, prompt: str, choices: list[str], analyses: bool) -> Choice:
    fields: dict[str, Any] = {"analysis": {"type": "string"}} if analyses else {}
    fields["answer"] = {"type": "string", "enum": choices}
    schema = {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }
    reply = model.ask(prompt, schema=schema)
    written = json.loads(reply.text) if reply.status == "ok" else {}
    index = match_choice(str(written.get("answer", "")), choices)
    if index is None:
        raise Invalid(NO_CHOICE, reply.text)
    output = _chosen(choices, index)
    if "analysis" in written:
        output["analysis"] = written["analysis"]
    return output


def _by_text(model: Model, prompt: str, choices: list[str], analyses: bool) -> Choice:
    ending = ANSWER_LINE if analyses else f"{ANSWER_LINE} Write nothing else."
    text = model.ask(f"{prompt}\n\n{ending}").text
    try:
        index = parse_choice(final_answer(text), choices)
    except Invalid:
        raise Invalid(NO_CHOICE, text) from None
    return {**_chosen(choices, index), "text": text}


def _chosen(choices: list[str], index: int) -> Choice:
    return {"choice": choices[index], "position": index + 1}


def run_modes(
    model: Models = "local",
    modes: Sequence[str] = MAIN_MODES,
    dataset: str | Path | None = None,
    limit: int | None = None,
    offset: int = 0,
    *,
    seed: int = 0,
    difficulty: int = 2,
    analysis_tokens: int = ANALYSIS_TOKENS,
    **settings: Any,
) -> Run:
    """Run the `modes` on the same stories, with one `model` or several.

    `dataset`, `seed` and `difficulty` are as in `load_stories`. The run takes `limit` stories,
    after skipping `offset`. `analysis_tokens` ends the analysis of a model that can be prefilled.
    `settings` go to `run`.

    >>> run_modes("mock", ["baseline", "two-pass"], "built-in", limit=20)
    """
    at_least(1, limit=limit, analysis_tokens=analysis_tokens)
    at_least(0, offset=offset)
    unknown = [mode for mode in modes if mode not in MODES]
    if unknown:
        raise InputError(not_one_of("mode", unknown[0], MODES))
    stories, name = load_stories(dataset, seed, difficulty)
    if offset >= len(stories):
        raise InputError(f"offset is {offset}, but {name} has {len(stories)} stories.")

    arms = {mode: partial(MODES[mode], budget=analysis_tokens) for mode in modes}
    about = {"study": "mysteries", "dataset": name, "local_analysis_tokens": analysis_tokens}
    settings.setdefault("max_tokens", MAX_TOKENS)
    return run(stories[offset:][:limit], arms, model, grade, seed=seed, about=about, **settings)
