"""Thin-plate splines through points of a pixel grid.

On a grid the kernel r^2 log r is a lookup table, and evaluating a spline everywhere is one FFT convolution.
Many knots are solved by conjugate gradients on that product, preconditioned with local Lagrange functions
(Faul, Goodsell and Powell, 2005).
"""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np
from scipy import linalg, sparse
from scipy.spatial import KDTree

_SUMMED_KNOTS = 60  # Up to here, adding their kernels is faster than a convolution.
_DIRECT_KNOTS = 500
_DENSE_KNOTS = 2200  # Up to here, a product with the matrix is faster than a convolution.
_COARSE_KNOTS = 128
_NEIGHBOURS = 12
_TOLERANCE = 1e-9
_MOST_STEPS = 200


def surface(shape: tuple[int, int], knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The spline through `heights` at `knots` `(n, 2)`, on the whole grid. The first three knots span a plane."""
    grid = _grid(*shape)
    if len(knots) <= _DIRECT_KNOTS:
        right = np.concatenate([heights, np.zeros(3)])
        weights = linalg.lu_solve(linalg.lu_factor(grid.system(knots).T, True, False), right, check_finite=False)[:-3]
    else:
        order = np.concatenate([np.arange(3), 3 + np.random.default_rng(0).permutation(len(knots) - 3)])
        knots, heights = knots[order], heights[order]
        weights = _iterate(grid, knots, heights)
    curved = grid.convolve(knots, weights)
    offset, down, across = np.linalg.lstsq(_plane(knots), heights - curved[tuple(knots.T)])[0]
    return curved + (offset + down * np.arange(shape[0]))[:, None] + across * np.arange(shape[1])


class _Grid:
    def __init__(self, height: int, width: int) -> None:
        self.shape = height, width
        self.padded = cv2.getOptimalDFTSize(2 * height - 1), cv2.getOptimalDFTSize(2 * width - 1)
        # Indexed by the difference of two flat positions, so that a kernel matrix is one subtraction and one lookup.
        self.stride = 2 * width - 1
        self.table = _kernel(np.arange(1 - height, height), np.arange(1 - width, width)).ravel()
        self.spectrum = cv2.dft(_kernel(*(np.fft.fftfreq(size, 1 / size) for size in self.padded)), flags=cv2.DFT_SCALE)

    def system(self, knots: np.ndarray) -> np.ndarray:
        """The interpolation matrix of each set of knots `(..., n, 2)`, bordered by the plane's conditions."""
        size = knots.shape[-2]
        matrix = np.zeros((*knots.shape[:-2], size + 3, size + 3))
        matrix[..., :size, :size] = self.kernel(knots, knots)
        matrix[..., :size, size:] = _plane(knots)
        matrix[..., size:, :size] = matrix[..., :size, size:].swapaxes(-1, -2)
        return matrix

    def kernel(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        rows, columns = (each[..., 0] * self.stride + each[..., 1] for each in (first, second))
        return self.table.take((rows + len(self.table) // 2)[..., None] - columns[..., None, :], mode="clip")

    def at_knots(self, knots: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A function from weights to the spline's heights at its own knots."""
        if len(knots) > _DENSE_KNOTS:
            return lambda weights: self.convolve(knots, weights)[tuple(knots.T)]
        half = np.empty((len(knots), len(knots)))  # The matrix is symmetric, and BLAS reads only one triangle.
        for start in range(0, len(knots), 32):
            half[start : start + 32, start:] = self.kernel(knots[start : start + 32], knots[start:])
        return lambda weights: linalg.blas.dsymv(1.0, half.T, weights, lower=True)

    def convolve(self, knots: np.ndarray, weights: np.ndarray) -> np.ndarray:
        height, width = self.shape
        if len(knots) <= _SUMMED_KNOTS:
            table, total = self.table.reshape(-1, self.stride), np.zeros(self.shape)
            for (row, column), weight in zip(knots, weights):
                around = table[height - 1 - row :, width - 1 - column :]
                cv2.scaleAdd(around[:height, :width], weight, total, total)
            return total
        work = np.zeros(self.padded)
        work[tuple(knots.T)] = weights
        # OpenCV transforms in place and skips the empty rows, in a third of SciPy's time.
        cv2.dft(work, work, nonzeroRows=height)
        cv2.mulSpectrums(work, self.spectrum, 0, work)
        cv2.dft(work, work, cv2.DFT_INVERSE | cv2.DFT_REAL_OUTPUT, nonzeroRows=height)
        return work[:height, :width]


_grid = lru_cache(4)(_Grid)


def _kernel(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    squared = (rows[:, None] ** 2 + columns**2).astype(float)
    return 0.5 * squared * np.log(np.maximum(squared, 1))


def _plane(knots: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones((*knots.shape[:-1], 1)), knots], axis=-1)


def _iterate(grid: _Grid, knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    precondition, at_knots = _preconditioner(grid, knots), grid.at_knots(knots)
    plane = np.linalg.qr(_plane(knots))[0]
    weights, direction = np.zeros(len(knots)), np.zeros(len(knots))
    residual, previous = heights.astype(float), 1.0
    for _ in range(_MOST_STEPS):
        residual -= plane @ (residual @ plane)  # The spline's plane takes this part.
        if np.abs(residual).max() <= _TOLERANCE:
            break
        guess = precondition(residual)
        guess -= plane @ (guess @ plane)
        product = residual @ guess
        direction, previous = guess + product / previous * direction, product
        response = at_knots(direction)
        step = product / (direction @ response)
        weights += step * direction
        residual -= step * response
    return weights


def _preconditioner(grid: _Grid, knots: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """An approximate inverse: exact on the first knots, and for each later one from its nearest earlier ones."""
    coarse = linalg.lu_factor(grid.system(knots[:_COARSE_KNOTS]), check_finite=False)
    later = np.arange(_COARSE_KNOTS, len(knots))
    # The first three knots join every set, as neighbours on a grid are often in one line.
    sets = np.column_stack([later, np.tile(np.arange(3), (len(later), 1)), _earlier_neighbours(knots)])
    unit = np.eye(sets.shape[1] + 3)[:, :1]
    parts = np.array_split(sets, len(sets) // 256 + 1)
    lagrange = np.concatenate([np.linalg.solve(grid.system(knots[part]), unit)[:, :-3, 0] for part in parts])
    lagrange /= np.sqrt(lagrange[:, :1])
    starts = np.arange(len(later) + 1) * sets.shape[1]
    factor = sparse.csr_array((lagrange.ravel(), sets.ravel(), starts), (len(later), len(knots)))
    transposed = factor.T

    def apply(residual: np.ndarray) -> np.ndarray:
        result = transposed @ (factor @ residual)
        right = np.concatenate([residual[:_COARSE_KNOTS], np.zeros(3)])
        result[:_COARSE_KNOTS] += linalg.lu_solve(coarse, right, check_finite=False)[:-3]
        return result

    return apply


def _earlier_neighbours(knots: np.ndarray) -> np.ndarray:
    """For each knot after the coarse ones, near knots that come before it, the first three apart."""
    found, start = [], _COARSE_KNOTS
    while start < len(knots):
        stop = min(start + start // 2, len(knots))
        near = 3 + KDTree(knots[3:stop], balanced_tree=False).query(knots[start:stop], 2 * _NEIGHBOURS)[1]
        # Where too few of those come earlier, the first knots that are not among them fill up.
        spare = np.arange(3, 3 + 3 * _NEIGHBOURS)
        short = (near < np.arange(start, stop)[:, None]).sum(1) < _NEIGHBOURS
        for row in np.flatnonzero(short):
            earlier = near[row][near[row] < start + row]
            near[row] = np.concatenate([earlier, np.setdiff1d(spare, earlier)])[: 2 * _NEIGHBOURS]
        first = np.argsort(near >= np.arange(start, stop)[:, None], axis=1, kind="stable")[:, :_NEIGHBOURS]
        found.append(np.take_along_axis(near, first, 1))
        start = stop
    return np.concatenate(found)
