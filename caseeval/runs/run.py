"""A run: the trials, with a record of how they were made."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import caseeval
from caseeval import workspace
from caseeval.errors import InputError, not_one_of
from caseeval.models.messages import MAX_TOKENS, Json
from caseeval.models.model import Model
from caseeval.readers.rows import Row
from caseeval.runs.items import Factors, factors_in
from caseeval.runs.methods import Shares, methods, option_shares, share_warning, unchecked_note
from caseeval.runs.record import (
    TABLE,
    Record,
    declared,
    judges_of,
    merged,
    self_judging,
    stopping_notes,
    why_stopped,
)
from caseeval.runs.settings import Filing, GradeFunction, Grading, Pace, Spending
from caseeval.runs.transcript import Transcript
from caseeval.scores import EXTRACTED, READING, Score
from caseeval.trial import Trial, calls_of, paid_for
from caseeval.values import well_formed
from caseeval.workspace import digest

if TYPE_CHECKING:
    import pandas as pd


@dataclass(repr=False, eq=False)
class Run:
    label: str
    record: Record
    items: dict[str, Row]
    trials: Sequence[Trial]
    path: Path | None = None
    estimate: list[Json] = field(default_factory=list)  # of a dry run, per model
    # What its file could not hold: the type of each such field of the items, and outputs' types.
    unkept_fields: dict[str, str] = field(default_factory=dict)
    has_exact_outputs: bool = True
    # Of a table of results: its other columns, beside each trial's item, arm, model and repeat.
    trial_fields: pd.DataFrame | None = None
    tag: str = ""  # for a notebook to keep the suffix of the parameters that made it

    def __post_init__(self) -> None:
        """A file's ids are spelled as a table holds them, so that its rows lead to their items."""
        if all(name == well_formed(name) for name in self.items):
            return
        self.items = {well_formed(name): item for name, item in self.items.items()}
        self.trials = [replace(trial, item=well_formed(trial.item)) for trial in self.trials]
        if "texts" in self.record:
            self.record["texts"] = well_formed(self.record["texts"])

    @property
    def unfinished(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.is_finished]

    @property
    def complete(self) -> bool:
        return not self.unfinished

    @property
    def is_imported(self) -> bool:
        """Another tool's results come without their calls."""
        return "design" not in self.record

    @property
    def has_calls(self) -> bool:
        return not self.is_imported or "datasets" in self.record

    @property
    def full_items(self) -> dict[str, Row]:
        """The items as a grader sees them, with the questions and targets of another tool's log.

        Those are not among `items`, since two logs of one dataset may word them differently.
        """
        texts = self.record.get("texts")
        if not texts:
            return self.items
        return {
            name: Row(texts.get(name, {}) | item, item.where) for name, item in self.items.items()
        }

    @property
    def canary(self) -> str | None:
        """Benchmark text that must stay out of training data carries this."""
        canaries = (item["canary"] for item in self.full_items.values() if "canary" in item)
        return next(filter(None, canaries), None)

    @property
    def cost(self) -> float:
        """USD for the calls whose price is known. A call that arms share counts once."""
        calls = paid_for(calls_of(self.trials))
        return sum(own.reply.cost or 0.0 for own in calls) if calls else self.frame["cost"].sum()

    @property
    def usage(self) -> pd.DataFrame:
        """Calls, tokens and USD by model and function, with what prompt caching saved."""
        from caseeval.runs.table import usage

        return usage(self.trials, judge=", ".join(judges_of(self.record)))

    @property
    def about(self) -> Json:
        return self.record.get("about", {})

    @property
    def lower_is_better(self) -> dict[str, bool]:
        """The direction of each score for which it was declared."""
        directions = self.record.get("lower_is_better", {})
        return {name: own for name, own in directions.items() if own is not None}

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """The range of each score for which it was declared."""
        return {name: (low, high) for name, (low, high) in self.record.get("bounds", {}).items()}

    @property
    def judged(self) -> list[str]:
        """The scores that a judge gave, without texts such as its reason. Empty with no judge.

        With a grader of your own, that is every score of the trials on which it asked the judge.
        """
        given = set(self.record.get("judged", ()))
        if "judge_calls" in self.frame:
            asked = self.frame.loc[self.frame["judge_calls"] > 0, self.metrics]
            given |= set(asked.dropna(axis=1, how="all")) - set(self.record.get("kept_scores", ()))
        return [name for name in self.scores if name in given]

    @property
    def is_table(self) -> bool:
        """Whether its trials were the rows of a table, which anyone may have edited."""
        return self.about.get("source") == TABLE

    @property
    def draws(self) -> list[str]:
        """A hash of its items, and of those that it was cut from: a sample of any is fair."""
        return [digest(sorted(self.items), 4), *self.record.get("cut_from", [])]

    @property
    def caveat(self) -> str:
        """What must be said beside any number from this run."""
        models_by_caveat = defaultdict(list)
        for model, caveat in self.record.get("caveats", {}).items():
            models_by_caveat[caveat].append(model)
        return "; ".join(
            f"{len(models)} models: {caveat}"
            if len(models) > 2
            else f"{', '.join(models)}: {caveat}"
            for caveat, models in models_by_caveat.items()
        )

    @property
    def stopped(self) -> str | None:
        """Why it stopped early and what that saved, or None if it did not."""
        return why_stopped(self.record.get("stopping"))

    @property
    def option_shares(self) -> Shares:
        """The median probability on all the options together, by (model, arm) that scored any."""
        return option_shares(self.trials if self.has_calls else ())

    @cached_property
    def frame(self) -> pd.DataFrame:
        """One row per trial.

        An unusable answer has the worst score where that is known, as False for `correct`. Its
        other scores are missing, like all those of an unfinished trial.
        """
        from caseeval.runs import export, table

        frame = table.trial_frame(self.trials, self.record, knows_calls=not self.is_imported)
        scope = self.record.get("scope", {})
        for name, fields in scope.items():  # Beyond it, not even an unusable reply has the score.
            having = [item for item, own in self.items.items() if _is_within(own, fields)]
            if name in frame:
                frame[name] = frame[name].where(frame["item"].isin(having))
        return export.recorded(table.with_stated_measures(frame, self.trial_fields), self.record)

    @cached_property
    def tidy(self) -> pd.DataFrame:
        """`frame`, with the items' fields and the arms' factors. Every analysis reads this."""
        from caseeval.runs import export, table

        trials = self.frame.drop(columns=export.RECORD, errors="ignore")
        trials = table.with_trial_fields(trials, self.trial_fields)
        trials = table.with_factors(trials, self.record.get("factors", {}), "arm")
        trials = table.with_factors(trials, self.record.get("model_factors", {}), "model")
        given = () if self.trial_fields is None else self.trial_fields.columns
        trials = table.with_item_fields(trials, self.items, besides=given)
        if not self.is_imported:
            trials = trials.assign(**table.call_columns(self.trials))
        return export.carrying(trials, self.record)

    @cached_property
    def factors(self) -> Factors:
        """By factor, each arm's level: from `grid`, or from a table's columns."""
        return self._factors("arm", self.record.get("factors", {}))

    @cached_property
    def model_factors(self) -> Factors:
        """The same for its models: from `checkpoints`, or from a table's columns."""
        return self._factors("model", self.record.get("model_factors", {}))

    def _factors(self, of: str, recorded: Factors) -> Factors:
        from caseeval.runs.table import CALL_COLUMNS

        if self.trial_fields is None:
            return recorded
        columns = self.trial_fields.columns.difference([*self.frame, *CALL_COLUMNS], sort=False)
        return factors_in(self.tidy[columns], self.tidy[of])

    def where(self, predicate: Callable[[Row], object] | None = None, **fields: Any) -> Run:
        """The run, cut to some items, arms or models. It is not saved.

        Args:
            predicate: A function of an item, which also has its `arm`, `model` and factors.
            **fields: A value or a list of them, for a field of the items, a factor, `item`, `arm`
                or `model`.

        >>> run.where(task=["algebra", "logic"], arm="direct")
        >>> run.where(lambda item: len(item["question"]) > 500)
        """
        from caseeval.runs import slices, table

        kept = slices.selected(self.tidy, self.frame.columns, self.items, predicate, fields)
        names = set(self.tidy.loc[kept, "item"])
        record = self.record.copy()
        if (arms := self.tidy["arm"].nunique()) > self.tidy.loc[kept, "arm"].nunique():
            record.setdefault("arms_before", arms)
        if "datasets" in record:
            left = set(self.tidy.loc[kept, "dataset"])
            record |= merged(
                {name: own for name, own in record["datasets"].items() if name in left}
            )
        if condition := slices.described(predicate, fields):
            record["selection"] = [*record.get("selection", []), condition]
            record["cut_from"] = self.draws
        return replace(
            self,
            record=record,
            items={name: item for name, item in self.items.items() if name in names},
            trials=table.trials_among(self.trials, kept),
            path=None,
        )

    def having(self, scores: Iterable[str]) -> Run:
        """The run without the data sets that are not graded by these scores."""
        run = self
        for fields in filter(None, map(self.record.get("scope", {}).get, scores)):
            kept = [name for name, item in run.items.items() if _is_within(item, fields)]
            if 0 < len(kept) < len(run.items):
                run = replace(run.where(item=kept), record=run.record, path=run.path)
        return run

    @property
    def scores(self) -> list[str]:
        """The name of every score, with `correct` first. An ungraded run still has that one."""
        return sorted(self._graded or ["correct"], key=lambda name: name != "correct")

    @property
    def is_graded(self) -> bool:
        return bool(self._graded)

    @property
    def _graded(self) -> list[str]:
        from caseeval.runs.table import graded_names

        return graded_names(self.trials)

    @property
    def metrics(self) -> list[str]:
        """The scores that can be averaged, with `correct` first."""
        names = [name for name in self.scores if name not in READING or EXTRACTED not in self.frame]
        return list(self.frame[names].select_dtypes(["number", "boolean"]))

    def metric(self, name: str = "correct") -> Score:
        """What is known of a score or a cost in this run."""
        return declared(self.record, name).seen_in([self.tidy])

    def summary(self) -> pd.DataFrame:
        """Per model and arm: statuses, mean scores, calls and cost. Of a dry run: its estimate."""
        import pandas as pd

        from caseeval.runs.table import summary

        if self.estimate:
            return pd.DataFrame(self.estimate)
        return summary(
            self._grouped, self._metrics(), self.option_shares, self.record.get("pooled", ())
        )

    @property
    def cautions(self) -> list[str]:
        """How it was made may have bent its scores."""
        judges = [*list(judges_of(self.record))[-1:], *self.record.get("helper_judges", ())]
        notes = [self_judging(judge, self.frame["model"].unique()) for judge in judges]
        return list(filter(None, [*notes, share_warning(self.option_shares)]))

    @property
    def notes(self) -> list[str]:
        """What the means of `summary` leave out, and which option scores may be noise."""
        from caseeval.runs.table import omissions, spoiled_scores

        if self.estimate:
            return list(_not_estimated(self))
        notes = [
            *omissions(self._grouped, self._metrics()),
            *spoiled_scores(self.frame, [name for name in self.scores if name != EXTRACTED]),
            *self.cautions,
            unchecked_note(self.judged),
            *stopping_notes(self.record.get("stopping")),
        ]
        return [note for note in notes if note]

    def conversation(
        self, item: object, arm: str | None = None, model: str | None = None
    ) -> Transcript:
        """Every request and reply for an item, given by its id; of one arm or model if named."""
        found = self.trials
        for key, wanted in {"item": well_formed(str(item)), "arm": arm, "model": model}.items():
            if wanted is None:
                continue
            known = dict.fromkeys(getattr(trial, key) for trial in found)
            if wanted not in known:
                raise InputError(not_one_of(key, wanted, known))
            found = [trial for trial in found if getattr(trial, key) == wanted]
        return Transcript.of(found, self.canary)

    def explore(self, **settings: Any) -> Any:
        """The verdict and an explorer of the trials, for a notebook to show.

        It has filters, search and each conversation, and goes on working in an exported notebook.

        Args:
            **settings: `baseline`, `metric` and the like, as in `compare`.

        >>> run.explore()
        >>> run.where(topic="travel").explore(baseline="direct").save("travel.html")
        """
        return caseeval.explore(self, **settings)

    def regrade(
        self,
        grade: GradeFunction,
        judge: str | Model | None = None,
        *,
        judge_max_tokens: int | None = None,
        lower_is_better: Mapping[str, bool] | None = None,
        max_cost: float | None = None,
        offline: bool = False,
        dry_run: bool = False,
        batch: bool = False,
        parallel: int | None = None,
        base_url: str | None = None,
        label: str | None = None,
        overwrite: bool = False,
    ) -> Run:
        """The same outputs under another grader, as a new run.

        Of another tool's results it replaces `correct` and `score`, and keeps the other scores.

        Args:
            grade: The grader. It sees outputs equal to those that the arms gave.
            judge: A model for the grader to ask. Without one, it gets the replies that the run's
                own judge gave, and no model, key or call store is needed.
            label: Saves the new run as reports/<label>.json. Without one it is not saved.
            judge_max_tokens, lower_is_better, max_cost, offline, dry_run, batch, parallel,
                base_url, overwrite: As in `run`.

        >>> run.regrade(lambda item, output: {"correct": output.strip() == item["answer"]})
        >>> run.regrade(graders.rubric("The response is polite."), "local", label="polite")
        """
        from caseeval.runs import regrade

        if judge:
            judge_model: Model | None = regrade.new_judge(judge, base_url, self.record)
        else:
            judge_model = regrade.recorded_judge(grade, self.record)
        grading = Grading(
            grade,
            judge_model,
            judge_max_tokens or self.record.get("judge_max_tokens", MAX_TOKENS),
            regrade.kept_directions(self, grade) | dict(lower_is_better or {}),
        )
        spending = Spending(max_cost, offline, dry_run, batch)
        filing = Filing(label, overwrite=overwrite)
        result = regrade.regraded(self, grading, spending, Pace(parallel), filing)
        if judge_model and judge_model is not judge:  # loaded here, and it may hold gigabytes
            judge_model.close()
        return result

    def label_sheet(
        self,
        path: str | Path,
        n: int = 100,
        seed: int = 0,
        fields: Sequence[str] | None = None,
        *,
        stand_in: GradeFunction | None = None,
    ) -> Path:
        """Write a spreadsheet of outputs for people to label, blind to arm, model and verdict.

        Once its `label` column is filled in, give the path as `human` to `agreement`, `compare` or
        `leaderboard`. A sheet in which someone has typed is never overwritten.

        Args:
            path: An .xlsx or .csv file.
            n: How many items to draw at random. Each has a row for every output.
            seed: Chooses the items. With the same seed, a larger `n` keeps a smaller one's items.
            fields: The items' fields to show. By default all but ids and clusters; of another
                tool's results, the question and the gold answer.
            stand_in: A grader that fills in the labels, to try the method before people do. Every
                result from that sheet says so.

        >>> run.label_sheet("labels.xlsx", n=60)
        """
        from caseeval.runs import label_sheet

        path = workspace.located(path)
        graded = self.regrade(stand_in) if stand_in else None
        label_sheet.write(self, path, n, seed, fields, graded)
        return path

    def require_complete(self) -> None:
        """End a notebook with this, so that a batch rerun fails when trials did."""
        if unfinished := self.unfinished:
            raise RuntimeError(
                f"{len(unfinished)} trials of {self.label} are unfinished; run it again. "
                f"{unfinished[0].error}"
            )

    def methods(self) -> str:
        """A methods paragraph for a paper, written from the record."""
        return methods(self.label, self.record, self.trials, self._metrics(), self.caveat)

    @property
    def _grouped(self) -> Any:
        """The trials of each model and arm, and of each data set where there are several."""
        has_several = "average" in self.record and self.tidy["dataset"].nunique() > 1
        trials = self.frame.assign(dataset=self.tidy["dataset"]) if has_several else self.frame
        return trials.groupby(["model", "arm", *["dataset"] * has_several], sort=False)

    def _metrics(self) -> list[Score]:
        return [self.metric(name) for name in self.metrics]

    def _title(self) -> str:
        state = "dry run" if self.estimate else f"{len(self.unfinished)} unfinished"
        title = f"Run {self.label}: {len(self.items)} items, {len(self.trials)} trials ({state})"
        if self.trials and self.trials[0].seconds:
            title += f", timed on {self.record['created'][:10]}"
        return f"{title}. {self.caveat}".strip()

    def __repr__(self) -> str:
        tables = "\n\n".join(own.to_markdown(index=False) for own in self._tables())
        return "\n".join([self._title(), tables, *self.notes])

    def _tables(self) -> list[pd.DataFrame]:
        return [self.summary(), self.usage] if self.record.get("helpers") else [self.summary()]

    def _repr_html_(self) -> str:
        table = "".join(own.to_html(index=False, border=0) for own in self._tables())
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        body = f"<p>{escape(self._title())}</p>{table}{notes}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _is_within(item: Row, fields: Mapping[str, Sequence[str]]) -> bool:
    return all(item.get(name) in values for name, values in fields.items())


def _not_estimated(run: Run) -> Iterator[str]:
    if unfinished := run.unfinished:
        yield (
            f"{len(unfinished)} trials stopped at a filler reply ({unfinished[0].error}), so the "
            "calls that they would go on to make are not counted."
        )
    if any(own.is_to_a_function and not own.reply.stored for own in calls_of(run.trials)):
        yield (
            "Stored functions were not called, so the run may cost more: prompts lack their "
            "results, and a list of results counts as one."
        )
