import cv2
import numpy as np

from cxrtool.settings import require


def gaussian(images: np.ndarray, *, sigma: float = 1.0) -> np.ndarray:
    """Le's smoothing: a Gaussian of `sigma` pixels, cut off at four sigmas, with mirrored edges."""
    require(0 < sigma <= 100, "sigma", sigma, "above 0 and at most 100 pixels")
    width = 2 * int(4 * sigma + 0.5) + 1
    return np.stack(
        [cv2.GaussianBlur(image, (width, width), sigma, borderType=cv2.BORDER_REFLECT) for image in images]
    )[..., None]
