"""Cross-validated studies of chest X-ray and CT classifiers. For research, not diagnosis."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that the command line starts at once.
_EXPORTS = {
    "read_image": "cxrtool.imaging.picture",
    "decompose": "cxrtool.decompositions.apply",
    "load_dataset": "cxrtool.store.dataset",
    "load_run": "cxrtool.stages.model",
    "CxrError": "cxrtool.errors",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'cxrtool' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)
