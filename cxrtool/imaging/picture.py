"""Any supported file to one upright, bone-white picture. The format is told by content, never by name."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cxrtool.errors import UnreadableImage
from cxrtool.imaging import levels, likeness, raster
from cxrtool.imaging.formats import LUNG_WINDOW, Window, identify
from cxrtool.imaging.header import NO_HEADER, Header
from cxrtool.imaging.limits import check_bytes


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray
    shape: tuple[int, ...]  # The file's own, which `pixels` may be a reduction of.
    format: str
    header: Header
    is_of_mask: bool | None = None  # If its file as a whole says so.

    @property
    def is_mask(self) -> bool:
        """A CT slice can be nearly black and white in a narrow window."""
        if self.is_of_mask is not None:
            return self.is_of_mask
        return not (self.header.is_ct_slice or self.header.other_than_slice) and likeness.is_mask(self.pixels)

    @property
    def is_blank(self) -> bool:
        return bool(self.pixels.min() == self.pixels.max()) and not self.header.other_than_slice


def pictures(data: bytes, ct_window: Window = LUNG_WINDOW, enough: int | None = None) -> tuple[int, Iterator[Picture]]:
    """How many pictures a file holds, and those: one, or a volume's slices from head to foot."""
    kind = "NIfTI" if data.startswith(b"\x1f\x8b") else identify(data)
    match kind:
        case None:
            raise UnreadableImage(_what_it_is(data))
        case "DICOM":
            from cxrtool.imaging import dicom

            frames = dicom.frames(data, ct_window)
        case "NIfTI" | "NumPy":
            from cxrtool.imaging import volumes

            frames = (volumes.nifti if kind == "NIfTI" else volumes.numpy_array)(data, ct_window)
        case _:
            return 1, iter([Picture(*raster.decode(data, kind, enough), kind, NO_HEADER)])
    read = map(frames.read, range(frames.count))
    return frames.count, (Picture(pixels, pixels.shape, kind, header, frames.is_mask) for pixels, header in read)


def only_picture(number: int, found: Iterator[Picture]) -> Picture:
    if number > 1:
        raise UnreadableImage(f"it is a scan of {number} slices, not a single picture; cxrtool predict can score it")
    if (picture := next(found)).is_blank:
        raise UnreadableImage("the image is blank: every pixel has the same value")
    return picture


def decode(data: bytes, ct_window: Window = LUNG_WINDOW, enough: int | None = None) -> Picture:
    return only_picture(*pictures(data, ct_window, enough))


def read_image(path: str | Path, ct_window: Window = LUNG_WINDOW) -> np.ndarray:
    """Read one image file as ingest does, but at its full size.

    Parameters
    ----------
    path
        A PNG, JPEG, TIFF, BMP, WebP or DICOM file.
    ct_window
        For a CT slice, the centre and width in Hounsfield units, or None for the file's own.

    Returns
    -------
    numpy.ndarray
        Float32 `(H, W)` in 0..1, with bone white.

    Examples
    --------
    >>> image = cxrtool.read_image("scan.dcm")
    """
    try:
        check_bytes(Path(path).stat().st_size)
        picture = decode(Path(path).read_bytes(), ct_window)
    except UnreadableImage as reason:
        raise UnreadableImage(f"{path}: {reason}") from None
    if picture.header.caution:
        warnings.warn(f"{path}: {picture.header.caution}.", stacklevel=2)
    return levels.to_float(picture.pixels)


def _what_it_is(data: bytes) -> str:
    start = data[:200].lstrip().lower()
    if not data:
        return "the file is empty"
    if start.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, not the image; run git lfs pull"
    if start.startswith((b"<!doctype html", b"<html")):
        return "it is an HTML page, not an image; the download probably failed"
    return "it is not a PNG, JPEG, TIFF, BMP, WebP, DICOM or NIfTI file"
