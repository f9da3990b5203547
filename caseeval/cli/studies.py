"""Commands that run a study."""

import json
import re
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import caseeval
from caseeval import studies, workspace
from caseeval.cli.options import (
    BATCH,
    DATASET,
    SHARED,
    UNTIMED,
    finish,
    given,
    names_in,
    run_file,
    specs,
    with_options,
)
from caseeval.errors import InputError

if TYPE_CHECKING:
    from caseeval.runs.run import Run
    from caseeval.trial import Trial

MODES = ["baseline", "single-prompt", "two-pass", "two-pass-visible", "choices-only", "rotated"]
CONTROL_CODES = r"[\x00-\x09\x0b-\x1f\x7f-\x9f]"  # a reply must not drive the terminal
CLAUDE = "claude-sonnet-4-6"
BACKENDS = {"api": "anthropic", "cc": "cc"}
BARE_PROVIDERS = ("local", "mlx", "torch", "mock")  # each names a model by itself
TOOLS = click.option("--tools", type=Path, help="A registry in OpenAI, Anthropic or MCP JSON.")
ARMS = click.option(
    "--arm",
    "arms",
    multiple=True,
    callback=lambda _context, _option, given: names_in(given) or None,
    help="raw, preprocessed, gated or guarded. Repeatable, or with commas.",
)
OUT = click.option("--out", type=Path, callback=run_file, help="The run file, ending in .json.")
DECISION = (
    click.option(
        "--output", "out", type=Path, callback=run_file, help="The run file, ending in .json."
    ),
    click.option(
        "--shots", type=int, help="Examples in the prompt; 8 by default, and 0 in the pilot."
    ),
    click.option(
        "--letters",
        is_flag=True,
        help="Answer with letters, as the pilot did, in place of the labels.",
    ),
)


@click.command()
@click.option("--out", type=Path, help="Standard output by default.")
@click.option("--language", type=click.Choice(["en", "ar"]), default="en")
@click.option("--controls", is_flag=True, help="Add a clear twin to each case.")
@click.option("--seed", default=0)
def generate(out: Path | None, language: str, controls: bool, seed: int) -> None:
    """Write the tool-call cases, a JSON line each."""
    cases = studies.toolcalls.generate(seed, language, controls)
    lines = "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases)
    if out:
        workspace.replace({out: lines})
    else:
        click.echo(lines.encode(), nl=False)


@click.command()
@click.argument("file", type=Path)
@TOOLS
@click.option("--now", help="As in 2027-03-03T09:00. The clock is never read.")
@click.option("--timezone", help="As in Asia/Riyadh.")
@click.option(
    "--lexicon", "lexicons", multiple=True, help="A TOML word list of your own. Repeatable."
)
def preprocess(file: Path, tools: Path | None, **settings: Any) -> None:
    """Print a JSON verdict for each prompt in a table, or each line of a .txt file."""
    from caseeval.studies.toolcalls.rules_only import preprocess_file

    for line in preprocess_file(file, tools, **settings):
        click.echo(json.dumps(line, ensure_ascii=False).encode(errors="backslashreplace"))


@click.command()
@click.option("--dataset", help="templates (the default), templates-ar, free, or a file.")
@TOOLS
@click.option("--out", type=Path, help="Also write every case's result as JSON.")
def deterministic(dataset: str | None, tools: Path | None, out: Path | None) -> None:
    """Measure the preprocessor alone, with no model."""
    result = studies.toolcalls.deterministic(dataset, tools)
    if out:
        workspace.replace({out: json.dumps(result.to_json(), ensure_ascii=False, indent=1) + "\n"})
    click.echo(repr(result))


@click.command()
@with_options([*SHARED, *UNTIMED, TOOLS, ARMS])
@click.option("--controls/--no-controls", default=True, help="The clear cases.")
@OUT
@click.option("--out-dir", type=Path, help="A folder for the run file, in place of reports/.")
def sweep(
    models: tuple[str, ...],
    provider: str | None,
    out: Path | None,
    out_dir: Path | None,
    **settings: Any,
) -> None:
    """Raw against preprocessed prompts, through one or many models.

    The arms are raw, preprocessed and gated, unless --arm names others.
    """
    if out and out_dir:
        out = out_dir / out
    run = studies.toolcalls.sweep(
        specs(models, provider, "local"), out=out or out_dir, **given(settings)
    )
    finish(run, partial(_tables, studies.toolcalls.sections))


def _tables(sections: Callable[..., Any], run: "Run") -> list[object]:
    return [table for tables in sections(run, plot=False).values() for table in tables]


@click.command()
@with_options([*SHARED, *UNTIMED, TOOLS, ARMS])
@OUT
def tasks(models: tuple[str, ...], provider: str | None, **settings: Any) -> None:
    """Was the task done in the end? Each arm talks with a scripted user."""
    run = studies.toolcalls.tasks(specs(models, provider, "local"), **given(settings))
    finish(run, partial(_tables, studies.toolcalls.tasks_sections))


@click.command()
@with_options([*SHARED, *DECISION])
def benchmark(models: tuple[str, ...], provider: str | None, **settings: Any) -> None:
    """Time prompted JSON, one token and direct scores on issue triage."""
    run = studies.decisions.benchmark(specs(models, provider, "local"), **given(settings))
    finish(run, lambda run: [studies.decisions.methods_table(run)])


@click.command()
@with_options([*SHARED, BATCH, *DECISION])
@click.option("--pilot", is_flag=True, help="Only the pilot's 24 calibration and 32 test items.")
@click.option("--rotate", is_flag=True, help="Also average over orders of the options.")
def score(models: tuple[str, ...], provider: str | None, **settings: Any) -> None:
    """Read option probabilities for both splits of issue triage, to calibrate them."""
    run = studies.decisions.score(specs(models, provider, "local"), **given(settings))
    finish(run, lambda run: [studies.decisions.corrections(run)])


@click.command()
@with_options([*SHARED, *UNTIMED])
@click.option(
    "--mode",
    "modes",
    multiple=True,
    type=click.Choice([*MODES, "all"]),
    default=["baseline"],
    help="Repeatable.",
)
@click.option(
    "--backend",
    type=click.Choice(list(BACKENDS)),
    default="api",
    help="For a --model with no provider.",
)
@click.option("--offset", default=0, help="Stories to skip.")
@click.option("--verbose", is_flag=True, help="Print each story's answer and analysis.")
def mystery(
    models: tuple[str, ...],
    provider: str | None,
    modes: tuple[str, ...],
    backend: str,
    verbose: bool,
    **settings: Any,
) -> None:
    """Answer mysteries directly, or analyse them first."""
    named = [_with_provider(spec, BACKENDS[backend]) for spec in specs(models, provider, CLAUDE)]
    run = studies.mysteries.run_modes(named, MODES if "all" in modes else modes, **given(settings))
    if verbose and not run.estimate:
        _print_answers(run)
    finish(run, _mystery_tables)


def _with_provider(spec: str, provider: str) -> str:
    if ":" in spec or spec in BARE_PROVIDERS:
        return spec
    return f"{provider}:{spec}"


def _print_answers(run: "Run") -> None:
    for trial in run.trials:
        if trial.status == "ok":
            said = trial.output["choice"]
            mark = "right" if trial.scores.get("correct") else "wrong"
        else:
            said, mark = trial.status, "no answer"
        gold = run.items[trial.item]["answer"]
        click.echo(f"{trial.item} | {trial.arm} | {trial.model} | {said} | gold {gold} | {mark}")
        if reasoning := _what_was_written(trial):
            click.echo(textwrap.indent(re.sub(CONTROL_CODES, " ", reasoning), "    "))


def _what_was_written(trial: "Trial") -> str:
    """The analysis behind an answer. Where there is no answer, every reply and the reason."""
    if trial.status == "ok":
        return trial.output.get("analysis") or trial.output.get("text", "")
    replies = [call.reply.text for call in trial.calls]
    return "\n".join([*replies, f"({trial.error})"]).strip()


def _mystery_tables(run: "Run") -> list[object]:
    tables: list[object] = [studies.mysteries.accuracy_table(run)]
    if len({(trial.arm, trial.model) for trial in run.trials}) > 1:
        tables.append(caseeval.compare(run))
    return tables


@click.command("eval")
@click.argument("names", nargs=-1, required=True, metavar="TASKS...")
@with_options([*(own for own in SHARED if own is not DATASET), *UNTIMED])
@click.option(
    "--adapter", "adapters", multiple=True, help="Also run the first model with this LoRA adapter."
)
@click.option(
    "--checkpoints", type=Path, metavar="FOLDER", help="Also run a training run's models."
)
@click.option("--shots", type=int, help="Examples in a prompt; each task's own number by default.")
@click.option(
    "--data", type=Path, metavar="FOLDER", help="<task>/<split>.jsonl, in place of the hub."
)
@click.option("--chat", is_flag=True, help="Use each model's chat template.")
@OUT
def evaluate(
    names: tuple[str, ...],
    models: tuple[str, ...],
    provider: str | None,
    adapters: tuple[str, ...],
    checkpoints: Path | None,
    **settings: Any,
) -> None:
    """Run lm-evaluation-harness's tasks, by name or YAML file."""
    listed: list[Any] = specs(models, provider, "local") if models or not checkpoints else []
    if adapters and not listed:
        raise InputError("--adapter needs its base as --model.")
    listed += [caseeval.load_model(listed[0], adapter=own) for own in adapters]
    listed += caseeval.checkpoints(checkpoints) if checkpoints else []
    run = caseeval.evaluate(names_in(names), listed, **given(settings))
    finish(run, lambda run: [run, caseeval.leaderboard(run)])


COMMANDS = (evaluate, generate, preprocess, deterministic, sweep, tasks, benchmark, score, mystery)
