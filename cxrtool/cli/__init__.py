"""The command line. A command's module parses, calls a stage and prints; it imports the stage only when it runs."""

import gc
import os
import signal
import sys
import threading
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from cxrtool import __version__
from cxrtool.errors import DISK_FULL, CxrError, UsageError

COMMANDS = (
    *("ingest", "decompose", "train", "report", "audit", "evaluate", "predict", "export"),
    *("sweep", "fetch", "demo", "status", "clean"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"cxrtool.cli.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (CxrError, OSError, MemoryError) as error:
            click.echo(f"Error: {explain(error)}", err=True)
            ctx.exit(2 if isinstance(error, UsageError) else 1)
        except KeyboardInterrupt:
            raise click.ClickException("Interrupted. Finished work is kept: the same command resumes.") from None


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return f"The disk is full ({error.strerror}). Free some space, then run the same command, which resumes."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory. Try a smaller --size."
    return str(error) if isinstance(error, CxrError | OSError) else f"{type(error).__name__}: {error}"


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option(
    "--workspace", type=Path, metavar="DIR", help="Where a study is kept. [default: CXRTOOL_WORKSPACE or work]"
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@click.version_option(__version__)
@click.pass_context
def main(context: click.Context, workspace: Path | None, as_json: bool) -> None:
    """Cross-validated studies of chest X-ray and CT classifiers. For research, not diagnosis.

    A study is four commands: ingest, decompose, train, report.
    """
    context.obj = {"workspace": workspace, "json": as_json}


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
    try:
        main(prog_name="cxrtool")
    finally:
        gc.freeze()  # Collecting TensorFlow's objects at exit takes most of a second.
