import numpy as np


def raw(images: np.ndarray) -> np.ndarray:
    """The image itself, as one component."""
    return images[..., None].copy()
