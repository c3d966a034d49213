import cv2
import numpy as np

from cxrtool.decompositions import spectral
from cxrtool.errors import UsageError
from cxrtool.settings import require


def homomorphic(
    images: np.ndarray,
    *,
    clahe: bool = True,
    clip_limit: float = 2.0,
    tiles: int = 4,
    filter: bool = True,
    cutoff: float = 4.0,
    low_gain: float = 0.5,
    high_gain: float = 1.5,
) -> np.ndarray:
    """George's CLAHE, then a homomorphic filter. Either half can be switched off.

    The filter is exp(IFFT(H FFT(log(1 + 255 I)))), stretched to 0..1, where
    H = low_gain + (high_gain - low_gain) (1 - exp(-D^2 / 2 cutoff^2)) and D is in cycles per image.
    """
    require(clip_limit > 0, "clip_limit", clip_limit, "above 0")
    require(1 <= tiles <= 64, "tiles", tiles, "from 1 to 64")
    require(cutoff > 0, "cutoff", cutoff, "above 0")
    require(0 <= low_gain <= 5, "low_gain", low_gain, "from 0 to 5")
    require(0 <= high_gain <= 5, "high_gain", high_gain, "from 0 to 5")
    if images.max() > 2:  # Clipping would leave only white.
        raise UsageError(f"homomorphic needs images in 0..1, but these reach {images.max():g}.")
    images = images.clip(0, 1)
    if clahe:
        equaliser = cv2.createCLAHE(clip_limit, (tiles, tiles))
        images = np.stack([equaliser.apply(image) for image in np.rint(255 * images).astype(np.uint8)]) / np.float32(
            255
        )
    return (filtered(images, cutoff, low_gain, high_gain) if filter else images)[..., None]


def filtered(images: np.ndarray, cutoff: float, low_gain: float, high_gain: float) -> np.ndarray:
    distance = np.hypot(spectral.frequencies(images.shape[1])[:, None], spectral.frequencies(images.shape[2]))
    gain = low_gain + (high_gain - low_gain) * (1 - np.exp(-0.5 * (distance / cutoff) ** 2))
    logarithm = np.log1p(255 * images)
    # An offset is lost in the stretch, and would only add to the rounding.
    logarithm -= logarithm.max((1, 2), keepdims=True)
    logarithm = spectral.Filters(gain[None], *images.shape[1:])(logarithm)[..., 0]
    images = np.exp(logarithm - logarithm.max((1, 2), keepdims=True))
    images -= images.min((1, 2), keepdims=True)
    return images / np.maximum(images.max((1, 2), keepdims=True), 1e-2)  # A flat image has only rounding to stretch.
