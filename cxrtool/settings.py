"""Named parameters: defaults, overridden by text from the command line or by values from a study file."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

from cxrtool.errors import UsageError

Settings = dict[str, Any]

_SWITCHES = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def keyword_defaults(function: Callable[..., Any]) -> Settings:
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not inspect.Parameter.empty}


def resolve(defaults: Mapping[str, Any], given: Mapping[str, Any], owner: str) -> Settings:
    """Every default, replaced where given by a value of the default's type."""
    for key in given:
        if key not in defaults:
            known = f"Its settings are: {', '.join(sorted(defaults))}." if defaults else "It has none."
            raise UsageError(f"{owner} has no setting {key!r}. {known}")
    resolved = {}
    for key, default in defaults.items():
        value = given.get(key, default)
        try:
            resolved[key] = _convert(value, default)
        except ValueError, TypeError, KeyError:
            raise UsageError(
                f"{key}={show(value)}: {owner} expects {_kind(default)}, as in {key}={show(default)}."
            ) from None
    return resolved


def require(condition: bool, key: str, value: Any, rule: str) -> None:
    if not condition:
        raise UsageError(f"{key}={show(value)}: it must be {rule}.")


def show(value: Any) -> str:
    """A value as one would type it after --set."""
    if isinstance(value, list | tuple):
        return ",".join(show(item) for item in value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _convert(value: Any, default: Any) -> Any:
    if default is None:
        return value
    if isinstance(default, list | tuple):
        if isinstance(value, str):
            value = [item.strip() for item in value.strip("[]()").split(",")]
        items = value if hasattr(value, "__iter__") else [value]
        return [_convert(item, default[0] if default else None) for item in items]
    if isinstance(default, bool):
        return _SWITCHES[str(value).lower()]
    if isinstance(default, int | float):
        number = float(value)
        if not math.isfinite(number) or (isinstance(default, int) and not number.is_integer()):
            raise ValueError(value)
        return type(default)(number)
    return show(value)


def _kind(default: Any) -> str:
    kinds = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
    return kinds.get(type(default), "a list with commas")
