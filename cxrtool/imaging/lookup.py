"""DICOM's modality and VOI lookup tables (PS3.3 C.11.1 and C.11.2), as devices really write them."""

import numpy as np
from pydicom.dataset import Dataset

from cxrtool.errors import UnreadableImage
from cxrtool.imaging import depth


def look_up(values: np.ndarray, table: Dataset, signed: bool, little_endian: bool) -> tuple[np.ndarray, int]:
    """The table's entry for each value, and the entry that stands for white."""
    length, first, bits = table.LUTDescriptor
    entries = _entries(table.LUTData, length % 2**16 or 2**16, bits, little_endian)
    if signed and first >= 2**15:  # Written with the unsigned VR.
        first -= 2**16
    positions = np.clip(np.rint(values.astype(np.float64)) - first, 0, len(entries) - 1).astype(np.intp)
    # The declared depth is often that of the words, and not of the entries in them.
    highest = int(entries.max())
    filled = [2**used - 1 for used in range(8, 17) if 0.97 * 2**used <= highest]
    whites = [white for white in (*depth.USUAL_WHITES, 2**bits - 1, *filled) if white + 1 >= highest]
    return entries[positions], min(whites)


def _entries(data: bytes | list[int], length: int, bits: int, little_endian: bool) -> np.ndarray:
    if isinstance(data, bytes):
        words = np.frombuffer(data, "<u2" if little_endian else ">u2", len(data) // 2)
    else:
        words = np.atleast_1d(np.array(data, np.int64))
    words = words.astype("<u2")
    if len(words) >= length:
        return words[:length]
    if len(words) == (length + 1) // 2:  # Two 8-bit entries share a word.
        return words.view(np.uint8)[:length]
    raise UnreadableImage(
        f"its lookup table declares {length:,} entries of {bits} bits, but holds {len(words):,} words"
    )
