"""Which conditions are compared, on which trials, and with what result."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from caseeval.errors import InputError, not_one_of
from caseeval.readers.rows import blank, fold
from caseeval.runs.run import Run
from caseeval.runs.trial import UNFINISHED
from caseeval.stats.paired import Paired, paired

CONTENT = ("question", "prompt", "input", "text", "story", "choices", "gold", "target")


@dataclass(frozen=True, eq=False)
class Condition:
    """One arm of one model in one run."""

    run: Run
    arm: str
    model: str
    trials: pd.DataFrame


def contrasts(runs: list[Run], baseline: str | None) -> list[tuple[Condition, Condition]]:
    """Pairs of (baseline, other). A model is compared with its own baseline wherever it has one."""
    conditions = [
        Condition(run, str(arm), str(model), part)
        for run in runs
        for (model, arm), part in run.frame.groupby(["model", "arm"], sort=False)
    ]
    if len(conditions) < 2:
        raise InputError(
            "There is nothing to compare: give two runs, or a run with two arms or two models."
        )
    wanted = conditions[0].arm if baseline is None else baseline
    for name_of in (lambda c: c.arm, lambda c: c.run.label, lambda c: c.model):
        if bases := [condition for condition in conditions if name_of(condition) == wanted]:
            break
    else:
        names = [name for c in conditions for name in (c.arm, c.run.label, c.model)]
        raise InputError(not_one_of("baseline", wanted, names))
    pairs = []
    for other in conditions:
        same_arm = [base for base in bases if base.arm == other.arm]
        same_model = [base for base in bases if base.model == other.model]
        base = next(
            iter([b for b in same_model if b in same_arm] or same_model or same_arm or bases)
        )
        if base is not other:
            pairs.append((base, other))
    # A baseline with nothing of its own to compare, such as a second model on the same arm, is set against the first.
    used = {id(condition) for pair in pairs for condition in pair}
    alone = [c for c in bases[1:] if id(c) not in used] if baseline is None or not pairs else []
    return pairs + [(bases[0], other) for other in alone]


def shared_items(base: Run, other: Run) -> list[str]:
    """The ids in both runs, which must stand for the same items."""
    shared = [name for name in base.items if name in other.items]
    refusal = f"{base.label} and {other.label} were run on different datasets"
    if not shared:
        raise InputError(f"{refusal}: they share no item id.")
    native = "design" in base.record and "design" in other.record
    for name in shared if base is not other else ():
        a, b = base.items[name], other.items[name]
        fields = (a.keys() & b.keys()) - {"id"}
        if "a table" in (
            base.about.get("source"),
            other.about.get("source"),
        ):  # its other columns may be results
            fields = {key for key in fields if fold(key) in CONTENT}
        differing = [key for key in fields if a[key] != b[key] and str(a[key]) != str(b[key])]
        if differing or native and not fields and a.keys() != b.keys():
            raise InputError(
                f'{refusal}: item "{name}" differs in "{min(differing or a.keys() ^ b.keys())}".'
            )
    return shared


def pair_up(base: Condition, other: Condition, metric: str, cluster_by: str | None) -> pd.DataFrame:
    """A row per item and repeat: score, status and output of each side (suffixes _a and _b), and the cluster."""
    shared = shared_items(base.run, other.run)
    sides = [
        side.trials[["item", "repeat", "status", "output"]].assign(
            score=side.trials[metric].astype(float)
        )
        for side in (base, other)
    ]
    pairs = sides[0].merge(sides[1], on=["item", "repeat"], suffixes=("_a", "_b"))
    items = {name: base.run.items[name] | other.run.items[name] for name in shared}
    fields = {key.lower(): key for item in items.values() for key in item}
    if cluster_by and cluster_by.lower() not in (*fields, "item"):
        raise InputError(not_one_of("cluster_by", cluster_by, [*fields, "item"]))
    key = (
        fields.get(cluster_by.lower())
        if cluster_by
        else fields.get("cluster") or fields.get("template")
    )
    clusters = {
        name: f"item {name}" if not key or blank(item.get(key)) else f"cluster {item[key]}"
        for name, item in items.items()
    }
    return pairs.assign(cluster=pairs["item"].map(clusters))


def measure(
    base: Condition, other: Condition, pairs: pd.DataFrame
) -> tuple[dict[str, Any], Paired | None]:
    """One row of a comparison, and its test. Pairs with a failed trial are left out, and bounded."""
    lost = [pairs[f"status_{side}"].isin(UNFINISHED) for side in "ab"]
    a, b = (pairs[f"score_{side}"].mask(missing) for side, missing in zip("ab", lost, strict=True))
    whole, failed = a.notna() & b.notna(), lost[0] | lost[1]
    test = paired(a[whole], b[whole], pairs["cluster"][whole].tolist()) if whole.any() else None
    scores = pd.concat([a, b, pd.Series([0.0, 1.0])])
    low, high, counted = scores.min(), scores.max(), whole | failed
    row = {
        "model": other.model,
        "arm": _name(other, beside=base),
        "baseline": _name(base, beside=other),
        "n": pairs["item"][whole].nunique(),
        "baseline_mean": a[whole].mean(),
        "mean": b[whole].mean(),
        **{name: getattr(test, name, math.nan) for name in ("difference", "ci_low", "ci_high")},
        **{name: getattr(test, name, 0) for name in ("gained", "lost")},
        "p_value": test.p_value if test else math.nan,
        "method": test.method if test else "none",
        "pairs": int(whole.sum()),
        "clusters": test.clusters if test else 0,
        "detectable": test.detectable if test else math.nan,
        "left_out": int(failed.sum()),
        "worst_case": (b.fillna(low) - a.fillna(high))[counted].mean(),
        "best_case": (b.fillna(high) - a.fillna(low))[counted].mean(),
        "unshared": len(base.trials) + len(other.trials) - 2 * len(pairs),
    }
    return row, test


def _name(own: Condition, beside: Condition) -> str:
    """Whatever tells the two apart."""
    differing = [
        name for name, other in ((own.model, beside.model), (own.arm, beside.arm)) if name != other
    ]
    if own.run is not beside.run and len(own.trials) < len(
        own.run.trials
    ):  # its run's other arms have these names too
        differing.insert(0, own.run.label + ":" * bool(differing))
    return " ".join(differing) or own.run.label
