"""The `caseeval` command: arguments in, one library call, a table out.

The commands here are for the workspace, its notebooks, and trying a model out.
Each command imports what it needs when it is run, so that `--help` is quick.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from caseeval import __version__, workspace
from caseeval.cli import analysis, studies
from caseeval.cli.analysis import AS_JSON
from caseeval.cli.options import BAD_INPUT, INCOMPLETE, given
from caseeval.errors import InputError, StorageError, require

WIDTH = 72  # of the column of details


class _Commands(click.Group):
    """Ends an error that a user can mend with one line and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, StorageError) as error:
            click.echo(f"caseeval: {error}", err=True)
            ctx.exit(BAD_INPUT if isinstance(error, InputError) else INCOMPLETE)
        except KeyboardInterrupt:
            click.echo("caseeval: interrupted.", err=True)
            ctx.exit(INCOMPLETE)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(__version__)
def main() -> None:
    """Did this change really make my LLM better?

    Exit status: 0 for a complete run, 1 for an incomplete one, 2 for bad input.
    """


for _command in (*studies.COMMANDS, *analysis.COMMANDS):
    main.add_command(_command)


def _work_in(_context: click.Context, _option: click.Parameter, name: str | None) -> None:
    if name:
        os.environ[workspace.SUBFOLDER] = workspace.file_name(name)


INTO = click.option(
    "--into",
    metavar="NAME",
    callback=_work_in,
    expose_value=False,
    help="Use reports/NAME and figures/NAME.",
)


@main.command()
@click.argument("names", nargs=-1, metavar="[NN]...")
@click.option(
    "-p",
    "--parameter",
    "pairs",
    nargs=2,
    multiple=True,
    metavar="NAME VALUE",
    help="For each notebook that has it.",
)
@click.option(
    "-f", "--parameters-file", type=Path, help="YAML with a line per parameter; -p overrides it."
)
@click.option("--model", "models", multiple=True, help="Short for -p model; repeat it for several.")
@INTO
def notebooks(
    names: tuple[str, ...],
    pairs: tuple[tuple[str, str], ...],
    parameters_file: Path | None,
    models: tuple[str, ...],
) -> None:
    """Run notebooks through papermill into reports/."""
    from caseeval.notebooks import execute

    given = execute.read_parameters(parameters_file) if parameters_file else {}
    given.update(pairs)
    if models:
        given["model"] = ",".join(models)
    failures = execute.run_notebooks(names, given)
    for failure in failures:
        click.echo(failure, err=True)
    index = workspace.shown(workspace.reports() / "index.html")
    click.echo(f"Open {index} for the notebooks, runs and figures.")
    if failures:
        sys.exit(INCOMPLETE)


@main.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), metavar="DIR")
def init(folder: Path) -> None:
    """Make a workspace with the notebooks and data."""
    from caseeval.notebooks import start_workspace

    start_workspace(folder)
    click.echo(f"Made a workspace in {folder.resolve()}.")
    click.echo("Run `caseeval lab` or `caseeval notebooks` there.")


@main.command(context_settings={"ignore_unknown_options": True})
@click.argument("options", nargs=-1, type=click.UNPROCESSED, metavar="[JUPYTER OPTIONS]")
def lab(options: tuple[str, ...]) -> None:
    """Open the workspace in JupyterLab."""
    require("jupyterlab", "lab")
    from caseeval.notebooks.lab import open_lab

    open_lab(options)


@main.command()
@click.option(
    "--reports/--no-reports",
    default=True,
    help="Also write each missing or outdated report and notebook page, and the index.",
)
@INTO
@AS_JSON
def runs(reports: bool, as_json: bool) -> None:
    """List the workspace's runs: date, models, size, cost, verdict and report."""
    from caseeval.pages import run_list

    listed = run_list.entries(write_reports=reports)
    if as_json:
        rows = [{name: getattr(entry, name) for name in run_list.COLUMNS} for entry in listed]
        click.echo(json.dumps(rows, indent=1))
    else:
        click.echo(run_list.as_text(listed))
    if reports and workspace.reports().is_dir():
        for path in sorted(workspace.reports().glob("[!.]*.ipynb")):
            if not path.with_suffix(".html").exists():
                from caseeval.notebooks.export import export

                with suppress(ValueError):  # It is no notebook.
                    export(path)
        click.echo(f"Open {workspace.shown(run_list.write_index(listed))} for them all.", err=True)


@main.command()
@click.argument("model")
@click.option("--base-url", help="Overrides a hosted provider's address.")
@click.option("--wire", type=click.Choice(["chat", "responses"]), help="Which of OpenAI's APIs.")
@click.option(
    "--timeout", type=click.FloatRange(min=0, min_open=True), default=60, help="Seconds a call."
)
@AS_JSON
def check(
    model: str, base_url: str | None, wire: str | None, timeout: float, as_json: bool
) -> None:
    """Make up to five tiny calls, and say what works: key, text, tools, schema, scores, price.

    Exit status: 0 if all that MODEL offers works, 1 if anything fails, 2 if its key is missing.
    """
    from tabulate import tabulate

    from caseeval.models import load_model
    from caseeval.models.check import Checkup
    from caseeval.models.hosted.model import Hosted

    loaded = load_model(model, base_url)
    if isinstance(loaded, Hosted):
        loaded = load_model(model, base_url, timeout=timeout, **given({"wire": wire}))
    elif wire or base_url:
        raise InputError(f"{loaded.name} has no server. Leave out --base-url and --wire.")
    loaded.prepare(offline=False)
    checkup = Checkup(loaded)
    rows = [vars(finding) for finding in checkup.findings()]
    if as_json:
        click.echo(json.dumps({"model": loaded.name, "checks": rows, "notes": checkup.notes}))
    else:
        table = tabulate(rows, "keys", maxcolwidths=[None, None, WIDTH], disable_numparse=True)
        click.echo("\n".join([loaded.name, table, *checkup.notes]))
    if any(row["result"] == "fails" for row in rows):
        sys.exit(INCOMPLETE)
