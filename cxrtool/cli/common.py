"""Options and output that the commands share."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cxrtool.errors import UsageError

if TYPE_CHECKING:
    from cxrtool.store.dataset import Dataset
    from cxrtool.store.workspace import Workspace


def options(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    if value:
        context.obj[option.name] = value


def command(function: Callable[..., None]) -> click.Command:
    """A command that also takes --workspace and --json after its name."""
    made = click.command()(function)
    shared: dict[str, Any] = {"callback": _remember, "expose_value": False}
    made.params += [
        click.Option(["--workspace"], type=Path, hidden=True, **shared),
        click.Option(["--json"], is_flag=True, help="Print the result as one JSON object.", **shared),
    ]
    return made


def list_option(name: str, help: str, metavar: str = "A,B") -> Callable[[Any], Any]:
    def split(context: click.Context, option: click.Parameter, values: Sequence[str]) -> list[str]:
        if not values:
            return []
        from cxrtool.sources.selection import split_list

        return split_list(values)

    return click.option(name, multiple=True, metavar=metavar, callback=split, help=help)


def _pairs(context: click.Context, option: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise UsageError(f"--set {value}: write it as KEY=VALUE.")
    return {key.strip(): text.strip() for key, _, text in (value.partition("=") for value in values)}


dataset_option = click.option("--dataset", metavar="NAME", help="May be left out when there is one.")
set_option = click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", callback=_pairs, help="A setting.")
trust_option = click.option(
    "--trust", multiple=True, type=Path, metavar="FILE.py", help="Your own code, if the run needs it."
)


def workspace_path() -> Path | None:
    return click.get_current_context().obj["workspace"]


def workspace(only_reading: bool = False) -> Workspace:
    from cxrtool.store.workspace import Workspace

    opened = Workspace.open(workspace_path())
    return click.get_current_context().with_resource(opened.for_reading()) if only_reading else opened


def open_dataset(name: str | None, besides: str | None = None, within: Workspace | None = None) -> Dataset:
    from cxrtool.store.dataset import Dataset

    within = within or workspace()
    others = [known for known in within.names("datasets").all() if known != besides]
    name = name or (others[0] if len(others) == 1 else None)
    return Dataset.named(within, name)


def emit(result: dict[str, Any], *text: str) -> None:
    as_json = click.get_current_context().obj["json"]
    click.echo(json.dumps(_strict(result)) if as_json else "\n".join(filter(None, text)))


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Counts are aligned right, and text left."""
    body = list(rows)
    numeric = [bool(body) and all(isinstance(row[at], int) for row in body) for at in range(len(header))]
    lines = [header, *([f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in body)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width) for cell, width, right in zip(line, widths, numeric)
        ).rstrip()
        for line in lines
    )


def _strict(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
