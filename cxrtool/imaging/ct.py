"""CT: which pictures are slices, and their values in Hounsfield units."""

import re

import numpy as np
from pydicom.dataset import Dataset

from cxrtool.imaging import depth

_SCOUT = re.compile(r"locali[sz]er|scout|topogram|surview|scanogram", re.IGNORECASE)
_SCREEN = re.compile(
    r"screen[ _]?(save|shot|capture)|dose[ _]?(report|info|record|summary|screen|sheet)|patient protocol|som\d prot",
    re.IGNORECASE,
)
_HIGHEST_UNIT = 3071
_USUAL_OFFSETS = (1024, 32768)


def other_than_slice(header: Dataset) -> str:
    """What a scanner's picture is, if it is no slice; otherwise empty."""
    described = f"{header.get('ImageType', '')} {header.get('SeriesDescription', '')}"
    if header.get("Modality") == "CT" and _SCOUT.search(described):
        return "a scout view"
    # A radiograph may itself be a screen capture, so outside CT only a dose screen counts.
    screen = _SCREEN.search(described)
    if screen and (header.get("Modality") == "CT" or screen[2]):
        return "a dose screen or other screen capture"
    return ""


def is_slice(header: Dataset) -> bool:
    """An 8-bit CT picture has been through a window already."""
    return header.get("Modality") == "CT" and header.BitsAllocated > 8 and not other_than_slice(header)


def with_true_sign(stored: np.ndarray, bits: int) -> np.ndarray:
    """Converters mislabel signed values as unsigned, and the reverse. Air and bone then lie at opposite ends."""
    levels = 2**bits
    if stored.dtype.kind == "f" or bits not in (12, 16):
        return stored
    wide = stored.astype(np.int32)
    if stored.dtype.kind == "i":
        is_unsigned = bits == 16 and np.median(np.abs(depth.anatomy(wide))) > 2**15 - 4096
        return wide % levels if is_unsigned else stored
    # Dense bone and metal reach the top of 12 bits too, but they are rare and leave no gap below them.
    gap_start, gap_end, least_share = (8192, levels - 4096, 0.0) if bits == 16 else (2048, 3000, 0.1)
    in_gap = np.mean((wide >= gap_start) & (wide < gap_end))
    is_signed = in_gap < 0.001 and np.mean(wide >= gap_end) > least_share
    return np.where(wide >= levels // 2, wide - levels, wide) if is_signed else stored


def offset(values: np.ndarray, header: Dataset) -> int | None:
    """What to subtract from rescaled values to get Hounsfield units; None if they are on some other scale."""
    darkest, middle, brightest = np.percentile(depth.anatomy(values), [1, 50, 99])
    # "US" stands for unspecified, which many scanners write beside true Hounsfield units.
    if str(header.get("RescaleType") or "HU").upper().startswith(("HU", "HOUNSFIELD", "US")):
        if (darkest < 0 or header.get("RescaleIntercept")) and -2000 < middle <= _HIGHEST_UNIT:
            return 0
        for usual in _USUAL_OFFSETS:
            has_air, has_tissue = -1100 <= darkest - usual <= -500, -300 <= brightest - usual <= 1500
            if has_air and has_tissue:
                return usual
    return None
