"""Grey levels: uint8 or uint16 over their whole range, or float32 in 0..1."""

import numpy as np

from cxrtool.errors import UnreadableImage


def to_float(pixels: np.ndarray) -> np.ndarray:
    return pixels / np.float32(np.iinfo(pixels.dtype).max)


def to_16_bits(pixels: np.ndarray) -> np.ndarray:
    return pixels * np.uint16(257) if pixels.dtype == np.uint8 else pixels


def stretch(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """uint16 levels, linear from `black` to `white` and clipped outside them."""
    if not np.isfinite([black, white]).all():
        raise UnreadableImage("some of its pixels are infinite or not a number")
    scaled = values.astype(np.float32)
    scaled -= black
    scaled *= 65535 / ((white - black) or 1)
    return np.rint(scaled.clip(0, 65535, out=scaled), out=scaled).astype(np.uint16)


def luma(colour: np.ndarray) -> np.ndarray:
    """ITU-R 601 brightness of RGB pixels, in their own type."""
    return np.rint(colour[..., :3] @ np.array([0.299, 0.587, 0.114], np.float32)).astype(colour.dtype)
