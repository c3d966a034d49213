"""Near-duplicates: the same picture resized, recompressed, slightly cropped or changed in contrast.

Three steps, each dearer and on fewer pairs: nearest neighbours by coarse structure; the crop that best explains
each neighbour; then a fine alignment, after which a true copy agrees in detail and another chest does not.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, product

import cv2
import numpy as np

from cxrtool import parallel
from cxrtool.imaging.resize import to_square
from cxrtool.messages import OnProgress
from cxrtool.splitting.neighbours import nearest

SIZE = 64

_MARGIN = 0.08  # Descriptions leave out this much of each side, which a crop may have taken.
_FREQUENCIES = 12
_SEARCH_CROPS = [(0.0, 0.0), (0.05, 0.05), (0.05, 0.0), (0.0, 0.05)]
_FINE_CROPS = list(product((0.0, 0.03, 0.06, 0.09), (0.0, 0.03, 0.06, 0.09)))
_NEIGHBOURS = 8
_ALIGNED_NEIGHBOURS = 3
# On dataset A, 99% of planted copies score above 0.91 in detail, and two X-rays of one patient at most 0.85.
_COARSE_MATCH = 0.9
_DETAIL_MATCH = 0.87
_NOISE_VARIANCE = 4.0
_BLOCK = 256

Pairs = list[tuple[int, int, float]]


def thumbnail(image: np.ndarray) -> np.ndarray:
    """A uint8 square of each pixel's rank in brightness, which no change of contrast alters."""
    small = to_square(image, 2 * SIZE)
    levels = cv2.normalize(small, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    counts = np.bincount(levels.ravel(), minlength=256)
    ranks = (counts.cumsum() - counts / 2) * (255 / levels.size)
    return to_square(cv2.LUT(levels, np.rint(ranks).astype(np.uint8)), SIZE)


def within(thumbnails: np.ndarray, on_images: OnProgress = None, probes: np.ndarray | None = None) -> Pairs:
    """Pairs `(i, j, similarity)` with i < j. With `probes`, only the copies of these images are looked for."""
    found = _crops_of(thumbnails, thumbnails, probes, on_images)
    return _best((min(i, j), max(i, j), score) for i, j, score in found)


def between(
    first: np.ndarray,
    second: np.ndarray,
    on_images: OnProgress = None,
    probes: tuple[np.ndarray | None, np.ndarray | None] = (None, None),
) -> Pairs:
    """Pairs `(index in first, index in second, similarity)`. Either may be the cropped one."""
    backwards = [(i, j, score) for j, i, score in _crops_of(second, first, probes[1], on_images)]
    return _best([*_crops_of(first, second, probes[0], on_images), *backwards])


def _best(pairs: Iterable[tuple[int, int, float]]) -> Pairs:
    return [(*pair, score) for pair, score in {(i, j): score for i, j, score in sorted(pairs)}.items()]


def _crops_of(
    wholes: np.ndarray, parts: np.ndarray, probes: np.ndarray | None, on_images: OnProgress
) -> Iterator[tuple[int, int, float]]:
    """The images among `parts` that are a crop, perhaps of nothing, of each of `wholes`."""
    from threadpoolctl import threadpool_limits

    uncropped, is_within = [(0.0, 0.0)], wholes is parts
    rows, wholes = (
        (np.arange(len(wholes)), wholes) if probes is None or len(probes) == len(wholes) else (probes, wholes[probes])
    )

    def described(images: np.ndarray, crops: list[tuple[float, float]]) -> np.ndarray:
        blocks = (_describe(images[at : at + _BLOCK], crops, crops) for at in range(0, len(images), _BLOCK))
        return np.fromiter(chain.from_iterable(blocks), (np.float32, (len(crops) ** 2, _FREQUENCIES**2)), len(images))

    def search(start: int) -> Pairs:
        block = wholes[start : start + _BLOCK]
        found = []
        for row, crops in enumerate(_describe(block, _FINE_CROPS, _FINE_CROPS)):
            others = np.unique(neighbours[start + row])
            others = others[(others >= 0) & ((others != rows[start + row]) | (not is_within))]
            fit = targets[others] @ crops.T
            closeness = fit.max(1)
            for rank, at in enumerate(np.argsort(-closeness)):
                if closeness[at] < _COARSE_MATCH:
                    break
                down, across = divmod(fit[at].argmax(), len(_FINE_CROPS))
                score = _detail_agreement(block[row], parts[others[at]], _FINE_CROPS[down], _FINE_CROPS[across])
                if score >= _DETAIL_MATCH:
                    found.append((int(rows[start + row]), int(others[at]), score))
                elif rank + 1 >= _ALIGNED_NEIGHBOURS:
                    break
        if on_images:
            on_images(len(block))
        return found

    with threadpool_limits(1):
        targets = described(parts, uncropped)[:, 0]
        neighbours = nearest(described(wholes, _SEARCH_CROPS), targets, _NEIGHBOURS + is_within)
        for found in parallel.thread_map(search, range(0, len(wholes), _BLOCK)):
            yield from found


@cache
def _cosines(crop: tuple[float, float]) -> np.ndarray:
    """The low frequencies, along one axis, of the middle of what is left after cutting `crop` from its two ends."""
    position = ((np.arange(SIZE) + 0.5) / SIZE - crop[0]) / (1 - sum(crop))
    position = (position - _MARGIN) / (1 - 2 * _MARGIN)
    window = np.sin(np.pi * position.clip(0, 1)) ** 0.5 * (position < 1)
    basis = np.cos(np.pi * np.arange(_FREQUENCIES)[:, None] * position)
    basis[1:] -= (basis[1:] @ window / window.sum())[:, None]
    return (basis * window).astype(np.float32)


def _describe(thumbnails: np.ndarray, down: list[tuple[float, float]], across: list[tuple[float, float]]) -> np.ndarray:
    """Unit vectors `(images, crops, frequencies)`, with the coarsest structure, which all chests share, toned down."""
    rows, columns = (np.concatenate([_cosines(crop) for crop in crops]) for crops in (down, across))
    spectra = (rows @ (thumbnails.astype(np.float32) @ columns.T)).reshape(
        -1, len(down), _FREQUENCIES, len(across), _FREQUENCIES
    )
    frequency = np.hypot(*np.ogrid[:_FREQUENCIES, :_FREQUENCIES]).astype(np.float32)
    vectors = (spectra.swapaxes(2, 3) * frequency**2).reshape(len(thumbnails), len(down) * len(across), -1)
    return vectors / (np.sqrt(np.einsum("icf,icf->ic", vectors, vectors))[..., None] + 1e-6)


def _detail_agreement(
    whole: np.ndarray, part: np.ndarray, down: tuple[float, float], across: tuple[float, float]
) -> float:
    """The correlation of fine detail once `whole` is aligned to `part`, starting from the given crop."""
    edge = 4
    scale_x, scale_y = 1 - sum(across), 1 - sum(down)
    warp = np.array(
        [[scale_x, 0, across[0] * SIZE + edge * scale_x], [0, scale_y, down[0] * SIZE + edge * scale_y]], np.float32
    )
    moving, fixed = _band(whole, 0.8, 3), _band(part, 0.8, 3)[edge:-edge, edge:-edge]
    try:
        _, warp = cv2.findTransformECC(fixed, moving, warp, cv2.MOTION_AFFINE, (3, 6, 2e-3), None, 1)
    except cv2.error:  # Raised when the two do not converge, as unrelated images need not.
        return 0.0
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    aligned = cv2.warpAffine(whole.astype(np.float32), warp, fixed.shape, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    details = []
    for image in (aligned, part[edge:-edge, edge:-edge]):
        detail = _band(image, 0.6, 1.2)
        # Even out local contrast, or the outlines that all chests share would decide.
        details.append(detail / np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), 2) + _NOISE_VARIANCE))
    first, second = details
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))


def _band(image: np.ndarray, fine: float, coarse: float) -> np.ndarray:
    image = image.astype(np.float32)
    return cv2.GaussianBlur(image, (0, 0), fine) - cv2.GaussianBlur(image, (0, 0), coarse)
