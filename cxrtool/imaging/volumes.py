"""NIfTI volumes and NumPy arrays, as the same upright slices that a DICOM series gives."""

import io
import logging
import math
from typing import IO, Any

import numpy as np

from cxrtool.errors import UnreadableImage
from cxrtool.imaging import ct, depth, levels
from cxrtool.imaging.formats import Window
from cxrtool.imaging.frames import Frames
from cxrtool.imaging.header import NO_HEADER, Header
from cxrtool.imaging.limits import check_volume

_SAMPLED_SLICES = 16
_MOST_LEVELS_OF_A_MASK = 8
_NO_ORIENTATION = "the NIfTI file does not say how the patient lies, so its slices may be mirrored or turned"


def unpacked(data: bytes) -> IO[bytes]:
    """A file's content, which gzip may have compressed. Nothing is unpacked until it is read."""
    from isal import igzip

    return igzip.open(io.BytesIO(data)) if data.startswith(b"\x1f\x8b") else io.BytesIO(data)


def nifti(data: bytes, ct_window: Window) -> Frames:
    import nibabel
    from nibabel import orientations

    nibabel.imageglobals.logger.setLevel(logging.CRITICAL)  # It reports each harmless fault that it mends.
    stream = unpacked(data)
    try:
        start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
        kind: Any = nibabel.Nifti2Header if start[4:7] == b"n+2" else nibabel.Nifti1Header
        header = kind(start[: kind.sizeof_hdr])
        stored = _read_values(header, stream)
        slope, intercept = header.get_slope_inter()
        # Along the slices to the feet, along the rows to the back, along the columns to the patient's left.
        turn = orientations.ornt_transform(
            orientations.io_orientation(header.get_best_affine()), orientations.axcodes2ornt("IPL")
        )
    except UnreadableImage, MemoryError:
        raise
    except Exception as error:  # nibabel and gzip raise many types on a damaged file.
        raise UnreadableImage(f"the NIfTI data is truncated or damaged ({error})") from None
    caution = "" if header["sform_code"] or header["qform_code"] else _NO_ORIENTATION
    shown = (float(header["cal_min"]), float(header["cal_max"]))
    upright = orientations.apply_orientation(stored, turn)
    return _slices(upright, ct_window, slope or 1.0, intercept or 0.0, shown if shown[0] < shown[1] else None, caution)


def numpy_array(data: bytes, ct_window: Window) -> Frames:
    """A picture, a colour picture or a volume with its slices first, as in MedMNIST."""
    array = np.load(io.BytesIO(data))
    if array.ndim == 3 and array.shape[2] != 3:
        return _slices(array, ct_window)
    grey = levels.luma(array) if array.ndim == 3 else array
    return Frames(1, lambda _: (grey if grey.dtype == np.uint8 else depth.fill_range(grey), NO_HEADER))


def _read_values(header: Any, stream: IO[bytes]) -> np.ndarray:
    """As they are stored. Their size is checked first, and a file that only claims to hold them costs no memory."""
    dtype, (*shape,) = header.get_data_dtype(), map(int, (*header.get_data_shape(), 1, 1, 1))
    width, height, slices = shape[:3]
    check_volume(width, height, slices, dtype.itemsize)
    if (volumes := math.prod(shape[3:])) != 1:
        raise UnreadableImage(f"the NIfTI file holds {volumes:,} volumes; save each as its own file")
    if dtype.kind not in "iuf":
        raise UnreadableImage("the NIfTI file holds colours or complex numbers, not CT values")
    values = np.empty((slices, height, width), dtype)
    stream.seek(max(header.get_data_offset(), header.single_vox_offset))
    for plane in values:
        plane[...] = np.frombuffer(stream.read(plane.nbytes), dtype).reshape(plane.shape)
    stream.read(1)  # Only at its end does gzip check its sum.
    return values.T


def _slices(
    stored: np.ndarray,
    ct_window: Window,
    slope: float = 1.0,
    intercept: float = 0.0,
    shown: tuple[float, float] | None = None,
    caution: str = "",
) -> Frames:
    """One window serves the whole volume, so that a slice's brightness keeps its meaning."""

    def values(planes: np.ndarray) -> np.ndarray:
        # Tools that crop or resample a scan leave NaN outside it.
        return np.nan_to_num(planes * np.float64(slope) + intercept, nan=-np.inf, neginf=-np.inf)

    sample = values(stored[:: math.ceil(len(stored) / _SAMPLED_SLICES)])
    if not (sample := sample[np.isfinite(sample)]).size:
        raise UnreadableImage("some of its pixels are infinite or not a number")
    is_mask = len(np.unique(sample[:: sample.size // 2**18 | 1])) <= _MOST_LEVELS_OF_A_MASK
    is_windowed = stored.dtype == np.uint8 and (slope, intercept) == (1, 0)
    offset = None if is_windowed or is_mask else ct.offset(sample, bool(intercept))
    if ct_window and offset is not None:
        shown = ct_window[0] + offset - ct_window[1] / 2, ct_window[0] + offset + ct_window[1] / 2
    if ct_window and not is_windowed and not is_mask:
        caution = ct.caution(offset) or caution
    black, white = shown or depth.extent(sample)

    def read(at: int) -> tuple[np.ndarray, Header]:
        plane = np.ascontiguousarray(stored[at])
        pixels = plane if is_windowed else levels.stretch(values(plane), black, white)
        return pixels, Header(is_ct_slice=offset is not None, position=float(at), caution=caution)

    return Frames(len(stored), read, is_mask)
