"""What the commands that call a model share: their flags, and how they end."""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from caseeval import workspace

if TYPE_CHECKING:
    from caseeval.runs.run import Run

INCOMPLETE = 1  # exit statuses
BAD_INPUT = 2
COUNT = click.IntRange(min=1)
SPENDING = (
    click.option("--base-url", help="Overrides a hosted provider's address."),
    click.option("--max-cost", type=float, help="A cap in USD, with the label's earlier spend."),
    click.option("--dry-run", is_flag=True, help="Only estimate calls, tokens and cost."),
    click.option("--offline", is_flag=True, help="Use only stored replies and downloaded models."),
)
PARALLEL = click.option("--parallel", type=COUNT, help="Calls at once, per model.")
DATASET = click.option("--dataset", help="A file of your own, in place of the built-in set.")
SHARED = (
    click.option(
        "--model",
        "models",
        multiple=True,
        help="PROVIDER:MODEL, or preset:original-12. Repeatable.",
    ),
    click.option("--provider", help="The provider, when --model is a bare model id."),
    DATASET,
    click.option("--limit", type=COUNT, help="How many items."),
    click.option("--label", help="Saves the run as reports/LABEL.json."),
    click.option(
        "--overwrite",
        is_flag=True,
        help="Replace another run under this label; time a timed run again.",
    ),
    *SPENDING,
    click.option("--repeats", type=COUNT, help="Independent samples of each trial."),
)
BATCH = click.option(
    "--batch", is_flag=True, help="Use the provider's batch API: half the price, within a day."
)
UNTIMED = (
    BATCH,
    click.option(
        "--stop",
        type=click.Choice(["when-clear"]),
        help="Stop each arm once its comparison is decided, or is unlikely to be.",
    ),
    PARALLEL,
    click.option("--parallel-models", type=COUNT, help="Models at once; all by default."),
    click.option("--temperature", type=float),
    click.option("--max-tokens", type=COUNT),
    click.option("--seed", type=int),
    click.option("--scheduler", metavar="ADDRESS", help="Run on a Dask cluster."),
)


def with_options(options: Sequence[Callable[..., Any]]) -> Callable[..., Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def run_file(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    """Checks a flag that names a run file."""
    if path and path.suffix != ".json":
        raise click.BadParameter("a run file must end in .json.")
    return path


def names_in(entries: Sequence[str]) -> list[str]:
    """The values of a flag that may be repeated, or hold a list with commas."""
    return [name.strip() for entry in entries for name in entry.split(",")]


def specs(models: Sequence[str], provider: str | None, default: str) -> list[str]:
    """The models that --model and --provider name, each as `load_model` takes it."""
    names = names_in(models)
    if not provider:
        return names or [default]
    if not names:
        return [f"{provider}:"]
    prefixes = (f"{provider}:", "preset:")
    return [name if name.startswith(prefixes) else f"{provider}:{name}" for name in names]


def given(settings: dict[str, Any]) -> dict[str, Any]:
    """The flags that were set. The others keep the library's defaults."""
    return {name: value for name, value in settings.items() if value is not None}


def finish(run: "Run", tables: Callable[["Run"], Iterable[object]]) -> None:
    """Print a study's tables, or the run itself if it has no results, and set the exit status."""
    has_results = not run.estimate and len(run.unfinished) < len(run.trials)
    for table in tables(run) if has_results else [run]:
        click.echo(f"{table!r}\n")
    if run.path:
        click.echo(f"Saved {workspace.shown(run.path)}.", err=True)
    if not run.complete and not run.estimate:
        sys.exit(INCOMPLETE)
