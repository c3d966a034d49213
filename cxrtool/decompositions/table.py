"""Every decomposition, by name. Raise a version whenever its method's output changes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from cxrtool.errors import CxrError, UsageError
from cxrtool.plugins import Plugin, is_plugin
from cxrtool.settings import Settings, keyword_defaults, resolve


@dataclass(frozen=True)
class Listed:
    version: int
    size: int = 64
    slow: bool = False  # Worth a process a core.
    residue: bool = False  # The last component is left out unless --modes names it.


METHODS = {
    "raw": Listed(1),
    "ewt": Listed(1),
    "emd": Listed(1, size=224, slow=True, residue=True),
    "homomorphic": Listed(1),
    "gaussian": Listed(1),
    "dwt": Listed(1),
}
_OWN = Listed(0, slow=True)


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
    def from_record(cls, record: Mapping[str, Any], trust: Iterable[str | Path] = ()) -> Method:
        name, version = record["method"], record["version"]
        if is_plugin(name):
            return cls(name, record["parameters"], Plugin.trusted(name, version, trust))
        if name not in METHODS or METHODS[name].version != version:
            raise CxrError(f"This run needs version {version} of the method {name}. Upgrade cxrtool.")
        return cls(name, record["parameters"])

    @property
    def listed(self) -> Listed:
        return _OWN if self.plugin else METHODS[self.name]

    def record(self) -> dict[str, Any]:
        version = self.plugin.digest if self.plugin else self.listed.version
        return {"method": self.name, "version": version, "parameters": self.parameters}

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
                raise CxrError(f"{self.name} gave values that are not finite.")
        return np.concatenate(parts).reshape(*images.shape, -1)


def _function(name: str) -> Any:
    return resolve_name(f"cxrtool.decompositions.{name}:{name}")
