"""From a function of an options record to one that takes the options as arguments."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cxrtool.api.options import COMMANDS
from cxrtool.errors import UsageError
from cxrtool.options import Option, build, declared
from cxrtool.store.workspace import Workspace


def command[Outcome](function: Callable[[Any], Outcome]) -> Callable[..., Outcome]:
    """The function has its command's name. Its docstring follows the parameters, which come from the options."""
    name, group = function.__name__, COMMANDS[function.__name__]
    options = declared(group)

    def call(*arguments: Any, **keywords: Any) -> Outcome:
        by_position = _by_name(name, options.values(), arguments)
        if twice := by_position.keys() & keywords.keys():
            raise UsageError(f"{name} got {twice.pop()} both by its position and by its name.")
        return function(build(group, _with_names_for_objects(by_position | keywords)))

    parameters = "\n".join(f"{each.name}\n    {_help(each)}" for each in options.values())
    parts = inspect.getdoc(group), f"Parameters\n----------\n{parameters}", inspect.getdoc(function)
    call.__name__, call.__qualname__, call.__module__ = name, name, function.__module__
    call.__doc__ = "\n\n".join(filter(None, parts))
    call.__signature__ = _signature(options.values())  # type: ignore[attr-defined]
    return call


def _by_name(command: str, options: Iterable[Option], arguments: Sequence[Any]) -> dict[str, Any]:
    """A list takes all the arguments that remain."""
    given, left = {}, list(arguments)
    for each in (each for each in options if each.positional):
        if left and each.is_list and len(left) > 1:
            given[each.name], left = left, []
        elif left:
            given[each.name] = left.pop(0)
    if left:
        raise UsageError(
            f"{command} has no place for {left[0]!r}. Give it by name; help(cxrtool.{command}) lists them."
        )
    return given


def _with_names_for_objects(given: Mapping[str, Any]) -> dict[str, Any]:
    """A dataset or a run may stand for its name, and then brings its workspace."""
    roots: set[Path] = set()

    def name_of(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [name_of(item) for item in value]
        if isinstance(getattr(value, "workspace", None), Workspace):
            roots.add(value.workspace.root.resolve())
            return value.name
        return value

    named = {key: name_of(value) for key, value in given.items()}
    if roots and named.get("workspace"):
        roots.add(Path(named["workspace"]).resolve())
    if len(roots) > 1:
        raise UsageError(f"These belong to different workspaces: {' and '.join(map(str, sorted(roots)))}.")
    return named | {"workspace": roots.pop()} if roots else named


def _help(option: Option) -> str:
    return f"{option.help} Default: {option.default_in_words}." if option.default_in_words else option.help


def _signature(options: Iterable[Option]) -> inspect.Signature:
    parameters = []
    for each in sorted(options, key=lambda each: (not each.positional, each.name == "workspace")):
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD if each.positional else inspect.Parameter.KEYWORD_ONLY
        default = inspect.Parameter.empty if each.is_required else each.default
        parameters.append(inspect.Parameter(each.name, kind, default=default))
    return inspect.Signature(parameters)
