"""Options, each declared once as a field of a dataclass. The command line, study files and Python all read that."""

import csv
import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from cxrtool.errors import UsageError
from cxrtool.settings import show

_KINDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    Path: "a path",
    dict: "a table of settings",
}


@dataclass(frozen=True)
class Option:
    default: Any
    help: str
    metavar: str | None = None
    shown: str | None = None  # The default in words, where it is not a value.
    positional: bool = False
    commas: bool = False  # One text may hold several items.
    least: int | None = None
    most: int | None = None
    bare: Any = None  # What it means when it is given without a value.
    alias: str | None = None
    # These come from the field.
    name: str = ""
    kind: type = str
    is_list: bool = False

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def is_required(self) -> bool:
        return self.default is dataclasses.MISSING

    @property
    def default_in_words(self) -> str:
        is_telling = self.default and not self.is_required
        return self.shown or (show(self.default) if is_telling else "")

    def checked(self, value: Any) -> Any:
        """The value in the field's own type."""
        if not self.is_list:
            return self._item(value)
        if isinstance(value, Mapping):
            value = [f"{key}={show(item)}" for key, item in value.items()]
        elif isinstance(value, str) and self.commas:
            value = split_list([value])
        elif isinstance(value, str) or not isinstance(value, Iterable):
            value = [value]
        return tuple(map(self._item, value))

    def _item(self, value: Any) -> Any:
        if value is True and self.bare is not None:
            return self.bare
        item = _as_kind(value, self.kind)
        if item is None:
            raise UsageError(f"{self.name} = {value!r}: it must be {_KINDS[self.kind]}.")
        if (self.least is not None and item < self.least) or (self.most is not None and item > self.most):
            rule = f"at least {self.least}" if self.most is None else f"from {self.least} to {self.most}"
            raise UsageError(f"{self.flag} {item}: it must be {rule}.")
        return item


def option(default: Any, help: str, **details: Any) -> Any:
    """A field that users set. Its annotation is bool, int, float, str, Path, a tuple of one of those, or a dict."""
    metadata = {"option": Option(default, help, **details)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def argument(help: str, default: Any = dataclasses.MISSING, **details: Any) -> Any:
    """An option that is given by its position."""
    return option(default, help, positional=True, **details)


def declared(group: type) -> dict[str, Option]:
    """A dataclass's options by name, with those of the dataclasses that it holds."""
    return {each.name: each for each in _options_of(group)}


def build[Group](group: type[Group], given: Mapping[str, Any]) -> Group:
    """The dataclass, from values as users give them. None stands for the default."""
    options = declared(group)
    known = options | {each.alias: each for each in options.values() if each.alias}
    if unknown := [key for key in given if key not in known]:
        raise UsageError(f"There is no key {unknown[0]!r}. The keys are: {', '.join(sorted(options))}.")
    values = {known[key].name: known[key].checked(value) for key, value in given.items() if value is not None}
    for each in options.values():
        if each.is_required and values.get(each.name, ()) == ():
            raise UsageError(f"{each.name} must be given. {each.help}")
    return _assemble(group, values)


def split_list(values: Iterable[str]) -> list[str]:
    """The items of repeated, comma-separated options. CSV quotes protect a comma."""
    return [item.strip() for row in csv.reader(values, skipinitialspace=True) for item in row if item.strip()]


def _fields(group: Any) -> tuple[Any, ...]:
    return dataclasses.fields(group)


def _options_of(group: type) -> Iterator[Option]:
    for field in _fields(group):
        if "option" not in field.metadata:
            yield from _options_of(field.type)
            continue
        kind = field.type
        if isinstance(kind, UnionType):
            (kind,) = set(get_args(kind)) - {NoneType}
        is_list = get_origin(kind) is tuple
        kind = get_args(kind)[0] if is_list else get_origin(kind) or kind
        yield dataclasses.replace(field.metadata["option"], name=field.name, kind=kind, is_list=is_list)


def _assemble[Group](group: type[Group], values: Mapping[str, Any]) -> Group:
    own = {field.name: values[field.name] for field in _fields(group) if field.name in values}
    held = {field.name: _assemble(field.type, values) for field in _fields(group) if "option" not in field.metadata}
    return group(**own | held)


def _as_kind(value: Any, kind: type) -> Any:
    """None if it is of another kind."""
    if kind is dict:
        return _as_settings(value)
    if isinstance(value, bool) or kind is bool:
        return value if isinstance(value, bool) and kind is bool else None
    if isinstance(value, str | os.PathLike):
        return kind(os.fspath(value)) if kind in (str, Path) else None
    if isinstance(value, Integral):  # A class or a mode may be named by a number.
        return kind(value) if kind is not Path else None
    if isinstance(value, Real):
        return float(value) if kind is float else None
    is_numbers = isinstance(value, list | tuple) and all(isinstance(item, Real) for item in value)
    return show(value) if is_numbers and kind is str else None


def _as_settings(value: Any) -> dict[str, Any] | None:
    if isinstance(value, Mapping):
        return dict(flattened(value))
    pairs = [value] if isinstance(value, str) else value
    if not isinstance(pairs, list | tuple) or not all(isinstance(pair, str) for pair in pairs):
        return None
    for pair in pairs:
        if "=" not in pair:
            raise UsageError(f"--set {pair}: write it as KEY=VALUE.")
    return {key.strip(): text.strip() for key, _, text in (pair.partition("=") for pair in pairs)}


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings under dotted names, as in input.sigma."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
