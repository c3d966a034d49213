"""A model with its input and every setting filled in, as it is stored. Nothing here imports Keras."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from cxrtool.anatomy import lungs
from cxrtool.decompositions.registry import METHODS
from cxrtool.models.registry import MODELS, STEADY_PENALTY, USERS_MODEL, ModelSpec
from cxrtool.models.weights import Backbone
from cxrtool.plugins import Plugin, is_plugin
from cxrtool.preprocessing.records import InputRecord
from cxrtool.records import Record
from cxrtool.settings import Settings
from cxrtool.training.schedule import Schedule

MOST_FOR_REGRESSIONS = 10_000  # Each finding has a logistic regression of its own, with all its images in memory.


class FrozenSettings(Record, frozen=True):
    grid: int
    head: Literal["linear", "rbf", "steady", "spots"]
    copies: int = 0
    penalty: float = STEADY_PENALTY
    patches: float = 1


class SvmSettings(Record, frozen=True):
    svm_layers: int
    svm_units: int


class Recipe(Record, frozen=True):
    """`settings` holds all that --set can change, a builder's own arguments too. The properties are its typed parts."""

    model: str
    version: int | str  # For the user's own model, its file's hash.
    protocol: Literal["grouped", "paper"]
    input: InputRecord
    settings: Settings
    backbones: tuple[Backbone, ...]

    def __post_init__(self) -> None:
        if not is_plugin(self.model) and self.model not in MODELS:
            raise ValueError(f"the model {self.model} is unknown here")
        self._part(FrozenSettings if self.is_frozen else Schedule)

    @property
    def spec(self) -> ModelSpec:
        return USERS_MODEL if is_plugin(self.model) else MODELS[self.model]

    @property
    def is_frozen(self) -> bool:
        """Whether only a head is fitted, on the features of pretrained backbones."""
        return bool(self.backbones) and not self.settings.get("finetune")

    @property
    def has_head(self) -> bool:
        return self.is_frozen or bool(self.spec.svm)

    @property
    def stage(self) -> str:
        return "heads" if self.is_frozen else "networks"

    @property
    def is_current(self) -> bool:
        """Whether its built-in model, method and segmenter are still at the versions that it names."""
        method = METHODS.get(self.input.method)
        is_method_current = method is None or method.version == self.input.version
        is_segmenter_current = self.input.segmenter in (None, lungs.VERSION)
        return (
            is_method_current and is_segmenter_current and (is_plugin(self.model) or self.spec.version == self.version)
        )

    @property
    def balance(self) -> bool:
        return bool(self.settings["balance"])

    @property
    def schedule(self) -> Schedule:
        return self._part(Schedule)

    @property
    def frozen(self) -> FrozenSettings:
        return self._part(FrozenSettings)

    @property
    def svm(self) -> SvmSettings:
        return self._part(SvmSettings)

    def patches_for(self, backbone: Backbone) -> float:
        """The share of them that it looks at. Only a transformer can leave some out, and only around the lungs."""
        can_leave_out = self.input.zones and self.input.region == "lungs" and backbone.spec.builder == "dinov2"
        return self.frozen.patches if can_leave_out else 1

    def on_the_lungs(self) -> Recipe:
        return replace(self, input=replace(self.input, region="lungs", segmenter=lungs.VERSION))

    def with_backbones(self, backbones: Iterable[Backbone]) -> Recipe:
        return replace(self, backbones=tuple(backbones))

    def plugin(self, trust: Iterable[str | Path]) -> Plugin | None:
        return Plugin.trusted(self.model, str(self.version), trust) if is_plugin(self.model) else None

    def _part[Part](self, shape: type[Part]) -> Part:
        return msgspec.convert(self.settings, shape, strict=False)
