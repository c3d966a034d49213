"""The 2-D Littlewood-Paley empirical wavelet transform (Gilles, Tran and Osher, 2014), with fixed boundaries."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import scipy  # It loads scipy.fft on first use, which a command whose work is cached never reaches.

from cxrtool.settings import require

BOUNDARIES = (0.5, 1.0, 1.5, 2.0, 2.5, 3.0)


def ewt(images: np.ndarray, *, boundaries: Sequence[float] = BOUNDARIES) -> np.ndarray:
    """Muralidharan's modes: one for each ring of the spectrum, from low to high frequency.

    The squared filters sum to 1, so the modes do not add up to the image; `inverse` filters them again.
    """
    height, width = images.shape[1:]
    bank = filter_bank(height, width, tuple(boundaries))
    spectrum = scipy.fft.rfft2(images)
    modes = np.empty((len(bank), *images.shape), images.dtype)
    for mode, ring in zip(modes, bank):
        # A low ring is zero in most columns, which need no transform.
        used = np.flatnonzero(ring.any(0)).max(initial=0) + 1
        columns = scipy.fft.ifft(spectrum[..., :used] * ring[:, :used], axis=1, overwrite_x=True)
        mode[:] = scipy.fft.irfft(columns, width, overwrite_x=True)
    return np.moveaxis(modes, 0, -1)


def inverse(modes: np.ndarray, *, boundaries: Sequence[float] = BOUNDARIES) -> np.ndarray:
    """The images `(N, H, W)` that gave these modes."""
    height, width = modes.shape[1:3]
    spectra = scipy.fft.rfft2(np.moveaxis(modes, -1, 1))
    return scipy.fft.irfft2((spectra * filter_bank(height, width, tuple(boundaries))).sum(1), (height, width))


@lru_cache(8)
def filter_bank(height: int, width: int, boundaries: tuple[float, ...]) -> np.ndarray:
    """One filter a mode, laid out as `rfft2` is, with Meyer transitions of relative half-width gamma."""
    edges = np.array([*boundaries, np.pi])
    rising = len(boundaries) > 0 and edges[0] > 0 and bool((np.diff(edges) > 0).all())
    require(rising, "boundaries", boundaries, "rising, and between 0 and pi")
    gamma = (1 - 1 / max(height, width, 2)) * np.min(np.diff(edges) / (edges[1:] + edges[:-1]))
    # As in the authors' toolbox, the last frequency is pi on odd sides too.
    rows = np.pi * scipy.fft.fftfreq(height, 1 / height) / max(height // 2, 1)
    columns = np.pi * scipy.fft.rfftfreq(width, 1 / width) / max(width // 2, 1)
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
        2 * np.pi * scipy.fft.rfftfreq(size),
        np.linspace(-1, 1, size, endpoint=False),
        np.arange(size),
    )
    both = np.concatenate([images, np.rot90(images, axes=(1, 2))])
    along = scipy.fft.rfft(both, axis=2)
    means = [
        np.abs(along[:, :, at] @ np.exp(-1j * radius * np.outer(pixels, slopes))).mean()
        for at, radius in enumerate(radii)
    ]
    return radii, np.array(means)
