"""Which files are images."""

import os
import re

from cxrtool.errors import UsageError

Window = tuple[float, float] | None
LUNG_WINDOW: Window = (-600.0, 1500.0)

DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
_PACKED_VOLUME = ".nii.gz"
SIGNATURE_BYTES = 348
SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp", *DICOM_SUFFIXES}
    | {".nii", ".nii.gz"}
    # Pictures that cannot be read are still meant as samples, so they are rejected by name and never overlooked.
    | {".gif", ".heic", ".avif", ".jp2", ".pgm", ".ppm"}
)

_SIGNATURES = {
    "DICOM": rb".{128}DICM",  # First, as the preamble may itself be a TIFF header.
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "WEBP": rb"RIFF....WEBP",
    "BMP": rb"BM.{13}\x00\x00\x00",
}
FORMATS = tuple(_SIGNATURES)
_ARRAY_SIGNATURES = {
    "NIfTI": rb".{344}n\+1\x00|.{4}n\+2\x00",
    "NumPy": rb"\x93NUMPY",
}
ARRAY_FORMATS = tuple(_ARRAY_SIGNATURES)
# Old DICOM files have no preamble and open with an early element of group 2 or 8.
_BARE_DICOM = rb"[\x02\x08]\x00[\x00-\x20]\x00(?:[A-Z]{2}|.\x00\x00\x00)"


def parse_window(text: str) -> Window:
    """None stands for each file's own window."""
    if text in ("lung", "file"):
        return LUNG_WINDOW if text == "lung" else None
    if match := re.fullmatch(r"(-?\d+),\s*([1-9]\d+)", text):
        return float(match[1]), float(match[2])
    raise UsageError(f"--window {text}: give lung, file, or a centre and width in Hounsfield units, as in 40,400.")


def show_window(window: Window) -> str:
    """As one would type it after --window."""
    return "file" if window is None else f"{window[0]:g},{window[1]:g}"


def is_image_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in SUFFIXES or name.lower().endswith(_PACKED_VOLUME)


def is_volume_name(name: str) -> bool:
    return name.lower().endswith((".nii", _PACKED_VOLUME))


def stem(path: str) -> str:
    """A file's name without its image suffix. Any other dot is part of the name, as in a DICOM UID."""
    name = path.rpartition("/")[2]
    if name.lower().endswith(_PACKED_VOLUME):
        name = name[: -len(".gz")]
    start, _, suffix = name.rpartition(".")
    return start if start and f".{suffix.lower()}" in SUFFIXES else name


def identify(data: bytes) -> str | None:
    for kind, signature in [*_SIGNATURES.items(), *_ARRAY_SIGNATURES.items(), ("DICOM", _BARE_DICOM)]:
        if re.match(signature, data, re.DOTALL):
            return kind
    return None
