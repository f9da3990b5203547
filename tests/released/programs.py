"""Programs as a user of the release wrote them. An edit here changes what the samples mean."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from released.stand_in import RECORDED_ADDRESS, InProcess

import caseeval as ce
from caseeval.studies import decisions, mysteries, toolcalls

OPENAI, ANTHROPIC = "openai:gpt-5.4", "anthropic:claude-sonnet-4-6"
SMOL = "torch:HuggingFaceTB/SmolLM2-135M-Instruct"
ALL_MODES = mysteries.MAIN_MODES + mysteries.CONTROLS
MESSAGES = ["I was charged twice this month.", "The app closes when I press Save."]

QUESTIONS = [
    {"id": "snow", "question": "Is snow cold?", "answer": "yes"},
    {"question": "هل الشمس باردة؟", "answer": "no"},  # with no id, it is named after its content
]
VERDICT = {
    "type": "object",
    "properties": {"why": {"type": "string"}, "answer": {"type": "string", "enum": ["yes", "no"]}},
    "required": ["why", "answer"],
    "additionalProperties": False,
}
LOOK_UP = {
    "name": "look_up",
    "description": "Look up a fact.",
    "parameters": {"type": "object", "properties": {"question": {"type": "string"}}},
}


def load(spec, address=RECORDED_ADDRESS):
    provider = spec.partition(":")[0]
    if provider in ("mock", "torch"):
        return ce.load_model(spec)
    return ce.load_model(spec, f"{address}/{provider}")


def votes(item, model):
    return [model.ask(item["question"], max_tokens=4, allow_cut=True).text for _ in range(2)]


def with_schema(item, model):
    reply = model.ask(item["question"], system="Be brief.", schema=VERDICT, temperature=0)
    return json.loads(reply.text)["answer"]


def with_tools(item, model):
    [call] = model.ask(item["question"], tools=[LOOK_UP]).tool_calls
    return {"name": call.name, "arguments": call.arguments}


def with_options(item, model):
    turns = [
        {"role": "user", "content": "Is water wet?"},
        {"role": "assistant", "content": "yes"},
        {"role": "user", "content": item["question"]},
    ]
    if not model.can_score:
        return model.ask(turns).text
    yes, no = model.ask(turns, options=["yes", "no"]).probabilities
    return "yes" if yes > no else "no"


def grade(item, output):
    return {"correct": item["answer"] in str(output)}


def judged(item, output, judge):
    opinion = judge.ask(f"Does {output} answer {item['question']}").text
    return grade(item, output) | {"approved": opinion == "yes"}


def by_length(item, output):
    """A second grader, whose score moves with almost any change in the output."""
    return {"correct": len(json.dumps(output, sort_keys=True)) % 2 == 0}


def own_judged(models, **settings):
    arms = {"votes": votes, "schema": with_schema, "tools": with_tools, "options": with_options}
    judge = load("anthropic:claude-haiku-4-5")
    settings |= {"repeats": 2, "seed": 7, "temperature": 0.7}
    return ce.run(QUESTIONS, arms, models, judged, judge=judge, **settings)


def own_plain(models, **settings):
    return ce.run(QUESTIONS, {"votes": votes, "options": with_options}, models, grade, **settings)


def own_longer(models, **settings):
    """Enough items for a p-value below 1."""
    items = [{"id": f"q{n}", "question": f"Is {n} small?", "answer": "yes"} for n in range(10)]
    return ce.run(items, {"votes": votes, "options": with_options}, models, grade, **settings)


@dataclass(frozen=True)
class Sample:
    """A run that the release saved in samples/<study>/, beside that study's call store."""

    study: str
    program: Callable
    specs: tuple[str, ...]
    timed: bool = False

    def run(self, **settings):
        return self.program([load(spec) for spec in self.specs], **settings)


sweep = partial(toolcalls.sweep, limit=1)
benchmark = partial(decisions.benchmark, limit=2, shots=1)
score = partial(decisions.score, limit=4, shots=1)
all_modes = partial(mysteries.run_modes, modes=ALL_MODES, limit=1)
main_modes = partial(mysteries.run_modes, limit=1, analysis_tokens=8)

SAMPLES = {
    "sweep": Sample("toolcalls", sweep, (OPENAI, ANTHROPIC, "mock")),
    "sweep-smol": Sample("toolcalls", partial(sweep, arms=["raw", "gated"]), (SMOL,)),
    "benchmark": Sample("decisions", benchmark, (OPENAI, "mock"), timed=True),
    "benchmark-smol": Sample("decisions", partial(benchmark, limit=1), (SMOL,), timed=True),
    "score": Sample("decisions", score, (OPENAI, "mock")),
    "score-smol": Sample("decisions", score, (SMOL,)),
    "modes": Sample("mysteries", all_modes, (OPENAI, ANTHROPIC, "mock")),
    "modes-smol": Sample("mysteries", main_modes, (SMOL,)),
    "own": Sample("own", own_judged, (OPENAI, ANTHROPIC)),
    "own-longer": Sample("own", own_longer, ("mock",)),
    "own-smol": Sample("own", own_plain, (SMOL,)),
    "own-sampled-smol": Sample("own", partial(own_plain, temperature=0.7, repeats=2), (SMOL,)),
}

# The name of each saved calibration: its sample and model.
CALIBRATIONS = {
    "hosted": ("score", OPENAI),
    "mock": ("score", "mock:mock"),
    "smol": ("score-smol", SMOL),
}

# These need neither a store nor a server, so they can cover more of each study's prompts.
KEYED = {
    "sweep": partial(toolcalls.sweep, limit=7),
    "sweep-arabic": partial(toolcalls.sweep, dataset="templates-ar", limit=7),
    "benchmark": partial(decisions.benchmark, limit=1),
    "benchmark-pilot": partial(decisions.benchmark, limit=1, shots=0, letters=True),
    "score": partial(decisions.score, limit=2, rotate=True),
    "score-pilot": partial(decisions.score, limit=2, pilot=True),
    "modes": partial(all_modes, limit=2),
    "own": own_plain,
    "own-sampled": partial(own_plain, temperature=0.7, repeats=2, seed=3),
}


def without_a_server():
    return [ce.load_model("mock"), ce.Mock("yes", name="scripted"), InProcess()]


# Anthropic's wire gives no log-probabilities, so the decision study cannot use it.
ON_THE_WIRE = {
    "sweep-openai": (sweep, OPENAI),
    "sweep-anthropic": (sweep, ANTHROPIC),
    "sweep-openrouter": (partial(sweep, arms=["raw"]), "openrouter:openai/gpt-5.4"),
    "benchmark-openai": (partial(decisions.benchmark, limit=1), OPENAI),
    "score-openai": (partial(score, limit=1, rotate=True), OPENAI),
    "modes-openai": (all_modes, OPENAI),
    "modes-anthropic": (all_modes, ANTHROPIC),
    "modes-minimax": (main_modes, "minimax:MiniMax-M2.7"),
    "modes-moonshot": (main_modes, "moonshot:kimi-k2.6"),
}
