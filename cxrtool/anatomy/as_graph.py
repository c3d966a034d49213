"""Finding the lungs and cutting out a region, as steps of an ONNX graph.

`lungs` and `regions` do the same with OpenCV, which is several times as fast. A test holds the two together.
"""

from functools import partial

import cv2
import numpy as np
import onnx

from cxrtool.anatomy import lungs, regions
from cxrtool.anatomy.kinds import Region
from cxrtool.anatomy.lungs import SIDE
from cxrtool.graphs.control import each_row, embedded, until_settled
from cxrtool.graphs.resizing import stretching, to_squares
from cxrtool.graphs.values import Array, apply, declare, shape_of


def pictures_and_weights(images: Array, region: Region, size: int) -> list[Array]:
    """`View.picture` and `View.weights`, each `(N, size, size)`."""
    network = onnx.load(lungs.NETWORK.path)
    logits = embedded(network, to_squares(images, lungs.NETWORK.side)[:, None], shape_of(network.graph.output[0].type))
    is_lung = to_squares(logits[:, 0], SIDE) > lungs.THRESHOLD
    return each_row(lambda image, found: cut_out(image, tidied(found), region, size), images, is_lung)


def tidied(found: Array) -> Array:
    """The two largest pieces, without a speck or a hole."""
    labels = _pieces(found, by_corners=True)
    areas = _gathered(labels.astype(np.int64), found.astype(np.float32), "add")
    largest, which = declare("TopK", [areas, [2]], [((2,), np.float32), ((2,), np.int64)])
    is_large = largest[1] >= lungs.LEAST_PART * largest[0]
    kept = found & ((labels == which[0]) | ((labels == which[1]) & is_large))
    around = _pieces(apply("Pad", (~kept).astype(np.float32), [1, 1, 1, 1], np.float32(1)) > 0, by_corners=False)
    return around[1:-1, 1:-1] != around[0, 0]


def cut_out(image: Array, lung_mask: Array, region: Region, size: int) -> list[Array]:
    mask = lung_mask.astype(np.float32)
    if region == "outside":
        reach = [len(regions.CLEARANCE) // 2] * 4
        near = apply("Conv", mask[None, None], regions.CLEARANCE[None, None].astype(np.float32), pads=reach)
        mask = (near[0, 0] < 0.5).astype(np.float32)
    mask = np.maximum(mask, mask.sum() < regions.FEWEST_PIXELS)
    spans = [_span(mask.max(axis)) if region == "lungs" else (0, SIDE) for axis in (1, 0)]
    stored = image.shape[0]
    stored_spans = [(np.floor(start * stored / SIDE), np.ceil(stop * stored / SIDE)) for start, stop in spans]
    weights, identity = _stretched(mask, spans, size), np.eye(size, dtype=np.float32)
    blur = cv2.GaussianBlur(identity, (1, 0), regions.SOFTNESS * size)
    part = _stretched(image, stored_spans, size)
    return [regions.standardised(part, weights, blur @ weights @ blur.T, region), weights]


def _stretched(plane: Array, spans: list[tuple[Array, Array]], size: int) -> Array:
    down, across = (stretching(start, stop - start, plane.shape[0], size) for start, stop in spans)
    return down @ plane @ across.swapaxes(0, 1)


def _span(is_filled: Array) -> tuple[Array, Array]:
    """The start and the end of the filled pixels along one axis, with their margin."""
    start, stop = SIDE - (is_filled * np.arange(SIDE, 0.0, -1)).max(), (is_filled * np.arange(1.0, SIDE + 1)).max()
    margin = np.rint(regions.MARGIN * (stop - start))
    return np.maximum(start - margin, 0), np.minimum(stop + margin, SIDE)


def _pieces(mask: Array, by_corners: bool) -> Array:
    """A number above 0 for each connected piece, and 0 between them."""
    side, ones = mask.shape[0], mask.astype(np.float32)
    places = np.arange(side * side).reshape(side, side)
    # Each run of pixels in a row or a column has a number, so that a label crosses a whole run in one step.
    gaps = (~mask).astype(np.int64)
    runs = gaps.cumsum(1) + places[:, :1] + places[:1].T, gaps.cumsum(0) + places[:, :1].T + places[:1]
    return until_settled(partial(_spread, by_corners), ones * (places + 1).astype(np.float32), ones, *runs)


def _spread(by_corners: bool, labels: Array, ones: Array, *runs: Array) -> Array:
    for own in runs:
        labels = _gathered(own, labels, "max").take(own) * ones
    if by_corners:
        labels = apply("MaxPool", labels[None, None], kernel_shape=[3, 3], pads=[1] * 4)[0, 0] * ones
    return labels


def _gathered(bins: Array, values: Array, reduction: str) -> Array:
    """The sum or the maximum of the values in each bin."""
    zeros = apply("ConstantOfShape", [(bins.shape[0] + 1) ** 2])
    return apply("ScatterElements", zeros, bins.reshape(-1), values.reshape(-1), reduction=reduction)
