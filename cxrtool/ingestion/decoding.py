"""Files to square pixels, for ingest and predict alike."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from cxrtool import parallel
from cxrtool.errors import NoPicture, UnreadableImage
from cxrtool.imaging import formats
from cxrtool.imaging.formats import Window
from cxrtool.imaging.header import NO_HEADER, Header
from cxrtool.imaging.levels import to_16_bits
from cxrtool.imaging.picture import Picture, only_picture, pictures
from cxrtool.imaging.resize import to_square
from cxrtool.sources.files import File

_MOST_BYTES_OF_A_SLICE = 3 * 2**20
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
    frame: int = 0  # From 1 on, its place in a volume.
    is_blank: bool = False


type Decoded = tuple[np.ndarray, Facts]


def decode_squares(file: File, size: int, window: Window) -> list[Decoded]:
    """The pixels as a dataset stores them, and facts about them: for one picture, or for each slice of a volume."""
    try:
        number, found = pictures(file.read(), window, enough=2 * size)
        if number == 1:
            return [_square(only_picture(number, found), size, 0)]
        return [_square(picture, size, frame) for frame, picture in enumerate(found, 1)]
    except UnreadableImage as reason:
        return [(np.zeros((size, size), np.uint8), Facts(str(reason), isinstance(reason, NoPicture)))]


def map_files[Result](function: Callable[[File], Result], files: Iterable[File], ahead: int) -> Iterator[Result]:
    """On every core. A volume has hundreds of pictures, so only one may wait for each."""
    for is_large, run in groupby(files, may_be_volume):
        yield from parallel.thread_map(function, run, 1 if is_large else ahead)


def may_be_volume(file: File) -> bool:
    name = file.name
    is_picture = formats.is_image_name(name) and not name.lower().endswith(formats.DICOM_SUFFIXES)
    return formats.is_volume_name(name) or (not is_picture and file.size > _MOST_BYTES_OF_A_SLICE)


def name_of(path: str, facts: Facts) -> str:
    return f"{path}#{facts.frame}" if facts.frame else path


def _square(picture: Picture, size: int, frame: int) -> Decoded:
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
        frame=frame,
        is_blank=bool(frame) and picture.is_blank,
    )


def digest_of(pixels: np.ndarray) -> str:
    return hashlib.sha256(to_16_bits(pixels).data).hexdigest()[:32]


def not_samples(facts: Sequence[Facts]) -> dict[int, tuple[str, str]]:
    """The masks, scouts, screens, reformats and reports, each with its kind of exclusion and the reason."""
    pictures = [each for each in facts if not each.error]
    drop_masks = sum(each.is_mask for each in pictures) <= _MOST_MASKS * len(pictures)
    drop_scouts = not all(each.header.other_than_slice for each in pictures)
    axial = [each.header for each in pictures if not (each.header.other_than_slice or each.header.reformat)]
    with_originals = {(each.patient, each.study) for each in axial if each.is_ct_slice and not each.is_copy_of_slices}
    found = {}
    for index, each in enumerate(facts):
        if each.is_document:
            found[index] = "no slice", each.error
        elif each.header.other_than_slice and drop_scouts:
            found[index] = "no slice", f"it is {each.header.other_than_slice}"
        elif each.header.reformat and axial:
            found[index] = "reformat", f"it is {each.header.reformat}"
        elif each.header.is_copy_of_slices and (each.header.patient, each.header.study) in with_originals:
            found[index] = "reformat", "it is a reformat of other slices of its study"
        elif each.is_mask and drop_masks:
            found[index] = "mask", "it has only a few flat grey levels, as a mask does"
        elif each.is_blank:
            found[index] = "blank slice", "every pixel has the same value"
    return found
