"""The 2-D Littlewood-Paley empirical wavelet transform (Gilles, Tran and Osher, 2014), with fixed boundaries."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from cxrtool.decompositions import spectral
from cxrtool.settings import require

BOUNDARIES = (0.5, 1.0, 1.5, 2.0, 2.5, 3.0)


def ewt(images: np.ndarray, *, boundaries: Sequence[float] = BOUNDARIES) -> np.ndarray:
    """Muralidharan's modes: one for each ring of the spectrum, from low to high frequency.

    The squared filters sum to 1, so the modes do not add up to the image; `inverse` filters them again.
    """
    return _filters(images.shape[1], images.shape[2], tuple(boundaries))(images)


def inverse(modes: np.ndarray, *, boundaries: Sequence[float] = BOUNDARIES) -> np.ndarray:
    """The images `(N, H, W)` that gave these modes."""
    filters = _filters(modes.shape[1], modes.shape[2], tuple(boundaries))
    return np.sum([filters(modes[..., at])[..., at] for at in range(modes.shape[3])], 0)


@lru_cache(8)
def _filters(height: int, width: int, boundaries: tuple[float, ...]) -> spectral.Filters:
    return spectral.Filters(filter_bank(height, width, boundaries), height, width)


def filter_bank(height: int, width: int, boundaries: tuple[float, ...]) -> np.ndarray:
    """One filter a mode, at `spectral.frequencies`, with Meyer transitions of relative half-width gamma."""
    edges = np.array([*boundaries, np.pi])
    rising = len(boundaries) > 0 and edges[0] > 0 and bool((np.diff(edges) > 0).all())
    require(rising, "boundaries", boundaries, "rising, and between 0 and pi")
    gamma = (1 - 1 / max(height, width, 2)) * np.min(np.diff(edges) / (edges[1:] + edges[:-1]))
    # As in the authors' toolbox, the last frequency is pi on odd sides too.
    rows, columns = (np.pi * spectral.frequencies(side) / max(side // 2, 1) for side in (height, width))
    radius = np.hypot(rows[:, None], columns)

    x = ((radius / edges[:-1, None, None] - 1 + gamma) / (2 * gamma)).clip(0, 1)
    beta = x**4 * (35 - 84 * x + 70 * x**2 - 20 * x**3)
    everywhere = np.ones((1, *radius.shape))
    above = np.concatenate([everywhere, np.sin(np.pi / 2 * beta)])
    below = np.concatenate([np.sin(np.pi / 2 * (1 - beta)), everywhere])
    return (above * below).astype(np.float32)


def pseudo_polar_spectrum(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Radii in 0..pi, and the mean magnitude of square images' spectra on the concentric square of each.

    The pseudo-polar grid has, at radius r, the points (r, s r) and (s r, r) for slopes s evenly spaced in -1..1.
    """
    size = images.shape[1]
    radii, slopes, pixels = (
        2 * np.pi * np.fft.rfftfreq(size),
        np.linspace(-1, 1, size, endpoint=False),
        np.arange(size),
    )
    both = np.concatenate([images, np.rot90(images, axes=(1, 2))])
    along = np.fft.rfft(both, axis=2)
    means = [
        np.abs(along[:, :, at] @ np.exp(-1j * radius * np.outer(pixels, slopes))).mean()
        for at, radius in enumerate(radii)
    ]
    return radii, np.array(means)
