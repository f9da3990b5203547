"""Commands that read, judge and report on results."""

from __future__ import annotations

import json
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import caseeval
from caseeval.cli.options import (
    BATCH,
    COUNT,
    INCOMPLETE,
    PARALLEL,
    SPENDING,
    finish,
    names_in,
    with_options,
)
from caseeval.errors import InputError

if TYPE_CHECKING:
    from caseeval.analysis.comparison.findings import Gate
    from caseeval.analysis.result import Result


FAILED_GATE = 3
MARGIN_LOSS = "a loss as large as the margin"
METRICS = "A score (`correct` by default), `pass@5`, or `macro_f1(predicted,gold)`."
AS_JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
FIT_ROWS = click.option(
    "--fit-rows", type=int, metavar="N", help="Fit on the first N rows, and report on the rest."
)
FORMAT = click.option(
    "--format", "form", type=click.Choice(["text", "markdown", "csv", "latex"]), default="text"
)
HUMAN = click.option(
    "--human",
    multiple=True,
    callback=lambda _context, _option, given: given or None,
    help="People's score, or a filled sheet, to correct a judge's metric. Repeatable.",
)
BASELINE = click.option("--baseline", help="An arm, run or model; the first by default.")
MARGIN = click.option(
    "--margin", type=float, help="The least loss that matters: 0.02 is two points."
)
LEVEL = click.option("--level", default=0.95, help="The confidence of the intervals.")
CLUSTER_BY = click.option("--cluster-by", help="A field of the items.")
MEASURING = (
    click.option("--over", help="A factor whose levels are a sample; a table's seed by default."),
    click.option(
        "--average", type=click.Choice(["datasets", "items"]), help="What weighs the same."
    ),
    LEVEL,
    CLUSTER_BY,
    click.option(
        "--lower-is-better/--higher-is-better",
        default=None,
        help="Which way the metric points, if the results do not say.",
    ),
    click.option("--bounds", type=(float, float), metavar="LOW HIGH", help="The score's range."),
    click.option(
        "--common-items", is_flag=True, help="Use only the items that all have a score for."
    ),
)
ANALYSIS = (*MEASURING, FORMAT, AS_JSON)


ASKING = (
    click.option("--reference", help="A field with a right answer, for the judge to see."),
    click.option(
        "--question", multiple=True, help="The fields that the judge sees as the question."
    ),
    click.option("--judge-max-tokens", type=COUNT),
    *SPENDING,
    BATCH,
    PARALLEL,
)


@click.command()
@click.argument("runs", nargs=-1, required=True)
@BASELINE
@click.option("--metric", multiple=True, help=f"{METRICS} Repeatable.")
@click.option("--by", help="A field of the items, a factor or `model`: a row for each value.")
@click.option("--factor", help="A factor of the arms: its effect, averaged over the others.")
@click.option("--pool", is_flag=True, help="One row per arm, over all the models.")
@MARGIN
@click.option(
    "--fail-if-worse",
    is_flag=True,
    help="Exit 3 on a proven loss or, with --margin, unless such a loss is ruled out. "
    "Exit 1 if that is undecided: trials are missing, or a loss of 5% of the range is possible.",
)
@HUMAN
@with_options(ANALYSIS)
def compare(
    runs: tuple[str, ...],
    metric: tuple[str, ...],
    form: str,
    as_json: bool,
    fail_if_worse: bool,
    **settings: Any,
) -> None:
    """Compare runs, by label or file, item by item. Give data sets as NAME=RUN."""
    asked = metric if len(metric) > 1 else next(iter(metric), None)
    result = caseeval.compare(*_sources(runs), metric=asked, **settings)
    gate = result.gate if fail_if_worse else None  # It may need an argument that is not given.
    show(result, form, as_json)
    if gate is not None:
        _enforce(gate, settings["margin"] is not None, is_pooled=settings["pool"])
    sys.exit(not result.frame["n"].any())


@click.command()
@click.argument("runs", nargs=-1, required=True)
@click.option("--metric", help=METRICS)
@click.option("--by", help="A field of the items: a column for each value.")
@HUMAN
@with_options(ANALYSIS)
def leaderboard(runs: tuple[str, ...], form: str, as_json: bool, **settings: Any) -> None:
    """Rank the models and arms of runs or files, with the ranks that each could have.

    Give several data sets as NAME=RUN, for a column each and their average.
    """
    result = caseeval.leaderboard(*_sources(runs), **settings)
    show(result, form, as_json)
    sys.exit(not result.frame["n"].any())


@click.command()
@click.argument("runs", nargs=-1, required=True)
@BASELINE
@click.option("--metric", help=METRICS)
@with_options(ANALYSIS)
def best(runs: tuple[str, ...], form: str, as_json: bool, **settings: Any) -> None:
    """The best of many arms, with the choosing allowed for."""
    show(caseeval.best(_sources(runs), **settings), form, as_json)


def _sources(runs: tuple[str, ...]) -> list[Any]:
    """Arguments of the form NAME=RUN are data sets to combine. A name may come again."""
    if not all("=" in own and not Path(own).exists() for own in runs):
        return list(runs)
    datasets = defaultdict(list)
    for name, _, run in (own.partition("=") for own in runs):
        datasets[name].append(run)
    return [caseeval.combine(datasets)]


def show(result: Result, form: str, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(result.to_json(), indent=1))
        click.echo("\n".join([*result.notes, result.sentence]), err=True)
    else:
        click.echo(repr(result) if form == "text" else getattr(result, f"to_{form}")())


def _enforce(gate: Gate, has_margin: bool, is_pooled: bool) -> None:
    for reason in gate.failures:
        click.echo(f"Failed: {reason}", err=True)
    for reason in gate.gaps:
        click.echo(f"Undecided: {reason}", err=True)
    if gate.failures:
        sys.exit(FAILED_GATE)
    if gate.gaps:
        sys.exit(1)
    passed = "Passed on the mean over the models, not on each" if is_pooled else "Passed"
    loss = "no loss is proven, and one of over 5% of the range"
    click.echo(f"{passed}: {MARGIN_LOSS if has_margin else loss} is ruled out.", err=True)


@click.command()
@click.argument("file", type=Path)
@click.option("--bins", default=15)
@FIT_ROWS
@click.option("--risk", default=0.05, help="The share of errors allowed among accepted answers.")
@click.option(
    "--threshold", default=0.8, help="A fixed threshold, to report beside the guaranteed one."
)
@click.option("--bias", is_flag=True, help="Fit a bias per option too.")
@click.option("--arm", help="Of a run; its direct scores by default.")
@click.option("--model", help="Of a run; its first by default.")
@click.option("--save", type=Path, metavar="FILE", help="Save it, for load_calibration.")
@click.option("--fixed", is_flag=True, help="Save the fixed threshold, not the guaranteed one.")
@AS_JSON
def calibrate(file: Path, save: Path | None, fixed: bool, as_json: bool, **settings: Any) -> None:
    """Calibrate a table of probabilities and labels, or a run by its label or file."""
    result = caseeval.calibrate(file, **settings)
    if save:
        result.save(save, guaranteed=not fixed)
    click.echo(json.dumps(result.to_json(), indent=1) if as_json else repr(result))
    if save:
        abstains = not fixed and result.guarantee.threshold is None
        remedy = " With no guaranteed threshold it always abstains; --fixed uses the fixed one."
        click.echo(f"Saved {save}.{remedy if abstains else ''}", err=True)


@click.command()
@click.argument("run")
@click.option("--grader", help="exact, contains, number, math, choice, f1 or json_fields.")
@click.option("--field", default="answer", help="The items' field with the gold answer.")
@click.option("--criterion", help="What a good output does, in words, with --judge.")
@click.option("--judge", help="PROVIDER:MODEL.")
@click.option("--scale", type=(int, int), metavar="LOW HIGH", help="Marks in place of yes and no.")
@click.option("--label", help="Saves the new run under this; RUN-regraded by default.")
@click.option("--overwrite", is_flag=True, help="Replace another run under that label.")
@with_options(ASKING)
def regrade(
    run: str,
    grader: str | None,
    field: str,
    criterion: str | None,
    scale: tuple[int, int] | None,
    reference: str | None,
    question: tuple[str, ...],
    label: str | None,
    **settings: Any,
) -> None:
    """Grade a saved run's outputs again, by a stock grader or by a judge."""
    grade: Callable[..., Any]
    if grader and not any([criterion, scale, reference, question, settings["judge"]]):
        grade = caseeval.graders.named(grader, field)
    elif criterion and not grader:
        fields = names_in(question) or None
        grade = caseeval.graders.rubric(criterion, reference, scale, question=fields)
    else:
        raise InputError("Give either --grader with --field, or --criterion with --judge.")
    loaded = caseeval.load_run(run)
    regraded = loaded.regrade(grade, label=label or f"{loaded.label}-regraded", **settings)
    finish(regraded, lambda own: [own])


@click.command()
@click.argument("runs", nargs=-1, required=True)
@click.option("--criterion", required=True, help="What the better answer does, in words.")
@click.option("--judge", required=True, help="PROVIDER:MODEL.")
@with_options([BASELINE, CLUSTER_BY, LEVEL, *ASKING, FORMAT, AS_JSON])
def pairwise(
    runs: tuple[str, ...], question: tuple[str, ...], form: str, as_json: bool, **settings: Any
) -> None:
    """Ask a judge which of two answers is better, in both orders."""
    from caseeval.analysis.pairwise import WinRates

    result = caseeval.pairwise(runs, question=names_in(question) or None, **settings)
    if not isinstance(result, WinRates):
        click.echo(json.dumps(result.estimate, indent=1) if as_json else repr(result))
        return
    show(result, form, as_json)
    if not result.complete:
        sys.exit(INCOMPLETE)


@click.command("label-sheet")
@click.argument("run")
@click.argument("path", type=Path)
@click.option("-n", type=COUNT, default=100, help="How many items to draw.")
@click.option("--seed", default=0)
@click.option("--fields", multiple=True, help="The items' fields to show, with commas between.")
def label_sheet(run: str, path: Path, n: int, seed: int, fields: tuple[str, ...]) -> None:
    """Write a blind .xlsx or .csv sheet of a run's outputs, for people to label."""
    click.echo(caseeval.load_run(run).label_sheet(path, n, seed, names_in(fields) or None))


@click.command()
@click.argument("run")
@click.option("--metric", help="The judge's score; `correct` by default.")
@click.option(
    "--human", multiple=True, required=True, help="People's score, or a filled sheet. Repeatable."
)
@CLUSTER_BY
@click.option("--disagreements", type=click.IntRange(min=0), default=10, help="How many to show.")
@AS_JSON
def agreement(disagreements: int, as_json: bool, **settings: Any) -> None:
    """Set a judge's scores against people's labels."""
    result = caseeval.agreement(**settings)
    show(result, "text", as_json)
    if not as_json:
        click.echo(f"\n{result.leanings!r}\n\n{result.disagreements(disagreements)!r}")


@click.command()
@click.argument("runs", nargs=-1, required=True)
@click.option("--output", type=Path, help="reports/<name>.html by default.")
@BASELINE
@click.option("--metric", help=METRICS)
@click.option("--by", multiple=True, help="A field of the items to slice by. Repeatable.")
@MARGIN
@HUMAN
@with_options(MEASURING)
@FIT_ROWS
@click.option(
    "--calibration", type=Path, metavar="FILE", help="A saved one, in place of a new fit."
)
def report(runs: tuple[str, ...], output: Path | None, **settings: Any) -> None:
    """Write one offline HTML page: the verdict, and an explorer of the trials.

    Give one or more runs, by label or file; or one table of probabilities, saved calibration or
    executed notebook.
    """
    first = Path(runs[0])
    if len(runs) == 1 and first.suffix == ".ipynb" and first.is_file():
        from caseeval.notebooks.export import export

        click.echo(export(first, output))
    else:
        click.echo(caseeval.write_report(*_sources(runs), output=output, **settings))


COMMANDS = (
    compare,
    leaderboard,
    best,
    calibrate,
    report,
    regrade,
    pairwise,
    label_sheet,
    agreement,
)
