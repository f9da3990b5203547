"""The `caseeval` command: arguments in, one library call, a table out. Commands import what they need."""

from typing import Any

import click

from caseeval import __version__
from caseeval.cli import notebooks, results, studies
from caseeval.errors import InputError, StorageError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, StorageError) as error:
            click.echo(f"caseeval: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt:
            click.echo(
                "\ncaseeval: interrupted. Finished calls are stored; the same command resumes.",
                err=True,
            )
            ctx.exit(1)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(__version__)
def main() -> None:
    """Did this change really make my LLM better?

    Exit status: 0 for a complete run, 1 for an incomplete one, 2 for bad input.
    """


for _command in (*notebooks.COMMANDS, *studies.COMMANDS, *results.COMMANDS):
    main.add_command(_command)
