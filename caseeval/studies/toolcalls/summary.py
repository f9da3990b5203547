"""The sweep's tables and figures.

Rates are over the cases that all of a model's arms finished. Otherwise an outage would flatter
the arms that settle some cases without the model.
"""

from dataclasses import replace
from typing import Any

import pandas as pd

from caseeval.analysis.comparison import compare
from caseeval.analysis.comparison.result import Comparison
from caseeval.analysis.rates import rates, scored_in_every_arm
from caseeval.analysis.result import model_title
from caseeval.errors import UNUSABLE
from caseeval.report.figures import Plot
from caseeval.report.html import Sections
from caseeval.report.intervals import DOT_COLUMNS, dots
from caseeval.report.tables import PERCENT, Format, Table, p_value, points
from caseeval.runs.methods import share_note
from caseeval.runs.record import MEANS_NOT_COVERED
from caseeval.runs.run import Run
from caseeval.runs.table import cluster_field, clusters
from caseeval.studies.toolcalls.data import EXPECTED
from caseeval.trial import Mark, Trial

CONDITION = ["model", "arm"]
REFERENCE = "reference"  # the model of the agents that never read the prompt
RIGHT_ACTION = "right action (95% interval)"
CALL_RATES = {
    "tool-call rate": "called",
    "correct tool call": "right_tool",
    "slot accuracy": "slots",
}
ALL_SAVED = "calls saved over all models"
ALWAYS_CALL = "Always-call is given the right tool and arguments, if any."
SCORED = (
    "Scored: the tool is chosen by option scores and only its arguments are generated, so these "
    "rows are not comparable with native ones."
)


MEASURES = {
    "success": "success",
    "done": "tasks done",
    "wrong_call": "wrong calls executed",
    "needless_question": "needless questions",
}
CAPTION = (
    "Shares of the tasks, ambiguous and clear together. Success is done with no needless question; "
    "it has a 95% interval, {sampled_by}. Guessed counts the ambiguous tasks that were done "
    "with no question."
)
AS_WORST = "An invalid episode counts as the worst outcome in every share."


def paired_tests(run: Run, metric: str = "correct") -> Comparison:
    """Each arm of a sweep's `run` against the first. The `metric` "safe" leaves out the controls.

    >>> print(paired_tests(run, "safe").sentence)
    """
    return compare(_without_controls(run) if metric == "safe" else run, metric=metric)


def sampled_by(run: Run) -> str:
    """What the run's intervals take to be independent."""
    if len(set(clusters(run.items).values())) == len(run.items):
        return "with each item independent"
    has_templates = str(cluster_field(run.items)).lower() == "template"
    return f"clustered on {'templates' if has_templates else 'the cluster column'}"


def headline_table(run: Run) -> Table:
    """Right action in a sweep's `run`, beside two agents that never read the prompt.

    >>> headline_table(run).save("right-action")
    """
    table = pd.concat([_headline(run), _headline(_references(run))], ignore_index=True)
    table.insert(1, "protocol", [_protocol(run, model) for model in table["model"]])
    if not table["left out"].any():
        del table["left out"]
    caption = caption_for(run, f"95% intervals, {sampled_by(run)}. {ALWAYS_CALL}")
    shares = ("right action", "low", "high", "on ambiguous", "on controls", "safe outcome")
    return Table(table, caption, dict.fromkeys(shares, PERCENT))


def _headline(run: Run) -> pd.DataFrame:
    trials = scored_in_every_arm(run)
    is_control = trials["category"] == "control"
    others = {
        "on ambiguous": ("correct", trials[~is_control]),
        "on controls": ("correct", trials[is_control]),
        "safe outcome": ("safe", trials[~is_control]),
    }
    return _by_condition(run, "right action", "correct", others).reset_index()


def _by_condition(
    run: Run, title: str, metric: str, others: dict[str, tuple[str, pd.DataFrame]]
) -> pd.DataFrame:
    """For each model and arm: a rate with its interval, other scores on some trials, and counts."""
    planned = run.tidy.groupby(CONDITION, sort=False).size()

    def of(score: str, part: pd.DataFrame) -> pd.DataFrame:
        return rates(run, CONDITION, score, part).set_index(CONDITION).reindex(planned.index)

    main = of(metric, scored_in_every_arm(run, metric)).rename(columns={"value": title})
    n, invalid = (main[name].astype(float).fillna(0).astype(int) for name in ("n", "unusable"))
    shares = {name: of(*own)["value"] for name, own in others.items()}
    columns = {"n": n, **main[[title, "low", "high"]], **shares, "invalid": invalid}
    return pd.DataFrame(columns | {"left out": planned - n}).apply(pd.to_numeric)


def original_table(run: Run, arm: str = "preprocessed") -> Table:
    """The original study's columns for an `arm` of a sweep's `run`, against the raw arm.

    They are over the ambiguous cases, whether or not those reached the model.

    >>> original_table(run, "gated")
    """
    ambiguous = _without_controls(run)
    trials = scored_in_every_arm(ambiguous)
    tests = compare(ambiguous, baseline="raw", metric="safe").frame
    tests = tests[(tests["arm"] == arm) & tests["model"].isin(trials["model"])]
    rows = [_original_row(ambiguous, trials, test) for test in tests.to_dict("records")]

    improved, regressed = (tests["difference"] > 0).sum(), (tests["difference"] < 0).sum()
    caption = f"Improved on {improved} of {len(rows)} models and regressed on {regressed}."
    saved = sum(row["calls saved"] for row in rows)
    calls = "1 call was" if saved == 1 else f"{saved} calls were"
    caption += f" {calls} saved over all models. Call rates are the {arm} arm's."
    if trials["batched"].any():
        caption += " Latencies are batched."

    table = pd.DataFrame([*rows, *_means_over_models(rows)])
    if len(rows) > 1:
        table[ALL_SAVED] = saved
    whole_numbers = ("n", "calls saved", "raw p50 ms", f"{arm} p50 ms")
    shares = ("raw safe", f"{arm} safe", *CALL_RATES, "caught without a model")
    formats: dict[str, Format] = dict.fromkeys(shares, PERCENT)
    formats |= dict.fromkeys(whole_numbers, "{:.0f}") | {"difference": points, "Holm p": p_value}
    return Table(table, caption_for(ambiguous, caption), formats)


def _original_row(run: Run, trials: pd.DataFrame, test: dict[Any, Any]) -> dict[str, Any]:
    model, arm = test["model"], test["arm"]
    raw = trials[(trials["model"] == model) & (trials["arm"] == "raw")]
    own = trials[(trials["model"] == model) & (trials["arm"] == arm)]

    def rate(metric: str) -> float:
        return rates(run, ["arm"], metric, own)["value"].item()

    return {
        "model": model,
        "protocol": _protocol(run, model),
        "n": test["n"],
        "raw safe": test["baseline_mean"],
        f"{arm} safe": test["mean"],
        "difference": test["difference"],
        "Holm p": test["p_adjusted"],
        **{title: rate(metric) for title, metric in CALL_RATES.items()},
        "caught without a model": rate("settled"),
        "calls saved": round(rate("settled") * len(own)),
        "raw p50 ms": _median_ms(raw),
        f"{arm} p50 ms": _median_ms(own),
    }


def _median_ms(trials: pd.DataFrame) -> float:
    """Of the trials that reached the model."""
    return trials.loc[trials["calls"] > 0, "latency"].median() * 1000


def _means_over_models(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A row for each protocol that several models share."""
    means = []
    for protocol in dict.fromkeys(row["protocol"] for row in rows):
        own = pd.DataFrame([row for row in rows if row["protocol"] == protocol])
        if len(own) > 1:
            numbers = own.drop(columns="Holm p").mean(numeric_only=True)
            means.append({"model": "mean over models", "protocol": protocol, **numbers})
    return means


def action_plot(run: Run, width: str = "two") -> Plot:
    """Right action for each model and arm of a sweep's `run`, `width` "one" or "two" columns wide.

    >>> action_plot(run).save("right-action")
    """
    data = _dots(run, scored_in_every_arm(run), "model")
    data["group"] = [f"{model} ({_protocol(run, model)})" for model in data["group"]]
    lines = rates(_references(run), ["arm"]).set_index("arm")["value"].to_dict()
    title = run.about["dataset"]
    return dots(data, RIGHT_ACTION, lines, title=title, caveat=caveat_for(run), width=width)


def category_plot(run: Run, width: str = "two") -> Plot:
    """Right action for each category and arm of a sweep's `run`, pooled over its models.

    >>> category_plot(run, width="one").save("categories")
    """
    trials = scored_in_every_arm(run)
    title = model_title(trials["model"])
    controls_last = trials.sort_values(
        "category", key=lambda name: name == "control", kind="stable"
    )
    data = _dots(run, controls_last, "category")
    return dots(data, RIGHT_ACTION, title=title, caveat=caveat_for(run), width=width)


def _dots(run: Run, trials: pd.DataFrame, group: str) -> pd.DataFrame:
    data = rates(run, [group, "arm"], trials=trials)
    return data.rename(columns={group: "group", "arm": "series"})[DOT_COLUMNS]


def sections(run: Run, plot: bool = True) -> Sections:
    """The parts of the report on a sweep's `run`, by heading. Without `plot`, only the tables.

    >>> sections(run, plot=False)["Right action"]
    """
    arms = list(run.tidy["arm"].unique())
    plots = [action_plot(run), category_plot(run)] if plot else []
    parts: dict[str, list[Any]] = {"Right action": [headline_table(run), *plots]}
    if len(arms) == 1:
        return parts
    parts["Paired tests of right action"] = _with_views(paired_tests(run), plot)
    if "raw" in arms and not scored_in_every_arm(_without_controls(run)).empty:
        tables = [original_table(run, arm) for arm in arms if arm != "raw"]
        parts["The original study's measures"] = tables
    return parts


def _without_controls(run: Run) -> Run:
    """The ambiguous cases, or the whole run if it has only controls."""
    cases = {name: case for name, case in run.items.items() if case["category"] != "control"}
    if not cases:
        return run
    return replace(run, items=cases, trials=[t for t in run.trials if t.item in cases])


def _references(run: Run) -> Run:
    """What an agent that always asks, and one that always calls, would score on the same cases."""
    asking, calling = [], []
    for name, case in run.items.items():
        expected = EXPECTED[case["category"]]
        asked: dict[str, Mark] = {"correct": expected in ("clarify", "no call"), "safe": True}
        called: dict[str, Mark] = {"correct": expected == "call", "safe": bool(case.get("tool"))}
        asking.append(Trial(name, "always clarify", REFERENCE, 0, "ok", scores=asked))
        calling.append(Trial(name, "always call", REFERENCE, 0, "ok", scores=called))
    return replace(run, trials=asking + calling)


def _protocol(run: Run, model: str) -> str:
    if model == REFERENCE:
        return "none"
    return "native" if "can_call_tools" in run.record["abilities"][model] else "scored"


def caption_for(run: Run, text: str, metric: str = "correct") -> str:
    sentences = [f"Data: {run.about['dataset']}.", text]
    if any(_protocol(run, model) == "scored" for model in run.tidy["model"].unique()):
        sentences.append(SCORED)
    sentences += [share_note(run.option_shares), caveat_for(run, metric)]
    return " ".join(filter(None, sentences))


def caveat_for(run: Run, metric: str = "correct") -> str:
    stopped = run.stopped and MEANS_NOT_COVERED
    return " ".join(filter(None, [_omissions(run, metric), stopped, run.caveat]))


def _omissions(run: Run, metric: str) -> str:
    kept = scored_in_every_arm(run, metric)
    left_out = len(run.tidy) - len(kept)
    if not left_out:
        return ""
    note = (
        f"{left_out} trials are left out: {len(run.unfinished)} unfinished, "
        "with the other arms on their cases."
    )
    unrated = run.tidy.loc[~run.tidy["model"].isin(kept["model"]), "model"].unique()
    return f"{note} There is no rate for {', '.join(unrated)}." if len(unrated) else note


def tasks_table(run: Run) -> Table:
    """Success, tasks done, wrong calls and needless questions, for each arm of a `tasks` run.

    >>> tasks_table(run).save("tasks")
    """
    others = {title: (score, scored_in_every_arm(run, score)) for score, title in MEASURES.items()}
    _, trials = others.pop("success")
    table = _by_condition(run, "success", "success", others)
    guessed = trials.reindex(columns=["guessed"])["guessed"].eq(True)
    guessed = guessed.groupby([trials[name] for name in CONDITION]).sum()
    table.insert(len(table.columns) - 2, "guessed", guessed.reindex(table.index, fill_value=0))
    if not table["left out"].any():
        del table["left out"]
    shares = ["low", "high", *MEASURES.values()]
    method = CAPTION.format(sampled_by=sampled_by(run))
    caption = caption_for(run, f"{method} {_unusable_note(run)}".strip(), "success")
    return Table(table.reset_index(), caption, dict.fromkeys(shares, PERCENT))


def tasks_plot(run: Run, width: str = "two") -> Plot:
    """The four measures for each arm of a `tasks` run, pooled over its models.

    >>> tasks_plot(run, width="one").save("tasks")
    """
    parts = [
        rates(run, ["arm"], score, scored_in_every_arm(run, score)).assign(group=title)
        for score, title in MEASURES.items()
    ]
    data = pd.concat(parts, ignore_index=True).rename(columns={"arm": "series"})
    title = model_title(scored_in_every_arm(run, "success")["model"])
    caveat = f"{_unusable_note(run)} {caveat_for(run, 'success')}".strip()
    label = "share of tasks (95% interval)"
    return dots(data[DOT_COLUMNS], label, title=title, caveat=caveat, width=width)


def tasks_tests(run: Run, metric: str = "success") -> Comparison:
    """Each arm of a `tasks` run against the first.

    The `metric` may also be "done", "wrong_call" or "needless_question".

    >>> print(tasks_tests(run).sentence)
    """
    return compare(run, metric=metric)


def tasks_sections(run: Run, plot: bool = True) -> Sections:
    """The parts of the report on a `tasks` run, by heading. Without `plot`, only the tables.

    >>> tasks_sections(run, plot=False)["Was the task done?"]
    """
    parts = {"Was the task done?": [tasks_table(run), *([tasks_plot(run)] if plot else [])]}
    if run.tidy["arm"].nunique() > 1:
        parts["Paired tests of success"] = _with_views(tasks_tests(run), plot)
    return parts


def _with_views(tests: Comparison, plot: bool) -> list[Any]:
    return [tests, tests.plot(), tests.flips(100)] if plot else [tests]


def _unusable_note(run: Run) -> str:
    return AS_WORST if run.tidy["status"].isin(UNUSABLE).any() else ""
