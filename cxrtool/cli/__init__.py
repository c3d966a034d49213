"""The command line: it parses, calls a function of the API, and prints."""

import gc
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

import click

from cxrtool import __version__
from cxrtool.api.options import COMMANDS, InWorkspace
from cxrtool.cli.commands import json_flag, make_command, parameter
from cxrtool.errors import CxrError, UsageError, explain
from cxrtool.options import declared

_WORKSPACE = declared(InWorkspace)["workspace"]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return make_command(cmd_name, _WORKSPACE) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (CxrError, OSError, MemoryError) as error:
            click.echo(f"Error: {explain(error)}", err=True)
            ctx.exit(2 if isinstance(error, UsageError) else 1)
        except KeyboardInterrupt:
            raise click.ClickException(
                "Interrupted. Finished work is kept, so run the same command to resume."
            ) from None


@click.group(
    cls=_Commands,
    params=[parameter(_WORKSPACE), json_flag()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__)
def main(workspace: Path | None, as_json: bool) -> None:
    """Cross-validated studies of chest X-ray and CT classifiers. For research, not diagnosis.

    A first study takes four commands: ingest your images, audit them, train a model, and write the report.
    To learn about a command, add --help after its name.
    """


def _keep_interrupts(unraisable: Any) -> None:
    """Python drops a Ctrl-C that lands in a finaliser or a weak reference's callback, so it is sent again."""
    if unraisable.exc_type is KeyboardInterrupt:
        again = threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT))
        again.daemon = True
        again.start()
    else:
        sys.__unraisablehook__(unraisable)


def run() -> None:
    """The entry point of a process that is the command line and nothing else."""
    os.environ["CXRTOOL_COMMAND_LINE"] = "1"
    sys.unraisablehook = _keep_interrupts
    gc.set_threshold(50_000)  # A short command is mostly imports, whose objects all stay.
    try:
        main(prog_name="cxrtool")
    finally:
        gc.freeze()  # Collecting the libraries' objects at exit takes up to a second.
