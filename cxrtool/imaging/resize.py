import cv2
import numpy as np


def to_square(image: np.ndarray, size: int) -> np.ndarray:
    """Stretch to `size` x `size`. Padding would paint the aspect ratio, and often the label, into the image."""
    height, width = image.shape
    if min(height, width) >= size:
        return cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)
    # OpenCV averages areas only when neither side grows, so shrink first and enlarge after.
    shrunk = cv2.resize(image, (min(width, size), min(height, size)), interpolation=cv2.INTER_AREA)
    return cv2.resize(shrunk, (size, size), interpolation=cv2.INTER_LINEAR)


def to_squares(images: np.ndarray, size: int) -> np.ndarray:
    return np.stack([to_square(image, size) for image in images])
