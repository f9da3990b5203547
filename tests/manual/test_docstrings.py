"""Every example in a docstring runs, on mocks, and gives the output that it shows."""

import doctest
import json
import shutil
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, SAMPLES, cli, write

import caseeval as ce
from caseeval import models
from caseeval.analysis.rates import rates
from caseeval.studies import decisions, mysteries, results, toolcalls

MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "caseeval").rglob("*.py"))
    if ">>>" in path.read_text("utf-8")
]
ITEMS = [
    {"id": f"q{n}", "question": f"Is {n} even? " * n * 4, "answer": "no" if n % 2 else "yes"}
    | {"label": "yes", "task": ("algebra", "logic")[n % 2], "topic": ("travel", "law")[n > 12]}
    for n in range(1, 25)
]
GRADE = ce.graders.exact("answer")


def ask(item, model, tone="plain", shots=0):
    return model.ask(f"{tone}: {item['question']}").text


def stock(request):
    """It uses a tool when it has one."""
    if request.tools and len(request.messages) == 1:
        return ce.Reply(tool_calls=[ce.ToolCall("stock", {"item": "staplers"})])
    return ce.Reply("yes", logprobs=[-0.1, -2.5] if request.options else None)


def experiment(label, arms=("direct", "polite")):
    arms = {name: partial(ask, tone=name) for name in arms}
    return ce.run(ITEMS, arms, ce.Mock({"polite": "yes", "": "no"}), GRADE, label=label)


def probabilities(name):
    p = np.random.default_rng(0).random(600)
    rows = {"p_bug": p, "p_feature": 1 - p, "label": np.where(p > 0.4, "bug", "feature")}
    pd.DataFrame(rows).to_csv(name, index=False)


def copy(sample, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if (SAMPLES / sample).is_dir() else shutil.copy)(SAMPLES / sample, name)


def benchmark_runs(folder):
    story = {"storyId": "s", "choices": ["A"], "correctAnswer": "A", "answer": "A", "correct": True}
    Path(folder).mkdir()
    for mode in ("baseline", "two-pass"):
        report = {"config": {"mode": mode, "model": "mock"}, "results": [story]}
        write(f"{folder}/mystery-{mode}.json", json.dumps(report))


def tickets(name):
    rows = [{"text": f"Ticket {n}", "label": ("bug", "billing")[n % 2]} for n in range(80)]
    pd.DataFrame(rows).to_csv(name, index=False)


# What makes each file or run that an example names.
NAMED = {
    "questions.csv": lambda name: write(name, "question,answer\nWhy?,Because\n"),
    "quiz.csv": lambda name: write(name, "Which?,w,x,y,z,A\n"),
    "scores.csv": lambda name: write(name, "item,score\nq1,0.5\n"),
    "settings.json": lambda name: write(name, "{}"),
    "tickets.csv": tickets,
    "results.csv": lambda name: results.example(40).assign(category="all").to_csv(name),
    "results": benchmark_runs,
    "logs": lambda name: copy("inspect.eval", f"{name}/sums.eval"),
    "labels.xlsx": lambda name: experiment("run").label_sheet(name, stand_in=GRADE),
    "triage.json": lambda name: ce.calibrate(decisions.score("local")).save(name),
    "out/base": lambda name: copy("lm_eval/0.4.13/mock__small", name),
    "out/tuned": lambda name: copy("lm_eval/0.4.13/mock__large", name),
    **dict.fromkeys(["01", "data/tasks"], lambda name: cli("init", ".")),
    "training": lambda name: copy("run-v4.json", f"{name}/checkpoint-500/config.json"),
    **dict.fromkeys(["probabilities.csv", "predictions.csv"], probabilities),
    **dict.fromkeys(["my-experiment", "brevity"], experiment),
    **dict.fromkeys(["large", "small"], lambda name: experiment(name, [name])),
    **dict.fromkeys(
        ["base.eval", "tuned.eval", "logs/2026-03-01_gsm8k.eval"],
        lambda name: copy("inspect.eval", name),
    ),
}


class Given:
    """The variables that examples take for granted."""

    items, arms, grade = ITEMS, {"direct": ask, "again": ask}, staticmethod(GRADE)
    ask, tools = staticmethod(ask), [{"name": "stock"}]

    def __init__(self, test):
        self.test = test
        self.model = ce.Mock(stock)
        self.messages = [{"role": "user", "content": "Any staplers?"}]

    @cached_property
    def run(self):
        if "mysteries" in self.test.name:
            return mysteries.run_modes("mock", ["baseline", "two-pass"], "built-in", limit=8)
        if "toolcalls" in self.test.name:
            study = toolcalls.tasks if "tasks" in self.test.name else toolcalls.sweep
            return study("mock", "templates", limit=14)
        return experiment("run")

    @property
    def board(self):
        models = [ce.Mock("yes", "small"), ce.Mock("no", "large")]
        for model in models:
            model.name = model.name.removeprefix("mock:")
        return ce.leaderboard(ce.run(ITEMS, {"direct": ask}, models, GRADE))

    @property
    def accuracies(self):
        return rates(experiment("run"), ["arm"]).rename(columns={"arm": "series"}).assign(group="")

    @property
    def axes(self):
        return self.run.frame.plot.hist(y="output_tokens")


class Checker(doctest.OutputChecker):
    """An example that shows no output may have any."""

    def check_output(self, want, got, optionflags):
        return not want or super().check_output(want, got, optionflags)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("module", MODULES)
def test_the_examples_run(module, monkeypatch):
    monkeypatch.setattr(models, "_parsed", lambda spec: ("mock", spec.split(":")[-1]))
    public = {name: getattr(ce, name) for name in ce.__all__ if name != "run"}
    public |= {"ce": ce, "pd": pd, "decisions": decisions}
    if module.startswith("caseeval.studies.") and module.count(".") > 2:
        public |= vars(import_module(module.rpartition(".")[0]))
    runner, report, made = doctest.DocTestRunner(Checker(), verbose=False), [], set()
    for test in doctest.DocTestFinder().find(import_module(module)):
        source, given = "".join(example.source for example in test.examples), Given(test)
        for name in NAMED.keys() - made:
            if f'"{name}"' in source and f'_sheet("{name}"' not in source:
                NAMED[name](name)
                made.add(name)
        used = {name for name in compile(source, "", "exec").co_names if name in dir(given)}
        test.globs = public | test.globs | {name: getattr(given, name) for name in used}
        runner.run(test, out=report.append)
    assert runner.tries and not runner.failures, "".join(report)
