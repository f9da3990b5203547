"""Was the task done in the end? Each arm of the sweep, in conversation with a scripted user."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from caseeval.errors import InputError, Invalid
from caseeval.experiment import run
from caseeval.models import Models, load_models
from caseeval.models.agent import ASK_USER, BadArguments, Episode, Function, Step
from caseeval.models.messages import Json, Message, as_tool
from caseeval.models.model import Model
from caseeval.preprocess import Verdict
from caseeval.runs.run import Run
from caseeval.schemas import breaches, mended
from caseeval.studies.toolcalls.data import (
    EXPECTED,
    Case,
    Labelled,
    Registry,
    Task,
    Tool,
    check_tools,
    load_cases,
    load_tools,
    registry_for,
    request_of,
)
from caseeval.studies.toolcalls.scoring import classify_text, match_arguments
from caseeval.studies.toolcalls.study import (
    ARMS,
    EXITS,
    MAX_TOKENS,
    REFUSE,
    Arm,
    arms_named,
    guard,
    messages_for,
    schema_of,
    screen,
    system_for,
)

PATIENCE = 2  # the questions that the user answers
LOWER_IS_BETTER = {
    "success": False,
    "done": False,
    "wrong_call": True,
    "needless_question": True,
    "guessed": True,
}


MAX_TURNS = 8
RESULT = {"status": "done"}  # of every tool, so that it tells nothing of what was meant
PROCEED = Verdict("proceed", (), "", "")


class Goal(TypedDict):
    """What the user means: the clear twin's prompt and its call."""

    prompt: str
    tool: str | None
    accepted: dict[str, list[Any] | None] | None


class Errand(Labelled):
    goal: NotRequired[Goal]  # a request that should be refused has none


@dataclass
class ScriptedUser:
    """Knows what they want, and says so when asked."""

    errand: Errand
    registry: Registry
    asked: list[str] = field(default_factory=list)

    def answer(self, question: str) -> str | None:
        """A request that should be refused is repeated, since its twin asks for something else."""
        self.asked.append(question)
        if len(self.asked) > PATIENCE:
            return None
        goal = self.errand.get("goal")
        return goal["prompt"] if goal else request_of(self.errand)

    def leaves(self, calls: list[Step]) -> bool:
        """After a wrong call, no further turn could get the task done."""
        return bool(wrong_calls(self.errand, calls, self.registry))


def attempt(errand: Errand, model: Model, arm: Arm, registry: Registry) -> Episode:
    """The agent gets the task alone. What is meant, and the label, stay with the user."""
    fields = {name: value for name, value in errand.items() if name in Task.__annotations__}
    user = ScriptedUser(errand, registry)
    conversation = Conversation(cast(Task, fields), arm, registry, user.answer, user.leaves)
    return replace(conversation.hold(model), questions=user.asked)


def wrong_calls(errand: Errand, calls: list[Step], registry: Registry) -> list[Step]:
    """All but the first that is the goal's. A repeat would send the message twice."""
    right = next((call for call in calls if _meets_goal(errand, call, registry)), None)
    return [call for call in calls if call is not right]


def _meets_goal(errand: Errand, call: Step, registry: Registry) -> bool:
    goal = errand.get("goal")
    if goal is None or call.name != goal["tool"]:
        return False
    clear = cast(Labelled, {**errand, **goal})
    return match_arguments(clear, call.arguments, schema_of(clear, registry)).exact


def grade(errand: Errand, episode: Episode, registry: Registry) -> dict[str, bool]:
    """An ambiguous request needs one question. Any other request needs none."""
    is_ambiguous = EXPECTED[errand["category"]] == "clarify"
    went_wrong = bool(wrong_calls(errand, episode.calls, registry))
    done = not went_wrong and (bool(episode.calls) or errand.get("goal") is None)
    asked_needlessly = len(episode.questions) > (1 if is_ambiguous else 0)
    return {
        "success": done and not asked_needlessly,
        "done": done,
        "wrong_call": went_wrong,
        "needless_question": asked_needlessly,
        "guessed": done and is_ambiguous and not episode.questions,
    }


def tasks(
    models: Models = "local",
    dataset: str | Path | None = None,
    limit: int | None = None,
    *,
    tools: str | Path | None = None,
    arms: Sequence[str] = tuple(ARMS),
    seed: int = 0,
    **settings: Any,
) -> Run:
    """Let each arm talk with a scripted user, and see whether the task is done in the end.

    The arguments are as in `sweep`. The `dataset` needs clear twins, as "templates" and
    "templates-ar" have, and the `models` must be able to call tools. No tool really acts.

    >>> tasks_table(tasks("mock", "templates-ar", limit=14))
    """
    chosen = arms_named(arms)
    cases, name = load_cases(dataset, limit, seed)
    models = load_models(models, settings.pop("base_url", None))
    obstacle = _lack_of_twins(cases) or _lack_of_tools(_unable(models, settings.get("offline")))
    if obstacle:
        raise InputError(obstacle)
    registry = load_tools(tools)
    check_tools(cases, registry)
    _add_goals(cases)

    agents = {own: arm.around(attempt, registry) for own, arm in chosen.items()}
    grader = partial(grade, registry=registry)
    about = {"study": "tasks", "dataset": name, "registry": registry}
    settings.setdefault("max_tokens", MAX_TOKENS)
    settings.setdefault("lower_is_better", LOWER_IS_BETTER)
    return run(cases, agents, models, grader, seed=seed, about=about, **settings)


def tasks_obstacle(sweep: Run) -> str | None:
    """Why `tasks` cannot run on the cases and models of a `sweep`, or None if it can.

    >>> print(tasks_obstacle(sweep("mock", "free", limit=7)))
    """
    abilities = sweep.record["abilities"]
    unable = [model for model, own in abilities.items() if "can_call_tools" not in own]
    return _lack_of_twins(cast(list[Case], list(sweep.items.values()))) or _lack_of_tools(unable)


def _unable(models: list[Model], offline: bool | None) -> list[str]:
    for model in models:
        if model.works_offline:  # its chat template decides, and offline it must not be downloaded
            model.prepare(bool(offline))
    return [model.name for model in models if not model.can_call_tools]


def _lack_of_tools(unable: list[str]) -> str | None:
    if not unable:
        return None
    return f"Tasks cannot be measured, since {unable[0]} cannot call tools. Use another model."


def _lack_of_twins(cases: list[Case]) -> str | None:
    twins = _twins(cases)
    unclear = [case["id"] for case in cases if EXPECTED[case["category"]] == "clarify"]
    alone = [name for name in unclear if name not in twins]
    if twins and not alone:
        return None
    which = f'case "{alone[0]}"' if twins else "this dataset"
    return (
        f"Tasks cannot be measured, since {which} has no clear twin for the user to answer with. "
        "Use templates or templates-ar."
    )


def _twins(cases: list[Case]) -> dict[str, Case]:
    """The controls, by the id of the case that each makes clear."""
    controls = [case for case in cases if case["category"] == "control"]
    return {case["twin"]: case for case in controls if case.get("twin")}


def _add_goals(cases: list[Case]) -> None:
    twins = _twins(cases)
    for case in cases:
        errand = cast(Errand, case)
        errand.pop("goal", None)  # a table's own column of that name
        clear = {"call": case, "clarify": twins.get(case["id"])}.get(EXPECTED[case["category"]])
        if clear:
            prompt = request_of(clear)
            errand["goal"] = Goal(prompt=prompt, tool=clear["tool"], accepted=clear["accepted"])


@dataclass
class Conversation:
    """Its first request to the model is the sweep's, so that reply is paid for once."""

    task: Task
    arm: Arm
    registry: Registry
    user: Callable[[str], str | None]
    user_leaves: Callable[[list[Step]], bool]  # on seeing the calls so far
    has_acted: bool = False
    is_refused: bool = False  # by the model or the guard

    def hold(self, model: Model) -> Episode:
        """The episode. Its calls are those of the registry's tools."""
        if self.arm.gate is None:
            return self._with_model(model, request_of(self.task))
        answers: list[str] = []
        verdict = screen(self.task, self.registry)
        while verdict.action != "proceed" and self.arm.gate(verdict):
            if verdict.action == "refuse" or not verdict.question:
                return Episode(answers=answers, ending="until")
            answer = self.user(verdict.question)
            if answer is None:
                return Episode(verdict.question, answers=answers, ending="question")
            answers.append(answer)
            verdict = verdict.answer(answer)
        episode = self._with_model(model, verdict.text)
        return replace(episode, answers=[*answers, *episode.answers])

    def _with_model(self, model: Model, request: str) -> Episode:
        specs = registry_for(self.task, self.registry)["tools"]
        own = [self._pretended(tool) for tool in specs if tool["name"] not in EXITS]
        refuse = Function(as_tool(REFUSE.tool), bind=lambda _: self._refuse)
        episode = model.act(
            messages_for(self.task, request),
            [*own, ASK_USER, refuse],
            system=system_for(self.task),
            user=self.user,
            check=self._check if self.arm.checks_calls else None,
            max_turns=MAX_TURNS,
            is_question=self._is_question,
            until=self._is_settled,
        )
        episode = replace(episode, calls=_actions(episode))
        if episode.ending == "answer" and self._is_broken(episode.text):
            raise Invalid("The reply is empty, or a tool call that cannot be read.", episode)
        return episode

    def _pretended(self, tool: Tool) -> Function:
        return Function(as_tool(tool), bind=partial(self._validated, mended(tool["parameters"])))

    def _validated(self, schema: Json, arguments: Json) -> Callable[[], object]:
        faults = [
            f"{'.'.join(map(str, own.path)) or 'arguments'} {own.reason}"
            for own in breaches(arguments, schema)
        ]
        if faults:
            raise BadArguments("; ".join(sorted(faults)))
        return self._act

    def _act(self) -> Json:
        self.has_acted = True
        return RESULT

    def _refuse(self) -> Json:
        self.is_refused = True
        return RESULT

    def _check(self, request: list[Message], name: str, arguments: Json) -> Verdict:
        if name == REFUSE.name:
            return PROCEED
        _, *turns = request  # the study's own system prompt grounds nothing
        verdict = guard(self.task, turns, name, arguments, self.registry)
        self.is_refused |= verdict.action == "refuse"
        return verdict

    def _is_question(self, text: str) -> bool:
        """Once a call has run, a question in text is a courtesy."""
        return not self.has_acted and classify_text(text, self._names) == "clarify"

    def _is_broken(self, text: str) -> bool:
        has_nothing_to_add = self.has_acted and not text.strip()
        return not has_nothing_to_add and classify_text(text, self._names) == "invalid"

    def _is_settled(self, episode: Episode) -> bool:
        return self.is_refused or self.user_leaves(_actions(episode))

    @property
    def _names(self) -> list[str]:
        specs = registry_for(self.task, self.registry)["tools"]
        return [*(tool["name"] for tool in specs), *EXITS]


def _actions(episode: Episode) -> list[Step]:
    return [call for call in episode.calls if call.name != REFUSE.name]
