"""DICOM, through the grayscale pipeline of PS3.4 N.2: modality table, window or VOI table, then polarity."""

import io
import logging
import warnings
import zlib

import numpy as np
import pydicom
from pydicom import pixels as pydicom_pixels
from pydicom.dataset import Dataset
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from cxrtool.errors import UnreadableImage
from cxrtool.imaging import levels
from cxrtool.imaging.limits import MAX_FILE_BYTES, check_bytes, check_pixels

# Real headers break the standard in harmless ways, and pydicom's complaints can quote personal fields.
warnings.filterwarnings("ignore", module=r"pydicom\.")
logging.getLogger("pydicom").setLevel(logging.CRITICAL)

_META_LENGTH = slice(140, 144)


def decode(data: bytes, ct_window: tuple[float, float] | None) -> tuple[np.ndarray, str]:
    """Bone-white pixels and the patient id. `ct_window` is centre and width in Hounsfield units."""
    try:
        _check_inflation(data)
        header = pydicom.dcmread(io.BytesIO(data), force=True)
        return _picture(header, _stored_values(header), ct_window), str(header.get("PatientID") or "").strip()
    except UnreadableImage, MemoryError:
        raise
    except Exception as error:  # pydicom and its decoders raise nearly every type on a damaged file.
        raise UnreadableImage(f"the DICOM data is truncated or damaged ({' '.join(str(error).split())})") from None


def _check_inflation(data: bytes) -> None:
    """pydicom inflates a deflated file whole, before its size can be read."""
    start = _META_LENGTH.stop + int.from_bytes(data[_META_LENGTH], "little")
    if data.find(DeflatedExplicitVRLittleEndian.encode(), 0, min(start, 4096)) >= 0:
        inflater, rest, size = zlib.decompressobj(-zlib.MAX_WBITS), data[start:], 0
        while rest and not inflater.eof and size <= MAX_FILE_BYTES:
            size += len(inflater.decompress(rest, 2**24))
            rest = inflater.unconsumed_tail
        check_bytes(size)


def _stored_values(header: Dataset) -> np.ndarray:
    if not any(name in header for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise UnreadableImage("the DICOM file has no pixel data")
    frames = int(header.get("NumberOfFrames") or 1)
    if frames > 1:
        raise UnreadableImage(f"the DICOM file holds {frames} frames; save each as its own file")
    check_pixels(header.Columns, header.Rows)
    if "TransferSyntaxUID" not in header.file_meta:
        implicit = header.original_encoding[0]
        header.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian
    syntax = header.file_meta.TransferSyntaxUID
    try:
        return pydicom_pixels.pixel_array(header, index=0)
    except RuntimeError:
        if syntax.is_compressed and "gdcm" not in pydicom_pixels.get_decoder(syntax).available_plugins:
            raise UnreadableImage(
                f"no installed decoder reads its {syntax.name} pixels; install the dicom extra: pip install '.[dicom]'"
            ) from None
        raise


def _picture(header: Dataset, stored: np.ndarray, ct_window: tuple[float, float] | None) -> np.ndarray:
    if header.PhotometricInterpretation == "PALETTE COLOR":
        colour = pydicom_pixels.apply_color_lut(stored, header)
        return levels.stretch(levels.luma(colour), 0, 255 if colour.max() < 256 else 65535)
    if stored.ndim == 3:
        return (
            levels.luma(stored)
            if stored.dtype == np.uint8
            else levels.stretch(levels.luma(stored), 0, 2**header.BitsStored - 1)
        )

    _lift_frame_attributes(header)
    padding = _padding(header, stored)
    if padding.all():
        return np.zeros(stored.shape, np.uint8)
    if header.get("RescaleSlope") is None or header.get("RescaleIntercept") is None:
        header.RescaleSlope, header.RescaleIntercept = (
            header.get("RescaleSlope") or 1,
            header.get("RescaleIntercept") or 0,
        )
    values = pydicom_pixels.apply_modality_lut(stored, header)

    if ct_window and _is_hounsfield(header):
        shown = _window(values, *ct_window, "LINEAR_EXACT")
    elif header.get("VOILUTSequence"):
        table = header.VOILUTSequence[0]
        looked_up = pydicom_pixels.apply_voi(np.rint(values).astype(np.int64), header)
        shown = levels.stretch(looked_up, 0, max(2 ** table.LUTDescriptor[2] - 1, looked_up.max()))
    elif header.get("WindowCenter") is not None and _first(header.get("WindowWidth") or 0) > 0:
        shown = _window(values, _first(header.WindowCenter), _first(header.WindowWidth), header.get("VOILUTFunction"))
    elif stored.dtype == np.uint8 and np.array_equal(values, stored):
        shown = stored.copy()
    else:
        # Bits Stored often overstates what a detector uses, which would leave the picture nearly black.
        shown = levels.stretch(values, values[~padding].min(), values[~padding].max())

    # In a MONOCHROME1 file, INVERSE restates the same inversion and does not add a second.
    if header.PhotometricInterpretation == "MONOCHROME1" or header.get("PresentationLUTShape") == "INVERSE":
        shown = ~shown
    shown[padding] = 0
    return shown


def _is_hounsfield(header: Dataset) -> bool:
    """Scout views and 8-bit screen captures carry the CT modality too."""
    return (
        header.get("Modality") == "CT"
        and header.BitsAllocated > 8
        and "LOCALIZER" not in (header.get("ImageType") or ())
    )


def _lift_frame_attributes(header: Dataset) -> None:
    """Enhanced files keep their rescale and window inside functional groups."""
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in (header.get(groups) or [])[:1]:
            for macro in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
                for item in (group.get(macro) or [])[:1]:
                    header.update(item)


def _padding(header: Dataset, stored: np.ndarray) -> np.ndarray:
    ends = [header.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # A signed value is often written with the unsigned VR.
    ends = [int(np.array(end).astype(stored.dtype)) for end in ends if isinstance(end, int)]
    return (stored >= min(ends)) & (stored <= max(ends)) if ends else np.zeros(stored.shape, bool)


def _first(value: object) -> float:
    return float(np.ravel(np.asarray(value, float))[0])


def _window(values: np.ndarray, centre: float, width: float, function: str | None) -> np.ndarray:
    """PS3.3 C.11.2.1.2 and C.11.2.1.3."""
    if function == "SIGMOID":
        return levels.stretch(np.tanh(2 * (values - centre) / width), -1, 1)
    if function != "LINEAR_EXACT":
        centre, width = centre - 0.5, width - 1
    return levels.stretch(values, centre - width / 2, centre + width / 2)
