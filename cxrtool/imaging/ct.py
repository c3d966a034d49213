"""CT: which pictures are slices, and their values in Hounsfield units."""

import re

import numpy as np
from pydicom.dataset import Dataset

from cxrtool.imaging import depth
from cxrtool.imaging.geometry import Plane

_SCOUT = re.compile(r"locali[sz]er|scout|topogram|surview|scanogram", re.IGNORECASE)
_CAPTURE = re.compile(r"screen[ _]?(save|shot|capture)|patient protocol|som\d prot", re.IGNORECASE)
_DOSE_PAGE = re.compile(r"dose[ _]?(report|info|record|summary|sheet)|radiation dose", re.IGNORECASE)
_PROJECTION = re.compile(r"(?<![A-Z])(MIP|MINIP|MIN[ _]IP|VRT|VOLUME RENDERING|CPR|CURVED)(?![A-Z])")
_REFORMAT = re.compile(r"(?<![A-Z])(MPR|REFORMAT(TED)?|RESAMPLED)(?![A-Z])")
_HIGHEST_UNIT = 3071
_USUAL_OFFSETS = (0, 1024, -1024, 32768)
_AIR_AND_LUNG, _SOFT_TISSUE, _LEAST_SHARE = (-1150, -500), (-200, 200), 0.05


def other_than_slice(header: Dataset) -> str:
    """What a scanner's picture is, if it is no slice; otherwise empty."""
    kind, is_ct = str(header.get("ImageType", "")).upper(), header.get("Modality") == "CT"
    described = f"{kind} {header.get('SeriesDescription', '')}"
    if "ORIGINAL" in kind and "AXIAL" in kind:  # Its description may name the whole protocol, scout and all.
        return ""
    if is_ct and _SCOUT.search(described):
        return "a scout view"
    is_text_page = "SECONDARY" in kind and re.search(r"summary|report|dose screen\b", described, re.IGNORECASE)
    # A radiograph may itself be a screen capture, so outside CT only a dose page counts.
    if _DOSE_PAGE.search(described) or (is_ct and (is_text_page or _CAPTURE.search(described))):
        return "a dose screen or other screen capture"
    return ""


def is_slice(header: Dataset) -> bool:
    """An 8-bit CT picture has been through a window already."""
    return header.get("Modality") == "CT" and header.BitsAllocated > 8 and not other_than_slice(header)


def reformat(header: Dataset, plane: Plane) -> str:
    """What a CT picture is, if it shows the scan in another way than as axial slices; otherwise empty."""
    if plane.name != "axial":
        return f"a {plane.name} reformat"
    return "a projection or rendering of the slices" if _PROJECTION.search(_how_derived(header)) else ""


def is_copy_of_slices(header: Dataset) -> bool:
    return bool(_REFORMAT.search(_how_derived(header)))


def _how_derived(header: Dataset) -> str:
    kind = str(header.get("ImageType", "")).upper()
    return "" if "ORIGINAL" in kind else f"{kind} {header.get('SeriesDescription', '')}".upper()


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


def offset_in(header: Dataset, values: np.ndarray) -> int | None:
    # "US" stands for unspecified, which many scanners write beside true Hounsfield units.
    if not str(header.get("RescaleType") or "HU").upper().startswith(("HU", "HOUNSFIELD", "US")):
        return None
    return offset(values, bool(header.get("RescaleIntercept")))


def caution(offset: int | None) -> str:
    if offset is None:
        return "the CT values are not Hounsfield units, so the CT window was not applied"
    if offset:
        return f"the CT values are not Hounsfield units; they were shifted by {-offset:,} to put air at -1,000"
    return ""


def offset(values: np.ndarray, has_intercept: bool) -> int | None:
    """What to subtract from rescaled values to get Hounsfield units; None if they are on some other scale."""
    body = depth.anatomy(values)

    def holds(band: tuple[int, int], usual: int) -> bool:
        return bool(np.mean((body >= band[0] + usual) & (body <= band[1] + usual)) >= _LEAST_SHARE)

    for usual in _USUAL_OFFSETS:
        # A picture that was stretched for display has something in every band, and too much above them.
        if (
            holds(_AIR_AND_LUNG, usual)
            and holds(_SOFT_TISSUE, usual)
            and (not usual or np.percentile(body, 99) - usual < 1500)
        ):
            return usual
    darkest, middle = np.percentile(body, [1, 50])
    return (
        0 if (darkest < 0 or has_intercept) and -2000 < middle <= _HIGHEST_UNIT else None
    )  # Such as a slice without air.
