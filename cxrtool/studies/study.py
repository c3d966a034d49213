"""A study file. Reading it checks it."""

import tomllib
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cxrtool.analysis.options import Matching
from cxrtool.errors import CxrError, UsageError
from cxrtool.ingestion.options import IngestOptions
from cxrtool.models.registry import BACKBONES
from cxrtool.options import build, option
from cxrtool.plugins import is_plugin
from cxrtool.runs.options import RunOptions
from cxrtool.runs.plan import Plan
from cxrtool.settings import Settings, show
from cxrtool.studies.grid import expand

_PARTS = ("datasets", "defaults", "runs")


@dataclass(frozen=True, kw_only=True)
class _RunTable:
    run: RunOptions
    evaluate: tuple[str, ...] = option((), "The datasets to score the run on.")
    matching: Matching


@dataclass(frozen=True)
class Cell:
    """One run of the grid, and the datasets to evaluate it on."""

    dataset: str | None
    plan: Plan
    evaluate: tuple[str, ...]
    matching: Matching


@dataclass(frozen=True)
class Study:
    name: str
    datasets: dict[str, IngestOptions]
    cells: list[Cell]


def read_study(path: Path) -> Study:
    try:
        document = tomllib.loads(unicodedata.normalize("NFC", path.read_text("utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise UsageError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    with located(str(path)):
        if unknown := [key for key in document if key not in _PARTS]:
            raise UsageError(f"There is no key {unknown[0]!r}. The keys are: {', '.join(_PARTS)}.")
        if not document.get("runs") or not isinstance(document["runs"], list):
            raise UsageError("It has no [[runs]], written with two brackets.")
        listed, defaults = _table(document.get("datasets", {})), _options(document.get("defaults", {}))
    datasets, cells = {}, []
    for name, given in listed.items():
        with located(f"{path}, [datasets.{name}]"):
            datasets[name] = _dataset(_options(given), path.parent)
    for number, given in enumerate(document["runs"], 1):
        with located(f"{path}, [[runs]] {number}"):
            for options in expand(defaults, _options(given)):
                table = build(_RunTable, options)
                plan = Plan.checked(_with_paths(table.run, path.parent))
                others = [name for name in datasets if name not in table.evaluate]
                trained_on = [table.run.dataset] if table.run.dataset or not others else others
                cells += [Cell(name, plan, table.evaluate, table.matching) for name in trained_on]
    return Study(path.stem, datasets, cells)


@contextmanager
def located(where: str) -> Iterator[None]:
    try:
        yield
    except CxrError as error:
        raise type(error)(f"{where}: {error}") from None


def _table(value: Any) -> Settings:
    if not isinstance(value, dict):
        raise UsageError(f"{value!r} must be a table of keys and values.")
    return value


def _options(table: Any) -> Settings:
    return {key.replace("-", "_"): value for key, value in _table(table).items()}


def _beside(folder: Path, name: str | Path) -> Path:
    """Paths are relative to the study file."""
    return folder / Path(name).expanduser()


def _beside_if_there(folder: Path, name: str) -> str:
    """What is not there may be a name, as of a table inside a source."""
    return str(_beside(folder, name)) if name and _beside(folder, name).exists() else name


def _dataset(given: Settings, folder: Path) -> IngestOptions:
    if not given.get("sources"):
        raise UsageError('It needs sources, as in sources = ["images.zip"].')
    options = build(IngestOptions, given)
    labels = tuple(_beside_if_there(folder, name) for name in options.choices.labels)
    sources = tuple(_beside(folder, source) for source in options.sources)
    return replace(options, sources=sources, choices=replace(options.choices, labels=labels))


def _with_paths(run: RunOptions, folder: Path) -> RunOptions:
    def located_code(name: str) -> str:
        return str(_beside(folder, name)) if is_plugin(name) else name

    def located_backbone(name: str) -> str:
        source, colon, cut = name.strip().partition(":")
        return name if source in BACKBONES else _beside_if_there(folder, source) + colon + cut

    given, settings = run.recipe, dict(run.recipe.set)
    if "weights" in settings:
        settings["weights"] = [_beside_if_there(folder, name) for name in show(settings["weights"]).split(",")]
    if "backbone" in settings:
        settings["backbone"] = [located_backbone(name) for name in show(settings["backbone"]).split(",")]
    model, input = located_code(given.model), given.input and located_code(given.input)
    return replace(run, recipe=replace(given, model=model, input=input, set=settings))
