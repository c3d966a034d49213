"""What pixels say about a file's role: whether it is a mask, and whether it repeats another picture."""

import cv2
import numpy as np

from cxrtool.imaging.levels import to_float
from cxrtool.imaging.resize import to_square

_MOST_REGIONS = 8
_THUMBNAIL = 64


def is_mask(pixels: np.ndarray) -> bool:
    """A few flat regions; or two, with the blur and ripples that resizing and JPEG leave along their edge."""
    step = max(1, min(pixels.shape) // 48)
    sample = pixels[::step, ::step]
    used = np.flatnonzero(np.bincount(sample.ravel()))
    if len(used) <= _MOST_REGIONS and len(np.unique(pixels)) <= _MOST_REGIONS:
        return True
    white = int(used[-1])
    if np.mean((sample < 0.02 * white) | (sample > 0.98 * white)) < 0.8:
        return False
    between = ((pixels > 0.15 * white) & (pixels < 0.85 * white)).astype(np.uint8)
    bright = (pixels > white / 2).astype(np.uint8)
    edge = cv2.morphologyEx(bright, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    return not (between > edge).any() and 4 * int(between.sum()) < int(bright.sum())


def similarity(first: np.ndarray, second: np.ndarray) -> float:
    """How well two pictures' detail agrees, from 0 to 1, whatever their sizes, contrast and polarity."""
    size = min(_THUMBNAIL, *first.shape, *second.shape)
    one, other = (_detail(to_square(to_float(pixels), size)) for pixels in (first, second))
    return abs(float(np.vdot(one, other)))


def _detail(image: np.ndarray) -> np.ndarray:
    detail = image - cv2.GaussianBlur(image, (0, 0), 2)
    return detail / (np.linalg.norm(detail) + 1e-9)
