"""`pairwise`: which of two arms' answers a judge prefers."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from caseeval import report
from caseeval.analysis.comparison import notes
from caseeval.analysis.comparison.effects import Unshared, effects
from caseeval.analysis.comparison.findings import Family, Finding, Measured, corrected
from caseeval.analysis.pairing import Pairs
from caseeval.analysis.prepare import prepare
from caseeval.analysis.result import Names, Note, Result, Scale, caveats_of, interval_name, listed
from caseeval.analysis.stopping import stop_notes
from caseeval.errors import InputError
from caseeval.graders.rubrics import FIRST, SECOND, TIE, Fields, Preference, text_of
from caseeval.models.model import Model
from caseeval.report.tables import PERCENT, Format, Table, p_value
from caseeval.runs.load import Source, load_runs
from caseeval.runs.methods import UNCHECKED
from caseeval.runs.record import judges_of
from caseeval.runs.regrade import check_has_replies, ungraded
from caseeval.runs.run import Run
from caseeval.scores import share
from caseeval.trial import Trial

# A side scores 1 if it wins, so a pair's difference is +1, 0 or −1, as for yes/no scores.
WIN = share("win")
BASELINE, ARM = "baseline", "arm"
# For each order, whom the judge's letters stand for.
ORDERS = {
    "baseline_first": {FIRST: BASELINE, SECOND: ARM, TIE: TIE},
    "arm_first": {FIRST: ARM, SECOND: BASELINE, TIE: TIE},
}
SHOWN = (("a", "b"), ("b", "a"))  # the sides, in each order
METHOD = (
    "Each pair was judged in both orders; a verdict that changed with the order is a tie, and a "
    "tie is half a win."
)
HEADINGS = {
    "win_rate": "win rate",
    "p_value": "p",
    "p_adjusted": "Holm p",
    "order_flips": "order flips",
    "longer_won": "longer won",
}
MANY_FLIPS = 0.2
MOSTLY_LONGER = 0.8
FEWEST_FOR_LENGTH = 10  # decided pairs


def pairwise(
    run: Source | Sequence[Source],
    judge: str | Model,
    criterion: str,
    baseline: str | None = None,
    *,
    reference: str | None = None,
    question: Fields = None,
    level: float = 0.95,
    cluster_by: str | None = None,
    judge_max_tokens: int | None = None,
    max_cost: float | None = None,
    offline: bool = False,
    dry_run: bool = False,
    batch: bool = False,
    parallel: int | None = None,
    base_url: str | None = None,
) -> WinRates | Run:
    """Ask a judge which is better on each item: an arm's answer, or the baseline's.

    It is asked in both orders, and sees no arm's or model's name. A verdict that changes with the
    order is a tie, and a tie is half a win.

    Args:
        run: A run, its label, a file of results or a DataFrame; or a list of them.
        judge: The model to ask. Its replies are stored, so asking again is free.
        criterion: What the better answer does, in words.
        baseline: An arm, a run or a model. By default the first.
        reference, question: Fields of the items, as for `graders.rubric`.
        level, cluster_by: As in `compare`.
        max_cost: A cap in USD, which counts what `pairwise` has spent on this run before.
        dry_run: Makes no call, and gives a dry run with the estimate in place of a result.
        judge_max_tokens, offline, batch, parallel, base_url: As in `run`.

    >>> result = pairwise(run, "anthropic:claude-sonnet-4-6", "The answer is clear and complete.")
    >>> print(result.sentence)
    """
    preference = Preference(criterion, reference, question)
    if not judge:
        raise InputError('pairwise needs a judge to ask. Give one, as in judge="local".')
    loaded = load_runs(run if isinstance(run, list | tuple) else [run])
    prepared = prepare(map(answers_of, loaded), WIN, over=False, level=level, cluster_by=cluster_by)
    found = effects(prepared.conditions, baseline, factor=None)
    unjudged = [effect.difference(prepared) for effect in found]
    parts = [own.pairs.frame for own in unjudged]
    pairs = pd.concat(parts, keys=range(len(parts)), names=["row", None]).reset_index("row")
    pairs = pairs.reset_index(drop=True)

    judged = _run_of_pairs(loaded, pairs).regrade(
        preference,
        judge,
        judge_max_tokens=judge_max_tokens,
        max_cost=max_cost,
        offline=offline,
        dry_run=dry_run,
        batch=batch,
        parallel=parallel,
        base_url=base_url,
    )
    if dry_run:
        return judged
    pairs = decided(pairs, judged.trials)
    duels = [pairs[pairs["row"] == at] for at in range(len(found))]
    measured = [
        Measured(
            effect.subject,
            replace(own, pairs=_by_winner(own.pairs, duel["winner"])),
            Unshared(*map(len, effect.unshared(prepared))),
        )
        for effect, own, duel in zip(found, unjudged, duels, strict=True)
    ]
    rows = Family(corrected(measured), Scale.of(WIN), names=prepared.names)
    if caution := position_bias(duels):
        warnings.warn(caution, stacklevel=2)
    stops = stop_notes(loaded, [effect.cells for effect in found], WIN.name, is_as_run=False)
    return WinRates(rows, duels, criterion.strip(), judged, [*prepared.notes, *stops])


def _by_winner(pairs: Pairs, winners: pd.Series) -> Pairs:
    """A pair with no winner is open."""
    a, b = ((winners == side).astype(float).where(winners.notna()) for side in (BASELINE, ARM))
    return pairs.rescored(a.to_numpy(), b.to_numpy())


def _run_of_pairs(runs: Sequence[Run], pairs: pd.DataFrame) -> Run:
    """Where runs word an item differently, the judge sees the first one's."""
    first = runs[0]
    items = {name: item for run in reversed(runs) for name, item in run.full_items.items()}
    record = first.record.copy()
    record["caveats"] = {
        model: caveat for run in runs for model, caveat in run.record.get("caveats", {}).items()
    }
    paired = {name: items[name] for name in pairs["item"].unique()}
    trials = list(questions(pairs))
    return Run(f"{first.label}-pairwise", record, paired, trials, unkept_fields=first.unkept_fields)


def answers_of(run: Run) -> Run:
    """The run without its grades, and with each output as a judge reads it. `ok` has an answer."""
    check_has_replies(run)
    return replace(run, trials=[_as_answer(ungraded(trial)) for trial in run.trials], path=None)


def to_judge(pairs: pd.DataFrame) -> pd.Series:
    """Which pairs need a judge: those of two usable answers that differ."""
    are_usable = (pairs["status_a"] == "ok") & (pairs["status_b"] == "ok")
    return are_usable & (pairs["output_a"] != pairs["output_b"])


def questions(pairs: pd.DataFrame) -> Iterator[Trial]:
    """For each pair that needs a judge, a trial in each order, whose output is both answers."""
    for at, pair in pairs[to_judge(pairs)].to_dict("index").items():
        for order, (first, second) in zip(ORDERS, SHOWN, strict=True):
            yield Trial(
                pair["item"],
                arm=f"pair {at}, {order}",
                model=pair[f"model_{first}"],
                repeat=int(pair["repeat"]),
                output=[pair[f"output_{first}"], pair[f"output_{second}"]],
                answered=True,
            )


def decided(pairs: pd.DataFrame, judged: Sequence[Trial]) -> pd.DataFrame:
    """The pairs with each order's choice and reason, and their `winner`.

    `judged` has the trials of `questions`, in their order.
    """
    pairs, asked = pairs.copy(), pairs.index[to_judge(pairs)]
    for turn, (order, meanings) in enumerate(ORDERS.items()):
        scores = [trial.scores for trial in judged[turn :: len(ORDERS)]]
        choices = [meanings.get(str(own.get("verdict"))) for own in scores]
        pairs[order] = pd.Series(choices, asked, dtype=object)
        reasons = [own.get("reason") for own in scores]
        pairs[f"{order}_reason"] = pd.Series(reasons, asked, dtype=object)
    pairs["winner"] = [_winner(pair, at in asked) for at, pair in pairs.to_dict("index").items()]
    return pairs


def with_two_verdicts(pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs.dropna(subset=list(ORDERS))


def order_flips(pairs: pd.DataFrame) -> float:
    """The share of judged pairs whose verdict changed with the order."""
    judged = with_two_verdicts(pairs)
    one, other = (judged[order] for order in ORDERS)
    return float((one != other).mean()) if len(judged) else math.nan


def longer_won(pairs: pd.DataFrame) -> float:
    """The longer answer's share of the pairs that the judge decided, where one is longer."""
    judged = with_two_verdicts(pairs)
    won = judged[judged["winner"] != TIE]
    outcomes = [
        (len(of_arm) > len(of_baseline)) == (winner == ARM)
        for of_baseline, of_arm, winner in won[["output_a", "output_b", "winner"]].to_numpy()
        if len(of_arm) != len(of_baseline)
    ]
    return sum(outcomes) / len(outcomes) if outcomes else math.nan


def _as_answer(trial: Trial) -> Trial:
    text = text_of(trial.output)
    if not trial.answered:
        return replace(trial, output=text, scores={})
    return replace(trial, output=text, status="ok" if text else "invalid", error=None)


def _winner(pair: dict[Any, Any], was_asked: bool) -> str | None:
    """None if a trial or the judge failed."""
    if was_asked:
        one, other = (pair[order] for order in ORDERS)
        if pd.isna(one) or pd.isna(other):
            return None
        return one if one == other else TIE
    if pair["unfinished_a"] or pair["unfinished_b"]:
        return None
    if pair["unusable_a"] == pair["unusable_b"]:
        return TIE
    return ARM if pair["unusable_a"] else BASELINE


@dataclass(repr=False, eq=False)
class WinRates(Result):
    rows: Family
    duels: Sequence[pd.DataFrame]  # for each row, as from `decided`
    criterion: str
    judged: Run  # a trial for each question to the judge, with its calls
    shared_notes: Sequence[Note]  # those that a comparison of the runs would have

    def __post_init__(self) -> None:
        self.cautions = [*caveats_of([self.judged]), Note(UNCHECKED, "check")]

    @cached_property
    def frame(self) -> pd.DataFrame:
        """One row per arm and model. `order_flips` and `longer_won` are shares."""
        return pd.DataFrame(map(_row, self.rows.findings, self.duels))

    @cached_property
    def judgements(self) -> pd.DataFrame:
        """A row per pair: its winner, both answers, and each order's choice and reason."""
        verdicts = [name for order in ORDERS for name in (order, f"{order}_reason")]
        outputs = {"output_a": "baseline_output", "output_b": "output"}
        parts = [
            duel.assign(**finding.subject._asdict())
            for finding, duel in zip(self.rows.findings, self.duels, strict=True)
        ]
        columns = ["model", "arm", "baseline", "item", "repeat", "winner", *outputs, *verdicts]
        return pd.concat(parts, ignore_index=True)[columns].rename(columns=outputs)

    @property
    def cost(self) -> float:
        """USD for the judge's calls whose price is known."""
        return self.judged.cost

    @property
    def complete(self) -> bool:
        """Whether every pair has a verdict."""
        return not self.frame["left_out"].any()

    @property
    def sentence(self) -> str:
        return self._said(sentence(self.rows), position_bias(self.duels))

    @property
    def remarks(self) -> list[Note]:
        rows = self.rows
        found = [
            Note(f"{rows.name(finding.subject)}: {note}.", "omission")
            for finding, duel in zip(rows.findings, self.duels, strict=True)
            for note in _cautions(finding, duel)
        ]
        return [*found, *notes.warnings(rows), *notes.withheld(rows), *self.shared_notes]

    @property
    def table(self) -> Table:
        numbers = self.frame
        tests = [finding.difference.test for finding in self.rows.findings]
        shown = numbers[["model", "arm", "baseline", "n", "win_rate"]].copy()
        shown.iloc[:, :3] = shown.iloc[:, :3].map(self.rows.names)
        shown[self._interval] = [own and span(own.ci_low, own.ci_high) for own in tests]
        rest = ["wins", "ties", "losses", "p_value", "p_adjusted", "order_flips", "longer_won"]
        shown = shown.join(numbers[[*rest, "verdict"]]).rename(columns=HEADINGS)
        formats: dict[str, Format] = {
            **dict.fromkeys(["win rate", "order flips", "longer won"], PERCENT),
            **dict.fromkeys(["p", "Holm p"], p_value),
        }
        judge = ", ".join(judges_of(self.judged.record))
        asked = f'The preference of {judge}, by the criterion "{self.criterion.rstrip(".")}".'
        return self._captioned(Table(shown, formats=formats), asked, METHOD)

    def _plot(self, width: str) -> report.Plot:
        """Each win rate with its interval, against 50%."""
        names = [self.rows.name(finding.subject) for finding in self.rows.findings]
        data = self.frame.assign(group=names, series="")
        data = data.rename(columns={"win_rate": "value", "ci_low": "low", "ci_high": "high"})
        left_out, flips = self.frame["left_out"].sum(), self.frame["order_flips"].max()
        cautions = [
            f"{left_out} pairs are left out" if left_out else "",
            f"up to {flips:.0%} of verdicts followed the order" if flips > MANY_FLIPS else "",
        ]
        return report.intervals.dots(
            data[report.intervals.DOT_COLUMNS].dropna(),
            f"win rate, with a tie as half a win ({self._interval})",
            {"": 0.5},
            caveat=self._footnote(*cautions),
            width=width,
        )

    def _named(self, names: Names) -> Self:
        return replace(self, rows=self.rows.named(names))

    @property
    def _interval(self) -> str:
        return interval_name(self.rows.findings[0].difference.level)


def _row(finding: Finding, duel: pd.DataFrame) -> dict[str, Any]:
    own, test = finding.difference, finding.difference.test
    winners = duel["winner"]
    baseline_unusable, unusable = own.unusable
    return {
        "model": finding.subject.model,
        "arm": finding.subject.arm,
        "baseline": finding.subject.baseline,
        "n": finding.n,
        "win_rate": win_rate(finding.change),
        "ci_low": win_rate(test.ci_low) if test else math.nan,
        "ci_high": win_rate(test.ci_high) if test else math.nan,
        "wins": int((winners == ARM).sum()),
        "ties": int((winners == TIE).sum()),
        "losses": int((winners == BASELINE).sum()),
        "p_value": test.p_value if test else math.nan,
        "p_adjusted": finding.p_adjusted,
        "order_flips": order_flips(duel),
        "longer_won": longer_won(duel),
        "left_out": own.left_out,
        "worst_case": win_rate(own.lowest),
        "best_case": win_rate(own.highest),
        "baseline_unusable": baseline_unusable,
        "unusable": unusable,
        "verdict": finding.verdict,
    }


def win_rate(difference: float) -> float:
    """From wins less losses, as a share of the pairs. A tie is half a win."""
    return (1 + difference) / 2


def sentence(rows: Family) -> str:
    tested = [finding for finding in rows.findings if finding.difference.test]
    if not tested:
        return "No pair has a verdict, so nothing can be said."
    significant = [finding for finding in tested if finding.is_significant]
    if significant:
        said = "; ".join(f"{_figures(rows, own)}, which is {own.verdict}" for own in significant)
        count = f"In {len(significant)} of {len(rows)} comparisons the" if len(rows) > 1 else "The"
        return f"{count} judge has a significant preference: {said}."
    closest = min(tested, key=lambda own: (own.p_adjusted, -abs(own.change)))
    lead = "No preference is shown:"
    if len(rows) > 1:
        lead = f"None of the {len(rows)} comparisons shows a preference; the closest is that"
    doubt = ", but the pairs left out could overturn that" if closest.could_be_overturned else ""
    return f"{lead} {_figures(rows, closest)}{doubt}."


def position_bias(duels: Sequence[pd.DataFrame]) -> str:
    """A warning if the judge often follows the order. Otherwise empty."""
    shares = list(map(order_flips, duels))
    most = max((own for own in shares if own > MANY_FLIPS), default=None)
    if most is None:
        return ""
    extent = f"up to {most:.0%}" if len(duels) > 1 else f"{most:.0%}"
    return (
        f"The judge follows the answers' position: its verdict changed with their order in "
        f"{extent} of pairs. Those count as ties, which pulls a win rate towards 50%, so a rate "
        "near it does not show that the arms are alike. Try a stronger judge."
    )


def _figures(rows: Family, finding: Finding) -> str:
    own, test = finding.difference, finding.difference.test
    assert test
    interval = f"{interval_name(own.level)} {span(test.ci_low, test.ci_high)}"
    rate = f"has a win rate of {win_rate(test.difference):.1%}"
    return f"{rows.name(finding.subject)} {rate} ({interval}, {rows.evidence(finding)})"


def span(low: float, high: float) -> str:
    """Of two differences, as win rates."""
    return f"{win_rate(low):.1%} to {win_rate(high):.1%}"


def _cautions(finding: Finding, duel: pd.DataFrame) -> Iterator[str]:
    own = finding.difference
    if own.left_out:
        yield (
            f"{own.left_out} pairs in which a trial or the judge failed are left out, and with "
            f"them the win rate could be {span(own.lowest, own.highest)}"
        )
    if any(own.unusable):
        names = (finding.subject.baseline, finding.subject.arm)
        counts = [f'{count} of "{name}"' for count, name in zip(own.unusable, names, strict=True)]
        unusable = f"of the replies, {listed(counts)} were unusable, and lose to any usable one"
        is_decided = finding.is_significant and not own.holds_among_usable
        yield f"{unusable}; they decide the verdict" if is_decided else unusable
    if unlike := own.pairs.is_unlike.sum():
        yield f"in {unlike} pairs the provider served different models, so they could go either way"
    if any(finding.unshared):
        yield f"{sum(finding.unshared)} trials have no partner"
    decided = with_two_verdicts(duel)["winner"].isin([ARM, BASELINE]).sum()
    longer = longer_won(duel)
    if decided >= FEWEST_FOR_LENGTH and longer >= MOSTLY_LONGER:
        yield f"the longer answer won {longer:.0%} of decided pairs, so length may be what counts"
