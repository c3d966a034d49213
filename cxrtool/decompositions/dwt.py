import warnings

import numpy as np
import pywt

from cxrtool.settings import require

warnings.filterwarnings("ignore", "Level value of .* is too high", UserWarning)


def dwt(images: np.ndarray, *, wavelet: str = "haar", levels: int = 4, orientations: bool = False) -> np.ndarray:
    """Monday's wavelet levels, each reconstructed alone at full size, so that the bands add up to the image.

    The approximation comes first, then the details from coarse to fine. With `orientations`, each level's
    horizontal, vertical and diagonal details are three bands and not one.
    """
    require(
        wavelet in pywt.wavelist(kind="discrete"),
        "wavelet",
        wavelet,
        "a PyWavelets name, such as haar, db2, sym4 or bior2.2",
    )
    require(1 <= levels <= 10, "levels", levels, "from 1 to 10")
    shapes: list[tuple[int, ...]] = []
    bands: list[np.ndarray] = []
    approximation = images

    def reconstruct(low: np.ndarray | None, details: tuple[np.ndarray | None, ...]) -> np.ndarray:
        for height, width in reversed(shapes):
            low = pywt.idwt2((low, details), wavelet)[:, :height, :width]
            details = (None, None, None)
        return np.asarray(low)

    for _ in range(levels):
        shapes.append(approximation.shape[1:])
        approximation, (horizontal, vertical, diagonal) = pywt.dwt2(approximation, wavelet)
        apart = [(horizontal, None, None), (None, vertical, None), (None, None, diagonal)]
        bands[:0] = [
            reconstruct(None, part) for part in (apart if orientations else [(horizontal, vertical, diagonal)])
        ]
    return np.moveaxis(np.stack([reconstruct(approximation, (None, None, None)), *bands]), 0, -1)
