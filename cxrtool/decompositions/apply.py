"""A decomposition on every core."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from cxrtool import parallel
from cxrtool.decompositions.method import Method
from cxrtool.errors import UsageError
from cxrtool.imaging.levels import to_float
from cxrtool.messages import OnProgress

_PIXELS_A_CALL = 2**16  # A call's arrays then stay in the processor's cache.
_LIMITING = threading.Lock()  # The limit on threads is the whole process's, so callers take turns.


def decompose(images: np.ndarray, method: str, **parameters: Any) -> np.ndarray:
    """Decompose images into components.

    Parameters
    ----------
    images
        An array `(N, H, W)` with values in 0..1. uint8 and uint16 are scaled to that.
    method
        A decomposition's name, such as "ewt", or your own as "file.py:function".
    **parameters
        The method's settings.

    Returns
    -------
    numpy.ndarray
        Float32 components `(N, H, W, C)`.

    Examples
    --------
    >>> modes = cxrtool.decompose(image[None], "ewt", boundaries=[0.4, 1.2])
    """
    with decomposer(Method.named(method, parameters)) as apply:
        return apply(as_images(images))


def as_images(images: np.ndarray) -> np.ndarray:
    images = np.asarray(images)
    if images.ndim != 3 or 0 in images.shape:
        raise UsageError(f"Images must have the shape (N, H, W), not {images.shape}. For one image, pass image[None].")
    images = to_float(images) if images.dtype in (np.uint8, np.uint16) else np.ascontiguousarray(images, np.float32)
    if not np.isfinite([images.min(), images.max()]).all():
        raise UsageError("The images hold values that are infinite or not a number.")
    return images


@contextmanager
def decomposer(method: Method, on_images: OnProgress = None) -> Iterator[Callable[[np.ndarray], np.ndarray]]:
    """A function that applies the method, keeps its workers between calls, and reports finished images."""
    with ExitStack() as stack:
        pools: list[Any] = []

        def in_processes(parts: list[np.ndarray]) -> Iterator[np.ndarray]:
            if len(parts) == 1 or parallel.cores() == 1:
                return (_on_one_thread(method, part) for part in parts)
            if not pools:
                pools.append(stack.enter_context(parallel.process_pool(parallel.cores())))
            return pools[0].map(method, parts)

        def apply(images: np.ndarray) -> np.ndarray:
            step = max(1, _PIXELS_A_CALL // images[0].size // (4 if method.spec.slow else 1))
            parts = [images[start : start + step] for start in range(0, len(images), step)]
            results = in_processes(parts) if method.spec.slow else parallel.thread_map(method, parts)
            components = None
            for index, result in enumerate(results):
                if components is None:  # Stored a component at a time, as the cache and most methods have it.
                    components = np.moveaxis(np.empty((result.shape[-1], *images.shape), np.float32), 0, -1)
                components[index * step : (index + 1) * step] = result
                if on_images:
                    on_images(len(result))
            return np.asarray(components)

        yield apply


def _on_one_thread(method: Method, images: np.ndarray) -> np.ndarray:
    """Sums round differently on more threads, and an image must give the same result alone as in a batch."""
    from threadpoolctl import threadpool_limits

    with _LIMITING, threadpool_limits(1):
        return method(images)
