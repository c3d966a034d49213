"""A quicker route for the commonest X-ray file, a plain 8-bit grey PNG. Decoding is most of ingest's time."""

import struct
import zlib

import numpy as np
from isal import isal_zlib
from PIL import Image

_PLAIN_GREY = bytes([8, 0, 0, 0, 0])  # Depth, colour type, compression, filter and interlace.
_PIXELS_UNCHANGED_BY = {b"IHDR", b"IDAT", b"IEND", b"pHYs", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"bKGD", b"tIME"}


def decode(data: bytes, width: int, height: int) -> np.ndarray | None:
    """None for any other kind of PNG. ISA-L inflates twice as fast as zlib, and Pillow still undoes the row filters."""
    if data[24:29] != _PLAIN_GREY:
        return None
    position, parts = 8, []
    while position + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, position)
        if kind not in _PIXELS_UNCHANGED_BY:
            return None
        if kind == b"IDAT":
            parts.append(data[position + 8 : position + 8 + length])
        position += length + 12
    try:
        rows = isal_zlib.decompressobj().decompress(b"".join(parts), height * (width + 1) + 1)
    except isal_zlib.error as error:  # type: ignore[misc]
        raise ValueError(error) from None
    if len(rows) < height * (width + 1):
        raise ValueError("its last rows are missing")
    return np.asarray(Image.frombytes("L", (width, height), zlib.compress(rows, 0), "zip", "L"))
