"""The JPEGs that Pillow cannot read: 12-bit, lossless and JPEG-LS. The module is also a pydicom plug-in."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from cxrtool.imaging.limits import check_pixels

# By transfer syntax: JPEG Extended, two of JPEG Lossless, and two of JPEG-LS.
DECODER_DEPENDENCIES = {f"1.2.840.10008.1.2.4.{number}": ("imagecodecs",) for number in (51, 57, 70, 80, 81)}

_LOSSLESS, _JPEG_LS = 0xC3, 0xF7
_FRAME_MARKERS = {0xC0, 0xC1, 0xC2, _LOSSLESS, 0xC9, 0xCA, _JPEG_LS}
_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"


@dataclass(frozen=True)
class Frame:
    marker: int
    bits: int
    height: int
    width: int

    @property
    def is_ordinary(self) -> bool:
        return self.bits == 8 and self.marker not in (_LOSSLESS, _JPEG_LS)


def read_frame(data: bytes) -> Frame | None:
    """What the stream's frame header declares."""
    position = 2
    while position + 9 <= len(data) and data[position] == 0xFF:
        marker, length, bits, height, width = struct.unpack_from(">BHBHH", data, position + 1)
        if marker in _FRAME_MARKERS:
            return Frame(marker, bits, height, width)
        position += 1 if marker == 0xFF else 2 + length
    return None


def decode(data: bytes, **options: str) -> np.ndarray:
    """The stored values. A damaged stream raises ValueError."""
    import imagecodecs

    frame = read_frame(data)
    if frame is None:
        raise ValueError("it has no frame header")
    check_pixels(frame.width, frame.height)
    if data.rfind(_END_OF_IMAGE) < data.rfind(_START_OF_SCAN):  # libjpeg would fill the rest with grey.
        raise ValueError("its end is missing")
    try:
        if frame.marker == _JPEG_LS:
            return imagecodecs.jpegls_decode(data)
        return imagecodecs.jpeg8_decode(data, **options)
    except RuntimeError as error:
        raise ValueError(error) from None


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode_for_pydicom(data: bytes, runner: Any) -> bytes:
    # pydicom converts colour by the header's word, so libjpeg must leave it alone.
    values = decode(data, colorspace="RGB", outcolorspace="RGB") if runner.samples_per_pixel > 1 else decode(data)
    runner.set_option("bits_allocated", 8 * values.itemsize)
    runner.set_option("planar_configuration", 0)
    return values.tobytes()
