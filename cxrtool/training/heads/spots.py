"""A head that looks for a small lesion: it scores each patch of a slice, and the slice gets its best patch's score.

Features that are pooled over a whole slice hardly show a nodule, even when the slices that have one are known.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SpotHead:
    """Its features are those of all the patches, one after the other."""

    detectors: np.ndarray  # (channels, classes)
    bias: np.ndarray
    is_focal: np.ndarray  # For each class. One that is not gets the mean of the patches.

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> SpotHead:
        return cls(arrays["detectors"], arrays["bias"], arrays["is_focal"])

    def arrays(self) -> dict[str, np.ndarray]:
        return vars(self)

    def logits(self, features: np.ndarray) -> np.ndarray:
        scores = self._scores(features)
        return np.where(self.is_focal, scores.max(1), scores.mean(1)) + self.bias

    def slopes(self, features: np.ndarray, mix: np.ndarray) -> np.ndarray:
        scores = self._scores(features)
        shares = np.where(self.is_focal, scores == scores.max(1, keepdims=True), 1.0)
        return (shares / shares.sum(1, keepdims=True) * mix[:, None] @ self.detectors.T).reshape(features.shape)

    def _scores(self, features: np.ndarray) -> np.ndarray:
        """`(N, patches, classes)`. New images are rounded as the cached ones were."""
        patches = features.astype(np.float16, copy=False).astype(np.float32).reshape(-1, len(self.detectors))
        return (patches @ self.detectors.astype(np.float32)).reshape(
            -1, features.shape[1] // len(self.detectors), len(self.bias)
        )
