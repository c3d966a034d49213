"""A model with its input and every setting filled in. Nothing here imports Keras."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool.decompositions.table import Method
from cxrtool.errors import UsageError
from cxrtool.messages import listing, note
from cxrtool.models.table import BACKBONES, MODELS, OWN, Listed
from cxrtool.plugins import Plugin, is_plugin
from cxrtool.settings import Settings, keyword_defaults, require, resolve, show
from cxrtool.store.keys import file_digest
from cxrtool.training import schedule

PROTOCOLS = ("grouped", "paper")
_MOST_COPIES = 3  # The kernel head's memory grows with their square.


@dataclass(frozen=True)
class Input:
    method: Method
    size: int
    modes: tuple[int, ...]

    def record(self) -> dict[str, Any]:
        return {**self.method.record(), "size": self.size, "modes": list(self.modes)}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], trust: Iterable[str | Path] = ()) -> Input:
        return cls(Method.from_record(record, trust), record["size"], tuple(record["modes"]))


def prepare(components: np.ndarray, normalisation: Mapping[str, Sequence[float]] | None) -> np.ndarray:
    """A network's input: standardised channels, or for a pretrained one their sum, stretched to 0..1."""
    if normalisation:
        mean, deviation = (np.array(normalisation[part], np.float32) for part in ("mean", "deviation"))
        return (components - mean) / deviation
    image = components.sum(-1, keepdims=True)
    image -= image.min((1, 2), keepdims=True)
    return image / np.maximum(image.max((1, 2), keepdims=True), np.float32(1e-6))


@dataclass(frozen=True)
class Recipe:
    model: str
    protocol: str
    input: Input
    settings: Settings
    backbones: tuple[dict[str, str], ...] = ()  # Each has a `name`, and in `weights` a hub name or a file's digest.
    plugin: Plugin | None = None

    @property
    def listed(self) -> Listed:
        return OWN if self.plugin else MODELS[self.model]

    @property
    def frozen(self) -> bool:
        return self.listed.pretrained and not self.settings["finetune"]

    @property
    def plugin_files(self) -> list[str]:
        return [plugin.path for plugin in (self.plugin, self.input.method.plugin) if plugin]

    def record(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "version": self.plugin.digest if self.plugin else self.listed.version,
            "protocol": self.protocol,
            "input": self.input.record(),
            "settings": self.settings,
            "backbones": list(self.backbones),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any], trust: Sequence[str]) -> Recipe:
        model = record["model"]
        plugin = Plugin.trusted(model, record["version"], trust) if is_plugin(model) else None
        source = Input.from_record(record["input"], trust)
        return cls(model, record["protocol"], source, record["settings"], tuple(record["backbones"]), plugin)


def choose(
    model: str, input: str | None, modes: Sequence[str], protocol: str, given: Mapping[str, Any]
) -> tuple[Recipe, dict[str, Path]]:
    """The recipe for the user's choices, and the weights files that they named, by digest."""
    plugin = Plugin.named(model) if is_plugin(model) else None
    if plugin is None and model not in MODELS:
        raise UsageError(f"There is no model {model!r}. Choose {', '.join(MODELS)}, or your own as file.py:function.")
    protocol = "grouped" if protocol == "default" else protocol
    if protocol not in PROTOCOLS:
        raise UsageError(f"--protocol {protocol}: choose {' or '.join(PROTOCOLS)}.")
    listed, model = (OWN, plugin.label) if plugin else (MODELS[model], model)
    own = keyword_defaults(plugin.load()) if plugin else listed.network
    defaults = {**schedule.DEFAULTS, "balance": True, "size": listed.size, **listed.training, **own, **listed.svm}
    if protocol == "paper":
        defaults |= {**(schedule.PLAIN if listed.paper else {}), "balance": False, **listed.paper}

    input = input or listed.input
    parameters = Method.named(input).parameters
    aliases = {f"input.{key}": value for key, value in parameters.items()}
    given = {f"input.{key}" if key in parameters and key not in defaults else key: given[key] for key in given}
    settings = resolve(defaults | aliases, given, f"{model} on {input}")
    method = Method.named(input, {key: settings.pop(f"input.{key}") for key in parameters})
    size = settings.pop("size")
    require(listed.smallest <= size <= 1024, "size", size, f"from {listed.smallest} to 1024 pixels")
    schedule.check(settings)
    if plugin is None:
        _check_network(listed, settings, size)

    files: dict[str, Path] = {}
    backbones = tuple(_backbones(settings, size, files)) if listed.pretrained else ()
    if listed.pretrained and settings["finetune"]:
        settings = {key: value for key, value in settings.items() if key not in ("head", "copies")}
    elif listed.pretrained:
        unused = {*schedule.DEFAULTS, "dropout"}
        if ignored := sorted(unused & set(given)):
            note(f"{model} is frozen, so it has no use for {listing(ignored)}. To train it, --set finetune=true.")
        settings = {key: value for key, value in settings.items() if key not in unused}
    return Recipe(model, protocol, Input(method, size, _modes(modes, method, size)), settings, backbones, plugin), files


def _modes(given: Sequence[str], method: Method, size: int) -> tuple[int, ...]:
    made = method.components(size)
    if not given:
        return tuple(range(1, made + 1 - method.listed.residue))
    chosen: set[int] = set()
    for item in given:
        ends = [end.strip() for end in item.split("-")]
        if len(ends) > 2 or not all(map(str.isdecimal, ends)) or int(ends[0]) > int(ends[-1]):
            raise UsageError(f"--modes {show(given)}: give numbers or ranges, as in 3,4 or 1-5.")
        for end in map(int, ends):
            if not 1 <= end <= made:
                makes = f"modes 1 to {made}" if made > 1 else "only mode 1"
                raise UsageError(f"--modes {show(given)}: {method.name} makes {makes}, so there is no mode {end}.")
        chosen.update(range(int(ends[0]), int(ends[-1]) + 1))
    return tuple(sorted(chosen))


def _check_network(listed: Listed, settings: Settings, size: int) -> None:
    for key in [*listed.network, *listed.svm]:
        value = settings[key]
        if key == "dropout":
            require(0 <= value < 1, key, value, "at least 0 and below 1")
        elif key == "variant":
            settings[key] = value.upper()
            require(settings[key] in tuple("ABCD"), key, value, "A, B, C or D")
        elif key == "copies":
            require(0 <= value <= _MOST_COPIES, key, value, f"from 0 to {_MOST_COPIES}")
        elif key == "head":
            require(value in ("linear", "rbf"), key, value, "linear or rbf")
        elif key not in ("backbone", "weights") and not isinstance(value, bool):
            require(np.size(value) > 0 and np.min(value) > 0, key, value, "above 0")
    if "widths" in settings:
        require(
            size >> len(settings["widths"]) > 0, "widths", settings["widths"], f"shorter, as each halves {size} pixels"
        )
    require(not (listed.pretrained and settings["search"]), "search", settings["search"], "0 for a pretrained model")


def _backbones(settings: Settings, size: int, files: dict[str, Path]) -> Iterable[dict[str, str]]:
    names, weights = settings.pop("backbone"), settings.pop("weights")
    weights = weights if any(weights) else [""] * len(names)
    require(len(weights) == len(names), "weights", weights, f"one for each backbone: {show(names)}")
    require(len(names) == 1 or not settings["finetune"], "backbone", names, "a single one for fine-tuning")
    for given, source in zip(names, weights):
        plain = "".join(filter(str.isalnum, given.lower()))
        name = next((name for name in BACKBONES if name.replace("_", "") == plain), "")
        require(bool(name), "backbone", given, f"one of {', '.join(BACKBONES)}")
        require(size % BACKBONES[name].patch == 0, "size", size, f"a multiple of {BACKBONES[name].patch} for {name}")
        path = Path(source).expanduser()
        if path.is_file():
            source = file_digest(path)
            files[source] = path
        elif source and (source.count("/") != 1 or source.startswith(("/", ".", "~")) or path.suffix == ".safetensors"):
            raise UsageError(
                f"weights={source}: there is no such file. Name a safetensors file, or a hub's owner/model."
            )
        yield {"name": name, "weights": source or BACKBONES[name].hub}
