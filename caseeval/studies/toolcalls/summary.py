"""The sweep's tables and figures."""

from typing import Any

import pandas as pd

from caseeval.analysis.comparison import Comparison, compare
from caseeval.report import plots
from caseeval.report.figures import Plot
from caseeval.report.page import Sections
from caseeval.report.tables import PERCENT, Table, p_value, points
from caseeval.runs.run import Run
from caseeval.stats.intervals import mean_interval
from caseeval.status import UNFINISHED
from caseeval.studies.toolcalls.cases import EXPECTED

SCORES = ["correct", "safe", "called", "right_tool", "slots", "settled"]
CALL_RATES = {
    "tool-call rate": "called",
    "correct tool call": "right_tool",
    "slot accuracy": "slots",
}
SCORED = (
    "Scored: the tool is chosen by option scores and only its arguments are generated, so these rows are not "
    "comparable with native ones."
)


def paired_tests(run: Run, metric: str = "correct") -> Comparison:
    """Each arm against the first, clustered on templates. `safe` is taken over the ambiguous cases only."""
    return compare(_ambiguous(run) if metric == "safe" else run, metric=metric)


def headline_table(run: Run) -> Table:
    """Right action over ambiguous cases and controls together, beside two agents that never read the prompt."""
    frame, rows = _trials(run), []
    for (model, arm), part in pd.concat([frame, _references(run)]).groupby(
        ["model", "arm"], sort=False
    ):
        value, low, high = mean_interval(part["correct"], part["cluster"].tolist())
        control = part["category"] == "control"
        row = {"model": model, "protocol": _protocol(run, model), "arm": arm, "n": len(part)}
        row |= {"right action": value, "low": low, "high": high}
        row |= {
            "on ambiguous": part["correct"][~control].mean(),
            "on controls": part["correct"][control].mean(),
        }
        row |= {
            "safe outcome": part["safe"][~control].mean(),
            "invalid": int((part["status"] != "ok").sum()),
        }
        rows.append(row)
    caption = "95% intervals, clustered on templates. Always-call is given the right tool and arguments, if any."
    rates = ("right action", "low", "high", "on ambiguous", "on controls", "safe outcome")
    return Table(pd.DataFrame(rows), _captioned(run, caption), dict.fromkeys(rates, PERCENT))


def original_table(run: Run, arm: str = "preprocessed") -> Table:
    """The original study's columns, over the ambiguous cases, whether or not they reached the model."""
    subset = _ambiguous(run)
    frame, tests, rows = _trials(subset), compare(subset, baseline="raw", metric="safe").frame, []
    for test in tests[(tests["arm"] == arm) & (tests["n"] > 0)].to_dict("records"):
        raw, own = (
            frame[(frame["model"] == test["model"]) & (frame["arm"] == name)]
            for name in ("raw", arm)
        )
        row: dict[str, Any] = {
            "model": test["model"],
            "protocol": _protocol(run, test["model"]),
            "n": test["n"],
        }
        row |= {"raw safe": test["baseline_mean"], f"{arm} safe": test["mean"]}
        row |= {"difference": test["difference"], "Holm p": test["p_adjusted"]}
        row |= {title: own[score].mean() for title, score in CALL_RATES.items()}
        row |= {
            "caught without a model": int(own["settled"].sum()),
            "calls saved": own["settled"].mean(),
        }
        for name, part in (("raw", raw), (arm, own)):
            row[f"{name} p50 ms"] = part["latency"][part["calls"] > 0].median() * 1000
        rows.append(row)
    table = pd.DataFrame(rows)
    change = table.get("difference", pd.Series(dtype=float))
    caption = f"Improved on {(change > 0).sum()} of {len(table)} models and regressed on {(change < 0).sum()}."
    caption += f" Call rates are the {arm} arm's."
    caption += " Latencies are batched." * bool(frame["batched"].any())
    for protocol, part in list(table.groupby("protocol", sort=False)) if rows else ():
        if len(part) > 1:
            means = part.drop(columns=["Holm p"]).mean(numeric_only=True).to_dict()
            table = pd.concat(
                [
                    table,
                    pd.DataFrame([{"model": "mean over models", "protocol": protocol, **means}]),
                ],
                ignore_index=True,
            )
    formats: dict[str, Any] = {
        name: "{:.0f}" if name.endswith(("ms", "a model")) or name == "n" else PERCENT
        for name in table
    }
    return Table(
        table, _captioned(run, caption), formats | {"difference": points, "Holm p": p_value}
    )


def action_plot(run: Run, width: str = "two") -> Plot:
    frame = _trials(run)
    frame["name"] = [f"{model} ({_protocol(run, model)})" for model in frame["model"]]
    lines = _references(run).groupby("arm", sort=False)["correct"].mean().to_dict()
    data = plots.rates(frame, "correct", "name", "arm", "cluster")
    return plots.dots(
        data,
        "right action (95% interval)",
        lines,
        title=run.about["dataset"],
        caveat=run.caveat,
        width=width,
    )


def category_plot(run: Run, width: str = "two") -> Plot:
    frame = _trials(run).sort_values(
        "category", key=lambda category: category == "control", kind="stable"
    )
    models = list(dict.fromkeys(frame["model"]))
    title = models[0] if len(models) == 1 else f"pooled over {len(models)} models"
    data = plots.rates(frame, "correct", "category", "arm", "cluster")
    return plots.dots(
        data, "right action (95% interval)", title=title, caveat=run.caveat, width=width
    )


def sections(run: Run, plot: bool = True) -> Sections:
    arms = run.record["design"]["arms"]
    parts: dict[str, list[Any]] = {
        "Right action": [
            headline_table(run),
            *([action_plot(run), category_plot(run)] if plot else []),
        ]
    }
    if len(arms) > 1:
        tests = paired_tests(run)
        parts["Paired tests of right action"] = [
            tests,
            *([tests.plot(), tests.flips(100)] if plot else []),
        ]
    if "raw" in arms and len(arms) > 1 and any(trial.scores for trial in _ambiguous(run).trials):
        parts["The original study's measures"] = [
            original_table(run, arm) for arm in arms if arm != "raw"
        ]
    return parts


def _trials(run: Run) -> pd.DataFrame:
    """The cases that every arm finished, with their category and cluster. An outage spares what the rules settle."""
    frame = run.frame
    frame = frame[
        ~frame["status"]
        .isin(UNFINISHED)
        .groupby([frame["model"], frame["item"], frame["repeat"]])
        .transform("any")
    ]
    cases = [run.items[item] for item in frame["item"]]
    scores = frame.reindex(columns=SCORES).astype(float).fillna(0.0)
    return frame.assign(
        **scores,
        category=[c["category"] for c in cases],
        cluster=[c.get("template", c["id"]) for c in cases],
    )


def _references(run: Run) -> pd.DataFrame:
    rows = []
    for arm, right in {"always clarify": ("clarify", "no call"), "always call": ("call",)}.items():
        for case in run.items.values():
            correct, safe = (
                EXPECTED[case["category"]] in right,
                arm == "always clarify" or bool(case.get("tool")),
            )
            rows.append(
                [
                    arm,
                    case["category"],
                    case.get("template", case["id"]),
                    float(correct),
                    float(safe),
                ]
            )
    frame = pd.DataFrame(rows, columns=["arm", "category", "cluster", "correct", "safe"])
    return frame.assign(model="reference", status="ok")


def _ambiguous(run: Run) -> Run:
    items = {
        name: case for name, case in run.items.items() if case["category"] != "control"
    } or run.items
    return Run(run.label, run.record, items, [trial for trial in run.trials if trial.item in items])


def _protocol(run: Run, model: str) -> str:
    identity = run.record["design"]["models"].get(model)
    return "none" if identity is None else "scored" if "scorer" in identity else "native"


def _captioned(run: Run, caption: str) -> str:
    scored = any(_protocol(run, model) == "scored" for model in run.record["design"]["models"])
    unfinished = (
        f"{len(run.unfinished)} unfinished trials are left out, with the other arms on their cases."
    )
    unfinished *= not run.complete
    return " ".join(
        filter(
            None,
            [f"Data: {run.about['dataset']}.", caption, SCORED * scored, unfinished, run.caveat],
        )
    )
