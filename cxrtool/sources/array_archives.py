"""A NumPy archive in MedMNIST's layout, as a file for each image and a table of their labels."""

import io
import math
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

import numpy as np
from numpy.lib import format as npy

from cxrtool.errors import CxrError, UnreadableImage
from cxrtool.imaging.limits import check_volume
from cxrtool.sources import findings
from cxrtool.sources.files import File
from cxrtool.tabular import to_csv

type ReadAt = Callable[[int, int], bytes]  # From an offset and a size.


def parts_of(archive: zipfile.ZipFile) -> list[str]:
    """Such as `train`, which has the arrays `train_images` and `train_labels`."""
    names = archive.namelist()
    parts = [name.removesuffix("_images.npy") for name in names if name.endswith("_images.npy")]
    return [part for part in parts if f"{part}_labels.npy" in names and part.isalnum()]


def members(name: str, archive: zipfile.ZipFile, keep: Callable[[IO[bytes]], ReadAt]) -> Iterator[File]:
    """`keep` makes a copy of the rest of a stream that can be read anywhere."""
    rows = []
    for part in parts_of(archive):
        try:
            images = _images(archive.open(f"{part}_images.npy"), part, keep)
            labels = _labels(archive.open(f"{part}_labels.npy"), len(images))
        except (ValueError, UnreadableImage) as reason:
            raise CxrError(f"{name} cannot be read: in its {part} arrays, {reason}.") from None
        rows += [[file.path, label, part] for file, label in zip(images, labels)]
        yield from images
    table = to_csv(["file", "label", "split"], rows).encode()
    yield File("labels.csv", len(table), lambda size: table[:size])


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    return (npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0)(stream)


def _images(stream: IO[bytes], part: str, keep: Callable[[IO[bytes]], ReadAt]) -> list[File]:
    (count, *shape), is_fortran, dtype = _header(stream)
    if len(shape) == 3 and shape[2] == 1:
        shape.pop()
    if len(shape) not in (2, 3) or is_fortran or dtype.kind not in "iuf":
        raise ValueError("the images must be numbers in C order, shaped (N, H, W), (N, H, W, 3) or (N, slices, H, W)")
    slices, height, width = shape if len(shape) == 3 else (1, *shape)
    check_volume(width, height, slices, dtype.itemsize)
    size, read_at, start = math.prod(shape) * dtype.itemsize, keep(stream), io.BytesIO()
    if count < 0 or (count and not read_at(count * size - 1, 1)):
        raise ValueError(f"the header declares {count:,} images, which the file does not hold")
    npy.write_array_header_1_0(start, {"descr": dtype.str, "fortran_order": False, "shape": tuple(shape)})
    header = start.getvalue()

    def read(index: int, wanted: int) -> bytes:
        return (header + read_at(index * size, min(size, wanted)))[:wanted]

    return [File(f"{part}/{part}_{index:06}", len(header) + size, partial(read, index)) for index in range(count)]


def _labels(stream: IO[bytes], count: int) -> list[str]:
    """Classes are called by their numbers, and so are findings, which have a column each."""
    shape, is_fortran, dtype = _header(stream)
    if shape[:1] != (count,) or len(shape) > 2 or dtype.kind not in "biuf":
        raise ValueError(f"the labels must be numbers, with a row for each of the {count:,} images")
    labels = np.frombuffer(stream.read(), dtype).reshape(shape, order="F" if is_fortran else "C")
    if labels.size == count:
        return [f"{label:g}" for label in labels.ravel().tolist()]
    if not np.isin(labels, (0, 1)).all():
        raise ValueError("labels with several columns must be 0 or 1")
    return [findings.joined(map(str, np.flatnonzero(row))) or findings.NO_FINDING for row in labels]
