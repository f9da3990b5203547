"""A run: the trials, with a record of how they were made."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caseeval.errors import InputError, not_one_of
from caseeval.models.types import Json
from caseeval.readers.rows import Row
from caseeval.runs.trial import (
    BY_GRADER,
    KEYS,
    UNFINISHED,
    UNUSABLE,
    GradedItem,
    Grader,
    Trial,
    mark,
)

if TYPE_CHECKING:
    import pandas as pd


@dataclass(repr=False, eq=False)
class Run:
    label: str
    record: Json
    items: dict[str, Row]
    trials: list[Trial]
    path: Path | None = None
    estimate: list[Json] = field(default_factory=list)  # of a dry run, per model

    @property
    def unfinished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.status in UNFINISHED]

    @property
    def complete(self) -> bool:
        return not self.unfinished

    @property
    def about(self) -> Json:
        return self.record.get("about", {})

    @property
    def canary(self) -> str | None:
        """Benchmark text that must stay out of training data carries this."""
        return next(
            (item["canary"] for item in self.items.values() if dict.get(item, "canary")), None
        )

    @property
    def caveat(self) -> str:
        """What must be said beside any number from this run."""
        named: dict[str, list[str]] = {}
        for name, why in self.record.get("caveats", {}).items():
            named.setdefault(why, []).append(name)
        return "; ".join(
            f"{f'{len(own)} models' if own[2:] else ', '.join(own)}: {why}"
            for why, own in named.items()
        )

    @cached_property
    def frame(self) -> pd.DataFrame:
        """One row per trial. Scores are 0 or false for an unusable answer, and missing for an unfinished trial."""
        import pandas as pd

        frame = pd.DataFrame({key: [getattr(trial, key) for trial in self.trials] for key in KEYS})
        unusable = frame["status"].isin(UNUSABLE)
        for name in {name: None for trial in self.trials for name in trial.scores} or ["correct"]:
            values = [trial.scores.get(name) for trial in self.trials]
            kinds = {type(value) for value in values} - {type(None)}
            if kinds <= {bool}:
                frame[name] = pd.Series(values, dtype="boolean").mask(unusable, False)
            else:
                frame[name] = (
                    values if str in kinds else pd.Series(values, dtype=float).mask(unusable, 0.0)
                )
        measures = pd.DataFrame([_measures(trial) for trial in self.trials])
        if "design" not in self.record:  # another tool's results, which come without their calls
            measures[measures.columns.drop(["batched", "error"])] = math.nan
        return pd.concat([frame, measures.astype({"cost": float, "latency": float})], axis=1)

    @property
    def metrics(self) -> list[str]:
        """The scores that can be averaged, with `correct` first."""
        scores = self.frame.iloc[:, len(KEYS) : self.frame.columns.get_loc("calls")]
        return sorted(
            scores.select_dtypes(["number", "boolean"]), key=lambda name: name != "correct"
        )

    def summary(self) -> pd.DataFrame:
        """Per model and arm: statuses, mean scores, calls, tokens and cost. A dry run gives its estimate."""
        import pandas as pd

        if self.estimate:
            return pd.DataFrame(self.estimate)
        rows = []
        for (model, arm), part in self.frame.groupby(["model", "arm"], sort=False):
            statuses = Counter(part["status"])
            rows.append(
                {"model": model, "arm": arm, "trials": len(part)}
                | {name: round(part[name].astype(float).mean(), 3) for name in self.metrics}
                | {status: statuses[status] for status in (*UNUSABLE, *UNFINISHED)}
                | {
                    name: "unknown" if part[name].isna().any() else part[name].sum()
                    for name in ("calls", "tokens")
                }
                | {"USD": "unknown" if part["cost"].isna().any() else f"{part['cost'].sum():.4f}"}
            )
        return pd.DataFrame(rows)

    def conversation(
        self, item: object, arm: str | None = None, model: str | None = None
    ) -> Transcript:
        """Every request and reply for an item, given by its id."""
        found = self.trials
        for key, wanted in {"item": str(item), "arm": arm, "model": model}.items():
            known = dict.fromkeys(getattr(trial, key) for trial in found)
            if wanted is not None and wanted not in known:
                raise InputError(not_one_of(key, wanted, known))
            found = [trial for trial in found if wanted in (None, getattr(trial, key))]
        lines = [line for trial in found for line in _turns(trial)]
        return Transcript("\n".join([self.canary, *lines] if self.canary else lines))

    def regrade(self, grade: Grader) -> Run:
        """The same outputs under another grader. It needs no model, key or call store, and saves nothing."""
        trials = [replace(trial) for trial in self.trials]
        for trial in trials:
            if trial.status == "ok" or (trial.error or "").startswith(BY_GRADER):
                trial.status, trial.error, trial.scores = "ok", None, {}
                mark(trial, GradedItem(self.items[trial.item], set()), trial.output, grade, None)
        return Run(self.label, self.record, self.items, trials)

    def require_complete(self) -> None:
        """End a notebook with this, so that a batch rerun fails when trials did."""
        if self.unfinished:
            first = self.unfinished[0].error
            raise RuntimeError(
                f"{len(self.unfinished)} trials of {self.label} are unfinished; run it again. {first}"
            )

    def methods(self) -> str:
        """A methods paragraph for a paper, written from the record."""
        from caseeval.runs.methods import methods

        return methods(self)

    def _title(self) -> str:
        state = "dry run" if self.estimate else f"{len(self.unfinished)} unfinished"
        timed = (
            f", timed on {self.record['created'][:10]}"
            if any(t.seconds for t in self.trials[:1])
            else ""
        )
        size = f"{len(self.items)} items, {len(self.trials)} trials"
        return f"Run {self.label}: {size} ({state}){timed}. {self.caveat}".strip()

    def __repr__(self) -> str:
        return f"{self._title()}\n{self.summary().to_markdown(index=False)}"

    def _repr_html_(self) -> str:
        from html import escape

        body = f"<p>{escape(self._title())}</p>{self.summary().to_html(index=False, border=0)}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


class Transcript(str):
    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self)


def _measures(trial: Trial) -> Json:
    replies = [call["reply"] for call in trial.calls if "judge" not in call]
    costs = [call["reply"]["cost"] for call in trial.calls]
    read, written = (
        sum(reply["usage"][name] for reply in replies) for name in ("input_tokens", "output_tokens")
    )
    return {
        "calls": len(replies),
        "stored_calls": sum("stored" in reply for reply in replies),
        "input_tokens": read,
        "output_tokens": written,
        "tokens": read + written,
        "cost": None if None in costs else sum(costs),
        "latency": trial.seconds or sum(reply.get("latency", 0.0) for reply in replies),
        "batched": any("batched" in reply for reply in replies),
        "error": trial.error,
    }


def _turns(trial: Trial) -> list[str]:
    lines = [
        f"=== {trial.item} | {trial.arm} | {trial.model} | repeat {trial.repeat} | {trial.status} {trial.scores}"
    ]
    for call in trial.calls:
        request, reply, speaker = (
            call["request"],
            call["reply"],
            "judge" if "judge" in call else "reply",
        )
        parts = [
            ("system", request.get("system")),
            *((m["role"], m.get("content")) for m in request["messages"]),
        ]
        parts += [("tools", [tool["name"] for tool in request.get("tools", ())])]
        parts += [(name, request.get(name)) for name in ("prefill", "options")]
        parts += [
            (f"{speaker} {name}", reply.get(name))
            for name in ("thinking", "text", "tool_calls", "logprobs")
        ]
        lines += [f"[{name}] {content}" for name, content in parts if content]
    return [
        *lines,
        f"[output] {trial.output}",
        *([f"[error] {trial.error}"] if trial.error else []),
        "",
    ]
