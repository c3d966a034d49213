"""A table of a study file, whose lists are axes, as the runs that it stands for."""

import itertools
from collections.abc import Iterator
from typing import Any

from cxrtool.errors import UsageError
from cxrtool.options import flattened
from cxrtool.settings import Settings, show

_MOST_RUNS = 2000


def expand(defaults: Settings, given: Settings) -> Iterator[Settings]:
    """Each run's options."""
    options = {key: value for key, value in (defaults | given).items() if key != "set"}
    settings = dict(pair for table in (defaults, given) for pair in flattened(_settings_of(table)))
    # An axis is known by whether it is a setting, and by its key.
    axes = {(False, key): [value] if _is_one_value(key, value) else value for key, value in options.items()}
    axes |= {(True, key): value if isinstance(value, list) else [value] for key, value in settings.items()}
    for (_, key), values in axes.items():
        if not values:
            raise UsageError(f"{key} = []: an empty list makes no runs.")
    for number, values in enumerate(itertools.product(*axes.values())):
        if number == _MOST_RUNS:
            raise UsageError(f"The grid is over the limit of {_MOST_RUNS:,} runs.")
        chosen = dict(zip(axes, values))
        run = {key: value for (is_setting, key), value in chosen.items() if not is_setting}
        if run.get("name"):
            varied = [show(value) for axis, value in chosen.items() if len(axes[axis]) > 1 and axis[1] != "name"]
            run["name"] = "-".join([str(run["name"]), *varied]).replace(",", "-")
        yield {**run, "set": {key: value for (is_setting, key), value in chosen.items() if is_setting}}


def _settings_of(table: Settings) -> Settings:
    settings = table.get("set", {})
    if not isinstance(settings, dict):
        raise UsageError(f"set = {settings!r}: it must be a table, as in set.dropout = 0.2.")
    return settings


def _is_one_value(key: str, value: Any) -> bool:
    """Modes and classes are lists themselves, so their axis is a list of lists."""
    if not isinstance(value, list) or key in ("evaluate", "map"):
        return True
    if key == "modes":
        return all(isinstance(item, int) for item in value)
    return key == "classes" and not any(isinstance(item, list) for item in value)
