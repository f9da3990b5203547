"""`combine`: runs on several data sets, as one run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from caseeval.analysis import likeness
from caseeval.analysis.levels import as_one_table
from caseeval.analysis.metric import chosen_metric
from caseeval.errors import InputError
from caseeval.names import SEED
from caseeval.readers.rows import Row
from caseeval.readers.scores import PLACE, Spellings
from caseeval.runs.load import ALL_MEASURES, Source, load_runs
from caseeval.runs.record import Record, declared, declaring, merged
from caseeval.runs.run import Run
from caseeval.runs.table import CALL_COLUMNS, COPY_OF, cluster_field, clusters
from caseeval.trial import Trial

MAIN = "main score"  # each data set's first, where they have different names


def combine(datasets: Mapping[str, Source | Sequence[Source]]) -> Run:
    """One run whose items have a `dataset`. Each keeps its own grader, and they weigh the same.

    Args:
        datasets: By name, a run, a label, a file or a DataFrame; or a list of those, where
            each model was run apart. Their ids may collide.

    >>> both = combine({"easy": run.where(task="algebra"), "hard": run.where(task="logic")})
    >>> print(leaderboard(both).to_latex())
    """
    if not isinstance(datasets, Mapping) or not datasets:
        raise InputError('Give each data set a name, as in combine({"gsm8k": run, "arc": other}).')
    spellings = Spellings()
    parts = [_Part(str(name), given, spellings) for name, given in datasets.items()]
    arms = dict.fromkeys(arm for part in parts for arm in part.arms)
    # Where each has one arm, it is the same entry under another name.
    one_arm = ", ".join(arms) if all(len(part.arms) == 1 for part in parts) else None
    main = MAIN if len({part.score.name for part in parts}) > 1 else None
    record = merged({part.name: part.record(main) for part in parts})
    record |= Record(about={"source": "several data sets"}, average="datasets")
    record["metric"] = main or parts[0].score.name
    for run in (run for part in parts for run in part.runs):
        for key in ("caveats", "helpers"):
            record[key] = record.get(key, {}) | run.record.get(key, {})  # type: ignore[operator]
        record["judged"] = [*record.get("judged", ()), *run.judged, *[MAIN] * _is_judged(run)]
        record["pooled"] = [*record.get("pooled", ()), *run.record.get("pooled", ())]
    record["descriptions"] = _descriptions(parts)

    items = {name: item for part in parts for name, item in part.items().items()}
    trials = [trial for part in parts for trial in part.trials(one_arm, main)]
    fields = pd.concat([part.fields() for part in parts], ignore_index=True)
    fields = fields.assign(arm=one_arm or fields["arm"])
    return Run(" + ".join(map(str, datasets)), record, items, trials, trial_fields=fields)


class _Part:
    """One data set."""

    def __init__(self, name: str, given: Source | Sequence[Source], spellings: Spellings) -> None:
        self.name = name
        sources = given if isinstance(given, list | tuple) else [given]
        self.runs = as_one_table(load_runs(sources, spellings=spellings), SEED)
        if not self.runs or any(run.estimate or run.stopped for run in self.runs):
            raise InputError(f'"{name}" needs whole runs: no dry run, and none that stopped early.')
        if any("average" in run.record and run.tidy["dataset"].nunique() > 1 for run in self.runs):
            raise InputError(
                f'"{name}" is an average of several data sets. Give each a name of its own, as in '
                '{"arc": run.where(dataset="arc"), ...}.'
            )
        self.score = chosen_metric(self.runs)
        likeness.check_same_grading(self.runs, self.score)
        keys = pd.concat([run.frame[["model", "arm"]].drop_duplicates() for run in self.runs])
        if keys.duplicated().any():
            model, arm = keys[keys.duplicated()].iloc[0]
            raise InputError(f'"{name}" has "{arm}" on {model} in two runs. Leave one out.')
        are_labels = all(set(run.frame["arm"]) == {run.label} for run in self.runs)
        arms = list(keys["arm"].unique())
        self.arms = arms[:1] if are_labels and keys["model"].is_unique else arms

    def record(self, main: str | None) -> Record:
        first = self.runs[0]
        scores = [chosen_metric([run], name) for run in self.runs for name in run.metrics]
        scores += [replace(self.score, name=main)] if main else []
        record = declaring(scores)
        record["about"] = {"methods": " ".join(run.methods() for run in self.runs)}
        has_grader = declared(first.record, self.score.name).grader
        record["grader"] = first.record["grader"] if has_grader else {}
        if "gold" in first.record:
            record["gold"] = first.record["gold"]
        return record

    def items(self) -> dict[str, Row]:
        items = likeness.all_items(self.runs)
        cluster_of = clusters(items) if cluster_field(items) else {}
        texts = {name: own for run in self.runs for name, own in run.full_items.items()}

        def placed(name: str) -> Row:
            own: dict[str, Any] = {"id": self._id(name), "dataset": self.name}
            own["cluster"] = self._id(cluster_of[name]) if cluster_of else None
            return Row(texts[name] | items[name] | own, items[name].where)

        return {self._id(name): placed(name) for name in items}

    def trials(self, arm: str | None, main: str | None) -> list[Trial]:
        return [
            replace(
                trial,
                item=self._id(trial.item),
                arm=arm or trial.arm,
                scores=trial.scores | ({main: trial.scores.get(self.score.name)} if main else {}),
            )
            for run in self.runs
            for trial in run.trials
        ]

    def fields(self) -> pd.DataFrame:
        """What is known of each trial, besides its scores."""
        parts = []
        for run in self.runs:
            own = () if run.trial_fields is None else run.trial_fields.columns
            names = [*PLACE, *ALL_MEASURES, *CALL_COLUMNS, *run.factors, *run.model_factors, *own]
            part = pd.DataFrame(run.tidy).filter(dict.fromkeys(names)).drop(columns="error")
            part[COPY_OF] = part.get(COPY_OF, part["item"]).map(self._id)
            parts.append(part.assign(item=part["item"].map(self._id)))
        return pd.concat(parts).drop(columns="dataset", errors="ignore")

    def _id(self, name: str) -> str:
        return f"{self.name}/{name}"


def _descriptions(parts: Sequence[_Part]) -> dict[str, str]:
    """An arm may do another thing in each data set."""
    texts: dict[str, dict[str, str]] = defaultdict(dict)
    for part in parts:
        for run in part.runs:
            for arm, text in run.record.get("descriptions", {}).items():
                texts[arm][text] = f"{part.name}: {text}"
    return {arm: " ".join(own.values() if len(own) > 1 else own) for arm, own in texts.items()}


def _is_judged(run: Run) -> bool:
    return chosen_metric([run]).name in run.judged
