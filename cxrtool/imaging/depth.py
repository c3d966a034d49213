"""Black and white for deep pixels whose file does not say where they are.

Padding, a burnt-in marker or a hot pixel may lie far outside the anatomy, and must not decide its brightness.
"""

import math

import numpy as np

from cxrtool.errors import UnreadableImage
from cxrtool.imaging import levels

USUAL_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))

_SAMPLED_PIXELS = 2**16
_OVERSHOOT = 1.15  # Sharp resizing leaves values above white beside white areas.
_MARKER_SHARE, _STRAY_SHARE = 0.05, 0.001


def fill_range(values: np.ndarray) -> np.ndarray:
    """uint16 levels. Detectors write 10 to 14 bits into 16 without saying so, and CT is saved with an offset."""
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise UnreadableImage("some of its pixels are infinite or not a number")
    if values.dtype == np.uint16 and _is_wrapped(anatomy(values)):
        values = values.astype(np.int16)
    low, high = extent(values)
    has_offset = low > 2**14 and high - low < 2**13
    white = _white(values) if low >= 0 and not has_offset else None
    return levels.stretch(values, low, high) if white is None else levels.stretch(values, 0, white)


def extent(values: np.ndarray) -> tuple[float, float]:
    """The darkest and the brightest value, apart from those that stand well clear of the rest."""
    body = anatomy(values)
    white = _white(values)
    ceiling = white if white and body.min() >= 0 and values.max() > _OVERSHOOT * white else math.inf
    low, high = -math.inf, ceiling
    for percent, margin in ((2, 1.0), (0.1, 0.25)):  # First markers, then single pixels.
        dark, bright = np.percentile(body[(body >= low) & (body <= high)], [percent, 100 - percent])
        if dark == bright:
            return float(values.min()), float(values.max())
        low, high = dark - margin * (bright - dark), min(bright + margin * (bright - dark), ceiling)
    kept = values[(values >= low) & (values <= high)]
    return float(kept.min()), float(kept.max())


def anatomy(values: np.ndarray) -> np.ndarray:
    """An even sample of the values, without the lowest and highest level, which padding and markers take."""
    sample = values.ravel()[:: values.size // _SAMPLED_PIXELS | 1].astype(np.float64)
    inner = sample[(sample > sample.min()) & (sample < sample.max())]
    return inner if 10 * len(inner) >= len(sample) else sample


def _white(values: np.ndarray) -> int | None:
    """The highest level of the least usual depth that holds the anatomy."""
    body = anatomy(values)
    whites = (1, *USUAL_WHITES) if values.dtype.kind == "f" else USUAL_WHITES
    return next((white for white in whites if _fits(body, white)), None)


def _fits(body: np.ndarray, white: float) -> bool:
    """Anatomy that is too bright for this depth runs on just above it, and a marker lies further off."""
    above = body[body > white]
    if len(above) > _MARKER_SHARE * len(body):
        return False
    if not len(above) or above.max() <= _OVERSHOOT * white:
        return True
    near = above[above <= 1.25 * white]
    is_flat_marker = len(np.unique(near)) <= 2
    return is_flat_marker or len(near) <= max(_STRAY_SHARE * len(body), len(above) / 4)


def _is_wrapped(body: np.ndarray) -> bool:
    """Negative Hounsfield units that were saved as unsigned numbers lie just under 65,536."""
    negative, positive = np.mean(body >= 2**16 - 4096), np.mean(body < 8192)
    return bool(negative > _MARKER_SHARE and positive > 0 and negative + positive >= 1 - _STRAY_SHARE)
