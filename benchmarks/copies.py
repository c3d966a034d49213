"""Altered copies of an image, as they turn up when datasets are passed around."""

import cv2
import numpy as np

CHANGES = ("resized", "recompressed", "cropped", "contrast", "all")


def altered(image, change, random):
    """A uint8 copy of an image in 0..1."""
    if change in ("cropped", "all"):
        top, bottom, left, right = (random.uniform(0, 0.08, 4) * np.repeat(image.shape, 2)).astype(int)
        image = image[top : image.shape[0] - bottom, left : image.shape[1] - right]
    if change in ("contrast", "all"):
        image = ((image ** random.uniform(0.6, 1.6) - 0.5) * random.uniform(0.7, 1.3) + 0.5).clip(0, 1)
    if change in ("resized", "all"):
        factor = random.uniform(0.4, 1.5)
        image = cv2.resize(
            image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
        )
    pixels = np.rint(255 * image.clip(0, 1)).astype(np.uint8)
    if change in ("recompressed", "all"):
        quality = int(random.integers(30, 90))
        pixels = cv2.imdecode(
            cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_GRAYSCALE
        )
    return pixels
