"""The JPEGs that Pillow cannot read: 12-bit, lossless and JPEG-LS. The module is also a pydicom plug-in."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from cxrtool.imaging.limits import check_pixels

# By transfer syntax: JPEG Baseline and Extended, two of JPEG Lossless, and two of JPEG-LS.
DECODER_DEPENDENCIES = {f"1.2.840.10008.1.2.4.{number}": ("imagecodecs",) for number in (50, 51, 57, 70, 80, 81)}

_LOSSLESS, _JPEG_LS = 0xC3, 0xF7
_FRAME_MARKERS = {0xC0, 0xC1, 0xC2, _LOSSLESS, 0xC9, 0xCA, _JPEG_LS}
_END_OF_IMAGE = b"\xff\xd9"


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
    try:
        if frame.marker == _JPEG_LS:
            return imagecodecs.jpegls_decode(data)
        values = imagecodecs.jpeg8_decode(data, **options)
        # libjpeg fills in what a stream lacks with middle grey. More bytes change nothing in a whole one.
        if (values[-1, -1] == 2 ** (frame.bits - 1)).all():
            longer = data.rstrip(b"\0").removesuffix(_END_OF_IMAGE) + b"\x55" * 4096 + _END_OF_IMAGE
            if not np.array_equal(values, imagecodecs.jpeg8_decode(longer, **options)):
                raise ValueError("its end is missing")
        return values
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
