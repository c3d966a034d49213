"""A study file: datasets, and a grid of runs on them. Reading it checks it."""

import itertools
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cxrtool.errors import CxrError, UsageError
from cxrtool.imaging.formats import parse_window
from cxrtool.plugins import is_plugin
from cxrtool.settings import show
from cxrtool.sources.choices import Choices
from cxrtool.sources.selection import split_list
from cxrtool.stages import ingest, train

_NUMBER = (int, float)
_DATASET_KEYS: dict[str, Any] = {
    **dict.fromkeys(("sources", "labels", "classes", "where", "map"), (list, str)),
    **dict.fromkeys(("file_column", "label_column", "patient_column", "window"), str),
    **dict.fromkeys(("label_pattern", "patient_pattern"), str),
    **dict.fromkeys(("folder_labels", "separate_patients", "skip_bad"), bool),
    "blank": (str, int),
    "size": int,
    "per_class": (int, str),
}
_RUN_KEYS: dict[str, Any] = {
    **dict.fromkeys(("name", "dataset", "model", "input", "protocol", "split", "positive"), str),
    **dict.fromkeys(("folds", "repeats", "epochs", "size", "search", "seed", "split_seed"), int),
    "holdout": _NUMBER,
    "modes": (list, str, int),
    "classes": (list, str),
    "set": dict,
    "evaluate": (list, str),
    "map": (list, str),
    "separate_patients": bool,
}
_MOST_RUNS = 2000


@dataclass(frozen=True)
class Cell:
    """One run of the grid, and the datasets to evaluate it on."""

    dataset: str | None
    plan: train.Plan
    evaluate: Sequence[str]
    renames: Sequence[str]
    separate_patients: bool


@dataclass(frozen=True)
class Study:
    name: str
    datasets: dict[str, ingest.Request]
    cells: list[Cell]


def read(path: Path) -> Study:
    try:
        document = tomllib.loads(unicodedata.normalize("NFC", path.read_text("utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise UsageError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    with located(str(path)):
        _check(document, {"datasets": dict, "defaults": dict, "runs": list})
        if not document.get("runs"):
            raise UsageError("It has no [[runs]].")
    datasets, cells = {}, []
    for name, given in document.get("datasets", {}).items():
        with located(f"{path}, [datasets.{name}]"):
            datasets[name] = _dataset(_check(given, _DATASET_KEYS), path.parent)
    for number, given in enumerate(document["runs"], 1):
        with located(f"{path}, [[runs]] {number}"):
            for choice in _grid(document.get("defaults", {}), _check(given, dict.fromkeys(_RUN_KEYS, object))):
                targets = [name for name in datasets if name not in _listed(choice.get("evaluate", []))]
                for name in [choice["dataset"]] if "dataset" in choice else targets or [None]:
                    cells.append(_cell(name, _check(choice, _RUN_KEYS), path.parent))
    return Study(path.stem, datasets, cells)


@contextmanager
def located(where: str) -> Iterator[None]:
    try:
        yield
    except CxrError as error:
        raise type(error)(f"{where}: {error}") from None


def _check(table: Any, types: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise UsageError(f"It must be a table, with keys such as {next(iter(types))}.")
    table = {key.replace("-", "_"): value for key, value in table.items()}
    for key, value in table.items():
        if key not in types:
            raise UsageError(f"There is no key {key!r}. The keys are: {', '.join(sorted(types))}.")
        if not isinstance(value, types[key]) or (isinstance(value, bool) and types[key] not in (bool, object)):
            kinds = {
                int: "a whole number",
                str: "text in quotes",
                bool: "true or false",
                dict: "a table",
                _NUMBER: "a number",
            }
            raise UsageError(f"{key} = {value!r}: it must be {kinds.get(types[key], 'a list')}.")
    return table


def _listed(value: Any) -> list[str]:
    return [str(item) for item in value] if isinstance(value, list) else [str(value)]


def _beside(folder: Path, name: str, always: bool = False) -> str:
    """Paths are relative to the study file. What is not there may be a name, as of a table inside a source."""
    path = folder / Path(name).expanduser()
    return str(path) if always or (name and path.exists()) else name


def _dataset(given: dict[str, Any], folder: Path) -> ingest.Request:
    if not given.get("sources"):
        raise UsageError('It needs sources, as in sources = ["images.zip"].')
    sources = [Path(_beside(folder, name, always=True)) for name in _listed(given.pop("sources"))]
    own = {key: given.pop(key) for key in ("size", "skip_bad") if key in given}
    per_class, window = given.pop("per_class", None), parse_window(given.pop("window", "lung"))
    given |= {key: _listed(given.get(key, [])) for key in ("where", "map")}
    given["labels"] = [_beside(folder, name) for name in _listed(given.get("labels", []))]
    if "blank" in given:
        given["blank"] = str(given["blank"])
    given["classes"] = _classes(given.get("classes", []))
    return ingest.Request(
        sources, Choices(**given), per_class=None if per_class is None else str(per_class), window=window, **own
    )


def _classes(value: Any) -> list[str]:
    return split_list([value]) if isinstance(value, str) else _listed(value)


def _grid(defaults: dict[str, Any], given: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A list is an axis. Modes and classes are lists themselves, so theirs is a list of lists."""
    defaults = _check(defaults, dict.fromkeys(_RUN_KEYS, object))
    tables = [_check({"set": each.get("set", {})}, _RUN_KEYS)["set"] for each in (defaults, given)]
    settings = dict(pair for table in tables for pair in _flat(table))
    axes: dict[tuple[str, str], list[Any]] = {}
    for group, table in (("", {**defaults, **given}), ("set", settings)):
        for key, value in table.items():
            whole = not isinstance(value, list) or (not group and _is_one_value(key, value))
            axes[group, key] = [value] if whole else value
            if not axes[group, key]:
                raise UsageError(f"{key} = []: an empty list makes no runs.")
    axes.pop(("", "set"), None)
    for number, values in enumerate(itertools.product(*axes.values())):
        if number == _MOST_RUNS:
            raise UsageError(f"The grid is over the limit of {_MOST_RUNS:,} runs.")
        chosen = dict(zip(axes, values))
        choice = {key: value for (group, key), value in chosen.items() if not group}
        if choice.get("name"):
            varied = [show(value) for axis, value in chosen.items() if len(axes[axis]) > 1 and axis[1] != "name"]
            choice["name"] = "-".join([str(choice["name"]), *varied]).replace(",", "-")
        yield {**choice, "set": {key: value for (group, key), value in chosen.items() if group}}


def _is_one_value(key: str, items: list[Any]) -> bool:
    if key == "modes":
        return all(isinstance(item, int) for item in items)
    return key in ("evaluate", "map") or (key == "classes" and not any(isinstance(item, list) for item in items))


def _flat(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _cell(dataset: str | None, choice: dict[str, Any], folder: Path) -> Cell:
    given = {
        key: value for key, value in choice.items() if key not in ("dataset", "evaluate", "map", "separate_patients")
    }
    settings = {**given.pop("set"), **{key: given.pop(key) for key in ("epochs", "size", "search") if key in given}}
    if "weights" in settings:
        settings["weights"] = [_beside(folder, name) for name in show(settings["weights"]).split(",")]
    given |= {
        key: _beside(folder, given[key], always=True) for key in ("model", "input") if is_plugin(given.get(key, ""))
    }
    given |= {"modes": split_list(_listed(given.get("modes", []))), "classes": _classes(given.get("classes", []))}
    plan = train.Plan.checked(train.Request(settings=settings, **given))
    return Cell(
        dataset,
        plan,
        _listed(choice.get("evaluate", [])),
        _listed(choice.get("map", [])),
        choice.get("separate_patients", False),
    )
