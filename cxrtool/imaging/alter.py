"""The same picture as another hospital might have framed and saved it."""

import cv2
import numpy as np

from cxrtool.imaging.resize import to_square

_MOST_CUT = 0.12  # Of each side.
_FRAMED = 0.4  # The share of copies that get a black frame in place of the cut, and so are not enlarged.
_MOST_LOG_GAMMA = 0.35
_LEAST_SCALE = 0.7
_LEAST_QUALITY = 70


def altered(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A square image in 0..1 with its tone changed, its edges cut or blacked out, and its detail coarsened."""
    size = len(image)
    toned = image ** np.float32(np.exp(random.uniform(-_MOST_LOG_GAMMA, _MOST_LOG_GAMMA)))
    top, bottom, left, right = (random.uniform(0, _MOST_CUT, 4) * size).astype(int)
    cut = toned[top : size - bottom, left : size - right]
    framed = np.pad(cut, ((top, bottom), (left, right))) if random.random() < _FRAMED else cut
    small = to_square(framed, round(size * random.uniform(_LEAST_SCALE, 1)))
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(_LEAST_QUALITY, 101))]
    _, saved = cv2.imencode(".jpg", np.rint(255 * small).astype(np.uint8), quality)
    return to_square(np.asarray(cv2.imdecode(saved, cv2.IMREAD_GRAYSCALE), np.float32) / 255, size)
