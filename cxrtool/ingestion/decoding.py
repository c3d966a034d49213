"""Files to square pixels, for ingest and predict alike."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cxrtool.errors import NoPicture, UnreadableImage
from cxrtool.imaging.formats import Window
from cxrtool.imaging.header import NO_HEADER, Header
from cxrtool.imaging.levels import to_16_bits
from cxrtool.imaging.picture import decode
from cxrtool.imaging.resize import to_square
from cxrtool.sources.files import File

_MOST_MASKS = 0.8  # Beyond this share, flat pictures are what the dataset is about.


@dataclass(frozen=True, slots=True)
class Facts:
    """What decoding a file showed. One that holds no picture has only an `error`."""

    error: str = ""
    is_document: bool = False
    digest: str = ""
    deep: bool = False
    width: int = 0
    height: int = 0
    format: str = ""
    is_mask: bool = False
    header: Header = NO_HEADER


type Decoded = tuple[np.ndarray, Facts]


def decode_square(file: File, size: int, window: Window) -> Decoded:
    """The pixels as a dataset stores them, and facts about the file."""
    try:
        picture = decode(file.read(), window, enough=2 * size)
    except UnreadableImage as reason:
        return np.zeros((size, size), np.uint8), Facts(str(reason), isinstance(reason, NoPicture))
    pixels = to_square(picture.pixels, size)
    height, width = picture.shape
    return pixels, Facts(
        digest=digest_of(pixels),
        deep=pixels.dtype == np.uint16,
        width=width,
        height=height,
        format=picture.format,
        is_mask=picture.is_mask,
        header=picture.header,
    )


def digest_of(pixels: np.ndarray) -> str:
    return hashlib.sha256(to_16_bits(pixels).data).hexdigest()[:32]


def not_samples(facts: Sequence[Facts]) -> dict[int, tuple[str, str]]:
    """The masks, scouts, screens and reports among the files, each with its kind of exclusion and the reason."""
    pictures = [each for each in facts if not each.error]
    drop_masks = sum(each.is_mask for each in pictures) <= _MOST_MASKS * len(pictures)
    drop_scouts = not all(each.header.other_than_slice for each in pictures)
    found = {}
    for index, each in enumerate(facts):
        if each.is_document:
            found[index] = "no slice", each.error
        elif each.header.other_than_slice and drop_scouts:
            found[index] = "no slice", f"it is {each.header.other_than_slice}"
        elif each.is_mask and drop_masks:
            found[index] = "mask", "it has only a few flat grey levels, as a mask does"
    return found
