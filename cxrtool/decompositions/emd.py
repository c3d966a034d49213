"""Hasan's two-dimensional empirical mode decomposition."""

import warnings
from collections.abc import Callable

import cv2
import numpy as np

from cxrtool.decompositions import thin_plate
from cxrtool.settings import require

Interpolate = Callable[[tuple[int, int], np.ndarray, np.ndarray], np.ndarray]

_FEWEST_EXTREMA = 4
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)


def emd(
    images: np.ndarray, *, imfs: int = 6, max_sifts: int = 3, threshold: float = 0.01, engine: str = "spline"
) -> np.ndarray:
    """The intrinsic mode functions from fine to coarse, zeros where an image has fewer, and then the residue.

    A sift subtracts the mean of the thin-plate envelopes through the regional maxima and minima. Sifting stops
    after `max_sifts`, or once that mean holds less than `threshold` of the signal's energy.
    """
    require(1 <= imfs <= 16, "imfs", imfs, "from 1 to 16")
    require(max_sifts >= 1, "max_sifts", max_sifts, "at least 1")
    require(threshold >= 0, "threshold", threshold, "at least 0")
    require(engine in ("spline", "pyemd"), "engine", engine, "spline or pyemd")
    components = np.zeros((imfs + 1, *images.shape), np.float32)
    for index, image in enumerate(images.astype(float)):
        span = np.ptp(image)
        if span > 0 and min(image.shape) >= 3:
            unit = (image - image.min()) / span
            found = _pyemd(unit, imfs, max_sifts) if engine == "pyemd" else sift(unit, imfs, max_sifts, threshold)
            for order, imf in enumerate(found):
                components[order, index] = span * imf
        components[-1, index] = image - components[:-1, index].sum(0)
    return np.moveaxis(components, 0, -1)


def sift(
    image: np.ndarray, imfs: int, max_sifts: int, threshold: float, interpolate: Interpolate = thin_plate.surface
) -> list[np.ndarray]:
    """The IMFs of an image in 0..1."""
    found: list[np.ndarray] = []
    residue = image
    while len(found) < imfs:
        signal = residue
        for _ in range(max_sifts):
            upper, lower = _envelope_knots(signal), _envelope_knots(-signal)
            if upper is None or lower is None:
                break
            mean = (interpolate(image.shape, *upper) - interpolate(image.shape, *lower)) / 2
            # A spline overshoots across wide flat areas, such as the bars of a letterboxed image.
            mean = mean.clip(signal.min(), signal.max())
            settled = np.vdot(mean, mean) < threshold * np.vdot(signal, signal)
            signal = signal - mean
            if settled:
                break
        if signal is residue:
            break
        found.append(signal)
        residue = residue - signal
    return found


def regional_maxima(signal: np.ndarray) -> np.ndarray:
    """The `(row, column)` of every plateau or pixel higher than all around it; of a plateau, its middle."""
    level = signal.astype(np.float32)
    level += 4  # Rounds to steps of 5e-7, so that the solver's last digits make no extrema on a flat area.
    peak = level == cv2.dilate(level, _NEIGHBOURHOOD)
    # A flat patch that touches an equally high pixel on a slope is a shoulder, not a maximum.
    shoulder = peak & (level == cv2.dilate(level * ~peak, _NEIGHBOURHOOD))
    total, patches = cv2.connectedComponents(peak.view(np.uint8))
    is_shoulder = np.zeros(total, bool)
    is_shoulder[patches[shoulder]] = True
    pixels = np.flatnonzero(peak)
    pixels = pixels[~is_shoulder[patches.flat[pixels]]]
    patch, points = patches.flat[pixels], np.column_stack(np.divmod(pixels, level.shape[1]))

    # Whole numbers keep ties exact. All tied pixels stay, so that no direction is preferred.
    size = np.bincount(patch, minlength=total)[patch]
    distance = sum((axis * size - np.bincount(patch, axis, total)[patch]) ** 2 for axis in points.T)
    nearest = np.full(total, np.inf)
    np.minimum.at(nearest, patch, distance)
    return points[distance == nearest[patch]]


def _envelope_knots(signal: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The upper envelope's knots and heights. Each corner is a knot, as high as the signal gets near it."""
    height, width = signal.shape
    maxima = regional_maxima(signal)
    maxima = maxima[(maxima % (height - 1, width - 1)).any(1)]
    if len(maxima) < _FEWEST_EXTREMA:
        return None
    reach = int(np.sqrt(signal.size / len(maxima))) + 1
    corners = [(0, 0), (0, width - 1), (height - 1, 0), (height - 1, width - 1)]
    tops = [signal[::down, ::across][:reach, :reach].max() for down in (1, -1) for across in (1, -1)]
    return np.concatenate([corners, maxima]), np.concatenate([tops, signal[tuple(maxima.T)]])


def _pyemd(image: np.ndarray, imfs: int, max_sifts: int) -> list[np.ndarray]:
    from PyEMD.EMD2d import EMD2D

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Its last component is the trend, and the only one when the image has too few extrema.
        found = list(EMD2D(MAX_ITERATION=max_sifts).emd(image, max_imf=imfs)[:-1])
    # Its spline can blow up where extrema are sparse; such an image is all residue.
    return found if all(np.abs(imf).max() < 4 for imf in found) else []
