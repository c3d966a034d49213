"""DICOM, through the grayscale pipeline of PS3.4 N.2: modality table, window or VOI table, then polarity."""

import hashlib
import io
import logging
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import pydicom
from pydicom import pixels as pydicom_pixels
from pydicom.dataset import Dataset
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian, JPEGBaseline8Bit

from cxrtool.errors import NoPicture, UnreadableImage
from cxrtool.imaging import ct, deep_jpeg, depth, levels
from cxrtool.imaging.formats import Window
from cxrtool.imaging.frames import Frames
from cxrtool.imaging.geometry import Plane
from cxrtool.imaging.header import Header
from cxrtool.imaging.limits import MAX_FILE_BYTES, check_bytes, check_pixels, check_volume
from cxrtool.imaging.lookup import look_up

# Real headers break the standard in harmless ways, and pydicom's complaints can quote personal fields.
warnings.filterwarnings("ignore", category=UserWarning, module=r"pydicom\.")
logging.getLogger("pydicom").setLevel(logging.CRITICAL)

_META_LENGTH = slice(140, 144)
_DOCUMENT_MODALITIES = ("SR", "PR", "KO", "DOC", "REG", "SEG", "RTSTRUCT", "RTPLAN", "RTDOSE")
_FRAME_MACROS = (
    *("PixelValueTransformationSequence", "FrameVOILUTSequence"),
    *("PlanePositionSequence", "PlaneOrientationSequence"),
)

for _syntax in deep_jpeg.DECODER_DEPENDENCIES:
    pydicom_pixels.get_decoder(_syntax).add_plugin("cxrtool", (deep_jpeg.__name__, "decode_for_pydicom"))


def frames(data: bytes, ct_window: Window) -> Frames:
    """Bone-white pixels, and what the header says of them. `ct_window` is centre and width in Hounsfield units."""
    with _reading():
        _check_inflation(data)
        dataset = pydicom.dcmread(io.BytesIO(data), force=True)
        headers = [_frame_header(dataset, at) for at in range(_checked_count(dataset))]
        order = sorted(range(len(headers)), key=lambda at: Plane.of(headers[at]).position(headers[at]) or 0)

    def read(place: int) -> tuple[np.ndarray, Header]:
        with _reading():
            header, at = headers[order[place]], order[place]
            stored = pydicom_pixels.pixel_array(dataset, index=at, decoding_plugin=_plugin(dataset))
            pixels, caution = _picture(header, stored, ct_window)
            known = replace(_header(header), is_ct_slice=ct.is_slice(header), caution=caution)
            if header.get("Modality") != "CT" or known.other_than_slice:
                return pixels, known
            plane = Plane.of(header)
            return plane.upright(pixels), replace(
                known,
                reformat=ct.reformat(header, plane),
                is_copy_of_slices=ct.is_copy_of_slices(header),
                position=plane.position(header),
            )

    return Frames(len(headers), read)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except UnreadableImage, MemoryError:
        raise
    except Exception as error:  # pydicom and its decoders raise nearly every type on a damaged file.
        raise UnreadableImage(f"the DICOM data is truncated or damaged ({' '.join(str(error).split())})") from None


def read_header(data: bytes) -> Header:
    """The ids alone. A damaged file has none, and decoding it says why."""
    with suppress(Exception):
        _check_inflation(data)
        return _header(pydicom.dcmread(io.BytesIO(data), force=True, stop_before_pixels=True))
    return Header()


def _header(dataset: Dataset) -> Header:
    def text(keyword: str) -> str:
        return str(dataset.get(keyword) or "").strip()

    name = "" if text("PatientID") else text("PatientName").casefold()
    return Header(
        patient=text("PatientID"),
        name_digest=hashlib.sha256(name.encode()).hexdigest()[:6] if name else "",
        sex=text("PatientSex"),
        age=text("PatientAge"),
        view=text("ViewPosition"),
        institution=text("InstitutionName"),
        origin=f"{text('InstitutionName')} {text('Manufacturer')}".strip(),
        date=text("StudyDate"),
        study_id=text("StudyID"),
        accession=text("AccessionNumber"),
        study=text("StudyInstanceUID"),
        series=text("SeriesInstanceUID"),
        series_number=text("SeriesNumber"),
        acquisition=text("AcquisitionNumber"),
        instance=text("SOPInstanceUID"),
        other_than_slice=ct.other_than_slice(dataset),
    )


def _check_inflation(data: bytes) -> None:
    """pydicom inflates a deflated file whole, before its size can be read."""
    start = _META_LENGTH.stop + int.from_bytes(data[_META_LENGTH], "little")
    if data.find(DeflatedExplicitVRLittleEndian.encode(), 0, min(start, 4096)) >= 0:
        inflater, rest, size = zlib.decompressobj(-zlib.MAX_WBITS), data[start:], 0
        while rest and not inflater.eof and size <= MAX_FILE_BYTES:
            size += len(inflater.decompress(rest, 2**24))
            rest = inflater.unconsumed_tail
        check_bytes(size)


def _checked_count(dataset: Dataset) -> int:
    """How many frames it has, if they may be read."""
    if dataset.get("Modality") in _DOCUMENT_MODALITIES:
        raise NoPicture(f"it is a DICOM report or annotation ({dataset.Modality}), not a picture")
    if not any(name in dataset for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise UnreadableImage("the DICOM file has no pixel data")
    count = int(dataset.get("NumberOfFrames") or 1)
    check_pixels(dataset.Columns, dataset.Rows)
    check_volume(dataset.Columns, dataset.Rows, count, dataset.BitsAllocated // 8)
    if count > 1 and dataset.get("Modality") != "CT":
        raise UnreadableImage(f"the DICOM file holds {count} frames but is not a CT scan; save each as its own file")
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian
    return count


def _plugin(dataset: Dataset) -> str:
    """Always named. Left to itself pydicom prefers GDCM, if it is installed, which a damaged file can crash."""
    syntax = dataset.file_meta.TransferSyntaxUID
    # Deep streams are found under the baseline syntax too. Pillow knows more of the quirks of 8-bit colour.
    is_plain_jpeg = syntax == JPEGBaseline8Bit and dataset.BitsStored <= 8
    with suppress(NotImplementedError):
        decoder = pydicom_pixels.get_decoder(syntax)
        if decoder.is_native:
            return ""
        for name in ("pillow",) if is_plain_jpeg else ("cxrtool", "pillow", "pydicom"):
            if name in decoder.available_plugins:
                return name
    raise UnreadableImage(f"cxrtool cannot decode its {syntax.name} pixels; save it uncompressed")


def _picture(dataset: Dataset, stored: np.ndarray, ct_window: Window) -> tuple[np.ndarray, str]:
    """The pixels, and a caution if they are not what the header declares."""
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colour = pydicom_pixels.apply_color_lut(stored, dataset)
        return levels.stretch(levels.luma(colour), 0, 255 if colour.max() < 256 else 65535), ""
    if stored.ndim == 3:
        grey = levels.luma(stored)
        return grey if stored.dtype == np.uint8 else levels.stretch(grey, 0, 2**dataset.BitsStored - 1), ""

    padding = _padding(dataset, stored)
    if padding.all():
        return np.zeros(stored.shape, np.uint8), ""
    if ct.is_slice(dataset):
        stored = ct.with_true_sign(stored, dataset.get("BitsStored", 0))
    values = _rescaled(dataset, stored)

    offset, caution = None, ""
    if ct_window and ct.is_slice(dataset):
        offset = ct.offset_in(dataset, values[~padding])
        caution = ct.caution(offset)
    if ct_window and offset is not None:
        shown = _window(values, ct_window[0] + offset, ct_window[1], "LINEAR_EXACT")
    else:
        shown = _as_the_file_says(dataset, stored, values, padding)

    # In a MONOCHROME1 file, INVERSE restates the same inversion and does not add a second.
    if dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE":
        shown = ~shown
    shown[padding] = 0
    return shown, caution


def _rescaled(dataset: Dataset, stored: np.ndarray) -> np.ndarray:
    if dataset.get("ModalityLUTSequence"):
        return _through(dataset.ModalityLUTSequence[0], stored, dataset)[0]
    return stored * float(dataset.get("RescaleSlope") or 1) + float(dataset.get("RescaleIntercept") or 0)


def _as_the_file_says(dataset: Dataset, stored: np.ndarray, values: np.ndarray, padding: np.ndarray) -> np.ndarray:
    if dataset.get("VOILUTSequence"):
        entries, white = _through(dataset.VOILUTSequence[0], values, dataset)
        return levels.stretch(entries, 0, white)
    if dataset.get("WindowCenter") is not None and _first(dataset.get("WindowWidth") or 0) > 0:
        return _window(values, _first(dataset.WindowCenter), _first(dataset.WindowWidth), dataset.get("VOILUTFunction"))
    if stored.dtype == np.uint8 and np.array_equal(values, stored):
        return stored.copy()
    # Bits Stored often overstates what a detector uses, which would leave the picture nearly black.
    return levels.stretch(values, *depth.extent(values[~padding]))


def _through(table: Dataset, values: np.ndarray, dataset: Dataset) -> tuple[np.ndarray, int]:
    signed = dataset.get("PixelRepresentation") == 1 or values.min() < 0
    return look_up(values, table, signed, dataset.file_meta.TransferSyntaxUID.is_little_endian)


def _frame_header(dataset: Dataset, at: int) -> Dataset:
    """Enhanced files keep each frame's rescale, window and place inside functional groups."""
    shared, own = (dataset.get(f"{kind}FunctionalGroupsSequence") or [] for kind in ("Shared", "PerFrame"))
    groups = [*shared[:1], *own[at : at + 1]]
    if not groups:
        return dataset
    header = Dataset(dict(dataset.items()))
    header.file_meta = dataset.file_meta
    implicit, little_endian = dataset.original_encoding[:2]
    header.set_original_encoding(implicit, little_endian, dataset.original_character_set)
    for group in groups:
        for macro in _FRAME_MACROS:
            for item in (group.get(macro) or [])[:1]:
                header.update({element.tag: element for element in item})
    return header


def _padding(dataset: Dataset, stored: np.ndarray) -> np.ndarray:
    ends = [dataset.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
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
