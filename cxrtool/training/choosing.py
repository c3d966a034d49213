"""From the user's options to a recipe, with every mistake named."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cxrtool.decompositions.method import Method
from cxrtool.errors import UsageError
from cxrtool.messages import listing, note_once, spoken
from cxrtool.models.finding import Found, find_backbone
from cxrtool.models.registry import MODELS, USERS_MODEL, ModelSpec
from cxrtool.models.weights import Backbone
from cxrtool.options import split_list
from cxrtool.plugins import Plugin, is_plugin
from cxrtool.preprocessing.options import as_region
from cxrtool.preprocessing.preprocessor import Preprocessor
from cxrtool.records import plain
from cxrtool.settings import Settings, keyword_defaults, require, resolve, show
from cxrtool.training import schedule
from cxrtool.training.options import RecipeOptions
from cxrtool.training.recipe import Recipe

_MOST_COPIES = 3  # The kernel head's memory grows with their square.
_SCHEDULE: Settings = plain(schedule.Schedule())


@dataclass(frozen=True)
class Chosen:
    """A recipe names the user's files only by their hashes, so their paths stand beside it."""

    recipe: Recipe
    code_files: tuple[str, ...]
    weight_files: tuple[Path | None, ...]  # For each backbone, unless its weights are on Hugging Face.


def choose(options: RecipeOptions) -> Chosen:
    plugin = Plugin.named(options.model) if is_plugin(options.model) else None
    if plugin is None and options.model not in MODELS:
        raise UsageError(
            f"There is no model {options.model!r}. Choose {', '.join(MODELS)}, or your own as file.py:function."
        )
    spec, model = (USERS_MODEL, plugin.label) if plugin else (MODELS[options.model], options.model)
    arguments = keyword_defaults(plugin.load()) if plugin else spec.network
    defaults = {**_SCHEDULE, "balance": True, "size": spec.size, **spec.training, **arguments, **spec.svm}
    if options.protocol == "paper":
        defaults |= {**(schedule.PLAIN if spec.paper else {}), "balance": False, **spec.paper}

    method, settings = _method_and_settings(model, options.input or spec.input, defaults, options.settings)
    size = settings.pop("size")
    require(spec.smallest <= size <= 1024, "size", size, f"from {spec.smallest} to 1024 pixels")
    schedule.check(settings)
    if plugin is None:
        _check_network(spec, settings, size)

    own_size = size if "size" in options.settings else None
    found = _backbones(settings, own_size) if spec.pretrained else []
    backbones = tuple(each.backbone for each in found)
    size = _size_for(backbones, own_size) if backbones else size
    zones = "pooling" in spec.network and _has_zones(settings, options.settings)
    recipe = Recipe(
        model,
        plugin.digest if plugin else spec.version,
        "paper" if options.protocol == "paper" else "grouped",
        Preprocessor(method, size, _modes(options.modes, method, size), as_region(options.region), zones).record,
        _in_use(model, settings, options.settings) if spec.pretrained else settings,
        backbones,
    )
    return Chosen(
        recipe, tuple(each.path for each in (plugin, method.plugin) if each), tuple(each.file for each in found)
    )


def _method_and_settings(model: str, input: str, defaults: Settings, given: Settings) -> tuple[Method, Settings]:
    """The input's parameters may be set with or without `input.` before them."""
    parameters = Method.named(input).parameters
    prefixed = {f"input.{key}": value for key, value in parameters.items()}
    given = {f"input.{key}" if key in parameters and key not in defaults else key: given[key] for key in given}
    settings = resolve(defaults | prefixed, given, f"{model} on {input}")
    return Method.named(input, {key: settings.pop(f"input.{key}") for key in parameters}), settings


def _has_zones(settings: Settings, given: Settings) -> bool:
    """To set a grid is to ask for one."""
    wants_grid = settings.pop("pooling") == "grid" or ("grid" in given and "pooling" not in given)
    return not wants_grid and not settings["finetune"]


def _in_use(model: str, settings: Settings, given: Settings) -> Settings:
    """A pretrained model has a use for either the head's settings or the schedule's."""
    unused = {"head", "copies", "penalty", "patches"} if settings["finetune"] else {*_SCHEDULE, "dropout"}
    if not settings["finetune"] and (ignored := sorted(unused & set(given))):
        note_once(f"{model} is frozen, so it ignores {listing(ignored)}. To train it whole, add --set finetune=true.")
    unused |= {"patches"} if settings.get("patches") == 1 else set()  # None is then left out.
    return {key: value for key, value in settings.items() if key not in unused}


def _modes(given: Sequence[str], method: Method, size: int) -> tuple[int, ...]:
    made = method.components(size)
    if not given:
        return tuple(range(1, made + 1 - method.spec.residue))
    chosen: set[int] = set()
    for item in split_list(given):
        ends = [end.strip() for end in item.split("-")]
        if len(ends) > 2 or not all(map(str.isdecimal, ends)) or int(ends[0]) > int(ends[-1]):
            raise UsageError(f"--modes {show(given)}: give numbers or ranges, as in 3,4 or 1-5.")
        for end in map(int, ends):
            if not 1 <= end <= made:
                makes = f"modes 1 to {made}" if made > 1 else "only mode 1"
                raise UsageError(f"--modes {show(given)}: {method.name} makes {makes}, so there is no mode {end}.")
        chosen.update(range(int(ends[0]), int(ends[-1]) + 1))
    require(bool(chosen), "modes", given, "numbers or ranges, as in 3,4 or 1-5")
    return tuple(sorted(chosen))


def _check_network(spec: ModelSpec, settings: Settings, size: int) -> None:
    for key in [*spec.network, *spec.svm]:
        value = settings[key]
        if choices := spec.choices.get(key):
            settings[key] = next((each for each in choices if each.lower() == value.lower()), value)
            require(settings[key] in choices, key, value, spoken(choices, joiner="or"))
        elif key == "dropout":
            require(0 <= value < 1, key, value, "at least 0 and below 1")
        elif key == "patches":
            require(0 < value <= 1, key, value, "above 0 and at most 1")
        elif key == "copies":
            require(0 <= value <= _MOST_COPIES, key, value, f"from 0 to {_MOST_COPIES}")
        elif np.issubdtype(np.asarray(value).dtype, np.number):
            require(np.size(value) > 0 and np.min(value) > 0, key, value, "above 0")
    if "widths" in settings:
        require(
            size >> len(settings["widths"]) > 0,
            "widths",
            settings["widths"],
            f"a shorter list, because each width halves the image of {size} pixels",
        )
    require(not (spec.pretrained and settings["search"]), "search", settings["search"], "0 for a pretrained model")


def _backbones(settings: Settings, size: int | None) -> list[Found]:
    names, weights = settings.pop("backbone"), settings.pop("weights")
    weights = weights if any(weights) else [""] * len(names)
    require(len(weights) == len(names), "weights", weights, f"one for each backbone: {show(names)}")
    require(len(names) == 1 or not settings["finetune"], "backbone", names, "a single one for fine-tuning")
    found = [find_backbone(name, own, size) for name, own in zip(names, weights)]
    specs = [each.backbone.spec for each in found]
    require(not (settings["finetune"] and specs[0].is_onnx), "finetune", True, "false for an ONNX file")
    if settings["head"] == "spots":
        require(
            len(found) == 1 and not settings.get("copies"), "head", "spots", "used with one backbone, and no copies"
        )
        gives_vector = len(specs[0].arguments.get("output", ())) == 1
        require(not gives_vector, "head", "spots", "used with a backbone that gives a feature map")
    return found


def _size_for(backbones: Sequence[Backbone], given: int | None) -> int:
    """The user's, or else the one that the backbones were made for."""
    sizes = sorted({each.spec.size for each in backbones}) if given is None else [given]
    if len(sizes) > 1:
        raise UsageError(f"The backbones are for images of {spoken(list(map(str, sizes)))} pixels. Choose with --size.")
    for each in backbones:
        require(sizes[0] % each.spec.patch == 0, "size", sizes[0], f"a multiple of {each.spec.patch} for {each.name}")
    return sizes[0]
