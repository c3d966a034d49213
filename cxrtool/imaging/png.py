"""PNG's checksums, and a quicker route for the commonest X-ray file. Decoding is most of ingest's time."""

import struct
import zlib
from dataclasses import dataclass

import numpy as np
from isal import isal_zlib
from PIL import Image

_PLAIN_GREY = bytes([8, 0, 0, 0, 0])  # Depth, colour type, compression, filter and interlace.
_PIXELS_UNCHANGED_BY = {b"IHDR", b"IDAT", b"IEND", b"pHYs", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"bKGD", b"tIME"}
_CHECKED = {b"IHDR", b"PLTE", b"IDAT"}


@dataclass(frozen=True, slots=True)
class Chunk:
    kind: bytes
    content: memoryview


def checked_chunks(data: bytes) -> list[Chunk]:
    """Pillow does not check the pixel data's sums, and one changed bit can garble every later row."""
    view, position, chunks = memoryview(data), 8, []
    while position + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, position)
        end = position + 8 + length
        if kind in _CHECKED and isal_zlib.crc32(view[position + 4 : end]).to_bytes(4) != data[end : end + 4]:
            raise ValueError("a checksum is wrong")
        if kind == b"IEND":
            break
        chunks.append(Chunk(kind, view[position + 8 : end]))
        position = end + 4
    return chunks


def decode_plain_grey(chunks: list[Chunk], width: int, height: int) -> np.ndarray | None:
    """None for any PNG but 8-bit grey. ISA-L inflates twice as fast as zlib, and Pillow undoes the row filters."""
    if chunks[0].content[8:] != _PLAIN_GREY or any(chunk.kind not in _PIXELS_UNCHANGED_BY for chunk in chunks):
        return None
    packed, expected = b"".join(chunk.content for chunk in chunks if chunk.kind == b"IDAT"), height * (width + 1)
    inflater = isal_zlib.decompressobj()
    try:
        rows = inflater.decompress(packed, 2 * expected)
    except isal_zlib.error as error:  # type: ignore[misc]
        raise ValueError(error) from None
    if len(rows) < expected or not inflater.eof:  # The stream's own checksum is read at its end.
        raise ValueError("its pixel data has the wrong length")
    return np.asarray(Image.frombytes("L", (width, height), zlib.compress(rows, 0), "zip", "L"))
