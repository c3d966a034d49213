"""A click command for each function of the API, made from its options."""

import inspect
import json
import math
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

from cxrtool.api.options import COMMANDS
from cxrtool.errors import PartlyFailed
from cxrtool.options import Option, declared, split_list

_TYPES = {int: click.INT, float: click.FLOAT, Path: click.Path(path_type=Path, readable=False)}


def json_flag() -> click.Option:
    return click.Option(["--json", "as_json"], is_flag=True, help="Print the result as one JSON object.")


def parameter(option: Option, hidden: bool = False) -> click.Parameter:
    """It has no default of its own, so the option's one declaration decides."""
    kind = _TYPES.get(option.kind, click.STRING)
    help = f"{option.help}  [default: {option.default_in_words}]" if option.default_in_words else option.help
    if option.positional:
        count = -1 if option.is_list else 1
        return click.Argument([option.name], option.is_required, help, type=kind, nargs=count, metavar=option.metavar)
    flags = [option.name, option.flag, *([f"--{option.alias}"] if option.alias else [])]
    if option.kind is bool:
        return click.Option(flags, is_flag=True, help=option.help)
    bare = {"is_flag": False, "flag_value": option.bare} if option.bare else {}
    multiple = option.is_list or option.kind is dict
    return click.Option(flags, type=kind, multiple=multiple, metavar=option.metavar, help=help, hidden=hidden, **bare)


def make_command(name: str, shared: Option) -> click.Command:
    """`shared` is --workspace. It and --json may come before or after the command's name."""
    options = declared(COMMANDS[name])

    def run(workspace: Path | None, as_json: bool, **typed: Any) -> None:
        before = click.get_current_context().find_root().params
        given = {
            key: split_list(value) if options[key].commas else value for key, value in typed.items() if value != ()
        }
        if shared.name in options:
            given[shared.name] = workspace or before[shared.name]
        try:
            _show(resolve_name(f"cxrtool.api.{name}:{name}")(**given), as_json or before["as_json"])
        except PartlyFailed as error:
            _show(error.outcome, as_json or before["as_json"])
            raise

    parameters = [parameter(each) for each in options.values() if each.name != shared.name]
    parameters += [parameter(shared, hidden=True), json_flag()]
    return click.Command(name, callback=run, params=parameters, help=inspect.getdoc(COMMANDS[name]))


def _show(outcome: Any, as_json: bool) -> None:
    click.echo(json.dumps(_without_nan(outcome.to_dict())) if as_json else outcome.for_terminal())


def _without_nan(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
