"""The features of the lungs-removed control: a frozen backbone's, of X-rays whose lungs are blanked."""

import numpy as np

from cxrtool.decompositions.method import Method
from cxrtool.errors import CxrError
from cxrtool.execution import workers
from cxrtool.execution.features import build_features
from cxrtool.models.obtaining import downloaded, keep
from cxrtool.models.registry import BACKBONES
from cxrtool.models.weights import Backbone
from cxrtool.preprocessing.components import ComponentCache
from cxrtool.preprocessing.contents import are_frontal_x_rays, remember_kinds
from cxrtool.preprocessing.features import FeatureCache
from cxrtool.preprocessing.preprocessor import Preprocessor
from cxrtool.store.dataset import Dataset
from cxrtool.store.workspace import Workspace

_NAME, _SIZE, _GRID = "efficientnet_b0_mid", 128, 2
_HUB = BACKBONES[_NAME].hub
# One revision for good, so that every report's control is the same, and is found again without a network.
_BACKBONE = Backbone(_NAME, f"{_HUB}@1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a")


def applies_to(dataset: Dataset) -> bool:
    return are_frontal_x_rays(remember_kinds(dataset))


def obstacle(workspace: Workspace) -> str:
    """Gets the weights. Without them the rest of a report is still worth having, so this says what is wrong."""
    try:
        if not _BACKBONE.entry(workspace).exists():
            keep(_BACKBONE, *downloaded(_BACKBONE.weights), workspace)
    except CxrError:
        return f"The lungs-removed control is missing, as {_HUB} could not be downloaded from Hugging Face."
    return ""


def keys(dataset: Dataset) -> list[str]:
    return [entry.key for entry in _cache(dataset).entries()]


def features(dataset: Dataset) -> np.ndarray:
    cache = _cache(dataset)
    if not cache.is_complete:
        cache.components.build()
        build_features([cache], "Lungs-removed control", workers.choose_gpus("auto"))
    return cache.load()


def _cache(dataset: Dataset) -> FeatureCache:
    outside = Preprocessor(Method.named("raw"), _SIZE, (1,), "outside")
    return FeatureCache(ComponentCache(dataset, outside), _BACKBONE, _GRID)
