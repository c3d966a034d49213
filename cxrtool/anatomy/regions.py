"""An X-ray's lungs alone, or all but its lungs, as a picture for a model."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from cxrtool.anatomy.kinds import Region
from cxrtool.anatomy.lungs import SIDE, Lungs
from cxrtool.imaging.resize import to_square

_GREY, _CONTRAST = 0.5, 0.2  # The mean and the standard deviation that the region is given.
MARGIN = 0.04  # Around the lungs, as a share of their height and width.
SOFTNESS = 1 / 112  # Of the region's edge, as a share of the picture's side.
CLEARANCE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11))
FEWEST_PIXELS = SIDE**2 // 100


@dataclass(frozen=True)
class View:
    """One region of one image."""

    region: Region
    lungs: Lungs

    def picture(self, image: np.ndarray, size: int) -> np.ndarray:
        rows, columns = (
            slice(each.start * len(image) // SIDE, -(-each.stop * len(image) // SIDE)) for each in self._box
        )
        part, weights = to_square(image[rows, columns], size), self.weights(size)
        return standardised(part, weights, cv2.GaussianBlur(weights, (0, 0), SOFTNESS * size), self.region)

    def weights(self, size: int) -> np.ndarray:
        """How much of each of the picture's pixels is in the region."""
        return to_square(self._mask[self._box].astype(np.float32), size)

    def placed(self, plane: np.ndarray) -> np.ndarray:
        """A map over the picture, as a map `(SIDE, SIDE)` over the whole image."""
        whole = np.zeros((SIDE, SIDE), np.float32)
        whole[self._box] = cv2.resize(plane, whole[self._box].shape[::-1])
        return whole

    @cached_property
    def _mask(self) -> np.ndarray:
        """Where there is next to nothing of the region, the whole image stands in for it."""
        lungs = self.lungs.mask.view(np.uint8)
        mask = lungs if self.region == "lungs" else 1 - cv2.dilate(lungs, CLEARANCE)
        return mask if np.count_nonzero(mask) >= FEWEST_PIXELS else np.ones_like(mask)

    @cached_property
    def _box(self) -> tuple[slice, slice]:
        left, top, width, height = cv2.boundingRect(self._mask) if self.region == "lungs" else (0, 0, SIDE, SIDE)
        return _widened(top, height), _widened(left, width)


def standardised(part: np.ndarray, weights: np.ndarray, fade: np.ndarray, region: Region) -> np.ndarray:
    """By the region's own pixels, and flat grey beyond it, so that the rest leaves no trace. It serves graphs too."""
    inside = (weights >= weights.max() / 2).astype(np.float32)
    centred = part - (part * inside).sum() / inside.sum()
    deviation = np.sqrt((centred * centred * inside).sum() / inside.sum())
    standard = (centred * (_CONTRAST / (deviation + 1e-4))).clip(-_GREY, _GREY)
    # The outside fades before its edge, so that no pixel of the lungs is left.
    return _GREY + standard * (fade if region == "lungs" else (2 * fade - 1).clip(0, 1) * weights)


def _widened(start: int, length: int) -> slice:
    margin = round(MARGIN * length)
    return slice(max(0, start - margin), min(SIDE, start + length + margin))
