"""A decomposition with its parameters, ready to call."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from cxrtool.decompositions.registry import METHODS, USERS_METHOD, MethodSpec
from cxrtool.errors import CxrError, UsageError
from cxrtool.plugins import Plugin, is_plugin
from cxrtool.settings import Settings, keyword_defaults, resolve


@dataclass(frozen=True)
class Method:
    """A decomposition with all its parameters filled in."""

    name: str
    parameters: Settings
    plugin: Plugin | None = None

    @classmethod
    def named(cls, name: str, given: Mapping[str, Any] | None = None) -> Method:
        plugin = Plugin.named(name) if is_plugin(name) else None
        if plugin is None and name not in METHODS:
            raise UsageError(
                f"There is no method {name!r}. Choose {', '.join(METHODS)}, or your own as file.py:function."
            )
        name = plugin.label if plugin else name
        return cls(
            name, resolve(keyword_defaults(plugin.load() if plugin else _function(name)), given or {}, name), plugin
        )

    @classmethod
    def recorded(cls, name: str, version: int | str, parameters: Settings, trust: Iterable[str | Path]) -> Method:
        """The method that a saved run used."""
        if is_plugin(name):
            return cls(name, parameters, Plugin.trusted(name, str(version), trust))
        if name not in METHODS or METHODS[name].version != version:
            raise CxrError(f"This run needs version {version} of the method {name}. Upgrade cxrtool.")
        return cls(name, parameters)

    @property
    def spec(self) -> MethodSpec:
        return USERS_METHOD if self.plugin else METHODS[self.name]

    @property
    def version(self) -> int | str:
        return self.plugin.digest if self.plugin else self.spec.version

    def components(self, size: int) -> int:
        """How many components it makes. Asking also checks the parameters."""
        return self(np.linspace(0, 1, size * size, dtype=np.float32).reshape(1, size, size)).shape[-1]

    def __call__(self, images: np.ndarray) -> np.ndarray:
        if self.plugin is None:
            return _function(self.name)(images, **self.parameters)
        # One image a call: statistics over a batch would carry test images into training.
        parts = [np.asarray(self.plugin.call(image[None].copy(), **self.parameters), np.float32) for image in images]
        for part in parts:
            if part.ndim not in (3, 4) or part.shape[:3] != (1, *images.shape[1:]) or part.shape != parts[0].shape:
                raise CxrError(
                    f"{self.name} must map (N, H, W) to (N, H, W, C), but gave {part.shape} for {images[:1].shape}."
                )
            if not np.isfinite(part).all():
                raise CxrError(f"{self.name} gave values that are infinite or not a number.")
        return np.concatenate(parts).reshape(*images.shape, -1)


def _function(name: str) -> Any:
    return resolve_name(f"cxrtool.decompositions.{name}:{name}")
